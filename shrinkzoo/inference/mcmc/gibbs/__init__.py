"""Gibbs sampling for linear models, which are Gaussian given their scales."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method, Observer, Posterior
from shrinkzoo.inference.engine.initialization import rough_sites
from shrinkzoo.inference.engine.reparameterization import separable_discount
from shrinkzoo.inference.engine.sites import site_shapes
from shrinkzoo.inference.gaussian.linalg import design, require_linear, summarize
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.diagnostics import too_divergent
from shrinkzoo.inference.mcmc.gibbs.direct import Leads
from shrinkzoo.inference.mcmc.gibbs.hierarchy import Hierarchy
from shrinkzoo.inference.mcmc.gibbs.kernel import GibbsInputs, GibbsKernel
from shrinkzoo.inference.mcmc.indicators import find_neighbours
from shrinkzoo.inference.mcmc.modes.survey import find_landmarks, has_modes, search_for
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.mcmc.runner import JaxRunner
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import Prior

MAX_WORK = 4e12  # multiplications of a chain, after which it does not ask for more draws
_FIRST_CAPACITY = 16


class _Overflow(Exception):
    """More weights were included than a sparse kernel has room for."""


@dataclass(frozen=True, kw_only=True)
class Gibbs(Sampler):
    """A collapsed Gibbs sampler: the fast reference posterior for linear models.

    Latent variables make the likelihood Gaussian, with precisions Ω and a response z. The scales
    D = diag(α²τ²) are updated with θ integrated out, from z ~ N(0, Ω⁻¹ + XDXᵀ). Then
    θ ~ N(ΣXᵀΩz, Σ), where Σ⁻¹ = XᵀΩX + D⁻¹.

    Args:
        chains: how many to run.
        warmup: the sweeps of each chain that tune its steps, and are discarded.
        draws: per chain. By default 1,000, extended until R-hat and the ESS are good, up to 32,000.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe", method=Gibbs())
        >>> fit.diagnostics.trusted
        True

    References:
        Polson, Scott & Windle (2013), Bayesian inference for logistic models using Pólya-Gamma
        latent variables.
        Bhattacharya, Chakraborty & Mallick (2016), Fast sampling with Gaussian scale mixture priors
        in high-dimensional regression.
    """

    limits = "Under spike-and-slab and r2d2, no group of predictors may share a scale."
    max_draws = 32_000
    growth = 1.25
    precedence = 2
    warmup: int = 300

    def validate(self, target: Target) -> None:
        require_linear(self.name, target)
        if not target.likelihood.augmentable:
            raise InputError(
                f"gibbs cannot serve the {target.likelihood.name} likelihood, which has no exact "
                "Gaussian form. Use nuts, or the negative-binomial likelihood."
            )
        if target.shrunk_shapes and not target.prior.proper:
            other = "nuts" if target.prior.flat else "vadam"
            raise InputError(f"gibbs needs a proper prior, not {target.prior.name}. Use {other}.")
        if target.layout.groups and (target.prior.point_mass or target.prior.tied):
            raise InputError(
                f"gibbs cannot give a group of columns one scale under {target.prior.name}. Use "
                "nuts, or per='weight'."
            )
        if not _has_scalar_sites(target):
            raise InputError(
                f"gibbs needs the local_scale of {target.prior.name} to declare all its local "
                "sites, each as one number. Use nuts."
            )
        if target.shrunk_shapes and target.prior.tied and not Hierarchy(target).is_exchangeable():
            raise InputError(
                f"gibbs trades scales between columns, but {target.prior.name} does not treat "
                "all columns alike. Use nuts."
            )

    def prepare(
        self, target: Target, key: Array, search: Search | None = None
    ) -> tuple[GibbsKernel, GibbsInputs]:
        weights = np.asarray(target.rows.weights)
        start = rough_sites(target)
        landmarks = find_landmarks(target, search or search_for(target))
        inputs = GibbsInputs(target, weights.sum(), start, self.warmup, landmarks)
        count = len(target.layout.shrunk)
        if target.likelihood.gaussian:
            inputs = inputs._replace(rows=summarize(target))
        else:
            columns = cast(Any, design(target))
            noise = np.asarray(target.likelihood.noise_sd(start))
            curvature = separable_discount(target) * (columns**2 @ weights) / noise**2
            wide = len(weights) < 2 * count and not target.layout.groups
            leads = Leads.of(target, columns[:count]) if wide else None
            inputs = inputs._replace(columns=columns, curvature=curvature, leads=leads)
        if target.point_masses and target.point_masses["weight"][1] < target.layout.num_outputs:
            inputs = inputs._replace(neighbours=find_neighbours(target))
        capacity = _FIRST_CAPACITY if _can_be_sparse(inputs) else None
        return _kernel(target, capacity), jax.device_put(inputs)

    def draw(
        self, target: Target, key: Array, observer: Observer, search: Search | None
    ) -> Posterior:
        kernel, inputs = self.prepare(target, key, search)
        may_be_sparse = _can_be_sparse(inputs)

        def sample(kernel: GibbsKernel) -> Posterior:
            runner = JaxRunner(kernel, inputs, key, self.chains)
            return self.sample(runner, target, observer, may_be_sparse, has_modes(inputs.landmarks))

        while True:
            with suppress(_Overflow):
                posterior = sample(kernel)
                break
            kernel = _kernel(target, 4 * (kernel.capacity or 0))
        checks = posterior.run.checks
        if (
            may_be_sparse
            and not kernel.capacity
            and too_divergent(checks.divergences, checks.draws)
        ):
            # The sparse sweep is slower with so many columns, but can judge a very wide slab.
            room = min(target.layout.num_inputs + 1, 4 * len(target.rows))
            with suppress(_Overflow):
                return sample(GibbsKernel(room))
        return posterior

    def under_gaussian_prior(self) -> Method:
        return Nuts(chains=self.chains, warmup=self.warmup, draws=self.draws)

    def memory(self, target: Target) -> float:
        rows = len(target.rows)
        columns = target.layout.num_inputs + 1
        once = target.likelihood.gaussian and rows >= columns
        chain = 8 * min(rows, columns) ** 2 + (0 if once else 2 * rows * columns) + 100 * columns
        return super().memory(target) + 8 * self.chains * chain

    def inspect(self, statistics: Arrays) -> None:
        if statistics.pop("overflow", np.array(False)).any():
            raise _Overflow

    def divergence_remedies(self) -> list[str]:
        return [
            "the predictors fit the outcome so closely that rounding spoils the sums. Look for one "
            "that leaks the outcome",
            "use nuts",
        ]

    def spent(self, statistics: Arrays, target: Target) -> np.ndarray:
        return np.array(statistics["diverging"].shape[1] * sweep_cost(target) / MAX_WORK)


def sweep_cost(target: Target) -> float:
    """Roughly, in multiplications."""
    rows = len(target.rows)
    columns = target.layout.num_inputs + 1
    side = min(rows, columns)
    latent = 0 if target.likelihood.gaussian else rows * (side * columns + 20_000)
    return target.layout.num_outputs * (columns * (6 * side**2 + 20_000) + latent)


def _can_be_sparse(inputs: GibbsInputs) -> bool:
    target = inputs.target
    return bool(target.point_masses) and not target.prior.tied and inputs.neighbours is None


def _kernel(target: Target, capacity: int | None) -> GibbsKernel:
    side = min(len(target.rows), target.layout.num_inputs)
    return GibbsKernel(capacity if capacity and 3 * capacity <= side else None)


def _has_scalar_sites(target: Target) -> bool:
    shapes = {x: shape for x, shape in site_shapes(target).items() if x.startswith("weight.")}
    wanted = list(target.scale_shapes.values())
    untied = not target.prior.tied or type(target.prior).local_scale is not Prior.local_scale
    return untied and all(shape in wanted for shape in shapes.values())
