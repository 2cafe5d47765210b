import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from soak_nb import soak
from soak_nb.engine.data.dataset import as_dataset
from soak_nb.engine.lasso.coordinates import SparseProblem
from soak_nb.engine.lasso.estimators import L1Classifier, L1Regressor
from soak_nb.engine.lasso.hessian import FEWEST_TO_SAMPLE
from soak_nb.engine.lasso.moments import measure
from soak_nb.engine.lasso.path import at_penalty, stretches
from soak_nb.engine.lasso.standard import from_moments, from_rows
from soak_nb.engine.learning.built_in.linear import Linear
from soak_nb.tuning import fit_learner

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning", "error::RuntimeWarning")

FEATURES = {
    "plain": lambda rng, x: x,
    "collinear": lambda rng, x: x[:, :2] @ rng.normal(size=(2, x.shape[1])) + 1e-4 * x,
    "duplicated": lambda rng, x: x[:, rng.integers(2, size=x.shape[1])],
    "constant": lambda rng, x: np.where(np.arange(x.shape[1]) % 2, 0.1, x),
    "offset": lambda rng, x: 1e9 + x * 10.0 ** rng.integers(0, 9, x.shape[1]),
    "tiny": lambda rng, x: 1e-30 * x,
    "one-hot": lambda rng, x: np.eye(x.shape[1])[x.argmax(axis=1)],
    "heavy tails": lambda rng, x: rng.standard_cauchy(x.shape) ** 2,
    "gaps": lambda rng, x: np.where(rng.random(x.shape) < 0.2, np.nan, x + 5),
}


def whole_path(rows):
    return next(stretches(rows, pause=False))


def standardised(X, w):
    masked = np.ma.masked_invalid(X)
    masked = masked - masked.min(axis=0)
    z = (masked - np.ma.average(masked, axis=0, weights=w)).filled(0)
    scale = np.sqrt(np.average(z**2, axis=0, weights=w))
    return z / np.where(scale > 0, scale, 1)


def simulate(kind, n, p, classes, noise, seed=0):
    rng = np.random.default_rng(seed)
    X, w = np.ascontiguousarray(FEATURES[kind](rng, rng.normal(size=(n, p)))), rng.exponential(size=n)
    scores = standardised(X, w)[:, :4] @ rng.normal(size=(4, classes or 1)) + noise * rng.normal(size=(n, classes or 1))
    return X, scores.argmax(axis=1) if classes else scores[:, 0], w


def assert_optimal(path, X, y, w, slack=1e-6, exact=False):
    """The optimality conditions, from the raw data, at every penalty."""
    z, coef = standardised(X, w), np.zeros((*path.intercept.shape, X.shape[1]))
    coef[..., path.columns] = path.coef
    scores = path.intercept[..., None] + coef @ z.T
    np.testing.assert_allclose(path.scores(X, np.arange(len(y))), scores, atol=1e-4)
    residual = scores - y if path.classes is None else softmax(scores, axis=1) - (y == path.classes[:, None])
    if path.classes is not None and len(path.classes) == 2:
        residual, coef = residual[:, 1:], coef[:, 1:]
    gradient, penalty = residual * w @ z / w.sum(), path.penalties[:, None, None]
    fault = np.where(coef != 0, np.abs(gradient + penalty * np.sign(coef)), np.abs(gradient) - penalty)
    allowed = slack + (0 if exact else 1e-3) * penalty
    assert (fault <= allowed).all()
    assert (np.abs(residual @ w / w.sum()) <= allowed[:, 0]).all()


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("kind", FEATURES)
def test_every_penalty_is_optimal(kind, classes):
    for seed, (n, p, noise) in enumerate([(2, 4, 1), (7, 4, 1), (150, 10, 0), (150, 10, 2), (30, 120, 0.5)]):
        X, y, w = simulate(kind, n, p, classes, noise, seed)
        path = whole_path(from_rows(X, np.arange(n), y, w))
        assert_optimal(path, X, y, w)
        assert_optimal(at_penalty(from_rows(X, np.arange(n), y, w), path.penalties[-1] / 2), X, y, w, exact=True)
        if not classes:
            moments = measure(np.column_stack([X, y]), w, np.arange(p))
            assert_optimal(whole_path(from_moments(moments)), X, y, w, exact=True)


def test_many_small_problems_of_three_classes_converge():
    """The intercepts have a direction in which the loss is flat, and so has any feature that all classes use."""
    for seed in range(500):
        X, y, _ = simulate("plain", 19, 4, 3, 1.5, seed)
        assert_optimal(whole_path(from_rows(X, np.arange(19), y, np.ones(19))), X, y, np.ones(19))


