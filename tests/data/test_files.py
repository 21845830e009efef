"""Files as people save them give the same arrays, or an error that names the cause."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from data.support import GRID, MEAN, SCHOOLS, STOCK, WALK, assert_refused, assert_values, bound, labels, nan

from hydedsl import limits
from hydedsl.data import numbers

CLEAN = "year,catch,cpue\n2001,1.5,60.25\n2002,-2.5,\n2003,1234.5,7\n"
ROWS = pd.DataFrame({"year": [2001, 2002, 2003], "catch": [1.5, -2.5, 1234.5], "cpue": [60.25, nan, 7]})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "  year   catch   cpue\n  2001     1.5  60.25 \n  2002    -2.5     NA\n  2003  1234.5      7\n",
    "printed": ROWS.to_string(),
    "declared separator": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": ROWS.to_csv(index=False, decimal=","),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands apostrophes": CLEAN.replace("1234", "1'234"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Pêche – côte\n" + CLEAN).encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "Catch, effort, and so on, by year\n\n" + CLEAN,
    "padded title": "Catch,,\nExported,2024-01-05,\n,,\n" + CLEAN,
    "group names": ",Measured,Measured\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2002", "\n\n,,\n   \n2002") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("cpue,", "cpue"),
    "some trailing separators": CLEAN.replace(",7", ",7,,"),
    "pandas index": ROWS[::-1].to_csv(),
    "R row names": '"","year","catch","cpue"\n"1",2001,1.5,60.25\n"2",2002,-2.5,NA\n"3",2003,1234.5,7\n',
    "R write.table": '"year" "catch" "cpue"\n"1" 2001 1.5 60.25\n"2" 2002 -2.5 NA\n"3" 2003 1234.5 7\n',
    "all quoted": ROWS.to_csv(index=False, quoting=1),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": ROWS.to_csv(index=False, quoting=1).replace(",", ", "),
    "no-break spaces": CLEAN.replace("1.5", "1.5\xa0").replace("catch", "\xa0catch"),
    "capitals": CLEAN.upper(),
    "repeated header": CLEAN.replace("2003", "\ufeffyear,catch,cpue\n2003"),
    "repeated row": CLEAN + "2001,1.50,60.25\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "exponents": CLEAN.replace("1234.5", "+1.2345E+03"),
    "whole years with a point": ROWS.astype(float).to_csv(index=False),
    "notes": 'year,catch,cpue,note\n2001,1.5,60.25,"a ""b"",\nc"\n2002,-2.5,#N/A,5" net\n2003,1234.5,7,\n',
    "unused twins": "".join(f"{line},x,x\n" for line in CLEAN.splitlines()),
}


def assert_is_clean(data):
    observations = bound(STOCK, data)
    assert_values(observations, catch=ROWS["catch"], cpue=ROWS["cpue"])
    assert labels(observations, "year") == [2001, 2002, 2003]
    return observations


@pytest.mark.parametrize("name", SAME)
def test_a_way_of_saving_changes_nothing(name, saved):
    assert_is_clean(saved(SAME[name]))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["empty"]),
        ("year,catch,cpue\n", ["no rows"]),
        (CLEAN + "Total,1233.5,67.25\n", ["row 5", "totals"]),
        (CLEAN + "Source: FAO\n", ["row 5", "footer"]),
        (CLEAN + "Provisional,,\n", ["row 5", "footer"]),
        (CLEAN + ",1233.5,67.25\n", ["row 5", "`year` is missing"]),
        (CLEAN.replace("\n2001", "\n,kt,kg\n2001"), ["row 2, column catch", "units"]),
        (CLEAN.replace("-2.5,", "-2.5"), ["row 3", "2 cells"]),
        (CLEAN.replace("1.5", "1,5"), ["row 2", "4 cells", "decimal comma"]),
        ("year,catch\n1,15,9\n2,25,7\n", ["row 2", "decimal comma"]),
        (CLEAN.replace("1234.5", '"1,234"'), ["row 4, column catch", "`1,234` is ambiguous"]),
        (EUROPEAN.replace("1234,5", "1.234"), ["row 4, column catch", "`1.234` is ambiguous"]),
        ("year;catch;cpue\n2001;1.234;2,5\n", ["`1.234` is ambiguous"]),
        ("year;catch\n2001;1.120\n2002;963\n", ["`1.120` is ambiguous"]),
        (EUROPEAN.replace("-2,5", "-2.5"), ["row 3", "decimal mark"]),
        (CLEAN.replace("60.25", "about 60"), ["row 2, column cpue", "`about 60` is not a number"]),
        (CLEAN.replace("60.25", "10²"), ["not a number"]),
        (CLEAN.replace("60.25", "inf"), ["row 2, column cpue", "`inf`"]),
        (CLEAN.replace("60.25", "1e999"), ["finite"]),
        (CLEAN.replace("cpue", "catch"), ["2 columns", "catch"]),
        (CLEAN.replace("60.25", '"60.25'), ["row 2", "never closed"]),
        (CLEAN.encode("utf-16-le"), ["not text"]),
    ],
)
def test_what_cannot_be_read_is_named(content, words, saved):
    assert_refused(STOCK, saved(content), "data.csv", *words)


def test_a_lone_group_is_decimals_where_the_file_shows_that_mark(saved):
    assert_values(bound(STOCK, saved("year;catch;cpue\n2001;1,234;2,5\n")), catch=[1.234])
    assert_values(bound(STOCK, saved("year;catch;cpue\n2001;1.234;2.5\n")), catch=[1.234])
    assert_values(bound(STOCK, saved("year,catch\n2001,1.234\n")), catch=[1.234])


def test_labels_that_are_also_names_do_not_make_a_header(saved):
    assert_values(bound(MEAN, saved("left,right,weight\nmu,i,1.5\nmu,i,2\n")), weight=[1.5, 2])


def test_units_in_the_headings_do_not_make_spaces_the_separator(saved):
    assert_refused(STOCK, saved("catch (kt),cpue (kg)\n1,2\n"), "`catch (kt)`", "rename")


def test_a_header_with_none_of_the_names(saved):
    assert_values(bound("dim i\ndim p = 2\ninput X[i, p]", saved("1,2\n5,6\n")), X=[[5, 6]])
    assert_values(bound(MEAN, {"weight": saved("kg\n1,5\n2,5\n")}), weight=[1.5, 2.5])


def test_a_late_cell_is_read_like_an_early_one(saved):
    rows = "i\tweight\n" + "".join(f"{i}\t0.5\n" for i in range(500))
    assert bound(MEAN, saved(rows + "500\t −1,234.5\n")).values["weight"][-1] == -1234.5
    assert_refused(MEAN, saved(rows + "500\t0,5\n"), "row 502", "decimal mark")


def test_floats_are_rounded_correctly(saved):
    values = np.random.default_rng(1).normal(size=500) * 10.0 ** np.arange(-250, 250)
    text = "weight\n" + "\n".join(map(repr, values.tolist()))
    assert_values(bound(MEAN, saved(text)), weight=values)
    assert_values(bound(MEAN, saved(text.replace(".", ","))), weight=values)


def test_one_column(saved):
    assert_values(bound(MEAN, saved("Weights\n\nweight\n1,5\n2\n\n3,25\n\n\n")), weight=[1.5, 2, 3.25])
    assert_values(bound(WALK, saved(pd.DataFrame({"y": [1, nan, 2, nan]}).to_csv(index=False))), y=[1, nan, 2, nan])
    assert_values(bound(WALK, saved('"y"\n"1",3\n"2",5\n')), y=[3, 5])


def test_an_empty_row_is_an_error_only_where_rows_count_the_time(saved):
    assert_refused(WALK, saved("y\n1\n\n2\n"), "row 3", "missing step")
    assert_refused(WALK, saved("y,x\n1,0\n,\n2,0\n"), "row 3", "missing step")
    assert_values(bound(WALK, saved("y,x\n\n1,0\n2,0\n,\n")), y=[1, 2])
    assert_values(bound(MEAN, saved("weight,x\n1,0\n,\n2,0\n")), weight=[1, 2])


def test_totals_are_not_one_more_label_or_case(saved):
    rows = "school,y,se\nA,1,2\nB,3,4\nTotal,4,6\n"
    assert_refused(SCHOOLS, saved(rows), "row 4", "totals")
    assert_refused(SCHOOLS, saved(pd.read_csv(saved(rows)).to_csv()), "row 4", "totals")
    assert_values(bound(SCHOOLS.replace("dim school", "dim school = {A, B, total}"), saved(rows)), y=[1, 3, 4])
    assert_refused(MEAN, saved("weight\n" + "1.5\n" * 10 + "15\n"), "row 12", "totals")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accents_survive(encoding, saved):
    path = saved("school,y,se\nZürich,1,2\nSão Tomé,3,4\n".encode(encoding))
    assert labels(bound(SCHOOLS, path), "school") == ["São Tomé", "Zürich"]


def test_rows_are_numbered_as_an_editor_numbers_them(saved):
    observations = bound(STOCK, saved("Title\n\nyear,catch,CPUE,boat\n2003,1,2,a\n\n2001,1,,b\n"))
    assert observations.place("cpue", (2,)) == "data.csv, row 4, column CPUE"
    assert observations.place("cpue", (0,)) == "data.csv, row 6, column CPUE"
    assert observations.place("cpue", (1,)) == observations.sources["cpue"] == "column CPUE of data.csv"
    assert observations.unused == ("column boat of data.csv",)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook(tmp_path):
    path = workbook(
        tmp_path / "stock.XLSX",
        Notes=[["year", "when"], ["catch", "in kt"], ["cpue", "in kg"]],
        Catch=[["Title"], [], [None, "Year", "Catch"], [None, 2001, 1.5], [None, 2002, "-2.5"], [None, 2003, 1234.5]],
        Effort=[["year", "cpue"], [2003, 7], [], [2001, "60,25"]],
    )
    assert assert_is_clean(path).place("catch", (1,)) == "stock.XLSX, sheet Catch, row 5, column Catch"


def test_dates_and_wide_headers_in_a_workbook(tmp_path):
    days = [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 2)]
    path = workbook(tmp_path / "a.xlsx", A=[["t", "y"], *([day, 1] for day in days)])
    assert labels(bound(WALK, path), "t") == ["2020-01-01", "2020-01-02"]
    path = workbook(tmp_path / "b.xlsx", A=[["site", 2, 1], ["a", 5, None]])
    assert_values(bound(GRID, {"count": path}), count=[[nan, 5]])


def test_parquet(tmp_path):
    ROWS.set_index("year").to_parquet(tmp_path / "stock.parquet")
    assert_is_clean(str(tmp_path / "stock.parquet"))


@pytest.mark.parametrize("text", [ROWS.to_json(orient="records"), ROWS.to_json(), json.dumps(ROWS.to_dict("list"))])
def test_json(text, saved):
    assert_is_clean(saved(text, "stock.json"))


def test_json_as_for_stan(saved):
    observations = bound(MEAN, saved('{"i": 2, "N": 2, "weight": [1, null]}', "a.json"))
    assert_values(observations, weight=[1, nan])
    assert observations.unused == ("key N of a.json",)


@pytest.mark.parametrize(
    ("name", "content", "word"),
    [
        ("a.json", '{"weight": [1,\n]}', "line 2"),
        ("a.json", '{"weight": [1], "weight": [2]}', "twice"),
        ("a.json", "[1, 2]", "neither"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.xlsx", "weight\n1\n", "workbook"),
        ("a.parquet", "weight\n1\n", "Parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file(name, content, word, saved):
    assert_refused(MEAN, saved(content, name), name, word)


def test_a_path_that_is_no_data(saved, monkeypatch):
    path = saved(CLEAN, "stock.csv")
    assert_refused(STOCK, path.with_name("stok.csv"), "no such file", "stock.csv")
    assert_refused(STOCK, path.parent, "not a file")
    monkeypatch.setattr(limits, "DATA_BYTES", 10)
    assert_refused(STOCK, path, "larger")


def test_a_file_is_searched_for_its_decimal_mark_only_once(tmp_path, monkeypatch):
    names = [f"g{at}" for at in range(12)]
    (path := tmp_path / "wide.csv").write_text("\n".join([",".join(names), *[",".join(["1.250"] * 12)] * 2]))
    searches, search = [], numbers._only_with
    monkeypatch.setattr(numbers, "_only_with", lambda *given: searches.append(1) or search(*given))
    found = bound("dim i\n" + "".join(f"{name}[i] ~ Normal(0, 1)\n" for name in names), path)
    assert (found.values["g11"].tolist(), len(searches) <= 4 * len(names)) == ([1.25, 1.25], True)
