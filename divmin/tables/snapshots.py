"""A user's function as it was when it was declared."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

# Arrays with this many entries (16 MB) are shared and not copied, so that memory grows little with the data.
COPIED_BELOW = 2_000_000


class Snapshot:
    """A copy of a function with the variables that it closes over. It pickles even if it is a lambda.

    So ``lambda t: t > k`` made in a loop keeps its own k. A function that holds something that cannot be
    copied, such as an open file, is used as it is.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function: Callable[..., Any] = function if isinstance(function, Snapshot) else _copied(function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.function)

    def __setstate__(self, state: bytes) -> None:
        self.function = pickle.loads(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Snapshot:
        return self


def _copied(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy made by pickling, which shares large arrays, classes and modules with the original."""
    shared: list[Any] = []

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            is_large = isinstance(value, np.ndarray | pd.DataFrame) and value.size >= COPIED_BELOW
            if not is_large and not isinstance(value, type | ModuleType):
                return None
            shared.append(value)
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return shared[position]

    stream = io.BytesIO()
    try:
        Writer(stream).dump(function)
        return Reader(io.BytesIO(stream.getvalue())).load()
    except Exception:  # Pickling runs the code of whatever the function holds, which may raise anything.
        return function
