"""Group-level terms, smooths, and survival, ordinal and binomial outcomes work everywhere."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, cross_val_score

import shrinkzoo as sz
from shrinkzoo.inference.mcmc.gibbs.outer.runner import OuterRunner
from shrinkzoo.workflow import checkpoint, streaming
from tests.studies import study

pytestmark = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
TRAINING, HELD_OUT = study(), study(centres=14, seed=1)
PREDICTORS = ["dose", "age", "marker"]
TERMS = "dose + marker + s(age) + (1 | centre)"


class Kind(NamedTuple):
    likelihood: str
    columns: dict  # of the study, by the argument that takes each
    slope: float  # of dose
    formula: str | None = None

    def rows(self, frame):
        X = frame[PREDICTORS + ["centre"] * ("|" in str(self.formula))]
        return {"X": X} | {argument: frame[name] for argument, name in self.columns.items()}

    def fit(self, frame=TRAINING, **options):
        choices = {"likelihood": self.likelihood, "formula": self.formula}
        return sz.fit(**self.rows(frame), **choices | options)


TIMES = {"y": "time", "events": "died"}
OUTCOMES = {
    "cox": Kind("cox", TIMES, 0.5),
    "weibull": Kind("weibull", TIMES, -0.35),
    "lognormal": Kind("lognormal", TIMES, -0.35),
    "ordinal": Kind("ordinal", {"y": "grade"}, 0.5),
    "binomial": Kind("binomial", {"y": "cured", "trials": "tried"}, 0.5),
}
KINDS = OUTCOMES | {
    "terms": Kind("normal", {"y": "level"}, 1.5, TERMS),
    "slopes": Kind("normal", {"y": "level"}, 1.5, "age + marker + dose + (dose | centre)"),
    "counts": Kind("poisson", {"y": "visits"}, 0.25, TERMS),
    "frailty": Kind("cox", TIMES, 0.5, TERMS),
}
CENTRES = Kind("normal", {"y": "level"}, 1.5, "age + marker + dose + (1 | centre)")


def check_workflow(kind, fit, folder):
    """Returns the leave-one-out score, which a network's approximation lacks."""
    scored = kind.rows(HELD_OUT)
    new = {name: scored[name] for name in ("X", "trials") if name in scored}
    table, densities = fit.predict(**new), fit.log_density(**scored)
    shuffled = scored | {"X": scored["X"].assign(dose=HELD_OUT["dose"].to_numpy()[::-1])}
    assert np.isfinite(table).all(axis=None)
    assert densities.mean() > fit.log_density(**shuffled).mean() + 0.1
    assert fit.predict_draws(**new, draws=5).shape == (5, len(HELD_OUT))
    assert (fit.uncertainty(**new) >= 0).all(axis=None)

    small = fit.prune()
    assert small.num_parameters < fit.num_parameters
    assert small.log_density(**scored).mean() > densities.mean() - 0.05
    for own in (fit, small):
        own.save(folder / "fit.nc")
        again = sz.load(folder / "fit.nc")
        pd.testing.assert_frame_equal(again.summary(), own.summary())
        pd.testing.assert_frame_equal(again.predict(**new), own.predict(**new))
        np.testing.assert_allclose(again.log_density(**scored), own.log_density(**scored))

    comparison = sz.compare({"whole": fit, "small": small})
    page = comparison.save_report(folder, **scored).read_text(encoding="utf-8")
    assert "too degenerate" not in page
    assert ("Kaplan-Meier" in page) == ("events" in scored)
    return comparison.table.loc["whole", "elpd"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "nuts", "svi", "vadam"])
