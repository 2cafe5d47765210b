"""How often the intervals of a multi-site study cover: scores, overall differences, new subsets and calibration.

    cd tests; python -m benchmarks.study_coverage [--only PATTERN] [--studies 200]

Prints a Markdown table for each kind of interval. Every study goes through `soak`, so its subsets share train rows.
The truth is how the fitted models do on new rows.
"""

import argparse
import re
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.tree import DecisionTreeRegressor

import soak_nb
from benchmarks.calibration import print_head, print_row
from benchmarks.populations import Design
from soak_nb.metrics import Outcomes
from soak_nb.topics.across_subsets import new_subset_of, overall_of
from soak_nb.topics.calibration import calibration_of
from soak_nb.topics.estimates import estimates_of

KINDS = 40  # of subset, in a population whose subsets differ
ROWS_OF_A_KIND = 3000  # that stand for all its new rows
JUDGED = 3  # subsets of each study whose own intervals are judged


def newton(X, y, penalty=0.0, offset=0.0):
    """The coefficients of a logistic regression."""
    b = np.zeros(X.shape[1])
    for _ in range(30):
        p = expit(offset + X @ b)
        step = np.linalg.solve((X.T * p * (1 - p)) @ X + penalty * np.eye(len(b)), X.T @ (y - p) - penalty * b)
        b += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-4:
            break
    return b


class Linear(BaseEstimator):
    """Ridge on standardized features, without scikit-learn's checks, which would take most of the time."""

    def fit(self, X, y, sample_weight=None):
        X = np.asarray(X, float)
        self.mean_, self.scale_ = X.mean(axis=0), X.std(axis=0) + 1e-9
        self.solve(self.columns(X), np.asarray(y))
        return self

    def columns(self, X):
        return np.column_stack([np.ones(len(X)), (np.asarray(X, float) - self.mean_) / self.scale_])


class Line(RegressorMixin, Linear):
    def solve(self, X, y):
        self.b_ = np.linalg.solve(X.T @ X + np.diag(np.arange(X.shape[1]) > 0), X.T @ y)

    def predict(self, X):
        return self.columns(X) @ self.b_


class Logistic(ClassifierMixin, Linear):
    def solve(self, X, y):
        self.classes_ = np.unique(y)
        self.b_ = newton(X, y == self.classes_[-1], penalty=1.0)

    def predict_proba(self, X):
        p = expit(self.columns(X) @ self.b_)
        return np.column_stack([1 - p, p])

    def predict(self, X):
        return self.classes_[1 * (self.predict_proba(X)[:, 1] > 0.5)]


def mean_huber(observed, predicted):
    """An own metric."""
    size = np.abs(observed - predicted)
    return np.mean(np.where(size < 1, size**2, 2 * size - 1))


class Setting(NamedTuple):
    design: Design
    metrics: tuple
    spread: float = 0  # the standard deviation, over subsets, of the first slope and of the log of the noise
    folds: int = 3
    tree: bool = False
    equal_size: bool = False

    def __str__(self):
        sizes, text = self.design.sizes, str(self.design)
        if len(set(sizes)) > 3:
            text = text.replace(" + ".join(map(str, sizes)), f"{len(sizes)} x {min(sizes)} to {max(sizes)}")
        return (
            "tree, " * self.tree + text + f", subsets vary by {self.spread}" * bool(self.spread) + f", K={self.folds}"
        )

    @property
    def classifies(self):
        return bool(self.design.positive) or self.design.source in ("tumours", "digits above 4")

    def kind(self, number, size):
        """The design of one subset. The kinds lie at even quantiles of a normal distribution."""
        z = ndtri((np.array([number, number * 17 % KINDS]) + 0.5) / KINDS) * self.spread
        return self.design._replace(sizes=(size,), shift=z[0], noisier=np.exp(z[1]))

    def study(self, rng):
        """A frame, its roles, and the kind of each subset."""
        if not self.spread:
            return *self.design.study(rng), np.zeros(len(self.design.sizes), int)
        kinds = rng.integers(KINDS, size=len(self.design.sizes))
        frames, roles = zip(*(self.kind(kind, size).study(rng) for kind, size in zip(kinds, self.design.sizes)))
        frame = pd.concat([frame.assign(subset=i) for i, frame in enumerate(frames)], ignore_index=True)
        return (
            frame.assign(group=frame.group + len(frame) * frame.subset) if self.design.group else frame,
            roles[0],
            kinds,
        )

    def run(self, frame, roles, seed):
        learner = Logistic() if self.classifies else DecisionTreeRegressor(min_samples_leaf=5) if self.tree else Line()
        return soak_nb.soak(
            frame.select_dtypes("number"),
            **roles,
            learners={"model": learner},
            metrics=[mean_huber if name == "mean_huber" else name for name in self.metrics],
            train_on=["same", "other"],
            equal_size=self.equal_size,
            folds=self.folds,
            seed=seed,
            keep=True,
            n_jobs=1,
            progress=False,
        )


