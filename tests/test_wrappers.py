"""A user's estimator does what it would do alone, with the weights delivered and no group cut, or is refused."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from every_estimator import check, suitable, table, watch_splits
from helpers import nested_cv, sites, soak
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import Pipeline as Resampling
from imblearn.under_sampling import RandomUnderSampler
from scipy import sparse
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV, SGDClassifier, SGDRegressor
from sklearn.metrics import get_scorer, mean_pinball_loss, pairwise_distances
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, ShuffleSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler, TargetEncoder
from sklearn.svm import SVC, SVR

from soak_nb import EarlyStopped, Tuned
from soak_nb.engine.data.dataset import as_dataset
from soak_nb.engine.learning.learners import as_learner, described
from soak_nb.engine.learning.wrappers.calling import predict
from soak_nb.metrics import METRICS
from soak_nb.tuning import fit_learner

CLASSES, NUMBERS, FEATURES = table(classify=True), table(classify=False), ["a", "b", "c"]


def run(data, model, **settings):
    """The first fold's model, and its train rows."""
    result = nested_cv(data, **{"features": FEATURES, "folds": "k", **settings}, learners={"m": model}, keep=True)
    assert result.failures.empty, result.failures.to_dict("records")
    return result.models.query("learner == 'm' and fold == 0").model.iloc[0], data[data.k == 1]


def asks(model, answer=True):
    return model.set_fit_request(sample_weight=answer).set_score_request(sample_weight=True)


def accuracy():
    """The default scoring, which a user who routes by hand must spell out."""
    routing = sklearn.get_config()["enable_metadata_routing"]
    return get_scorer("accuracy").set_score_request(sample_weight=True) if routing else None


def scaler(answer):
    return StandardScaler().set_fit_request(sample_weight=answer)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["StackingRegressor-numbers", "SGDClassifier-classes", "LarsCV-numbers"])
@pytest.mark.parametrize("weighted, grouped", [(True, False), (False, True)])
def test_a_sample_of_all_estimators(name, weighted, grouped, monkeypatch):
    check(suitable()[name], weighted, grouped, monkeypatch)


ROUTED = {
    "calibrated": lambda s, m: CalibratedClassifierCV(make_pipeline(s, m), cv=2),
    "one against the rest": lambda s, m: OneVsRestClassifier(m),
    "elimination": lambda s, m: RFECV(m, cv=2, scoring=accuracy()),
    "a search as the last step": lambda s, m: make_pipeline(s, GridSearchCV(m, {"C": [0.1, 1]}, cv=2)),
}


@pytest.mark.parametrize("kind", ROUTED)
def test_weights_reach_the_model_as_routing_delivers_them(kind):
    ours, train = run(CLASSES, ROUTED[kind](StandardScaler(), LogisticRegression()), weight="w")
    with sklearn.config_context(enable_metadata_routing=True):
        alone = ROUTED[kind](scaler(False), asks(LogisticRegression()))
        alone.fit(train[FEATURES], train.y, sample_weight=train.w.to_numpy())
    assert type(ours) is type(alone)
    np.testing.assert_allclose(ours.predict_proba(CLASSES[FEATURES]), alone.predict_proba(CLASSES[FEATURES]))


@pytest.mark.parametrize("to_scaler, to_model", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("tuned", [False, True])
def test_a_users_requests_stand(to_scaler, to_model, tuned):
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(scaler(to_scaler), asks(Ridge(10), to_model))
        ours, train = run(NUMBERS, Tuned(model, {"ridge__alpha": [10]}, cv=2) if tuned else model, weight="w")
        alone = clone(model).fit(train[FEATURES], train.y, sample_weight=train.w)
    np.testing.assert_allclose(ours.predict(NUMBERS[FEATURES]), alone.predict(NUMBERS[FEATURES]))


def test_weights_reach_a_model_that_takes_no_part_in_routing():
    inner = make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=3, random_state=0))
    ours, train = run(CLASSES, VotingClassifier([("m", inner)], voting="soft"), weight="w")
    alone = inner.fit(train[FEATURES], train.y, adaboostclassifier__sample_weight=train.w)
    np.testing.assert_allclose(ours.predict_proba(CLASSES[FEATURES]), alone.predict_proba(CLASSES[FEATURES]))


