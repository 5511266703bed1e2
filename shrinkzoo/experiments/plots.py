"""What the experiments on pruning share."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import shrinkzoo as sz


def mean_weights(fit: sz.Fit) -> np.ndarray:
    """All but the biases, in one vector."""
    means = fit.to_arviz(pointwise=False)["posterior"].to_dataset().mean(["chain", "draw"])
    return np.concatenate(
        [np.ravel(x) for name, x in means.items() if str(name).endswith("weight")]
    )


def l1_path(penalties: np.ndarray, fits: list[sz.Fit]) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4))
    weights = np.array([mean_weights(fit) for fit in fits])
    left.plot(penalties, weights, linewidth=0.8, rasterized=weights.shape[1] > 100)
    left.set(xscale="log", xlabel="λ", ylabel="weight")
    right.plot(penalties, [fit.num_parameters for fit in fits], "o-", markersize=4)
    right.set(xscale="log", xlabel="λ", ylabel="parameters left", ylim=(0, None))
    return figure


def scores(
    fits: Mapping[str, sz.Fit], X: pd.DataFrame, y: pd.Series, bags: pd.Series | None = None
) -> pd.DataFrame:
    """Each fit's size and held-out loss."""
    table = sz.frontier({label: [fit] for label, fit in fits.items()}, X, y, bags).table
    return table.set_index("fit").drop(columns="non_dominated").rename(columns={"loss_se": "± se"})
