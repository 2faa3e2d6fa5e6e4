"""A problem whose results predict, and those results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from divmin.expressions import Array, Number
from divmin.language.parts import Constraint, Objective
from divmin.models.design import Design, outcomes
from divmin.problem import Problem, Result
from divmin.problem.account import Account, TextTable
from divmin.tables.aliases import ColumnLike, Label, TableLike
from divmin.verify import Omitted

# A table of more coefficients than this leaves out those that are negligible.
MOST_LISTED_WHOLE = 30
# A coefficient is negligible below this share of the largest, which is the solvers' default tolerance.
NEGLIGIBLE = 1e-7
# The bound on the effect of rounding in K assumes that no errors cancel. It is divided by this for an estimate.
BOUND_OVER_ESTIMATE = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """The result of a model, which knows the inputs that it was fitted to."""

    design: Design

    @property
    def _parameter_table(self) -> pd.DataFrame:
        """What a model prints in place of its targets and weights."""
        return self.table

    def _with_tables(self, account: Account, most_rows: int, remedy: str) -> Account:
        if not self.status.has_solution:
            return account
        remedy = remedy or "The result's coef_ or representer_ has them all."
        return replace(account, table=TextTable.of(self._parameter_table, 1, remedy, most_rows))

    def _with_approximations_checked(self) -> Self:
        """The result, with a note or a weaker verdict if the model's approximations matter at the solution."""
        return self

    def _judged_again(self, omitted: Omitted, why: str) -> Self:
        """The result with the checker's verdict, once that is told what the kernel's factor leaves out."""
        outcome = self.outcome.given(omitted)
        if outcome.status is self.status:
            return self
        return replace(self, declaration=replace(self.declaration, obstacle=why), outcome=outcome)


Fitted = TypeVar("Fitted", bound=Fit)


