"""An Arrow-backed frame gives the same problem as the NumPy-backed one."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import shrinkzoo as sz
from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_table
from tests.problems import pose

COLUMNS = {
    "x": pa.array([0.5, np.nan, 2, None, 1, 3] * 2),
    "site": pa.array(["u", " ", "v", "", "u", None] * 2),
    "text": pa.array(["1.5", "2", "", "4", "5", "7"] * 2, pa.large_string()),
    "code": pa.array([10, 20, 30, 10, None, 20] * 2).dictionary_encode(),
    "flag": pa.array([True, None, False, True] * 3),
    "n": pa.array([1, 2, None, 5] * 3),
    "y": pa.array([*range(11), np.nan]),
    "w": pa.array([1.0, 2.0] * 6),
}
PLAIN = pa.table(COLUMNS).to_pandas()
ARROW = pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype)


def problem(frame, columns, **options):
    return pose(frame[columns], frame["y"], likelihood="normal", **options)


def test_an_arrow_backed_frame_gives_the_same_problem():
    columns = list(COLUMNS)[:6]
    found, expected = (problem(x, columns, weights=x["w"], offset=x["w"]) for x in (ARROW, PLAIN))
    assert found.setup.notices == expected.setup.notices
    assert found.setup.features.names == expected.setup.features.names
    assert found.fingerprint == expected.fingerprint


@pytest.mark.parametrize("name", ["x", "site", "text", "code"])
def test_missing_error_sees_the_same_missing_values(name):
    messages = []
    for frame in (ARROW, PLAIN):
        with pytest.raises(sz.InputError, match="has missing values") as raised:
            problem(frame, [name], missing="error")
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x.array, pd.Index, pd.Series.to_frame])
def test_nan_is_missing_in_weights_offset_and_bags(wrap):
    column = wrap(ARROW["y"])
    for name in ("weights", "offset"):
        with pytest.raises(sz.InputError, match=f"{name} has missing values: 1 of them"):
            pose(ARROW[["n"]], ARROW["w"], likelihood="normal", **{name: column})
    with pytest.raises(sz.InputError, match="bags has missing values"):
        Grouping.of(column, ARROW, ARROW)
    with pytest.raises(sz.InputError, match="y contains NaN"):
        sz.ShrinkageRegressor().fit(ARROW[["n"]], ARROW["y"])


def test_nan_is_missing_among_categories_and_in_a_masked_array():
    values = np.array([1.5, np.nan, 2.5])
    frame = pd.DataFrame(
        {
            "masked": pd.arrays.FloatingArray(values, np.zeros(3, bool)),
            "coded": pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode()),
            "declared": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))).astype(
                "category"
            ),
        }
    )
    np.testing.assert_array_equal(as_table(frame).astype(float), np.c_[values, values, values])
    assert as_table(frame).isna().sum().tolist() == [1, 1, 1]
