"""How often the answers blame a subset falsely, how often the intervals cover, and how often real shifts are found.

    cd tests; python -m benchmarks.calibration [--only PATTERN] [--studies N] [--more 500] [--power]

Prints a Markdown table. Every study goes through `soak`, and is read as a user would read it. `--power` uses nothing
that release 0.1.0 lacks, so it can be run there on the same studies.
"""

import argparse
import re
import warnings
import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import soak_nb
from benchmarks.populations import Design

MOST_BLAMED, LEAST_COVERED, MOST_FALSELY_SIMILAR = 0.05, 0.93, 0.05


def root_mean_huber(observed, predicted):
    """An own metric: neither built in, nor a mean of rows."""
    size = np.abs(observed - predicted)
    return np.sqrt(np.mean(np.where(size < 1, size**2, 2 * size - 1)))


def auc(observed, probability):
    positives = observed.sum()
    return (rankdata(probability) @ observed - positives * (positives + 1) / 2) / (positives * (1 - observed).sum())


def f1(observed, probability):
    return 2 * observed @ (probability > 0.5) / (observed.sum() + (probability > 0.5).sum())


# The true score, from the population's target and a model's number or probability for it.
TRUTH = {
    "rmse": lambda y, guess: np.sqrt(np.mean((y - guess) ** 2)),
    "mae": lambda y, guess: np.mean(np.abs(y - guess)),
    "r2": lambda y, guess: 1 - np.mean((y - guess) ** 2) / y.var(),
    "root_mean_huber": root_mean_huber,
    "error_rate": lambda y, p: np.mean(y != (p > 0.5)),
    "log_loss": lambda y, p: -np.mean(np.log(np.where(y, p, 1 - p).clip(np.finfo(float).eps))),
    "auc": auc,
    "f1": f1,
}


class Setting(NamedTuple):
    design: Design
    learners: tuple = ("linear",)  # the first is judged; a second is compared with it
    metrics: tuple = (None,)  # None for the default
    folds: int = 5

    def __str__(self):
        return f"{' against '.join(self.learners)}, {self.design}, K={self.folds}"

    def run(self, seed, **options):
        rng = np.random.default_rng([zlib.crc32(str(self.design).encode()), seed])
        frame, roles = self.design.study(rng)
        ridge = make_pipeline(StandardScaler(), Ridge())
        learners = {name: ridge if name == "ridge" else name for name in self.learners}
        options |= {"folds": self.folds, "seed": seed, "n_jobs": 1, "progress": False}
        return soak_nb.soak(frame, **roles, learners=learners, **options), rng


