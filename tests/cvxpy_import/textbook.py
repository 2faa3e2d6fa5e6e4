"""Convex problems from the textbooks, written in cvxpy as people write them."""

import cvxpy as cp
import numpy as np

rng = np.random.default_rng(0)
M, N = 8, 4
A, WIDE = rng.standard_normal((M, N)), rng.standard_normal((N, M))
b, c = rng.standard_normal(M), rng.standard_normal(N)
LABELS = np.array([1, -1, 1, 1, -1, -1, 1, -1.0])
PRIOR, INSIDE = rng.dirichlet(np.full(M, 5)), rng.dirichlet(np.full(M, 5))
COSTS, RETURNS = rng.uniform(1, 2, M), rng.uniform(0.05, 0.3, N)
S = A.T @ A / M
IMAGE = rng.standard_normal((4, 5))
PENCIL = [B + B.T for B in rng.standard_normal((3, N, N))]

PROBLEMS = {}


def problem(write):
    """Register a function that returns an objective and then the constraints."""

    def make():
        objective, *constraints = write()
        return cp.Problem(objective, constraints)

    PROBLEMS[write.__name__] = make


@problem
def lasso():
    x = cp.Variable(N)
    return [cp.Minimize(0.5 * cp.sum_squares(A @ x - b) + 0.7 * cp.norm1(x))]


@problem
def ridge():
    x, weight = cp.Variable(N), cp.Parameter(nonneg=True, value=0.3, name="λ")
    return [cp.Minimize(cp.norm(A @ x - b) ** 2 + weight * cp.sum(cp.square(x)))]


@problem
def svm():
    w, bias = cp.Variable(N, name="w"), cp.Variable(name="b")
    return [cp.Minimize(cp.sum_squares(w) / 2 + 2 * cp.sum(cp.pos(1 - cp.multiply(LABELS, A @ w + bias))))]


@problem
def svm_with_slacks():
    w, bias, slack = cp.Variable(N, name="w"), cp.Variable(name="b"), cp.Variable(M, name="ξ")
    margins = cp.multiply(LABELS, A @ w + bias)
    return cp.Minimize(cp.sum_squares(w) / 2 + 2 * cp.sum(slack)), margins >= 1 - slack, slack >= 0


@problem
def logistic_regression():
    w = cp.Variable(N, name="w")
    return [cp.Minimize(cp.sum(cp.logistic(-cp.multiply(LABELS, A @ w))) + 0.5 * cp.sum_squares(w))]


@problem
def sparse_logistic_regression():
    w = cp.Variable(N, name="w")
    likelihood = cp.sum(cp.multiply(LABELS > 0, A @ w) - cp.logistic(A @ w))
    return [cp.Maximize(likelihood / M - 0.05 * cp.norm(w, 1))]


@problem
def standard_lp():
    x = cp.Variable(M)
    return cp.Minimize(COSTS @ x), WIDE @ x == WIDE @ INSIDE, x >= 0


@problem
def production_lp():
    x = cp.Variable(N, nonneg=True)
    return cp.Maximize(RETURNS @ x), abs(A) @ x <= COSTS


@problem
def chebyshev_fitting():
    x = cp.Variable(N)
    return [cp.Minimize(cp.norm(A @ x - b, "inf"))]


@problem
def basis_pursuit():
    x = cp.Variable(M)
    return cp.Minimize(cp.norm1(x)), WIDE @ x == c


@problem
def huber_regression():
    x = cp.Variable(N)
    return [cp.Minimize(cp.sum(cp.huber(A @ x - b, 0.3)))]


@problem
def nonnegative_least_squares():
    x = cp.Variable(N)
    return cp.Minimize(cp.sum_squares(A @ x - b)), x >= 0


@problem
def tv_denoising():
    x = cp.Variable(M)
    return [cp.Minimize(0.5 * cp.sum_squares(x - b) + 0.4 * cp.tv(x))]


@problem
def image_denoising():
    X = cp.Variable(IMAGE.shape)
    return [cp.Minimize(0.5 * cp.sum_squares(X - IMAGE) + 0.4 * cp.tv(X))]


@problem
def elastic_net():
    x = cp.Variable(N)
    weights = [cp.Parameter(nonneg=True, value=0.4, name=name) for name in "λμ"]
    return [
        cp.Minimize(cp.sum_squares(A @ x - b) / 2 + weights[0] * cp.norm1(x) + weights[1] * cp.sum_squares(x))
    ]


@problem
def squared_hinge():
    w = cp.Variable(N, name="w")
    return [cp.Minimize(cp.sum_squares(w) / 2 + cp.sum_squares(cp.pos(1 - cp.multiply(LABELS, A @ w))))]


ONE_DUAL_VARIABLE = tuple(PROBLEMS)


@problem
def basis_pursuit_denoising():
    x = cp.Variable(M)
    return cp.Minimize(cp.norm1(x)), cp.norm(WIDE @ x - c) <= 0.2


@problem
def group_lasso():
    X = cp.Variable((N, 2))
    return [cp.Minimize(cp.sum_squares(A @ X - np.c_[b, LABELS]) + 2 * cp.mixed_norm(X, 2, 1))]


@problem
def quadratic_program():
    x = cp.Variable(N)
    return cp.Minimize(0.5 * cp.quad_form(x, S) + c @ x), A @ x <= 0.3


@problem
def markowitz():
    w = cp.Variable(N, name="w")
    return cp.Maximize(RETURNS @ w), cp.quad_form(w, S) <= 0.25, cp.sum(w) == 1, w >= 0


@problem
def bounded_least_squares():
    x = cp.Variable(N, bounds=[-0.1, 0.2])
    return [cp.Minimize(cp.norm(A @ x - b, 3))]


