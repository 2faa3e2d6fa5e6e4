"""A generator written in cvxpy. Its conjugate is the dual of min Σ h(tᵢ) − ⟨s, t⟩, read entry by entry."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import DivExpression, Elementwise, NegExpression
from divmin.cvxpy_import.chain_rule import curve
from divmin.cvxpy_import.checks import EXACT_EXPONENT, check_atoms
from divmin.cvxpy_import.legendre import Legendre
from divmin.cvxpy_import.names import Names, value_of
from divmin.cvxpy_import.problems import convert_problem
from divmin.duality import Form, Pairing, dualise
from divmin.errors import ModelError
from divmin.expressions import (
    ONE,
    Affine,
    Formula,
    Index,
    Indices,
    Symbol,
    Variable,
    dense,
    entrywise,
    literal,
    rebuild,
    subscript,
    total,
)
from divmin.expressions.indexing import Entry
from divmin.expressions.symbols import UNIT, Filled
from divmin.functions import Conic, ConvexSet, Generator, Statement

FormOfSize = Callable[[int], tuple[Form, Variable]]


@dataclass(frozen=True, eq=False, kw_only=True)
class UsersGenerator(Generator):
    """A generator whose value is the least cost of a form, over all its variables but one.

    Attributes:
        side: that form and that variable, for a number of entries.
    """

    side: FormOfSize

    def conic_entries(self, x: cp.Expression) -> Conic:
        form, argument = self.side(x.size)
        variables = {z: cp.Variable(z.size, name=z.identifier) for z in form.variables} | {argument: x}
        costs = [
            cp.multiply(*(part.conic(variables) for part in _entries(each, x.size))) for each in form.pairings
        ]
        constraints: tuple[cp.Constraint, ...] = ()
        for term in form.terms:
            f: Any = term.function
            value, more, _ = (f.conic if isinstance(f, ConvexSet) else f.conic_entries)(
                *(a.conic(variables) for a in term.args)
            )
            costs += [] if isinstance(f, ConvexSet) else [value]
            constraints += more
        return Conic(sum(costs[1:], costs[0]) if costs else cp.Constant(np.zeros(x.shape)), constraints)

    def entry(self, x: Formula, at: Indices) -> Statement:
        """One entry of the form for two entries, with x and new letters in the place of its variables."""
        form, argument = self.side(2)
        j, both = (Index("j", 2),), Statement()
        for term in form.terms:
            f: Any = term.function
            args = [arg.formula for arg in term.args]
            both = both.plus(
                f.notation(*args) if isinstance(f, ConvexSet) else f.entry(*(z.at(*j) for z in args), j)
            )
        products = (
            a.formula.at(*j) * b.formula.at(*j) for a, b in (_entries(each, 2) for each in form.pairings)
        )
        shape = tuple(index.size for index in at)
        letters = {z: Symbol(z.label, shape, z) for z in form.variables if z is not argument}
        places = {z: letter.at(*at) for z, letter in letters.items()} | {argument: x}

        def placed(node: Formula) -> Formula | None:
            base = node.base if isinstance(node, Entry) else node
            return (
                UNIT
                if isinstance(base, Filled)
                else places.get(base.source)
                if isinstance(base, Symbol)
                else None
            )

        value = (both.value + total(products)).substituted(placed).positives_first
        conditions = (each.by_entry for each in both.conditions)
        placed_conditions = (
            each.rebuilt(*(side.substituted(placed) for side in each.children)) for each in conditions
        )
        return Statement(value, tuple(placed_conditions), tuple(letters.values()))


def generator(h: Callable[[cp.Expression], cp.Expression], signed: bool, truncated: bool) -> Generator:
    """h with its conjugate. Unless ``signed`` it need be convex only for t ≥ 0; ``truncated`` cuts it there."""
    return _generator(_regrown(_tree(h), cp.Variable(2, nonneg=True)), signed, truncated)


def _generator(tree: cp.Expression, signed: bool, truncated: bool) -> Generator:
    free, positive = (_regrown(tree, cp.Variable(2, nonneg=sign)) for sign in (False, True))
    if not (free if signed else positive).is_convex():
        raise ModelError(
            "The generator h is not known to be convex by cvxpy's DCP rules. Rewrite it with convex atoms, "
            "as -cp.entr(t) for t * cp.log(t), and t + 1 - 2 * cp.sqrt(t) for (cp.sqrt(t) - 1) ** 2."
        )
    shape = curve(free, Names([free], frozen=True))
    numbers = Legendre(shape, nonnegative=not free.is_convex())
    if truncated and numbers.interval.lower.value < 0:
        numbers = Legendre(shape, nonnegative=True)

    @cache
    def primal(size: int) -> tuple[Form, Variable]:
        t = cp.Variable(size, nonneg=numbers.nonnegative)
        found = convert_problem(cp.Problem(cp.Minimize(np.ones(size) @ _regrown(tree, t))))
        return _lettered(found.form, found.variables[0][1], "τ")

    @cache
    def dual(size: int) -> tuple[Form, Variable]:
        (form, t), s = primal(size), Variable("s", size)
        tilted = replace(form, pairings=(*form.pairings, Pairing(-Affine.of(s), Affine.of(t))))
        return _lettered(dualise(tilted).dual, s, "μ")

    itself = UsersGenerator(
        side=primal,
        formula=partial(entrywise, "h", numeric=lambda t: numbers.jet(t).value),
        slope_formula=partial(entrywise, "h′", numeric=lambda t: numbers.jet(t).slope),
        interval=numbers.interval,
        smooth=False,
        value=lambda t: numbers.jet(t).value,
        slope=lambda t: numbers.jet(t).slope,
        curvature=lambda t: numbers.jet(t).curvature,
    )
    paired = itself.with_conjugate(
        UsersGenerator(
            side=dual,
            interval=numbers.derivative,
            smooth=numbers.is_strictly_convex,
            value=numbers.value,
            slope=numbers.point,
            curvature=numbers.curvature,
        )
    )
    return paired.made_by(_generator, tree, signed, truncated)


def _tree(h: Any) -> cp.Expression:
    if not callable(h) or isinstance(h, cp.Expression):
        raise ModelError(
            f"The generator is a {type(h).__name__}. Give a function first, as in lambda t: cp.square(t - 1)."
        )
    t = cp.Variable(3, nonneg=True)
    try:
        tree = h(t)
    except Exception as failure:
        raise ModelError(
            f"The generator failed on a cvxpy vector: {failure}\nWrite h with cvxpy's elementwise atoms."
        ) from failure
    if not isinstance(tree, cp.Expression) or [x.id for x in tree.variables()] != [t.id]:
        raise ModelError(
            "The generator must return a cvxpy expression in its argument, with no other variable."
        )
    if tree.parameters():
        raise ModelError(
            "The generator has a cvxpy Parameter. Use a number, and declare the problem again to change it."
        )
    check_atoms(tree)
    return tree


def _regrown(tree: cp.Expression, t: cp.Variable) -> cp.Expression:
    """The same expression in a variable of any size, with each exponent as it was written."""
    if isinstance(tree, cp.Variable):
        return t
    if not tree.variables():
        if np.ptp(values := dense(value_of(tree))):
            raise ModelError(
                "The generator has a constant that differs from point to point. Use q or weights=."
            )
        return cp.Constant(values.flat[0])
    if not isinstance(tree, Elementwise | cp.AddExpression | NegExpression | cp.multiply | DivExpression):
        raise ModelError(
            f"The generator must act entry by entry, but uses {type(tree).__name__}. Leave out sums and norms."
        )
    if isinstance(tree, cp.PowerApprox) and tree.approx_error > EXACT_EXPONENT:
        return cp.power(_regrown(tree.args[0], t), float(tree.p.value), approx=False)
    return tree.copy([_regrown(arg, t) for arg in tree.args])


def _lettered(form: Form, argument: Variable, letter: str) -> tuple[Form, Variable]:
    """With letters for the other variables that no problem uses."""
    others = [z for z in form.variables if z is not argument]
    renamed = {
        id(z): replace(z, label=letter + subscript(k) * (len(others) > 1)) for k, z in enumerate(others, 1)
    }
    return rebuild(form, lambda node: renamed.get(id(node))), argument


def _entries(pairing: Pairing, size: int) -> tuple[Affine, Affine]:
    """The factors of each entry's share. The constant term, which is a sum over the entries, is shared out."""
    if pairing.affine.size == size:
        return pairing.constant, pairing.affine
    return Affine.of(literal(pairing({}) / size), size), Affine.of(ONE, size)