class Model(Problem, Generic[Fitted]):
    """A problem like any other, whose ``unknowns`` and ``constraints`` are the keys of its results."""

    def __init__(
        self,
        objective: Objective,
        constraints: Sequence[Constraint],
        make_fit: Callable[..., Fitted],
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(objective, constraints)
        declared = self.declaration
        self.declaration = replace(declared, notes=(*declared.notes, *filter(None, notes)))
        self._make_fit = make_fit
        self.unknowns, self.constraints = declared.unknowns, tuple(constraints)

    def solve(self, **options: Any) -> Fitted:
        """As ``Problem.solve``."""
        return self._fitted(super().solve(**options))

    def path(self, constraint: Constraint, eps_values: Iterable[ArrayLike], **options: Any) -> list[Result]:
        """As ``Problem.path``."""
        return [self._fitted(result) for result in super().path(constraint, eps_values, **options)]

    def _fitted(self, result: Result) -> Fitted:
        fit = self._make_fit(declaration=result.declaration, outcome=result.outcome)
        if fit.status == "infeasible" and fit.design.is_cut:
            return fit._judged_again(
                Omitted(spares_witnesses=False),
                "No function in the part of the kernel's space that rounding leaves meets the constraints, but "
                "a fainter one might. Centre and scale X, or give a finite C. To ask about the rounded kernel, "
                "give dm.kernels.factor(kernel, X) in its place.",
            )
        return fit._with_approximations_checked() if fit.status.has_solution else fit


class Coefficients(NamedTuple):
    """f(x) = ⟨w, x⟩ + w₀, or Σ aᵢ k(xᵢ, x) + w₀. Each has a column for each output.

    The objective depends on the kernel through aᵀKa/(2C).
    """

    w: Array
    intercept: Array
    representer: Array | None = None
    C: float = 1.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(Fit):
    """A result that is a linear function of the features, or of a kernel's.

    Attributes:
        read: gives the coefficients from the solution and the multipliers.
        outputs: a heading for each column of coefficients.
    """

    read: Callable[[Result], Coefficients]
    outputs: Sequence[Label] = ("coefficient",)

    @property
    def coef_(self) -> Array:
        """w, with a row for each output."""
        if self.design.factor:
            raise AttributeError("With a kernel there is no coefficient for each feature. Read representer_.")
        return self._coefficients.w.T.copy()

    @property
    def intercept_(self) -> Array:
        """w₀, for each output."""
        found, centre = self._coefficients, self.design.centre
        return found.intercept.copy() if centre is None else found.intercept - centre @ found.w

    @property
    def representer_(self) -> Array:
        """The a of f = Σ aᵢ k(xᵢ, ·) + w₀, with a column for each output if there are several."""
        if (a := self._coefficients.representer) is None:
            raise AttributeError("The representer theorem needs one ℓ2 penalty on all features. Read coef_.")
        return _squeezed(a).copy()

    def _with_approximations_checked(self) -> Self:
        """The result, judged again if rounding errors eᵢ in K matter. They move the value by ½ Σ eᵢaᵢ²/C."""
        a = self._coefficients.representer  # Read now, since a large X is not copied and may change.
        if self.design.rounding is None or a is None:
            return self
        doubt = float(np.sum(self.design.rounding @ a**2)) / (2 * self._coefficients.C)
        if not doubt:
            return self
        error = doubt / (BOUND_OVER_ESTIMATE * abs(self.value)) if self.value else np.inf
        if error <= self.outcome.tol:
            return self
        why = (
            f"Rounding in the Gram matrix, of up to {self.design.rounding.max():.1g}, could move the value "
            f"{self.value:.6g} by {doubt:.1g}. Centre and scale X, or lower C. To fit the rounded kernel "
            "all the same, give dm.kernels.factor(kernel, X) in its place."
        )
        return self._judged_again(Omitted(error), why)

    def _scores(self, X: TableLike) -> Array:
        return _squeezed(self.design.at(X) @ self._coefficients.w + self._coefficients.intercept)

    @cached_property
    def _coefficients(self) -> Coefficients:
        return self.read(self)

    @property
    def _parameter_table(self) -> pd.DataFrame:
        """The coefficients. A long list leaves out those that are 0."""
        found, intercept, design = self._coefficients, self.intercept_, self.design
        if design.factor and found.representer is not None:
            title, values, names = "representer of", found.representer, design.support.index
        else:
            title, values, names = "feature", found.w, design.names
        table = pd.DataFrame(np.vstack([intercept, values]) + 0.0, columns=list(self.outputs))
        names = ["(intercept)", *(range(len(values)) if names is None else names)]
        table.insert(0, title, names, allow_duplicates=True)
        sizes = abs(values).max(axis=1)
        is_listed = (sizes > NEGLIGIBLE * sizes.max()) | (len(values) <= MOST_LISTED_WHOLE)
        return table[np.append(intercept.any(), is_listed)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(LinearFit):
    """A result that classifies. With two classes, a positive score stands for the second."""

    classes: pd.Index

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return self.classes.to_numpy(copy=True)

    def decision_function(self, X: TableLike) -> Array:
        """f(x) for each input, with a column for each class if there are more than two."""
        return self._scores(X)

    def predict(self, X: TableLike) -> Array:
        """The label with the highest score."""
        return self.classes_[best_class(self._scores(X))]

    def score(self, X: TableLike, y: ColumnLike) -> float:
        """The share of the inputs whose label is predicted."""
        return float(np.mean(self.predict(X) == outcomes(y, X).to_numpy(object)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProbabilisticClassifier(Classifier):
    """A classifier with p(y | x) ∝ exp(κ f_y(x)), or with log-odds κ f(x)."""

    kappa: float = 1.0

    def predict_proba(self, X: TableLike) -> Array:
        """p(y | x), with a row for each input and a column for each of ``classes_``."""
        scores = self.kappa * self._scores(X)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, axis=1)


Multiplied = TypeVar("Multiplied", bound=Constraint | Objective)


def with_symbol(symbol: str, row: Multiplied, name: str = "") -> Multiplied:
    """The constraint or penalty, with a symbol for its multiplier in place of φ."""
    if isinstance(row, Objective):
        return replace(row, parts=(replace(row.parts[0], symbol=symbol, name=name),))
    return replace(row, symbol=symbol, name=name)


def coding_note(classes: pd.Index, low: int) -> str:
    """The note on how two classes became the numbers ``low`` and 1, unless they are those already."""
    first, second = classes.tolist()
    if [first, second] == [low, 1]:
        return ""
    return f"yᵢ is 1 for the class {second!r} and {Number(low)} for {first!r}."


def best_class(scores: Array) -> Array:
    """The position of the highest score in each row. A flat array holds the second class's lead."""
    return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)


def _squeezed(table: Array) -> Array:
    return table[:, 0] if table.shape[1] == 1 else table
