import numpy as np
import pandas as pd
import pytest
from helpers import Logged, fits_in, nested_cv, patients, sites, soak
from pandas.testing import assert_frame_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    RandomizedSearchCV,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from soak_nb import EarlyStopped, Tuned, holdout

PIPELINE = Pipeline([("poly", PolynomialFeatures()), ("scale", StandardScaler()), ("ridge", Ridge())])
GRID = {"poly__degree": [1, 3], "ridge__alpha": [30, 3, 0.01]}
NEIGHBOURS = {"n_neighbors": [25, 1]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [Tuned(Ridge(), {"alpha": [1.0]}, cv=2), Tuned(LogisticRegression(), {"C": [1.0]}, cv=2)]
)
def test_estimator_checks(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], str(r["exception"])[:300]) for r in results if r["status"] == "failed"] == []


def test_tuned_matches_grid_search_on_a_pipeline():
    data, cv = sites(), ShuffleSplit(4, test_size=0.3, random_state=0)
    X, y = data[["a", "b"]], data.y
    ours = Tuned(PIPELINE, GRID, cv=cv, metric="mse").fit(X, y)
    theirs = GridSearchCV(PIPELINE, GRID, cv=cv, scoring="neg_mean_squared_error", return_train_score=True).fit(X, y)
    np.testing.assert_allclose(ours.results_.validation, -theirs.cv_results_["mean_test_score"])
    np.testing.assert_allclose(ours.results_.subtrain, -theirs.cv_results_["mean_train_score"])
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_nested_cv_matches_the_double_loop():
    data = sites().drop(columns="site").assign(k=lambda d: d.index % 4)
    result = nested_cv(data, folds="k", learners=Tuned(PIPELINE, GRID), metrics="mse")
    for row in result.choices().itertuples():
        train, test = data[data.k != row.fold], data[data.k == row.fold]
        search = GridSearchCV(PIPELINE, GRID, cv=PredefinedSplit(train.k), scoring="neg_mean_squared_error")
        search.fit(train[["a", "b"]], train.y)
        assert row.parameters == search.best_params_
        assert (row.validation, row.test) == pytest.approx(
            (-search.best_score_, -search.score(test[["a", "b"]], test.y))
        )
    whole = GridSearchCV(PIPELINE, GRID, cv=PredefinedSplit(data.k), scoring="neg_mean_squared_error")
    X = data[["a", "b"]]
    np.testing.assert_allclose(result.refit().predict(X), whole.fit(X, data.y).predict(X))


@pytest.mark.parametrize("scoring", [None, "neg_median_absolute_error"])
@pytest.mark.parametrize("outer", [KFold(3), TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)])
def test_a_plain_search_and_any_splitter_match_cross_validate(outer, scoring):
    data = sites().drop(columns="site")
    search = RandomizedSearchCV(PIPELINE, GRID, n_iter=3, cv=3, random_state=1, scoring=scoring)
    result = nested_cv(data, folds=outer, learners={"search": search}, metrics="r2")
    theirs = cross_validate(search, data[["a", "b"]], data.y, cv=outer, scoring="r2")["test_score"]
    np.testing.assert_allclose(result.scores.query("learner == 'search'").value, theirs)


def test_the_outer_split_can_be_a_holdout():
    data = sites().drop(columns="site")
    sets = holdout(data, test=30)
    assert set(nested_cv(data, folds=sets).predictions.row) == set(sets.test.index)
    assert set(nested_cv(data, folds=0.25).scores.n_test) == {45}


