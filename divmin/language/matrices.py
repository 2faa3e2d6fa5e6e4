"""A semidefinite matrix as the unknown, and its two divergences."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from divmin.duality import Form, Pairing, Term
from divmin.errors import ModelError
from divmin.expressions import (
    Affine,
    Array,
    Constant,
    Data,
    Derived,
    Matrix,
    Point,
    Variable,
    dense,
    literal,
)
from divmin.expressions.operations import log_det, matrix_power, spectral, trace
from divmin.expressions.tables import InnerProducts, trace_map
from divmin.functions import ORIGIN
from divmin.functions.eigenvalues import EigenvalueSet
from divmin.functions.matrices import Semidefinite
from divmin.functions.spectral import MatrixBurg, MatrixEntropy, matrix_function
from divmin.functions.spectraplex import SemidefiniteDomain, Spectraplex, symmetrised
from divmin.language import inputs
from divmin.language.moments import Moment
from divmin.language.parts import Objective, Part
from divmin.tables.aliases import Label, PerEntry, TableLike


class PSDMatrix(Moment):
    """A real symmetric n × n matrix X ⪰ 0, whose trace is fixed if one is given. ``result[X]`` is an array."""

    order: int
    trace: Constant | None
    variable: Variable

    def __init__(self, n: int, trace: float | None = None, *, name: str = "X") -> None:
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise ModelError(f"The order of a PSDMatrix is {n!r}. Give a whole number ≥ 1.")
        if not isinstance(name, str) or not name.strip():
            raise ModelError(f"The name {name!r} is not text. Give a short name such as 'X'.")
        if trace is not None and (trace := inputs.scalar(trace, "The trace")) <= 0:
            raise ModelError(f"The trace is {trace:g}. Give a positive number, or None to leave it free.")
        n = int(n)
        fixed = None if trace is None else inputs.named_unless_one("τ", trace)
        vars(self).update(order=n, trace=fixed, variable=Variable(name, n * n, (n, n), is_symmetric=True))
        super().__init__(Affine.of(self.variable), None, False, (self,))

    def __repr__(self) -> str:
        return f"<PSDMatrix {self.variable.label} of order {self.order:,}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.order, self.order

    def expect(self, H: TableLike | Mapping[Any, TableLike]) -> Moment:
        """tr(HX), for one n × n matrix, a stack of them, or a dict of them by name. Only sym H counts."""
        labels = tuple(H) if isinstance(H, Mapping) else None
        listed = list(H.values()) if isinstance(H, Mapping) else H
        if isinstance(listed, list | tuple):
            listed = [dense(each) if sparse.issparse(each) else each for each in listed]
        stack = dense(inputs.numbers(listed, "H"))
        if stack.ndim not in (2, 3) or stack.shape[-2:] != self.shape or not stack.size:
            n = self.order
            raise ModelError(
                f"H has shape {stack.shape}. Give a {n} × {n} matrix, or a stack of d × {n} × {n}."
            )
        _require_finite(stack, "H")
        parts = stack / 2 + stack.swapaxes(-1, -2) / 2
        meaning = "" if np.array_equal(parts, stack) else "is the symmetric part of what was given"
        rows = Data("H", parts.reshape(-1, self.order**2), shape=stack.shape, meaning=meaning)
        return Moment(
            self.affine.through(InnerProducts(rows, table=self.shape)), labels, stack.ndim == 2, (self,)
        )

    def __getitem__(self, key: Any) -> Moment:
        """X[i, j], or any entries that NumPy's indexing picks, such as X[mask], in a flat list."""
        places = np.arange(self.order**2).reshape(self.shape)
        try:
            picked, mirrored = places[key], places.T[key]
        except IndexError as failure:
            raise ModelError(f"There is no entry {key!r} of this matrix: {failure}.") from None
        if not picked.size:
            raise ModelError("The selection is empty. Choose at least one entry.")
        identity = sparse.eye_array(places.size, format="csr")
        means = (identity[picked.ravel()] + identity[mirrored.ravel()]) / 2
        selection = Matrix(Data("S", means, meaning="picks entries of a symmetric matrix that is held flat"))
        return Moment(self.affine.through(selection), None, not picked.shape, (self,))

    def per_entry(self, value: PerEntry, what: str, infinite: bool = False) -> Array:
        """One number, or an n × n matrix."""
        table = dense(inputs.numbers(value, what))
        if table.shape not in ((), self.shape, (self.order**2,)):
            raise ModelError(f"{what} has shape {table.shape}. Give a {self.order} × {self.order} matrix.")
        return inputs.vector(table.ravel() if table.ndim else table, self.order**2, what, None, infinite)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        cone = Term.of(Semidefinite(self.order, symmetric=True), self.affine, "Z", shape=self.shape)
        if self.trace is None:
            return (cone,)
        excess = self.affine.through(trace_map(self.order)) - Affine.of(self.trace, 1)
        return cone, Term.of(ORIGIN, excess, "Λ", sign=1)

    def without_implied_terms(self, form: Form) -> Form:
        """Without the cone and the trace, where a divergence holds them already."""
        domains = [term.function.domain for term in form.terms if term.args[0].is_just(self.variable)]
        if not any(isinstance(domain, Spectraplex | SemidefiniteDomain | EigenvalueSet) for domain in domains):
            return form
        implied = self.terms if any(isinstance(domain, Spectraplex) for domain in domains) else self.terms[:1]
        names = {term.name for term in implied}
        return replace(form, terms=tuple(term for term in form.terms if term.name not in names))

    def read(self, point: Point) -> Array:
        return self.labelled(point[self.variable])

    def labelled(self, values: Array) -> Array:
        return values.reshape(self.shape).copy()

    def describe(self, entries: Array) -> list[Label]:
        rows, columns = np.divmod(entries, self.order)
        return list(zip(rows.tolist(), columns.tolist(), strict=True))


