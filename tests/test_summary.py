"""The summary says what the tables and the main figure say, in English, however little was run."""

import copy
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from soak_nb import from_predictions, load, nested_cv, soak
from soak_nb.engine.report.opening import leading_learner
from soak_nb.engine.report.page_tables import at_a_glance, subset_tables
from soak_nb.engine.report.wording import number, percent
from soak_nb.engine.running.records import scores_of
from soak_nb.splits import TRAIN_SETS

QUICK = {"target": "y", "folds": 3, "n_jobs": 1, "progress": False}


def sites(sizes=(60, 60, 60), slopes=(-1, 1, 1), noise=0.5, seed=0):
    rng, site = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    a, b, error = rng.normal(size=(3, len(site)))
    return pd.DataFrame({"site": site, "a": a, "b": b, "y": np.array(slopes)[site] * a + b + noise * error})


def run(data=None, **options):
    options = QUICK | {"subset": "site", "learners": {"ols": LinearRegression()}} | options
    return soak(sites() if data is None else data, **options)


def line(result, start, **options):
    return next(found for found in result.summary(**options).splitlines() if start in found)


def without_brackets(text):
    return re.sub(r" \([^()]*\)", "", text)


def says(text, subsets, total):
    """Whether `text` names exactly these subsets, or counts them rightly."""
    if counted := re.search(r"(?:all|(\d+) of) (\d+) subsets|both subsets", text):
        return int(counted[2] or 2) == total and int(counted[1] or total) == len(subsets)
    return re.findall(r"'(\d+)'", text) == [str(name) for name in subsets]


QUESTIONS = {"other": "from the others?", "all": "subsets help?"}
CUES = {"unclear": "clear", "similar": "about as good", "better": "better", "worse": "worse"}


def claims(clauses):
    """Each clause under the verdict that its words give."""
    return {next(verdict for verdict, cue in CUES.items() if cue in clause): clause for clause in clauses}


