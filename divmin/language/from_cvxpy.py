"""A problem written in cvxpy, as a declaration."""

from __future__ import annotations

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from divmin.cvxpy_import import convert_problem
from divmin.cvxpy_import.constraints import shaped
from divmin.duality import Term
from divmin.expressions import Array, Point, Variable
from divmin.language.lowering import Declaration, ReportedTerm
from divmin.language.parts import Residual
from divmin.tables.aliases import Label


@dataclass(frozen=True, eq=False)
class _CvxpyUnknown:
    """One of the user's variables."""

    variable: Variable
    shape: tuple[int, ...]
    terms: tuple[Term, ...] = ()

    def read(self, point: Point) -> Array | float:
        return shaped(point[self.variable], self.shape)

    def describe(self, entries: Array) -> list[Label]:
        if len(self.shape) < 2:
            return entries.tolist()
        return list(zip(*(axis.tolist() for axis in np.unravel_index(entries, self.shape)), strict=True))


def declare_from_cvxpy(problem: cp.Problem, frozen: bool = False) -> Declaration:
    """With ``frozen``, each Parameter is read as its present value. Each affine constraint is reported."""
    found = convert_problem(problem, frozen)
    unknowns = [(x, _CvxpyUnknown(variable, x.shape)) for x, variable in found.variables]
    reported_terms = tuple(
        ReportedTerm(
            constraint,
            getattr(constraint, "label", None) or f"constraint {k}",
            Residual(term.args[0], None, not constraint.shape, ()),
            term.name,
        )
        for constraint, k, term in found.plain
    )
    readers = (*((x, unknown.read) for x, unknown in unknowns), *found.multipliers)
    return Declaration(
        found.form,
        tuple(unknown for _, unknown in unknowns),
        reported_terms,
        readers,
        notes=found.notes,
        style="lagrange",
    )