CLASSES = ("error_rate", "auc", "log_loss", "f1")
ALIKE = [
    Setting(Design((150, 150)), folds=10),
    Setting(Design((600, 100, 50)), metrics=("rmse", "r2", "root_mean_huber")),
    Setting(Design((120, 120), signal=0)),
    Setting(Design((20,) * 3), folds=10),
    Setting(Design((40,) * 8, noise="skewed"), metrics=("rmse", "mae")),
    Setting(Design((300,) * 3, noise="heavy"), metrics=("rmse", "mae")),
    Setting(Design((60, 300, 300), noisier=3)),
    Setting(Design((250,) * 3, weights=True)),
    Setting(Design((25,) * 3, group=10), metrics=("rmse", "root_mean_huber")),
    Setting(Design((6, 5), group=40)),
    Setting(Design((15, 15), group=6, giant=True)),
    Setting(Design((10,) * 3, group=15, spanning=True)),
    Setting(Design((250, 250), positive=0.3), metrics=CLASSES),
    Setting(Design((300,) * 3, positive=0.05), metrics=("auc", "error_rate", "log_loss")),
    Setting(Design((200, 200), positive=0.1, signal=0)),
    Setting(Design((200, 200), positive=0.3, weights=True), metrics=CLASSES[:2]),
    Setting(Design((20, 20), positive=0.15, group=10), metrics=CLASSES[:2]),
    Setting(Design((40,) * 8, "county populations"), metrics=("rmse", "mae")),
    Setting(Design((40,) * 8, "Texas sales volumes"), ("ridge",), ("rmse", "mae")),
    Setting(Design((200,) * 3, "diamond prices"), metrics=("rmse", "mae")),
    Setting(Design((140, 140), "tumours"), metrics=CLASSES[:3]),
    Setting(Design((150, 150), "log diamond prices"), ("linear_1se", "linear")),
    Setting(Design((150, 100)), ("neighbors", "linear")),
    Setting(Design((150, 100), "log diamond prices"), ("tree", "linear")),
    Setting(Design((80, 80)), ("boosting",), folds=3),
]
SHIFTED = [
    Setting(Design((300,) * 3, shift=1), metrics=("rmse", "r2", "root_mean_huber")),
    Setting(Design((40,) * 3, shift=1.5, noise="skewed"), metrics=("rmse", "mae"), folds=10),
    Setting(Design((200, 200), shift=1.5, noise="heavy"), metrics=("rmse", "mae")),
    Setting(Design((3000, 3000), shift=1.5, noise="heavy"), metrics=("rmse", "mae")),
    Setting(Design((200, 200), shift=1, weights=True)),
    Setting(Design((10, 10), group=20, shift=1.5)),
    Setting(Design((2000, 2000), shift=0.3)),
    Setting(Design((250, 250), positive=0.3, shift=-1.5), metrics=CLASSES),
    Setting(Design((400, 400), positive=0.08, shift=-1.5)),
    Setting(Design((200,) * 3, "diamond prices", shift=0.3), metrics=("rmse", "mae")),
    Setting(Design((150, 150), shift=1.5), ("neighbors", "tree")),
]
POWER = [
    Setting(Design((300,) * 3, shift=0.4)),
    Setting(Design((300,) * 3, shift=0.45), folds=10),
    Setting(Design((80, 500, 500), shift=0.7)),
    Setting(Design((100,) * 6, shift=0.75)),
    Setting(Design((200, 200), shift=0.6, noise="skewed")),
    Setting(Design((40,) * 3, group=5, shift=0.8)),
    Setting(Design((400,) * 3, positive=0.3, shift=-0.9)),
    Setting(Design((200,) * 3, "diamond prices", shift=0.2)),
    Setting(Design((200,) * 3, "log diamond prices", shift=0.013)),
    Setting(Design((30, 500, 500))),
    Setting(Design((100,) * 4, "log diamond prices")),
    Setting(Design((100,) * 4, "digits above 4")),
]


def true_scores(result, population, metrics):
    """For each model of the first subset, its mean score on the population over the folds."""
    X, y = population.drop(columns="y"), population.y.to_numpy()
    models, by_model = result.models.query("test_subset == 0"), {}
    for model in models.model:
        if id(model) not in by_model:
            guess = model.predict(X) if result.classes is None else model.predict_proba(X)[:, 1]
            by_model[id(model)] = [TRUTH[name](y, guess) for name in metrics]
    scores = pd.DataFrame([by_model[id(model)] for model in models.model], models.index, metrics)
    return scores.groupby([models.learner, models.train_on, models.sizing]).mean()


def judge_intervals(table, truth):
    """For each interval: whether it is withheld, covers the truth, and calls a gap beyond the margin similar."""
    withheld = (table.note == "heavy tail").to_numpy()
    covers = ((table.low - 1e-9 <= truth) & (truth <= table.high + 1e-9)).to_numpy()
    beyond = (np.abs(truth) > table.margin).to_numpy()
    similar = (table.verdict == "similar").to_numpy()
    return {
        "withheld": withheld * 1.0,
        "misleads": 1.0 * ((table.verdict != "unclear").to_numpy() & ~covers),
        "covers": np.where(withheld, np.nan, covers),
        "similar": np.where(beyond, similar, np.nan),
    }


