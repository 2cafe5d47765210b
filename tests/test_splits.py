import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import sites
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_validate

from soak_nb import soak, soak_splits
from soak_nb.engine.data.columns import Coded
from soak_nb.engine.data.dataset import Dataset
from soak_nb.engine.learning.built_in.linear import Linear
from soak_nb.engine.running.plan import Plan
from soak_nb.engine.splitting import pools as pools_module
from soak_nb.engine.splitting.cells import make_cells
from soak_nb.nested import inner_splits
from soak_nb.splits import TRAIN_SETS, splits_of


def each(splits):
    return zip(splits.table.itertuples(), splits)


def sized(*sizes, **columns):
    return pd.DataFrame({"site": np.repeat(np.arange(len(sizes)), sizes), **columns})


@pytest.mark.parametrize("seed", range(12))
def test_no_test_row_or_group_is_in_its_train_set(seed):
    rng = np.random.default_rng(seed)
    data = sites(rng.integers(30, 90, rng.integers(2, 5)), classes=3, seed=seed)
    data["plot"] = rng.integers(0, 45, len(data)) if seed % 2 else np.arange(len(data))  # plots span sites
    group = "plot" if seed % 2 else None
    splits = soak_splits(data, subset="site", target="y", group=group, folds=3, draws=2, curve=2, seed=seed)
    site, plot = data.site.to_numpy(), data["plot"].to_numpy()
    fold_of = np.zeros(len(data), int)
    for split, (_, test) in each(splits):
        fold_of[test] = split.fold
    assert fold_of.all()
    for split, (train, test) in each(splits):
        assert (split.n_train, split.n_test) == (len(set(train)), len(set(test))) and len(train)
        assert not set(plot[train]) & set(plot[test])
        here = site == split.test_subset
        assert list(test) == list(np.flatnonzero(here & (fold_of == split.fold)))
        pool = set(
            np.flatnonzero({"same": here, "other": ~here, "all": True}[split.train_on] & (fold_of != split.fold))
        )
        assert set(train) == pool if split.sizing == "full" else set(train) <= pool
        assert not set(plot[train]) & set(plot[list(pool - set(train))])


@pytest.mark.parametrize("sizes", [[15] * 20, [15, 30, 30], [33, 34], [30, 30], [41, 20, 23], [2000, 5003]])
def test_equal_sizes_are_exact(sizes):
    data = sized(*sizes, y=[f"c{i % 3}" for i in range(sum(sizes))])
    table = soak_splits(data, subset="site", target="y", folds=5).table
    n = table.pivot_table("n_train", ["test_subset", "fold"], ["sizing", "train_on"])
    assert n["equal"].eq(n["full"].min(axis=1), axis=0).all(axis=None)


@pytest.mark.parametrize("sizes", [(15, 300), (400, 3000, 1500)])
def test_samples_keep_classes_in_proportion_and_present(sizes):
    data = sized(*sizes, y=np.where(np.arange(sum(sizes)) % 25 == 24, "rare", "common"))
    rare, share = (data.y == "rare").to_numpy(), {}
    for split, (train, _) in each(soak_splits(data, subset="site", target="y", folds=5, draws=3)):
        there = share.setdefault((split.test_subset, split.train_on, split.fold), rare[train].mean())
        assert abs(rare[train].sum() - there * len(train)) <= 1 and rare[train].any() == bool(there)


def test_unequal_groups_come_as_near_as_they_can():
    sizes = np.r_[np.full(10, 70), 4000, np.arange(20, 60)]
    plot = np.repeat(np.arange(len(sizes)), sizes)
    table = soak_splits(pd.DataFrame({"plot": plot, "site": plot >= 10}), subset="site", group="plot", folds=5).table
    assert set(table.query("sizing == 'equal' and not test_subset").n_train) == {560}


def test_a_ladder_is_nested_and_draws_differ():
    found = {}
    for split, (train, _) in each(soak_splits(sized(200, 640), subset="site", folds=4, draws=2, curve=3)):
        if split.sizing != "full":
            found[split.test_subset, split.train_on, split.fold, split.draw, split.rung] = set(train)
    for (*key, draw, rung), rows in found.items():
        assert len(rows) == 150 >> rung
        assert rung == 0 or (rows < found[*key, draw, rung - 1] and rows != found[*key, 3 - draw, rung])


def test_choices_of_subsets_train_sets_and_folds():
    data = sized(12, 12, 2, year=["x", "y"] * 13)
    table = soak_splits(data, subset="site", folds="year", test_subsets=1, train_on=["all", "same"]).table
    assert (set(table.test_subset), set(table.train_on), set(table.fold)) == ({1}, {"same", "all"}, {"x", "y"})
    assert len(soak_splits(data, subset="site", folds=6, test_subsets=[0, 1], equal_size=False)) == 36


