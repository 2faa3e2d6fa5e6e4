"""Divergences from the user's own generator, written in cvxpy. Its conjugate is derived."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from divmin.cvxpy_import.generators import generator
from divmin.functions import Generator
from divmin.language import inputs
from divmin.language.density import Density
from divmin.language.moments import Moment
from divmin.language.parts import Objective
from divmin.language.priors import (
    PriorLike,
    WeightsLike,
    bregman_divergence,
    csiszar_divergence,
    is_signed,
    prior,
)

Written = Callable[[cp.Expression], cp.Expression]

# A kink is sought between points this share to either side of the prior, or this far from a prior of 0,
KINK_STEP, LEAST_STEP = 1e-13, 1e-100
# where a smooth generator's two slopes agree to far better than this.
SAME_SLOPE = 1e-5


def csiszar(
    h: Written | Generator, p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None
) -> Objective:
    """Σ q h(p/q), with conjugate Σ q h*(s). Where q = 0 the term is p lim h(t)/t.

    ``h`` maps a cvxpy expression to a convex one, entry by entry, as ``lambda t: cp.square(t - 1)`` does.
    """
    return csiszar_divergence(_generator(h, is_signed(p), truncated=not is_signed(p)), p, q, weights)


def bregman(
    h: Written | Generator, p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None
) -> Objective:
    """Σ h(p) − h(q) − h′(q)(p − q), with conjugate Σ h*(s + h′(q)) − h*(h′(q)).

    ``h`` maps a cvxpy expression to a convex one, entry by entry, and must be differentiable at q.
    """
    derived = _generator(h, is_signed(p), truncated=False)
    objective = bregman_divergence(derived, p, q, weights)
    if isinstance(p, Moment):
        at, _ = prior(p, q, signed=True)
        step = KINK_STEP * abs(at) + LEAST_STEP
        left, right = derived.derivative(at - step), derived.derivative(at + step)
        remedy = "The generator has a kink there, so h′(q) is not defined. Move the prior, or use dm.csiszar."
        inputs.require(np.isclose(left, right, SAME_SLOPE, SAME_SLOPE), at, "The prior", remedy, p.labels)
    return objective


def _generator(h: Written | Generator, signed: bool, truncated: bool) -> Generator:
    """A ``dm.Generator`` states its conjugate, and for a function it is derived."""
    return h if isinstance(h, Generator) else generator(h, signed, truncated)
