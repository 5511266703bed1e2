"""Linear models from a table on disk, by passes over its partitions."""

import os
import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.data.io.sources import Parquet
from shrinkzoo.runtime.parallel import map_partitions
from shrinkzoo.workflow import passes, streaming
from tests.marks import slow
from tests.problems import CONJUGATE, conjugate_posterior, correlated

ROWS = 12_000
TIGHT = {"likelihood": "normal(noise=1)", "prior": "normal(scale=0.01)"}  # so that units matter


@pytest.fixture(autouse=True)
def _small_tables_are_streamed(monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 1500)
    monkeypatch.setattr(streaming, "_ROOM", 0)
    monkeypatch.setattr(passes, "_CHUNKS", 2)


@pytest.fixture(scope="module")
def frame():
    X, y = correlated(ROWS, 4, 0.3)
    return pd.DataFrame(X * [1, 10, 1, 0.1] + [0, 50, 0, 1]).add_prefix("x").assign(y=y)


def folder_of(frame, path, files=3):
    path.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(path / f"{number}.parquet", row_group_size=1000, index=False)
    return path


def assert_same_posterior(found, expected, error=0.15):
    found, expected = found.summary(), expected.summary()
    assert list(found.index) == list(expected.index)
    assert (abs(found["mean"] - expected["mean"]) < error * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=error)


def test_the_posterior_is_exact_and_trusted(frame, tmp_path):
    fit = sz.fit(folder_of(frame.sort_values("y"), tmp_path / "rows"), "y", **CONJUGATE)
    fit.save(tmp_path / "fit.nc")
    fit = sz.load(tmp_path / "fit.nc")
    means, sds, _ = conjugate_posterior(frame.drop(columns="y").to_numpy(), frame["y"])
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]].T, [means, sds], rtol=1e-6)
    assert fit.diagnostics.trusted
    assert len(fit.to_arviz(pointwise=False)["observed_data"]["y"]) == 1500


def test_gibbs_learns_the_noise_and_the_scales_as_in_memory(frame, tmp_path):
    fit = sz.fit(folder_of(frame, tmp_path / "rows"), "y")
    assert (fit.method[:5], fit.diagnostics.trusted) == ("gibbs", True)
    assert_same_posterior(fit, sz.fit(frame.drop(columns="y"), frame["y"]))


def test_the_order_of_the_rows_does_not_matter(frame, tmp_path):
    frame = frame.assign(site=np.where(frame["x0"] > 0.3, "a", "b"), age=np.arange(ROWS) % 70)
    frame.loc[77, "site"] = "rare"
    frame.loc[::9, "x2"] = np.nan
    orders = {"given": frame, "sorted": frame.sort_values(["site", "x2"])}
    given, in_order = (
        sz.fit(folder_of(rows, tmp_path / name), "y", **TIGHT) for name, rows in orders.items()
    )
    assert "site[rare]" in given.summary().index
    assert_same_posterior(in_order, given, error=1e-5)


@pytest.mark.slow
def test_weights_offsets_and_units_are_those_of_the_whole_table(frame, tmp_path):
    frame = frame.assign(w=np.arange(ROWS) % 3, o=frame["x0"] / 2, y=np.exp(frame["y"] / 3))
    frame.loc[:3500, "y"] = np.nan
    choices = TIGHT | {"likelihood": "lognormal(noise=1)", "unshrunk": "x1"}
    fit = sz.fit(folder_of(frame, tmp_path / "rows"), "y", weights="w", offset="o", **choices)
    X = frame.filter(like="x")
    whole = sz.fit(X, frame["y"], weights=frame["w"], offset=frame["o"], **choices)
    assert_same_posterior(fit, whole, error=1e-5)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    fit = sz.fit(mapped, frame["y"], weights=frame["w"], offset=frame["o"], **choices)
    assert_same_posterior(fit, whole, error=1e-5)


@pytest.mark.parametrize(
    "likelihood",
    ["bernoulli"]
    + [slow(x) for x in ("poisson", "negative-binomial", "student-t", "gamma", "binomial")]
    + [slow(x) for x in ("ordinal", "weibull", "cox(knots=[0.7, 1.2])")],
)
def test_a_gaussian_summary_gives_the_posterior_of_the_rows(frame, tmp_path, likelihood):
    rng = np.random.default_rng(1)
    y = frame["y"] / 2 + rng.logistic(size=ROWS) / 2
    y = {
        "bernoulli": y > 0,
        "poisson": rng.poisson(np.exp(frame["x0"] / 2)),
        "negative-binomial": rng.poisson(np.exp(y)),
        "binomial": np.digitize(y, [-1, 0, 1]),
        "ordinal": np.digitize(y, [-1, 0, 1]),
        "student-t": y,
    }.get(likelihood, np.exp(y / 2))
    more = {"trials": 3} if likelihood == "binomial" else {}
    if likelihood[:3] in ("wei", "cox"):
        more = {"events": "died"}
        frame = frame.assign(died=y < 2)
        y = np.minimum(y, 2)
    path = folder_of(frame.assign(y=y).sort_values("y"), tmp_path / "rows")
    fit = sz.fit(path, "y", likelihood=likelihood, prior="normal(scale=1)", **more)
    assert fit.diagnostics.trusted
    more = {"events": frame["died"]} if "events" in more else more
    method = "gibbs(chains=2)" if likelihood == "bernoulli" else "ep"
    choices = {"likelihood": likelihood, "prior": "normal(scale=1)", "method": method}
    assert_same_posterior(fit, sz.fit(frame.filter(like="x"), y, **choices, **more))


