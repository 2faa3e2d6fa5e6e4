"""The second front end: a problem that is written in cvxpy."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cvxpy as cp
from numpy.typing import ArrayLike

from divmin.cvxpy_compat import Inequality
from divmin.cvxpy_import.graph import parameters, parts
from divmin.errors import ModelError
from divmin.language.from_cvxpy import declare_from_cvxpy
from divmin.problem.problem import Problem
from divmin.problem.result import Result
from divmin.problem.solving import solve_declaration
from divmin.solve import Options


def from_cvxpy(problem: cp.Problem) -> Problem:
    """Read a cvxpy problem as min Σ fᵢ(Aᵢx + cᵢ), whose dual is max Σ ⟨cᵢ, yᵢ⟩ − fᵢ*(yᵢ) with Σ Aᵢᵀyᵢ = 0.

    The given problem is not changed. ``result[variable]`` takes its variables, and ``result[constraint]`` its
    constraints, for which it gives ∂value/∂b, or for a cone the multiplier in the dual cone.

    These may be combined by the DCP rules, with Parameters, under Minimize or Maximize. Anything else raises a
    ``ModelError`` that names it.

    Atoms: all affine ones; norm, pnorm, mixed_norm, normNuc, sigma_max, tv, std, var; sum_squares, quad_form,
        quad_over_lin, square, power, sqrt, inv_pos, inv_prod, geo_mean, harmonic_mean; abs, pos, neg, scalene,
        maximum, minimum, max, min, ptp, cummax, sum_largest, sum_smallest, cvar, dotsort, huber; exp, xexp,
        log, log1p, logistic, log_sum_exp, entr, rel_entr, kl_div, log_normcdf, loggamma; log_det, tr_inv,
        matrix_frac, lambda_max, lambda_min, lambda_sum_largest, lambda_sum_smallest, von_neumann_entr;
        perspective, suppfunc, indicator, partial_optimize.
    Constraints: ==, <=, >=, >>, <<, SOC, RSOC, ExpCone, PowCone3D, PowConeND.
    Attributes: nonneg, nonpos, pos, neg, bounds, symmetric, PSD, NSD, diag, sparsity.
    """
    return _FromCvxpy(problem)


class _FromCvxpy(Problem):
    """Parameters are read anew at each solve, since a value such as a weight of 0 can call for another form."""

    def __init__(self, problem: cp.Problem) -> None:
        self.declaration, self._source = declare_from_cvxpy(problem), problem

    def solve(self, **options: Any) -> Result:
        checked = Options.of(**options)
        is_parametric = bool(parameters(*parts(self._source)))
        declaration = declare_from_cvxpy(self._source, frozen=True) if is_parametric else self.declaration
        return solve_declaration(declaration, checked)

    solve.__doc__ = Problem.solve.__doc__

    def path(self, constraint: cp.Constraint, eps_values: Iterable[ArrayLike], **options: Any) -> list[Result]:
        """A result for each ε in a constraint ``expression <= ε``. The options are those of ``solve``."""
        source, checked, results = self._source, Options.of(**options), []
        if not any(constraint is each for each in source.constraints):
            raise ModelError(f"{constraint!r} is not a constraint of this problem. Pass the very object.")
        if not isinstance(constraint, Inequality) or constraint.args[1].variables():
            raise ModelError("This constraint has no radius. Write it as expression <= eps.")
        for eps in eps_values:
            resized = constraint.args[0] <= eps
            constraints = [resized if each is constraint else each for each in source.constraints]
            declaration = declare_from_cvxpy(cp.Problem(source.objective, constraints), frozen=True)
            readers = tuple((constraint if key is resized else key, read) for key, read in declaration.readers)
            results.append(solve_declaration(replace(declaration, readers=readers), checked))
        return results
