"""Populations whose truth is known, from which the calibration benchmarks draw studies."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.datasets import load_breast_cancer, load_digits

POPULATION_ROWS = 10_000  # that stand for all new rows of a subset
SLOPES = [0.8, -0.6, 0.4, 0.2, 0]
SHARED_IN_A_GROUP = 0.7  # of the variance of the features and of the noise


def diamonds(log):
    from plotnine.data import diamonds

    kept = diamonds.sample(POPULATION_ROWS, random_state=0)
    scale = np.log if log else np.asarray
    return kept[["cut", "color", "clarity", "depth", "table"]].assign(size=scale(kept.carat), y=scale(kept.price) * 1.0)


def texas():
    from plotnine.data import txhousing

    return txhousing[["listings", "inventory", "median", "date", "volume"]].dropna().rename(columns={"volume": "y"})


def counties():
    from plotnine.data import midwest

    features = ["area", "percwhite", "percasian", "percollege", "percprof", "percbelowpoverty", "inmetro"]
    return midwest[features].assign(y=midwest.poptotal * 1.0)


REAL: dict[str, Callable[[], pd.DataFrame]] = {
    "log diamond prices": lambda: diamonds(log=True),
    "diamond prices": lambda: diamonds(log=False),
    "Texas sales volumes": texas,
    "county populations": counties,
    "tumours": lambda: load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"}),
    "digits above 4": lambda: (digits := load_digits(as_frame=True)).data.assign(y=1 * (digits.target > 4)),
}
NOISE = {
    "normal": lambda z: z,
    "skewed": lambda z: np.exp(0.7 * z),
    "heavy": lambda z: np.exp(1.5 * z) / 2,
}


@cache
def real_rows(name):
    return REAL[name]().reset_index(drop=True)


class Design(NamedTuple):
    """How a study is drawn. Only the first subset can differ from the rest."""

    sizes: tuple  # of the subsets, in rows or groups
    source: str = ""  # one of REAL, whose rows are drawn with replacement; by default a simulation
    noise: str = "normal"
    signal: float = 1  # scales the part of the target that the features explain
    positive: float = 0  # the share of the second class; 0 for regression
    group: int = 0  # rows in a group
    giant: bool = False  # whether one group holds half of the first subset
    spanning: bool = False  # whether rows join subsets at random, whatever their group
    weights: bool = False
    noisier: float = 1  # scales the first subset's noise
    shift: float = 0  # added to the first subset's first slope; for real rows, the share added to its target

    def __str__(self):
        equal = len(set(self.sizes)) == 1
        sizes = f"{len(self.sizes)} x {self.sizes[0]}" if equal else " + ".join(map(str, self.sizes))
        facts = {
            f"{sizes} " + (f"groups of {self.group}" if self.group else "rows"): True,
            self.source: self.source,
            f"{self.noise} noise": self.noise != "normal",
            "weak signal" if self.signal else "no signal": self.signal < 1,
            f"{self.positive:.0%} positive": self.positive,
            "one giant group": self.giant,
            "groups span subsets": self.spanning,
            "weights": self.weights,
            f"one subset {self.noisier:g} times as noisy": self.noisier != 1,
            f"shift {self.shift:g}": self.shift,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)

    def _rows(self, first, group, rng, even_noise=False):
        """Features and target, where `first` marks the rows of the first subset."""
        if self.source:
            rows = real_rows(self.source).sample(len(first), replace=True, random_state=rng, ignore_index=True)
            return rows.assign(y=rows.y * (1 + self.shift * first)) if self.shift else rows
        z = rng.normal(size=(len(first), 7))
        z = (1 - SHARED_IN_A_GROUP) ** 0.5 * z + SHARED_IN_A_GROUP**0.5 * rng.normal(size=(group.max() + 1, 7))[group]
        if even_noise:  # quantiles, so that a population's tail is the same every time
            z[:, 6] = rng.permutation(ndtri((np.arange(len(z)) + 0.5) / len(z)))
        X = 0.9 * z[:, :5] + 0.45 * z[:, [5]]
        y = self.signal * (X @ SLOPES + 0.4 * X[:, 1] * X[:, 2]) + self.shift * first * X[:, 0]
        y += NOISE[self.noise](z[:, 6]) * np.where(first, self.noisier, 1)
        return pd.DataFrame(X).add_prefix("x").assign(y=1 * (y > threshold(self)) if self.positive else y)

    def study(self, rng):
        """A frame, and the arguments of `soak` that name its roles."""
        rows_in_unit = np.full(sum(self.sizes), self.group or 1)
        rows_in_unit[0] *= self.sizes[0] - 1 if self.giant else 1
        group = np.repeat(np.arange(len(rows_in_unit)), rows_in_unit)
        subset = np.repeat(np.arange(len(self.sizes)), self.sizes)[group]
        subset = rng.permutation(subset) if self.spanning else subset
        roles = {"subset": subset}
        if self.group:
            roles["group"] = group
        if self.weights:
            roles["weight"] = np.exp(rng.normal(size=len(group)))
        return self._rows(subset == 0, group, rng).assign(**roles), {"target": "y"} | {role: role for role in roles}

    def population(self, rng):
        """New rows of the first subset. Weights are independent of the rest, so they leave the truth unchanged."""
        if self.source:
            rows = real_rows(self.source)
            return rows.assign(y=rows.y * (1 + self.shift)) if self.shift else rows
        return self._rows(np.ones(POPULATION_ROWS, bool), np.arange(POPULATION_ROWS), rng, even_noise=True)


@cache
def threshold(design):
    """The value of the simulated target above which a row is positive."""
    plain = Design((1,), noise=design.noise, signal=design.signal).population(np.random.default_rng(0))
    return plain.y.quantile(1 - design.positive)
