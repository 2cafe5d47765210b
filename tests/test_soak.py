import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import SPLIT, Logged, fits_in, nested_cv, patients, sites, soak
from pandas.testing import assert_frame_equal
from plotnine.data import mpg
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer, max_error, roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import soak_nb
from soak_nb import check, make_metric, soak_splits


def own(table):
    return table[table.learner != "featureless"]


def test_scores_match_mlr3resampling(shared):
    data = mpg.assign(k=np.arange(len(mpg)) % 5 + 1)
    settings = {"target": "hwy", "subset": "drv", "features": ["displ", "cyl", "year"], "folds": "k", "metrics": "mse"}
    scores = own(soak(data, **settings, learners=LinearRegression(), equal_size=False).scores)
    both = scores.merge(shared("mpg_reference_scores"), on=["test_subset", "train_on", "fold", "n_train", "n_test"])
    assert len(both) == 45
    np.testing.assert_allclose(both.value, both.mse, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "classes, model, metric, scoring",
    [
        (0, Ridge(), "r2", "r2"),
        (2, LinearSVC(), "auc", "roc_auc"),
        (3, LogisticRegression(), "log_loss", "neg_log_loss"),
    ],
)
def test_scores_match_cross_validate(classes, model, metric, scoring):
    data, model = sites(classes=classes), make_pipeline(StandardScaler(), model)
    splits = soak_splits(data, subset="site", target="y", folds=3)
    theirs = cross_validate(model, data[["a", "b"]], data.y, cv=splits, scoring=scoring)["test_score"]
    np.testing.assert_allclose(own(soak(data, learners=model, metrics=metric, folds=3).scores).value, abs(theirs))


@pytest.mark.parametrize("sizes, fits", [((40, 60), 3 * 4), ((40, 60, 80), 7 * 4)])
def test_each_distinct_train_set_is_fitted_once(tmp_path, sizes, fits):
    settings = {"learners": Logged(tmp_path / "log"), "equal_size": False, "transfer": True, "folds": 4}
    soak(sites(sizes), **settings)
    done = fits_in(tmp_path / "log")
    assert (
        len(done) == len(set(done)) == fits == check(sites(sizes), target="y", subset="site", **settings).fits["Logged"]
    )


def test_one_seed_gives_one_result_for_any_n_jobs():
    class Noisy(DummyRegressor):
        def predict(self, X):
            return super().predict(X) + np.random.normal(size=len(X))

    settings = {"learners": [RandomForestRegressor(3), Noisy(), "linear", "tree"], "folds": 3}
    state = np.random.get_state()[1].copy()
    first = soak(sites(), **settings)
    assert_frame_equal(first.predictions, soak(sites(), **settings, n_jobs=2).predictions, check_exact=True)
    assert not first.scores.equals(soak(sites(), **settings, seed=1).scores)
    assert (state == np.random.get_state()[1]).all()


