"""Stata, ARFF and libsvm, and the formats that are refused by name."""

import csv
import gzip
import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import shrinkzoo as sz
from tests.problems import pose

FRAME = pd.DataFrame({"x": [1.5, 2.5, 0.5], "y": [3.0, 1.0, 4.0]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def read(path):
    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sz.read_table(path, **options)

    return read


@pytest.mark.parametrize("version", [114, 118])
def test_stata_keeps_labels_dates_and_missing_values(path, caplog, version):
    days = pd.to_datetime(["2024-01-31", None, "1999-12-01"]).as_unit("s")
    frame = pd.DataFrame(
        {"arm": [2, 1, 9], "age": [30, 99, 41], "x": [0.5, np.nan, 2], "day": days, "area": "NA"}
    )
    labels = {"arm": {1: "placebo", 2: "drug", 9: "unknown"}, "age": {99: "refused"}}
    frame.to_stata(
        path, version=version, value_labels=labels, write_index=False, convert_dates={"day": "td"}
    )
    found = sz.read_table(path)
    assert list(found["arm"]) == ["drug", "placebo", "unknown"]
    assert list(found["arm"].cat.categories) == ["placebo", "drug", "unknown"]
    pd.testing.assert_frame_equal(found.iloc[:, 1:], frame.iloc[:, 1:], check_dtype=False)
    assert "99 for 'refused'" in caplog.text
    assert "--gaps '99'" in caplog.text
    missing = sz.read_table(path, gaps=["99", "unknown"]).isna()
    assert missing[["arm", "age"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0]]


def test_statas_lettered_missing_values_and_repeated_labels(path):
    frame = pd.DataFrame({"q": [1.0, "a", 2.0, 3.0], "x": [1.5, 2.5, "b", 0.5]})
    labels = {"q": {1: "low", 2: "high", 3: "high", "a": "not asked"}}
    pyreadstat.write_dta(
        frame, path, variable_value_labels=labels, missing_user_values={"q": ["a"], "x": ["b"]}
    )
    found = sz.read_table(path)
    assert found["q"].dropna().to_dict() == {0: "low", 2: "high (2)", 3: "high (3)"}
    np.testing.assert_array_equal(found["x"], [1.5, 2.5, np.nan, 0.5])


ARFF = """% Plots, by O'Neill
  % in 2024, 50% of them

@RELATION plots
@attribute "plant height" NUMERIC  % cm
@attribute 'k' {0, 1}
@attribute site { NA, 'north, upper', Köln, >=5 }
@attribute day DATE "yyyy-MM-dd HH:mm"
@DATA
1.5,1,NA,"2024-01-31 10:00"
% a comment
?, 0, 'north, upper', ?

2,?,Köln,'2024-02-01 11:30' % another
3\t1\t>=5\t?
"""


@pytest.mark.parametrize(
    "save", [str, lambda x: gzip.compress(x.replace("\n", "\r\n").encode("utf-8-sig"))]
)
def test_arff_with_comments_quotes_and_missing_values(read, save):
    limit = csv.field_size_limit()
    sites = ["NA", "north, upper", "Köln", ">=5"]
    expected = {
        "plant height": [1.5, np.nan, 2, 3],
        "k": pd.Categorical(["1", "0", None, "1"]),
        "site": pd.Categorical(sites, sites),
        "day": np.array(["2024-01-31 10:00", "NaT", "2024-02-01 11:30", "NaT"], "datetime64[s]"),
    }
    pd.testing.assert_frame_equal(read(save(ARFF)), pd.DataFrame(expected))
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("kind", "row", "message"),
    [
        ("string", "1,'a b'", "string attribute 'b c'"),
        ("numeric", "{0 1, 1 2}", "sparse ARFF"),
        ("numeric", "1,2,{5}", "Row 5 has 3 values for 2 attributes"),
        ("{u,v}", "1,'w x'", "w x value not in"),
        ("numeric", "", "no rows"),
    ],
)
def test_arff_that_cannot_be_read_says_why(read, kind, row, message):
    with pytest.raises(sz.InputError, match=message):
        read(f"@relation r\n@attribute a real\n@attribute 'b c' {kind}\n@data\n{row}\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+1 1:0.7 3:-1\n-1 2:1e1\n", {"x1": [0.7, 0], "x2": [0, 10], "x3": [-1, 0], "y": [1, -1]}),
        (
            "# made, by hand\n0.5\n2\t0:1 1:2 # a, b\r\n",
            {"x0": [0, 1], "x1": [0, 2], "y": [0.5, 2]},
        ),
        ("1 2000000000:3\n0 2:1\n", {"x2": [0, 1], "x2000000000": [3, 0], "y": [1, 0]}),
        ("3 qid:a 001:4\n1 qid:b 001:5\n", {"x1": [4, 5], "y": [3, 1]}),
    ],
)
def test_libsvm_has_its_label_in_y_and_its_indices_in_the_names(read, caplog, text, expected):
    assert read(text).to_dict("list") == expected
    assert ("Left out qid" in caplog.text) == ("qid" in text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1:1 99999999999:1\n0 2:1\n", "above two billion"),
        ("1,2 1:1\n0 2:1\n", "several labels"),
        ("1 1:1\n0 2:1\n1 2:oops\n", "not libsvm.*oops"),
    ],
)
def test_libsvm_that_cannot_be_read_says_why(read, text, message):
    with pytest.raises(sz.InputError, match=message):
        read(text)


