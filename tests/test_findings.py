"""Findings name what spoils an answer and stay quiet on honest data; words and labels come out whole."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import plotnine as p9
import pytest
from helpers import nested_cv, sites
from matplotlib.font_manager import fontManager

from soak_nb import check
from soak_nb.engine.drawing import look, plain


def found(data):
    findings = check(data, target="y", subset="site", folds=3).findings
    return list(zip(findings["kind"], findings["column"].fillna("")))


@pytest.mark.parametrize("low, high", [(1000, 2000), (100_000, 1_000_000), (10**9, 10**10)])
def test_shuffled_ids(low, high):
    ids = low + np.random.default_rng(0).choice(high - low, 180, replace=False)
    assert found(sites().assign(record=ids)) == [("id", "record")]


@pytest.mark.parametrize("seed", range(5))
def test_amounts_are_no_ids(seed):
    rng, data = np.random.default_rng(seed), sites(seed=seed)
    amounts = {
        "price": rng.lognormal(12, 0.5, 180),
        "income": rng.normal(500_000, 100_000, 180),
        "grams": rng.normal(3500, 500, 180),
        "even_but_telling": data.a.rank() * 1000 + rng.integers(1000, size=180),
    }
    assert found(data.join(pd.DataFrame(amounts).round())) == []


@pytest.mark.parametrize("n_sites", [2, 12])
def test_copies_of_the_subset(n_sites):
    data = sites([20] * n_sites)
    number = data.site.str[1:].astype(int)
    data = data.assign(
        name=data.site.str.upper(), code=number, latitude=number + 0.5, constant=1, coin=[0, 1] * 10 * n_sites
    )
    assert found(data) == [("copy", "name"), ("copy", "code"), ("copy", "latitude")]


@pytest.mark.parametrize("classes", [0, 2])
def test_a_row_of_totals(classes):
    data = sites(classes=classes)
    assert found(data) == []
    data.loc[len(data)] = {**data.iloc[0], **data.sum(numeric_only=True)}
    assert found(data) == found(data.sort_values("y") if not classes else data[::-1]) == [("totals", "")]


def test_classes_that_are_gaps():
    assert found(sites().assign(y=["0", "1", "."] * 60)) == [("labels", "y")]
    assert found(sites().assign(y=["+", "-", "++"] * 60)) == []


def test_equal_fold_scores_make_a_whole_sentence():
    data = sites((40,)).drop(columns="site").assign(y=["no", "yes"] * 20)
    assert "featureless: 0.5 in each of 4 folds." in nested_cv(data, learners="featureless").summary()


@pytest.mark.skipif(not any("CJK" in font.name for font in fontManager.ttflist), reason="no Chinese font")
def test_chinese_labels_are_drawn(tmp_path):
    cities = pd.DataFrame({"city": [plain("北京"), plain("臺北")], "rows": [1, 2]})
    figure = (
        p9.ggplot(cities, p9.aes("city", "rows", fill="city", label="city")) + p9.geom_col() + p9.facet_wrap("city")
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph .* missing")
        (figure + p9.geom_text() + look()).save(tmp_path / "cities.png", verbose=False)


def test_the_colours_need_no_drawing_library():
    probe = "import sys, soak_nb.engine.drawing; sys.exit('plotnine' in sys.modules or 'matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0
