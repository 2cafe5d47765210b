"""Work that grows fast, beside release 0.1.0 or beside pandas."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from timing import timed

from soak_nb import read_table

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FIRST_RELEASE = "edc62a4"
LEAST_WAIT, TIMES_OURS = 120, 8  # 0.1.0 is stopped after so many seconds, or so many times ours if that is longer

BESIDE_FIRST_RELEASE = {
    "`boosting`, 333 penguins, defaults": ("penguins", 0),
    "`boosting`, 2,000 rows": ("boosting", 2000),
    "`boosting`, 20,000 rows": ("boosting", 20_000),
    "`boosting`, 20,000 rows, two classes": ("boosting_classes", 20_000),
    "`neighbors`, 5,000 rows": ("neighbors", 5000),
    "`neighbors`, 50,000 rows": ("neighbors", 50_000),
    "100 categories, 20,000 rows": ("categories", 100),
    "1,000 categories": ("categories", 1000),
    "10,000 categories": ("categories", 10_000),
    "10 classes, 3,000 rows, two subsets": ("classes", 10),
    "100 classes": ("classes", 100),
    "leave-one-out, 300 rows": ("leave_one_out", 300),
    "`check`, 100 subsets of 100 rows": ("check", 100),
    "`check`, 300 subsets": ("check", 300),
    "`check`, 1,000 subsets": ("check", 1000),
    "54 subsets, 18,000 x 20, defaults": ("sites", 1),
    "54 subsets, 18,000 diamonds, defaults": ("diamond_sites", 1),
}


@contextmanager
def first_release():
    """A folder with the package as 0.1.0 had it."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "soak_nb"], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        yield folder


def case(*arguments, package=ROOT, wait=None):
    """What cases.py finds; None if it is not done after `wait` seconds."""
    line, environment = [sys.executable, HERE / "cases.py", *map(str, arguments)], {"PYTHONPATH": str(package)}
    try:
        return json.loads(subprocess.check_output(line, env=os.environ | environment, timeout=wait))
    except subprocess.TimeoutExpired:
        return None


def _error(found):
    return f"{found['error']:.4g}" if found and "error" in found else ""


def cliffs():
    with first_release() as old_package:
        for work, arguments in BESIDE_FIRST_RELEASE.items():
            new = case(*arguments)
            wait = max(LEAST_WAIT, TIMES_OURS * new["seconds"])
            old = case(*arguments, package=old_package, wait=wait)
            before, gain = (
                ("stopped", "") if not old else (f"{old['seconds']:.3g}", f"{old['seconds'] / new['seconds']:.1f}x")
            )
            yield work, before, f"{new['seconds']:.3g}", gain, _error(old), _error(new)


def _demo(package, cache, out):
    """Seconds until the answer begins to be printed, and until the command ends."""
    line = [sys.executable, "-u", "-c", "from soak_nb.engine.cli import main; main()", "demo", "--out", out]
    environment = os.environ | {"PYTHONPATH": str(package), "NUMBA_CACHE_DIR": cache}
    start = time.perf_counter()
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, text=True, cwd=cache) as process:
        _question, answer, *_ = (time.perf_counter() - start for text in process.stdout if text.strip())
    return np.array([answer, time.perf_counter() - start])


def demo():
    with first_release() as old_package:
        for name, package in {"0.1.0": old_package, "now": ROOT}.items():
            with tempfile.TemporaryDirectory() as cache:
                first, *later = (_demo(package, cache, f"out{i}") for i in range(6))
            yield name, *(f"{seconds:.1f}" for seconds in [*first, *np.median(later, axis=0)])


def wide_files():
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 20_000))).add_prefix("gene")
    short = numbers.round(3)
    with tempfile.TemporaryDirectory() as folder:
        for work, table, dialect in [
            ("three decimals", short, {}),
            ("every digit", numbers, {}),
            ("counts", (20 * numbers.abs()).astype(int), {}),
            ("gaps", short.mask(numbers > 1.8), {}),
            ("tabs", short, {"sep": "\t"}),
            ("semicolons and decimal commas", short, {"sep": ";", "decimal": ","}),
        ]:
            table.to_csv(file := Path(folder, "wide.csv"), index=False, **dialect)
            theirs = min(timed(lambda: pd.read_csv(file, **dialect))[0] for _ in range(3))  # noqa: B023
            own = min(timed(lambda: read_table(file))[0] for _ in range(3))  # noqa: B023
            pd.testing.assert_frame_equal(read_table(file), table)
            yield work, f"{theirs:.2f}", f"{own:.2f}", f"{own / theirs:.1f}"
