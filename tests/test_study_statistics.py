"""Estimates, averages over subsets, random effects and calibration, each against an independent reference."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as skm
import statsmodels.api as sm
from numpy.testing import assert_allclose
from prediction_tables import predictions_of, scores_of
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.proportion import proportion_confint

from soak_nb import compare, crossover_test, make_metric, nested_cv, soak
from soak_nb.engine.inference.averages import mean_advantage
from soak_nb.engine.inference.random_effects import prediction_interval, random_effects
from soak_nb.metrics import METRICS
from soak_nb.significance import corrected_t, interval
from soak_nb.topics.across_subsets import new_subset_of, overall_of
from soak_nb.topics.calibration import calibration_curve_of, calibration_of
from soak_nb.topics.estimates import estimates_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ENDS = ["low", "high"]
QUIET = {"progress": False, "n_jobs": 1}


def binary(observed, risk, folds=5, **columns):
    observed, risk = np.asarray(observed) * 1, np.asarray(risk, float) * np.ones(len(observed))
    table = pd.DataFrame({"test_subset": "a", "train_on": "other", "row": np.arange(len(observed))})
    classes = {"observed": pd.Categorical(observed, [0, 1]), "predicted": pd.Categorical(1 * (risk > 0.5), [0, 1])}
    return table.assign(fold=table.row % folds, **classes, proba_0=1 - risk, proba_1=risk).assign(**columns)


def estimate(predictions, metric):
    return estimates_of(predictions, metric=METRICS.get(metric, metric)).iloc[0]


def subsets(count, noise, n=100, **options):
    tables = [predictions_of(noise, n, seed=s, subset=s, **options) for s in range(count)]
    return pd.concat([table.assign(row=table.row + n * s) for s, table in enumerate(tables)], ignore_index=True)


def overall(predictions, metric="mse", **options):
    metric = METRICS.get(metric, metric)
    return overall_of(scores_of(predictions, metric), predictions, None, metric=metric, **options).iloc[0]


def own_mse(observed, predicted):
    return np.mean((observed - predicted) ** 2)


# Estimates


@pytest.mark.parametrize(
    "name, reference, reads",
    [
        ("rmse", skm.root_mean_squared_error, "predicted"),
        ("r2", skm.r2_score, "predicted"),
        ("precision", skm.precision_score, "predicted"),
        ("f1", skm.f1_score, "predicted"),
        ("average_precision", skm.average_precision_score, "proba_1"),
        ("log_loss", skm.log_loss, "proba_1"),
    ],
)
def test_a_score_is_that_of_all_test_rows_together(name, reference, reads):
    table = predictions_of({"same": 1}, 60, folds=30, classes=2 * (METRICS[name].task == "classification"))
    table["weight"] = np.random.default_rng(0).lognormal(size=60)
    assert_allclose(estimate(table, name).value, reference(table.observed, table[reads], sample_weight=table.weight))


@pytest.mark.parametrize(
    "metric", [*(m for m in METRICS.values() if m.name != "poisson_deviance")], ids=lambda m: m.name
)
def test_an_interval_holds_its_score_and_stays_in_range(metric):
    for seed, n in enumerate([4, 6, 10, 15, 40]):
        table = predictions_of({"same": 0.3}, n, 2, seed, classes=2 * (metric.task == "classification"))
        weight = np.random.default_rng(seed).lognormal(size=n)
        for variant in (table, table.assign(group=table.row // 2, weight=weight)):
            row = estimate(variant, metric)
            assert metric.lowest <= row.low <= row.value <= row.high <= metric.highest or (
                np.isnan(row.low) and row.note
            )


@pytest.mark.parametrize("errors", [0, 1, 12, 40])
def test_a_plain_proportion_gets_jeffreys_interval(errors):
    low, high = proportion_confint(errors, 40, method="jeffreys")
    row = estimate(binary(np.arange(40) < errors, 0.1), "error_rate")
    assert_allclose([row.low, row.high], [low if errors else 0, high if errors < 40 else 1])


def test_a_perfect_auc_is_as_sure_as_its_few_events():
    events = np.arange(200) < 5
    row = estimate(binary(events, 0.1 + 0.5 * events), "auc")
    assert_allclose([row.value, row.low, row.high], [1, proportion_confint(5, 5, method="jeffreys")[0], 1])


@pytest.mark.parametrize("metric", [METRICS["auc"], make_metric(partial(skm.roc_auc_score, max_fpr=0.5))])
@pytest.mark.filterwarnings("ignore:Only one class")
def test_featureless_has_an_auc_of_one_half_although_folds_hold_one_class(metric):
    table = binary(np.isin(np.arange(30), [0, 1, 5]), 0.0)
    risk = (3 - table.observed.astype(int).groupby(table.fold).transform("sum")) / 24
    assert skm.roc_auc_score(table.observed, risk) < 0.2
    assert_allclose(estimate(table.assign(proba_1=risk, proba_0=1 - risk), metric).value, 0.5)


def test_an_auc_counts_pairs_within_folds():
    table = predictions_of({"same": 1}, 60, folds=15, classes=2)
    right = pairs = 0
    for _, fold in table.groupby("fold"):
        gaps = np.subtract.outer(*(fold.proba_1[fold.observed == c].to_numpy() for c in (1, 0)))
        right, pairs = right + (gaps > 0).sum(), pairs + gaps.size
    assert_allclose(estimate(table, "auc").value, right / pairs)
    assert estimate(table.assign(fold=table.row), "auc").note.startswith("undefined: no fold")


@pytest.mark.parametrize("train_on, factor", [("other", 1), ("past", 1), ("same", 2)])
def test_a_large_auc_has_delongs_variance_or_twice_that_if_its_rows_train_each_other(train_on, factor):
    table = predictions_of({train_on: 1}, 3000, classes=2)
    above = np.greater.outer(*(table.proba_1[table.observed == c].to_numpy() for c in (1, 0)))
    se = np.hypot(stats.sem(above.mean(axis=0)), stats.sem(above.mean(axis=1)))
    row = estimate(table, "auc")
    assert_allclose(row.high - row.low, 2 * 1.96 * se * factor**0.5, rtol=0.02)


def test_copies_within_a_group_and_further_draws_add_no_evidence():
    table = predictions_of({"same": 1}, 50)
    copies = pd.concat([table.assign(row=table.row + 50 * i, group=table.row) for i in range(4)])
    draws = pd.concat([table, table.assign(draw=2)])
    for more in (copies, draws, table.assign(weight=7.0)):
        assert_allclose(*(estimate(t, "rmse")[["value", *ENDS]].tolist() for t in (table, more)))


def test_an_own_metric_gets_the_interval_of_its_built_in_twin():
    table = predictions_of({"same": 1}, 50)
    assert_allclose(*(estimate(table, m)[["value", *ENDS]].tolist() for m in ("mse", make_metric(own_mse))))


def test_a_note_says_why_an_estimate_is_missing_or_unsafe():
    table = predictions_of({"same": 1}, 50)
    assert "one row or group" in estimate(table.assign(group=0), "mse").note
    assert "no spread" in estimate(table.assign(predicted=table.observed), "mse").note
    assert estimate(table.assign(observed=table.observed + 99 * (table.row == 0)), "mse").note == "heavy tail"
    assert "weight 0" in estimate(table.assign(weight=0.0), "mse").note
    assert "no probabilities" in estimate(binary([0, 1] * 9, 0.3).drop(columns=["proba_0", "proba_1"]), "auc").note


# The average over subsets


def test_the_average_of_one_subset_is_its_comparison():
    table = predictions_of({"same": 0.5, "other": 1}, classes=2)
    shared = ["difference", *ENDS, "p_value", "margin"]
    for metric in ("error_rate", "auc", "log_loss"):
        scores = scores_of(table, metric)
        for predictions in (table, None):
            found, alone = overall_of(scores, predictions, None, metric=metric), compare(scores, predictions)
            assert_allclose(found[shared], alone[shared])
            assert found.verdict[0] == alone.verdict[0]


def test_the_average_has_the_variance_of_a_stratified_mean():
    table = subsets(6, {"same": 1, "past": 0.9})
    loss = table.assign(loss=(table.observed - table.predicted) ** 2)
    loss = loss.pivot(index=["test_subset", "row"], columns="train_on", values="loss")
    gaps = (loss.past - loss.same).groupby("test_subset")
    reach = stats.t.ppf(0.975, 599) * np.sqrt(2 * (gaps.sem() ** 2).sum()) / 6
    row = overall(table)
    assert_allclose([row.low, row.high], gaps.mean().mean() + np.array([-reach, reach]))
    assert (row.train_on, row.subsets, row.wins) == ("past", 6, (gaps.mean() < 0).sum())


@pytest.mark.parametrize("metric", ["mse", make_metric(own_mse)])
def test_groups_that_span_subsets_count_once(metric):
    one = predictions_of({"same": 1, "other": 0.9}, 300)
    copies = pd.concat([one.assign(test_subset=s, row=one.row + 300 * s, group=one.row) for s in range(4)])
    alone, spanning, apart = (overall(t, metric) for t in (one, copies, copies.drop(columns="group")))
    width = alone.high - alone.low
    assert_allclose([spanning.high - spanning.low, apart.high - apart.low], [width, width / 2], rtol=0.2)


def test_fold_scores_get_nadeau_and_bengios_test_of_the_fold_means():
    scores = scores_of(subsets(4, {"same": 1, "other": 0.5}))
    means = scores.pivot_table("value", "fold", "train_on")
    row = overall_of(scores, None, None, metric="mse").iloc[0]
    assert_allclose([row.low, row.high], interval(corrected_t(means.other.to_numpy(), means.same.to_numpy(), 1 / 4)))
    assert (row.test, row.verdict) == ("folds", "better")
    assert overall_of(scores.assign(sizing="equal"), None, None, metric="mse").note[0] == "may be luck"
    assert "too few" in overall_of(scores.query("fold == 1"), None, None, metric="mse").note[0]


def sites(count, rows, spread, seed=0):
    rng = np.random.default_rng(seed)
    site, x = np.repeat(np.arange(count), rows), rng.normal(size=count * rows)
    return pd.DataFrame({"site": site, "x": x, "y": x * rng.normal(1, spread, count)[site] + rng.normal(size=len(x))})


def soaked(data, **options):
    return soak(data, target="y", subset="site", learners={"line": LinearRegression()}, folds=3, **QUIET, **options)


def test_only_the_crossover_lets_equal_sizes_blame_the_subsets():
    result = soaked(sites(6, 60, 1), metrics=["rmse", own_mse], train_on=["same", "other"])
    for metric in result.metrics:
        tables = partial(overall_of, result.scores, result.predictions, metric=metric)
        found, without = (tables(t).query("learner == 'line'") for t in (result.crossover_predictions, None))
        assert found.verdict.tolist() == ["worse", "worse"]
        assert without.note.tolist() == ["", "may be luck"]


def test_two_subsets_make_one_crossover_test():
    result = soaked(sites(2, 150, 1))
    here, elsewhere = (t.query("learner == 'line'") for t in (result.predictions, result.crossover_predictions))
    mean, test = mean_advantage(METRICS["mse"], here, elsewhere), crossover_test(here, elsewhere, metric="mse")
    assert_allclose(mean.difference, test.advantage)
    assert_allclose(mean.difference / mean.se, stats.t.isf(test.p_value[0], mean.df), rtol=0.05)


def test_pooling_wins_on_average_in_41_small_districts_where_each_is_unclear():
    rng = np.random.default_rng(0)
    district = np.repeat(np.arange(41), rng.integers(20, 70, 41))
    X = rng.normal(size=(len(district), 6))
    y = rng.random(len(X)) < expit(0.4 * X.sum(axis=1) + rng.normal(-0.4, 0.4, 41)[district])
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, district=district)
    options = {"train_on": ["same", "all"], "equal_size": False, "folds": 3, "metrics": "auc"}
    result = soak(data, target="y", subset="district", learners={"m": LogisticRegression()}, **options, **QUIET)
    each = result.compare().query("learner == 'm'")
    row = overall_of(result.scores, result.predictions, None, metric="auc").iloc[0]
    assert set(each.verdict) == {"unclear"}
    assert (row.verdict, row.subsets, row.wins) == ("better", 41, (each.difference > 0).sum())
    assert_allclose(row.difference, each.difference.mean())


# A new subset

METAFOR = pd.read_csv(Path(__file__).parent / "benchmarks" / "random_effects.csv", index_col="case")


@pytest.mark.parametrize("case", METAFOR.index)
def test_random_effects_are_metafors(case):
    row = METAFOR.loc[case]
    found = random_effects(*(np.array(row[name].split(), float) for name in "yv"))
    ours = [found.mean, found.se, found.tau2, found.i2, *found.mean_interval(0.05)]
    assert_allclose(ours, row["mean":].tolist(), rtol=1e-5, atol=1e-7)


def test_the_prediction_interval_is_that_of_a_posterior_summed_by_brute_force():
    y, v = (np.array(METAFOR.loc["noisy", name].split(), float) for name in "yv")
    mean, tau = np.meshgrid(np.linspace(-2, 4, 300), np.arange(0.005, 3, 0.01))
    posterior = stats.norm.pdf(y, mean[..., None], np.sqrt(v + tau[..., None] ** 2)).prod(axis=-1)
    below = [np.average(stats.norm.cdf(end, mean, tau), weights=posterior) for end in prediction_interval(y, v, 0.05)]
    assert_allclose(below, [0.025, 0.975], atol=1e-4)


def error_counts(errors, rows):
    tables = [binary(np.arange(rows) < count, 0.1, test_subset=s) for s, count in enumerate(errors)]
    return pd.concat(tables).assign(row=range(rows * len(errors)))


def test_large_subsets_enter_with_their_plain_logits():
    errors = np.array([200, 310, 420, 260, 550])
    found = new_subset_of(error_counts(errors, 2000), metric=METRICS["error_rate"]).iloc[0]
    y, v = logit(errors / 2000), 1 / errors + 1 / (2000 - errors)
    plain = random_effects(y, v)
    ends = expit([plain.mean, *plain.mean_interval(0.05), *prediction_interval(y, v, 0.05)])
    assert_allclose(found["mean":"i2"].tolist(), [*ends, plain.tau2**0.5, plain.i2], rtol=0.01)


def test_small_subsets_with_perfect_scores_do_not_bias_the_mean():
    errors = np.random.default_rng(0).binomial(15, 0.05, 60)
    found = new_subset_of(error_counts(errors, 15), metric=METRICS["error_rate"]).iloc[0]
    assert_allclose(found["mean"], errors.mean() / 15, rtol=0.1)
    assert 0 < found.new_low <= found.low < 0.05 < found.high <= found.new_high


def test_subsets_of_the_very_same_groups_know_the_mean_no_better_than_one():
    one = predictions_of({"other": 1}, 400)
    copies = [one.assign(test_subset=s, group=one.row, predicted=one.predicted + s / 1e4) for s in range(30)]
    found, alone = new_subset_of(pd.concat(copies), metric=METRICS["mse"]).iloc[0], estimate(one, "mse")
    assert_allclose(found.high - found.low, alone.high - alone.low, rtol=0.05)


def test_a_new_subset_needs_three_others_that_vary():
    for errors, reason in {(1, 2): "too few subsets", (0, 0, 0): "same score"}.items():
        found = new_subset_of(error_counts(errors, 20), metric=METRICS["error_rate"]).iloc[0]
        assert reason in found.note and np.isnan(found.new_low)


def test_a_loss_of_zero_among_large_ones_has_no_summary():
    table = subsets(4, {"other": 1})
    table["predicted"] = table.predicted.mask(table.test_subset == 0, table.observed)
    found = new_subset_of(table, metric=METRICS["rmse"]).iloc[0]
    assert np.isnan(found["mean"]) and "perfect" in found.note


def test_a_summary_does_not_depend_on_units_or_on_the_root_of_a_loss():
    table = subsets(5, {"other": 1}, n=30)
    table["predicted"] += table.test_subset / 2
    tiny = table.assign(observed=table.observed * 1e-6, predicted=table.predicted * 1e-6)
    numbers = ["mean", *ENDS, "new_low", "new_high"]
    for metric in (METRICS["mse"], replace(METRICS["mse"], lowest=-np.inf, perfect=None)):
        assert_allclose(
            *(new_subset_of(t, metric=metric)[numbers] * k for t, k in [(table, 1), (tiny, 1e12)]), rtol=1e-4
        )
    squared, root = (new_subset_of(table, metric=METRICS[name])[numbers] for name in ("mse", "rmse"))
    assert_allclose(root**2, squared, rtol=1e-4)


# Calibration


def standard_error(row, name, df):
    return (row[f"{name}_high"] - row[name]) / stats.t.ppf(0.975, df)


def test_a_regression_line_is_statsmodels_with_hc3_errors():
    table = predictions_of({"adapted": 1}, 2000).assign(weight=np.random.default_rng(0).uniform(1, 3, 2000))
    row = calibration_of(table).iloc[0]
    level = sm.WLS(table.observed - table.predicted, np.ones(2000), table.weight).fit(cov_type="HC3")
    line = sm.WLS(table.observed, sm.add_constant(table.predicted), table.weight).fit(cov_type="HC3")
    assert_allclose([row.intercept, row.slope], [level.params.iloc[0], line.params.iloc[1]])
    errors = [standard_error(row, name, 1000) for name in ("intercept", "slope")]
    assert_allclose(errors, [level.bse.iloc[0], line.bse.iloc[1] * 2**0.5], rtol=2e-3)


def test_a_logistic_line_is_statsmodels_with_bias_reduced_errors_for_groups():
    rng = np.random.default_rng(0)
    group = np.arange(3000) // 3
    x = rng.normal(size=3000)
    y = 1 * (rng.random(3000) < expit(0.6 * x - 1 + rng.normal(size=1000)[group]))
    row = calibration_of(binary(y, expit(x), group=group, fold=group % 5)).iloc[0]
    for name, columns, offset in [("intercept", np.ones(3000), x), ("slope", sm.add_constant(x), None)]:
        fit = sm.GEE(y, columns, group, family=sm.families.Binomial(), offset=offset).fit(cov_type="bias_reduced")
        assert_allclose(row[name], fit.params[-1], rtol=1e-5)
        assert_allclose(standard_error(row, name, 700), fit.bse[-1], rtol=2e-3)


def test_whole_weights_fit_the_line_of_repeated_rows():
    table = predictions_of({"same": 1}, 100, classes=2).assign(weight=np.arange(100) % 4, group=np.arange(100))
    repeated = table.loc[table.index.repeat(table.weight)].drop(columns="weight")
    assert_allclose(*(calibration_of(t).loc[0, "intercept":"slope_high"].tolist() for t in (table, repeated)))


def test_more_classes_are_calibrated_on_the_likeliest():
    table = predictions_of({"other": 1}, classes=3)
    top = binary(table.observed == table.predicted, table.filter(like="proba_").max(axis=1))
    found, expected = (calibration_of(t).iloc[0] for t in (table, top))
    assert_allclose(*(row["intercept":"slope_high"].tolist() for row in (found, expected)))
    assert "likeliest class" in found.note


EVENTS, RISK = np.arange(40) % 3 == 0, np.linspace(0.1, 0.9, 40)


@pytest.mark.parametrize(
    "table, reason, has_intercept",
    [
        (binary(EVENTS, 0.3 + np.arange(40) % 5 / 100), "constant", True),
        (binary(RISK > 0.5, RISK), "separate", True),
        (binary(EVENTS, np.r_[0, RISK[1:]]), "probability 0", True),
        (binary(EVENTS, RISK.round()), "0 or 1", False),
        (binary(RISK > 1, RISK), "one class", False),
        (binary(EVENTS, RISK).drop(columns=["proba_0", "proba_1"]), "no probabilities", False),
    ],
)
def test_a_note_says_why_there_is_no_line(table, reason, has_intercept):
    row = calibration_of(table).iloc[0]
    assert reason in row.note and np.isnan(row.slope) and np.isfinite(row.intercept_low) == has_intercept


def test_the_curve_has_tenths_of_risk_with_jeffreys_intervals():
    table = predictions_of({"same": 1}, 400, classes=2)
    tenths = table.assign(event=table.observed == 1).groupby(pd.qcut(table.proba_1, 10), observed=True)
    curve = calibration_curve_of(table)
    assert_allclose(curve[["predicted", "observed"]], tenths[["proba_1", "event"]].mean())
    assert_allclose(curve[ENDS].T, proportion_confint(tenths.event.sum(), 40, method="jeffreys"))
    assert curve.rows.tolist() == [40] * 10


def test_nested_results_have_estimates_and_calibration():
    result = nested_cv(sites(1, 80, 0).drop(columns="site"), target="y", learners={"line": LinearRegression()}, **QUIET)
    before = result.predictions.copy()
    line, featureless = estimates_of(result.predictions, metric=METRICS["rmse"]).itertuples()
    assert line.low < 1 < line.high and line.value < featureless.value
    assert calibration_of(result.predictions).note.tolist() == ["", "no slope: the predictions are constant"]
    assert calibration_curve_of(result.predictions).rows.tolist() == [20, 20, 20, 20, 80]
    assert "too few subsets" in new_subset_of(result.predictions, metric=METRICS["rmse"]).note[0]
    assert overall_of(result.scores, result.predictions, None, metric="rmse").empty
    pd.testing.assert_frame_equal(result.predictions, before)
