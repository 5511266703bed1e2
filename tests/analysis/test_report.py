"""The page, as headless Chromium shows it."""

import base64
import os
import re
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from tests.problems import curved_problem, genes

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
HOSTILE = ["<script>document.title='x'</script>", r"$\frac{a$ /b", "=SUM(A1)", "体重"]


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of some fits, and checks what holds for every report."""

    def show(fits, *held_out):
        url, page, requests = (
            sz.compare(fits).save_report(tmp_path, *held_out).as_uri(),
            browser.new_page(),
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert [other for other in requests if not other.startswith("data:")] == [url]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator(".undrawn").count() == 0
        for width in (400, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert plt.get_fignums() == []
        return page

    return show


def numbers(text):
    return [float(x.replace("−", "-")) for x in re.findall(r"−?\d+\.?\d*", text)]


def test_the_page_opens_with_the_question_and_has_every_plot(show, nuts_fit, vadam_fit, regression):
    other = sz.fit(*regression, prior="horseshoe", method="nuts", seed=1)
    page = show({"truth": nuts_fit, "fast": vadam_fit, "again": other})
    sections = page.evaluate("[...document.querySelectorAll('section')].map(x => x.id)")
    assert sections[:7] == "question findings checks effects selection methods trust".split()  # noqa: SIM905
    question = page.locator("#question").inner_text()
    assert "120 rows, with 4 predictors" in question
    assert "y ~ dose + age + site + hour" in question
    assert "The model passed" in question
    X, y = regression
    hat = np.c_[np.ones(120), X[["dose", "age"]]]
    hat = hat @ np.linalg.pinv(hat)
    left_out = np.sqrt(np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))
    error = re.search("leave-one-out .* error is (.*), against (.*) for", question)
    assert list(map(float, error.groups())) == pytest.approx([left_out, y.std(ddof=0)], rel=0.02)

    assert "dose and age matter" in page.locator("#findings").inner_text()
    *_, step, direction, size = (
        page.locator("#findings tr", has_text="age").inner_text().split("\t")
    )
    assert (step, direction) == ("per 10 more", "lower")
    expected = 10 * nuts_fit.draws()["age"].quantile([0.5, 0.05, 0.95])
    assert numbers(size) == pytest.approx(list(expected), abs=0.005)
    assert "(Carvalho, Polson & Scott 2010)" in page.locator("#methods").inner_text()
    assert "The computation of truth can be trusted" in page.locator("#trust").inner_text()
    plots = dict.fromkeys(("checks", "effects", "selection", "forest", "marginals"), 1)
    plots |= {"shrinkage": 1, "chains": 4, "optimizers": 1, "ranking": 1}
    assert {name: page.locator(f"#{name} img").count() for name in plots} == plots


def test_a_misfit_and_a_set_are_at_the_top_and_nothing_unfitted_is_named(show):
    X, y = genes()
    fit = sz.fit(X, y + 0.01 * (X["age"] - 50) ** 2, prior="horseshoe")
    page = show({"horseshoe(expected_nonzero=2)/gibbs(chains=4)": fit})
    assert fit.diagnostics.trusted
    assert page.locator("h1").inner_text() == "What predicts y?"
    assert "does not fit the data: it fails on" in page.locator("#question").inner_text()
    assert "s(age)" in page.locator("#checks").inner_text()
    members = page.locator("#findings tr", has_text="At least one of these 3").inner_text()
    assert all(name in members for name in ("g1", "g2", "g3"))
    assert page.locator("#verdicts tbody th").inner_text() == "horseshoe/gibbs"
    text = page.locator("body").text_content()
    assert not re.search("(?i)nuts|network|point mass|k-hat|ELBO|spike|class|energy", text)


def test_text_stays_text(show, regression, tmp_path):
    X, y = regression
    sz.fit(X.set_axis(HOSTILE, axis=1), y, prior="horseshoe", method="nuts").save(
        tmp_path / "fit.nc"
    )
    page = show({"=<b>bold</b>": sz.load(tmp_path / "fit.nc")})
    assert page.locator("script").count() == 0
    assert all(name in page.locator("body").text_content() for name in [*HOSTILE, "=<b>bold</b>"])
    drawn = base64.b64decode(page.locator("#forest img").get_attribute("src").partition(",")[2])
    assert all(name in drawn.decode() for name in HOSTILE[1:])
    assert "\n'=<b>" in (tmp_path / "comparison.csv").read_text(encoding="utf-8")


def test_networks_are_reported_on_held_out_rows(show, mlp_fit):
    page = show({"whole": mlp_fit, "small": mlp_fit.prune()}, *curved_problem("normal", seed=1))
    assert "x0 matters" in page.locator("#findings").inner_text()
    plots = dict.fromkeys(("frontier", "relevance", "optimizers", "calibration"), 1) | {"forest": 0}
    assert {name: page.locator(f"#{name} img").count() for name in plots} == plots
    assert "held-out rows." in page.locator("#frontier").inner_text()
    inputs = (mlp_fit.prune().summary()["relevance"] > 0).sum()
    assert (
        f"\t{inputs} of 3\t{mlp_fit.prune().multiply_adds}\n"
        in page.locator("#survivors").inner_text()
    )


@pytest.mark.slow
def test_tempering_and_lost_signal_are_reported(show, mil_fit):
    page = show({"hot": mil_fit, "bare": mil_fit.prune(keep=0)})
    assert "tempered in hot and bare" in page.locator("#trust").inner_text()
    assert "No signal is left in bare" in page.locator("#trust").inner_text()
    assert "training rows" in page.locator("#calibration").inner_text()


@pytest.mark.slow
def test_classes_are_reported(show, iris_fit):
    page = show({"iris": iris_fit})
    assert "petal_width" in page.locator("#findings").inner_text()


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.slow
def test_1500_columns_stay_readable(show):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1500))
    fit = sz.fit(X, 4 * X[:, 1234] + rng.normal(size=60), prior="spike-and-slab", method="vadam")
    page = show({"wide": fit})
    assert "x1234 matters" in page.locator("#findings").inner_text()
    assert "18 most important of 1,500" in page.locator("#forest").inner_text()
    assert page.evaluate("document.documentElement.scrollHeight") < 5000


@pytest.mark.slow
def test_ratios_are_by_predictor_and_in_the_data_s_units(show):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": rng.choice(["a", "b", "c"], 600), "x": rng.uniform(-3, 3, 600)})
    counts = rng.poisson(np.exp(1 + 0.7 * (X["arm"] == "c") - X["x"] ** 2 / 4))
    formula = "C(arm, Treatment('a')) + s(x)"
    fit = sz.fit(X, pd.Series(counts, name="visits"), formula=formula, likelihood="poisson")
    page = show({"counts": fit})
    assert page.locator("h1").inner_text() == "What predicts visits?"
    findings = page.locator("#findings").inner_text()
    assert "Rate ratio" in findings
    assert "s(x)[" not in findings
    size = page.locator("#findings tr", has_text="c against a").inner_text().split("\t")[-1]
    expected = np.exp(fit.draws()["arm[c]"].quantile([0.5, 0.05, 0.95]))
    assert numbers(size) == pytest.approx(list(expected), abs=0.005)
    assert re.findall("against [^ac\t]+\t(\\w+)", findings) == ["higher", "lower"]
