"""One path of the linear learner against one of glmnet: CPU time on one core, and the objective at every penalty.

    python tests/benchmarks/glmnet_path.py [NAME ...]

Needs `Rscript` on PATH, with glmnet. Each side is timed on its own default path, as the best of three runs.
Objectives are compared at our penalties, as far down as glmnet converges. Exits with 1 if ours is ever above glmnet's
by more than 1e-5 relative.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.datasets import load_diabetes, load_digits
from threadpoolctl import threadpool_limits
from workloads import NOT_FEATURES, SHARED

from soak_nb.engine.lasso.path import stretches
from soak_nb.engine.lasso.standard import from_rows

HERE = Path(__file__).resolve().parent


def workloads():
    """Name, features, target and weights. A target of whole numbers is a class."""
    rng = np.random.default_rng(0)
    if not SHARED.is_dir():
        print(f"Skipping the paper's data sets: {SHARED} is absent.")
    for name in ["canada_fires", "spam", "aztrees", "vowel"] if SHARED.is_dir() else []:
        frame = pd.read_csv(SHARED / f"{name}.csv")
        X, y = frame.drop(columns=NOT_FEATURES, errors="ignore"), pd.factorize(frame.y)[0]
        yield name, X, y, np.ones(len(y))
        yield f"{name}, weighted", X, y, rng.exponential(size=len(y))
    yield "digits", *load_digits(return_X_y=True), np.ones(1797)
    yield "diabetes, weighted", *load_diabetes(return_X_y=True), rng.exponential(size=442)
    for n, p in [(500, 5000), (5000, 500)]:
        X = rng.normal(size=(n, p))
        signal = X[:, :20] @ rng.normal(size=20)
        yield f"{n} x {p}, regression", X, signal + 2 * rng.normal(size=n), np.ones(n)
        yield f"{n} x {p}, binary", X, 1 * (signal + 2 * rng.logistic(size=n) > 0), np.ones(n)


def objective(scores, size, y, w, penalties):
    """From scores as penalties by classes by rows, and the absolute sum of the standardised coefficients."""
    if y.dtype.kind == "f":
        loss = (scores[:, 0] - y) ** 2 / 2
    else:
        loss = logsumexp(scores, axis=1) - scores[:, y, np.arange(len(y))]
    return loss @ w / w.sum() + penalties * size


def glmnet(X, y, w, penalties):
    """Seconds for its default path, the length of that path, and its objective at `penalties`."""
    family = "gaussian" if y.dtype.kind == "f" else "binomial" if y.max() == 1 else "multinomial"
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"x": X, "y": y, "w": w, "penalties": penalties}.items():
            values.astype(float).tofile(Path(folder, name))
        command = ["Rscript", HERE / "glmnet_path.R", folder, family, str(len(y))]
        seconds, length, scores = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
        coef = np.fromfile(Path(folder, "coef")).reshape(int(scores), -1, X.shape[1] + 1).transpose(1, 0, 2)
    if family == "binomial":
        coef = np.insert(coef, 0, 0, axis=1)
    scale = np.sqrt(np.average((X - np.average(X, axis=0, weights=w)) ** 2, axis=0, weights=w))
    size = (np.abs(coef[..., 1:]) @ scale).sum(axis=1)
    return (
        float(seconds),
        int(length),
        objective(coef[..., :1] + coef[..., 1:] @ X.T, size, y, w, penalties[: len(coef)]),
    )


def compare(X, y, w):
    X, rows, times = np.array(X, float, order="C"), np.arange(len(y)), []
    for _ in range(3):
        start = time.process_time()
        (path,) = stretches(from_rows(X, rows, y, w), pause=False)
        times.append(time.process_time() - start)
    ours = objective(path.scores(X, rows), np.abs(path.coef).sum(axis=(1, 2)), y, w, path.penalties)
    seconds, length, theirs = glmnet(X, y, w, path.penalties)
    excess = ours[: len(theirs)] / theirs - 1
    return {
        "ms": round(1000 * min(times), 1),
        "glmnet ms": round(1000 * seconds),
        "speed-up": round(seconds / min(times), 1),
        "penalties": len(ours),
        "glmnet penalties": length,
        "worst excess": excess.max(),
        "best excess": excess.min(),
    }


if __name__ == "__main__":
    with threadpool_limits(1):
        wanted = tuple(sys.argv[1:]) or ""
        found = {name: compare(*data) for name, *data in workloads() if name.startswith(wanted)}
    table = pd.DataFrame.from_dict(found, orient="index")
    print(table.to_string(formatters=dict.fromkeys(["worst excess", "best excess"], "{:.1e}".format)))
    sys.exit(int(table["worst excess"].max() > 1e-5))
