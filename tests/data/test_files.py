"""Table files give the clean file's frame, or an error that names the cause."""

import csv
import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from bayesglm.data.files import read_table
from bayesglm.errors import BayesGLMError

CLEAN = "y,x,group,day,ok\n1,0.25,a,2024-01-15,True\n0,-1.5,Zürich,2024-02-03,False\n3,,a,2024-03-28,True\n"
FRAME = pd.DataFrame(
    {
        "y": [1, 0, 3],
        "x": [0.25, -1.5, np.nan],
        "group": ["a", "Zürich", "a"],
        "day": pd.to_datetime(["2024-01-15", "2024-02-03", "2024-03-28"]),
        "ok": [True, False, True],
    }
)
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";"),
    "title": "Trial, second wave\n\n" + CLEAN,
    "padded title": "Trial,,,,\nExported:,2024-05-01,,,\n,,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "line of spaces": CLEAN.replace("\n", "\n  \n"),
    "blank columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after data only": CLEAN.replace("e\n", "e,\n"),
    "padding": CLEAN.replace(",", " , "),
    "space before a quote": CLEAN.replace(",a,", ', "a",'),
    "capitals": CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    **{f"missing as {word}": CLEAN.replace(",,", f",{word},") for word in ["NA", "n/a", ".", "-", "#DIV/0!", "None"]},
}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, columns)

    return read


@pytest.fixture
def read_sheets(tmp_path):
    def read_sheets(*sheets):
        book = openpyxl.Workbook()
        for number, rows in enumerate(sheets):
            sheet = book.create_sheet(f"wave {number}")
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return read_table(tmp_path / "data.xlsx")

    return read_sheets


def one_column(values):
    return "id;v\n" + "".join(f"{i};{value}\n" for i, value in enumerate(values))


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_give_the_clean_frame(read, form):
    assert_frame_equal(read(SAVED_AS[form]), FRAME, check_index_type=True)


def test_large_file_round_trips_exactly(read):
    rng = np.random.default_rng(1)
    n = 50_000
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n) * 10.0 ** rng.integers(-20, 20, n),
            "count": rng.integers(-(2**62), 2**62, n),
            "late_fraction": [*range(n - 1), 0.5],
            "late_start": [np.nan] * (n - 1) + [2.5],
            "group": rng.choice(["a, b", 'say "c"', "two\nlines"], n),
        }
    )
    assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1,234.5", "12"], [1234.5, 12.0]),
        (["1.234,5", "12"], [1234.5, 12.0]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000.0]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["12,34,567", "5"], [1234567, 5]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["−2", "(3)", "4-", "+5"], [-2, -3, -4, 5]),
        (["1,5E-3", "inf"], [0.0015, np.inf]),
        (["０．２５", "1"], [0.25, 1.0]),
        (["1", "", "3"], [1, np.nan, 3]),
        (["", "NA"], [np.nan, np.nan]),
        (["a", "NA", "", "None"], ["a", None, None, "None"]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
        (["FT", "PT", "NA"], ["FT", "PT", None]),
        (["TRUE", "", "false"], pd.array([True, None, False])),
    ],
)
def test_values(read, written, expected):
    assert_series_equal(read(one_column(written))["v"], pd.Series(expected, name="v"))


@pytest.mark.parametrize(
    "labels",
    [
        ["None", "Mild"],
        ["01234", "90210"],
        ["001.1", "250.0"],
        ["1", "0x1F"],
        ["1.5", "about 2"],
        ["1.5", "2,5"],
        ["+", "-"],
        ["10²", "10³"],
        ["T", "F"],
        ["1.2.10", "1.3.11"],
        ["12345678901234567890123", "1"],
        ["partial", "total", "partial", "total"],
    ],
)
def test_labels_stay_labels(read, labels):
    assert read(one_column(labels))["v"].tolist() == labels


@pytest.mark.parametrize(
    "spelling",
    [
        *["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y"],
        *["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"],
    ],
)
def test_date_spellings(read, spelling):
    days = pd.Series(pd.to_datetime(["2024-02-03 15:30", None, "2023-05-28 00:05"]), name="v")
    expected = days if "%M" in spelling else days.dt.normalize()
    assert_series_equal(read(one_column(days.dt.strftime(spelling).fillna("")))["v"], expected)


