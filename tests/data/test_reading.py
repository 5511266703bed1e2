import gzip
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shrinkzoo as sz
from tests.saving import WAYS

PENGUINS = sz.read_table("penguins")[::3].reset_index(drop=True)
PENGUINS = PENGUINS.assign(late=PENGUINS["year"] > 2008).replace({"Dream": "Rêve"})


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.dat"

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sz.read_table(path, **options)

    return read


def assert_same(found, expected, way):
    if way == "no header":
        found = found.set_axis(expected.columns, axis=1)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_reads_back_the_same(read, way):
    assert_same(read(WAYS[way](PENGUINS)), PENGUINS, way)


@given(
    st.sampled_from([way for way in WAYS if "Excel" not in way]),
    st.lists(
        st.tuples(
            st.integers(-(10**9), 10**9),
            st.floats(-1e15, 1e15) | st.just(np.nan),
            st.sampled_from(["north", "south;east", 'the "far" west', "a|b", "Köln"]),
            st.booleans(),
        ),
        max_size=8,
    ),
)
def test_any_table_reads_back_exactly(read, way, rows):
    rows = [(7, 0.25, "north", True), *rows, (3, np.nan, "north", False)]
    frame = pd.DataFrame(rows, columns=["count", "size", "place", "flag"])
    if way != "padded cells":  # whose padding would land inside the quotes
        assert_same(read(WAYS[way](frame)), frame, way)


MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
WESTERN = "az09-<(!#µ°€±éÃß©½“"


def assert_names_read_back(read, names, content):
    assert read(content, separator=",", header=True, skip=0).columns.tolist() == names


def names_from(alphabet):
    return st.lists(st.text(alphabet, min_size=1, max_size=4), min_size=1, max_size=3, unique=True)


def table_text(names):
    return ",".join(names) + "\n" + ",".join("1" for _ in names) + "\n"


@given(names_from(WESTERN + "体重весα😀"), st.sampled_from([None, *MARKED]))
def test_unicode_is_never_taken_for_another_encoding(read, names, marked):
    text = table_text(names)
    content = ("\ufeff" + text).encode(marked) if marked else text.encode()
    assert_names_read_back(read, names, content)


