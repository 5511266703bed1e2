"""Parquet files and folders, which read the same through every entry point."""

import pickle

import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.data.io.sources import Parquet, on_disk

ROWS = 12
FRAME = pd.DataFrame(
    {
        "x": np.arange(ROWS) / 2,
        "region": ["NA", "EU", "None", None] * 3,
        "zip": ["007", "010"] * 6,
        "count": pd.array([1, None, 3] * 4, "Int64"),
        "arm": pd.Categorical(["b", "a"] * 6, ["b", "a"], ordered=True),
        "y": np.arange(ROWS) % 5,
    }
)


def read_every_way(path):
    """What `read_table` gives, once a whole fit and a streamed one are seen to get the same."""
    frame = sz.read_table(path)
    table = pickle.loads(pickle.dumps(Parquet(path, "y")))
    streamed = pd.concat([part.X for part in table.parts(5, np.random.default_rng(0))])
    by_partition = pd.concat([part.X for own in table.partitions(4) for part in own.parts(5)])
    for X in (table.whole().X, streamed.sort_index(), by_partition):
        pd.testing.assert_frame_equal(X, frame.drop(columns="y"), check_dtype=False)
    return frame


def test_parquet_has_real_nulls_and_its_text_stays_text(tmp_path):
    FRAME.to_parquet(path := tmp_path / "rows", row_group_size=4)
    pd.testing.assert_frame_equal(read_every_way(path), FRAME)
    assert sz.read_table(path, gaps=["NA", "a"]).isna().sum()[["region", "arm"]].tolist() == [6, 6]


def test_text_is_numbers_only_if_the_whole_column_is(tmp_path, caplog):
    text = {"dose": ["1,5"] * 11 + ["NA"], "code": ["1", "NA"] * 5 + ["1", "B"], "area": "NA"}
    FRAME.assign(**text).to_parquet(path := tmp_path / "rows", row_group_size=4)
    frame = read_every_way(path)
    np.testing.assert_array_equal(frame["dose"], [1.5] * 11 + [np.nan])
    assert frame[["code", "area"]].notna().all(axis=None)
    assert "gaps=''" in caplog.text
    assert list(sz.read_table(path, gaps="")["dose"]) == text["dose"]


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.RangeIndex(2000, 2000 + ROWS, name="year"), "year"),
        (pd.Index(np.arange(ROWS) ** 2, name=" the  key"), "the key"),
        (pd.Index(np.arange(ROWS) ** 2), "x"),
    ],
)
def test_a_named_index_is_a_column(tmp_path, index, first):
    FRAME.set_axis(index).to_parquet(path := tmp_path / "rows", row_group_size=5)
    frame = read_every_way(path)
    assert frame.columns[0] == first
    assert list(frame[first]) == list(index if index.name else FRAME["x"])


def test_a_folder_is_one_table_in_the_order_of_its_parts(tmp_path, caplog):
    for row in range(ROWS):
        FRAME[row : row + 1].to_parquet(tmp_path / f"part-{row}.parquet")
    FRAME[:0].to_parquet(tmp_path / "part-99.parquet")
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.md"):
        (tmp_path / name).write_text("other")
    pd.testing.assert_frame_equal(read_every_way(tmp_path), FRAME)
    assert "not Parquet: README.md." in caplog.text
    (tmp_path / "part-3.parquet").write_bytes(b"")
    with pytest.raises(sz.InputError, match=r"part-3\.parquet\. It is damaged"):
        sz.read_table(tmp_path)


def test_partition_folders_become_columns(tmp_path):
    frame = FRAME.assign(year=[2023, 2024] * 6, site=["a/b c", "d", "d"] * 4)
    frame.to_parquet(tmp_path, partition_cols=["year", "region", "zip", "site"])
    found = read_every_way(tmp_path).sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(found[frame.columns], frame)


def test_files_whose_columns_differ_are_joined_or_refused(tmp_path, caplog):
    pd.DataFrame({"x": [1], "y": 1}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": 2, "x": [0.5], "z": 7}).to_parquet(tmp_path / "b.parquet")
    np.testing.assert_array_equal(read_every_way(tmp_path), [[1, 1, np.nan], [0.5, 2, 7]])
    assert "Some files lack 'z'" in caplog.text
    pd.DataFrame({"x": ["u"], "y": 3}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(sz.InputError, match=r"do not make one table.*x"):
        sz.read_table(tmp_path)


def test_a_folder_that_is_no_plain_table_is_refused(tmp_path):
    with pytest.raises(sz.InputError, match="without Parquet files"):
        sz.read_table(tmp_path)
    FRAME.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(sz.InputError, match="Delta Lake"):
        sz.read_table(tmp_path)


def test_a_fit_to_a_path_reads_any_format(tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", sep=";", decimal=",")
    part = on_disk(path, "y", "x", None).whole()
    pd.testing.assert_frame_equal(part.X, sz.read_table(path).drop(columns=["x", "y"]))
    assert list(part.weights) == list(FRAME["x"])
    with pytest.raises(sz.InputError, match=r"no column 'Y'\. Did you mean 'y'"):
        sz.fit(path, "Y")
