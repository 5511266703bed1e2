"""Sparse Bayesian models: swap shrinkage priors by name, and check approximations against NUTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkzoo.errors import ConvergenceWarning, InputError

if TYPE_CHECKING:
    from shrinkzoo.analysis.comparison import Comparison, compare
    from shrinkzoo.analysis.fit import Fit, load
    from shrinkzoo.data.reading import read_table
    from shrinkzoo.fitting import fit, prior_predictive
    from shrinkzoo.models import register_prior

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "Fit",
    "InputError",
    "compare",
    "fit",
    "load",
    "prior_predictive",
    "read_table",
    "register_prior",
]

# JAX and pandas take seconds to import, so each name is fetched on first use.
_HOMES = {
    "Comparison": "analysis.comparison",
    "Fit": "analysis.fit",
    "compare": "analysis.comparison",
    "fit": "fitting",
    "load": "analysis.fit",
    "prior_predictive": "fitting",
    "read_table": "data.reading",
    "register_prior": "models",
}


def __getattr__(name: str) -> Any:
    if name in ("models", "inference"):
        return import_module(f"shrinkzoo.{name}")
    if name in _HOMES:
        return getattr(import_module(f"shrinkzoo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'shrinkzoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "inference", "models"]