@given(names_from(WESTERN))
def test_windows_1252_is_read_unless_it_is_also_valid_utf_8(read, names):
    content = table_text(names).encode("cp1252")
    with suppress(UnicodeDecodeError):
        names = content.decode().splitlines()[0].split(",")
    assert_names_read_back(read, names, content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("symbol", "µ°€±\xa0")
def test_one_symbol_far_into_a_file_settles_its_encoding(read, caplog, encoding, symbol):
    text = "charset=cp1252,n\n" + "plain,1\n" * 2000 + f"a{symbol}b,2\n"
    assert read(text.encode(encoding)).iloc[-1, 0] == f"a{symbol}b"
    assert (f"Windows-1252, in which it has {symbol!r}" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["shift-jis", "utf-16-le", "utf-16-be"])
def test_the_encoding_that_an_error_suggests_reads_the_file(read, encoding):
    name = "身長、体重、体重身長"  # too unlike a Western table for its encoding to be detected
    content = f"{name},n\n1,2\n".encode(encoding)
    with pytest.raises(sz.InputError, match=f"--encoding '{encoding}'"):
        read(content)
    assert read(content, encoding=encoding).to_dict("list") == {name: [1], "n": [2]}


def test_a_given_encoding_is_not_second_guessed(read, caplog):
    content = "é,n\n1,2\n".encode()
    assert list(read(content, encoding="cp1252")) == ["Ã©", "n"]
    assert "Windows-1252" not in caplog.text
    with pytest.raises(sz.InputError, match="not text in ascii"):
        read(content, encoding="ascii")


@settings(max_examples=300)
@given(st.binary(max_size=60) | st.text('01.,;"\t\n -ae?%$', max_size=60))
def test_any_content_gives_a_table_or_an_input_error(read, content):
    with suppress(sz.InputError):
        frame = read(content)
        assert len(frame) > 0
        assert frame.columns.is_unique


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('a,b\n"$1,200.50",5%\n($3),-2.5%\n', {}, {"a": [1200.5, -3], "b": [0.05, -0.025]}),
        ("a b c\n1 x 2\n3 y;z 4\n5 x 6\n", {}, {"b": ["x", "y;z", "x"]}),
        ("a,a,,b\n1,2,3,4\n", {}, {"a": [1], "a.1": [2], "x2": [3], "b": [4]}),
        ("400,402,404,y\n.3,.2,.4,1\n.5,.1,.2,0\n", {}, {"400": [0.3, 0.5], "y": [1, 0]}),
        ("0,1,2\n5,3,4\n2,8,1\n", {}, {"0": [5, 2]}),
        ("len,mass\nmm,g\n1,2\n3,5\n", {}, {"len": [1, 3]}),
        ("a,b,c\nx,1,2\nx,3,1\nTotal,4,3\n", {}, {"b": [1, 3]}),
        ("sex,dose,n\nF,None,1\nF,low,2\n", {}, {"sex": ["F", "F"], "dose": ["None", "low"]}),
        ("place,n\nNA,-99\nEU,2\n", {"gaps": "-99"}, {"place": ["NA", "EU"], "n": [np.nan, 2]}),
        ('a,b\n1,"two\nlines"\n2,c\n', {}, {"b": ["two\nlines", "c"]}),
        ("a;b\n1.234;2\n", {"decimal": ","}, {"a": [1234]}),
        ("a;b\n1,234;2\n", {"decimal": ","}, {"a": [1.234]}),
        ("a\n1,5\n2,5\n", {"separator": ";"}, {"a": [1.5, 2.5]}),
        ("name\nAnn Lee\nBo Yu\n", {"separator": ","}, {"name": ["Ann Lee", "Bo Yu"]}),
        ("5,3\n2,1\n", {"header": True}, {"5": [2]}),
        ("run,7\na,b\n1,2\n", {"skip": 1}, {"a": [1]}),
        ("č,b\n1,2\n".encode("cp1250"), {"encoding": "cp1250"}, {"č": [1]}),
        ("a,b\n-99.0,1\n1.5,2\n", {"gaps": [-99]}, {"a": [np.nan, 1.5]}),
        ("op,x\npart,1\ntotal,2\ntotal,3\n", {}, {"x": [1, 2, 3]}),
        ("a,b\nx,1\nx,3\nTotal,4\nAverage,2\n", {}, {"b": [1, 3]}),
        ("a,b\n1,2\n2,2\n1,3\n4,1\n8,8\n", {}, {"a": [1, 2, 1, 4]}),
        ("# a b\n1 2\n3 4\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("a, b ,c\n1,2,3\na, b ,c\n4,5,6\n", {}, {"b": [2, 5]}),
        ('"Title\nline two"\na,b,c\n1,2,3\n4,5,6\n', {}, {"b": [2, 5]}),
        ("5,,1,10\n6,,3,2\n", {"header": False}, {"x2": [1, 3]}),
        ("x,y\n5%,1\n0,2\n12.5%,3\n", {}, {"x": [0.05, 0, 0.125]}),
        ("key,b\n9007199254740993,2\n", {}, {"key": [9007199254740993]}),
    ],
)
def test_odd_tables(read, content, options, expected):
    frame = read(content, **options)[list(expected)]
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_dtype=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a;b\n1.234;2\n", "'1.234' in row 2 of 'a' could be 1.234 or 1234. Give decimal="),
        ("a\tb\n1,234\t2\n", "--decimal"),
        ("a\n1,5\n2,5\n", "--separator"),
        ("a\tb\n1.200\t2\n950\t3\n", "--decimal"),
        ("body mass  len\n1 2\n3 4\n5 6\n7 8\n", "3 names, but no row has as many"),
        ("5,1,oops\n1,7,3\n4,2,6\n", "Row 1 could hold names or data.*--no-header"),
        ("a,y\n1,2\n5,1,2\n3,4\n", "Row 3 has more fields"),
        ("a,y\n5,1,2\n7,3,4\n", "--separator"),
        ('a,b,c\n1,"x,2\n2,y,3\n3,z,4\n', "row 2 is never closed"),
        (b"a,b\n\x81\x8d,1\n", "--encoding"),
        (b"\x89PNG\r\n" + bytes(9) + b"IHDR" * 20, "not"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-9], "damaged"),
        (WAYS["Parquet"](PENGUINS)[:-9], "damaged"),
        (WAYS["Excel"](PENGUINS)[:-99], "damaged"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "bytes",
)
def test_what_would_be_misread_names_its_cause(read, content, message):
    with pytest.raises(sz.InputError, match=message):
        read(content)


