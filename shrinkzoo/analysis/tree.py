"""A fit as the `xarray.DataTree` that ArviZ expects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from shrinkzoo.analysis.fit import Fit

SAMPLE_DIMS = ("chain", "draw")
_DIMS = {
    "weight": ("feature", "class"),
    "local_scale": ("feature", "class"),
    "intercept": ("class",),
}


def count_pointwise(fit: "Fit") -> int:
    return len(fit._training.y) * int(np.prod(fit._draws["weight"].shape[:2]))


def build_tree(fit: "Fit", pointwise: bool) -> xr.DataTree:
    training, outcome = fit._training, fit._setup.outcome
    chains, draws = fit._draws["weight"].shape[:2]
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(draws),
        "row": np.arange(len(training.y)),
        "feature": np.array(fit._setup.features.names, dtype=str),
        "class": [str(label) for label in outcome.labels or ()],
    }
    groups: dict[str, dict[str, Any]] = {
        "posterior": {name: (_dims(name, x.ndim), x) for name, x in fit._draws.items()},
        "sample_stats": {name: (SAMPLE_DIMS, x) for name, x in fit._statistics.items()},
        "observed_data": {"y": (("row",), training.y)},
        "constant_data": {
            "inputs": (("row", "feature"), training.inputs),
            "row_weight": (("row",), training.weights),
        },
    }
    if pointwise:
        weighted = np.concatenate(list(fit._log_likelihood())).T * training.weights
        simulated = fit._predictive.outcomes(training.inputs, fit._source.seed)
        by_group = {
            "log_likelihood": weighted,
            "posterior_predictive": simulated if outcome.labels else outcome.decode(simulated),
        }
        for group, values in by_group.items():
            groups[group] = {"y": ((*SAMPLE_DIMS, "row"), values.reshape(chains, draws, -1))}
    datasets = {}
    for group, variables in groups.items():
        dataset = xr.Dataset(variables, attrs={"inference_library": "shrinkzoo"}).copy(deep=True)
        datasets[group] = dataset.assign_coords({d: coords[d] for d in coords if d in dataset.dims})
    return xr.DataTree.from_dict(datasets)


def _dims(name: str, ndim: int) -> tuple[str, ...]:
    own = _DIMS.get(name, tuple(f"{name}_dim_{axis}" for axis in range(ndim)))
    return (*SAMPLE_DIMS, *own)[:ndim]
