"""The linear model: a sum of terms."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

import jax
from jax import Array

from shrinkzoo.errors import flag
from shrinkzoo.models.arrays import Arrays, Shape, Tree
from shrinkzoo.models.base import Layer, Model
from shrinkzoo.models.design import Design, Inputs
from shrinkzoo.models.layout import Layout, Units
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.terms import Intercept, Slopes, Term


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    """Linear and generalized linear regression: predictor = X · weight + intercept.

    Args:
        intercept: whether there is one. Without it, neither X nor the outcome is centred.

    Examples:
        >>> fit = sz.fit(X, y, model=Linear(intercept=False), prior="normal(scale=1)",
        ...              likelihood="normal(noise=1)")
        >>> list(fit.summary().index)
        ['dose', 'age', 'site', 'hour']
    """

    default_prior = "regularized-horseshoe"
    convex = True
    intercept: bool = True

    def __post_init__(self) -> None:
        self.check(flag, "intercept")

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Slopes(), Intercept()) if self.intercept else (Slopes(),)

    @property
    def centred(self) -> bool:
        return self.intercept

    @property
    def layers(self) -> list[Layer]:
        return [Layer(Slopes.name, Intercept.name if self.intercept else None, None)]

    @property
    def arrays(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {term.name: (*term.dims, "class") for term in self.terms}

    def without_intercept(self) -> Self:
        return replace(self, intercept=False)

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        return _merged([term.shrunk_shapes(layout) for term in self.terms])

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        return _merged([term.wide_shapes(layout) for term in self.terms])

    def wide_sds(self, layout: Layout, rows: Rows, size: float) -> Arrays:
        return _merged([term.wide_sds(layout, rows, size) for term in self.terms])

    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        wide = {name: weights[name] @ layout.contrasts for name in self.wide_shapes(layout)}
        return {term.name: term.assemble(weights | wide, layout) for term in self.terms}

    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        assert isinstance(inputs, Design)
        return reduce(add, (term.apply(weights[term.name], inputs) for term in self.terms))

    def apply_draws(self, weights: Tree, inputs: Inputs) -> Array:
        assert isinstance(inputs, Design)
        return reduce(add, (_apply_draws(term, weights[term.name], inputs) for term in self.terms))

    def to_user_units(self, weights: Arrays, units: Units) -> Arrays:
        """A single output loses its axis."""
        for term in self.terms:
            weights = term.to_user_units(weights, units)
        return {name: x[..., 0] if x.shape[-1] == 1 else x for name, x in weights.items()}

    def to_model_units(self, draws: Arrays, units: Units) -> Arrays:
        weights = {}
        for term in self.terms:
            has_outputs = draws[term.name].ndim > 1 + len(term.dims)
            weights[term.name] = draws[term.name] if has_outputs else draws[term.name][..., None]
        for term in reversed(self.terms):
            weights = term.to_model_units(weights, units)
        return weights


def _apply_draws(term: Term, draws: Any, design: Design) -> Array:
    apply = partial(term.apply, design=design)
    is_packed = isinstance(draws, PackedDraws)  # whose products are already for each draw
    return apply(draws) if is_packed else jax.vmap(apply)(draws)


def _merged[T](by_term: list[dict[str, T]]) -> dict[str, T]:
    return {name: value for blocks in by_term for name, value in blocks.items()}
