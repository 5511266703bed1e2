"""What a classifier does not know.

From Šmídl (2023), Bayesian Machine Learning for Shallow and Deep Models: a 2-3-2-1 tanh network,
under a Gaussian prior of precision 0.09. The lecture's points are not published. These are 80, in
four clusters with the classes on the diagonals.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import shrinkzoo as sz
from shrinkzoo.experiments.page import Section

NETWORK = "mlp(hidden=[3, 2], activation=tanh)"
PRIOR = f"normal(scale={0.09**-0.5})"
PARTS = ("probability", "aleatoric", "epistemic")
CHOICES: dict[str, dict[str, Any]] = {
    "maximum likelihood": {"prior": "flat", "method": "map"},
    "nuts": {"method": "nuts(chains=4, warmup=500, draws=1250)"},
    "ensemble": {"method": "ensemble(members=10)"},
    "sgld": {"method": "sgld"},
    "constant-sgd": {"method": "constant-sgd"},
    "mc-dropout": {
        "method": "mc-dropout(rate=0.4)",
        "model": "mlp(hidden=[10, 2], activation=tanh)",  # as in the lecture
    },
    "variational-dropout": {"method": "variational-dropout", "prior": "normal-jeffreys"},
}


def clusters(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    corners = np.resize([[1, 1], [-1, -1], [1, -1], [-1, 1]], (rows, 2))
    X = 2.5 * corners + np.random.default_rng(seed).uniform(-2.25, 2.25, (rows, 2))
    return X, (corners.prod(1) > 0).astype(int)


def run() -> Iterator[Section]:
    X, y = clusters(80, seed=0)
    new_X, new_y = clusters(2000, seed=1)
    side = np.linspace(-12, 12, 97)
    grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    common: dict[str, Any] = {"model": NETWORK, "prior": PRIOR, "likelihood_weight": 1}
    fits = {name: sz.fit(X, y, **common | own) for name, own in CHOICES.items()}
    maps = {
        name: fit.uncertainty(grid).assign(probability=fit.predict(grid)[1])
        for name, fit in fits.items()
    }

    def draw(names: list[str], by_row: bool) -> Any:
        shape = (len(names), 3) if by_row else (3, len(names))
        figure, panels = plt.subplots(*shape, figsize=(10, 6), sharex=True, sharey=True)
        for line, part in zip(panels.T if by_row else panels, PARTS, strict=True):
            colors, top = ("RdBu_r", 1.0) if part == "probability" else ("Greens", np.log(2))
            for axes, name in zip(line, names, strict=True):
                values = maps[name][part].to_numpy().reshape(len(side), -1)
                look = {"cmap": colors, "vmin": 0, "vmax": top, "origin": "lower"}
                image = axes.imshow(values, extent=(-12, 12, -12, 12), **look)
                axes.scatter(*X.T, 7, np.where(y, "tomato", "skyblue"), edgecolors="k", lw=0.3)
                axes.set(title=name if by_row or part == "probability" else None)
            figure.colorbar(image, ax=line, label=part, shrink=0.7, aspect=30 if by_row else 20)
        return figure

    checks = fits["nuts"].diagnostics
    yield Section(
        "One estimate against the posterior",
        "The probability of the red class, and its entropy in nats, split in two. The aleatoric "
        "part would remain with more data, and the epistemic part would not.",
        draw(["maximum likelihood", "nuts"], by_row=True),
        paper="Maximum likelihood is sure of itself even far from the data, and NUTS is not. Its "
        "5,000 draws took 20 minutes in Turing.",
        ours=f"The same. {checks.draws:,} draws took {checks.seconds:.0f} s, with compiling and "
        f"warm-up, as the whole sampler is compiled. R-hat is {checks.r_hat:.2f} and the least ESS "
        f"{checks.ess:.0f}, so the chains have {'' if checks.converged else 'not '}converged"
        f"{'.' if checks.converged else ': a network has many modes, and the maps are rough.'}",
    )

    far = np.abs(grid).max(1) > 8
    table = pd.DataFrame(
        {
            "distance from nuts": (maps[name] - maps["nuts"])["probability"].abs().mean(),
            "held-out log loss": -fit.log_density(new_X, new_y).mean(),
            "epistemic, near": fit.uncertainty(new_X)["epistemic"].mean(),
            "epistemic, far": maps[name]["epistemic"][far].mean(),
            "converged": fit.diagnostics.converged,
            "seconds": fit.diagnostics.seconds,
        }
        for name, fit in fits.items()
    ).set_axis(pd.Index(fits, name="method"))
    table = table.sort_values("distance from nuts")
    yield Section(
        "Faster approximations",
        "The table ranks them by the mean distance of their probability from that of NUTS over the "
        "whole map. Dropout has the lecture's wider first layer and its rate of 0.4. Variational "
        "dropout has its own prior, and so another posterior.",
        draw(list(CHOICES)[2:], by_row=False),
        table,
        paper="Ensembles, Langevin dynamics, constant SGD and dropout are fast and close enough. "
        "It shows dropout beside maximum likelihood and NUTS, and gives no figures.",
        ours=f"{table.index[1]} comes closest to NUTS. A method that stays at one optimum cannot "
        "see the other ways to extend the boundary. So narrow a network also traps some members of "
        "the ensemble in poor optima. Dropout of two units at a rate of 0.4 often silences one or "
        "both, so it is uncertain even where there are data.",
    )
