"""The tables that come with the package. The README has their credits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd


def _packaged(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv.gz"))


BUNDLED: dict[str, Callable[[], pd.DataFrame]] = {
    name: partial(_packaged, name) for name in ("diabetes", "iris", "musk1", "penguins")
}
