"""Gibbs sampling for linear models, which are Gaussian given their scales."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method, Observer, Posterior
from shrinkzoo.inference.engine.loop import runs_vectorized
from shrinkzoo.inference.engine.sites import site_shapes
from shrinkzoo.inference.gaussian.linalg import require_linear
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.kernel import GibbsInputs, GibbsKernel
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import tabulate
from shrinkzoo.inference.mcmc.modes.survey import find_landmarks, has_modes, search_for
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.mcmc.runner import JaxRunner
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import Prior
from shrinkzoo.runtime.devices import find_device

MAX_WORK = 4e12  # multiplications of a chain, after which it does not ask for more draws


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
        """The kernel in JAX."""
        landmarks = find_landmarks(target, search or search_for(target))
        return GibbsKernel(), GibbsInputs.of(target, self.warmup, landmarks)

    def draw(
        self, target: Target, key: Array, observer: Observer, search: Search | None
    ) -> Posterior:
        hierarchy = None if runs_vectorized(find_device()) else tabulate(target)
        if hierarchy and search:
            from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner

            compiled = NumbaRunner(target, hierarchy, search, key, self.chains, self.warmup)
            return self.sample(compiled, target, observer, has_modes=compiled.has_modes)
        kernel, inputs = self.prepare(target, key, search)
        runner = JaxRunner(kernel, inputs, key, self.chains)
        return self.sample(runner, target, observer, has_modes=has_modes(inputs.landmarks))

    def under_gaussian_prior(self) -> Method:
        return Nuts(chains=self.chains, warmup=self.warmup, draws=self.draws)

    def memory(self, target: Target) -> float:
        rows = len(target.rows)
        columns = target.layout.num_inputs + 1
        once = target.likelihood.gaussian and rows >= columns
        chain = 8 * min(rows, columns) ** 2 + (0 if once else 2 * rows * columns) + 100 * columns
        return super().memory(target) + 8 * self.chains * chain

    def divergence_remedies(self) -> list[str]:
        return [
            "the predictors fit the outcome so closely that rounding spoils the sums. Look for one "
            "that leaks the outcome",
            "use nuts",
        ]

    def spent(self, statistics: Arrays, target: Target) -> np.ndarray:
        return np.array(0.0)


def sweep_cost(target: Target) -> float:
    """Roughly, in multiplications."""
    rows = len(target.rows)
    columns = target.layout.num_inputs + 1
    side = min(rows, columns)
    latent = 0 if target.likelihood.gaussian else rows * (side * columns + 20_000)
    return target.layout.num_outputs * (columns * (6 * side**2 + 20_000) + latent)


def _has_scalar_sites(target: Target) -> bool:
    shapes = {x: shape for x, shape in site_shapes(target).items() if x.startswith("weight.")}
    wanted = list(target.scale_shapes.values())
    untied = not target.prior.tied or type(target.prior).local_scale is not Prior.local_scale
    return untied and all(shape in wanted for shape in shapes.values())
