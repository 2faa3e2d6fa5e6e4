"""How far the mean b of m independent features ψ(tⱼ) can be from its expectation (Theorem 15)."""

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array, row_blocks
from divmin.kernels.gram import Kernel, diagonal, gram, points
from divmin.language import inputs
from divmin.tables.aliases import TableLike

# Draws of the random signs. The bound holds for any number, and more only make it steadier.
SIGN_DRAWS = 64
# The share of the risk that is spent on the upper confidence limit of the variance.
VARIANCE_RISK = 0.05
# A norm may exceed its stated bound by this share, as that of a normalised row does by rounding.
NORM_ROUNDING = 1e-12
# A sum over the Gram matrix that is negative by more than this share of its trace is not rounding.
GRAM_ROUNDING = 1e-9


def deviation(
    m: int,
    confidence: float = 0.95,
    *,
    bound: float,
    variance: float | None = None,
    rademacher: float | None = None,
) -> float:
    """δ with ‖b − Eψ‖ ≤ δ at this confidence, from one known property of the population.

    δ = √(v/m) + u in a Hilbert space, and 2Rₘ + u in any norm, where u = R √(2 log(1/(1 − confidence))/m).

    Args:
        bound: R, with ‖ψ(t)‖ ≤ R for every t.
        variance: v = E‖ψ − Eψ‖² = E[k(t, t) − k(t, t′)], which is at most R².
        rademacher: Rₘ = E‖(1/m) Σ σⱼψ(tⱼ)‖, for random signs σⱼ.
    """
    if not isinstance(m, int | np.integer) or m < 1:
        raise ModelError(f"The sample size is {m!r}. Give a whole number ≥ 1.")
    if (variance is None) == (rademacher is None):
        raise ModelError(
            "Give either variance= or rademacher=. In a Hilbert space variance=bound**2 is always safe; "
            "dm.bounds.epsilon estimates either from a sample."
        )
    what, value = ("The variance", variance) if rademacher is None else ("The Rademacher average", rademacher)
    if (known := inputs.scalar(value, what)) < 0:
        raise ModelError(f"{what} is {known:g}. Give a number ≥ 0.")
    mean = np.sqrt(known / m) if rademacher is None else 2 * known
    return float(mean + _tail(m, _risk(confidence), _bound(bound)))


def epsilon(
    sample: TableLike,
    confidence: float = 0.95,
    *,
    bound: float,
    ord: float | str = 2,
    kernel: Kernel | None = None,
) -> float:
    """A radius ε, of order 1/√m, at which the population meets ‖E ψ − b‖ ≤ ε with this confidence.

    It is ``deviation`` with v or Rₘ estimated from the sample, and the error of that estimate paid for:
    √(v⁺/m) + u for ord=2 or a kernel, with v⁺ an upper confidence limit, and 2R̂ₘ + 3u for any other ord.

    Args:
        sample: the features, a row for each independent draw; or with a ``kernel``, the points themselves.
        bound: R, with ‖ψ(t)‖ ≤ R, or √k(t, t) ≤ R, for every t that could be drawn. The sample cannot tell it.
    """
    risk, R = _risk(confidence), _bound(bound)
    if (order := inputs.order(ord)) != 2 and kernel is not None:
        raise ModelError(f"ord is {order:g}, but a Hilbert space has one norm. Leave it at 2 with a kernel.")
    X = points(sample, "The rows of the sample")
    lengths = np.linalg.norm(X, order, axis=1) if kernel is None else np.sqrt(abs(diagonal(kernel, X)))
    remedy = f"That exceeds bound={R:g}, which must hold for the whole population."
    inputs.require(lengths <= R * (1 + NORM_ROUNDING), lengths, "The norm of the features", remedy)
    m = len(X)
    if order != 2:
        return float(min(2 * _rademacher(X, order) + 3 * _tail(m, risk, R), 2 * R))
    variance = min(_variance(X, lengths, kernel) + 2 * R * _tail(m, VARIANCE_RISK * risk, R), R**2)
    return min(deviation(m, 1 - (1 - VARIANCE_RISK) * risk, bound=R, variance=variance), 2 * R)


def _tail(m: int, risk: float, R: float) -> float:
    """McDiarmid's u with exp(−mu²/(2R²)) = risk, for a statistic that one draw moves by at most 2R/m."""
    return float(R * np.sqrt(-2 * np.log(risk) / m))


def _variance(X: Array, lengths: Array, kernel: Kernel | None) -> float:
    """The unbiased estimate of v, which one draw moves by at most 4R²/m."""
    m = len(X)
    if m < 2:
        return np.inf
    if kernel is None:
        return float(X.var(axis=0, ddof=1).sum())
    total = sum(float(gram(kernel, X[rows], X).sum()) for rows in row_blocks(m, m))
    trace = lengths @ lengths
    spread = trace - total / m
    if spread < -GRAM_ROUNDING * trace or total < -GRAM_ROUNDING * m * spread:
        raise ModelError("The kernel is indefinite on this sample. Use a positive semidefinite kernel.")
    return max(float(spread), 0) / (m - 1)


def _rademacher(X: Array, order: float) -> float:
    """An estimate of Rₘ from draws of the signs. They count as part of the sample, so the bound covers them."""
    draws = np.random.default_rng(0)
    means = [draws.choice([-1.0, 1.0], len(X)) @ X / len(X) for _ in range(SIGN_DRAWS)]
    return float(np.linalg.norm(means, order, axis=1).mean())


def _risk(confidence: float) -> float:
    if not 0 < (level := inputs.scalar(confidence, "The confidence")) < 1:
        raise ModelError(f"The confidence is {level:g}. Give a probability between 0 and 1, such as 0.95.")
    return 1 - level


def _bound(bound: float) -> float:
    if (R := inputs.scalar(bound, "The bound")) <= 0:
        raise ModelError(f"The bound is {R:g}. Give the largest norm that the features can have.")
    return R
