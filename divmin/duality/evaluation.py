"""The emitted cvxpy problem, evaluated at a point, so that a wrong cvxpy form cannot pass for a right one.

Values come from the ``numeric`` method of cvxpy's own atoms. Each has beside it a size, which is what it would
be if nothing cancelled, and against which a violation is measured. No variable's ``value`` is ever set.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from divmin.cvxpy_compat import AffAtom, Atom, Equality, ExpressionOrConstraint, Inequality, NegExpression
from divmin.duality.emission import pieces
from divmin.duality.form import Form
from divmin.expressions import Array, DenseOrSparse, Point, dense
from divmin.functions import Conic
from divmin.functions.cones import ExponentialCone
from divmin.functions.perspective import is_even_power

EPSILON = float(np.finfo(float).eps)
# The relative step of the difference quotient that carries a size through an atom.
STEP = EPSILON**0.5
# Clarabel's tolerances where a variable has no closed form: two digits beyond its default.
TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)


class Evaluation(NamedTuple):
    """The objective, the worst relative violation of a constraint or a domain, and the objective's size."""

    value: float
    violation: float
    size: float


class _Sized(NamedTuple):
    value: DenseOrSparse
    size: DenseOrSparse


def evaluate_emitted(form: Form, point: Point) -> tuple[float, float]:
    """cvxpy's objective at the point, in the form's own sense, and the worst relative violation there."""
    return evaluation(form, point)[:2]


def evaluation(form: Form, point: Point) -> Evaluation:
    """The variables that functions bring take their best values. If none are found, the violation is +∞."""
    emitted, evaluate = pieces(form, shaped=True), _SizedValues()
    # An entry that should be 0 has no size of its own, and carries the rounding of the larger ones.
    least_size = STEP * max((np.max(abs(point[x]), initial=0) for x in emitted.variables), default=0)
    for x, variable in emitted.variables.items():
        evaluate.assign(variable, point[x], least_size)
    with np.errstate(all="ignore"):
        for conic in emitted.conics:
            for variable, rule, args in conic.choices:
                evaluate.assign(variable, rule(*(evaluate(arg).value for arg in args)))
            if evaluate.is_open(conic.expression, *conic.constraints) and not _minimise(conic, evaluate):
                return Evaluation(np.nan, np.inf, np.nan)
            for constraint in conic.constraints:
                evaluate.judge(constraint)
        costs = [evaluate(cost) for cost in emitted.costs]
        value = float(sum(np.sum(cost.value) for cost in costs))
        size = float(sum(np.sum(cost.size) for cost in costs))
    return Evaluation(value, evaluate.violation, size)


class _SizedValues:
    """Gives an expression's value and size, and remembers the worst violation that it has met."""

    def __init__(self) -> None:
        self.violation = 0.0
        self._variables: dict[int, _Sized] = {}
        self._atoms: dict[int, _Sized] = {}

    def assign(self, variable: cp.Variable, value: ArrayLike, least_size: float = 0) -> None:
        value = np.asarray(value, float).reshape(variable.shape)
        self._variables[variable.id] = _Sized(value, abs(value) + least_size)

    def is_open(self, *parts: ExpressionOrConstraint) -> bool:
        """Whether some variable in the parts has no value yet."""
        return any(z.id not in self._variables for part in parts for z in part.variables())

    def __call__(self, node: cp.Expression) -> _Sized:
        if isinstance(node, cp.Variable):
            return self._variables[node.id]
        if not node.args:
            value = node.value if sparse.issparse(node.value) else np.asarray(node.value, float)
            return _Sized(value, abs(value))
        if id(node) not in self._atoms:
            self._atoms[id(node)] = self._atom(node, [self(arg) for arg in node.args])
        return self._atoms[id(node)]

    def judge(self, constraint: cp.Constraint) -> None:
        args = [self(arg) for arg in constraint.args]
        self._note(_excess(constraint, [dense(arg.value) for arg in args]), (arg.size for arg in args))

    def _atom(self, atom: Atom, args: list[_Sized]) -> _Sized:
        values, sizes = [arg.value for arg in args], [arg.size for arg in args]
        if isinstance(atom, NegExpression):
            return _Sized(-values[0], sizes[0])
        if isinstance(atom, AffAtom):
            return _Sized(_numeric(atom, values), _numeric(atom, sizes))
        for k, is_open in _nonnegative_arguments(atom):
            # Rounding may have crossed the edge. Where the atom is infinite on it, stop one rounding inside.
            self._note(-values[k], [sizes[k]])
            values[k] = np.where(values[k] > 0, values[k], EPSILON * sizes[k] if is_open else 0.0)
        value = _numeric(atom, values)
        moved = _numeric(atom, [x + np.copysign(STEP * size, x) for x, size in zip(values, sizes, strict=True)])
        return _Sized(value, abs(value) + np.nan_to_num(abs(moved - value) / STEP, nan=0, posinf=0))

    def _note(self, excess: Array, sizes: Iterable[DenseOrSparse]) -> None:
        worst = np.max(excess, initial=0)
        if worst != 0:
            size = max(np.max(each, where=np.isfinite(each), initial=0) for each in map(dense, sizes))
            self.violation = max(self.violation, np.inf if np.isnan(worst) else float(worst / size))


