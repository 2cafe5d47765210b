"""What an analysis decides for itself, and what it asks, from the first call to the scores."""

import numpy as np
import pytest
from helpers import nested_cv, sites, soak
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline

from soak_nb import Tuned, check

DATA = sites((100, 100)).assign(site=np.arange(200) % 2)
RARE = DATA.assign(y=np.where(DATA.y > DATA.y.quantile(0.85), "case", "control"))
HARD_VOTE = VotingClassifier([("logistic", LogisticRegression())])


def test_recall_asks_which_class_is_positive_and_then_scores_that_class():
    settings = {"metrics": recall_score, "learners": {"mine": LogisticRegression()}}
    with pytest.raises(ValueError, match="Give positive='case' or positive='control'"):
        soak(RARE, **settings)
    result = nested_cv(RARE, positive="case", **settings)
    by_fold = result.predictions.query("learner == 'mine'").groupby("fold")
    expected = [recall_score(rows.observed, rows.predicted, pos_label="case") for _, rows in by_fold]
    assert result.scores.query("learner == 'mine'").value.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "learner, metric",
    [
        ("linear", "auc"),
        (RidgeClassifier(), "auc"),
        (Tuned(LogisticRegression(), {"C": [1]}), "auc"),
        (StackingClassifier([("logistic", LogisticRegression())], cv=2), "auc"),
        (HARD_VOTE, "balanced_accuracy"),
        (make_pipeline(HARD_VOTE), "balanced_accuracy"),
        (Tuned(HARD_VOTE, {"logistic__C": [1]}), "balanced_accuracy"),
    ],
)
def test_a_rare_class_gets_a_default_metric_that_the_learner_can_be_scored_on(learner, metric):
    scores = nested_cv(RARE, learners=learner).scores
    assert set(scores.metric) == {metric} and scores.value.notna().all()


def test_check_names_the_subsets_that_are_too_small_to_test():
    findings = check(sites((40, 40, 3)), target="y", subset="site", folds=4).findings
    assert list(findings.kind) == ["small subset"] and "not tested: 's2'" in findings.message[0]
