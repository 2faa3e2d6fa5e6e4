"""Every threshold that decides whether a claim is made, with its reason. None is a unit guessed from data."""

import numpy as np

UNIT_ROUNDOFF = 2.0**-53
"""u, the largest relative error of one operation in double precision."""

DEFAULT_TOL = 1e-7
"""The relative duality gap that counts as closed. Interior-point solvers reach it with digits to spare."""

ROW_ROUNDINGS = 16
"""A row in k unknowns holds if it misses by at most (16 + √k)·u·(|A||x| + |b|).

The 16 covers the rounding of the data and of the point. A sum of k terms typically errs by √k roundings.
"""

WORST_CANCELLATION = 1e-6
"""A row with a constant may never miss by more than this share of the problem's largest constant, or of 1.

Without this cap a huge point would make any row hold to its own rounding.
"""

VALUE_ROUNDINGS = 2
"""Each term of the two objectives is taken to be out by 2u of its size. That is added to the gap."""

NEAR_ZERO = 1e-2
"""A value near 0 has no relative accuracy. There the gap may be what a relative change of 10⁻²·tol in the
terms at the point would cause, and never more than tol itself."""

LARGE_MASS = 1e-6
"""A divergence on a mass M cannot be summed to better than uM. So above a mass of 10⁶, a value near 0 is
measured against 10⁻⁶M in place of 1."""

MARGIN = 4
"""A witness must clear the rounding that could explain it by this factor: the room of an interior point,
the separation of an infeasible problem and the descent along a ray."""

TOUCHING_ROUNDINGS = 8
"""A direction touches the feasible set if it misses by at most 8u of its terms. That is well inside the
allowance of a row, so that a target which is plainly interior is never taken to be on the edge."""

NEGLIGIBLE_SLACK = 1e-9
"""A touching direction fixes an entry at its bound only if rounding leaves the entry less room than this
share of the largest in its term. It is below tol, so fixing the entry does not show in the value."""

EMITTED_AGREEMENT = 100
"""The emitted cvxpy problems must agree with the checker to 100·tol. cvxpy's atoms do not avoid
cancellation as the checker's functions do, and a wrong formula is out by far more."""

RADIUS_TOL = 1e-5
"""A smallest feasible radius is reported only if a point and a direction enclose it this closely."""

TINY = 1e-150
"""Stands in for 0 in a divisor. The product of two such quotients still does not overflow."""

# A density's features and prior are black boxes. These decide what their values at the nodes may support.

FEATURE_ROUNDINGS = 512
"""A feature is taken to be out by 512u of its size, as it may be a long formula in library functions."""

DEPENDENT_FEATURES = 1e-13
"""A combination of features is constant at the nodes if its relative singular value is below this."""

CONSTANT_FEATURE = 1e-9
"""Such a combination is constant elsewhere too if it moves by less than this share of its terms. A null vector
is known only to about that, once the features are nearly collinear."""

HIDDEN_PEAK = 100
"""A peak of the density was missed by the rule if it is this many times as high as the nodes beside it.
A lower one shows as a disagreement of two rules."""

FAINT_PRIOR = 1e-290
"""Below this a prior is about to underflow, and its values say nothing of its tail."""

NEGLIGIBLE_MASS = 1e-20
"""So little mass shows in no integral, as it is below the rounding of 1."""

TAIL_SHARE = 0.98
"""Where a prior underflows, the tilt may cancel only this share of −log q. The rest allows for the error of
continuing −log q as a power."""

STEADY_MOMENT = 1e-6
"""Between two windows a moment has not moved if it changed by less than this share of its mean absolute value,
which is the accuracy of the rules there."""

WIDEST_WINDOW = 1e76
"""A density is followed out to this width, beyond which a fourth power overflows."""

STEADY_WINDOWS = 4
"""The value of spreading densities must fall at a steady rate over so many of the widest windows."""

STEADY_RATE = 0.99
"""A rate is steady while it keeps this share of what it was. The rest allows for the quadrature's error."""


def row_allowance(unknowns: int) -> float:
    """The componentwise backward error up to which a row in so many unknowns holds."""
    return float((ROW_ROUNDINGS + np.sqrt(unknowns)) * UNIT_ROUNDOFF)
