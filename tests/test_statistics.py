import numpy as np
import pandas as pd
import pytest
from prediction_tables import SPLIT, compared, plain, predictions_of, scores_of
from scipy import stats
from sklearn.metrics import mean_squared_error

from soak_nb import make_metric
from soak_nb.comparisons import compare, compare_learners
from soak_nb.metrics import METRICS, Metric
from soak_nb.verdicts import answers, answers_from


def test_paired_p_values_match_the_published_ones(shared):
    published = shared("published_pvalues")
    found = pd.concat(
        compare(scores.drop(columns="data")).assign(data=name)
        for name, scores in shared("published_scores").groupby("data")
    )
    both = published.merge(found, on=["data", "learner", "test_subset", "train_on"])
    assert len(both) == len(published)
    np.testing.assert_allclose(both.p_paired_y, both.p_paired_x, rtol=1e-9)
    np.testing.assert_allclose(both.difference_y, both.difference_x, rtol=0, atol=1e-9)
    assert (both.p_value >= both.p_paired_y).all() and set(both.test) == {"folds"}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("rows", [True, False])
def test_the_noisier_model_is_worse_on_every_metric(metric, rows):
    for classes in [0] if METRICS[metric].task == "regression" else [2] if METRICS[metric].needs_positive else [2, 3]:
        predictions = predictions_of({"same": 1, "other": 3, "all": 0}, 12000, 10, classes=classes)
        if metric == "poisson_deviance":
            predictions[["observed", "predicted"]] += 20
        found = compare(scores_of(predictions, metric), predictions if rows else None)
        assert found.verdict.tolist() == ["worse", "better"]
        assert set(found.test) == {"rows" if rows else "folds"}
        assert (found.difference[0] < 0) == METRICS[metric].higher_is_better
        np.testing.assert_allclose(found.score - found.score_same, found.difference)


@pytest.mark.parametrize("seed", range(6))
def test_intervals_p_values_and_verdicts_agree(seed):
    rng = np.random.default_rng(seed)
    predictions = pd.concat(
        predictions_of(dict(zip(["same", "other", "all"], rng.random(3) ** 2)), 600, seed=seed * 9 + s, subset=s)
        for s in range(6)
    )
    scores = scores_of(predictions)
    for given in (predictions, None):
        t = compare(scores, given, margin=0.2, alpha=0.1)
        inside = (t.low >= -0.2) & (t.high <= 0.2)
        assert (t.verdict == "similar").equals(inside)
        assert t.verdict.isin(["better", "worse"]).equals((t.p_value < 0.1) & ~inside)
        assert ((t.low > 0) | (t.high < 0))[t.p_value < 0.1].all()
        alone = compare(scores[scores.test_subset == 0], given, margin=0.2, alpha=0.1)
        np.testing.assert_allclose(t[["low", "high"]][:2], alone[["low", "high"]])  # intervals are not adjusted
        assert ((t.low < t.difference) & (t.difference < t.high)).all()


def test_identical_scores_are_no_difference_and_no_evidence():
    for values in ([0.1, 0.3, 0.2, 0.4, 0.3], [0.0] * 5):
        found = compare(plain(values, values)).iloc[0]
        assert (found.difference, found.p_value, found.p_paired, found.verdict) == (0, 1, 1, "unclear")
    assert compare(plain([0.1 + 0.2] * 5, [0.3] * 5)).p_paired[0] == 1  # they differ only by rounding


def test_rounding_noise_is_no_evidence_of_similarity():
    assert compare(plain([0.8, 0.9, 0.7], [0.8 + 2e-16, 0.9, 0.7], metric="auc")).verdict[0] == "unclear"


def test_an_own_metric_is_never_certain_for_want_of_spread():
    predictions = predictions_of({"same": 0, "other": 0}, 40, classes=2)
    own_rate = compared(predictions, make_metric(lambda a, b: np.mean(a != b), "own"))
    np.testing.assert_allclose(own_rate[["low", "high"]], compared(predictions, "error_rate")[["low", "high"]])
    median = make_metric(lambda a, b: np.median(np.abs(a - b)), "median")
    assert compared(predictions_of({"same": 0, "other": 0}), median).verdict[0] == "unclear"


def test_a_constant_gap_over_two_folds_is_not_certainty():
    assert compare(plain([0.0] * 2, [0.1] * 2)).p_value[0] == pytest.approx(0.5)
    assert compare(plain([0.0] * 10, [0.1] * 10)).p_value[0] == pytest.approx(2 / 2**10)
    assert compare(plain([0.1], [0.9])).verdict[0] == "unclear"


