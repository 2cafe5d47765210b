"""One timed call in a process of its own, with whichever release of soak_nb is first on the path.

    python tests/benchmarks/cases.py NAME SIZE [summary]

Prints its seconds, its mean test error and the process's peak memory as JSON. With `summary` it times that too,
and counts CPU seconds. Without, it also runs on 0.1.0.
"""

import json
import resource
import sys
import time
import warnings

import numpy as np
from timing import timed
from workloads import diamonds, penguins, simulated, with_categories, with_classes

import soak_nb

QUIET = {"target": "y", "n_jobs": 1, "progress": False}


def analysis(data, **settings):
    """The call to time, after one on a few rows has loaded the compiled code."""
    settings = {**QUIET, "subset": "site", "equal_size": False, **settings}
    few = data.sample(min(len(data), 600), random_state=0)
    if few["y"].dtype.kind != "f":
        few = with_classes(600, 3)
    soak_nb.soak(few.assign(site=np.arange(len(few)) % 2), **settings | {"folds": 3, "n_jobs": 1})
    return lambda: soak_nb.soak(data, **settings)


def leave_one_out(rows):
    data = simulated(rows, 10).drop(columns="site")
    soak_nb.nested_cv(data, **QUIET)
    return lambda: soak_nb.nested_cv(data, folds=rows, **QUIET)


def check(subsets):
    data = simulated(100 * subsets, 10, subsets)
    soak_nb.check(simulated(300, 10), target="y", subset="site")
    return lambda: soak_nb.check(data, target="y", subset="site")


def in_subsets(subsets, rows_each=30):
    return simulated(subsets * rows_each, 10).assign(site=lambda data: data.index % subsets)


CASES = {
    "penguins": lambda _: analysis(penguins(), learners="boosting", equal_size=True),
    "boosting": lambda rows: analysis(simulated(rows, 10), learners="boosting"),
    "boosting_classes": lambda rows: analysis(simulated(rows, 10, classify=True), learners="boosting"),
    "neighbors": lambda rows: analysis(simulated(rows, 10), learners="neighbors"),
    "categories": lambda count: analysis(with_categories(20_000, count)),
    "classes": lambda count: analysis(with_classes(3000, count)),
    "leave_one_out": leave_one_out,
    "check": check,
    "sites": lambda cores: analysis(simulated(18_000, 20, 54), equal_size=True, n_jobs=cores),
    "diamond_sites": lambda cores: analysis(diamonds(18_000, 54), equal_size=True, n_jobs=cores),
    "most_subsets": lambda count: analysis(in_subsets(count), equal_size=True),
    "most_fits": lambda draws: analysis(in_subsets(1000), equal_size=True, draws=draws),
    "most_classes": lambda count: analysis(with_classes(20 * count, count), learners="neighbors"),
    "most_classes_linear": lambda count: analysis(with_classes(20 * count, count)),
    "most_categories": lambda rows: analysis(with_categories(rows, 10_000)),
    "most_indicators_tree": lambda rows: analysis(with_categories(rows, 1000, 2), learners="tree", folds=3),
    "most_indicators_boosting": lambda rows: analysis(with_categories(rows, 1000, 2), learners="boosting", folds=3),
    "most_indicators_neighbors": lambda rows: analysis(with_categories(rows, 1000, 2), learners="neighbors"),
}


def main(name, size, *then):
    warnings.simplefilter("ignore")
    clock = time.process_time if then else time.perf_counter
    seconds, result = timed(CASES[name](int(size)), clock)
    found = {"seconds": seconds}
    if hasattr(result, "scores"):
        scores = result.scores.query("learner != 'featureless'")
        found["error"] = scores.value[scores.metric == scores.metric.iloc[0]].mean()
    if then:
        found |= {"summary": timed(result.summary, clock)[0], "fits": max(result.study.fits.values())}
    print(json.dumps(found | {"gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))


if __name__ == "__main__":
    main(*sys.argv[1:])
