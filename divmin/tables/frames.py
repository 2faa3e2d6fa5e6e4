"""Frames and series of polars, pyarrow and the like, as those of pandas."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

_PLAIN = pd.DataFrame | pd.Series | np.ndarray | float | int | str | list | tuple | dict


def is_labelled(value: object) -> bool:
    """Whether its rows carry labels, as only those of pandas do."""
    return isinstance(value, pd.DataFrame | pd.Series)


def as_pandas(value: Any) -> Any:
    """A frame or a series of any library in pandas, with its rows numbered. Anything else is left as it is."""
    if value is None or isinstance(value, _PLAIN):
        return value
    if isinstance(value, pa.Array):
        return value.to_pandas()
    wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.Series):
        return wrapped.to_pandas().rename(wrapped.name or None)
    return wrapped.to_pandas() if isinstance(wrapped, nw.DataFrame) else value


def is_numbered(index: pd.Index) -> bool:
    """Whether the labels are 0, 1, 2, …, which pandas gives to rows that have none."""
    return index.equals(pd.RangeIndex(len(index)))