@pytest.mark.parametrize("name", KINDS)
def test_each_works_with_each_method(name, method, tmp_path):
    kind = KINDS[name]
    fit = kind.fit(method=method)
    assert fit.summary().loc["dose", "mean"] == pytest.approx(kind.slope, rel=0.3)
    assert fit.diagnostics.trusted or method in ("svi", "vadam")
    assert fit.diagnostics.converged
    in_sample = fit.log_density(**kind.rows(TRAINING)).sum()
    assert in_sample - 60 < check_workflow(kind, fit, tmp_path) < in_sample


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTCOMES)
def test_each_likelihood_works_on_a_network(name, tmp_path):
    kind = OUTCOMES[name]
    fit = kind.fit(model="mlp(hidden=[8])")
    assert fit.summary().iloc[:, 0].idxmax() == "dose"
    check_workflow(kind, fit, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_an_update_is_a_fit_to_all_the_rows(name):
    kind = KINDS[name]
    found = kind.fit().update(**kind.rows(HELD_OUT)).summary().loc["dose"]
    expected = kind.fit(pd.concat([TRAINING, HELD_OUT], ignore_index=True)).summary().loc["dose"]
    assert found["mean"] == pytest.approx(expected["mean"], abs=0.4 * expected["sd"])
    assert found["sd"] == pytest.approx(expected["sd"], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [KINDS["frailty"], KINDS["slopes"], CENTRES])
def test_a_resumed_fit_equals_one_that_ran_through(kind, tmp_path, monkeypatch):
    whole, compute = kind.fit(), OuterRunner._compute

    def dying(runner, *arguments):
        if runner._taken > 300:
            raise KeyboardInterrupt
        return compute(runner, *arguments)

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(OuterRunner, "_compute", dying)
    with pytest.raises(KeyboardInterrupt):
        kind.fit(checkpoint=tmp_path)
    monkeypatch.setattr(OuterRunner, "_compute", compute)
    resumed = kind.fit(checkpoint=tmp_path)
    pd.testing.assert_frame_equal(resumed.summary(), whole.summary(), check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cox", "weibull", "binomial"])
def test_events_and_trials_are_streamed(name, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 5003)
    kind = OUTCOMES[name]
    table = study(rows=20_000)[[*PREDICTORS, *kind.columns.values()]]
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=3000)
    fit = sz.fit(tmp_path / "rows.parquet", **kind.columns, likelihood=name, method="vadam")
    assert any("Streaming 20,000 rows" in notice for notice in fit.notices)
    assert fit.summary().loc["dose", "mean"] == pytest.approx(kind.slope, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_each_has_a_prior_predictive_distribution(name):
    kind = KINDS[name]
    rows = kind.rows(TRAINING)
    rows.pop("events", None)
    draws = sz.prior_predictive(**rows, likelihood=kind.likelihood, formula=kind.formula, draws=50)
    assert draws.shape == (50, len(TRAINING))
    assert len(np.unique(draws)) > 2


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTCOMES)
def test_a_linear_fit_is_exported(name, tmp_path):
    OUTCOMES[name].fit().prune().to_onnx(tmp_path / "fit.onnx")  # which checks itself
    assert (tmp_path / "fit.onnx").stat().st_size


@pytest.mark.slow
def test_scikit_learn_has_the_terms_and_the_outcomes():
    X = TRAINING[[*PREDICTORS, "centre"]]
    regressor = sz.ShrinkageRegressor(formula=TERMS)
    known = cross_val_score(regressor, X, TRAINING["level"], cv=2)
    new = cross_val_score(regressor, X, TRAINING["level"], groups=X["centre"], cv=GroupKFold(2))
    assert 0.3 < new.mean() < 0.7 < known.mean()

    X, new_X = TRAINING[PREDICTORS], HELD_OUT[PREDICTORS]
    survival = sz.ShrinkageRegressor().fit(X, TRAINING["time"], events=TRAINING["died"])
    assert survival.score(new_X, HELD_OUT["time"], events=HELD_OUT["died"]) > 0.68
    binomial = sz.ShrinkageRegressor().fit(X, TRAINING["cured"], trials=TRAINING["tried"])
    assert binomial.score(new_X, HELD_OUT["cured"], trials=HELD_OUT["tried"]) > 0.5
    ordinal = sz.ShrinkageClassifier(likelihood="ordinal").fit(X, TRAINING["grade"])
    chances = pd.DataFrame(ordinal.predict_proba(new_X), columns=ordinal.classes_)
    pd.testing.assert_frame_equal(chances, ordinal.fit_.predict(new_X), check_like=True)