def test_least_squares_is_exact_where_many_features_enter_and_leave_together():
    """Balanced designs of whole numbers, with copies and sums of columns, are full of ties."""
    for seed in range(300):
        rng = np.random.default_rng(seed)
        design = np.array(list(product([0.0, 1.0], repeat=4)))
        X = np.column_stack([design, design @ rng.integers(-1, 2, (4, 6)), design[:, :2] * design[:, 2:]])
        X, w = X[:, rng.permutation(12)], np.ones(16)
        y = X @ rng.integers(-1, 2, 12) + seed % 2 * rng.integers(2, size=16)
        rows = from_moments(measure(np.column_stack([X, y]), w, np.arange(0)))
        assert_optimal(whole_path(rows), X, y, w, exact=True)
        assert_optimal(at_penalty(rows, 1e-5), X, y, w, exact=True)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_sampled_hessian_reaches_the_same_minimum(classes):
    """Hundreds of variables, of which some rest on a handful of rows that a sample can miss."""
    rng, n, p = np.random.default_rng(0), 5000, 330 if classes == 2 else 100
    X, y, w = simulate("plain", n, p, classes, 1)
    X[:, -30:] *= rng.random((n, 30)) < 0.001
    rows = from_rows(X, np.arange(n), y, w)
    path = at_penalty(rows, 3e-4)
    assert np.count_nonzero(path.coef) > FEWEST_TO_SAMPLE
    assert_optimal(path, X, y, w, exact=True)
    assert_optimal(whole_path(rows), X, y, w)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("kind", FEATURES)
def test_sparse_paths_are_optimal(kind, classes):
    """Awkward columns, beside a feature of 170 labels and 40 sparse counts."""
    (awkward, y, w), rng = simulate(kind, 500, 6, classes, 1), np.random.default_rng(1)
    X = np.column_stack([awkward, np.eye(170)[rng.integers(170, size=500)], rng.poisson(0.03, (500, 40))])
    rows = from_rows(csr_array(X), np.arange(500), y, w)
    assert isinstance(rows.problem, SparseProblem)
    for stretch in islice(stretches(rows), 5):
        assert_optimal(stretch, X, y, w, 2e-5)
        np.testing.assert_allclose(
            stretch.scores(csr_array(X), np.arange(50)), stretch.scores(X, np.arange(50)), atol=1e-5
        )
    assert_optimal(at_penalty(rows, stretch.penalties[-1]), X, y, w)


@pytest.mark.parametrize("kind", ["plain", "collinear", "duplicated", "offset", "heavy tails", "gaps"])
def test_merged_rows_give_the_path_of_all_rows(kind):
    (awkward, y, w), label = simulate(kind, 1000, 4, 0, 1), np.random.default_rng(1).integers(170, size=1000)
    X, y = np.column_stack([awkward, np.eye(170)[label]]), y + np.sin(label)
    rows = from_rows(csr_array(X), np.arange(1000), y, w)
    assert len(rows.problem.w) < 200
    assert_optimal(whole_path(rows), X, y, w, 2e-5)


@pytest.mark.parametrize("n, p, stride, ratio", [(60, 40, 2, 1e-4), (60, 200, 1, 1e-2)])
def test_path_is_as_fine_and_long_as_glmnets(n, p, stride, ratio):
    X, y, w = simulate("plain", n, p, 2, 3)
    X, y, w = (np.concatenate([a, b]) for a, b in [(X, X[:1]), (y, 1 - y[:1]), (w, w[:1])])  # never separable
    path = whole_path(from_rows(X, np.arange(n + 1), y, w))
    top = np.abs(standardised(X, w).T @ (w * y)).max() / w.sum()
    assert path.penalties[0] >= top > path.penalties[1] and path.penalties[-1] <= ratio * top
    assert set(np.diff(path.candidates)) == {stride} and len(path.penalties) >= 100


def test_threads_and_order_leave_no_trace():
    problems = [simulate(kind, 200, 12, classes, 1) for kind in ("plain", "duplicated") for classes in (0, 2, 3)]

    def fit(data):
        return whole_path(from_rows(data[0], np.arange(200), *data[1:])).coef.tobytes()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(fit, problems[::-1]))[::-1] == [fit(data) for data in problems]


