import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import StratifiedGroupKFold, cross_validate

from soak_nb.folds import BalancedKFold, assign_folds, fold_codes, strata_of


def counts(codes, fold):
    return pd.crosstab(codes, np.asarray(fold)).to_numpy()


def imbalance(codes, fold):
    table = counts(codes, fold)
    return round(((table - table.mean(axis=1, keepdims=True)) ** 2).sum(), 6)


def spread(codes, fold):
    return np.ptp(counts(codes, fold), axis=1).max()


def partition(fold):
    return tuple(pd.factorize(fold)[0])


def mixed_groups(rng, n_groups, n_classes, largest=40):
    groups = np.repeat(np.arange(n_groups), rng.integers(1, largest, n_groups))
    return rng.multinomial(1, rng.dirichlet(np.ones(n_classes), n_groups)[groups]).argmax(axis=1), groups


def folds_of(splitter, y, groups):
    fold = np.full(len(y), -1)
    for k, (_, test) in enumerate(splitter.split(y, y, groups)):
        fold[test] = k
    return fold


@pytest.mark.parametrize("n, k", [(12, 3), (500, 5)])
def test_each_fold_has_one_of_every_k_neighbouring_values(n, k):
    data = pd.DataFrame({"y": np.arange(n) + 0.5}).sample(frac=1, random_state=0)
    fold = assign_folds(data, k, stratify="y").sort_index().to_numpy()
    assert (np.sort(fold.reshape(-1, k)) == np.arange(1, k + 1)).all()


def test_columns_of_different_types_are_each_and_together_in_proportion():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"site": rng.choice(list("abcdef"), 157), "ill": rng.random(157) < 0.2})
        fold = assign_folds(data, 7, stratify=["site", "ill"], seed=seed)
        for codes in ([data.site, data.ill], data.site, data.ill, np.zeros(157)):
            assert spread(codes, fold) <= 1


def test_strata_that_cross_subsets_are_exact_too():
    rng = np.random.default_rng(0)
    strata, subsets = 1000 * rng.integers(5, size=203), 7 - rng.integers(9, size=203)
    fold = fold_codes(6, strata, subsets=subsets)
    assert spread(strata, fold) <= 1 and spread(subsets, fold) <= 1


def test_amounts_are_cut_within_labels_and_missing_values_are_a_level():
    data = pd.DataFrame({"x": [*np.arange(8) + 0.5, np.nan, np.nan], "s": ["a", None] * 5})
    assert partition(strata_of(data, ["x", "s"], 2)) == (0, 1, 0, 1, 2, 3, 2, 3, 4, 5)
    assert not strata_of(data, None, 2).any()


def test_two_continuous_columns_share_the_bins():
    data = pd.DataFrame({"day": pd.date_range("2020", periods=400), "n": pd.array(np.arange(400) % 25, "Int64")})
    strata = strata_of(data, ["day", "n"], 5)
    assert 16 <= strata.max() + 1 <= 20
    assert data.n.groupby(strata).std().max() < data.n.std() / 2
    assert data.day.groupby(strata).std().max() < data.day.std() / 2


def test_a_numeric_subset_is_labels_however_many_values_it_has():
    data = pd.DataFrame({"year": np.repeat(np.arange(1990, 2020), 4), "g": np.arange(120)})
    assert (counts(data.year, assign_folds(data, 4, stratify="year", subset="year", group="g")) == 1).all()


