"""The perspective λ h(x/λ) of an entrywise cvxpy form, convex in x and λ together.

One rule serves every generator. A constant c becomes cλ, an atom that is positively homogeneous stays as it
is, and each other atom gives way to the cone that is the epigraph of its own perspective.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import cvxpy as cp
import numpy as np
from scipy.special import rel_entr

from divmin.cvxpy_compat import AffAtom, Atom, DivExpression, HuberAtom, index, special_index
from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.functions.base import Choice, Conic

HOMOGENEOUS = (AffAtom, cp.abs, cp.maximum, cp.minimum, cp.quad_over_lin)

# A scale this far below the arguments stands for 0: it is much less than their rounding.
VANISHING = 1e-30
# The size given to arguments that are all 0, such that a vanishing scale does not underflow.
LEAST_SIZE = 1e-200


def perspective(entries: Callable[[cp.Expression], Conic], x: cp.Expression, scale: cp.Expression) -> Conic:
    """The entries λᵢ hᵢ(xᵢ/λᵢ), from a function that gives the entries hᵢ(tᵢ). The caller states λ ≥ 0.

    Each variable z that h brings stands for λz from here on.
    """
    ratio = cp.Variable(x.shape)
    value, constraints, choices = entries(ratio)
    rule = _PerspectiveRule(ratio, x, scale)
    for z, best, args in choices:
        rule.choices.append(Choice(z, partial(_scaled_choice, best), (scale, *map(rule, args))))
    expression = rule(value)
    for constraint in constraints:
        rule.constrain(constraint)
    return Conic(expression, tuple(rule.constraints), tuple(_closed(rule.choices, x, scale)))


def _closed(choices: list[Choice], *given: cp.Expression) -> Iterator[Choice]:
    """The choices that rest on no variable without a closed form."""
    known = {z.id for each in given for z in each.variables()}
    for choice in choices:
        if all(z.id in known for arg in choice.args for z in arg.variables()):
            known.add(choice.variable.id)
            yield choice


def is_even_power(atom: cp.Power) -> bool:
    """Whether cvxpy solves the atom as |x|ᵏ on the whole line, and not as xᵏ on x ≥ 0."""
    k = float(atom.p_used)
    return k > 1 and bool(np.log2(k).is_integer() if isinstance(atom, cp.PowerApprox) else k % 2 == 0)


@dataclass(eq=False)
class _PerspectiveRule:
    """Rewrites expressions in the ``ratio`` x/λ, and collects the cones and variables that this takes."""

    ratio: cp.Variable
    x: cp.Expression
    scale: cp.Expression
    constraints: list[cp.Constraint] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)

    def __call__(self, node: cp.Expression) -> cp.Expression:
        if isinstance(node, cp.Variable):
            return self.x if node is self.ratio else node
        if not node.variables():
            return _times(node, self.scale)
        if isinstance(node, cp.multiply | DivExpression):
            return node.copy([self(arg) if arg.variables() else arg for arg in node.args])
        if isinstance(node, HOMOGENEOUS):
            return node.copy([self(arg) for arg in node.args])
        return self._atom(node, *(self._affine(self(arg)) for arg in node.args))

    def constrain(self, constraint: cp.Constraint) -> None:
        """A bound on some of the entries takes the scales of those entries."""
        first, *others = constraint.args
        if isinstance(first, index | special_index):
            args = [self(first), *(_times(bound, first.copy([self.scale])) for bound in others)]
        else:
            args = [self(arg) for arg in constraint.args]
        self.constraints.append(constraint.copy(args))

    def _atom(self, atom: Atom, z: cp.Expression, *rest: cp.Expression) -> cp.Expression:
        scale, kind = self.scale, type(atom)
        if kind is cp.exp:
            return self._exp(z)
        if kind is cp.log or kind is cp.log1p:
            return -self._relative_entropy(scale, z if kind is cp.log else z + scale)
        if kind is cp.entr:
            return -self._relative_entropy(z, scale)
        if kind is cp.rel_entr:
            return self._relative_entropy(z, rest[0])
        if kind is cp.kl_div:
            return self._relative_entropy(z, rest[0]) - z + rest[0]
        if kind is cp.logistic:
            w = self._chosen(_softplus, z)
            self.constraints.append(self._exp(-w) + self._exp(z - w) <= scale)
            return w
        if kind is cp.xexp:
            square = self._power(z, 2)
            w = self._chosen(lambda z, scale: _finite(z * np.exp(z / scale)), z)
            self.constraints.append(cp.ExpCone(square, z, w))
            return w
        if kind is HuberAtom:
            inner = self._chosen(lambda z, scale: np.clip(z, -atom.M.value * scale, atom.M.value * scale), z)
            return self._power(inner, 2) + 2 * atom.M * cp.abs(z - inner)
        if isinstance(atom, cp.Power):
            k = float(atom.p_used)
            if k > 1 and not (is_even_power(atom) or atom.args[0].is_nonneg()):
                self.constraints.append(z >= 0)
            return z if k == 1 else self._power(z, k)
        raise ModelError(f"divmin knows no perspective of the atom {kind.__name__}. Write it with other atoms.")

    def _exp(self, z: cp.Expression) -> cp.Expression:
        """λ exp(z/λ)."""
        w = self._chosen(lambda z, scale: _finite(scale * np.exp(z / scale)), z)
        self.constraints.append(cp.ExpCone(z, self.scale, w))
        return w

    def _relative_entropy(self, x: cp.Expression, y: cp.Expression) -> cp.Expression:
        """x log(x/y). As a cone it stays finite where a solver leaves x or y just below 0."""
        w = cp.Variable(self.x.shape, name="w")
        self.choices.append(Choice(w, lambda x, y: _finite(rel_entr(x, y)), (x, y)))
        self.constraints.append(cp.ExpCone(-w, x, y))
        return w

    def _power(self, z: cp.Expression, k: float) -> cp.Expression:
        """λ(z/λ)ᵏ, which is concave for 0 < k < 1. For k > 1 it takes |z|."""
        w, scale = self._chosen(lambda z, scale: _finite(scale * abs(z / scale) ** k), z), self.scale
        if k > 1:
            order = w, scale, z, 1 / k
        elif k > 0:
            order = z, scale, w, k
        else:
            order = w, z, scale, 1 / (1 - k)
        self.constraints.append(_mean_bound(*order))
        return w

    def _affine(self, z: cp.Expression) -> cp.Expression:
        """Cones take affine arguments. By the rules of composition, a bound on z may stand for it."""
        if z.is_affine():
            return z
        u = cp.Variable(z.shape, name="u")
        self.choices.append(Choice(u, np.asarray, (z,)))
        self.constraints.append(u >= z if z.is_convex() else u <= z)
        return u

    def _chosen(self, best: Callable[[Array, Array], Array], z: cp.Expression) -> cp.Variable:
        """A new variable, whose best value is a function of z and λ."""
        w = cp.Variable(self.x.shape, name="w")
        self.choices.append(Choice(w, best, (z, self.scale)))
        return w


def _times(constant: cp.Expression, scale: cp.Expression) -> cp.Expression:
    """cλ, without a factor of ±1 and without a product with 0."""
    values = np.unique(constant.value) if not constant.parameters() else np.empty(0)
    if len(values) == 1 and values[0] in (0, 1, -1):
        if values[0] == 0:
            return constant
        return scale if values[0] == 1 else -scale
    return cp.multiply(constant, scale)


def _mean_bound(x: cp.Expression, y: cp.Expression, z: cp.Expression, share: float) -> cp.Constraint:
    """|z| ≤ xᵃy¹⁻ᵃ, entry by entry."""
    return cp.SOC(x + y, cp.vstack([2 * z, x - y])) if share == 0.5 else cp.PowCone3D(x, y, z, share)


def _softplus(z: Array, scale: Array) -> Array:
    """λ log(1 + exp(z/λ)), which is max(z, 0) at λ = 0."""
    return np.maximum(z, 0) + _finite(scale * np.log1p(np.exp(-abs(z) / scale)))


def _scaled_choice(best: Callable[..., Array], scale: Array, *args: Array) -> Array:
    """λ times the best value at x/λ. At λ = 0 it is the limit, taken at a λ far below the rounding of x."""
    scale = np.maximum(scale, VANISHING * max(np.max(abs(arg), initial=LEAST_SIZE) for arg in args))
    return _finite(scale * best(*(arg / scale for arg in args)))


def _finite(values: Array) -> Array:
    """0 in place of a perspective's value on the face λ = 0, where the cone alone judges the point."""
    return np.where(np.isfinite(values), values, 0)