@pytest.mark.parametrize("seed", range(9))
def test_table_sentence_and_figure_agree(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([2, 3, 4, 5, 8])
    data = sites(rng.choice([15, 60, 400], count), rng.choice([1, 1, 1, 0.5, -1], count), seed=seed)
    options = {"metric": rng.choice(["rmse", "r2", "mae"]), "margin": rng.choice([None, 0.1])}
    options["alpha"] = rng.choice([0.05, 0.2])
    result = run(data, equal_size=seed % 3 > 0)
    table, answers = result.compare(**options).query("learner == 'ols'"), result.answers(**options)
    sections, model = result.summary(**options).sections, ["test_subset", "train_on", "sizing"]

    drawn = result.plot(**options).data.astype(dict.fromkeys([*model, "verdict"], str))
    assert set(map(tuple, drawn[[*model, "verdict"]].values)) == set(
        map(tuple, table[[*model, "verdict"]].astype(str).values)
    )

    for kind, subject in [("other", "only on the other subsets is"), ("all", "ooling all the subsets is")]:
        rows = table.query("train_on == @kind and sizing == 'full'")
        subsets = rows.groupby("verdict")["test_subset"].agg(list).to_dict()
        _, short, *sentences = re.split(r"(?<=[.?]) ", without_brackets(line(result, QUESTIONS[kind], **options)))
        said = claims(sentence for sentence in sentences if not sentence.startswith(("On average", "An interval")))
        clear_of_zero = (rows.verdict == "unclear") & (rows.note == "") & (rows.low * rows.high > 0)
        assert any(sentence.startswith("An interval") for sentence in sentences) == clear_of_zero.any()
        assert said.keys() == subsets.keys()
        assert all(says(said[verdict].split(" for ")[-1], names, count) for verdict, names in subsets.items())
        word = answers["transfers" if kind == "other" else "pooling"]
        counted = {answer: int(n) for answer, n in re.findall(r"(\w+) for (\d+)", short.lower())}
        word = word.replace({"pays": "yes", "no gain": "no", "hurts": "no"})
        assert (counted or {short[:-1].lower(): count}) == word.value_counts().to_dict()

        opening = without_brackets(sections["Answer"][0]).split(subject)[1].split(".")[0]
        if count < 6:
            said = claims(re.split(r", (?:and )?(?=[a-z])", opening))
            assert said.keys() == subsets.keys()
            assert all("the rest" in said[v] or says(said[v], names, count) for v, names in subsets.items())
        else:
            average = result.overall(**options).query("learner == 'ols' and train_on == @kind and sizing == 'full'")
            assert [*claims([opening.split(" on average")[0]])] == average["verdict"].tolist()

    blamed = answers.loc[answers["gap"] == "subset", "test_subset"].tolist()
    found = re.search("The subset is the cause for ([^:]*)", line(result, "Why is there", **options))
    assert says(found[1], blamed, count) if found else not blamed
    differing = result.crossover(options["metric"], alpha=options["alpha"]).query("learner == 'ols' and differs")
    assert set(blamed) <= set(differing["test_subset"])

    pooled = table.query("train_on == 'all' and sizing == 'full'")
    for verdict, advice in [("better", "prefer training on all"), ("worse", "own rows: it beat")]:
        names = pooled.loc[pooled["verdict"] == verdict, "test_subset"].tolist()
        given = [point.split(", prefer")[0] for point in sections["What to train on"] if advice in point]
        assert says(given[0], names, count) if given else not names


def test_the_answer_comes_first_and_needs_no_terms():
    summary = run().summary()
    assert list(summary.sections)[:3] == ["Answer", "Terms", "What to train on"]
    (answer,) = summary.sections["Answer"]
    assert len(re.split(r"\. ", answer)) == 3 and not re.search(r"\bsame\b|featureless", answer)
    assert isinstance(summary, str) and repr(summary) == str(summary)
    assert copy.deepcopy(summary).sections == summary.sections


def test_a_difference_is_in_units_and_a_share_and_only_an_interval_has_two_ends():
    result = run()
    row = result.compare().query("learner == 'ols' and train_on == 'other' and sizing == 'full'").iloc[0]
    assert f"'0' (by {number(row.difference)}, or {percent(row.score / row.score_same - 1)})" in result.summary()
    many = run(sites([40] * 9, [-1, -1, 1] * 3), equal_size=False).summary()
    assert set(re.findall(r"(\w+) \S*\d to [-+]?\d", result.summary() + many)) == {"interval"}
    assert "margin, which is 0.25 in rmse, as set" in result.summary(margin=0.25)


def test_with_many_subsets_the_averages_lead():
    result = run(sites([12] * 16, [1] * 16), equal_size=False)
    (answer,), new = result.summary().sections["Answer"], result.new_subset().iloc[0]
    average = result.overall().query("learner == 'ols' and train_on == 'all'").iloc[0]
    assert f"pooling all the subsets is better on average (rmse {number(average.difference)}," in answer
    assert f"prediction interval {number(new.new_low)} to {number(new.new_high)}" in answer
    assert "training on all subsets is a fair default: it is better on average" in result.summary()
    assert "subsets help? On average, yes; taken one at a time" in result.summary()
    assert len(result.summary()) < 1.3 * len(run().summary())


def cells(table):
    return pd.DataFrame({column.heading: column.cells for column in table.columns})


def test_a_default_has_its_exception_and_its_reason_in_sentence_and_table():
    rng, site = np.random.default_rng(1), np.arange(20).repeat(30)
    data = pd.DataFrame(rng.normal(size=(len(site), 8))).add_prefix("x")
    y = data.sum(axis=1) - 2.6 * (site == 0) * data["x0"] + rng.normal(size=len(site))
    result = run(data.assign(site=site, y=y))
    pooled = result.compare().query("learner == 'ols' and train_on == 'all' and sizing == 'full'").iloc[0]
    assert pooled.differs and pooled.verdict == "unclear" and pooled.difference > 0
    advice = " ".join(result.summary().sections["What to train on"])
    assert "For '0', training on its own rows is the safer choice" in advice and "brings more rows" in advice
    words = cells(at_a_glance(leading_learner(result._statistics())))["Train on"]
    assert words[0] == "same, to be safe" and f"For {sum(words == 'all, by default')} of 20 subsets, training" in advice


def test_one_odd_subset_is_named_as_such():
    result = run(sites([300] * 4 + [2], [1, 1, -4, 1, 1]), equal_size=False)
    sections = result.summary().sections
    advice = " ".join(sections["What to train on"])
    assert result.crossover().query("learner == 'ols'")["differs"].all()
    assert "'2' differs most" in advice and "Leaving out one that differs, such as '2'" in advice
    assert "For '4', with too few rows to test" in advice and "brings more rows" not in advice
    losers = result.compare_learners().query("train_on == 'other' and verdict == 'worse'")["test_subset"]
    assert sections["Answer"][0].startswith("When trained on a subset's own rows") and 2 in set(losers)
    assert says(without_brackets(sections["Answer"][0]).split("worse than that guess")[1].split(".")[0], losers, 4)


def test_a_verdict_that_does_not_rest_on_its_p_value_says_so():
    statistics = run(sites([60] * 9, [-1] + [1] * 8), equal_size=False)._statistics()
    rows = statistics.comparisons
    rows.loc[rows["test_subset"] == 0, "p_value"] = 1.0
    shown = cells(subset_tables(statistics)[0]).set_index(["Subset", "Trained on"])
    assert shown.loc[("0", "other"), ["Verdict", "Why"]].tolist() == [
        "worse",
        "subset differs, and interval excludes 0",
    ]
    assert ((shown["Why"] == "within the margin") == (shown["Verdict"] == "similar")).all()


def test_one_odd_subset_does_not_make_a_default_for_the_rest():
    result = run(sites([300, 200, 200, 200], [-1, 1, 1, 1]), equal_size=False, margin=0)
    assert result.overall().query("learner == 'ols' and train_on == 'all'")["verdict"].item() == "worse"
    assert "fair default" not in result.summary()


def wide_sites():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(660, 30))).add_prefix("x").assign(site=["small"] * 60 + ["big"] * 600)
    return data.assign(y=data["x0"] + rng.normal(size=660))


