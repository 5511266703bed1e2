"""The saved fit: ArviZ's tree in netCDF, with the rest as JSON in one attribute.

docs/saved-fits.md gives the format. Any change to a released one, the fields of `Setup` and
`Provenance` included, takes a new version, a migration in `load` and a new file in
tests/analysis/saved.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from shrinkzoo import __version__
from shrinkzoo.analysis.setup import Provenance, Pruning, Setup, Training
from shrinkzoo.analysis.tree import build_tree, count_pointwise
from shrinkzoo.data.encoding import Features, Outcome
from shrinkzoo.errors import InputError
from shrinkzoo.files import PathLike, replacing
from shrinkzoo.inference.base import Arrays, Run
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.registry import MODELS

if TYPE_CHECKING:
    from shrinkzoo.analysis.fit import Fit

FORMAT_VERSION = 1
_POINTWISE = ("log_likelihood", "posterior_predictive")  # only for ArviZ: `load` skips them
_MAX_POINTWISE = 5_000_000
_COMPRESSED = {"zlib": True, "complevel": 1}


def save(fit: "Fit", path: PathLike) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "shrinkzoo_version": __version__,
        "setup": asdict(fit._setup) | {"model": fit.model, "likelihood": fit.likelihood},
        "provenance": asdict(fit._source),
    }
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


def load(path: PathLike) -> tuple[Setup, Provenance, Training, Arrays, Arrays]:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            record = json.loads(tree.attrs["shrinkzoo"])
            if record["format_version"] <= FORMAT_VERSION:
                return _unpack(record, tree)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a fit saved by shrinkzoo.") from error
    raise InputError(
        f"{path} has format version {record['format_version']}, but this shrinkzoo reads up to "
        f"{FORMAT_VERSION}. Upgrade shrinkzoo to open it."
    )


def _unpack(record: Any, tree: Any) -> tuple[Setup, Provenance, Training, Arrays, Arrays]:
    def arrays(group: str) -> Arrays:
        return {name: variable.to_numpy() for name, variable in tree[group].data_vars.items()}

    setup, source, constant = record["setup"], record["provenance"], arrays("constant_data")
    setup["model"] = MODELS.resolve(setup["model"])
    setup["likelihood"] = LIKELIHOODS.resolve(setup["likelihood"])
    setup["features"], setup["outcome"] = Features(**setup["features"]), Outcome(**setup["outcome"])
    source["run"] = Run(**source["run"])
    if pruning := source.get("pruning"):
        pruning["checks"]["problems"] = tuple(pruning["checks"]["problems"])
        source["pruning"] = Pruning(**pruning)
    training = Training(constant["inputs"], arrays("observed_data")["y"], constant["row_weight"])
    training = training._replace(offset=constant.get("offset"))
    if "bag" in constant:
        inputs = Bags.of(constant["inputs"], constant["bag_size"])
        training = training._replace(inputs=inputs, bags=constant["bag"].astype(str))
    return (
        Setup(**setup),
        Provenance(**source),
        training,
        arrays("posterior"),
        arrays("sample_stats") if "sample_stats" in tree else {},
    )
