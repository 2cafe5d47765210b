import errno
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from helpers import Logged, fits_in, fresh_processes, nested_cv, sites, soak
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score, hinge_loss
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from soak_nb import Tuned, load
from soak_nb.engine.store.fingerprint import columns_of, fingerprint
from soak_nb.engine.store.writing import write_outputs

STORED = Path(__file__).parent / "stored"
REPLAYED = 1  # the fit that is repeated before any is reused
SMALL = {"folds": 2, "equal_size": False}


def assert_same(result, expected):
    for table in ("scores", "predictions", "crossover_predictions", "tuning", "coefficients"):
        assert_frame_equal(getattr(result, table), getattr(expected, table), check_exact=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


class Slow(Ridge):
    def fit(self, X, y):
        time.sleep(0.003)
        return super().fit(X, y)


@pytest.fixture
def stored(tmp_path):
    """Runs one analysis into one folder, and gives its result and its number of fits."""

    def run(data=None, **settings):
        settings = {"learners": Logged(tmp_path / "log"), "store": tmp_path / "out", **settings}
        return soak(sites() if data is None else data, **settings), len(fits_in(tmp_path / "log"))

    return run


@pytest.mark.parametrize(
    "labels", [["a", "b"], [2020, 2021], [False, True], pd.to_datetime(["2020", "2021"]), pd.interval_range(0, 2)]
)
def test_a_loaded_result_is_the_result(tmp_path, labels):
    data = sites((40, 50), classes=2).assign(w=2.0, plot=lambda d: d.index // 2)
    data["site"] = pd.Categorical.from_codes((data.site == "s1") * 1, labels)
    settings = {"metrics": [f1_score, "auc"], "weight": "w", "group": "plot", "transfer": True, "folds": 3}
    settings["positive"] = "q"
    result, again = soak(data, **settings, learners=["linear", LogisticRegression()], store=tmp_path), load(tmp_path)
    assert_same(again, result)
    assert_frame_equal(again.compare("auc"), result.compare("auc"))
    assert_frame_equal(again.compare(), result.compare())
    assert again.complete and {p.suffix for p in contents(tmp_path)} == {".json", ".parquet"}


def test_an_equal_frame_built_another_way_is_reused(stored):
    first, fits = stored()
    rebuilt = pd.DataFrame({name: list(values) for name, values in sites().items()}, index=range(5, 185))
    again, refits = stored(rebuilt.astype({"site": object}), n_jobs=2)
    assert fits > REPLAYED == refits
    assert_same(again, first)


def test_adding_a_learner_or_a_metric_reuses_what_exists(stored, tmp_path):
    stored()
    result, fits = stored(learners=[Logged(tmp_path / "log"), Ridge()], metrics=["mae", "rmse"])
    assert fits == REPLAYED and len(set(result.scores.learner)) == 3
    stored(learners="tree")
    assert set(load(tmp_path / "out").scores.learner) == {"Logged", "Ridge", "tree", "featureless"}


def test_edited_code_or_parameters_are_never_reused(stored, tmp_path):
    def learner(body, shrink=0.0):
        exec(f"def prepare(X): return {body}", scope := {"__name__": "__main__"})
        return make_pipeline(FunctionTransformer(scope["prepare"]), Logged(tmp_path / "log", shrink))

    first, fits = stored(learners=learner("X"))
    result, refits = stored(learners=learner("X", 0.5))
    assert refits == fits and not result.scores.equals(first.scores)
    assert_same(load(tmp_path / "out"), result)
    assert stored(learners=learner("X"))[1] == REPLAYED
    assert_same(load(tmp_path / "out"), first)
    with pytest.warns(UserWarning, match="'Logged' did not repeat a stored fit"):
        result, refits = stored(learners=learner("2 * X"))
    assert refits == REPLAYED + fits and not result.scores.equals(first.scores)
    assert_same(load(tmp_path / "out"), result)


@pytest.mark.parametrize(
    "change", [{"data": sites().assign(a=lambda d: d.a.mask(d.index == 9, 0))}, {"seed": 1}, {"folds": 3}]
)
@pytest.mark.parametrize("manifest", [True, False])
def test_a_different_analysis_is_refused(stored, tmp_path, change, manifest):
    stored()
    if not manifest:
        (tmp_path / "out" / "analysis.json").write_text("")
    before = contents(tmp_path / "out")
    with pytest.raises(ValueError, match="Use a new folder"):
        stored(**change)
    assert contents(tmp_path / "out") == before


def test_other_peoples_files_and_other_writers_are_safe(stored, tmp_path):
    with FileLock(tmp_path / "out" / ".lock"), pytest.raises(ValueError, match="Another run is writing"):
        stored()
    (tmp_path / "out" / "scores.csv").write_text("mine")
    with pytest.raises(ValueError, match="already has 'scores.csv'"):
        stored()
    assert list(contents(tmp_path / "out").values()) == [b"mine"]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-40] + b"x" + b[-39:]])
