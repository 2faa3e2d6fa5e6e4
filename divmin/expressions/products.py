"""Products with a large matrix, remembered for the length of a solve.

The way back to the declared multipliers, the checker and the result each ask for Aᵀy or Ax at the same point.
Only this module writes what it remembers, and it knows a vector by its entries. So a product is always the one
that would have been computed, whoever asked for it first.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import xxhash

from divmin.expressions.leaves import Constant
from divmin.expressions.storage import Array

FEWEST_ENTRIES = 150_000  # A smaller matrix is multiplied by about as fast as a product is looked up.
LEAST_WIDTH = 10  # Entries in a row. With fewer, hashing or holding a long vector costs too much of a pass.
SHORT_IMAGES = 4  # So many are kept, as a witness is checked between a solution and its result.


@dataclass(eq=False)
class Products:
    """The latest products with a matrix and its transpose, and its sign once a pass has seen it."""

    is_nonnegative: bool = False
    _latest: dict[tuple[bool, bytes], Array] = field(default_factory=dict)

    def image(self, transposed: bool, x: Array, multiply: Callable[[Array], Array]) -> Array:
        """``multiply(x)``, in an array that is the caller's own."""
        if not (isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype == float):
            return multiply(x)
        x = np.ascontiguousarray(x)
        key = transposed, xxhash.xxh3_128_digest(x.data)
        if (image := self._latest.pop(key, None)) is None:
            image = multiply(x)
        elif image.size > x.size:
            return image  # A long image is seldom asked for a third time, so it is given away.
        others = [each for each in self._latest if each[0] == transposed]
        if len(others) >= (1 if image.size >= x.size else SHORT_IMAGES):
            del self._latest[others[0]]
        self._latest[key] = image
        return image.copy()


_KEPT: ContextVar[WeakKeyDictionary[Constant, Products] | None] = ContextVar("products", default=None)


@contextmanager
def products_remembered() -> Iterator[None]:
    """For a stretch of work during which no matrix changes."""
    kept = _KEPT.get()
    token = _KEPT.set(WeakKeyDictionary() if kept is None else kept)
    try:
        yield
    finally:
        _KEPT.reset(token)


def products_of(entries: Constant) -> Products | None:
    """What is remembered of a matrix, or None if nothing is to be."""
    if (kept := _KEPT.get()) is None or entries.is_parametric:
        return None
    A = entries.value
    if A.size < max(FEWEST_ENTRIES, LEAST_WIDTH * max(A.shape)):
        return None
    return kept.setdefault(entries, Products())