def test_a_gap_that_is_only_sample_size():
    summary = run(wide_sites(), test_subsets="small", folds=5, draws=3).summary()
    assert "Train size is the cause for 'small'" in summary and "For 'small', prefer training on all" in summary
    assert "3 random samples" in summary and "Only 'small'" in summary


def test_a_worse_model_alone_does_not_blame_the_subset():
    result = run(wide_sites(), test_subsets="big", equal_size=False)
    assert "worse for 'big', but train size or luck may be why" in line(result, "Why is there")
    assert "others? Unclear. Training on the other subsets is worse" in result.summary()


def test_without_the_crossover_s_predictions_the_summary_says_what_a_rerun_adds():
    result = run()
    older = type(result)(replace(result.run, crossover=None), result.metrics, result.scores)
    assert "is the cause" in result.summary() and "is the cause" not in older.summary()
    assert "would add the crossover test" in older.summary().sections["Warnings"][0]
    assert "may be luck" in line(older, "Why is there") and "crossover" not in older.summary().sections["Methods"][0]
    assert (
        "crossover test, which is soak_nb's own" in result.summary() and "doubling is soak_nb's own" in older.summary()
    )


def test_a_loaded_own_metric_names_its_test(tmp_path):
    def worst_error(y_true, y_pred):
        return np.abs(y_true - y_pred).max()

    fresh, loaded = run(metrics=[worst_error, "rmse"], store=tmp_path), load(tmp_path)
    assert (
        "Nadeau" not in fresh.summary()
        and fresh.summary("rmse").sections["Answer"] == loaded.summary("rmse").sections["Answer"]
    )
    assert "corrected t-test" in line(loaded, "Only the fold scores") and "is the cause for '0'" not in loaded.summary()
    assert "Nadeau" in loaded.summary().sections["Methods"][0] and "Nadeau" in loaded.page()
    assert list(loaded.tables()) == ["scores", "comparisons", "overall", "calibration"]


