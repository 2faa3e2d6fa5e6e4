"""The table of cvxpy's atoms that are not affine. Each is read as a function, or rewritten in other atoms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import Atom, HuberAtom, HuberPerspectiveAtom, PartialProblem, indicator
from divmin.cvxpy_import import entropies, orderings, spectral
from divmin.cvxpy_import.graph import parameters, varies
from divmin.cvxpy_import.names import Names, value_of
from divmin.cvxpy_import.orderings import with_axes_kept
from divmin.cvxpy_import.readings import (
    ABSOLUTE,
    POSITIVE_PART,
    Application,
    Lifted,
    Reading,
    entrywise,
    in_rows,
    length,
    norm_power,
    priced_as,
    refusal_of,
)
from divmin.expressions import ONE, Constant, RowSums, dense
from divmin.functions import NONNEGATIVE, Separable, Simplex, normalised
from divmin.functions.cones import MeanCone
from divmin.functions.epigraphs import JointPerspective
from divmin.functions.generators.atoms import (
    EXP,
    POSITIVE_SQUARE,
    SQUARE,
    Huber,
    monomial,
)
from divmin.functions.generators.entropies import BURG, FERMI_DIRAC, NEG_ENTROPY
from divmin.functions.generators.lambert import XEXP
from divmin.functions.mixed import Frobenius, MixedNorm
from divmin.functions.norms import Absolute, Lp, Norm
from divmin.functions.perspective import is_even_power
from divmin.functions.power_cones import AntinormCone, RotatedCone

AtomReading: TypeAlias = Reading | Lifted | cp.Expression | None
SignedSeparable = tuple[Separable, cp.Expression, int]


def read(atom: cp.Expression, names: Names) -> AtomReading:
    """None for an affine atom, and for one that is not in the table."""
    if found := elementwise(atom, names):
        h, x, sign = found
        reading = entrywise(h, x, sign=sign)
        return _with_norm_power(reading, atom) if isinstance(atom, cp.Power) else reading
    rule = _RULES.get(type(atom))
    return rule(atom, names) if rule else None


def elementwise(atom: cp.Expression, names: Names) -> SignedSeparable | None:
    """(h, x, σ) if the atom is σh(x) entry by entry, for a convex h."""
    if type(atom) in _GENERATORS:
        h, sign = _GENERATORS[type(atom)]
        return h, atom.args[0] + 1 if isinstance(atom, cp.log1p) else atom.args[0], sign
    if type(atom) in (cp.rel_entr, cp.kl_div):
        return entropies.divergence(atom, names)
    if type(atom) is HuberAtom and not (threshold := names.vector(atom.M, "M")).equals(0):
        return Huber(threshold), atom.args[0], 1
    if isinstance(atom, cp.Power) and atom.p_used not in (None, 0, 1):
        k = float(atom.p_used)
        if k == 2 and (x := _under_pos(atom.args[0])) is not None:
            return POSITIVE_SQUARE, x, 1
        return monomial(k, is_even_power(atom)), atom.args[0], -1 if 0 < k < 1 else 1
    return None if (x := _under_pos(atom)) is None else (POSITIVE_PART, x, 1)


def _under_pos(atom: cp.Expression) -> cp.Expression | None:
    """x, if the atom is max(x, 0)."""
    for x, floor in (atom.args, atom.args[::-1]) if type(atom) is cp.maximum and len(atom.args) == 2 else ():
        if x.shape == atom.shape and not varies(floor) and not parameters(floor) and floor.is_zero():
            return x
    return None


def _sum(atom: Atom, names: Names) -> AtomReading:
    """The sum of an elementwise atom needs one bound, where its entries would need one each."""
    (x,) = atom.args
    if atom.size > 1 or x.size == 1 or not (found := elementwise(x, names)):
        return None
    h, z, sign = found
    if h is ABSOLUTE:
        return length(Lp(1), z)
    return _with_modulus_power(_sum_squares(z) if h is SQUARE else entrywise(h, z, True, sign), x)


def _sum_squares(x: cp.Expression) -> Reading:
    if (z := _under_pos(x)) is not None:
        return entrywise(POSITIVE_SQUARE, z, summed=True)
    return replace(entrywise(SQUARE, x, summed=True), as_objective=norm_power(_lp(2, x), x, 2))


def _lp(p: float, x: cp.Expression) -> Lp:
    return Absolute() if x.size == 1 else Frobenius() if p == 2 and x.size > max(x.shape) else Lp(p)


def _exponent(atom: cp.Expression) -> float | None:
    """The p of an ℓp norm."""
    if isinstance(atom, cp.Pnorm):
        return float(atom.p) if atom.p >= 1 else None
    return {cp.norm1: 1, cp.norm_inf: np.inf}.get(type(atom))


def _as_norm(atom: Atom) -> tuple[Norm, cp.Expression] | None:
    """The norm that gives one number, with the norms of the rows beneath it taken in."""
    x = atom.args[0] if atom.args else None
    if type(atom) is cp.max and atom.size == 1 and isinstance(x, cp.abs):
        return _lp(np.inf, x), x.args[0]
    outer = np.inf if type(atom) is cp.max else _exponent(atom)
    if outer is None or x is None or atom.size > 1:
        return spectral.schatten(atom)
    if (inner := _exponent(x)) and 1 < x.size < x.args[0].size:
        return MixedNorm(RowSums(x.size, x.args[0].size), Lp(inner), Lp(outer)), in_rows(x.args[0], x.axis)
    if isinstance(x, cp.reshape):
        x = x.args[0]
    return None if type(atom) is cp.max else (_lp(outer, x), x)


def _norm(atom: Atom, names: Names) -> AtomReading:
    if found := _as_norm(atom):
        return length(*found)
    (x,) = atom.args
    if (p := _exponent(atom)) is None:
        cone = AntinormCone(float(atom.p), RowSums(atom.size, x.size))
        return Reading(lambda t: [Application(cone, (in_rows(x, atom.axis), -t), ("−φ", "+λ"))], sign=-1)
    return cp.abs(x) if x.size == atom.size else length(Lp(p), in_rows(x, atom.axis), atom.size)


def _with_norm_power(reading: Reading, atom: Atom) -> Reading:
    k, found = float(atom.p_used), _as_norm(atom.args[0])
    if found is None or k < 1 or atom.size > 1:
        return _with_modulus_power(reading, atom)
    norm, x = found
    return (
        _sum_squares(x)
        if k == 2 and norm in (Lp(2), Frobenius())
        else replace(reading, as_objective=norm_power(norm, x, k))
    )


def _with_modulus_power(reading: Reading, atom: Atom) -> Reading:
    """Under one weight, Σ |xᵢ|ᵏ is ‖x‖ₖᵏ, which needs no variable for |x|."""
    if not (isinstance(atom, cp.Power) and isinstance(atom.args[0], cp.abs) and (k := float(atom.p_used)) > 1):
        return reading
    (x,) = atom.args[0].args
    return replace(reading, as_objective=lambda w: norm_power(_lp(k, x), x, k)(w) or reading.as_objective(w))


def _power(atom: Atom, names: Names) -> AtomReading:
    if atom.p_used is None:
        raise refusal_of(atom, " with a Parameter for its exponent")
    return atom.args[0] if atom.p_used else cp.Constant(np.ones(atom.shape))


def _quad_over_lin(atom: Atom, names: Names) -> AtomReading:
    x, y = atom.args
    if not varies(y):
        if not names.is_parametric(y) and value_of(y) <= 0:
            raise refusal_of(atom, " with a constant divisor that is not positive")
        if not parameters(y) and value_of(y) == 1:
            return _sum_squares(x) if atom.size == 1 else cp.sum(cp.square(x), atom.axis, atom.keepdims)
        return cp.sum_squares(x, atom.axis, atom.keepdims) / cp.sum(y)
    x, y = in_rows(x, atom.axis), cp.promote(cp.sum(y), (atom.size,))
    joint = JointPerspective(SQUARE, RowSums(atom.size, x.size))

    cone = RotatedCone(joint.sums)
    return Reading(
        lambda t: [Application(cone, (y, t / 2, x), ("−λ", "−λ", "−φ"))],
        priced_as(lambda w: Application(joint.times(w), (x, y), ("−φ", "−λ"))),
    )


def _scaled_huber(atom: Atom, names: Names) -> AtomReading:
    """t huber(x/t). Under a bound it is the least u²/t + 2M|x − u| over u."""
    x, t = atom.args[0], cp.sum(atom.args[1])
    if not varies(t):
        if not names.is_parametric(t) and value_of(t) <= 0:
            raise refusal_of(atom, " with a constant scale that is not positive")
        return t * cp.huber(x / t, atom.M)
    if (threshold := names.vector(atom.M, "M")).equals(0):
        return Lifted(0 * x, [t >= 0])
    joint = JointPerspective(Huber(threshold), RowSums(1, x.size))

    def bounded(level: cp.Expression) -> list[cp.Constraint]:
        u = cp.Variable(x.shape, name="u")
        squares = cp.quad_over_lin(cp.reshape(u, (x.size, 1), order="C"), t, axis=1)
        return [cp.reshape(squares, x.shape, order="C") + 2 * atom.M * cp.abs(x - u) <= level]

    def priced(weights: Constant) -> list[Application] | None:
        is_positive = weights.is_parametric or np.all(weights.value)
        return [Application(joint.times(weights), (x, t), ("−φ", "−λ"))] if is_positive else None

    return Reading(bounded, priced)


def _max(atom: Atom, names: Names) -> AtomReading:
    if found := _as_norm(atom):
        return length(*found)
    (x,) = atom.args
    if x.size == atom.size:
        return x
    support = Simplex(NONNEGATIVE, RowSums(1, x.size), ONE).conjugate
    priced = priced_as(lambda w: Application(support, (x,), ("+φ",)), x)
    return Reading(
        lambda t: [x <= with_axes_kept(t, atom)],
        lambda w: priced(w) if atom.size == 1 and w.equals(1) else None,
    )


def _log_sum_exp(atom: Atom, names: Names) -> AtomReading:
    (x,) = atom.args
    f = normalised(NEG_ENTROPY, RowSums(atom.size, x.size), ONE).conjugate

    def term(weight: Constant) -> Application:
        return Application(f.times(weight), (in_rows(x, atom.axis),), ("+φ",))

    return Reading(lambda t: [cp.sum(cp.exp(x - with_axes_kept(t, atom)), atom.axis) <= 1], priced_as(term, x))


def _geo_mean(atom: Atom, names: Names) -> AtomReading:
    """Entries of weight 0 are free of any bound. cvxpy shows which they are in its gradient."""
    (x,) = atom.args
    axis = tuple(range(x.ndim)) if atom.axis is None else atom.axis
    rows, weights = in_rows(x, axis), np.array(atom.w, float)
    if weights.size * atom.size < x.size or not weights.all():
        probe = cp.Variable(x.shape, value=np.ones(x.shape))
        slopes = dense(atom.copy([probe]).grad[probe]).sum(axis=1).reshape(x.shape, order="F")
        kept = np.flatnonzero(in_rows(cp.Constant(slopes), axis).value)
        rows, weights = cp.vec(rows, order="C")[kept], weights[weights > 0]
    if weights.size == 1:
        return cp.reshape(rows, atom.shape, order="C")
    cone = MeanCone(names.vector(cp.Constant(weights), "wa"), RowSums(atom.size, rows.size))
    return Reading(lambda t: [Application(cone, (rows, -t), ("−φ", "+λ"))], sign=-1)


_GENERATORS: dict[type, tuple[Separable, int]] = {
    cp.abs: (ABSOLUTE, 1),
    cp.exp: (EXP, 1),
    cp.xexp: (XEXP, 1),
    cp.log: (BURG, -1),
    cp.log1p: (BURG, -1),
    cp.entr: (NEG_ENTROPY, -1),
    cp.logistic: (FERMI_DIRAC.conjugate, 1),
}
_RULES: dict[type, Callable[[Atom, Names], AtomReading]] = {
    cp.Sum: _sum,
    **dict.fromkeys((cp.norm1, cp.norm_inf, cp.Pnorm, cp.PnormApprox, cp.normNuc, cp.sigma_max), _norm),
    **dict.fromkeys((cp.Power, cp.PowerApprox), _power),
    **dict.fromkeys((cp.GeoMean, cp.GeoMeanApprox), _geo_mean),
    **dict.fromkeys((cp.rel_entr, cp.kl_div), entropies.relative_entropy),
    HuberAtom: lambda atom, _: 0 * atom.args[0],
    cp.quad_over_lin: _quad_over_lin,
    HuberPerspectiveAtom: _scaled_huber,
    cp.maximum: orderings.maximum,
    cp.minimum: lambda atom, _: -cp.maximum(*(-x for x in atom.args)),
    cp.max: _max,
    cp.min: lambda atom, _: -cp.max(-atom.args[0], atom.axis, atom.keepdims),
    cp.sum_largest: orderings.sum_largest,
    cp.dotsort: orderings.dotsort,
    cp.cummax: orderings.cummax,
    cp.log_sum_exp: _log_sum_exp,
    cp.QuadForm: spectral.quad_form,
    cp.log_det: spectral.log_det,
    cp.lambda_max: spectral.lambda_max,
    cp.lambda_sum_largest: spectral.lambda_sum_largest,
    cp.tr_inv: spectral.tr_inv,
    cp.von_neumann_entr: spectral.von_neumann_entr,
    cp.MatrixFrac: spectral.matrix_frac,
    PartialProblem: lambda atom, _: Lifted(atom.args[0].objective.expr, atom.args[0].constraints),
    indicator: lambda atom, _: Lifted(cp.Constant(0), atom.args),
}
ATOMS = frozenset({*_GENERATORS, *_RULES})
