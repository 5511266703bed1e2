"""A device's speed-up over the CPU of the same machine. Needs neither ArviZ nor data files."""

import argparse
from dataclasses import replace
from importlib.util import find_spec

import jax

import shrinkzoo as sz
from benchmarks.scoring import quieten
from shrinkzoo.inference import METHODS
from shrinkzoo.runtime.devices import find_device
from tests.devices import CASES

# The work is fixed, to compare like with like.
WORK = {"steps": 1000, "batch_size": 2048, "warmup": 50, "draws": 50, "max_tree_depth": 5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="words that a case must have one of"
    )
    arguments = parser.parse_args()
    try:
        kind = find_device(arguments.device).device_kind
    except sz.InputError as error:
        parser.error(str(error))
    print(f"{kind}, {arguments.rows} x {arguments.columns}")
    quieten()

    for case in CASES:
        wanted = any(word in str(case) for word in arguments.only)
        if not wanted or (case.model == "flax" and not find_spec("flax")):
            continue
        method, given = (
            METHODS.resolve(case.method),
            case.arguments(arguments.rows, arguments.columns),
        )
        work = {name: value for name, value in WORK.items() if name in method.options()}
        given |= {"method": replace(method, **work), "progress": False}
        cpu, other = (
            [sz.fit(**given, device=device) for _ in ("first", "again")]
            for device in ("cpu", arguments.device)
        )
        first, again = (
            a.diagnostics.seconds / b.diagnostics.seconds for a, b in zip(cpu, other, strict=True)
        )
        rows = given["X"], given["y"], given.get("bags")
        gap = abs(cpu[0].log_density(*rows).mean() - other[0].log_density(*rows).mean())
        print(
            f"{case}: {first:.1f} times the CPU's speed with compiling, {again:.1f} without; "
            f"log loss within {gap:.3f}",
            flush=True,
        )
        jax.clear_caches()


if __name__ == "__main__":
    main()
