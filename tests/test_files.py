import csv

import numpy as np
import pandas as pd
import pytest
from helpers import sites
from pandas.testing import assert_frame_equal

from soak_nb import load, read_table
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
