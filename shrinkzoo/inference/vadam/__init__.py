"""VADAM (Khan et al. 2018) with the ARD step of Kulička (2022, Algorithm 1), for every prior.

A guide, a loss and an optimizer that work only together, inside NumPyro's stock `SVI`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from numpyro import handlers
from numpyro.infer import SVI

from shrinkzoo.errors import flag
from shrinkzoo.inference.minibatch import Batches
from shrinkzoo.inference.pilot import Pilot
from shrinkzoo.inference.stopping import window_ends
from shrinkzoo.inference.vadam.guide import guide
from shrinkzoo.inference.vadam.loss import VadamLoss
from shrinkzoo.inference.vadam.optimizer import Settings, vadam
from shrinkzoo.inference.variational import Approximation, Variational, decaying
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

    @property
    def default_rate(self) -> float:
        return 0.2 if self.corrected else 0.01

    def approximation(self, target: Target, pilot: Pilot, batches: Batches) -> Approximation:
        first_window = window_ends(self.steps, batches)[0]
        if self.corrected:
            # Steps are measured in posterior sds, so one learning rate serves data in any units.
            units, share, refine_from = pilot.sds, 1 / batches.count, first_window // 4
        else:
            units, share, refine_from = None, 1 / batches.num_rows, 2**31 - 1
        rates = self.schedule(target, batches), decaying(0.05, target, batches)
        settings = Settings(*rates, units, first_window // 10, refine_from)
        loss = VadamLoss(share, self.num_samples(target, batches))
        return _MeanField(SVI(joint, partial(guide, pilot), vadam(settings), loss))


@dataclass
class _MeanField(Approximation):
    svi: SVI

    def model(self, target: Target) -> Draw:
        return joint(target)

    def guide(self, target: Target, params: Any) -> None:
        handlers.substitute(self.svi.guide, params)(target)
