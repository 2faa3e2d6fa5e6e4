"""An expression for each of cvxpy's public atoms, and three problems in which each has a part."""

import cvxpy as cp
import numpy as np
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize

_rng = np.random.default_rng(0)
A, C = _rng.standard_normal((2, 3, 3))
P = A @ A.T + np.eye(3)
STACK = _rng.standard_normal((2, 3, 3))
w = np.array([0.5, 2.0, 1.0])


def _ball(y):
    z = cp.Variable(3)
    return cp.suppfunc(z, [cp.norm(z - 0.1) <= 1, z[0] <= 0.3])(y)


def _exponential_set(y):
    z, other = cp.Variable(3), cp.Variable(3, bounds=[-2, np.inf])
    return cp.suppfunc(z, [cp.sum(cp.exp(z)) <= 4, z >= other, cp.sum_squares(z) <= 5])(y)


def _spectrahedron(Y):
    Z = cp.Variable((3, 3))
    return cp.suppfunc(Z, [Z >> 0, Z == Z.T, cp.trace(Z) == 1])(Y)


def _envelope(x):
    """Huber's function as an infimal convolution."""
    z, t = cp.Variable(3), cp.Variable(3, nonneg=True)
    inner = cp.Problem(cp.Minimize(cp.sum_squares(x - z) + 0.8 * cp.sum(t)), [cp.abs(z) <= t])
    return partial_optimize(inner, [z, t], solver=cp.CLARABEL)


def _perspective(f):
    def atom(x, X):
        s = cp.Variable(nonneg=True, name="s")
        return cp.perspective(f(x, X), s)

    return atom


def _parameter(value, **attributes):
    return cp.Parameter(np.shape(value), value=value, **attributes)