RARE = CLASSES.assign(y=1 * (NUMBERS.y > NUMBERS.y.quantile(0.8)))
SAMPLED = Resampling([("scale", StandardScaler()), ("sample", "passthrough"), ("model", LogisticRegression(C=0.01))])
SAMPLERS = {"sample": ["passthrough", RandomOverSampler(random_state=0)]}


def test_a_sampler_is_scored_as_grid_search_scores_it_and_can_win():
    theirs = GridSearchCV(SAMPLED, SAMPLERS, cv=KFold(2, shuffle=True, random_state=0), scoring="balanced_accuracy")
    ours = Tuned(SAMPLED, SAMPLERS, cv=theirs.cv, metric="balanced_accuracy").fit(RARE[FEATURES], RARE.y)
    expected = clone(theirs).fit(RARE[FEATURES], RARE.y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(ours.results_.validation, expected)
    for model in (ours.estimator_, run(RARE, theirs)[0], run(RARE, theirs, group="g")[0]):
        assert isinstance(model, Resampling) and isinstance(model["sample"], RandomOverSampler)


def test_a_sampler_in_early_stopping_resamples_only_the_fitted_rows():
    model = Resampling([("sample", RandomUnderSampler(random_state=0)), ("sgd", SGDClassifier(random_state=0))])
    X, fit, held = RARE[FEATURES], np.flatnonzero(RARE.k), np.flatnonzero(1 - RARE.k)
    stopped = EarlyStopped(model, [(fit, held)], max_rounds=1, ending="keep").fit(X, RARE.y)
    alone = SGDClassifier(random_state=0).partial_fit(*model[0].fit_resample(X.iloc[fit], RARE.y[fit]), classes=[0, 1])
    assert isinstance(stopped.estimator_, Resampling)
    assert stopped.best_score_ == pytest.approx(1 - alone.score(X.iloc[held], RARE.y[held]))


def test_boosting_holds_out_the_rows_that_it_asks_for_and_stops_by_its_own_rule():
    seen = {}

    class Watched(HistGradientBoostingRegressor):
        def fit(self, X, y, sample_weight=None, *, X_val=None, y_val=None, sample_weight_val=None):
            seen.update(X=X, X_val=X_val, y_val=y_val, weight=sample_weight_val)
            return super().fit(X, y, sample_weight, X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val)

    model = Watched(loss="quantile", quantile=0.9, early_stopping=True, validation_fraction=60, max_iter=5)
    data = as_dataset(NUMBERS[FEATURES], NUMBERS.y, False, NUMBERS.w, NUMBERS.g)
    kept = fit_learner(as_learner(model, data, METRICS["rmse"], 0), data.whole())[0]
    assert len(seen["X_val"]) == 60 and not set(seen["X"].a) & set(seen["X_val"].a)
    loss = mean_pinball_loss(seen["y_val"], kept.predict(seen["X_val"]), alpha=0.9, sample_weight=seen["weight"])
    assert kept.validation_score_[-1] == pytest.approx(-loss)


def test_a_quantile_model_is_stopped_on_its_own_loss():
    model = GradientBoostingRegressor(loss="quantile", alpha=0.9, n_estimators=30, n_iter_no_change=3)
    fit, held = np.flatnonzero(NUMBERS.k), np.flatnonzero(1 - NUMBERS.k)
    stopped = EarlyStopped(model, [(fit, held)], ending="keep").fit(NUMBERS[FEATURES], NUMBERS.y)
    predicted = stopped.predict(NUMBERS[FEATURES].iloc[held])
    assert stopped.best_score_ == pytest.approx(mean_pinball_loss(NUMBERS.y[held], predicted, alpha=0.9))


STOPS = {"early_stopping": [True], "max_iter": [3]}


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(FunctionTransformer(), GridSearchCV(HistGradientBoostingRegressor(), STOPS, cv=2)),
        make_pipeline(FunctionTransformer(), RandomizedSearchCV(SGDRegressor(), STOPS, n_iter=1, cv=2)),
        make_pipeline(FunctionTransformer(), GridSearchCV(Pipeline([("m", Ridge())]), {"m": [LassoCV(cv=2)]}, cv=2)),
        VotingRegressor([("m", Tuned(HistGradientBoostingRegressor(), STOPS, cv=2))]),
        VotingRegressor([("m", HistGradientBoostingRegressor(early_stopping=True, max_iter=3))]),
        EarlyStopped(make_pipeline(RFECV(Ridge(), cv=2), SGDRegressor()), max_rounds=2),
    ],
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_no_inner_split_cuts_a_group(model, weight, monkeypatch):
    splits = watch_splits(monkeypatch)
    run(NUMBERS, model, group="g", weight=weight)
    assert not any(set(np.asarray(X)[fit, 0]) & set(np.asarray(X)[held, 0]) for X, fit, held in splits)


