"""LeNet-300-100 and LeNet-5 on MNIST: size, error and time, and how fast each export predicts."""

import argparse
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import shrinkzoo as sz
from benchmarks.scoring import CONTENDERS, quieten, score, show

FITS = {
    "VADAM-ARD": CONTENDERS["VADAM-ARD"],
    "per unit": CONTENDERS["VADAM-ARD"] | {"prior": "ard(per=unit)"},
    "L1": CONTENDERS["L1"],
    "dense Adam": CONTENDERS["dense Adam"],
}
# Each with its parameters and multiply-adds, counting the pixels that are always blank.
MODELS = {
    "LeNet-300-100": ("mlp(hidden=[300, 100])", 266_610, 266_200),
    "LeNet-5": ("cnn", 431_080, 2_293_000),
}


def exported(fit: sz.Fit) -> onnxruntime.InferenceSession:
    with tempfile.TemporaryDirectory() as folder:
        fit.to_onnx(path := Path(folder, "model.onnx"))
        return onnxruntime.InferenceSession(path)


def seconds(session: onnxruntime.InferenceSession, feed: dict[str, np.ndarray]) -> float:
    return min(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=30))


def run(network: str, name: str, data: Any, device: str | None) -> dict[str, Any]:
    """Its export is timed against that of the same fit before pruning."""
    model, parameters, multiply_adds = MODELS[network]
    X = data["x_train"].reshape(-1, 784)
    test = {"X": data["x_test"].reshape(-1, 784), "y": data["y_test"]}
    started = time.perf_counter()
    choices = {"model": model, "likelihood": "categorical", "device": device} | FITS[name]
    whole = sz.fit(X, data["y_train"], **choices)
    fit = whole if name == "dense Adam" else whole.prune()
    row = {"fit": name, "with pruning": time.perf_counter() - started} | score(fit, test)

    feed = {"X": test["X"].astype(np.float32)}
    session = exported(fit)
    return row | {
        "exported accuracy": np.mean(session.run(None, feed)[0].argmax(1) == test["y"]),
        "times faster": seconds(exported(whole), feed) / seconds(session, feed),
        "times smaller": parameters / fit.num_parameters,
        "times fewer multiply-adds": multiply_adds / fit.multiply_adds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds mnist.npz")
    parser.add_argument("--network", choices=MODELS, default="LeNet-300-100")
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--device", help="on which to train")
    arguments = parser.parse_args()
    quieten()
    data = np.load(arguments.data / "mnist.npz")
    for name in arguments.fits:
        show(arguments.network, [run(arguments.network, name, data, arguments.device)])


if __name__ == "__main__":
    main()