DISTRICTS = tuple(np.geomspace(20, 120, 41).round().astype(int).tolist())
SETTINGS = [
    Setting(Design((30,) * 4), ("rmse", "r2", "mean_huber"), folds=5, equal_size=True),
    Setting(Design((100,) * 3, signal=0), ("r2",)),
    Setting(Design((100,) * 3), ("rmse",), tree=True),
    Setting(Design((40,) * 12, noise="skewed"), ("rmse", "mae"), spread=0.3),
    Setting(Design((300,) * 4, weights=True), ("rmse",), spread=0.3),
    Setting(Design((10,) * 4, group=10), ("rmse",), spread=0.3),
    Setting(Design((8,) * 3, group=15, spanning=True), ("rmse",), equal_size=True),
    Setting(Design((100,) * 3, positive=0.3), ("error_rate", "auc", "log_loss", "f1", "average_precision")),
    Setting(Design((100,) * 8, positive=0.05), ("auc", "sensitivity"), spread=0.3),
    Setting(Design((15,) * 3, positive=0.2, group=10), ("auc", "brier")),
    Setting(Design(DISTRICTS, positive=0.35), ("auc",), spread=0.3),
    Setting(Design((60,) * 3, "tumours"), ("auc", "error_rate")),
    Setting(Design((60,) * 3, "log diamond prices"), ("rmse",)),
    Setting(Design((100,) * 3, "Texas sales volumes"), ("rmse", "mae")),
]


class Population(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray

    def outcomes(self, models):
        """What each model predicts for all the rows."""
        if not hasattr(models[0], "classes_"):
            return [Outcomes(self.y, model.predict(self.X)) for model in models]
        probas = [model.predict_proba(self.X) for model in models]
        return [Outcomes(self.y, 1 * (p[:, 1] > 0.5), p, classes=pd.Index([0, 1])) for p in probas]


def population_of(design, rng, rows=None):
    frame = design.population(rng).select_dtypes("number")[:rows]
    return Population(frame.drop(columns="y"), frame.y.to_numpy())


@cache
def kinds_of(setting):
    rng = np.random.default_rng(0)
    return [population_of(setting.kind(number, 1), rng, ROWS_OF_A_KIND) for number in range(KINDS)]


def together(each):
    """The outcomes of several models as those of one."""
    observed, predicted, probas, *_ = zip(*each)
    proba = None if probas[0] is None else np.concatenate(probas)
    return Outcomes(np.concatenate(observed), np.concatenate(predicted), proba, classes=each[0].classes)


def true_score(metric, each):
    return np.mean([metric.function(o) for o in each]) if metric.name == "auc" else metric.function(together(each))


def true_line(each):
    o = together(each)
    if o.classes is None:
        return {"intercept": np.mean(o.observed - o.predicted), "slope": np.polyfit(o.predicted, o.observed, 1)[0]}
    x = logit(o.proba[:, 1].clip(1e-15, 1 - 1e-15))
    ones = np.ones((len(x), 1))
    return {"intercept": newton(ones, o.observed, offset=x)[0], "slope": newton(np.c_[ones, x], o.observed)[1]}


def covers(low, high, truth, note=""):
    """NaN where the interval is missing or is marked as untrustworthy."""
    return np.nan if note or np.isnan(low) else float(np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9)))


def judge_new_subset(result, metric, new_rows):
    found = new_subset_of(result.predictions.query("learner == 'model'"), metric=metric).iloc[0]
    scores = np.array([true_score(metric, each) for each in new_rows])
    if found.scale == "logit":
        typical = expit(logit(scores.clip(1e-9, 1 - 1e-9)).mean())
    else:
        typical = metric.perfect + np.sign(scores[0] - metric.perfect) * np.exp(
            np.log(abs(scores - metric.perfect)).mean()
        )
    yield "mean", covers(found.low, found.high, typical, found.note)
    yield "prediction", covers(found.new_low, found.new_high, scores, found.note)


