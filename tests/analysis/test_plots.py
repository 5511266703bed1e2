"""Figures show the fit's own numbers, and leave Matplotlib as it was."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import shrinkzoo as sz
from tests.release.cases import SAVED

MAGIC = {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}


@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        ("coefficients", "pdf"),
        ("selection", "png"),
        ("effects", "svg"),
        ("check", "pdf"),
        ("trace", "png"),
    ],
)
def test_a_figure_is_labelled_and_saved(gibbs_fit, kind, suffix, tmp_path):
    settings = dict(plt.rcParams)
    figure = gibbs_fit.plot(kind, path=tmp_path / f"figure.{suffix}")
    assert all(axes.get_xlabel() for axes in figure.axes)
    content = (tmp_path / f"figure.{suffix}").read_bytes()
    assert content.startswith(MAGIC[suffix])
    assert b"/Type3" not in content
    assert (plt.get_fignums(), dict(plt.rcParams)) == ([], settings)


def test_the_curve_and_the_forest_are_the_tables(gibbs_fit, regression):
    curve = gibbs_fit.plot("effects", "age", values=[40, 50, 60]).axes[0].lines[0]
    table = gibbs_fit.effects("age", [40, 50, 60])
    np.testing.assert_allclose(curve.get_xydata(), table[["value", "mean"]])
    axes = gibbs_fit.plot("coefficients", top=2).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["dose", "age"]
    summary = gibbs_fit.summary(per_sd=True, detail=True)[:2]
    np.testing.assert_allclose(axes.lines[0].get_xdata(), summary["median"])
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, summary[["lower", "upper"]])


def test_hazard_ratios_and_survival_curves():
    fit = sz.load(SAVED / "v6-gibbs-cox.nc")
    axes = fit.plot("coefficients").axes[0]
    assert (axes.get_xscale(), axes.get_xlabel()[:12]) == ("log", "hazard ratio")
    assert fit.plot("survival").axes[0].get_ylabel() == "share surviving"


def test_a_rejected_fit_is_faint(regression):
    X, y = regression
    known = {"prior": "normal(scale=1)", "likelihood": "normal(noise=1)"}
    with pytest.warns(sz.ConvergenceWarning):
        short = sz.fit(X, y, method="gibbs(draws=20)", **known)
    comparison = sz.compare({"exact": sz.fit(X, y, **known), "short": short})
    strong, faint = comparison.plot("coefficients").axes[0].collections[::2]
    assert faint.get_color()[0, :3].min() > 0.65 > strong.get_color()[0, :3].min()
    assert {axes.get_title() for axes in comparison.plot("marginals").axes} >= set(X)
    assert comparison.plot("scores").axes[0].get_xlabel().startswith("elpd below the best fit")


def test_names_stay_text_in_a_figure_and_in_a_notebook(regression, tmp_path):
    X, y = regression
    names = [r"$\frac{a$", "<b>bold</b>", "_under", "a & b"]
    fit = sz.fit(X.set_axis(names, axis=1), y.rename("<i>$y^$"), prior="horseshoe")
    for kind in ("coefficients", "selection", "effects"):
        fit.plot(kind).savefig(tmp_path / "outside_our_style.png")
    fit.plot("coefficients", path=tmp_path / "figure.svg")
    assert names[0] in (tmp_path / "figure.svg").read_text(encoding="utf-8")
    for html in (fit._repr_html_(), sz.compare({names[1]: fit})._repr_html_()):
        assert "&lt;b&gt;bold" in html
        assert "<i>" not in html


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("coeficients", {}, "Did you mean 'coefficients'"),
        ("survival", {}, "for a fit with events"),
        ("trace", {"by": "age"}, "no option 'by'"),
        ("effects", {"by": "age"}, "Name the column"),
        ("selection", {"path": "figure.doc"}, "must end in .png, .pdf or .svg"),
    ],
)
def test_bad_arguments_name_the_cause(gibbs_fit, kind, options, message):
    with pytest.raises(sz.InputError, match=message):
        gibbs_fit.plot(kind, **options)