@pytest.mark.parametrize(("n", "groups", "verdict"), [(10, 0, "unclear"), (5000, 0, "similar"), (5000, 10, "unclear")])
def test_agreement_is_similarity_only_on_enough_rows_and_groups(n, groups, verdict):
    predictions = predictions_of({"same": 0, "other": 0}, n, classes=2)
    if groups:
        predictions["group"] = predictions.row * groups // n
    found = compared(predictions, "error_rate", margin=0.03).iloc[0]
    assert (found.difference, found.p_value, found.verdict) == (0, 1, verdict)
    assert found.low < 0 < found.high


def test_repeated_draws_add_no_evidence():
    once = predictions_of({"same": 0.1, "other": 0.4})
    five = pd.concat(once.assign(draw=draw) for draw in range(1, 6))
    pd.testing.assert_frame_equal(compared(five), compared(once))
    pd.testing.assert_frame_equal(compare(scores_of(five)), compare(scores_of(once)))


@pytest.mark.parametrize(("metric", "classes"), [("rmse", 0), ("log_loss", 3)])
def test_copies_within_a_group_add_no_evidence(metric, classes):
    once = predictions_of({"same": 0.1, "other": 0.4}, classes=classes)
    copies = pd.concat(once.assign(group="g" + once.row.astype(str), row=once.row * 4 + k) for k in range(4))
    found, expected = compared(copies, metric), compared(once, metric)
    assert found.test[0] == "groups"
    np.testing.assert_allclose(found[["low", "high", "p_value"]], expected[["low", "high", "p_value"]])


def test_rows_tested_again_add_no_evidence():
    once = predictions_of({"same": 0.1, "other": 0.4})
    twice = pd.concat([once, once.assign(fold=once.fold + 5)])
    a, b = (compare(scores_of(p, n_train=160), p)[["low", "high"]] for p in (once, twice))
    np.testing.assert_allclose(a, b)


def test_rows_without_weight_are_not_evidence():
    some = predictions_of({"same": 0.1, "other": 0.4}).assign(weight=3.0)
    more = pd.concat([some, some.assign(row=some.row + 200, weight=0.0, predicted=99.0)])
    np.testing.assert_allclose(compared(more)[["low", "high"]], compared(some)[["low", "high"]])


def test_the_interval_is_the_t_interval_of_the_rows_with_twice_the_variance():
    predictions = predictions_of({"same": 0.1, "other": 0.4})
    same, other = ((predictions.observed - predictions.predicted) ** 2).to_numpy().reshape(2, -1)
    expected = stats.t.interval(0.95, 199, np.mean(other - same), 2**0.5 * stats.sem(other - same))
    np.testing.assert_allclose(compared(predictions)[["low", "high"]].iloc[0], expected)
    leave_one_out = predictions.assign(fold=predictions.row)
    np.testing.assert_allclose(compared(leave_one_out)[["low", "high"]].iloc[0], expected)


def test_the_interval_allows_for_the_bias_of_small_test_sets():
    predictions = predictions_of({"same": 0, "other": 2}, 5000).assign(fold=lambda table: table.row)
    found = compared(predictions, "rmse").iloc[0]  # each fold's RMSE is an absolute error, a fifth too small
    assert found.difference < 0.9 * (5**0.5 - 1) and found.low < 5**0.5 - 1 < found.high


