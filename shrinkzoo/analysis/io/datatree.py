"""A fit as the `xarray.DataTree` that ArviZ expects, which is also how its arrays are saved."""

import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from shrinkzoo.analysis import group_effects
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.summary import likelihood_rows
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign, Design, Membership
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.memory import require_memory

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]

SAMPLE_DIMS = ("chain", "draw")
SPARSE_INPUTS = ("input_row", "input_feature", "input_shift")  # beside the stored values
_MAX_POINTWISE = 50_000_000  # values, unless they are asked for


def count_pointwise(result: FitResult) -> int:
    return len(result.rows) * int(np.prod(result.shape))


def to_datatree(result: FitResult, pointwise: bool | None) -> xr.DataTree:
    """For `Fit.to_arviz`."""
    if pointwise is None:
        pointwise = count_pointwise(result) <= _MAX_POINTWISE
        if not pointwise:
            message = "The pointwise groups are left out, being large. Ask with pointwise=True."
            warnings.warn(message, stacklevel=4)
    if pointwise:
        require_memory(48 * count_pointwise(result), "The pointwise groups", "Leave them out.")
    # Copies, so that no change to the tree can reach the fit.
    size = sum(x.size for x in result.draws.values()) + result.rows.inputs.num_stored
    require_memory(
        8 * size,
        "ArviZ's tree, in which every draw of every coefficient is stored,",
        "Use the fit's own summary and predictions, or fit with fewer draws.",
    )
    draws = {name: np.array(x) for name, x in result.draws.items()}
    cuts = [x for name, x in likelihood_rows(draws, result.setup).items() if name not in draws]
    if cuts:  # as the summary has them
        draws["cut"] = np.stack(cuts, axis=-1)
    rows, statistics = jax.tree.map(np.copy, (result.rows, result.statistics))
    copied = replace(result, rows=rows, statistics=statistics)
    return build_tree(copied, draws, bool(pointwise))


def build_tree(result: FitResult, draws: Arrays, pointwise: bool) -> xr.DataTree:
    """With these draws as its posterior. It shares their memory, and that of the result."""
    setup = result.setup
    group_dims, group_labels = group_effects.coordinates(setup)
    dims = setup.model.dims | group_dims | {"local_scale": ("feature", "class")}
    groups: dict[str, Variables] = {
        "posterior": {name: (_dims(name, x.ndim, dims), x) for name, x in draws.items()},
        "sample_stats": {name: (SAMPLE_DIMS, x) for name, x in result.statistics.items()},
        **_write_rows(result.rows, setup),
        **(_pointwise(result) if pointwise else {}),
    }
    coords: dict[str, Any] = {
        "chain": np.arange(result.shape[0]),
        "draw": np.arange(result.shape[1]),
        "row": np.arange(len(result.rows)),
        "feature": np.array([_storable(name) for name in setup.features.names], dtype=str),
        "class": [_storable(str(label)) for label in setup.output_labels],
    }
    coords |= {axis: list(map(_storable, labels)) for axis, labels in group_labels.items()}
    datasets = {}
    for group, variables in groups.items():
        if variables:
            dataset = xr.Dataset(variables, attrs={"inference_library": "shrinkzoo"})
            own = {name: values for name, values in coords.items() if name in dataset.dims}
            datasets[group] = dataset.assign_coords(own)
    return xr.DataTree.from_dict(datasets)


def arrays_of(tree: xr.DataTree, group: str) -> Arrays:
    """Empty if the tree lacks that group."""
    if group not in tree.children:
        return {}
    return {str(name): x.to_numpy() for name, x in tree.children[group].data_vars.items()}


def read_rows(tree: xr.DataTree, setup: Setup) -> Rows:
    constant = arrays_of(tree, "constant_data")
    matrix = constant["inputs"]
    response = arrays_of(tree, "observed_data")
    if setup.likelihood.whole_numbers:
        response["y"] = response["y"].astype(float)
    memberships = tuple(
        Membership(constant[f"{name}_index"], constant[f"{name}_inputs"])
        for name in setup.group_terms
    )
    design: Design = DenseDesign(matrix, memberships)
    if SPARSE_INPUTS[0] in constant:
        rows, places, shift = (constant[name] for name in SPARSE_INPUTS)
        design = SparseDesign(matrix, rows, places, shift, len(constant["row_weight"]))
    return Rows(
        inputs=Bags.of(matrix, constant["bag_size"]) if "bag" in constant else design,
        response=response,
        weights=constant["row_weight"],
        offset=constant["offset"] * setup.encoding.scale if "offset" in constant else None,
        ids=constant["bag"].astype(str) if "bag" in constant else None,
        sources=constant.get("sources"),
    )


def _write_rows(rows: Rows, setup: Setup) -> dict[str, Variables]:
    constant: Variables = {"row_weight": (("row",), rows.weights)}
    if rows.offset is not None:  # standardized, as the inputs are
        constant["offset"] = (("row",), rows.offset / setup.encoding.scale)
    if rows.sources is not None:
        constant["sources"] = (("row", "source"), rows.sources)
    if isinstance(rows.inputs, Bags):
        constant["inputs"] = (("instance", "feature"), rows.inputs.to_dense())
        constant["bag"] = (("row",), rows.ids)
        constant["bag_size"] = (("row",), rows.inputs.sizes)
    elif isinstance(rows.inputs, SparseDesign):
        constant["inputs"] = (("stored",), rows.inputs.values)
        arrays = rows.inputs.rows, rows.inputs.places, rows.inputs.shift
        dims = ("stored",), ("stored",), ("feature",)
        constant |= dict(zip(SPARSE_INPUTS, zip(dims, arrays, strict=True), strict=True))
    else:
        constant["inputs"] = (("row", "feature"), rows.inputs.to_dense())
    for name, membership in zip(setup.group_terms, rows.inputs.memberships, strict=True):
        constant[f"{name}_index"] = (("row",), membership.groups)
        constant[f"{name}_inputs"] = (("row", f"{name}_effect"), membership.columns)
    response = rows.response | {"y": _typed(rows.response["y"], setup)}
    observed: Variables = {name: (("row",), values) for name, values in response.items()}
    return {"observed_data": observed, "constant_data": constant}


def _pointwise(result: FitResult) -> dict[str, Variables]:
    predictive = Predictive.of(result)
    rows = result.rows
    simulated = predictive.simulate_each(rows, result.provenance.seed)
    by_group = {
        "log_likelihood": predictive.over(Mixture.log_likelihood, rows).T * rows.weights,
        "posterior_predictive": _typed(simulated, result.setup),
    }
    return {
        group: {"y": ((*SAMPLE_DIMS, "row"), values.reshape(*result.shape, -1))}
        for group, values in by_group.items()
    }


def _typed(y: np.ndarray, setup: Setup) -> np.ndarray:
    """ArviZ knows counts by their type."""
    return y.astype(np.int64) if setup.likelihood.whole_numbers and y.max() < 2**62 else y


def _storable(text: str) -> str:
    """HDF5 holds only UTF-8 without zero bytes. A fit takes its names from elsewhere."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _dims(name: str, ndim: int, known: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    own = known.get(name, tuple(f"{name}_dim_{axis}" for axis in range(ndim)))
    return (*SAMPLE_DIMS, *own)[:ndim]
