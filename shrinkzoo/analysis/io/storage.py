"""The saved fit: ArviZ's tree in netCDF, with the record of `schema` as JSON in one attribute."""

import io
import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from shrinkzoo.analysis.io import migrations, records, schema
from shrinkzoo.analysis.io.datatree import (
    SPARSE_INPUTS,
    arrays_of,
    build_tree,
    count_pointwise,
    read_rows,
)
from shrinkzoo.analysis.io.draws import SPARSE_GROUP, add_packed_draws, dense_draws, read_draws
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.base import Model
from shrinkzoo.models.networks.flax_module import Module, is_module
from shrinkzoo.models.registry import resolve_model
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.files import PathLike, replacing
from shrinkzoo.runtime.memory import require_memory
from shrinkzoo.version import __version__

_POINTWISE = ("log_likelihood", "posterior_predictive")  # only for ArviZ: `load` skips them
_MAX_POINTWISE = 5_000_000
_COMPRESSED = {"zlib": True, "complevel": 1}


class _SoundFileError(InputError):
    """The file is sound, but is too large, or the wrong module came with it."""


def save(result: FitResult, path: PathLike) -> None:
    setup = result.setup
    record: schema.Record = {
        "format_version": schema.FORMAT_VERSION,
        "shrinkzoo_version": __version__,
        "setup": records.write_setup(setup),
        "provenance": records.write_provenance(result.provenance),
    }
    if isinstance(setup.model, Module):
        record["module_outputs"] = _module_outputs(setup, result.rows, result.draws).tolist()
    with replacing(path) as temporary:
        tree = build_tree(
            result, dense_draws(result.draws), count_pointwise(result) <= _MAX_POINTWISE
        )
        add_packed_draws(tree, result.draws)
        record["checksum"] = _checksum(record, tree)
        tree.attrs["shrinkzoo"] = json.dumps(record)
        content = io.BytesIO()  # HDF5 crashes the process if a write of its own fails
        tree.to_netcdf(content, engine="h5netcdf", encoding=_netcdf_encoding(tree, setup))
        temporary.write_bytes(content.getvalue())  # a view of it could crash Python 3.12.1


def load(path: PathLike, module: object) -> FitResult:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            record = json.loads(tree.attrs["shrinkzoo"])
            if record["format_version"] <= schema.FORMAT_VERSION:
                _require_room(path, tree)
                return _unpack(record, tree, module)
    except (MemoryError, _SoundFileError):
        raise
    except Exception as error:  # HDF5 and its readers fail in many ways
        raise InputError(f"{path} is damaged, or is not a fit saved by shrinkzoo.") from error
    raise InputError(
        f"{path} has format version {record['format_version']}, but this shrinkzoo reads up to "
        f"{schema.FORMAT_VERSION}. Upgrade shrinkzoo to open it."
    )


def _require_room(path: Path, tree: xr.DataTree) -> None:
    size = sum(tree[group].nbytes for group in tree.children if group not in _POINTWISE)
    try:
        require_memory(2 * size, f"Opening {path}", "Open it where there is more.")
    except InputError as error:
        raise _SoundFileError(*error.args) from None


def _netcdf_encoding(tree: xr.DataTree, setup: Setup) -> dict[str, Any]:
    encoding: dict[str, Any] = {
        f"/{group}": {"y": {"dtype": "float32"}}
        for group in _POINTWISE
        if group in tree and tree[group]["y"].dtype.kind == "f"
    }
    if not setup.model.terms:  # pruned weights and pixels compress well
        encoding["/posterior"] = dict.fromkeys(setup.model.arrays, _COMPRESSED)
        encoding["/constant_data"] = {"inputs": _COMPRESSED}
    return encoding


def _unpack(record: Any, tree: xr.DataTree, module: object) -> FitResult:
    version = record["format_version"]
    if version > 1 and record.pop("checksum") != _checksum(record, tree):
        raise ValueError("The checksum differs.")
    saved = migrations.migrate_setup(record["setup"], version)
    setup = records.read_setup(saved, _find_model(saved["model"], module))
    rows = read_rows(tree, setup)
    draws = read_draws(tree)
    statistics = arrays_of(tree, "sample_stats")
    if isinstance(setup.model, Module):
        setup = _with_checked_module(setup, rows, draws, record["module_outputs"])
    provenance = migrations.migrate_provenance(
        record["provenance"], version, setup, rows, draws, statistics
    )
    return FitResult(setup, records.read_provenance(provenance), rows, draws, statistics)


def _find_model(text: str, module: object) -> Model:
    needs_module = text.partition("(")[0] == Module.name
    if needs_module and not is_module(module):
        raise _SoundFileError(
            f"This is a fit of {text}, whose code no file holds. Open it with "
            "shrinkzoo.load(path, model=module)."
        )
    if is_module(module) and not needs_module:
        raise _SoundFileError("model= is only for a fit of a Flax module.")
    return resolve_model(module if needs_module else text)


def _with_checked_module(setup: Setup, rows: Rows, draws: Arrays, outputs: Any) -> Setup:
    shapes = {name: draws[name].shape[2:] for name in draws if name.startswith("flax.")}
    if shapes != {name: array.shape for name, array in setup.model.start().items()}:
        raise _SoundFileError(f"That module's parameters are not this fit's, which are {shapes}.")
    setup = replace(setup, model=setup.model.bound(setup.layout))
    if not np.allclose(_module_outputs(setup, rows, draws), outputs, rtol=1e-4, atol=1e-4):
        raise _SoundFileError(
            "That module has this fit's parameters, but computes something else with them."
        )
    return setup


def _module_outputs(setup: Setup, rows: Rows, draws: Arrays) -> np.ndarray:
    """Of one draw on a few rows."""
    weights = {name: draws[name][0, 0] for name in setup.model.arrays}
    with computing_on():
        return np.asarray(setup.model.apply(weights, rows.thinned(16).inputs))


def _checksum(record: schema.Record, tree: xr.DataTree) -> int:
    """HDF5 guards its own structure, but not the values in it."""
    constant = arrays_of(tree, "constant_data")

    def in_order(group: str) -> list[np.ndarray]:
        return [array for _, array in sorted(arrays_of(tree, group).items())]

    rows = [constant["inputs"], *in_order("observed_data"), constant["row_weight"]]
    rows += [constant[name] for name in ("offset", "sources", *SPARSE_INPUTS) if name in constant]
    rows += [array for name, array in sorted(constant.items()) if name.startswith("group")]
    total = zlib.crc32(json.dumps(record).encode())
    draws = *in_order("posterior"), *in_order(SPARSE_GROUP)
    for array in (*rows, *draws, *in_order("sample_stats")):
        total = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, total)
    return total
