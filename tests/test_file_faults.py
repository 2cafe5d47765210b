"""Files that are easy to misread give the right values, or a message that names the cause."""

from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import sites
from pandas.testing import assert_frame_equal

from soak_nb import read_table
from soak_nb.engine.cli import main


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "in.csv", **options)

    return read


@pytest.fixture
def check(tmp_path, capsys):
    def check(data, *options):
        data.to_csv(tmp_path / "in.csv", index=False)
        status = main(
            ["check", str(tmp_path / "in.csv"), "--target", "y", "--subset", "site", "--folds", "3", *options]
        )
        return status, "".join(capsys.readouterr())

    return check


@pytest.mark.parametrize("sep", ",\t")
@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("closed_in", [None, 100, 110])
def test_a_stray_quote_is_refused_with_its_line(read, sep, column, closed_in):
    rows = [[f"a{i}", f"b{i}", f"c{i}"] for i in range(1000)]
    rows[99][column] = '"see notes'
    if closed_in:
        rows[closed_in][column] = 'pipe 12"'
    with pytest.raises(ValueError, match="line 101"):
        read("\r\n".join(map(sep.join, [["x", "y", "z"], *rows])))


def test_line_breaks_in_names_and_cells(read):
    frame = read('"mass\n(kg)","height\n(m)",note\n1,2,"tall, old, and\nhollow"\n3,4,12" pipe\n')
    assert frame.to_dict("list") == {
        "mass\n(kg)": [1, 3],
        "height\n(m)": [2, 4],
        "note": ["tall, old, and\nhollow", '12" pipe'],
    }


def test_wide_files_and_long_cells(read):
    wide = pd.DataFrame(np.random.default_rng(0).random((3, 7000))).add_prefix("x")
    assert_frame_equal(read(wide.to_csv(index=False)), wide, check_exact=True)
    assert read(f"a,b\n1,{'x' * 300_000}\n2,y\n").b.str.len().tolist() == [300_000, 1]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
def test_the_encodings_of_excel(read, encoding):
    text = "site\ty\r\n" + "north\t1\r\n" * 30_000 + "Zürich – 5 €\t2\r\n"
    frame = read(text.encode(encoding))
    assert list(frame) == ["site", "y"] and frame.site.iloc[-1] == "Zürich – 5 €"


