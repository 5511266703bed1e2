"""The Gaussian posterior of a linear model with known noise and prior scale (thesis Eq. 1.43)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular

from shrinkzoo.errors import InputError, listing
from shrinkzoo.inference.base import Checks, Method, Observer, Posterior, Run
from shrinkzoo.inference.engine.sites import scales_at, site_shapes
from shrinkzoo.inference.gaussian.linalg import (
    Regression,
    closed_form_memory,
    num_normals,
    prior_variances,
    require_gaussian,
    summarize,
    unstack,
)
from shrinkzoo.models.joint import Draw, Target

DRAWS = 4000


@dataclass(frozen=True, kw_only=True)
class Exact(Method):
    """The closed-form posterior, given the noise σ and the scale τ of a normal prior.

    θ ~ N(ΣXᵀy/σ², Σ), where Σ⁻¹ = XᵀX/σ² + I/τ².

    Examples:
        >>> known = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
        >>> sz.fit(X, y, method=Exact(), **known).diagnostics.trusted
        True

    References:
        Kulička (2022), Estimating Sparse Parameterization of Neural Networks, Eq. 1.43.
    """

    limits = (
        "The noise must be given, and the prior be flat, normal(scale=...) or ridge(precision=...)."
    )

    def validate(self, target: Target) -> None:
        require_gaussian(self.name, target)
        learned = [name.removeprefix("weight.") for name in site_shapes(target)]
        unknown = learned + ["indicators"] * bool(target.point_masses)
        if unknown:
            raise InputError(
                f"exact needs a Gaussian posterior, but this one learns its {listing(unknown)}. "
                "Use gibbs or cavi; or give the noise, with the prior normal(scale=...)."
            )

    def memory(self, target: Target) -> float:
        return closed_form_memory(target, DRAWS)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        rows = summarize(target)
        half = np.asarray(jax.random.normal(key, (DRAWS // 2, num_normals(rows))))
        if half.shape[1] <= DRAWS // 4:  # then the draws can have the exact covariance too
            root = np.linalg.cholesky(2 * half.T @ half / (DRAWS - 1))
            half = solve_triangular(root, half.T, lower=True).T
        draws = jax.device_get(_draw(target, rows, np.concatenate([half, -half])))
        if not np.isfinite(draws.weights["weight"]).all():
            raise InputError(
                "The posterior is singular to rounding, as the noise is minute beside the prior's "
                "scale and some columns repeat others. Raise the noise or lower the scale."
            )
        by_chain = jax.tree.map(lambda array: array[None], draws)
        checks = Checks(converged=True, problems=(), steps=0, draws=DRAWS)
        return Posterior(by_chain, {}, Run(checks, exact=True, precedence=0))


@jax.jit
def _draw(target: Target, rows: Regression, standard: Array) -> Draw:
    scales = scales_at(target, {})[0]
    noise = jnp.ones(())
    precision = {name: law.precision for name, law in scales.laws.items()}
    variances = prior_variances(target, rows, precision)
    kernel = rows.kernel(variances)
    moments = rows.moments(variances, noise)
    shifts = (
        jax.vmap(lambda x: rows.draw(kernel, variances, noise, x))(standard) - moments.mean[None]
    )
    resolved = moments.variance > 1e-9 * variances  # below that, rounding may have taken it
    stretch = jnp.where(resolved, jnp.sqrt(moments.variance) / shifts.std(0, ddof=1), 1.0)
    weights = moments.mean[None] + shifts * stretch[None]
    return jax.vmap(lambda x: Draw(unstack(target, x[:, None]), scales.local, {}, {}))(weights)
