"""Peak memory from fit to report on a long table, beside one array of rows × draws."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import shrinkzoo as sz


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--method", default="vadam")
    arguments = parser.parse_args()
    rng, started = np.random.default_rng(0), time.perf_counter()
    X = rng.normal(size=(arguments.rows, 10))
    y = X[:, 0] - 0.5 * X[:, 1] + rng.normal(size=len(X))

    def done(stage: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
        print(
            f"{stage}: {time.perf_counter() - started:.0f} s so far, peak {peak:.2f} GB", flush=True
        )

    fit = sz.fit(X, y, method=arguments.method)
    print(fit.summary(), fit.diagnostics, sep="\n")
    done("fit and summary")
    fit.predict(X)
    done("predict")
    comparison = sz.compare({"fit": fit})
    done("LOO")
    with tempfile.TemporaryDirectory() as folder:
        comparison.save_report(folder)
        fit.save(Path(folder, "fit.nc"))
    done("report and save")
    print(f"one array of rows × draws: {len(X) * fit.diagnostics.draws * 8 / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
