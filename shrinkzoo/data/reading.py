"""Tables from files, and the bundled ones."""

import os
from pathlib import Path

import pandas as pd

from shrinkzoo.errors import InputError, listing


def _diabetes() -> pd.DataFrame:
    from sklearn.datasets import load_diabetes

    return load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "y"})


def _iris() -> pd.DataFrame:
    from sklearn.datasets import load_iris

    iris = load_iris()
    columns = [name.removesuffix(" (cm)").replace(" ", "_") for name in iris.feature_names]
    return pd.DataFrame(iris.data, columns=columns).assign(y=iris.target_names[iris.target])


def _musk1() -> pd.DataFrame:
    """UCI Musk (version 1), from Arris Pharmaceutical (Dietterich, Lathrop & Lozano-Pérez 1997)."""
    return pd.read_csv(Path(__file__).with_name("musk1.csv.gz"))


BUNDLED = {"diabetes": _diabetes, "iris": _iris, "musk1": _musk1}


def read_table(source: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a comma-separated UTF-8 file with a header, or a table by name.

    The bundled tables are diabetes, iris and musk1.
    """
    path = Path(source).expanduser()
    if not path.exists() or path.is_dir():
        if str(source).lower() in BUNDLED:
            return BUNDLED[str(source).lower()]()
        raise InputError(f"There is no file {str(source)!r}. Bundled tables: {listing(BUNDLED)}.")
    try:
        frame = pd.read_csv(path, low_memory=False)
        header = pd.read_csv(path, header=None, nrows=1, dtype=str).iloc[0].dropna()
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"Cannot read {path} as comma-separated UTF-8 text: {error}") from None
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        raise InputError(f"The rows of {path} have more fields than its header has names.")
    if len(repeated := header[header.duplicated()].unique()):
        raise InputError(f"{path} has more than one column named {listing(map(repr, repeated))}.")
    if frame.shape[1] == 1 and any(separator in frame.columns[0] for separator in ";\t|"):
        raise InputError(f"The columns of {path} are not separated by commas. Save it as CSV.")
    return frame