@pytest.mark.parametrize(
    "columns, settings, message",
    [
        ({}, {"folds": 13}, "subset 1 of column 'site' has 2 rows.*at most 2 folds"),
        ({}, {"folds": 5, "test_subsets": [0, 1]}, "subset 1 of column 'site' has 2 rows.*at most 2 folds"),
        ({"g": [0, 1, 2] * 4 + [3, 4]}, {"group": "g", "folds": 4, "test_subsets": 0}, "3 groups, too few for 4 folds"),
        ({"g": [None, None, *range(12)]}, {"group": "g"}, "'g' has 2 missing values"),
        ({"site": [None, None] + ["a", "b"] * 6}, {}, "'site' has 2 missing values"),
        ({"g": [1, "1"] * 7}, {"group": "g"}, "'1' and 1"),
        ({"g": np.arange(14) // 2, "k": [1, 2] * 7}, {"group": "g", "folds": "k"}, "cuts 7 groups of column 'g': 0"),
        ({"k": [1, 2] * 6 + [1, 1]}, {"folds": "k"}, "in one fold"),
        ({"site": list("ab") * 7}, {"folds": 2, "train_on": "past"}, "needs subsets with an order.*'site'"),
        ({}, {"folds": 2, "train_on": "past", "test_subsets": 0}, "no rows to train 'past' on"),
        ({"site": "a"}, {}, "has 1 value"),
        ({}, {"folds": 2, "test_subsets": 7}, "Unknown test subset 7"),
        ({}, {"folds": 2, "curve": 3}, "too small for curve=3"),
        ({}, {"folds": 1}, "at least 2"),
    ],
)
def test_bad_input_is_named(columns, settings, message):
    with pytest.raises(ValueError, match=message):
        soak_splits(sized(12, 2).assign(**columns), subset="site", **settings)


@pytest.mark.parametrize("folds", [5, 10])
def test_aztrees_has_every_subset_in_every_fold(shared, folds):
    table = soak_splits(shared("aztrees"), subset="region3", target="y", group="polygon", folds=folds).table
    assert (table.groupby("test_subset").fold.nunique() == folds).all() and table.n_test.min() > 2


def test_memory_does_not_grow_with_the_number_of_splits():
    data, peaks = sized(10_000, 20_000, 30_000), []
    for draws in (8, 24):
        tracemalloc.start()
        assert sum(len(train) for train, _ in soak_splits(data, subset="site", folds=3, draws=draws)) > 10**6
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.4 * peaks[0]


def test_splits_work_as_cv():
    data = sites()
    splits = soak_splits(data, subset="site", folds=3)
    assert len(cross_validate(LinearRegression(), data[["a"]], data.y, cv=splits)["test_score"]) == len(splits.table)
    with pytest.raises(ValueError, match="of 180 rows, but X has 50"):
        cross_validate(LinearRegression(), data[["a"]][:50], data.y[:50], cv=splits)


YEARS = {
    "numbers": [2010, 9, 100],
    "dates": pd.to_datetime(["2021-01-01", "2019-05-01", "2020-01-01"]),
    "ordered": pd.Categorical(["late", "early", "mid"], ["early", "mid", "late"], ordered=True),
}


@pytest.mark.parametrize("group", [None, "plot"])
@pytest.mark.parametrize("labels", YEARS)
def test_past_is_the_earlier_subsets_at_every_size(labels, group):
    when = np.repeat([2, 0, 1], [60, 40, 90])
    data = pd.DataFrame({"year": pd.Series(YEARS[labels]).repeat([60, 40, 90]).array, "plot": np.arange(190) % 47})
    splits = soak_splits(data, subset="year", group=group, train_on=["past", "same"], folds=3, curve=1)
    fold, seen = splits.source.cells.fold.codes, set()
    for split, (train, test) in each(splits):
        if split.train_on == "past":
            earlier = set(np.flatnonzero((when < when[test[0]]) & (fold != fold[test[0]])))
            assert set(train) == earlier if split.sizing == "full" else set() < set(train) <= earlier
            seen.add((when[test[0]], split.sizing))
    assert seen == {(year, sizing) for year in (1, 2) for sizing in ("full", "equal", "curve")}
    if group is None:
        assert splits.table.query("sizing == 'equal'").groupby(["test_subset", "fold"]).n_train.nunique().max() == 1


def test_a_later_subset_does_not_change_a_past_model():
    data = sites().assign(site=lambda d: pd.factorize(d.site)[0])
    changed = data.assign(y=data.y.where(data.site < 2, 1e3), a=data.a.where(data.site < 2, -50))
    settings = {"target": "y", "subset": "site", "train_on": "past", "folds": 3, "n_jobs": 1, "progress": False}
    before, after = (soak(d, **settings).scores.query("test_subset == 1").value for d in (data, changed))
    assert len(before) and np.allclose(before, after, rtol=1e-6)


def test_a_new_kind_of_train_set_is_one_entry(monkeypatch):
    following = TRAIN_SETS["past"]._replace(word="next", subsets=lambda s, count: range(s + 1, count)[:1])
    monkeypatch.setitem(TRAIN_SETS, "next", following)
    table = soak_splits(sized(10, 20, 30), subset="site", train_on="next", folds=2, equal_size=False).table
    assert set(zip(table.test_subset, table.n_train)) == {(0, 10), (1, 15)}


def test_a_tiny_subset_trains_but_is_not_tested():
    splits = soak_splits(sized(20, 2, 30), subset="site", folds=5)
    assert splits.source.cells.too_small == [1] and set(splits.table.test_subset) == {0, 2}
    for kind in ("other", "all"):
        assert {20, 21} <= {row for split, (train, _) in each(splits) if split.train_on == kind for row in train}
    assert set(soak_splits(sized(20, 1), subset="site", folds=5).table.train_on) == {"same", "all"}
    given = soak_splits(sized(6, 6, 1, k=np.arange(13) % 3), subset="site", folds="k")
    assert given.source.cells.too_small == [2]


def test_folds_of_one_group_each_take_the_groups_names():
    data = pd.DataFrame({"farm": list("ccaabb")})
    by_farm = Coded(np.array([0, 0, 1, 1, 2, 2]), pd.RangeIndex(1, 4))
    splits = splits_of(make_cells(data, None, group="farm", folds=by_farm), "same", False, 1, 0, 0)
    assert {split.fold: list(test) for split, (_, test) in each(splits)} == {"a": [2, 3], "b": [4, 5], "c": [0, 1]}


@pytest.mark.parametrize("folds, most_fits", [(10, 45), (11, 55), (12, 82), (100, 910)])
def test_many_folds_are_merged_into_ten_inner_folds(folds, most_fits):
    splits = splits_of(make_cells(sized(100), None, folds=folds), "same", False, 1, 0, 0)
    pools, fits = splits.source, set()
    for train, _ in splits.sets:
        inner, rows = inner_splits(train, pools.counts(train.pool)), list(pools.rows(train))
        assert len(inner) in ({9, 10} if folds == 12 else {min(folds - 1, 10)})  # a test fold may be a whole inner fold
        assert sorted(row for _, validation in inner for row in pools.rows(validation)) == rows
        assert all(sorted([*pools.rows(subtrain), *pools.rows(validation)]) == rows for subtrain, validation in inner)
        fits |= {subtrain for subtrain, _ in inner}
    assert len(fits) <= most_fits


@pytest.mark.parametrize("group", [None, "plot"])
def test_samples_of_many_subsets_are_right_and_read_few_rows(group, monkeypatch):
    rng, read, sample = np.random.default_rng(0), [], pools_module.sample
    monkeypatch.setattr(pools_module, "sample", lambda n, *rest: read.append(n) or sample(n, *rest))
    data = sized(*[30] * 200, plot=np.arange(6000) // 2, y=rng.choice(list("abc"), 6000, p=[0.7, 0.298, 0.002]))
    splits = soak_splits(data, subset="site", target="y", group=group, folds=3, test_subsets=[0, 77, 199])
    fold, site, y = splits.source.cells.fold.codes, data.site.to_numpy(), data.y.to_numpy()
    for split, (train, test) in each(splits):
        if split.sizing == "equal" and split.train_on != "same":
            assert len(set(train)) == split.n_train == 30 - len(test) and fold[test[0]] not in fold[train]
            assert split.train_on == "all" or split.test_subset not in site[train]
            assert set(y[train]) == set("abc")
            if group:
                assert set(np.bincount(train // 2)) == {0, 2}
            else:
                assert abs((y[train] == "b").sum() - 0.298 * len(train)) < 2
    assert max(read) < 200


@pytest.mark.parametrize("n_subsets, n_folds", [(2, 3), (9, 11), (70, 2), (3, 25)])
def test_sums_in_blocks_count_each_row_once_and_fits_are_counted_as_listed(n_subsets, n_folds):
    rng = np.random.default_rng(n_subsets)
    data = pd.DataFrame({"site": rng.integers(n_subsets, size=900), "fold": rng.integers(n_folds, size=900)})
    splits = soak_splits(data, subset="site", folds="fold", test_subsets=[0, n_subsets - 1])
    plan, linear, dataset = Plan(splits), Linear(None), Dataset(None, np.zeros(len(data)))
    fits = plan.outer + plan.inner(linear).fits
    assert plan.count(linear) == len({fit.key for fit in fits}) == len(fits)
    for fit in fits[::7]:
        part = splits.source.part(dataset, fit.train)
        assert sorted(part.summed("rows", lambda piece: piece.rows, np.concatenate)) == list(part.rows)
