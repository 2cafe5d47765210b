"""The report stands alone, whatever the names and however little was run."""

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
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from soak_nb import Tuned, nested_cv, soak
from soak_nb.engine.figure_layout import SINGLE_COLUMN
from soak_nb.engine.report import result_statistics
from soak_nb.engine.report.wording import number
from soak_nb.engine.running.records import scores_of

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


def titles(page):
    return re.findall(r"<figcaption[^>]*><strong>([^<]*)\.</strong>", page)


class Broken(Ridge):
    def fit(self, X, y):
        raise RuntimeError("<i>out of ink</i>")


@pytest.fixture(scope="module")
def full():
    return run(learners="linear", curve=1, transfer=True)


@pytest.fixture(scope="module")
def nested():
    tree = Tuned(DecisionTreeRegressor(), {"max_depth": [1, None], "min_samples_leaf": [1, 9]})
    return nested_cv(sites().drop(columns="site"), learners={"$tree$": tree, "ols": LinearRegression()}, **QUICK)


@pytest.mark.parametrize("metric, way", [("rmse", "lower"), ("r2", "higher")])
def test_directions(metric, way):
    result = run(metrics=metric, test_subsets=NAMES[0], equal_size=False)
    assert f"{way} is better" in result.summary()
    assert "featureless? Yes" in result.summary() and "from the others? No." in result.summary()
    figure = result.plot()
    assert figure.labels.x.startswith("← better" if way == "lower" else "← worse")
    assert ((figure.data["difference"] > 0) == (way == "lower")).all()


def test_a_failed_learner_spares_the_report(tmp_path):
    result = run(learners={"broken": Broken(), "ols": LinearRegression()}, train_on="same", equal_size=False)
    page = result.report(tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert (
        "&lt;i&gt;out of ink" in page
        and "<i>" not in page
        and "Observed against predicted" in titles(page)
        and "Differences" not in titles(page)
    )
    with pytest.raises(ValueError, match="is a folder"):
        result.report(tmp_path)


@pytest.mark.parametrize("jobs", [0, 1])
def test_partial_runs(full, nested, jobs, tmp_path):
    for result in (cut_short(full, jobs), cut_short(nested, jobs)):
        assert "incomplete" in result._repr_html_()
    page = cut_short(full, jobs).report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("incomplete") < page.index("In detail") and (
        "Observed against predicted" in titles(page)
    ) == bool(jobs)


def test_nested(nested, tmp_path):
    summary, (optimism,) = nested.summary(), nested.optimism().itertuples()
    assert f"{number(optimism.validation)} on validation, against {number(optimism.test)} on test" in summary
    assert "ols is better than featureless" in summary and nested.stability()["choice"][0] in summary
    assert "SOAK" not in summary and "subset" not in summary.sections["Comparisons"][0]
    page = nested.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert titles(page)[0] == "Differences" and "Validation curves" in titles(page) and "subset" not in page


def test_a_single_holdout():
    result = nested_cv(sites().drop(columns="site"), learners=LinearRegression(), **QUICK | {"folds": 0.25})
    assert "on one test set" in result.summary() and "One test set of 60 rows" in result.summary()
    assert len(result.plot().data) == 1


def test_comparisons_are_computed_once(monkeypatch):
    calls, compare = [], result_statistics.compare
    monkeypatch.setattr(result_statistics, "compare", lambda *a, **k: calls.append(k["margin"]) or compare(*a, **k))
    result = run()
    result.summary(), result.plot(), result.answers(), result.compare(), result.summary(margin=9)
    assert calls == [None, 9]


def test_the_report(full, tmp_path):
    page = full.report(tmp_path / "report.html").read_text(encoding="utf-8")
    marks = [
        'id="answer"',
        "&#34;Same&#34; is trained on",
        "<img",
        'id="advice"',
        "<table",
        'id="detail"',
        'id="methods"',
    ]
    places = [page.index(mark) for mark in marks]
    assert places == sorted(places) and page[: page.index('id="detail"')].count("<img") == 1
    assert titles(page)[0] == "Differences" and {"Learning curves", "Transfer matrix"} < set(titles(page))
    headings = [re.findall(r"<th [^>]*>([^<]*)", table) for table in page.split("<table>")[1:]]
    assert len(headings) == page.count('class="quiet key"') > 6 and max(h.count("p-value") for h in headings) == 1
    assert "<b>" not in page and "zeta &lt;b&gt;x" in page and "Montréal" in page and "seed 0" in page
    assert len(page) < 1_500_000
    assert "<script" not in page and all(
        a.startswith(("#", "data:")) for a in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    for picture in re.findall(r'base64,([^"]*)', page):
        drawn = "".join(ElementTree.fromstring(b64decode(picture)).itertext())
        assert NAMES[0] in drawn and NAMES[1] in drawn


def test_figures_are_saved_at_a_column_s_width(tmp_path):
    result = run(sites(list("ab")), train_on="same", equal_size=False)
    file = result.save_figure(tmp_path / "new" / "scores.svg", "scores")
    assert float(ElementTree.parse(file).getroot().get("width").removesuffix("pt")) == pytest.approx(72 * SINGLE_COLUMN)
    with pytest.raises(ValueError, match="Unknown file ending 'docx'"):
        result.save_figure(tmp_path / "scores.docx", "scores")
    files = result.save_figures(tmp_path / "all")
    assert tmp_path / "all" / "scores.pdf" in files and all(f.read_bytes().startswith(b"%PDF") for f in files)
    files[0].write_text("mine")
    with pytest.raises(ValueError, match="your own work"):
        result.save_figures(tmp_path / "all")
    assert files[0].read_text() == "mine"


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
