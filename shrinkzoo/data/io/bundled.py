"""The tables that come with the package. The README has their credits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd


def _diabetes() -> pd.DataFrame:
    from sklearn.datasets import load_diabetes

    return load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "y"})


def _iris() -> pd.DataFrame:
    from sklearn.datasets import load_iris

    iris = load_iris()
    columns = [name.removesuffix(" (cm)").replace(" ", "_") for name in iris.feature_names]
    return pd.DataFrame(iris.data, columns=columns).assign(y=iris.target_names[iris.target])


def _packaged(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv.gz"))


BUNDLED: dict[str, Callable[[], pd.DataFrame]] = {
    "diabetes": _diabetes,
    "iris": _iris,
    "musk1": partial(_packaged, "musk1"),
    "penguins": partial(_packaged, "penguins"),
}
