"""The summary, the figures and the report say what the tables say, whatever the names and however little was run."""

import copy
import itertools
import os
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import soak_nb.result
from soak_nb import Tuned, load, nested_cv, soak, soak_splits
from soak_nb.engine.figures.effects import plot_effects
from soak_nb.engine.figures.gallery import KINDS
from soak_nb.engine.figures.transfer import plot_coefficients, pools, transfer_losses
from soak_nb.engine.report.wording import number
from soak_nb.engine.running.records import scores_of
from soak_nb.engine.splitting.split_picture import plot_splits

NAMES = [
    "zeta <b>x</b>",
    r"$x$ or $\oops$",
    "Montréal",
    "The Teaching Hospital of the Far North-East and Isles, Ward 12",
]
QUICK = {"target": "y", "folds": 3, "n_jobs": 1, "progress": False}


def sites(names=NAMES, rows=60):
    """Every fourth site, from the first, has the opposite slope."""
    rng, site = np.random.default_rng(0), np.arange(len(names)).repeat(rows)
    data = pd.DataFrame(rng.normal(size=(len(site), 2)), columns=["a", "$b$"])
    y = np.where(site % 4, 1, -1) * data["a"] + data["$b$"] + rng.normal(0, 0.5, len(site))
    return data.assign(y=y, site=pd.Categorical.from_codes(site, names))


def run(data=None, **options):
    options = QUICK | {"subset": "site", "learners": {"ols": LinearRegression()}} | options
    return soak(sites() if data is None else data, **options)


def cut_short(result, jobs):
    records = {name: dict(list(found.items())[:jobs]) for name, found in result.run.records.items()}
    partial = replace(result.run, records=records)
    return type(result)(partial, result.metrics, scores_of(partial, result.metrics, partial.splits))


def sentence(result, start, **options):
    return next(line for line in result.summary(**options).splitlines() if start in line)


def titles(page):
    return re.findall(r'<img alt="([^"]*)"', page)


class Broken(Ridge):
    def fit(self, X, y):
        raise RuntimeError("<i>out of ink</i>")


@pytest.fixture(scope="module")
def full():
    return run(learners="linear", curve=1, transfer=True)


@pytest.fixture(scope="module")
def fifty():
    return run(sites([f"Regional hospital number {i}" for i in range(50, 0, -1)], 24), folds=2, transfer=True)


@pytest.fixture(scope="module")
def nested():
    tree = Tuned(DecisionTreeRegressor(), {"max_depth": [1, None], "min_samples_leaf": [1, 9]})
    return nested_cv(sites().drop(columns="site"), learners={"$tree$": tree, "ols": LinearRegression()}, **QUICK)


def test_the_summary_quotes_the_table(full):
    row = full.compare().query("learner == 'linear' and train_on == 'other' and sizing == 'full'").iloc[0]
    assert row.verdict == "worse"
    assert f"'{NAMES[0]}' (by {number(row.difference)})" in sentence(full, "transfer?")
    summary = full.summary()
    assert isinstance(summary, str) and repr(summary) == str(summary) and "doi:10.1002/sam.70055" in summary
    assert copy.deepcopy(summary).sections == summary.sections


@pytest.mark.parametrize("metric, way", [("rmse", "lower"), ("r2", "higher")])
def test_directions(metric, way):
    result = run(metrics=metric, test_subsets=NAMES[0], equal_size=False)
    assert f"{way} is better" in result.summary()
    assert "featureless? Yes" in result.summary() and "transfer? No." in result.summary()
    assert "cannot tell" in sentence(result, "sample size")
    figure = result.plot()
    assert figure.labels.x.startswith("← better" if way == "lower" else "← worse")
    assert ((figure.data["difference"] > 0) == (way == "lower")).all()


def test_a_gap_that_is_only_sample_size():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(660, 30))).add_prefix("x").assign(site=["small"] * 60 + ["big"] * 600)
    result = run(data.assign(y=data["x0"] + rng.normal(size=660)), test_subsets="small", folds=5, draws=3)
    assert "pay? Yes" in result.summary() and "Sample size, for 'small'" in result.summary()
    assert "3 random samples" in result.summary() and "Only 'small'" in result.summary()


