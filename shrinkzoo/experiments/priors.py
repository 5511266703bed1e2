"""Shrinkage priors as scale mixtures.

Chapter 1 of Kulička (2022), Estimating Sparse Parameterization of Neural Networks. Each prior is
θ | α ~ N(0, α²), and all figures come from draws of α by the prior's own NumPyro declaration.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import numpyro
import pandas as pd
from scipy.stats import norm

from shrinkzoo import models
from shrinkzoo.experiments.page import Section

DRAWS = 20_000
PRIORS: dict[str, tuple[models.Prior, str]] = {
    "normal": (models.Normal(scale=1), "α = 1"),
    "laplace": (models.Laplace(scale=1), "α² ~ Exponential with mean 2"),
    "student-t": (models.StudentT(scale=1, df=3), "α² ~ InverseGamma(3/2, 3/2)"),
    "horseshoe": (models.Horseshoe(scale=1), "α ~ HalfCauchy(1)"),
    "ard": (models.ARD(shape=0.1, rate=0.01), "α⁻² ~ Gamma(0.1, 0.01)"),
    "spike-and-slab": (models.SpikeAndSlab(scale=1, inclusion=0.5), "α ~ Bernoulli(1/2)"),
}


def draw_scales(prior: Any) -> np.ndarray:
    with numpyro.handlers.seed(rng_seed=0), numpyro.plate("draw", DRAWS):
        scales = np.broadcast_to(prior.local_scale({}), DRAWS).astype(float).clip(max=1e10)
    included = np.arange(DRAWS) < DRAWS * prior.inclusion if prior.point_mass else True
    return scales * included


def density(scales: np.ndarray, weights: np.ndarray, blur: float = 1e-9) -> np.ndarray:
    return norm.pdf(weights[:, None], scale=np.hypot(scales, blur)).mean(1)


def run() -> Iterator[Section]:
    scales = {name: draw_scales(prior) for name, (prior, _) in PRIORS.items()}
    weights = np.linspace(-3, 3, 240)
    tail = np.linspace(1, 8, 60)

    figure, (centre, tails) = plt.subplots(1, 2, figsize=(10, 3.6))
    for name, draws in scales.items():
        centre.plot(weights, density(draws, weights), label=name)
        tails.semilogy(tail, density(draws, tail))
    centre.vlines(0, 0, 1, color="C5", linewidth=2)
    centre.set(xlabel="θ", ylabel="density", ylim=(0, 1))
    tails.set(xlabel="θ", ylabel="density in the tail", ylim=(1e-5, 1))
    centre.legend()
    table = pd.DataFrame(
        {
            "law of the scale": PRIORS[name][1],
            "P(|θ| < 0.1)": np.mean(1 - 2 * norm.sf(0.1 / (draws + 1e-9))),
            "P(|θ| > 5)": np.mean(2 * norm.sf(5 / (draws + 1e-9))).round(4),
        }
        for name, draws in scales.items()
    )
    yield Section(
        "Densities",
        "A good shrinkage prior has much mass near zero and heavy tails. The vertical line is the "
        "point mass of spike-and-slab, which holds half of that prior.",
        figure,
        table.set_axis(list(scales)).rename_axis("prior"),
        paper="Table 1.1 lists the laws of α. It writes the Laplace's as Exp(2), and leaves the "
        "horseshoe's law of α² unnamed.",
        ours="The same laws. Exp(2) must mean a mean of 2, not a rate, to give Laplace(0, 1). The "
        "horseshoe's α² is BetaPrime(½, ½). ARD is drawn with shape 0.1, since at the usual 10⁻⁶ "
        "its density is too low to see.",
    )

    figure, panels = plt.subplots(2, 3, figsize=(10, 6.4), sharex=True, sharey=True)
    for axes, (name, draws) in zip(panels.flat, scales.items(), strict=True):
        log_density = np.log(density(draws, weights, blur=0.02))
        joint = log_density[:, None] + log_density
        levels = np.quantile(joint, [0.3, 0.5, 0.65, 0.8, 0.9, 0.97])
        axes.contour(weights, weights, joint, levels, linewidths=1, linestyles="solid")
        axes.set(title=name, aspect="equal")
    figure.supxlabel("θ₁")
    figure.supylabel("θ₂")
    yield Section(
        "Contours for two weights",
        "Contours that reach out along the axes favour one large weight over two middling ones, "
        "which is sparsity. Each weight is blurred by 0.02, so that a point mass can be seen.",
        figure,
    )

    figure, panels = plt.subplots(2, 3, figsize=(10, 4.6), sharex=True)
    for axes, (name, draws) in zip(panels.flat, scales.items(), strict=True):
        axes.hist(1 / (1 + draws**2), np.linspace(0, 1, 42), weights=np.full(DRAWS, 1 / DRAWS))
        axes.set(title=name)
    figure.supxlabel("κ")
    figure.supylabel("share of the prior")
    yield Section(
        "Shrinkage profiles",
        "Given α, one observation y with unit noise has the posterior mean (1 − κ)·y, where "
        "κ = 1/(1 + α²). At κ = 0 a signal is left alone, and at κ = 1 it is removed. The "
        "horseshoe is named after its profile, which is Beta(½, ½).",
        figure,
    )

    figure, axes = plt.subplots(figsize=(10, 3.6))
    observed = np.linspace(0, 7, 71)
    for name, draws in scales.items():
        belief = norm.pdf(observed[:, None], scale=np.hypot(draws, 1))
        kept = belief @ (draws**2 / (1 + draws**2)) / belief.sum(1)
        axes.plot(observed, kept * observed, label=name)
    axes.plot(observed, observed, "k:", label="no shrinkage")
    axes.set(xlabel="y", ylabel="posterior mean of θ")
    axes.legend(ncols=2)
    yield Section(
        "What becomes of an observation",
        "Heavy tails let a large signal return to the diagonal. The Laplace takes a constant off "
        "it, and a Gaussian or a Gaussian slab takes a share.",
        figure,
    )
