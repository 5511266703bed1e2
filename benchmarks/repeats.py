"""What further fits of one shape cost: compilations, and growth in resident memory (Linux)."""

import argparse
import gc
import mmap
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

import shrinkzoo as sz
from benchmarks.scoring import quieten, show
from shrinkzoo.inference import METHODS
from tests.devices import CASES, Case

WORK = {"steps": 300, "warmup": 30, "draws": 100, "max_tree_depth": 4}


def measure(case: Case, fits: int, compiled: list[str]) -> dict[str, Any]:
    method = METHODS.resolve(case.method)
    method = replace(method, **{x: value for x, value in WORK.items() if x in method.options()})
    model, megabytes, counts = case.arguments()["model"], [], []
    for seed in range(fits):
        sz.fit(**case.arguments(seed=seed) | {"method": method, "model": model}, seed=seed)
        gc.collect()
        megabytes.append(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6)
        counts.append(len(compiled))
    jax.clear_caches()
    return {
        "case": str(case),
        "later compilations": " ".join(sorted(set(compiled[counts[0] :]))) or "none",
        "MB over the later half": megabytes[-1] - megabytes[fits // 2 - 1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=20)
    fits, compiled = parser.parse_args().fits, []

    def listen(event: str, seconds: float, **details: Any) -> None:
        if event.endswith("backend_compile_duration"):
            compiled.append(details["fun_name"])

    quieten()
    jax.monitoring.register_event_duration_secs_listener(listen)
    show(f"{fits} fits, each to other rows", [measure(case, fits, compiled) for case in CASES])


if __name__ == "__main__":
    main()
