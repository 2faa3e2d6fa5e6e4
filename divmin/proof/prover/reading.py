"""From a declared form to the statement that the checker takes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from divmin import functions
from divmin.duality import Form, Term
from divmin.expressions import Affine, Constant, Point, dense, literal
from divmin.expressions.maps import Root
from divmin.functions import norms
from divmin.functions.calculus import Weighted
from divmin.functions.cones import NormCone
from divmin.functions.epigraphs import Epigraph
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.generators.powers import HALF_SQUARE
from divmin.functions.mixed import MixedNorm
from divmin.language.lowering import Declaration
from divmin.proof.intervals import Array, Interval
from divmin.proof.norms import Ellipsoid, Lp, NormPower
from divmin.proof.prover import catalogue, quadratics
from divmin.proof.prover.catalogue import ONE, Pieces
from divmin.proof.prover.coefficients import coefficients, multiplied, pairing, weight
from divmin.proof.prover.tableau import Argument, Tableau
from divmin.proof.refusal import require
from divmin.proof.separable import Separable
from divmin.proof.statement import Renyi, Statement

# Rows keep their labels in a certificate if there are no more than this.
MOST_LABELS = 10_000
# A pairwise sum of terms of one sign, each with a few roundings, errs by less than this share.
ROUNDED_SUM = 2.0**-45


def read(declaration: Declaration, form: Form) -> tuple[Statement, Tableau]:
    """The form is the declaration's, with its Parameters at the values that they had."""
    require(not declaration.integral and not declaration.expectation, "a density's features are Python code")
    is_mapped = any(ball.divergence.transform for ball in declaration.balls)
    require(not is_mapped, "the radius of a Rényi ball is rounded as it is turned into that of an alpha ball")
    tableau = Tableau(form.variables)
    balls = {ball.multiplier: ball.name for ball in declaration.balls}
    sheets = {sheet.multiplier: sheet for sheet in declaration.sheets}
    totals = {term.name: x for x in declaration.unknowns for term in x.terms}
    for k, term in enumerate(_with_totals(declaration, form), 1):
        name, labels = balls.get(term.multipliers[-1].variables[0], f"term {k}"), ()
        if sheet := sheets.get(term.name):
            name, labels = sheet.name, sheet.residual.labels
        elif unknown := totals.get(term.name):
            name = f"{'bounds' if term.acts_on(unknown.variable) else 'mass'} of {unknown.variable.label}"
        is_labelled = labels is not None and len(labels) == term.args[0].size <= MOST_LABELS
        _add_term(tableau, term, name, tuple(map(str, labels)) if is_labelled else ())
    declared = declaration.linear_terms if declaration.unsettled else len(form.pairings)
    if declared:
        row = [each for linear in form.pairings[:declared] for each in pairing(linear.constant, linear.affine)]
        _add_separable(tableau, catalogue.plain("kink", 1, 1), Argument("cost", 1, lambda: row, _unit))
    for constant in form.pairings[declared:]:
        _add_rounded_constant(tableau, constant({}))
    return tableau.statement(form.sense < 0, _transform(declaration)), tableau


def _with_totals(declaration: Declaration, form: Form) -> list[Term]:
    """A coupling's mass is left out of its form if a marginal implies it to rounding. It is put back, first."""
    present = {term.name for term in form.terms}
    totals = [term for x in declaration.unknowns for term in x.terms[1:] if term.name not in present]
    return [*totals, *form.terms] if declaration.unsettled else list(form.terms)


def _add_rounded_constant(tableau: Tableau, value: float) -> None:
    """What a divergence is on a coupling's forbidden pairs: a sum of terms ≥ 0, which was taken in floats."""
    require(value >= 0, "the objective has a rounded constant")
    row = _argument("the cost of forbidden pairs", Affine.of(literal(value), 1), Affine(1))
    share = Interval(np.array(1 - ROUNDED_SUM), np.array(1 + ROUNDED_SUM))
    _add_separable(tableau, catalogue.plain("kink", 0, 1).times(share), replace(row, multiplier=_unit))


def _unit(point: Point) -> Array:
    return np.ones(1)


