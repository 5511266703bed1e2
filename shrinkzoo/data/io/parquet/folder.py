"""The files of a Parquet table, and what their paths say about their rows."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.formats import HEAD, is_parquet
from shrinkzoo.data.io.parquet.member import Member
from shrinkzoo.data.io.typed import numbers_in_text
from shrinkzoo.errors import InputError, listing

_HIDDEN = (".", "_")  # as _SUCCESS, _metadata and .crc files start
_NULL = "__HIVE_DEFAULT_PARTITION__"
# These tables keep the files of deleted and replaced rows, and only a log says which they are.
_LOGS = {"_delta_log": "Delta Lake", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def open_folder(folder: Path) -> tuple[list[Member], pa.Schema, list[str]]:
    """Its files, the schema of the columns that their paths give, and notices."""
    paths, notices = _find_files(folder)
    text = _partition_keys(folder, paths)
    typed = text.assign(**numbers_in_text(text, Dialect()))
    keys = pa.Table.from_pandas(typed, preserve_index=False)
    members = []
    for path, own in zip(paths, keys.to_pylist() or [{}] * len(paths), strict=True):
        try:
            members.append(Member.of(path, own))
        except InputError as error:
            raise InputError(f"It holds {path.relative_to(folder)}. {error}") from error
    return members, keys.schema, notices


def _find_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The Parquet files under it, with part-2 before part-10; and notices."""
    for log, name in _LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"It is a {name} table, whose files may hold deleted rows. Export it as Parquet."
            )
    paths = []
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(_HIDDEN)]
        paths += [Path(parent, name) for name in names if not name.startswith(_HIDDEN)]
    is_part = {path: _is_part(path) for path in sorted(paths, key=_natural_order)}
    files = [path for path in is_part if is_part[path]]
    if not files:
        raise InputError("It is a folder without Parquet files. Give the path of one file.")
    notices = []
    others = [path.relative_to(folder) for path in is_part if not is_part[path]]
    if others:
        notices.append(f"Left out the files that are not Parquet: {listing(others)}.")
    plain = {x: None for path in files for x in path.relative_to(folder).parts[:-1] if "=" not in x}
    if len(plain) > 1:
        notices.append(f"Made no column of the folders {listing(plain)}: they are not name=value.")
    return files, notices


def _partition_keys(folder: Path, files: list[Path]) -> pd.DataFrame:
    """A row of text for each file, from the folders such as year=2024 above it."""
    rows = []
    for path in files:
        pairs = [part.split("=", 1) for part in path.relative_to(folder).parts[:-1] if "=" in part]
        rows.append({unquote(name): unquote(x) for name, x in pairs if x != _NULL})
    return pd.DataFrame(rows, index=range(len(files)))


def _raise(error: OSError) -> None:
    raise error


def _is_part(path: Path) -> bool:
    """One that is named as Parquet counts even if it is damaged, or its rows would be lost."""
    if path.suffix.lower() in (".parquet", ".parq", ".pq"):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return is_parquet(file.read(HEAD))


def _natural_order(path: Path) -> list[str | int]:
    return [int(x) if place % 2 else x for place, x in enumerate(re.split(r"(\d+)", str(path)))]
