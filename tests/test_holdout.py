import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error

from soak_nb.holdouts import holdout
from soak_nb.topics.sealing import RepeatedLook, seal


def frame(n, **columns):
    return pd.DataFrame({"row": range(n), **columns})


def parts(sets):
    return sets.subtrain, sets.validation, sets.test


@pytest.mark.parametrize(
    "n, validation, test, expected",
    [
        (50, 0.2, 0.2, [30, 10, 10]),
        (100, 0, 0.07, [93, 0, 7]),
        (10, 0.0, 1 - 0.7, [7, 0, 3]),
        (10, 1, 4, [5, 1, 4]),
        (10, 0.01, 0, [9, 1, 0]),
    ],
)
@pytest.mark.parametrize("how", [{}, {"stratify": "row"}, {"group": "row"}, {"time": "row"}])
def test_sizes(n, validation, test, expected, how):
    assert [len(part) for part in parts(holdout(frame(n), validation=validation, test=test, **how))] == expected


def test_a_lone_row_is_placed_and_reported():
    for seed in range(10):
        sets = holdout(frame(9, y=list("aaaabbbbc")), stratify="y", seed=seed)
        assert [set(part.y) for part in parts(sets)] == [set("abc"), set("ab"), set("ab")]
        assert "test set has no row of 'y=c'" in repr(sets)


def test_strata_are_in_proportion_and_seeds_matter():
    rng = np.random.default_rng(0)
    data = frame(500, site=rng.choice(list("abc"), 500), ill=rng.random(500) < 0.2, x=rng.normal(size=500))
    sets = holdout(data, stratify=["site", "ill"])
    counts = pd.crosstab([data.site, data.ill], sets.sets).to_numpy()
    assert np.abs(counts - np.outer(counts.sum(axis=1), [0.6, 0.2, 0.2])).max() < 1.5
    assert all(abs(part.x.mean() - data.x.mean()) < 0.05 for part in parts(holdout(data, stratify="x")))
    assert [holdout(data, stratify=["site", "ill"], seed=s).sets.equals(sets.sets) for s in (0, 1)] == [True, False]


def test_groups_are_whole_and_no_set_is_empty():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        group = np.repeat(np.arange(3 + seed // 2), rng.choice([1, 2, 5, 80], 3 + seed // 2))
        data = frame(len(group), g=group, y=rng.integers(2, size=len(group))).set_axis([0] * len(group))
        sets = holdout(data, group="g", stratify="y", seed=seed)
        assert all(map(len, parts(sets))) and sum(part.g.nunique() for part in parts(sets)) == group.max() + 1
        assert sorted(pd.concat(parts(sets)).row) == list(data.row)
        assert sorted([*sets.subtrain.row, *sets.validation.row]) == list(sets.train.row)


@pytest.mark.parametrize(
    "days",
    [
        [1, 2, 10, 11],
        pd.date_range("2020-01-30", periods=4, tz="Europe/Paris"),
        ["2020-01-30", "2020-01-31", "2020-02-01", "2021-01-01"],
        pd.Categorical(["Mon", "Tue", "Wed", "Thu"], ["Mon", "Tue", "Wed", "Thu"], ordered=True),
    ],
)
def test_no_day_is_on_both_sides(days):
    day = np.tile([2, 0, 3, 1], 3)
    sets = holdout(frame(12, t=pd.Series(days).array[day], day=day), time="t")
    assert [set(part.day) for part in parts(sets)] == [{0, 1}, {2}, {3}]


def test_time_and_groups_together():
    data = frame(20, g=np.arange(20) // 4 * 2 + np.arange(20) % 2)  # pairs of groups interleave
    assert [len(part) for part in parts(holdout(data, time="row", group="g", test=0.3, validation=0.15))] in (
        [12, 4, 4],
        [8, 4, 8],
    )


def test_the_competition_layout():
    given = pd.DataFrame({"row": [100, 101]})
    sets = holdout(frame(10, y=[0, 1] * 5), test=given, stratify="y")
    assert [len(part) for part in parts(sets)] == [8, 2, 2] and sets.test.equals(given) and not sets.notes
    assert len(sets.plot().data) == 11


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"test": 1.0}, "test must be a share"),
        ({"validation": -1}, "validation must be a whole number"),
        ({"test": True}, "test must be"),
        ({"test": 4, "validation": 2}, "leave none of the 6 rows"),
        ({"group": "two"}, "3 sets from 2 groups"),
        ({"time": "two"}, "3 sets from 2 distinct times"),
        ({"time": "row", "group": "two"}, "overlap in time"),
        ({"time": "row", "stratify": "two"}, "cannot be stratified"),
        ({"time": "text"}, "6 unreadable values"),
        ({"group": "gaps"}, "'gaps' has 2 missing values"),
        ({"group": "row", "test": frame(1)}, "shares 0 of the group column 'row'"),
        ({"time": "row", "test": pd.DataFrame({"row": [4]})}, "2 rows no earlier"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    data = frame(6, two=[0, 1] * 3, text=["10/1/20", "9/2/20", "1/3/21"] * 2, gaps=[1, 2, 3, 4, None, None])
    with pytest.raises(ValueError, match=message):
        holdout(data, **arguments)


def test_a_seal_scores_counts_and_warns_from_the_second_look():
    rng = np.random.default_rng(0)
    sets = holdout(frame(50, x=rng.normal(size=50), y=rng.normal(size=50), w=rng.random(50)), group="row")
    test, model = sets.test, LinearRegression().fit(sets.train[["x"]], sets.train.y)
    sealed = seal(sets, target="y", weight="w")
    with warnings.catch_warnings(action="error"):
        score = sealed.score(model)
    assert score == pytest.approx(root_mean_squared_error(test.y, model.predict(test[["x"]]), sample_weight=test.w))
    with pytest.warns(RepeatedLook, match="look 2"):
        sealed.score(model)
    assert sealed.looks == 2 and "2 looks" in repr(sealed) and "rows" in repr(sets)
    with pytest.raises(ValueError, match="is sealed"):
        seal(sets, target="y")


def test_a_seal_aligns_classes_and_refuses_a_model_that_reads_the_target():
    train, test = frame(9, y=list("aaabbbccc")), frame(2, y=["c", "b"])
    model = LogisticRegression().fit(train[["row"]], train.y)
    expected = log_loss(test.y, model.predict_proba(test[["row"]]), labels=list("abc"))
    assert seal(test, target="y", metrics="log_loss").score(model) == pytest.approx(expected)
    with pytest.raises(ValueError, match="uses the target"):
        seal(test, target="row").score(model)