def test_times_of_day_are_not_libsvm(read):
    assert list(read("n time\n1 10:30\n2 11:45\n")) == ["n", "time"]
    assert list(read("1 10:30\n2 11:45\n", separator="space")["x1"]) == ["10:30", "11:45"]


def save_array(save):
    def write(path):
        with path.open("wb") as file:
            save(file, FRAME.to_numpy())

    return write


@pytest.mark.parametrize(
    ("write", "name", "remedy"),
    [
        (lambda x: pyreadstat.write_sav(FRAME, x), "SPSS", pd.read_spss),
        (lambda x: pyreadstat.write_sav(FRAME, x, compress=True), "SPSS", pd.read_spss),
        (
            lambda x: pyreadstat.write_xport(FRAME, x, file_format_version=5),
            "SAS",
            lambda x: pd.read_sas(x, format="xport"),
        ),
        (FRAME.to_feather, "Feather", pd.read_feather),
        (FRAME.to_json, "JSON", pd.read_json),
        (save_array(np.save), "NumPy", np.load),
        (save_array(np.savez_compressed), "NumPy", lambda x: np.load(x)["arr_0"]),
    ],
)
def test_another_format_is_named_with_a_function_that_reads_it(path, write, name, remedy):
    write(path)
    with pytest.raises(sz.InputError, match=f"It is .*{name}.* with (pandas.read_|numpy.load)"):
        sz.read_table(path)
    np.testing.assert_array_equal(remedy(path), FRAME)


@pytest.mark.parametrize("start", [b"X\n", b"RDX3\nX\n"], ids=["rds", "rda"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_r_data_are_named(read, start, compress):
    versions = struct.pack(">3i", 3, 0x40401, 0x30500)
    with pytest.raises(sz.InputError, match=r"an R data file.*write\.csv"):
        read(compress(start + versions + bytes(40)))
    as_r_writes = '"","x","y"\n"1",1.5,3\n"2",2.5,1\n"3",0.5,4\n'
    pd.testing.assert_frame_equal(read(as_r_writes), FRAME, check_dtype=False)


@pytest.mark.parametrize("name", ["X", "A", "ORC", "PAR1", "Obj", "CDF"])
def test_a_header_like_a_signature_is_still_text(read, name):
    assert read(f"{name}\n3\n2\n").to_dict("list") == {name: [3, 2]}


def test_nor_are_times_without_a_leading_zero(tmp_path):
    (path := tmp_path / "shifts.txt").write_text("12\t10:30\t11:00\n15\t11:45\t12:10\n")
    assert sz.read_table(path).shape == (2, 3)


def test_an_arff_date_may_leave_out_its_format(tmp_path):
    header = "@relation r\n@attribute d date\n@attribute y numeric\n@data\n"
    (path := tmp_path / "dates.arff").write_text(f"{header}2020-01-31T10:00:00,1\n")
    assert sz.read_table(path)["d"].tolist() == [pd.Timestamp("2020-01-31 10:00")]


def test_a_fit_that_took_an_unnamed_index_for_a_predictor_says_what_to_do(tmp_path):
    (path := tmp_path / "joined.csv").write_text(",a,y\n0,1.5,2\n1,2.5,3\n0,0.5,1\n1,3.5,5\n")
    (named := tmp_path / "named.csv").write_text(f"x0{path.read_text()}")
    table = sz.read_table(named)
    features = pose(table.drop(columns="y"), table["y"]).setup.features
    with pytest.raises(sz.InputError, match=r"unnamed first column.*name it x0"):
        features.select(sz.read_table(path))
    assert list(features.select(table)) == ["x0", "a"]
