"""Frames and columns of any backend as those of NumPy-backed pandas, in which NaN is missing."""

from typing import Any

import numpy as np
import pandas as pd


def as_numpy_backed(data: Any) -> Any:
    """A polars, Arrow or Arrow-backed pandas object converted; anything else as it is."""
    if type(data).__module__.partition(".")[0] in ("polars", "pyarrow"):
        data = (data.collect() if hasattr(data, "collect") else data).to_pandas()
    if isinstance(data, pd.DataFrame):
        return _converted_frame(data)
    if _is_foreign(getattr(data, "dtype", None)):
        return _converted(pd.Series(data)) if isinstance(data, pd.Series) else _bare(data)
    return data


def _is_foreign(dtype: object) -> bool:
    """Whether NaN may be a value in it, or its text may pass for something else."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _is_foreign(dtype.categories.dtype)
    return isinstance(dtype, pd.ArrowDtype | pd.Float32Dtype | pd.Float64Dtype)


def _converted_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if not any(map(_is_foreign, set(frame.dtypes))):
        return frame
    columns = [_bare(x) if _is_foreign(x.dtype) else x.array for _, x in frame.items()]
    return pd.DataFrame(dict(enumerate(columns)), frame.index).set_axis(frame.columns, axis=1)


def _bare(values: Any) -> Any:
    """The converted values without an index."""
    column = _converted(pd.Series(values))
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _converted(column: pd.Series) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = _converted(pd.Series(dtype.categories))
        present = column.cat.set_categories(dtype.categories[levels.notna().to_numpy()])
        return present.cat.rename_categories(pd.Index(levels.dropna()))
    if not isinstance(dtype, pd.ArrowDtype):
        return column.astype(dtype.numpy_dtype)
    import pyarrow as pa

    values = pa.chunked_array(column.array.__arrow_array__())
    converted = _categorical(values) if pa.types.is_dictionary(values.type) else values.to_pandas()
    return converted.set_axis(column.index).rename(column.name)


def _categorical(values: Any) -> pd.Series:
    """From an Arrow dictionary, whose levels may repeat or be missing, as pandas' cannot."""
    levels = values.combine_chunks().dictionary.to_pandas().dropna().unique()
    dtype = pd.CategoricalDtype(levels, values.type.ordered)
    return values.cast(values.type.value_type).to_pandas().astype(dtype)
