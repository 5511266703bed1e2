"""The saved fit: ArviZ's tree in netCDF, with the rest as JSON in one attribute.

docs/saved-fits.md gives the format. Any change to a released one, the fields of `Setup` and
`Provenance` included, takes a new version, a migration in `load` and a new file in
tests/analysis/saved.
"""

import json
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shrinkzoo.analysis.io.datatree import build_tree, count_pointwise
from shrinkzoo.analysis.setup import Provenance, Pruning, Setup, Training
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.data.outcome import Outcome
from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Arrays, Run
from shrinkzoo.models.bags import Bags, instances_of
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.networks.flax_module import Module, is_module
from shrinkzoo.models.registry import resolve_model
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.files import PathLike, replacing
from shrinkzoo.version import __version__

if TYPE_CHECKING:
    from shrinkzoo.workflow.fit import Fit

FORMAT_VERSION = 2
_POINTWISE = ("log_likelihood", "posterior_predictive")  # only for ArviZ: `load` skips them
_MAX_POINTWISE = 5_000_000
_COMPRESSED = {"zlib": True, "complevel": 1}


class _ModuleError(InputError):
    """The file is sound, but the wrong module came with it."""


def save(fit: "Fit", path: PathLike) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "shrinkzoo_version": __version__,
        "setup": asdict(fit._setup) | {"model": fit.model, "likelihood": fit.likelihood},
        "provenance": asdict(fit._source),
    }
    if isinstance(fit._setup.model, Module):
        record["module_outputs"] = _outputs(fit._setup, fit._training, fit._draws).tolist()
    record["checksum"] = _checksum(record, fit._training, fit._draws, fit._statistics)
    with replacing(path) as temporary:
        tree = build_tree(fit, count_pointwise(fit) <= _MAX_POINTWISE)
        tree.attrs["shrinkzoo"] = json.dumps(record)
        encoding: dict[str, Any] = {
            f"/{group}": {"y": {"dtype": "float32"}} for group in _POINTWISE if group in tree
        }
        if not fit._setup.model.identified:  # pruned weights and pixels compress well
            encoding["/posterior"] = dict.fromkeys(fit._setup.model.arrays, _COMPRESSED)
            encoding["/constant_data"] = {"inputs": _COMPRESSED}
        tree.to_netcdf(temporary, engine="h5netcdf", encoding=encoding)


def load(path: PathLike, module: Any) -> tuple[Setup, Provenance, Training, Arrays, Arrays]:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            record = json.loads(tree.attrs["shrinkzoo"])
            if record["format_version"] <= FORMAT_VERSION:
                return _unpack(record, tree, module)
    except (MemoryError, _ModuleError):
        raise
    except Exception as error:  # HDF5 and its readers fail in many ways
        raise InputError(f"{path} is damaged, or is not a fit saved by shrinkzoo.") from error
    raise InputError(
        f"{path} has format version {record['format_version']}, but this shrinkzoo reads up to "
        f"{FORMAT_VERSION}. Upgrade shrinkzoo to open it."
    )


def _unpack(
    record: Any, tree: Any, module: Any
) -> tuple[Setup, Provenance, Training, Arrays, Arrays]:
    def arrays(group: str) -> Arrays:
        return {name: variable.to_numpy() for name, variable in tree[group].data_vars.items()}

    constant, draws = arrays("constant_data"), arrays("posterior")
    statistics = arrays("sample_stats") if "sample_stats" in tree else {}
    training = Training(constant["inputs"], arrays("observed_data")["y"], constant["row_weight"])
    training = training._replace(offset=constant.get("offset"))
    if "bag" in constant:
        inputs = Bags.of(constant["inputs"], constant["bag_size"])
        training = training._replace(inputs=inputs, bags=constant["bag"].astype(str))
    setup, source = record["setup"], record["provenance"]
    if record["format_version"] == 1:
        _add_recipe(setup["features"])
        setup["standardize"] = any(scale != 1 for scale in setup["features"]["scale"])
    elif record.pop("checksum") != _checksum(record, training, draws, statistics):
        raise ValueError("The checksum differs.")
    recipe = setup["features"]["recipe"]
    recipe["categories"] = {name: Category(**x) for name, x in recipe["categories"].items()}
    setup["features"]["recipe"] = Recipe(**recipe)
    needed = setup["model"].partition("(")[0] == Module.name
    if needed != is_module(module):
        raise _ModuleError(
            f"This is a fit of {setup['model']}, whose code no file holds. Open it with "
            "shrinkzoo.load(path, model=module)."
            if needed
            else "model= is only for a fit of a Flax module."
        )
    setup["model"] = resolve_model(module if needed else setup["model"])
    setup["likelihood"] = LIKELIHOODS.resolve(setup["likelihood"])
    setup["features"], setup["outcome"] = Features(**setup["features"]), Outcome(**setup["outcome"])
    source["run"] = Run(**source["run"])
    if pruning := source.get("pruning"):
        pruning["checks"]["problems"] = tuple(pruning["checks"]["problems"])
        source["pruning"] = Pruning(**pruning)
    found = Setup(**setup)
    if needed:
        shapes = {name: draws[name].shape[2:] for name in draws if name.startswith("flax.")}
        if shapes != {name: array.shape for name, array in found.model.start().items()}:
            raise _ModuleError(f"That module's parameters are not this fit's, which are {shapes}.")
        found = replace(found, model=found.model.bound(found.layout))
        outputs = _outputs(found, training, draws)
        if not np.allclose(outputs, record["module_outputs"], rtol=1e-4, atol=1e-4):
            raise _ModuleError(
                "That module has this fit's parameters, but computes something else with them."
            )
    return found, Provenance(**source), training, draws, statistics


def _outputs(setup: Setup, training: Training, draws: Arrays) -> np.ndarray:
    """Of one draw on a few rows, by which a module is known again."""
    weights = {name: draws[name][0, 0] for name in setup.model.arrays}
    with computing_on():
        return np.asarray(setup.model.apply(weights, training.inputs[training.spread(16)]))


def _checksum(record: Any, training: Training, *groups: Arrays) -> int:
    """HDF5 guards its own structure, but not the values in it."""
    total = zlib.crc32(json.dumps(record).encode())
    rows = instances_of(training.inputs), training.y, training.weights, training.offset
    for array in (*rows, *(group[name] for group in groups for name in sorted(group))):
        if array is not None:
            total = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, total)
    return total


def _add_recipe(features: Any) -> None:
    """From version 1, whose inputs were plain numbers with no gaps."""
    names = features["names"]
    features["kept"] = features["terms"] = list(range(len(names)))
    features["recipe"] = {
        "terms": [{name: "number"} for name in names],
        "means": dict(zip(names, features["centre"], strict=True)),
        "categories": {},
        "expressions": {},
        "strict": True,
    }