def test_the_summary_stays_short(full, fifty):
    assert len(fifty.summary()) < 1.3 * len(full.summary()) and "of 50 subsets" in fifty.summary()


@pytest.mark.parametrize(
    "options, asked",
    [
        ({"train_on": "same"}, ["featureless?"]),
        ({"train_on": ["other", "all"]}, ["featureless?"]),
        ({"train_on": ["same", "all"]}, ["featureless?", "pay?"]),
        ({"learners": "featureless"}, ["transfer?", "pay?"]),
    ],
)
def test_only_what_was_fitted_is_answered(options, asked):
    summary = run(equal_size=False, **options).summary()
    assert [question for question in ("featureless?", "transfer?", "pay?") if question in summary] == asked


def test_warnings_lead_in_order():
    data = sites().assign(y=lambda d: (d.y > 0) & (d.site != "Montréal"))
    learners = {"tree": DecisionTreeClassifier(), "broken": DecisionTreeClassifier(max_depth=-1)}
    result = run(data, learners=learners, metrics=["auc", "log_loss"], equal_size=False)
    summary = result.summary()
    marks = [result.findings["message"][0], "broken failed on every split", "0 of 3 for 'Montréal'", "was clipped"]
    places = [summary.index(mark) for mark in [*marks, "featureless?", "It has no scores", "Methods"]]
    assert places == sorted(places) and "max_depth" in sentence(result, "broken failed")


