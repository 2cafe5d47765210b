"""Metrics against scikit-learn's, their influences against finite differences, and the positive class."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.svm import SVC

from soak_nb import make_metric, nested_cv
from soak_nb.engine.data.roles import feature_names, labels_settle_positive, read_target
from soak_nb.metrics import (
    METRICS,
    Outcomes,
    as_metric,
    as_metrics,
    built_in_name,
    check_metrics_suit,
    check_positive,
    default_metric,
)

TWO, THREE = pd.Index(["case", "control"]), pd.Index(list("abc"))


def cases(metric):
    """Outcomes with ties, with and without weights."""
    rng = np.random.default_rng(0)
    for weight in (None, rng.random(40) * (rng.random(40) > 0.1)):
        if metric.task == "regression":
            yield Outcomes(1.0 * rng.poisson(2, 40), rng.gamma(2, size=40), weight=weight)
            continue
        for k in (2,) if metric.objection else (2, 4):
            proba = rng.multinomial(9, np.ones(k) / k, 40) / 9
            yield Outcomes(rng.integers(k, size=40), proba.argmax(1), proba, weight=weight)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_a_built_in_metric_is_scikit_learns(metric):
    references = [getattr(sk, name) for name in metric.same_as]
    references = {
        "specificity": [partial(sk.recall_score, pos_label=0)],
        "auc": [partial(sk.roc_auc_score, multi_class="ovr")],
    }.get(metric.name, references)
    for o in cases(metric):
        given = o.predicted if not metric.probabilities else o.proba[:, 1] if o.proba.shape[1] == 2 else o.proba
        for reference in references:
            assert metric.score(o)[0] == pytest.approx(reference(o.observed, given, sample_weight=o.weight), abs=1e-12)
        assert metric.lowest <= metric.score(o)[0] <= metric.highest
        sure = None if o.proba is None else np.eye(o.proba.shape[1])[o.observed]
        if metric.task == "regression":
            o = o._replace(observed=o.observed + 1)
        assert metric.score(o._replace(predicted=o.observed, proba=sure))[0] == pytest.approx(metric.perfect, abs=1e-12)


@pytest.mark.parametrize("metric", [m for m in METRICS.values() if m.influence], ids=lambda m: m.name)
def test_influence_is_the_effect_of_nudging_each_weight(metric):
    for o in cases(metric):
        found = metric.influence(o)
        up, down = (
            np.array([metric.function(o._replace(weight=o.weights() * (1 + nudge * row))) for row in np.eye(40)])
            for nudge in (1e-5, -1e-5)
        )
        np.testing.assert_allclose(found.effect, (up - down) / 2e-5, atol=1e-8)
        assert found.value == pytest.approx(metric.function(o), abs=1e-12)
        assert found.share.sum() == pytest.approx(2 if metric.name == "auc" else 1) and (found.share >= 0).all()
        if metric.loss:
            shuffled = o.take(np.roll(np.arange(40), 1))._replace(observed=o.observed, weight=o.weight)
            lower_loss = o.mean(metric.loss(o)) < o.mean(metric.loss(shuffled))
            gain = (metric.function(o) - metric.function(shuffled)) * (1 if metric.higher_is_better else -1)
            assert abs(gain) < 1e-12 or lower_loss == (gain > 0)


@pytest.mark.parametrize(
    "name, observed, predicted, reason",
    [
        ("sensitivity", [0, 0], [0, 1], "no test row is positive"),
        ("specificity", [1, 1], [0, 1], "no test row is negative"),
        ("precision", [0, 1], [0, 0], "predicted positive"),
        ("f1", [0, 0], [0, 0], "positive or predicted so"),
        ("average_precision", [0, 0], [0, 1], "only one class"),
        ("average_precision", [0, 1], [0, 1], "no probabilities"),
        ("poisson_deviance", [1, 2], [1, -1], "not above 0"),
    ],
)
def test_an_undefined_score_has_its_reason(name, observed, predicted, reason):
    value, note = METRICS[name].score(Outcomes(np.array(observed), np.array(predicted)))
    assert np.isnan(value) and reason in note


@pytest.mark.parametrize(
    "metric, classes, message",
    [
        ("f1", THREE, "two classes, but the target has 3"),
        (sk.recall_score, THREE, "two classes"),
        ("precision", None, "is for classification"),
        ("poisson_deviance", TWO, "is for regression"),
        ("poisson_deviance", None, "negative values"),
        (sk.mean_gamma_deviance, None, "cannot score this target"),
        (sk.matthews_corrcoef, None, "cannot score this target"),
        (partial(sk.recall_score, pos_label="ill"), TWO, "Unknown pos_label 'ill'"),
    ],
)
def test_a_metric_that_does_not_suit_is_refused(metric, classes, message):
    with pytest.raises(ValueError, match=message):
        check_metrics_suit(as_metrics(metric, classes), np.array([-1.5, 2.0]), classes)


def test_scikit_learns_function_is_the_built_in_under_its_own_name():
    for key, entry in METRICS.items():
        for name in entry.same_as:
            found = pickle.loads(pickle.dumps(make_metric(getattr(sk, name))))
            assert (found.name, built_in_name(found), found.influence) == (name, key, entry.influence)
    assert built_in_name(make_metric(partial(sk.f1_score, average="binary"))) == "f1"
    assert built_in_name(make_metric(partial(sk.f1_score, average="macro"))) is None
    grades = Outcomes(np.array([0, 2]), np.array([2, 2]), classes=pd.Index([1, 2, 5]))
    for given in (sk.mean_absolute_error, make_metric(sk.mean_absolute_error)):
        assert as_metric(given, grades.classes).score(grades) == (2, "")


def test_a_perfect_score_is_found_unless_it_depends_on_the_data():
    functions = [sk.median_absolute_error, sk.d2_log_loss_score, lambda y, guess: (y == guess).sum()]
    assert [make_metric(function).perfect for function in functions] == [0, 1, None]


@pytest.mark.parametrize(
    "function, response, labels, model",
    [
        (sk.log_loss, "predict_proba", TWO, LogisticRegression()),
        (sk.d2_log_loss_score, "predict_proba", TWO, LogisticRegression()),
        (partial(sk.log_loss, labels=["case", "control"]), "predict_proba", TWO, LogisticRegression()),
        (sk.hinge_loss, "decision_function", TWO, SVC()),
        (sk.hinge_loss, "decision_function", TWO, LogisticRegression()),
        (partial(sk.average_precision_score, pos_label=0), "predict_proba", [0, 1], LogisticRegression()),
        (partial(sk.average_precision_score, pos_label=1), "predict_proba", [1, 2], LogisticRegression()),
        (partial(sk.average_precision_score, pos_label="case"), "decision_function", TWO, SVC()),
        (sk.roc_auc_score, "decision_function", TWO, SVC()),
    ],
)
def test_a_function_scores_as_in_cross_val_score(function, response, labels, model):
    rng, folds = np.random.default_rng(0), KFold(3)
    X = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
    y = np.array(list(labels))[1 * (X.a + rng.normal(size=90) > -0.7)]
    keywords = getattr(function, "keywords", {})
    scorer = sk.make_scorer(getattr(function, "func", function), response_method=response, **keywords)
    found = nested_cv(
        X.assign(y=y), target="y", learners={"m": model}, metrics=function, folds=folds, n_jobs=1, progress=False
    )
    expected = cross_val_score(model, X, y, scoring=scorer, cv=folds)
    np.testing.assert_allclose(found.scores.query("learner == 'm'").value, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "values, positive",
    [
        ([True, False], True),
        ([1.0, 0.0], 1),
        (["Yes", "no"], "Yes"),
        (["TRUE", "false"], "TRUE"),
        (pd.Categorical(["yes", "no"], ["yes", "no"]), "yes"),
        (pd.Categorical(["well", "ill"], ["well", "ill"], ordered=True), "ill"),
        (["case", "control"], None),
        ([1, 2], None),
    ],
)
def test_labels_that_settle_the_positive_class_put_it_last(values, positive):
    data = pd.DataFrame({"y": values})
    y, classes = read_target(data, "y", None)
    assert labels_settle_positive(data.y) == (positive is not None) and list(classes[y]) == list(data.y)
    assert positive is None or classes[1] == positive


def test_only_a_metric_that_depends_on_the_positive_class_asks_for_it():
    for metric in ["sensitivity", "average_precision", sk.recall_score, partial(sk.fbeta_score, beta=2)]:
        check_positive(as_metrics(metric, TWO), TWO, True)
        with pytest.raises(ValueError, match="positive='case' or positive='control'"):
            check_positive(as_metrics(metric, TWO), TWO, False)
    indifferent = [
        "auc",
        sk.hinge_loss,
        partial(sk.f1_score, average="macro"),
        partial(sk.recall_score, pos_label="case"),
    ]
    assert not any(metric.needs_positive for metric in as_metrics(indifferent, TWO))


def test_the_default_metric_is_auc_for_a_rare_class():
    y = np.repeat([0, 1], [81, 19])
    assert [default_metric(v, TWO, None) for v in (y, 1 - y, y[5:])] == ["auc", "auc", "error_rate"]
    assert default_metric(y, TWO, 1 + 3.0 * y) == default_metric(y, THREE, None) == "error_rate"
    assert default_metric(y, None, None) == "rmse"


def test_features_are_the_columns_with_no_role_that_are_not_excluded():
    data = pd.DataFrame(columns=["y", "a", "g", "h", "b", "note", "note"])
    roles = {"target": "y", "group": ["g", "h"], "weight": None}
    assert feature_names(data, None, roles, exclude="note") == ["a", "b"]
    assert feature_names(data, ["g", "b"], roles, exclude=["b"]) == ["g"]
    with pytest.raises(ValueError, match="excluded column 'nots' is not in the data"):
        feature_names(data, None, roles, exclude="nots")