def test_offsets_become_utc(read):
    times = read(one_column(["2024-01-01T12:00:00+01:00", "2024-01-01T11:00:00Z"]))["v"]
    assert (times == pd.Timestamp("2024-01-01 11:00", tz="UTC")).all()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("v,w\n1.234,1\n", 1.234),
        ("v\tw\n1.234\t1\n", 1.234),
        ("v;w\n1.234;0,5\n", 1234),
        ("v;w\n1.234;0.5\n", 1.234),
        ("v;w\n1,234;0,5\n", 1.234),
        ('v,w\n"1,234",0.5\n', 1234),
    ],
)
def test_rest_of_file_decides_the_decimal_mark(read, content, expected):
    assert read(content)["v"].tolist() == [expected]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("v\nNew York\nRome\n", {"v": ["New York", "Rome"]}),
        (",v\na,1\nb,2\n", {"Unnamed: 0": ["a", "b"], "v": [1, 2]}),
        ("v,,w\n1,2,3\n4,5,6\n", {"v": [1, 4], "Unnamed: 1": [2, 5], "w": [3, 6]}),
        ("id,2023,2024\na,1,2\n", {"id": ["a"], "2023": [1], "2024": [2]}),
        ('"a\nb",w\n1,2\n', {"a\nb": [1], "w": [2]}),
    ],
)
def test_headers(read, content, expected):
    assert read(content).to_dict("list") == expected


@pytest.mark.parametrize("content", ['v,w\n"1,680",1\n197,2\n', "v;w\n1.680;1\n197;2\n"])
def test_a_last_zero_beside_a_bare_number_shows_thousands(read, content):
    assert read(content)["v"].tolist() == [1680, 197]


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_row_names_as_r_writes_them(read, separator):
    frame = read('"y" "g"\n"1" 0.5 "a"\n"2" 1.5 "b"\n'.replace(" ", separator), name="data.txt")
    assert frame.to_dict("list") == {"Unnamed: 0": [1, 2], "y": [0.5, 1.5], "g": ["a", "b"]}


def test_long_identifiers_keep_their_digits_beside_a_gap(read):
    assert read("id,x\n123456789012345678,1\n,2\n")["id"].tolist() == [123456789012345678, pd.NA]


def test_spaces_inside_quotes_stay(read):
    assert read('y, g\n1, "a, ""b"""\n2,"c, d"\n')["g"].tolist() == ['a, "b"', "c, d"]


def test_txt_aligned_with_spaces(read):
    frame = read(' y   g\n 1   "a b" \n10   c\n', name="DATA.TXT")
    assert frame.to_dict("list") == {"y": [1, 10], "g": ["a b", "c"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\ny,d\n\n1,01/01/2024\n2,01/02/2024\n", r"'01/02/2024' in column 'd' \(line 6\).*YYYY-MM-DD"),
        ("y,d\n1,2024-02-28\n2,2024-02-30\n", r"'2024-02-30'.*line 3.*not a date"),
        ("y,d\n1,13/01/2024\n2,01/13/2024\n", "same format"),
        ("y;x\n1;12\n2;1.234\n", r"'1.234' in column 'x' \(line 3\) could be 1234"),
        ('y,x\n1,"1,234"\n', "'1,234' in column 'x'"),
        ("g,y\na,1\nb,2\nTotal,3\n", "line 4 looks like a totals row"),
        ("g,y\na,1\nb,2\nc,4\n,7\n", "line 5 looks like a totals row"),
        ("x,y\nkg,cm\n1,2\n3,4\n5,6\n", "line 2 looks like units"),
        ("g,y\n,-\na,2\nb,4\nc,6\n", "line 2 looks like units"),
        ("y,x,x \n1,2,3\n", "'x' more than once"),
        ("y,x\n1,2\n3\n4,5\n", "line 3 .* has 1 cell"),
        ("y,x\n1,2\n3,4,5\n6,7\n", "line 3 .* has 3 cell"),
        ("y,x\n1,2,5\n3,4,5\n", "line 2 .* has 3 cell"),
        ('y,g\n1,a\n2,"b\n3,c\n', "line 3 has a quote"),
        ("1,2\n3,4\n", "Add a header"),
        ("y,g\n1,Zürich\n".encode("latin-1"), "line 2 is not UTF-8"),
        ("y,g\n1,a\n".encode("utf-16"), "not UTF-8"),
        (b"\0\1\2", "no rows"),
        ("y,x\n1,2,\n3,4\n", "line 3 .* has 2 cell"),
        ("g,y\n,$\na,2\nb,4\nc,6\n", "line 2 looks like units"),
        ("", "empty"),
        ("\n , \n", "empty"),
        ("y,x\n", "no rows"),
        ("y,x", "no rows"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(BayesGLMError, match=f"data.csv.*{message}"):
        read(content)


def test_only_wanted_columns_are_typed(read):
    def choose(header):
        assert header == ["y", "d", "x", "x"]
        return {"y", "absent"}

    assert_frame_equal(read("y,d,x,x\n1,01/02/2024,1,2\n,03/04/2024,1,2\n", choose), pd.DataFrame({"y": [1, np.nan]}))
    assert read(CLEAN, lambda header: []).shape == (3, 0)


def test_totals_label_counts_in_an_unwanted_column(read):
    with pytest.raises(BayesGLMError, match="totals row"):
        read("g,y\na,1\nb,2\nTotal,3\n", lambda header: ["y"])


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "workbook"), ("a.parquet", "Parquet"), ("a.sav", "type")])
def test_wrong_file_types(read, name, message):
    with pytest.raises(BayesGLMError, match=message):
        read(CLEAN, name=name)


