"""What holds for every built-in learner: units and row order do not matter, and its model is a real estimator."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import nested_cv
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor

from soak_nb import seal
from soak_nb.engine.data.dataset import Dataset, as_dataset
from soak_nb.engine.learning.built_in.as_estimator import BuiltInClassifier, BuiltInRegressor, UnknownValues
from soak_nb.engine.learning.built_in.deep_tree import deep_tree
from soak_nb.engine.learning.built_in.linear import Linear
from soak_nb.engine.learning.built_in.neighbor_votes import mean_votes, voters
from soak_nb.engine.learning.built_in.staged import Boosting
from soak_nb.engine.learning.built_in.table import BUILT_IN
from soak_nb.tuning import fit_learner

pytestmark = pytest.mark.filterwarnings("error::UserWarning:soak_nb", "error::RuntimeWarning")

WITH_FEATURES = ["linear", "neighbors", "tree", "boosting"]


def clinic(n=240, classes=0, seed=0):
    """Rounded measurements, gaps and labels, so that there are many ties."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=n),
            "visits": rng.integers(6, size=n),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(20, 80, n)),
            "smoker": rng.choice(["no", "yes"], n),
            "ward": rng.choice(["a", "b", "c"], n),
        }
    )
    y = np.sin(2 * X.dose) + X.visits / 3 + 3 * (X.smoker == "yes") + (X.ward == "b") + rng.normal(0, 0.5, n)
    return X, np.array(list("pqr"))[pd.qcut(y, classes, labels=False)] if classes else y.to_numpy()


def held_out(name, X, y, weight=None, order=None):
    """The responses to the last 60 rows, after tuning on three fixed folds of the others."""
    order = np.arange(len(y)) if order is None else order
    dataset = as_dataset(X.iloc[order], y[order], y.dtype.kind != "f", None if weight is None else weight[order])
    rows, learner = dataset.whole(), BUILT_IN[name].factory(dataset.classes, 0)
    fold = np.where(order < len(y) - 60, order % 3, -1)
    train, test = rows.take(np.flatnonzero(fold >= 0)), rows.take(np.argsort(order)[-60:])
    pairs = [(np.flatnonzero((fold >= 0) & (fold != k)), np.flatnonzero(fold == k)) for k in range(3)]
    curves = [learner.validate(rows.take(subtrain), [rows.take(held)])[0] for subtrain, held in pairs]
    found = learner.predict(fit_learner(learner, train, curves)[0], test)
    return found.predicted if found.proba is None else found.proba


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", WITH_FEATURES)
def test_units_of_features_and_order_of_rows_do_not_matter(name, classes):
    for seed in range(3):
        (X, y), rng = clinic(classes=classes, seed=seed), np.random.default_rng(seed)
        weight = rng.exponential(size=len(y)) if seed else None
        expected = held_out(name, X, y, weight)
        converted = X.assign(dose=X.dose * 1e-12, visits=X.visits + 1.7e9, age=X.age * 365.25 - 0.1)
        other_weight = None if weight is None else weight * 1e-7
        np.testing.assert_allclose(held_out(name, converted, y, other_weight), expected, atol=1e-4)
        for order in (rng.permutation(len(y)), np.argsort(y)):
            np.testing.assert_allclose(held_out(name, X, y, weight, order), expected, atol=1e-4)


@pytest.mark.parametrize("times, plus", [(1e-9, 0), (1, 1.7e9), (1e30, 0), (2.54, -40)])
@pytest.mark.parametrize("name", WITH_FEATURES)
def test_units_of_the_target_do_not_matter(name, times, plus):
    X, y = clinic()
    # The lattice of penalties repeats every power of ten. In other units the nearest penalty is up to 5% away.
    tolerance = 0.02 if name == "linear" and times == 2.54 else 1e-4
    np.testing.assert_allclose(
        (held_out(name, X, y * times + plus) - plus) / times, held_out(name, X, y), atol=tolerance
    )


