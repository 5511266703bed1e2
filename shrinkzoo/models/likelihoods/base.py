"""What a likelihood declares. A predictor has shape (..., rows, outputs) throughout."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from shrinkzoo.choices import Choice
from shrinkzoo.models.priors.base import Tree

PARAMETERS = ("noise", "dispersion")  # all that a likelihood may learn


class Observed(NamedTuple):
    predictor: Array  # (rows, outputs)
    outcome: Array
    weights: Array


class Augmented(NamedTuple):
    """Rows as Gaussian readings of one predictor: response ~ N(predictor, noise² / precision).

    Here noise is the learned parameter of that name, or else 1.
    """

    precision: Array
    response: Array

    def shifted(self, shift: ArrayLike) -> "Augmented":
        return self._replace(response=self.response + shift)


@dataclass(frozen=True, kw_only=True)
class Likelihood(Choice, ABC):
    """The law of y. It is a pytree, so that options which follow the data cause no compiling."""

    kind: ClassVar[Literal["numbers", "counts", "labels"]]  # only numbers are standardized
    gaussian: ClassVar[bool] = False
    augmentable: ClassVar[bool] = True  # whether it has `augment`

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        jax.tree_util.register_pytree_node(cls, lambda self: ([self.options()], None), cls._rebuild)

    @classmethod
    def _rebuild(cls, _: None, children: Any) -> Self:
        unchecked = object.__new__(cls)  # the options may be tracers, which cannot be checked
        unchecked.__dict__.update(children[0])
        return unchecked

    @property
    def labelled(self) -> bool:
        return self.kind == "labels"

    def num_outputs(self, num_labels: int) -> int:
        return 1

    def resolve(self, size: float) -> Self:
        """This likelihood with its defaults filled in, for a y that varies by about `size`."""
        return self

    def rescaled(self, scale: float) -> Self:
        """The same law, stated for y / `scale`."""
        return self

    def carried(self, draws: Any) -> Self:
        """The same law, with a prior on its learned parameters that stands for these draws."""
        return self

    def parameters(self) -> Tree:
        """Draw the learned parameters with `numpyro.sample`, each under its own name."""
        return {}

    def guess_parameters(self, residual_sd: Array) -> Tree:
        """Rough values of the learned parameters."""
        return {}

    @abstractmethod
    def noise_sd(self, parameters: Tree) -> ArrayLike:
        """How far one row's predictor can move before that row notices."""

    @abstractmethod
    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        """The law of y, with batch shape (..., rows)."""

    @abstractmethod
    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        """The expected diagonal of −∂² log p(y) / ∂predictor²."""

    @abstractmethod
    def expectation(self, predictor: Array) -> Array:
        """The mean of y on a last axis of one, or the probability of each label."""

    @abstractmethod
    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        """−E log p(y | predictor) for y drawn at `reference`, up to a constant, by row."""

    def cdf(self, outcome: np.ndarray, mean: np.ndarray, parameters: Any) -> np.ndarray:
        """P(y ≤ outcome), unless y is a label. By SciPy, whose incomplete beta is much faster."""
        raise NotImplementedError

    def augment(self, key: Array, rows: Observed, parameters: Tree, output: Array) -> Augmented:
        """Draw latent variables, given which the likelihood of one output is Gaussian."""
        raise NotImplementedError