def test_any_damaged_file_is_noticed_and_made_again(stored, tmp_path, damage):
    expected, _ = stored()
    for path, content in contents(tmp_path / "out").items():
        path.write_bytes(damage(content))
        if "fits" in path.parts:
            assert not load(tmp_path / "out").complete
        assert_same(stored()[0], expected)
        assert_same(load(tmp_path / "out"), expected)


def test_a_full_disk_keeps_what_was_saved(tmp_path, monkeypatch):
    settings, write, batches = {"learners": Slow(), "store": tmp_path, "draws": 4}, Path.write_bytes, []

    def filling(path, content):
        batches.extend([path] * ("fits" in path.parts))
        write(path, content if len(batches) < 2 else content[:100])
        if len(batches) >= 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left.*repeat the call"):
        patch.setattr(Path, "write_bytes", filling)
        soak(sites(), **settings)
    assert len(load(tmp_path).scores) and not load(tmp_path).complete
    assert_same(soak(sites(), **settings), soak(sites(), **settings | {"store": None}))


def test_an_interrupt_loses_no_finished_fit(stored, tmp_path):
    class Interrupted(Logged):
        def fit(self, X, y):
            if not self.log.with_name("go").exists() and self.log.exists() and self.log.read_text().count("\n") == 9:
                raise KeyboardInterrupt
            return super().fit(X, y)

    learner = Interrupted(tmp_path / "log")
    with pytest.raises(KeyboardInterrupt):
        stored(learners=learner)
    assert len(fits_in(tmp_path / "log")) == 9 and not load(tmp_path / "out").complete
    (tmp_path / "go").touch()
    (result, refits), (expected, fits) = stored(learners=learner), stored(learners=learner, store=None)
    assert refits == fits - 9 + REPLAYED
    assert_same(result, expected)


def killable(folder, started=None):
    if started:
        started.set()
    return soak(sites((40, 60)), learners=Tuned(Slow(), {"alpha": [9, 1]}), equal_size=False, store=folder)


@pytest.mark.skipif(os.name != "posix", reason="needs kill -9")
def test_twenty_runs_killed_at_random_moments_resume(tmp_path):
    start = time.monotonic()
    expected = killable(None)
    duration, context = time.monotonic() - start, fresh_processes()
    for i, moment in enumerate(np.random.default_rng(0).uniform(0, duration, 20)):
        process = context.Process(target=killable, args=(tmp_path / str(i), started := context.Event()))
        process.start()
        assert started.wait(60)
        time.sleep(moment)
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        assert_same(killable(tmp_path / str(i)), expected)


def test_fingerprints_are_the_same_in_another_process():
    code = "from helpers import *; from soak_nb.engine.store.fingerprint import *"
    code += "; print(fingerprint([Logged({'a', 'b'}), sites()]))"
    runs = [subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent) for _ in range(2)]
    assert runs[0] == runs[1]


def test_a_matrix_counts_by_its_cells_and_a_sparse_one_stays_sparse():
    def huge(values, columns, index_type=np.int32):
        starts = np.r_[0, np.full(10**5, 2)].astype(index_type)
        return sparse.csr_array((values, np.array(columns, index_type), starts), shape=(10**5, 10**9))

    dense = np.arange(6.0).reshape(2, 3)
    equal = [(huge([1.0, 2.0], [3, 7]), huge([2.0, 1.0], [7, 3], np.int64)), (dense, np.asfortranarray(dense))]
    assert all(fingerprint(columns_of(one)) == fingerprint(columns_of(other)) for one, other in equal)
    assert list(equal[0][1].indices) == [7, 3]
    unlike = [huge([1.0, 2.0], [3, 7]), huge([1.0, 2.5], [3, 7]), huge([1.0, 2.0], [3, 8]), huge([1, 2], [3, 7])]
    unlike += [dense, dense.reshape(3, 2), dense.astype("float32"), np.where(dense == 4, 0, dense)]
    assert len({fingerprint(columns_of(matrix)) for matrix in unlike}) == len(unlike)


