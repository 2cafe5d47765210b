"""Whole analyses beside their peers, and the costs that have no peer, as Markdown tables.

    python tests/benchmarks/speed.py [SECTION ...]

The sections are the keys of `SECTIONS` below. `linear`, `images` and `regression` need `Rscript` on PATH with glmnet,
and the last uses soakpy if it is installed. `cliffs` and `demo` take 0.1.0 from git. `largest` needs Debian's
dataset-fashion-mnist. Run it on an idle machine with two or more cores.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="agg")  # one core each, for R too

import sys
import tempfile
import tracemalloc
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from cliffs import case, cliffs, demo, wide_files
from features import features
from limits import largest, limits
from peers import Workload, cv_glmnet, nested_search, soakpy_linear
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from timing import command, timed
from workloads import SHARED, SUBSET, digit_images, paper, simulated

from soak_nb import Tuned, soak
from soak_nb.engine.learning.built_in.staged import Boosting, Neighbors, Tree


def ours(data, **settings):
    """Seconds and result, for the paper's design on one core unless `settings` say otherwise."""
    settings = {"target": "y", "subset": "site", "equal_size": False, "n_jobs": 1, "progress": False, **settings}
    return timed(lambda: soak(data, **settings))


def best(data, **settings):
    return min(ours(data, **settings)[0] for _ in range(3))


def ratio(work, peer, theirs, own, note=""):
    return work, peer, f"{theirs:.3g}", f"{own:.3g}", f"{theirs / own:.1f}x", note


def linear():
    digits = load_digits(as_frame=True).frame.rename(columns={"target": "y"}).assign(site=lambda d: d.index % 2)
    classes = {name: paper(name) for name in SUBSET if SHARED.is_dir()} | {"digits": digits}
    shapes = [(500, 5000), (5000, 500)]
    classes |= {f"{n:,} x {p:,}, binary": simulated(n, p, classify=True) for n, p in shapes}
    amounts = {f"{n:,} x {p:,}, regression": simulated(n, p) for n, p in shapes}
    for task, frames in {"classification": classes, "regression": amounts}.items():
        for name, data in frames.items():
            yield ratio(name, "cv.glmnet", cv_glmnet(Workload(data, task)), ours(data, task=task)[0])


def images():
    work = Workload(digit_images(), "classification")
    yield ratio("digit images, 9,000 x 256", "cv.glmnet", cv_glmnet(work), ours(work.data, task=work.task)[0])


def regression():
    for n, p in [(50_000, 81), (200_000, 20)]:
        work, name = Workload(simulated(n, p), "regression"), f"{n:,} x {p}, regression"
        own = ours(work.data)[0]
        yield ratio(name, "cv.glmnet", cv_glmnet(work), own)
        yield ratio(name, "LassoCV", nested_search(work, LassoCV())[0], own)
        if find_spec("soakpy"):
            yield ratio(name, "soakpy", soakpy_linear(work), own)


def paths():
    small, large = (Workload(simulated(n, 10), "regression") for n in (600, 6000))
    booster = HistGradientBoostingRegressor(max_leaf_nodes=15, min_samples_leaf=10, early_stopping=False)
    for path, model, works in [
        (Neighbors, KNeighborsRegressor(), [small, large]),
        (Tree, DecisionTreeRegressor(min_samples_leaf=3), [small, large]),
        (Boosting, booster, [small]),
    ]:
        model = make_pipeline(StandardScaler(), model) if path is Neighbors else model
        grid = {"kneighborsregressor__" * (path is Neighbors) + path.parameter: path.values}
        for work in works:
            theirs, name = (
                nested_search(work, GridSearchCV(model, grid, scoring="neg_mean_squared_error"))[0],
                path.__name__.lower(),
            )
            yield ratio(f"{name}, {len(work.data):,} rows", "GridSearchCV", theirs, ours(work.data, learners=name)[0])


def tuned():
    logistic, strengths = (
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__C": [0.01, 0.1, 1]},
    )
    for name, n, model, grid, metric, scoring in [
        ("ridge", 600, Ridge(), {"alpha": [100, 10, 1, 0.1]}, "r2", "r2"),
        ("SVR", 1000, SVR(), {"C": [1, 10]}, "r2", "r2"),
        ("logistic pipeline", 3000, logistic, strengths, "log_loss", "neg_log_loss"),
    ]:
        for subsets in (2, 3, 6):
            classify = model is logistic
            work = Workload(simulated(n, 10, subsets, classify), "classification" if classify else "regression")
            theirs, predicted = nested_search(work, GridSearchCV(model, grid, scoring=scoring))
            own, result = ours(work.data, learners=Tuned(model, grid, metric=metric))
            found = result.predictions.query("learner == 'Tuned' and fold == 1").predicted
            np.testing.assert_allclose(found.astype(float), predicted)
            yield ratio(
                f"Tuned {name}, {n:,} rows, {subsets} subsets", "GridSearchCV", theirs, own, "equal predictions"
            )


