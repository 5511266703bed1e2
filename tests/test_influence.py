"""Rows that decide a fit are named, and so is a signal that the data cannot tell from noise."""

import re

import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.data.io.sources import on_disk
from shrinkzoo.data.rarities import offer, revealing_sample
from tests.marks import slow
from tests.problems import pose, sparse_regression

pytestmark = pytest.mark.brief
QUICK = {"prior": "normal(scale=1)", "likelihood": "normal(noise=1)"}


def study(rows=120, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns)), index=[f"r{x}" for x in range(rows)])
    return X.add_prefix("x"), 3 * X[0] + rng.normal(size=rows)


def test_a_row_of_totals_is_named_with_what_it_changes():
    rng = np.random.default_rng(0)
    shops = pd.DataFrame({"staff": rng.integers(5, 30, 60), "ads": rng.uniform(1, 9, 60)})
    shops["sales"] = 200 + 10 * shops["ads"] + 10 * rng.normal(size=60)
    shops.loc["Gesamt"] = shops.sum()
    (notice,) = pose(shops[["staff", "ads"]], shops["sales"]).warnings
    assert notice.startswith("Row 'Gesamt' decides this fit.")
    stated = re.search(r"'staff' from (\S+) to ([\d.]+)", notice).groups()
    for rows, value in zip((shops[:-1], shops), stated, strict=True):
        exact = np.linalg.lstsq(rows[["staff", "ads"]].assign(one=1), rows["sales"])[0][0]
        assert float(value) == pytest.approx(exact, rel=0.01)


def test_a_code_gets_a_notice_and_a_warning_in_a_fit_and_in_an_update():
    X, y = study()
    coded = X.copy()
    coded.loc["r17", "x0"] = 99999
    with pytest.warns(UserWarning, match="Row 'r17' decides this fit.*'x0' from [23]") as caught:
        fit = sz.fit(coded, y, **QUICK)
    assert str(caught[0].message) in fit.notices
    assert caught[0].filename == __file__
    earlier = sz.fit(X[60:], y[60:], **QUICK)
    with pytest.warns(UserWarning, match="Row 'r17' decides"):
        assert any("'r17'" in text for text in earlier.update(coded[:60], y[:60]).notices)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, 4),
        ({}, 300),
        ({"likelihood": "bernoulli"}, 4),
        ({"model": "mlp"}, 4),
        slow({"likelihood": "student-t"}, 4),
    ],
)
def test_rows_that_share_a_code_do_not_mask_each_other(options, columns):
    X, y = study(columns=columns)
    y = y > 0 if options.get("likelihood") == "bernoulli" else y
    assert not pose(X, y, **options).warnings
    X.iloc[[3, 40, 41], 0] = -9999
    (notice,) = pose(X, y, **options).warnings
    assert notice.startswith("Rows 'r3', 'r40' and 'r41' decide")
    assert "'x0'" in notice


@pytest.mark.parametrize(
    ("options", "value"),
    [({}, 99999), ({}, 25), ({"model": "mlp"}, 99999), slow({"likelihood": "poisson"}, 9999)],
)
def test_an_outcome_can_decide_the_fit_too(options, value):
    X, y = study()
    y = np.exp(y / 6).round() if options.get("likelihood") else y
    (notice,) = pose(X, y.mask(y.index == "r5", value), **options).warnings
    assert notice.startswith("Row 'r5' decides")


@pytest.mark.parametrize("num_missing", [2, 10, 70])
def test_missing_values_in_its_column_neither_hide_a_code_nor_take_the_blame(num_missing):
    X, y = study()
    X.iloc[:num_missing, 0] = np.nan
    assert not pose(X, y).warnings
    X.loc["r100", "x0"] = 99999
    (notice,) = pose(X, y).warnings
    assert notice.startswith("Row 'r100' decides")


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (np.random.default_rng(1).normal(50, 15, 100), -99, 2),
        (np.random.default_rng(1).normal(50, 15, 100), 999, 25),
        (np.arange(200) % 5 + 1, -9, 3),
        (np.arange(500) % 25 == 7, 99999, 1),
        (np.arange(9), 99999, 1),
    ],
    ids=["ages", "a quarter", "a scale of five", "a rare indicator", "nine rows"],
)
def test_a_code_is_found_in_any_kind_of_column(values, code, count):
    y = 3 * values / values.std() + np.random.default_rng(0).normal(size=len(values))
    assert not pose(values, y).warnings
    (notice,) = pose(np.where(np.arange(len(y)) < count, code, values), y).warnings
    assert re.match(r"Rows? 0\b.*'x0'", notice)


def test_a_code_outside_a_streamed_table_s_sample_is_brought_into_it(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, (20_000, 2))
    X[:] = np.random.default_rng(0).normal(size=X.shape)
    X[12_345, 1] = 99999
    partitions = on_disk(X, np.array(X[:, 0]), None, None).partitions(5000)
    sample = revealing_sample([offer(x, 200, len(X)) for x in partitions], 200, len(X)).rows
    assert pose(sample.X, sample.y).warnings[0].startswith("Row 12345 decides")


def test_a_row_that_does_not_count_decides_nothing():
    X, y = study()
    X.iloc[0, 0] = 99999
    assert not pose(X, y, weights=np.arange(120) > 0).warnings
    assert not pose(X, y.mask(y.index == "r0")).warnings


@pytest.mark.slow
def test_clean_data_are_left_alone():
    fired = 0
    for seed in range(200):
        X, y = study(*[(25, 3), (120, 4), (300, 20), (40, 100)][seed % 4], seed)
        if seed % 3 == 0:  # long tails in the predictors are no fault
            X, y = np.exp(X), y - 3 * X["x0"] + 3 * np.exp(X["x0"])
        fired += bool(pose(X, y).warnings)
    assert fired < 4
    assert not pose(*sparse_regression()).warnings


@pytest.mark.parametrize("name", ["diabetes", "iris", "penguins", "musk1"])
def test_the_bundled_tables_get_no_warning(name):
    table = sz.read_table(name)
    outcome = "y" if "y" in table else "species"
    bags = table.pop("bag") if "bag" in table else None
    problem = pose(table.drop(columns=outcome), table[outcome], bags=bags)
    assert not problem.warnings
    assert not any("repeat" in text for text in problem.setup.notices)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    ("columns", "method"), [(160, "gibbs(chains=1, warmup=40, draws=40)"), slow(1000, "auto")]
)
def test_many_small_effects_are_said_to_look_like_noise(columns, method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, columns))
    noise = 0.5 * rng.normal(size=40)

    def is_said(y):
        notices = sz.fit(X, y, method=method).notices
        return any("cannot tell that noise from signal" in text for text in notices)

    assert is_said(X @ rng.normal(scale=3 / columns**0.5, size=columns) + noise)
    assert not is_said(2 * X[:, 0] - X[:, 1] + noise)