def judge_overall(result, metric, outcomes, alike):
    scores = result.scores.query("learner == 'model' and metric == @metric.name")
    wide = scores.pivot(index=["sizing", "test_subset", "fold"], columns="train_on", values="value").dropna()
    for row in overall_of(scores, result.predictions, result.crossover_predictions, metric=metric).itertuples():
        counted = wide.loc[row.sizing].index
        gaps = [
            metric.function(outcomes[subset, "other", row.sizing][fold])
            - metric.function(outcomes[subset, "same", row.sizing][fold])
            for subset, fold in counted
        ]
        truth = pd.Series(gaps, counted).groupby("test_subset").mean().mean()
        yield row.sizing, covers(row.low, row.high, truth, row.note.replace("may be luck", ""))
        if row.sizing == "equal" and alike:
            yield "blamed", float(row.verdict in ("better", "worse"))


def read_study(setting, seed):
    """For each interval of one study: the metric, the kind of interval, and whether it covers."""
    rng = np.random.default_rng([zlib.crc32(str(setting).encode()), seed])
    frame, roles, kinds = setting.study(rng)
    result = setting.run(frame, roles, seed)
    populations = kinds_of(setting) if setting.spread else [population_of(setting.design, rng)]
    models, outcomes = result.models.query("learner == 'model'"), {}
    for key, fitted in models.groupby(["test_subset", "train_on", "sizing"]):
        outcomes[key] = dict(zip(fitted.fold, populations[kinds[key[0]]].outcomes(list(fitted.model))))
    others = list(models.query("train_on == 'other' and sizing == 'full'").model)
    new_rows = [
        rows.outcomes([others[i % len(others)]] if setting.spread else others) for i, rows in enumerate(populations)
    ]
    judged = np.linspace(0, len(kinds) - 1, JUDGED).round().astype(int).tolist()
    some = result.predictions.query(f"learner == 'model' and sizing == 'full' and test_subset in {judged}")
    for metric in result.metrics:
        for row in estimates_of(some, metric=metric).itertuples():
            truth = true_score(metric, list(outcomes[row.test_subset, row.train_on, "full"].values()))
            yield metric.name, row.train_on, covers(row.low, row.high, truth, row.note)
        for kind, covered in judge_overall(result, metric, outcomes, alike=not setting.spread):
            yield metric.name, kind, covered
        for kind, covered in judge_new_subset(result, metric, new_rows):
            yield metric.name, kind, covered
    for _, row in calibration_of(some).iterrows():
        for name, truth in true_line(list(outcomes[row.test_subset, row.train_on, "full"].values())).items():
            yield row.train_on, name, covers(row[f"{name}_low"], row[f"{name}_high"], truth)


# The title of each table, what its rows are, and the heading of each kind of interval.
TABLES = [
    ("Scores", "Metric", {"same": "Covers: same", "other": "Covers: other"}),
    ("Overall differences", "Metric", {"full": "Covers: full", "equal": "Covers: equal", "blamed": "Blamed"}),
    ("A new subset", "Metric", {"mean": "Covers: mean", "prediction": "Covers: new subset"}),
    ("Calibration", "Train set", {"intercept": "Covers: intercept", "slope": "Covers: slope"}),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the settings whose description matches this pattern")
    parser.add_argument("--studies", type=int, default=200, help="simulated studies for each setting")
    args = parser.parse_args()
    found = pd.DataFrame(
        [
            (str(setting), *outcome)
            for setting in SETTINGS
            if re.search(args.only, str(setting))
            for seed in range(args.studies)
            for outcome in read_study(setting, seed)
        ],
        columns=["setting", "row", "kind", "covered"],
    )
    for title, rows, kinds in TABLES:
        print(f"\n### {title}\n")
        print_head(["Setting", rows], [*kinds.values(), "Withheld"])
        for labels, part in found[found.kind.isin(kinds)].groupby(["setting", "row"], sort=False):
            shares = part.groupby("kind").covered.mean().reindex(kinds)
            print_row(labels, [*shares, part.covered[part.kind != "blamed"].isna().mean()])


if __name__ == "__main__":
    main()