def overhead():
    for name, data, model in [
        ("untuned forest, 2,000 rows", simulated(2000, 10), RandomForestRegressor(20, random_state=0)),
        ("untuned ridge, 600 rows", simulated(600, 10), Ridge()),
        ("untuned ridge, 200,000 rows", simulated(200_000, 20), Ridge()),
        ("featureless, 1,000,000 rows", simulated(1_000_000, 10), "featureless"),
    ]:
        work, peer = Workload(data, "regression"), DummyRegressor() if model == "featureless" else model
        listed, scoring = list(work.splits), "neg_root_mean_squared_error"
        theirs, found = timed(lambda: cross_validate(peer, work.X, data.y, cv=listed, scoring=scoring))  # noqa: B023
        own, result = ours(data, learners=model)
        np.testing.assert_allclose(result.scores.value[: len(listed)], -found["test_score"])
        yield ratio(name, "cross_validate", theirs, own, "equal scores")


def interfaces():
    rng, messy = np.random.default_rng(0), simulated(10_000, 20, classify=True)
    messy[["x0", "x1", "x2"]] = messy[["x0", "x1", "x2"]].mask(rng.random((10_000, 3)) < 0.1)
    messy = messy.assign(**{f"c{k}": rng.choice([f"level {i}" for i in range(k)], 10_000) for k in (3, 8, 30)})
    frames = {
        "10,000 x 23, binary, with categories and gaps": messy,
        "50 subsets, 25,000 x 20": simulated(25_000, 20, 50),
    }
    frames |= {"1,000,000 x 10": simulated(1_000_000, 10)} | (
        {"canada_fires": paper("canada_fires")} if SHARED.is_dir() else {}
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for work, data in frames.items():
            seconds, result = ours(data, equal_size=True, n_jobs=2)
            steps = [seconds, timed(result.compare)[0], timed(lambda: result.report(folder / "r.html"))[0]]  # noqa: B023
            data.to_csv(folder / "in.csv", index=False)
            steps.append(
                command(
                    "run", folder / "in.csv", "--target", "y", "--subset", "site", "--out", tempfile.mkdtemp(dir=folder)
                )
            )
            yield work, *(f"{step:.2f}" for step in steps)


def scaling():
    data = paper("canada_fires") if SHARED.is_dir() else simulated(1500, 46, 4, classify=True)
    plain = best(data, equal_size=True, n_jobs=2)
    yield "linear on canada_fires: speed-up from a second core", f"{best(data, equal_size=True) / plain:.2f}x"
    forest = {"data": simulated(3000, 10), "learners": RandomForestRegressor(30)}
    yield "a forest: speed-up from a second core", f"{ours(**forest)[0] / ours(**forest, n_jobs=2)[0]:.2f}x"
    with tempfile.TemporaryDirectory() as name:
        stored = min(ours(data, equal_size=True, n_jobs=2, store=Path(name, str(i)))[0] for i in range(3))
        yield "linear on canada_fires: time added by storing", f"{stored / plain - 1:.0%}"
        yield "soak-nb --help", f"{command('--help'):.2f} s"
    one, two = (case("sites", cores)["seconds"] for cores in (1, 2))
    yield "54 subsets: speed-up from a second core", f"{one / two:.2f}x"
    small, large = simulated(30_000, 81), simulated(300_000, 81)
    yield (
        "time from 30,000 to 300,000 rows of 81 features",
        f"{best(large, equal_size=True) / best(small, equal_size=True):.1f}x",
    )
    tracemalloc.start()
    ours(large, equal_size=True, n_jobs=2)
    yield (
        "peak memory at 300,000 rows, data and predictions included",
        f"{1 + tracemalloc.get_traced_memory()[1] / large.memory_usage().sum():.1f}x the data",
    )
    tracemalloc.stop()


PEERS = ("Work", "Peer", "Peer (s)", "Ours (s)", "Ratio", "Checked")
SECTIONS = {linear: PEERS, images: PEERS, regression: PEERS, paths: PEERS, tuned: PEERS, overhead: PEERS}
SECTIONS |= {
    interfaces: ("Work", "soak (s)", "compare (s)", "report (s)", "soak-nb run (s)"),
    scaling: ("Measure", "Value"),
    cliffs: ("Work", "0.1.0 (s)", "Now (s)", "Ratio", "Test error in 0.1.0", "Now"),
    demo: ("Release", "First run: answer (s)", "End (s)", "Later runs: answer (s)", "End (s)"),
    wide_files: ("File", "pandas (s)", "read_table (s)", "Times as long"),
    features: ("Work", "5,000 rows (s)", "50,000 rows (s)"),
    limits: ("Work", "Fits", "soak (CPU s)", "summary (CPU s)", "Peak memory (GB)"),
    largest: ("Train rows", "Inner path (s)", "Refit (s)", "All ten folds (hours)", "Test error"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for n, p, classify in [(200, 5, False), (60, 200, False), (200, 5, True)]:  # load the compiled code
        ours(simulated(n, p, classify=classify), folds=3)[1].compare()
    ours(simulated(200, 5), folds=3, learners=["neighbors", "tree", "boosting"])
    last = None
    for section, header in SECTIONS.items():
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            if header != last:
                print("\n| " + " | ".join(last := header) + " |\n" + "|---" * len(header) + "|")
            for row in section():
                print("| " + " | ".join(row) + " |", flush=True)