def read_study(setting, seed):
    """One study's rows of outcomes: one for each metric and interval."""
    given = [root_mean_huber if name == "root_mean_huber" else name for name in setting.metrics]
    result, rng = setting.run(seed, keep=True, metrics=None if given == [None] else given)
    metrics, (learner, *rivals) = [metric.name for metric in result.metrics], setting.learners
    truths, found = true_scores(result, setting.design.population(rng), metrics), []
    for metric in metrics:
        truth, own = truths[metric], result.compare(metric).query("learner == @learner")
        answers = result.answers(metric).query("learner == @learner")
        blamed = (
            answers.gap.isin(["subset", "both"]).any()
            or (answers.transfers == "no").any()
            or own.query("sizing == 'equal'").verdict.isin(["better", "worse"]).any()
            or result.crossover(metric).query("learner == @learner").differs.any()
        )
        rows = own.query("test_subset == 0 and folds > 0")
        gaps = [truth[learner, r.train_on, r.sizing] - truth[learner, "same", r.sizing] for r in rows.itertuples()]
        found.append(pd.DataFrame(judge_intervals(rows, gaps)).assign(kind=rows.sizing.array, metric=metric))
        found[-1]["blamed"] = np.nan if setting.design.shift else 1.0 * blamed
        for rival in rivals:
            rows = result.compare_learners(metric, against=rival).query("learner == @learner and test_subset == 0")
            gaps = [
                truth[learner, r.train_on, r.sizing] - truth[rival, r.train_on, r.sizing] for r in rows.itertuples()
            ]
            found.append(pd.DataFrame(judge_intervals(rows, gaps)).assign(kind="learners", metric=metric))
    return pd.concat(found).assign(study=seed)


def rates(outcomes):
    """A row of rates for each metric."""
    by_metric = outcomes.groupby("metric", sort=False)
    covers = outcomes.pivot_table("covers", "metric", "kind").reindex(columns=["full", "equal", "learners"])
    blamed = outcomes.groupby(["metric", "study"]).blamed.max().groupby("metric").mean()
    table = by_metric.study.nunique().to_frame("studies").join(blamed).join(covers)
    return table.join(by_metric[["similar", "withheld", "misleads"]].mean())


def near_a_limit(table):
    """Whether any rate is within a standard error of its limit, or past it."""

    def near(rate, limit):
        return (rate + np.sqrt(limit * (1 - limit) / table.studies) > limit).any()

    mostly_judged = table.withheld < 0.5  # elsewhere coverage cannot be had, and the misses with a verdict count
    missed = (1 - table[["full", "equal", "learners"]].min(axis=1)).where(mostly_judged, table.misleads)
    return (
        near(table.blamed, MOST_BLAMED) or near(missed, 1 - LEAST_COVERED) or near(table.similar, MOST_FALSELY_SIMILAR)
    )


def calibration(setting, studies, more=0):
    outcomes = [read_study(setting, seed) for seed in range(studies)]
    if more > studies and near_a_limit(rates(pd.concat(outcomes))):
        outcomes += [read_study(setting, seed) for seed in range(studies, more)]
    return rates(pd.concat(outcomes))


def power(setting, studies):
    """How often the first subset is blamed, is said not to transfer, and is said to gain from pooling."""
    first = pd.DataFrame([setting.run(seed)[0].answers().iloc[0] for seed in range(studies)])
    return [
        first.gap.isin(["subset", "both"]).mean(),
        (first.transfers == "no").mean(),
        (first.pooling == "pays").mean(),
    ]


def print_row(labels, shares=()):
    cells = [*map(str, labels), *("" if np.isnan(share) else f"{100 * share:.1f}" for share in shares)]
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(labels, numbers):
    print_row([*labels, *numbers])
    print("|" + "---|" * len(labels) + "--:|" * len(numbers))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the settings whose description matches this pattern")
    parser.add_argument(
        "--studies", type=int, help="simulated studies for each setting: by default 100, or 200 for power"
    )
    parser.add_argument("--more", type=int, default=500, help="the number of studies where a rate is near its limit")
    parser.add_argument("--power", action="store_true", help="measure power instead")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The model was fitted without")  # the population has labels that a study lacks
    settings = [s for s in (POWER if args.power else ALIKE + SHIFTED) if re.search(args.only, str(s))]
    if args.power:
        print_head(["Setting"], ["Subset blamed", "Does not transfer", "Pooling pays"])
        for setting in settings:
            print_row([setting], power(setting, args.studies or 200))
        return
    covers = ["Covers: full", "Covers: equal", "Covers: learners"]
    print_head(
        ["Setting", "Metric"], ["Studies", "Blamed", *covers, "Falsely similar", "Withheld", "Misses, with a verdict"]
    )
    for setting in settings:
        for metric, (studies, *shares) in calibration(setting, args.studies or 100, args.more).iterrows():
            print_row([setting, metric, int(studies)], shares)


if __name__ == "__main__":
    main()