def test_a_given_encoding_is_obeyed(read):
    assert read("site,y\nМосква,1\n".encode("cp1251"), encoding="cp1251").site[0] == "Москва"
    with pytest.raises(ValueError, match="encoding"):
        read("site,y\nZürich,1\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("row", [0, 250])
def test_a_late_value_counts_as_an_early_one(read, row):
    def with_cell(cell):
        return "a;b\n" + "872;1\n" * row + f"{cell};1\n" + "872;1\n" * 9

    with pytest.raises(ValueError, match="1.439 are ambiguous"):
        read(with_cell("1.439"))
    assert read(with_cell("1.439"), thousands=".").a[row] == 1439
    assert read(with_cell("1,5")).a[row] == 1.5


def test_a_thousands_mark_must_part_thousands(read):
    assert read('a,b\n"1,782.5",1\n"12,34,567",1\n', thousands=",").a.tolist() == [1782.5, 1234567]
    for cell, mark in [("17,82", ","), ("0,125", ","), ("17.82", "."), ("17 82", " ")]:
        with pytest.raises(ValueError, match=cell):
            read(f"a\tb\n{cell}\t1\n1{mark}200\t1\n", thousands=mark)


@pytest.mark.parametrize("code", ["-999", -999, "-999.0"])
def test_a_missing_number_in_any_spelling(read, tmp_path, code):
    data = pd.DataFrame({"a": [-999.0, 1.5], "b": [-999, 2], "c": ["-999", "x"]})
    data.to_parquet(tmp_path / "in.parquet")
    for frame in [
        read(data.to_csv(index=False), missing=code, labels="b"),
        read(data.to_csv(index=False, sep=";", decimal=","), missing=code),
        read_table(tmp_path / "in.parquet", missing=code),
    ]:
        assert frame.iloc[0].isna().all() and frame.iloc[1].tolist() == [1.5, 2, "x"]


def test_a_mark_for_a_gap_is_no_class_and_no_subset(check):
    data = sites().assign(y=["0", "1"] * 90)
    status, said = check(data.assign(y=["."] * 9 + list(data.y[9:])))
    assert status == 2 and "has '.' as a class" in said
    status, said = check(data.assign(site=["."] * 9 + list(data.site[9:])), "--missing", ".")
    assert status == 2 and "'site' has 9 missing values" in said


def test_a_last_row_of_totals(check):
    data = sites().round(2)
    data.loc[len(data)] = ["s0", *data[["a", "b", "y"]].sum()]
    assert "Row 180 (counting from 0) holds the totals" in check(data)[1]


def test_text_that_only_resembles_numbers_or_dates(read, check):
    assert read("a,b\n0x1A,1\n0x1B,2\n").a.tolist() == ["0x1A", "0x1B"]
    status, said = check(sites().assign(y=lambda d: (50 + d.y).round(2).astype(str) + " kg"))
    assert status == 2 and "remove the unit" in said
    for options in ({}, {"date_format": "%d/%m/%y"}):
        with pytest.raises(ValueError, match="'03/04/58', do not say their century"):
            read("born,b\n03/04/58,1\n25/12/71,2\n", **options)
    assert read("seen,b\n25/12/21,2\n").seen[0] == pd.Timestamp("2021-12-25")


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_a_hidden_sheet_is_passed_over(tmp_path):
    book = workbook(["old"], [1])
    shown = book.create_sheet("Data")
    shown["A1"], shown["A2"], book.active.sheet_state = "new", 2, "hidden"
    book.active = 1
    book.save(tmp_path / "in.xlsx")
    with pytest.warns(UserWarning, match="'Data' is read"):
        assert list(read_table(tmp_path / "in.xlsx")) == ["new"]
    assert list(read_table(tmp_path / "in.xlsx", sheet="Sheet")) == ["old"]


@pytest.mark.parametrize("cell, message", [("=A4*2", "B4 has no value"), ("#DIV/0!", "#DIV/0!"), (None, "B3:B4")])
def test_cells_that_only_look_full_are_named(tmp_path, cell, message):
    book = workbook(["A title"], ["a", "b", "c"], [1, 2, 3], [4, cell, 6])
    for area in ["A1:C1"] if cell else ["A1:C1", "B3:B4"]:
        book.active.merge_cells(area)
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "in.xlsx")
    assert read_table(tmp_path / "in.xlsx", exclude="b").to_dict("list") == {"a": [1, 4], "c": [3, 6]}


def test_names_that_clash_harmlessly(read):
    assert read(",Unnamed: 0,y\n0,5,1\n1,6,2\n")["Unnamed: 0"].tolist() == [5, 6]
    assert read(",y\n0,5\n1,6\n").y.tolist() == [5, 6]
    for options in ({"exclude": "note"}, {"only": "y"}):
        assert list(read("note,y,note\na,1,b\n", **options)) == ["y"]


@pytest.mark.parametrize(
    "labels, typed", [(["TRUE", "FALSE"], "TRUE"), (["true", "false"], "false"), ([1.0, 0.0], "1")]
)
def test_positive_is_typed_as_in_the_file(check, labels, typed):
    assert check(sites().assign(y=labels * 90), "--positive", typed)[0] == 0


@pytest.mark.parametrize("seed", range(20))
def test_awkward_labels_come_back_as_written(read, seed):
    rng = np.random.default_rng(seed)
    labels = ["NA", "007", "7", "a,b", "a;b", 'say "no"', "two\nlines", "0x1A", "é", "1e3", "TRUE"]
    data = pd.DataFrame({"x": rng.normal(size=30), "site": rng.permutation((labels * 3)[:30]), "n": range(30)})
    sep, decimal = [(",", "."), (";", ","), ("\t", "."), ("|", ".")][seed % 4]
    data = data[rng.permutation(data.columns)]
    text = data.to_csv(index=False, sep=sep, decimal=decimal, quoting=seed % 3)
    assert read(text, labels="site").to_dict("list") == data.to_dict("list")