def test_inner_fits_are_shared(tmp_path):
    nested_cv(sites(), folds=5, learners=Tuned(Logged(tmp_path / "log"), {"shrink": [0.5, 0]}))
    assert len(fits_in(tmp_path / "log")) == 2 * (5 * 4 // 2) + 5


@pytest.mark.parametrize("classes, group", [(0, None), (2, None), (3, "plot")])
def test_a_test_folds_targets_change_none_of_its_predictions(classes, group):
    data = sites((45, 150), classes).assign(k=lambda d: d.index // 3 % 3, plot=lambda d: d.index // 3)
    model, grid = (LogisticRegression(), {"C": [0.01, 1]}) if classes else (Ridge(), {"alpha": [100, 1]})
    learners = ["linear", "neighbors", "tree", Tuned(model, grid), GridSearchCV(model, grid, cv=2)]
    learners += [] if classes else ["boosting", EarlyStopped(SGDRegressor(max_iter=5))]
    settings = {"learners": learners, "folds": "k", "group": group, "features": ["a", "b"], "test_subsets": "s0"}
    changed = data.assign(y=data.y.mask(data.k == 1, "p" if classes else 1e3 * data.b))
    before, after = (soak(d, **settings).predictions.drop(columns="observed") for d in (data, changed))
    assert_frame_equal(before[before.fold == 1], after[after.fold == 1], check_exact=True)
    assert before.learner.nunique() == len(learners) + 1 and not before.equals(after)


def test_a_failure_on_test_rows_does_not_reach_the_choice():
    data = pd.DataFrame({"k": np.arange(60) % 4, "soil": np.repeat(["clay", "sand"], 30), "y": np.arange(60.0)})
    tuned = Tuned(make_pipeline(OneHotEncoder(), Ridge()), {"ridge__alpha": [100, 1]})
    odd = data.assign(soil=data.soil.mask(data.index == 0, "peat"))
    before, after = (nested_cv(d, folds="k", learners=tuned).tuning.query("fold == 0") for d in (data, odd))
    assert_frame_equal(before, after)


@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(KNeighborsClassifier(), NEIGHBOURS),
        GridSearchCV(KNeighborsClassifier(), NEIGHBOURS, cv=KFold(3, shuffle=True)),
        RandomizedSearchCV(KNeighborsClassifier(), NEIGHBOURS, n_iter=2, cv=3),
        Tuned(KNeighborsClassifier(), NEIGHBOURS),
        Tuned(KNeighborsClassifier(), NEIGHBOURS, cv=0.3, repeats=3),
        GridSearchCV(CalibratedClassifierCV(KNeighborsClassifier(), cv=2), {"estimator__n_neighbors": [1]}, cv=2),
    ],
)
def test_searches_are_group_safe(search):
    result = nested_cv(patients().drop(columns="site"), group="patient", learners={"m": search}, metrics="accuracy")
    assert result.failures.empty and (result.optimism()[["validation", "test"]] < 0.7).all(axis=None)


def test_inner_splits_keep_groups_whole_at_any_depth(tmp_path):
    data, logged = patients().assign(y=lambda d: d.b), Logged(tmp_path / "log")
    search = GridSearchCV(logged, {"shrink": [0, 1]}, cv=3)
    learners = [
        make_pipeline(StandardScaler().set_output(transform="pandas"), search),
        StackingRegressor([("m", logged)]),
    ]
    assert soak(data, group="patient", learners=learners, folds=2).failures.empty
    done = fits_in(tmp_path / "log")
    assert len(done) > 100 and all(len(rows) == 5 * data.patient[list(rows)].nunique() for rows in done)
    with pytest.raises(ValueError, match="LassoCV splits its rows inside BaggingRegressor"):
        soak(data, group="patient", learners=BaggingRegressor(LassoCV()))


def test_an_estimators_own_early_stopping_is_made_group_safe():
    data = patients().assign(y=lambda d: np.random.default_rng(0).normal(size=40)[d.patient])
    booster = GradientBoostingRegressor(n_iter_no_change=3, validation_fraction=0.3, random_state=0)
    kept = nested_cv(data, group="patient", learners=booster, keep=True).models.model
    assert booster.fit(data[["a", "b", "c"]], data.y).n_estimators_ > 50
    assert np.median([model.n_estimators_ for model in kept]) < 15


def test_weights_reach_inner_scores():
    data = pd.DataFrame({"y": [0, 0, 1] * 4, "w": [1, 1, 8] * 4, "k": np.arange(12) // 6, "x": 0})
    model, grid = make_pipeline(StandardScaler(), DummyClassifier()), {"dummyclassifier__strategy": ["prior"]}
    learners = [Tuned(model, grid, cv=KFold(2)), GridSearchCV(model, grid, cv=KFold(2))]
    found = nested_cv(data, weight="w", folds="k", metrics="accuracy", learners=learners).optimism()
    np.testing.assert_allclose(found[["validation", "test"]], 0.8)
    alone = Tuned(model, grid, cv=KFold(2), metric="accuracy").fit(data[["x"]], data.y, sample_weight=data.w)
    assert alone.best_score_ == pytest.approx(0.8)


def test_undefined_scores_never_win():
    X, y = np.arange(20.0)[:, None], np.r_[np.zeros(17, int), 1, 1, 1]
    assert Tuned(LogisticRegression(), {"C": [-1, 1]}, metric="auc").fit(X, y).best_params_ == {"C": 1}
    with pytest.raises(ValueError, match="No candidate has a validation rmse.*n_neighbors"):
        Tuned(KNeighborsRegressor(), {"n_neighbors": [50, 40]}).fit(X, y)


def test_a_tuned_last_step_appears_in_the_tuning_table():
    pipeline = make_pipeline(StandardScaler(), Tuned(Ridge(), {"alpha": [1e4, 1]}))
    assert list(nested_cv(sites().drop(columns="site"), learners=pipeline).choices().parameters) == [{"alpha": 1}] * 4
