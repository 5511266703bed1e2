"""A user's per-row arguments, as they were given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shrinkzoo.data.alignment import warn_unless_aligned


class Frame(Protocol):
    """A table with named columns, such as polars'."""

    @property
    def columns(self) -> Any: ...


class Shaped(Protocol):
    """An array or a series, such as JAX's or polars', or a SciPy sparse matrix."""

    @property
    def shape(self) -> Any: ...


type Table = pd.DataFrame | np.ndarray | Frame | Shaped | Sequence[Any]
type Column = pd.Series | np.ndarray | Shaped | Sequence[Any]


def response_of(**columns: Any) -> dict[str, Any]:
    """Those that were given, by the likelihoods' names for them. y is kept even if it is None."""
    return {name: x for name, x in columns.items() if x is not None or name == "y"}


@dataclass(frozen=True)
class Observations:
    """They are bundled where they enter the package, and checked where they are encoded."""

    X: Any
    response: Mapping[str, Any] = field(default_factory=dict)  # by the likelihood's names
    bags: Any = None
    weights: Any = None
    offset: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.X, pd.DataFrame | pd.Series):  # or else each is compared with X
            others = {"bags": self.bags, "weights": self.weights, "offset": self.offset}
            warn_unless_aligned({**self.response, **others})
