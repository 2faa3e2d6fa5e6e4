"""The two uses of an atom: as a term of the objective, and under a bound."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Constant, RowSums
from divmin.functions import EVERYTHING, Ball, Box, ConvexSet, Function, NormPower, Separable
from divmin.functions.boxes import indicator
from divmin.functions.cones import NormCone
from divmin.functions.epigraphs import Epigraph
from divmin.functions.mixed import MixedNorm
from divmin.functions.norms import Lp, Norm


class Application(NamedTuple):
    """A function of some expressions. The multiplier of each is written as a sign and a letter, as in −φ."""

    function: Function
    args: tuple[cp.Expression, ...]
    multipliers: tuple[str, ...] = ("−φ",)


ReadingPart: TypeAlias = Application | cp.Constraint


class Lifted(NamedTuple):
    """An atom as the best value of an expression, over the new variables in it, under some constraints."""

    expression: cp.Expression
    parts: Sequence[ReadingPart]


@dataclass(frozen=True, eq=False)
class Reading:
    """What is known of the convex function g, which is the atom times ``sign``.

    Attributes:
        as_epigraph: parts that say g ≤ t.
        as_objective: terms that add up to ⟨w, g⟩ for weights w ≥ 0, or None if that takes the epigraph.
        weighted: parts that say ⟨w, g⟩ ≤ t for weights w > 0, where one bound can say that.
        ball: the set that says g ≤ r for a constant r ≥ 0, where there is one.
    """

    as_epigraph: Callable[[cp.Expression], Sequence[ReadingPart]]
    as_objective: Callable[[Constant], Sequence[Application] | None] = lambda weights: None
    sign: int = 1
    ball: Callable[[Constant], tuple[ConvexSet, cp.Expression]] | None = None
    weighted: Callable[[Constant, cp.Expression], Sequence[ReadingPart]] | None = None


def entrywise(h: Separable, x: cp.Expression, summed: bool = False, sign: int = 1) -> Reading:
    """h at each entry of x, or the sum of those values."""
    multiplier = "+φ" if h.conjugate.domain.lower.equals(0) else "−φ"

    def priced(weights: Constant) -> list[Application]:
        if weights.is_parametric or np.all(weights.value):
            return [Application(h.times(weights), (x,), (multiplier,))]
        kept, flat = np.broadcast_to(weights.value > 0, x.size), cp.vec(x, order="C")
        idle = Application(indicator(h.domain).take(~kept), (flat[np.flatnonzero(~kept)],))
        if not kept.any():
            return [idle]
        return [Application(h.times(weights).take(kept), (flat[np.flatnonzero(kept)],), (multiplier,)), idle]

    def weighted(weights: Constant, t: cp.Expression) -> list[Application]:
        return [Application(Epigraph(h.times(weights), RowSums(1, x.size)), (x, -t), (multiplier, "+λ"))]

    epigraph = Epigraph(h, RowSums(1 if summed else x.size, x.size))
    ball = (lambda radius: (Box(-radius, radius), x)) if h is ABSOLUTE and not summed else None
    return Reading(lambda t: [Application(epigraph, (x, -t), (multiplier, "+λ"))], priced, sign, ball, weighted)


def length(norm: Norm, x: cp.Expression, rows: int = 1) -> Reading:
    """The norm of each row of x."""
    sums = RowSums(rows, x.size)

    def priced(weights: Constant) -> list[Application] | None:
        if rows == 1:
            return norm_power(norm, x, 1)(weights)
        return norm_power(MixedNorm(sums, norm, Lp(1)), x, 1)(weights) if isinstance(norm, Lp) else None

    ball = (lambda radius: (Ball(norm, radius), x)) if rows == 1 else None
    return Reading(lambda t: [Application(NormCone(norm, sums), (x, t), ("−φ", "−λ"))], priced, ball=ball)


def norm_power(norm: Norm, x: cp.Expression, k: float) -> Callable[[Constant], list[Application] | None]:
    """The terms of w‖x‖ᵏ."""
    return priced_as(lambda weight: Application(NormPower(norm, weight, k), (x,)), x)


def priced_as(
    use: Callable[[Constant], Application], *free: cp.Expression
) -> Callable[[Constant], list[Application] | None]:
    """One term, for one positive weight. At weight 0, only the domain of the ``free`` arguments is left."""

    def priced(weights: Constant) -> list[Application] | None:
        if weights.equals(0):
            return [Application(EVERYTHING, (x,)) for x in free] or None
        return [use(weights)] if weights.is_scalar else None

    return priced


def in_rows(x: cp.Expression, axis: int | tuple[int, ...] | None) -> cp.Expression:
    """x with the entries that an atom reduces to one number next to each other, in cvxpy's order."""
    if x.ndim < 2 or axis is None:
        return x
    axes = [k % x.ndim for k in np.atleast_1d(axis).tolist()]
    return cp.transpose(x, [*(k for k in range(x.ndim) if k not in axes), *axes[::-1]])


def matrices_of(X: cp.Expression) -> list[cp.Expression]:
    """X itself, or the matrices of a stack in its last two axes."""
    return [X] if X.ndim == 2 else [X[place] for place in np.ndindex(X.shape[:-2])]


def refusal_of(part: object, detail: str = "") -> ModelError:
    kind = "constraint" if isinstance(part, cp.Constraint) else "atom"
    return ModelError(
        f"divmin cannot dualise the cvxpy {kind} {type(part).__name__}{detail}. Write it with the atoms and "
        "constraints that help(dm.from_cvxpy) lists."
    )


ABSOLUTE = Box.between(-1, 1).conjugate
POSITIVE_PART = Box.between(0, 1).conjugate
