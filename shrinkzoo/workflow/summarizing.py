"""A linear model on a table on disk, posed on a few rows that stand for all of them.

Under Gaussian noise those have the table's cross products, and so exactly its posterior. Under any
other likelihood they stand for its expansion near its maximum, which is checked after the fit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.inference.glm.sums import (
    cross_products,
    stand_ins,
)
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.parallel import one_blas_thread
from shrinkzoo.workflow.newton import Expansion, maximize
from shrinkzoo.workflow.passes import Encoder, Passes
from shrinkzoo.workflow.target import build_target, recoded


class Summary(NamedTuple):
    setup: Setup  # standardized as all the rows would be
    rows: Rows  # the sample in those units, weighted to stand for all
    stand_ins: Rows  # with their response in the model's units
    likelihood: Likelihood  # of those
    sample_size: float
    expansion: Expansion | None = None

    def target(self, setup: Setup, prior: Prior) -> Target:
        """For a setup that has this one's units."""
        inputs = recoded(setup, self.stand_ins.inputs)
        rows = replace(self.stand_ins, inputs=inputs)
        return replace(
            build_target(setup, self.rows, prior),
            likelihood=self.likelihood,
            rows=rows.reweighted(setup.likelihood_weight * rows.weights),
            sample_size=self.sample_size,
        )


def can_summarize(setup: Setup) -> bool:
    return setup.has_coefficients and len(setup.output_labels) == 1 and not setup.group_terms


@one_blas_thread()
def summarize(passes: Passes, encoder: Encoder, sample: Rows) -> Summary:
    setup = encoder.setup
    law = setup.likelihood.standardized(setup.encoding)
    expansion = None
    if law.gaussian:
        products = passes.total("summing", encoder, cross_products)
        moments = np.concatenate([products[0, :-1], products.diagonal()[1:-1]])
    else:
        with computing_on("cpu"):
            expansion = maximize(passes, encoder, sample)
            law, products = expansion.as_regression()
        moments = expansion.sums.moments

    table = stand_ins(products, 1000 + 4 * len(products))
    y = table[:, -1]
    total = moments[0]
    means, squares = np.split(moments[1:] / total, 2)
    new = _restandardized(setup, means, squares)
    if expansion is None:
        centre = y.mean() * setup.model.centred
        size = np.sqrt(np.mean((y - centre) ** 2))
        old = setup.encoding
        likelihood, encoding = setup.likelihood.relearned(old, centre, size, setup.standardize)
        new = replace(new, likelihood=likelihood, encoding=encoding)
        y = (old.centre + old.scale * y - encoding.centre) / encoding.scale
        law = likelihood.standardized(encoding)

    def converted(matrix: np.ndarray) -> DenseDesign:
        values = matrix * setup.units.input_scale + setup.units.input_centre
        return DenseDesign((values - new.units.input_centre) / new.units.input_scale)

    counted = np.sum(sample.weights * setup.likelihood.multiplicity(sample.response))
    rows = replace(sample, inputs=converted(sample.inputs.to_dense()))
    weights = np.full(len(table), products[0, 0] / len(table))
    few = Rows(converted(table[:, :-1]), {"y": y}, weights)
    return Summary(new, rows.reweighted(total / counted * rows.weights), few, law, total, expansion)


def _restandardized(setup: Setup, means: np.ndarray, squares: np.ndarray) -> Setup:
    """Given those of the inputs in the sample's units."""
    old = setup.units
    means = means * setup.model.centred
    scale = old.input_scale * (np.sqrt(squares - means**2) if setup.standardize else 1.0)
    features = setup.features.rescaled(old.input_centre + old.input_scale * means, scale)
    return replace(setup, features=features)
