"""LeNet-300-100 on MNIST: size, error and time, and how fast each exported network predicts."""

import argparse
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import shrinkzoo as sz
from benchmarks.scoring import CONTENDERS, quieten, score, show

FITS = {
    "dense Adam": CONTENDERS["dense Adam"],
    "VADAM-ARD": CONTENDERS["VADAM-ARD"],
    "per unit": CONTENDERS["VADAM-ARD"] | {"prior": "ard(per=unit)"},
    "L1": CONTENDERS["L1"],
}
ALL_PARAMETERS = 266_610  # with the pixels that are always blank


def run(names: list[str], data: Any) -> Iterator[dict[str, Any]]:
    X, X_test = (data[name].reshape(-1, 784) for name in ("x_train", "x_test"))
    choices, sessions = {"model": "mlp(hidden=[300, 100])", "likelihood": "categorical"}, {}
    feed = {"X": X_test.astype(np.float32)}

    def seconds(name: str) -> float:
        return min(timeit.repeat(lambda: sessions[name].run(None, feed), number=1, repeat=30))

    for name in names:
        started = time.perf_counter()
        fit = sz.fit(X, data["y_train"], **choices, **FITS[name])
        fit = fit if name == "dense Adam" else fit.prune()
        row = {"fit": name, "with pruning": time.perf_counter() - started}
        row |= score(fit, {"X": X_test, "y": data["y_test"]})
        with tempfile.TemporaryDirectory() as folder:
            fit.to_onnx(path := Path(folder, "model.onnx"))
            sessions[name] = onnxruntime.InferenceSession(path)
        row["exported accuracy"] = np.mean(
            sessions[name].run(None, feed)[0].argmax(1) == data["y_test"]
        )
        if "dense Adam" in sessions:
            row["times faster"] = seconds("dense Adam") / seconds(name)
        yield row | {"times smaller": ALL_PARAMETERS / fit.num_parameters}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds mnist.npz")
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    arguments = parser.parse_args()
    quieten()
    for row in run(arguments.fits, np.load(arguments.data / "mnist.npz")):
        show("mnist", [row])


if __name__ == "__main__":
    main()
