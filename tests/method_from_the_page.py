"""The statistics, written from nbs/guides/method.ipynb without sight of the package's code.

Nothing here imports soak_nb. The inputs are the tidy tables of a result, and the numbered
headings are the page's. Change this file only to follow a change in the page.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
MODEL = ["learner", "test_subset", "train_on", "sizing"]


class Rows(NamedTuple):
    "One model's predictions. Classes are 0 and 1, and a regression has the one class 0."

    unit: np.ndarray
    weight: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    probability: np.ndarray
    row_class: np.ndarray

    def where(self, keep):
        return Rows(*(column[keep] for column in self))


def joined(parts):
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def models(predictions):
    "The rows, in the data's order, as `found[model][fold][draw]`."
    table = predictions.sort_values("row").reset_index(drop=True)
    probabilities = table.filter(like="proba_").to_numpy()
    observed, predicted, zeros = table["observed"], table["predicted"], np.zeros(len(table))
    if probabilities.size:
        observed, predicted = observed.cat.codes, predicted.cat.codes
    rows = Rows(
        unit=table.get("group", table["row"]).to_numpy(),
        weight=np.asarray(table.get("weight", zeros + 1)),
        observed=observed.to_numpy(float),
        predicted=predicted.to_numpy(float),
        probability=probabilities[:, 1] if probabilities.size else zeros,
        row_class=observed.to_numpy() if probabilities.size else zeros,
    )
    found = {}
    places = table.groupby([*MODEL, "fold", "draw"], observed=True).indices
    for (*model, fold, draw), keep in places.items():
        found.setdefault(tuple(model), {}).setdefault(fold, {})[draw] = rows.where(keep)
    return found


# 1. A score and its effects


@dataclass(frozen=True)
class Metric:
    "`parts` gives the shares and influences of a test set's rows."

    score: Callable
    parts: Callable
    loss: Callable | None = None
    higher_is_better: bool = False
    perfect: float = 0.0
    span: float = np.inf
    is_rate: bool = False
    measures_bias: bool = True


def fractions(rows):
    return rows.weight / rows.weight.sum()


def squared_error(rows):
    return (rows.observed - rows.predicted) ** 2


def wrong(rows):
    return (rows.observed != rows.predicted).astype(float)


def mean_of(loss, **traits):
    def parts(rows, score):
        return fractions(rows), fractions(rows) * (loss(rows) - score)

    return Metric(lambda rows: fractions(rows) @ loss(rows), parts, loss, **traits)


def rmse(rows):
    return np.sqrt(fractions(rows) @ squared_error(rows))


def rmse_parts(rows, score):
    return fractions(rows), fractions(rows) * (squared_error(rows) - score**2) / (2 * score)


def shares_and_placements(rows):
    same_class = rows.observed[:, None] == rows.observed
    share = rows.weight / (same_class @ rows.weight)
    order = np.sign(rows.probability[:, None] - rows.probability)
    correct = (1 + order * (rows.observed[:, None] - rows.observed)) / 2
    return share, (correct * ~same_class) @ share


def auc(rows):
    if len(set(rows.observed)) < 2:
        return np.nan
    share, placement = shares_and_placements(rows)
    return share @ placement / 2


def auc_parts(rows, score):
    share, placement = shares_and_placements(rows)
    return share, share * (placement - score)


def own_metric(function, **traits):
    "A metric from `function(observed, predicted, weight)`, with jackknife influences."

    def score(rows):
        return function(rows.observed, rows.predicted, rows.weight) if len(rows.unit) else np.nan

    def parts(rows, whole):
        share, influence = fractions(rows), np.zeros(len(rows.unit))
        for unit in np.unique(rows.unit):
            inside = rows.unit == unit
            held, without = share[inside].sum(), score(rows.where(~inside))
            if np.isnan(without):
                share[inside] /= held
            else:
                influence[inside] = (1 - held) * (whole - without) / inside.sum()
        return share, influence

    return Metric(score, parts, **traits)


METRICS = {
    "mse": mean_of(squared_error),
    "rmse": Metric(rmse, rmse_parts, squared_error),
    "error_rate": mean_of(wrong, span=1, is_rate=True),
    "auc": Metric(auc, auc_parts, higher_is_better=True, perfect=1, span=1, is_rate=True, measures_bias=False),
}


class Scored(NamedTuple):
    "A test set: its rows in each draw, and its weight c in the mean score."

    draws: dict
    weight: float


class Effects(NamedTuple):
    mean: float
    effect: np.ndarray
    share: np.ndarray
    step: float
    bias: float


def reach(share, rows):
    "Each row's part of its unit's reach."
    if share.sum() < 1 + 1e-9:
        return share
    parts = np.empty(len(share))
    for unit in np.unique(rows.unit):
        inside = rows.unit == unit
        by_class = [share[inside & (rows.row_class == c)].sum() for c in set(rows.row_class)]
        parts[inside] = max(share[inside].sum() / share.sum(), *by_class) / inside.sum()
    return parts


def measured_bias(mean, test_sets, metric):
    pooled = [
        metric.score(joined(draws[draw] for draws, _ in test_sets if draw in draws))
        for draw in {draw for draws, _ in test_sets for draw in draws}
    ]
    return mean - np.mean(pooled)


def effects(test_sets, metric):
    scores = [[metric.score(rows) for rows in draws.values()] for draws, _ in test_sets]
    mean = np.dot([c for _, c in test_sets], [np.mean(by_draw) for by_draw in scores])
    by_row = []
    for (draws, c), by_draw in zip(test_sets, scores, strict=True):
        share, influence = np.mean(list(map(metric.parts, draws.values(), by_draw)), axis=0)
        rows = next(iter(draws.values()))
        effect = influence + reach(share, rows) * (np.mean(by_draw) - mean)
        by_row.append((rows.unit, c * effect, c * share))
    unit, effect, share = map(np.concatenate, zip(*by_row, strict=True))
    unit = np.unique(unit, return_inverse=True)[1]
    return Effects(
        mean,
        effect=np.bincount(unit, effect),
        share=np.bincount(unit, share) / share.sum(),
        step=(share**2).sum() / share.sum() if metric.is_rate else 0.0,
        bias=measured_bias(mean, test_sets, metric) if metric.measures_bias else 0.0,
    )


# 2. The interval for a difference


class Difference(NamedTuple):
    "D, V and N, and the two mean scores."

    value: float
    variance: float
    units: float
    means: tuple


def difference(first, second, metric):
    a, b = effects(first, metric), effects(second, metric)
    effect, share, step = a.effect - b.effect, (a.share + b.share) / 2, (a.step + b.step) / 2
    if metric.is_rate and np.allclose(effect, 0, atol=1e-12):
        step = max(step, (share**2).sum())
    spread = (effect**2 / (1 - share)).sum() if len(share) > 1 else np.nan
    variance = spread + step**2 + (a.bias - b.bias) ** 2
    value = 0.0 if np.isclose(a.mean, b.mean, rtol=1e-9, atol=0) else a.mean - b.mean
    return Difference(value, variance, 1 / (share**2).sum(), (a.mean, b.mean))


def t_test(value, error, df, metric):
    half = stats.t.ppf(1 - ALPHA / 2, df) * error
    low, high = np.clip([value - half, value + half], -metric.span, metric.span)
    with np.errstate(divide="ignore"):
        p_value = 2 * stats.t.sf(abs(value) / error, df) if value else 1.0
    return {"difference": value, "low": low, "high": high, "p_value": p_value}


def shared_folds(tested, metric):
    "The folds in which every one of the models has a score."
    return [
        fold for fold in tested[0] if all(fold in model and has_score(model[fold].values(), metric) for model in tested)
    ]


def has_score(parts, metric):
    return all(np.isfinite(metric.score(rows)) for rows in parts)


def whole_folds(model, folds):
    return [Scored(model[fold], 1 / len(folds)) for fold in folds]


def holm(p_values):
    ordered = p_values.dropna().sort_values()
    adjusted = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p_values.index)


# 3. The crossover test


def dealt(rows, opposite):
    "Masks of the rows, in batches of about as many units as the opposite side has."
    units = pd.unique(rows.unit)  # in order of their first row
    count = max(1, round(len(units) / len(set(opposite.unit))))
    units = sorted(units, key=lambda unit: rows.row_class[rows.unit == unit].mean())
    return [np.isin(rows.unit, units[start::count]) for start in range(count)]


def batches(side, opposite, folds, metric):
    "The test sets of each of a side's two models. Full size has the one draw 1."
    test_sets = [], []
    for fold in folds:
        both = [model[fold][1] for model in side]
        masks = dealt(both[0], opposite[0][fold][1])
        masks = [keep for keep in masks if has_score((rows.where(keep) for rows in both), metric)]
        for found, rows in zip(test_sets, both, strict=True):
            found += [Scored({1: rows.where(keep)}, 1 / len(folds) / len(masks)) for keep in masks]
    return test_sets


def advantage(here, elsewhere, metric):
    "Each side holds the other model, then the same model."
    if metric.loss:
        metric = mean_of(metric.loss, is_rate=metric.is_rate)
    metric = replace(metric, measures_bias=False)
    folds = shared_folds([*here, *elsewhere], metric)
    if not folds:
        return {"advantage": np.nan, "p_value": np.nan}
    sides = []
    for side, opposite in (here, elsewhere), (elsewhere, here):
        if metric.loss:
            test_sets = [whole_folds(model, folds) for model in side]
        else:
            test_sets = batches(side, opposite, folds, metric)
        sides.append(difference(*test_sets, metric))
    (d1, v1, n1, _), (d2, v2, n2, _) = sides
    value = d2 - d1 if metric.higher_is_better else d1 - d2
    if value == v1 == v2 == 0:
        return {"advantage": 0.0, "p_value": 1.0}
    pooled = ((n1 - 1) * n1 * v1 + (n2 - 1) * n2 * v2) / (n1 + n2 - 2) * (1 / n1 + 1 / n2)
    df = (v1 + v2) ** 2 / (v1**2 / (n1 - 1) + v2**2 / (n2 - 1))
    t = value / np.sqrt(2 * max(v1 + v2, pooled))
    return {"advantage": value, "p_value": stats.t.sf(t, df)}


def crossover(predictions, crossover_predictions, metric, subsets):
    "`subsets` counts those of the data, tested or not."
    sides = models(predictions), models(crossover_predictions)
    records = []
    for learner, subset in dict.fromkeys(model[:2] for model in sides[1]):
        here, elsewhere = (
            [side[learner, subset, train_on, "full"] for train_on in ("other", "same")] for side in sides
        )
        test = advantage(here, elsewhere, metric)
        records.append({"learner": learner, "test_subset": subset, **test})
    table = pd.DataFrame(records)
    if subsets > 2:
        table["p_value"] = table.groupby("learner")["p_value"].transform(holm)
    return table.assign(differs=table["p_value"] < ALPHA)


# 4. Verdicts


def margin(model, means, scores, metric):
    learner, subset, *_ = model
    best = max(means) if metric.higher_is_better else min(means)
    distances = [abs(best - metric.perfect)]
    baseline = scores.get(("featureless", subset, "same", "full"))
    if learner != "featureless" and baseline is not None:
        distances.append(abs(best - baseline["value"].mean()))
    return min(distances) / 10


def weighted_losses(draws, metric):
    return np.mean([rows.weight * metric.loss(rows) for rows in draws.values()], axis=0)


def rests_on_a_handful(first, second, metric):
    if metric.loss is None or np.isfinite(metric.span):
        return False
    losses = sum(
        np.concatenate([weighted_losses(draws, metric) for draws, _ in test_sets]) for test_sets in (first, second)
    )
    handful = min(5, len(losses) // 20)
    return np.sort(losses)[::-1][:handful].sum() > losses.sum() / 2


def verdict(row, metric):
    if row.handful:
        return "unclear"
    if -row.margin <= row.low and row.high <= row.margin:
        return "similar"
    if row.sizing == "equal" and not row.differs:
        return "unclear"
    leaves_out_zero = row.low > 0 or row.high < 0
    if row.p_value < ALPHA or (row.train_on == "other" and row.differs and leaves_out_zero):
        return "better" if (row.difference > 0) == metric.higher_is_better else "worse"
    return "unclear"


def with_verdicts(table, metric):
    family = table.groupby(["learner", "train_on", "sizing"])
    table = table.assign(p_value=family["p_value"].transform(holm))
    return table.assign(verdict=[verdict(row, metric) for row in table.itertuples()])


def fold_scores(scores):
    "For each model, its score and sizes in each fold, averaged over draws."
    means = scores.groupby([*MODEL, "fold"])[["value", "n_train", "n_test"]].mean()
    return {model: part.droplevel(MODEL) for model, part in means.groupby(MODEL)}


def against_same(by_model):
    for model, first in by_model.items():
        learner, subset, train_on, sizing = model
        if train_on != "same":
            yield model, first, by_model[learner, subset, "same", sizing]


def compare(scores, predictions, crossover_table, metric):
    "Other and all against same. `scores` holds one metric."
    by_fold, records = fold_scores(scores), []
    for model, first, same in against_same(models(predictions)):
        record = dict(zip(MODEL, model, strict=True))
        folds = shared_folds([first, same], metric)
        if not folds:
            records.append(record | {"handful": False})
            continue
        test_sets = whole_folds(first, folds), whole_folds(same, folds)
        found = difference(*test_sets, metric)
        record |= t_test(found.value, np.sqrt(2 * found.variance), found.units - 1, metric)
        record["margin"] = margin(model, found.means, by_fold, metric)
        record["handful"] = rests_on_a_handful(*test_sets, metric)
        records.append(record)
    differs = crossover_table[["learner", "test_subset", "differs"]]
    return with_verdicts(pd.DataFrame(records).merge(differs), metric)


# 5. With fold scores only


def corrected_t_test(first, same, metric):
    gaps, df = first["value"] - same["value"], len(first) - 1
    if not df:
        return t_test(gaps.mean(), np.nan, np.nan, metric)
    if np.allclose(first["value"], same["value"], rtol=1e-9, atol=0):
        return t_test(0.0, np.nan, df, metric)
    if np.allclose(gaps, gaps.mean(), rtol=1e-9, atol=0):
        error = abs(gaps.mean()) / stats.t.isf(0.5 ** len(gaps), df)  # gives the sign test
    else:
        n_train = min(first["n_train"].mean(), same["n_train"].mean())
        ratio = 1 / df if np.isnan(n_train) else same["n_test"].mean() / n_train
        error = np.sqrt((1 / len(gaps) + ratio) * gaps.var())
    return t_test(gaps.mean(), error, df, metric)


def compare_fold_scores(scores, metric):
    by_fold, records = fold_scores(scores), []
    for model, first, same in against_same(by_fold):
        first, same = first.dropna(subset="value").align(same.dropna(subset="value"), "inner")
        means = first["value"].mean(), same["value"].mean()
        record = dict(zip(MODEL, model, strict=True)) | corrected_t_test(first, same, metric)
        records.append(record | {"margin": margin(model, means, by_fold, metric)})
    return with_verdicts(pd.DataFrame(records).assign(handful=False, differs=False), metric)
