"""A short way from one solution to that of a nearby problem, such as the same one under another prior.

The problems are min f(x) + Σ gⱼ(Aⱼx + cⱼ) over a box, and differ only in f and the box. Newton's method runs
on the rows that were active, with no line search and no search for a witness. The checker judges its point
like any other. Where the step was too long or the active rows change there is no answer, and the full search
must run.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from divmin.duality import Form, Term
from divmin.expressions import Array, Point, Variable, dense
from divmin.functions import Ball, Box, Separable
from divmin.functions.piecewise import Piecewise
from divmin.solve.attempt import Attempt, Stop, counted
from divmin.solve.outcome import Outcome
from divmin.solve.structure.parts import SPARSE_BELOW
from divmin.verify import Certificate, Checker, Status
from divmin.verify.points import adjoint_sum
from divmin.verify.tolerances import UNIT_ROUNDOFF, row_allowance

# Beyond these the full search is the faster one, as it never writes out the rows or their Gram matrix.
MOST_ROWS, MOST_ENTRIES = 500, 5_000_000
MOST_STEPS = 20  # A near start needs about six.
# A Hessian is kept for as long as each step cuts the residual to this share.
GOOD_STEP = 0.02
# A residual that no longer falls is given to the checker if it is below this share of its terms.
STALLED = 2**14 * UNIT_ROUNDOFF
# Eigenvalues of the scaled Hessian below this belong to redundant rows, such as the levels of two margins.
REDUNDANT = 1e-11
_ROUTE = "Newton from the last solution"


class ActiveRows(NamedTuple):
    """Which rows are active, and the gradient and Hessian of Σ gⱼ*(yⱼ) on them."""

    active: Array
    gradient: Array
    hessian: Array


class Entries(NamedTuple):
    """The entries that may have weight, with their function's conjugate, their box, columns and cost."""

    places: Array
    conjugate: Separable
    box: Box
    A: Any
    cost: Array


class Landing(NamedTuple):
    """Multipliers, and the point that they give before and after the box clips it."""

    y: Array
    free: Array
    point: Array
    steps: int


