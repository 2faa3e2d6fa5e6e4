"""What is refused before any work: anything unknown, complex, or not provably convex."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cvxpy as cp

from divmin.conversion.affine import AFFINE_ATOMS
from divmin.conversion.atoms import ATOMS
from divmin.conversion.names import given_name
from divmin.conversion.readings import refused
from divmin.errors import ModelError


def check(problem: cp.Problem) -> None:
    if not isinstance(problem, cp.Problem):
        raise ModelError(f"Expected a cvxpy.Problem, but got a {type(problem).__name__}.")
    if not problem.variables():
        raise ModelError("The problem has no variable, so there is nothing to dualise.")
    constraints = {f"Constraint {k}": constraint for k, constraint in enumerate(problem.constraints, 1)}
    for what, part in ({"The objective": problem.objective} | constraints).items():
        for arg in part.args:
            check_atoms(arg)
        if not part.is_dcp():
            culprit = _culprit(part.args)
            cause = (
                f"{type(culprit).__name__} is given arguments that break"
                if culprit is not None
                else "its curvature breaks"
            )
            raise ModelError(
                f"{what} is not known to be convex: {cause} cvxpy's DCP rules. Rewrite it until "
                "problem.is_dcp() is true; a Parameter that multiplies a convex atom needs nonneg=True."
            )


def check_atoms(expression: Any) -> None:
    is_leaf = isinstance(expression, cp.Variable | cp.Parameter | cp.Constant)
    if is_leaf and expression.is_complex():
        name = given_name(expression) or f"of shape {expression.shape}"
        kind = type(expression).__name__.lower()
        how = "hermitian" if expression.attributes["hermitian"] else "complex"
        raise ModelError(f"The {kind} {name} is {how}. divmin is real: use real and imaginary parts.")
    if (
        not is_leaf
        and expression.variables()
        and type(expression) not in ATOMS
        and type(expression) not in AFFINE_ATOMS
    ):
        raise refused(expression)
    for arg in expression.args:
        check_atoms(arg)


def rounded_exponents(expression: Any) -> Iterator[str]:
    """A remark for each power or norm whose exponent cvxpy has replaced by a fraction near it."""
    if isinstance(expression, cp.PowerApprox | cp.PnormApprox) and expression.approx_error > 1e-12:
        is_power = isinstance(expression, cp.Power)
        given, used = (
            (expression.p.value, expression.p_used) if is_power else (expression.original_p, expression.p)
        )
        yield f"cvxpy rounds the exponent {float(given):.10g} to {used}, unless it is given approx=False"
    for arg in expression.args:
        yield from rounded_exponents(arg)


def _culprit(expressions: list[cp.Expression]) -> cp.Expression | None:
    """The innermost part that is neither convex nor concave."""
    for expression in expressions:
        if not expression.is_dcp():
            inner = _culprit(expression.args)
            return expression if inner is None else inner
    return None
