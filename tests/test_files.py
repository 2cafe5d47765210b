import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import sites
from pandas.testing import assert_frame_equal

from soak_nb import load, read_table, soak
from soak_nb.engine.cli import main

CLEAN = sites((20, 20), classes=2).round(3)
CLEAN["site"] = CLEAN.site.map({"s0": "NA", "s1": "Zürich"})
CLEAN["plot"] = ["007", "7", *map(str, range(10, 48))]
CLEAN["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(40) * 9, "D")
TEXT = CLEAN.to_csv(index=False)
HEADER, *ROWS = TEXT.splitlines()
ROLES = ["--target", "y", "--subset", "site", "--folds", "3"]


def read(path, **options):
    return read_table(path, labels=["site", "plot"], **options)


def assert_clean(frame):
    assert_frame_equal(frame.astype(object), CLEAN.astype(object))


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        CLEAN.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
        CLEAN.to_csv(index=False, sep="\t", date_format="%m/%d/%Y"),
        CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
        "Field survey\n\n" + TEXT,
        "Field survey, by the north team\n" + TEXT,
        "Field survey,,,,,\n,,,,,\n" + TEXT + ",,,,,\n\n",
        "\n\n".join([HEADER, *ROWS]),
        TEXT.replace(",", " , ").replace("\n", " \n"),
        TEXT.replace("\n", ",\n"),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "in.csv").write_bytes(text.encode())
    assert_clean(read(tmp_path / "in.csv"))


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zip", "parquet", "xlsx"])
def test_other_formats(tmp_path, suffix):
    write = {"parquet": CLEAN.to_parquet, "xlsx": CLEAN.to_excel}.get(suffix, CLEAN.to_csv)
    write(tmp_path / f"in.{suffix}", index=False, **({"startrow": 2, "startcol": 1} if suffix == "xlsx" else {}))
    assert_clean(read(tmp_path / f"in.{suffix}"))


def edited(column, value, row=4):
    return CLEAN.astype({column: object}).assign(**{column: lambda d: d[column].mask(d.index == row, value)})


@pytest.mark.parametrize(
    "content, message",
    [
        (TEXT.encode("utf-16-le"), "Give its encoding"),
        (TEXT[:-25].encode(), "cells, and most have 6"),
        (("north,team,of,the,field,survey\n" + TEXT).encode(), "--skip-rows 2"),
        (CLEAN.assign(a=["1.038", "960"] * 20, b=1).to_csv(sep=";", index=False).encode(), '--thousands "."'),
        (b"", "no rows"),
        (TEXT.encode("cp1252") + b"\x81", "Give its encoding"),
        (CLEAN.rename(columns={"y": "Y"}), "Did you mean 'Y'"),
        (CLEAN.rename(columns={"a": "b"}), "2 columns are named 'b'"),
        (CLEAN.assign(day=["01/02/2024", "03/02/2024"] * 20), '--date-format "%d/%m/%Y"'),
        (CLEAN.assign(a=["1,234", "987"] * 20), '--thousands ","'),
        (CLEAN.assign(y=np.arange(40) % 4), '--task "classification"'),
        (edited("a", "n.d."), "'a' has 1 non-numeric value, in row 4"),
        (edited("a", "inf"), "'a' has 1 infinite value, in row 4"),
        (edited("y", ""), "'y' has 1 missing value, in row 4"),
        (edited("y", "NA"), "'y' has 1 missing value, in row 4"),
        (edited("site", ""), "'site' has 1 missing value"),
        (edited("day", "2024-02-31"), "'2024-02-31' cannot be read"),
    ],
)
def test_a_doubtful_file_gets_one_message(tmp_path, capsys, content, message):
    (tmp_path / "in.csv").write_bytes(content if isinstance(content, bytes) else content.to_csv(index=False).encode())
    assert main(["run", str(tmp_path / "in.csv"), *ROLES, "--out", str(tmp_path / "out")]) == 2
    said = capsys.readouterr()
    assert message in said.err and said.err.count("\n") == 1 and not said.out and not (tmp_path / "out").exists()


