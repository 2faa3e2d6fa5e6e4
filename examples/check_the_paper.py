"""Check two duals as Altun & Smola (2006) print them, and then as they should read.

Theorem 7 adds e⁻¹ to the dual of maximum entropy. Corollary 14 shifts the argument of h* the wrong way and
drops a constant. Its φ_q = ∇h(q) is indexed by the points, so it is read here as a shift of the scores.
"""

import cvxpy as cp
import numpy as np

import divmin as dm

t = np.arange(1.0, 7)
psi, b, eps = np.column_stack([t, t**2 / 6]), np.array([4.5, 3.8]), 0.05

p = dm.Distribution(t)
entropy = dm.Problem(dm.neg_entropy(p), [dm.norm(p.expect(psi) - b) <= eps])


def theorem_7(phi):
    return b @ phi - cp.log_sum_exp(psi @ phi) - eps * cp.norm(phi)


# The Bregman divergence of h(x) = ½‖x‖², for which h* = h and ∇h(q) = q.
x, q = dm.Vector(6), t / t.sum()
bregman = dm.Problem(dm.squared_euclidean(x, q), [dm.norm(psi.T @ x - b) <= eps])


def corollary_14_as_printed(phi):
    return b @ phi - cp.sum_squares(psi @ phi - q) / 2 - eps * cp.norm(phi)


def corollary_14(phi):
    return b @ phi - cp.sum_squares(psi @ phi + q) / 2 + q @ q / 2 - eps * cp.norm(phi)


checks = {
    "Theorem 7, as printed": entropy.check_dual(lambda phi: theorem_7(phi) + np.exp(-1)),
    "Theorem 7, corrected": entropy.check_dual(theorem_7),
    "Corollary 14, as printed": bregman.check_dual(corollary_14_as_printed),
    "Corollary 14, corrected": bregman.check_dual(corollary_14),
}
for title, check in checks.items():
    print(f"{title}\n{'─' * len(title)}\n{check}\n")
