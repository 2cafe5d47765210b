"""The seconds that other tools take, on one core, for the splits of one of our analyses."""

import subprocess
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit
from timing import timed

from soak_nb import soak_splits


class Workload:
    """A frame with the columns `y` and `site`, and the paper's design on it."""

    def __init__(self, data, task):
        self.data, self.task, self.X = data, task, data.drop(columns=["y", "site"])
        self.splits = soak_splits(data, subset="site", target="y", task=task, equal_size=False)
        self.fold = self.splits.source.cells.fold.codes
        self.first = np.flatnonzero(self.splits.table.fold == 1)  # every train set of every subset, for one fold of ten


def cv_glmnet(work):
    """Ten times the time for the first fold, with our inner folds."""
    y = work.data.y.to_numpy() if work.task == "regression" else pd.factorize(work.data.y)[0]
    family = "gaussian" if work.task == "regression" else "binomial" if y.max() == 1 else "multinomial"
    arrays = {"x": work.X.to_numpy(), "y": y, "fold": work.fold}
    for n, i in enumerate(work.first, 1):
        arrays[f"train{n}"], arrays[f"test{n}"] = (rows + 1 for rows in work.splits[i])
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            values.astype(float).tofile(Path(folder, name))
        script = Path(__file__).with_name("cv_glmnet.R")
        return 10 * float(
            subprocess.check_output(["Rscript", script, folder, family, str(len(y)), str(len(work.first))])
        )


def nested_search(work, search):
    """Ten times the time for the first fold of an estimator with `cv`, with our inner folds; and its predictions."""
    X, y = work.X.to_numpy(float), work.data.y.to_numpy()

    def one(train, test):
        return clone(search).set_params(cv=PredefinedSplit(work.fold[train])).fit(X[train], y[train]).predict(X[test])

    seconds, predicted = timed(lambda: [one(*work.splits[i]) for i in work.first])
    return 10 * seconds, np.concatenate(predicted)


def soakpy_linear(work):
    """All ten folds. It makes its own, and has its own linear model."""
    import soakpy

    analysis = soakpy.SOAK(df=work.data, subset_col="site", target_col="y")
    with redirect_stdout(None):
        return timed(lambda: analysis.analyze(model_list=["featureless", "linear"], n_splits=10, n_random_seeds=0))[0]
