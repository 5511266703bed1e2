"""The half of a likelihood that methods use. A predictor has shape (..., rows, outputs)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from shrinkzoo.choices import Choice
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.rows import Response, Rows


class Augmented(NamedTuple):
    """Rows as Gaussian readings of one predictor: response ~ N(predictor, noise² / precision).

    Here noise is the learned parameter of that name, or else 1.
    """

    precision: Array
    response: Array

    def shifted(self, shift: ArrayLike) -> "Augmented":
        return self._replace(response=self.response + shift)


class Family(NamedTuple):
    """A likelihood as compiled code knows it."""

    name: str  # "normal", "student-t", "logistic", "negative-binomial" or "gumbel"
    parameter: Any = 1.0  # the noise sd or the dispersion, whether it is learned or known
    df: Any = 0.0
    direction: int = -1  # a Gumbel's residual is direction · (predictor + offset) / parameter


class FamilyRows(NamedTuple):
    """Rows under a `Family`. There may be several for each real one, in whole copies."""

    response: Any  # for a Gumbel, 1 where the residual is observed and 0 where it is a lower bound
    weight: Any
    offset: Any


class Bounds(NamedTuple):
    """Rows as classes, for telling whether any direction of the weights is free to run away."""

    rows: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, below: np.ndarray, above: np.ndarray) -> Self:
        """Given which rows bound their predictor from below, and which from above."""
        labels, rows = np.nonzero([above, below])
        return cls(rows, labels)


@dataclass(frozen=True, kw_only=True)
class Law(Choice, ABC):
    """The law of the response given the predictor, and what a method may ask about it.

    It is a pytree, so that options which follow the data cause no compiling. Its parameters
    broadcast against (..., rows).
    """

    parameter_names: ClassVar[tuple[str, ...]] = ()  # all that it may learn
    static_options: ClassVar[tuple[str, ...]] = ()  # those that are no numbers
    known_columns: ClassVar[tuple[str, ...]] = ()  # of the response, that a prediction is given
    censored: ClassVar[bool] = False  # if so, `simulate` gives rows that tell more than real ones
    gaussian: ClassVar[bool] = False  # whether `augment` is exact with no latent variables
    separable: ClassVar[bool] = False  # whether it can go on rising as a predictor runs away
    steady_hessian: ClassVar[bool] = False  # whether Newton steps may use it, and not `curvature`
    longest_step: ClassVar[float | None] = None  # of the predictor, that a Newton step may take
    negligible_sd: ClassVar[float] = 0.0  # below which an expectation counts as certain

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._rebuild)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        options = self.options()
        static = tuple((name, options.pop(name)) for name in self.static_options)
        return [options], static

    @classmethod
    def _rebuild(cls, static: tuple[Any, ...], children: Any) -> Self:
        unchecked = object.__new__(cls)  # the options may be tracers, which cannot be checked
        unchecked.__dict__.update(children[0], **dict(static))
        return unchecked

    # The density.

    def parameters(self) -> Tree:
        """Draw the learned parameters with `numpyro.sample`, each under its own name."""
        return {}

    @abstractmethod
    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        """The law of y, with batch shape (..., rows)."""

    def log_prob(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        """Of each row. A likelihood that reads more columns than y overrides this.

        A target's rows of no weight hold zeros, at which this and `residuals` must be finite.
        """
        return self.distribution(predictor, parameters).log_prob(response["y"])

    def simulate(
        self, key: Array, predictor: Array, parameters: Tree, response: Response
    ) -> Response:
        """A new response for these rows. Any columns but y are as given."""
        return response | {"y": self.distribution(predictor, parameters).sample(key)}

    @abstractmethod
    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        """The mean of y on a last axis of one, or the probability of each class."""

    def targets(self, response: Response, num_outputs: int) -> np.ndarray:
        """What `expectation` is the mean of, as observed."""
        return np.asarray(response["y"])[:, None]

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Arrays) -> np.ndarray:
        """P(Y ≤ y), if y has an order. By SciPy, whose incomplete beta is much faster."""
        raise NotImplementedError

    @abstractmethod
    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        """The expected diagonal of −∂² log p(y) / ∂predictor²."""

    def information(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        """`curvature`, for rows whose response has a say in it."""
        return self.curvature(predictor, parameters)

    def bounds(self, response: Response) -> Bounds | None:
        """None if every row bounds its predictor on both sides."""
        return None

    @abstractmethod
    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        """−E log p(y | predictor) for y drawn at `reference`, up to a constant, by row."""

    @abstractmethod
    def noise_sd(self, parameters: Tree) -> ArrayLike:
        """How far one row's predictor can move before that row notices."""

    def carried(self, draws: Arrays) -> Self:
        """The same law, with a prior on its learned parameters that stands for these draws."""
        return self

    # Data augmentation, for gibbs.

    @property
    def augmentable(self) -> bool:
        return type(self).augment is not Law.augment

    @property
    def has_family(self) -> bool:
        """False also if it inherits one, but has an `augment` of its own."""
        return type(self).family.__module__ == type(self).augment.__module__

    def augment(
        self, key: Array, predictor: Array, parameters: Tree, rows: Rows, output: Array
    ) -> Augmented:
        """Draw latent variables, given which the likelihood of one output is Gaussian."""
        raise NotImplementedError

    def family(self, parameters: Tree) -> Family:
        """The same, for the kernel that draws those variables itself."""
        raise NotImplementedError

    def family_law(self) -> "Law | None":
        """If `family_rows` are drawn anew in each step: a law with the family's parameter alone.

        Its other parameters are then updated outside that kernel.
        """
        return None

    def family_rows(self, key: Array, predictor: Array, parameters: Tree, rows: Rows) -> FamilyRows:
        """The rows as that family has them. The predictor includes their offset."""
        return FamilyRows(rows.response["y"], rows.weights, rows.offsets)

    def imputed(self, response: Response) -> Any:
        """The rows that `family_rows` completes by a draw, which is exact at a weight of one."""
        return False

    def slow_augmentation(self, rows: Rows, has_free_moves: bool) -> str | None:
        """The kind of data that these are, if latent variables make a chain on them slow.

        The Numba kernel also `has_free_moves`, which do without those variables.
        """
        return None

    # Rough values, which change how fast a method runs and never what it targets.

    def count_rows_to_match(self, rows: Rows) -> int:
        """The rows that a predictor must match to leave no noise. As many columns could do so."""
        return int(np.count_nonzero(rows.weights))

    def residuals(self, predictor: Array, response: Response) -> Array:
        """Their sd is what `guess_parameters` takes."""
        return response["y"] - predictor[:, 0]

    def guess_parameters(self, residual_sd: Array) -> Tree:
        return {}

    def noise_share(self, size: Array) -> ArrayLike:
        """The most of a variance of size² that can be noise, as far as is known in advance."""
        return 1.0

    def predictor_size(self, response: Response, weights: Any = None, margin: float = 0.0) -> Any:
        """How large a predictor y calls for. A size that follows y is raised by `margin`."""
        return 1.0

    def strata(self, response: Response) -> np.ndarray | None:
        """Codes that cross-validation should share out evenly among its folds."""
        return None

    def null_bias(self, rows: Rows, num_outputs: int) -> np.ndarray | None:
        """The predictor that knows no inputs, toward which a tempered fit is drawn back.

        None if overconfidence cannot be mended in that way.
        """
        return None
