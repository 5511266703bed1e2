"""`Fit`: a posterior and the answers it gives."""

import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison import evidence
from shrinkzoo.analysis.diagnostics import (
    NO_SIGNAL,
    Diagnostics,
    amend,
    diagnose_optimizer,
    diagnose_sampler,
)
from shrinkzoo.analysis.predict import explanation, intervals
from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.predict.new_rows import Rows, encode_rows, encode_training
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.pruner import Pruner
from shrinkzoo.analysis.setup import Provenance, Setup, Training
from shrinkzoo.analysis.summary import Coefficients, gather, summarize, watch
from shrinkzoo.analysis.units import ONE_NETWORK, to_predictive
from shrinkzoo.choices import among
from shrinkzoo.errors import ConvergenceWarning, InputError, flag, positive, whole
from shrinkzoo.inference.base import Arrays
from shrinkzoo.inference.engine.mixing import Mixing, measure_mixing
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.memory import require_memory, require_room_for_draws
from shrinkzoo.runtime.progress import notify

if TYPE_CHECKING:
    import xarray as xr

_COSTLY = 0.1  # a rise in the loss, in nats per row, of which pruning gives notice
_LEAST_SIGNAL = 0.005  # the share of the variance of y that predictions must span


class Fit:
    """What `shrinkzoo.fit` and `shrinkzoo.load` return. All results are in the user's units."""

    def __init__(
        self,
        setup: Setup,
        source: Provenance,
        training: Training,
        draws: Arrays,
        statistics: Arrays,
        mixing: Mixing | None = None,
    ) -> None:
        self._setup, self._source, self._training = setup, source, training
        self._draws, self._statistics = draws, statistics
        if mixing:
            self._mixing = mixing

    @property
    def model(self) -> str:
        """Like `likelihood`, `prior` and `method`: resolved, as text.

        `fit` accepts that text, unless it stands for a Flax module or an Optax schedule.
        """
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

    @cached_property
    def num_parameters(self) -> int:
        """The weights and biases that are not pruned, by `prune` or by an L1 penalty."""
        if self._source.pruning:
            return self._source.pruning.num_parameters
        model, weights = self._setup.model, self._predictive.weights
        if not self._source.run.point:
            return sum(array[0].size for array in weights.values())
        if model.identified:
            return int(np.count_nonzero(weights["weight"])) + np.size(weights.get("intercept", []))
        return structure.count(structure.tidy(model, weights, self._training.has_empty_bags))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit converged and can be trusted, its problems, and the figures."""
        return amend(self._own_checks, self._source, self._has_signal)

    @cached_property
    def log_evidence(self) -> float | None:
        """log p(y | X) in the units of y, for a linear-Gaussian model under normal or ridge.

        It is None for any other model, and for a pruned, tempered or point fit.
        """
        return evidence.log_evidence(self)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """A row per coefficient: mean, sd and the equal-tailed interval that holds `prob`.

        Samplers add `r_hat` and `ess`, and spike-and-slab adds `inclusion`. A network has a row per
        input instead, with its `relevance`: the mean squared gradient of the prediction in it.
        """
        prob = positive("prob", prob, below=1)
        if not self._setup.model.identified:
            return self._relevance.copy()
        return summarize(self._coefficients, prob, self._mixing, self._setup.point_mass)

    def predict(
        self,
        X: Any,
        bags: Any = None,
        prob: float = 0.9,
        *,
        offset: Any = None,
        kind: str = "observation",
    ) -> pd.DataFrame:
        """A row per row of X, or per bag: a probability per label, or y's mean, sd and interval.

        With `kind="mean"` the noise is left out, which describes the regression function.
        """
        prob, kind = positive("prob", prob, below=1), among("kind", kind, ("observation", "mean"))
        rows, outcome = self._encode(X, bags, offset), self._setup.outcome
        if outcome.labels is not None:
            probabilities = self._predictive.over(prediction.expectation, rows.inputs)
            return pd.DataFrame(probabilities, index=rows.labels, columns=outcome.labels)
        describe = intervals.describe_mean if kind == "mean" else intervals.describe_outcome
        table = self._predictive.over(partial(describe, prob=prob), rows.inputs) * outcome.scale
        table[:, [0, 2, 3]] += outcome.centre
        if kind == "mean" and self._source.run.point:
            table[:, 1:] = np.nan
        return pd.DataFrame(table, index=rows.labels, columns=["mean", "sd", "lower", "upper"])

    def predict_draws(
        self, X: Any, bags: Any = None, draws: int = 1000, *, offset: Any = None, seed: int = 0
    ) -> np.ndarray:
        """Simulated values or labels of y, of shape (draws, rows or bags)."""
        draws, seed = whole("draws", draws), whole("seed", seed, 0, 2**63 - 1)
        inputs = self._encode(X, bags, offset).inputs
        require_room_for_draws(draws, len(inputs))
        return self._setup.outcome.decode(self._predictive.simulate(inputs, draws, seed))

    def uncertainty(self, X: Any, bags: Any = None, *, offset: Any = None) -> pd.DataFrame:
        """The `aleatoric` part, which more data would not remove, and the `epistemic` part.

        They sum to the predictive variance, or for labels to the predictive entropy in nats.
        """
        rows = self._encode(X, bags, offset)
        if self._source.run.point:
            notify("A point estimate cannot see its epistemic uncertainty, and gives it as zero.")
        parts = self._predictive.over(prediction.uncertainty, rows.inputs)
        columns, scale = ["aleatoric", "epistemic"], self._setup.outcome.scale
        return pd.DataFrame(parts * scale**2, index=rows.labels, columns=columns)

    def log_density(self, X: Any, y: Any, bags: Any = None, *, offset: Any = None) -> np.ndarray:
        """The log predictive density of each row's or bag's y, or NaN where that is missing.

        For a label it is the log probability.
        """
        rows = self._encode(X, bags, offset)
        known, *scored = rows.scored(self._setup, y, X)
        standardized = np.full(len(rows.labels), np.nan)
        standardized[known] = self._predictive.over(prediction.log_density, *scored)
        return standardized - np.log(self._setup.outcome.scale)

    def encode(self, X: Any) -> pd.DataFrame:
        """The model's inputs for these rows, in their own units: what the coefficients multiply."""
        selected = (features := self._setup.features).select(X)
        return pd.DataFrame(features.expand(selected), selected.index, features.names)

    def instance_effects(self, X: Any, bags: Any) -> pd.DataFrame:
        """Which instances drove their bag's prediction, with a row per row of X.

        `effect` is the bag's prediction less that without this instance, and `alone` is the
        prediction for this instance by itself. For classes both are probabilities of `label`.
        """
        rows = encode_rows(self._setup, self._training, X, bags)
        if rows.grouping is None:
            raise InputError("instance_effects is for a fit of the mil model.")
        return explanation.instance_effects(self._predictive, self._setup, self._training, rows)

    def update(
        self,
        X: Any,
        y: Any,
        bags: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        refit: bool = False,
        progress: bool | None = None,
    ) -> "Fit":
        """A new fit that has also learned from these rows. The old ones need not be given.

        For a linear-Gaussian model it is exact. Otherwise this posterior, taken as Gaussian, is the
        prior for the new rows, and the result says that it is approximate. `refit=True` instead
        fits them together with the rows that this fit holds.
        """
        from shrinkzoo.workflow.updating import update

        more = encode_training(self._setup, self._training, X, y, bags, weights, offset)
        unseen = self._setup.features.unseen(X)
        return update(self, more, unseen, flag("refit", refit), progress)

    def prune(
        self,
        *,
        sigmas: float | None = None,
        tolerance: float | None = None,
        keep: int | None = None,
    ) -> "Fit":
        """A new fit, in which some weights are zero and useless units are gone.

        With no argument, a linear posterior is projected onto the fewest columns that predict as
        well. Any other fit drops the parameters that do little for its loss on the training rows.

        Args:
            sigmas: drop a weight whose mean is within this many sds of zero.
            tolerance: drop a weight whose mean is within this of zero, in standardized units.
            keep: keep at most this many parameters.
        """
        pruned = Pruner(self).prune(sigmas, tolerance, keep)
        if pruned._shape[0] < self._shape[0]:
            notify(ONE_NETWORK)
        validated = pruned._source.pruning and pruned._source.pruning.rule == "projection"
        if not pruned._has_signal:
            notify(NO_SIGNAL)
        elif not validated and (rise := pruned._training_loss - self._training_loss) > _COSTLY:
            notify(
                f"Pruning raised the training loss by {rise:.2g} nats per row, so predictions are "
                "worse and their intervals too narrow. Prune less, or with no argument."
            )
        return pruned

    def to_onnx(self, path: PathLike) -> None:
        """Write the mean network, less what is pruned, as a model that takes X in its own units."""
        from shrinkzoo.analysis.io.onnx import export

        export(self, path)

    def to_arviz(self, *, pointwise: bool | None = None) -> "xr.DataTree":
        """The tree that ArviZ expects.

        `pointwise` adds the log likelihood and predictive draws of each training row, which
        `az.loo` and the predictive plots need. By default they are there up to 50 million values.
        """
        from shrinkzoo.analysis.io.datatree import build_tree, count_pointwise

        if pointwise is None and not (pointwise := count_pointwise(self) <= 50_000_000):
            message = "The pointwise groups are left out, being large. Ask with pointwise=True."
            warnings.warn(message, stacklevel=2)
        if pointwise:
            require_memory(48 * count_pointwise(self), "The pointwise groups", "Leave them out.")
        return build_tree(self, bool(pointwise))

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which ArviZ opens too. It holds the training rows."""
        from shrinkzoo.analysis.io.storage import save

        save(self, path)

    def __repr__(self) -> str:
        state = self.diagnostics._state()
        choices = (self.model, self.likelihood, self.prior, self.method)
        return f"<Fit {', '.join(choice.partition('(')[0] for choice in choices)}: {state}>"

    # The rest of this package's analysis builds on what follows; users do not.

    def _warn_unless_converged(self) -> None:
        """On behalf of a public function, from the helper that it called."""
        if not self.diagnostics.converged:
            message = " ".join(["This fit has not converged.", *self.diagnostics.problems])
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _encode(self, X: Any, bags: Any, offset: Any) -> Rows:
        rows = encode_rows(self._setup, self._training, X, bags)
        return rows.shifted(self._setup, self._training, offset, X)

    @property
    def _shape(self) -> tuple[int, ...]:
        """(chains, draws)."""
        return self._draws[self._setup.model.arrays[0]].shape[:2]

    @property
    def _is_posterior(self) -> bool:
        """False for a pruned fit or a point estimate, which no ground truth can judge."""
        return not (self._source.pruning or self._source.run.point)

    @property
    def _coefficients(self) -> Coefficients:
        return gather(self._draws, self._setup, self._training)

    @cached_property
    def _mixing(self) -> Mixing | None:
        """Of the coefficients, and then of the prior's global variables."""
        if not self._source.run.sampled:
            return None
        return measure_mixing(watch(self._draws, self._setup, self._training).draws)

    @cached_property
    def _own_checks(self) -> Diagnostics:
        setup, source = self._setup, self._source
        if source.pruning:
            return Diagnostics(**source.pruning.checks)
        if self._mixing is None:
            return diagnose_optimizer(setup, source, self._statistics, self._shape[1])
        names = watch({x: v[:1, :1] for x, v in self._draws.items()}, setup, self._training).names
        return diagnose_sampler(setup, source, self._statistics, names, self._mixing)

    @cached_property
    def _has_signal(self) -> bool:
        """Taken for granted in a linear posterior, whose intervals speak for themselves."""
        if self._setup.model.identified and self._is_posterior:
            return True
        rows, labels = self._training.spread(500), self._setup.outcome.labels
        predicted = self._predictive.over(prediction.expectation, self._training.inputs[rows])
        if self._setup.outcome.counts:  # the rates must vary by a hundredth
            return bool(predicted.std() >= 0.01 * predicted.mean())
        if labels:
            observed = np.eye(len(labels))[self._outcome[rows]]
        else:  # an outlier must not drown the rest
            observed = self._response[rows].clip(*np.quantile(self._response[rows], [0.05, 0.95]))
        return bool(predicted.var(0).sum() >= _LEAST_SIGNAL * observed.var(0).sum())

    @cached_property
    def _training_loss(self) -> float:
        rows = self._training.spread(1000)
        fits = self._predictive.over(
            prediction.log_density, self._training.rows[rows], self._outcome[rows]
        )
        return -float(np.average(fits, weights=self._training.weights[rows]))

    @cached_property
    def _relevance(self) -> pd.DataFrame:
        return explanation.relevance(self._predictive, self._setup, self._training)

    @property
    def _predictive(self) -> prediction.Predictive:
        return to_predictive(self._draws, self._setup)

    @property
    def _outcome(self) -> np.ndarray:
        """The training y as the model saw it."""
        outcome, y = self._setup.outcome, self._training.y
        return y if outcome.labels else (y - outcome.centre) / outcome.scale

    @property
    def _response(self) -> np.ndarray:
        """What the columns are left to explain of a y that is a number."""
        offset = self._training.offset
        return self._outcome if offset is None else self._outcome - offset

    def _log_likelihood(self) -> Iterator[np.ndarray]:
        """Blocks of shape (rows, draws) for the training rows, unweighted, in the units of y."""
        inputs, shift = self._training.rows, np.log(self._setup.outcome.scale)
        for block in self._predictive.blocks(prediction.log_likelihood, inputs, self._outcome):
            yield block - shift


def load(path: PathLike, *, model: Any = None) -> Fit:
    """Open a fit written by `Fit.save`. Nothing in it is run, so a Flax `model` must be given."""
    from shrinkzoo.analysis.io import storage

    return Fit(*storage.load(path, model))
