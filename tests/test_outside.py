"""Predictions that were made elsewhere give the result that `soak` would, or an error that names what is wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import nested_cv, sites, soak
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

from soak_nb import NestedResult, export_splits, from_predictions

NUMBERS = sites((24, 30, 120)).assign(plot=np.arange(174) // 2, w=np.arange(174) % 3 + 1.0)
CLASSES = sites((40, 50), classes=2)
FEATURES = ["a", "b"]


def filled(data, model, **settings):
    """The exported splits, with predictions made as a user would make them."""
    lines = export_splits(data, **{"target": "y", "subset": "site", "folds": 3, **settings})
    X, predicted = data[FEATURES].to_numpy(), []
    for _, own in lines.groupby("model"):
        train, rest = own[own.set == "train"], own[own.set != "train"]
        model.fit(X[train.row], train.observed, train.get("weight"))
        if isinstance(model, Ridge):
            predicted.append(pd.DataFrame({"predicted": model.predict(X[rest.row])}, rest.index))
        else:
            predicted.append(pd.DataFrame(model.predict_proba(X[rest.row]), rest.index, "proba_" + model.classes_))
    return lines.join(pd.concat(predicted))


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_dtype=False, check_categorical=False, rtol=1e-7)


@pytest.fixture(scope="module")
def table():
    return filled(NUMBERS, Ridge(), equal_size=False)


@pytest.mark.parametrize(
    "data, model, settings",
    [
        (NUMBERS, Ridge(), {"group": "plot", "weight": "w", "seed": 3}),
        (NUMBERS.assign(site=NUMBERS.site.str[1].astype(int)), Ridge(), {"train_on": ["same", "past"], "curve": 1}),
        (NUMBERS, Ridge(), {"test_subsets": "s1", "equal_size": False}),
        (CLASSES, GaussianNB(), {"draws": 2}),
    ],
)
def test_a_round_trip_equals_soak(data, model, settings):
    expected = soak(data, features=FEATURES, learners={"outside": model}, folds=3, **settings)
    found = from_predictions(filled(data, model, **settings).sample(frac=1, random_state=0))
    assert_same(found.scores, expected.scores)
    assert_same(found.compare(), expected.compare())
    assert_same(found.answers(), expected.answers())
    assert found.complete and found.about.subsets == expected.about.subsets
    if expected.crossover_predictions is not None:
        assert_same(found.crossover(), expected.crossover())


def test_without_subsets_it_is_plain_cross_validation():
    found = from_predictions(pl.from_pandas(filled(NUMBERS, Ridge(), subset=None)))
    assert isinstance(found, NestedResult)
    assert_same(found.scores, nested_cv(NUMBERS, features=FEATURES, learners={"outside": Ridge()}, folds=3).scores)


def test_the_least_table_gets_its_baseline_and_a_report(table):
    least = table.query("set == 'test'")[["test_subset", "train_on", "fold", "row", "observed", "predicted"]]
    result = from_predictions(least.assign(row=least.row + 1), name="height")
    assert_same(result.scores, from_predictions(table).scores)
    assert result.crossover_predictions is None and "height" in result.page()


def test_no_baseline_is_made_up_where_the_train_rows_are_unknown():
    lines = filled(NUMBERS, Ridge(), test_subsets=["s0", "s1"]).query("set == 'test'").drop(columns="subset")
    result = from_predictions(lines)
    baseline = result.scores.query("learner == 'featureless'")
    assert set(zip(baseline.train_on, baseline.sizing)) == {("same", "full")}
    assert "which rows they trained on" in result.summary() and "<img" in result.page()


def test_one_probability_or_bare_classes_will_do():
    lines = filled(CLASSES, GaussianNB(), equal_size=False)
    bare = lines.assign(predicted=np.where(lines.proba_q > 0.5, "q", "p")).drop(columns=["proba_p", "proba_q"])
    both = pd.concat([lines.drop(columns="proba_q").assign(learner="one"), bare.assign(learner="bare")])
    scores, expected = from_predictions(both).scores, from_predictions(lines).scores.query("learner == 'outside'").value
    for learner in ("one", "bare"):
        assert scores[scores.learner == learner].value.tolist() == pytest.approx(expected.tolist())
    for faulty, message in [
        (lines.assign(proba_q=lines.proba_q * 3), "do not sum to 1"),
        (lines.rename(columns={"proba_q": "proba_x"}), "'proba_x' names no observed class"),
        (bare.assign(predicted=lines.proba_q), "Name a column of probabilities proba_q"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_predictions(faulty)


def first(table, set_name):
    return table.index == table.index[table.set == set_name][0]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda t: t.drop(columns="fold"), "'fold' is not in the data"),
        (lambda t: t.drop(columns="predicted"), "has no predictions"),
        (lambda t: t.assign(train_on=t.train_on.str.replace("other", "others")), "Did you mean 'other'"),
        (lambda t: t[~first(t, "test")], r"lacks 1 test prediction, in 1 split: .*'s0', train_on 'same', fold 1 lacks"),
        (lambda t: t[t.model != 2], "test_subset 's0', train_on 'other', fold 1 lacks rows"),
        (lambda t: t[~((t.test_subset == "s1") & (t.train_on == "all"))], "in 3 splits"),
        (lambda t: t[~((t.test_subset == "s1") & t.fold.isin([2]))], "No line tests the rows .* 's1'"),
        (lambda t: t.assign(predicted=t.predicted.mask(first(t, "test"))), "On 1 line, predicted is missing"),
        (lambda t: t.assign(predicted=t.predicted.mask(first(t, "crossover"))), "in the crossover set of"),
        (lambda t: t[~first(t, "crossover")], "lacks 1 crossover prediction"),
        (lambda t: t[(t.set != "crossover") | (t.test_subset != "s2")], "crossover lines are missing for 3 test sets"),
        (lambda t: pd.concat([t, t[first(t, "test")]]), "repeats 1 prediction"),
        (lambda t: t.assign(observed=t.observed + first(t, "test")), "two values of observed"),
        (lambda t: t[t.set != "train"].drop(columns="set"), "mark a prediction for another subset's row"),
        (lambda t: t.assign(group=t.row // 10), "The folds cut"),
        (lambda t: pd.concat([t, t[first(t, "test")].assign(set="train")]), "Model 1 both trains on and predicts"),
        (lambda t: t[(t.set != "train") | (t.model != 3)], "3 have no train lines"),
        (lambda t: pd.concat([t.assign(learner="a"), t[t.model != 3].assign(learner="b")]), "learner 'b', .* lacks"),
    ],
)
def test_a_faulty_table_is_refused_by_name(table, spoil, message):
    with pytest.raises(ValueError, match=message):
        from_predictions(spoil(table))
