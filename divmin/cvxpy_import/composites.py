"""The atoms that hold a whole expression or a whole set: ``perspective`` and ``suppfunc``."""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp

from divmin.cvxpy_compat import Atom, PerspectiveAtom, SuppFuncAtom, supported_set
from divmin.cvxpy_import.attributes import attribute_parts
from divmin.cvxpy_import.constraints import epigraphs, terms_of
from divmin.cvxpy_import.graph import leaves
from divmin.cvxpy_import.homogenising import PerspectiveWriter
from divmin.cvxpy_import.walk import AffineRule, Walk
from divmin.duality import Term
from divmin.expressions import Affine, Variable
from divmin.functions import ORIGIN


def _perspective(walk: Walk, atom: Atom) -> Affine:
    """s f(x/s), closed at s = 0. As in cvxpy, the bounds of a variable of f hold for x/s as well as for x."""
    scale, *inputs = atom.args
    variables = atom.f.variables()
    homogenised = PerspectiveWriter(
        scale, walk.names, {x.id: z for x, z in zip(variables, inputs, strict=True)}
    )
    value = homogenised(atom.f)
    for x in variables:
        if x.attributes["bounds"] is not None:
            homogenised.require(*attribute_parts(walk.names, x))
    walk.required += homogenised.parts
    return walk(value)


def _support_function(walk: Walk, atom: Atom) -> Affine:
    """sup ⟨y, x⟩ over a set, as the least value of that problem's dual, so that the dual has the set back.

    Write the set as Aᵢx + cᵢ ∈ Kᵢ with cones Kᵢ. The value is the least −Σ ⟨cᵢ, uᵢ⟩ over uᵢ in the polar
    cones with Σ Aᵢᵀuᵢ = y.
    """
    point, constraints = supported_set(atom)
    scale = cp.Variable()
    homogenised = PerspectiveWriter(scale, walk.names)
    homogenised.require(*constraints)
    for z in leaves(constraints):
        if isinstance(z, cp.Variable):
            homogenised.require(*attribute_parts(walk.names, z))
    inner = Walk(walk.names, COMPOSITES)
    x, s = Variable("z", point.size, point.shape), Variable("s", 1)
    inner.declare(point, Affine.of(x))
    inner.declare(scale, Affine.of(s))
    cones = terms_of(inner, homogenised.parts) + epigraphs(inner) + inner.definitions
    balances: dict[Variable, list[Affine]] = {x: [-walk(_in_order_of(point, atom.args[0]))], s: []}
    for cone in cones:
        polar = _polar(cone)
        walk.definitions += [] if polar.function.is_zero else [polar]
        for arg, u in zip(cone.args, polar.args, strict=True):
            for z in arg.variables:
                balances.setdefault(z, []).append(arg.adjoint(z, u))
    value = -Affine.sum(1, balances.pop(s))
    for z, summands in balances.items():
        label = "Z" if len(z.formula.shape) > 1 else "z"
        walk.definitions.append(Term.of(ORIGIN, Affine.sum(z.size, summands), label, shape=z.shape))
    return value


def _polar(cone: Term) -> Term:
    """The polar cone, on new variables that are signed as the cone's multipliers are."""
    args, multipliers = [], []
    for y in cone.multipliers:
        (old,) = y.variables
        u = replace(old, label="U" if old.label == "Z" else "u")
        args.append(y.substitute({old: Affine.of(u)}))
        multipliers.append(Affine.of(Variable("φ", old.size, old.shape)))
    return Term(cone.function.conjugate, tuple(args), tuple(multipliers))


def _in_order_of(x: cp.Variable, y: cp.Expression) -> cp.Expression:
    """y in the shape of x. cvxpy pairs them column by column."""
    return y if y.shape == x.shape else cp.reshape(y, x.shape, order="F")


COMPOSITES: dict[type, AffineRule] = {PerspectiveAtom: _perspective, SuppFuncAtom: _support_function}
