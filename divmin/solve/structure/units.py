"""The natural size of every variable, argument and value. Solvers scale by them; no status rests on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from divmin.duality.form import Form, Term
from divmin.expressions import ONE, Affine, Array, Variable
from divmin.functions import Box, ConvexSet, Function, Simplex
from divmin.functions.calculus import Restricted
from divmin.functions.cones import Cone
from divmin.functions.epigraphs import Epigraph
from divmin.solve.structure.centring import Residue

EPSILON = float(np.finfo(float).eps)
TINY = 1e-300  # Stands in for a 0 that is divided by. Its reciprocal is still finite.
UNEVEN = 1e3  # Columns that differ by more than this factor are worth a unit each.
LARGEST_RATIO = 1e50  # Between the units of two entries, so that their squares and products stay finite.
LEAST_SPREAD = 1e-8  # Of the centre that was subtracted. A spread below that is mostly its rounding.
ROW_ROUNDINGS = 256  # A generous count for a row in n unknowns is this plus √n,
CENTRE_ROUNDINGS = 16  # and this for the subtraction of its centre.


@dataclass(frozen=True, eq=False)
class Units:
    """Sizes that scale as the data do, so that nothing depends on the user's choice of units."""

    form: Form
    known: dict[Variable, Array | float] = field(default_factory=dict)
    known_value: float | None = None
    _spreads: dict[Affine, Array] = field(default_factory=dict)

    def variable(self, x: Variable) -> Array | float:
        """A typical |xᵢ|: its share of the mass, or else what the targets or the prior suggest."""
        if x not in self.known:
            self.known[x] = self._suggested(x) or self._inherited(x) or 1.0
        return self.known[x]

    def spread(self, affine: Affine) -> Array:
        """|A|σ, for variables of their typical size σ. For a moment, the mean distance from its centre."""
        if affine.variables and affine.is_just(x := affine.variables[0]):
            return np.broadcast_to(self.variable(x), x.size)
        if affine not in self._spreads:
            typical = {x: np.broadcast_to(self.variable(x), x.size) for x in affine.variables}
            spread = np.maximum(affine.linear.magnitude(typical), LEAST_SPREAD * _cancelled(affine))
            if not spread.all():
                offset = abs(affine.offset({}))
                spread = np.where(spread > 0, spread, np.where(offset > 0, offset, spread.max() or 1.0))
            self._spreads[affine] = spread
        return self._spreads[affine]

    def rows(self, affines: tuple[Affine, ...]) -> Array:
        first, *rest = (self.spread(affine) for affine in affines)
        return np.concatenate([first, *rest]) if rest or first.strides[0] else first

    def rounding(self, term: Term, generous: bool = True) -> Array:
        """The error that floating point may leave in the argument: at most, or else typically."""
        parts = []
        for arg in term.args:
            n = sum(x.size for x in arg.variables)
            inner, outer = (ROW_ROUNDINGS + np.sqrt(n), CENTRE_ROUNDINGS) if generous else (32, 2)
            parts.append(inner * (self.spread(arg) + abs(arg.offset({}))) + outer * _cancelled(arg))
        return EPSILON * np.concatenate(parts)

    @cached_property
    def value(self) -> float:
        """A typical value of the least of the objective's parts."""
        if self.known_value:
            return self.known_value
        terms = (term for term in self.form.terms if not isinstance(term.function, ConvexSet))
        sizes = [term.function.size(self.rows(term.args)) for term in terms]
        linear = (each for each in self.form.pairings if each.affine.variables)
        sizes += [float(abs(each.constant({})) @ self.spread(each.affine)) for each in linear]
        return min((size for size in sizes if 0 < size < np.inf), default=1.0)

    def by_entry(self) -> dict[Variable, Array | float] | None:
        """Units that are larger where a column is smaller, if some variable's columns are far from alike."""
        units, is_uneven = {x: self.variable(x) for x in self.form.variables}, False
        for x, unit in units.items():
            influence = self._influence(x)
            ratios = influence.max() / np.where(influence > 0, influence, influence.max() or 1)
            if ratios.max() > UNEVEN:
                units[x], is_uneven = unit * np.minimum(ratios, LARGEST_RATIO), True
        return units if is_uneven else None

    def _influence(self, x: Variable) -> Array:
        """Σ |A|ᵀ𝟙 over the arguments, each in its mean size. A cone in x alone says nothing of sizes."""
        total = np.zeros(x.size)
        for term in self.form.terms:
            for arg in term.args:
                is_homogeneous = arg.variables == (x,) and not arg.offset.summands
                is_cone = (
                    isinstance(term.function, Box) and not np.isfinite(term.function.extent(arg.size)).any()
                )
                if x in arg.variables and not (is_homogeneous and is_cone):
                    size = np.mean(self.spread(arg) + abs(arg.offset({})))
                    total += arg.adjoint(x, Affine.of(ONE, arg.size)).magnitude({}) / size
        return total

    def _suggested(self, x: Variable) -> float | None:
        own = self.form.separable_term(x)
        unit = own.function.unit if own else None
        if unit and own and isinstance(own.function.domain, Simplex):
            return unit
        if total := self._implied(x, totals_only=True):
            return total
        if unit and own and not _is_only_bounded(own.function):
            return unit
        return min(filter(None, (unit, self._implied(x, totals_only=False))), default=None)

    def _inherited(self, x: Variable) -> float | None:
        """For the level of a cone or an epigraph: the size of what it bounds, where the data suggest that."""
        for term in self.form.terms:
            f, (z, *levels) = term.function, term.args
            if len(levels) != 1 or x not in levels[0].variables or not isinstance(f, Cone | Epigraph):
                continue
            if x not in z.variables and all(y in self.known or self._suggested(y) for y in z.variables):
                with np.errstate(all="ignore"):
                    sizes = self.spread(z) if isinstance(f, Cone) else f.sums(abs(f.h.entries(self.spread(z))))
                    reach = levels[0].linear.magnitude(
                        {y: np.full(y.size, float(y is x)) for y in levels[0].variables}
                    )
                    unit = float(np.mean(sizes) / reach.max())
                if 0 < unit < np.inf and (isinstance(f, Cone) or f.h.dilated(np.ones(()))):
                    return unit
        return None

    def _implied(self, x: Variable, totals_only: bool) -> float | None:
        """The median of |c|/(|A|𝟙) over the rows, or over the constrained rows that have one sign.

        A bound that 0 meets may be idle and huge, so the least such counts, and only for want of others.
        """
        ratios, limits = [np.zeros(0)], []
        for term in self.form.terms:
            for arg in term.args:
                if x not in arg.variables or not arg.offset.summands:
                    continue
                ones = {z: np.full(z.size, float(z is x)) for z in arg.variables}
                reach, offset = arg.linear.magnitude(ones), arg.offset.magnitude({})
                usable = (reach > 0) & (offset > 0)
                if totals_only:
                    domain = term.function.domain
                    tight = len(term.args) == 1 and domain.extent(arg.size) < offset
                    usable &= tight & (abs(arg.linear(ones)) > reach / 2)
                elif _is_met_at_zero(term) and usable.any():
                    limits.append(float(np.median(offset[usable] / reach[usable])))
                    continue
                ratios.append(offset[usable] / reach[usable])
        joined = np.concatenate(ratios)
        return float(np.median(joined)) if joined.size else min(limits, default=None)


def _is_only_bounded(f: Function) -> bool:
    """Whether all that suggests a unit is a box."""
    return isinstance(f, Box) or isinstance(f, Restricted) and not f.h.unit


def _is_met_at_zero(term: Term) -> bool:
    f, offset = term.function, np.concatenate([arg.offset({}) for arg in term.args])
    return (
        isinstance(f, Box) and not f.is_point and f(offset) == 0 and not np.isfinite(f.extent(term.size)).any()
    )


def _cancelled(affine: Affine) -> Array:
    residues = (s.leaf.cancelled for s in affine.summands if isinstance(s.leaf, Residue))
    return sum(residues, np.zeros(()))
