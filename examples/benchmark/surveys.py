"""The problem that most rows solve: reweight n points with 20 correlated log-normal features."""

from typing import NamedTuple

import numpy as np
from measuring import verified
from scipy.special import logsumexp, rel_entr

import divmin as dm


class Survey(NamedTuple):
    """min KL(p ‖ uniform) with ‖Fᵀp − b‖ ≤ ε, or with Fᵀp = b if there is no order."""

    F: np.ndarray
    b: np.ndarray
    order: float | None = None
    eps: float = 0.0

    @staticmethod
    def drawn(n: int, order: float | None = None) -> "Survey":
        """The targets are the means under a tilted distribution. ε is a fifth of the way to the sample's."""
        rng = np.random.default_rng(0)
        direction = rng.standard_normal(20)
        F = rng.standard_normal((n, 20))
        tilted = np.exp(F @ direction / (2 * np.linalg.norm(direction)))
        F += 0.7 * F[:, :1].copy()
        b = tilted @ np.exp(F, out=F) / tilted.sum()
        return Survey(F, b, order, 0.2 * np.linalg.norm(F.mean(axis=0) - b, order) if order else 0.0)

    def declared(self, divergence=dm.kl):
        p = dm.Distribution(len(self.F))
        moment = p.expect(self.F)
        constraint = dm.norm(moment - self.b, self.order) <= self.eps if self.order else moment == self.b
        return dm.Problem(divergence(p), [constraint]), p, constraint

    def solved(self, divergence=dm.kl):
        """Declare, solve, verify, and read p and φ."""
        problem, p, constraint = self.declared(divergence)
        result = verified(problem.solve())
        return result[p], result[constraint]

    def error(self, p: np.ndarray, phi: np.ndarray) -> float:
        """The largest of the constraints' violations and the distance of KL from the dual's value at φ."""
        n, dual_order = len(p), {None: 2, 2: 2, np.inf: 1}[self.order]
        bound = self.b @ phi - logsumexp(self.F @ phi, b=1 / n) - self.eps * np.linalg.norm(phi, dual_order)
        outside = np.linalg.norm(p @ self.F - self.b, self.order or np.inf) - self.eps
        return max(outside, abs(p.sum() - 1), abs(rel_entr(np.maximum(p, 0), 1 / n).sum() - bound))


def size(n: int) -> str:
    return f"n = {n:,}"