@pytest.mark.parametrize("estimator", [L1Regressor(), L1Classifier()], ids=repr)
def test_estimator_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(r["status"] == "passed" for r in results) > 40


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_estimators_agree_with_scikit_learn(classes):
    X, y, w = simulate("plain", 200, 6, classes, 2)
    X, z = 100 + X * np.arange(1, 7), standardised(X, w)
    if classes:
        theirs = LogisticRegression(C=1 / (0.02 * w.sum()), l1_ratio=1, solver="saga", tol=1e-10, max_iter=10**5)
        theirs.set_params(**{"penalty": "elasticnet"} if theirs.get_params().get("penalty") == "l2" else {})
        found, expected = L1Classifier(0.02).fit(X, y, w).predict_proba(X), theirs.fit(z, y, w).predict_proba(z)
    else:
        found, expected = L1Regressor(0.02).fit(X, y, w).predict(X), Lasso(0.02, tol=1e-12).fit(z, y, w).predict(z)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def messy(n, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "dose": np.where(rng.random(n) < 0.2, np.nan, 1e9 + rng.normal(size=n)),
            "ward": rng.choice(["a", "b", None], n),
            "smoker": rng.random(n) < 0.3,
            "flat": 0.1,
            "empty": np.nan,
            "age": rng.normal(50, 10, n),
        }
    )
    return frame, ((frame.dose - 1e9).fillna(0) + (frame.ward == "a") + 0.1 * frame.age + rng.normal(size=n)).to_numpy()


@pytest.mark.parametrize("n, classes", [(20, 0), (5000, 0), (300, 2), (5000, 3)])
def test_curves_are_the_scores_of_refits(n, classes):
    frame, y = messy(n)
    weight = np.random.default_rng(0).integers(3, size=n)
    rows = as_dataset(frame, pd.qcut(y, classes, labels=False) if classes else y, classes > 0, weight).whole()
    subtrain, validation, learner = (
        rows.take(np.arange(0, n, 2)),
        rows.take(np.arange(1, n, 2)),
        Linear(rows.dataset.classes),
    )
    (curve,) = learner.validate(subtrain, [validation])
    for candidate, loss in zip(curve.candidates[::12], curve.values[::12]):
        model = learner.refit(subtrain, candidate)
        outcomes, copied = (
            learner.predict(model, validation),
            learner.predict(pickle.loads(pickle.dumps(model)), validation),
        )
        assert learner.metric.score(outcomes)[0] == pytest.approx(loss, rel=1e-3)
        np.testing.assert_array_equal(outcomes.predicted, copied.predicted)


@pytest.mark.parametrize("classify", [False, True])
def test_a_weight_repeats_a_row(classify):
    (frame, y), weight = messy(200), np.random.default_rng(0).integers(3, size=200)
    y, repeated = y > 5 if classify else y, np.repeat(np.arange(200), weight)
    frame.loc[weight == 0, "flat"] = 7
    tables = as_dataset(frame, y, classify, weight), as_dataset(frame.iloc[repeated], y[repeated], classify)
    first, second = (Linear(t.classes).refit(t.whole(), 100).coefficients() for t in tables)
    pd.testing.assert_frame_equal(first, second, atol=1e-5)


def test_coefficients_are_in_the_features_units():
    frame, y = messy(20_000)
    model = Linear(None).refit(as_dataset(frame, y, False).whole(), 150)
    found = model.coefficients().set_index("feature")
    assert found.coefficient[["dose", "ward = a", "age"]].tolist() == pytest.approx([1, 1, 0.1], rel=0.05)
    assert found.standardised["age"] == pytest.approx(found.coefficient["age"] * frame.age.std(ddof=0))
    assert found.coefficient[["flat", "empty"]].tolist() == [0, 0] and not hasattr(model, "predict_proba")


@pytest.mark.parametrize("seen", ["a", "ac", "acd"])
def test_a_class_missing_from_the_fitted_rows(seen):
    labels = np.repeat(list("abcd"), 20)
    rows = as_dataset(pd.DataFrame({"x": np.arange(80.0)}), labels, True).whole()
    learner, known = Linear(rows.dataset.classes), np.isin(labels, list(seen))
    train = rows.take(np.flatnonzero(known))
    model = fit_learner(learner, train)[0]
    outcomes, (curve,) = learner.predict(model, rows), learner.validate(train, [rows])
    assert (model.predict(rows.X)[known] == labels[known]).all() and not outcomes.proba[:, 1].any()
    assert set(model.coefficients().label) == set(seen)
    last = learner.predict(learner.refit(train, curve.candidates[-1]), train)
    assert curve.values[-1] == pytest.approx(learner.metric.score(last)[0], rel=1e-3)