@pytest.mark.parametrize("metric, cure", [("rmse", "Use mae, or predict the log"), ("mae", "Predict the log")])
def test_a_heavy_tail_is_explained(metric, cure):
    data = sites()
    data.loc[0, "y"] = 1e4
    assert cure in line(run(data, metrics=metric), "handful of test rows")


def test_the_terms_of_a_rare_class_and_a_tiny_subset():
    data = sites([200, 200, 2], [1, 1, 1]).assign(y=lambda d: np.where(d.y > 1.7, "yes", "no"))
    result = run(data, learners=LogisticRegression(), equal_size=False)
    assert "because one class is rare" in result.summary() and "auc (area under the ROC curve)" in result.summary()
    assert f"The positive class is 'yes'. It holds {(data.y == 'yes').mean():.0%} of the rows." in result.summary()
    assert "The features are 'a' and 'b'." in result.summary() and "Calibration was" in line(result, "We predicted")
    assert "no test: '2'." in line(result, "too few rows") and "is rare" not in result.summary("brier")


def test_warnings_follow_the_answer_in_order():
    data = sites().assign(y=lambda d: (d.y > 0) & (d.site != 2))
    learners = {"broken": DecisionTreeClassifier(max_depth=-1), "tree": DecisionTreeClassifier()}
    result = run(data, learners=learners, metrics=["auc", "log_loss"], equal_size=False)
    summary = result.summary()
    marks = [result.findings["message"][0], "broken failed on every split", "0 of 3 for '2'", "was clipped"]
    places = [summary.index(mark) for mark in ["tree model", *marks, "It has no scores", "featureless?", "Methods"]]
    assert places == sorted(places) and "max_depth" in line(result, "broken failed")


def test_what_would_mend_a_gap():
    data = sites([300, 300, 2000], [1, -1, 1]).assign(y=lambda d: d.y + 3 * (d.site == 0))
    result = run(data, train_on=["same", "other", "adapted"], test_subsets=[0, 1], curve=3, margin=0.1)
    said = line(result, TRAIN_SETS["adapted"].question)
    assert "enough for '0', which points to a shifted scale" in said
    assert "not enough for '1', which points to another relationship" in said
    scores = result.score().query("learner == 'ols' and test_subset == 0")
    same = scores.query("train_on == 'same' and sizing == 'full'")["value"].mean()
    curve = scores.query("train_on == 'adapted'").groupby("n_train")["value"].mean()
    assert (curve <= same + 0.1).all() and f"with {curve.index.min()} local rows for '0'." in said


def test_a_new_kind_of_train_set_needs_no_new_sentence(monkeypatch):
    following = TRAIN_SETS["other"]._replace(
        word="next", subsets=lambda tested, count: [(tested + 1) % count], phrase="the next one", question="Next door?"
    )
    monkeypatch.setitem(TRAIN_SETS, "next", following)
    result = run(train_on=["same", "past", "next"])
    assert '"Next" is trained on the next one.' in result.summary() and "on the next one (next)" in result.summary()
    assert "Next door? The next model is worse than training on a subset's own rows for '0'" in result.summary()
    assert "earlier subsets is worse for '1' and '2'" in result.summary().sections["Answer"][0]
    assert "go by it for a forecast" in line(result, TRAIN_SETS["past"].question)


@pytest.mark.parametrize(
    "options, asked, tables",
    [
        ({"train_on": "same"}, ["featureless?"], []),
        ({"train_on": ["other", "all"]}, ["featureless?"], ["new_subset"]),
        ({"train_on": ["same", "all"]}, ["featureless?", "subsets help?"], ["overall"]),
        ({"learners": "featureless"}, ["from the others?", "subsets help?"], ["crossover", "overall", "new_subset"]),
    ],
)
def test_only_what_was_fitted_is_answered(options, asked, tables):
    result = run(equal_size=False, **options)
    questions = ("featureless?", "from the others?", "subsets help?")
    assert [question for question in questions if question in result.summary()] == asked
    assert set(result.tables()) == {"scores", "comparisons", "estimates", "calibration", *tables}
    for name in {"crossover", "overall", "new_subset"} - set(tables):
        with pytest.raises(ValueError, match="in train_on"):
            getattr(result, name)()


