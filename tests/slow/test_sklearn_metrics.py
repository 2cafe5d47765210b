"""Every function of sklearn.metrics that scores one target gives the same in nested_cv as in cross_val_score."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import KFold, cross_val_score
from sklearn.svm import LinearSVC

from soak_nb import nested_cv

pytestmark = pytest.mark.filterwarnings("ignore")
EITHER = ("decision_function", "predict_proba")
RESPONSES = dict.fromkeys(["log_loss", "d2_log_loss_score", "brier_score_loss", "d2_brier_score"], "predict_proba")
RESPONSES |= dict.fromkeys(["roc_auc_score", "average_precision_score", "top_k_accuracy_score"], EITHER)
RESPONSES |= {"hinge_loss": "decision_function"}
KEYWORDS = {"fbeta_score": {"beta": 2}, "top_k_accuracy_score": {"k": 1}}
FUNCTIONS = [
    name
    for name in sk.__all__
    if inspect.isfunction(function := getattr(sk, name))
    and next(iter(inspect.signature(function).parameters), "") in ("y_true", "y1", "labels_true")
]
PROBLEMS = {
    "amounts": (None, PoissonRegressor()),
    "0 and 1": ([0, 1], LogisticRegression()),
    "text": (["no", "yes"], LogisticRegression()),
    "margins": (["no", "yes"], LinearSVC()),
    "three": (["a", "b", "c"], LogisticRegression()),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_suitable_function(problem):
    (labels, model), rng, folds = PROBLEMS[problem], np.random.default_rng(0), KFold(3)
    X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
    signal = X.a + rng.normal(size=150)
    y = np.exp(signal / 2) if labels is None else np.array(labels)[pd.qcut(signal, len(labels), labels=False)]
    functions, expected = {}, {}
    for name in FUNCTIONS:
        function, keywords = getattr(sk, name), KEYWORDS.get(name, {})
        takes = inspect.signature(function).parameters
        if labels is None and "labels_true" in takes:
            continue
        if problem == "three" and "pos_label" in takes and "average" in takes:
            keywords = keywords | {"average": "macro"}
        if problem == "three" and "multi_class" in takes:
            keywords = {"multi_class": "ovo"}
        positive = {"pos_label": labels[1]} if labels and len(labels) == 2 and "pos_label" in takes else {}
        ranks_three = problem == "three" and RESPONSES.get(name) == EITHER
        response = "predict_proba" if ranks_three else RESPONSES.get(name, "predict")
        scorer = sk.make_scorer(function, response_method=response, **keywords, **positive)
        try:
            expected[name] = cross_val_score(model, X, y, scoring=scorer, cv=folds, error_score="raise")
        except (ValueError, TypeError, AttributeError):  # not a score, or not one for this problem
            continue
        functions[name] = partial(function, **keywords)
    assert len(functions) >= 15
    scores = nested_cv(
        X.assign(y=y), target="y", learners={"m": model}, metrics=functions, folds=folds, n_jobs=1, progress=False
    ).scores.query("learner == 'm'")
    assert [name for name in functions if not np.allclose(scores.value[scores.metric == name], expected[name])] == []
