"""Whether a fit can be trusted, and what to do if not."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import genpareto

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.setup import Provenance, Setup
from shrinkzoo.inference.base import Arrays
from shrinkzoo.inference.engine.mixing import MAX_DIVERGENT_SHARE, MAX_R_HAT, MIN_ESS, Mixing

if TYPE_CHECKING:
    from shrinkzoo.workflow.fit import Fit

MAX_K_HAT = 0.7
NO_SIGNAL = (
    "This fit predicts the same for every row: all its signal has been pruned away, or the data "
    "have none. Prune less; for a network, raise likelihood_weight or try a prior with "
    "per='unit'."
)

_SHORTER_STEPS = (
    "Raise target_accept toward 1, as in nuts(target_accept=0.999), or use a prior with lighter "
    "tails."
)
_ROUNDING = (
    "The columns fit y so closely that rounding spoils the sums. Look for a column that gives y "
    "away, give the noise, use a prior with lighter tails, or use nuts."
)


@dataclass(frozen=True)
class Diagnostics:
    """A fit's own checks. Figures that do not apply to its method are None."""

    converged: bool  # the algorithm finished its job
    trusted: bool  # converged on a sound posterior and, for an approximation, k_hat is under 0.7
    problems: tuple[str, ...]  # plain sentences, each with a remedy
    steps: int  # per chain with warm-up, or of the optimizer
    draws: int  # over all chains, before any thinning
    seconds: float
    device: str
    r_hat: float | None = None  # the worst over coefficients, noise and global scales
    ess: float | None = None  # likewise; bulk
    divergences: int | None = None
    chains: int | None = None
    chain_method: str | None = None  # "threads" or "vectorized"
    k_hat: float | None = None

    def _state(self) -> str:
        return "trusted" if self.trusted else "not trusted" if self.converged else "not converged"


def diagnose_sampler(
    setup: Setup, source: Provenance, statistics: Arrays, names: list[str], mixing: Mixing
) -> Diagnostics:
    diverging, stuck = statistics["diverging"], np.isnan(mixing.r_hat).all()
    run, transitions = source.run, diverging.size * source.run.thin
    r_hat = np.inf if stuck else float(np.nanmax(mixing.r_hat))
    ess = 0.0 if stuck else float(np.nanmin(mixing.ess))
    method = source.method.partition("(")[0]
    longer = f"Run longer with {method}(draws={max(2000, 4 * diverging.shape[1] * run.thin)})"
    problems = []
    if r_hat > MAX_R_HAT:
        where = "" if stuck else f" for {names[np.nanargmax(mixing.r_hat)]}"
        problems.append(
            f"The chains disagree: R-hat is {r_hat:.3f}{where}, above {MAX_R_HAT}. {longer}, or "
            "use a prior with lighter tails such as regularized-horseshoe."
        )
    if ess < MIN_ESS and not stuck:
        where = names[np.nanargmin(mixing.ess)]
        problems.append(
            f"The effective sample size of {where} is {ess:.0f}, under {MIN_ESS}. {longer}."
        )
    if run.divergences >= MAX_DIVERGENT_SHARE * transitions:
        problems.append(
            f"{run.divergences:,} of {transitions:,} draws diverged, so part of the posterior "
            f"may be missing. {_SHORTER_STEPS if 'energy' in statistics else _ROUNDING}"
        )
    return Diagnostics(
        converged=not problems,
        trusted=not (problems or setup.caveats),
        problems=(*setup.caveats, *problems, *_tempering(setup)),
        steps=source.run.steps,
        draws=transitions,
        seconds=source.seconds,
        device=source.device,
        r_hat=r_hat,
        ess=ess,
        divergences=run.divergences,
        chains=len(diverging),
        chain_method=source.run.chains,
    )


