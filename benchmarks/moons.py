"""The methods for deep models on two moons, ranked by their distance from NUTS' predictions."""

import argparse
from typing import Any

import numpy as np
from sklearn.datasets import make_moons

import shrinkzoo as sz
from benchmarks.scoring import quieten, show

METHODS = ["nuts", "sgld", "ensemble", "constant-sgd", "mc-dropout", "vadam"]
ANGLES = np.linspace(0, 2 * np.pi, 400, endpoint=False)
FAR = np.column_stack([0.5 + 4 * np.cos(ANGLES), 0.25 + 4 * np.sin(ANGLES)])
GRID = np.stack(np.meshgrid(np.linspace(-3, 4, 50), np.linspace(-3, 3.5, 50)), -1).reshape(-1, 2)


def measure(method: str, model: str, prior: str | None, seed: int) -> tuple[dict[str, Any], Any]:
    """The figures of one fit, and its probabilities on the grid."""
    X, y = make_moons(200, noise=0.2, random_state=seed)
    new_X, new_y = make_moons(2000, noise=0.2, random_state=1000 + seed)
    own = None if method == "variational-dropout" else prior
    fit = sz.fit(X, y, model=model, prior=own, method=method, seed=seed)
    figures = {
        "log loss": -fit.log_density(new_X, new_y).mean(),
        "epistemic, near": fit.uncertainty(new_X)["epistemic"].mean(),
        "far": fit.uncertainty(FAR)["epistemic"].mean(),
        "converged": fit.diagnostics.converged,
        "seconds": fit.diagnostics.seconds,
    }
    return figures, fit.predict(GRID)[1].to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mlp")
    parser.add_argument("--prior")
    parser.add_argument("--methods", nargs="+", default=[*METHODS, "variational-dropout"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments, truths, rows = parser.parse_args(), [], []
    quieten()
    for method in arguments.methods:
        runs = [
            measure(method, arguments.model, arguments.prior, x) for x in range(arguments.seeds)
        ]
        figures, probabilities = zip(*runs, strict=True)
        truths = truths or [np.array(probabilities)]
        means = {name: np.mean([x[name] for x in figures]) for name in figures[0]}
        worst = {
            "worst log loss": max(x["log loss"] for x in figures),
            "least far ÷ near": min(x["far"] / x["epistemic, near"] for x in figures),
        }
        distance = np.abs(probabilities - truths[0]).mean()
        rows.append({"method": method, "distance from the first": distance} | means | worst)
        show("so far", rows[-1:])
    show("ranked", sorted(rows, key=lambda row: row["distance from the first"]))


if __name__ == "__main__":
    main()
