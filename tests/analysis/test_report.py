"""The page, as headless Chromium shows it."""

import base64
import os
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest

import shrinkzoo as sz
from tests.problems import curved_problem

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


def test_the_page_opens_with_findings_and_has_every_plot(show, nuts_fit, vadam_fit, regression):
    other = sz.fit(*regression, prior="horseshoe", method="nuts", seed=1)
    page = show({"truth": nuts_fit, "fast": vadam_fit, "again": other})
    opening = page.locator("section").first.inner_text()
    assert "dose and age matter" in opening
    assert "Trust truth" in opening
    plots = {
        "forest": 1,
        "marginals": 1,
        "shrinkage": 1,
        "chains": 4,
        "optimizers": 1,
        "predictive": 3,
        "ranking": 1,
    }
    assert {name: page.locator(f"#{name} img").count() for name in plots} == plots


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
    assert f"\t{inputs} of 3\n" in page.locator("#survivors").inner_text()


@pytest.mark.slow
def test_tempering_and_lost_signal_open_the_page(show, mil_fit):
    page = show({"hot": mil_fit, "bare": mil_fit.prune(keep=0)})
    assert "tempered in hot and bare" in page.locator("#findings").inner_text()
    assert "No signal is left in bare" in page.locator("#findings").inner_text()
    assert "training rows" in page.locator("#calibration").inner_text()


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
