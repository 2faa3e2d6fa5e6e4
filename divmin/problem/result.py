"""The result of a solve, in the user's units and names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from divmin.errors import ModelError, NoSolutionError
from divmin.expressions import Array, Point
from divmin.functions import ConvexSet
from divmin.language.density import Integral
from divmin.language.inputs import changed_array, has_borrowed, require_unchanged
from divmin.language.lowering import Declaration
from divmin.language.parts import Objective, Residual
from divmin.language.unknowns import Distribution, Measure
from divmin.problem.account import (
    MOST_LISTED,
    MOST_ROWS,
    Account,
    Shown,
    histogram_rows,
    shown_targets,
    targets,
    weight_rows,
)
from divmin.problem.balance import Balance
from divmin.problem.explanation import Explanation, Qualification
from divmin.problem.link import Link, density_ratio
from divmin.problem.summary import log_rows, mathematics_rows, verdict_rows
from divmin.solve import Outcome
from divmin.verify import Status


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A verdict and, if it is "verified" or "degenerate", the solution.

    ``result[p]`` is the solution, ``result[constraint]`` the multiplier φ = ∂value/∂b (∂value/∂ρ for a bounded
    divergence), and ``result[moment]`` and ``result[divergence]`` the values that those take.
    """

    _declaration: Declaration
    _verdict: Outcome

    __iter__ = None
    _is_model = False

    @property
    def status(self) -> Status:
        """One of "verified", "degenerate", "infeasible", "unbounded" and "unverified"."""
        return self._verdict.status

    @property
    def value(self) -> float:
        """The optimal value: +∞ if infeasible and −∞ if unbounded (when minimising), and NaN if unverified."""
        return np.nan if self.status is Status.UNVERIFIED else self.primal_value

    @property
    def primal_value(self) -> float:
        """The primal objective at the best primal point, evaluated outside the solver."""
        gap = self._verdict.verdict.gap
        return self._reported(gap.primal) if gap else self._missing_value

    @property
    def dual_value(self) -> float:
        """The dual objective at the best dual point, evaluated outside the solver."""
        gap = self._verdict.verdict.gap
        return self._reported(gap.dual) if gap else self._missing_value

    @property
    def gap(self) -> float:
        """|primal value − dual value|, or NaN where there is no pair."""
        return abs(self.primal_value - self.dual_value)

    @cached_property
    def qualification(self) -> Qualification:
        return Explanation(self._declaration, self._verdict).qualification

    @property
    def ray(self) -> Array | None:
        """If unbounded, a direction along which the objective improves for ever."""
        ray = self._verdict.certificate.ray
        return np.concatenate(list(ray.values())) if ray and self.status is Status.UNBOUNDED else None

    @property
    def table(self) -> pd.DataFrame:
        """The target, achieved value and multiplier of each feature of each constraint and penalty."""
        point, frames = self._solution, []
        for sheet, target, achieved in zip(
            self._declaration.sheets, self._targets, self._achieved, strict=True
        ):
            residual = sheet.residual
            columns = {
                "constraint": sheet.name,
                "feature": range(target.size) if residual.labels is None else list(residual.labels),
                "target": target,
                "achieved": achieved,
                "multiplier": sheet.prices(point),
            }
            frames.append(pd.DataFrame(columns))
        names = ["constraint", "feature", "target", "achieved", "multiplier"]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)

    @property
    def balance(self) -> pd.DataFrame:
        """Each feature under the prior and the solution, and its distance from the target in sd."""
        return targets(self._balance)

    @property
    def weights(self) -> pd.DataFrame:
        """The prior and the solution at each point of the first unknown."""
        point, unknowns = self._solution, self._declaration.unknowns
        x = unknowns[0].variable if unknowns else self._verdict.form.variables[0]
        index = unknowns[0].describe(np.arange(x.size)) if unknowns else None
        return pd.DataFrame({"prior": self._declaration.priors.get(x, np.nan), "weight": point[x]}, index)

    @property
    def effective_sample_size(self) -> float:
        """Kish's (Σ pᵢ)²/Σ pᵢ² for the first unknown. A density has none, and gives NaN."""
        p = self.weights["weight"].to_numpy()
        if self._declaration.expectation:
            return np.nan
        return float(p.sum() ** 2 / (p @ p)) if p.any() else 0.0

    def ratio(self, points: Any) -> Array:
        """p(t)/q(t) at any points, given in the form of the support. For KL it is exp(⟨φ, ψ(t)⟩ − Λ).

        A Conditional takes inputs, and gives a row for each with a column for each label.
        """
        self._solution  # noqa: B018  Raises if there is none.
        match self._declaration.divergences:
            case [Integral() as integral]:
                return density_ratio(self[integral.residual.unknowns[0]], integral, points)
        return self._link.ratio(points)

    @cached_property
    def _link(self) -> Link:
        return Link(self._declaration, self._verdict.solution or {})

    @property
    def trace(self) -> pd.DataFrame:
        """For method="greedy", a row for each step K, whatever the status.

        ``bound`` is 2M/(K + 2), within which the dual value is optimal, for M = ``curvature``.
        """
        steps = next((each.trace for each in self._verdict.attempts[::-1] if each.trace), None)
        if steps is None:
            raise NoSolutionError('There is no trace to read: only method="greedy" records its steps.')
        table = pd.DataFrame(steps).rename_axis("step")
        table[["primal", "dual"]] *= self._verdict.form.sense
        return table

    @property
    def method(self) -> str:
        """The method that was used: "conic", "newton" or "greedy"."""
        return self._verdict.method

    def summary(self, log: bool = False) -> str:
        """What ``print`` shows. With ``log`` it has what the solvers said, even if nothing failed."""
        return str(account_of(self, log))

    def _repr_html_(self) -> str:
        return account_of(self).html()

    def __post_init__(self) -> None:
        self._targets  # noqa: B018  Read now, since a Parameter may change later.
        residuals = tuple(sheet.residual.affine for sheet in self._declaration.sheets)
        if self._has_solution and has_borrowed(residuals):
            self._achieved  # noqa: B018  So may a large array.

    def __getitem__(self, key: Any) -> Any:
        point = self._solution
        for known, read in self._declaration.readers:
            if known is key or known is getattr(key, "key", self):
                return read(point)
        if isinstance(key, Residual) and self._declaration.expectation:
            return self._declaration.expectation(key)
        if isinstance(key, Residual) and all(x in point for x in key.affine.variables):
            require_unchanged(key.affine)
            return key.labelled(key.affine(point))
        if isinstance(key, Objective) and self._declaration.expectation:
            return self._integral_value(key)
        if isinstance(key, Objective) and all(each.variable in point for each in key.unknowns):
            for part in key.parts:
                require_unchanged(part.arguments)
            return key.value(point)
        raise ModelError(f"{key!r} is not part of this problem. Use the very object that it was declared with.")

    def _integral_value(self, key: Objective) -> float:
        """A density's divergence is its cost, less the penalties and the linear terms."""
        (declared,) = self._declaration.divergences
        if key.pairings or [part.function for part in key.parts] != [declared.function]:
            raise ModelError("Of a Density, only the divergence in the objective has been integrated.")
        form, point, gap = self._verdict.form, self._solution, self._verdict.verdict.gap
        assert gap
        kept = (term for term in form.terms if term.kept and not isinstance(term.function, ConvexSet))
        others = sum(term.function(term.argument(point)) for term in kept)
        others += sum(each(point) for each in form.pairings[: self._declaration.linear_terms])
        return key.sign * float(gap.primal - others)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Result {self.status}, value {self.value:.10g}>"

    @property
    def _has_solution(self) -> bool:
        return self.status.has_solution

    @property
    def _shown(self) -> pd.DataFrame:
        """The table that a model shows in place of its targets and weights."""
        return self.table

    @cached_property
    def _balance(self) -> Balance:
        solution = self._solution if self._has_solution else None
        witness = None if self.qualification.holds else self.qualification.witness
        return Balance(self._declaration, self._verdict.form, self._targets, solution, witness)

    @cached_property
    def _achieved(self) -> list[Array]:
        return [sheet.residual.affine.linear(self._solution) for sheet in self._declaration.sheets]

    @cached_property
    def _targets(self) -> list[Array]:
        return [0.0 - sheet.residual.affine.offset({}) for sheet in self._declaration.sheets]

    @cached_property
    def _solution(self) -> Point:
        """Every variable and multiplier. Raises unless the verdict vouches for them."""
        outcome, transform = self._verdict, self._declaration.transform
        if not self._has_solution:
            raise NoSolutionError(f"There is no solution to read, as the problem is {self.status}.\n{self}")
        assert outcome.solution is not None and outcome.verdict.gap
        point = {x.variable: np.zeros(x.variable.size) for x in self._declaration.unknowns} | outcome.solution
        slope = transform.slope(outcome.verdict.gap.primal) if transform else 1.0
        priced = (*self._declaration.sheets, *self._declaration.balls)
        return point | {y: slope * point[y] for y in (each.multiplier for each in priced)}

    @property
    def _missing_value(self) -> float:
        ends = {Status.INFEASIBLE: np.inf, Status.UNBOUNDED: -np.inf}
        return self._verdict.form.sense * ends.get(self.status, np.nan)

    def _reported(self, cost: float) -> float:
        transform = self._declaration.transform
        return 0.0 + self._verdict.form.sense * (transform.value(cost) if transform else cost)


