"""Matrix scaling: the plan Pᵢⱼ = qᵢⱼ exp((uᵢ + vⱼ − Cᵢⱼ)/κ) whose marginals are what they should be.

The best v for a given u has a closed form, so the dual is a function of u alone. Sinkhorn's sweep does the
same for u, and Newton's step takes over when sweeps gain little. Either needs only products with one matrix.
A low temperature κ is reached from higher ones, each of which starts the next.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import LinearOperator, cg

from divmin.expressions import Array, row_blocks
from divmin.solve.attempt import Clock, Stop
from divmin.solve.structure.table import MarginalTerm

EPSILON = float(np.finfo(float).eps)
EASY_RANGE = 60  # Costs that differ by at most this many κ are scaled without a start.
COOLING = 4  # The ratio of one temperature to the next.
ROUGH = 0.1  # The relative error of the marginals at which the next temperature may start.
NEGLIGIBLE = -230  # A kernel entry below e⁻²³⁰ is 0, so that no product of two is subnormal, and slow.
LONGEST_STEP = 12  # In a log-scaling. Newton's model of an exponential says nothing further out.
FURTHEST = 60  # Log-scalings that moved further go into the kernel, as an entry set to 0 could matter again.
MOST_STEPS = 300  # At each temperature.
MOST_PRODUCTS = 100  # Conjugate gradients give way to a factorisation, which costs about as many products.
FEW_ROWS = 100  # Up to so many, factoring Newton's matrix is always cheaper than conjugate gradients.
MOST_FACTORED = 4000  # Rows beyond which it is never factored, as that is cubic in them.
SLOW_SWEEP = 1 / 3  # Newton's steps take over once a sweep leaves more than this share of the error.
SOLVED = 4 * EPSILON  # The relative error of the marginals at which the last temperature stops,
ROUNDING = 64 * EPSILON  # or this one, if it has ceased to fall.
ARMIJO = 1e-4  # The usual share of the predicted gain that a step must realise.
SHORTEST_STEP = 1e-6  # Below this share of Newton's step the search gives up, and the damping is raised.
DAMPINGS = (1e-4, 1.0)  # The least leaves the last steps as fast as Newton's. The greatest is near a sweep.
DAMPING_CHANGE = 3  # Its factor after a step that had to be cut, and its divisor after a whole one.
ACCURACIES = (1e-4, 0.1)  # The range of the forcing term of conjugate gradients, which is √error.


class ScaledPlan(NamedTuple):
    plan: Array
    potentials: tuple[Array, Array]
    stop: Stop
    steps: int


@dataclass(frozen=True, eq=False)
class EntropicTransport:
    """min ⟨C, P⟩ + κ KL(P‖q) and the two sides' terms. Targets are positive, and q has no empty line.

    The prior q may be a table of booleans.
    """

    cost: Array
    prior: Array
    temperature: float
    sides: tuple[MarginalTerm, MarginalTerm]
    most_steps: int = MOST_STEPS

    def solve(self, clock: Clock) -> ScaledPlan:
        """The plan, and the potentials u and v."""
        if self.cost.shape[0] > self.cost.shape[1]:  # Newton's matrix is that of the rows.
            found = replace(self, cost=self.cost.T, prior=self.prior.T, sides=self.sides[::-1]).solve(clock)
            return found._replace(plan=found.plan.T, potentials=found.potentials[::-1])
        spread = np.ptp(self.cost) / self.temperature / EASY_RANGE
        stages = int(np.ceil(np.log(max(spread, 1)) / np.log(COOLING)))
        storage = np.empty_like(self.cost, order="F" if np.isfortran(self.cost) else "C")
        v, steps = np.zeros(self.cost.shape[1]), 0
        for stage in range(stages, -1, -1):
            warmer = replace(self, temperature=self.temperature * COOLING**stage)
            clock.report(f"scaling at the temperature {warmer.temperature:.3g}", 0.9 / (1 + stage) ** 0.5 - 0.2)
            kernel, at, stop, count = warmer._descend(storage, v, ROUGH if stage else SOLVED, clock)
            (u, v), steps = kernel.potentials(at), steps + count
            if stop in (Stop.OUT_OF_TIME, Stop.FAILED):
                break
        storage *= at.scalings[0][:, None]
        storage *= at.scalings[1]
        return ScaledPlan(storage, (u, v), stop, steps)

    def _descend(
        self, storage: Array, v: Array, tol: float, clock: Clock
    ) -> tuple[_GibbsKernel, _Scalings, Stop, int]:
        kernel = _GibbsKernel.of(self, storage, v)
        at = start = kernel.swept(kernel.at(np.zeros(len(storage))))
        newton, is_slow = _DampedSteps(is_factored=len(storage) <= FEW_ROWS), False
        for count in range(1, self.most_steps + 1):
            if not np.isfinite(at.error):
                return kernel, at, Stop.FAILED, count
            if at.error <= tol or clock.expired:
                return kernel, at, Stop.CONVERGED if at.error <= tol else Stop.OUT_OF_TIME, count
            before = at.error
            at = kernel.swept(newton.step(kernel, at) if is_slow else at)
            is_slow = is_slow or at.error > SLOW_SWEEP * before
            if before <= at.error <= ROUNDING:
                return kernel, at, Stop.CONVERGED, count
            if abs(at.logs[0] - start.logs[0]).max() > FURTHEST:
                kernel = _GibbsKernel.of(self, storage, kernel.potentials(at)[1])
                at = start = kernel.swept(kernel.at(np.zeros(len(storage))))
        return kernel, at, Stop.STEP_LIMIT, self.most_steps


class _Scalings(NamedTuple):
    """Scalings of the kernel's rows and columns, of which the second is the best for the first.

    ``wanted`` is what the row sums must be for the first to be the best too.
    """

    logs: tuple[Array, Array]
    scalings: tuple[Array, Array]
    row_sums: Array
    column_sums: Array
    wanted: Array
    cost: float
    noise: float

    @property
    def error(self) -> float:
        return float(abs(self.row_sums / self.wanted - 1).max())


@dataclass(frozen=True, eq=False)
class _GibbsKernel:
    """Kᵢⱼ = qᵢⱼ exp(αᵢ + βⱼ − Cᵢⱼ/κ), with ``shifts`` α and β that make the largest entry of each line 1.

    With θ = κ/ρ for its ``softness``, a side wants the sums a exp(−θu/κ).
    """

    K: Array
    temperature: float
    shifts: tuple[Array, Array]
    softness: tuple[float, float]
    targets: tuple[Array, Array]

    @staticmethod
    def of(problem: EntropicTransport, K: Array, v: Array) -> _GibbsKernel:
        """The kernel near the potential v of the columns, written into K."""
        kappa, blocks = problem.temperature, list(row_blocks(*K.shape))
        alpha, top = np.empty(len(K)), np.full(K.shape[1], -np.inf)
        for rows in blocks:
            block = np.log(problem.prior[rows], out=K[rows], dtype=float)
            block += (v - problem.cost[rows]) / kappa
            alpha[rows] = -block.max(axis=1)
            block += alpha[rows, None]
            np.maximum(top, block.max(axis=0), out=top)
        for rows in blocks:
            block = np.subtract(K[rows], top, out=K[rows])
            matters = block > NEGLIGIBLE
            np.exp(np.maximum(block, NEGLIGIBLE, out=block), out=block)
            block *= matters
        (a, rho), (b, sigma) = problem.sides
        beta, softness = v / kappa - top, (kappa / rho, kappa / sigma)
        targets = a * np.exp(-softness[0] * alpha), b * np.exp(-softness[1] * beta)
        return _GibbsKernel(K, kappa, (alpha, beta), softness, targets)

    def at(self, logs: Array) -> _Scalings:
        """The iterate with these log-scalings of the rows. Its cost is minus the dual objective, over κ."""
        (a, b), (theta, eta) = self.targets, self.softness
        rows = np.exp(logs)
        sums = rows @ self.K
        columns = (b / sums) ** (1 / (1 + eta))
        column_logs, column_sums = np.log(columns), columns * sums
        parts = np.concatenate([column_sums, a * _charge(logs, theta), b * _charge(column_logs, eta)])
        cost, noise = float(parts.sum()), 16 * EPSILON * float(abs(parts).sum())
        row_sums, wanted = rows * (self.K @ columns), a * np.exp(-theta * logs)
        return _Scalings((logs, column_logs), (rows, columns), row_sums, column_sums, wanted, cost, noise)

    def swept(self, at: _Scalings) -> _Scalings:
        """Sinkhorn's sweep: the best scaling of the rows, and then of the columns."""
        return self.at(at.logs[0] + np.log(at.wanted / at.row_sums) / (1 + self.softness[0]))

    def potentials(self, at: _Scalings) -> tuple[Array, Array]:
        u, v = (self.temperature * (shift + logs) for shift, logs in zip(self.shifts, at.logs, strict=True))
        return u, v


