"""The problem that a proof is about, in arrays alone.

    minimise Σ fₖ(v)  over x,  where v = (x, Ax),  lower ≤ v ≤ upper,  and each bounded term ≤ its level.

Constants are coefficients of the last entry of x, which its bounds fix at 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from divmin.proof.intervals import Array, Interval, exp, log
from divmin.proof.matrices import BlockMatrix
from divmin.proof.norms import PowerOfNorm
from divmin.proof.separable import SeparableSum

# Names are cut off after so many characters, which is less than a line.
LONGEST_NAME = 72


@dataclass(frozen=True, eq=False)
class StatedTerm:
    """f of some entries of v. No entry is in two terms.

    Without ``levels`` it is a summand of the objective. With them it is a constraint: the entries fall into as
    many equal runs, and f of the j-th run is at most v[levels[j]]. Balls and cones are written so.
    """

    function: SeparableSum | PowerOfNorm
    entries: Array
    levels: Array

    @property
    def is_constraint(self) -> bool:
        return self.levels.size > 0

    @property
    def runs(self) -> int:
        return max(self.levels.size, 1)


@dataclass(frozen=True)
class Group:
    """A name for consecutive entries of v, with perhaps a label for each. Nothing rests on either."""

    name: str
    size: int
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Renyi:
    """The objective is c(exp((r − 1)R) − 1)/(r − 1), or cR at r = 1, for Rényi's divergence R of order a.

    R = log(Σ pᵃq¹⁻ᵃ)/(a − 1) increases with the alpha divergence D that is minimised: as Σp = 1, the sum is
    a(a − 1)D + a + (1 − a)Σq. At a = 1, R is D.
    """

    order: float
    degree: float
    factor: Interval
    prior_mass: Interval

    def __call__(self, divergence: Interval) -> Interval:
        a, r, value = Interval.of(self.order), Interval.of(self.degree), divergence
        if self.order != 1:
            value = log(a * (a - 1) * divergence + a + (1 - a) * self.prior_mass) / (a - 1)
        return self.factor * (value if self.degree == 1 else (exp((r - 1) * value) - 1) / (r - 1))


@dataclass(frozen=True, eq=False)
class StatedProblem:
    """With ``is_maximum``, the user maximises the negative of the objective."""

    A: BlockMatrix
    lower: Array
    upper: Array
    terms: tuple[StatedTerm, ...]
    groups: tuple[Group, ...]
    is_maximum: bool = False
    transform: Renyi | None = None

    @property
    def unknowns(self) -> slice:
        return slice(0, self.A.width)

    @property
    def rows(self) -> slice:
        return slice(self.A.width, self.A.width + self.A.height)

    @cached_property
    def outer_box(self) -> tuple[Array, Array]:
        """Bounds that hold wherever the stated bounds do and every term is finite."""
        return self._box(inner=False)

    @cached_property
    def inner_box(self) -> tuple[Array, Array]:
        """Bounds within which the stated bounds hold, and each term's argument is in its closed domain."""
        return self._box(inner=True)

    def group_name(self, k: int) -> str:
        return _one_line(self.groups[k].name)

    def name(self, entry: int) -> str:
        k = int(np.searchsorted(self._ends, entry, side="right"))
        group = self.groups[k]
        position = entry - self._ends[k] + group.size
        if group.labels:
            return _one_line(f"{group.name}[{group.labels[position]}]")
        return _one_line(group.name if group.size == 1 else f"{group.name}[{position}]")

    @cached_property
    def _ends(self) -> Array:
        return np.cumsum([group.size for group in self.groups])

    def _box(self, inner: bool) -> tuple[Array, Array]:
        lower, upper = self.lower.copy(), self.upper.copy()
        for term in self.terms:
            if isinstance(term.function, SeparableSum):
                first, last = term.function.domain()
                lower[term.entries] = np.maximum(lower[term.entries], first.hi if inner else first.lo)
                upper[term.entries] = np.minimum(upper[term.entries], last.lo if inner else last.hi)
        return lower, upper


def _one_line(name: str) -> str:
    """A name comes from the file, and must not be able to print a line that looks like a theorem."""
    shown = "".join(each if each.isprintable() else "\ufffd" for each in name[:LONGEST_NAME])
    return " ".join(shown.split()) + "…" * (len(name) > LONGEST_NAME)
