import gc
import os
import pickle
import tempfile
from pathlib import Path

import jax
import pytest
from filelock import FileLock
from hypothesis import settings

import shrinkzoo as sz
from tests.problems import bag_problem, curved_problem, sparse_regression

# Most of the suite's time goes into compiling. The programs that tests start inherit these.
CACHE = {
    "jax_compilation_cache_dir": str(Path(__file__).parents[1] / ".jax_cache"),
    "jax_persistent_cache_min_compile_time_secs": 0,
}
for name, value in CACHE.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_parallel_codegen_split_count=1 --xla_backend_optimization_level=1 "
    "--xla_llvm_disable_expensive_passes=true",
)
jax.config.update("jax_numpy_rank_promotion", "raise")
gc.set_threshold(50_000)  # tracing makes many objects, and few cycles
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    # The other modules import ArviZ, which a GPU host may lack.
    if config.getoption("markexpr") == "gpu" and collection_path.name.startswith("test_"):
        return collection_path.name != "test_gpu.py"
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    jax.config.update("jax_disable_most_optimizations", bool(item.get_closest_marker("brief")))


@pytest.fixture(autouse=True)
def _free_compiled_code():
    # Every compiled kernel holds memory maps, of which Linux allows a process 65,530.
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()


@pytest.fixture(scope="session")
def fit_once(tmp_path_factory):
    """Like `sz.fit`, but the first worker of this run to ask does the work for all."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    def fit(name, *arguments, **options):
        path = folder / f"{name}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(sz.fit(*arguments, **options)))
        return pickle.loads(path.read_bytes())

    return fit


@pytest.fixture(scope="session")
def regression():
    return sparse_regression()


@pytest.fixture(scope="session")
def nuts_fit(regression, fit_once):
    return fit_once("nuts", *regression, prior="horseshoe", method="nuts")


@pytest.fixture(scope="session")
def gibbs_fit(regression):
    return sz.fit(*regression, prior="horseshoe")


@pytest.fixture(scope="session")
def vadam_fit(regression):
    return sz.fit(*regression, prior="horseshoe", method="vadam")


@pytest.fixture(scope="session")
def iris_fit(fit_once):
    iris = sz.read_table("iris")
    choices = {"prior": "normal(scale=1)", "method": "nuts"}
    return fit_once("iris", iris.drop(columns="y"), iris["y"], **choices)


@pytest.fixture(scope="session")
def mlp_fit(fit_once):
    return fit_once("mlp", *curved_problem("normal"), model="mlp(hidden=[12, 6])")


@pytest.fixture(scope="session")
def mil_fit(fit_once):
    X, y, bags = bag_problem(empty=6)
    return fit_once("mil", X, y, bags=bags, method="vadam(steps=1500)", likelihood_weight=4)
