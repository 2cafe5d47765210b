"""The page "The method in full" is enough to reproduce the package's statistics."""

from functools import cache

import method_from_the_page as page
import numpy as np
import pandas as pd
import pytest

import soak_nb

NUMBERS = ["difference", "low", "high", "p_value", "margin", "verdict"]


def skill(y_true, y_pred, sample_weight=None):
    "Higher is better, and perfect is neither 0 nor 1."
    return 3 - np.average(np.abs(y_true - y_pred) ** 1.5, weights=sample_weight) ** 0.5


def tail_error(y_true, y_pred, sample_weight=None):
    "Has no score on a test set without a large outcome."
    weight = (y_true > 1) * (1.0 if sample_weight is None else sample_weight)
    return np.average(np.abs(y_true - y_pred), weights=weight) if weight.any() else np.nan


def misses(y_true, y_pred, sample_weight=None):
    return np.average(y_true != y_pred, weights=sample_weight)


OWN = {
    "misses": soak_nb.make_metric(misses, higher_is_better=False),
    "skill": soak_nb.make_metric(skill, higher_is_better=True),
    "tail_error": soak_nb.make_metric(tail_error, higher_is_better=False),
}
ON_THE_PAGE = page.METRICS | {
    "skill": page.own_metric(skill, higher_is_better=True, perfect=3),
    "tail_error": page.own_metric(tail_error),
    "misses": page.own_metric(misses, is_rate=True),
}


def data(seed, rows, subsets=3, groups=45, noise=1.0, noise_df=50, cut=None):
    "Unequal subsets, of which the first has the opposite slope. `cut` makes two classes."
    rng = np.random.default_rng(seed)
    sizes = np.arange(2, subsets + 2)
    subset = rng.choice(list("abcdef"[:subsets]), rows, p=sizes / sizes.sum())
    x, z = rng.normal(size=(2, rows))
    y = np.where(subset == "a", -x, x) + z / 2 + noise * rng.standard_t(noise_df, rows)
    if cut is not None:
        y = np.where(y > cut, "yes", "no")
    group, weight = rng.integers(0, groups, rows), rng.uniform(0.5, 2, rows)
    return pd.DataFrame({"x": x, "z": z, "y": y, "s": subset, "g": group, "w": weight})


GROUPED = {"group": "g", "weight": "w"}
TWO_TO_FIVE = data(3, 84).assign(s=["a"] * 24 + ["b"] * 60)  # 2.5 batches, rounded to 2
STUDIES = {
    "rows": (data(1, 200, noise=0.5), ["mse", "rmse"], {}),
    "weighted groups": (data(2, 120, groups=25), ["mse", "rmse", "skill", "tail_error"], GROUPED),
    "two subsets": (TWO_TO_FIVE, ["rmse", "tail_error"], {"weight": "w"}),
    "two of four subsets": (data(4, 150, subsets=4), ["mse"], {"test_subsets": ["a", "b"]}),
    "heavy tails": (data(5, 200, noise_df=2), ["mse"], {"weight": "w"}),
    "failed fits": (data(6, 70, groups=5), ["rmse"], GROUPED),
    "classes": (data(7, 200, noise=0.3, cut=0), ["error_rate", "auc"], {}),
    "classes in groups": (data(8, 150, subsets=2, cut=0), ["error_rate", "auc"], GROUPED),
    "a rare class": (data(9, 130, groups=20, cut=1.9), ["error_rate", "auc"], GROUPED),
    "too few for a score": (data(10, 45, cut=1.2), ["auc", "misses"], {}),
}
CASES = [(study, metric) for study, (_, metrics, _) in STUDIES.items() for metric in metrics]


@cache
def run(study):
    frame, metrics, options = STUDIES[study]
    return soak_nb.soak(
        frame,
        target="y",
        subset="s",
        features=["x", "z"],
        metrics=[OWN.get(name, name) for name in metrics],
        folds=3,
        draws=2,
        n_jobs=1,
        progress=False,
        **options,
    )


def scores_of(study, metric):
    scores = run(study).scores
    return scores[scores["metric"] == metric]


@cache
def from_the_page(study, metric):
    "The crossover table and the comparisons."
    result, rules = run(study), ON_THE_PAGE[metric]
    subsets = STUDIES[study][0]["s"].nunique()
    crossover = page.crossover(result.predictions, result.crossover_predictions, rules, subsets)
    return crossover, page.compare(scores_of(study, metric), result.predictions, crossover, rules)


def assert_agree(package, expected, keys, columns):
    package, expected = (table.sort_values(keys).reset_index()[keys + columns] for table in (package, expected))
    pd.testing.assert_frame_equal(package, expected, check_dtype=False, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("study", "metric"), CASES)
def test_the_crossover_test(study, metric):
    expected, _ = from_the_page(study, metric)
    keys, columns = ["learner", "test_subset"], ["advantage", "p_value", "differs"]
    assert_agree(run(study).crossover(metric), expected, keys, columns)


@pytest.mark.parametrize(("study", "metric"), CASES)
def test_intervals_margins_and_verdicts(study, metric):
    _, expected = from_the_page(study, metric)
    assert_agree(run(study).compare(metric), expected, page.MODEL, NUMBERS)


def test_the_studies_reach_every_rule_for_a_verdict():
    table = pd.concat([from_the_page(*case)[1] for case in CASES])
    blamed = table["verdict"].isin(["better", "worse"])
    significant = table["p_value"] < page.ALPHA
    assert set(table["verdict"]) == {"better", "worse", "similar", "unclear"}
    assert table["handful"].any()
    assert (significant & (table["sizing"] == "equal") & ~table["differs"]).any()
    assert (blamed & ~significant).any()
    assert table["low"].isna().any()


@pytest.mark.parametrize(
    ("study", "metric"),
    [("rows", "mse"), ("failed fits", "rmse"), ("classes", "auc"), ("classes", "error_rate")],
)
def test_fold_scores_of_a_study(study, metric):
    scores = scores_of(study, metric)
    expected = page.compare_fold_scores(scores, ON_THE_PAGE[metric])
    assert_agree(soak_nb.compare(scores), expected, page.MODEL, NUMBERS)


@pytest.mark.parametrize(
    "gaps",
    [[0.1, 0.05, 0, 0.12, 0.07, 0.2], [0.1] * 6, [0] * 6],
    ids=["unequal", "all equal", "all zero"],
)
def test_fold_scores_without_sizes(gaps):
    same = pd.DataFrame({"fold": range(1, 7), "value": [0.2, 0.1, 0.3, 0.4, 0.15, 0.25]})
    other = same.assign(value=same["value"] + gaps)
    scores = pd.concat([same.assign(train_on="same"), other.assign(train_on="other")]).assign(
        learner="linear", test_subset="a", sizing="full", draw=1, metric="error_rate"
    )
    unsized = scores.assign(n_train=np.nan, n_test=np.nan)
    expected = page.compare_fold_scores(unsized, ON_THE_PAGE["error_rate"])
    assert_agree(soak_nb.compare(scores), expected, page.MODEL, NUMBERS)