def test_format_1_still_opens():
    """This folder was written by release 0.1.0. Never write it again: every later release must read it."""
    folder = STORED / "format_1"
    result, expected = load(folder), pd.read_csv(folder.with_suffix(".csv"))
    assert result.complete and len(result.predictions) == result.score().n_test.sum()
    np.testing.assert_allclose(result.scores.value, expected.value)
    assert result.tuning.chosen.any() and len(result.coefficients) and len(result.transfers)
    assert "linear" in result.summary() and result.crossover_predictions is None


def test_a_later_format_is_refused(stored, tmp_path):
    stored()
    (tmp_path / "out" / "analysis.json").write_text(json.dumps({"format": 99}))
    for attempt in (stored, lambda: load(tmp_path / "out")):
        with pytest.raises(ValueError, match="format 99"):
            attempt()


def test_format_1_is_never_resumed(tmp_path):
    folder = shutil.copytree(STORED / "format_1", tmp_path / "out")
    before = contents(folder)
    with pytest.raises(ValueError, match="format 1.*Use a new folder"):
        soak(sites(), store=folder)
    assert contents(folder) == before


def test_format_2_still_opens():
    """Never write this folder again: every later release must read it."""
    result, expected = load(STORED / "format_2"), pd.read_csv(STORED / "format_2.csv")
    assert result.complete and len(result.crossover_predictions) and len(result.transfers)
    np.testing.assert_allclose(result.scores.value, expected.value)
    assert result.tuning.chosen.any() and len(result.coefficients) and "linear" in result.summary()


def test_own_metrics_are_scored_anew_for_every_learner_or_not_served(stored, tmp_path):
    class Interrupted(Logged):
        def fit(self, X, y):
            if self.log.read_text().count("\n") == 3:
                raise KeyboardInterrupt
            return super().fit(X, y)

    mean, worst = {"own": lambda y, guess: abs(y - guess).mean()}, {"own": lambda y, guess: abs(y - guess).max()}
    stored(learners=Ridge(), metrics=mean)
    stored(metrics=worst)
    ridge = load(tmp_path / "out").scores.query("learner == 'Ridge'")
    assert list(ridge.value) == list(soak(sites(), learners=Ridge(), metrics=worst).scores.value[: len(ridge)])
    with pytest.raises(KeyboardInterrupt):
        stored(learners={"Ridge": Interrupted(tmp_path / "log")}, metrics=mean)
    assert load(tmp_path / "out").scores.value.isna().all()


def every_role():
    data = sites((16, 16)).assign(
        site=["s0"] * 16 + ["s1"] * 16, w=1.0, plot=lambda d: d.index // 2, k=lambda d: d["plot"] % 2
    )
    days = pd.date_range("2020", periods=32, tz="UTC")
    data = data.assign(age=data.index * 1.5, day=days, code=pd.Series(["12", "13"] * 16, dtype=object))
    data = data.assign(grade=pd.Categorical(["lo", "hi"] * 16), count=pd.array([1, 2, 3, None] * 8, "Int64"))
    roles = {"features": ["a", "day", "code", "grade", "count"], "weight": "w", "group": "plot", "stratify": "age"}
    return data.assign(b=data.b.abs()), roles | {"folds": "k", "equal_size": False, "learners": "featureless"}


def assert_refused(data, folder, **settings):
    with pytest.raises(ValueError, match="holds a different analysis"):
        soak(data, **settings, store=folder)


