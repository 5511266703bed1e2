"""`fit` and `prior_predictive`."""

import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from shrinkzoo.analysis.fit import Fit
from shrinkzoo.analysis.setup import Provenance
from shrinkzoo.analysis.units import to_user_units
from shrinkzoo.data.checks import as_table
from shrinkzoo.errors import ConvergenceWarning, InputError, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Arrays, Method, Observer
from shrinkzoo.models.joint import Draw, Target, WeightLaw, joint
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.problem import Problem, is_auto, pose
from shrinkzoo.progress import notify, progress_bar
from shrinkzoo.runtime import Device, computing_on, find_device, random_key

_WIDEST = 1e50  # a vague prior draws scales beyond any float


def fit(
    X: Any,
    y: Any,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    method: Any = "auto",
    weights: Any = None,
    unshrunk: str | Iterable[str] = (),
    standardize: bool = True,
    likelihood_weight: float | str = "auto",
    seed: int = 0,
    progress: bool | None = None,
    device: str | Device | None = None,
) -> Fit:
    """Fit a sparse Bayesian model of y given the columns of X.

    Each choice is a name, a name with options such as "horseshoe(expected_nonzero=10)", or the
    object behind it. `shrinkzoo list` shows them all.

    Args:
        X: a DataFrame, array or list of rows, all numbers.
        y: a number or label for each row.
        model: "linear" by default.
        likelihood: "normal", "bernoulli" or "categorical"; "auto" chooses from y and says so.
        prior: "regularized-horseshoe" by default.
        method: "nuts", "svi" or "vadam"; "auto" is "nuts".
        weights: multiply each row's log likelihood; 2 counts a row twice.
        unshrunk: columns that get the intercept's wide prior.
        standardize: whether the prior's scales refer to standardized X and y, or to their units.
        likelihood_weight: tempers the whole likelihood; "auto" is 1.
        seed: the same seed gives the same fit on the same machine.
        progress: whether to draw a bar; by default only on a terminal or in a notebook.
        device: "cpu", "gpu" or "gpu:1"; by default JAX's.

    Raises:
        InputError: for bad input, before any computing; or if an optimizer diverges.

    Warns:
        ConvergenceWarning: if the fit has not converged. `Fit.diagnostics` has the details.
    """
    problem = pose(
        X,
        y,
        model=model,
        likelihood=likelihood,
        prior=prior,
        weights=weights,
        unshrunk=unshrunk,
        standardize=standardize,
        likelihood_weight=likelihood_weight,
    )
    job = Job.check(problem, method, seed, device)
    for notice in problem.setup.notices:
        notify(notice)
    result = job.run(progress)
    if not result.diagnostics.converged:
        message = " ".join(["This fit has not converged.", *result.diagnostics.problems])
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


@dataclass(frozen=True)
class Job:
    """A fit that has passed every check and is ready to run."""

    problem: Problem
    method: Method
    seed: int
    device: Device

    @classmethod
    def check(cls, problem: Problem, method: Any, seed: int, device: Any) -> "Job":
        method = METHODS.resolve("nuts" if is_auto(method) else method)
        method.validate(problem.target)
        return cls(problem, method, whole("seed", seed, 0, 2**63 - 1), find_device(device))

    def run(self, progress: bool | None) -> Fit:
        setup, target, started = self.problem.setup, self.problem.target, time.perf_counter()

        def quantities(draws: Draw) -> Arrays:
            return to_user_units(draws._replace(local_scales={}), setup)

        title = f"{target.prior.name}, {self.method.name}"
        with computing_on(self.device), progress_bar(title, progress) as report:
            observer = Observer(report, quantities)
            posterior = self.method.run(jax.device_put(target), random_key(self.seed), observer)
        seconds = time.perf_counter() - started
        source = Provenance(
            str(self.method), self.seed, self.device.platform, seconds, posterior.run
        )
        draws = to_user_units(posterior.draws, setup)
        return Fit(setup, source, self.problem.training, draws, posterior.statistics)


def prior_predictive(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    unshrunk: str | Iterable[str] = (),
    standardize: bool = True,
    draws: int = 1000,
    seed: int = 0,
    device: str | Device | None = None,
) -> np.ndarray:
    """Simulate y from the prior, as an array of shape (draws, rows). Arguments are as for `fit`.

    y only lends its labels, or its centre and size. Without it these are 0 and 1.
    """
    draws, seed = whole("draws", draws), whole("seed", seed, 0, 2**63 - 1)
    if y is None:
        y, likelihood = _stand_in(len(as_table(X)), likelihood)
    choices = {"model": model, "likelihood": likelihood, "prior": prior}
    problem = pose(X, y, **choices, unshrunk=unshrunk, standardize=standardize)
    if not problem.target.prior.proper:
        raise InputError(f"The {problem.target.prior.name} prior is improper: it has no draws.")
    with computing_on(device):
        outcome, capped = _simulate(problem.target, jax.random.split(random_key(seed), draws))
        if capped.any():
            notify(f"This prior is so vague that some scales were capped at {_WIDEST:g}.")
        return problem.setup.outcome.decode(np.asarray(outcome))


def _stand_in(num_rows: int, likelihood: Any) -> tuple[np.ndarray, Any]:
    """A y with labels 0 and 1, or with mean 0 and sd 1."""
    likelihood = LIKELIHOODS.resolve("normal" if is_auto(likelihood) else likelihood)
    if num_rows < 2 or (likelihood.labelled and likelihood.num_outputs(2) > 1):
        raise InputError("Pass y too: its labels or size cannot be guessed here.")
    y = np.arange(num_rows) % 2
    return (y if likelihood.labelled else (y - y.mean()) / y.std()), likelihood


@jax.jit
def _simulate(target: Target, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    def sample_capped(capped: list[jax.Array], law: WeightLaw, name: str) -> jax.Array:
        assert law.scale is not None
        capped.append(jnp.any(law.scale > _WIDEST))
        return law._replace(scale=jnp.minimum(law.scale, _WIDEST)).sample(name)

    def one(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        model_key, outcome_key = jax.random.split(key)
        capped: list[jax.Array] = []
        draw = handlers.seed(joint, model_key)(target, partial(sample_capped, capped))
        predictor = target.model.apply(draw.weights, target.inputs)
        law = target.likelihood.distribution(predictor, draw.parameters)
        return law.sample(outcome_key), jnp.stack(capped).any()

    return jax.lax.map(one, keys, batch_size=100)
