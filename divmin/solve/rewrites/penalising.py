"""One ball D(x) + v ≤ 0 moved into the objective, as λ(D(x) + v)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from divmin.duality import Form, Pairing, Term, merged
from divmin.expressions import Affine, Point, literal
from divmin.functions import ConvexSet, Separable
from divmin.functions.epigraphs import Epigraph
from divmin.solve.solvers.newton import obstacle


@dataclass(frozen=True, eq=False)
class Penalised:
    """A form, and a term of it that bounds a sum over points."""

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

    def at(self, price: float) -> Form:
        """The form with λ(D + v) in its objective. D comes before the sets, so as to absorb them."""
        others = [term for term in self.form.terms if term is not self.ball]
        first = [term for term in others if not (term.kept or isinstance(term.function, ConvexSet))]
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
        z = self.divergence.domain.retract(self.ball.args[0](point))
        return self.divergence(z) + float(self.level(point)[0])

    def priced(self, multipliers: Point, price: float) -> Point:
        """The multipliers of the form, from those of the form at λ. At λ = 0, s still prices dom D."""
        slopes = self.ball.multipliers[0]
        is_given = all(y in multipliers for y in slopes.variables)
        s = slopes(multipliers) if is_given else np.zeros(slopes.size)
        return multipliers | self.ball.point_with(np.r_[s, price])


def for_newton(form: Form) -> Form:
    """The merged form that Newton's method would work on."""
    penalised = Penalised.of(form)
    return merged(penalised.at(1) if penalised and penalised.is_smooth else form)
