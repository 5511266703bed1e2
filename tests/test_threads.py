"""Fits in several threads at once. `benchmarks.threads` runs more of them, many times over."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from threadpoolctl import threadpool_info, threadpool_limits

import shrinkzoo as sz
from shrinkzoo.models import Horseshoe
from shrinkzoo.runtime.parallel import one_blas_thread
from tests.problems import easy_problem

pytestmark = pytest.mark.brief


def test_two_threads_that_trace_at_once_keep_their_own_sites():
    in_step = Barrier(2, timeout=60)

    def model(name):
        in_step.wait()  # both threads' handlers are now in place
        Horseshoe(scale=1).sample(name, 2)
        in_step.wait()
        numpyro.sample(f"{name}.last", dist.Normal())
        in_step.wait()

    def sites(name):
        return set(handlers.trace(handlers.seed(model, 0)).get_trace(name))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(sites, "ab")
    assert {"a", "a.last"} < first
    assert {name[0] for name in first} == {"a"}
    assert {name[0] for name in second} == {"b"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_fits_and_predictions_in_threads_equal_the_serial_ones():
    X, y = easy_problem("normal", rows=31)  # a shape of its own, so that the threads must trace

    def answers(choices):
        fit = sz.fit(X, y, method=choices[0], prior=choices[1])
        return pd.concat([fit.summary(), fit.predict(X)])

    cases = [("cavi(steps=9)", "ard"), ("cavi(steps=9)", "laplace"), ("map(steps=9)", "flat")]
    with ThreadPoolExecutor(len(cases)) as pool:
        together = list(pool.map(answers, cases))
    for found, case in zip(together, cases, strict=True):
        pd.testing.assert_frame_equal(found, answers(case), check_exact=True)


def test_blas_gets_its_threads_back_after_fits_that_overlap():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, user_api="blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_samplers_in_threads_leave_blas_as_they_found_it(regression):
    def fit(draws):
        sz.fit(*regression, prior="horseshoe", method=f"gibbs(draws={draws})")

    fit(100)  # which loads every library
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(3) as pool:
        list(pool.map(fit, [500, 1000, 2000]))
        assert {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"} == {2}
