"""A fit as the `xarray.DataTree` that ArviZ expects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shrinkzoo.analysis.setup import Setup

if TYPE_CHECKING:
    from shrinkzoo.workflow.fit import Fit

SAMPLE_DIMS = ("chain", "draw")
_DIMS = {
    "weight": ("feature", "class"),
    "local_scale": ("feature", "class"),
    "intercept": ("class",),
}


def count_pointwise(fit: "Fit") -> int:
    return len(fit._training.y) * int(np.prod(fit._shape))


def build_tree(fit: "Fit", pointwise: bool) -> xr.DataTree:
    training, outcome = fit._training, fit._setup.outcome
    own_dims = _DIMS | _network_dims(fit._setup)
    chains, draws = fit._shape
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(draws),
        "row": np.arange(len(training.y)),
        "feature": np.array([*map(_storable, fit._setup.features.names)], dtype=str),
        "class": [_storable(str(label)) for label in outcome.labels or ()],
    }
    groups: dict[str, dict[str, Any]] = {
        "posterior": {name: (_dims(name, x.ndim, own_dims), x) for name, x in fit._draws.items()},
        "sample_stats": {name: (SAMPLE_DIMS, x) for name, x in fit._statistics.items()},
        "observed_data": {"y": (("row",), training.y)},
        "constant_data": {
            "row_weight": (("row",), training.weights),
        },
    }
    if training.offset is not None:
        groups["constant_data"]["offset"] = (("row",), training.offset)
    if training.bags is None:
        groups["constant_data"]["inputs"] = (("row", "feature"), training.inputs)
    else:
        groups["constant_data"] |= {
            "inputs": (("instance", "feature"), training.inputs.instances),
            "bag": (("row",), training.bags),
            "bag_size": (("row",), training.inputs.sizes),
        }
    if pointwise:
        weighted = np.concatenate(list(fit._log_likelihood())).T * training.weights
        simulated = fit._predictive.outcomes(training.rows, fit._source.seed)
        by_group = {
            "log_likelihood": weighted,
            "posterior_predictive": simulated if outcome.labels else outcome.decode(simulated),
        }
        for group, values in by_group.items():
            groups[group] = {"y": ((*SAMPLE_DIMS, "row"), values.reshape(chains, draws, -1))}
    datasets = {}
    for group, variables in filter(lambda item: item[1], groups.items()):
        dataset = xr.Dataset(variables, attrs={"inference_library": "shrinkzoo"}).copy(deep=True)
        datasets[group] = dataset.assign_coords({d: coords[d] for d in coords if d in dataset.dims})
    return xr.DataTree.from_dict(datasets)


def _storable(text: str) -> str:
    """HDF5 holds only UTF-8 without zero bytes. A fit takes its names from elsewhere."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _network_dims(setup: Setup) -> dict[str, tuple[str, ...]]:
    dims: dict[str, tuple[str, ...]] = {}
    before = "feature"
    for layer in setup.model.layers if not setup.model.identified else ():
        units = layer.weight.replace("_weight", "_unit") if layer.width else "output"
        dims |= {
            layer.weight: ("pooled" if layer.pooling else before, units),
            str(layer.bias): (units,),
        }
        before = units
    return dims


def _dims(name: str, ndim: int, known: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    own = known.get(name, tuple(f"{name}_dim_{axis}" for axis in range(ndim)))
    return (*SAMPLE_DIMS, *own)[:ndim]
