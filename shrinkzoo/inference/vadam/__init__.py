"""VADAM (Khan et al. 2018) with the ARD step of Kulička (2022, Algorithm 1), for every prior.

A guide, a loss and an optimizer that work only together, inside NumPyro's stock `SVI`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import SVI

from shrinkzoo.errors import flag
from shrinkzoo.inference.minibatch import Batches
from shrinkzoo.inference.pilot import Pilot
from shrinkzoo.inference.vadam.guide import guide, weight_factors
from shrinkzoo.inference.vadam.loss import VadamLoss
from shrinkzoo.inference.vadam.optimizer import Settings, vadam
from shrinkzoo.inference.variational import FIRST_WINDOW, Approximation, Variational
from shrinkzoo.models.joint import Draw, Target, joint


@dataclass(frozen=True, kw_only=True)
class Vadam(Variational):
    """Adam on perturbed weights, with a mean-field posterior; under ard this is VADAM-ARD.

    `corrected=False` gives the published update, whose sds depend on the batch size.
    """

    corrected: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(flag, "corrected")

    def approximation(self, target: Target, pilot: Pilot, batches: Batches) -> Approximation:
        first_window = self.steps // 4 if self.steps else FIRST_WINDOW
        if self.corrected:
            # Steps are measured in posterior sds, so one learning rate serves data in any units.
            units = jax.tree.map(lambda h, psi: (h + psi) ** -0.5, pilot.curvature, pilot.penalty)
            schedule, share, refine_from = self.schedule(0.2), 1 / batches.count, first_window // 4
        else:
            units = jax.tree.map(jnp.ones_like, pilot.curvature)
            schedule, share, refine_from = self.schedule(0.01), 1 / batches.num_rows, 2**31 - 1
        settings = Settings(schedule, units, first_window // 10, refine_from)
        loss = VadamLoss(share, self.mc_samples)
        return _MeanField(SVI(joint, partial(guide, pilot), vadam(settings), loss))


@dataclass
class _MeanField(Approximation):
    svi: SVI

    def moments(self, params: Any) -> tuple[Array, Array]:
        factors = weight_factors(params).values()
        means = [factor.mean for factor in factors], params["site_loc"]
        sds = (
            [jnp.maximum(factor.scale, jnp.sqrt(factor.variance)) for factor in factors],
            jax.tree.map(jnp.exp, params["site_log_scale"]),
        )
        return ravel_pytree(means)[0], ravel_pytree(sds)[0]

    def model(self, target: Target) -> Draw:
        return joint(target)

    def guide(self, target: Target, params: Any) -> None:
        handlers.substitute(self.svi.guide, params)(target)
