"""Both duals as functions of matched variables, and the conventions under which they might agree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from divmin.crosscheck import conventions
from divmin.crosscheck.comparison import Comparison
from divmin.crosscheck.expressions import floats, kind, value
from divmin.crosscheck.matching import Matching
from divmin.crosscheck.optima import Optima, Standing
from divmin.crosscheck.programs import Part, Program
from divmin.crosscheck.reference import Survey
from divmin.expressions import Array


@dataclass(frozen=True, eq=False)
class Alignment:
    """``best`` is the candidate's optimal point."""

    survey: Survey
    theirs: Program
    best: Array | None

    @staticmethod
    def of(optima: Optima, matching: Matching, names: list[str]) -> Alignment:
        values = {x.id: np.zeros(x.shape) for each in matching.theirs for x in each.variables()}
        values |= optima.found.values or {}
        best = np.concatenate([floats(value(x, values)).ravel() for x in matching.theirs])
        survey, theirs = (
            optima.reference.seen_through(matching.ours),
            optima.candidate.showing(matching.theirs, names),
        )
        alignment = Alignment(survey, theirs, best if optima.found.values else None)
        return alignment._symmetrised() if optima.standing is Standing.LEVEL else alignment

    @cached_property
    def signs(self) -> list[Comparison]:
        return self._under(conventions.signs(self.survey.program, self.theirs))

    @cached_property
    def scalings(self) -> list[Comparison]:
        return self._under(conventions.scalings(self.survey, self.theirs, self.best))

    @property
    def comparisons(self) -> list[Comparison]:
        """The likeliest first."""
        return sorted(self.signs + self.scalings, key=lambda comparison: comparison.convention.cost)

    def agreement(self) -> Comparison | None:
        def tried() -> Iterator[Comparison]:
            yield from self.signs
            yield from self.scalings
            yield from filter(None, (comparison.tuned() for comparison in self.scalings[:4]))
            if self.best is not None:
                yield from self._under(
                    [
                        conventions.shifted(each.convention, self.survey, self.best)
                        for each in self.comparisons[:8]
                    ]
                )

        return next((comparison for comparison in tried() if comparison.agrees), None)

    def _under(self, choices: list[conventions.Convention]) -> list[Comparison]:
        return [Comparison(self.survey, self.theirs, convention) for convention in choices]

    def _symmetrised(self) -> Alignment:
        """Where one side keeps a matrix symmetric, both do. The skew part of such a multiplier says nothing."""
        ours, theirs = self.survey.program, self.theirs
        for y, x in zip(ours.shown, theirs.shown, strict=False):
            if x.ndim == 2 and x.shape[0] == x.shape[1] > 1 and x.size == y.size:
                tables = (self.survey.program.values(phi)[y.id].reshape(x.shape) for phi in self.survey.edge)
                if any(_is_symmetry(part.tree, x) for part in theirs.parts):
                    table = cp.reshape(y, x.shape, order="C")
                    ours = ours.edited(None, Part(table == table.T))
                elif all(np.allclose(Y, Y.T, rtol=0, atol=1e-7 * abs(Y).max()) for Y in tables):
                    theirs = theirs.edited(None, Part(x == x.T))
        survey = self.survey if ours is self.survey.program else replace(self.survey, program=ours)
        return Alignment(survey, theirs, self.best)


def _is_symmetry(constraint: object, x: cp.Variable) -> bool:
    sides = constraint.args if isinstance(constraint, Equality) else []
    return any(side is x for side in sides) and any(
        kind(side) == "transpose" and side.args[0] is x for side in sides
    )
