"""LightGBM, XGBoost and CatBoost, against what each library does when it is driven by hand."""

import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, nested_cv
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from soak_nb import EarlyStopped, Tuned
from soak_nb.engine.data.dataset import as_dataset
from soak_nb.engine.learning.wrappers.calling import seeded
from soak_nb.engine.learning.wrappers.estimator_parts import last_step
from soak_nb.engine.learning.wrappers.safe_fit import fitted
from soak_nb.engine.splitting.validation import validation_splits

lightgbm, xgboost, catboost = (pytest.importorskip(name) for name in ("lightgbm", "xgboost", "catboost"))

rng, GROUP = np.random.default_rng(0), np.repeat(np.arange(60), 3)
X = pd.DataFrame(1000 + rng.normal(size=(60, 2))[GROUP], columns=["a", "b"])
Y, WEIGHT = (X.a - 1000 + rng.normal(size=60)[GROUP]).to_numpy(), rng.uniform(0.2, 3, 180)
A, B = np.arange(120), np.arange(120, 180)
QUIET = {
    "LGBM": (lightgbm, {"verbose": -1, "n_jobs": 1, "min_child_samples": 5}),
    "XGB": (xgboost, {"n_jobs": 1}),
    "CatBoost": (catboost, {"verbose": False, "allow_writing_files": False, "thread_count": 1}),
}
each_library = pytest.mark.parametrize("library", QUIET)


def booster(library, kind="Classifier", **settings):
    module, quiet = QUIET[library]
    return getattr(module, library + kind)(**{"n_estimators": 20, "max_depth": 2, **quiet, **settings})


@each_library
@pytest.mark.parametrize("n_classes", [2, 3])
def test_early_stopped_sees_what_the_library_predicts_at_each_round(library, n_classes):
    codes = pd.qcut(Y, n_classes, labels=False)
    model, labels = booster(library, random_state=0, learning_rate=0.5), np.array(list("pqr"))[codes]
    stopped = EarlyStopped(model, [(A, B)], patience=3, ending="keep").fit(X, labels, WEIGHT)
    for rounds in {1, stopped.best_round_}:
        alone = booster(library, random_state=0, learning_rate=0.5, n_estimators=rounds)
        proba = alone.fit(X.iloc[A], codes[A], sample_weight=WEIGHT[A]).predict_proba(X.iloc[B])
        expected = log_loss(codes[B], proba, sample_weight=WEIGHT[B])
        assert stopped.curves_.validation[rounds - 1] == pytest.approx(expected, rel=1e-5)
        if rounds == stopped.best_round_:
            np.testing.assert_allclose(pickle.loads(pickle.dumps(stopped)).predict_proba(X.iloc[B]), proba, rtol=1e-5)
    assert len(stopped.curves_) == min(20, stopped.best_round_ + 3) and set(np.ravel(stopped.predict(X))) <= set("pqr")


def pinball(observed, predicted):
    return mean_pinball_loss(observed, predicted, alpha=0.8)


@pytest.mark.parametrize(
    "library, settings, loss",
    [
        ("LGBM", {"objective": "quantile", "alpha": 0.8}, pinball),
        ("XGB", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}, pinball),
        ("CatBoost", {"loss_function": "Quantile:alpha=0.8"}, pinball),
        ("LGBM", {"objective": "poisson"}, mean_poisson_deviance),
        ("XGB", {"objective": "count:poisson"}, mean_poisson_deviance),
        ("CatBoost", {"loss_function": "Poisson"}, mean_poisson_deviance),
    ],
)
def test_early_stopped_watches_the_boosters_own_loss(library, settings, loss):
    model, y = booster(library, "Regressor", early_stopping_rounds=4, **settings), np.abs(Y)
    stopped = EarlyStopped(model, [(A, B)], ending="keep").fit(X, y)
    assert stopped.best_score_ == pytest.approx(loss(y[B], stopped.predict(X.iloc[B])), rel=1e-5)


