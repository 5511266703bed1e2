"""`Fit`: a posterior and the answers it gives."""

import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis import prediction
from shrinkzoo.analysis.diagnostics import Diagnostics, diagnose_approximation, diagnose_sampler
from shrinkzoo.analysis.setup import Provenance, Setup, Training
from shrinkzoo.analysis.summary import Coefficients, gather, summarize
from shrinkzoo.analysis.units import to_model_units
from shrinkzoo.choices import among
from shrinkzoo.data.checks import as_column
from shrinkzoo.errors import positive, whole
from shrinkzoo.files import PathLike
from shrinkzoo.inference.base import Arrays
from shrinkzoo.inference.mixing import Mixing, measure_mixing

if TYPE_CHECKING:
    import xarray as xr


class Fit:
    """What `shrinkzoo.fit` and `shrinkzoo.load` return. All results are in the user's units."""

    def __init__(
        self,
        setup: Setup,
        source: Provenance,
        training: Training,
        draws: Arrays,
        statistics: Arrays,
    ) -> None:
        self._setup, self._source, self._training = setup, source, training
        self._draws, self._statistics = draws, statistics

    @property
    def model(self) -> str:
        """Like `likelihood`, `prior` and `method`: resolved, as text that `fit` accepts."""
        return str(self._setup.model)

    @property
    def likelihood(self) -> str:
        return str(self._setup.likelihood)

    @property
    def prior(self) -> str:
        return self._setup.prior

    @property
    def method(self) -> str:
        return self._source.method

    @property
    def notices(self) -> tuple[str, ...]:
        """What was chosen or set aside on the user's behalf."""
        return tuple(self._setup.notices)

    @property
    def num_parameters(self) -> int:
        """The number of weights and intercepts."""
        return sum(
            x[0, 0].size for name, x in self._draws.items() if name in ("weight", "intercept")
        )

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit converged and can be trusted, its problems, and the figures."""
        if self._mixing is None:
            return diagnose_approximation(self._setup, self._source, self._statistics)
        names, mixing = list(self._coefficients.names), self._mixing
        for name in sorted(self._draws.keys() - {"weight", "intercept", "noise", "local_scale"}):
            shared = self._draws[name].reshape(*self._draws[name].shape[:2], -1)
            names += [f"the prior's {name.removeprefix('prior_')}"] * shared.shape[2]
            mixing = Mixing(*np.concatenate([mixing, measure_mixing(shared)], axis=1))
        return diagnose_sampler(self._setup, self._source, self._statistics, names, mixing)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """A row per coefficient: mean, sd and the equal-tailed interval that holds `prob`.

        Samplers add `r_hat` and `ess`, and spike-and-slab adds `inclusion`.
        """
        prob = positive("prob", prob, below=1)
        return summarize(self._coefficients, prob, self._mixing, self._setup.point_mass)

    def predict(self, X: Any, *, prob: float = 0.9, kind: str = "observation") -> pd.DataFrame:
        """A row per row of X: a probability per label, or the mean, sd, lower and upper of y.

        With `kind="mean"` the noise is left out, which describes the regression function.
        """
        prob, kind = positive("prob", prob, below=1), among("kind", kind, ("observation", "mean"))
        selected, outcome = self._setup.features.select(X), self._setup.outcome
        inputs = self._setup.features.encode(selected)
        if outcome.labels is not None:
            probabilities = self._predictive.over(prediction.expectation, inputs)
            return pd.DataFrame(probabilities, index=selected.index, columns=outcome.labels)
        describe = prediction.describe_mean if kind == "mean" else prediction.describe_outcome
        table = self._predictive.over(partial(describe, prob=prob), inputs) * outcome.scale
        table[:, [0, 2, 3]] += outcome.centre
        return pd.DataFrame(table, index=selected.index, columns=["mean", "sd", "lower", "upper"])

    def predict_draws(self, X: Any, *, draws: int = 1000, seed: int = 0) -> np.ndarray:
        """Simulated values or labels of y, of shape (draws, rows)."""
        draws, seed = whole("draws", draws), whole("seed", seed, 0, 2**63 - 1)
        inputs = self._setup.features.encode(self._setup.features.select(X))
        return self._setup.outcome.decode(self._predictive.simulate(inputs, draws, seed))

    def log_density(self, X: Any, y: Any) -> np.ndarray:
        """The log predictive density of each row's y, or the log probability of its label."""
        inputs = self._setup.features.encode(self._setup.features.select(X))
        outcome = self._setup.outcome.encode(as_column(y, "y", X, len(inputs)))
        standardized = self._predictive.over(prediction.log_density, inputs, outcome)
        return standardized - np.log(self._setup.outcome.scale)

    def to_arviz(self, *, pointwise: bool | None = None) -> "xr.DataTree":
        """The tree that ArviZ expects.

        `pointwise` adds the log likelihood and predictive draws of each training row, which
        `az.loo` and the predictive plots need. By default they are there up to 50 million values.
        """
        from shrinkzoo.analysis.tree import build_tree, count_pointwise

        if pointwise is None and not (pointwise := count_pointwise(self) <= 50_000_000):
            message = "The pointwise groups are left out, being large. Ask with pointwise=True."
            warnings.warn(message, stacklevel=2)
        return build_tree(self, bool(pointwise))

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which ArviZ opens too. It holds the training rows."""
        from shrinkzoo.analysis.storage import save

        save(self, path)

    def __repr__(self) -> str:
        state = self.diagnostics._state()
        choices = (self.model, self.likelihood, self.prior, self.method)
        return f"<Fit {', '.join(choice.partition('(')[0] for choice in choices)}: {state}>"

    # The rest of this package's analysis builds on what follows; users do not.

    @property
    def _coefficients(self) -> Coefficients:
        return gather(self._draws, self._setup)

    @cached_property
    def _mixing(self) -> Mixing | None:
        return measure_mixing(self._coefficients.draws) if self._source.run.sampled else None

    @property
    def _predictive(self) -> prediction.Predictive:
        likelihood = self._setup.likelihood.rescaled(self._setup.outcome.scale)
        weights, parameters = to_model_units(self._draws, self._setup)
        return prediction.Predictive(self._setup.model, likelihood, weights, parameters)

    @property
    def _outcome(self) -> np.ndarray:
        """The training y as the model saw it."""
        outcome, y = self._setup.outcome, self._training.y
        return y if outcome.labels else (y - outcome.centre) / outcome.scale

    def _log_likelihood(self) -> Iterator[np.ndarray]:
        """Blocks of shape (rows, draws) for the training rows, unweighted, in the units of y."""
        inputs, shift = self._training.inputs, np.log(self._setup.outcome.scale)
        for block in self._predictive.blocks(prediction.log_likelihood, inputs, self._outcome):
            yield block - shift


def load(path: PathLike) -> Fit:
    """Open a fit written by `Fit.save`. Nothing in the file is run."""
    from shrinkzoo.analysis import storage

    return Fit(*storage.load(path))
