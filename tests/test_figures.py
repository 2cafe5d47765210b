"""The figures show what the tables say, and can be read at any width, whatever the names."""

import itertools
import re
import struct
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve
from sklearn.tree import DecisionTreeRegressor

from soak_nb import Tuned, nested_cv, plot_effects, soak, soak_splits
from soak_nb.engine.figure_layout import NoFigure, round_breaks, tick_labels
from soak_nb.engine.figures import gallery as gallery_module
from soak_nb.engine.figures.coefficients import plot_coefficients
from soak_nb.engine.figures.differences import plot_differences
from soak_nb.engine.figures.figure_files import as_bytes
from soak_nb.engine.figures.gallery import Gallery
from soak_nb.engine.figures.kinds import KINDS
from soak_nb.engine.figures.outcomes import confusion, merged_rows, plot_predictions
from soak_nb.engine.figures.probabilities import FALSE_POSITIVE_RATES, roc_curves
from soak_nb.engine.figures.transfer import pools, transfer_losses
from soak_nb.engine.learning.candidates_picture import plot_candidates
from soak_nb.engine.running.records import scores_of
from soak_nb.engine.splitting.split_picture import CELL_WIDTH
from soak_nb.splits import TRAIN_SETS

NAMES = ["zeta <b>x</b>", r"$x$ or $\oops$", "Montréal", "The Teaching Hospital of the Far North-East, Ward 12"]
QUICK = {"target": "y", "folds": 3, "n_jobs": 1, "progress": False}


def sites(names=NAMES, rows=60):
    """Every fourth site, from the first, has the opposite slope."""
    rng, site = np.random.default_rng(0), np.arange(len(names)).repeat(rows)
    data = pd.DataFrame(rng.normal(size=(len(site), 2)), columns=["a", "$b$"])
    y = np.where(site % 4, 1, -1) * data["a"] + data["$b$"] + rng.normal(0, 0.5, len(site))
    return data.assign(y=y, site=pd.Categorical.from_codes(site, names, ordered=True))


def run(data=None, **options):
    options = QUICK | {"subset": "site", "learners": {"ols": LinearRegression()}} | options
    return soak(sites() if data is None else data, **options)


def classified(n_classes, **options):
    data = sites(NAMES[:2], 90)
    data["y"] = pd.qcut(data["y"], n_classes, ["$low$", "<i>middle</i>", "very high indeed"][:n_classes])
    data["w"] = np.random.default_rng(0).exponential(size=len(data))
    defaults = {"learners": {"logit": LogisticRegression()}, "features": ["a", "$b$"], "equal_size": False}
    return run(data, **defaults | options)


def gallery(result, **options):
    return Gallery(result, result.metrics[0], **options)


def layer_data(figure, geom):
    return [layer._data for layer in figure.layers if type(layer.geom).__name__ == geom and layer._data is not None]


def key(figure):
    return " ".join(figure.labels.caption.split())


@pytest.fixture(scope="module")
def full():
    return run(sites().assign(y=lambda data: 2e5 * data["y"]), learners="linear", curve=1, transfer=True)


@pytest.fixture(scope="module")
def fifty():
    names = [f"Regional hospital number {i}" for i in range(50)]
    return run(sites(names, 24), folds=2, transfer=True, equal_size=False)


@pytest.fixture(scope="module")
def classes():
    return classified(3, weight="w")


@pytest.fixture(scope="module")
def nested():
    tree = Tuned(DecisionTreeRegressor(), {"max_depth": [1, None], "min_samples_leaf": [1, 9]})
    return nested_cv(sites().drop(columns="site"), learners={"$tree$": tree, "../ols": LinearRegression()}, **QUICK)


def texts_of(figure, monkeypatch):
    """Each text that is drawn, with its box and size, and the box of the whole figure."""
    drawn, draw = {}, Text.draw

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[id(text)] = text.get_text(), Text.get_window_extent(text, renderer).padded(-0.5), text.get_size()
        draw(text, renderer)

    canvas = FigureCanvasAgg(figure.draw())
    monkeypatch.setattr(Text, "draw", note)
    canvas.draw()
    return list(drawn.values()), canvas.figure.bbox


