"""Textbook duals, written by a hand that can be told to make one slip or to use another convention."""

from dataclasses import dataclass, field
from functools import cache

import cvxpy as cp
import numpy as np

import divmin as dm


@dataclass
class Hand:
    """Writes the dual correctly, but for the slip with number ``at``. ``slips`` lists the kinds on offer."""

    at: int = -1
    seed: int = 0
    scale: float = 1.0
    slips: list = field(default_factory=list)

    def slipped(self, kind):
        self.slips.append(kind)
        return len(self.slips) - 1 == self.at

    def pick(self, *options):
        return options[np.random.default_rng([self.seed, self.at]).integers(len(options))]

    def __call__(self, x, signed=True):
        """x, or a wrong multiple of it. A sign that only amounts to φ → −φ is not ``signed``."""
        if self.slipped("factor"):
            return self.pick(2, 0.5, 4, 0.25, 3, 1.3) * x
        return -x if signed and self.slipped("sign") else x

    def norm(self, x, order):
        if self.slipped("dual_norm"):
            order = self.pick(*(p for p in (1, 2, 3, np.inf) if p != order))
        return cp.norm(x, order)

    def either(self, right, wrong):
        return wrong if self.slipped("conjugate") else right

    def matrix(self, A):
        return A.T if self.slipped("transpose") else A

    def dual(self, objective, constraints, multiplier):
        kept = [each for each in constraints if not self.slipped("missing_constraint")]
        if self.slipped("constant"):
            objective = objective + self.pick(np.exp(-1), -1, 0.01, -0.5)
        if multiplier is not None and self.slipped("extra_constraint"):
            kept.append(self.pick(multiplier[0] == multiplier[1], multiplier[0] <= multiplier[1]))
        return objective, kept

    def variable(self, size, name="u", **attributes):
        u = cp.Variable(size, name=name, **attributes)
        return u if self.scale == 1 else self.scale * u


@cache
def instance(seed):
    rng = np.random.default_rng(seed)
    F, q = rng.standard_normal((8, 3)), rng.dirichlet(np.full(8, 10))
    p = q * np.exp(0.4 * F.sum(axis=1))
    labels = np.where(F[:, 0] + rng.standard_normal(8) > 0, 1.0, -1)
    labels[:2] = 1, -1
    return F, q, p @ F / p.sum(), rng.standard_normal(8), labels


def _declared(seed, objective, constraint, unknown=dm.Distribution):
    F, q, b, _, _ = instance(seed)
    p = unknown(8)
    return dm.Problem(objective(p, q), [constraint(F.T @ p - b)]), F, q, b


def kl_in_a_ball(seed):
    problem, F, q, b = _declared(seed, dm.kl, lambda r: dm.norm(r, "inf") <= 0.05)

    def dual(h, phi):
        partition = h.either(cp.log_sum_exp(h(F @ phi) + np.log(q)), q @ cp.exp(F @ phi - 1))
        return h.dual(h(b @ phi) - h(partition) - h(0.05 * h.norm(phi, 1)), [], phi)

    return problem, dual


def kl_above_a_target(seed):
    problem, F, q, b = _declared(seed, dm.kl, lambda r: r >= 0)

    def dual(h, phi):
        partition = h.either(cp.log_sum_exp(F @ phi + np.log(q)), cp.log_sum_exp(F @ phi))
        return h.dual(h(b @ phi) - h(partition), [phi <= 0 if h.slipped("sign") else phi >= 0], phi)

    return problem, dual


def empirical_likelihood(seed):
    problem, F, q, b = _declared(seed, dm.reverse_kl, lambda r: dm.norm(r, 3) <= 0.05)

    def dual(h, phi):
        normaliser = cp.Variable(name="normaliser")
        s = h(F @ phi) - normaliser
        conjugate = h.either(-cp.log(1 - s), cp.exp(s) - 1)
        return h.dual(h(b @ phi) - normaliser - q @ conjugate - h(0.05 * h.norm(phi, 1.5)), [], phi)

    return problem, dual


