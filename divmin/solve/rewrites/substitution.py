"""Rewrites that put one new variable w in place of all the old ones, with x = Tw."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from divmin.duality import Form, Pairing, Term
from divmin.expressions import Affine, Array, Data, Matrix, Point, Variable, literal, nodes
from divmin.functions import Box, Separable
from divmin.functions.boxes import BoxSupport
from divmin.functions.separable import Weighted
from divmin.solve.repair.system import System
from divmin.solve.structure.flat import Flat, consecutive, joined

MANY = 24  # Variables or terms beyond which the work for each one outweighs the work on their entries.
MOST_QR_WORK = 4e9
DEPENDENT = (
    1e-14  # A column that QR leaves shorter than this, from length 1, is taken to follow from the others.
)


@dataclass(frozen=True, eq=False)
class Rewritten:
    """A form that stands for another, with the ways back for its points and for its multipliers."""

    form: Form
    point: Callable[[Point], Point]
    multipliers: Callable[[Point], Point]


def gathered(form: Form) -> Rewritten:
    """A model that was written in a loop, with its variables joined, and its terms where they are alike."""
    if max(len(form.variables), len(form.terms)) <= MANY:
        return Rewritten(form, dict, dict)
    flat, keeps_variables = Flat(form), len(form.variables) <= MANY
    variables = flat.columns if keeps_variables else {Variable("x", flat.g.size): slice(0, flat.g.size)}
    groups: dict[object, list[int]] = {}
    for k, term in enumerate(form.terms):
        stays = keeps_variables and len(term.args[0].variables) == 1 and not term.reports_multiplier
        groups.setdefault(k if stays else _kind(term) or k, []).append(k)
    terms, places = [], []
    for members in groups.values():
        rows = np.concatenate([np.arange(flat.rows[k].start, flat.rows[k].stop) for k in members])
        alike = [form.terms[k] for k in members]
        if len(alike) > 1:
            arg = _affine(flat.A[rows], flat.c[rows], variables)
            terms.append(Term.of(_joined_function(alike), arg, "y", sign=1, reports_multiplier=True))
        else:
            terms.append(
                alike[0] if keeps_variables else _on_rows(alike[0], flat.A[rows], flat.c[rows], variables)
            )
        places.append(rows)
    order = np.argsort(np.concatenate([np.zeros(0, int), *places]))

    def point(values: Point) -> Point:
        return flat.point(joined(values.get(x, np.zeros(x.size)) for x in variables))

    def multipliers(values: Point) -> Point:
        return flat.multipliers(joined(term.multiplier(values) for term in terms)[order])

    pairings = form.pairings if keeps_variables else _linear_terms(flat.g, flat.constant, *variables)
    return Rewritten(Form(tuple(terms), pairings, form.sense), point, multipliers)


def orthogonalised(flat: Flat) -> Rewritten | None:
    """The columns of the free variables replaced by an orthonormal basis of their span, from a pivoted QR."""
    bounds = System.primal(flat).bounds
    is_free = np.isinf(bounds.floor) & np.isinf(bounds.ceiling) & (abs(flat.A).sum(axis=0) > 0)
    free, rest = np.flatnonzero(is_free), np.flatnonzero(~is_free)
    if not free.size or flat.c.size * free.size**2 > MOST_QR_WORK:
        return None
    columns = flat.A[:, free].toarray()
    lengths = abs(columns).max(axis=0)
    Q, R, pivots = linalg.qr(columns / lengths, mode="economic", pivoting=True)
    rank = int(np.sum(abs(R.diagonal()) > DEPENDENT * abs(R[0, 0])))
    Q, R, kept = Q[:, :rank] * columns.any(axis=1)[:, None], R[:rank, :rank], free[pivots[:rank]]
    lengths = lengths[pivots[:rank]]
    w = Variable("w", rank + rest.size)
    A = sparse.hstack([sparse.csr_array(Q), flat.A[:, rest]], format="csr")
    g = np.concatenate([linalg.solve_triangular(R, flat.g[kept] / lengths, trans="T"), flat.g[rest]])
    places = zip(flat.form.terms, flat.rows, strict=True)
    terms = tuple(_on_rows(term, A[rows], flat.c[rows], {w: slice(None)}) for term, rows in places)

    def point(values: Point) -> Point:
        x = np.zeros(flat.g.size)
        x[kept], x[rest] = (
            linalg.solve_triangular(R, values[w][:rank], check_finite=False) / lengths,
            values[w][rank:],
        )
        return flat.point(x)

    return Rewritten(Form(terms, _linear_terms(g, flat.constant, w), flat.form.sense), point, dict)


def _kind(term: Term) -> object | None:
    """What terms must share to be joined: being boxes, or one separable function up to its weights."""
    f = term.function
    if isinstance(f, Box):
        return Box if not (np.any(f.lower_edge) or np.any(f.upper_edge)) else None
    if isinstance(f, BoxSupport):
        return BoxSupport
    f = f.h if isinstance(f, Weighted) else f
    is_uniform = all(node.is_scalar for node in nodes(f) if isinstance(node, Data))
    return f if isinstance(f, Separable) and is_uniform else None


def _joined_function(terms: list[Term]) -> Separable:
    def spread(values: Callable[[Any], Array | float]) -> Array:
        return joined(np.broadcast_to(values(term.function), term.size) for term in terms)

    kind = _kind(terms[0])
    if kind is Box:
        return Box.between(spread(lambda f: f.lower.value), spread(lambda f: f.upper.value))
    if kind is BoxSupport:
        return Box.between(spread(lambda f: f.box.lower.value), spread(lambda f: f.box.upper.value)).conjugate
    assert isinstance(kind, Separable)
    return kind.times(Data("w", spread(lambda f: f.weights.value if isinstance(f, Weighted) else 1.0)))


def _on_rows(term: Term, A: Any, c: Array, variables: dict[Variable, slice]) -> Term:
    parts = consecutive(arg.size for arg in term.args)
    return replace(term, args=tuple(_affine(A[rows], c[rows], variables) for rows in parts))


def _affine(A: Any, c: Array, variables: dict[Variable, slice]) -> Affine:
    total = Affine.of(Data("c", c))
    for x, columns in variables.items():
        block = A[:, columns]
        is_identity = block.shape == (x.size, x.size) and block.nnz == x.size and np.all(block.diagonal() == 1)
        if block.nnz:
            total = total + (Affine.of(x) if is_identity else Affine.of(x).through(Matrix(Data("A", block))))
    return total


def _linear_terms(g: Array, constant: float, x: Variable) -> tuple[Pairing, ...]:
    linear = (Pairing(Affine.of(Data("g", g)), Affine.of(x)),) if g.any() else ()
    return linear + ((Pairing(Affine.of(literal(constant)), Affine.of(literal(1))),) if constant else ())
