"""All that divmin takes from cvxpy beyond its public names.

Classes are imported and compared, never recognised by their names. So a class that cvxpy renames or moves
fails here, at import, and not silently elsewhere. Review this module before raising the upper bound on cvxpy.
"""

from __future__ import annotations

import re
from typing import Any, TypeAlias

import cvxpy as cp
from cvxpy import RSOC, HuberAtom, HuberPerspectiveAtom
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.constraints import Equality, Inequality
from cvxpy.expressions.leaf import Leaf
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

__all__ = [
    "RSOC", "AffAtom", "Atom", "Concatenate", "DivExpression", "Elementwise", "Equality", "Hstack", "HuberAtom",
    "HuberPerspectiveAtom", "Inequality", "Leaf", "NegExpression", "PartialProblem", "PerspectiveAtom",
    "Promote", "QuietProblem", "SuppFuncAtom", "Vstack", "Wrap", "diag_mat", "diag_vec", "dims_to_solver_cones",
    "given_name", "import_path", "index", "indicator", "kind", "special_index", "stored_name", "supported_set",
]  # fmt: skip

ExpressionOrConstraint: TypeAlias = cp.Expression | cp.Constraint


# divmin's own word for each class on which a `match` dispatches. The words stay when cvxpy's names change.
_KINDS: dict[type, str] = {
    cp.AddExpression: "AddExpression", NegExpression: "NegExpression", cp.MulExpression: "MulExpression",
    DivExpression: "DivExpression", cp.multiply: "multiply", cp.Sum: "Sum", cp.Trace: "Trace",
    Promote: "Promote", cp.broadcast_to: "broadcast_to", cp.reshape: "reshape", cp.transpose: "transpose",
    index: "index", special_index: "special_index", Hstack: "Hstack", Vstack: "Vstack", diag_vec: "diag_vec",
    diag_mat: "diag_mat", cp.abs: "abs", cp.maximum: "maximum", cp.minimum: "minimum", cp.max: "max",
    cp.min: "min", cp.sum_largest: "sum_largest", HuberAtom: "HuberAtom", cp.exp: "exp", cp.log: "log",
    cp.entr: "entr", cp.rel_entr: "rel_entr", cp.kl_div: "kl_div", cp.log_sum_exp: "log_sum_exp",
    cp.Power: "Power", cp.PowerApprox: "PowerApprox", cp.GeoMean: "GeoMean", cp.GeoMeanApprox: "GeoMeanApprox",
    cp.norm1: "norm1", cp.norm_inf: "norm_inf", cp.Pnorm: "Pnorm", cp.PnormApprox: "PnormApprox",
    cp.normNuc: "normNuc", cp.sigma_max: "sigma_max", cp.lambda_max: "lambda_max", cp.QuadForm: "QuadForm",
    cp.quad_over_lin: "quad_over_lin", cp.MatrixFrac: "MatrixFrac", Equality: "Equality",
    Inequality: "Inequality", cp.Zero: "Zero", cp.NonNeg: "NonNeg", cp.PSD: "PSD", cp.SOC: "SOC",
    cp.ExpCone: "ExpCone", cp.PowCone3D: "PowCone3D", cp.PowConeND: "PowConeND",
}  # fmt: skip

# cvxpy names a leaf after its id, which a deep copy changes.
_DEFAULT_NAME = re.compile(r"(var|param)\d+")
_SCS_INTERRUPTED = -5


def kind(node: object) -> str:
    """The word for a node's class, or for a class. One on which nothing dispatches goes by its name."""
    cls = node if isinstance(node, type) else type(node)
    return _KINDS.get(cls) or cls.__name__


def import_path(cls: type) -> str:
    """The source that names one of cvxpy's classes, after ``import cvxpy as cp``."""
    if getattr(cp, cls.__name__, None) is cls:
        return f"cp.{cls.__name__}"
    return f"cp{cls.__module__.removeprefix('cvxpy')}.{cls.__name__}"


def stored_name(constant: Any) -> str | None:
    """A constant's name, if any. ``Constant.name()`` would print the values of one that has none."""
    return constant._name if isinstance(constant, cp.Constant) else None


def given_name(leaf: cp.Expression) -> str | None:
    """The name that the user gave to a variable, a parameter or a constant."""
    if isinstance(leaf, cp.Variable | cp.Parameter):
        return None if _DEFAULT_NAME.fullmatch(leaf.name()) else leaf.name()
    label = stored_name(leaf)
    return label if label and label.isidentifier() else None


def supported_set(atom: SuppFuncAtom) -> tuple[cp.Variable, list[cp.Constraint]]:
    """The variable and the constraints that describe the set of a support function."""
    return atom._parent.x, atom._parent.constraints


class QuietProblem(cp.Problem):
    """A problem whose result is unpacked without a warning. Filtering warnings instead is not thread-safe."""

    reported_status = cp.settings.SOLVER_ERROR

    def unpack_results(self, solution: Any, chain: Any, inverse_data: Any) -> None:
        # SCS catches Ctrl-C itself, and cvxpy would report that as a failure, after which the search goes on.
        if chain.solver.name() == cp.SCS and solution["info"]["status_val"] == _SCS_INTERRUPTED:
            raise KeyboardInterrupt
        solution = chain.invert(solution, inverse_data)
        self.reported_status = solution.status
        if solution.status in cp.settings.SOLUTION_PRESENT:
            self.unpack(solution)
