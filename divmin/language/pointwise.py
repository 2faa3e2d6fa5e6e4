"""A prior, a bound or a weight: a number for each point of the support, and the way to it at other points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.language.sources import ColumnNamed, Source
from divmin.language.support import Support
from divmin.tables.aliases import PerEntry
from divmin.tables.columns import Column


class HasPdf(Protocol):
    """A law such as ``scipy.stats.norm()``."""

    def pdf(self, t: Array, /) -> ArrayLike: ...


# A prior or a weight of a Density: a number, a vectorised function of t, or a law.
OfDensity: TypeAlias = float | Callable[[Array], ArrayLike] | HasPdf


@dataclass(frozen=True, eq=False)
class Pointwise:
    """The ``values`` on the support, which are ``scale`` times those of the ``source``, if there is one."""

    values: Array
    what: str = "It"
    source: Source | None = None
    scale: float = 1.0

    @staticmethod
    def of(given: PerEntry | Pointwise, support: Support, what: str, infinite: bool = False) -> Pointwise:
        if isinstance(given, Pointwise):
            return replace(given, values=support.per_point(given.values, what, infinite), what=what)
        source = ColumnNamed(given) if isinstance(given, str) else None
        return Pointwise(support.per_point(given, what, infinite), what, source)

    def divided(self, divisor: float) -> Pointwise:
        return replace(self, values=self.values / divisor, scale=self.scale / divisor)

    @property
    def is_constant(self) -> bool:
        return self.source is None and bool(np.all(self.values == self.values.flat[0]))

    def at(self, points: Support | None) -> Array:
        """The values at these points, or on the support for None."""
        if points is None:
            return self.values
        if self.is_constant:
            return np.asarray(self.values.flat[0])
        if self.source is None:
            raise ModelError(
                f"{self.what} was given only as values for the support, so it is not known at new points. "
                "Give it as one number, or as the name of a column."
            )
        found = self.source(getattr(points, "inputs", points))
        values = found.numbers() if isinstance(found, Column) else np.asarray(found)
        if np.isnan(values).any():
            raise ModelError(f"{self.what} is missing in {points.place(int(np.isnan(values).argmax()))}.")
        # A value for each input of a Conditional holds for all its labels.
        return self.scale * np.repeat(values, points.size // values.size)
