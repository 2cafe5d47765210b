"""Runs a scikit-learn estimator through `nested_cv` beside a plain loop. tests/slow does so for all of them."""

import sys
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from helpers import nested_cv
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import BaseCrossValidator, ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import all_estimators, get_tags

import soak_nb.engine.running.worker
from soak_nb.engine.learning.wrappers.group_safety import _Fixed

FEATURES, SEED = ["a", "b", "c"], 3
SETTINGS = {
    "DummyClassifier": {"strategy": "stratified"},
    "CategoricalNB": {"min_categories": 20},
    "RadiusNeighborsClassifier": {"radius": 3},
    "RadiusNeighborsRegressor": {"radius": 3},
    "RandomizedSearchCV": {"n_iter": 2},
    **{name: {"n_components": 1} for name in ("CCA", "PLSCanonical", "PLSRegression")},
}
SMALL = {"n_estimators": 5, "max_subpopulation": 50}


def built(name, kind, classify):
    """The estimator with what it cannot do without, set to stop early if it can, or None if it does not suit."""
    takes, base = signature(kind).parameters, LogisticRegression() if classify else LinearRegression()
    grid = {"fit_intercept": [True, False]}
    needs = {"estimator": base, "estimators": [("m", base)], "steps": [("m", base)]}
    needs |= {"param_grid": grid, "param_distributions": grid}
    settings = {k: v for k, v in needs.items() if k in takes and takes[k].default is takes[k].empty}
    settings |= {"estimator": base} if name == "SelfTrainingClassifier" else {}
    settings |= {k: v for k, v in SMALL.items() if k in takes} | SETTINGS.get(name, {})
    settings |= {"random_state": SEED} if "random_state" in takes else {}
    if "validation_fraction" in takes:
        settings |= {"early_stopping": True} if "early_stopping" in takes else {"n_iter_no_change": 2}
        settings |= {"max_iter": 20} if "max_iter" in takes else {}
    if not hasattr(kind, "predict") or name == "FrozenEstimator" or name.endswith("Chain"):
        return None
    model = kind(**settings)
    tags = get_tags(model)
    one_target = tags.target_tags.single_output and tags.input_tags.two_d_array
    return model if one_target and tags.estimator_type == ("classifier" if classify else "regressor") else None


def suitable():
    found = {
        f"{name}-{'classes' if classify else 'numbers'}": built(name, kind, classify)
        for name, kind in all_estimators()
        for classify in (True, False)
    }
    return {name: model for name, model in found.items() if model is not None}


def table(classify):
    """60 groups of two near-copies. The first feature names the group, so a split can be checked from its rows."""
    rng, group = np.random.default_rng(0), np.tile(np.arange(60), 2)
    X = np.c_[group / 30, rng.random((60, 2))[group] + 0.01 * rng.random((120, 2))]
    y = X.sum(axis=1) + rng.random(60)[group]
    data = pd.DataFrame(X, columns=FEATURES).assign(y=1 * (y > np.median(y)) if classify else y)
    return data.assign(g=group, k=group % 2, w=rng.integers(1, 4, 120) * 1.0)


def watch_splits(monkeypatch):
    """A list that gains (rows, fit, held) for each split that any splitter hands to scikit-learn."""
    seen = []

    def spy_on(kind):
        split = kind.split

        def spy(self, X, *arguments, **keywords):
            caller = sys._getframe(1).f_globals["__name__"]
            pairs = list(split(self, X, *arguments, **keywords))
            seen.extend((X, fit, held) for fit, held in pairs if caller.startswith("sklearn"))
            return iter(pairs)

        monkeypatch.setattr(kind, "split", spy)

    for kind in {BaseCrossValidator, ShuffleSplit, StratifiedShuffleSplit, _Fixed}:
        spy_on(kind)
    return seen


def weighted_by_hand(model, X, y, weight):
    """As a user would: by keyword to a lone model, and by routing to the models inside another."""
    params = model.get_params()
    inner = [x for x in params.values() if isinstance(x, BaseEstimator)]
    for each in inner:
        each.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    if inner and "scoring" in params:
        scoring = params["scoring"] or ("accuracy" if is_classifier(model) else "r2")
        model.set_params(scoring=get_scorer(scoring).set_score_request(sample_weight=True))
    return model.fit(X, y, sample_weight=weight)


def check(model, weighted, grouped, monkeypatch):
    """Asserts that the model is refused before any fit, or keeps groups whole, or without them equals a plain loop."""
    data = table(is_classifier(model))
    roles = {"weight": "w" if weighted else None, "group": "g" if grouped else None}
    splits, fits, fit = watch_splits(monkeypatch), [], soak_nb.engine.running.worker.fit_learner
    monkeypatch.setattr(soak_nb.engine.running.worker, "fit_learner", lambda *a: fits.append(1) or fit(*a))
    try:
        result = nested_cv(data, features=FEATURES, folds="k", learners={"m": model}, seed=SEED, keep=True, **roles)
    except ValueError as error:
        assert not fits and weighted and "cannot use weights" in str(error), error
        with pytest.raises((TypeError, ValueError)):
            clone(model).fit(data[FEATURES], data.y, sample_weight=data.w)
        return
    assert result.failures.empty, result.failures.to_dict("records")
    if grouped:
        for X, fit_rows, held in splits:
            group = np.asarray(X)[:, 0]
            assert not set(group[fit_rows]) & set(group[held])
        for kept in result.models.query("learner == 'm'").model:
            inner = [kept, getattr(kept, "final_estimator_", None)]
            assert all(x.cv is not None for x in inner if hasattr(x, "cv")), "None leaves out single rows"
        return
    for fold, rows in result.predictions.query("learner == 'm'").groupby("fold", observed=True):
        train, alone = data[data.k != fold], clone(model)
        X, y = train[FEATURES], train.y.to_numpy()
        with config_context(
            enable_metadata_routing=weighted and len(alone.get_params()) > len(alone.get_params(False))
        ):
            alone = weighted_by_hand(alone, X, y, train.w.to_numpy()) if weighted else alone.fit(X, y)
        expected = np.ravel(alone.predict(data.loc[rows.row, FEATURES]))
        np.testing.assert_allclose(rows.predicted.astype(float), expected, rtol=1e-6)