@pytest.mark.parametrize(
    "name, kind, width",
    [
        *(("full", kind, "single") for kind in KINDS if kind not in ("roc", "confusion")),
        ("full", "differences", "double"),
        ("full", "estimates", "double"),
        ("classes", "roc", 3),
        ("classes", "confusion", "single"),
        ("fifty", "differences", "single"),
        ("fifty", "transfer", "double"),
        ("nested", "validation", "single"),
        ("nested", "calibration", "double"),
    ],
)
def test_text_is_legible_and_whole(request, monkeypatch, name, kind, width):
    texts, page = texts_of(gallery(request.getfixturevalue(name)).draw(kind, width), monkeypatch)
    assert len(texts) > 5 and min(size for _, _, size in texts) >= 7
    assert [(a[0], b[0]) for a, b in itertools.combinations(texts, 2) if a[1].overlaps(b[1])] == []
    assert [text for text, box, _ in texts if not (page.contains(*box.p0) and page.contains(*box.p1))] == []
    assert not any(re.search(r"\d{5}|\de\+", text) for text, _, _ in texts)


def test_numbers_on_an_axis_are_distinct_and_true():
    rng = np.random.default_rng(0)
    for _ in range(200):
        scale = 10.0 ** rng.integers(-8, 13)
        left = scale * rng.normal() * rng.choice([1, 100])
        breaks = round_breaks(left, left + scale * rng.uniform(1, 10), rng.uniform(1.5, 6))
        labels = [label.replace("−", "-").replace(",", "") for label in tick_labels(breaks)]
        read = [float(re.sub("[kMBT]", lambda m: f"e{3 * ' kMBT'.index(m[0])}", label)) for label in labels]
        assert breaks and read == pytest.approx(breaks, rel=1e-9, abs=0)


def test_marks_follow_the_verdict_and_not_the_line(full):
    table = full.compare().query("learner == 'linear' and sizing == 'full' and train_on == 'other'")
    table = table.assign(difference=2.0, low=1.0, high=3.0, margin=0.5, differs=[False, True, False, False])
    figure = plot_differences(table.assign(verdict=["unclear", "worse", "similar", "better"]))
    marks, stars = layer_data(figure, "geom_point")
    assert marks["filled"].tolist() == ["unclear", "better or worse", "similar", "better or worse"]
    assert stars["test_subset"].tolist() == [NAMES[1]] and "Star" in key(figure) and "look decided" in key(figure)
    plain = plot_differences(table.assign(verdict="worse", differs=False), alpha=0.1)
    assert "Star" not in key(plain) and "look decided" not in key(plain) and "90% intervals" in key(plain)


def test_a_new_kind_of_train_set_is_drawn_in_its_own_style(monkeypatch):
    entry = TRAIN_SETS["other"]._replace(word="next", subsets=lambda tested, count: [(tested + 1) % count])
    monkeypatch.setitem(TRAIN_SETS, "next", entry._replace(colour="#123456", shape="P", default=False))
    result = run(sites(NAMES[:3]), train_on=["next", "adapted", "past", "other", "same"], curve=1)
    for kind in ("differences", "estimates", "splits"):
        assert b"#123456" in as_bytes(result.plot(kind), "svg")
    assert list(result.plot("curves").data["line"].cat.categories) == ["same", "other", "past", "adapted", "next"]
    assert "For adapted, only" in key(result.plot("curves"))
    trained = result.plot("splits").data.query("set == 'train'").groupby("train_on").size()
    assert trained.to_dict() == {"same": 2, "other": 4, "past": 2, "adapted": 2, "next": 2}


def test_many_subsets_are_sorted_unless_listed_or_in_time(fifty):
    figure = fifty.plot()
    other = figure.data.query("train_on == 'other'").sort_values("y", ascending=False)
    assert len(other) == 50 and other["difference"].is_monotonic_decreasing and "worst first" in key(figure)
    means = layer_data(figure, "geom_point")[-1 - figure.data["differs"].any()].query("row > 0")
    assert means["difference"].tolist() == fifty.overall().query("learner == 'ols'")["difference"].tolist()
    bars = layer_data(figure, "geom_segment")[-1]
    assert sorted(bars["end"]) == sorted([*means["low"], *means["high"]]) and bars["bottom"].min() > 0.5
    listed = list(fifty.about.subsets)[7::-1]
    assert fifty.plot(subsets=listed).data["test_subset"].unique().tolist() == listed
    years = run(sites(list(range(2001, 2008)), 24), train_on=["same", "past"], equal_size=False)
    assert years.plot().data["test_subset"].unique().tolist() == list(range(2002, 2008))


def test_the_forest_plot_has_the_estimates_and_the_new_subset(fifty):
    figure, columns = fifty.plot("estimates"), ["value", "low", "high"]
    table = fifty.estimates().query("learner == 'ols'").sort_values("value")
    np.testing.assert_array_equal(figure.data.sort_values("value")[columns], table[columns])
    assert figure.data.query("train_on == 'other'")["value"].is_monotonic_decreasing
    new = fifty.new_subset().query("learner == 'ols'").iloc[0]
    below = layer_data(figure, "geom_point")[-1].query("row <= -50")[columns]
    np.testing.assert_array_equal(below, [[new["mean"], new.low, new.high], [np.nan, new.new_low, new.new_high]])