@pytest.mark.parametrize("fits", [0, 1, 4, 11])
def test_a_partial_run_says_so_first(fits):
    for whole in (run(), nested_cv(sites(), learners=LinearRegression(), curve=2, **QUICK | {"folds": 5})):
        records = {name: dict(list(found.items())[:fits]) for name, found in whole.run.records.items()}
        partial = replace(whole.run, records=records)
        result = type(whole)(partial, whole.metrics, scores_of(partial, whole.metrics, partial.splits))
        assert result.summary().startswith("Answer\nThis run is incomplete") and "incomplete" in repr(result)
        assert not re.search(r"\bnan\b", result.summary()) and len(result.tables()["scores"]) == len(result.scores)


def test_a_loaded_result_says_the_same_and_cannot_refit(tmp_path):
    fresh, loaded = run(store=tmp_path), load(tmp_path)
    assert fresh.summary() == loaded.summary() and len(fresh.tables()) == 7
    assert all(table.equals(loaded.tables()[stem]) for stem, table in fresh.tables().items())
    own = sites().query("site == 0")
    by_hand = LinearRegression().fit(own[["a", "b"]], own["y"]).predict(own[["a", "b"]])
    assert np.allclose(fresh.refit(train_on="same", subset=0).predict(own[["a", "b"]]), by_hand)
    with pytest.raises(ValueError, match="no features to fit"):
        loaded.refit()


def test_outside_predictions_claim_no_features_or_seed():
    table = run(equal_size=False).predictions.query("learner == 'ols'").drop(columns="learner")
    summary = from_predictions(table).summary()
    assert "the outside model predicts" in summary and "would add the crossover test" in summary
    assert not re.search("0 features|seed|splitter", summary.sections["Methods"][0])


def test_a_result_of_the_first_release(tmp_path):
    result = load(shutil.copytree(ROOT / "tests" / "stored" / "format_1", tmp_path / "run"))
    assert "would add" in result.summary() and "crossover" not in result.tables() and "would add" in result.page()


def test_the_best_learner_is_named_whichever_way_its_pair_is_stored():
    learners = {"flat": LinearRegression(positive=True), "free": LinearRegression()}
    result = nested_cv(sites([200], [-1]).drop(columns="site"), learners=learners, **QUICK)
    pair, best = result.compare().iloc[0], result.estimates().query("learner == 'free'").iloc[0]
    (answer,) = result.summary().sections["Answer"]
    assert (pair.learner, pair.verdict) == ("flat", "worse") and f"free model scored {number(best.value)}" in answer
    assert f"better than flat (by {number(pair.difference)}, or {percent(pair.difference / pair.score)})" in answer
    assert "subset" not in result.summary() and list(result.tables()) == [
        "scores",
        "comparisons",
        "estimates",
        "calibration",
    ]


def test_a_shifted_risk_is_reported_although_auc_cannot_see_it():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": np.repeat(["high", "low"], [600, 1500]), "a": rng.normal(size=2100)})
    data["y"] = rng.logistic(size=2100) < 2 * data.a - 4 + 3 * (data.site == "high")
    options = {"metrics": "auc", "equal_size": False, "train_on": ["same", "other", "all", "adapted"]}
    result = soak(data, target="y", subset="site", test_subsets="high", folds=4, n_jobs=1, progress=False, **options)
    assert "worse" not in set(result.compare().query("learner == 'linear'").verdict)
    assert "worse probabilities than local rows do for 'high'" in result.summary()
    assert "offset and slope are enough for 'high', which points to a shifted scale" in result.summary()