@pytest.mark.parametrize(
    "groups, message",
    [
        ([1, 1, 2, 2, 3, 3], "5 folds from 3 groups"),
        ([1, 2, 3, None, None, 4], "'g' has 2 missing values"),
        ([1, "1", 2, 3, 4, 5], "mixes text with other types"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        assign_folds(pd.DataFrame({"g": groups}), 5, group="g")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 9}, "9 folds from 4 rows"),
        ({"folds": 2, "stratify": "S"}, "Did you mean 's'"),
        ({"folds": 2, "stratify": np.zeros(3)}, "stratify"),
        ({"folds": 2, "subset": "s"}, "'s' has 2 missing values"),
        ({"folds": 2, "seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        assign_folds(pd.DataFrame({"s": ["a", "b", None, None]}), **arguments)


def test_rows_stay_aligned_on_a_repeated_index():
    data = pd.DataFrame({"g": np.arange(40) // 4, "x": np.arange(40) / 7}, index=[3, 1] * 20)
    before, fold = data.copy(), assign_folds(data, 5, stratify="x", group="g")
    assert fold.index.equals(data.index) and data.equals(before)
    assert np.array_equal(fold, assign_folds(data.reset_index(drop=True), 5, stratify="x", group="g"))


@pytest.mark.parametrize("k", [5, 10])
@pytest.mark.parametrize("region", ["region3", "region4"])
def test_aztrees_has_every_region_in_every_fold(shared, region, k):
    trees = shared("aztrees")
    fold = assign_folds(trees, k, stratify=[region, "y"], group="polygon")
    assert counts(trees[region], fold).min() > 0
    assert fold.groupby(trees.polygon).nunique().max() == 1


def test_the_search_ties_with_brute_force_when_groups_span_subsets():
    ways = np.array([way for way in product(range(3), repeat=8) if len(set(way)) == 3])
    for seed in range(30):
        rng = np.random.default_rng(seed)
        y, groups = mixed_groups(rng, 8, 2, largest=12)
        subsets = rng.integers(4, size=(8, 2))[groups, rng.integers(2, size=len(y))]
        by_class, by_subset = (np.eye(3)[ways].transpose(0, 2, 1) @ counts(groups, c) for c in (y, subsets))
        gaps = ((by_class - by_class.mean(axis=1, keepdims=True)) ** 2).sum(axis=(1, 2)).round(6)
        fold = fold_codes(3, y, groups, subsets, seed, effort=8)
        assert (counts(groups, fold) > 0).sum(axis=1).max() == 1
        assert ((counts(subsets, fold) == 0).sum(), imbalance(y, fold)) == min(zip((by_subset == 0).sum((1, 2)), gaps))


def test_no_fold_is_empty_even_beside_a_giant_group():
    for n_groups in range(6, 10):
        groups = np.repeat(np.arange(n_groups), [500] + [1] * (n_groups - 1))
        assert set(fold_codes(6, groups, groups)) == set(range(6))


def test_many_small_subsets_all_reach_every_fold():
    rng = np.random.default_rng(0)
    y, groups = mixed_groups(rng, 250, 2)
    assert counts(groups // 5, fold_codes(5, groups // 5 * 2 + y, groups, groups // 5)).min() > 0


@pytest.mark.parametrize("n_groups, share", [(12, 1), (60, 1), (300, 0.25)])
def test_imbalance_beside_scikit_learn(n_groups, share):
    for seed, (n_classes, k) in enumerate([(2, 5), (3, 10), (5, 4)]):
        y, groups = mixed_groups(np.random.default_rng(seed), n_groups, n_classes)
        floor = imbalance(y, fold_codes(k, y))
        theirs = imbalance(y, folds_of(StratifiedGroupKFold(k), y, groups))
        assert imbalance(y, fold_codes(k, y, groups)) - floor <= share * (theirs - floor)


def test_seeds_repeat_and_differ():
    unequal = np.repeat(np.arange(8), np.arange(1, 9))  # 1 to 8 split evenly in 7 ways
    for strata, groups in [(0 * unequal, unequal), (0 * unequal, None), (np.arange(36), None)]:
        found = [partition(fold_codes(2, strata, groups, seed=seed)) for seed in [0, *range(12)]]
        assert found[0] == found[1] and len(set(found)) >= 3
        assert {sum(fold) for fold in found} == {18}


def test_the_splitter_gets_groups_with_and_without_routing():
    groups, X = np.repeat(list("abcdefgh"), 5), np.arange(40.0)[:, None]
    for routing, extra in [(False, {"groups": groups}), (True, {"params": {"groups": groups}})]:
        with config_context(enable_metadata_routing=routing):
            found = cross_validate(DummyRegressor(), X, X[:, 0], cv=BalancedKFold(4), return_indices=True, **extra)
        assert sorted(np.concatenate(found["indices"]["test"])) == list(range(40))
        assert all(not set(groups[a]) & set(groups[b]) for a, b in zip(*found["indices"].values()))


def test_the_splitter_takes_any_target_and_scikit_learns_arguments():
    X = [[i] for i in range(12)]
    for y in (None, ["a", "b"] * 6, pd.DataFrame({"a": [0, 1] * 6, "b": list("xxxxxxyyyyyy")}, index=[0] * 12)):
        assert [len(test) for _, test in BalancedKFold(3).split(X, y)] == [4, 4, 4]
    named, plain = BalancedKFold(3, shuffle=True, random_state=4), BalancedKFold(3, seed=4)
    assert np.array_equal(folds_of(named, np.zeros(12), None), folds_of(plain, np.zeros(12), None))


def test_numba_is_not_loaded_without_groups():
    code = "import sys; from soak_nb.folds import fold_codes; fold_codes(2, [0] * 4); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
