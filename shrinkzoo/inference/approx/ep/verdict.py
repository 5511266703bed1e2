"""Whether a run of expectation propagation can be trusted."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.errors import listing
from shrinkzoo.inference.approx.ep.passes import Propagation
from shrinkzoo.inference.approx.ep.pool import ENOUGH, Pool
from shrinkzoo.inference.approx.ep.strata import Strata
from shrinkzoo.inference.base import Checks
from shrinkzoo.models.joint import Target

MAX_DISCREPANCY = 0.1
_SAMPLER = "Use gibbs or nuts."
_SEPARABLE = 2  # rows per coefficient, below which classes can be separated (Cover 1965)
_CHECKED_DRAWS = 32
_FEWEST_PASSES = 20  # before which sites that move may still be far from the posterior
_RUNAWAY = 1e9
_SEPARATED = (
    "With these rows the predictors can separate the classes, and only the prior then bounds its "
    "own scale. ep misses that part of the posterior, so its coefficients are too small and their "
    "credible intervals too narrow. Use gibbs."
)
_OPEN = (
    "The data put no upper bound on the prior's scale or on the noise, so part of the posterior is "
    f"missing. {_SAMPLER}"
)


class Verdict(NamedTuple):
    checks: Checks
    notices: tuple[str, ...]


def may_separate(target: Target) -> bool:
    rows = target.rows.weights.sum()
    return bool(target.likelihood.separable and rows < _SEPARABLE * target.num_weights)


def judge(strata: Strata, pool: Pool, kept: int, inputs: list[str]) -> Verdict:
    state = strata.states[0]
    target = state.target
    passes = max(own.passes for own in strata.states)
    order = [*target.layout.shrunk, *target.layout.unshrunk]
    judged = pool.in_doubt[: len(order)] if order else pool.in_doubt
    discrepancy = float(judged.mean())
    problems = []
    notices = []

    converged = all(own.is_settled for own in strata.states)
    if not converged and passes >= _FEWEST_PASSES and _is_mended(state, pool, discrepancy):
        converged = True
        notices.append("Some sites were still moving, but importance sampling corrects for that.")
    if not converged:
        problems.append(
            f"The sites were still moving after {passes} passes, as they do where collinear "
            f"predictors compete for one effect, or the fit is almost exact. {_SAMPLER}"
        )
    if state.size.variance > 1e-9 and (may_separate(target) or _separates(state, pool)):
        problems.append(_SEPARATED)
    elif strata.is_open:
        problems.append(_OPEN)

    names = listing((repr(inputs[order[x]]) for x in np.flatnonzero(judged[: len(order)])), 5)
    if discrepancy > MAX_DISCREPANCY:
        problems.append(
            f"The discrepancy is {discrepancy:.0%}, above {MAX_DISCREPANCY:.0%}: for that share of "
            f"the coefficients{f' ({names})' if names else ''}, two estimates of the mean or the "
            "sd differ by more than a quarter of an sd, and importance sampling cannot settle it. "
            f"{_SAMPLER}"
        )
    elif names and not pool.is_corrected:
        notices.append(f"ep is unsure of the mean or the sd of {names}. A sampler can settle it.")
    if state.is_costly:
        problems += _remainder(state, pool)
    if target.prior.tied and target.shrunk_shapes:
        notices.append(f"ep treats the local scales of {target.prior.name} as independent.")
    checks = Checks(
        converged, tuple(problems), passes, kept, ess=pool.effective_size, discrepancy=discrepancy
    )
    return Verdict(checks, tuple(notices))


def _is_mended(state: Propagation, pool: Pool, discrepancy: float) -> bool:
    """Weights toward the exact posterior mend any sites. Those of costly rows rest on the sites."""
    is_precise = pool.effective_size >= ENOUGH and discrepancy <= MAX_DISCREPANCY / 2
    return is_precise and not state.is_costly


def _separates(state: Propagation, pool: Pool) -> bool:
    """Whether some draw would fit still better if its predictor ran away."""
    if not state.target.likelihood.separable:
        return False
    coefficients, reals = _some_draws(pool)
    far = state.log_likelihood(_RUNAWAY * coefficients, reals)
    return bool(np.any(far > state.log_likelihood(coefficients, reals)))


def _some_draws(pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    every = len(pool.draws.reals) // _CHECKED_DRAWS
    return pool.draws.coefficients[::every], pool.draws.reals[::every]


def _remainder(state: Propagation, pool: Pool) -> list[str]:
    """Where the weights took the rows' sites for the likelihood, a few draws put that to a test."""
    some = _some_draws(pool)
    remainder = np.std(state.log_likelihood(*some) - state.log_sites(*some))
    if remainder**2 <= 1 + len(state.sites.mean) / 100:
        return []
    return [
        f"The log likelihood departs from its Gaussian summary by {remainder:.2g} over the "
        f"posterior, as it does where a predictor has few events. {_SAMPLER}"
    ]
