"""Values at 300 bits, from the definitions alone. Nothing here uses the checker's table or its arithmetic."""

from fractions import Fraction

import numpy as np
from flint import arb, arb_mat, ctx

BITS = 300
# Central differences err by its square, which is 10⁻⁴⁸, and lose far less to rounding.
STEP = 2.0**-80


def precisely():
    return ctx.workprec(BITS)


def real(x):
    return arb(x.numerator) / x.denominator if isinstance(x, Fraction) else arb(float(x))


def holds(lo, hi, value):
    """A comparison of balls is true only if it is true of all their points."""
    if isinstance(value, Fraction | int):
        return Fraction(float(lo)) <= value <= Fraction(float(hi))
    return bool(arb(float(lo)) <= value) and bool(value <= arb(float(hi)))


def derivative(f, t):
    step = STEP * (abs(t).mid() or 1)
    return (f(t + step) - f(t - step)) / (2 * step)


def stationary_value(cost, constraints, start):
    """The cost where the Lagrangian of the equations is stationary, by Newton's method from near there."""
    n, m = len(start), len(constraints)

    def lagrangian(z):
        return cost(z[:n]) + sum(y * g(z[:n]) for y, g in zip(z[n:], constraints, strict=True))

    def moved(z, i, step):
        return [*z[:i], z[i] + step, *z[i + 1 :]]

    def gradient(f, z):
        return [(f(moved(z, i, STEP)) - f(moved(z, i, -STEP))) / (2 * STEP) for i in range(len(z))]

    x = [real(each) for each in start]
    normals = np.array([[float(a) for a in gradient(g, x)] for g in constraints]).reshape(m, n)
    z = x + [real(y) for y in np.linalg.lstsq(normals.T, [-float(a) for a in gradient(cost, x)])[0]]
    for _ in range(12):
        g = gradient(lagrangian, z)
        if max(abs(float(each)) for each in g) < 1e-40:
            return cost(z[:n])
        columns = [gradient(lagrangian, moved(z, i, STEP)) for i in range(n + m)]
        hessian = [[((column[i] - g[i]) / STEP).mid() for column in columns] for i in range(n + m)]
        step = arb_mat(hessian).solve(arb_mat([[each.mid()] for each in g]))
        z = [(z[i] - step[i, 0]).mid() for i in range(n + m)]
    raise AssertionError("Newton's method did not converge")


def dot(a, x):
    return sum(real(c) * each for c, each in zip(a, x, strict=True))


def kl(p, q):
    return p * (p / q).log() - p + q


def alpha(a):
    return lambda p, q: (p ** arb(a) * q ** (1 - arb(a)) - a * p - (1 - arb(a)) * q) / (a * (arb(a) - 1))


def beta(b):
    def term(p, q):
        k = arb(b)
        return (p**k + (k - 1) * q**k - k * p * q ** (k - 1)) / (k * (k - 1))

    return term


def logit(p, q, lower=0.125, upper=7.3):
    t, L, U = p / q, arb(lower), arb(upper)
    sides = (t - L) * ((t - L) / (1 - L)).log() + (U - t) * ((U - t) / (U - 1)).log()
    return q * sides * (1 - L) * (U - 1) / (U - L)


# The name of a divergence, its options, and the term of one point.
DIVERGENCES = [
    ("kl", {}, kl),
    ("reverse_kl", {}, lambda p, q: kl(q, p)),
    ("pearson", {}, lambda p, q: (p - q) * (p - q) / q),
    ("neyman", {}, lambda p, q: (p - q) * (p - q) / p),
    ("hellinger", {}, lambda p, q: p + q - 2 * (p * q).sqrt()),
    ("jensen_shannon", {}, lambda p, q: (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2),
    ("squared_euclidean", {}, lambda p, q: (p - q) * (p - q) / 2),
    ("itakura_saito", {}, lambda p, q: p / q - (p / q).log() - 1),
    ("fermi_dirac", {}, lambda p, q: kl(p, q) + kl(1 - p, 1 - q)),
    ("bounded_logit", {"lower": 0.125, "upper": 7.3}, logit),
    ("tsallis", {"order": 0.7}, lambda p, q: 0.7 * alpha(0.7)(p, q)),
    *(("alpha", {"order": a}, alpha(a)) for a in (-2.0, 0.3, 3.0)),
    *(("beta", {"order": b}, beta(b)) for b in (-1.0, 0.3, 1.5)),
]