def test_changing_any_one_cell_never_returns_the_stored_result(tmp_path):
    (data, roles), rng = every_role(), np.random.default_rng(0)
    data["plot"] = data.index  # so that any row may change its fold
    soak(data, **roles, store=tmp_path)
    for name in data.columns.drop("b"):
        for row in rng.choice(len(data), 4, replace=False):
            changed, values = data.copy(), data[name]
            if name == "plot":
                changed.loc[row, name] = 99
            elif values.dtype == float:
                changed.loc[row, name] = np.nextafter(values[row], np.inf)
            else:
                changed.loc[row, name] = values[values.astype(str).fillna("") != str(values[row])].dropna().iloc[0]
            assert_refused(changed, tmp_path, **roles)
    assert soak(data.assign(b=0), **roles, store=tmp_path).complete  # a column that is not used


@pytest.mark.parametrize(
    "change",
    [
        {"site": lambda d: np.roll(d.site.to_numpy().reshape(8, 4), 1, axis=0).ravel()},
        {"k": lambda d: 1 - d.k},
        {"age": lambda d: d.age.to_numpy()[::-1]},
        {"code": lambda d: d.code.map(int).astype(object)},
        {"day": lambda d: d.day.dt.tz_convert("Asia/Tokyo")},
        {"grade": lambda d: d.grade.cat.as_ordered()},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_column_with_the_same_counts_or_another_type_is_refused(tmp_path, change):
    data, roles = every_role()
    soak(data, **roles, store=tmp_path)
    assert_refused(data.assign(**change), tmp_path, **roles)


def test_changing_any_one_role_never_returns_the_stored_result(tmp_path):
    data, roles = every_role()
    data = data.assign(**{f"{name}2": data[name] for name in ("y", "site", "w", "plot", "k", "age")})
    soak(data, **roles, store=tmp_path)
    twins = {"target": "y2", "subset": "site2", "weight": "w2", "group": "plot2", "folds": "k2", "stratify": "age2"}
    others = [("features", ["a"]), ("test_subsets", "s0"), ("train_on", "same"), ("transfer", True), ("seed", 1)]
    for role, value in [*twins.items(), *others, ("weight", None), ("group", None), ("stratify", None)]:
        assert_refused(data, tmp_path, **roles | {role: value})


@pytest.mark.parametrize(
    "splitter", [lambda i: KFold(3, shuffle=True, random_state=i), lambda i: ShuffleSplit(2, random_state=i)]
)
def test_a_splitter_with_another_seed_is_refused(tmp_path, splitter):
    settings = {"features": "a", "learners": Ridge(), "store": tmp_path}
    assert_same_scores(*(nested_cv(sites(), folds=splitter(0), **settings) for _ in range(2)))
    with pytest.raises(ValueError, match="holds a different analysis"):
        nested_cv(sites(), folds=splitter(1), **settings)


def assert_same_scores(result, expected):
    assert_frame_equal(result.scores, expected.scores, check_exact=True)


def assert_refitted(folder, learner, change, data=None, **settings):
    """After `change`, the stored call and `load` both give what a call without a store gives."""
    data, settings = sites() if data is None else data, SMALL | settings
    first = soak(data, learners=learner(), store=folder, **settings)
    change()
    again, expected = (soak(data, learners=learner(), store=store, **settings) for store in (folder, None))
    assert not expected.scores.equals(first.scores)
    assert_same_scores(again, expected)
    assert_same_scores(load(folder), expected)


def ridge_after(function, **arguments):
    return make_pipeline(FunctionTransformer(function, kw_args=arguments), Ridge())


def test_a_lookup_with_a_corrected_index_is_refitted(tmp_path):
    def scaled(X, by):
        return X * by

    scale = pd.Series([1.0, 0.01], ["a", "b"])
    assert_refitted(tmp_path, lambda: ridge_after(scaled, by=scale), lambda: setattr(scale, "index", ["b", "a"]))


@pytest.mark.filterwarnings("ignore:The learner")
@pytest.mark.parametrize("home", ["project", "site-packages"])
def test_an_edited_helper_or_an_upgraded_library_is_refitted(tmp_path, monkeypatch, home):
    def prepare(X):
        from lab_tools import helper

        return helper.prepare(X)

    def install(body):
        (package / "helper.py").write_text(f"def prepare(X): return {body}")
        for name in ("lab_tools", "lab_tools.helper"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    (package := tmp_path / home / "lab_tools").mkdir(parents=True)
    (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    install("X")
    assert_refitted(tmp_path / "out", lambda: ridge_after(prepare), lambda: install("X.clip(0, 1)"))


@pytest.mark.filterwarnings("ignore:The learner")
@pytest.mark.parametrize("train_on", [["same"], ["same", "other"], ["same", "other", "all"]])
def test_a_variable_that_acts_on_one_subset_is_refitted(tmp_path, monkeypatch, train_on):
    def prepare(X):
        return X.assign(a=X.a.mask(X.here == 1, X.a * float(os.getenv("SOAK_TEST_SCALE", "1"))))

    def change():
        monkeypatch.setenv("SOAK_TEST_SCALE", "5")

    data = sites().assign(here=lambda d: 1.0 * (d.site == "s0"))
    assert_refitted(tmp_path, lambda: ridge_after(prepare), change, data, train_on=train_on)


@pytest.mark.filterwarnings("ignore:The learner")
@pytest.mark.parametrize("cv", [None, 2])
def test_a_change_to_a_candidate_that_lost_is_refitted(tmp_path, monkeypatch, cv):
    class Penalised(Ridge):
        def predict(self, X):
            return super().predict(X) + float(os.getenv("SOAK_TEST_BIAS", "9")) * (self.alpha == 1)

    def change():
        monkeypatch.setenv("SOAK_TEST_BIAS", "0")

    assert_refitted(tmp_path, lambda: Tuned(Penalised(), {"alpha": [500, 1]}, cv=cv), change, folds=3)


def test_a_learner_that_cannot_repeat_itself_is_reused_only_on_request(tmp_path):
    class Unseeded(Ridge):
        def predict(self, X):
            return np.random.default_rng().normal(size=len(X))

    settings = SMALL | {"learners": Unseeded(), "store": tmp_path}
    first = soak(sites(), **settings)
    with pytest.warns(UserWarning, match="replay=False"):
        second = soak(sites(), **settings)
    assert not second.scores.equals(first.scores)
    assert_same_scores(soak(sites(), **settings, replay=False), second)


def test_a_search_resumes_after_losing_its_inner_fits(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("soak_nb.engine.store.saving.BATCH_SECONDS", 0)
    settings = {"learners": Tuned(Logged(tmp_path / "log"), {"shrink": [0, 1]}), "folds": 3, "equal_size": False}
    first, _ = stored(**settings)
    assert stored(**settings)[1] == 2 + REPLAYED  # both candidates, and one refit
    for path in (tmp_path / "out").glob("fits/*/*/*.parquet"):
        if pd.read_parquet(path).row.isna().all():
            path.unlink()
    again, fits = stored(**settings)
    assert fits == 2 * 2 + REPLAYED
    assert_same(again, first)


def test_renaming_our_classes_changes_no_key(stored, request):
    from soak_nb.engine.learning.learners import Plain
    from soak_nb.engine.running.crossover_sample import CrossoverRows
    from soak_nb.engine.splitting.pools import Pool, RowSpec

    first, _ = stored()
    for ours in (Plain, CrossoverRows, Pool, RowSpec):
        for attribute in ("__name__", "__qualname__", "__module__"):
            request.addfinalizer(partial(setattr, ours, attribute, name := getattr(ours, attribute)))
            setattr(ours, attribute, f"{name}2")
    again, fits = stored()
    assert fits == REPLAYED
    assert_same(again, first)


@pytest.mark.parametrize("changed", ["sentence", "version"])
def test_a_built_in_learner_that_has_changed_is_refitted(tmp_path, monkeypatch, changed):
    from soak_nb.engine.running import study

    def homes():
        soak(sites(), **SMALL, learners="featureless", store=tmp_path)
        return len(list(tmp_path.glob("fits/*/*")))

    assert homes() == homes() == 1
    versions = study.versions() | {"soak_nb": "99"}
    patches = {"sentence": ("described", lambda *given: "a new rule"), "version": ("versions", lambda: versions)}
    monkeypatch.setattr(study, *patches[changed])
    assert homes() == 2


class Licensed(Ridge):
    def fit(self, X, y):
        if os.getenv("SOAK_TEST_EXPIRED") or self.alpha == 7:
            raise RuntimeError("no licence")
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore:The learner")
@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize("cause", ["parameter", "variable"])
def test_a_rerun_in_which_a_learner_fails_keeps_its_earlier_scores(tmp_path, monkeypatch, alone, cause):
    settings = SMALL | {"store": tmp_path, "metrics": {"own": lambda y, guess: abs(y - guess).max()}}
    beside = [] if alone else [Ridge()]
    first = soak(sites(), learners=[Licensed(), *beside], **settings)
    monkeypatch.setenv("SOAK_TEST_EXPIRED", "yes" * (cause == "variable"))
    with pytest.raises(ValueError, match="no licence") if alone else nullcontext():
        soak(sites(), learners=[Licensed(7 if cause == "parameter" else 1.0), *beside], **settings)
    assert_same(load(tmp_path), first)
    assert load(tmp_path).about.learners == first.about.learners


def test_a_first_run_that_fails_entirely_leaves_the_folder_free(tmp_path):
    data, settings = sites().assign(note="text"), SMALL | {"learners": Ridge(), "store": tmp_path}
    with pytest.raises(ValueError, match="Every fit failed"):
        soak(data, **settings)
    result = soak(data, **settings, features=["a", "b"])
    assert_same(load(tmp_path), result)


def test_a_users_files_in_our_folder_are_kept(stored, tmp_path):
    folder = tmp_path / "out"
    stored(**SMALL)
    for name in ("scores.csv", "scores.parquet"):
        (folder / name).write_text("mine")
    (folder / "comparisons.csv").write_bytes(b"same")  # with no receipt, but just what we would write
    stored(**SMALL)
    files = {"scores.csv": b"new", "comparisons.csv": b"same", "report.html": b"first", "figures/a.png": b"1"}
    (message,) = write_outputs(folder, files)
    assert "Kept" in message and "scores.csv" in message
    (folder / "report.html").write_bytes(b"first, and my note")
    assert len(write_outputs(folder, dict.fromkeys(files, b"later"))) == 2
    assert (folder / "figures" / "a.png").read_bytes() == b"later"
    found = [(folder / name).read_text() for name in ("scores.csv", "scores.parquet", "comparisons.csv", "report.html")]
    assert found == ["mine", "mine", "later", "first, and my note"]
    (folder / "analysis.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="already has 'analysis.json'"):
        stored(**SMALL)


def test_a_report_replaces_only_a_report_and_survives_a_full_disk(tmp_path, monkeypatch):
    def full(path, content, **options):
        with open(path, "w") as file:
            file.write("stub")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("soak_nb.result.Result._gallery", lambda *args, **options: Mock(pictures=list))
    result, file = soak(sites(), **SMALL, learners=Ridge()), tmp_path / "report.html"
    result.report(file).chmod(0o600)
    mode, good = file.stat().st_mode, result.report(file).read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(Path, "write_bytes", full)
        patch.setattr(Path, "write_text", full)
        result.report(file)
    assert contents(tmp_path) == {file: good} and file.stat().st_mode == mode
    file.write_text("my own page")
    with pytest.raises(ValueError, match="not one of our reports"):
        result.report(file)
    assert file.read_text() == "my own page"


def test_decision_values_of_three_classes_are_stored_whole(tmp_path):
    settings = SMALL | {"learners": RidgeClassifier(), "metrics": hinge_loss, "store": tmp_path}
    first, again = (soak(sites(classes=3), **settings).scores.query("learner != 'featureless'") for _ in range(2))
    assert first.value.notna().all()
    assert_frame_equal(again, first)
    assert len(list(tmp_path.glob("fits/*/*"))) == 2  # the replay agreed


@pytest.mark.filterwarnings("ignore:The learner")
def test_a_candidate_that_diverges_hides_no_change_in_the_others(tmp_path, monkeypatch):
    class Diverging(Ridge):
        def predict(self, X):
            return super().predict(X) + {1: float(os.getenv("SOAK_TEST_BIAS", "9")), 7: 1e15, 500: 0}[self.alpha]

    settings = SMALL | {"learners": Tuned(Diverging(), {"alpha": [500, 1, 7]}), "folds": 3}
    soak(sites(), **settings, store=tmp_path)
    monkeypatch.setenv("SOAK_TEST_BIAS", "8")
    assert_same(soak(sites(), **settings, store=tmp_path), soak(sites(), **settings))
