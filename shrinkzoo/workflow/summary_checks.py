"""Reasons why the summary of a table on disk may not give the posterior of its rows."""

import numpy as np

from shrinkzoo.errors import listing
from shrinkzoo.workflow.influence import imputed_cells
from shrinkzoo.workflow.summarizing import Summary

_LEAST_NOISE = 1e-6  # as a share of the outcome's sd. Sums of squares lose any less in rounding
_MAX_BIAS = 0.25  # in posterior sds
_ROUNDED = (
    "The predictors fit the outcome so closely that its noise is lost in the rounding of their "
    "sums. Look for one that leaks the outcome, or fit a part of the rows in memory."
)


def caveats_of(summary: Summary) -> list[str]:
    rows = summary.stand_ins
    matrix = rows.inputs.to_dense()
    matrix = matrix - matrix.mean(0)
    y = rows.response["y"] - rows.response["y"].mean()
    sds = matrix.std(0)
    standard = matrix / np.where(sds > 0, sds, 1)
    effects = np.linalg.lstsq(standard, y)[0]  # of an sd of each input
    if "noise" not in summary.likelihood.parameter_names:
        noise = np.asarray(summary.likelihood.noise_sd({})).item()
    else:
        noise = np.std(y - standard @ effects)
        if noise < _LEAST_NOISE * y.std():
            return [_ROUNDED]
    return _imputation(summary, effects * np.sqrt(rows.weights.sum()) / noise)


def _imputation(summary: Summary, t_values: np.ndarray) -> list[str]:
    """What is learned on the sample has the sample's error, which more rows do not average out."""
    features = summary.setup.features
    shares = imputed_cells(features, summary.rows.inputs.to_dense()).mean(0)
    biases = np.abs(t_values) * shares / np.sqrt(1 + len(summary.rows) * (1 - shares))
    bias = np.linalg.norm(biases)
    if bias <= _MAX_BIAS:
        return []
    names = listing(repr(features.names[x]) for x in np.flatnonzero(biases >= biases.max() / 3))
    return [
        f"Missing values of {names} are imputed from a sample of the rows, whose error may move "
        f"other coefficients by {bias:.2g} sds. Fill them in, or leave out their rows, before you "
        "save the table."
    ]
