"""A form made ready for solvers: merged, centred and given units, with the way back to its multipliers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from divmin.duality import Form
from divmin.duality.merging import Merged, merging
from divmin.expressions import Array, Point, Variable
from divmin.solve.solvers.conic import ConicPair
from divmin.solve.solvers.newton import needs_matrix, obstacle
from divmin.solve.structure.centring import centred
from divmin.solve.structure.parts import COPIED_BELOW
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units
from divmin.verify.points import adjoint_sum, has_nonzero, split_by_argument

Memo = dict[Any, Any]


def last_merging(declared: Form, memo: Memo) -> Merged:
    """``merging``, done once for both the choice of a method and the search."""
    if "merged" not in memo or memo["merged"].declared is not declared:
        memo["merged"] = merging(declared)
    return memo["merged"]


@dataclass(frozen=True, eq=False)
class Formulation:
    """Neither rewrite changes the variables or the multipliers of the coupling terms.

    Attributes:
        memo: what has been worked out from the features, which every problem of a path shares.
    """

    merged: Merged
    form: Form
    units: Units
    memo: Memo

    @staticmethod
    def of(declared: Form, memo: Memo) -> Formulation:
        merged = last_merging(declared, memo)
        form = centred(merged.form, memo)
        # Units take a pass over the features, so they are kept for forms with the same arguments.
        units = replace(memo.setdefault(("units", form.affines), Units(form)), form=form)
        return Formulation(merged, form, units, memo)

    def in_units(self, sizes: dict[Variable, Array | float], value: float | None = None) -> Formulation:
        return replace(self, units=Units(self.form, sizes, value), memo={})

    @cached_property
    def split(self) -> Split:
        split = Split(self.form, self.units, self.memo)
        return replace(split, explicit=True) if split.is_wide and needs_matrix(self.form) else split

    @cached_property
    def constraints(self) -> Split:
        """The split of the constraints alone."""
        return Split(self.form.feasibility, self.units, self.memo)

    @cached_property
    def pair(self) -> ConicPair:
        return ConicPair(self.form, self.units)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether Newton's method applies to the dual."""
        return obstacle(self.form) is None

    def coupling_multipliers(self, point: Point) -> Point:
        """The multipliers of the coupling terms, with 0 for those that the point lacks."""
        names = (y for term in self.form.coupling for each in term.multipliers for y in each.variables)
        return {y: point[y] if y in point else np.zeros(y.size) for y in names}

    def declared_multipliers(self, point: Point, of_domains: bool = False) -> Point:
        """A multiplier for each declared term. Those of own terms follow from Σ Aᵢᵀyᵢ + g = 0.

        With ``of_domains`` they are a direction for the constraints alone, so g is left out.
        """
        form, point = self.merged.form, self.coupling_multipliers(point)
        has_own_terms = len(form.coupling) < len(form.terms)
        for term in form.coupling if has_own_terms else ():
            f = term.function.domain if of_domains else term.function
            point |= term.point_with(f.conjugate.domain.to_feasible(np.nan_to_num(term.multiplier(point))))
        pairs = [pair for term in form.coupling for pair in split_by_argument(term, term.multiplier(point))]
        pairs += [] if of_domains else [(each.affine, each.constant({})) for each in form.pairings]
        balance = adjoint_sum(pairs) if has_own_terms else {}
        for x in form.variables:
            if own := form.separable_term(x):
                total = balance.pop(x) if x in balance else np.zeros(x.size)
                point |= own.point_with(np.subtract(0, total, out=total))
        # The multipliers of idle bounds are as many as the points, and all 0. Those are stored as one number.
        return {
            y: np.broadcast_to(0.0, y.size) if y.size >= COPIED_BELOW and not has_nonzero(values) else values
            for y, values in self.merged.multipliers(point, of_domains).items()
        }
