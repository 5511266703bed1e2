"""Simulation-based calibration of each part of gibbs, and of nuts, against the NumPyro model."""

import argparse

import jax

from tests import calibration

GIBBS, NUTS = "gibbs(chains=1, warmup=200, draws=300)", "nuts(chains=1, warmup=200, draws=200)"
CASES = [
    *((*case, GIBBS) for case in calibration.CASES),
    ("regularized-horseshoe(slab_scale=0.5)", "poisson", *calibration.TALL, NUTS),
    ("spike-and-slab(scale=1)", "bernoulli", *calibration.TALL, NUTS),
    *((*case, GIBBS) for case in calibration.STUDIES),
    ("regularized-horseshoe", "cox(knots=[0.3, 1, 3])", *calibration.TALL, calibration.TERMS, NUTS),
    ("regularized-horseshoe", "ordinal", *calibration.TALL, "x0 + x1 + (1 | a)", NUTS),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--only", type=int, nargs="+", default=range(len(CASES)))
    arguments = parser.parse_args()
    for prior, likelihood, *shape, method in (CASES[index] for index in arguments.only):
        found = calibration.calibrate(prior, likelihood, *shape, runs=arguments.runs, method=method)
        worst = min(found, key=found.get)
        print(
            f"{method.partition('(')[0]}, {prior}, {likelihood}, {shape}: the least of "
            f"{len(found)} p-values is {found[worst]:.2g}, for {worst}",
            flush=True,
        )
        jax.clear_caches()


if __name__ == "__main__":
    main()
