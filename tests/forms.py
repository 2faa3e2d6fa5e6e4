"""Random forms, each with an optimal pair that is planted: the tests need no solver to know the answer."""

from typing import NamedTuple

import numpy as np

from divmin.duality import Form, Pairing, Term
from divmin.expressions import Affine, Data, Diagonal, Matrix, RowSums, Variable, literal
from divmin.functions import ORIGIN, Ball, Box, NormPower, csiszar
from divmin.functions.generators import entropies, powers
from divmin.functions.norms import Lp

SIZE = 4
ROUNDING = 1e-9


class Planted(NamedTuple):
    """``point`` holds the variables x and the multipliers y, with yᵢ ∈ ∂fᵢ(Aᵢx + cᵢ) and Σ Aᵢᵀyᵢ + g = 0."""

    form: Form
    point: dict


def divergence(rng, z):
    h = rng.choice([entropies.KL, powers.HELLINGER, powers.PEARSON, entropies.REVERSE_KL])
    f = csiszar(h, Data("q", rng.uniform(0.5, 1.5, z.size)))
    return f, f.gradient(z)


def bounds(rng, z):
    """The first entry is at its lower bound, and the last at its upper."""
    lower, upper, y = z / 2, 2 * z, np.zeros(z.size)
    lower[0], upper[-1], y[0], y[-1] = z[0], z[-1], -rng.random(), rng.random()
    return Box(Data("l", lower), Data("u", upper)), y


def square(rng, z):
    return NormPower(Lp(2), literal(0.75), 2), 1.5 * z


def lasso(rng, z):
    return NormPower(Lp(1), literal(0.5)), 0.5 * np.sign(z)


def ball(rng, z):
    return Ball(Lp(2), literal(np.linalg.norm(z))), rng.random() * z


def hinge(rng, z):
    return Box.between(0, 2).conjugate, 2.0 * (z > 0)


def planted(seed, count=2, own=(divergence,), coupling=(square, lasso, ball, bounds, hinge), rows=3, offset=0):
    """``count`` variables, each with the ``own`` functions and some with a total, and rows that join them.

    An ``offset`` is added to every entry of the rows' matrices, and gives every variable a total.
    """
    rng = np.random.default_rng(seed)
    point = {Variable(f"x{k}", SIZE): rng.uniform(0.5, 1.5, SIZE) for k in range(count)}
    variables, terms = list(point), []

    def add(f, arg, y, kept):
        terms.append(Term.of(f, arg, f"y{len(terms)}", rng.choice([-1, 1]), kept))
        point.update(terms[-1].point_with(y))

    for x in variables:
        for make in own:
            f, y = make(rng, point[x])
            add(f, Affine.of(x), y, kept=False)
        if offset or rng.random() < 0.7:
            total = Affine.of(x).through(RowSums(1, SIZE)) - Affine.of(Data("M", np.array(point[x].sum())))
            add(ORIGIN, total, rng.standard_normal(1), kept=False)
    for _ in range(rows):
        linear = Affine(SIZE)
        for x in rng.choice(variables, min(2, count), replace=False):
            dense = Matrix(Data("A", rng.standard_normal((SIZE, SIZE)) + offset))
            A = dense if offset or rng.random() < 0.6 else Diagonal(Data("w", rng.uniform(1, 2, SIZE)), SIZE)
            linear += Affine.of(x).through(A)
        z = rng.uniform(0.5, 1.5, SIZE)
        f, y = rng.choice(coupling)(rng, z)
        add(f, linear + Affine.of(Data("c", z - linear(point))), y, kept=True)
    pairings = [Pairing(Affine.of(literal(rng.standard_normal())), Affine.of(literal(1)))]
    for x in variables:
        g = -sum(t.args[0].matrix(x).T @ t.multiplier(point) for t in terms if x in t.args[0].variables)
        pairings.append(Pairing(Affine.of(Data("g", g)), Affine.of(x)))
    return Planted(Form(tuple(terms), tuple(pairings), rng.choice([-1, 1])), point)


def cost(form, point):
    """Σ fᵢ(Aᵢx + cᵢ) plus the linear terms. An argument may miss its domain by rounding."""
    total = sum(each(point) for each in form.pairings)
    for term in form.terms:
        z = term.argument(point)
        inside = term.function.domain.to_feasible(z)
        if abs(inside - z).max() > ROUNDING:
            return np.inf
        total += term.function(inside)
    return total


def dual_value(form, point):
    """Σ ⟨cᵢ, yᵢ⟩ − fᵢ*(yᵢ) plus the constant, or −∞ unless Σ Aᵢᵀyᵢ + g = 0. It does not use the dualiser."""
    origin = {x: np.zeros(x.size) for x in form.variables}
    total = sum(each(origin) for each in form.pairings)
    balances = {x: form.gradient(x)({}) for x in form.variables}
    for term in form.terms:
        y, (arg,) = term.multiplier(point), term.args
        inside = term.function.conjugate.domain.to_feasible(y)
        if abs(inside - y).max() > ROUNDING:
            return -np.inf
        total += arg(origin) @ y - term.function.conjugate(inside)
        for x in arg.variables:
            balances[x] = balances[x] + arg.matrix(x).T @ y
    return total if max(abs(balance).max() for balance in balances.values()) < ROUNDING else -np.inf