# Each takes a vector x of 3 entries and a symmetric matrix X of order 3. The key begins with the public name.
AFFINE = {
    "block": lambda x, X: cp.block([[X, X]]),
    "bmat": lambda x, X: cp.bmat([[X, X], [X, A]]),
    "broadcast_to": lambda x, X: cp.broadcast_to(x, (2, 3)),
    "concatenate": lambda x, X: cp.concatenate([x, x]),
    "conj": lambda x, X: cp.conj(x),
    "conv": lambda x, X: cp.conv(w, x),
    "convolve": lambda x, X: cp.convolve(w, x),
    "cumsum": lambda x, X: cp.cumsum(x),
    "deep_flatten": lambda x, X: cp.deep_flatten([x, [X]]),
    "diag": lambda x, X: cp.diag(x),
    "diff": lambda x, X: cp.diff(x),
    "einsum": lambda x, X: cp.einsum("ijk,k->ij", STACK, x),
    "hermitian_wrap": lambda x, X: cp.hermitian_wrap(X),
    "hstack": lambda x, X: cp.hstack([x, x]),
    "imag": lambda x, X: cp.imag(x) + x,
    "kron": lambda x, X: cp.kron(A, X),
    "matmul": lambda x, X: cp.matmul(STACK, X),
    "mean": lambda x, X: cp.mean(X, axis=0),
    "moveaxis": lambda x, X: cp.moveaxis(STACK @ X, [0], [2]),
    "multiply": lambda x, X: cp.multiply(w, x),
    "outer": lambda x, X: cp.outer(w, x),
    "partial_trace": lambda x, X: cp.partial_trace(cp.kron(A, X), (3, 3)),
    "partial_transpose": lambda x, X: cp.partial_transpose(cp.kron(A, X), (3, 3)),
    "permute_dims": lambda x, X: cp.permute_dims(STACK @ X, [1, 2, 0]),
    "promote": lambda x, X: cp.promote(x[0], (2,)),
    "psd_wrap": lambda x, X: cp.psd_wrap(X),
    "real": lambda x, X: cp.real(x),
    "reshape": lambda x, X: cp.reshape(X, 9, order="F"),
    "scalar_product": lambda x, X: cp.scalar_product(A, X),
    "skew_symmetric_wrap": lambda x, X: cp.skew_symmetric_wrap(A @ X - X @ A.T),
    "squeeze": lambda x, X: cp.squeeze(X[:1]),
    "stack": lambda x, X: cp.stack([x, 2 * x]),
    "sum": lambda x, X: cp.sum(X, axis=1),
    "swapaxes": lambda x, X: cp.swapaxes(STACK @ X, 0, 1),
    "symmetric_wrap": lambda x, X: cp.symmetric_wrap(X),
    "trace": lambda x, X: cp.trace(A @ X),
    "transpose": lambda x, X: cp.transpose(A @ X),
    "upper_tri": lambda x, X: cp.upper_tri(X),
    "vdot": lambda x, X: cp.vdot(w, x),
    "vec": lambda x, X: cp.vec(X, order="C"),
    "vec_to_upper_tri": lambda x, X: cp.vec_to_upper_tri(x),
    "vstack": lambda x, X: cp.vstack([x, w]),
    "matmul, a stack of Parameters": lambda x, X: _parameter(STACK) @ X,
    "matmul, by a stack of Parameters": lambda x, X: x @ _parameter(STACK),
    "matmul, a stack by a Parameter": lambda x, X: (STACK + cp.broadcast_to(X, (2, 3, 3))) @ _parameter(w),
    "einsum, with a Parameter": lambda x, X: cp.einsum("ijk,kl->il", _parameter(STACK), X),
}
ELEMENTARY = {
    "abs": lambda x, X: cp.abs(x),
    "cvar": lambda x, X: cp.cvar(x, 0.5),
    "entr": lambda x, X: cp.entr(x),
    "exp": lambda x, X: cp.exp(x),
    "geo_mean": lambda x, X: cp.geo_mean(x),
    "huber": lambda x, X: cp.huber(x, 0.4),
    "inv_pos": lambda x, X: cp.inv_pos(x),
    "inv_prod": lambda x, X: cp.inv_prod(x),
    "kl_div": lambda x, X: cp.kl_div(x, w),
    "lambda_max": lambda x, X: cp.lambda_max(X),
    "lambda_min": lambda x, X: cp.lambda_min(X),
    "log": lambda x, X: cp.log(x),
    "log1p": lambda x, X: cp.log1p(x),
    "log_det": lambda x, X: cp.log_det(X),
    "log_normcdf": lambda x, X: cp.log_normcdf(x),
    "log_sum_exp": lambda x, X: cp.log_sum_exp(x),
    "loggamma": lambda x, X: cp.loggamma(x),
    "logistic": lambda x, X: cp.logistic(x),
    "max": lambda x, X: cp.max(x),
    "maximum": lambda x, X: cp.maximum(x, 1),
    "min": lambda x, X: cp.min(x),
    "minimum": lambda x, X: cp.minimum(x, w),
    "mixed_norm": lambda x, X: cp.mixed_norm(X, 2, 1),
    "neg": lambda x, X: cp.neg(x - 1),
    "norm": lambda x, X: cp.norm(X, 1),
    "norm1": lambda x, X: cp.norm1(x),
    "norm2": lambda x, X: cp.norm2(x),
    "normNuc": lambda x, X: cp.normNuc(X),
    "norm_inf": lambda x, X: cp.norm_inf(x),
    "pnorm": lambda x, X: cp.pnorm(x, 3),
    "pos": lambda x, X: cp.pos(x - 1),
    "power": lambda x, X: cp.power(x, 3),
    "ptp": lambda x, X: cp.ptp(x),
    "quad_form": lambda x, X: cp.quad_form(x, P),
    "quad_over_lin": lambda x, X: cp.quad_over_lin(x[:2], x[2]),
    "rel_entr": lambda x, X: cp.rel_entr(x, x[::-1] + 1),
    "scalene": lambda x, X: cp.scalene(x - 1, 0.2, 0.5),
    "sigma_max": lambda x, X: cp.sigma_max(X),
    "sqrt": lambda x, X: cp.sqrt(x),
    "square": lambda x, X: cp.square(x),
    "std": lambda x, X: cp.std(x),
    "sum_largest": lambda x, X: cp.sum_largest(x, 2),
    "sum_smallest": lambda x, X: cp.sum_smallest(x, 2),
    "sum_squares": lambda x, X: cp.sum_squares(x),
    "tv": lambda x, X: cp.tv(X),
    "var": lambda x, X: cp.var(x),
}
ADVANCED = {
    "cummax": lambda x, X: cp.cummax(x),
    "cummax, along rows": lambda x, X: cp.cummax(cp.abs(A @ X), axis=1),
    "dotsort": lambda x, X: cp.dotsort(x, [0.3, -0.2, 0.1]),
    "dotsort, of fewer weights": lambda x, X: cp.dotsort(cp.square(X), [1, 1, 2]),
    "dotsort, of a Parameter": lambda x, X: cp.dotsort(x, _parameter([0.3, -0.2])),
    "harmonic_mean": lambda x, X: cp.harmonic_mean(x),
    "indicator": lambda x, X: indicator([cp.norm(x) <= 1, x[0] == x[1]]) + cp.sum(x),
    "lambda_max, of a stack": lambda x, X: cp.lambda_max(cp.stack([X, P - X])),
    "lambda_sum_largest": lambda x, X: cp.lambda_sum_largest(X, 2),
    "lambda_sum_largest, of a fraction": lambda x, X: cp.lambda_sum_largest(P + cp.diag(x), 1.5),
    "lambda_sum_smallest": lambda x, X: cp.lambda_sum_smallest(X, 2),
    "matrix_frac": lambda x, X: cp.matrix_frac(x, X),
    "matrix_frac, of a matrix": lambda x, X: cp.matrix_frac(A[:, :2] + cp.outer(x, [1, 2]), X),
    "matrix_frac, of a constant": lambda x, X: cp.matrix_frac(w, A @ cp.diag(x) @ A.T),
    "matrix_frac, by a constant": lambda x, X: cp.matrix_frac(x, cp.Constant(P, name="P")),
    "matrix_frac, by a Parameter": lambda x, X: cp.matrix_frac(X, _parameter(P, PSD=True)),
    "maximum, with infinite entries": lambda x, X: cp.maximum(x, [-np.inf, 1, 0]),
    "minimum, with infinite entries": lambda x, X: cp.minimum(cp.log(x), [np.inf, 0, 1], np.inf),
    "partial_optimize": lambda x, X: _envelope(x),
    "perspective": _perspective(lambda x, X: cp.sum_squares(x - 1) + 1),
    "perspective, concave": _perspective(lambda x, X: cp.sum(cp.log(x)) + cp.sqrt(x[0] + 1)),
    "perspective, of log_sum_exp": _perspective(lambda x, X: cp.log_sum_exp(A @ x + w)),
    "pnorm, below 1": lambda x, X: cp.pnorm(x, 0.3),
    "pnorm, below 0": lambda x, X: cp.pnorm(cp.sqrt(x), -2.5, approx=False),
    "suppfunc": lambda x, X: _ball(x),
    "suppfunc, with other variables": lambda x, X: _exponential_set(x - 1),
    "suppfunc, of a matrix": lambda x, X: _spectrahedron(A @ X),
    "tr_inv": lambda x, X: cp.tr_inv(X),
    "tr_inv, of a design": lambda x, X: cp.tr_inv(P @ cp.diag(x) @ P),
    "von_neumann_entr": lambda x, X: cp.von_neumann_entr(X),
    "von_neumann_entr, of a mixture": lambda x, X: cp.von_neumann_entr(cp.diag(x) + P / 9),
    "xexp": lambda x, X: cp.xexp(cp.pos(x - 0.5)),
    "huber, with a scale": lambda x, X: cp.huber(x[:2] - [3, 0.5], 0.7, t=x[2]),
    "huber, with a concave scale": lambda x, X: cp.huber(X, 1.2, t=cp.sqrt(x[0])),
    "huber, with a constant scale": lambda x, X: cp.huber(x, 0.3, t=2),
}
EXPRESSIONS = AFFINE | ELEMENTARY | ADVANCED
# cvxpy cannot compile these in a real objective, so their values come from equal expressions.
STAND_INS = {
    "real": lambda x, X: x,
    "imag": lambda x, X: x,
    "partial_optimize": lambda x, X: cp.sum(cp.huber(x, 0.4)),
}


