"""The Rényi and Sharma-Mittal divergences, as increasing functions of the alpha divergence."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Constant, Data

# Stands for the bound on D where ρ is above every value of T, or so large that its preimage overflows.
BEYOND_REACH = 1e300


@dataclass(frozen=True)
class Transform:
    """The increasing map T with which the objective is T(D), for the alpha divergence D that is minimised.

    T = c (exp((r − 1)R) − 1)/(r − 1) with R = log(1 + a(a − 1)D)/(a − 1), for the order a, the degree r and
    the factor c. At a = 1 and r = 1 it takes the limits. Where the logarithm has no value, it is NaN.
    """

    order: float
    degree: float
    name: str
    factor: float = 1.0

    def value(self, D: float) -> float:
        R, r = self._renyi(D), self.degree
        with np.errstate(all="ignore"):
            return float(self.factor * (R if r == 1 else np.expm1((r - 1) * R) / (r - 1)))

    def slope(self, D: float) -> float:
        """T′(D)."""
        with np.errstate(all="ignore"):
            return float(self.factor * self.order * np.exp((self.degree - self.order) * self._renyi(D)))

    def inverse(self, radius: Constant) -> Constant:
        """The bound on D that says T(D) ≤ ρ."""
        a, r = self.order, self.degree
        exp, log = (cp.exp, cp.log) if radius.is_parametric else (np.exp, np.log)
        rho = (radius.expression if radius.is_parametric else radius.value) / self.factor
        with np.errstate(all="ignore"):
            R = rho if r == 1 else log(1 + (r - 1) * rho) / (r - 1)
            D = R if a == 1 else (exp((a - 1) * R) - 1) / (a * (a - 1))
        if not radius.is_parametric and not np.isfinite(D):
            if radius.value < 0:
                raise ModelError(f"{self.name} is never as low as {radius.value:g}. Give a bound of 0 or more.")
            D = BEYOND_REACH
        return Data("δ", D, meaning="is the bound on the alpha divergence")

    def _renyi(self, D: float) -> float:
        if (a := self.order) == 1:
            return float(D)
        excess = a * (a - 1) * float(D)
        return math.log1p(excess) / (a - 1) if excess > -1 else math.nan