@pytest.mark.parametrize("name", ["tree", "boosting"])
def test_one_wild_cell_leaves_trees_unchanged(name):
    X, y = clinic()
    largest, wild = X.dose[:180].idxmax(), X.copy()
    wild.loc[largest, "dose"] = 99999999
    np.testing.assert_allclose(held_out(name, wild, y), held_out(name, X, y), atol=1e-9)


def test_a_tree_with_gaps_is_scikit_learns():
    X, y = clinic()
    X = X[["dose"]].mask(X.smoker == "yes")
    ours = BUILT_IN["tree"].factory(None, 0).refit(as_dataset(X, y, False).whole(), 2)
    theirs = DecisionTreeRegressor(max_depth=3, min_samples_leaf=3).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("classes", [0, 3])
def test_every_fork_of_a_tree_is_the_best_by_brute_force(classes):
    def impurity(rows):
        return weight[rows] @ ((votes[rows] - np.average(votes[rows], axis=0, weights=weight[rows])) ** 2).sum(axis=1)

    def sides(rows, column, threshold, gaps_left):
        left = np.where(np.isnan(ranks[rows, column]), gaps_left, ranks[rows, column] <= threshold)
        return rows[left], rows[~left]

    for seed in range(5):
        rng = np.random.default_rng(seed)
        ranks, weight = rng.integers(6, size=(60, 3)).astype(np.float32), rng.exponential(size=60)
        ranks[rng.random((60, 3)) < [0, 0.1, 0.5]] = np.nan
        votes = np.eye(3)[rng.integers(3, size=60)] if classes else rng.normal(size=(60, 1))
        forest, nodes = deep_tree(ranks, votes, weight, 20), [(0, np.arange(60))]
        for node, rows in nodes:
            np.testing.assert_allclose(forest.value[node], np.average(votes[rows], axis=0, weights=weight[rows]))
            splits = (sides(rows, *split) for split in product(range(3), range(6), [False, True]))
            allowed = [sum(map(impurity, both)) for both in splits if min(map(len, both)) >= 3]
            fork = forest.forks[node]
            assert (fork["left"] > 0) == bool(allowed and np.ptp(votes[rows], axis=0).any())
            if fork["left"] > 0:
                both = sides(rows, fork["column"], fork["threshold"], fork["gap_left"] == 1)
                assert sum(map(impurity, both)) == pytest.approx(min(allowed), abs=1e-7)
                nodes += zip([fork["left"], fork["right"]], both)


def test_neighbors_with_two_binary_features_and_rows_sorted_by_class():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(1200, 2)), columns=["a", "b"])
    data = X.assign(y=np.where(X.a ^ (rng.random(1200) < 0.15), "yes", "no"), fold=np.arange(1200) % 4)
    sorted_, shuffled = (
        nested_cv(rows, learners="neighbors", folds="fold", metrics="error_rate").scores.query("learner == 'neighbors'")
        for rows in (data.sort_values("y"), data)
    )
    assert sorted_.value.tolist() == shuffled.value.tolist() and sorted_.value.mean() < 0.18


