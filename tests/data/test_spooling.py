"""Text files that have no room in memory."""

import gc
import gzip

import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.cli.options import Modelling, Reading
from shrinkzoo.cli.task import Task
from shrinkzoo.data.io import containers, spooling
from shrinkzoo.data.io.sources import File, opened
from shrinkzoo.workflow import streaming
from tests.problems import CONJUGATE, conjugate_posterior, correlated

ROWS = 900


@pytest.fixture
def no_room(monkeypatch):
    def take_it_away():
        monkeypatch.setattr(containers, "_GROWTH", 1e9)
        monkeypatch.setattr(spooling, "_PIECE_CELLS", 1000)
        monkeypatch.setattr(streaming, "CHUNK_ROWS", 200)
        monkeypatch.setattr(streaming, "_ROOM", 0)

    return take_it_away


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    late = np.arange(ROWS) > 700
    columns = {
        "dose": rng.gamma(2, size=ROWS).round(4),
        "visits": np.where(late & (np.arange(ROWS) % 9 == 0), np.nan, rng.poisson(3, ROWS)),
        "site": np.where(late, "no", rng.choice(["Zürich", "a, b", "two\nlines"], ROWS)),
        "smokes": np.where(late, "F", rng.choice(["T", "F"], ROWS)),
        "y": rng.normal(9, size=ROWS).round(4),
    }
    return pd.DataFrame(columns).astype({"visits": "Int64"})


def with_sums(frame):
    return pd.concat([frame, frame[["dose", "y"]].sum().to_frame().T]).to_csv(index=False).encode()


SAVED = {
    "plain": lambda x: x.to_csv(index=False).encode(),
    "index, gzip": lambda x: gzip.compress(x.to_csv(na_rep="NA").encode()),
    "European": lambda x: x.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "UTF-16": lambda x: x.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "title, note": lambda x: f"Trial\n\n{x.to_csv(index=False)}Source: us\n".encode("utf-8-sig"),
    "sums": with_sums,
}


@pytest.mark.parametrize("way", SAVED)
def test_the_copy_has_the_values_of_the_whole_file(frame, tmp_path, no_room, way):
    path = tmp_path / "rows.csv"
    path.write_bytes(SAVED[way](frame))
    expected = sz.read_table(path)
    no_room()
    table = opened(File(path, "y"))
    X, y, _, _ = table.whole()
    assert len(y) == ROWS
    pd.testing.assert_frame_equal(X.assign(y=y), expected, check_dtype=False)
    folder = table.path.parent
    del table
    gc.collect()
    assert not folder.exists()


def test_its_posterior_is_exact(tmp_path, no_room):
    X, y = correlated(ROWS, 4, 0.3)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    no_room()
    fit = sz.fit(tmp_path / "rows.csv", "y", **CONJUGATE)
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]].T, conjugate_posterior(X, y)[:2], 1e-6)
    assert any("Streaming 900 rows" in notice for notice in fit.notices)


def test_a_late_word_among_numbers_is_named_and_gaps_mends_it(frame, tmp_path, no_room):
    path = tmp_path / "rows.csv"
    frame.assign(dose=frame["dose"].astype(object).mask(frame.index == 650, "lost")).to_csv(path)
    no_room()
    with pytest.raises(sz.InputError, match=r"'lost' in row 652 is unlike .* 'dose'.*--gaps"):
        sz.fit(path, "y")
    task = Task(str(path), "y", Modelling(), Reading(gaps=["lost"]), None, 0, None)
    assert task.pose(None, "auto").setup.streamed == ROWS


def test_other_formats_are_still_refused(frame, tmp_path, no_room):
    frame.to_csv(tmp_path / "rows.zip")
    no_room()
    with pytest.raises(sz.InputError, match="would need about"):
        sz.fit(tmp_path / "rows.zip", "y")
