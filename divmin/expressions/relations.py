"""Equations and inequalities. One with a free index holds for each value of it, and ⪰ implies symmetry."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from divmin.expressions.algebra import total
from divmin.expressions.formula import Formula, Scope, Values
from divmin.expressions.pen import Binding, Pen
from divmin.expressions.storage import Array
from divmin.expressions.symbols import Filled, as_formula

_MIRRORED = str.maketrans("≤≥<>⪯⪰≺≻", "≥≤><⪰⪯≻≺")
_STRICT = str.maketrans("≤≥⪯⪰", "<>≺≻")
_WEAK = str.maketrans("<>≺≻", "≤≥⪯⪰")
_MATRIX_SIGNS = "⪯⪰≺≻"


@dataclass(frozen=True, eq=False)
class Relation(Formula):
    """a ≤ b, or a chain such as l ≤ x ≤ u with a sign between each two sides, wherever the proviso holds.

    Its value is its violation, which is not positive where it holds. After ∈ stands a set, whose value is its
    point nearest to the left side.
    """

    sides: tuple[Formula, ...]
    signs: str
    proviso: Formula | None = None
    binding = Binding.SUM

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.sides if self.proviso is None else (*self.sides, self.proviso)

    def rebuilt(self, *children: Formula) -> Relation:
        count = len(self.sides)
        return Relation(children[:count], self.signs, *children[count:])

    @property
    def mirrored(self) -> Relation:
        return replace(self, sides=self.sides[::-1], signs=self.signs[::-1].translate(_MIRRORED))

    @property
    def strict(self) -> Relation:
        return replace(self, signs=self.signs.translate(_STRICT))

    @property
    def weak(self) -> Relation:
        return replace(self, signs=self.signs.translate(_WEAK))

    @property
    def by_entry(self) -> Relation:
        """The same, said of each entry."""
        shape = max((side.shape for side in self.sides), key=len)
        if not shape or self.signs[0] in _MATRIX_SIGNS + "∈":
            return self
        indices = self.indices(shape)
        return replace(self, sides=tuple(side.at(*indices).positives_first for side in self.sides))

    def where(self, proviso: Formula) -> Relation:
        return replace(self, proviso=proviso)

    def violation(self, point: Values | None = None) -> float:
        """By how much it fails at worst, which is 0 if it holds."""
        return float(np.max(np.nan_to_num(self.evaluate(point), nan=np.inf, posinf=np.inf), initial=0))

    def written(self, pen: Pen) -> str:
        style, parts = pen.style, [pen(self.sides[0])]
        for sign, side in zip(self.signs, self.sides[1:], strict=True):
            parts += [style.sign(sign, infix=True), pen(side)]
        if self.proviso is not None:
            parts += [style.prose(" where "), pen(self.proviso)]
        return style.row(*parts)

    def value(self, scope: Scope) -> Array:
        ndim = max(len(side.shape) for side in self.sides)
        values = [scope.spread(side, ndim) for side in self.sides]
        links = zip(values, self.signs, values[1:], strict=False)
        worst = reduce(np.maximum, (_excess(left, sign, right, ndim) for left, sign, right in links))
        return worst if self.proviso is None else np.where(self.proviso.value(scope) <= 0, worst, 0.0)


def compared(*parts: Formula | float | str) -> Relation:
    """``compared(a, "≤", b)``, or a longer chain. It is said entry by entry where that is plainer."""
    sides = [as_formula(side) for side in parts[::2] if not isinstance(side, str)]
    shape = max((side.shape for side in sides), key=len)
    made = Relation(
        tuple(side.reshaped(shape).positives_first for side in sides), "".join(map(str, parts[1::2]))
    )
    if made.signs[0] in _MATRIX_SIGNS + "∈":
        return made
    arrays = [term for side in made.sides for term in side.terms if term.shape]
    is_uniform = all(any(isinstance(child, Filled) for child in (term, *term.children)) for term in arrays)
    is_uniform = is_uniform and all(term.is_entrywise or isinstance(term, Filled) for term in arrays)
    return made.by_entry if is_uniform or any(side.reads_by_entry for side in made.sides) else made


def relation(difference: Formula, sign: str) -> Relation:
    """``difference sign 0``, with what is subtracted moved to the other side."""
    left = total(term for term in difference.terms if term.coefficient > 0)
    right = -total(term for term in difference.terms if term.coefficient < 0)
    return compared(left, sign, right) if left else compared(right, sign.translate(_MIRRORED), left)


def _excess(left: Array, sign: str, right: Array, ndim: int) -> Array:
    """The worst violation among the entries. A strict inequality that is tight fails by the least amount."""
    difference = np.where(left == right, 0.0, left - right)
    if sign in "≥>⪰≻":
        difference = -difference
    if sign in _MATRIX_SIGNS and ndim:
        asymmetry = abs(difference - np.swapaxes(difference, -1, -2)).max(axis=(-1, -2))
        excess = np.linalg.eigvalsh(difference)[..., -1]
        excess = np.where(asymmetry > 0, np.maximum(excess, asymmetry), excess)
    else:
        excess = (abs(difference) if sign in "=∈" else difference).max(axis=tuple(range(-ndim, 0)))
    return np.where(excess == 0, np.finfo(float).tiny, excess) if sign in "<>≺≻" else excess