def _transform(declaration: Declaration) -> Renyi | None:
    if (T := declaration.transform) is None:
        return None
    (prior,) = declaration.priors.values()
    return Renyi(float(T.order), float(T.degree), float(T.factor), Interval.of(prior).sum())


def _add_term(tableau: Tableau, term: Term, name: str, labels: tuple[str, ...]) -> None:
    f, affine = term.function, term.args[0]
    z = _argument(name, affine, term.multipliers[0], labels)
    root = _root(affine)
    match f:
        case functions.Box() if bounds := _as_bounds(f, affine):
            tableau.place(replace(z, variable=affine.variables[0]), *bounds, has_function=False)
        case functions.Separable():
            _add_sum(tableau, f, z, affine, None)
        case Epigraph():
            level = _argument(f"the level of {name}", -term.args[1], -term.multipliers[1])
            _add_sum(tableau, f.h, z, affine, level)
        case functions.Ball() if f.radius.equals(0) and not root:
            tableau.place(z, 0.0, 0.0, has_function=False)
        case functions.Ball():
            _add_norm(tableau, f.norm, 1, ONE, z, affine, _radius(name, f.radius))
        case NormCone() if f.sign == 1:
            level = _argument(f"the level of {name}", term.args[1], term.multipliers[1])
            _add_norm(tableau, f.norm, 1, ONE, z, affine, level)
        case functions.NormPower() if f.factor.equals(0):
            pass
        case functions.NormPower(norm=MixedNorm() | norms.GroupNorm() as norm, k=1) if norm.outer.p == 1:
            entries, each = tableau.rows(z), NormPower(Lp(float(norm.inner.p), ONE.lo), 1.0, weight(f.factor))
            for group in (
                norm.groups if isinstance(norm, norms.GroupNorm) else norm.sums.table(np.arange(z.size))
            ):
                tableau.add(each, entries[np.sort(group)])
        case functions.NormPower():
            _add_norm(tableau, f.norm, f.k, weight(f.factor), z, affine, None)
        case _:
            raise catalogue.uncovered(f)


def _argument(name: str, affine: Affine, y: Affine, labels: tuple[str, ...] = ()) -> Argument:
    def multiplier(point: Point) -> Array:
        return y({each: point.get(each, np.zeros(each.size)) for each in y.variables})

    variable = next((x for x in affine.variables[:1] if affine.is_just(x) and x.size == affine.size), None)
    return Argument(name, affine.size, lambda: coefficients(affine), multiplier, variable, labels)


def _radius(name: str, radius: Constant) -> Argument:
    """The search sets its multiplier, which is the dual norm of the ball's own."""
    return _argument(f"the radius of {name}", Affine.of(radius, 1), Affine(1))


def _as_bounds(box: functions.Box, affine: Affine) -> tuple[Array, Array] | None:
    """±x + c in a box, as bounds on x, where nothing has to be rounded for that."""
    (lower, upper), linear, offset = box.ends, affine.linear.summands, affine.offset.summands
    if (
        len(linear) != 1
        or linear[0].maps
        or abs(linear[0].factor) != 1
        or affine.variables[0].size != affine.size
    ):
        return None
    if offset:
        is_plain = len(offset) == 1 and not offset[0].maps and abs(offset[0].factor) == 1
        is_cone = all(np.all((end == 0) | np.isinf(end)) for end in box.ends)
        if not (is_plain and is_cone and len(coefficients(affine.offset)[0].pieces) == 1):
            return None
        lower, upper = lower - affine.offset({}), upper - affine.offset({})
    return (lower, upper) if linear[0].factor == 1 else (-upper, -lower)


def _add_sum(
    tableau: Tableau, f: functions.Separable, z: Argument, affine: Affine, level: Argument | None
) -> None:
    h, factor = (f.h, weight(f.weights)) if isinstance(f, Weighted) else (f, ONE)
    if (
        h in (SQUARE, HALF_SQUARE)
        and _root(affine)
        and not factor.lo.ndim
        and (level is None or level.size == 1)
    ):
        factor = factor if h is SQUARE else factor.times_exactly(0.5)
        _add_norm(tableau, norms.Lp(2), 2, factor, z, affine, level)
    else:
        _add_separable(tableau, catalogue.pieces(f), z, level)


