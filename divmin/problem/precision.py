"""Whether a conflict among the constraints may come from input that was rounded to float32."""

import numpy as np
from scipy import sparse

from divmin.duality import Form
from divmin.expressions import Data, Point, nodes
from divmin.tables.aliases import DenseOrSparse

# Four roundings to float32's 24 bits, since a target is often a sum or a product that was taken in float32.
ROUNDING = 4 * 2.0**-24
# An array is judged by about this many of its entries.
SAMPLED = 10_000
# A number that people type, such as 0.75 or 1500, fits in this many bits or else in far more than 24.
SHORT_BITS = 16


def is_within_float32(form: Form, separation: Point, typical: Point) -> bool:
    """Whether some input is float32, and the margin of the separation is within its rounding.

    The margin is Σ ⟨cᵢ, yᵢ⟩ − σᵢ(yᵢ). Rounding moves it by up to ROUNDING · Σ ⟨|cᵢ| + |Aᵢ||x|, |yᵢ|⟩, which is
    taken over the user's constraints at a ``typical`` x.
    """
    rows = tuple(term for term in form.terms if term.reports_multiplier)
    if not any(was_float32(node.value) for node in nodes(form.terms) if isinstance(node, Data)):
        return False
    margin = size = 0.0
    point = {x: typical.get(x, np.zeros(x.size)) for x in form.variables}
    for term in form.terms:
        y = term.multiplier(separation)
        offset = np.concatenate([arg.offset({}) for arg in term.args])
        margin += offset @ y - term.function.domain.conjugate(y)
        if term in rows:
            size += np.concatenate([arg.magnitude(point) for arg in term.args]) @ abs(y)
    return bool(abs(margin) <= ROUNDING * size)


def was_float32(values: DenseOrSparse) -> bool:
    """Whether every entry is a float32, and some use most of its bits without being a whole number."""
    entries = np.asarray(values.data if sparse.issparse(values) else values)
    entries = np.asarray(entries.flat[:: 1 + entries.size // SAMPLED], float)
    entries = entries[np.isfinite(entries)]
    with np.errstate(over="ignore"):
        if not np.array_equal(entries, entries.astype(np.float32)):
            return False
    is_long = np.ldexp(np.frexp(entries)[0], SHORT_BITS) % 1 != 0
    return bool(np.any(is_long & ((entries % 1 != 0) | (abs(entries) > 2**24))))
