"""What a prior declares, and what an engine may ask of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions.transforms import IdentityTransform, Transform
from scipy.special import gammaln

from shrinkzoo.choices import Choice, among
from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.matrix import Matrix
from shrinkzoo.models.priors.penalties import Penalty

type Shared = dict[str, Any]
type SdLaw = float | Callable[[np.ndarray], np.ndarray]  # an sd, or the log density of its log

# Keys in a site's `infer`, where a prior with factors stands in a user's own model.
SHRUNK = "shrinkzoo_prior"  # of the weights: that prior
SCALE_OF = "shrinkzoo_weights"  # of its scales: the name of those weights


class Context(NamedTuple):
    """What a global scale may depend on. `Prior.shared` receives one.

    Attributes:
        noise: the noise sd, in the units of the linear predictor; 2 for classes and 1 for counts.
        num_rows: the sum of the observation weights.
        num_scales: how many local scales there are.

    Examples:
        >>> context = Context(noise=1.0, num_rows=100, num_scales=12)
        >>> print(f"{Horseshoe(expected_nonzero=2).scale_guess(context):.2f}")
        0.02
    """

    noise: ArrayLike
    num_rows: ArrayLike
    num_scales: int


class Factors(NamedTuple):
    """The best mean-field factors of a prior's scales, given E[θ²]. `Prior.factors` returns one.

    Attributes:
        sites: the factor q of each NumPyro site.
        precision: ψ = E[1 / (α²τ²)], by weight array.
        penalty: KL(q(scales) ‖ p(scales)) − E log p(θ | scales), without log √2π.

    Examples:
        >>> factors = ARD().factors({"weight": np.array([[0.25]])}, {"weight": Groups()})
        >>> print(f"{factors.precision['weight'].item():.1f}")
        4.0
    """

    sites: dict[str, dist.Distribution]
    precision: Tree
    penalty: Array


def gamma_precision(shape: float, rate: float) -> SdLaw:
    """The law of an sd whose precision is Gamma(shape, rate)."""
    constant = np.log(2) + shape * np.log(rate) - gammaln(shape)
    return lambda log_sd: constant - 2 * shape * log_sd - rate * np.exp(-2 * log_sd)


@dataclass(frozen=True, kw_only=True)
class Prior(Choice):
    """θ | α, τ ~ N(0, α²τ²). A subclass declares α and τ with `numpyro.sample`.

    Its dataclass fields are its options. It overrides `local_scale` for α, `shared` for τ, and
    perhaps `resolve` and `factors`. `GlobalLocalPrior` already has the usual τ.

    Examples:
        >>> from numpyro.handlers import seed
        >>> class UnitInformation(Prior):
        ...     def shared(self, context):
        ...         return {"scale": context.noise}
        >>> beta = seed(UnitInformation().sample, 0)("beta", 10_000, noise=3.0)
        >>> print(f"{beta.std():.0f}")
        3
    """

    proper: ClassVar[bool] = True
    flat: ClassVar[bool] = False  # if so, it has no scales
    point_mass: ClassVar[bool] = False  # if so, `shared` gives the "inclusion" probability
    heavy_tailed: ClassVar[bool] = True  # whether regularized-horseshoe has lighter tails

    @property
    def vague(self) -> bool:
        """Whether its tails are too heavy to hold a weight that the data do not bound."""
        return not self.proper

    @property
    def tied(self) -> bool:
        """Whether the local scales depend on one another, given what they share."""
        return type(self).local_scales is not Prior.local_scales

    @property
    def has_local_scales(self) -> bool:
        """False if α is plainly 1."""
        return self.tied or type(self).local_scale is not Prior.local_scale

    def sample(
        self, name: str, shape: int | Shape, *, noise: ArrayLike = 1.0, num_rows: ArrayLike = 1
    ) -> Array:
        """Declare coefficients under this prior in a NumPyro model, outside any plate.

        Args:
            name: of the site. The prior's own sites are named like "name.scale".
            shape: of the array of coefficients.
            noise: the noise sd, with which the horseshoes and r2d2 scale.
            num_rows: the sample size, with which the horseshoes scale.

        Examples:
            >>> from numpyro.handlers import seed, trace
            >>> sites = trace(seed(Horseshoe().sample, 0)).get_trace("beta", 10_000)
            >>> sites["beta"]["value"].shape, sites["beta.scale"]["value"].shape
            ((10000,), ())
        """
        if self.flat:
            raise InputError("The flat prior has no sites. Use NumPyro's ImproperUniform.")
        sizes = shape if isinstance(shape, tuple | list) else [shape]
        matrix = Matrix(tuple(whole("Each size in shape", size) for size in sizes))
        num_scales = prod(self.scale_shape(matrix.rows_and_columns))
        prior = self.resolve(num_scales)
        scale = _sample_sds(prior, name, matrix, Context(noise, num_rows, num_scales))
        if has_factors(prior):  # those are for the weights themselves
            return numpyro.sample(name, dist.Normal(0.0, scale).to_event(), infer={SHRUNK: prior})
        standard = numpyro.sample(f"{name}.standard", dist.Normal().expand(matrix.shape).to_event())
        return numpyro.deterministic(name, scale * standard)

    def resolve(self, num_scales: int) -> Self:
        """This prior with its defaults filled in."""
        return self

    def shared(self, context: Context) -> Shared:
        """Draw what all weights share. The entry "scale" is τ, which is 1 if left out."""
        return {}

    def kept_as(self, site: str) -> tuple[str, Transform]:
        """The entry of `shared` that holds one of its sites, and what takes the site there."""
        return site, IdentityTransform()

    def local_scale(self, shared: Shared) -> ArrayLike:
        """Draw α. This runs inside plates, so declare it as for one weight."""
        return 1.0

    def local_scales(self, shapes: Mapping[str, Shape], shared: Shared) -> Tree:
        """Draw α for every weight array.

        Override this only to tie the scales together. `local_scale` should then have the same
        sites, and come close without the tie.
        """
        scales = {}
        for name, shape in shapes.items():
            with (
                numpyro.handlers.scope(prefix=name, divider="."),
                numpyro.plate_stack("axis", self.scale_shape(shape)),
            ):
                scales[name] = jnp.broadcast_to(self.local_scale(shared), self.scale_shape(shape))
        return scales

    def scale_shape(self, shape: Shape) -> Shape:
        """The shape of α for weights of shape (inputs, outputs)."""
        return shape

    def factors(self, second_moments: Tree, groups: Mapping[str, Groups]) -> Factors | None:
        """Closed-form variational factors, if any. Without them an engine fits its own."""
        return None

    def penalty(self) -> Penalty | None:
        """What `map` adds to its loss. None if the density is unbounded at zero, or unknown."""
        return None

    def common_sd(self) -> SdLaw | None:
        """The law of α·τ, if all weights share that one number. The evidence needs it."""
        return None


def is_per_unit(prior: Prior | None) -> bool:
    """Whether all weights that leave an input or a unit share a scale."""
    return getattr(prior, "per", None) == "unit"


def has_factors(prior: Prior) -> bool:
    return prior.factors({"": jnp.ones((1, 1))}, {"": Groups()}) is not None


def _sample_sds(prior: Prior, name: str, matrix: Matrix, context: Context) -> Array:
    """α·τ for the weights `name` in a user's model, with all sites named after those."""
    mark = {SCALE_OF: name} if has_factors(prior) else {}
    with numpyro.handlers.infer_config(config_fn=lambda _: mark):
        with numpyro.handlers.scope(prefix=name, divider="."):
            shared = prior.shared(context)
        try:
            local = prior.local_scales({name: matrix.rows_and_columns}, shared)[name]
        except AssertionError as error:  # NumPyro's, when two plates ask for one axis
            raise InputError(
                f"Declare {name!r} outside any plate, with all its axes in shape."
            ) from error
    if prior.point_mass:
        inclusion = jnp.full(prior.scale_shape(matrix.rows_and_columns), shared["inclusion"])
        local *= numpyro.sample(f"{name}.included", dist.Bernoulli(inclusion).to_event())
    return matrix.back(local * shared.get("scale", 1.0))


