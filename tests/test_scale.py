import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import optax
import pandas as pd
import pytest
from joblib.parallel import ThreadingBackend

import shrinkzoo as sz
from shrinkzoo.data.io.mapped import Mapped
from shrinkzoo.data.io.sources import Parquet
from shrinkzoo.inference.engine.loop import Loop
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.workflow import checkpoint, streaming
from tests.marks import slow
from tests.problems import CONJUGATE, conjugate_posterior, correlated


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


@pytest.mark.parametrize("source", [slow("mapped"), "parquet"])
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


@pytest.fixture
def rows(on_disk):
    return pd.read_parquet(on_disk["parquet"][0])


@pytest.fixture
def stream(monkeypatch, tmp_path):
    """Poses a frame as a streamed problem, which has been through another process' hands."""
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 5003)

    def stream(frame):
        frame.to_parquet(path := tmp_path / "rows.parquet", row_group_size=3000)
        problem = streaming.Streamer(Parquet(path, "y")).pose("vadam", None, {})
        return pickle.loads(pickle.dumps(problem))

    return stream


def test_a_sorted_parquet_file_is_refused_and_one_that_drifts_is_not_trusted(rows, stream):
    for y in (rows["y"], rows["y"] > rows["y"].quantile(0.99)):
        with pytest.raises(sz.InputError, match="Shuffle"):
            stream(rows.assign(y=y).sort_values("y"))
    drift = np.linspace(0, rows["y"].std() / 2, len(rows))
    assert "Shuffle" in stream(rows.assign(y=rows["y"] + drift)).setup.caveats[0]
    assert stream(rows).setup.caveats == []


def test_what_one_row_has_is_encoded_and_rows_without_a_y_count_for_nothing(rows, stream):
    rows = rows.assign(flag=0.0, site=np.where(rows["x0"] > 0, "a", "b"))
    rows.loc[7, "flag"], rows.loc[8, "site"], rows.loc[9, "x1"] = 1, "c", np.nan
    rows.loc[8000:, "y"] = np.nan
    problem = stream(rows)
    assert {"flag", "site[c]", "x1[missing]"} < set(problem.setup.features.names)
    totals = [problem.target.stream.read(x).weights.sum() / 4 for x in range(12)]
    assert np.reshape(totals, (3, 4)).sum(1).tolist() == [8000] * 3
    assert 0 in totals


def test_an_error_names_the_row_in_the_file(rows, stream):
    rows.loc[15_001, "x2"] = np.inf
    with pytest.raises(sz.InputError, match="row 15001"):
        list(map(stream(rows).target.stream.read, range(4)))


def test_a_checkpoint_knows_its_schedule(regression, tmp_path, monkeypatch):
    def fit(rate):
        method = sz.inference.Map(steps=300, learning_rate=optax.constant_schedule(rate))
        sz.fit_each(*regression, {"a": {"method": method}}, prior="flat", checkpoint=tmp_path)

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    fit(0.1)
    with pytest.raises(sz.InputError, match="other data, choices or seed"):
        fit(0.2)


@pytest.mark.parametrize("method", ["gibbs", "vadam"])
def test_a_resumed_fit_equals_one_that_ran_through(
    method, request, regression, tmp_path, monkeypatch
):
    runner = NumbaRunner if method == "gibbs" else Loop
    whole, compute, steps = request.getfixturevalue(f"{method}_fit"), runner._compute, []

    def dying(loop, *arguments):
        if sum(steps) > whole.diagnostics.steps / 2 and not resumed:
            raise KeyboardInterrupt
        chunk = compute(loop, *arguments)
        steps.append(chunk.spoiled.shape[1] if method == "gibbs" else chunk[0])
        return chunk

    monkeypatch.setattr(runner, "_compute", dying)
    monkeypatch.setattr(f"{NumbaRunner.__module__}._CHUNK_CELLS", 2000)  # or one would hold all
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


def test_joblibs_multiprocessing_backend_runs_in_other_processes():
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        processes = list(run_all([lambda _: os.getpid()] * 2, None, False))
    assert len(processes) == 2
    assert os.getpid() not in processes


def test_a_backend_that_cannot_yield_its_results_as_rays_cannot():
    class AllAtOnce(ThreadingBackend):
        supports_return_generator = False

    with joblib.parallel_config(backend=AllAtOnce(nesting_level=0)):
        assert list(run_all([lambda _: 1, lambda _: 2], 2, False)) == [1, 2]


@pytest.mark.slow
def test_the_multiprocessing_backend_gives_the_serial_fits(regression):
    choices = {scale: {"prior": f"normal(scale={scale})"} for scale in ("1", "0.1")}
    serial = sz.fit_each(*regression, choices, likelihood="normal(noise=1)")
    with joblib.parallel_config(backend="multiprocessing"):
        fits = sz.fit_each(*regression, choices, likelihood="normal(noise=1)", n_jobs=2)
    for label, fit in fits.items():
        pd.testing.assert_frame_equal(fit.summary(), serial[label].summary())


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
        assert all(client.run(lambda: "shrinkzoo.workflow.refit" in sys.modules).values())
    pd.testing.assert_frame_equal(shared, table())


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.slow
def test_two_hosts_give_the_fit_of_one(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")  # with cached code, the hosts can stall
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