def pearson_with_free_mass(seed):
    problem, F, q, b = _declared(seed, dm.pearson, lambda r: dm.norm(r, 1) <= 0.05, dm.Measure)

    def dual(h, phi):
        z = 1 + h(F @ phi / 2)
        return h.dual(
            h(b @ phi) - q @ (cp.square(h.either(cp.pos(z), z)) - 1) - 0.05 * h.norm(phi, np.inf), [], phi
        )

    return problem, dual


def total_variation(seed):
    problem, F, q, b = _declared(seed, dm.total_variation, lambda r: dm.norm(r) <= 0.05, dm.Measure)

    def dual(h, phi):
        conjugate = h.either(cp.maximum(F @ phi, -0.5), cp.abs(F @ phi))
        return h.dual(b @ phi - h(q @ conjugate) - 0.05 * h.norm(phi, 2), [F @ phi <= h(0.5, False)], phi)

    return problem, dual


def _fitted(seed, objective, constraints=lambda x, r: []):
    A, _, _, y, _ = instance(seed)
    x = cp.Variable(3)
    return cp.Problem(cp.Minimize(objective(x, A @ x - y)), constraints(x, A @ x - y)), A, y


def lasso(seed):
    problem, A, y = _fitted(seed, lambda x, r: cp.sum_squares(r) / 2 + 0.7 * cp.norm1(x))

    def dual(h):
        u = h.variable(8)
        return h.dual(h(y @ u, False) - h(cp.sum_squares(u) / 2), [h.norm(A.T @ u, np.inf) <= h(0.7, False)], u)

    return problem, dual


def ridge(seed):
    problem, A, y = _fitted(seed, lambda x, r: cp.sum_squares(r) + 3 * cp.sum_squares(x))

    def dual(h):
        u = h.variable(8)
        penalty = h.either(cp.sum_squares(A.T @ u), cp.norm(A.T @ u))
        return h.dual(y @ u - h(cp.sum_squares(u) / 4) - h(penalty / 12), [], u)

    return problem, dual


def chebyshev(seed):
    problem, A, y = _fitted(seed, lambda x, r: cp.norm_inf(r))

    def dual(h):
        u = h.variable(8)
        return h.dual(y @ u, [A.T @ u == 0, h.norm(u, 1) <= h(1, False)], u)

    return problem, dual


def huber(seed):
    problem, A, y = _fitted(seed, lambda x, r: cp.sum(cp.huber(r, 0.4)))

    def dual(h):
        u = h.variable(8)
        return h.dual(y @ u - h(cp.sum_squares(u) / 4), [A.T @ u == 0, cp.abs(u) <= h(0.8, False)], u)

    return problem, dual


def nonnegative_least_squares(seed):
    problem, A, y = _fitted(seed, lambda x, r: cp.sum_squares(r) / 2, lambda x, r: [x >= 0])

    def dual(h):
        u = h.variable(8)
        return h.dual(h(y @ u) - h(cp.sum_squares(u) / 2), [A.T @ u <= 0], u)

    return problem, dual


def linear_program(seed):
    A, q, _, y, _ = instance(seed)
    x, b, c = cp.Variable(8), A.T @ q, 1 + abs(y)

    def dual(h):
        u = h.variable(3)
        return h.dual(h(b @ u), [A @ u <= h(c, False)], u)

    return cp.Problem(cp.Minimize(c @ x), [A.T @ x == b, x >= 0]), dual


def svm(seed):
    X, _, _, _, y = instance(seed)
    w, w0 = cp.Variable(3), cp.Variable()
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + 1.5 * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + w0))))
    )

    def dual(h):
        a = h.variable(8, "alpha")
        objective = h(cp.sum(a)) - h(cp.sum_squares(X.T @ cp.multiply(y, a)) / 2)
        return h.dual(objective, [a >= 0, a <= h(1.5, False), y @ a == 0], a)

    return problem, dual


def logistic_regression(seed):
    X, _, _, _, y = instance(seed)
    w = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.logistic(-cp.multiply(y, X @ w))) + cp.sum_squares(w)))

    def dual(h):
        a = h.variable(8, "alpha")
        entropy = h.either(cp.entr(a) + cp.entr(1 - a), cp.entr(a))
        return h.dual(h(cp.sum(entropy)) - h(cp.sum_squares(X.T @ cp.multiply(y, a)) / 4), [], a)

    return problem, dual


