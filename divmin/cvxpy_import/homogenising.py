"""The perspective s f(x/s) of a convex expression f, written in atoms and cones that are jointly convex.

A constant c becomes cs, and an atom that is positively homogeneous stays as it is. An entrywise atom gives
way to the cone of its own perspective, and any other atom to the perspective of its epigraph.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import (
    Atom,
    DivExpression,
    HuberAtom,
    HuberPerspectiveAtom,
    Inequality,
    PerspectiveAtom,
    SuppFuncAtom,
    indicator,
)
from divmin.cvxpy_import.affine import AFFINE_ATOMS
from divmin.cvxpy_import.atoms import read
from divmin.cvxpy_import.graph import parameters, varies
from divmin.cvxpy_import.names import Names, has_infinity, value_of
from divmin.cvxpy_import.orderings import binding_rows
from divmin.cvxpy_import.readings import Application, Lifted, Reading, ReadingPart, refusal_of
from divmin.expressions import dense, literal
from divmin.functions import Box, Function
from divmin.functions.cones import Cone, ExponentialCone
from divmin.functions.epigraphs import Epigraph
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.perspective import is_even_power
from divmin.functions.power_cones import PowerCone

# A constant argument of these is a coefficient, which the scale does not multiply.
_PRODUCTS = (cp.MulExpression, cp.multiply, DivExpression, cp.kron, cp.conv, cp.convolve, cp.dotsort)
_HOMOGENEOUS = (
    *AFFINE_ATOMS, cp.abs, cp.maximum, cp.minimum, cp.max, cp.min, cp.cummax, cp.sum_largest, cp.norm1,
    cp.norm_inf, cp.Pnorm, cp.normNuc, cp.sigma_max, cp.GeoMean, cp.quad_over_lin, cp.MatrixFrac, cp.rel_entr,
    cp.kl_div, cp.lambda_max, HuberPerspectiveAtom, PerspectiveAtom, SuppFuncAtom,
)  # fmt: skip


class PerspectiveWriter:
    """Rewrites expressions and constraints in x/s as ones in x and s, where the caller states s ≥ 0.

    A variable z that an atom brings stands for sz from here on.

    Attributes:
        parts: what the rewritten expressions require.
    """

    def __init__(
        self, scale: cp.Expression, names: Names, places: Mapping[int, cp.Expression] | None = None
    ) -> None:
        """``places`` has, by the id of a variable, an expression to put in its place."""
        self.parts: list[ReadingPart] = []
        self._scale = cp.sum(scale) if scale.shape else scale
        self._names, self._places = names, places or {}
        self._done: dict[int, tuple[cp.Expression, cp.Expression]] = {}

    def __call__(self, node: cp.Expression) -> cp.Expression:
        if id(node) not in self._done:
            self._done[id(node)] = node, self._rewritten(node)
        return self._done[id(node)][1]

    def require(self, *parts: ReadingPart) -> None:
        """Add the closed cone that these constraints generate."""
        for part in parts:
            if isinstance(part, Application):
                self._require_use(part)
                continue
            for each in binding_rows(part, self._names) if isinstance(part, Inequality) else [part]:
                args = [self(arg) for arg in each.args]
                self.parts.append(each.copy(args))

    def _rewritten(self, node: Any) -> cp.Expression:
        if isinstance(node, cp.Variable):
            return self._places.get(node.id, node)
        if not varies(node):
            return self._times_scale(node)
        if isinstance(node, indicator):
            self.require(*node.args)
            return cp.Constant(0)
        if isinstance(node, _PRODUCTS):
            return node.copy([self(arg) if varies(arg) else arg for arg in node.args])
        if type(node) is cp.Sum and node.size == 1 and _is_square(node.args[0]):
            return cp.reshape(cp.quad_over_lin(self(node.args[0].args[0]), self._scale), node.shape, order="C")
        is_homogeneous = isinstance(node, _HOMOGENEOUS)
        if is_homogeneous and not any(has_infinity(arg, self._names) for arg in node.args):
            args = [self(arg) for arg in node.args]
            return node if all(a is b for a, b in zip(args, node.args, strict=True)) else node.copy(args)
        if (entries := self._entrywise(node)) is not None:
            return entries
        return self._by_epigraph(node)

    def _times_scale(self, constant: cp.Expression) -> cp.Expression:
        if not parameters(constant):
            values = dense(value_of(constant))
            if not values.any():
                return constant
            if np.all(values == 1):
                return self._spread(constant.shape)
        return cp.multiply(constant, self._scale)

    def _spread(self, shape: tuple[int, ...]) -> cp.Expression:
        return cp.promote(self._scale, shape) if shape else self._scale

    def _entrywise(self, atom: Atom) -> cp.Expression | None:
        kind, s = type(atom), self._spread(atom.shape)
        if kind is cp.exp:
            return self._exp(self(atom.args[0]), s)
        if kind is cp.log or kind is cp.log1p:
            z = self(atom.args[0])
            return -cp.rel_entr(s, z if kind is cp.log else z + s)
        if kind is cp.entr:
            return -cp.rel_entr(self(atom.args[0]), s)
        if kind is cp.logistic:
            t = cp.Variable(atom.shape, name="t")
            self.parts.append(self._exp(-t, s) + self._exp(self(atom.args[0]) - t, s) <= s)
            return t
        if kind is cp.xexp:
            z = self(atom.args[0])
            return self._exp(self._square(z), z)
        if kind is HuberAtom:
            u = cp.Variable(atom.shape, name="u")
            return self._square(u) + 2 * atom.M * cp.abs(self(atom.args[0]) - u)
        if isinstance(atom, cp.Power) and atom.p_used not in (None, 0, 1):
            return self._power(atom, self(atom.args[0]), s)
        return None

    def _exp(self, z: cp.Expression, s: cp.Expression) -> cp.Expression:
        """s exp(z/s)."""
        t = cp.Variable(z.shape, name="t")
        self.parts.append(Application(ExponentialCone(), (z, s, t), ("−φ", "−φ", "−λ")))
        return t

    def _square(self, z: cp.Expression) -> cp.Expression:
        """z²/s."""
        column = cp.reshape(z, (z.size, 1), order="C")
        return cp.reshape(cp.quad_over_lin(column, self._scale, axis=1), z.shape, order="C")

    def _power(self, atom: Atom, z: cp.Expression, s: cp.Expression) -> cp.Expression:
        """s(z/s)ᵏ."""
        if _is_square(atom):
            return self._square(z)
        k, t = float(atom.p_used), cp.Variable(atom.shape, name="t")
        share, args = (1 / k, (t, s, z)) if k > 1 else (k, (z, s, t)) if k > 0 else (1 / (1 - k), (t, z, s))
        self.parts.append(Application(PowerCone(literal(share)), args, ("−λ", "−λ", "−φ")))
        if k > 1 and not is_even_power(atom):
            self.parts.append(z >= 0)
        return t

    def _by_epigraph(self, atom: cp.Expression) -> cp.Expression:
        match read(atom, self._names):
            case None:
                raise refusal_of(atom, _INSIDE)
            case Reading() as reading:
                t = cp.Variable(atom.shape, name="t")
                parts = reading.as_epigraph(t if reading.sign > 0 else -t)
                if not all(_can_be_scaled(part.function) for part in parts if isinstance(part, Application)):
                    raise refusal_of(atom, _INSIDE)
                self.require(*parts)
                return t
            case Lifted(expression, parts):
                self.require(*parts)
            case expression:
                pass
        return cp.reshape(self(expression), atom.shape, order="C")

    def _require_use(self, use: Application) -> None:
        f = use.function
        if isinstance(f, Cone):
            self.parts.append(use._replace(args=tuple(map(self, use.args))))
        elif isinstance(f, Box):
            (x,) = use.args
            lower, upper = (np.broadcast_to(end, x.size).reshape(x.shape) for end in f.ends)
            self.require(*([x == lower] if f.is_point else [lower <= x, x <= upper]))
        else:
            self.require(cp.sum_squares(use.args[0]) <= -use.args[1])


_INSIDE = " inside a perspective or the set of a suppfunc"


def _can_be_scaled(f: Function) -> bool:
    """Whether it is a cone, a box, or the epigraph of a squared length."""
    return isinstance(f, Cone | Box) or isinstance(f, Epigraph) and f.h is SQUARE and f.sums.rows == 1


def _is_square(atom: cp.Expression) -> bool:
    return isinstance(atom, cp.Power) and atom.p_used == 2
