"""How often `check()` fails on well-specified simulations, and on those with one fault.

Unless a case says otherwise, it has five correlated Gaussian predictors, of which three matter.
Each fit is one short chain, as the checks read at most 512 draws.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkzoo as sz
from benchmarks.scoring import quieten

type Arguments = dict[str, Any]  # of `sz.fit`
type Rng = np.random.Generator


class Case(NamedTuple):
    name: str
    rows: int
    outcome: Callable[[Rng, pd.DataFrame, np.ndarray], Arguments]  # from predictors and a signal
    check: str | None = None  # that which should fail
    columns: int = 5
    skewed: bool = False  # whether the predictors are log-normal

    def simulate(self, rng: Rng) -> Arguments:
        shape = self.rows, self.columns
        values = 0.5 * rng.normal(size=(self.rows, 1)) + 0.75**0.5 * rng.normal(size=shape)
        if self.skewed:
            values = (np.exp(values) - 1.65) / 2.16
        X = pd.DataFrame(values).add_prefix("x")
        return {"X": X} | self.outcome(rng, X, values[:, :3] @ [1.0, -0.7, 0.5])


# Outcomes that follow their likelihood.


def normal(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return {"y": signal + rng.normal(size=len(X)), "likelihood": "normal"}


def student_t(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return {"y": signal + rng.standard_t(4, len(X)), "likelihood": "student-t"}


def lognormal(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return {"y": np.exp((signal + rng.normal(size=len(X))) / 2), "likelihood": "lognormal"}


def gamma(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return {"y": rng.gamma(3, np.exp(signal / 2) / 3), "likelihood": "gamma"}


def bernoulli(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return {"y": rng.random(len(X)) < expit(1.5 * signal), "likelihood": "bernoulli"}


def binomial(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    trials = rng.integers(5, 20, len(X))
    return {"y": rng.binomial(trials, expit(signal)), "trials": trials}


def categorical(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    utility = np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(len(X), 3))
    return {"y": utility.argmax(1), "likelihood": "categorical"}


def ordinal(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    latent = 1.5 * signal + rng.logistic(size=len(X))
    return {"y": np.digitize(latent, [-1.5, 0, 1.5]), "likelihood": "ordinal"}


def poisson(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return {"y": rng.poisson(np.exp(1 + signal / 2)), "likelihood": "poisson"}


def rare_counts(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    offset = rng.uniform(-3, -1, len(X))
    return poisson(rng, X, signal + 2 * offset) | {"offset": offset}


def negative_binomial(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    rates = rng.gamma(3, np.exp(1.5 + signal / 2) / 3)
    return {"y": rng.poisson(rates), "likelihood": "negative-binomial"}


def censored(rng: Rng, times: np.ndarray, likelihood: str) -> Arguments:
    """About 30% of them."""
    ends = rng.exponential(3 * np.median(times), len(times))
    return {"y": np.minimum(times, ends), "events": times <= ends, "likelihood": likelihood}


def weibull(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return censored(rng, rng.exponential(np.exp(-signal)) ** 0.7, "weibull")


def censored_lognormal(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return censored(rng, lognormal(rng, X, signal)["y"], "lognormal")


def cox(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    """The baseline hazard is Gompertz's."""
    return censored(rng, np.log1p(rng.exponential(np.exp(-signal))), "cox")