def matrix_denoising(seed):
    M, X = instance(seed)[0][:3, :2], cp.Variable((3, 2))

    def dual(h):
        U = h.variable((3, 2), "U")
        norm = cp.normNuc(U) if h.slipped("dual_norm") else cp.sigma_max(U)
        return h.dual(cp.trace(M.T @ U) - h(cp.sum_squares(U) / 2), [norm <= h(0.4, False)], U[0])

    return cp.Problem(cp.Minimize(cp.sum_squares(X - M) / 2 + 0.4 * cp.normNuc(X))), dual


def covariance_selection(seed):
    F, X = instance(seed)[0], cp.Variable((3, 3), symmetric=True)
    S = F.T @ F / 8

    def dual(h):
        W = h.variable((3, 3), "W", symmetric=True)
        return h.dual(h(cp.log_det(W), False) + 3, [cp.abs(W - S) <= h(0.2, False)], None)

    return cp.Problem(cp.Minimize(cp.trace(S @ X) - cp.log_det(X) + 0.2 * cp.sum(cp.abs(X)))), dual


def production_plan(seed):
    """A maximisation. Its dual is returned negated, as all here are maximised until they are rearranged."""
    F, q, _, y, _ = instance(seed)
    A, b, c, x = abs(F[:3]) + 0.2, 1 + 8 * q[:3], 1 + abs(y[:3]), cp.Variable(3)

    def dual(h):
        u = h.variable(3)
        return h.dual(-h(b @ u), [h.matrix(A.T) @ u >= h(c, False), u >= 0], u)

    return cp.Problem(cp.Maximize(c @ x), [A @ x <= b, x >= 0]), dual


def kl_ball_as_printed(seed):
    """A maximisation, with a dual that is convex but not DCP."""
    _, q, _, loss, _ = instance(seed)
    p = cp.Variable(8)

    def dual(h):
        lam, eta = cp.Variable(name="lam", pos=True), h.variable((), "eta")
        scores = (loss - eta) / lam
        conjugate = lam * (q @ cp.exp(h.either(scores - 1, scores)))
        return h.dual(-eta - h(0.2 * lam) - h(conjugate, False), [], None)

    return cp.Problem(cp.Maximize(loss @ p), [cp.sum(cp.rel_entr(p, q)) <= 0.2, cp.sum(p) == 1]), dual


def geometric_program_as_printed(seed):
    F, _, _, y, _ = instance(seed)
    A, x = (F - F[:5].mean(axis=0))[:5, :2], cp.Variable(2)

    def dual(h):
        u = h.variable(5)
        return h.dual(h(y[:5] @ u) - h(u @ cp.log(u), False), [cp.sum(u) == 1, A.T @ u == 0], None)

    return cp.Problem(cp.Minimize(cp.log_sum_exp(A @ x + y[:5]))), dual


DECLARED = kl_in_a_ball, kl_above_a_target, empirical_likelihood, pearson_with_free_mass, total_variation
WRITTEN = lasso, ridge, chebyshev, huber, nonnegative_least_squares, linear_program, svm, logistic_regression
MATRICES = matrix_denoising, covariance_selection
MAXIMISED = production_plan, kl_ball_as_printed
NOT_DCP = kl_ball_as_printed, geometric_program_as_printed
CASES = tuple(dict.fromkeys(DECLARED + WRITTEN + MATRICES + MAXIMISED + NOT_DCP))


def checked(case, hand, rearranged=lambda objective, constraints: (cp.Maximize(objective), constraints)):
    problem, dual = case(hand.seed)
    if case not in DECLARED:
        objective, constraints = rearranged(*dual(hand))
        return dm.check_dual(problem, cp.Problem(-objective if case in MAXIMISED else objective, constraints))
    return problem.check_dual(lambda phi: rearranged(*dual(hand, phi if hand.scale == 1 else hand.scale * phi)))


def slips(case):
    """The kind of each slip that can be made in this dual."""
    hand = Hand()
    case(0)[1](hand, *[cp.Variable(3)] * (case in DECLARED))
    return hand.slips
