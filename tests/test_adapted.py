"""The adapted train set and the model to ship, against scikit-learn and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.tree import DecisionTreeClassifier

from soak_nb import Tuned, load, soak, soak_splits
from soak_nb.engine.running.final_model import final_model
from soak_nb.engine.running.study import Settings, Study
from soak_nb.topics.adapting import Adaptation, Outputs

FEATURES = ["a", "b", "c"]
ROLES = {"target": "y", "subset": "site", "features": FEATURES, "folds": "fold"}
QUIET = {"n_jobs": 1, "progress": False}


def sites(classes=0, sizes=(60, 90, 120)):
    rng, site = np.random.default_rng(classes), np.repeat([2001, 2002, 2003], sizes)
    data = pd.DataFrame(rng.normal(size=(len(site), 3)), columns=FEATURES)
    y = data.a - data.b + (site == 2001) * (1 + data.a) + rng.normal(size=len(site))
    y = pd.qcut(y, classes, labels=list("pqrs")[:classes]).astype(str) if classes else y
    return data.assign(site=site, y=y, fold=np.arange(len(site)) % 3, w=rng.uniform(0.2, 3, len(site)))


def first_split(data, learner, **settings):
    """The adapted predictions for fold 0 of the first site, with the other, local and test rows."""
    result = soak(data, **ROLES, **QUIET, learners={"m": learner}, train_on="adapted", test_subsets=2001, **settings)
    train, here = data.fold != 0, data.site == 2001
    found = result.predictions.query("learner == 'm' and fold == 0")
    return found, data[train & ~here], data[train & here], data[~train & here]


def test_numbers_are_adapted_by_weighted_least_squares():
    found, other, local, test = first_split(sites(), Ridge(), weight="w")
    model = Ridge().fit(other[FEATURES], other.y, other.w)
    line = sm.WLS(local.y, sm.add_constant(model.predict(local[FEATURES])), local.w).fit()
    np.testing.assert_allclose(found.predicted, line.predict(sm.add_constant(model.predict(test[FEATURES]))))


@pytest.mark.parametrize("learner", [LogisticRegression(), RidgeClassifier()])
def test_two_classes_are_adapted_as_by_platt_scaling(learner):
    found, other, local, test = first_split(sites(2), learner)
    model = FrozenEstimator(clone(learner).fit(other[FEATURES], other.y))
    platt = CalibratedClassifierCV(model).fit(local[FEATURES], local.y)
    np.testing.assert_allclose(found[["proba_p", "proba_q"]], platt.predict_proba(test[FEATURES]), atol=1e-4)


def test_more_classes_match_a_poisson_regression_with_an_effect_for_each_row():
    found, other, local, test = first_split(sites(3), LogisticRegression())
    model = LogisticRegression().fit(other[FEATURES], other.y)
    n, own = local.groupby("y").y.transform("size").to_numpy()[:, None], pd.get_dummies(local.y).to_numpy()
    rows, classes = np.repeat(np.eye(len(local)), 3, axis=0), np.tile(np.eye(3), (len(local), 1))
    design = np.c_[model.predict_log_proba(local[FEATURES]).ravel(), classes[:, 1:], rows]
    slope, *offsets = sm.GLM(((n * own + 1) / (n + 3)).ravel(), design, sm.families.Poisson()).fit().params[:3]
    expected = softmax([0, *offsets] + slope * model.predict_log_proba(test[FEATURES]), axis=1)
    np.testing.assert_allclose(found.filter(like="proba_"), expected, atol=1e-6)


def test_weights_that_undo_oversampling_move_only_the_offset_by_their_ratio_in_any_units():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    said = Outputs(np.c_[np.zeros(4000), rng.normal(y - 0.5)])
    plain, weighted, scaled = (
        Adaptation.of(said, y, weight, 1).correction for weight in (None, 100.0 - 99 * y, (100.0 - 99 * y) * 1e-9)
    )
    assert weighted.offset[1] == pytest.approx(plain.offset[1] - np.log(100), abs=0.05)
    assert [*scaled.offset, scaled.slope] == pytest.approx([*weighted.offset, weighted.slope], abs=1e-6)


def test_tiny_one_class_and_separable_samples_give_modest_probabilities():
    rng = np.random.default_rng(0)
    for _ in range(150):
        n, n_classes = rng.integers(1, 7), rng.integers(2, 5)
        proba = rng.multinomial(rng.choice([1, 5, 1000]), np.ones(n_classes) / n_classes, n).astype(float)
        said = Outputs(proba / proba.sum(axis=1, keepdims=True), True)
        y = [proba.argmax(axis=1), np.zeros(n, int), rng.integers(n_classes, size=n)][rng.integers(3)]
        adapted = Adaptation.of(said, y, None, 50).response(said)
        assert np.allclose(adapted.sum(axis=1), 1) and adapted.min() > 1e-6
    assert Adaptation.of(Outputs(np.full(3, 0.1)), np.array([1.0, 2, 6]), None, 9).correction == (2.9, 1)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_adapting_changes_no_other_split_and_never_reads_a_test_row(classes):
    data, settings = sites(classes), ROLES | QUIET | {"curve": 2, "test_subsets": [2001, 2003]}
    for kinds in (["other", "all"], ["same", "other"]):
        plain, more = (soak(data, **settings, train_on=kinds + extra) for extra in ([], ["adapted"]))
        pd.testing.assert_frame_equal(more.scores.query("train_on != 'adapted'").reset_index(drop=True), plain.scores)
    ladder = more.scores.query("train_on == 'adapted' and test_subset == 2001")
    assert set(zip(ladder.sizing, ladder.n_train)) == {("full", 40), ("curve", 20), ("curve", 10)}
    spoiled = data.assign(y=data.y.where(data.fold != 0, data.y[::-1].to_numpy()))
    before, after = (
        result.predictions.query("train_on == 'adapted' and fold == 0").drop(columns="observed")
        for result in (more, soak(spoiled, **settings, train_on=["same", "other", "adapted"]))
    )
    pd.testing.assert_frame_equal(before, after)


def test_adapting_costs_no_fit():
    fits = [Study(sites(), Settings(**ROLES, train_on=kinds)).fits for kinds in (["other"], ["other", "adapted"])]
    assert fits[0] == fits[1]


@pytest.mark.parametrize("classes, learner", [(0, Ridge()), (2, RidgeClassifier()), (3, DecisionTreeClassifier())])
def test_adapted_and_past_are_stored_resumed_and_loaded(classes, learner, tmp_path):
    settings = ROLES | QUIET | {"learners": learner, "curve": 1, "train_on": ["same", "other", "past", "adapted"]}
    first, resumed = (soak(sites(classes), **settings, store=tmp_path) for _ in range(2))
    assert {"past", "adapted"} <= set(first.compare().train_on) and first.failures.empty
    for again in (resumed, load(tmp_path)):
        pd.testing.assert_frame_equal(again.scores, first.scores)
        pd.testing.assert_frame_equal(again.predictions, first.predictions)


@pytest.mark.parametrize("learner", ["linear", RidgeClassifier(), DecisionTreeClassifier()])
def test_a_kept_adapted_model_is_the_one_that_was_scored_even_for_a_class_that_only_this_site_has(learner):
    data = sites(3).assign(y=lambda d: d.y.where((d.site != 2001) | (d.c < 1), "local"))
    settings = {"learners": {"m": learner}, "train_on": "adapted", "test_subsets": 2001, "keep": True}
    result = soak(data, **ROLES, **QUIET, **settings)
    model, found = result.models.model[0], result.predictions.query("learner == 'm' and fold == 0")
    expected = found[[f"proba_{label}" for label in model.classes_]]
    np.testing.assert_allclose(model.predict_proba(data.loc[found.row, FEATURES]), expected, atol=1e-6)


def test_what_cannot_be_adapted_is_refused():
    vote = VotingClassifier([("never fitted", LogisticRegression(C=-1))])
    with pytest.raises(ValueError, match="'VotingClassifier' gives neither probabilities"):
        soak(sites(2), **ROLES, **QUIET, learners=vote, train_on="adapted")
    with pytest.raises(ValueError, match="'adapted' is no split of rows"):
        soak_splits(sites(), subset="site", train_on=["same", "adapted"])


@pytest.mark.parametrize(
    "kind, years", [("all", [2001, 2002, 2003]), ("same", [2002]), ("other", [2001, 2003]), ("past", [2001])]
)
def test_the_final_model_is_a_grid_search_over_the_outer_folds(kind, years):
    data, grid = sites(), {"alpha": [300, 30, 10, 3, 1, 0.1]}
    model = final_model(Study(data, Settings(**ROLES, learners=Tuned(Ridge(), grid))), None, kind, 2002)
    rows = data[data.site.isin(years)]
    search = GridSearchCV(Ridge(), grid, cv=PredefinedSplit(rows.fold), scoring="neg_root_mean_squared_error")
    np.testing.assert_allclose(
        model.predict(data[FEATURES]), search.fit(rows[FEATURES], rows.y).predict(data[FEATURES])
    )


@pytest.mark.parametrize("classes, positive", [(0, None), (2, "p"), (2, "q"), (3, None)])
@pytest.mark.parametrize("kind", ["same", "adapted"])
def test_a_final_linear_model_is_its_equation_and_a_whole_estimator(classes, positive, kind):
    data = sites(classes)
    model = final_model(Study(data, Settings(**ROLES, positive=positive)), "linear", kind, 2001)
    model, local = pickle.loads(pickle.dumps(model)), data[data.site == 2001]
    X, equation = local[FEATURES], model.coefficients()
    table = equation.assign(label=equation.get("label", "score")).pivot(index="feature", columns="label")["coefficient"]
    score = (X @ table.loc[FEATURES] + table.loc["(intercept)"]).to_numpy()
    if classes == 2:
        np.testing.assert_allclose(expit(score[:, 0]), model.predict_proba(X)[:, list(model.classes_).index(positive)])
    else:
        np.testing.assert_allclose(
            *((softmax(score, 1), model.predict_proba(X)) if classes else (score[:, 0], model.predict(X)))
        )
    assert clone(model).fit(X, local.y).score(X, local.y) == pytest.approx(model.score(X, local.y), abs=0.1)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((None,), "several learners"),
        (("lineal",), "Did you mean 'linear'"),
        (("linear", "adapted"), "needs the subset"),
        (("linear", "same", 1999), "1999"),
        (("linear", "past", 2001), "no rows to train 'past'"),
        (("linear", "pooled"), "pooled"),
    ],
)
def test_a_final_model_that_cannot_be_made_says_why(arguments, message):
    with pytest.raises(ValueError, match=message):
        final_model(Study(sites(), Settings(**ROLES, learners=["linear", Ridge()])), *arguments)