def test_paths_without_a_table(tmp_path):
    for path, message in [(tmp_path / "a.csv", "no such file"), (tmp_path, "no Parquet"), (tmp_path.as_uri(), "local")]:
        with pytest.raises(BayesGLMError, match=message):
            read_table(path)


def test_workbook_with_title_and_gaps(read_sheets):
    rows = [[None, *row] for row in FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
    assert_frame_equal(read_sheets([["Trial"], [], [None, *FRAME.columns], rows[0], [], *rows[1:]]), FRAME)


def test_workbook_numbers_are_not_reinterpreted(read_sheets):
    frame = read_sheets([["x", "typed", "code"], [1.234, "0,5", "007"], [2.345, "1,5", "010"]])
    assert frame.to_dict("list") == {"x": [1.234, 2.345], "typed": [0.5, 1.5], "code": ["007", "010"]}


def test_a_sheet_of_notes_is_passed_over(read_sheets):
    assert read_sheets([["Read me"], ["Exported in May"]], [["y", "x"], [1, 2]]).to_dict("list") == {"y": [1], "x": [2]}


def test_workbook_refusals(read_sheets):
    with pytest.raises(BayesGLMError, match="'wave 0', 'wave 1'"):
        read_sheets([["y"], [1]], [["y"], [2]])
    with pytest.raises(BayesGLMError, match=r"column 'd' \(row 3\)"):
        read_sheets([[], ["y", "d"], [1, "01/02/2024"]])
    with pytest.raises(BayesGLMError, match="empty"):
        read_sheets()


def test_parquet_file(tmp_path):
    path = tmp_path / "data.parquet"
    FRAME.set_axis([9, 2, 4]).to_parquet(path)
    assert_frame_equal(read_table(path), FRAME)
    assert_frame_equal(read_table(path, lambda header: ["x", "absent"]), FRAME[["x"]])
    pd.DataFrame({"price": [Decimal("1.50")], "day": [datetime.date(2024, 1, 2)]}).to_parquet(path)
    assert [dtype.kind for dtype in read_table(path).dtypes] == ["f", "M"]


def test_parquet_folder(tmp_path):
    FRAME.to_parquet(tmp_path / "parts", partition_cols=["group"])
    frame = read_table(tmp_path / "parts").sort_values("day", ignore_index=True)
    assert_frame_equal(frame[FRAME.columns].astype({"group": "str"}), FRAME)


@pytest.mark.parametrize("key", [[1, 2, 3], [0.5, 1.0, 2.5], ["001", "1.10", "2"], [True, False, True], [2**40, 1, 2]])
@pytest.mark.parametrize("writer", ["pandas", "polars", "arrow"])
def test_a_partition_key_keeps_its_type(tmp_path, key, writer):
    frame = pd.DataFrame({"y": [1, 2, 3], "key": key})
    if writer == "pandas":
        frame.to_parquet(tmp_path / "parts", partition_cols=["key"])
    elif writer == "polars":
        pl.from_pandas(frame).write_parquet(tmp_path / "parts", partition_by="key")
    else:
        pq.write_to_dataset(pa.table(frame.to_dict("list")), tmp_path / "parts", ["key"])
    assert_frame_equal(read_table(tmp_path / "parts").sort_values("y", ignore_index=True), frame)


def test_partition_keys_may_be_factors_dates_or_missing(tmp_path):
    frame = FRAME.assign(y=pd.Categorical(FRAME["y"]), day=FRAME["day"].dt.date)
    frame.to_parquet(tmp_path / "parts", partition_cols=["y", "day", "x"])
    found = read_table(tmp_path / "parts").sort_values("day", ignore_index=True)
    assert found["y"].dtype == "category" and found["y"].tolist() == [1, 0, 3]
    assert_frame_equal(found[["day", "x"]], FRAME[["day", "x"]], check_dtype=False)


SPACED = "x y g\n1 2.5 a\n2 3.5 b\n3 4.5 c\n"


@pytest.mark.parametrize("name", ["data.dat", "data.txt", "data.tsv"])
@pytest.mark.parametrize(
    "content",
    [
        SPACED,
        *(
            f"{title}\n{SPACED}"
            for title in ["Yields", "Field trial", "The field trial", "Trial 2 of 3", "Trial, 2024"]
        ),
        "Exported: 2024-05-01\n# by the field station\n\n" + SPACED,
        "# " + SPACED,
        SPACED.replace(" ", "\t", 2),
        SPACED.replace(" ", "\t").replace("\t", " ", 2),
        SPACED.replace(" ", "\t\t"),
        SPACED.replace(" ", " \t "),
        SPACED.replace("5 ", "5\t").replace("y ", "y\t"),
        SPACED.replace(".", ","),
        "The field trial\n" + SPACED.replace(" ", "\t"),
        'Trial\n"x" "y" "g"\n"1" 1 2.5 "a"\n"2" 2 3.5 "b"\n"3" 3 4.5 "c"\n',
        "x y g\nr1 1 2.5 a\nr2 2 3.5 b\nr3 3 4.5 c\n",
    ],
)
def test_tables_parted_by_spaces_and_tabs(read, content, name):
    found = read(content, name=name).drop(columns="Unnamed: 0", errors="ignore")
    assert found.to_dict("list") == {"x": [1, 2, 3], "y": [2.5, 3.5, 4.5], "g": ["a", "b", "c"]}


def test_spaces_inside_tabbed_cells_stay(read):
    found = read("full name\tnet pay\nAnn Lee\t1 200\nBo Ray\t3 400\n", name="data.txt")
    assert found.to_dict("list") == {"full name": ["Ann Lee", "Bo Ray"], "net pay": [1200, 3400]}


def test_half_of_a_label_is_not_a_row_name(read):
    with pytest.raises(BayesGLMError, match="line 2"):
        read("city x\nNew York 1\nLos Angeles 2\nSan Diego 3\n", name="data.txt")


def test_an_uneven_line_among_spaced_ones_is_named(read):
    with pytest.raises(BayesGLMError, match=r"line 6 .* has 2 cell"):
        read(f"The second trial of all\n{SPACED}4 5.5\n5 6.5 d\n", name="data.dat")


def test_a_cell_may_be_of_any_length(read):
    note, limit = "a, b\n" * 60_000 + "c", csv.field_size_limit()
    assert read(f'y,note\n1,"{note}"\n2,short\n')["note"].tolist() == [note, "short"]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("years", [range(1950, 2006, 5), range(1965, 1972), range(1930, 1961, 3), range(1995, 2031, 5)])
def test_two_digit_years_stay_together(read, years):
    days = [pd.Timestamp(year, 3, 25) for year in years]
    assert read(one_column(f"{day:%d %b %y}" for day in days))["v"].tolist() == days


def test_two_digit_years_all_round_the_century_are_refused(read):
    with pytest.raises(BayesGLMError, match=r"two-digit year.*YYYY"):
        read(one_column(f"25 Mar {year:02}" for year in range(0, 100, 10)))
