"""The features of a result, with all that is drawn of them, whether or not there is a solution."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.functions import Ball, Box, Function
from divmin.language.lowering import Sheet
from divmin.language.unknowns import Weights
from divmin.problem import Result

_COLUMNS = ["feature", "sheet", "target", "before", "after", "multiplier", "witness"]


def is_solved(result: Result) -> bool:
    return result.status in ("verified", "degenerate")


def region(result: Result, sheet: Sheet) -> Function:
    """The set that holds the residual, or the penalty on it."""
    return next(term.function for term in result._verdict.form.terms if term.name is sheet.multiplier)


def weights_of(result: Result) -> Weights:
    unknowns = result._declaration.unknowns
    if not unknowns or not isinstance(unknowns[0], Weights):
        raise ModelError("This picture needs a problem on a Distribution or a Measure.")
    return unknowns[0]


@dataclass(frozen=True, eq=False)
class Moments:
    """The constraints and penalties on the first unknown alone, but for those of a kernel."""

    result: Result

    @cached_property
    def p(self) -> Weights:
        return weights_of(self.result)

    @cached_property
    def prior(self) -> Array:
        size = self.p.variable.size
        uniform = np.full(size, float(self.p.mass.value if self.p.mass else 1) / size)
        return self.result._declaration.priors.get(self.p.variable, uniform)

    @property
    def mass(self) -> float:
        return float(self.p.mass.value * self.p.rows if self.p.mass else abs(self.prior).sum()) or 1.0

    @cached_property
    def declared(self) -> pd.DataFrame:
        """A row for each feature of each constraint."""
        sheets, witness = self.result._declaration.sheets, self.result.qualification.witness
        sizes = [sheet.residual.affine.size for sheet in sheets]
        if self.result.qualification.holds or witness is None or witness.size != sum(sizes):
            witness = np.zeros(sum(sizes))
        parts = zip(sheets, self.result._targets, np.split(witness, np.cumsum(sizes)[:-1]), strict=False)
        frames = [self._rows(k, *part) for k, part in enumerate(parts) if self._is_drawn(part[0])]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_COLUMNS)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The same, but the two ends of an interval, declared apart, come together again."""
        if (rows := self.declared).empty:
            raise ModelError("The problem has no features to draw. Give it a constraint on a moment.")
        rules = dict.fromkeys(rows, "first") | {
            "lower": "max",
            "upper": "min",
            "multiplier": "sum",
            "witness": "sum",
        }
        same = [rows["feature"], rows["before"].map("{:.9g}".format), rows["sheet"].where(~rows["is_box"], -1)]
        return rows.groupby([key.to_numpy() for key in same], sort=False).agg(rules).reset_index(drop=True)

    def feature(self, sheet: int, row: int) -> Array:
        """One feature's value at each point."""
        affine = self.result._declaration.sheets[sheet].residual.affine
        matrix = affine.matrix(self.p.variable)
        return (
            sparse.csr_array(matrix)[[row]].toarray()[0] if sparse.issparse(matrix) else np.asarray(matrix[row])
        )

    def _is_drawn(self, sheet: Sheet) -> bool:
        affine = sheet.residual.affine
        return affine.variables == (self.p.variable,) and (
            sheet.root is None or affine.size < self.p.variable.size
        )

    def _rows(self, k: int, sheet: Sheet, target: Array, witness: Array) -> pd.DataFrame:
        moment, labels, held = sheet.residual.affine.linear, sheet.residual.labels, region(self.result, sheet)
        below, above = (np.nan, np.nan) if sheet.root else _shadow(held, target.size)
        solution = self.result._solution if is_solved(self.result) else None
        columns = {
            "feature": [sheet.feature(j) if labels is None else str(labels[j]) for j in range(target.size)],
            "sheet": k,
            "row": range(target.size),
            "is_box": isinstance(held, Box),
            "target": target,
            "lower": target + below,
            "upper": target + above,
            "before": moment({self.p.variable: self.prior}),
            "after": moment(solution) if solution else np.nan,
            "multiplier": sheet.prices(solution) if solution else 0.0,
            "witness": witness,
            "unit": self.mass * _deviations(moment.matrix(self.p.variable), abs(self.prior)),
        }
        return pd.DataFrame(columns)


def _shadow(held: Function, size: int) -> tuple[Any, Any]:
    """How far a set reaches along each axis. A penalty has no edge."""
    if isinstance(held, Ball):
        reach = held.radius.value * held.norm.dual.axis_lengths(size)
        return -reach, reach
    return held.ends if isinstance(held, Box) else (np.nan, np.nan)


def _deviations(A: Any, q: Array) -> Array:
    """The standard deviation of each row of A under q, and 1 for a row that is constant."""
    q = q / q.sum() if q.any() else np.full(q.size, 1 / q.size)
    means = A @ q
    if sparse.issparse(A):
        variances = A.power(2) @ q - means**2
    else:
        variances = np.array([(row - mean) ** 2 @ q for row, mean in zip(A, means, strict=True)])
    return np.where(
        variances > (1e-7 if sparse.issparse(A) else 1e-13) ** 2 * means**2, np.sqrt(abs(variances)), 1
    )
