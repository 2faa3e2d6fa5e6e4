"""The formula tree. Text, LaTeX, MathML and a NumPy value are views of one tree.

Each kind of node says how it is written and how it is evaluated. A node has a shape, with no axis of length 1,
and a number is broadcast against an array as in NumPy. Formulas compare equal if they have the same structure.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from divmin.expressions.latex import Latex
from divmin.expressions.letters import parsed_name
from divmin.expressions.pen import INDEX_LETTERS, Binding, Pen
from divmin.expressions.storage import Array, DenseOrSparse, dense
from divmin.expressions.styles import MathML, Style, Text

Shape: TypeAlias = tuple[int, ...]
# The value of each variable, symbol or constant. A mapping is invariant in its keys, so they are left open.
Values: TypeAlias = Mapping[Any, Array]

# The formula that each function of NumPy builds, as in NumPy's own dispatch. The operators of a formula go
# through it, so that this file need not know the nodes. The module that defines a node adds its rules.
# The rule under None serves any other ufunc, and takes that before its arguments.
RULES: dict[Callable[..., object] | None, Callable[..., Formula]] = {}


class Scope(NamedTuple):
    """The values of the variables, and of the indices that are bound.

    Each bound index runs along an axis of its own, and those axes stand before the axes of a formula's shape.
    """

    point: Values
    indices: Mapping[Index, Array]
    depth: int = 0

    def binding(self, indices: tuple[Index, ...]) -> Scope:
        """With the indices on new leading axes, in their order."""
        grids = np.ix_(*(np.arange(index.size) for index in indices))
        bound = {
            i: grid.reshape(grid.shape + (1,) * self.depth) for i, grid in zip(indices, grids, strict=True)
        }
        return Scope(self.point, {**self.indices, **bound}, self.depth + len(indices))

    def spread(self, formula: Formula, ndim: int) -> Array:
        """The dense value, in a form that broadcasts against that of a formula with this many axes."""
        value = np.asarray(dense(formula.value(self)))
        return value if formula.shape else value.reshape(value.shape + (1,) * ndim)


class Formula(ABC):
    """A node of the tree. Python's arithmetic and NumPy's elementary functions build larger ones."""

    shape: Shape = ()
    binding: Binding = Binding.ATOM
    # Whether each entry depends on the same entry of the children alone.
    is_entrywise: bool = False

    @abstractmethod
    def written(self, pen: Pen) -> str: ...

    @abstractmethod
    def value(self, scope: Scope) -> DenseOrSparse: ...

    def written_at(self, pen: Pen, indices: list[str]) -> str:
        """The formula with these indices as its subscript."""
        return pen.style.lowered(pen.fenced("()", self), pen.style.row(*indices))

    @property
    def children(self) -> tuple[Formula, ...]:
        return ()

    def rebuilt(self, *children: Formula) -> Formula:
        """The same operation on other children, simplified again."""
        return self

    @property
    def text(self) -> str:
        return self._in_style(Text())

    @property
    def latex(self) -> str:
        return self._in_style(Latex()).strip()

    @property
    def mathml(self) -> str:
        """One MathML element, to be put inside ``<math>``."""
        return self._in_style(MathML())

    def evaluate(self, point: Values | None = None) -> Array:
        """The value at a point, which maps variables or symbols to values. Free indices give leading axes."""
        with np.errstate(all="ignore"):
            return Scope(point or {}, {}).binding(self.free_indices).spread(self, 0)

    def at(self, *indices: Formula) -> Formula:
        """The entry with these indices, or the row if they are fewer than the axes. A number is itself."""
        if not self.shape or not indices:
            return self
        if self.is_entrywise:
            return self.rebuilt(*(child.at(*indices) for child in self.children))
        return self._entry(indices)

    def entry(self, at: tuple[Index, ...]) -> Formula:
        """The entry when the numbers are laid out, row by row, along these indices."""
        return self.reshaped(tuple(index.size for index in at)).at(*at)

    def indices(self, shape: Shape | None = None) -> tuple[Index, ...]:
        """A new index for each axis."""
        taken = {index.label for index in self.free_indices}
        letters = [letter for letter in INDEX_LETTERS if letter not in taken]
        sizes = self.shape if shape is None else shape
        return tuple(Index(letters[k] if k < len(letters) else f"i{k}", n) for k, n in enumerate(sizes))

    def reshaped(self, shape: Shape) -> Formula:
        """The same entries, row by row, in another shape. A number stays a number."""
        shape = squeezed(shape)
        if not self.shape or shape == self.shape:
            return self
        if prod(shape) != prod(self.shape):
            raise ValueError(f"{self} has the shape {self.shape}, which cannot become {shape}.")
        if self.is_entrywise:
            return self.rebuilt(*(child.reshaped(shape) for child in self.children))
        return self._reshaped(shape)

    @property
    def T(self) -> Formula:
        if len(self.shape) < 2:
            return self
        if self.is_entrywise:
            return self.rebuilt(*(child.T for child in self.children))
        return self._transposed()

    def substituted(self, change: Callable[[Formula], Formula | None]) -> Formula:
        """With each node replaced by ``change(node)``, from the top, unless that is None."""
        if (changed := change(self)) is not None:
            return changed
        children = [child.substituted(change) for child in self.children]
        is_same = all(new is old for new, old in zip(children, self.children, strict=True))
        return self if is_same else self.rebuilt(*children)

    def walk(self) -> Iterator[Formula]:
        """Every node that is printed, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def free_indices(self) -> tuple[Index, ...]:
        return tuple(dict.fromkeys(index for child in self.children for index in child.free_indices))

    @property
    def is_tall(self) -> bool:
        """Whether it needs large brackets."""
        return any(child.is_tall for child in self.children)

    @property
    def reads_by_entry(self) -> bool:
        """Whether its entry is plainer than the whole, as νᵢ + μⱼ is."""
        return self.is_entrywise and any(child.reads_by_entry for child in self.children)

    @property
    def terms(self) -> tuple[Formula, ...]:
        return (self,) if self else ()

    @property
    def coefficient(self) -> float:
        """The number in front."""
        return 1.0

    @property
    def is_negative(self) -> bool:
        """Whether every summand has a minus sign."""
        return bool(self) and all(term.coefficient < 0 for term in self.terms)

    @property
    def unsigned(self) -> Formula:
        """Without the minus sign that an even function ignores."""
        return -self if self.is_negative else self.positives_first

    @property
    def positives_first(self) -> Formula:
        return self

    def __add__(self, other: Formula | float) -> Formula:
        return RULES[np.add](self, other)

    def __radd__(self, other: float) -> Formula:
        return RULES[np.add](other, self)

    def __sub__(self, other: Formula | float) -> Formula:
        return self + -other

    def __rsub__(self, other: float) -> Formula:
        return other + -self

    def __neg__(self) -> Formula:
        return self * -1

    def __mul__(self, other: Formula | float) -> Formula:
        return RULES[np.multiply](self, other)

    def __rmul__(self, other: float) -> Formula:
        return self * other

    def __truediv__(self, other: Formula | float) -> Formula:
        return RULES[np.divide](self, other)

    def __rtruediv__(self, other: float) -> Formula:
        return RULES[np.divide](other, self)

    def __pow__(self, exponent: Formula | float) -> Formula:
        return RULES[np.power](self, exponent)

    def __abs__(self) -> Formula:
        return RULES[np.abs](self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Formula | float, **_: object) -> Formula:
        return RULES[ufunc](*args) if ufunc in RULES else RULES[None](ufunc, *args)

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Formula) or type(other) is not type(self):
            return False
        return self is other or self._hash == other._hash and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, object]:
        """Without the hash, which differs from one process to the next."""
        return {key: value for key, value in vars(self).items() if key not in ("_hash", "_key")}

    @cached_property
    def _key(self) -> Hashable:
        return tuple(getattr(self, each.name) for each in fields(self) if each.compare)  # type: ignore[arg-type]

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def _in_style(self, style: Style) -> str:
        return Pen(style).binding(self.free_indices)(self)

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        return RULES[np.take](self, indices)

    def _reshaped(self, shape: Shape) -> Formula:
        return RULES[np.reshape](self, shape)

    def _transposed(self) -> Formula:
        return RULES[np.transpose](self)


@dataclass(frozen=True, eq=False)
class Index(Formula):
    """An index that runs from 0 to its size. It prints as its label unless an outer index has that."""

    label: str
    size: int
    copy: int = 0  # Tells apart two indices that would otherwise be one.

    def written(self, pen: Pen) -> str:
        return pen.style.name(parsed_name(pen.letters.get(self, self.label)), [])

    def value(self, scope: Scope) -> Array:
        return scope.indices[self]

    @cached_property
    def free_indices(self) -> tuple[Index, ...]:
        return (self,)


Indices: TypeAlias = tuple[Index, ...]


def squeezed(shape: Shape) -> Shape:
    return tuple(int(n) for n in shape if n != 1)