def test_a_frozen_model_is_left_as_it_is():
    known = LassoCV(cv=2).fit(NUMBERS[FEATURES], NUMBERS.y)
    ours, _ = run(NUMBERS, FrozenEstimator(known), group="g", weight="w")
    np.testing.assert_array_equal(ours.predict(NUMBERS[FEATURES]), known.predict(NUMBERS[FEATURES]))
    frozen = FrozenEstimator(HistGradientBoostingClassifier(max_iter=2).fit(CLASSES[FEATURES], CLASSES.y))
    run(CLASSES, CalibratedClassifierCV(frozen), group="g", weight="w")
    assert known.cv == 2 and frozen.estimator.random_state is None


def test_a_target_encoder_keeps_groups_whole_or_is_refused():
    model = make_pipeline(make_column_transformer((TargetEncoder(target_type="continuous"), ["a"])), Ridge())
    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9):
        with pytest.raises(ValueError, match="TargetEncoder takes no splitter"):
            run(NUMBERS, model, group="g")
    else:  # the feature names the group, so with whole groups it tells the model nothing
        assert run(NUMBERS, model, group="g")[0][-1].coef_[0] < 0.1


@pytest.mark.parametrize(
    "model, role, message",
    [
        (RidgeCV(store_cv_results=True), "group", "leaves out single rows"),
        (GridSearchCV(SGDRegressor(), STOPS, refit=lambda results: 0), "group", "splits its rows inside GridSearchCV"),
        (Resampling([("s", RandomOverSampler()), ("m", LassoCV())]), "group", "inside a pipeline with RandomOver"),
        (Resampling([("s", RandomOverSampler()), ("m", Ridge())]), "weight", "RandomOverSampler cannot use weights"),
        (VotingRegressor([("m", make_pipeline(KNeighborsRegressor()))]), "weight", "KNeighborsRegressor cannot use"),
        (EarlyStopped(Ridge()), "group", "cannot be stopped early"),
        (SVR(kernel="precomputed"), "group", r"have shape \(120, 3\)"),
    ],
)
def test_what_cannot_be_made_safe_is_refused_before_any_fit(model, role, message):
    roles = {"groups": NUMBERS.g} if role == "group" else {"sample_weight": NUMBERS.w}
    with pytest.raises(ValueError, match=message):
        as_learner(model, as_dataset(NUMBERS[FEATURES], NUMBERS.y, False, **roles), METRICS["rmse"], 0)


def test_seed_fixes_a_shuffling_splitter_as_the_folds():
    data, folds = sites().drop(columns="site"), KFold(3, shuffle=True)
    first, again, other = (nested_cv(data, folds=folds, learners=Ridge(), seed=s).predictions for s in (1, 1, 2))
    assert first.equals(again) and not first.equals(other) and folds.random_state is None


@pytest.mark.parametrize(
    "model",
    [
        Tuned(Ridge(), {"alpha": [1]}, cv=KFold(2, shuffle=True)),
        Tuned(StackingRegressor([("m", Ridge())], cv=KFold(2, shuffle=True)), {"passthrough": [False]}, cv=2),
        EarlyStopped(SGDRegressor(random_state=0), ShuffleSplit(1), max_rounds=3),
    ],
)
def test_seed_fixes_a_shuffling_splitter_inside_an_estimator(model):
    X, y = NUMBERS[FEATURES], NUMBERS.y
    first, again, other = (clone(model).set_params(seed=seed).fit(X, y).best_score_ for seed in (1, 1, 2))
    assert first == again != other