@dataclass(eq=False)
class _DampedSteps:
    """Newton's steps, with a ridge of ``damping`` times the error, as the plan may nearly fall into blocks."""

    is_factored: bool
    damping: float = 0.01

    def step(self, kernel: _GibbsKernel, at: _Scalings) -> _Scalings:
        """At unit diagonal the Hessian is I − WWᵀ, where W is the kernel with rows and columns scaled."""
        theta, eta = kernel.softness
        roots = np.sqrt(at.row_sums + theta * at.wanted)
        left, right = at.scalings[0] / roots, at.scalings[1] / np.sqrt((1 + eta) * at.column_sums)
        descent = (at.wanted - at.row_sums) / roots
        error = float(np.linalg.norm(descent) / np.linalg.norm(roots))
        ridge = max(self.damping * error, 8 * EPSILON * np.sqrt(roots.size))
        step = self._solve(kernel.K, left, right, descent, ridge, np.clip(error**0.5, *ACCURACIES)) / roots
        slope, length = -float(descent * roots @ step), min(1.0, LONGEST_STEP / abs(step).max())
        while length > SHORTEST_STEP:
            trial = kernel.at(at.logs[0] + length * step)
            if trial.cost <= at.cost + ARMIJO * length * slope + at.noise:
                change = 1 / DAMPING_CHANGE if length == 1 else DAMPING_CHANGE
                self.damping = float(np.clip(change * self.damping, *DAMPINGS))
                return trial
            length /= 2
        self.damping = DAMPINGS[1]
        return at

    def _solve(self, K: Array, left: Array, right: Array, g: Array, ridge: float, accuracy: float) -> Array:
        """((1 + ridge)I − WWᵀ)⁻¹g, for W = Diag(left) K Diag(right)."""

        def product(x: Array) -> Array:
            return (1 + ridge) * x - left * (K @ ((left * x) @ K * right * right))

        if not self.is_factored:
            hessian = LinearOperator((g.size, g.size), product, dtype=float)
            solution, is_short = cg(hessian, g, rtol=accuracy, maxiter=MOST_PRODUCTS)
            self.is_factored = bool(is_short) and g.size <= MOST_FACTORED
            return solution
        matrix = np.eye(g.size, order="F")
        matrix *= 1 + ridge
        for columns in row_blocks(*K.T.shape):
            W = K[:, columns] * right[columns]
            W *= left[:, None]
            matrix = blas.dsyrk(-1.0, W.T, beta=1.0, c=matrix, trans=1, overwrite_c=True)
        root, failed = lapack.dpotrf(matrix, overwrite_a=True)
        return g if failed else lapack.dpotrs(root, g)[0]


def _charge(logs: Array, softness: float) -> Array:
    """(exp(−θs) − 1)/θ, a side's term in the dual cost for each unit of its target. At θ = 0 it is −s."""
    return np.expm1(-softness * logs) / softness if softness else -logs
