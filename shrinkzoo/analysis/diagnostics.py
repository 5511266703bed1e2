"""Whether a fit can be trusted: its method's own checks, and what holds under any method."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.display import card
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.models.likelihoods.base import Predict
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows

NO_SIGNAL = (
    "This fit predicts the same for every row: all its signal has been pruned away, or the data "
    "have none. Prune less; for a network, raise likelihood_weight."
)
TRUST_IS_COMPUTATION = (
    "Trust is about the computation alone. Whether the model fits the data is for the model "
    "checks to say."
)
SEE_CHECK = "Trust is about the computation alone. check() says whether the model fits the data."
_PRUNED = (
    "This fit is pruned, so its credible intervals leave out the uncertainty about which weights "
    "to keep. Take intervals from the fit before pruning."
)
_SIGNAL_ROWS = 500
_FAR_ABOVE = 4  # predictors per row
_FEW_EFFECTS = 3
_MANY_EFFECTS = 100
_WIDE_RANGE = 20  # the ratio of the ends of a credible interval


@dataclass(frozen=True)
class Diagnostics:
    """A fit's checks of its computation. `Fit.check` says whether its model fits the data.

    Figures that do not apply to its method are None.

    Attributes:
        converged: whether the algorithm finished its job.
        trusted: whether it converged on a sound posterior, with `k_hat` under 0.7 or `discrepancy`
            at most 0.1 if it has one.
        problems: plain sentences, each with a remedy.
        steps: per chain with warm-up, or of the optimizer.
        draws: over all Markov chains or members of a mixture, before any thinning.
        seconds: that the fit took.
        device: "cpu" or "gpu".
        r_hat: the worst over the coefficients, the noise and the prior's global scales.
        ess: likewise, the least bulk effective sample size; under ep, that of its weights.
        divergences: after warm-up.
        chains: how many there were.
        chain_method: "threads" or "vectorized".
        k_hat: the Pareto shape of the importance ratios of a variational approximation.
        ess_tail: as `ess`, for the 5% and 95% quantiles.
        discrepancy: under ep, the share of the coefficients whose mean or sd is in doubt.
    """

    converged: bool
    trusted: bool
    problems: tuple[str, ...]
    steps: int
    draws: int
    seconds: float
    device: str
    r_hat: float | None = None
    ess: float | None = None
    divergences: int | None = None
    chains: int | None = None
    chain_method: str | None = None
    k_hat: float | None = None
    ess_tail: float | None = None
    discrepancy: float | None = None

    def _repr_html_(self) -> str:
        shown = (
            *("r_hat", "ess", "ess_tail", "divergences", "k_hat", "discrepancy"),
            *("chains", "draws", "seconds"),
        )
        figures = {name: getattr(self, name) for name in shown if getattr(self, name) is not None}
        table = pd.DataFrame([figures], index=[self.device])
        title = f"The computation is {describe_trust(self)}"
        return card(title, table, [*self.problems, SEE_CHECK])


def diagnose(result: FitResult) -> Diagnostics:
    provenance = result.provenance
    problems = [] if has_signal(result) else [NO_SIGNAL]
    if provenance.pruning:
        problems.append(_PRUNED)
    problems += [*result.setup.caveats, *result.run.checks.problems, *_open_sparsity(result)]
    checks = replace(result.run.checks, problems=(*problems, *_tempering(result.setup)))
    return Diagnostics(
        **asdict(checks),
        trusted=not problems,
        seconds=provenance.seconds,
        device=provenance.device,
    )


def describe_trust(diagnostics: Diagnostics) -> str:
    if diagnostics.trusted:
        return "trusted"
    return "not trusted" if diagnostics.converged else "not converged"


@once_per_result
def has_signal(result: FitResult) -> bool:
    """Taken for granted where credible intervals can speak for themselves."""
    if result.has_coefficient_posterior:
        return True
    rows = result.rows.thinned(_SIGNAL_ROWS)
    expected = Predictive.of(result).over(Mixture.mean, replace(rows, offset=None))
    return result.setup.likelihood.shows_signal(expected, rows)


def misfit_notices(result: FitResult) -> list[str]:
    """Of any way in which the training rows contradict the likelihood, or cannot test the prior."""

    def predict(function: Callable[[Mixture], Any], rows: Rows) -> Any:
        return Predictive.of(result).thinned(100).over(function, rows)

    notices = result.setup.likelihood.misfit_notices(predict, result.rows)
    return notices + _unresolved_signal(result, predict)


def _unresolved_signal(result: FitResult, predict: Predict) -> list[str]:
    """With far more predictors than rows, many small effects look just like noise."""
    num_rows = np.count_nonzero(result.rows.weights)
    num_shrunk = len(result.setup.layout.shrunk)
    likelihood = result.setup.likelihood
    is_known = likelihood.options().get("noise") is not None
    if not result.setup.has_coefficients or num_shrunk < _FAR_ABOVE * num_rows or is_known:
        return []
    rows = result.rows.thinned(_SIGNAL_ROWS)
    noise = predict(likelihood.outcome_variance, rows).mean()
    signal = predict(Mixture.means, replace(rows, offset=None)).var(0).mean()
    if noise < signal:
        return []
    return [
        f"With {num_shrunk:,} predictors on {num_rows:,} rows, this fit leaves "
        f"{noise / (noise + signal):.0%} of the variance as noise. The data cannot tell that noise "
        "from signal spread over many small effects. If there are such effects, the noise is "
        "overstated and the coefficients' credible intervals are far too narrow. Only more rows, "
        "or outside knowledge of the noise, can settle it."
    ]


def _open_sparsity(result: FitResult) -> list[str]:
    """The usual reason why chains under spike-and-slab fail, and a quicker way out than draws."""
    is_learned = result.setup.has_coefficients and "prior_inclusion" in result.draws
    if not is_learned or not result.run.sampled or result.run.checks.converged:
        return []
    num_shrunk = len(result.setup.layout.shrunk)
    fewest, most = num_shrunk * np.quantile(result.draws["prior_inclusion"], [0.05, 0.95])
    if most < max(_MANY_EFFECTS, _WIDE_RANGE * fewest):
        return []
    return [
        f"The data cannot tell a few large effects from many tiny ones: there may be {fewest:,.0f} "
        f"to {most:,.0f}, and the chains cross that range slowly. If you expect a few, fix the "
        f"prior's inclusion, as in spike-and-slab(inclusion={_FEW_EFFECTS / num_shrunk:.1g})."
    ]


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
