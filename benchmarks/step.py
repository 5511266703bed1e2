"""One training step of 784-300-100-10 at batch 256, beside Adam and NumPyro's AutoNormal."""

import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
from numpyro.infer import SVI, Trace_ELBO, init_to_feasible
from numpyro.infer.autoguide import AutoNormal

from shrinkzoo.inference import Vadam
from shrinkzoo.inference.engine import loop
from shrinkzoo.models.joint import Target, joint
from tests.problems import pose

ROWS, BATCH, STEPS = 60_000, 256, 240


def scanned(update: Callable[[Any, Target], Any], state: Any, target: Target) -> Callable[[], Any]:
    """`STEPS` updates on random batches, in one compiled loop."""

    @jax.jit
    def run(state: Any, target: Target, batches: jax.Array) -> Any:
        def step(state: Any, rows: jax.Array) -> tuple[Any, None]:
            return update(state, replace(target, rows=target.rows.take(rows))), None

        return jax.lax.scan(step, state, batches)[0]

    batches = jax.random.randint(jax.random.key(0), (STEPS, BATCH), 0, ROWS)
    return lambda: run(state, target, batches)


def main() -> None:
    X, key = np.random.default_rng(0).normal(size=(ROWS, 784)), jax.random.key(0)
    choices = {"model": "mlp(hidden=[300, 100])", "likelihood": "categorical", "prior": "ard"}
    target = jax.device_put(pose(X, np.arange(ROWS) % 10, **choices).target)

    descent, inputs = Vadam(steps=10 * STEPS, batch_size=BATCH).prepare(target, key)
    started = loop.Loop(descent, inputs, key).states[0]
    started = loop.advance(descent, False, started, inputs, 500)[0]  # into the costlier phase

    adam, weights = optax.adam(1e-3), inputs.pilot.weights

    def adam_update(state: Any, batch: Target) -> Any:
        gradient = jax.grad(lambda x: -batch.log_likelihood(batch.predictor(x), {}))(state[0])
        changes, moments = adam.update(gradient, state[1])
        return optax.apply_updates(state[0], changes), moments

    svi = SVI(joint, AutoNormal(joint, init_loc_fn=init_to_feasible), adam, Trace_ELBO())
    runs = {
        "vadam": lambda: loop.advance(descent, False, started, inputs, STEPS),
        "Optax Adam": scanned(adam_update, (weights, adam.init(weights)), target),
        "AutoNormal": scanned(lambda *x: svi.update(*x)[0], svi.init(key, target), target),
    }
    rounds = [
        [
            timeit.timeit(lambda run=run: jax.block_until_ready(run()), number=1)
            for run in runs.values()
        ]
        for _ in range(6)
    ]
    seconds = dict(zip(runs, np.median(rounds[1:], axis=0) / STEPS, strict=True))
    for name, value in seconds.items():
        print(f"{name}: {1000 * value:.2f} ms, {value / seconds['vadam']:.2f} times vadam's")


if __name__ == "__main__":
    main()
