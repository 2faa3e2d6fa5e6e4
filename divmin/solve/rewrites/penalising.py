"""One ball D(x) + v ≤ 0 moved into the objective, as λ(D(x) + v)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from divmin.duality import Form, Pairing, Term, merged
from divmin.expressions import Affine, Array, Data, Point, literal, nodes, rebuild
from divmin.functions import ConvexSet, Perspective, Separable
from divmin.functions.epigraphs import Epigraph
from divmin.functions.piecewise import Piecewise
from divmin.functions.strips import Strips, can_be_cut
from divmin.solve.solvers.newton import obstacle

FLOOR_ERROR = 1e-10  # The share of the mass by which a floor under the prior may open the gap, at λ = 1.
FLOOR_ERROR_OF_RADIUS = 1e-8  # The same as a share of ρ, since the cost varies by about λρ over the ball.
FLOORS = 10.0 ** -np.arange(10, 200)  # Shares of the mass, of which the highest that is harmless is taken.


@dataclass(frozen=True, eq=False)
class Penalised:
    """A form, and a term of it that bounds a sum over points. ``divergence`` is that sum or a stand-in."""

    form: Form
    ball: Term
    divergence: Separable

    @staticmethod
    def each(form: Form) -> list[Penalised]:
        epigraphs = ((term, f) for term in form.terms if isinstance(f := term.function, Epigraph))
        return [Penalised(form, term, f.h) for term, f in epigraphs if f.sums.rows == 1]

    @staticmethod
    def of(form: Form) -> Penalised | None:
        """The only ball, if there is just one."""
        balls = Penalised.each(form)
        return balls[0] if len(balls) == 1 else None

    @property
    def level(self) -> Affine:
        return self.ball.args[1]

    @property
    def is_smooth(self) -> bool:
        return obstacle(merged(self.at(1))) is None

    @property
    def is_exact(self) -> bool:
        return self.divergence is self._declared

    @property
    def smoothed(self) -> Penalised:
        """With a floor under the zeros of the prior, if those points may carry mass.

        Their terms are linear, which puts constraints in the dual. A tiny prior acts as a barrier for those.
        """
        f = self.divergence
        if not isinstance(f, Piecewise) or f.conjugate.is_smooth or not np.any(f.cancellation):
            return self
        radius = float(abs(self.level.offset({})[0]) / np.sum(f.cancellation))
        allowed = min(FLOOR_ERROR, FLOOR_ERROR_OF_RADIUS * radius or np.inf)
        floored = rebuild(f.first, partial(_floored, f.in_first, allowed))
        is_whole = any(isinstance(node, Perspective) for node in nodes(floored)) and can_be_cut(
            floored, f.in_first.size
        )
        return replace(self, divergence=floored) if is_whole and floored.conjugate.is_smooth else self

    def at(self, price: float) -> Form:
        """The form with λ(D + v) in its objective. D comes before the sets, so as to absorb them."""
        others = [term for term in self.form.terms if term is not self.ball]
        first = [
            term for term in others if not (term.reports_multiplier or isinstance(term.function, ConvexSet))
        ]
        penalty = Term(self.divergence.times(literal(price)), self.ball.args[:1], self.ball.multipliers[:1])
        terms = (*first, penalty, *(term for term in others if term not in first))
        return Form(
            terms, (*self.form.pairings, Pairing(Affine.of(literal(price)), self.level)), self.form.sense
        )

    @property
    def least(self) -> Form:
        """min D + v under the other constraints. The ball can be met if that is at most 0."""
        sets = (
            term if term is self.ball else replace(term, function=term.function.domain)
            for term in self.form.terms
        )
        ball_alone = replace(self, form=Form(tuple(sets)))
        return ball_alone.at(1)

    def excess(self, point: Point) -> float:
        """D + v, which is negative inside the ball."""
        z = self._declared.domain.to_feasible(self.ball.args[0](point))
        return self._strips(z) + float(self.level(point)[0])

    def priced(self, multipliers: Point, price: float) -> Point:
        """The multipliers of the form, from those of the form at λ. At λ = 0, s still prices dom D."""
        slopes = self.ball.multipliers[0]
        is_given = all(y in multipliers for y in slopes.variables)
        s = slopes(multipliers) if is_given else np.zeros(slopes.size)
        return multipliers | self.ball.point_with(np.r_[s, price])

    @property
    def _declared(self) -> Separable:
        assert isinstance(self.ball.function, Epigraph)
        return self.ball.function.h

    @cached_property
    def _strips(self) -> Strips:
        return Strips.of(self._declared, self.ball.args[0].size)


def _floored(kept: Array, allowed: float, node: object) -> Perspective | None:
    """Under a floor ε a point's slope falls short of h∞ by h∞ − h′(p/ε), and each idle point costs about ε."""
    if not isinstance(node, Perspective) or node.scale.is_parametric:
        return None
    with np.errstate(all="ignore"):
        errors = node.h.conjugate.domain.upper.value - node.h.derivative(1 / FLOORS) + np.sum(~kept) * FLOORS
    prior = np.full(
        kept.size, FLOORS[np.argmax(errors <= max(allowed, np.nanmin(errors)))] * node.scale.value.sum()
    )
    prior[kept] = node.scale.value
    return Perspective(node.h, Data("q", prior))


def for_newton(form: Form) -> Form:
    """The form that Newton's method would work on."""
    penalised = (ball := Penalised.of(form)) and ball.smoothed
    return penalised.at(1) if penalised and penalised.is_smooth else form