@pytest.mark.parametrize("n_classes, weight", [(2, None), (2, "w"), (3, "w")])
def test_roc_and_confusion_match_scikit_learn(n_classes, weight):
    result = classified(n_classes, weight=weight, test_subsets=NAMES[0], train_on="same")
    rows, curves, areas = result.predictions.query("learner == 'logit'"), [], []
    for (_, fold), label in itertools.product(rows.groupby("fold"), result.classes[n_classes == 2 :]):
        given = {"y_true": fold["observed"] == label, "y_score": fold[f"proba_{label}"]}
        false, true, _ = roc_curve(**given, sample_weight=fold.get("weight"))
        curves.append([true[false <= rate + 1e-12].max() for rate in FALSE_POSITIVE_RATES])
        areas.append(roc_auc_score(**given, sample_weight=fold.get("weight")))
    drawn = result.plot("roc").data
    np.testing.assert_allclose(drawn["tpr"][1:], np.mean(curves, axis=0))
    assert np.trapezoid(drawn["tpr"], drawn["fpr"]) == pytest.approx(np.mean(areas), abs=0.005)
    codes = rows["observed"].cat.codes, rows["predicted"].cat.codes
    shares = confusion_matrix(*codes, sample_weight=rows.get("weight"), normalize="true")
    cells = result.plot("confusion").data
    np.testing.assert_allclose(cells["share"], shares[-cells["y"], cells["x"]])
    assert cells["rows"].tolist() == confusion_matrix(*codes)[-cells["y"], cells["x"]].tolist()
    assert cells["rows"].sum() == len(rows) == confusion(rows)["rows"].sum()


def test_roc_is_not_biased_by_the_folds_scales():
    rows = pd.DataFrame({"learner": "a", "test_subset": "s", "train_on": "same", "fold": [1, 1, 2, 2, 3]})
    rows = rows.assign(observed=pd.Categorical(list("nynyn")), predicted="n", proba_y=[0.1, 0.2, 0.8, 0.9, 0.5])
    curve = roc_curves(rows.assign(proba_n=1 - rows["proba_y"]))
    assert (curve["tpr"][1:] == 1).all() and (curve["left_out"] == 1).all()
    tied = roc_curves(rows.assign(proba_y=0.5, proba_n=0.5))
    np.testing.assert_allclose(tied["tpr"], tied["fpr"])


def test_a_scatter_of_any_size_is_small_and_keeps_its_outlier():
    observed = np.r_[np.random.default_rng(0).normal(size=300_000), 12]
    names = {"learner": "a", "test_subset": "all", "train_on": "same"}
    rows = pd.DataFrame({"observed": observed, "predicted": observed[::-1]} | names).astype(
        dict.fromkeys(names, "category")
    )
    marks = merged_rows(rows, observed.min(), 12)
    assert marks["observed"].max() == 12 and marks["weight"].sum() == len(rows)
    assert np.average(marks["observed"], weights=marks["weight"]) == pytest.approx(observed.mean())
    assert len(as_bytes(plot_predictions(rows), "svg")) < 300_000


def test_a_figure_that_does_not_apply_says_what_it_needs(full, classes):
    ranks_only = classified(2, learners=RidgeClassifier(), train_on="same")
    assert len(ranks_only.plot("roc").data)
    for result, kind, message in [
        (full, "roc", "target of classes"),
        (full, "confusion", "target of classes"),
        (classes, "predictions", "target of numbers"),
        (classes, "curves", "curve=3"),
        (ranks_only, "calibration", "probabilities"),
        (ranks_only, "differences", "no two models"),
    ]:
        with pytest.raises(NoFigure, match=message):
            result.plot(kind)


@pytest.mark.parametrize("jobs", [0, 1])
def test_a_partial_run_is_drawn_or_refused(full, classes, nested, jobs):
    for result in (full, classes, nested):
        records = {name: dict(list(found.items())[:jobs]) for name, found in result.run.records.items()}
        partial = replace(result.run, records=records)
        short = gallery(type(result)(partial, result.metrics, scores_of(partial, result.metrics, partial.splits)))
        drawn = []
        for kind in KINDS:
            try:
                drawn.append(len(short.draw(kind).data))
            except NoFigure:
                continue
        assert all(drawn) and (len(drawn) > 1) == bool(jobs)