def diagnose_optimizer(
    setup: Setup, source: Provenance, statistics: Arrays, draws: int
) -> Diagnostics:
    unsettled, problems = source.run.unsettled, []
    k_hat = pareto_k(statistics["log_ratio"].ravel()) if "log_ratio" in statistics else None
    if unsettled:
        problems.append(f"{unsettled} Raise steps or batch_size, or use a sampler.")
    if source.run.point:
        problems.append(
            "A point estimate knows no uncertainty in its weights, so its predictions are "
            "overconfident. Use vadam or nuts for intervals."
        )
    elif source.run.caveat:
        problems.append(source.run.caveat)
    elif setup.streamed:
        problems.append(
            "The rows were streamed, so there is no PSIS k-hat check, and a mean-field posterior "
            "is too narrow for correlated columns. Compare with a sampler on a part of the rows."
        )
    elif k_hat is None and not source.run.exact:
        problems.append(
            "The network is too large for the PSIS k-hat check, and a mean-field posterior of "
            "this size misses much of the true one. Check its calibration on held-out rows."
        )
    elif k_hat is not None and k_hat >= MAX_K_HAT:
        problems.append(
            f"PSIS k-hat is {k_hat:.2f}, above {MAX_K_HAT}: the approximation misses part of the "
            "posterior, and its intervals may be too narrow. Compare it with a sampler before "
            "you rely on it."
        )
    return Diagnostics(
        converged=not unsettled,
        trusted=not (problems or setup.caveats),
        problems=(*setup.caveats, *problems, *_tempering(setup)),
        steps=source.run.steps,
        draws=draws,
        seconds=source.seconds,
        device=source.device,
        k_hat=k_hat,
    )


def overdispersion(fit: "Fit") -> list[str]:
    """A notice if counts vary far more than their likelihood allows, which no other check sees."""
    if fit._setup.likelihood.kind != "counts":
        return []
    rows, predictive = fit._training.spread(5000), fit._predictive.thinned(100)
    inputs, outcome = fit._training.rows[rows], fit._outcome[rows]
    means = predictive.over(prediction.expectation, inputs)[:, 0]
    squares = (outcome - means) ** 2 / predictive.over(prediction.uncertainty, inputs).sum(1)
    shares = fit._training.weights[rows] / fit._training.weights[rows].sum()
    ratio = shares @ squares
    if ratio < max(1.5, 1 + 3 * np.linalg.norm(shares * (squares - ratio))):
        return []
    remedy = "Use negative-binomial, with its dispersion learned."
    if "dispersion" in predictive.parameters:
        remedy = "Look for outliers, or for a column that is left out."
    return [
        f"The counts vary {ratio:.1f} times as much as this likelihood allows, so all intervals "
        f"are too narrow. {remedy}"
    ]


def amend(checks: Diagnostics, source: Provenance, has_signal: bool) -> Diagnostics:
    """Add what pruning has done, whether by the prior or afterwards."""
    problems = [] if has_signal else [NO_SIGNAL]
    if source.pruning:
        problems.append(
            "This fit is pruned, so its intervals leave out the doubt about which weights to keep. "
            "Take intervals from the fit before pruning."
        )
    return replace(
        checks, trusted=checks.trusted and not problems, problems=(*problems, *checks.problems)
    )


def pareto_k(log_ratios: np.ndarray) -> float:
    """The shape of the ratios' upper tail (Vehtari et al. 2024); infinite if they are degenerate.

    SciPy fits the tail, since fitting must work where ArviZ is not installed.
    """
    if not np.isfinite(log_ratios.max()):
        return np.inf
    size = int(min(len(log_ratios) / 5, 3 * np.sqrt(len(log_ratios))))
    tail = np.sort(log_ratios)[-size - 1 :]
    if tail[-1] - tail[0] < 1e-9:
        return 0.0  # the approximation is exact
    if tail[-1] - tail[0] > 200:
        return np.inf
    excess = np.expm1(tail[1:] - tail[0])
    start = np.mean(tail[1:] - tail[0])  # Hill's estimate
    with np.errstate(all="ignore"):
        shape = genpareto.fit(excess / np.median(excess), start, floc=0, scale=1.0)[0]
    return float(shape) if np.isfinite(shape) else np.inf


def _tempering(setup: Setup) -> list[str]:
    if setup.likelihood_weight == 1:
        return []
    calibration = "Its intervals are not calibrated."
    if setup.confidence < 1:
        calibration = f"Inner validation scaled its log odds by {setup.confidence:.2g}."
    return [
        f"The likelihood is tempered with weight {setup.likelihood_weight:g}, so this is not the "
        f"Bayesian posterior. {calibration} Give likelihood_weight=1 for the posterior itself."
    ]
