"""Expectation propagation for linear predictors. docs/ep.md has the method."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference.approx.ep.draws import Sample
from shrinkzoo.inference.approx.ep.passes import Breakdown, Propagation
from shrinkzoo.inference.approx.ep.pool import MOST_KEPT, ROUND, Pool, most_rounds
from shrinkzoo.inference.approx.ep.scale_law import MOST_LOCAL_SITES, describe_sites
from shrinkzoo.inference.approx.ep.strata import stratify
from shrinkzoo.inference.approx.ep.verdict import judge
from shrinkzoo.inference.base import KEPT_BYTES, Method, Observer, Posterior, Run
from shrinkzoo.inference.gaussian.linalg import require_linear, split
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy
from shrinkzoo.inference.mcmc.modes.check import check_modes
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.priors import Prior
from shrinkzoo.runtime.compiling import QUICK_COMPILE

_FIRST_PASSES = 20  # before it is decided whether the posterior needs strata
_SMALL_SQUARES = 0.01  # the mean square of a column, which is 1 if it is standardized
_MULTIPLICATIONS = 2e10  # in a second of dense linear algebra
_DRAW_SECONDS = 6e-7  # for one coefficient, besides that


@dataclass(frozen=True, kw_only=True)
class Ep(Method):
    """Expectation propagation, with draws that importance sampling corrects and checks.

    Each row and each coefficient's prior has a Gaussian site. A site is set so that the whole
    Gaussian q has the mean and the variance of q ÷ site × the exact factor. Coefficients are then
    drawn in turn, each under its exact prior.

    Args:
        passes: the most that it may take to converge.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe", method=Ep())
        >>> fit.diagnostics.trusted
        True

    References:
        Minka (2001), Expectation propagation for approximate Bayesian inference.
        Hernández-Lobato, Hernández-Lobato & Suárez (2015), Expectation propagation in linear
        regression models with spike-and-slab priors.
    """

    limits = "Its cost is cubic in the coefficients and group-level effects, or else in the rows."
    takes_hierarchies = True
    design_copies = 3
    passes: int = 200

    def __post_init__(self) -> None:
        self.check(whole, "passes")

    def validate(self, target: Target) -> None:
        require_linear(self.name, target)
        prior = target.prior
        if target.layout.num_outputs > 1:
            raise InputError(
                "ep needs one linear predictor, but categorical has one for each class. Use gibbs "
                "or nuts."
            )
        if not target.shrunk_shapes:
            return
        if not prior.proper:
            other = "nuts" if prior.flat else "vadam"
            raise InputError(f"ep needs a proper prior, not {prior.name}. Use {other}.")
        shapes = describe_sites(target)[1]
        if any(shapes) or len(shapes) > MOST_LOCAL_SITES:
            raise InputError(
                f"ep needs the local_scale of {prior.name} to declare at most {MOST_LOCAL_SITES} "
                "sites, each as one number. Use nuts."
            )
        has_untied_form = type(prior).local_scale is not Prior.local_scale
        if prior.tied and not (has_untied_form and Hierarchy(target).is_exchangeable()):
            raise InputError(
                f"ep gives all local scales the law of local_scale, but {prior.name} does not "
                "treat all columns alike. Use nuts."
            )

    def under_gaussian_prior(self) -> Method:
        return Nuts()

    def memory(self, target: Target) -> float:
        rows = len(target.rows)
        width = target.num_weights
        effects = width - target.population.num_weights
        drawn = ROUND * most_rounds(width)
        draws = width * (16 * drawn + KEPT_BYTES * min(drawn, MOST_KEPT))
        return draws + 8 * (4 * rows * effects + 30 * min(rows, width) ** 2 + 40 * rows)

    def seconds(self, target: Target) -> float:
        rows = len(target.rows)
        width = target.num_weights
        least = min(rows, width)
        few_passes = 1 if target.likelihood.gaussian else 8
        passes = few_passes * rows * width**2 + 100 * width**3
        if rows < 20 * width and not (target.likelihood.gaussian and rows > width):
            passes = 150 * least * rows * width
        drawing = ROUND * width * (_DRAW_SECONDS + 3 * least / _MULTIPLICATIONS)
        return 2 * passes / _MULTIPLICATIONS + 2 * drawing

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        host = jax.device_get(target)
        try:
            state = Propagation(host, observer.progress)
            state.settle(min(self.passes, _FIRST_PASSES))
            strata = stratify(state, self.passes, rng)
            pool = Pool(strata, rng, lambda *counts: observer.progress("drawing", *counts))
        except Breakdown:
            raise InputError(
                "ep broke down in rounding, as it does where the predictors fit the outcome almost "
                "exactly. Look for one that leaks the outcome, or use gibbs or nuts."
            ) from None
        kept = pool.resampled(rng)
        checks, notices = judge(strata, pool, len(kept.reals), observer.inputs)
        posterior = Posterior(_as_draws(target, kept), {}, Run(checks), notices)
        if state.is_costly and _has_usual_units(host):  # it starts from a fit that is hardly shrunk
            return posterior
        return check_modes(posterior, target, search_for(target), observer.inputs)


def _has_usual_units(target: Target) -> bool:
    """Otherwise the prior may hold back a coefficient that is large only in its own units."""
    squares = target.rows.mean_squares()[target.layout.shrunk]
    return bool(np.all(squares > _SMALL_SQUARES))


def _as_draws(target: Target, kept: Sample) -> Draw:
    weights = jax.device_get(_assembled(target, kept.coefficients))
    local_scales = dict.fromkeys(target.shrunk_shapes, kept.local_scales[..., None])
    draws = Draw(weights, local_scales, kept.shared, kept.parameters, kept.roots)  # type: ignore[arg-type]
    return jax.tree.map(lambda array: array[None], draws)


@jax.jit(compiler_options=QUICK_COMPILE)
def _assembled(target: Target, coefficients: Array) -> Tree:
    return jax.vmap(lambda one: target.assemble(split(target, one)))(coefficients)