def variables():
    """cvxpy cannot compile a nested support function or indicator unless its variables have values."""
    return cp.Variable(3, name="x", value=np.ones(3)), cp.Variable((3, 3), symmetric=True, name="X", value=P)


def optimum(problem):
    """The solver's value. cvxpy's ``value`` evaluates the atoms again, and some of them wrongly."""
    problem.solve(cp.CLARABEL)
    return problem.solution.opt_val


def _distance_and_cost(expression):
    value = expression(*variables())
    weights = np.linspace(0.5, 1.5, value.size).reshape(value.shape)
    cost = cp.sum(cp.multiply(weights, value)) if value.shape else value
    targets = {(): 0.8, (3,): np.array([1.5, 0.6, 1.1]), (3, 3): P / 2}
    distance = sum(cp.sum_squares(z - targets[z.shape]) for z in value.variables() if z.name() in "xXs")
    return distance, cost if cost.is_convex() else -cost


def problem_and_optimum(name, role="objective"):
    """The point nearest to a target, where a convex function of the atom is paid for or bounded."""
    pairs = [_distance_and_cost(table[name]) for table in (EXPRESSIONS, EXPRESSIONS | STAND_INS)]
    if role == "objective":
        problems = [cp.Problem(cp.Minimize(d + c / 2)) for d, c in pairs]
    elif role == "nested":
        problems = [cp.Problem(cp.Minimize(d + cp.norm(cp.hstack([cp.pos(c + 4), 1])))) for d, c in pairs]
    else:
        # The bound binds, since it is the cost where that is paid for.
        distance, cost = pairs[1]
        best = optimum(cp.Problem(cp.Minimize(distance + cost / 2)))
        bound = round(2 * (best - distance.value), 3) + 0.01
        problems = [cp.Problem(cp.Minimize(d), [c <= bound]) for d, c in pairs]
    return problems[0], optimum(problems[1])
