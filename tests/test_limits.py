import tracemalloc

import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.workflow.job import Job

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _two_gigabytes(monkeypatch):
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "2")


@pytest.mark.parametrize(
    ("columns", "choices", "message"),
    [
        (10_000, {}, r"gibbs on 20 rows and 10,001 weights would need about 2.99 GB.*draws=500"),
        (3, {"method": "nuts(draws=1e9)"}, r"need about [\d,]+ GB.*The method gibbs"),
        (3, {"model": "mlp(hidden=[2000, 2000])"}, "The method map with the laplace prior"),
        (3, {"model": "mlp(hidden=[1e5, 1e5])"}, "Even the cheapest"),
    ],
)
def test_a_fit_too_large_is_refused_with_a_cheaper_method(columns, choices, message, monkeypatch):
    monkeypatch.delattr(Job, "run")
    with pytest.raises(sz.InputError, match=message):
        sz.fit(rng.normal(size=(20, columns)), rng.normal(size=20), **choices)


def test_an_encoding_too_large_is_refused_before_it_is_made():
    X = rng.integers(0, 300, size=(5000, 2))
    with pytest.raises(
        sz.InputError, match="5,000 rows as 90,000 predictors would need about 22 GB"
    ):
        sz.fit(X, rng.normal(size=5000), formula="C(x0):C(x1) - 1")


def test_too_many_draws_are_refused():
    with pytest.raises(sz.InputError, match="100,000,000 draws of 9 rows"):
        sz.prior_predictive(np.arange(9.0), draws=10**8)


@pytest.mark.slow
def test_a_long_table_is_never_held_as_rows_by_draws(tmp_path, monkeypatch):
    """That would take 6.4 GB. NumPy's arrays are traced, and JAX's all pass through `blocks`."""
    X, sizes, real = rng.normal(size=(200_000, 2)), [], Predictive.blocks

    def blocks(predictive, function, rows):
        def watched(mixture):
            sizes.append(mixture.predictor.size)
            return function(mixture)

        return real(predictive, watched, rows)

    monkeypatch.setattr(Predictive, "blocks", blocks)
    choices = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
    tracemalloc.start()
    fit = sz.fit(X, X[:, 0] + rng.normal(size=len(X)), **choices)
    comparison, mean = sz.compare({"long": fit}), fit.summary()["mean"]["x0"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    comparison.save_report(tmp_path)
    assert (fit.diagnostics.draws, round(mean, 1)) == (4000, 1)
    assert comparison.table.loc["long", "elpd"] / len(X) == pytest.approx(-1.419, abs=0.01)
    assert max(peak, 8 * max(sizes)) < 3e8
