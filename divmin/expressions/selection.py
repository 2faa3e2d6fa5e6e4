"""Entries, rows and columns that are picked by their position, and the unit arrays that are their adjoints."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from divmin.expressions.algebra import Sum, factors_of, scalar_and_array, total
from divmin.expressions.formula import Formula, Shape, squeezed
from divmin.expressions.letters import parsed_name
from divmin.expressions.operations import (
    Operation,
)
from divmin.expressions.pen import Binding, Pen
from divmin.expressions.storage import Array
from divmin.expressions.symbols import UNIT, Filled, Symbol, ones

# A vector of more entries than this is not written out one by one.
MOST_ENTRIES_APART = 8


@dataclass(frozen=True, eq=False)
class Selected(Operation):
    """An entry, a row or a column by its position, counted from 0 as in Python: x[2] or X[:, 1]."""

    binding = Binding.ATOM

    def written(self, pen: Pen) -> str:
        style = pen.style
        runs = (filter(None, place.partition(":")) for place in self.name.split(","))
        places = [style.row(*(style.sign(k) if k == ":" else style.digits(k) for k in run)) for run in runs]
        base = pen(self.args[0], Binding.ATOM) if self.args else style.name(parsed_name("e"), [])
        return style.row(base, style.fenced("[]", style.listed(places)))


def selected(key: tuple[int | slice, ...], shape: Shape, x: Formula) -> Formula:
    """x[key] for an x of this shape, where each part of the key is a position or a run of them."""
    x = x.reshaped(shape)
    if not x.shape:
        return x
    if has_unit_vectors(x) and isinstance(x, Sum):
        return total(selected(key, shape, term) for term in x.terms)
    rest = tuple(len(range(n)[k]) for n, k in zip(x.shape, key, strict=True) if isinstance(k, slice))
    scalar, x = scalar_and_array(x)
    if isinstance(x, Filled):
        return scalar * ones(rest)
    if _is_unit_vector(x) and not rest:
        return scalar * float(x.evaluate()[key])
    return scalar * Selected(",".join(map(_subscripted, key)), (x,), itemgetter(key), rest)


def has_unit_vectors(*vectors: Formula) -> bool:
    """Whether they are short, and are sums of multiples of names and of at least one unit vector e[i]."""
    arrays = [base for x in vectors for term in x.terms for base, _ in factors_of(term) if base.shape]
    is_plain = all(isinstance(x, Symbol | Filled) or _is_unit_vector(x) for x in arrays)
    return is_plain and any(_is_unit_vector(x) and x.shape[0] <= MOST_ENTRIES_APART for x in arrays)


def _is_unit_vector(x: Formula) -> bool:
    return isinstance(x, Selected) and not x.args and len(x.shape) == 1


def _subscripted(k: int | slice) -> str:
    return f"{k.start or ''}:{k.stop or ''}" if isinstance(k, slice) else str(k)


def unit_columns(run: slice, size: int) -> Formula:
    """e[i:j], the matrix whose columns are e[i] to e[j − 1]."""
    shape = size, len(range(size)[run])
    return Selected(_subscripted(run), (), partial(np.eye, *shape, -(run.start or 0)), shape)


def unit_array(place: tuple[int, ...], shape: Shape) -> Formula:
    """e[place], which is 1 at that position and 0 elsewhere."""
    if not (shape := squeezed(shape)):
        return UNIT
    is_symmetric = place == place[::-1] and shape == shape[::-1]
    return Selected(",".join(map(str, place)), (), partial(_unit_array, place, shape), shape, is_symmetric)


def _unit_array(place: tuple[int, ...], shape: Shape) -> Array:
    array = np.zeros(shape)
    array[place] = 1
    return array
