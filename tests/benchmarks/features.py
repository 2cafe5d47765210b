"""Each feature at a usual size and at ten times that, through Python and the command line."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import random_array
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import command, timed
from workloads import cohort

import soak_nb

USUAL_ROWS = 5000
ROLES = {"target": "died", "subset": "year", "group": "patient"}
QUIET = {"n_jobs": 1, "progress": False}


def predicted_elsewhere(lines):
    asked = lines[lines["set"] != "train"]
    risk = np.random.default_rng(0).uniform(0.1, 0.7, len(asked)) + 0.2 * (asked["observed"] == "yes")
    return asked.assign(proba_no=1 - risk, proba_yes=risk)


def in_python(data, folder):
    """Named actions. Later ones may use what earlier ones made."""
    made, numbers = {}, data.select_dtypes("number").dropna(axis=1).assign(died=data["died"], patient=data["patient"])
    model = make_pipeline(StandardScaler(), LogisticRegression())
    words = random_array((len(data), 5000), density=0.004, format="csr", rng=0)
    amount = words[:, :200].sum(axis=1) + np.random.default_rng(0).normal(0, 0.3, len(data))

    def analysis(**settings):
        return soak_nb.soak(data, **ROLES, **QUIET, **settings)

    yield "`check`", lambda: soak_nb.check(data, **ROLES)
    yield "`trial`", lambda: soak_nb.trial(data, **ROLES)
    yield "`soak`, stored", lambda: made.update(result=analysis(store=folder / "stored"))
    yield "the same again, from the store", lambda: analysis(store=folder / "stored")
    yield "`load`", lambda: soak_nb.load(folder / "stored")
    yield "`crossover`", lambda: made["result"].crossover()
    yield "`compare` and `answers`", lambda: (made["result"].compare(), made["result"].answers())
    yield "`compare` by AUC", lambda: made["result"].compare("auc")
    yield "`estimates`", lambda: made["result"].estimates()
    yield "`overall` and `new_subset`", lambda: (made["result"].overall(), made["result"].new_subset())
    yield "`calibration`", lambda: made["result"].calibration()
    yield "`summary`", lambda: made["result"].summary()
    yield "`report`", lambda: made["result"].report(folder / "report.html")
    yield "`save_figures`", lambda: made["result"].save_figures(folder / "figures")
    yield "`refit`", lambda: made["result"].refit()
    yield "`soak` with `past` and `adapted`", lambda: analysis(train_on=["same", "past", "adapted"], equal_size=False)
    yield (
        "`soak` on 5,000 sparse features",
        lambda: soak_nb.soak(words, target=amount, subset=data["year"] % 2, folds=5, equal_size=False, **QUIET),
    )
    yield (
        "`nested_cv` of a pipeline, and its summary",
        lambda: soak_nb.nested_cv(numbers, target="died", group="patient", learners=model, **QUIET).summary(),
    )
    yield (
        "`choose_model`, with `EarlyStopped`",
        lambda: soak_nb.choose_model(
            numbers, ["linear", soak_nb.EarlyStopped(HistGradientBoostingClassifier())], target="died", group="patient"
        ),
    )
    yield "`export_splits`", lambda: made.update(lines=soak_nb.export_splits(data, **ROLES))
    table = predicted_elsewhere(made["lines"])
    yield "`from_predictions`", lambda: soak_nb.from_predictions(table)


def on_the_command_line(data, folder):
    data.to_csv(file := folder / "cohort.csv", index=False)
    roles = [word for role, column in ROLES.items() for word in (f"--{role}", column)]
    yield "`read_table`", lambda: soak_nb.read_table(file)
    yield "`soak-nb check`", lambda: command("check", file, *roles)
    yield "`soak-nb run`", lambda: command("run", file, *roles, "--n-jobs", 1, "--out", folder / "run")
    yield "`soak-nb report`", lambda: command("report", folder / "run")
    yield "`soak-nb splits`, to Parquet", lambda: command("splits", file, *roles, "--out", folder / "splits.parquet")
    yield "`soak-nb splits`, to CSV", lambda: command("splits", file, *roles, "--out", folder / "splits.csv")
    predicted_elsewhere(pd.read_parquet(folder / "splits.parquet")).to_csv(folder / "predicted.csv", index=False)
    yield "`soak-nb score`", lambda: command("score", folder / "predicted.csv", "--out", folder / "scored")


def seconds_for(rows, interfaces=(in_python, on_the_command_line)):
    with tempfile.TemporaryDirectory() as folder:
        data = cohort(rows)
        return {name: timed(action)[0] for each in interfaces for name, action in each(data, Path(folder))}


def features():
    seconds_for(USUAL_ROWS // 5, [in_python])  # load the compiled code
    usual, larger = seconds_for(USUAL_ROWS), seconds_for(10 * USUAL_ROWS)
    for name in usual:
        yield name, f"{usual[name]:.2f}", f"{larger[name]:.2f}"