def test_a_pipeline_is_described_by_its_steps():
    class Rule:
        pass

    steps = [FunctionTransformer(np.log1p), FunctionTransformer(lambda X, rule: X, kw_args={"rule": Rule()}), Ridge(2)]
    search = RandomizedSearchCV(make_pipeline(*steps), {"ridge__alpha": loguniform(0.1, 10)})
    assert described(search, False) == (
        "RandomizedSearchCV(estimator=(FunctionTransformer(func=log1p), "
        "then FunctionTransformer(func=a function, kw_args={'rule': Rule}), then Ridge(alpha=2)), "
        "param_distributions={'ridge__alpha': loguniform(0.1, 10)})"
    )
    methods = soak(sites(), learners=make_pipeline(FunctionTransformer(lambda X: X), Ridge()), folds=2).summary()
    assert "FunctionTransformer(func=a function), then Ridge()" in " ".join(methods.split())


def test_decision_values_follow_the_class_list():
    data = sites(classes=3)
    rows = as_dataset(data[["a", "b"]], data.y, True).whole()
    model = SVC().fit(rows.X, rows.target)
    np.testing.assert_array_equal(predict(model, rows).decision, model.decision_function(rows.X))
    rows.dataset = type(rows.dataset)(rows.X, 2 - rows.y, pd.Index(list("rqp")))
    np.testing.assert_array_equal(predict(model, rows).decision, model.decision_function(rows.X)[:, ::-1])
    two = SVC().fit(rows.X[data.y != "q"], data.y[data.y != "q"])
    found = predict(two, rows)
    np.testing.assert_array_equal(found.decision.argmax(axis=1), found.predicted)
    np.testing.assert_array_equal(found.decision[:, 0], two.decision_function(rows.X))


X = CLASSES[FEATURES].to_numpy()
PAIRWISE = [
    (SVC(kernel="precomputed"), X @ X.T, {"C": [0.01, 10]}),
    (KNeighborsClassifier(metric="precomputed"), pairwise_distances(X), {"n_neighbors": [25, 3]}),
]


@pytest.mark.parametrize("model, matrix, grid", PAIRWISE, ids=["kernel", "distances"])
def test_a_precomputed_matrix_is_cut_along_both_axes(model, matrix, grid):
    cv, y = KFold(3, shuffle=True, random_state=0), CLASSES.y
    search, tuned = GridSearchCV(model, grid, cv=cv), Tuned(model, grid, cv=cv, metric="accuracy")
    theirs, ours = clone(search).fit(matrix[:90, :90], y[:90]), clone(tuned).fit(matrix[:90, :90], y[:90])
    np.testing.assert_allclose(ours.results_.validation, theirs.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(ours.predict(matrix[90:, :90]), theirs.predict(matrix[90:, :90]))
    learners = {"plain": model, "search": search, "tuned": tuned}
    result = nested_cv(pd.DataFrame(matrix).rename(columns=str).assign(y=y), folds=cv, learners=learners)
    for name, alone in (learners | {"tuned": search}).items():
        found = result.predictions[result.predictions.learner == name].sort_values("row").predicted
        np.testing.assert_array_equal(found.astype(int), cross_val_predict(alone, matrix, y, cv=cv))
    assert type(result.refit("search")) is type(model)


def test_sparse_features_stay_sparse():
    def only_sparse(X):
        assert sparse.issparse(X)
        return X

    model = make_pipeline(FunctionTransformer(only_sparse), MaxAbsScaler(), SGDRegressor(early_stopping=True))
    data = as_dataset(sparse.csr_array(X), NUMBERS.y, False, NUMBERS.w, NUMBERS.g)
    for given in (model, Tuned(model, {"sgdregressor__alpha": [1, 0.1]}, cv=KFold(2)), EarlyStopped(model)):
        learner = as_learner(given, data, METRICS["rmse"], 0)
        kept, account = fit_learner(learner, data.whole())
        assert learner.predict(kept, data.whole()).predicted.shape == (120,) and not (account or {}).get("problem")
