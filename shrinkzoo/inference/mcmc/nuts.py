"""NUTS, the ground truth."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.inference.base import Observer, Posterior
from shrinkzoo.inference.engine.initialization import fit_pilot
from shrinkzoo.inference.engine.reparameterization import pilot_for_whitening
from shrinkzoo.inference.mcmc.diagnostics import too_divergent
from shrinkzoo.inference.mcmc.indicators import find_neighbours
from shrinkzoo.inference.mcmc.nuts_kernel import Inputs, NutsKernel
from shrinkzoo.inference.mcmc.runner import JaxRunner
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target

MAX_GRADIENTS = 1_000_000
TARGET_ACCEPTS = (0.9, 0.99)
_MAX_DENSE_WEIGHTS = 30
_MAX_NETWORK_WEIGHTS = 5000


@dataclass(frozen=True, kw_only=True)
class Nuts(Sampler):
    """NumPyro's No-U-Turn sampler, with Gibbs steps for a point mass. The ground truth.

    Left out, `draws` doubles up to 8,000, or until a chain has spent a million gradients.
    Left out, `target_accept` is 0.9, and the run starts again at 0.99 if 1% of the draws diverge.
    """

    max_draws = 8000
    growth = 2.0
    precedence = 1
    divergence_remedy = (
        "Raise target_accept toward 1, as in nuts(target_accept=0.999), or use a prior with "
        "lighter tails."
    )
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

    def prepare(self, target: Target, key: Array) -> tuple[NutsKernel, Inputs]:
        few = target.num_weights <= _MAX_DENSE_WEIGHTS
        kernel = NutsKernel(self.warmup, self.max_tree_depth, few and self.warmup >= 500)
        swept = target.point_masses and target.model.terms and not target.layout.groups
        neighbours = find_neighbours(target) if swept else None
        target_accept = self.target_accept or TARGET_ACCEPTS[0]
        pilot = pilot_for_whitening(target, fit_pilot(target, key))
        return kernel, Inputs(target, pilot, target_accept, neighbours)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, key = jax.random.split(key)
        kernel, inputs = self.prepare(target, pilot_key)
        may_retry = not (self.target_accept or self.draws)
        runner = JaxRunner(kernel, inputs, key, self.chains)
        posterior = self.sample(runner, target, observer, has_fallback=may_retry)
        checks = posterior.run.checks
        if not (may_retry and too_divergent(checks.divergences, checks.draws)):
            return posterior
        careful = inputs._replace(target_accept=TARGET_ACCEPTS[1])
        return self.sample(JaxRunner(kernel, careful, key, self.chains), target, observer)

    def spent(self, statistics: Arrays, target: Target) -> np.ndarray:
        return statistics["n_steps"].sum(1) / MAX_GRADIENTS

    def inspect(self, statistics: Arrays) -> None:
        if not np.isfinite(statistics["energy"]).all():
            raise InputError(
                "The posterior density is not finite where NUTS is sampling. Check the prior's and "
                "the likelihood's options for extreme values, and leave standardizing on."
            )
