"""The Numba kernel keeps the NumPyro model's joint law (Geweke 2004), however it is tuned.

A draw from the prior is an exact draw from the posterior of the outcome that it simulates. So it
still is after some sweeps, whether or not they mix.
"""

from dataclasses import dataclass, replace

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from shrinkzoo.inference.mcmc.gibbs.numba_kernel import structures
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.chains import Common, Walker
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.draws import Translator
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import COMMON, tabulate
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    Columns,
    Record,
    State,
    new_record,
)
from shrinkzoo.models import Prior, SpikeAndSlab
from shrinkzoo.runtime.devices import computing_on
from tests.calibration import quantities, simulate
from tests.marks import slow
from tests.problems import correlated, pose

pytestmark = pytest.mark.brief
ROWS, COLUMNS = 7, 9
STEPS = 4


class UnitInformation(Prior):
    def shared(self, context):
        return {"scale": context.noise}


@dataclass(frozen=True, kw_only=True)
class SpikeAndLaplace(SpikeAndSlab):
    def local_scale(self, shared):
        return numpyro.sample("local_variance", dist.Exponential(0.5)) ** 0.5


CASES = [
    ("regularized-horseshoe(global_scale=0.3)", "bernoulli"),
    slow("regularized-horseshoe(expected_nonzero=4)", "normal"),
    ("spike-and-slab(global_scale=0.5)", "normal"),
    slow("horseshoe(global_scale=0.2)", "categorical"),
    slow("laplace(scale=0.3)", "negative-binomial"),
    slow(UnitInformation(), "student-t"),
    slow(SpikeAndLaplace(global_scale=0.5), "categorical"),
    slow("spike-and-slab(global_scale=0.5)", "bernoulli"),
    slow("horseshoe", "student-t"),
    slow("horseshoe-plus", "normal"),
    slow("normal-gamma", "bernoulli"),
    slow("dirichlet-laplace", "normal"),
    slow("student-t", "normal(noise=0.5)"),
    slow("ridge(shape=2, rate=1)", "normal(precision_prior=(3, 2))"),
    slow("ard(shape=1, rate=0.3)", "categorical"),
    slow("normal(global_scale=0.3)", "bernoulli"),
]


def any_tuning(target, rng):
    """With blocks that are at times too small, and jumps between places that are no modes."""
    outputs = target.layout.num_outputs
    family = target.likelihood.family(dict.fromkeys(target.likelihood.parameter_names, 1.0))
    has_noise = family.name in ("normal", "student-t")
    plan = new_record(
        structures.PLAN,
        num_shrunk=COLUMNS,
        total_weight=ROWS,
        family=structures.FAMILIES[family.name],
        df=family.df,
        sweeps=2,
        max_members=8,
        least_visits=0.3,
        relocations=0 if has_noise else 5,
        dense_scale=-1,
        joint_period=2 * has_noise,
        num_modes=2,
        modes=0.3 * rng.normal(size=(structures.MAX_MODES, structures.NUM_GLOBALS)),
    )
    modes = np.full((2, outputs, COLUMNS + 1), np.nan)
    modes[..., :3] = rng.lognormal(size=(2, outputs, 3))
    if target.point_masses:
        modes[0, :, :2] = 0
    entries = np.zeros((outputs, COLUMNS + 1), structures.ENTRY)
    entries["cut"][:, :COLUMNS] = 0.2 * rng.lognormal(size=(outputs, COLUMNS))
    entries["chance"] = rng.uniform(0.1, 1.5, entries.shape).clip(max=1)
    entries["chance"][:, :3] = 1
    entries["total_chance"] = entries["chance"].cumsum(1)
    rows = np.zeros((outputs, ROWS), structures.ROW)
    rows["weight"] = 1
    rows["curvature"] = rng.uniform(0.1, 0.4, rows.shape)
    rows["offset"] = 0 if target.rows.offset is None else target.rows.offset
    return plan, modes, entries, rows


