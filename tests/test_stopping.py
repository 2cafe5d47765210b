import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.metrics import recall_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from soak_nb.stopping import EarlyStopped
from soak_nb.topics.choosing import choose_model
from soak_nb.topics.sealing import seal
from soak_nb.tuning import Tuned

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 3))
y, weight = X[:, 0] + rng.normal(size=100), rng.random(100)
A, B = np.arange(70), np.arange(70, 100)


@pytest.mark.parametrize("ending", ["keep", "refit", "match_loss"])
@pytest.mark.parametrize("kind", [GradientBoostingRegressor, AdaBoostRegressor])
def test_curves_and_endings_match_a_plain_fit(kind, ending):
    def errors(fit, held):
        model = kind(n_estimators=20, learning_rate=0.2, random_state=1).fit(X[fit], y[fit], weight[fit])
        stages = model.staged_predict(X[held])
        return np.array([root_mean_squared_error(y[held], p, sample_weight=weight[held]) for p in stages])

    estimator, train = kind(n_estimators=20, learning_rate=0.2, random_state=1), np.arange(100)
    stopped = EarlyStopped(estimator, [(A, B)], patience=20, ending=ending).fit(X, y, weight)
    np.testing.assert_allclose(stopped.curves_[["subtrain", "validation"]].T, [errors(A, A), errors(A, B)])
    best = errors(A, B).argmin()
    reached = np.r_[errors(train, train)[:-1] <= errors(A, A)[best], True].argmax()
    assert (stopped.best_round_, stopped.n_rounds_) == (best + 1, (reached if ending == "match_loss" else best) + 1)
    rows = A if ending == "keep" else train
    final = clone(estimator).set_params(n_estimators=stopped.n_rounds_).fit(X[rows], y[rows], weight[rows])
    np.testing.assert_allclose(stopped.predict(X), final.predict(X))


def test_partial_fit_matches_a_hand_written_loop():
    model, curve = SGDRegressor(random_state=0), []
    stopped = EarlyStopped(model, [(A, B)], max_rounds=8, patience=8).fit(X, y)
    for _ in range(8):
        curve.append(root_mean_squared_error(y[B], model.partial_fit(X[A], y[A]).predict(X[B])))
    np.testing.assert_allclose(stopped.curves_.validation, curve)


def test_boosting_on_grouped_noise_stops_within_a_few_rounds():
    group, rounds = np.repeat(np.arange(20), 10), []
    for seed in range(7):
        draws = np.random.default_rng(seed).normal(size=(20, 4))[group]
        model = EarlyStopped(HistGradientBoostingRegressor(early_stopping=True))
        rounds.append(model.fit(draws[:, :3], draws[:, 3], groups=group).n_rounds_)
    assert np.median(rounds) <= 5 and not model.estimator_.do_early_stopping_


def test_later_rounds_are_never_fitted_and_limits_follow_the_estimator():
    sizes = []

    class Watched(GradientBoostingRegressor):
        def fit(self, X, y):
            sizes.append(self.n_estimators)
            assert self.n_iter_no_change is None
            return super().fit(X, y)

    stopped = EarlyStopped(Watched(n_estimators=5000, n_iter_no_change=3)).fit(X, y)
    assert len(stopped.curves_) == stopped.best_round_ + 3 and max(sizes) <= max(16, 2 * len(stopped.curves_))
    assert len(EarlyStopped(SGDRegressor(max_iter=4, eta0=1e-4)).fit(X, y).curves_) == 4


def test_validation_rows_pass_through_the_scaler_fitted_on_subtrain():
    x = np.arange(1000.0, 1100)[:, None]
    fit, held = np.flatnonzero(np.arange(100) % 4), np.arange(0, 100, 4)
    pipeline = make_pipeline(StandardScaler(), HistGradientBoostingRegressor(min_samples_leaf=2, max_iter=40))
    stopped = EarlyStopped(pipeline, [(fit, held)], ending="keep").fit(x, x[:, 0])
    assert stopped.best_score_ == pytest.approx(root_mean_squared_error(x[held], stopped.predict(x[held])))
    assert stopped.best_score_ < 3 and stopped.estimator_[0].mean_ == pytest.approx(x[fit].mean())


CLASSIFIERS = [
    AdaBoostClassifier(),
    GradientBoostingClassifier(),
    HistGradientBoostingClassifier(),
    MLPClassifier(hidden_layer_sizes=4, early_stopping=True),
    SGDClassifier(early_stopping=True, class_weight="balanced"),
]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_frames_text_labels_and_a_class_that_subtrain_lacks(model):
    data = pd.DataFrame({"x": X[:, 0], "kind": ["u", "v"] * 50}, index=[5] * 100)
    labels = pd.Series([*np.where(y > 0, "yes", "no")[:-1], "rare"], index=data.index)
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    stopped = EarlyStopped(make_pipeline(encode, make_pipeline(model)), [(A, B)], max_rounds=4).fit(data, labels)
    assert list(stopped.classes_) == ["no", "rare", "yes"] and list(stopped.feature_names_in_) == ["x", "kind"]
    assert stopped.curves_.notna().all(axis=None) and set(stopped.predict(data)) <= set(labels)


@pytest.mark.parametrize("groups", [[0, 0, 0, 0], [0, 0, 1, 1]])
def test_a_train_set_that_cannot_spare_rows_runs_every_round(groups):
    with pytest.warns(UserWarning, match="cannot spare"):
        stopped = EarlyStopped(GradientBoostingClassifier(n_estimators=3)).fit(X[:4], list("aabb"), groups=groups)
    assert stopped.n_rounds_ == 3 and list(stopped.predict(X[:4])) == list("aabb")


