"""Each stated limit at the limit, and one analysis the size of the SOAK paper's largest."""

from collections import defaultdict

import numpy as np
from cliffs import case
from timing import timed
from workloads import FASHION, fashion

from soak_nb.engine.running.study import Settings, Study
from soak_nb.engine.running.worker import FitRequest, Worker, WorkerData

AT_THE_LIMIT = {
    "1,000 subsets of 30 rows, defaults": ("most_subsets", 1000),
    "the same with nine draws": ("most_fits", 9),
    "1,000 classes of 20 rows, `neighbors`": ("most_classes", 1000),
    "300 classes of 20 rows, `linear`": ("most_classes_linear", 300),
    "10,000 categories, 200,000 rows, `linear`": ("most_categories", 200_000),
    "50,000 rows of 1,000 categories, `tree`, three folds": ("most_indicators_tree", 50_000),
    "the same, `boosting`, three folds": ("most_indicators_boosting", 50_000),
    "the same, `neighbors`, ten folds": ("most_indicators_neighbors", 50_000),
}


def limits():
    for work, arguments in AT_THE_LIMIT.items():
        found = case(*arguments, "summary")
        yield (
            work,
            f"{found['fits']:,}",
            f"{found['seconds']:.0f}",
            f"{found['summary']:.0f}",
            f"{found['gigabytes']:.1f}",
        )


def largest():
    """Every fit that the first test fold needs, timed, and scaled to the fits of all ten."""
    if not FASHION.is_dir():
        print(f"Skipping Fashion-MNIST: {FASHION} is absent.")
        return
    settings = Settings(target="y", subset="site", task="classification", equal_size=False)
    study = Study(fashion(), settings)
    plan, learner = study.plan, study.learners["linear"]
    data, worker, inner = WorkerData(study.dataset, plan.source, plan.sampler), Worker(learner), plan.inner(learner)
    inner_fits, every_fit = {fit.key: fit for fit in inner.fits}, defaultdict(list)
    for fit in inner.fits + plan.outer:
        every_fit[fit.train.pool].append(fit)
    first_fold = plan.splits.query("fold == 1")
    for fit in (fit for fit in plan.outer if fit.key in set(first_fold["fit"])):
        places = inner.curves[fit.key]
        records = [worker(data, FitRequest(inner_fits[place.fit], inner=True)) for place in places]
        curves = [record.sides[place.side] for record, place in zip(records, places)]
        refit, record = timed(lambda: worker(data, FitRequest(fit, curves=curves)))  # noqa: B023
        path, n_outer = np.mean([each.seconds for each in records]), study.settings.folds
        hours = (n_outer * refit + (len(every_fit[fit.train.pool]) - n_outer) * path) / 3600
        tested = [record.sides[side] for side in first_fold["side"][first_fold["fit"] == fit.key]]
        wrong = np.concatenate([side.predicted != study.dataset.y[side.row] for side in tested])
        yield f"{plan.source.size(fit.train):,}", f"{path:.0f}", f"{refit:.0f}", f"{hours:.2f}", f"{wrong.mean():.1%}"
