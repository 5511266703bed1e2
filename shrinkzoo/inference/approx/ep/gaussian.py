"""The Gaussian that stands for the posterior: one site for each row, and one for each coefficient.

A shift δ of the likelihood's parameters, on the real line, is a few more variables of it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from shrinkzoo.inference.gaussian.linalg import cholesky

_JITTER = 1e-13  # of a diagonal, so that exactly collinear columns have a Cholesky factor


class RowSites(NamedTuple):
    """A row with predictor η has the log site (pull − coupling · δ) η − precision · η²/2.

    Together they also have slope · δ − δᵀ · hessian · δ/2.
    """

    precision: Any
    pull: Any
    coupling: Any  # (rows, parameters)
    slope: Any
    hessian: Any

    def recentred(self, shift: Any) -> "RowSites":
        """With δ measured from there."""
        return self._replace(
            pull=self.pull - self.coupling @ shift, slope=self.slope - self.hessian @ shift
        )


class Normals(NamedTuple):
    """Independent ones, such as the coefficients' sites."""

    mean: Any
    variance: Any


class Marginals(NamedTuple):
    """Of the coefficients, given δ. Their mean is their sites' + `shift` − `response` · δ."""

    shift: Any
    response: Any  # (coefficients, parameters)
    variance: Any
    learned: Any  # the share of each site's variance that the rows remove
    sharpness: Any  # the trace of the hat matrix's square
    for_rows: Any  # what `row_variances` needs


class Tall(NamedTuple):
    """Sums over the rows, after which a pass costs O(p³)."""

    gram: Array
    pulls: Array  # Xᵀ · pull, and then Xᵀ · coupling

    @staticmethod
    @jax.jit
    def of(columns: Array, sites: RowSites) -> "Tall":
        gram = (columns * sites.precision[None]) @ columns.T
        return Tall(gram, columns @ jnp.column_stack([sites.pull, sites.coupling]))

    @jax.jit
    def marginals(self, sites: Normals) -> Marginals:
        sds = jnp.sqrt(sites.variance)
        identity = jnp.eye(len(sds))
        scaled = jnp.outer(sds, sds) * self.gram
        inverse_root = solve_triangular(cholesky(scaled + identity), identity, lower=True)
        inverse = inverse_root.T @ inverse_root
        pulls = self.pulls.at[:, 0].add(-self.gram @ sites.mean)
        solved = sds[:, None] * (inverse @ (sds[:, None] * pulls))
        left = inverse.diagonal()
        return Marginals(
            shift=solved[:, 0],
            response=solved[:, 1:],
            variance=sites.variance * left,
            learned=jnp.where(left < 0.99, 1 - left, jnp.sum(inverse * scaled, axis=1)),
            sharpness=jnp.sum((identity - inverse) ** 2),
            for_rows=inverse_root * sds[None],
        )

    @jax.jit
    def row_variances(self, columns: Array, marginals: Marginals) -> Array:
        return jnp.sum((marginals.for_rows @ columns) ** 2, axis=0)

    @jax.jit
    def factor(self) -> Array:
        """A row for each coefficient, whose products are the rows' precision matrix."""
        return cholesky(self.gram + jnp.diag(_JITTER * self.gram.diagonal() + 1e-300))


class Wide(NamedTuple):
    """Fewer rows than coefficients, so that a pass costs O(n²p)."""

    columns: Array
    precision: Array
    by_row: Array  # the pull, and then the coupling
    pulls: Array

    @staticmethod
    @jax.jit
    def of(columns: Array, sites: RowSites) -> "Wide":
        by_row = jnp.column_stack([sites.pull, sites.coupling])
        return Wide(columns, sites.precision, by_row, columns @ by_row)

    @jax.jit
    def marginals(self, sites: Normals) -> Marginals:
        roots = jnp.sqrt(self.precision)[:, None]
        identity = jnp.eye(len(roots))
        kernel = (self.columns.T * sites.variance[None]) @ self.columns
        root = cholesky(roots * kernel * roots.T + identity)
        whitening = solve_triangular(root, identity, lower=True)
        weighted = whitening * roots.T
        learned = sites.variance * jnp.sum((self.columns @ weighted.T) ** 2, axis=1)
        excess = self.by_row.at[:, 0].add(-self.precision * (sites.mean @ self.columns))
        residuals = excess - weighted.T @ (weighted @ (kernel @ excess))
        solved = sites.variance[:, None] * (self.columns @ residuals)
        return Marginals(
            shift=solved[:, 0],
            response=solved[:, 1:],
            variance=sites.variance * jnp.maximum(1 - learned, 1e-15),
            learned=learned,
            sharpness=jnp.sum((identity - whitening.T @ whitening) ** 2),
            for_rows=kernel.diagonal() - jnp.sum((weighted @ kernel) ** 2, axis=0),
        )

    def row_variances(self, columns: Array, marginals: Marginals) -> Array:
        return marginals.for_rows

    @jax.jit
    def factor(self) -> Array:
        return self.columns * jnp.sqrt(self.precision)[None]


type Form = Tall | Wide


class Cavities(NamedTuple):
    """What all else says of each coefficient θ: exp(pull · θ − precision · θ²/2)."""

    precision: Any
    pull: Any

    def take(self, places: Any) -> "Cavities":
        return Cavities(self.precision[places], self.pull[places])

    def log_evidence(self, variances: Any) -> Any:
        """On a new last axis, under a centred normal prior with each of these variances."""
        xp = variances.__array_namespace__()
        inflation = 1 + self.precision[..., None] * variances
        return (self.pull[..., None] ** 2 * variances / inflation - xp.log(inflation)) / 2
