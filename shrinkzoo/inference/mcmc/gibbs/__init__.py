"""Gibbs sampling for linear models, which are Gaussian given their scales."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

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
from shrinkzoo.inference.mcmc.modes.survey import find_landmarks, has_modes, search_for
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.mcmc.runner import JaxRunner
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import Prior
from shrinkzoo.runtime.devices import find_device
from shrinkzoo.runtime.garbage import collecting_no_garbage

# After so much work, a chain does not ask for more draws.
_MAX_NANOSECONDS = 4e11  # by the Numba kernel's estimate, which follows no clock
_MAX_MULTIPLICATIONS = 4e12  # in the JAX kernel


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

    limits = "Under spike-and-slab and r2d2, no group of predictors may share a scale."
    max_draws = 32_000
    growth = 1.25
    precedence = 2
    warmup: int = 300

    def validate(self, target: Target) -> None:
        require_linear(self.name, target)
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
                "nuts, or per='weight'."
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

    def runs_in_numba(self, target: Target) -> bool:
        return _may_tabulate(target) and tabulate(target, find_device()) is not None

    def under_gaussian_prior(self) -> Method:
        return Nuts(chains=self.chains, warmup=self.warmup, draws=self.draws)

    def memory(self, target: Target) -> float:
        rows = len(target.rows)
        columns = target.layout.num_inputs + 1
        once = target.likelihood.gaussian and rows >= columns
        if _may_tabulate(target):
            outputs = target.layout.num_outputs
            held_rows = columns + 1 if once else rows
            chain = outputs * (12 * columns + 20 * held_rows)
            searching = search_memory(held_rows, columns, outputs)
            return super().memory(target) + 8 * self.chains * chain + searching
        chain = 8 * min(rows, columns) ** 2 + (0 if once else 2 * rows * columns) + 100 * columns
        return super().memory(target) + 8 * (self.chains * chain + 3 * rows * columns)

    def divergence_remedies(self) -> list[str]:
        return [
            "the predictors fit the outcome so closely that rounding spoils the sums. Look for one "
            "that leaks the outcome",
            "use nuts",
        ]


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
