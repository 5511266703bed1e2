import socket
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo import checkpoint, streaming
from shrinkzoo.data.disk import Mapped, Parquet
from shrinkzoo.inference.loop import Loop
from tests.problems import CONJUGATE, conjugate_posterior, correlated

pytestmark = pytest.mark.xdist_group("shared fits")


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("disk"), correlated(20_011, 4, 0.3)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(
        folder / "rows.parquet", row_group_size=3000
    )
    np.save(folder / "X.npy", X[order := y.argsort()])
    return {
        "mapped": (np.load(folder / "X.npy", mmap_mode="r"), y[order]),
        "parquet": (folder / "rows.parquet", "y"),
        "arrays": (X, y),
    }


def test_an_epoch_reads_every_row_once(on_disk):
    X, y = on_disk["arrays"]
    for table in (Mapped(*on_disk["mapped"], None, None), Parquet(*on_disk["parquet"])):
        parts = list(table.parts(4100, np.random.default_rng(0)))
        assert [len(part.y) for part in parts] == [4100] * 4 + [3611]
        found = np.vstack([np.column_stack([part.y, part.X]) for part in parts])
        np.testing.assert_array_equal(
            found[found[:, 0].argsort()], np.column_stack([y, X])[y.argsort()]
        )


@pytest.mark.parametrize("source", ["mapped", "parquet"])
def test_a_streamed_fit_has_the_posterior_of_all_the_rows(on_disk, source, monkeypatch, tmp_path):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 5003)
    sz.fit(*on_disk[source], method="vadam(batch_size=100)", **CONJUGATE).save(tmp_path / "fit.nc")
    (means, _, sds), fit = conjugate_posterior(*on_disk["arrays"]), sz.load(tmp_path / "fit.nc")
    assert (abs(fit.summary()["mean"] - means) < 0.25 * sds).all()
    np.testing.assert_allclose(fit.summary()["sd"], sds, rtol=0.1)
    assert (len(fit.to_arviz(pointwise=False)["observed_data"]["y"]), fit.log_evidence) == (
        5003,
        None,
    )
    with pytest.raises(sz.InputError, match="streamed"):
        fit.update(*on_disk["arrays"])


def test_a_sorted_parquet_file_is_refused(on_disk, monkeypatch, tmp_path):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 5003)
    pd.read_parquet(on_disk["parquet"][0]).sort_values("y").to_parquet(tmp_path / "sorted.parquet")
    with pytest.raises(sz.InputError, match="Shuffle"):
        sz.fit(tmp_path / "sorted.parquet", "y", method="vadam")


@pytest.mark.parametrize("method", ["gibbs", "vadam"])
def test_a_resumed_fit_equals_one_that_ran_through(
    method, request, regression, tmp_path, monkeypatch
):
    whole, compute, steps = request.getfixturevalue(f"{method}_fit"), Loop._compute, []

    def dying(loop, *arguments):
        if sum(steps) > whole.diagnostics.steps / 2 and not resumed:
            raise KeyboardInterrupt
        steps.append((chunk := compute(loop, *arguments))[0])
        return chunk

    monkeypatch.setattr(Loop, "_compute", dying)
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    choices, resumed = {"prior": "horseshoe", "method": method, "checkpoint": tmp_path}, False
    with pytest.raises(KeyboardInterrupt):
        sz.fit(*regression, **choices)
    resumed = True
    pd.testing.assert_frame_equal(
        sz.fit(*regression, **choices).summary(), whole.summary(), check_exact=True
    )
    assert sum(steps) == whole.diagnostics.steps
    with pytest.raises(sz.InputError, match="other data, choices or seed"):
        sz.fit(*regression, **choices, seed=1)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster_gives_the_serial_table():
    from distributed import Client

    X, y = correlated(40, 3, 0.3)
    choices = {scale: {"prior": f"normal(scale={scale})"} for scale in ("1", "0.1")}

    def table():
        fits = sz.fit_each(X, y, choices, likelihood="normal(noise=1)")
        return sz.compare(fits, folds=3).table.drop(columns="seconds")

    cluster = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**cluster) as client, joblib.parallel_config(backend="dask"):
        shared = table()
        assert all(client.run(lambda: "shrinkzoo.analysis.folds" in sys.modules).values())
    pd.testing.assert_frame_equal(shared, table())


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_two_hosts_give_the_fit_of_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    script = Path(__file__).parents[1] / "examples" / "several_hosts.py"
    hosts = [
        subprocess.Popen([sys.executable, script, address, "2", number], cwd=tmp_path)
        for number in "01"
    ]
    try:
        assert [host.wait(200) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    frame = sz.read_table("diabetes")
    alone = sz.fit(
        frame.drop(columns="y"),
        frame["y"],
        prior="normal(scale=1)",
        method="vadam(batch_size=64, steps=500)",
    )
    pd.testing.assert_frame_equal(
        sz.load(tmp_path / "fit.nc").summary(), alone.summary(), rtol=1e-6
    )
