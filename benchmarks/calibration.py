"""Simulation-based calibration of each part of gibbs, and of nuts, against the NumPyro model."""

import argparse

import jax

from tests.calibration import calibrate

GIBBS, NUTS = "gibbs(chains=1, warmup=200, draws=300)", "nuts(chains=1, warmup=200, draws=200)"
TALL, WIDE = (30, 4), (10, 20)
# Heavy-tailed global scales are kept small, or some simulated counts would be astronomical.
CASES = [
    ("regularized-horseshoe", "normal", TALL, GIBBS),
    ("regularized-horseshoe", "bernoulli", WIDE, GIBBS),
    ("regularized-horseshoe(slab_scale=0.5)", "negative-binomial", TALL, GIBBS),
    ("horseshoe", "normal", WIDE, GIBBS),
    ("regularized-horseshoe(per=unit)", "categorical", TALL, GIBBS),
    ("spike-and-slab", "normal", TALL, GIBBS),
    ("spike-and-slab(inclusion=0.05)", "normal", (50, 60), GIBBS),
    ("spike-and-slab(scale=1)", "categorical", TALL, GIBBS),
    ("spike-and-slab(scale=1, per=unit)", "categorical", TALL, GIBBS),
    ("laplace", "student-t", TALL, GIBBS),
    ("student-t(global_scale=0.3)", "student-t", WIDE, GIBBS),
    ("r2d2", "normal", WIDE, GIBBS),
    ("r2d2", "categorical", TALL, GIBBS),
    ("ard(shape=1, rate=0.3)", "bernoulli", TALL, GIBBS),
    ("ridge(shape=2, rate=1)", "normal(precision_prior=(3, 2))", WIDE, GIBBS),
    ("normal(global_scale=0.3)", "categorical", WIDE, GIBBS),
    ("regularized-horseshoe(slab_scale=0.5)", "poisson", TALL, NUTS),
    ("spike-and-slab(scale=1)", "bernoulli", TALL, NUTS),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--only", type=int, nargs="+", default=range(len(CASES)))
    arguments = parser.parse_args()
    for prior, likelihood, shape, method in (CASES[index] for index in arguments.only):
        found = calibrate(prior, likelihood, *shape, arguments.runs, method)
        worst = min(found, key=found.get)
        print(
            f"{method.partition('(')[0]}, {prior}, {likelihood}, {shape}: the least of "
            f"{len(found)} p-values is {found[worst]:.2g}, for {worst}",
            flush=True,
        )
        jax.clear_caches()


if __name__ == "__main__":
    main()
