"""How far an optimizer's answer can be trusted."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.inference.base import Checks, Posterior, Run
from shrinkzoo.inference.engine.loop import stack_trees
from shrinkzoo.models.joint import Draw

MAX_K_HAT = 0.7
POINT_CAVEAT = (
    "A point estimate has no posterior uncertainty, so its predictions are overconfident. Use "
    "vadam or nuts for credible intervals."
)
_STREAMED = (
    "The rows were streamed, so there is no PSIS k-hat check, and a mean-field posterior is too "
    "narrow for correlated predictors. Compare with a sampler on a part of the rows."
)
_TOO_LARGE = (
    "The network or its data are too large for the PSIS k-hat check, and a network's mean-field "
    "posterior misses much of the true one. Check its calibration on held-out rows."
)


class Trajectory(NamedTuple):
    """How the loss went."""

    steps: int
    loss: list[tuple[int, float]]  # step, mean loss
    unsettled: str | None  # why it cannot be said to have converged
    remedy: str = "Raise steps or batch_size, or use a sampler."

    def checks(self, draws: int, caveat: str | None, k_hat: float | None = None) -> Checks:
        """`caveat` says why the answer cannot be trusted even if it has settled."""
        problems = []
        if self.unsettled:
            problems.append(f"{self.unsettled} {self.remedy}")
        if caveat:
            problems.append(caveat)
        return Checks(not self.unsettled, tuple(problems), self.steps, draws, k_hat=k_hat)

    def variational_checks(
        self, draws: int, log_ratio: np.ndarray | None, streamed: bool
    ) -> Checks:
        """Given each draw's log p/q, where that could be had."""
        if log_ratio is None:
            return self.checks(draws, _STREAMED if streamed else _TOO_LARGE)
        k_hat = pareto_k(log_ratio.ravel())
        caveat = (
            f"PSIS k-hat is {k_hat:.2f}, above {MAX_K_HAT}: the approximation misses part of the "
            "posterior, and its credible intervals may be too narrow. Compare it with a sampler "
            "before you rely on it."
        )
        return self.checks(draws, caveat if k_hat >= MAX_K_HAT else None, k_hat)

    def posterior(self, draws: Draw, caveat: str, **traits: bool) -> Posterior:
        """For a method with no density to check. `traits` are fields of `Run`."""
        checks = self.checks(_count(draws), caveat)
        return Posterior(draws, {}, Run(checks, loss=self.loss, **traits))

    def variational_posterior(
        self, members: list[tuple[Draw, np.ndarray | None]], streamed: bool = False
    ) -> Posterior:
        """From each member's draws on one leading axis, and their log p/q.

        Members lie in different modes, so a draw's ratio to its own member is that to the mixture.
        """
        draws, log_ratio = stack_trees(members)
        statistics = {} if log_ratio is None else {"log_ratio": log_ratio}
        checks = self.variational_checks(len(members) * _count(draws), log_ratio, streamed)
        several = len(members) > 1
        run = Run(checks, separate=several, mixture=several, loss=self.loss)
        return Posterior(draws, statistics, run)


def _count(draws: Draw) -> int:
    """Of one chain or member."""
    return next(iter(draws.weights.values())).shape[1]


def pareto_k(log_ratios: np.ndarray) -> float:
    """The shape of the ratios' upper tail (Vehtari et al. 2024); infinite if they are degenerate.

    SciPy fits the tail, since fitting must work where ArviZ is not installed.
    """
    from scipy.stats import genpareto

    if not np.isfinite(log_ratios.max()):
        return np.inf
    size = int(min(len(log_ratios) / 5, 3 * np.sqrt(len(log_ratios))))
    tail = np.sort(log_ratios.astype(float))[-size - 1 :]  # a network's would overflow in float32
    if tail[-1] - tail[0] < 1e-9:
        return 0.0  # the approximation is exact
    if tail[-1] - tail[0] > 200 or np.median(tail[1:]) == tail[0]:
        return np.inf
    excess = np.expm1(tail[1:] - tail[0])
    start = np.mean(tail[1:] - tail[0])  # Hill's estimate
    with np.errstate(all="ignore"):
        shape = genpareto.fit(excess / np.median(excess), start, floc=0, scale=1.0)[0]
    return float(shape) if np.isfinite(shape) else np.inf
