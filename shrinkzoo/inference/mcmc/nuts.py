"""The No-U-Turn sampler as a method."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.inference.base import Observer, Posterior
from shrinkzoo.inference.engine.initialization import fit_pilot
from shrinkzoo.inference.engine.loop import split_key
from shrinkzoo.inference.engine.reparameterization import pilot_for_whitening
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.diagnostics import too_divergent
from shrinkzoo.inference.mcmc.indicators import find_neighbours
from shrinkzoo.inference.mcmc.modes.survey import find_landmarks, has_modes, search_for
from shrinkzoo.inference.mcmc.nuts_kernel import NutsInputs, NutsKernel
from shrinkzoo.inference.mcmc.runner import JaxRunner
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target

MAX_GRADIENTS = 1_000_000
TARGET_ACCEPTS = (0.9, 0.99)
_MAX_DENSE_WEIGHTS = 30
_MAX_DENSE_ON_RIDGE = 100  # where collinear predictors matter together
_MAX_NETWORK_WEIGHTS = 5000
_USUAL_LEAPFROGS = 60  # in a step under a shrinkage prior


@dataclass(frozen=True, kw_only=True)
class Nuts(Sampler):
    """NumPyro's No-U-Turn sampler, which gives a reference posterior for any model.

    It follows the Hamiltonian H(z, r) = −log p(z | data) + ½ rᵀM⁻¹r until the path turns back. A
    coefficient of prior sd λ is sampled as z = θ·√(h + λ⁻²), where h is the curvature of the log
    likelihood. The indicators of a point mass get Gibbs steps.

    Args:
        chains: how many to run.
        warmup: the steps of each chain that adapt the sampler, and are discarded.
        draws: per chain. By default 1,000, doubled until R-hat and the ESS are good: up to 8,000,
            or until a chain has used a million gradients.
        target_accept: by default 0.9, with a restart at 0.99 if 1% of the transitions diverge.
        max_tree_depth: a path has at most 2 to this power steps.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe", method=Nuts())
        >>> fit.diagnostics.trusted
        True

    References:
        Hoffman & Gelman (2014), The No-U-Turn sampler.
    """

    limits = "A network may have up to 5,000 weights."
    design_copies = 4
    max_draws = 8000
    growth = 2.0
    precedence = 1
    target_accept: float | None = None
    max_tree_depth: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(whole, "max_tree_depth", most=20)
        self.check(positive, "target_accept", below=1)

    def validate(self, target: Target) -> None:
        super().validate(target)
        if not target.model.convex and target.num_weights > _MAX_NETWORK_WEIGHTS:
            raise InputError(
                f"nuts serves networks of up to {_MAX_NETWORK_WEIGHTS:,} weights, but this one has "
                f"{target.num_weights:,}. Use fewer hidden units, or a method such as vadam."
            )

    def prepare(
        self, target: Target, key: Array, search: Search | None = None
    ) -> tuple[NutsKernel, NutsInputs]:
        landmarks = jax.device_put(find_landmarks(target, search or search_for(target)))
        few = target.num_weights <= (
            _MAX_DENSE_ON_RIDGE if has_modes(landmarks) else _MAX_DENSE_WEIGHTS
        )
        kernel = NutsKernel(self.warmup, self.max_tree_depth, few and self.warmup >= 500)
        swept = target.point_masses and target.model.terms and not target.layout.groups
        neighbours = find_neighbours(target) if swept else None
        target_accept = self.target_accept or TARGET_ACCEPTS[0]
        pilot = pilot_for_whitening(target, fit_pilot(target, key))
        return kernel, NutsInputs(target, pilot, target_accept, neighbours, landmarks)

    def draw(
        self, target: Target, key: Array, observer: Observer, search: Search | None
    ) -> Posterior:
        pilot_key, key = split_key(key, 2)
        kernel, inputs = self.prepare(target, pilot_key, search)
        may_retry = not (self.target_accept or self.draws)
        jumps = has_modes(inputs.landmarks)
        runner = JaxRunner(kernel, inputs, key, self.chains)
        posterior = self.sample(runner, target, observer, may_retry, jumps)
        checks = posterior.run.checks
        if not (may_retry and too_divergent(checks.divergences, checks.draws)):
            return posterior
        careful = inputs._replace(target_accept=TARGET_ACCEPTS[1])
        return self.sample(
            JaxRunner(kernel, careful, key, self.chains), target, observer, False, jumps
        )

    def keeps_sparse(self, target: Target) -> bool:
        return not target.point_masses

    def step_seconds(self, target: Target) -> float:
        return _USUAL_LEAPFROGS * (target.rows.inputs.num_stored + 30 * len(target.rows)) / 1e9

    def divergence_remedies(self) -> list[str]:
        higher = 1 - (1 - (self.target_accept or TARGET_ACCEPTS[1])) / 10
        return [f"raise target_accept toward 1, as in nuts(target_accept={higher:.10g})"]

    def spent(self, statistics: Arrays) -> np.ndarray:
        return statistics["n_steps"].sum(1) / MAX_GRADIENTS

    def inspect(self, statistics: Arrays) -> None:
        if not np.isfinite(statistics["energy"]).all():
            raise InputError(
                "The posterior density is not finite where NUTS is sampling. Check the prior's and "
                "the likelihood's options for extreme values, and leave standardizing on."
            )
