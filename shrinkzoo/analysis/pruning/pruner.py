"""Which weights a fit can do without."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import jax
import numpy as np

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.forward_search import Reference
from shrinkzoo.analysis.pruning.projection import project
from shrinkzoo.analysis.setup import Pruning
from shrinkzoo.analysis.units import has_many_networks, one_network, to_predictive, to_user_units
from shrinkzoo.errors import InputError, listing, not_negative, whole
from shrinkzoo.inference.base import Arrays
from shrinkzoo.models.joint import Draw

if TYPE_CHECKING:
    from shrinkzoo.workflow.fit import Fit

PRICE = 0.25  # what a parameter must take off the total training loss, in nats
_ROWS, _GRID = 10_000, 9
_DRAWS = 32
_PROJECTED = 1000  # draws, where projecting each takes an optimizer


class Pruner:
    """Ranks a fit's parameters, and cuts at any place in that ranking."""

    def __init__(self, fit: "Fit") -> None:
        self._fit, self._model = fit, fit._setup.model
        self._sampled = has_many_networks(fit._setup, fit._source)
        self._draws = one_network(fit._draws, fit._setup, fit._source)
        everything = to_predictive(self._draws, fit._setup)
        self._weights = everything.weights
        # A chain can drift between equivalent networks, so its mean may not stand for it.
        self._stand_in = everything.thinned(_DRAWS) if self._sampled else everything.mean()
        means, sds = self._flat(lambda draws: np.abs(draws.mean(0))), self._flat(lambda x: x.std(0))
        self._sizes = means * _flatten(self._standardizers())
        self._protected = _flatten(self._protect())
        self._has_sds = fit._source.run.has_sds and not fit._source.run.point
        self._scores = self._sizes if not self._has_sds else means / np.maximum(sds, 1e-30)
        self._ranks = np.argsort(np.argsort(-self._scores, kind="stable"))

    @property
    def fewest(self) -> int:
        return self._count(self._cut(self._stand_in.weights, self._protected))

    def prune(self, sigmas: float | None, tolerance: float | None, keep: int | None) -> "Fit":
        rules = {"sigmas": sigmas, "tolerance": tolerance, "keep": keep}
        given = [f"{name}={value}" for name, value in rules.items() if value is not None]
        if len(given) > 1:
            raise InputError(
                f"prune takes one of sigmas, tolerance and keep, not {listing(given)}."
            )
        if self._model.identified and self._fit._is_posterior and sigmas is None is tolerance:
            return self._project(keep, given[0] if given else "projection")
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
        return self._build(weights, {}, given[0] if given else "training loss")

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._fit)

    def _project(self, keep: int | None, rule: str) -> "Fit":
        reference, outputs = self._reference, self._stand_in.num_outputs
        count = reference.enough() if keep is None else whole("keep", keep, self.fewest) // outputs
        places = np.arange(len(reference.draws)).reshape(self._fit._shape)
        numbers = self._fit._setup.likelihood.kind == "numbers"
        thin = 1 if numbers else max(1, places.size // _PROJECTED)
        projected = project(reference, reference.first(count), places[:, ::thin].ravel())
        return self._build(projected.weights, projected.parameters, rule, thin)

    def _at_most(self, keep: int) -> np.ndarray:
        def too_many(size: int) -> bool:
            return self._count(self._cut(self._stand_in.weights, self._ranks < size)) > keep

        return self._ranks < bisect_left(range(len(self._ranks) + 1), True, key=too_many) - 1

    def _enough(self) -> np.ndarray:
        """The list that minimizes the training loss plus a price for each parameter."""
        fit, rows = self._fit, self._fit._training.spread(_ROWS)
        inputs, outcome, weights = (
            fit._training.rows[rows],
            fit._outcome[rows],
            fit._training.weights,
        )
        weights = weights[rows] * (
            fit._setup.likelihood_weight * weights.sum() / weights[rows].sum()
        )

        @cache
        def cost(size: int) -> float:
            cut = self._cut(self._stand_in.weights, self._ranks < size)
            fits = replace(self._stand_in, weights=cut).over(
                prediction.log_density, inputs, outcome
            )
            return PRICE * self._count(cut) - float(weights @ fits)

        low, high = 0, len(self._ranks)
        for _ in range(3):  # each grid is laid around the best point of the one before
            sizes = np.unique(np.geomspace(low + 1, high + 1, _GRID).round().astype(int) - 1)
            best = int(np.argmin([cost(int(size)) for size in sizes]))
            low, high = sizes[max(best - 1, 0)], sizes[min(best + 1, len(sizes) - 1)]
        return self._ranks < sizes[best]

    def _build(self, weights: Arrays, parameters: Arrays, rule: str, thin: int = 1) -> "Fit":
        fit, chains = self._fit, len(next(iter(self._draws.values())))
        pooled = Draw(weights, {}, {}, parameters)  # type: ignore[arg-type]
        by_chain = jax.tree.map(lambda x: x.reshape(chains, len(x) // chains, *x.shape[1:]), pooled)
        draws = {name: x[:, ::thin] for name, x in self._draws.items() if name != "local_scale"}
        draws |= to_user_units(by_chain, fit._setup)
        statistics = one_network(
            {name: x[:, ::thin] for name, x in fit._statistics.items()}, fit._setup, fit._source
        )
        checks = fit._source.pruning.checks if fit._source.pruning else asdict(fit._own_checks)
        source = replace(fit._source, pruning=Pruning(rule, self._count(weights), checks))
        return type(fit)(fit._setup, source, fit._training, draws, statistics)

    def _cut(self, weights: Arrays, kept: np.ndarray) -> Arrays:
        names = sorted(weights)
        ends = np.cumsum([weights[name][0].size for name in names])
        parts = np.split(kept | self._protected, ends[:-1])
        masks = {
            name: x.reshape(weights[name].shape[1:]) for name, x in zip(names, parts, strict=True)
        }
        masked = structure.masked(weights, masks)
        return structure.tidy(self._model, masked, self._fit._training.has_empty_bags)

    def _count(self, weights: Arrays) -> int:
        """A linear model's intercept counts even where centring makes it zero."""
        always = self._protected * self._model.identified
        return int(np.sum(_flatten(structure.nonzero(weights)) | always))

    def _standardizers(self) -> Arrays:
        """The factors that state each parameter in standardized units."""
        factors = {name: np.ones(array.shape[1:]) for name, array in self._weights.items()}
        if not self._model.layers:
            return factors
        fit, first, output = self._fit, self._model.layers[0], self._model.layers[-1]
        factors[first.weight] *= np.sqrt(fit._training.mean_squares)[:, None]
        if fit._setup.likelihood.kind == "numbers":
            size = np.sqrt(np.average(fit._response**2, weights=fit._training.weights)) or 1.0
            factors |= {name: factors[name] / size for name in (output.weight, output.bias) if name}
        return factors

    def _protect(self) -> Arrays:
        """Unshrunk columns, and an output bias whose sd says nothing of its worth."""
        protected = {name: np.zeros(array.shape[1:], bool) for name, array in self._weights.items()}
        if unshrunk := list(self._fit._setup.layout.unshrunk):
            protected[self._model.layers[0].weight][unshrunk] = True
        if (bias := self._model.output_bias) and (self._model.identified or self._sampled):
            protected[bias][:] = True
        return protected

    def _flat(self, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return _flatten({name: reduce(array) for name, array in self._weights.items()})


def _flatten(arrays: Arrays) -> np.ndarray:
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])