def von_neumann(X: PSDMatrix, Q: TableLike | None = None) -> Objective:
    """tr(X log X − X log Q − X + Q), for Q ≻ 0. Unless given, Q is I, scaled to the trace of X."""
    prior, n = _prior(X, Q, "dm.von_neumann"), X.order
    values = np.linalg.eigvalsh(symmetrised(prior.value, n))
    is_diagonal = np.count_nonzero(prior.value) == n
    if not is_diagonal and values[0] <= n * np.spacing(values[-1]):
        raise ModelError(
            f"The eigenvalues of Q run from {values[0]:.3g} to {values[-1]:.3g}, so rounding leaves log Q "
            "unknown. Add a small multiple of I, or write the problem in a basis of the range of Q."
        )
    logarithm = Derived(partial(_logarithm, n), (prior,), partial(matrix_function, "log"))
    constant = Affine.of(Derived(partial(_trace, n), (prior,), trace), 1)
    if X.trace is not None:  # Then tr X is a constant too, and cancels against a prior of the same trace.
        constant -= Affine.of(X.trace, 1)
        constant = Affine(1) if abs(constant({})[0]) <= np.spacing(X.trace.value) else constant
    entropy = MatrixEntropy(n, float(X.trace is None), X.trace, float(values.mean()))
    pairings = [_traced(logarithm, X, -1)] if logarithm.value.any() else []
    pairings += [Pairing(constant, Affine.of(literal(1)))] if constant.summands else []
    return Objective((Part(entropy, X, prior=prior.value),), tuple(pairings), (X,))


def log_det_divergence(X: PSDMatrix, Q: TableLike | None = None) -> Objective:
    """tr(XQ⁻¹) − log det(XQ⁻¹) − n, for Q ≻ 0. Unless given, Q is I, scaled to the trace of X."""
    prior, n = _prior(X, Q, "dm.log_det_divergence"), X.order
    inverse = Derived(partial(_inverse, n), (prior,), partial(matrix_power, exponent=-1))
    constant = Affine.of(Derived(partial(_log_det, n), (prior,), log_det), 1)
    barrier = MatrixBurg(SemidefiniteDomain(n), n, float(_trace(n, prior.value)) / n)
    pairings = [_traced(inverse, X, 1)]
    pairings += [Pairing(constant, Affine.of(literal(1)))] if constant.summands else []
    return Objective((Part(barrier, X, prior=prior.value),), tuple(pairings), (X,))


def _traced(row: Constant, X: PSDMatrix, sign: int) -> Pairing:
    """± tr(MX), for a matrix M that is held as one row."""
    return Pairing(Affine.of(literal(1)), X.affine.through(InnerProducts(row, table=X.shape)).times(sign))


def _prior(X: PSDMatrix, Q: TableLike | None, name: str) -> Data:
    """Q, flat, once it is seen to be symmetric and positive definite."""
    if not isinstance(X, PSDMatrix):
        raise ModelError(f"{name} takes a PSDMatrix first, not a {type(X).__name__}.")
    if isinstance(Q, Moment):
        raise ModelError(f"The prior of {name} depends on an unknown. Give a constant matrix Q.")
    n = X.order
    if Q is None:
        Q = np.eye(n) * (1.0 if X.trace is None else float(X.trace.value) / n)
    if isinstance(Q, pd.DataFrame) and set(Q.index) == set(Q.columns) and Q.index.is_unique:
        Q = Q[Q.index]
    matrix = dense(inputs.numbers(Q, "Q"))
    if matrix.shape != X.shape:
        raise ModelError(f"Q has shape {matrix.shape}. Give a {n} × {n} matrix.")
    _require_finite(matrix, "Q")
    roots = np.sqrt(abs(matrix.diagonal()))
    if (uneven := np.argwhere(abs(matrix - matrix.T) > inputs.ASYMMETRY * np.outer(roots, roots))).size:
        i, j = uneven[0]
        raise ModelError(
            f"Q is not symmetric: Q[{i}, {j}] is {matrix[i, j]:g} and Q[{j}, {i}] is {matrix[j, i]:g}. "
            "If its symmetric part is meant, give (Q + Q.T) / 2."
        )
    matrix = symmetrised(matrix, n)
    # A singular matrix may pass Cholesky's test by rounding. At unit diagonal its eigenvalues show that.
    is_definite = not linalg.lapack.dpotrf(matrix)[1]
    if not is_definite or np.linalg.matrix_rank(matrix / np.outer(roots, roots), hermitian=True) < n:
        least = np.linalg.eigvalsh(matrix)[0]
        raise ModelError(
            f"Q is not positive definite beyond rounding: its least eigenvalue is {least:.3g}. "
            "Add a small multiple of I, or write the problem in a basis of the range of Q."
        )
    return Data("Q", matrix.ravel(), shape=X.shape)


def _require_finite(array: Array, what: str) -> None:
    if (places := np.argwhere(~np.isfinite(array))).size:
        raise ModelError(f"{what}{places[0].tolist()} is {array[tuple(places[0])]}. Give finite numbers.")


def _logarithm(n: int, q: Array) -> Array:
    return symmetrised(spectral(np.log, q.reshape(n, n)), n).reshape(1, -1)


def _inverse(n: int, q: Array) -> Array:
    return symmetrised(linalg.cho_solve(linalg.cho_factor(q.reshape(n, n)), np.eye(n)), n).reshape(1, -1)


def _log_det(n: int, q: Array) -> Array:
    return 2 * np.log(np.linalg.cholesky(q.reshape(n, n)).diagonal()).sum()


def _trace(n: int, q: Array) -> Array:
    return q[:: n + 1].sum()