@pytest.mark.parametrize("n, columns, levels", [(3, 1, 9), (1500, 2, 1000), (1500, 4, 6), (700, 40, 2)])
def test_votes_are_those_of_brute_force(n, columns, levels):
    rng, ks = np.random.default_rng(n), np.array([1, 5, 100])
    x, new = (rng.integers(levels, size=(rows, columns)).astype(float) for rows in (n, 150))
    y, weight = rng.normal(size=n), rng.exponential(size=n)
    x[0, 0], new[::7, 0], new[1, -1] = 1e6, np.nan, 1e3
    found = mean_votes(voters(x / 10, y[:, None], weight), new / 10, ks)[..., 0]
    for query, answers in zip(new, found):
        known = ~np.isnan(query)
        distance = cdist(query[None, known], x[:, known], "sqeuclidean")[0] if known.any() else np.zeros(n)
        for k, answer in zip(ks.clip(max=n), answers):
            closer, tied = distance < np.sort(distance)[k - 1], distance == np.sort(distance)[k - 1]
            assert answer == pytest.approx(
                np.average(y, weights=weight * (closer + tied * (k - closer.sum()) / tied.sum()))
            )


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", BUILT_IN)
def test_refit_is_a_scikit_learn_estimator(name, classes):
    X, y = clinic(120, classes)
    data = X.assign(y=y)
    model = nested_cv(data, learners=name, folds=3).refit()
    assert (is_classifier if classes else is_regressor)(model) and hasattr(model, "predict_proba") == bool(classes)
    assert hasattr(model, "coefficients") == hasattr(model, "penalty") == name.startswith("linear")
    assert list(model.feature_names_in_) == list(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(data[data.columns[::-1]]), model.predict(X))

    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    assert clone(model).fit(X, y).score(X, y) == pytest.approx(model.score(X, y), abs=0.25)
    assert np.isfinite(cross_val_score(model, X, y, cv=2, error_score="raise")).all()
    sealed = seal(data, target="y")
    assert np.isfinite(sealed.score(model))
    importance = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert importance.any() if name != "featureless" else not importance.any()
    assert partial_dependence(model, X, ["dose"], grid_resolution=3)["average"].shape[1] == 3
    with pytest.raises(ValueError, match="'ward', which X lacks"):
        model.predict(X.drop(columns="ward"))


def test_scorers_read_the_right_column_whichever_class_is_positive():
    X, y = clinic(classes=2)
    model = nested_cv(X.assign(y=y), learners="linear", positive="p").refit()
    assert list(model.classes_) == ["p", "q"]
    assert get_scorer("roc_auc")(model, X, y) == roc_auc_score(y == "q", model.predict_proba(X)[:, 1]) > 0.9


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_an_unknown_value_is_neutral_and_named(name):
    X, y = clinic(600)
    X = X[["dose", "smoker"]].assign(insured=X.smoker == "yes")
    for feature, unknown in [("smoker", "No"), ("smoker", None), ("insured", None)]:
        model = BuiltInRegressor(name).fit(X[["dose", feature]], y)
        no, yes = (model.predict(X.assign(**{feature: known})).mean() for known in np.unique(X[feature]))
        with pytest.warns(
            UnknownValues, match=f"{'missing values' if unknown is None else repr(unknown)} in '{feature}'"
        ):
            neutral = model.predict(X.assign(**{feature: unknown})).mean()
        assert yes - no > 2 and neutral == pytest.approx(y.mean(), abs=0.15)


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_a_label_of_the_test_rows_alone_is_unknown_and_leaves_no_trace(name):
    X, y = clinic()
    X.loc[200:, "smoker"] = "quit"
    rows, learner = as_dataset(X, y, False).whole(), BUILT_IN[name].factory(None, 0)
    candidate, test = 100 if name == "linear" else 5, rows.take(np.arange(200, 240))
    found = learner.predict(learner.refit(rows.take(np.arange(200)), candidate), test).predicted
    with pytest.warns(UnknownValues, match="'quit' in 'smoker'"):
        expected = learner.refit(as_dataset(X[:200], y[:200], False).whole(), candidate).predict(X[200:])
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_whole_numbers_are_the_same_labels_as_floats():
    X, y = clinic()
    model = BuiltInRegressor("tree").fit(X.astype({"visits": "category"}), y)
    np.testing.assert_array_equal(model.predict(X.astype({"visits": float})), model.predict(X))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_coefficients_are_the_whole_equation_with_one_for_two_levels(classes):
    X, y = clinic(classes=classes)
    model = (BuiltInClassifier if classes else BuiltInRegressor)("linear", "best").fit(X, y)
    table = model.coefficients()
    assert [name for name in table.feature.unique() if "smoker" in name] == ["smoker = yes"]
    columns = pd.get_dummies(X, prefix_sep=" = ", dtype=float).assign(**{"(intercept)": 1.0})
    equations = [each for _, each in table.groupby("label")] if classes > 2 else [table]
    filled = columns.fillna({"age": table.query("feature == 'age'")["mean"].fillna(0).iloc[0]})
    scores = np.column_stack([filled[each.feature] @ each.coefficient.to_numpy() for each in equations])
    if classes:
        expected = softmax(scores, axis=1) if classes > 2 else expit(scores * [-1, 1])
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    else:
        np.testing.assert_allclose(model.predict(X), scores[:, 0], atol=1e-9)


