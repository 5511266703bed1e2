"""What a release saved still opens, and what it computed is still computed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.comparison.identity import same_posterior
from shrinkzoo.workflow.fit import result_of
from tests.marks import slow
from tests.problems import pose
from tests.release.cases import CASES, SAVED

pytestmark = pytest.mark.brief
FILES = sorted(SAVED.glob("*.nc"))
EARLIER = sorted(Path(__file__).with_name("earlier").glob("*.nc"))
QUICK = {
    "exact-offset",
    "exact-updated",
    "gibbs-projected",
    "map-lasso",
}
# With these, every format version and kind of model is among the files whose answers are checked.
QUICK_FILES = QUICK | {
    "cnn-mixture",
    "flax-vadam",
    "gibbs-formula",
    "gibbs-terms",
    "mil-ivon",
    "mlp-pruned",
}


def name_of(path):
    return path.stem.partition("-")[2]


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def load(path):
    return sz.load(path, **CASES[name_of(path)].module())


def assert_same_answers(found, expected, rtol):
    def close_to(value):
        return pytest.approx(value, rel=100 * rtol) if isinstance(value, float) else value

    for key in ("choices", "names", "num_parameters", "log_evidence"):
        assert found[key] == close_to(expected[key])
    for key, value in expected["diagnostics"].items():  # to which later releases may add
        assert found["diagnostics"][key] == close_to(value)
    for key in ("summary", "predict", "uncertainty", "log_density"):
        sizes = np.nan_to_num(np.abs(expected[key])).max(0) + 1e-6
        np.testing.assert_allclose(found[key] / sizes, expected[key] / sizes, 0, rtol, err_msg=key)


def without_r_hat(answers):
    """Its two middle draws tie in their distance from the median, and rounding breaks the tie."""
    kept = [name != "r_hat" for name in answers["names"][1]]
    summary = np.array(answers["summary"])[:, kept]
    return answers | {"summary": summary, "diagnostics": answers["diagnostics"] | {"r_hat": None}}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_fit_opens_with_its_choices_and_its_size(path):
    fit, expected = load(path), recorded(path)
    assert [fit.model, fit.prior, fit.method] == expected["choices"]
    assert fit.num_parameters == expected["num_parameters"]


@pytest.mark.parametrize(
    "path", [x if name_of(x) in QUICK_FILES else slow(x) for x in FILES], ids=lambda x: x.stem
)
def test_a_saved_fit_gives_the_answers_that_it_gave(path, tmp_path):
    case, fit = CASES[name_of(path)], load(path)
    assert_same_answers(case.answers(fit), recorded(path), rtol=1e-6)
    fit.save(tmp_path / "again.nc")
    again = sz.load(tmp_path / "again.nc", **case.module())
    assert (again.diagnostics, again.notices) == (fit.diagnostics, fit.notices)
    assert_same_answers(case.answers(again), recorded(path), rtol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name, case in CASES.items()
        if case.repeatable
    ],
)
def test_a_seed_gives_the_answers_that_it_gave(name):
    fit = CASES[name].fit()
    rtol = 1e-6 if fit.model.startswith("linear") else 1e-3  # most networks train in float32
    pinned = min(SAVED.glob(f"v[{CASES[name].seeded_since}-9]-{name}.nc"))
    found, expected = CASES[name].answers(fit), recorded(pinned)
    assert_same_answers(without_r_hat(found), without_r_hat(expected), rtol)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("exact-offset", "exact"),
        ("exact-updated", "exact"),
        slow("nuts-bernoulli", "von(steps=40)"),
    ],
)
def test_a_saved_reference_judges_a_new_fit_of_its_posterior_and_no_other(name, method):
    case = CASES[name]

    def fit(**changes):
        first = sz.fit(**case.rows(0), **case.choices | {"method": method} | changes)
        return first.update(**case.rows(1)) if case.update else first

    fits = {"old": load(SAVED / f"v2-{name}.nc"), "new": fit(), "other": fit(likelihood_weight=2)}
    table = sz.compare(fits).table
    assert table.loc["old", "verdict"] == "reference"
    assert table.loc["new", "reference"] == "old"
    assert table.loc["other", "reference"] != "old"


def test_an_earlier_fit_keeps_its_means_and_its_prior_on_treatment_contrasts():
    old = load(SAVED / "v2-gibbs-formula.nc")
    case = CASES["gibbs-formula"]
    X = case.rows(0)["X"]
    assert old.encode(X)["center(patchy)"][X["patchy"].isna()].abs().max() < 1e-12
    new = pose(**case.rows(0), **{x: case.choices[x] for x in ("prior", "formula")})
    result = result_of(old)
    assert not same_posterior((result.setup, result.rows), (new.setup, new.rows))


@pytest.mark.parametrize("path", EARLIER, ids=lambda path: path.stem)
def test_the_first_files_of_each_format_version_open(path):
    expected = recorded(path)
    fit = sz.load(path)
    assert fit.prior == expected["prior"]
    assert fit.summary().iloc[:, 0].to_dict() == pytest.approx(expected["means"])
    np.testing.assert_allclose(
        fit.predict(pd.DataFrame(expected["X"]), expected.get("bags")),
        expected["predictions"],
        rtol=1e-6,
    )
    elpd = sz.compare({"old": fit}).table["elpd"]
    assert np.isfinite(elpd).all() == fit.model.startswith("linear")
