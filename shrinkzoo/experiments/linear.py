"""Sparse linear regression.

Section 3.1 of Kulička (2022), Estimating Sparse Parameterization of Neural Networks: 80 training
rows of 10 Gaussian columns and an intercept, with noise variance 0.5. The thesis' random rows are
not published, so these are new ones. It tests on 20 rows; we use 1,000, for a steadier frontier.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd

import shrinkzoo as sz
from shrinkzoo.experiments.page import Section
from shrinkzoo.experiments.plots import l1_path, scores
from shrinkzoo.inference import Map, Vadam

TRUTH = np.array([1.1, 0.02, 0.05, 10.0, 7.2, 0.06, 9.1, 0.001, 0.2, 0.76, 2.9])  # intercept last
ROWS = 80
NOISE = 0.5**0.5
CHOICES: dict[str, Any] = {"likelihood": f"normal(noise={NOISE})", "standardize": False}


def run() -> Iterator[Section]:
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.normal(size=(ROWS + 1000, 10)), columns=range(1, 11)).add_prefix("x")
    outcome = columns @ TRUTH[:-1] + TRUTH[-1] + NOISE * rng.normal(size=len(columns))
    X = columns[:ROWS]
    y = outcome[:ROWS]
    new_X = columns[ROWS:]
    new_y = outcome[ROWS:]
    least_squares = np.linalg.lstsq(X.assign(intercept=1), y)[0]

    rate = optax.constant_schedule(0.02)
    budgets = np.geomspace(4, 4000, 16).round().astype(int)
    figure, panels = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True)
    contenders = {
        "maximum likelihood": (Map, "flat"),
        "VADAM": (Vadam, "flat"),
        "VADAM-ARD": (Vadam, "ard"),
    }
    gaps = []
    for axes, (name, (kind, prior)) in zip(panels, contenders.items(), strict=True):
        methods = [kind(steps=steps, batch_size=16, learning_rate=rate) for steps in budgets]
        fits = [sz.fit(X, y, prior=prior, method=method, standardize=False) for method in methods]
        means = np.array([fit.summary()["mean"].drop("noise") for fit in fits])
        axes.semilogx(budgets, means - least_squares)
        axes.axhline(0, color="0.6", linewidth=0.7)
        axes.set(title=name, xlabel="steps")
        gaps.append(f"{np.abs(means[-1] - least_squares).max():.2g} for {name}")
    panels[0].set(ylabel="estimate − least squares")
    yield Section(
        "Convergence",
        "The estimate after a given number of steps on batches of 16, at a constant learning "
        "rate and with the noise learned. Each line is one coefficient.",
        figure,
        paper="All three reach the least-squares solution (Figs. 3.2, 3.7 and 3.10), and ARD gets "
        "there considerably sooner.",
        ours=f"The largest gap from least squares at the end is {', '.join(gaps)}. ARD's is the "
        "shrinkage of small coefficients, which is its purpose. It is no faster here: all three "
        "start from a rough ridge fit, and take steps in units of the posterior sd.",
    )

    penalties = np.geomspace(0.003, 40, 22)  # on the mean squared error, as in the thesis
    path = sz.path(X, y, scales=2 * NOISE**2 / (ROWS * penalties), **CHOICES)
    (example,) = sz.path(X, y, scales=[2 * NOISE**2 / (ROWS * 0.3)], **CHOICES)
    yield Section(
        "The L1 path",
        "The mean squared error plus λ times the sum of the absolute weights.",
        l1_path(penalties, path),
        paper="λ = 0.3 zeroes 7 of the 11 parameters, and λ = 4 nearly all (Figs. 3.4 to 3.6).",
        ours=f"λ = 0.3 zeroes {11 - example.num_parameters}. With unit columns a weight θ stays "
        "until λ is about 2|θ|, so 0.3 cannot remove 1.1 or 0.76, and 4 cannot remove 7.2. The "
        "thesis does not give the scale of its columns. Our zeros are exact, with no tolerance ε, "
        "and the intercept is not penalized.",
    )

    fits_by_name = {"VADAM": sz.fit(X, y, prior="flat", method="vadam(batch_size=16)", **CHOICES)}
    for name, choice in {
        "VADAM-ARD": "vadam(batch_size=16)",
        "CAVI": "cavi",
        "NUTS": "nuts",
    }.items():
        fits_by_name[name] = sz.fit(X, y, prior="ard", method=choice, **CHOICES)
    figure, axes = plt.subplots(figsize=(10, 3.6))
    for shift, (name, fit) in enumerate(fits_by_name.items()):
        summary = fit.summary()
        place = np.arange(11) + 0.15 * (shift - 1.5)
        axes.errorbar(place, summary["mean"] - TRUTH, 2 * summary["sd"], fmt=".", label=name)
    axes.axhline(0, color="0.6", linewidth=0.7)
    axes.set_xticks(range(11), [f"{x}\n{z:g}" for x, z in zip(summary.index, TRUTH, strict=True)])
    axes.set(xlabel="coefficient, and its true value", ylabel="estimate − truth")
    figure.legend(loc="outside upper center", ncols=4)
    pruned = {name: fit.prune(sigmas=2) for name, fit in fits_by_name.items()}
    verdicts = sz.compare(fits_by_name).table[["verdict", "converged", "sd_ratio_min"]]
    table = scores(pruned, new_X, new_y).join(verdicts)
    table.insert(1, "in the thesis", [6, 6, np.nan, np.nan])
    yield Section(
        "Posteriors, and the parameters beyond two sds",
        "Means ± 2 sd. VADAM has no prior, and the other three have the same ARD posterior, of "
        "which NUTS gives the reference. The table scores each after pruning at d = 2.",
        figure,
        table.rename(columns={"sd_ratio_min": "least sd ÷ NUTS'"}),
        paper="VADAM and VADAM-ARD each keep 6 parameters at d = 2 (Figs. 3.8 and 3.11).",
        ours=f"They keep {pruned['VADAM'].num_parameters} and "
        f"{pruned['VADAM-ARD'].num_parameters}. Six coefficients are large, and the 0.2 lies about "
        "2.5 sds from zero, so it comes and goes with the random rows. The thesis has no ground "
        "truth; against NUTS, mean-field ARD is too sure of the coefficients that it shrinks.",
    )

    frontier = sz.frontier({"L1": path} | fits_by_name, new_X, new_y)
    best = frontier.table.pivot_table("rmse", "fit", "parameters", "min", sort=False) ** 2
    best = best.reindex(columns=[4, 5, 6, 7, 8, 11]).rename_axis("mean squared error, by size")
    yield Section(
        "Frontiers",
        "Held-out loss against the number of parameters (Algorithm 2).",
        frontier.plot(),
        best,
        paper="Up to 7 parameters can go at a minimal cost. VADAM-ARD beats L1 at 5, 6 and 8 "
        "parameters, and L1 wins at 4 (Fig. 3.13).",
        ours=f"At 6 parameters VADAM-ARD has {best.loc['VADAM-ARD', 6]:.2f}, and at 4 it has "
        f"{best.loc['VADAM-ARD', 4]:.2f}: the weights 1.1 and 0.76 explain a variance of 1.8 "
        "between them, so only about 5 parameters can go cheaply. L1 does worse at small sizes, "
        "since the penalty that removes a weight also shrinks the others.",
    )