def test_a_workbook_of_several_tables_needs_a_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as writer:
        for name, value in (("Train", 1.234), ("Test", 5.678)):
            pd.DataFrame({"a": [value], "b": ["2,5"]}).to_excel(
                writer, sheet_name=name, index=False
            )
    with pytest.raises(sz.InputError, match=r"sheets 'Train' and 'Test'.*--sheet"):
        sz.read_table(path)
    assert [list(sz.read_table(path, sheet=x).loc[0]) for x in (1, "test")] == [
        [1.234, 2.5],
        [5.678, 2.5],
    ]


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("u,<5,7\nv,6,3\nu,7,4\nv,9,2\n", "--no-header"),
        ('n,a,b\nx,1,2\n",3,4\n",5,6\ny,7,8\n', "ditto"),
        (",a\n170,1\n182,2\n165,3\n", "as an index"),
    ],
)
def test_a_guess_gets_a_notice(read, caplog, content, notice):
    read(content)
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('"x" "y"\n"2" 1.5 3\n"5" 2.5 1\n"11" 0.5 4\n', [2, 5, 11]),
        ("x\ty\n9\t1.5\t3\n2\t2.5\t1\n5\t0.5\t4\n", [9, 2, 5]),
        ('"x","y"\n"2",1.5,3\n"2.1",2.5,1\n"7",0.5,4\n', [2, 2.1, 7]),
    ],
)
def test_the_row_names_of_a_subset_in_r_are_the_index(read, text, labels):
    expected = pd.DataFrame({"x": [1.5, 2.5, 0.5], "y": [3, 1, 4]}, labels)
    pd.testing.assert_frame_equal(read(text), expected)


@pytest.mark.parametrize("name", ["", '""', "Unnamed: 0", "...1"])
@pytest.mark.parametrize("labels", ["0 1 0", '"2" "2.1" "9"', "u v u", "4 NA 2"])
def test_an_unnamed_first_column_is_never_a_predictor(read, caplog, name, labels):
    rows = [f"{label},{x}.5,{x}" for x, label in enumerate(labels.split())]
    frame = read("\n".join([f"{name},x,y", *rows]))
    assert frame.to_dict("list") == {"x": [0.5, 1.5, 2.5], "y": [0, 1, 2]}
    assert "as an index" in caplog.text


def test_the_rows_of_questions_in_a_survey_export_are_skipped(read, caplog):
    heading = 'Q1,Q2\nYour age?,Your income?\n"{""Id"":""1""}","{""Id"":""2""}"\n'
    frame = read(heading + "".join(f"{20 + x},{x % 3}\n" for x in range(8)))
    assert frame.sum().to_dict() == {"Q1": 188, "Q2": 7}
    assert "rows 2 and 3" in caplog.text


@pytest.mark.parametrize(("usual", "stray"), [("5%", "7"), ("5", "unknown"), ("$5", "€7")])
def test_a_cell_that_turns_numbers_into_text_is_named_with_an_option(read, caplog, usual, stray):
    text = f"x,y\n{usual},1\n{usual},2\n{stray},3\n{usual},4\n"
    assert read(text)["x"].tolist() == [usual, usual, stray, usual]
    assert f"{stray!r} in row 4" in caplog.text
    assert f"--gaps {stray!r}" in caplog.text
    assert read(text, gaps=stray)["x"].dtype == float