def test_a_failed_learner_spares_the_report(tmp_path):
    result = run(learners={"broken": Broken(), "ols": LinearRegression()}, train_on="same", equal_size=False)
    page = result.report(tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;out of ink" in page and "<i>" not in page and titles(page) == ["Scores", "Splits"]
    with pytest.raises(ValueError, match="is a folder"):
        result.report(tmp_path)


@pytest.mark.parametrize("jobs", [0, 1])
def test_partial_runs(full, nested, jobs, tmp_path):
    for result in (cut_short(full, jobs), cut_short(nested, jobs)):
        assert "incomplete" in result.summary().sections["Warnings"][0] and "nan" not in result.summary().split()
        assert "incomplete" in result._repr_html_()
    page = cut_short(full, jobs).report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("incomplete") < page.index("<h3>") and ("Scores" in titles(page)) == bool(jobs)


def test_a_loaded_result_says_the_same(tmp_path):
    assert run(store=tmp_path / "run").summary() == load(tmp_path / "run").summary()


def test_nested(nested, tmp_path):
    summary, (optimism,) = nested.summary(), nested.optimism().itertuples()
    assert f"{number(optimism.validation)} on validation, against {number(optimism.test)} on test" in summary
    assert "ols is better than featureless" in summary and nested.stability()["choice"][0] in summary
    assert "SOAK" not in summary and "subset" not in summary.sections["Comparisons"][0]
    page = nested.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert titles(page) == ["Differences", "Scores", "Validation curves", "Splits"]


def test_a_single_holdout():
    result = nested_cv(sites().drop(columns="site"), learners=LinearRegression(), **QUICK | {"folds": 0.25})
    assert "on one test set" in result.summary() and "One test set of 60 rows" in result.summary()
    assert len(result.plot().data) == 1


def test_comparisons_are_computed_once(monkeypatch):
    calls, compare = [], soak_nb.result.compare
    monkeypatch.setattr(soak_nb.result, "compare", lambda *a, **k: calls.append(k["margin"]) or compare(*a, **k))
    result = run()
    result.summary(), result.plot(), result.answers(), result.compare(), result.summary(margin=9)
    assert calls == [None, 9]


def test_the_report(full, tmp_path):
    page = full.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'<h2 id="(\w+)"', page) == ["verdicts", "figures", "findings", "tables", "methods", "versions"]
    assert titles(page) == [title for title, _ in KINDS.values()]
    assert "<b>" not in page and "zeta &lt;b&gt;x" in page and "Montréal" in page and "seed 0" in page
    assert len(page) < 1_500_000
    assert "<script" not in page and all(
        a.startswith(("#", "data:")) for a in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    for picture in re.findall(r'base64,([^"]*)', page):
        drawn = "".join(ElementTree.fromstring(b64decode(picture)).itertext())
        assert NAMES[0] in drawn and NAMES[1] in drawn


def texts_of(figure, monkeypatch):
    """Each text that is drawn with its box, and the box of the whole figure."""
    drawn, draw = {}, Text.draw

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[id(text)] = text.get_text(), Text.get_window_extent(text, renderer).padded(-0.5)
        draw(text, renderer)

    canvas = FigureCanvasAgg(figure.draw())
    monkeypatch.setattr(Text, "draw", note)
    canvas.draw()
    return list(drawn.values()), canvas.figure.bbox


@pytest.mark.parametrize(
    "name, kind",
    [*(("full", kind) for kind in KINDS), ("fifty", "differences"), ("fifty", "transfer"), ("nested", "validation")],
)
def test_no_text_overlaps_or_is_clipped(request, monkeypatch, name, kind):
    texts, page = texts_of(request.getfixturevalue(name).plot(kind), monkeypatch)
    assert len(texts) > 5
    assert [(a, b) for (a, one), (b, two) in itertools.combinations(texts, 2) if one.overlaps(two)] == []
    assert [text for text, box in texts if not (page.contains(*box.p0) and page.contains(*box.p1))] == []
    if name == "fifty":
        downwards = [text for text, box in sorted(texts, key=lambda t: -t[1].y1) if text.startswith("Regional")]
        assert [int(text.split()[3]) for text in downwards[:50]] == list(range(50, 0, -1))


def test_choosing_what_to_draw(full):
    assert full.plot(subsets=NAMES[2::-2]).data["test_subset"].unique().tolist() == NAMES[2::-2]
    assert set(full.plot(learner="featureless").data["learner"]) == {"featureless"}
    for options, message in [
        ({"kind": "curve"}, "Did you mean 'curves'"),
        ({"learner": "linaer"}, "Did you mean 'linear'"),
        ({"subsets": "Montreal"}, "Did you mean 'Montréal'"),
        ({"kind": "coefficients", "learner": "featureless"}, "no coefficients"),
        ({"kind": "curves", "learner": ["linear", "featureless"]}, "one learner at a time"),
    ]:
        with pytest.raises(ValueError, match=message):
            full.plot(**options)


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_pools_are_the_true_families(metric):
    transfers = run(sites(list("abcde"), 300), transfer=True, train_on="same", metrics=metric).transfers
    assert pools(transfer_losses(transfers.query("learner == 'ols'"))).tolist() == [1, 2, 2, 2, 1]


def test_absent_coefficients_count_as_zero():
    found = pd.DataFrame({"test_subset": ["a"], "fold": 1, "feature": "x", "label": None, "standardised": 6.0})
    fits = pd.DataFrame({"test_subset": list("aaabbb"), "fold": [1, 2, 3] * 2})
    assert plot_coefficients(found, fits).data.groupby("test_subset")["standardised"].mean().tolist() == [2, 0]


def test_the_split_picture_has_the_true_counts():
    splits = soak_splits(sites(), subset="site", folds=3)
    cells = splits.source.cells
    blocks = plot_splits(splits.table, splits, cells.subset, cells.fold, NAMES[2], 2).data.query("set == 'train'")
    rows = (20 * (blocks["xmax"] - blocks["xmin"]) / 0.92).groupby(blocks["panel"], observed=True).sum()
    assert rows.round(6).tolist() == [40, 120, 160, 40, 40, 40]


def test_effects(full, nested):
    assert len(plot_effects({"one": full, "two": full.compare()}).data) == 2 * 2 * len(NAMES)
    with pytest.raises(ValueError, match="compares learners"):
        plot_effects({"one": nested})


def test_only_drawing_loads_plotnine_and_it_needs_no_screen(tmp_path):
    code = """
import sys, pandas as pd, soak_nb
data = pd.DataFrame({"y": [i / 3 for i in range(12)], "site": ["a", "b"] * 6})
result = soak_nb.soak(data, target="y", subset="site", learners="featureless", folds=2, n_jobs=1, progress=False)
result.summary(), repr(result)
assert not {"plotnine", "matplotlib"} & set(sys.modules)
assert "<img" in result._repr_html_()
"""
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND")}
    subprocess.run([sys.executable, "-c", code], env=bare, cwd=tmp_path, check=True)
