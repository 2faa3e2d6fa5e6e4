"""Each kind of term of a form, as rows, bounds and functions of the checker."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from divmin import functions
from divmin.duality import Term
from divmin.expressions import Affine, Data, Matrix, Point, Repeat, RowSums, dense, literal
from divmin.expressions.maps import Root
from divmin.functions import norms
from divmin.functions.base import Scaled
from divmin.functions.cones import NormCone
from divmin.functions.epigraphs import Epigraph, JointPerspective
from divmin.functions.generators.atoms import SQUARE
from divmin.functions.generators.entropies import NEG_ENTROPY
from divmin.functions.generators.powers import HALF_SQUARE
from divmin.functions.joint import JointEpigraph
from divmin.functions.matrices import Symmetric
from divmin.functions.mixed import MixedNorm
from divmin.functions.normalised import LogSumExp
from divmin.functions.power_cones import RotatedCone
from divmin.functions.separable import Weighted
from divmin.functions.simplex import SimplexSupport
from divmin.proof.intervals import Array, Interval
from divmin.proof.norms import Ellipsoid, PowerOfNorm, WeightedLp
from divmin.proof.prover import catalogue, quadratics
from divmin.proof.prover.catalogue import ONE, SeparableParts, is_exact
from divmin.proof.prover.coefficients import coefficients, enclosure, identity, multiplied_out
from divmin.proof.prover.tableau import PendingRows, PointReader, Tableau, reader
from divmin.proof.refusal import Refusal, require
from divmin.proof.separable import SeparableSum


def add_term(tableau: Tableau, term: Term, name: str, labels: tuple[str, ...]) -> None:
    f, affine = term.function, term.args[0]
    z = PendingRows.of(name, affine, reader(term.multipliers[0]), labels)
    match f:
        case functions.Box():
            _add_box(tableau, f, z, affine)
        case functions.Separable():
            _add_sum(tableau, f, z, affine, None)
        case Epigraph():
            _add_sum(tableau, f.h, z, affine, _level(name, -term.args[1], reader(-term.multipliers[1])))
        case functions.Ball():
            _add_ball(tableau, f, z, affine)
        case NormCone() if f.sign == 1:
            _add_norm(
                tableau, f.norm, 1, ONE, z, affine, _level(name, term.args[1], reader(term.multipliers[1]))
            )
        case functions.NormPower():
            if not np.all(f.factor.value == 0):
                _add_norm(tableau, f.norm, f.k, enclosure(f.factor), z, affine, None)
        case SimplexSupport(of=simplex) if simplex.box is functions.NONNEGATIVE and simplex.mass.equals(1):
            _add_maximum(tableau, simplex.sums, z, affine)
        case LogSumExp() if _is_log_sum_exp(f):
            _add_log_sum_exp(tableau, f.of.sums, ONE, z, affine)
        case Scaled(f=LogSumExp() as inner, inside=False) if _is_log_sum_exp(inner):
            _add_log_sum_exp(tableau, inner.of.sums, enclosure(f.factor), z, affine)
        case Symmetric(sign=1):
            _add_symmetry(tableau, z, affine)
        case RotatedCone(polar=False):
            (t, u, x), (a, b, s) = term.args, term.multipliers
            _add_rotated_cone(tableau, name, (x, t, u.times(2)), (reader(s), reader(a), reader(b.times(0.5))))
        case JointPerspective() if (factor := _weight_of_squares(f.h)) is not None and not factor.lo.ndim:
            _add_quotient_of_squares(tableau, name, term, factor)
        case JointPerspective() | JointEpigraph():
            raise Refusal("the checker has no entry for a function of two unknowns, such as an unknown prior")
        case _:
            raise catalogue.uncovered(f)


def add_separable(
    tableau: Tableau,
    found: SeparableParts,
    z: PendingRows,
    level: PendingRows | None = None,
    affine: Affine | None = None,
) -> None:
    """A sum of functions of z, in the objective or below a level. Several pieces need the ``affine`` of z."""
    entries = tableau.place(z, found.lower, found.upper, has_function=bool(found.parts))
    if level is None:
        for f, at in found.parts:
            tableau.add(f, entries[at])
    elif not found.parts:
        tableau.rows(level, lower=0.0)
    else:
        (f, at), *others = found.parts
        is_whole = entries[at].size == z.size
        require(level.size == 1 or is_whole, "a function that is bounded entry by entry has two pieces")
        for g, places in others:
            assert affine
            level = _less_piece(tableau, level, g, entries[places], affine, places)
        tableau.add(f, entries[at], tableau.rows(level))


def _less_piece(
    tableau: Tableau, level: PendingRows, f: SeparableSum, entries: Array, z: Affine, places: Array | slice
) -> PendingRows:
    """The level less a height for f, which is a divergence where its prior is 0, and so linear."""
    t = tableau.height(1, lambda point: f.totals(Interval.of(z(point)[places]), 1).middle)
    tableau.add(f, entries, tableau.rows(PendingRows.of(f"a part of {level.name}", t, level.multiplier)))
    return replace(level, coefficients=lambda: level.coefficients() + coefficients(-t), variable=None)


def _level(name: str, affine: Affine, multiplier: PointReader) -> PendingRows:
    return PendingRows.of(f"the level of {name}", affine, multiplier)


def _add_box(tableau: Tableau, box: functions.Box, z: PendingRows, affine: Affine) -> None:
    if is_exact(box.lower) and is_exact(box.upper):
        _add_bounds(tableau, z, affine, *box.ends)
        return
    # An end such as 1/3 goes into the rows, where it is exact.
    halves: list[tuple[Affine, PointReader]] = [
        (Affine.of(box.lower, z.size) - affine, lambda point: np.maximum(-z.multiplier(point), 0)),
        (affine - Affine.of(box.upper, z.size), lambda point: np.maximum(z.multiplier(point), 0)),
    ]
    for excess, multiplier in halves:
        half = PendingRows.of(z.name, excess, multiplier, z.labels)
        _add_bounds(tableau, half, excess, np.array(-np.inf), np.array(0.0))


def _add_bounds(tableau: Tableau, z: PendingRows, affine: Affine, lower: Array, upper: Array) -> None:
    is_cone = all(np.all((end == 0) | np.isinf(end)) for end in (lower, upper))
    if own := _as_own_bounds(affine, lower, upper, is_cone):
        tableau.place(replace(z, variable=affine.variables[0]), *own, has_function=False)
    elif is_cone:
        rows, multiple = multiplied_out(affine)
        whole = replace(z, coefficients=lambda: rows, multiplier=lambda point: z.multiplier(point) / multiple)
        tableau.rows(whole, lower, upper)
    else:
        tableau.rows(z, lower, upper)


def _as_own_bounds(affine: Affine, lower: Array, upper: Array, is_cone: bool) -> tuple[Array, Array] | None:
    """Bounds on ±x + c as bounds on x, where nothing has to be rounded for that."""
    linear, offset = affine.linear, affine.offset
    x = next(iter(linear.variables), None)
    if x is None or x.size != affine.size or not (linear.is_just(x) or linear.is_just(x, -1)):
        return None
    if offset.summands:
        match coefficients(offset) if is_cone else []:
            case [(None, [column], is_negated)]:
                c = (-1 if is_negated else 1) * (column @ np.ones(1))
                lower, upper = lower - c, upper - c
            case _:
                return None
    return (lower, upper) if linear.is_just(x) else (-upper, -lower)


def _weight_of_squares(f: functions.Separable) -> Interval | None:
    h, factor = (f.h, enclosure(f.weights)) if isinstance(f, Weighted) else (f, ONE)
    return factor if h is SQUARE else factor.times_exactly(0.5) if h is HALF_SQUARE else None


def _add_sum(
    tableau: Tableau, f: functions.Separable, z: PendingRows, affine: Affine, level: PendingRows | None
) -> None:
    factor = _weight_of_squares(f) if _root(affine) and (level is None or level.size == 1) else None
    if factor is None or factor.lo.ndim:
        add_separable(tableau, catalogue.pieces(f), z, level, affine)
    else:
        _add_norm(tableau, norms.Lp(2), 2, factor, z, affine, level)


def _add_ball(tableau: Tableau, ball: functions.Ball, z: PendingRows, affine: Affine) -> None:
    """A radius ε that is no float, such as √2, becomes w‖z‖ ≤ ε̂ for the float ε̂, and w = ε̂/ε."""
    radius, known = float(ball.radius.value), enclosure(ball.radius)
    if known.lo == known.hi == 0:
        if root := _root(affine):
            square = sparse.csr_array(root.square.value, dtype=float)
            tableau.rows(quadratics.as_ellipsoid(_before_root(z, affine, root), square)[0], 0.0, 0.0)
        else:
            _add_bounds(tableau, z, affine, np.array(0.0), np.array(0.0))
        return
    factor = ONE if known.lo == known.hi == radius else radius / known
    # The search sets the multiplier of the radius, which is the dual norm of the ball's own.
    level = PendingRows.of(f"the radius of {z.name}", Affine.of(literal(radius), 1), reader(Affine(1)))
    _add_norm(tableau, ball.norm, 1, factor, z, affine, level)


def _add_norm(
    tableau: Tableau, norm: norms.Norm, k: float, factor: Interval, z: PendingRows, affine: Affine,
    level: PendingRows | None,
) -> None:  # fmt: skip
    """factor·‖z‖ᵏ, in the objective or below a level."""
    found: WeightedLp | Ellipsoid
    match norm:
        case norms.MahalanobisNorm():
            found = Ellipsoid(np.asarray(dense(norm.W.value), float), norm.inverted)
        case norms.Lp() if (norm.p == 2 or z.size == 1) and (root := _root(affine)):
            require(level is None or level.size == 1, "the rows of a quadratic form are bounded apart")
            z, square = _before_root(z, affine, root), sparse.csr_array(root.square.value, dtype=float)
            if k == 2 and (diagonal := quadratics.as_squares(z, square)):
                squares = catalogue.plain("square").times(catalogue.times(diagonal[1], factor))
                add_separable(tableau, squares, diagonal[0], level)
                return
            z, found = quadratics.as_ellipsoid(z, square)
        case norms.Lp():
            found = WeightedLp(float(norm.p), ONE.lo)
        case norms.WeightedNorm(norm=norms.Lp(p=p)) if is_exact(norm.weights):
            found = WeightedLp(float(p), np.asarray(norm.weights.value, float))
        case MixedNorm() | norms.GroupNorm() if level is None or level.size == 1:
            _add_groups(tableau, norm, k, factor, z, affine, level)
            return
        case _:
            raise catalogue.uncovered(norm)
    if isinstance(found, WeightedLp) and level is None and found.p == k and k in (1, 2):
        w = Interval.of(found.weights)
        each = catalogue.plain("kink", -1, 1) if k == 1 else catalogue.plain("square").times(w)
        add_separable(tableau, each.times(w).times(factor), z)
    else:
        entries = tableau.rows(z)
        tableau.add(PowerOfNorm(found, float(k), factor), entries, tableau.rows(level) if level else None)


def _add_groups(
    tableau: Tableau, norm: MixedNorm | norms.GroupNorm, k: float, factor: Interval, z: PendingRows,
    affine: Affine, level: PendingRows | None,
) -> None:  # fmt: skip
    """Unless the norms of the groups are just added to the objective, each is bounded by a height."""
    groups = norm.groups if isinstance(norm, norms.GroupNorm) else norm.sums.table(np.arange(z.size))
    entries, inner = tableau.rows(z), WeightedLp(float(norm.inner.p), ONE.lo)
    if level is None and k == norm.outer.p == 1:
        for group in groups:
            tableau.add(PowerOfNorm(inner, 1.0, factor), entries[np.sort(group)])
        return

    def lengths(of: norms.Norm, values: Array) -> Array:
        return np.array([of(values[group]) for group in groups])

    def prices(point: Point) -> Array:
        return lengths(norm.inner.dual, z.multiplier(point))

    t = tableau.height(len(groups), lambda point: lengths(norm.inner, affine(point)))
    heights = tableau.rows(PendingRows.of(f"the groups of {z.name}", t, lambda point: -prices(point)))
    for j, group in enumerate(groups):
        tableau.add(PowerOfNorm(inner, 1.0, ONE), entries[np.sort(group)], heights[[j]])
    _add_norm(tableau, norm.outer, k, factor, PendingRows.of(f"the lengths in {z.name}", t, prices), t, level)


def _add_maximum(tableau: Tableau, sums: RowSums, z: PendingRows, affine: Affine) -> None:
    """The greatest entry of each row is the least t above them."""
    t = tableau.height(sums.rows, lambda point: sums.table(affine(point)).max(axis=1))
    excess = affine - t.through(Repeat(sums.rows, z.size))
    _add_bounds(tableau, PendingRows.of(z.name, excess, z.multiplier), excess, np.array(-np.inf), np.array(0.0))
    cost = PendingRows.of(f"the maximum of {z.name}", t, lambda point: np.ones(t.size))
    add_separable(tableau, catalogue.plain("kink", 1, 1), cost)


def _is_log_sum_exp(f: LogSumExp) -> bool:
    """It has no prior, no temperature and no mass of its own."""
    return f.of.f is NEG_ENTROPY and f.of.mass.equals(1)


def _add_log_sum_exp(tableau: Tableau, sums: RowSums, factor: Interval, z: PendingRows, affine: Affine) -> None:
    """log Σ exp(z) on each row is the least t with Σ exp(z − t) ≤ 1."""
    t = tableau.height(sums.rows, lambda point: logsumexp(sums.table(affine(point)), axis=1))
    price = np.broadcast_to(factor.middle, t.size)
    excess = PendingRows.of(z.name, affine - t.through(Repeat(sums.rows, z.size)), z.multiplier)
    level = _level(z.name, Affine.of(literal(1), t.size), lambda point: -price)
    add_separable(tableau, catalogue.plain("exp"), excess, level)
    require(np.array_equal(factor.lo, factor.hi), "the factor of a log_sum_exp is a rounded product")
    cost = PendingRows.of(f"the value of {z.name}", t, lambda point: price)
    add_separable(tableau, catalogue.plain("kink", factor.lo, factor.lo), cost)


def _add_symmetry(tableau: Tableau, z: PendingRows, affine: Affine) -> None:
    """Xᵢⱼ = Xⱼᵢ for i < j."""
    order = math.isqrt(z.size)
    i, j = np.triu_indices(order, 1)
    if i.size:
        D = Matrix(Data("D", identity(z.size)[i * order + j] - identity(z.size)[j * order + i]))
        tableau.rows(
            PendingRows.of(z.name, affine.through(D), lambda point: D(z.multiplier(point)) / 2), 0.0, 0.0
        )


def _add_quotient_of_squares(tableau: Tableau, name: str, term: Term, factor: Interval) -> None:
    """‖x‖²/y is the least t with ‖x‖² ≤ yt."""
    x, y = term.args

    def height(point: Point) -> Array:
        return np.nan_to_num((x(point).reshape(y.size, -1) ** 2).sum(axis=1) / y(point), posinf=0)

    t, price = tableau.height(y.size, height), np.full(y.size, factor.lo)
    s, u = map(reader, term.multipliers)
    _add_rotated_cone(tableau, name, (x, y, t), (s, u, lambda point: -price))
    cost = PendingRows.of(f"the value of {name}", t, lambda point: price)
    add_separable(tableau, catalogue.plain("kink", 0, 1).times(factor), cost)


def _add_rotated_cone(
    tableau: Tableau,
    name: str,
    args: tuple[Affine, Affine, Affine],
    multipliers: tuple[PointReader, PointReader, PointReader],
) -> None:
    """‖x‖² ≤ yt with y, t ≥ 0 is ‖(2x, y − t)‖ ≤ y + t, row by row."""
    (x, y, t), (s, a, b) = args, multipliers
    places = np.arange(x.size + y.size).reshape(y.size, -1)
    first, last = (
        Matrix(Data("E", identity(places.size)[at.ravel()])).T for at in (places[:, :-1], places[:, -1])
    )
    stacked = x.times(2).through(first) + (y - t).through(last)
    z = PendingRows.of(name, stacked, lambda point: (first(s(point)) + last(a(point) - b(point))) / 2)
    level = _level(name, y + t, lambda point: (a(point) + b(point)) / 2)
    _add_norm(tableau, norms.Lp(2), 1, ONE, z, stacked, level)


def _root(affine: Affine) -> Root | None:
    """R, if the expression is Rz for the factor R of a quadratic form."""
    last = {summand.maps[-1] if summand.maps else None for summand in affine.summands}
    root = last.pop() if len(last) == 1 else None
    return root if isinstance(root, Root) and not root.transposed else None


def _before_root(image: PendingRows, affine: Affine, root: Root) -> PendingRows:
    """z, for the image Rz."""
    inner = Affine(root.shape[1], tuple(replace(s, maps=s.maps[:-1]) for s in affine.summands))
    return PendingRows.of(image.name, inner, lambda point: root.T(image.multiplier(point)))
