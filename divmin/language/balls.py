"""A bounded divergence as terms of a form. D(x) ≤ ρ says that (x, ρ) lies in the epigraph of D."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from divmin.duality import Term
from divmin.errors import ModelError
from divmin.expressions import Affine, Constant, Data, Point, RowSums, Variable, literal
from divmin.expressions.maps import Root
from divmin.functions import ConvexSet, NormPower, Separable
from divmin.functions.eigenvalues import EigenvalueSet
from divmin.functions.epigraphs import Epigraph, JointPerspective
from divmin.functions.generators.powers import HALF_SQUARE
from divmin.functions.joint import JointEpigraph
from divmin.functions.norms import MahalanobisNorm
from divmin.functions.spectral import ScaledSpectral, Spectral
from divmin.language.density import Density
from divmin.language.parts import Objective, Part, Sublevel

# A sum below this share of one of its two terms is what rounding left of 0.
CANCELLED = 1e-12


@dataclass(frozen=True, eq=False)
class DivergenceBall:
    """A bound on a divergence as it is reported.

    Attributes:
        multiplier: λ ≥ 0, the rate at which the cost falls as the bound rises.
        others: the sum of the heights of all the divergences in it but the first.
        sense: 1 if the problem is minimised, and −1 if it is maximised.
    """

    key: Sublevel
    name: str
    radius: Constant
    multiplier: Variable
    others: Affine
    sense: int

    @property
    def divergence(self) -> Objective:
        return self.key.divergence

    @property
    def level(self) -> Affine:
        """The v of D(x) + v ≤ 0, for the first divergence D."""
        transform = self.divergence.transform
        bound = transform.inverse(self.radius) if transform else self.radius
        return self.others + self.key.residual.affine - Affine.of(bound)

    def is_term(self, term: Term) -> bool:
        return term.multipliers[-1].is_just(self.multiplier)

    def is_priced(self, direction: Point | None) -> bool:
        """Whether a witness against the qualification rests on this ball."""
        return bool(direction and np.any(direction.get(self.multiplier, 0)))

    @property
    def bound(self) -> float:
        """ρ as it was written."""
        return self.key.sign * float(self.radius.value)

    def raised(self, rise: float) -> float:
        """The ρ that allows the first divergence so much more. What cancels to rounding is 0."""
        transform = self.divergence.transform
        level = float((transform.inverse(self.radius) if transform else self.radius).value)
        level = level + rise if abs(level + rise) > CANCELLED * abs(level) else 0.0
        return 0.0 + self.key.sign * (transform.value(level) if transform else level)

    def achieved(self, point: Point) -> float:
        """The value of what is bounded, as it was written."""
        return self.key.sign * self.divergence.value(point)

    def price(self, point: Point) -> float:
        """∂value/∂ρ, for the bound as it was written."""
        transform = self.divergence.transform
        slope = transform.slope(self.divergence.cost(point)) if transform else 1.0
        return 0.0 - self.sense * self.key.sign * float(point[self.multiplier][0]) / slope


def lowered_ball(key: Sublevel, name: str, sense: int) -> tuple[DivergenceBall, list[Term]]:
    """In a sum of divergences, each one after the first is bounded by a height t of its own."""
    if any(isinstance(unknown, Density) for unknown in key.residual.unknowns):
        raise ModelError(
            "The divergence of a Density must be its objective, and cannot be bounded. Add it to the objective "
            "with a factor, which plays the multiplier of the bound, or use a Distribution on a grid."
        )
    first, *rest = key.divergence.parts
    heights = [Affine.of(Variable("t", 1)) for _ in rest]
    ball = DivergenceBall(key, name, key.radius, Variable("λ", 1), Affine.sum(1, heights), sense)
    terms = [_bounded(first, ball.level, ball.multiplier)]
    terms += [_bounded(part, -height, Variable("λ", 1)) for part, height in zip(rest, heights, strict=True)]
    return ball, terms


def _bounded(part: Part, level: Affine, multiplier: Variable) -> Term:
    """The term that says part + level ≤ 0."""
    region, args = _epigraph(part)
    shape = (region.order, region.order) if isinstance(region, EigenvalueSet) else None
    slopes = (Affine.of(Variable(label, arg.size, shape)) for label, arg in zip("su", args, strict=False))
    return Term(region, (*args, level), (*slopes, Affine.of(multiplier)), reports_multiplier=True)


def _epigraph(part: Part) -> tuple[ConvexSet, tuple[Affine, ...]]:
    f, args = part.function, part.arguments
    size = args[0].size
    match f:
        case Separable():
            return Epigraph(f, RowSums(1, size)), args
        case JointPerspective():
            return JointEpigraph(f.h, size), args
        case Spectral() | ScaledSpectral() if h := f.generator:
            order = math.isqrt(size)
            return EigenvalueSet(Epigraph(h, RowSums(1, order)), order, symmetric=True), args
        case NormPower(norm=MahalanobisNorm() as norm, k=2):
            root = Data("R", np.linalg.cholesky(norm.W.value).T, meaning="is a factor with RᵀR = W")
            squares = HALF_SQUARE.times(literal(2) * f.factor)
            return Epigraph(squares, RowSums(1, size)), (args[0].through(Root(root, square=norm.W)),)
    raise ModelError(
        "This divergence is no sum over points, and cannot be bounded. Add it to the objective with a factor, "
        "which plays the multiplier of the bound."
    )