def _numeric(atom: Atom, values: list[DenseOrSparse]) -> DenseOrSparse:
    if isinstance(atom, cp.quad_over_lin) and not np.any(values[0]):
        return np.zeros(atom.shape)  # 0²/0 is 0 in the cone that cvxpy solves.
    if isinstance(atom, cp.transpose) and sparse.issparse(values[0]) and atom.axes in (None, (1, 0)):
        return values[0].T  # cvxpy would write the matrix out.
    result = atom.numeric(values)
    return result if sparse.issparse(result) else np.asarray(result, float).reshape(atom.shape)


def _nonnegative_arguments(atom: Atom) -> list[tuple[int, bool]]:
    """The position of each argument that must be ≥ 0, and whether the atom can be infinite where it is 0."""
    if isinstance(atom, cp.Power):
        return [] if atom.p_used == 1 or is_even_power(atom) else [(0, atom.p_used < 0)]
    if isinstance(atom, cp.rel_entr | cp.kl_div):
        return [(0, False), (1, True)]
    if isinstance(atom, cp.quad_over_lin):
        return [(1, True)]
    if isinstance(atom, cp.Pnorm):
        return [(0, atom.p < 0)] if atom.p < 1 else []
    if type(atom) is cp.log:
        return [(0, True)]
    return [(0, False)] if isinstance(atom, cp.entr | cp.GeoMean) else []


def _excess(constraint: cp.Constraint, args: list[Array]) -> Array:
    """About how far the arguments must move to meet the constraint. It is not positive where they do."""
    match constraint:
        case Equality():
            return abs(args[0] - args[1])
        case Inequality():
            return args[0] - args[1]
        case cp.SOC():
            return np.linalg.norm(args[1], axis=constraint.axis if args[1].ndim > 1 else None) - args[0]
        case cp.PSD():
            (X,) = args
            return -np.linalg.eigvalsh(X + X.T) / 2 if np.isfinite(X).all() else np.full(X.shape, np.nan)
        case cp.ExpCone():
            point = np.concatenate([np.ravel(arg) for arg in args])
            return abs(ExponentialCone().to_feasible(point) - point)
        case cp.PowCone3D():
            (x, y, z), share = args, constraint.alpha.value
            slack = EPSILON * np.max(np.abs(args), axis=0)
            mean = (np.maximum(x, 0) + slack) ** share * (np.maximum(y, 0) + slack) ** (1 - share)
            return np.maximum(abs(z) - mean, -np.minimum(x, y))
        case cp.PowConeND(axis=1):
            (bases, z), shares = args, constraint.alpha.value
            slack = EPSILON * np.maximum(abs(bases).max(axis=1), abs(z))
            mean = np.prod((np.maximum(bases, 0) + slack[:, None]) ** shares, axis=1)
            return np.maximum(abs(z) - mean, -bases.min(axis=1))
    raise NotImplementedError(f"No function emits a constraint of the kind {type(constraint).__name__}.")


def _minimise(conic: Conic, evaluate: _SizedValues) -> bool:
    """Assign the variables that have no closed form by a conic solve, and tell whether that found them."""

    def fixed(node: ExpressionOrConstraint) -> ExpressionOrConstraint:
        if not evaluate.is_open(node):
            return cp.Constant(evaluate(node).value)
        return node.copy([fixed(arg) for arg in node.args]) if node.args else node

    constraints = [fixed(each) for each in conic.constraints if evaluate.is_open(each)]
    problem = cp.Problem(cp.Minimize(fixed(conic.expression)), constraints)
    # These are the steps of Problem.solve, without the last, which warns of an inaccurate solution.
    try:
        data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts=dict(TIGHT))
        # A cone program's solution is proportional to its right-hand side, and the tolerances are absolute.
        unit = float(np.max(abs(data["b"]), initial=0)) if data.get("P") is None else 1.0
        data["b"] = data["b"] / (unit or 1)
        solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=dict(TIGHT)), inverse)
    except (ValueError, cp.SolverError):
        return False
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        return False
    for z in problem.variables():
        evaluate.assign(z, unit * solution.primal_vars[z.id], least_size=unit)
    return True