@dataclass(frozen=True, eq=False)
class Continuation:
    """What the problems share: the ``terms`` after f and the box, their rows A x + c, and the linear cost g.

    Attributes:
        sizes: |A||x| + |c| at the first solution, against which a residual is measured.
    """

    x: Variable
    terms: tuple[Term, ...]
    A: Any
    offset: Array
    cost: Array
    sizes: Array
    _inverses: dict[bytes, Array] = field(default_factory=dict)  # The latest, for each set of active rows
    _starts: list[Array] = field(default_factory=list)  # The multipliers of the problems so far

    @staticmethod
    def of(first: Outcome) -> Continuation | None:
        """None if the problem is not of this kind."""
        form = first.form
        assert first.solution is not None
        if len(form.variables) != 1 or len(form.terms) < 3:
            return None
        (x,), (own, bounds, *terms) = form.variables, form.terms
        is_smooth = isinstance(own.function, Separable) and own.function.conjugate.is_smooth
        if not (is_smooth and own.acts_on(x) and bounds.acts_on(x) and isinstance(bounds.function, Box)):
            return None
        if any(len(term.args) > 1 for term in terms) or sum(term.size for term in terms) > MOST_ROWS:
            return None
        if sum(term.args[0].stored for term in terms) > MOST_ENTRIES:
            return None
        blocks = [term.args[0].matrix(x) for term in terms]
        A = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        A = A if A.nnz < SPARSE_BELOW * A.shape[0] * A.shape[1] else A.toarray()
        offset = np.concatenate([term.args[0].offset({}) for term in terms])
        sizes = np.maximum(abs(A) @ abs(first.solution[x]) + abs(offset), np.finfo(float).tiny)
        return Continuation(x, tuple(terms), A, offset, form.gradient(x)({}), sizes)

    def solve(self, form: Form, last: Outcome) -> Outcome | None:
        """The outcome for a form without Parameters, if it is verified."""
        assert last.solution is not None
        start = np.concatenate([term.multiplier(last.solution) for term in self.terms])
        if self._has_only_equalities:
            # Replicates scatter about a centre, which is nearer to the next one than the last one is.
            self._starts.append(start)
            start = np.mean(self._starts, axis=0)
        entries = self._entries(form)
        with np.errstate(all="ignore"):
            if (found := self._newton(entries, start)) is None:
                return None
            primal, dual = self._points(form, entries, found)
        checker = Checker(form, last.tol)
        for interior in (primal, last.certificate.interior):
            certificate = Certificate(primal, dual, interior, is_redundant=last.certificate.is_redundant)
            if (verdict := checker.verdict(certificate)).status is Status.VERIFIED:
                attempt = Attempt(_ROUTE, Stop.CONVERGED, detail=counted(found.steps, "step"))
                found_by = replace(last, method="newton", attempts=(attempt,), routes=(_ROUTE, _ROUTE), note="")
                return replace(
                    found_by, form=form, verdict=verdict, certificate=certificate, solution=primal | dual
                )
        return None

    @cached_property
    def _has_only_equalities(self) -> bool:
        return all(term.function.domain.fixed_entries(term.size).all() for term in self.terms)

    def _entries(self, form: Form) -> Entries:
        """All but those whose prior is 0, which are a third in a bootstrap replicate."""
        f, box = _own(form), _box(form)
        if not isinstance(f, Piecewise):
            return Entries(np.arange(self.x.size), f.conjugate, box, self.A, self.cost)
        places = np.flatnonzero(f.in_first)
        A = self.A[:, places] if sparse.issparse(self.A) else self.A.take(places, axis=1)
        return Entries(places, f.first.conjugate, box.take(places), A, self.cost[places])

    def _newton(self, entries: Entries, y: Array) -> Landing | None:
        """The y at which A x(s) + c = ∇g*(y) on the active rows, for the scores s = −Aᵀy − g."""
        _, conjugate, box, A, cost = entries
        model, last_size = self._model(y), np.inf
        inverse = None if model is None else self._inverses.get(model.active.tobytes())
        for steps in range(MOST_STEPS):
            if model is None:
                return None
            scores = -y @ A - cost
            free = conjugate.gradient(scores)
            point = box.to_feasible(free)
            residual = np.where(model.active, A @ point + self.offset - model.gradient, 0)
            size = np.max(abs(residual) / self.sizes)
            if not np.isfinite(size):
                return None
            if size <= row_allowance(self.x.size) / 4 or last_size <= size < STALLED:
                return Landing(y, free, point, steps)
            if inverse is None or size > GOOD_STEP * last_size:
                weights = np.where(point == free, conjugate.second_derivative(scores), 0)
                if (inverse := self._inverse(A * np.sqrt(weights), model)) is None:
                    return None
                self._inverses[model.active.tobytes()] = inverse
            y, last_size = y + inverse @ residual, size
            model = self._model(y) if model.hessian.any() else model
        return None

    def _model(self, y: Array) -> ActiveRows | None:
        """None where some g* has a kink."""
        held, gradient, hessian = np.ones(y.size, bool), np.zeros(y.size), np.zeros((y.size, y.size))
        start = 0
        for term in self.terms:
            rows, g = slice(start, start + term.size), term.function
            start, part = rows.stop, y[rows]
            if isinstance(g, Box):
                lower, upper = g.ends
                held[rows] = (lower == upper) | (part != 0)
                gradient[rows] = np.where(held[rows], np.where(part > 0, upper, lower), 0)
            elif isinstance(g, Ball) and (g.radius.equals(0) or not part.any()):
                held[rows] = g.radius.equals(0)
            elif (derivatives := g.conjugate.derivatives(part)) is not None:
                gradient[rows], hessian[rows, rows] = derivatives
            else:
                return None
        return ActiveRows(held, gradient, hessian)

    def _inverse(self, root: Any, model: ActiveRows) -> Array | None:
        """The pseudo-inverse of A W Aᵀ + ∇²g* on the active rows, found at unit diagonal from A√W."""
        gram = dense(root @ root.T) + model.hessian
        if not np.isfinite(gram).all():
            return None
        diagonal = np.diag(gram)
        scale = np.where(model.active & (diagonal > 0), diagonal**-0.5, 0)
        values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
        basis = scale[:, None] * vectors[:, values > REDUNDANT]
        return basis / values[values > REDUNDANT] @ basis.T

    def _points(self, form: Form, entries: Entries, root: Landing) -> tuple[Point, Point]:
        """The point, and a multiplier for every term. A bound takes what the slope of f leaves of the score."""
        point, is_held = np.zeros(self.x.size), root.point != root.free
        point[entries.places] = root.point
        parts = np.split(root.y, np.cumsum([term.size for term in self.terms])[:-1])
        pairs = list(zip(self.terms, parts, strict=True))
        scores = -adjoint_sum((term.args[0], part) for term, part in pairs)[self.x] - self.cost
        slopes = scores.copy()
        if is_held.any():
            slopes[entries.places[is_held]] = entries.conjugate.conjugate.gradient(root.point)[is_held]
        dual = form.terms[0].point_with(slopes) | form.terms[1].point_with(scores - slopes)
        for term, part in pairs:
            dual |= term.point_with(part)
        return {self.x: point}, dual


def _own(form: Form) -> Separable:
    assert isinstance(f := form.terms[0].function, Separable)
    return f


def _box(form: Form) -> Box:
    assert isinstance(box := form.terms[1].function, Box)
    return box
