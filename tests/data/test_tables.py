import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.data.writing import to_csv


def test_bundled_tables():
    diabetes, iris = sz.read_table("diabetes"), sz.read_table("iris")
    assert diabetes.shape == (442, 11)
    assert diabetes.loc[0, ["age", "bmi", "y"]].tolist() == [59, 32.1, 151]
    assert iris.loc[0, ["sepal_length", "y"]].tolist() == [5.1, "setosa"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "Cannot read"),
        (b"a,y\n\xff\xfe,1\n", "UTF-8"),
        (b"a,y\n5,1,2\n7,3,4\n", "more fields"),
        (b"a,y,y\n1,2,2\n", "more than one column named 'y'"),
        (b"a;y\n1;2\n", "commas"),
    ],
)
def test_files_that_would_be_misread_are_refused(tmp_path, content, message):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(sz.InputError, match=message):
        sz.read_table(tmp_path / "table.csv")


def test_text_does_not_become_a_formula():
    frame = pd.DataFrame({"@a": ["=1+1"], "-1": [-2.5]}, index=["+b"])
    assert to_csv(frame) == ",'@a,-1\n'+b,'=1+1,-2.5\n"


def test_musk1_is_bundled_with_its_original_values():
    frame = sz.read_table("musk1")
    assert frame.shape == (476, 168)
    assert frame.groupby("bag")["y"].first().value_counts().to_dict() == {1: 47, 0: 45}
    assert list(frame.loc[0, ["f1", "f2", "f3"]]) == [42, -198, -109]
