import pandas as pd

import shrinkzoo as sz
from shrinkzoo.data.io.writing import to_csv, write_csv


def test_bundled_tables():
    diabetes, iris = sz.read_table("diabetes"), sz.read_table("iris")
    assert diabetes.shape == (442, 11)
    assert diabetes.loc[0, ["age", "bmi", "y"]].tolist() == [59, 32.1, 151]
    assert iris.loc[0, ["sepal_length", "y"]].tolist() == [5.1, "setosa"]


def test_text_does_not_become_a_formula():
    frame = pd.DataFrame({"@a": ["=1+1"], "-1": [-2.5]}, index=["+b"])
    assert to_csv(frame) == ",'@a,-1\n'+b,'=1+1,-2.5\n"


def test_other_letters_are_marked_for_excel(tmp_path):
    write_csv(pd.DataFrame({"体重": [1]}), tmp_path / "table.csv", index=False)
    assert (tmp_path / "table.csv").read_text(encoding="utf-8") == "\ufeff体重\n1\n"


def test_musk1_is_bundled_with_its_original_values():
    frame = sz.read_table("musk1")
    assert frame.shape == (476, 168)
    assert frame.groupby("bag")["y"].first().value_counts().to_dict() == {1: 47, 0: 45}
    assert list(frame.loc[0, ["f1", "f2", "f3"]]) == [42, -198, -109]