def test_rows_stay_aligned_and_the_frame_is_unchanged():
    data = sites()
    odd = data.set_axis(np.arange(len(data))[::-1] // 3)
    before, result = odd.copy(), soak(odd, learners=["linear", Ridge(copy_X=False)])
    assert_frame_equal(odd, before)
    assert_frame_equal(result.scores, soak(data, learners=["linear", Ridge()]).scores)
    assert (result.predictions.observed == data.y.to_numpy()[result.predictions.row]).all()


@pytest.mark.parametrize("learner", ["linear", "neighbors", "tree", "boosting"])
@pytest.mark.parametrize("kind", ["text", "boolean", "date"])
def test_built_in_learners_take_a_frame_as_it_comes(learner, kind):
    rng = np.random.default_rng(0)
    on = rng.random(120) < 0.5
    clue = {"text": np.where(on, "on", "off"), "boolean": on, "date": pd.to_datetime(on * 90, unit="D")}[kind]
    data = pd.DataFrame({"clue": clue, "y": np.where(on, "yes", "no"), "void": np.nan, "same": "x"})
    data["gappy"] = pd.array(np.where(rng.random(120) < 0.2, None, rng.integers(3, size=120)), "Int64")
    assert own(nested_cv(data, learners=learner, folds=3).scores).value.max() == 0


def test_weights_reach_fits_and_scores():
    data = pd.DataFrame({"y": [0, 0, 1] * 2, "w": [1, 1, 8] * 2, "k": [1] * 3 + [2] * 3, "x": 0})
    result = nested_cv(data, weight="w", folds="k", metrics="accuracy", learners=DummyClassifier())
    assert list(result.scores.value) == [0.8] * 4


def test_a_class_that_train_lacks_has_probability_zero():
    data = pd.DataFrame({"y": list("aaabbc" + "abd"), "k": [1] * 6 + [2] * 3, "x": 0})
    result = nested_cv(data, folds="k", metrics="log_loss", learners=DummyClassifier())
    assert (result.predictions.query("fold == 2").proba_d == 0).all()
    tested = result.scores.query("fold == 2")
    assert (tested.value > 12).all() and tested.note.str.startswith("clipped").all()


def test_an_undefined_auc_has_its_reason():
    data = sites((40, 40), classes=2)
    data.loc[data.site == "s0", "y"] = ["q"] * 2 + ["p"] * 38
    result = soak(data, metrics="auc", learners=LogisticRegression(), equal_size=False)
    undefined = result.scores[result.scores.value.isna()]
    assert set(undefined.note) == {"undefined: the test set has only one class"} and result.failures.empty
    assert set(result.compare().query("test_subset == 's0'").folds) == {2}


def test_one_positive_class_for_every_metric():
    data, settings = sites(classes=2), {"metrics": [f1_score, "auc"], "learners": LogisticRegression()}
    for positive in ("p", "q"):
        result = soak(data, **settings, positive=positive, equal_size=False)
        by_split = result.predictions.groupby(SPLIT, observed=True, sort=False)
        expected = [f1_score(rows.observed, rows.predicted, pos_label=positive) for _, rows in by_split]
        np.testing.assert_allclose(result.score().value, expected)
        assert result.classes[-1] == positive and own(result.score("auc")).value.min() > 0.7


def test_draws_are_not_new_evidence():
    compared = (soak(sites((30, 30)), learners=Ridge(), folds=5, draws=d).compare() for d in (1, 5))
    once, five = (table.query("train_on == 'other'") for table in compared)
    assert_frame_equal(once, five)  # other needs no sample here, so five draws are one


def test_metrics_can_be_added_afterwards():
    result = soak(sites(), learners=Ridge())
    assert_frame_equal(result.score(max_error), soak(sites(), learners=Ridge(), metrics=max_error).scores)


def test_the_transfer_matrix_has_the_same_scores_on_its_diagonal():
    result = soak(sites(), learners=Ridge(), transfer=True)
    diagonal = result.transfers.query("train_subset == test_subset")
    np.testing.assert_allclose(diagonal.value, result.scores.query("train_on == 'same' and sizing == 'full'").value)


def test_models_or_extracts_can_be_kept():
    result = soak(sites(), learners=[Ridge(), KNeighborsRegressor()], keep=lambda model: model.coef_[0])
    assert result.models.model.between(0.6, 1.4).all() and set(result.models.learner) == {"Ridge"}
    assert set(result.failures.stage) == {"keep"} and result.scores.learner.nunique() == 3
    assert soak(sites(), keep=True).models.model[0].predict(sites()).shape == (180,)


@pytest.mark.parametrize(
    "change, settings, message",
    [
        ({}, {"target": "Y"}, "Did you mean 'y'"),
        ({"y": lambda d: d.y.mask(d.index == 3)}, {}, "'y' has 1 missing value, in row 3"),
        ({"a": lambda d: d.a.mask(d.index == 5, np.inf)}, {}, "'a' has 1 infinite value, in row 5"),
        ({"a": lambda d: d.a.astype(object).mask(d.index == 7, "n.d.")}, {}, "'a' has 1 non-numeric value, in row 7"),
        ({"y": lambda d: d.index % 5}, {"learners": "linear"}, "classes or amounts"),
        ({"y": 1.5}, {}, "nothing to predict"),
        ({}, {"learners": LogisticRegression()}, "amounts, such as .* and not classes"),
        ({"q": [[1]] * 180}, {}, "'q' has 180 list-like values"),
        ({"w": -1.0}, {"weight": "w"}, "'w' has 180 negative"),
        ({"w": 1.0}, {"weight": "w", "learners": KNeighborsRegressor()}, "cannot use weights"),
        ({"w": 1.0}, {"weight": "w", "metrics": max_error}, "'max_error' cannot use weights"),
        ({}, {"metrics": make_scorer(max_error)}, "is a scorer"),
        ({}, {"features": ["a", "y"]}, "among the features"),
        ({}, {"features": []}, "no feature columns"),
        ({}, {"metrics": "auc"}, "is for classification"),
        ({}, {"task": "classification"}, "is a regressor"),
        ({}, {"learners": Ridge}, "no estimator object"),
        ({}, {"margin": -1}, "margin must be"),
        ({}, {"n_jobs": 0}, "n_jobs must be"),
        ({}, {"draws": 10**7}, "limit is 1,000,000"),
    ],
)
def test_bad_input_is_refused_before_any_fit(tmp_path, change, settings, message):
    with pytest.raises(ValueError, match=message):
        soak(sites().assign(**change), **{"learners": [Logged(tmp_path / "log"), "linear"], **settings})
    assert not fits_in(tmp_path / "log")


@pytest.mark.parametrize("role, what", [("subset", "subsets"), ("target", "classes"), ("features", "categories")])
def test_an_id_in_the_wrong_role_is_refused(role, what):
    data = sites((15_000, 15_000)).assign(id=lambda d: "p" + d.index.astype(str))
    with pytest.raises(ValueError, match=f"'id' has 30,000 {what}, and the limit is"):
        soak(data, **{role: "id"})


def test_an_id_among_the_features_is_a_finding():
    result = soak(patients(), learners="tree")
    assert list(result.findings.column) == ["patient"]
    assert soak(patients(), learners="tree", group="patient").findings.empty


def test_check_has_the_defaults_of_soak():
    from soak_nb.engine.running.study import Settings

    defaults = vars(Settings("y"))
    assert all(defaults.get(name, value) == value for name, value in soak_nb.soak.__kwdefaults__.items())


@pytest.mark.parametrize("labels", [[0.5, 1.5], pd.interval_range(0, 2), [False, True]])
def test_classes_that_scikit_learn_would_refuse(labels):
    data = sites(classes=2)
    odd = data.assign(y=pd.Categorical.from_codes((data.y == "q") * 1, labels))
    expected, result = (soak(d, learners=LogisticRegression(), metrics="auc") for d in (data, odd))
    assert_frame_equal(result.scores, expected.scores)
    assert list(result.classes) == list(labels)


@pytest.mark.parametrize("spelt", [lambda d: d.date, lambda d: d.to_period("D"), lambda d: pd.Series(d, dtype=object)])
def test_dates_of_any_type_give_one_result(spelt):
    days = pd.Timestamp("2020") + pd.to_timedelta(sites().a.rank().to_numpy(), "D")
    result = soak(sites().assign(a=spelt(days)))
    assert_frame_equal(result.scores, soak(sites().assign(a=days)).scores)
    assert result.findings.empty


def test_an_object_with_only_fit_and_predict_is_a_learner():
    class Bare:
        validation = 0.1

        def fit(self, X, y):
            self.model = LogisticRegression().fit(X, y)

        def predict(self, X):
            return self.model.predict(X)

        def predict_proba(self, X):
            return self.model.predict_proba(X)

    data, settings = sites(classes=3).assign(g=lambda d: d.index // 2), {"metrics": "log_loss", "group": "g"}
    bare, usual = (soak(data, learners={"m": m}, **settings).scores for m in (Bare(), LogisticRegression()))
    assert_frame_equal(bare, usual)


@pytest.mark.parametrize(
    "change, settings, kind",
    [
        ({"a": lambda d: d.a.round(1).astype(str) + " kg"}, {}, "labels"),
        ({"y": lambda d: d.y > d.y.quantile(0.92)}, {"metrics": "error_rate"}, "rare class"),
        ({"g": lambda d: d.site + (d.index % 2).astype(str)}, {"group": "g", "folds": 2}, "small subset"),
    ],
)
def test_findings_through_check(change, settings, kind):
    assert kind in set(check(sites().assign(**change), target="y", subset="site", **settings).findings.kind)


def test_a_result_can_be_pickled():
    result = soak(sites())
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()


def test_a_probability_metric_finds_its_direction_alone():
    result = soak(sites(classes=2), metrics=make_metric(roc_auc_score), equal_size=False)
    assert result.metrics[0].higher_is_better
    np.testing.assert_allclose(result.scores.value, result.score("auc").value)


def test_a_much_harder_train_set_is_not_put_down_to_tuning():
    data = sites([60] * 12)
    data["y"] = data.y / 5 + data.site.str[1:].astype(int)  # each site has its own level, which no feature tells
    found = soak(data, test_subsets="s0")
    assert set(own(found.compare()).verdict) == {"worse"} and list(found.answers().gap) == ["subset"]


def crossover_data(n_sites, spanning):
    """Sites of unequal size with given folds, and plots that lie in one site or span several."""
    rng = np.random.default_rng(n_sites)
    data = sites(rng.integers(24, 90, n_sites), classes=2)
    plot = data.index // 3 if spanning else data.groupby("site").cumcount() // 3 + 100 * data.site.str[1:].astype(int)
    return data.assign(plot=plot, k=plot % 3)


@pytest.mark.parametrize("n_sites", [2, 3, 9])
@pytest.mark.parametrize("units", ["rows", "plots", "spanning plots"])
def test_the_crossover_predicts_one_sample_of_whole_units_from_elsewhere(n_sites, units):
    data = crossover_data(n_sites, spanning=units == "spanning plots")
    data["plot"] = data.index if units == "rows" else data["plot"]
    settings = {"features": ["a", "b"], "folds": "k", "group": None if units == "rows" else "plot"}
    result = soak(data, learners=LinearSVC(), **settings, equal_size=False)
    found = result.crossover_predictions
    assert list(found) == list(result.predictions) and set(found.sizing) == {"full"}
    assert found.groupby(SPLIT, observed=True).ngroups == 2 * 2 * 3 * n_sites
    for (site, k), rows in found.groupby(["test_subset", "fold"], observed=True):
        (sample,) = {tuple(some.row) for _, some in rows.groupby(["learner", "train_on"], observed=True)}
        here, elsewhere = data[(data.k == k) & (data.site == site)], data[(data.k == k) & (data.site != site)]
        plots, available = set(data["plot"][list(sample)]), elsewhere["plot"].nunique()
        assert list(sample) == list(elsewhere.index[elsewhere["plot"].isin(plots)])
        assert len(plots) == (available if n_sites == 2 else min(available, 4 * here["plot"].nunique()))
    for train_on, pool in [("same", data.site == "s1"), ("other", data.site != "s1")]:
        train, rows = data[pool & (data.k != 0)], own(found).query("test_subset == 's1' and fold == 0")
        rows, model = rows[rows.train_on == train_on], LinearSVC().fit(train[["a", "b"]], train.y)
        np.testing.assert_allclose(rows.decision, model.decision_function(data[["a", "b"]].iloc[rows.row]), atol=1e-6)


def test_the_crossover_sample_follows_the_seed_and_not_the_target():
    data, settings = crossover_data(9, False), {"learners": "featureless", "folds": "k", "equal_size": False}
    first, flipped, reseeded = (
        soak(d, **settings, seed=seed).crossover_predictions.row
        for d, seed in [(data, 0), (data.assign(y=data.y.to_numpy()[::-1]), 0), (data, 1)]
    )
    assert first.equals(flipped) and not first.equals(reseeded)


def test_the_crossover_needs_same_and_other_and_changes_nothing_else():
    from soak_nb.engine.running.scheduler import run_study
    from soak_nb.engine.running.study import RunOptions, Settings, Study

    assert nested_cv(sites()).crossover_predictions is None
    assert soak(sites(), train_on=["same", "all"]).crossover_predictions is None
    run, scores = run_study(Study(sites(), Settings("y", "site", folds=4), crossover=False), RunOptions(1, False))
    assert run.crossover is None
    assert_frame_equal(scores, soak(sites()).scores)


def test_a_failure_to_predict_the_crossover_sample_only_leaves_its_fold_out():
    data = sites().assign(soil=lambda d: np.where(d.site == "s0", d.index % 2, d.index % 3).astype(str))
    result = soak(data, features="soil", learners=make_pipeline(OneHotEncoder(), Ridge()), equal_size=False)
    assert result.failures.empty and set(own(result.crossover_predictions).test_subset) == {"s1", "s2"}


def test_a_search_over_many_folds_validates_on_ten():
    assert check(sites((50, 50)), target="y", features="a", folds=100).fits["linear"] <= 100 + 100 * 10


def test_decision_values_of_many_classes_reach_the_statistics():
    from sklearn.linear_model import RidgeClassifier

    result = soak(sites(classes=3), learners=RidgeClassifier(), metrics="auc", equal_size=False)
    assert {"decision_p", "decision_q", "decision_r"} <= set(result.predictions)
    assert set(result.compare().test) == {"rows"}