def state_at(draw, y, target, tables, entries, rows, rng):
    globals = tables.origin.copy()
    for value in draw.parameters.values():
        globals[structures.PARAMETER] = np.log(value)
    if "slab" in draw.shared:
        globals[structures.SLAB] = np.log(draw.shared["slab"])
    if "inclusion" in draw.shared:
        globals[structures.ODDS] = special.logit(draw.shared["inclusion"])
    if "scale" in draw.shared or "precision" in draw.shared:
        globals[structures.SCALE] = np.log(
            draw.shared.get("scale") or draw.shared["precision"] ** -0.5
        )
        if "scale" in draw.shared:
            globals[structures.SCALE] += np.log(tables.entry(COMMON, globals))
    sds = (
        draw.local_scales["weight"].T
        * np.exp(globals[structures.SCALE])
        / tables.entry(COMMON, globals)
    )
    intercept = draw.weights["intercept"]
    if len(intercept) > 1:  # the kernel also samples their mean, which the model leaves out
        intercept = intercept + rng.normal() / len(intercept) ** 0.5
    entries["value"] = np.column_stack([draw.weights["weight"].T, intercept])
    entries["variance"] = 1
    entries["variance"][:, :COLUMNS] = sds**2 / (1 - sds**2 * np.exp(-2 * globals[structures.SLAB]))
    rows["response"] = y
    steps = 0.5 * rng.choice([-1, 1], structures.NUM_MOVES)
    steps[structures.LEAPFROG] = 0.5
    chain = new_record(structures.CHAIN, globals=globals, steps=steps)
    return State(chain, entries, rows, np.zeros(rows.shape))


def z_scores(prior, likelihood, runs, seed=0):
    """Of the change in each quantity's normal scores, and in their squares."""
    rng = np.random.default_rng(seed)
    X = correlated(ROWS, COLUMNS, 0.8)[0]
    y = np.arange(ROWS) % (2 if likelihood == "bernoulli" else 3)
    target = pose(X, y, prior=prior, likelihood=likelihood).target
    target = replace(target, wide_scales={"intercept": np.array(1.0)})
    with computing_on():
        keys = jax.random.split(jax.random.key(seed), runs)
        before, posed = jax.device_get(jax.vmap(simulate, (None, 0))(target, keys))
        tables = tabulate(target, None)
        plan, modes, entries, rows = any_tuning(target, rng)
        columns = np.vstack([target.rows.inputs.to_dense().T, np.ones(ROWS)]).copy()
        common = Common(Columns.of_dense(columns), plan, tables.prior, modes)
        records = []
        for run, y in enumerate(posed.rows.response["y"]):
            draw = jax.tree.map(lambda array, run=run: array[run], before)
            state = state_at(draw, y, target, tables, entries, rows, rng)
            records.append(
                Walker(state, np.random.SeedSequence([seed, run])).advance(common, STEPS)
            )
        last = Record(*(np.stack(x)[:, -1:] for x in zip(*records, strict=True)))
        after = Translator(target, tables).draws(last)
        both = jax.tree.map(lambda old, new: np.concatenate([old[:, None], new], 1), before, after)
        values = jax.device_get(jax.vmap(quantities)(posed, both))
    scores = {}
    for name, pairs in values.items():
        ranks = stats.rankdata(pairs.astype(np.float32), axis=None).reshape(pairs.shape)
        for power in (1, 2):
            changes = np.diff(stats.norm.ppf(ranks / (ranks.size + 1)) ** power)
            scores[name, power] = changes.sum() / (np.linalg.norm(changes) or 1.0)
    return scores, np.mean(np.diff(values["size"]) != 0)


@pytest.mark.parametrize(("prior", "likelihood"), CASES, ids=str)
def test_sweeps_keep_the_joint_law(prior, likelihood):
    scores, moved = z_scores(prior, likelihood, runs=2500)
    assert moved > 0.8
    limit = stats.norm.isf(0.01 / 2 / len(CASES) / len(scores))  # Bonferroni's, at 1% for all
    assert {name: z for name, z in scores.items() if abs(z) > limit} == {}
