"""What a solver hands to the checker: points, and nothing that has to be believed."""

from dataclasses import dataclass
from typing import NamedTuple

from divmin.expressions import Point


class EmittedValue(NamedTuple):
    """What cvxpy makes of an emitted problem at the solution.

    The violation is relative to its terms, and the size is the objective's if nothing in it cancelled.
    """

    objective: float
    violation: float
    size: float = 0.0


@dataclass(frozen=True, eq=False)
class Certificate:
    """Points for min Σ fᵢ(Aᵢx + cᵢ) + ⟨g, x⟩. Any of them may be missing.

    Attributes:
        primal: a feasible x.
        dual: a multiplier yᵢ for each term, with Σ Aᵢᵀyᵢ + g = 0.
        interior: a feasible x that is strictly inside every curved set and every steep or open bound.
        separation: multipliers with Σ Aᵢᵀyᵢ = 0 and Σ ⟨cᵢ, yᵢ⟩ − σᵢ(yᵢ) > 0, for the support
            function σᵢ of dom fᵢ. They show that no x is feasible.
        touching: multipliers for which that sum is 0. Each confines all feasible points to a face of the
            face before it.
        ray: a direction along which the objective falls at a linear rate and no constraint is left.
        emitted: the emitted primal and dual at the solution.
        is_redundant: set if some constraint may follow from others, which weakens "holds" to "relative".
    """

    primal: Point | None = None
    dual: Point | None = None
    interior: Point | None = None
    separation: Point | None = None
    touching: tuple[Point, ...] = ()
    ray: Point | None = None
    emitted: tuple[EmittedValue, EmittedValue] | None = None
    is_redundant: bool = False


class Omitted(NamedTuple):
    """What a form leaves out of the problem that it stands for, as a quadrature rule or a kernel's factor does.

    Attributes:
        error: by how much that could move the value or a moment, relative to its size.
        spares_witnesses: whether the interior point or the separation holds for what was left out too.
    """

    error: float = 0.0
    spares_witnesses: bool = True
