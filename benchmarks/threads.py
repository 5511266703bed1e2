"""Eight different fits and their predictions, at once in threads, against the serial ones."""

import argparse
import logging
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import pandas as pd

import shrinkzoo as sz
from tests.devices import Case

CASES = [
    Case("linear", "nuts(chains=2, warmup=30, draws=30)", "horseshoe", "bernoulli"),
    Case("linear", "gibbs(chains=2, warmup=30, draws=30)", "laplace", "normal"),
    Case("linear", "exact", "normal(scale=1)", "normal(noise=1)"),
    Case("linear", "cavi(steps=30)", "r2d2", "normal"),
    Case("linear", "svi(steps=100)", "student-t", "poisson"),
    Case("linear", "map(steps=100)", "laplace(scale=1)", "categorical"),
    Case("mlp", "vadam(steps=100)", "ard", "normal"),
    Case("mil", "map(steps=100)", "normal(scale=1)", "bernoulli"),
]


def answers(case: Case) -> pd.DataFrame:
    arguments = case.arguments()
    fit = sz.fit(**arguments)
    return pd.concat([fit.summary(), fit.predict(arguments["X"], arguments.get("bags"))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", sz.ConvergenceWarning)
    serial = [answers(case) for case in CASES]
    equal = 0
    for _ in range(rounds):
        jax.clear_caches()  # so that every thread traces its model again
        with ThreadPoolExecutor(len(CASES)) as pool:
            equal += sum(map(pd.DataFrame.equals, pool.map(answers, CASES), serial))
    print(f"{equal} of {rounds * len(CASES)} fits equal the serial ones to the last bit.")
    sys.exit(equal < rounds * len(CASES))


if __name__ == "__main__":
    main()