@each_library
def test_its_own_stopping_gets_whole_groups_weighted_and_scaled(library):
    settings = {"early_stopping_rounds": 3, "n_estimators": 200, "learning_rate": 0.3, "random_state": 0}
    rows = as_dataset(X, Y, False, WEIGHT, GROUP).whole()
    ours = fitted(make_pipeline(StandardScaler(), booster(library, "Regressor", **settings)), rows)
    fit, held = validation_splits(0.2, rows)[0]
    scaled = StandardScaler().fit(X.iloc[fit]).transform(X)
    validation = {
        "LGBM": {"eval_X": scaled[held], "eval_y": Y[held], "eval_sample_weight": [WEIGHT[held]]},
        "XGB": {"eval_set": [(scaled[held], Y[held])], "sample_weight_eval_set": [WEIGHT[held]], "verbose": False},
        "CatBoost": {"eval_set": catboost.Pool(scaled[held], Y[held], weight=WEIGHT[held])},
    }
    alone = booster(library, "Regressor", **settings)
    alone.fit(scaled[fit], Y[fit], sample_weight=WEIGHT[fit], **validation[library])
    assert type(ours[-1]) is type(alone) and not set(GROUP[fit]) & set(GROUP[held])
    np.testing.assert_allclose(ours.predict(X), alone.predict(scaled))


@each_library
@pytest.mark.parametrize("dtype, labels", [("category", ["oak", "ash"]), (object, [True, False]), ("category", [7, 3])])
def test_categories_with_gaps_and_any_labels_wherever_the_booster_stands(library, dtype, labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soil = np.array(["clay", None, "sand"], object)[GROUP % 3]
    data = pd.DataFrame({"soil": pd.Series(soil, dtype=dtype), "g": GROUP, "w": WEIGHT})
    data["y"] = np.where(soil == "sand", *labels)
    plain, stops = (
        booster(library, n_estimators=4, learning_rate=0.9, **s) for s in ({}, {"early_stopping_rounds": 2})
    )
    learners = {"plain": plain, "stops": stops, "stopped": EarlyStopped(plain)}
    if labels == ["oak", "ash"]:
        learners |= {
            "tuned": Tuned(stops, {"max_depth": [1]}, cv=0.3),
            "voting": VotingClassifier([("m", stops)], voting="soft"),
            "calibrated": CalibratedClassifierCV(plain, cv=2),
            "search": make_pipeline("passthrough", GridSearchCV(plain, {"max_depth": [1]}, cv=2)),
        }
    result = nested_cv(data, group="g", weight="w", folds=2, learners=learners, metrics="error_rate")
    assert result.failures.empty, result.failures.to_dict("records")
    assert result.scores.query("learner != 'featureless'").value.max() == 0 and not list(tmp_path.iterdir())


@each_library
def test_a_booster_follows_seed_and_keeps_to_the_thread_limit(library, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draws = {"LGBM": {"subsample": 0.5, "subsample_freq": 1}, "XGB": {"subsample": 0.5}, "CatBoost": {}}[library]
    model, rows = getattr(QUIET[library][0], f"{library}Regressor")(n_estimators=3, **draws), as_dataset(X, Y, False)
    with joblib.parallel_config(backend="sequential"):
        first, again, other = (fitted(seeded(model, seed), rows.whole()) for seed in (1, 1, 2))
    assert np.array_equal(first.predict(X), again.predict(X)) and not np.array_equal(first.predict(X), other.predict(X))
    assert first.get_params()["thread_count" if library == "CatBoost" else "n_jobs"] == 1
    assert capfd.readouterr().out == "" and not list(tmp_path.iterdir())


@each_library
@pytest.mark.filterwarnings("ignore:Converting data to scipy")
def test_a_sparse_array_gives_what_a_sparse_matrix_gives(library):
    stopped = EarlyStopped(booster(library, "Regressor", n_estimators=3))
    array, matrix = (stopped.fit(kind(X), Y).predict(kind(X)) for kind in (sparse.csr_array, sparse.csr_matrix))
    np.testing.assert_array_equal(array, matrix)


def test_catboost_with_a_list_of_categories_or_its_own_share():
    model = booster("CatBoost", "Regressor", cat_features=["kind"], eval_fraction=0.3, random_state=5)
    features = X.assign(kind=GROUP % 4)
    kept = fitted(seeded(make_pipeline(model), 1), as_dataset(features, Y, False, groups=GROUP).whole())
    assert last_step(kept).get_cat_feature_indices() == [2] and last_step(kept).random_seed_ == 5
    assert "validation" in last_step(kept).evals_result_ and not model.is_fitted()


def test_no_library_is_imported_unasked():
    for path in (ROOT / "soak_nb").rglob("*.py"):
        assert not re.search(r"(?m)^(from|import) (lightgbm|xgboost|catboost|imblearn)", path.read_text("utf-8")), path
