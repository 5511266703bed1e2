import os
import tempfile
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import shrinkzoo as sz
from tests.problems import bag_problem, curved_problem, sparse_regression

os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()  # for the commands that tests start
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_disable_most_optimizations", True)  # the suite's time goes into compiling
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).parents[1] / ".jax_cache"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    # The other modules import ArviZ, which a GPU host may lack.
    if config.getoption("markexpr") == "gpu" and collection_path.name.startswith("test_"):
        return collection_path.name != "test_gpu.py"
    return None


@pytest.fixture(autouse=True)
def _free_compiled_code():
    # Every compiled kernel holds memory maps, of which Linux allows a process 65,530.
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()


@pytest.fixture(scope="session")
def regression():
    return sparse_regression()


@pytest.fixture(scope="session")
def nuts_fit(regression):
    return sz.fit(*regression, prior="horseshoe", method="nuts")


@pytest.fixture(scope="session")
def gibbs_fit(regression):
    return sz.fit(*regression, prior="horseshoe")


@pytest.fixture(scope="session")
def vadam_fit(regression):
    return sz.fit(*regression, prior="horseshoe", method="vadam")


@pytest.fixture(scope="session")
def iris_fit():
    iris = sz.read_table("iris")
    return sz.fit(iris.drop(columns="y"), iris["y"], prior="normal(scale=1)", method="nuts")


@pytest.fixture(scope="session")
def mlp_fit():
    return sz.fit(*curved_problem("normal"), model="mlp(hidden=[12, 6])")


@pytest.fixture(scope="session")
def mil_fit():
    X, y, bags = bag_problem(empty=6)
    return sz.fit(X, y, bags=bags, method="vadam(steps=1500)", likelihood_weight=4)
