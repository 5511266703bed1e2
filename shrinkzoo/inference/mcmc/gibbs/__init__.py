"""Gibbs sampling for linear models, which are Gaussian given their scales."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method, Observer, Posterior
from shrinkzoo.inference.engine.loop import runs_vectorized
from shrinkzoo.inference.engine.sites import site_shapes
from shrinkzoo.inference.gaussian.linalg import require_linear
from shrinkzoo.inference.glm.search import Search, search_memory
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.kernel import GibbsInputs, GibbsKernel, sweep_cost
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import tabulate
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tables import is_in_range
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tuning import SweepShape
from shrinkzoo.inference.mcmc.gibbs.outer.reduction import (
    is_long,
    kernel_target,
    needs_outer_step,
    plain_target,
)
from shrinkzoo.inference.mcmc.modes.survey import find_landmarks, has_modes, search_for
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.mcmc.runner import JaxRunner
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.joint import Target, count_scales
from shrinkzoo.models.priors.base import Prior
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.devices import find_device
from shrinkzoo.runtime.garbage import collecting_no_garbage

# After so much work, a chain does not ask for more draws.
_MAX_NANOSECONDS = 4e11  # by the Numba kernel's estimate, which follows no clock
_MAX_MULTIPLICATIONS = 4e12  # in the JAX kernel
_OUTER_ROW_COST = 300  # nanoseconds
_MULTIPLICATIONS = 1e10  # in a second


@dataclass(frozen=True, kw_only=True)
class Gibbs(Sampler):
    """A collapsed Gibbs sampler: the fast reference posterior for linear models.

    Latent variables make the likelihood Gaussian. A column then has a precision S and a pull Q, and
    its prior variance d = α²τ² is updated from p(d) · (1 + dS)^−½ · exp(Q²d / 2(1 + dS)), with its
    own coefficient and the other large ones integrated out.

    Args:
        chains: how many to run.
        warmup: the steps of each chain that tune it, and are discarded.
        draws: per chain. By default 1,000, extended until R-hat and the ESS are good, up to 32,000.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe", method=Gibbs())
        >>> fit.diagnostics.trusted
        True

    References:
        Polson, Scott & Windle (2013), Bayesian inference for logistic models using Pólya-Gamma
        latent variables.
        Bhattacharya, Chakraborty & Mallick (2016), Fast sampling with Gaussian scale mixture priors
        in high-dimensional regression.
    """

    limits = (
        "Under spike-and-slab and r2d2, no group of predictors may share a scale. Group-level "
        "terms, smooths, ordinal and censored outcomes need a CPU, no shared scale, and a prior "
        "other than r2d2. With group-level terms or smooths it also serves poisson, and not "
        "categorical."
    )
    max_draws = 32_000
    growth = 1.25
    precedence = 2
    warmup: int = 300

    def validate(self, target: Target) -> None:
        require_linear(self.name, target)
        if needs_outer_step(target):
            _validate_outer(target)
            return
        if not target.likelihood.augmentable:
            raise InputError(
                f"gibbs cannot serve the {target.likelihood.name} likelihood, which has no exact "
                "Gaussian form. Use nuts, or the negative-binomial likelihood."
            )
        if target.shrunk_shapes and not target.prior.proper:
            other = "nuts" if target.prior.flat else "vadam"
            raise InputError(f"gibbs needs a proper prior, not {target.prior.name}. Use {other}.")
        if target.layout.groups and (target.prior.point_mass or target.prior.tied):
            raise InputError(
                f"gibbs cannot give a group of columns one scale under {target.prior.name}. Use "
                "nuts, or a scale for each coefficient."
            )
        if target.layout.groups and target.scale_shapes["weight"][1] > 1:
            raise InputError(
                "gibbs cannot give a group of columns a scale for each class. Use nuts, or "
                "per='unit'."
            )
        if not _has_scalar_sites(target):
            raise InputError(
                f"gibbs needs the local_scale of {target.prior.name} to declare all its local "
                "sites, each as one number. Use nuts."
            )
        if target.shrunk_shapes and target.prior.tied and not Hierarchy(target).is_exchangeable():
            raise InputError(
                f"gibbs trades scales between columns, but {target.prior.name} does not treat "
                "all columns alike. Use nuts."
            )

    def prepare(
        self, target: Target, key: Array, search: Search | None = None
    ) -> tuple[GibbsKernel, GibbsInputs]:
        """The kernel in JAX."""
        landmarks = find_landmarks(target, search or search_for(target))
        return GibbsKernel(), GibbsInputs.of(target, self.warmup, landmarks)

    def draw(
        self, target: Target, key: Array, observer: Observer, search: Search | None
    ) -> Posterior:
        if needs_outer_step(target):
            return self._draw_with_outer_step(target, key, observer, search)
        if search and _may_tabulate(target) and is_in_range(search):
            # Numba is slow to import, and so is imported late, while XLA compiles for the tables.
            with ThreadPoolExecutor(1) as pool, collecting_no_garbage():
                tabulated = pool.submit(tabulate, target, find_device())
                from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner

            tables = tabulated.result()
            if tables:
                chains = NumbaRunner(target, tables, search, key, self.chains, self.warmup)
                affordable = _MAX_NANOSECONDS / chains.step_cost
                return self.sample(chains, target, observer, False, chains.has_modes, affordable)
        kernel, inputs = self.prepare(target, key, search)
        runner = JaxRunner(kernel, inputs, key, self.chains)
        affordable = _MAX_MULTIPLICATIONS / sweep_cost(target)
        return self.sample(runner, target, observer, False, has_modes(inputs.landmarks), affordable)

    def _draw_with_outer_step(
        self, target: Target, key: Array, observer: Observer, search: Search | None
    ) -> Posterior:
        from shrinkzoo.inference.mcmc.gibbs.outer.runner import OuterRunner

        search = search or search_for(plain_target(target))
        tables = tabulate(kernel_target(target), find_device())
        assert search is not None
        assert tables is not None
        if not is_in_range(search):
            raise InputError(
                "These data's units are too extreme for gibbs. Leave standardizing on."
            )
        chains = OuterRunner(target, tables, search, key, self.chains, self.warmup)
        affordable = _MAX_NANOSECONDS / (chains.step_cost + _OUTER_ROW_COST * len(target.rows))
        return self.sample(chains, target, observer, False, False, affordable)

    def runs_in_numba(self, target: Target) -> bool:
        return _may_tabulate(target) and tabulate(target, find_device()) is not None

    def keeps_sparse(self, target: Target) -> bool:
        return _may_tabulate(target) and not needs_outer_step(target)

    def under_gaussian_prior(self) -> Method:
        return Nuts(chains=self.chains, warmup=self.warmup, draws=self.draws)

    def memory(self, target: Target) -> float:
        rows = len(target.rows)
        columns = target.layout.num_inputs + 1
        once = target.likelihood.gaussian and rows >= columns
        is_sparse = isinstance(target.rows.inputs, SparseDesign) and self.keeps_sparse(target)
        if needs_outer_step(target):
            effects = target.num_weights - target.population.num_weights
            chain = columns * (4 * effects + (0 if is_long(target) else 3 * rows)) + 40 * rows
            searching = search_memory(columns + 1 if once else rows, columns, 1)
            return super().memory(target) + 8 * self.chains * chain + searching
        if _may_tabulate(target):
            outputs = target.layout.num_outputs
            held_rows = columns + 1 if once and not is_sparse else rows
            chain = outputs * (12 * columns + 20 * held_rows)
            searching = search_memory(held_rows, columns, outputs, is_sparse)
            return super().memory(target) + 8 * self.chains * chain + searching
        chain = 8 * min(rows, columns) ** 2 + (0 if once else 2 * rows * columns) + 100 * columns
        return super().memory(target) + 8 * (self.chains * chain + 3 * rows * columns)

    def step_seconds(self, target: Target) -> float:
        rows = len(target.rows)
        columns = target.layout.num_inputs + 1
        is_outer = needs_outer_step(target)
        if not (is_outer or _may_tabulate(target)):
            return sweep_cost(target) / _MULTIPLICATIONS
        is_gaussian = target.likelihood.gaussian
        held_rows = min(rows, columns + 1) if is_gaussian else rows
        depth = min(held_rows, target.rows.inputs.num_stored / columns + 1)
        shape = SweepShape(held_rows, columns, target.layout.num_outputs, is_gaussian, depth)
        return (shape.cost(bool(target.point_masses)) + is_outer * _OUTER_ROW_COST * rows) / 1e9

    def divergence_remedies(self) -> list[str]:
        return [
            "the predictors fit the outcome so closely that rounding spoils the sums. Look for one "
            "that leaks the outcome",
            "use nuts",
        ]


def _validate_outer(target: Target) -> None:
    """The outer step has only the Numba kernel, and so only its priors, inside it."""
    likelihood = target.likelihood
    inner = kernel_target(target)
    scales = count_scales(target.prior, target.model.unit_shapes(target.layout))
    imputed_weights = np.asarray(target.rows.weights) * likelihood.imputed(target.rows.response)
    if not likelihood.has_family or target.layout.num_outputs > 1:
        obstacle = f"under the {likelihood.name} likelihood"
    elif runs_vectorized(find_device()):
        obstacle = "on a GPU (give device='cpu')"
    elif scales < len(inner.layout.shrunk):
        obstacle = "where columns share a scale"
    elif not np.isin(imputed_weights, (0, 1)).all():
        obstacle = "with weights, where times are censored or grouped"
    elif inner.shrunk_shapes and not target.prior.proper:
        obstacle = f"under the improper prior {target.prior.name}"
    elif not (inner.shapes and _may_tabulate(inner) and tabulate(inner, find_device())):
        obstacle = f"under {target.prior.name}" if inner.shapes else "with no coefficient at all"
    else:
        return
    what = "group-level terms or smooths" if target.layout.is_hierarchical else likelihood.name
    raise InputError(f"gibbs does not serve {what} {obstacle}. Use nuts.")


def _may_tabulate(target: Target) -> bool:
    """On a CPU, with an independent scale for each shrunk coefficient. Computes nothing."""
    is_plain = not target.prior.tied and target.scale_shapes == target.shrunk_shapes
    is_known = target.likelihood.has_family and (is_plain or not target.shrunk_shapes)
    return is_known and not runs_vectorized(find_device())


def _has_scalar_sites(target: Target) -> bool:
    shapes = {x: shape for x, shape in site_shapes(target).items() if x.startswith("weight.")}
    wanted = list(target.scale_shapes.values())
    untied = not target.prior.tied or type(target.prior).local_scale is not Prior.local_scale
    return untied and all(shape in wanted for shape in shapes.values())
