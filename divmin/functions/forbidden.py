"""A separable function in which some entries are no unknowns at all, but 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from divmin.expressions import ONE, Array, Data, Formula, Indices
from divmin.functions.base import Reason
from divmin.functions.boxes import ORIGIN, Box
from divmin.functions.piecewise import Piecewise
from divmin.functions.separable import Gibbs, Separable

MEANING = "is 1 for a pair that may carry mass, and 0 for the others"


@dataclass(frozen=True, eq=False)
class Allowed(Piecewise):
    """``first`` on the entries that are kept, and xᵢ = 0 on the others.

    A bound would say the same, but no qualification holds if a bound keeps an entry on a steep edge.
    """

    @property
    def gibbs(self) -> Gibbs | None:
        inner = self._printed[0].gibbs
        return inner and inner._replace(prior=self._mask * inner.prior if inner.prior else self._mask)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        slope = self._printed[0].slope_entry(x, at) if self.second.is_zero else None
        return None if slope is None else self._mask.at(at) * slope

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = "Where {zero} the entry is 0, and adds nothing to the conjugate. The others are summed as usual:"
        return Reason(text, {"zero": self._places(x.indices())[1]}, self._printed[:1])

    @cached_property
    def _mask(self) -> Data:
        return Data("E", 1.0 * self.in_first, meaning=MEANING)

    def _prior_at(self, at: Indices) -> Formula:
        return self._mask.at(at)


def without(f: Separable, forbidden: Array) -> tuple[Separable, float] | None:
    """f with the forbidden entries at 0, as a function of the others and a constant.

    It is None if f is infinite there, or if it has two pieces already that would both be needed.
    """
    constant = float(f.take(forbidden)(np.zeros(np.count_nonzero(forbidden))))
    kept = ~forbidden
    if isinstance(f, Piecewise):
        if not (isinstance(f.second, Box) and f.second.is_point):
            return None
        first, kept = f.first.take(kept[f.in_first]), kept & f.in_first
    else:
        first = f.take(kept)
    if not (np.isfinite(constant) and kept.any()):
        return None
    return Allowed(kept, first, ORIGIN, ONE), constant
