"""A fit as ArviZ's tree, with the groups that need its prior."""

import xarray as xr

from shrinkzoo.analysis.io.datatree import to_datatree
from shrinkzoo.analysis.result import FitResult


def to_arviz(result: FitResult, pointwise: bool | None) -> xr.DataTree:
    """For `Fit.to_arviz`."""
    return to_datatree(result, pointwise)
