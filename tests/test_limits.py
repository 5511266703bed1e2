import gzip
import tracemalloc
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import shrinkzoo as sz
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.inference import Gibbs
from shrinkzoo.runtime import memory
from shrinkzoo.workflow import memory_estimate
from shrinkzoo.workflow.job import Job
from tests.problems import pose

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _two_gigabytes(monkeypatch):
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "2")


@pytest.mark.parametrize(
    ("columns", "choices", "message"),
    [
        (20_000, {}, r"gibbs on 20 rows and 20,001 weights would need about 2.64 GB.*draws=500"),
        (3, {"method": "nuts(draws=1e9)"}, r"need about [\d,]+ GB.*The method gibbs"),
        (3, {"model": "mlp(hidden=[2000, 2000])"}, "The method map with the laplace prior"),
        (3, {"model": "mlp(hidden=[1e5, 1e5])"}, "Even the cheapest"),
    ],
)
def test_a_fit_too_large_is_refused_with_a_cheaper_method(columns, choices, message, monkeypatch):
    monkeypatch.delattr(Job, "run")
    with pytest.raises(sz.InputError, match=message):
        sz.fit(rng.normal(size=(20, columns)), rng.normal(size=20), **choices)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_the_estimate_covers_the_arrays_of_a_tall_logistic_fit():
    X = rng.normal(size=(20_000, 100))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    method = Gibbs(warmup=2, draws=4)
    sz.fit(X[:50, :2], y[:50], method=method)  # which loads the kernel
    tracemalloc.start()
    sz.fit(X, y, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory_estimate.peak_memory(method, pose(X, y).target) - memory_estimate._PROCESS


def test_an_encoding_too_large_is_refused_before_it_is_made():
    X = rng.integers(0, 300, size=(5000, 2))
    with pytest.raises(
        sz.InputError, match="5,000 rows as 90,000 predictors would need about 22 GB"
    ):
        sz.fit(X, rng.normal(size=5000), formula="C(x0):C(x1) - 1")


def test_too_many_draws_are_refused():
    with pytest.raises(sz.InputError, match="100,000,000 draws of 9 rows"):
        sz.prior_predictive(np.arange(9.0), draws=10**8)


def test_a_sparse_matrix_for_a_network_is_refused_before_it_is_made_dense(monkeypatch):
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "1")
    X = sparse.eye_array(5000, 20_000, format="csr")
    monkeypatch.setattr(type(X), "toarray", None)
    for fit in (partial(sz.fit, model="mlp"), sz.ShrinkageRegressor(model="mlp").fit):
        with pytest.raises(sz.InputError, match="5,000 rows and 20,000 columns, would need"):
            fit(X, rng.normal(size=5000))


@pytest.mark.parametrize("name", ["rows.parquet", ""], ids=["file", "folder"])
def test_parquet_is_refused_from_its_metadata(tmp_path, monkeypatch, name):
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.02")
    pq.write_table(pa.table(dict.fromkeys("xy", np.zeros(600_000))), tmp_path / "rows.parquet")
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    with pytest.raises(sz.InputError, match="600,000 rows and 2 columns, would need"):
        sz.read_table(tmp_path / name)
    with pytest.raises(sz.InputError, match=r"Holding this table.*can be streamed"):
        sz.fit(tmp_path / name, "y", missing="drop")


def repeated_text(path):
    column = pa.DictionaryArray.from_arrays(np.zeros(1000, "int32"), ["a" * 100_000])
    pq.write_table(pa.table({"x": column}), path, store_schema=False)


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", b"x\n" + b"0.00000000\n" * 10**6)


OVERSIZED = {
    "repeated text in Parquet": repeated_text,
    "zip": zipped,
    "gzip": lambda x: x.write_bytes(gzip.compress(b"0.00000000\n" * 10**6, 1)),
    "short cells": lambda x: x.write_bytes(b"0,1\n" * 500_000),
    "short rows": lambda x: x.write_bytes((b"0," * 99 + b"1\n") * 200 + b"0,1\n" * 9000),
    "Stata": lambda x: pd.DataFrame(
        np.zeros((100_000, 9), "int8"), columns=[*"abcdefghi"]
    ).to_stata(x),
    "libsvm": lambda x: x.write_text("1 1:1 9000:1\n" * 100),
    "ARFF": lambda x: x.write_text("@relation r\n@attribute x real\n@data\n" + "0\n" * 200_000),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_a_small_file_of_a_large_table_is_refused(tmp_path, monkeypatch, kind):
    OVERSIZED[kind](path := tmp_path / "rows")
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.02")
    with pytest.raises(sz.InputError, match=r"would need about .* but there is 0\.02 GB"):
        sz.read_table(path)


@pytest.mark.slow
def test_a_saved_fit_too_large_is_refused(gibbs_fit, tmp_path, monkeypatch):
    gibbs_fit.save(tmp_path / "fit.nc")
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.0001")
    with pytest.raises(sz.InputError, match=r"Opening .*fit\.nc would need"):
        sz.load(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/slurm/job/task", {"slurm/job/memory.max": 5000, "slurm/job/task/memory.max": "max"}),
        ("0::/slurm/job", {"slurm/memory.max": 9000, "slurm/job/memory.max": 5000}),
        ("0::/", {"memory.max": 5000, "other/memory.max": 1}),
        ("5:cpu:/\n4:memory:/slurm/job\n0::/", {"memory/slurm/job/memory.limit_in_bytes": 5000}),
        ("4:cpu,memory:/docker/abc/job", {"memory/job/memory.limit_in_bytes": 5000}),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_limit_of_a_nested_cgroup_is_seen(tmp_path, monkeypatch, membership, limits):
    for name, content in {"membership": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.delenv("SHRINKZOO_MEMORY_GB")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_installed", memory._installed.__wrapped__)  # without its cache
    assert memory.memory_limit() == 5000


@pytest.mark.slow
def test_a_long_table_is_never_held_as_rows_by_draws(tmp_path, monkeypatch):
    """That would take 6.4 GB. NumPy's arrays are traced, and JAX's all pass through `blocks`."""
    X, sizes, real = rng.normal(size=(200_000, 2)), [], Predictive.blocks

    def blocks(predictive, function, rows):
        def watched(mixture):
            sizes.append(mixture.predictor.size)
            return function(mixture)

        return real(predictive, watched, rows)

    monkeypatch.setattr(Predictive, "blocks", blocks)
    choices = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
    tracemalloc.start()
    fit = sz.fit(X, X[:, 0] + rng.normal(size=len(X)), **choices)
    comparison, mean = sz.compare({"long": fit}), fit.summary()["mean"]["x0"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    comparison.save_report(tmp_path)
    assert (fit.diagnostics.draws, round(mean, 1)) == (4000, 1)
    assert comparison.table.loc["long", "elpd"] / len(X) == pytest.approx(-1.419, abs=0.01)
    assert max(peak, 8 * max(sizes)) < 3e8
