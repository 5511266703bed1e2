"""Sparse Bayesian models: swap shrinkage priors by name, and check approximations against NUTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkzoo.errors import ConvergenceWarning, InputError
from shrinkzoo.runtime.garbage import collecting_no_garbage
from shrinkzoo.version import __version__ as __version__

if TYPE_CHECKING:
    from shrinkzoo.data.io.reading import read_table
    from shrinkzoo.estimators import ShrinkageClassifier, ShrinkageRegressor
    from shrinkzoo.models import register_prior
    from shrinkzoo.workflow.averaging import Average
    from shrinkzoo.workflow.comparison import Comparison, compare
    from shrinkzoo.workflow.fit import Fit, load
    from shrinkzoo.workflow.fitting import fit, fit_each, path
    from shrinkzoo.workflow.frontier import Frontier, frontier
    from shrinkzoo.workflow.prior_predictive import prior_predictive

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
    "Average": "workflow.averaging",
    "Comparison": "workflow.comparison",
    "Fit": "workflow.fit",
    "Frontier": "workflow.frontier",
    "ShrinkageClassifier": "estimators",
    "ShrinkageRegressor": "estimators",
    "compare": "workflow.comparison",
    "fit": "workflow.fitting",
    "fit_each": "workflow.fitting",
    "frontier": "workflow.frontier",
    "load": "workflow.fit",
    "path": "workflow.fitting",
    "prior_predictive": "workflow.prior_predictive",
    "read_table": "data.io.reading",
    "register_prior": "models",
}


def __getattr__(name: str) -> Any:
    if name in ("models", "inference"):
        return import_module(f"shrinkzoo.{name}")
    if name in _HOMES:
        with collecting_no_garbage():
            return getattr(import_module(f"shrinkzoo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'shrinkzoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "inference", "models"]
