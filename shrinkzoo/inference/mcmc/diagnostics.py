"""How far Markov chains can be trusted."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.inference.base import Checks
from shrinkzoo.inference.engine.mixing import MAX_R_HAT, MIN_ESS, Mixing

MAX_DIVERGENT_SHARE = 0.01


class Tally(NamedTuple):
    """What the chains have done."""

    chains: int
    steps: int  # of each, with warm-up
    draws: int  # of each after warm-up, with those that were thinned away
    divergences: int  # among all of those
    placement: str  # "threads" or "vectorized"


class Remedies(NamedTuple):
    """None names what is already in use."""

    method: str  # its name
    disagreement: str  # besides a longer run; perhaps empty
    divergence: str


def too_divergent(divergences: int | None, draws: int) -> bool:
    return (divergences or 0) >= MAX_DIVERGENT_SHARE * draws


def diagnose_chains(remedies: Remedies, tally: Tally, names: list[str], mixing: Mixing) -> Checks:
    """`mixing` is of the quantities with these `names`."""
    stuck = np.isnan(mixing.r_hat).all()
    r_hat = np.inf if stuck else float(np.nanmax(mixing.r_hat))
    ess = 0.0 if stuck else float(np.nanmin(mixing.ess))
    ess_tail = None if np.isnan(mixing.ess_tail).all() else float(np.nanmin(mixing.ess_tail))
    draws = tally.chains * tally.draws
    longer = f"Run longer with {remedies.method}(draws={max(2000, 4 * tally.draws)})"
    problems = []
    if r_hat > MAX_R_HAT:
        where = "" if stuck else f" for {names[np.nanargmax(mixing.r_hat)]}"
        problems.append(
            f"The chains disagree: R-hat is {r_hat:.3f}{where}, above {MAX_R_HAT}. {longer}"
            + (f", or {remedies.disagreement}." if remedies.disagreement else ".")
        )
    if ess < MIN_ESS and not stuck:
        where = names[np.nanargmin(mixing.ess)]
        problems.append(
            f"The effective sample size of {where} is {ess:.0f}, under {MIN_ESS}. {longer}."
        )
    elif ess_tail is not None and ess_tail < MIN_ESS:
        where = names[np.nanargmin(mixing.ess_tail)]
        problems.append(
            f"The tail effective sample size of {where} is {ess_tail:.0f}, under {MIN_ESS}, so the "
            f"ends of its credible interval are uncertain. {longer}."
        )
    if too_divergent(tally.divergences, draws):
        problems.append(
            f"{tally.divergences:,} of {draws:,} draws diverged, so part of the posterior may be "
            f"missing. {remedies.divergence}"
        )
    return Checks(
        converged=not problems,
        problems=tuple(problems),
        steps=tally.steps,
        draws=draws,
        r_hat=r_hat,
        ess=ess,
        divergences=tally.divergences,
        chains=tally.chains,
        chain_method=tally.placement,
        ess_tail=ess_tail,
    )