def test_options_settle_the_doubts(tmp_path):
    text = "Site survey; north\n" + edited("a", "n.d.").to_csv(index=False, sep=";", date_format="%Y %j")
    (tmp_path / "in.csv").write_bytes(text.encode("cp1252"))
    frame = read(tmp_path / "in.csv", encoding="cp1252", skip_rows=1, missing="n.d.", date_format="%Y %j")
    assert np.isnan(frame.a[4])
    assert_clean(frame.fillna({"a": CLEAN.a}))


def test_check_points_out_row_numbers_and_twin_labels(tmp_path, capsys):
    CLEAN.assign(soil=["clay", "Clay", "sand", "sand "] * 10).to_csv(tmp_path / "in.csv")
    assert main(["check", str(tmp_path / "in.csv"), *ROLES, "--group", "plot"]) == 0
    said = capsys.readouterr().out
    assert "'Unnamed: 0' looks like a row number" in said and "'Clay'" in said and "'sand '" in said


def test_run_and_report_write_the_outputs(tmp_path, capsys):
    CLEAN.assign(site=CLEAN.site.replace("Zürich", "=1+1")).to_csv(tmp_path / "in.csv", index=False)
    command, out = ["run", str(tmp_path / "in.csv"), *ROLES, "--group", "plot", "--out"], tmp_path / "out"
    assert main([*command, str(out), "--trial"]) == 0 and not out.exists()
    assert main([*command, str(out)]) == 0
    assert load(out).summary() in capsys.readouterr().out and load(out).about.n_groups == 40
    for name in ("scores.csv", "comparisons.csv"):
        assert set(pd.read_csv(out / name, keep_default_na=False).test_subset) == {"NA", "'=1+1"}
    (out / "report.html").unlink()
    next(out.glob("fits/*/*/*.parquet")).unlink()
    assert main(["report", str(out)]) == 0 and "partial" in capsys.readouterr().out and (out / "report.html").exists()
    assert main(["report", str(tmp_path)]) == 2


@pytest.fixture
def no_figures(monkeypatch):
    """Leaves out the report's figures, which take most of a small run's time."""
    monkeypatch.setattr("soak_nb.result.Result.page", lambda self: "")