def balance_of(result: Result) -> Balance:
    """The features of a result, with all that pictures need of them."""
    return result._balance


def account_of(result: Result, log: bool = False, most: int = MOST_ROWS, whole: str = "") -> Account:
    """What a reader is told. A table is cut at ``most`` rows, and ``whole`` then says how to see the rest."""
    declaration, outcome = result._declaration, result._verdict
    qualification = None if declaration.obstacle else result.qualification
    values = result.primal_value, result.dual_value
    account = Account(
        verdict_rows(outcome, qualification, declaration.obstacle, declaration.notes),
        list(mathematics_rows(outcome, values, qualification)) if qualification else [],
        log_rows(outcome) if log or result.status in (Status.UNVERIFIED, Status.DEGENERATE) else [],
    )
    is_solved = result.status.has_solution
    if result._is_model:
        rest = whole or "The result's coef_ or representer_ has them all."
        return replace(account, table=Shown.of(result._shown, 1, rest, most)) if is_solved else account
    if qualification and _is_weighting(declaration):
        return _with_weights(account, result, most, whole or "result.balance has them all.")
    if is_solved and len(table := result.table):
        return replace(account, table=Shown.of(table, 2, whole or "result.table has them all.", most))
    return account


def _is_weighting(declaration: Declaration) -> bool:
    """Whether its only unknown is weights on a support, whose features are still as they were."""
    is_alone = len(declaration.unknowns) == 1 and isinstance(declaration.unknowns[0], Distribution | Measure)
    return is_alone and changed_array(declaration.form) is None


def _with_weights(account: Account, result: Result, most: int, whole: str) -> Account:
    balance = result._balance
    account = replace(account, table=shown_targets(balance, whole, most))
    if balance.solution is None:
        return account
    p = balance.solution[balance.p.variable]
    q = np.broadcast_to(balance.declaration.priors.get(balance.p.variable, np.nan), p.size)
    account = replace(account, weights=weight_rows(p, q, *balance.p.bounds.ends))
    if p.size > MOST_LISTED:
        return replace(account, histogram=histogram_rows(p))
    listed = result.weights.set_axis(result.weights.index.map(str)).reset_index(names="point")
    return replace(account, listed=Shown.of(listed.dropna(axis=1), 1, ""))