def _add_separable(tableau: Tableau, found: Pieces, z: Argument, level: Argument | None = None) -> None:
    entries = tableau.place(z, found.lower, found.upper, has_function=bool(found.parts))
    if level is None:
        for f, at in found.parts:
            tableau.add(f, entries[at])
    elif not found.parts:
        tableau.rows(level, lower=0.0)
    elif level.size == 1:
        (f, at), *linear = found.parts
        require(
            not linear or entries[0] < tableau.width,
            "a second divergence of one unknown has zeros in its prior",
        )
        for g, places in linear:
            level = _less_linear_part(level, g, z, places)
        tableau.add(f, entries[at], tableau.rows(level))
    else:
        f, at = found.parts[0]
        require(entries[at].size == z.size, "a function that is bounded entry by entry has two pieces")
        tableau.add(f, entries, tableau.rows(level))


def _less_linear_part(level: Argument, f: Separable, z: Argument, places: Array | slice) -> Argument:
    """Where its prior is 0, a divergence is a slope times z ≥ 0. That moves to the other side of its bound."""
    require(f.name == "kink" and np.all(f.parameters[0] == -np.inf), "a bounded function has two pieces")
    slope = f.weight.times_exactly(f.parameters[1])
    require(np.array_equal(slope.lo, slope.hi), "a bounded divergence has a rounded slope where its prior is 0")
    row = np.zeros((1, z.size))
    row[0, places] = -slope.lo
    return replace(level, coefficients=lambda: level.coefficients() + multiplied([row], z.coefficients()))


def _add_norm(
    tableau: Tableau, norm: norms.Norm, k: float, factor: Interval, z: Argument, affine: Affine,
    level: Argument | None,
) -> None:  # fmt: skip
    scales, found = np.array(1.0), None
    if isinstance(norm, norms.WeightedNorm):
        norm, scales = norm.norm, np.asarray(norm.weights.value, float)
    elif isinstance(norm, norms.MahalanobisNorm):
        found = Ellipsoid(np.asarray(dense(norm.W.value), float), norm.inverted)
    elif isinstance(norm, norms.Lp) and norm.p == 2 and (root := _root(affine)):
        z, square = _before_root(z, affine, root), sparse.csr_array(root.square.value, dtype=float)
        if k == 2 and (diagonal := quadratics.as_squares(z, square)):
            return _add_separable(
                tableau, catalogue.plain("square").times(diagonal[1] * factor), diagonal[0], level
            )
        z, found = quadratics.as_ellipsoid(z, square)
    if found is None and not isinstance(norm, norms.Lp):
        raise catalogue.uncovered(norm)
    if isinstance(norm, norms.Lp) and not found and level is None and (k == 1 or k == 2) and norm.p == k:
        w = Interval.of(scales)
        w, each = (
            (w, catalogue.plain("kink", -1, 1)) if k == 1 else (w.times_exactly(w), catalogue.plain("square"))
        )
        return _add_separable(tableau, each.times(catalogue.times(w, factor)), z)
    entries = tableau.rows(z)
    f = NormPower(found or Lp(float(norm.p), scales), float(k), factor)  # type: ignore[attr-defined]
    return tableau.add(f, entries, level and tableau.rows(level))


def _root(affine: Affine) -> Root | None:
    """R, if the expression is Rz for the factor R of a quadratic form."""
    last = {summand.maps[-1] if summand.maps else None for summand in affine.summands}
    root = last.pop() if len(last) == 1 else None
    return root if isinstance(root, Root) and not root.transposed else None


def _before_root(image: Argument, affine: Affine, root: Root) -> Argument:
    """z, for the image Rz."""
    inner = Affine(root.shape[1], tuple(replace(s, maps=s.maps[:-1]) for s in affine.summands))
    z = _argument(image.name, inner, Affine(inner.size))
    return replace(z, multiplier=lambda point: root.T(image.multiplier(point)))
