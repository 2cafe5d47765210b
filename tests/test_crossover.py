"""The crossover test, and the answers that rest on it, through `soak`."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.calibration import Setting, calibration, power
from benchmarks.populations import Design
from helpers import QUIET, sites, soak
from plotnine.data import penguins
from scipy import stats

import soak_nb


def extra_loss(predictions, subset):
    """Each row's squared error under other, minus that under same."""
    rows = predictions.query("learner == 'linear' and sizing == 'full' and test_subset == @subset")
    loss = rows.assign(loss=(rows.observed - rows.predicted) ** 2, train_on=rows.train_on.astype(str))
    wide = loss.pivot(index="row", columns="train_on", values="loss")
    return wide["other"] - wide["same"]


def test_it_is_the_more_cautious_two_sample_t_test_with_twice_the_variance():
    data = sites((40, 120, 200))
    result = soak(data.assign(y=data.y + 0.5 * (data.site == "s0")), test_subsets="s0")
    here, elsewhere = (extra_loss(table, "s0") for table in (result.predictions, result.crossover_predictions))
    assert len(elsewhere) == 4 * len(here) and "s0" not in set(data.site[elsewhere.index])
    welch, student = (stats.ttest_ind(here, elsewhere, equal_var=pooled) for pooled in (False, True))
    found = result.crossover().iloc[0]
    assert found.advantage == pytest.approx(here.mean() - elsewhere.mean())
    assert found.p_value == pytest.approx(stats.t.sf(min(welch.statistic, student.statistic) / 2**0.5, welch.df))


@pytest.mark.parametrize("metric", ["error_rate", "auc", "f1"])
def test_two_subsets_make_one_test(metric):
    data = sites((80, 200), classes=2)
    data = data.assign(y=(data.y == "q") ^ (data.site == "s0"))
    both = soak(data, metrics=metric).crossover().query("learner == 'linear'")
    alone = soak(data, metrics=metric, test_subsets="s1").crossover().query("learner == 'linear'")
    assert both.differs.all()
    np.testing.assert_allclose(both.p_value, alone.p_value.iloc[0])


def test_an_own_metric_finds_the_subset_that_differs():
    data = sites((300, 300, 300))
    result = soak(data.assign(y=data.y + data.a * (data.site == "s1")), metrics=lambda a, b: np.median(np.abs(a - b)))
    assert result.crossover().query("learner == 'linear'").set_index("test_subset").advantage.idxmax() == "s1"
    assert result.answers().set_index("test_subset").loc["s1", "transfers"] == "no"


def test_the_penguins_get_decided_answers():
    birds = penguins.dropna().drop(columns=["island", "year"])
    found = soak_nb.soak(birds, target="body_mass_g", subset="species", **QUIET).answers()
    assert (found.transfers == "no").all() and found.gap.isin(["subset", "both"]).all()


@pytest.mark.parametrize("seed", range(5))
def test_every_image_of_canada_fires_differs(shared, seed):
    result = soak_nb.soak(shared("canada_fires"), target="y", subset="image", seed=seed, equal_size=False, **QUIET)
    assert result.compare().query("learner == 'linear' and train_on == 'other'").verdict.tolist() == ["worse"] * 4
    assert result.answers().gap.tolist() == ["subset"] * 4


def test_the_vowel_gap_is_a_matter_of_speakers(shared):
    vowel = shared("vowel")
    options = {"target": "y", "subset": "predefined_set", "task": "classification", **QUIET}
    options |= {"train_on": ["same", "other"], "equal_size": False}
    by_row = soak_nb.soak(vowel.drop(columns="speaker"), folds=5, **options).answers()
    by_speaker = soak_nb.soak(vowel, group="speaker", folds=7, **options).answers()
    assert by_row.transfers.tolist() == ["no"] * 2
    assert by_speaker[["transfers", "gap"]].eq("unclear").all(axis=None)


def test_a_heavy_tail_does_not_stop_the_default_learner_from_learning():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    data = pd.DataFrame({"x": x, "y": x + np.exp(1.5 * rng.normal(size=len(x)))})
    result = soak_nb.nested_cv(data, target="y", **QUIET)
    assert result.refit().predict(pd.DataFrame({"x": [0.0, 1.0]})) @ [-1, 1] > 0.7


def test_the_benchmark_sees_few_false_alarms_and_finds_shifts():
    (rates,) = calibration(Setting(Design((40,) * 3, noise="skewed"), folds=3), 25).itertuples()
    assert rates.blamed <= 0.1 and min(rates.full, rates.equal) >= 0.9
    assert power(Setting(Design((150, 150), shift=1), folds=3), 10)[1] >= 0.8
