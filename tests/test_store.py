import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from helpers import Logged, fits_in, fresh_processes, sites, soak
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from soak_nb import Tuned, load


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
    result, again = soak(data, **settings, learners=["linear", LogisticRegression()], store=tmp_path), load(tmp_path)
    assert_same(again, result)
    assert_frame_equal(again.compare("auc"), result.compare("auc"))
    assert_frame_equal(again.compare(), result.compare())
    assert again.complete and {p.suffix for p in contents(tmp_path)} == {".json", ".parquet"}


def test_an_equal_frame_built_another_way_is_reused(stored):
    first, fits = stored()
    rebuilt = pd.DataFrame({name: list(values) for name, values in sites().items()}, index=range(5, 185))
    again, refits = stored(rebuilt.astype({"site": object}), n_jobs=2)
    assert fits > 0 and refits == 0
    assert_same(again, first)


def test_adding_a_learner_or_a_metric_reuses_what_exists(stored, tmp_path):
    stored()
    result, fits = stored(learners=[Logged(tmp_path / "log"), Ridge()], metrics=["mae", "rmse"])
    assert fits == 0 and len(set(result.scores.learner)) == 3
    stored(learners="tree")
    assert set(load(tmp_path / "out").scores.learner) == {"Logged", "Ridge", "tree", "featureless"}


def test_edited_code_or_parameters_are_never_reused(stored, tmp_path):
    def learner(body, shrink=0.0):
        exec(f"def prepare(X): return {body}", scope := {"__name__": "__main__"})
        return make_pipeline(FunctionTransformer(scope["prepare"]), Logged(tmp_path / "log", shrink))

    first, fits = stored(learners=learner("X"))
    for edited in (learner("2 * X"), learner("X", 0.5)):
        result, refits = stored(learners=edited)
        assert refits == fits and not result.scores.equals(first.scores)
        assert_same(load(tmp_path / "out"), result)
    assert stored(learners=learner("X"))[1] == 0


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
    assert refits == fits - 9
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


def test_format_1_still_opens():
    """This folder was written by release 0.1.0. Never write it again: every later release must read it."""
    folder = Path(__file__).parent / "stored" / "format_1"
    result, expected = load(folder), pd.read_csv(folder.with_suffix(".csv"))
    assert result.complete and len(result.predictions) == result.score().n_test.sum()
    np.testing.assert_allclose(result.scores.value, expected.value)
    assert result.tuning.chosen.any() and len(result.coefficients) and len(result.transfers)
    assert "linear" in result.summary()


def test_a_later_format_is_refused(stored, tmp_path):
    stored()
    (tmp_path / "out" / "analysis.json").write_text(json.dumps({"format": 99}))
    for attempt in (stored, lambda: load(tmp_path / "out")):
        with pytest.raises(ValueError, match="format 99"):
            attempt()


def test_scores_of_an_edited_metric_are_never_reused(stored, tmp_path):
    stored(learners=Ridge(), metrics={"own": lambda y, guess: abs(y - guess).mean()})
    stored(metrics={"own": lambda y, guess: abs(y - guess).max()})
    assert set(load(tmp_path / "out").scores.dropna().learner) == {"Logged", "featureless"}
