"""The result of a solve, in the user's units and names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from divmin.duality import ParameterValues
from divmin.errors import ModelError, NoSolutionError
from divmin.expressions import Array, Point, rebuild
from divmin.functions import ConvexSet
from divmin.language.density import Integral
from divmin.language.inputs import changed_array, has_borrowed, require_unchanged
from divmin.language.lowering import Declaration
from divmin.language.parts import Objective, Part, Residual
from divmin.language.unknowns import Distribution, Measure
from divmin.problem.account import MOST_ROWS, Account, TextTable, targets, targets_table, with_weights
from divmin.problem.balance import Balance
from divmin.problem.explanation import Explanation, Qualification
from divmin.problem.kkt import kkt_table
from divmin.problem.link import LinkFunction, density_ratio
from divmin.problem.summary import log_rows, mathematics_rows, verdict_rows
from divmin.solve import Outcome
from divmin.tables.aliases import TableLike
from divmin.verify import Status

if TYPE_CHECKING:
    from divmin.proof import Proof

Tree = TypeVar("Tree")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A verdict and, if it is "verified" or "degenerate", the solution.

    ``result[p]`` is the solution, ``result[constraint]`` the multiplier φ = ∂value/∂b (∂value/∂ρ for a bounded
    divergence), and ``result[moment]`` and ``result[divergence]`` the values that those take.

    Attributes:
        declaration: the problem as its front end lowered it.
        outcome: the checker's verdict, with the certificate that earned it.
    """

    declaration: Declaration
    outcome: Outcome

    __iter__ = None

    @property
    def status(self) -> Status:
        """One of "verified", "degenerate", "infeasible", "unbounded" and "unverified"."""
        return self.outcome.status

    @property
    def value(self) -> float:
        """The optimal value: +∞ if infeasible and −∞ if unbounded (when minimising), and NaN if unverified."""
        return np.nan if self.status is Status.UNVERIFIED else self.primal_value

    @property
    def primal_value(self) -> float:
        """The primal objective at the best primal point, evaluated outside the solver."""
        gap = self.outcome.verdict.gap
        return self._reported(gap.primal) if gap else self._missing_value

    @property
    def dual_value(self) -> float:
        """The dual objective at the best dual point, evaluated outside the solver."""
        gap = self.outcome.verdict.gap
        return self._reported(gap.dual) if gap else self._missing_value

    @property
    def gap(self) -> float:
        """|primal value − dual value|, or NaN where there is no pair."""
        return abs(self.primal_value - self.dual_value)

    @cached_property
    def qualification(self) -> Qualification:
        return Explanation(self._solve, self.outcome).qualification

    @property
    def ray(self) -> Array | None:
        """If unbounded, a direction along which the objective improves for ever."""
        ray = self.outcome.certificate.ray
        return np.concatenate(list(ray.values())) if ray and self.status is Status.UNBOUNDED else None

    @property
    def table(self) -> pd.DataFrame:
        """The target, achieved value and multiplier of each feature of each constraint and penalty."""
        point, frames = self.solution, []
        for reported, target, achieved in zip(
            self.declaration.reported_terms, self._targets, self._achieved, strict=True
        ):
            residual = reported.residual
            columns = {
                "constraint": reported.name,
                "feature": range(target.size) if residual.labels is None else list(residual.labels),
                "target": target,
                "achieved": achieved,
                "multiplier": reported.phi(point),
            }
            frames.append(pd.DataFrame(columns))
        names = ["constraint", "feature", "target", "achieved", "multiplier"]
        for ball in self._solve.balls:
            row = ball.name, "divergence", ball.bound, ball.achieved(point), ball.price(point)
            frames.append(pd.DataFrame([row], columns=names))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)

    @property
    def kkt(self) -> pd.DataFrame:
        """Each optimality condition, in the letters of the Lagrange style, with its ``residual``."""
        self.solution  # noqa: B018  Raises if there is none.
        assert self.outcome.solution is not None
        return kkt_table(self.outcome.form, self.outcome.solution)

    @property
    def balance(self) -> pd.DataFrame:
        """Each feature under the prior and the solution, and its distance from the target in sd."""
        return targets(self.features)

    @property
    def weights(self) -> pd.DataFrame:
        """The prior and the solution at each point of the first unknown."""
        point, unknowns = self.solution, self.declaration.unknowns
        x = unknowns[0].variable if unknowns else self.outcome.form.variables[0]
        index = unknowns[0].describe(np.arange(x.size)) if unknowns else None
        return pd.DataFrame({"prior": self._solve.priors.get(x, np.nan), "weight": point[x]}, index)

    @property
    def effective_sample_size(self) -> float:
        """Kish's (Σ pᵢ)²/Σ pᵢ² for the first unknown. A density has none, and gives NaN."""
        p = self.weights["weight"].to_numpy()
        if self.declaration.expectation:
            return np.nan
        return float(p.sum() ** 2 / (p @ p)) if p.any() else 0.0

    def ratio(self, points: TableLike) -> Array:
        """p(t)/q(t) at any points, given in the form of the support. For KL it is exp(⟨φ, ψ(t)⟩ − Λ).

        A Conditional takes inputs, and gives a row for each with a column for each label.
        """
        self.solution  # noqa: B018  Raises if there is none.
        match self.declaration.divergences:
            case [Integral() as integral]:
                return density_ratio(self[integral.residual.unknowns[0]], integral, points)
        return self._link.ratio(points)

    @cached_property
    def _link(self) -> LinkFunction:
        return LinkFunction(self._solve, self.outcome.solution or {})

    @property
    def trace(self) -> pd.DataFrame:
        """For method="greedy", a row for each step K, whatever the status.

        ``bound`` is 2M/(K + 2), within which the dual value is optimal, for M = ``curvature``.
        """
        steps = next((each.trace for each in self.outcome.attempts[::-1] if each.trace), None)
        if steps is None:
            raise NoSolutionError('There is no trace to read: only method="greedy" records its steps.')
        table = pd.DataFrame(steps).rename_axis("step")
        table[["primal", "dual"]] *= self.outcome.form.sense
        return table

    @property
    def method(self) -> str:
        """The method that was used: "conic", "newton" or "greedy"."""
        return self.outcome.method

    def prove(self) -> Proof:
        """Rigorous bounds on the optimal value, or a proof of infeasibility, or why there is neither."""
        from divmin.proof.prover import prove  # It takes a tenth of a second to load, and few solves need it.

        return prove(self._solve, self.outcome)

    def summary(self, log: bool = False) -> str:
        """What ``print`` shows. With ``log`` it has what the solvers said, even if nothing failed."""
        return str(self.account(log))

    def account(self, log: bool = False, most_rows: int = MOST_ROWS, remedy: str = "") -> Account:
        """The parts of the summary. A table stops at ``most_rows``; ``remedy`` says how to see the rest."""
        declaration, outcome = self.declaration, self.outcome
        qualification = None if declaration.obstacle else self.qualification
        values = self.primal_value, self.dual_value
        shows_log = log or self.status in (Status.UNVERIFIED, Status.DEGENERATE)
        account = Account(
            verdict_rows(outcome, qualification, declaration.obstacle, declaration.notes),
            list(mathematics_rows(outcome, values, qualification)) if qualification else [],
            log_rows(outcome) if shows_log else [],
        )
        return self._with_tables(account, most_rows, remedy)

    def _with_tables(self, account: Account, most_rows: int, remedy: str) -> Account:
        if _is_weighting(self.declaration) and not self.declaration.obstacle:
            shown = targets_table(self.features, remedy or "result.balance has them all.", most_rows)
            return with_weights(replace(account, table=shown), self.features)
        if self.status.has_solution and len(table := self.table):
            shown = TextTable.of(table, 2, remedy or "result.table has them all.", most_rows)
            return replace(account, table=shown)
        return account

    def _repr_html_(self) -> str:
        return self.account().html()

    def __post_init__(self) -> None:
        self._targets  # noqa: B018  Read now, since a Parameter may change later.
        self._parameters  # noqa: B018
        residuals = tuple(reported.residual.affine for reported in self.declaration.reported_terms)
        if self.status.has_solution and has_borrowed(residuals):
            self._achieved  # noqa: B018  So may a large array.

    def __getitem__(self, key: Any) -> Any:
        point = self.solution
        for ball, solved in zip(self.declaration.balls, self._solve.balls, strict=True):
            if ball.key is key:
                return solved.price(point)
        for known, read in self.declaration.readers:
            if known is key or known is getattr(key, "key", self):
                return read(point)
        if isinstance(key, Residual) and self.declaration.expectation:
            return self.declaration.expectation(key)
        if isinstance(key, Residual) and all(x in point for x in key.affine.variables):
            require_unchanged(key.affine)
            return key.labelled(self._as_solved(key.affine)(point))
        if isinstance(key, Objective) and self.declaration.expectation:
            return self._integral_value(key)
        if isinstance(key, Objective) and all(each.variable in point for each in key.unknowns):
            for part in key.parts:
                require_unchanged(part.arguments)
            return self._as_solved(key).value(point)
        raise ModelError(f"{key!r} is not part of this problem. Use the very object that it was declared with.")

    def _integral_value(self, key: Objective) -> float:
        """A density's divergence is its cost, less the penalties and the linear terms."""
        (declared,) = self.declaration.divergences
        if key.pairings or [part.function for part in key.parts] != [declared.function]:
            raise ModelError("Of a Density, only the divergence in the objective has been integrated.")
        form, point, gap = self.outcome.form, self.solution, self.outcome.verdict.gap
        assert gap
        kept = (
            term for term in form.terms if term.reports_multiplier and not isinstance(term.function, ConvexSet)
        )
        others = sum(term.function(term.argument(point)) for term in kept)
        others += sum(each(point) for each in form.pairings[: self.declaration.linear_terms])
        return key.sign * float(gap.primal - others)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Result {self.status}, value {self.value:.10g}>"

    @cached_property
    def features(self) -> Balance:
        """The features with their targets and sets, from which ``balance`` and the plots are made."""
        solution = self.solution if self.status.has_solution else None
        witness = None if self.qualification.holds else self.qualification.witness
        return Balance(self._solve, self.outcome.form, self._targets, solution, witness)

    @cached_property
    def _achieved(self) -> list[Array]:
        return [reported.residual.affine.linear(self.solution) for reported in self._solve.reported_terms]

    @cached_property
    def _targets(self) -> list[Array]:
        return [0.0 - reported.residual.affine.offset({}) for reported in self.declaration.reported_terms]

    @cached_property
    def _parameters(self) -> ParameterValues:
        return ParameterValues.of(self.declaration.form)

    @cached_property
    def _solve(self) -> Declaration:
        """The declaration, with what it reports as that was solved."""
        declared = self.declaration
        balls, reported_terms = self._as_solved((declared.balls, declared.reported_terms))
        priors = dict(declared.priors)
        for part in *declared.divergences, *(part for ball in balls for part in ball.divergence.parts):
            if isinstance(part, Part) and part.parametric_prior:
                for x in filter(part.residual.affine.is_just, part.residual.affine.variables):
                    priors.setdefault(x, self._as_solved(part.parametric_prior).value)
        return replace(declared, balls=balls, reported_terms=reported_terms, priors=priors)

    def _as_solved(self, tree: Tree) -> Tree:
        """With each Parameter at the value that it had in the solve. Unknowns and keys keep their identity."""
        keys = (reported.key for reported in self.declaration.reported_terms)
        kept = {id(each) for each in (*self.declaration.unknowns, *keys) if each is not tree}
        return rebuild(tree, lambda node: node if id(node) in kept else self._parameters.fixed(node))

    @cached_property
    def solution(self) -> Point:
        """Every variable and multiplier. Raises unless the verdict vouches for them."""
        outcome, transform = self.outcome, self.declaration.transform
        if not self.status.has_solution:
            raise NoSolutionError(f"There is no solution to read, as the problem is {self.status}.\n{self}")
        assert outcome.solution is not None and outcome.verdict.gap
        point = {x.variable: np.zeros(x.variable.size) for x in self.declaration.unknowns} | outcome.solution
        slope = transform.slope(outcome.verdict.gap.primal) if transform else 1.0
        multipliers = [reported.multiplier for reported in self.declaration.reported_terms]
        multipliers += [ball.multiplier for ball in self.declaration.balls]
        return point | {y: slope * point[y] for y in multipliers}

    @property
    def _missing_value(self) -> float:
        ends = {Status.INFEASIBLE: np.inf, Status.UNBOUNDED: -np.inf}
        return self.outcome.form.sense * ends.get(self.status, np.nan)

    def _reported(self, cost: float) -> float:
        transform = self.declaration.transform
        return 0.0 + self.outcome.form.sense * (transform.value(cost) if transform else cost)


def _is_weighting(declaration: Declaration) -> bool:
    """Whether its only unknown is weights on a support, whose features are still as they were."""
    is_alone = len(declaration.unknowns) == 1 and isinstance(declaration.unknowns[0], Distribution | Measure)
    return is_alone and changed_array(declaration.form) is None