@pytest.mark.parametrize("density", [0.03, 0.5])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_sparse_matrix_gives_the_result_of_the_equal_frame(name, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 200)) * (rng.random((90, 200)) < density)
    y, X[3, 5] = X[:, :30].sum(axis=1) + rng.normal(0, 0.1, 90), np.nan
    sparse, dense = (BuiltInRegressor(name).fit(given, y).predict(given) for given in (csr_array(X), pd.DataFrame(X)))
    np.testing.assert_array_equal(sparse, dense)


def test_a_sparse_fit_needs_little_more_memory_than_the_matrix():
    rng = np.random.default_rng(0)
    rows, columns = np.divmod(np.unique(rng.integers(5000 * 10_000, size=250_000)), 10_000)
    X = csr_array((rng.normal(size=len(rows)), (rows, columns)))
    whole, learner = Dataset(X, X[:, :20].sum(axis=1) + rng.normal(0, 0.1, 5000)).whole(), Linear(None)
    subtrain, validation = whole.take(np.arange(4000)), whole.take(np.arange(4000, 5000))
    learner.predict(learner.refit(validation, 100), validation)  # compiles
    tracemalloc.start()
    outcomes = learner.predict(learner.refit(subtrain, 100), validation)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * (X.data.nbytes + X.indices.nbytes)
    assert learner.metric.score(outcomes)[0] < validation.y.var() / 2


def test_only_linear_takes_a_large_sparse_matrix():
    large = Dataset(csr_array((50_000, 100_000)), np.arange(50_000.0))
    for name in ("featureless", "linear", "linear_1se"):
        BUILT_IN[name].check(large)
    for name in ("neighbors", "tree", "boosting"):
        with pytest.raises(ValueError, match=f"'{name}' needs dense features.*50,000 x 100,000"):
            BuiltInRegressor(name).fit(large.X, large.y)


@pytest.mark.parametrize("kind, columns", [(Linear, 400), (Boosting, 3)])
def test_a_curve_ends_when_it_has_turned_whatever_the_other_validation_set(kind, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, columns)))
    y = X[0] + 2 * rng.normal(size=1500)
    rows, learner = as_dataset(X, y, False).whole(), kind(None)
    subtrain, validation = rows.take(np.arange(1000)), rows.take(np.arange(1000, 1500))
    (alone,) = learner.validate(subtrain, [validation])
    never_turns, beside = learner.validate(subtrain, [subtrain, validation])
    assert len(alone.values) < len(never_turns.values) and alone.values.argmin() < len(alone.values) - 2
    np.testing.assert_array_equal(alone.values, beside.values)


def test_small_validation_sets_do_not_end_their_curves_by_chance(monkeypatch):
    def chosen(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 250))
        rows = as_dataset(pd.DataFrame(X), X[:, :40].sum(axis=1) + rng.normal(size=400) > 0, True).whole()
        learner = Linear(rows.dataset.classes)
        learner.cv = 20
        return fit_learner(learner, rows)[0].penalty

    with_stops = [chosen(seed) for seed in range(2)]
    monkeypatch.setattr("soak_nb.engine.learning.built_in.linear.PATIENCE", np.inf)
    assert with_stops == [chosen(seed) for seed in range(2)]


def test_kernels_run_without_a_folder_for_the_cache(tmp_path):
    # numba may use only NUMBA_CACHE_DIR, and that cannot be made, since its parent is a file.
    (tmp_path / "file").touch()
    code = """
import numba.core.caching as caching, numpy as np
caching.CacheImpl._locator_classes = caching.CacheImpl._locator_classes[:1]
import soak_nb.engine.lasso.path
from soak_nb.engine.learning.built_in import boosted_trees, neighbor_votes
from soak_nb.engine.lasso.loss import dot
assert dot(np.ones(3), np.ones(3)) == 3 and dot.stats.cache_path is None
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