@pytest.mark.parametrize(
    "model, message",
    [
        (EarlyStopped(Ridge()), "cannot be stopped early"),
        (EarlyStopped(SGDRegressor(), ending="refitt"), "Did you mean 'refit'"),
        (EarlyStopped(SGDRegressor(), patience=0), "patience must be"),
        (EarlyStopped(SGDRegressor(), validation=1.5), "a share between 0 and 1"),
        (EarlyStopped(SGDClassifier(), [(A, B[:1])], metric="auc"), "validation set has only one class"),
    ],
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, 1 * (y > 0))


def test_a_metric_where_higher_is_better():
    low, high = (
        EarlyStopped(GradientBoostingRegressor(), metric=m, ending="match_loss").fit(X, y) for m in ("mse", "r2")
    )
    assert low.best_round_ == high.best_round_ > 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [HistGradientBoostingClassifier(), SGDRegressor()], ids=["staged", "partial_fit"])
def test_estimator_checks(model):
    reason = "as in SGD itself, a repeated row is not the same as a doubled weight"
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(EarlyStopped(model, max_rounds=10), expected_failed_checks=expected)


DATA = pd.DataFrame({"x": X[:, 0], "y": y, "g": np.arange(100) // 4}, index=[0] * 100)
MODELS = {"ridge": Ridge(), "near": KNeighborsRegressor(1), "sgd": EarlyStopped(SGDRegressor(), max_rounds=5)}


@pytest.mark.parametrize(
    "way, plain_on, chooses, tests",
    [("shared", "A", "B", "C"), ("separate", "AB", "C", "D"), ("shortlist", "A", "C", "D")],
)
def test_each_way_uses_its_parts(way, plain_on, chooses, tests):
    def rows(letters):
        return DATA[chosen.parts.isin(list(letters)).to_numpy()]

    def error(model, letters):
        return pytest.approx(root_mean_squared_error(rows(letters).y, model.predict(rows(letters)[["x"]])))

    chosen = choose_model(DATA, MODELS, target="y", group="g", way=way)
    assert chosen.parts.groupby(DATA.g.to_numpy()).nunique().max() == 1
    assert chosen.scores["ridge"] == error(Ridge().fit(rows(plain_on)[["x"]], rows(plain_on).y), chooses)
    assert chosen.models["sgd"].best_score_ == error(chosen.models["sgd"], "B")
    assert chosen.name == chosen.scores.idxmin() and chosen.test_score == error(chosen.model, tests)
    assert ("near" in chosen.scores) == (way != "shortlist")
    changed = DATA.assign(y=y + 100 * (chosen.parts == tests).to_numpy())
    assert choose_model(changed, MODELS, target="y", group="g", way=way).scores.equals(chosen.scores)


def test_choosing_among_classifiers():
    data, models = DATA.assign(y=np.where(X[:, 0] > 0, "up", "down")), {"ada": EarlyStopped(AdaBoostClassifier())}
    assert choose_model(data, models, target="y", metric="accuracy", way="shortlist").test_score >= 0.9
    with pytest.raises(ValueError, match="An analysis has one task"):
        choose_model(data, {**models, "ridge": Ridge()}, target="y")


def test_choose_model_takes_built_in_names():
    chosen = choose_model(DATA, ["featureless", "linear", Ridge()], target="y", features="x", way="shared")
    subtrain, validation = (DATA[(chosen.parts == letter).to_numpy()] for letter in "AB")
    assert chosen.scores["featureless"] == pytest.approx(np.sqrt(np.mean((validation.y - subtrain.y.mean()) ** 2)))
    assert chosen.scores["linear"] == pytest.approx(
        root_mean_squared_error(validation.y, chosen.models["linear"].predict(validation[["x"]]))
    )


def test_a_metric_that_depends_on_the_positive_class_asks_for_it():
    labels, model = np.where(y > 0.5, "case", "control"), SGDClassifier(random_state=0)
    data = pd.DataFrame({"x": X[:, 0], "y": labels})
    features, known = data[["x"]], clone(model).fit(data[["x"]].iloc[A], labels[A])

    def recall(fitted, rows):
        return pytest.approx(recall_score(labels[rows], fitted.predict(features.iloc[rows]), pos_label="case"))

    stopped = EarlyStopped(model, [(A, B)], metric=recall_score, ending="keep")
    tuned = Tuned(model, {"alpha": [1e-4]}, cv=[(A, B)], metric=recall_score)
    for call in [
        lambda: stopped.fit(features, labels),
        lambda: tuned.fit(features, labels),
        lambda: choose_model(data, [model], target="y", metric=recall_score),
        lambda: choose_model(data, [stopped], target="y"),
        lambda: seal(data, target="y", metrics=recall_score).score(known),
    ]:
        with pytest.raises(ValueError, match="which class is positive"):
            call()
    chosen = choose_model(data, [stopped], target="y", metric=recall_score, positive="case")
    assert chosen.test_score == recall(chosen.model, np.flatnonzero(chosen.parts == "D"))
    assert chosen.model.best_score_ == recall(chosen.model, np.flatnonzero(chosen.parts == "B"))
    assert stopped.set_params(positive="case").fit(features, labels).best_score_ == recall(stopped, B)
    assert tuned.set_params(positive="case").fit(features, labels).best_score_ == recall(known, B)
    assert seal(data.iloc[B], target="y", metrics=recall_score, positive="case").score(known) == recall(known, B)