def test_choosing_what_to_draw(full):
    for kind in ("differences", "estimates", "calibration", "predictions"):
        assert full.plot(kind, subsets=NAMES[2::-2]).data["test_subset"].unique().tolist() == NAMES[2::-2]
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


def test_with_two_subsets_the_transfer_matrix_agrees_with_other():
    result = run(sites(list("ab")).assign(y=lambda data: data["y"] + np.sin(data.index) * 2), transfer=True)
    figure, columns = result.plot("transfer"), ["difference", "margin"]
    other = result.compare().query("learner == 'ols' and train_on == 'other' and sizing == 'full'")
    np.testing.assert_allclose(figure.data.query("train_subset != test_subset")[columns], other[columns])
    assert figure.scales.get_scales("fill").limits == (0, figure.data["shade"].max())


def test_validation_curves_keep_to_the_region_of_the_choice(full):
    shown, tried = full.plot("validation").data, full.tuning.query("learner == 'linear' and sizing == 'full'")
    assert shown["chosen"].sum() == tried["chosen"].sum()
    assert (
        shown.query("train_on == 'same'")["validation"].max()
        < tried.query("train_on == 'same'")["validation"].max() / 2
    )


def test_a_long_list_of_candidates_keeps_the_choice():
    results = pd.DataFrame({"a": np.arange(200), "b": "x", "c": np.arange(200) % 2, "subtrain": 0.0, "se": 0.1})
    figure = plot_candidates(results.assign(validation=200.0 - results["a"], chosen=results["a"] == 199), "mse")
    assert figure.data["chosen"].sum() == 1 and "80 of 200" in key(figure)


def test_absent_coefficients_count_as_zero():
    found = pd.DataFrame({"test_subset": ["a"], "fold": 1, "feature": "x", "label": None, "standardised": 6.0})
    fits = pd.DataFrame({"test_subset": list("aaabbb"), "fold": [1, 2, 3] * 2})
    assert plot_coefficients(found, fits).data.groupby("test_subset")["standardised"].mean().tolist() == [2, 0]


def test_the_split_picture_has_the_true_counts():
    blocks = soak_splits(sites(), subset="site", folds=3).plot(NAMES[2], 2).data.query("set == 'train'")
    rows = (20 * (blocks["xmax"] - blocks["xmin"]) / CELL_WIDTH).groupby(blocks["panel"], observed=True).sum()
    assert rows.round(6).tolist() == [40, 120, 160, 40, 40, 40]


def test_effects(full, nested):
    assert len(plot_effects({"one": full, "two": full.compare()}).data) == 2 * 2 * len(NAMES)
    with pytest.raises(ValueError, match="compares learners"):
        plot_effects({"one": nested})
    with pytest.raises(ValueError, match="different metrics"):
        plot_effects({"one": full, "two": full.compare("mae")})


def test_a_report_draws_only_its_main_figure_twice(full, fifty, classes, nested, monkeypatch):
    drawn = []
    monkeypatch.setattr(gallery_module, "as_source", lambda figure: drawn.append(figure) or "source")
    for result, kinds in [
        (full, ["predictions", "curves", "transfer"]),
        (fifty, ["predictions", "transfer"]),
        (classes, ["confusion"]),
        (nested, ["predictions", "validation"]),
    ]:
        drawn.clear()
        first, *rest = gallery(result).pictures()
        assert [picture["kind"] for picture in (first, *rest)] == ["differences", "estimates", *kinds]
        assert first["narrow"] and len(drawn) == len(rest) + 2 and all(picture["alt"] for picture in rest)


def test_users_text_stays_text(full):
    main = next(gallery(full).pictures())
    for source in (main["source"], main["narrow"]):
        drawn = "".join(ElementTree.fromstring(b64decode(source.partition(",")[2])).itertext())
        assert NAMES[0] in drawn and NAMES[1] in drawn


def test_files(nested):
    files = gallery(nested).files("pdf", "single")
    assert {"differences.pdf", "estimates.pdf", "validation-tree.pdf", "splits.pdf"} <= set(files)
    assert all(re.fullmatch(r"[a-z-]+\.pdf", name) for name in files)
    assert all(b"/MediaBox [ 0 0 252 " in content and b"Type3" not in content for content in files.values())
    assert as_bytes(gallery(nested).draw("differences", "single"), "pdf") == files["differences.pdf"]
    assert struct.unpack(">I", as_bytes(gallery(nested).draw("scores", 4), "png")[16:20]) == (1200,)
    for options, message in [({"format": "jpg"}, "format"), ({"width": 89}, "inches"), ({"width": "wide"}, "single")]:
        with pytest.raises(ValueError, match=message):
            gallery(nested).files(**options)