def grouped_cox(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    periods = np.ceil(4 * rng.exponential(np.exp(-signal)))
    return {"y": np.minimum(periods, 6), "events": periods <= 6, "likelihood": "cox"}


def mixed(outcome: Callable[..., Arguments]) -> Callable[..., Arguments]:
    def with_groups(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
        groups = np.arange(len(X)) // 5
        effects = rng.normal(size=groups.max() + 1)[groups]
        terms = {"X": X.assign(g=groups), "formula": " + ".join([*X.columns, "(1 | g)"])}
        return outcome(rng, X, signal + effects) | terms

    return with_groups


def smooth(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    curve = 1.5 * np.sin(1.5 * X["x0"].to_numpy())
    return normal(rng, X, signal + curve) | {"formula": ". + s(x0)"}


def weighted(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return normal(rng, X, signal) | {"weights": rng.gamma(2, 1, len(X))}


def incomplete(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    table = X.assign(x0=X["x0"].mask(rng.random(len(X)) < 0.2), site=np.resize([*"abc"], len(X)))
    return normal(rng, X, 2 * signal + (table["site"] == "a").to_numpy()) | {"X": table}


def strong(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    return normal(rng, X, 2 * signal)


# Outcomes with a fault.


def noisy(draw: Callable[[Rng, pd.DataFrame], Any]) -> Callable[..., Arguments]:
    return lambda rng, X, signal: {"y": signal + np.asarray(draw(rng, X)), "likelihood": "normal"}


def plus(outcome: Callable[..., Arguments], extra: Callable[..., Any]) -> Callable[..., Arguments]:
    """With a part of the signal that the model lacks."""
    return lambda rng, X, signal: outcome(rng, X, signal + np.asarray(extra(rng, X)))


def under(outcome: Callable[..., Arguments], likelihood: str) -> Callable[..., Arguments]:
    return lambda rng, X, signal: outcome(rng, X, signal) | {"likelihood": likelihood}


def inflated(outcome: Callable[..., Arguments]) -> Callable[..., Arguments]:
    def with_zeros(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
        arguments = outcome(rng, X, signal)
        return arguments | {"y": arguments["y"] * (rng.random(len(X)) > 0.2)}

    return with_zeros


def mislabelled(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
    arguments = bernoulli(rng, X, 3 * signal)
    return arguments | {"y": arguments["y"] | (rng.random(len(X)) < 0.25)}


def shifted(outcome: Callable[..., Arguments], shift: float) -> Callable[..., Arguments]:
    """The first row's signal is off by that much."""
    return plus(outcome, lambda rng, X: shift * (np.arange(len(X)) == 0))


def misplaced(outcome: Callable[..., Arguments]) -> Callable[..., Arguments]:
    """The row with the lowest signal has 10 recorded as its first predictor."""

    def with_slip(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
        table = X.assign(x0=X["x0"].mask(signal == signal.min(), 10.0))
        return outcome(rng, X, signal) | {"X": table}

    return with_slip


def crossing(likelihood: str) -> Callable[..., Arguments]:
    """A treatment's hazard ratio goes from 2 to 1/2."""

    def outcome(rng: Rng, X: pd.DataFrame, signal: np.ndarray) -> Arguments:
        treated = rng.random(len(X)) < 0.5
        hazards = rng.exponential(np.exp(-signal / 2))
        times = np.where(treated, np.maximum(hazards / 2, 2 * hazards - 1.2), hazards)
        return censored(rng, times, likelihood) | {"X": X.assign(treated=treated.astype(float))}

    return outcome


def square(rng: Rng, X: pd.DataFrame) -> Any:
    return 0.5 * (X["x0"] ** 2 - 1)


SHAPE = "predictive distribution"
CASES = [
    Case("normal", 100, normal),
    Case("normal", 1000, normal),
    Case("normal, log-normal predictors", 200, normal, skewed=True),
    Case("normal, 300 predictors", 100, strong, columns=300),
    Case("normal, (1 | g)", 200, mixed(normal)),
    Case("normal, s(x)", 200, smooth),
    Case("normal, weights", 200, weighted),
    Case("normal, missing values", 200, incomplete),
    Case("student-t", 200, student_t),
    Case("lognormal", 200, lognormal),
    Case("gamma", 200, gamma),
    Case("bernoulli", 500, bernoulli),
    Case("bernoulli, log-normal predictors", 200, bernoulli, skewed=True),
    Case("bernoulli, 300 predictors", 100, bernoulli, columns=300),
    Case("binomial", 200, binomial),
    Case("categorical", 200, categorical),
    Case("ordinal", 200, ordinal),
    Case("poisson", 200, poisson),
    Case("poisson, rare counts", 500, rare_counts),
    Case("poisson, (1 | g)", 200, mixed(poisson)),
    Case("negative-binomial", 200, negative_binomial),
    Case("weibull", 200, weibull),
    Case("censored lognormal", 200, censored_lognormal),
    Case("cox", 200, cox),
    Case("cox, grouped times", 200, grouped_cox),
    Case("normal, t noise with 3 df", 200, noisy(lambda rng, X: rng.standard_t(3, len(X))), SHAPE),
    Case("normal, gamma noise", 200, noisy(lambda rng, X: rng.gamma(3, 0.6, len(X))), SHAPE),
    Case("weibull, log-normal times", 500, under(censored_lognormal, "weibull"), SHAPE),
    Case(
        "normal, noise sd exp(0.4 x)",
        200,
        noisy(lambda rng, X: rng.normal(0, np.exp(0.4 * X["x0"]))),
        "calibration",
    ),
    Case("bernoulli, a quarter of labels set to 1", 500, mislabelled, "calibration"),
    Case("poisson, dispersion 1/3", 100, under(negative_binomial, "poisson"), "overdispersion"),
    Case(
        "binomial, noise of sd 0.6 in the log odds",
        200,
        plus(binomial, lambda rng, X: rng.normal(0, 0.6, len(X))),
        "overdispersion",
    ),
    Case("poisson, 20% more zeros", 200, inflated(poisson), "excess zeros"),
    Case("negative-binomial, 20% more zeros", 500, inflated(negative_binomial), "excess zeros"),
    Case("normal, 0.5 x²", 100, plus(normal, square), "curvature"),
    Case("normal, 0.5 x², 300 predictors", 100, plus(strong, square), "curvature", 300),
    Case("bernoulli, 0.75 x²", 500, plus(bernoulli, square), "curvature"),
    Case("poisson, 0.25 x²", 200, plus(poisson, square), "curvature"),
    Case("cox, 0.5 x²", 200, plus(cox, square), "curvature"),
    Case("normal, an outcome off by 7 sds", 200, shifted(normal, 7), "influential rows"),
    Case("poisson, a rate 20 times too high", 200, shifted(poisson, 6), "influential rows"),
    Case("normal, a predictor off by 10 sds", 200, misplaced(normal), "influential rows"),
    Case("bernoulli, a predictor off by 10 sds", 200, misplaced(bernoulli), "influential rows"),
    Case("cox, crossing hazards", 500, crossing("cox"), "proportional hazards"),
    Case("weibull, crossing hazards", 500, crossing("weibull"), "proportional hazards"),
]


def failed_checks(case: Case, seed: int) -> list[str]:
    arguments = case.simulate(np.random.default_rng([seed, CASES.index(case)]))
    sampler = "nuts" if arguments.get("likelihood") in ("poisson", "gamma") else "gibbs"
    method = {"method": f"{sampler}(chains=1, warmup=200, draws=600)"}
    table = sz.fit(**method | arguments, seed=seed).check()
    return list(table.index[~table["passed"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--seed", type=int, default=5000, help="that of the first run")
    parser.add_argument("--only", type=int, nargs="+", default=range(len(CASES)))
    options = parser.parse_args()
    quieten()
    warnings.simplefilter("ignore", UserWarning)  # of the rows that decide a fit
    seeds = range(options.seed, options.seed + options.runs)
    for case in (CASES[index] for index in options.only):
        found = [failed_checks(case, seed) for seed in seeds]
        counts = dict(Counter(name for names in found for name in names))
        own = f"{case.check} in {counts.get(case.check, 0)}, " if case.check else ""
        print(
            f"{case.name}, {case.rows} rows: {own}any check in {sum(map(bool, found))} of "
            f"{len(found)}. {counts or ''}",
            flush=True,
        )


if __name__ == "__main__":
    main()
