"""A device's speed-up over the CPU of the same machine. Needs neither ArviZ nor data files."""

import argparse

import numpy as np

import shrinkzoo as sz
from benchmarks.scoring import quieten
from shrinkzoo.runtime import find_device

METHODS = (
    "gibbs(warmup=50, draws=50)",
    "nuts(warmup=150, draws=100, max_tree_depth=6)",
    "svi(steps=1000)",
    "vadam(steps=1000)",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--columns", type=int, default=200)
    arguments = parser.parse_args()
    try:
        print(
            f"{find_device(arguments.device).device_kind}, {arguments.rows} x {arguments.columns}"
        )
    except sz.InputError as error:
        parser.error(str(error))
    quieten()  # the work is fixed, to compare like with like

    rng = np.random.default_rng(0)
    X = rng.normal(size=(arguments.rows, arguments.columns))
    y = X[:, 0] - X[:, 1] + rng.logistic(size=len(X)) > 0
    for method in METHODS:
        cpu, other = (
            [sz.fit(X, y, method=method, device=device, progress=False) for _ in ("first", "again")]
            for device in ("cpu", arguments.device)
        )
        first, again = (
            a.diagnostics.seconds / b.diagnostics.seconds for a, b in zip(cpu, other, strict=True)
        )
        expected, found = cpu[0].summary(), other[0].summary()
        gap = (abs(found["mean"] - expected["mean"]) / expected["sd"]).max()
        print(
            f"{method}: {first:.1f} times the CPU's speed with compiling, {again:.1f} without; "
            f"means within {gap:.2f} sd",
            flush=True,
        )


if __name__ == "__main__":
    main()
