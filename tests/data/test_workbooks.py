import datetime

import openpyxl
import pandas as pd
import pytest
import xlwt

import shrinkzoo as sz

DAY = datetime.datetime(2024, 3, 1)
ROWS = [
    ["ward", "x", "done", "day"],
    ["u", 1.234, True, DAY],
    [None, 2, False, DAY],
    ["v", 3, True, DAY],
]


def write_xlsx(path):
    book = openpyxl.Workbook()
    for page in (book.active, book.create_sheet("new")):
        for row in ROWS:
            page.append(row)
    book["new"].merge_cells("A2:A3")
    book.worksheets[0].sheet_state = "hidden"
    book.active = 1
    book.save(path)


def write_xls(path):
    book = xlwt.Workbook()
    dated = xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for name in ("old", "new"):
        page = book.add_sheet(name)
        for number, row in enumerate(ROWS):
            for column, value in enumerate(row):
                if value is not None:
                    page.write(number, column, value, dated if value == DAY else xlwt.XFStyle())
    page.merge(1, 2, 0, 0)
    book.get_sheet(0).visibility = 1
    book.save(path)


@pytest.mark.parametrize("write", [write_xlsx, write_xls])
def test_merged_cells_fill_their_rows_and_hidden_sheets_are_passed_over(tmp_path, write):
    write(path := tmp_path / "book")
    assert sz.read_table(path, decimal=",").to_dict("list") == {
        "ward": ["u", "u", "v"],
        "x": [1.234, 2, 3],
        "done": [True, False, True],
        "day": [str(DAY)] * 3,
    }
    assert sz.read_table(path, sheet=1)["ward"].isna().sum() == 1


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.05")
    monkeypatch.chdir(tmp_path)
    page = openpyxl.Workbook().active
    for row in [["a", "b"], *([x, x % 3] for x in range(8))]:
        page.append(row)
    return page


def read(page):
    page.parent.save("book.xlsx")
    return sz.read_table("book.xlsx")


@pytest.mark.parametrize("place", ["XFD1048576", "B1048576", "XFD2"])
@pytest.mark.parametrize("note", [None, "checked"])
def test_a_far_cell_is_no_part_of_the_table(page, caplog, place, note):
    expected = read(page)
    page[place] = note
    page[place].font = openpyxl.styles.Font(bold=True)
    page.merged_cells.add("D1:XFC1000000")
    pd.testing.assert_frame_equal(read(page), expected)
    assert ("far from the table" in caplog.text) == bool(note)


def test_a_whole_column_far_away_is_kept(page):
    for row, value in enumerate(["c", *range(8)], start=1):
        page.cell(row, 16_000, value)
    assert read(page).sum().to_dict() == {"a": 28, "b": 7, "c": 28}


def test_cells_that_span_too_large_a_table_are_refused(page):
    for place in range(10, 2000):
        page.cell(place, place, 1)
    with pytest.raises(sz.InputError, match="1,999 rows and 1,999 columns, would need"):
        read(page)
