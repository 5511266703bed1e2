import json
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import shrinkzoo as sz
from tests.problems import bag_problem, curved_problem


@pytest.mark.parametrize("name", ["nuts_fit", "vadam_fit", "iris_fit"])
def test_a_fit_comes_back_whole(name, request, regression, tmp_path):
    fit = request.getfixturevalue(name)
    X = sz.read_table("iris") if name == "iris_fit" else regression[0]
    fit.save(tmp_path / "fit.nc")
    loaded = sz.load(tmp_path / "fit.nc")
    loaded.save(tmp_path / "fit.nc")  # the file was not left open
    assert (loaded.diagnostics, loaded.prior, loaded.notices) == (
        fit.diagnostics,
        fit.prior,
        fit.notices,
    )
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(X), fit.predict(X), check_exact=True)
    assert loaded.to_arviz().identical(fit.to_arviz())


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("name", ["mlp_fit", "mil_fit"])
def test_a_network_comes_back_whole(name, pruned, request, tmp_path):
    fit = request.getfixturevalue(name).prune() if pruned else request.getfixturevalue(name)
    X, _, bags = bag_problem(9, empty=1) if name == "mil_fit" else (*curved_problem("normal"), None)
    fit.save(tmp_path / "fit.nc")
    loaded = sz.load(tmp_path / "fit.nc")
    assert (loaded.diagnostics, loaded.model, loaded.num_parameters) == (
        fit.diagnostics,
        fit.model,
        fit.num_parameters,
    )
    pd.testing.assert_frame_equal(loaded.predict(X, bags), fit.predict(X, bags), check_exact=True)
    assert loaded.to_arviz(pointwise=False).identical(fit.to_arviz(pointwise=False))


@pytest.mark.slow
def test_another_process_and_arviz_open_the_file(nuts_fit, tmp_path):
    (small := nuts_fit.prune(keep=2)).save(path := tmp_path / "small.nc")
    program = (
        "import sys, shrinkzoo; print(shrinkzoo.load(sys.argv[1]).predict([1, 2, 3, 4])['mean'][0])"
    )
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, check=True)
    assert float(result.stdout) == pytest.approx(small.predict([1, 2, 3, 4])["mean"][0], rel=1e-12)
    nuts_fit.save(path)
    with az.from_netcdf(path) as tree:
        assert az.loo(tree).elpd == pytest.approx(az.loo(nuts_fit.to_arviz()).elpd, rel=1e-5)


def test_foreign_damaged_and_newer_files_are_named(nuts_fit, tmp_path):
    nuts_fit.save(path := tmp_path / "fit.nc")
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:5000])
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for name in ("cut.nc", "other.nc"):
        with pytest.raises(sz.InputError, match="damaged, or is not a fit"):
            sz.load(tmp_path / name)
    with h5py.File(path, "r+") as file:
        file.attrs["shrinkzoo"] = json.dumps({"format_version": 99})
    with pytest.raises(sz.InputError, match=r"format version 99.*Upgrade"):
        sz.load(path)


def test_a_failed_write_leaves_the_old_file(nuts_fit, tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(type(path), "write_bytes", fill_the_disk)
    with pytest.raises(sz.InputError, match="No space left"):
        nuts_fit.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_changed_value_is_noticed(gibbs_fit, tmp_path):
    gibbs_fit.save(path := tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        file["posterior/weight"][0, 0, 0] += 1
    with pytest.raises(sz.InputError, match="damaged"):
        sz.load(path)


@pytest.mark.filterwarnings("ignore:Column .* which no training row had")
@settings(max_examples=15)
@given(
    st.lists(st.text(max_size=6), min_size=2, max_size=2, unique=True),
    st.lists(
        st.text("ab/$<=体 ", min_size=1).map("k{}k".format), min_size=3, max_size=3, unique=True
    ),
    st.floats(1e-6, 1e6),
)
@pytest.mark.slow
def test_any_names_levels_and_units_come_back(tmp_path_factory, names, levels, unit):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("fit") / "fit.nc"
    X = pd.DataFrame({names[0]: unit * rng.normal(size=12), names[1]: levels * 4})
    X.iloc[0, 0] = np.nan
    choices = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
    (fit := sz.fit(X, rng.normal(size=12), **choices)).save(path)
    loaded, X.iloc[1, 1] = sz.load(path), "new"
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(X), fit.predict(X), check_exact=True)