@pytest.mark.parametrize("periods", [[2020.5, 2021.5, 2022.5], ["25/12/2020", "13/01/2021", "14/02/2022"]])
def test_the_past_of_numbers_and_dates_with_linked_groups_and_a_saved_model(tmp_path, no_figures, periods):
    data = sites((20, 20, 20), classes=2).assign(patient=np.arange(60) // 2, family=np.arange(60) // 4)
    data["site"] = data.site.map(dict(zip(["s0", "s1", "s2"], periods)))
    data.to_csv(tmp_path / "in.csv", index=False)
    last = "2022.5" if periods[0] == 2020.5 else "2022-02-14"
    options = "--train-on same past adapted --group patient family --metrics sensitivity f1 --positive p"
    options += f" --no-equal-size --n-jobs 1 --save-model past --model-subset {last}"
    assert main(["run", str(tmp_path / "in.csv"), *ROLES, *options.split(), "--out", str(tmp_path / "out")]) == 0
    data["site"] = data.site.map(dict(zip(periods, range(3))))
    settings = {"train_on": ["same", "past", "adapted"], "metrics": ["sensitivity", "f1"], "equal_size": False}
    expected = soak(
        data, target="y", subset="site", folds=3, group=["patient", "family"], positive="p", n_jobs=1, **settings
    )
    assert_frame_equal(pd.read_csv(tmp_path / "out" / "scores.csv")[["value"]], expected.scores[["value"]])
    model = pickle.loads((tmp_path / "out" / "models" / "linear.pkl").read_bytes())
    assert model.predict_proba(data) == pytest.approx(expected.refit(train_on="past", subset=2).predict_proba(data))


@pytest.mark.parametrize(
    "options, message",
    [("--save-model same", "--model-subset"), ("--save-model same --model-subset Zurich", "Did you mean 'Zürich'")],
)
def test_a_slip_about_the_model_is_refused_before_any_fit(tmp_path, capsys, options, message):
    (tmp_path / "in.csv").write_text(TEXT, encoding="utf-8")
    assert main(["run", str(tmp_path / "in.csv"), *ROLES, *options.split(), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_answer_comes_before_the_report_and_figures_have_the_width_asked_for(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("soak_nb.result.Result.page", lambda self: capsys.readouterr().out)
    (tmp_path / "in.csv").write_text(TEXT, encoding="utf-8")
    options = "--target a --features b --folds 3 --learners featureless tree --figures svg --figure-width 4 --out"
    assert main(["nested", str(tmp_path / "in.csv"), *options.split(), str(tmp_path / "out")]) == 0
    assert load(tmp_path / "out").summary() in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    figures = [path.read_text(encoding="utf-8") for path in (tmp_path / "out" / "figures").glob("*.svg")]
    assert figures and all('width="288pt"' in figure for figure in figures)


@pytest.mark.parametrize("names, suffix", [(["NA", "=1+1"], "csv"), ([2020, 2021], "csv"), (["a", "b"], "parquet")])
def test_splits_go_out_and_predictions_come_back(tmp_path, capsys, no_figures, names, suffix):
    data = CLEAN.assign(site=np.where(CLEAN.site == "NA", *names), y=CLEAN.y.map({"p": "+", "q": "-"}))
    data.to_csv(tmp_path / "in.csv", index=False)
    file, is_csv = tmp_path / f"splits.{suffix}", suffix == "csv"
    export = ["splits", str(tmp_path / "in.csv"), *ROLES, "--group", "plot", "--out", str(file)]
    assert main(export) == 0
    read_csv = {"keep_default_na": False, "na_values": [""], "dtype": {"group": str}}
    lines = pd.read_csv(file, **read_csv) if is_csv else pd.read_parquet(file)
    share = (data.y[lines.row] == "+").set_axis(lines.index)[lines.set == "train"].groupby(lines.model).mean()
    lines["proba_+"] = lines.model.map(share)
    (lines.to_csv if is_csv else lines.to_parquet)(file, index=False)
    assert main(export) == 2 and "may hold your own work" in capsys.readouterr().err
    assert main(["score", str(file), "--metrics", "brier", "--out", str(tmp_path / "out")]) == 0
    found = pd.read_csv(tmp_path / "out" / "scores.csv", keep_default_na=False).query("learner == 'outside'")
    expected = soak(data, target="y", subset="site", group="plot", folds=3, learners="featureless", metrics="brier")
    assert found.value.tolist() == pytest.approx(expected.scores.value.tolist())
    assert {str(name).lstrip("'") for name in found.test_subset} == set(map(str, names))


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}])
def test_short_and_long_columns_are_read_alike(tmp_path, dialect):
    """Short columns are converted many at a time, and long ones singly."""
    table = CLEAN.assign(count=np.arange(40), gappy=np.resize([0.5, 1.25, np.nan], 40), coded=[-999, *range(39)])
    table.to_csv(tmp_path / "short.csv", index=False, na_rep="NA", **dialect)
    pd.concat([table] * 60).to_csv(tmp_path / "long.csv", index=False, na_rep="NA", **dialect)
    short, long = (read_table(tmp_path / name, labels="site", missing=-999) for name in ("short.csv", "long.csv"))
    assert_frame_equal(short, long[:40])
    assert_frame_equal(short[["count", "gappy"]], table[["count", "gappy"]])
    assert short["plot"].tolist() == CLEAN["plot"].tolist() and short["coded"].isna().sum() == 1
