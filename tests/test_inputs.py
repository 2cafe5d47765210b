"""Each kind of input gives what the equal pandas frame gives, or a clear error before any fit."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import QUIET, Logged, fits_in, nested_cv, sites, soak
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from soak_nb import Tuned, assign_folds, check, choose_model, holdout, load, seal, soak_splits, trial
from soak_nb.engine.data.inputs import linked_groups

DATA = sites((30, 40, 50)).assign(patient=lambda d: d.groupby("site").cumcount() // 2, w=np.arange(120) % 3 + 1.0)
X = DATA[["a", "b"]].to_numpy()
NAMES = {"target": "y", "subset": "site", "group": "patient", "weight": "w"}
VECTORS = {role: DATA[name].to_numpy() for role, name in NAMES.items()}
QUICK = {"learners": ["linear", Ridge(solver="lsqr", tol=1e-12)], "folds": 3, "equal_size": False}
FORMS = {
    "polars": (pl.from_pandas(DATA), NAMES),
    "lazy polars": (pl.from_pandas(DATA).lazy(), NAMES),
    "arrow": (pa.table(DATA), NAMES),
    "records": (DATA.to_records(index=False), NAMES),
    "array": (X, VECTORS),
    "lists": (X.tolist(), {role: values.tolist() for role, values in VECTORS.items()}),
    "sparse": (sparse.coo_matrix(X), {role: DATA[name] for role, name in NAMES.items()}),
    "polars vectors": (pl.from_pandas(DATA[["a", "b"]]), {r: pl.from_pandas(DATA[n]) for r, n in NAMES.items()}),
    "arrow vectors": (DATA[["a", "b"]], {role: pa.array(DATA[name]) for role, name in NAMES.items()}),
    "own columns": (DATA, {role: DATA[name] for role, name in NAMES.items()}),
}


def assert_same_scores(found, expected):
    assert_frame_equal(found.scores, expected.scores, check_dtype=False, rtol=1e-6)


@pytest.fixture(scope="module")
def by_frame():
    return soak(DATA, **NAMES, **QUICK)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_frames_result(form, by_frame):
    data, roles = FORMS[form]
    assert_same_scores(soak(data, **roles, **QUICK), by_frame)
    assert_frame_equal(check(data, **roles).counts, check(DATA, **NAMES).counts, check_dtype=False)
    cuts = {"group": roles["group"], "stratify": roles["subset"]}
    assert list(assign_folds(data, 3, **cuts)) == list(assign_folds(DATA, 3, group="patient", stratify="site"))
    found, expected = holdout(data, **cuts), holdout(DATA, group="patient", stratify="site")
    assert list(found.sets) == list(expected.sets) and found.test.shape[0] == len(expected.test)


@pytest.mark.parametrize("form", ["polars", "array", "sparse"])
def test_nested_cv_and_trial_take_them_too(form):
    data, roles = FORMS[form]
    folds = np.arange(120) % 3
    found = nested_cv(data, target=roles["target"], features=["a", "b"] if form == "polars" else None, folds=folds)
    expected = nested_cv(DATA.assign(fold=folds), features=["a", "b"], folds="fold")
    assert_same_scores(found, expected)
    assert found.refit().predict(X) == pytest.approx(expected.refit().predict(DATA))
    assert not trial(data, **roles, **QUICK).error.any()


def test_polars_categories_dates_and_gaps_are_those_of_pandas():
    frame = sites((30, 30), classes=2).assign(day=pd.date_range("2020-01-01", periods=60))
    frame = frame.assign(a=frame.a.mask(frame.index % 7 == 0)).sort_values(["site", "y"], ascending=False)
    table = pl.from_pandas(frame).cast({"site": pl.Categorical, "y": pl.Categorical, "day": pl.Date})
    assert_same_scores(soak(table), soak(frame.astype({"site": "category", "y": "category"})))


@pytest.mark.parametrize("data, kind", [(X, np.ndarray), (sparse.csc_matrix(X), sparse.csr_array)])
def test_an_estimator_is_handed_the_kind_of_matrix_that_was_given(data, kind):
    seen = set()
    spy = make_pipeline(FunctionTransformer(lambda X: seen.add(type(X)) or X), DecisionTreeRegressor())
    for learner in (spy, Tuned(spy, {"decisiontreeregressor__max_depth": [1, 2]})):
        nested_cv(data, target=DATA.y, learners=learner)
    assert seen == {kind}


def test_a_large_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    matrix, y = (
        sparse.random_array((4000, 50_000), density=0.001, format="csr", random_state=rng),
        rng.normal(size=4000),
    )
    tracemalloc.start()
    nested_cv(matrix, target=y, learners=Ridge(), folds=2).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 50_000 * 8 / 30
    with pytest.raises(ValueError, match="'tree' needs dense features"):
        check(matrix, target=y, learners="tree")


def test_findings_read_a_sparse_matrix():
    rng = np.random.default_rng(0)
    matrix, y = sparse.random_array((300, 2000), density=0.01, format="csr", random_state=rng), rng.normal(size=300)
    assert check(matrix, target=y).findings.empty
    rows = np.r_[:300, :20]
    faulty = sparse.hstack([matrix, y[:, None]], format="csr")[rows]
    found = check(faulty, target=y[rows]).findings
    assert list(found.kind) == ["copy", "repeats"] and found.column[0] == 2000


def test_a_target_given_as_a_vector_does_not_stay_among_the_features():
    frame = DATA[["site", "a", "b", "y"]]
    for target in (frame.y.to_numpy(), frame.y.tolist(), np.exp(frame.y), frame.y > 0):
        assert soak(
            frame, target=target, subset=frame.site.tolist(), learners="featureless"
        ).about.settings.features == ["a", "b"]
    assert list(frame) == ["site", "a", "b", "y"]


def test_vectors_go_with_columns_of_several_levels_and_a_repeated_index(by_frame):
    frame = pd.concat({"lab": DATA[["a", "b", "y"]]}, axis=1).set_axis([0] * 120)
    roles = VECTORS | {"target": ("lab", "y"), "weight": DATA[["w"]].to_numpy()}
    assert_same_scores(soak(frame, **roles, **QUICK), by_frame)


def test_exclude_leaves_columns_out(by_frame):
    assert_same_scores(soak(DATA.assign(id=range(120), z=DATA.y), exclude=["id", "z"], **NAMES, **QUICK), by_frame)
    assert_same_scores(soak(np.c_[DATA.y, X], exclude=0, **VECTORS, **QUICK), by_frame)


@pytest.mark.parametrize("seed", range(5))
def test_linked_groups_are_those_of_comparing_all_pairs_of_rows(seed):
    columns = np.random.default_rng(seed).integers(90, size=(2 + seed % 2, 50))
    _, expected = connected_components((columns[:, :, None] == columns[:, None, :]).any(axis=0))
    assert list(pd.factorize(linked_groups([*map(pd.Series, columns)]))[0]) == list(pd.factorize(expected)[0])


def test_no_split_cuts_either_of_two_group_columns(tmp_path):
    frame = DATA[["site", "a", "y"]].assign(patient=np.arange(120) // 2, family=(np.arange(120) + 1) // 2)
    frame["family"] += np.arange(120) // 6 * 100  # chains of six rows
    result = soak(frame, group=["patient", "family"], learners=Logged(tmp_path / "log"), equal_size=False)
    assert result.about.n_groups == 20 and result.about.settings.features == ["a"]
    for rows in fits_in(tmp_path / "log"):
        tested = result.predictions.query("row in @rows").fold.unique()
        (left_out,) = set(range(1, 5)) - set(tested)
        test = frame.iloc[result.predictions.query(f"fold == {left_out}").row]
        assert not any(set(test[name]) & set(frame[name][list(rows)]) for name in ("patient", "family"))
    folds = assign_folds(frame, 4, group=[frame.patient, frame.family.to_numpy()])
    assert folds.groupby(np.arange(120) // 6).nunique().max() == 1


WORDS = np.random.default_rng(0).choice(["good", "fine", "bad", "dull", *(f"word{i}" for i in range(40))], (120, 8))
REVIEWS = pd.DataFrame({"text": [*map(" ".join, WORDS)], "y": (WORDS == "good").any(axis=1) | (DATA.a > 0.5)})
BY_WORDS = make_pipeline(TfidfVectorizer(), LogisticRegression())
BY_COLUMN = make_pipeline(make_column_transformer((TfidfVectorizer(), "text")), LogisticRegression())


@pytest.mark.parametrize(
    "data, learner",
    [
        (REVIEWS, BY_WORDS),
        (REVIEWS, BY_COLUMN),
        (REVIEWS, Tuned(BY_WORDS, {"logisticregression__C": [1.0]})),
        (pl.from_pandas(REVIEWS), GridSearchCV(BY_WORDS, {"logisticregression__C": [1.0]}, cv=2)),
        (REVIEWS.text.tolist(), BY_WORDS),
    ],
)
def test_text_reaches_a_vectorizer(data, learner):
    folds = np.arange(120) % 2
    result = nested_cv(data, target=REVIEWS.y, learners={"mine": learner}, folds=folds)
    pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(2)]
    expected = cross_val_predict(BY_WORDS, REVIEWS.text, REVIEWS.y, cv=pairs, method="predict_proba")[:, 1]
    found = result.predictions.query("learner == 'mine'").sort_values("row").proba_True
    assert found.to_numpy() == pytest.approx(expected) and result.findings.empty


def test_the_check_tells_text_from_ids():
    found = check(REVIEWS.assign(code=[f"p{i}" for i in range(120)]), target="y").findings
    assert list(zip(found.kind, found.column)) == [("text", "text"), ("id", "code")]


def test_a_precomputed_kernel_gives_what_its_features_give():
    roles = {"target": DATA.y, "group": DATA.patient, "folds": 3, **QUIET}
    for run, more in [(soak, {"subset": DATA.site}), (nested_cv, {})]:
        kernel, linear = (
            {"plain": KernelRidge(kernel=name), "tuned": Tuned(KernelRidge(kernel=name), {"alpha": [30, 0.1]})}
            for name in ("precomputed", "linear")
        )
        found = run(X @ X.T, learners=kernel, **roles, **more)
        assert_same_scores(found, run(X, learners=linear, **roles, **more))
        assert found.findings.empty


SURVIVAL = np.zeros(120, [("event", bool), ("time", float)])


@pytest.mark.parametrize(
    "data, roles, message",
    [
        (X, VECTORS | {"target": DATA.y[1:]}, "target has 119 values, but the data has 120 rows"),
        (X, VECTORS | {"group": [0, 1] * 3}, "group has 6 values"),
        (DATA, {"subset": DATA.site.tolist()[1:]}, "subset has 119 values"),
        (DATA, {"stratify": ["site", np.zeros(7)]}, "stratify"),
        (DATA, {"folds": np.arange(121) % 3}, "fold has 121 values"),
        (DATA, {"target": DATA.y.sort_values()}, "index of target .* differs from that of the data"),
        (DATA, {"group": ["patient", DATA.w[::-1]]}, "index of group"),
        (X, VECTORS | {"target": DATA.y, "subset": DATA.site[::-1]}, "index of subset .* differs from that of target"),
        (X, NAMES, "no named columns"),
        (DATA, {"group": ["patient", "famly"]}, "'famly' is not in the data"),
        (DATA, {"group": ["patient", "y"]}, "both the target and the group"),
        (DATA, {"subset": ["site", "w"]}, "Combine several columns"),
        (DATA, {"exclude": "B"}, "Did you mean 'b'"),
        (DATA, {"target": ["y", "b"]}, "Survival and multi-output"),
        (DATA, {"target": X}, "Survival and multi-output"),
        (DATA, {"target": X.tolist()}, "Survival and multi-output"),
        (DATA, {"target": SURVIVAL}, "Survival and multi-output"),
        (DATA.assign(y=X.tolist()), {}, "Survival and multi-output"),
        (np.zeros((120, 2, 2)), VECTORS, "3 dimensions"),
        ("data.csv", {}, "read_table"),
        (sparse.csr_array(X * [1, np.inf]), VECTORS, "infinite values in the columns 1"),
        (sparse.csr_array(X), VECTORS | {"exclude": [0]}, r"data\[:, columns\]"),
        (REVIEWS.assign(site=DATA.site, a=1), {"learners": BY_WORDS}, "there are 2 features"),
    ],
)
def test_a_faulty_input_is_refused_before_any_fit(data, roles, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        soak(data, **{"learners": Logged(tmp_path / "log"), **roles})
    assert not fits_in(tmp_path / "log")


@pytest.mark.parametrize("form", ["polars", "array", "sparse"])
def test_splits_choosing_and_sealing_take_them_too(form):
    data, roles = FORMS[form]
    cut_by = {"subset": "site", "group": "patient"}
    found, expected = soak_splits(data, **{role: roles[role] for role in cut_by}), soak_splits(DATA, **cut_by)
    assert all(np.array_equal(a[0], b[0]) for a, b in zip(found, expected, strict=True))
    table = {"features": ["a", "b"]} if form == "polars" else {}
    found = choose_model(data, QUICK["learners"], target=roles["target"], group=roles["group"], **table)
    expected = choose_model(DATA, QUICK["learners"], target="y", group="patient", features=["a", "b"])
    assert found.scores.tolist() == pytest.approx(expected.scores.tolist())
    score = seal(data, target=roles["target"], **table).score(found.model)
    assert score == pytest.approx(seal(DATA, target="y").score(expected.model))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_store_knows_its_matrix(form, tmp_path):
    first = nested_cv(form(X), target=DATA.y, store=tmp_path)
    assert_same_scores(nested_cv(form(X), target=DATA.y, store=tmp_path), first)
    assert_same_scores(load(tmp_path), first)
    with pytest.raises(ValueError, match="folder"):
        nested_cv(form(X * 2), target=DATA.y, store=tmp_path)