@dataclass(frozen=True, kw_only=True)
class LocalPrior(Prior):
    """A prior with a scale per weight, or per unit: one for all weights that leave an input.

    The indicators of one categorical column are one unit.
    """

    per: str = "weight"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(among, "per", known=("weight", "unit"))

    def scale_shape(self, shape: Shape) -> Shape:
        return shape if self.per == "weight" else (*shape[:-1], 1)


@dataclass(frozen=True, kw_only=True)
class GlobalPrior(Prior):
    """A prior whose τ is fixed at `scale`, or else is HalfCauchy(`global_scale`)."""

    scale: float | None = None
    global_scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "scale", "global_scale")
        if self.scale is not None and self.global_scale is not None:
            raise InputError(
                f"{self.name} takes scale (fixed) or global_scale (learned), not both."
            )

    def resolve(self, num_scales: int) -> Self:
        return self if self.scale or self.global_scale else replace(self, global_scale=1.0)

    def shared(self, context: Context) -> Shared:
        if self.scale is not None:
            return {"scale": self.scale}
        return {"scale": numpyro.sample("scale", dist.HalfCauchy(self.scale_guess(context)))}

    def scale_guess(self, context: Context) -> ArrayLike:
        """The prior median of a learned τ."""
        return self.global_scale or 1.0


@dataclass(frozen=True, kw_only=True)
class GlobalLocalPrior(LocalPrior, GlobalPrior):
    """The usual base for a prior of your own, which then needs only `local_scale`.

    Args:
        scale: fixes the global scale τ.
        global_scale: otherwise τ ~ HalfCauchy(global_scale). The default is 1.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> import numpyro
        >>> class HalfNormalScales(GlobalLocalPrior):
        ...     def local_scale(self, shared):
        ...         return numpyro.sample("local_scale", numpyro.distributions.HalfNormal())
        >>> beta = numpyro.handlers.seed(HalfNormalScales(scale=2).sample, 0)("beta", 10_000)
        >>> print(f"{beta.std():.0f}")
        2
    """
