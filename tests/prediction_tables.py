"""Simulated tables of predictions and scores, for testing the statistics without fitting."""

import numpy as np
import pandas as pd

from soak_nb import compare
from soak_nb.metrics import METRICS, from_frame

SPLIT = ["learner", "test_subset", "train_on", "sizing", "draw", "fold"]


def predictions_of(noise, n=200, folds=5, seed=0, classes=0, learner="m", subset="a"):
    """Predictions of a standard normal signal, each train set's blurred by its own amount of `noise`."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n, max(classes, 1)))
    observed, tables = signal + rng.normal(size=signal.shape), []
    for train_on, sd in noise.items():
        guess = signal + sd * rng.normal(size=signal.shape)
        keys = {"learner": learner, "test_subset": subset, "train_on": train_on, "sizing": "full", "draw": 1}
        table = pd.DataFrame({**keys, "fold": np.arange(n) * folds // n + 1, "row": np.arange(n)})
        if classes:
            odds = np.exp(1.3 * guess)
            table["observed"] = pd.Categorical(observed.argmax(1), range(classes))
            table["predicted"] = pd.Categorical(guess.argmax(1), range(classes))
            table[[f"proba_{c}" for c in range(classes)]] = odds / odds.sum(1, keepdims=True)
        else:
            table["observed"], table["predicted"] = observed[:, 0], guess[:, 0]
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def scores_of(predictions, metric="mse", n_train=None):
    metric = METRICS.get(metric, metric)
    rows = [(*key, len(p), metric.score(from_frame(p))[0]) for key, p in predictions.groupby(SPLIT, sort=False)]
    scores = pd.DataFrame(rows, columns=[*SPLIT, "n_test", "value"]).assign(metric=metric.name)
    return scores if n_train is None else scores.assign(n_train=n_train)


def compared(predictions, metric="mse", **options):
    return compare(scores_of(predictions, metric), predictions, metric=metric, **options)


def plain(same, other, **columns):
    on = ["same"] * len(same) + ["other"] * len(other)
    fold = [*range(len(same)), *range(len(other))]
    return pd.DataFrame({"test_subset": "a", "train_on": on, "fold": fold, "value": [*same, *other], **columns})