@pytest.mark.slow
def test_a_level_with_no_events_fails_the_check_and_merging_it_helps(frame, tmp_path):
    frame = frame.assign(y=frame["y"] > 0, site=np.where(frame["x0"] > 0, "a", "b"))
    rare = frame.assign(site=frame["site"].mask(~frame["y"] & (frame.index < 30), "c"))
    fit = sz.fit(folder_of(rare, tmp_path / "rare"), "y", prior="normal(scale=1)")
    assert not fit.diagnostics.trusted
    assert "Merge rare levels" in fit.diagnostics.problems[0]
    assert sz.fit(folder_of(frame, tmp_path / "merged"), "y").diagnostics.trusted


def caveats(frame, path, **options):
    streamer = streaming.Streamer(Parquet(folder_of(frame, path), "y"))
    return " ".join(streamer.pose("auto", None, {}, **options).setup.caveats)


def test_imputing_from_the_sample_is_doubted_only_where_it_matters(frame, tmp_path):
    frame = frame.assign(y=frame["y"] + 3 * frame["x0"])
    often = frame.assign(x0=frame["x0"].mask(frame.index % 3 == 0))
    assert "Missing values of 'x0' are imputed" in caveats(often, tmp_path / "often")
    assert not caveats(often.dropna(), tmp_path / "dropped")
    assert not caveats(frame.assign(x0=frame["x0"].mask(frame.index < 5)), tmp_path / "seldom")


def test_rare_levels_that_the_sample_cannot_hold_are_reported(frame, tmp_path):
    sites = np.where(frame.index < 400, frame.index.astype(str) + "th", "main")
    with pytest.warns(UserWarning, match="no training row"):
        assert "more rare levels" in caveats(frame.assign(site=sites), tmp_path / "rare")
    assert not caveats(
        frame.assign(site=np.where(sites == "main", "main", "other")), tmp_path / "few"
    )


def test_noise_that_is_lost_in_rounding_is_reported(frame, tmp_path):
    assert "lost in the rounding" in caveats(
        frame.assign(y=frame["x0"] + 1e-8 * frame["y"]), tmp_path / "rows"
    )


@pytest.mark.slow
def test_tempering_widens_the_parameters_of_the_likelihood(frame, tmp_path):
    folder = folder_of(frame, tmp_path / "rows")
    options = {"likelihood": "student-t", "prior": "normal(scale=1)"}
    whole, tempered = (
        sz.fit(folder, "y", likelihood_weight=x, **options).summary()["sd"] for x in (1, 0.25)
    )
    np.testing.assert_allclose(tempered["noise"] / whole["noise"], 2, rtol=0.05)


def test_a_table_that_has_room_is_read_whole(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_ROOM", 0.25)
    streamer = streaming.Streamer(Parquet(folder_of(frame, tmp_path / "rows"), "y"))
    assert not streamer.streams("auto")
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.005")
    assert streamer.streams("auto")


def test_a_partition_reads_only_its_own_file(frame, tmp_path):
    table = Parquet(folder_of(frame, tmp_path / "rows"), "y")
    last = pickle.loads(pickle.dumps(table.partitions(10**6)[-1]))
    for name in "01":
        (tmp_path / "rows" / f"{name}.parquet").unlink()
    (part,) = last.parts(10**6)
    pd.testing.assert_series_equal(part.y, frame["y"][8000:], check_index_type=False)


def noted_or_dying(folder, number):
    """The first worker to get partition 20 dies."""
    with (folder / str(number)).open("a") as file:
        file.write("x")
    if number == 20 and (folder / "20").read_text() == "x":
        os._exit(1)
    return number**2


def assert_a_death_costs_little(folder, repeats):
    folder.mkdir()
    squares = map_partitions(partial(noted_or_dying, folder), range(24))
    assert list(squares) == [number**2 for number in range(24)]
    runs = [len((folder / str(number)).read_text()) for number in range(24)]
    assert runs[20] == 2
    assert sum(runs) <= 24 + repeats


def assert_workers_give_the_same_fit(backend, frame, path, repeats):
    rows = folder_of(frame.assign(y=frame["y"] > 0), path / "rows")
    with joblib.parallel_config(backend=backend, n_jobs=2):
        shared = sz.fit(rows, "y", prior="normal(scale=1)")
        assert_a_death_costs_little(path / "runs", repeats)
    pd.testing.assert_frame_equal(
        shared.summary(), sz.fit(rows, "y", prior="normal(scale=1)").summary()
    )


@pytest.mark.slow
def test_local_processes_give_the_same_fit(frame, tmp_path):
    assert_workers_give_the_same_fit("loky", frame, tmp_path, repeats=4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_dask_workers_give_the_same_fit(frame, tmp_path):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        assert_workers_give_the_same_fit("dask", frame, tmp_path, repeats=3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_ray_workers_give_the_same_fit(frame, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it on loopback
    monkeypatch.setenv("PYTHONPATH", str(os.path.dirname(os.path.dirname(__file__))))  # noqa: PTH120
    ray = pytest.importorskip("ray")
    from ray.util.joblib import register_ray

    register_ray()
    with ray.init(
        address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1"
    ):
        assert_workers_give_the_same_fit("ray", frame, tmp_path, repeats=8)
