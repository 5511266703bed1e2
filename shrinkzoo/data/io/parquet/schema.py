"""The columns of a Parquet table, from those of its files."""

import json

import pyarrow as pa

from shrinkzoo.data.io.parquet.member import Member
from shrinkzoo.errors import InputError

_UNNAMED_INDEX = "__index_level_"


def join_schemas(members: list[Member], keys: pa.Schema) -> pa.Schema:
    """All their columns: any named index of pandas' first, and the partition `keys` last."""
    try:
        stored = pa.unify_schemas([x.schema for x in members], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"Its columns do not make one table: {error}") from None
    first = members[0]
    fields = {name: pa.field(name, pa.int64()) for name in first.ranges}
    fields |= {
        x.name: x.with_nullable(True) for x in stored if not x.name.startswith(_UNNAMED_INDEX)
    }
    fields |= {x.name: x for x in keys if x.name not in fields}
    levels = (first.schema.pandas_metadata or {}).get("index_columns", [])
    index = [level for level in levels if isinstance(level, str) and level in fields]
    schema = pa.schema([fields[name] for name in dict.fromkeys([*index, *fields])])
    return schema.with_metadata({"pandas": _pandas_dtypes(first.schema, fields)})


def partial_columns(members: list[Member], schema: pa.Schema) -> list[str]:
    """Those that some files store, and others lack."""
    stored = {name for member in members for name in member.schema.names}
    common = set.intersection(*({*x.schema.names, *x.keys, *x.ranges} for x in members))
    return [name for name in schema.names if name in stored and name not in common]


def _pandas_dtypes(first: pa.Schema, fields: dict[str, pa.Field]) -> str:
    """Metadata that restore dtypes such as Int64 where the files agree, and restore no index."""
    same = {x.name for x in first if x.name in fields and fields[x.name].type == x.type}
    described = (first.pandas_metadata or {}).get("columns", [])
    columns = [column for column in described if column.get("field_name") in same]
    return json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})