def test_a_lone_row_of_a_class_does_not_force_a_simple_model():
    X, y, _ = simulate("plain", 100, 6, 2, 1)
    penalties = []
    for labels in (y, np.append(y[:-1], 2)):
        rows = as_dataset(pd.DataFrame(X), labels, True).whole()
        learner = Linear(rows.dataset.classes, rule="one_se")
        penalties.append(fit_learner(learner, rows)[0].penalty)
    assert penalties[1] < 2 * penalties[0]


def test_values_too_large_to_square_are_refused():
    with pytest.raises(ValueError, match="Rescale"):
        L1Regressor().fit([[0], [1e300], [1]], [1, 2, 3])


@pytest.mark.parametrize("n", [2, 100])
def test_nothing_to_learn(n):
    for x, y in [(np.arange(n), np.full(n, 0.1)), (np.full(n, 0.1), np.arange(n) / 7), (np.ones(n), np.ones(n))]:
        rows = as_dataset(pd.DataFrame({"x": x}), y, False).whole()
        assert fit_learner(Linear(None), rows)[0].predict(rows.X) == pytest.approx(y.mean())


@pytest.mark.parametrize("classify", [False, True])
def test_parts_without_weight(classify):
    rows = as_dataset(pd.DataFrame({"x": np.arange(20.0)}), np.arange(20) % 2, classify, np.arange(20) // 10).whole()
    learner, unweighted, weighted = Linear(rows.dataset.classes), rows.take(np.arange(10)), rows.take(np.arange(10, 20))
    (curve,) = learner.validate(weighted, [unweighted])
    assert np.isnan(curve.values).all() and "weight 0" in curve.problem
    with pytest.raises(ValueError, match="weight 0"):
        learner.refit(unweighted, 0)


def test_numba_loads_with_the_first_fit():
    code = "import sys, soak_nb.engine.learning.built_in.linear, soak_nb.engine.lasso.estimators"
    code += "; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("n, classify", [(40, False), (600, False), (200, True)])
def test_a_test_folds_targets_leave_no_trace(n, classify):
    frame, y = messy(n)
    frame = frame.drop(columns="empty").assign(site=np.arange(n) % 2, fold=np.arange(n) // 2 % 4)
    changed = np.where(frame.fold == 1, -1e6 * y, y)

    def predictions(target):
        data = frame.assign(y=target > 5 if classify else target)
        result = soak(data, target="y", subset="site", folds="fold", equal_size=False, n_jobs=1, progress=False)
        return result.predictions.query("learner == 'linear'").drop(columns="observed")

    before, after = predictions(y), predictions(changed)
    pd.testing.assert_frame_equal(before[before.fold == 1], after[after.fold == 1], check_exact=True)
    assert not before[before.fold == 2].equals(after[after.fold == 2])


def test_canada_fires_is_within_three_points_of_the_paper(shared):
    settings = {"learners": "linear_1se", "metrics": "error_rate", "equal_size": False, "n_jobs": 1, "progress": False}
    result = soak(shared("canada_fires"), target="y", subset="image", **settings)
    ours = result.scores.query("learner == 'linear_1se' and metric == 'error_rate'")
    paper = shared("published_scores").query("data == 'canada_fires' and learner == 'cv_glmnet'")
    ours, paper = (s.value.groupby([s.test_subset.astype(str), s.train_on.astype(str)]).mean() for s in (ours, paper))
    assert len(ours) == 12 and ((ours - paper).abs() < 0.03).all()


@pytest.mark.parametrize("rows, classify", [(200, False), (16, False), (200, True)])
def test_validation_takes_an_unknown_label_as_a_refit_does(rows, classify):
    rng = np.random.default_rng(0)
    ward = np.append(np.resize(["a", "a", "b", "c"], rows), np.resize(["a", "new"], 40))
    X = pd.DataFrame({"x": rng.normal(size=len(ward)), "ward": ward, "site": ["old"] * rows + ["old", "new"] * 20})
    y = X.x + 3 * (ward == "b") + rng.normal(size=len(ward))
    whole = as_dataset(X, y > 1 if classify else y, classify).whole()
    subtrain, validation = whole.take(np.arange(rows)), whole.take(np.arange(rows, len(ward)))
    learner = Linear(whole.dataset.classes)
    (curve,) = learner.validate(subtrain, [validation])
    for candidate, loss in zip(curve.candidates[:40:8], curve.values[:40:8]):
        outcomes = learner.predict(learner.refit(subtrain, candidate), validation)
        assert learner.metric.score(outcomes)[0] == pytest.approx(loss, rel=1e-3)
