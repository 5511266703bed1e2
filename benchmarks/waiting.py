"""How long a user waits, in a new process, beside the time to import JAX, NumPyro and pandas.

Every run starts with an empty cache of JAX's compiled code. Numba's, which is filled once for each
installation, is filled beforehand, except for the job `first`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import quieten, show
from benchmarks.simulations import sparse_regression

IMPORT = "import jax, numpyro, pandas"
COMPARE = (
    "compare diabetes --target y --prior horseshoe --prior ard "
    "--method nuts --method ep --method svi --method vadam"
)
READ_TABLE = "X = sz.read_table({source!r}); y = X.pop({target!r})"
READ_ARRAYS = "import numpy as np; X, y = np.load({path!r}).values()"
FIT = """
import json, sys, time
import shrinkzoo as sz
{read}
fit = sz.fit
started = time.perf_counter()
trusted = fit(X, y, seed=int(sys.argv[1])).diagnostics.trusted
print(json.dumps({{"call": time.perf_counter() - started, "trusted": trusted}}))
"""
PREDICT = """
import json, time
import shrinkzoo as sz
{read}
fit = sz.load({fit!r})
started = time.perf_counter()
fit.predict(X)
print(json.dumps({{"call": time.perf_counter() - started}}))
"""


class Run(NamedTuple):
    seconds: float
    output: str


def run_python(*arguments: str) -> Run:
    """A new process, in a new folder that is also its cache."""
    with tempfile.TemporaryDirectory() as folder:
        inherited = {name: x for name, x in os.environ.items() if not name.startswith("JAX_COMP")}
        environment = inherited | {"XDG_CACHE_HOME": folder}
        command = [sys.executable, *arguments]
        started = time.perf_counter()
        output = subprocess.check_output(
            command, cwd=folder, env=environment, stderr=subprocess.DEVNULL, text=True
        )
        return Run(time.perf_counter() - started, output)


def write_programs(data: Path, folder: Path) -> dict[str, str]:
    """Python's code for each job, whose data are saved in `folder`."""
    tables = {
        "diabetes": ("diabetes", "y"),
        "penguins": ("penguins", "species"),
        "ovarian": (str(data.resolve() / "ovarian.csv.gz"), "y"),
    }
    programs = {
        name: FIT.format(read=READ_TABLE.format(source=source, target=target))
        for name, (source, target) in tables.items()
    }
    programs["first"] = f"import os; os.environ['NUMBA_CACHE_DIR'] = '.'{programs['diabetes']}"
    tall = str(folder / "tall.npz")
    np.savez(tall, *sparse_regression(100_000, 100))
    programs["tall"] = FIT.format(read=READ_ARRAYS.format(path=tall))

    X, y = sparse_regression(100_500, 10, correlation=0.5)
    new = str(folder / "new.npz")
    fit = str(folder / "fit.nc")
    np.savez(new, X[500:], y[500:])
    sz.fit(X[:500], y[:500], progress=False).save(fit)
    programs["predict"] = PREDICT.format(read=READ_ARRAYS.format(path=new), fit=fit)
    return programs


def measure(job: str, programs: dict[str, str], seed: int) -> dict[str, Any]:
    """`call` is the seconds in `fit` or `predict` alone, without importing and loading."""
    importing = run_python("-c", IMPORT).seconds
    details = {}
    if job == "compare":
        run = run_python("-m", "shrinkzoo", *COMPARE.split(), "--seed", str(seed), "--out", "out")
    else:
        run = run_python("-c", programs[job], str(seed))
        details = json.loads(run.output)
    return {"import": importing, "process": run.seconds} | details


def summarize(runs: pd.DataFrame) -> dict[str, Any]:
    """Medians in seconds over the seeds, but for `slowest` and `trusted`."""
    seconds = runs.reindex(columns=["import", "process", "call"]).median()
    return {
        **seconds,
        "slowest": runs["process"].max(),
        "process / import": seconds["process"] / seconds["import"],
        "slowest / import": runs["process"].max() / seconds["import"],
        "trusted": f"{runs['trusted'].sum()} of {len(runs)}" if "trusted" in runs else "",
    }


def main() -> None:
    jobs = ["first", "diabetes", "penguins", "ovarian", "tall", "predict", "compare"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds ovarian.csv.gz")
    parser.add_argument(
        "--jobs",
        nargs="+",
        choices=jobs,
        default=jobs,
        help="default fits, of which tall is 100,000 x 100; predict on 100,000 x 10; and compare",
    )
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    quieten()
    with tempfile.TemporaryDirectory() as folder:
        programs = write_programs(arguments.data, Path(folder))
        for job in arguments.jobs:
            runs = [measure(job, programs, seed) for seed in range(arguments.seeds)]
            show(job, [summarize(pd.DataFrame(runs))])
    print(f"shrinkzoo --help: {run_python('-m', 'shrinkzoo', '--help').seconds:.2f} s")


if __name__ == "__main__":
    main()