@problem
def robust_lp():
    x = cp.Variable(N)
    return cp.Minimize(c @ x), cp.SOC(1 - A[0] @ x, 2 * x), cp.norm(x - 0.1) + A[1] @ x <= 1


@problem
def maximum_entropy():
    p = cp.Variable(M, name="p")
    return cp.Maximize(cp.sum(cp.entr(p))), WIDE @ p == WIDE @ INSIDE, cp.sum(p) == 1, p >= 0


@problem
def minimum_discrimination():
    p = cp.Variable(M, name="p")
    return cp.Minimize(cp.sum(cp.kl_div(p, PRIOR))), cp.abs(WIDE @ p - WIDE @ INSIDE) <= 0.01


@problem
def worst_case_expectation():
    p = cp.Variable(M, name="p")
    return cp.Maximize(b @ p), cp.sum(cp.rel_entr(p, PRIOR)) <= 0.1, cp.sum(p) == 1


@problem
def closest_distributions():
    p, q = cp.Variable(M, name="p"), cp.Variable(M, name="q")
    return cp.Minimize(cp.sum(cp.rel_entr(p, q))), cp.sum(p) == 1, cp.sum(q) == 1, b @ p >= 0.3, b @ q <= -0.3


@problem
def water_filling():
    x = cp.Variable(M, nonneg=True)
    return cp.Maximize(cp.sum(cp.log(COSTS + x))), cp.sum(x) == 1


@problem
def analytic_centre():
    x = cp.Variable(N)
    return [cp.Minimize(-cp.sum(cp.log(np.r_[COSTS, COSTS[::-1]] - np.r_[A, -A] @ x)))]


@problem
def geometric_program():
    x = cp.Variable(N)
    return cp.Minimize(cp.log_sum_exp(A @ x + b)), cp.log_sum_exp(np.r_[A, -A] @ x) <= 3


@problem
def softmax_regression():
    W = cp.Variable((N, 3), name="W")
    scores = A @ W
    chosen = cp.sum(cp.multiply(np.eye(3)[np.arange(M) % 3], scores))
    return [cp.Minimize(cp.sum(cp.log_sum_exp(scores, axis=1)) - chosen + cp.sum_squares(W))]


@problem
def poisson_regression():
    x = cp.Variable(N)
    return [cp.Minimize(cp.sum(cp.exp(A @ x)) - COSTS @ (A @ x))]


@problem
def exponential_cone_program():
    x, t = cp.Variable(M), cp.Variable(M, name="t")
    return cp.Maximize(cp.sum(t)), cp.ExpCone(t, x, np.ones(M)), WIDE @ x == WIDE @ INSIDE


@problem
def matrix_game():
    x = cp.Variable(N, nonneg=True)
    return cp.Minimize(cp.max(A @ x)), cp.sum(x) == 1


@problem
def conditional_value_at_risk():
    x = cp.Variable(N)
    return cp.Minimize(cp.sum_largest(-A @ x, 3) / 3), cp.sum(x) == 1, x >= 0


@problem
def cobb_douglas():
    x = cp.Variable(N)
    return cp.Maximize(cp.geo_mean(x, [1, 2, 3, 4])), RETURNS @ x <= 1


@problem
def stratified_sampling():
    n = cp.Variable(M, name="n")
    return cp.Minimize(PRIOR @ cp.inv_pos(n)), cp.sum(cp.power(n, 1.5)) <= 10


@problem
def concave_utility():
    x = cp.Variable(M)
    return cp.Maximize(cp.sum(cp.sqrt(x))), COSTS @ x <= 1


@problem
def scaled_lasso():
    x, sigma = cp.Variable(N), cp.Variable(name="σ")
    return [cp.Minimize(cp.quad_over_lin(A @ x - b, sigma) + M * sigma + cp.norm1(x))]


@problem
def max_cut_relaxation():
    X = cp.Variable((N, N), PSD=True)
    return cp.Maximize(cp.trace(S @ X)), cp.diag(X) == 1


@problem
def nearest_correlation_matrix():
    X = cp.Variable((N, N), symmetric=True)
    return cp.Minimize(cp.norm(X - PENCIL[0], "fro")), X >> 0, cp.diag(X) == 1


@problem
def least_largest_eigenvalue():
    x = cp.Variable(2)
    return [cp.Minimize(cp.lambda_max(PENCIL[0] + x[0] * PENCIL[1] + x[1] * PENCIL[2]))]


@problem
def graphical_lasso():
    X = cp.Variable((N, N), PSD=True)
    return [cp.Maximize(cp.log_det(X) - cp.trace(S @ X) - 0.1 * cp.sum(cp.abs(X)))]


@problem
def d_optimal_design():
    w = cp.Variable(M, nonneg=True, name="w")
    return cp.Maximize(cp.log_det(A.T @ cp.diag(w) @ A)), cp.sum(w) == 1


@problem
def matrix_completion():
    X = cp.Variable(IMAGE.shape)
    seen = IMAGE > -0.3
    return cp.Minimize(cp.normNuc(X)), X[seen] == IMAGE[seen]


@problem
def spectral_norm_approximation():
    x = cp.Variable(2)
    return [cp.Minimize(cp.norm(S - x[0] * PENCIL[1] - x[1] * A[:N], 2))]


@problem
def optimal_transport():
    P = cp.Variable((M, M), name="P")
    cost = cp.sum(cp.multiply(np.subtract.outer(b, b) ** 2, P)) - 0.5 * cp.sum(cp.entr(P))
    return cp.Minimize(cost), cp.sum(P, axis=1) == PRIOR, cp.sum(P, axis=0) == INSIDE