@pytest.mark.parametrize("encoding", ["cp1251", "cp1250", "cp850", "gbk", "shift_jis", "big5"])
def test_an_unnamed_encoding_never_merges_or_splits_labels(read, encoding):
    rng, refused = np.random.default_rng(0), 0
    codes = [bytes([first, second]) for first in range(128, 256) for second in b"|\\a\xa0\xd0"]
    words = sorted({code.decode(encoding, "ignore").strip() for code in codes} - {""})
    for _ in range(25):
        sites = pd.Series(rng.choice(["x", *(f"x{word}" for word in rng.choice(words, 2))], 60))
        try:
            frame = read(sites.to_frame("site").assign(y=1).to_csv(index=False).encode(encoding), labels="site")
        except ValueError as error:
            assert "Give its encoding" in str(error)
            refused += 1
        else:
            assert list(frame.site.factorize()[0]) == list(sites.factorize()[0])
    assert refused < 25


@pytest.mark.parametrize(
    "content",
    [
        "Москва,1\n".encode("cp1251"),
        "北京,1\n".encode("gbk"),
        "Zürich,1\n".encode() + "Zürich,2\n".encode("cp1252"),
    ],
)
def test_another_script_or_a_mix_of_encodings_is_refused(read, content):
    with pytest.raises(ValueError, match="Give its encoding"):
        read(b"site,y\n" + content)
    assert read("site,y\nConceição,1\nHämeenpää,2\n".encode("cp1252")).site.tolist() == ["Conceição", "Hämeenpää"]


def test_dates_do_not_depend_on_the_clock(read):
    assert read("day,b\n25/12/29,1\n25/12/69,2\n").day.dt.year.tolist() == [2029, 1969]
    for year in (30, 68):
        with pytest.raises(ValueError, match="do not say their century"):
            read(f"day,b\n25/12/{year},1\n")
    with pytest.raises(ValueError, match="'today' cannot be read"):
        read("day,b\n" + "".join(f"2024-01-{day},1\n" for day in range(10, 20)) + "today,1\n")


def test_a_stray_quote_beside_a_quoted_separator(read):
    with pytest.raises(ValueError, match="A quote in line 2"):
        read('name,note\n"Oak, red","see notes\nElm,"fine"\nAsh,"fine"\n')


@pytest.mark.parametrize("mark", "|;\t")
def test_a_mark_in_every_row_is_not_the_separator(read, mark):
    assert read("tags,y\n" + f"a{mark}b,1\n" * 80).to_dict("list") == {"tags": [f"a{mark}b"] * 80, "y": [1] * 80}


def test_marks_that_disagree_settle_nothing(read):
    with pytest.raises(ValueError, match="1.439 are ambiguous"):
        read("count;share;version\n1.439;0,5;2.1\n872;0,25;2.2\n", only="count")
    with pytest.raises(ValueError, match="are both ','"):
        read("a;b\n1,234;1\n1,5;2\n", decimal=",", thousands=",")


def test_missing_values_in_parquet_are_matched_as_written(tmp_path):
    data = pd.DataFrame({"a": np.float32([-999.9, 1.5]), "b": [0, 2], "sick": [False, True], "c": [None, "x"]})
    data.assign(d=pd.Categorical(["0", "y"])).to_parquet(tmp_path / "in.parquet")
    frame = read_table(tmp_path / "in.parquet", missing=[-999.9, 0])
    assert frame.isna().to_numpy().tolist() == [[True, True, False, True, True], [False] * 5]


def test_a_failed_lookup_is_no_subset(read):
    assert read("site,y\nNA,1\n#N/A,2\nEU,3\n", labels="site").site.isna().tolist() == [False, True, False]


def test_a_zip_holds_one_file_beside_the_notes_of_macos(tmp_path):
    with ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.csv", "notes")
        archive.writestr("a.csv", "a,b\n1,2\n")
    assert read_table(tmp_path / "in.zip").b.tolist() == [2]
    with ZipFile(tmp_path / "in.zip", "a") as archive:
        archive.writestr("b.csv", "a,b\n3,4\n")
    with pytest.raises(ValueError, match="It holds 2 files"):
        read_table(tmp_path / "in.zip")


def test_an_accent_written_in_two_ways_is_one_label(read):
    frame = read("site,y\nZ\u00fcrich,1\nZu\u0308rich,2\n,3\n", labels="site")
    assert frame.site.value_counts().to_dict() == {"Z\u00fcrich": 2} and frame.site.isna().sum() == 1
