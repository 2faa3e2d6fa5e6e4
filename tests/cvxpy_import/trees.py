"""Random problems that follow the DCP rules, with every atom and constraint in them."""

import cvxpy as cp
import numpy as np


class Trees:
    """Grows expressions that are well inside their domains at the variables' present values."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        attributes = [{}, {}, {"nonneg": True}, {"bounds": [-1, 2]}]
        self.x = cp.Variable(3, value=self.rng.uniform(0.2, 1, 3), **self.pick(attributes))
        self.s = cp.Variable(value=self.rng.uniform(0.2, 1))
        attributes = [{}, {"symmetric": True}, {"PSD": True}]
        self.X = cp.Variable((2, 2), value=np.eye(2) + self.rng.uniform(-0.3, 0.3), **self.pick(attributes))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def constant(self, *shape, positive=False):
        value = self.rng.uniform(0.3, 1.5, shape) if positive else self.rng.uniform(-1, 1, shape)
        return cp.Parameter(shape, nonneg=positive, value=value) if self.rng.random() < 0.15 else value

    def affine(self):
        """A vector of three entries."""
        x, s, X, c = self.x, self.s, self.X, self.constant
        return self.pick([
            lambda: x,
            lambda: c(3, 3) @ x + c(3),
            lambda: x @ c(3, 3) - s,
            lambda: cp.multiply(c(3), x) + c(3) * s,
            lambda: cp.hstack([cp.diff(x), s]) + c(3),
            lambda: cp.cumsum(x)[::-1] / 2 - 1,
            lambda: cp.sum(c(3, 2) @ X, axis=1) + c(3),
            lambda: cp.vec(X @ c(2, 2), order="F")[1:] - x,
            lambda: cp.hstack([cp.diag(X), cp.trace(c(2, 2) @ X)]) + c(3),
        ])()  # fmt: skip

    def positive(self, x):
        return x + self.rng.uniform(0.5, 1.5) - np.minimum(x.value, 0)

    def table(self, make):
        return cp.vstack([make(), make()])

    def definite(self):
        B = self.rng.uniform(-1, 1, (2, 2))
        M = self.pick(
            [self.X, B @ self.X @ B.T + self.s * np.eye(2), cp.diag(self.x[:2]) + self.x[2] * (B + B.T)]
        )
        return M if M is self.X else M + (0.5 - np.linalg.eigvalsh(M.value)[0]) * np.eye(2)

    def convex(self, depth):
        """A vector of three entries, each convex."""
        if not depth:
            return self.affine()
        a, f, g = self.affine, lambda: self.convex(depth - 1), lambda: self.positive(self.concave(depth - 1))

        def size():
            return self.pick([a, lambda: cp.pos(f())])()

        return self.pick([
            lambda: cp.abs(a()),
            lambda: cp.pos(f()),
            lambda: cp.maximum(f(), self.pick([f, lambda: self.constant(3)])()),
            lambda: cp.exp((z := f()) - max(z.value)),
            lambda: cp.logistic(f()),
            lambda: cp.square(size() / 2),
            lambda: cp.power(size() / 2, 4),
            lambda: cp.power(self.positive(a()) / 2, self.pick([1.5, 3]), approx=self.pick([True, False])),
            lambda: cp.power(g(), self.pick([-1, -0.5, -2])),
            lambda: cp.huber(size(), 0.4),
            lambda: cp.rel_entr(self.positive(a()), g()),
            lambda: self.pick([cp.rel_entr, cp.kl_div])(self.positive(a()), self.constant(3, positive=True)),
            lambda: self.pick([cp.rel_entr, cp.kl_div])(self.constant(3, positive=True), self.positive(a())),
            lambda: cp.kl_div(self.positive(a()), self.positive(a())),
            lambda: cp.norm(self.table(self.pick([a, lambda: cp.pos(f())])), self.pick([1, 2, "inf"]), axis=0),
            lambda: cp.sum_squares(self.table(a), axis=0),
            lambda: cp.max(self.table(f), axis=0),
            lambda: cp.log_sum_exp(self.table(f).T, axis=1),
            lambda: self.constant(3, 3, positive=True) @ f() + a(),
            lambda: self.constant(3, positive=True) * self.convex_number(depth) + a(),
            lambda: -self.concave(depth),
        ])()  # fmt: skip

    def concave(self, depth):
        if not depth:
            return self.affine()

        def g():
            return self.positive(self.concave(depth - 1))

        return self.pick([
            lambda: cp.log(g()),
            lambda: cp.log1p(g()),
            lambda: cp.sqrt(g()),
            lambda: cp.power(g(), 0.3),
            lambda: cp.entr(self.positive(self.affine())),
            lambda: cp.minimum(g(), g(), 1.5),
            lambda: cp.geo_mean(self.table(g), axis=0),
            lambda: self.affine() - self.convex(depth - 1),
        ])()  # fmt: skip

    def convex_number(self, depth):
        a, f, g = self.affine, lambda: self.convex(depth - 1), lambda: self.positive(self.concave(depth - 1))
        B = self.rng.uniform(-1, 1, (self.pick([2, 4]), 3))

        def size():
            return self.pick([a, lambda: cp.pos(f())])()

        return self.pick([
            lambda: cp.sum(self.convex(depth)),
            lambda: self.constant(3, positive=True) @ self.convex(depth),
            lambda: self.convex(depth)[1],
            lambda: cp.norm(size(), self.pick([1, 1.5, 2, 3, "inf"])),
            lambda: cp.norm(a(), self.pick([1, 2, "inf"])) ** self.pick([2, 3]),
            lambda: cp.norm(self.table(a), self.pick([1, 2, "inf", "fro", "nuc"])),
            lambda: cp.mixed_norm(self.table(a), self.pick([1, 2]), self.pick([1, 2, "inf"])),
            lambda: cp.tv(self.pick([a, lambda: self.table(a)])()),
            lambda: cp.sum_squares(size()),
            lambda: cp.quad_form(a(), B.T @ B),
            lambda: cp.quad_over_lin(size(), g()[0]),
            lambda: cp.max(f()),
            lambda: -cp.min(g()),
            lambda: cp.sum_largest(f(), self.pick([1, 1.5, 2])),
            lambda: cp.log_sum_exp(f()),
            lambda: -cp.geo_mean(g(), self.pick([None, [1, 2, 1], [1, 0, 2]])),
            lambda: -cp.log_det(self.definite()),
            lambda: cp.lambda_max(self.definite()),
        ])()  # fmt: skip

    def constraint(self, depth):
        """It holds at the present values, and strictly unless it is an equality."""
        slack, line, hill = self.rng.uniform(0.05, 0.3), self.affine, lambda: self.concave(depth)
        return self.pick([
            lambda: (f := self.convex(depth)) <= f.value + slack,
            lambda: (f := self.convex_number(depth)) <= f.value + slack,
            lambda: (f := self.convex_number(depth)) - f.value <= (g := hill()[0]) - g.value + slack,
            lambda: (g := hill()) >= min(g.value) - slack,
            lambda: (a := self.affine()[0]) == a.value,
            lambda: (a := self.affine()) <= a.value + slack,
            lambda: cp.SOC((t := line()[0]) - t.value + cp.norm(z := line()).value + slack, z),
            lambda: cp.ExpCone(a := line(), y := self.positive(line()), y.value * np.exp((a / y).value) + 0.1),
            lambda: self.definite() >> 0.2 * np.eye(2),
        ])()  # fmt: skip

    def problem(self):
        """A ball keeps it bounded, so that it has a solution."""
        depth = self.pick([1, 1, 2, 2, 3])
        cost = sum(self.constant(positive=True) * self.convex_number(depth) for _ in range(self.pick([1, 2])))
        cost += self.constant(3) @ self.affine()
        constraints = [self.constraint(min(depth, 2)) for _ in range(self.pick([0, 1, 2]))]
        everything = cp.hstack([self.x, self.s, cp.vec(self.X, order="C")])
        constraints.append(cp.norm(everything, self.pick([2, "inf"])) <= 3)
        for variable in self.x, self.s, self.X:
            variable.value = None
        return cp.Problem(self.pick([cp.Minimize(cost), cp.Maximize(-cost)]), constraints)