def test_an_interval_stays_in_the_range_of_its_metric():
    predictions = predictions_of({"same": 0, "other": 3}, 24, 3, classes=2).assign(group=lambda t: t.row // 8)
    found = compared(predictions, "auc").iloc[0]
    assert -1 <= found.low < found.high <= 1 and found.low == -1


def test_a_tiny_real_gap_is_similar():
    found = compared(predictions_of({"same": 0, "other": 0.1}, 200_000), "rmse").iloc[0]
    assert found.p_value < 1e-6 and found.verdict == "similar"


def test_a_model_that_learned_nothing_is_not_similar_to_one_that_learned_a_little():
    rng = np.random.default_rng(0)
    values = {("m", "same"): 0.95, ("m", "other"): 1, ("featureless", "same"): 1}
    rows = [(*key, "a", k, value + rng.normal(0, 1e-4)) for key, value in values.items() for k in range(5)]
    found = compare(pd.DataFrame(rows, columns=["learner", "train_on", "test_subset", "fold", "value"])).iloc[0]
    assert found.verdict == "worse" and found.margin == pytest.approx(0.005, abs=1e-4)


def test_no_verdict_rests_on_a_handful_of_rows():
    predictions = predictions_of({"same": 0, "other": 0.01}, 1000)
    assert compared(predictions, "rmse")[["verdict", "note"]].iloc[0].tolist() == ["similar", ""]
    predictions.loc[predictions.row < 3, "observed"] = 60
    assert compared(predictions, "rmse")[["verdict", "note"]].iloc[0].tolist() == ["unclear", "heavy tail"]
    assert compared(predictions, "mae")[["verdict", "note"]].iloc[0].tolist() == ["similar", ""]


@pytest.mark.parametrize(("n", "tolerance"), [(100, 1e-9), (3000, 0.2)])
def test_a_function_gets_the_test_of_the_equal_built_in_metric(n, tolerance):
    predictions = predictions_of({"same": 0.1, "other": 0.4}, n)
    built_in = compared(predictions)
    known = compared(predictions, make_metric(mean_squared_error))
    own = compared(predictions, make_metric(lambda a, b: np.mean((a - b) ** 2), "own"))
    pd.testing.assert_frame_equal(known.drop(columns="metric"), built_in.drop(columns="metric"))
    assert own.test[0] == "rows" and own.difference[0] == pytest.approx(built_in.difference[0])
    assert own.high[0] - own.low[0] == pytest.approx(built_in.high[0] - built_in.low[0], rel=tolerance)


def test_a_failed_or_undefined_side_drops_the_pair():
    predictions = predictions_of({"same": 0.1, "other": 0.5}, folds=8)
    scores = scores_of(predictions)
    scores.loc[(scores.train_on == "same") & (scores.fold == 2), "value"] = np.nan
    scores = scores[(scores.train_on == "same") | (scores.fold != 5)].assign(n_train=175)
    found, kept = compare(scores, predictions), scores[~scores.fold.isin([2, 5])]
    pd.testing.assert_frame_equal(found, compare(kept, predictions[~predictions.fold.isin([2, 5])]))
    same, other = kept.value.to_numpy().reshape(2, -1)
    assert found.folds[0] == 6 and found.p_paired[0] == pytest.approx(stats.ttest_rel(other, same).pvalue)
    nothing = compare(scores.assign(value=np.nan), predictions).iloc[0]
    assert (nothing.folds, nothing.verdict) == (0, "unclear") and np.isnan(nothing.p_value)


def test_order_dtypes_units_and_curves_change_nothing():
    predictions = predictions_of({"same": 0.1, "other": 0.5, "all": 0.2})
    scores, expected = scores_of(predictions), compared(predictions)
    shuffled = predictions.sample(frac=1, random_state=0).astype(dict.fromkeys(SPLIT, "category"))
    before = shuffled.copy()
    pd.testing.assert_frame_equal(compare(scores[::-1], shuffled), expected)
    pd.testing.assert_frame_equal(shuffled, before)
    curved = [
        pd.concat([t.assign(rung=0), t.assign(sizing="curve", rung=1), t.assign(sizing="curve", rung=2)])
        for t in (scores, predictions)
    ]
    pd.testing.assert_frame_equal(compare(*curved), expected)
    for scale, offset in [(1e-15, 0), (1e9, 1e13)]:
        moved = predictions.assign(**{c: predictions[c] * scale + offset for c in ("observed", "predicted")})
        np.testing.assert_allclose(compared(moved).p_value, expected.p_value, rtol=1e-6)


def test_probabilities_missing_from_one_split_count_as_none():
    predictions = predictions_of({"same": 0.1, "other": 1}, classes=2)
    expected = compared(predictions.drop(columns=["proba_0", "proba_1"]), "error_rate")
    predictions.loc[predictions.fold == 3, ["proba_0", "proba_1"]] = np.nan
    pd.testing.assert_frame_equal(compared(predictions, "error_rate"), expected)


def test_own_metrics_get_the_row_test_and_unmatched_predictions_the_fold_test():
    predictions = predictions_of({"same": 0.1, "other": 2})
    scores = scores_of(predictions)
    own = Metric("mse", lambda o: -np.abs(o.observed - o.predicted).mean(), higher_is_better=True)
    found = compared(predictions, own)
    assert (found.test[0], found.verdict[0]) == ("rows", "worse") and found.difference[0] < 0
    for unmatched in (predictions[predictions.fold > 1], predictions.assign(predicted=0.0), predictions[:0]):
        pd.testing.assert_frame_equal(compare(scores, unmatched), compare(scores))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: pd.concat([t, t]).assign(study=1), {}, "more than one row.*'study'"),
        (lambda t: t[t.train_on != "same"], {}, "no 'same'"),
        (lambda t: t.rename(columns={"fold": "Fold"}), {}, "Did you mean 'Fold'"),
        (lambda t: t.replace("other", "Other"), {}, "Did you mean 'other'"),
        (lambda t: t.assign(value="high"), {}, "'value' has 6 non-numeric"),
        (lambda t: t.assign(fold=np.nan), {}, "'fold' has 6 missing"),
        (lambda t: t[:0], {}, "no rows"),
        (lambda t: t.to_numpy(), {}, "DataFrame"),
        (lambda t: t.assign(metric="profit"), {}, "higher_is_better"),
        (lambda t: t.assign(metric="mse"), {"metric": "auc"}, "Unknown metric 'auc'"),
        (lambda t: t, {"margin": -1}, "margin must"),
        (lambda t: t, {"alpha": 5}, "alpha must"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        compare(change(plain([1, 2, 3], [2, 4, 5])), **options)


def test_learners_are_compared_in_pairs_and_symmetrically():
    noise = {"featureless": 1.5, "good": 0.0, "fair": 0.7}
    predictions = pd.concat(predictions_of({"same": sd}, 1000, learner=name) for name, sd in noise.items())
    scores = scores_of(predictions)
    found = compare_learners(scores, predictions)
    assert list(zip(found.learner, found.against)) == [
        ("good", "fair"),
        ("good", "featureless"),
        ("fair", "featureless"),
    ]
    assert set(found.verdict) == {"better"}
    a, b = (compare_learners(scores[5:], predictions, against=name).iloc[0] for name in ("good", "fair"))
    assert (a.verdict, b.verdict) == ("worse", "better")
    assert (a.low, a.p_value) == pytest.approx((-b.high, b.p_value))
    assert len(compare_learners(scores[["learner", "fold", "value"]])) == 3
    with pytest.raises(ValueError, match="Did you mean 'good'"):
        compare_learners(scores, against="god")


@pytest.mark.parametrize(
    ("full", "equal", "differs", "expected"),
    [
        ((0, 0), (0, 0), False, ["yes", "no gain", "none"]),
        ((0, 0), (0, 0), True, ["yes", "no gain", "none"]),
        ((0.2, 0.1), (0.2, 0.1), True, ["no", "hurts", "subset"]),
        ((0.2, 0.1), (0.2, 0.1), False, ["unclear", "hurts", "unclear"]),
        ((-0.2, -0.2), (0, 0), False, ["yes", "pays", "sample size"]),
        ((-0.2, -0.2), (0.2, 0.1), True, ["yes", "pays", "both"]),
        ((0.2, 0.1), None, True, ["no", "hurts", "subset"]),
        ((0.2, 0.1), None, False, ["unclear", "hurts", "unclear"]),
    ],
)
def test_answers(full, equal, differs, expected):
    rng = np.random.default_rng(0)
    rows = [
        (learner, "a", on, sizing, fold, base + gap + rng.normal(0, 0.01))
        for learner, base in [("m", 0.5), ("featureless", 1)]
        for sizing, gaps in [("full", full), ("equal", equal)]
        if gaps
        for on, gap in zip(["same", "other", "all"], [0, *gaps])
        for fold in range(10)
    ]
    scores = pd.DataFrame(rows, columns=["learner", "test_subset", "train_on", "sizing", "fold", "value"])
    crossover = pd.DataFrame({"learner": ["m"], "test_subset": "a", "metric": "loss", "p_value": 0.0 if differs else 1})
    found = answers(scores, crossover=crossover)
    assert found.to_numpy().tolist() == [["m", "a", "yes", *expected]]
    flipped = scores.assign(value=-scores.value, metric="neg_loss")
    pd.testing.assert_frame_equal(answers(flipped, crossover=crossover.assign(metric="neg_loss")), found)
    comparisons = compare(scores, crossover=crossover)
    pd.testing.assert_frame_equal(answers_from(comparisons, compare_learners(scores, against="featureless")), found)
    assert differs or not comparisons.query("sizing == 'equal'").verdict.isin(["better", "worse"]).any()
    assert answers(scores[scores.learner == "m"]).beats_featureless[0] == "unclear"
    with pytest.raises(ValueError, match="crossover table is for 'loss'"):
        answers(flipped, crossover=crossover)
