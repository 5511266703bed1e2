"""Which weights a fit can do without."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import jax
import numpy as np

from shrinkzoo.analysis.diagnostics import NO_SIGNAL, has_signal
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.compensation import compensated
from shrinkzoo.analysis.pruning.explanation import explain_choice
from shrinkzoo.analysis.pruning.forward_search import Reference
from shrinkzoo.analysis.pruning.projection import project
from shrinkzoo.analysis.result import FitResult, Pruning
from shrinkzoo.data.design.anatomy import bundles, lower_order, with_lower_order
from shrinkzoo.errors import InputError, listing, not_negative, whole
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.likelihoods.mixture import Mixture

PRICE = 0.25  # what a parameter must take off the total training loss, in nats
_COSTLY = 0.1  # a rise in the loss, in nats per row, of which pruning gives notice
_ROWS = 10_000  # on which that loss is measured
_GRID = 9  # sizes that are tried at once
_DRAWS = 32  # that stand for a chain of networks
_PROJECTED = 1000  # draws, where projecting each takes an optimizer
_PROJECTION = "projection"


class Pruner:
    """Ranks a fit's parameters, and cuts at any place in that ranking."""

    def __init__(self, result: FitResult) -> None:
        (self._result,) = structure.networks(result)
        self._model = result.setup.model
        everything = Predictive.of(self._result)
        self._weights = everything.weights
        # A chain can drift between equivalent networks, so its mean may not stand for it.
        drifts = result.has_many_networks
        self._stand_in = everything.thinned(_DRAWS) if drifts else everything.mean()
        self._means = self._flat(lambda draws: np.abs(draws.mean(0)))
        self._sizes = self._means * _flatten(self._standardizers())
        features = result.setup.features
        self._needs = lower_order(features) | bundles(features) if self._model.terms else {}
        self._protected = _flatten(self._protect())
        self._has_sds = result.run.has_sds and not result.run.point

    @cached_property
    def _scores(self) -> np.ndarray:
        if not self._has_sds:
            return self._sizes
        return self._means / np.maximum(self._flat(lambda draws: draws.std(0)), 1e-30)

    @cached_property
    def _ranks(self) -> np.ndarray:
        return np.argsort(np.argsort(-self._scores, kind="stable"))

    @property
    def fewest(self) -> int:
        return self._count(self._cut(self._stand_in.weights, self._protected))

    @cached_property
    def by_default(self) -> FitResult:
        return self.prune()

    def prune(
        self, sigmas: float | None = None, tolerance: float | None = None, keep: int | None = None
    ) -> FitResult:
        rules = {"sigmas": sigmas, "tolerance": tolerance, "keep": keep}
        given = [f"{name}={value}" for name, value in rules.items() if value is not None]
        if len(given) > 1:
            raise InputError(
                f"prune takes one of sigmas, tolerance and keep, not {listing(given)}."
            )
        if self._result.has_coefficient_posterior and sigmas is None and tolerance is None:
            return self._project(keep, given[0] if given else _PROJECTION)
        if sigmas is not None:
            if not self._has_sds:
                raise InputError("This fit has no sds for its weights. Prune by tolerance or keep.")
            kept = self._scores >= not_negative("sigmas", sigmas)
        elif tolerance is not None:
            kept = self._sizes >= not_negative("tolerance", tolerance)
        elif keep is not None:
            kept = self._at_most(whole("keep", keep, least=self.fewest))
        else:
            kept = self._enough()
        survivors = self._cut(self._stand_in.weights, kept)
        weights = structure.masked(self._cut(self._weights, kept), structure.nonzero(survivors))
        if sigmas is None and tolerance is None:
            weights = compensated(self._result, self._weights, weights)
        return self._build(weights, {}, given[0] if given else "training loss")

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._result)

    def _project(self, keep: int | None, rule: str) -> FitResult:
        reference = self._reference
        if keep is None:
            count = reference.enough()
        else:
            count = whole("keep", keep, self.fewest) // self._stand_in.num_outputs
        places = np.arange(reference.predictive.num_draws).reshape(self._result.shape)
        cheap = self._result.setup.likelihood.least_squares
        thin = 1 if cheap else max(1, places.size // _PROJECTED)
        columns = reference.first(count, may_exceed=keep is None)
        projected = project(reference, columns, places[:, ::thin].ravel())
        return self._build(projected.weights, projected.parameters, rule, thin)

    def _at_most(self, keep: int) -> np.ndarray:
        def too_many(size: int) -> bool:
            return self._count(self._cut(self._stand_in.weights, self._ranks < size)) > keep

        return self._ranks < bisect_left(range(len(self._ranks) + 1), True, key=too_many) - 1

    def _enough(self) -> np.ndarray:
        """The list that minimizes the training loss plus a price for each parameter."""
        total = self._result.setup.likelihood_weight * self._result.rows.weights.sum()
        rows = self._result.rows.thinned(_ROWS)
        weights = rows.weights * (total / rows.weights.sum())

        @cache
        def cost(size: int) -> float:
            cut = self._cut(self._stand_in.weights, self._ranks < size)
            densities = replace(self._stand_in, weights=cut).over(Mixture.log_density, rows)
            return PRICE * self._count(cut) - float(weights @ densities)

        low = 0
        high = len(self._ranks)
        for _ in range(3):  # each grid is laid around the best point of the one before
            sizes = np.unique(np.geomspace(low + 1, high + 1, _GRID).round().astype(int) - 1)
            best = int(np.argmin([cost(int(size)) for size in sizes]))
            low = sizes[max(best - 1, 0)]
            high = sizes[min(best + 1, len(sizes) - 1)]
        return self._ranks < sizes[best]

    def _build(self, weights: Arrays, parameters: Arrays, rule: str, thin: int = 1) -> FitResult:
        """From pooled draws of the weights, and of any parameters that have changed."""
        result = self._result
        chains = result.shape[0]
        pruning = Pruning(rule, self._count(weights))
        weights, parameters = jax.tree.map(
            lambda draws: draws.reshape(chains, len(draws) // chains, *draws.shape[1:]),
            (weights, parameters),
        )
        draws = {name: x[:, ::thin] for name, x in result.draws.items() if name != "local_scale"}
        draws |= self._model.to_user_units(weights, result.setup.units) | parameters
        statistics = {name: x[:, ::thin] for name, x in result.statistics.items()}
        provenance = replace(result.provenance, pruning=pruning)
        return FitResult(result.setup, provenance, result.rows, draws, statistics)

    def _cut(self, weights: Arrays, kept: np.ndarray) -> Arrays:
        names = sorted(weights)
        ends = np.cumsum([weights[name][0].size for name in names])
        parts = np.split(kept | self._protected, ends[:-1])
        masks = {
            name: x.reshape(weights[name].shape[1:]) for name, x in zip(names, parts, strict=True)
        }
        for place, needed in self._needs.items():
            masks["weight"][needed] |= masks["weight"][place]
        masked = structure.masked(weights, masks)
        return structure.tidy(self._model, masked, self._result.rows.has_empty_bags)

    def _count(self, weights: Arrays) -> int:
        """A protected coefficient counts even where centring makes it zero."""
        always = self._protected & self._result.setup.has_coefficients
        return int(np.sum(_flatten(structure.nonzero(weights)) | always))

    def _standardizers(self) -> Arrays:
        """The factors that state each parameter in standardized units."""
        factors = {name: np.ones(array.shape[1:]) for name, array in self._weights.items()}
        if not self._model.layers:
            return factors
        setup = self._result.setup
        rows = setup.likelihood.standardize(self._result.rows, setup.encoding)
        size = setup.likelihood.predictor_size(rows.response, rows.weights) or 1.0
        squares = self._model.average_by_weight(rows.mean_squares())
        factors[self._model.layers[0].weight] *= np.sqrt(squares)[:, None]
        for name in filter(None, (self._model.layers[-1].weight, self._model.output_bias)):
            factors[name] /= size
        return factors

    def _protect(self) -> Arrays:
        """Unshrunk predictors, and an output bias whose sd says nothing of its worth."""
        result = self._result
        protected = {name: np.zeros(array.shape[1:], bool) for name, array in self._weights.items()}
        unshrunk = with_lower_order(result.setup.layout.unshrunk, self._needs)
        if unshrunk:
            protected[self._model.layers[0].weight][unshrunk] = True
        bias = self._model.output_bias
        if bias and (result.setup.has_coefficients or result.has_many_networks):
            protected[bias][:] = True
        return protected

    def _flat(self, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return _flatten({name: reduce(array) for name, array in self._weights.items()})


def pruning_notices(before: FitResult, after: FitResult) -> list[str]:
    notices = []
    if after.shape[0] < before.shape[0]:
        fewer = f"Kept {after.shape[0]} of {before.shape[0]} members, for lack of room."
        notices.append(fewer if before.run.mixture else structure.ONE_NETWORK)
    if not has_signal(after):
        return [*notices, NO_SIGNAL]
    if before.has_coefficient_posterior:
        notices += explain_choice(before, after)
    if after.provenance.pruning and after.provenance.pruning.rule == _PROJECTION:
        return notices  # its size was cross-validated
    rows = before.rows.thinned(1000)
    rise = Predictive.of(after).mean_loss(rows) - Predictive.of(before).mean_loss(rows)
    if rise > _COSTLY:
        notices.append(
            f"Pruning raised the training loss by {rise:.2g} nats per row, so predictions are "
            "worse and their intervals too narrow. Prune less, or with no argument."
        )
    return notices


def _flatten(arrays: Arrays) -> np.ndarray:
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])
