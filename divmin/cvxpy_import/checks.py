"""What is refused before any work: anything unknown, complex, or not provably convex."""

from __future__ import annotations

from collections.abc import Iterator

import cvxpy as cp

from divmin.cvxpy_compat import given_name
from divmin.cvxpy_import.affine import AFFINE_ATOMS
from divmin.cvxpy_import.atoms import ATOMS
from divmin.cvxpy_import.composites import COMPOSITES
from divmin.cvxpy_import.graph import (
    SHALLOW,
    heights,
    parameters,
    parts,
    postorder,
    settle,
    varies,
    with_inner_parts,
)
from divmin.cvxpy_import.readings import refusal_of
from divmin.errors import ModelError

# cvxpy evaluates a constant with Parameters by recursion, at every solve, so its depth has a limit.
DEEPEST_PARAMETRIC = 100
# A fraction this close to an exponent differs from it only by rounding, as 1/3 does from its float.
EXACT_EXPONENT = 1e-12


def check(problem: cp.Problem) -> None:
    if not isinstance(problem, cp.Problem):
        raise ModelError(f"Expected a cvxpy.Problem, but got a {type(problem).__name__}.")
    variables = [node for node in postorder(parts(problem)) if isinstance(node, cp.Variable)]
    if not variables:
        raise ModelError("The problem has no variable, so there is nothing to dualise.")
    by_id = {x.id: x for x in variables}
    if twins := [x for x in variables if by_id[x.id] is not x]:
        raise ModelError(
            f"Two Variable objects have the id of {twins[0].name()}, so cvxpy would take them for one. "
            "Use one object throughout, or make a new Variable for the second."
        )
    check_atoms(*(arg for part in parts(problem) for arg in part.args))
    for k, part in enumerate(parts(problem)):
        what = f"Constraint {k}" if k else "The objective"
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


def check_atoms(*expressions: cp.Expression) -> None:
    roots = with_inner_parts(expressions)
    for node, height in heights(postorder(roots)):
        if not isinstance(node, cp.Expression):
            continue
        if height > SHALLOW:
            settle(node)
        if not node.args and node.is_complex():
            name = given_name(node) or f"of shape {node.shape}"
            how = "hermitian" if node.attributes["hermitian"] else "complex"
            kind = type(node).__name__.lower()
            raise ModelError(f"The {kind} {name} is {how}. divmin is real: use real and imaginary parts.")
        if height == DEEPEST_PARAMETRIC + 1 and not varies(node) and parameters(node):
            raise ModelError(
                f"An expression in Parameters alone is more than {DEEPEST_PARAMETRIC} operations deep. "
                "Compute it in NumPy, and give the result to one Parameter."
            )
    # From the root down, to name the atom that the user wrote and not one inside it.
    known = {*ATOMS, *AFFINE_ATOMS, *COMPOSITES}
    varying = postorder(roots, lambda node: not isinstance(node, cp.Expression) or varies(node))
    for node in reversed(list(varying)):
        if isinstance(node, cp.Expression) and not isinstance(node, cp.Variable) and type(node) not in known:
            raise refusal_of(node)


def rounded_exponents(problem: cp.Problem) -> Iterator[str]:
    """A remark for each power or norm whose exponent cvxpy has replaced by a fraction near it."""
    for node in postorder(with_inner_parts(parts(problem))):
        if isinstance(node, cp.PowerApprox | cp.PnormApprox) and node.approx_error > EXACT_EXPONENT:
            given, used = (
                (node.p.value, node.p_used) if isinstance(node, cp.Power) else (node.original_p, node.p)
            )
            yield f"cvxpy rounds the exponent {float(given):.10g} to {used}, unless it is given approx=False"


def _culprit(expressions: list[cp.Expression]) -> cp.Expression | None:
    """The innermost part that is neither convex nor concave."""
    return next(postorder(expressions, lambda node: not node.is_dcp()), None)
