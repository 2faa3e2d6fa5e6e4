"""Priors and features that are cvxpy Parameters. They need no values until the problem is solved."""

from __future__ import annotations

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array, Data, Features
from divmin.language import inputs


@dataclass(frozen=True, eq=False)
class BoundedParameter(Data):
    """A Parameter whose entries must lie strictly between two ends, which is tested whenever they are read."""

    what: str = field(kw_only=True)
    ends: tuple[float, float] = field(default=(-np.inf, np.inf), kw_only=True)

    @property
    def value(self) -> Array:
        values = super().value
        lower, upper = self.ends
        remedy = f"As a Parameter it must lie inside ({lower:g}, {upper:g}). For other values, give an array."
        inputs.require(((lower < values) & (values < upper)).ravel(), values.ravel(), self.what, remedy)
        return values


def prior_parameter(q: cp.Expression, size: int, is_normalised: bool, ends: tuple[float, float]) -> Data:
    """The prior of a distribution is rescaled to sum to 1, as an array would be."""
    inputs.parameter(q, "q", size, "The prior")
    q = q if q.shape else cp.promote(q, (size,))
    return BoundedParameter("q", q / cp.sum(q) if is_normalised else q, what="The prior", ends=ends)


def features_parameter(features: cp.Expression, size: int) -> Features:
    """The map with rows ψᵢ, from a vector or from a matrix with a row for each point."""
    if features.variables() or features.ndim not in (1, 2) or features.shape[0] != size:
        raise ModelError(
            f"The features have shape {features.shape}, but they need a row for each of the {size:,} points, "
            "and must hold no cvxpy variable."
        )
    matrix = features if features.ndim == 2 else cp.reshape(features, (size, 1), order="C")
    return Features(BoundedParameter("ψ", matrix, what="A feature"))
