"""Sparse Bayesian models: swap shrinkage priors by name, and check approximations against NUTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkzoo.errors import ConvergenceWarning, InputError

if TYPE_CHECKING:
    from shrinkzoo.analysis.averaging import Average
    from shrinkzoo.analysis.comparison import Comparison, compare
    from shrinkzoo.analysis.fit import Fit, load
    from shrinkzoo.analysis.frontier import Frontier, frontier
    from shrinkzoo.data.reading import read_table
    from shrinkzoo.estimators import ShrinkageClassifier, ShrinkageRegressor
    from shrinkzoo.fitting import fit, fit_each, path
    from shrinkzoo.models import register_prior
    from shrinkzoo.simulation import prior_predictive

__version__ = "0.1.0"
__all__ = [
    "Average",
    "Comparison",
    "ConvergenceWarning",
    "Fit",
    "Frontier",
    "InputError",
    "ShrinkageClassifier",
    "ShrinkageRegressor",
    "compare",
    "fit",
    "fit_each",
    "frontier",
    "load",
    "path",
    "prior_predictive",
    "read_table",
    "register_prior",
]

# JAX and pandas take seconds to import, so each name is fetched on first use.
_HOMES = {
    "Average": "analysis.averaging",
    "Comparison": "analysis.comparison",
    "Fit": "analysis.fit",
    "Frontier": "analysis.frontier",
    "ShrinkageClassifier": "estimators",
    "ShrinkageRegressor": "estimators",
    "compare": "analysis.comparison",
    "fit": "fitting",
    "fit_each": "fitting",
    "frontier": "analysis.frontier",
    "load": "analysis.fit",
    "path": "fitting",
    "prior_predictive": "simulation",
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
