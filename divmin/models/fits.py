"""A problem whose results predict, and those results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from divmin.expressions import Array, Number
from divmin.language.parts import Constraint, Objective
from divmin.models.design import Design, outcomes
from divmin.problem import Problem, Result
from divmin.problem.account import Account, TextTable
from divmin.verify import Omitted

MOST_ZEROS = 30
PESSIMISM = 100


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
        """With what the solution shows about the model's own approximations."""
        return self

    def _judged_again(self, omitted: Omitted, why: str) -> Self:
        """With the checker's verdict once it knows what the kernel's factor leaves out."""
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

    def path(self, constraint: Constraint, eps_values: Iterable[Any], **options: Any) -> list[Result]:
        """As ``Problem.path``."""
        return [self._fitted(result) for result in super().path(constraint, eps_values, **options)]

    def _fitted(self, result: Result) -> Fitted:
        fit = self._make_fit(**{each.name: getattr(result, each.name) for each in fields(result) if each.init})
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
    """A result that is a linear function of the features, or of a kernel's."""

    read: Callable[[Result], Coefficients]
    outputs: Sequence[Any] = field(default=("coefficient",))

    @property
    def coef_(self) -> Array:
        """w, with a row for each output."""
        if self.design.factor:
            raise AttributeError("With a kernel there is no coefficient for each feature. Read representer_.")
        return self._coefficients.w.T.copy()

    @property
    def intercept_(self) -> Array:
        """w₀, for each output."""
        (w, intercept, *_), centre = self._coefficients, self.design.centre
        return intercept.copy() if centre is None else intercept - centre @ w

    @property
    def representer_(self) -> Array:
        """The a of f = Σ aᵢ k(xᵢ, ·) + w₀, with a column for each output if there are several."""
        if (a := self._coefficients.representer) is None:
            raise AttributeError("The representer theorem needs one ℓ2 penalty on all features. Read coef_.")
        return _squeezed(a).copy()

    def _with_approximations_checked(self) -> Self:
        """Rounding errors eᵢ in K move the value by about ½ Σ eᵢaᵢ²/C, and usually by less."""
        a = self._coefficients.representer  # Read now, since a large X is not copied and may change.
        if self.design.rounding is None or a is None:
            return self
        doubt = float(np.sum(self.design.rounding @ a**2)) / (2 * self._coefficients.C)
        error = doubt / (PESSIMISM * abs(self.value)) if self.value else np.inf if doubt else 0.0
        if error <= self.outcome.tol:
            return self
        why = (
            f"Rounding in the Gram matrix, of up to {self.design.rounding.max():.1g}, could move the value "
            f"{self.value:.6g} by {doubt:.1g}. Centre and scale X, or lower C. To fit the rounded kernel "
            "all the same, give dm.kernels.factor(kernel, X) in its place."
        )
        return self._judged_again(Omitted(error), why)

    def _scores(self, X: Any) -> Array:
        w, intercept, *_ = self._coefficients
        return _squeezed(self.design.at(X) @ w + intercept)

    @cached_property
    def _coefficients(self) -> Coefficients:
        return self.read(self)

    @property
    def _parameter_table(self) -> pd.DataFrame:
        """The coefficients. A long list leaves out those that are 0."""
        (w, _, a, _), intercept, design = self._coefficients, self.intercept_, self.design
        if design.factor and a is not None:
            title, values, names = "representer of", a, design.support.index
        else:
            title, values, names = "feature", w, design.names
        table = pd.DataFrame(np.vstack([intercept, values]) + 0.0, columns=list(self.outputs))
        names = ["(intercept)", *(range(len(values)) if names is None else names)]
        table.insert(0, title, names, allow_duplicates=True)
        sizes = abs(values).max(axis=1)
        return table[np.append(intercept.any(), (sizes > 1e-7 * sizes.max()) | (len(values) <= MOST_ZEROS))]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(LinearFit):
    """A result that classifies. With two classes, a positive score stands for the second."""

    classes: pd.Index

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return self.classes.to_numpy(copy=True)

    def decision_function(self, X: Any) -> Array:
        """f(x) for each input, with a column for each class if there are more than two."""
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        """The label with the highest score."""
        scores = self._scores(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    def score(self, X: Any, y: Any) -> float:
        """The share of the inputs whose label is predicted."""
        return float(np.mean(self.predict(X) == outcomes(y, X).to_numpy(object)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProbabilisticClassifier(Classifier):
    """A classifier with p(y | x) ∝ exp(κ f_y(x)), or with log-odds κ f(x)."""

    kappa: float = 1.0

    def predict_proba(self, X: Any) -> Array:
        """p(y | x), with a row for each input and a column for each of ``classes_``."""
        scores = self.kappa * self._scores(X)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, axis=1)


Row = TypeVar("Named", bound=Constraint | Objective)


def with_symbol(symbol: str, row: Row, name: str = "") -> Row:
    """The constraint or penalty, with a symbol for its multiplier in place of φ."""
    names: dict[str, Any] = {"symbol": symbol, "name": name}
    return replace(
        row, **({"parts": (replace(row.parts[0], **names),)} if isinstance(row, Objective) else names)
    )


def coding_note(classes: pd.Index, low: int) -> str:
    """The note on how two classes became the numbers ``low`` and 1, unless they are those already."""
    first, second = classes.tolist()
    if [first, second] == [low, 1]:
        return ""
    return f"yᵢ is 1 for the class {second!r} and {Number(low)} for {first!r}."


def _squeezed(table: Array) -> Array:
    return table[:, 0] if table.shape[1] == 1 else table
