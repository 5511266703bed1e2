"""A simulated multi-centre study with an outcome of each kind, and maximum likelihood fits."""

import numpy as np
import pandas as pd
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit

GRADES = ["low", "medium", "high"]
WIDE = "normal(scale=10)"


def study(rows=240, centres=12, seed=0):
    """Only dose has a slope. `level` and `visits` also have centres' effects and a curve in age."""
    rng = np.random.default_rng(seed)
    dose, age, marker = rng.normal(size=(3, rows))
    centre = np.arange(rows) % centres
    signal = dose + np.linspace(-1.5, 1.5, centres)[centre] + 1.5 * np.cos(1.5 * age)
    times = 100 * (rng.exponential(size=rows) / np.exp(dose)) ** 0.7
    ends = rng.uniform(20, 300, rows)
    tried = rng.integers(1, 9, rows)
    grades = np.digitize(dose + rng.logistic(size=rows), [-1, 0.5])
    return pd.DataFrame(
        {
            "dose": 5 + 2 * dose,
            "age": 50 + 10 * age,
            "marker": marker,
            "centre": [f"c{number}" for number in centre],
            "level": 20 + 3 * (signal + 0.7 * rng.normal(size=rows)),
            "visits": rng.poisson(np.exp(signal / 2)),
            "time": np.minimum(times, ends),
            "died": 1 * (times <= ends),
            "grade": pd.Categorical.from_codes(grades, GRADES, ordered=True),
            "cured": rng.binomial(tried, expit(dose)),
            "tried": tried,
        }
    )


def maximize(log_likelihood, start):
    """The estimates, and their standard errors."""

    def loss(point):
        return -log_likelihood(point).sum()

    best = minimize(loss, start).x
    hessian = approx_fprime(best, lambda point: approx_fprime(point, loss, 1e-5), 1e-4)
    return best, np.sqrt(np.diag(np.linalg.inv(hessian)))


def assert_near(summary, estimates, errors):
    """Under a wide prior, the posterior is nearly the estimates' sampling distribution."""
    np.testing.assert_array_less(abs(summary["mean"] - estimates), 0.35 * errors)
    np.testing.assert_allclose(summary["sd"], errors, rtol=0.1)


def draws_of(fit):
    return fit.to_arviz(pointwise=False).posterior.dataset.stack(sample=("chain", "draw"))
