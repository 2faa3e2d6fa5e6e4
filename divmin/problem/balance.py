"""Each feature against its target, under the prior and under the solution, whether or not there is one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.duality import Form
from divmin.errors import ModelError
from divmin.expressions import Array, Point, row_blocks
from divmin.functions import Ball, Box, Function
from divmin.language.inputs import require_unchanged
from divmin.language.lowering import Declaration, ReportedTerm
from divmin.language.unknowns import Weights
from divmin.tables.aliases import DenseOrSparse

_COLUMNS = ["constraint", "feature", "term", "target", "lower", "upper", "before", "after", "multiplier"]
_COLUMNS += ["witness", "unit"]
# A standard deviation below this share of the mean is rounding. Sparse rows lose half their digits to squares.
_CONSTANT_DENSE, _CONSTANT_SPARSE = 1e-13, 1e-7


@dataclass(frozen=True, eq=False)
class Balance:
    """The constraints and penalties on the first unknown alone.

    Attributes:
        form: the problem with its Parameters at the values that they had.
        targets: those of each reported term.
        witness: the direction that separates or touches, if no qualification holds.
    """

    declaration: Declaration
    form: Form
    targets: list[Array]
    solution: Point | None
    witness: Array | None

    @cached_property
    def p(self) -> Weights:
        unknowns = self.declaration.unknowns
        if not unknowns or not isinstance(unknowns[0], Weights):
            raise ModelError("This needs a problem on a Distribution or a Measure.")
        return unknowns[0]

    @cached_property
    def prior(self) -> Array:
        """The weights that count as "before": the prior, or else equal ones.

        They are scaled to a fixed mass, so that shares add up to 1 before as they do after.
        """
        size = self.p.variable.size
        mass = float(self.p.mass.value * self.p.rows) if self.p.mass else None
        prior = self.declaration.priors.get(self.p.variable, np.full(size, (mass or 1) / size))
        return prior * (mass / prior.sum()) if mass and np.all(prior >= 0) and prior.any() else prior

    @property
    def mass(self) -> float:
        return float(self.p.mass.value * self.p.rows if self.p.mass else abs(self.prior).sum()) or 1.0

    def region(self, reported: ReportedTerm) -> Function:
        """The set that holds the residual, or the penalty on it."""
        return next(term.function for term in self.form.terms if term.name is reported.multiplier)

    @cached_property
    def declared(self) -> pd.DataFrame:
        """A row for each feature of each constraint, but for those of a kernel."""
        require_unchanged(self.declaration.form)
        reported_terms = self.declaration.reported_terms
        sizes = [reported.residual.affine.size for reported in reported_terms]
        witness = self.witness
        if witness is None or witness.size != sum(sizes):
            witness = np.zeros(sum(sizes))
        witnesses = np.split(witness, np.cumsum(sizes)[:-1])
        frames = [
            self._rows(k, witnesses[k])
            for k, reported in enumerate(reported_terms)
            if self._has_features(reported)
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_COLUMNS)

    @cached_property
    def table(self) -> pd.DataFrame:
        """As ``declared``, with one row for a feature that has both a lower and an upper bound."""
        if (rows := self.declared).empty:
            raise ModelError("The problem has no features to draw. Give it a constraint on a moment.")
        rules = dict.fromkeys(rows, "first") | {"lower": "max", "upper": "min"}
        rules |= {"multiplier": "sum", "witness": "sum"}
        same = [rows["feature"], rows["before"].map("{:.9g}".format), rows["term"].where(~rows["is_box"], -1)]
        return rows.groupby([key.to_numpy() for key in same], sort=False).agg(rules).reset_index(drop=True)

    @cached_property
    def with_distances(self) -> pd.DataFrame:
        """As ``declared``, and one row for each kernel's distance and each ball, which have no deviation."""
        rows: list[dict[str, object]] = []
        for k, reported in enumerate(self.declaration.reported_terms):
            affine = reported.residual.affine
            if affine.variables != (self.p.variable,) or self._has_features(reported) or reported.root is None:
                continue
            points = {"before": {self.p.variable: self.prior}, "after": self.solution}
            row: dict[str, object] = {"constraint": reported.name, "feature": "distance", "term": k}
            row |= {"target": 0.0, "witness": 0.0}
            row |= {when: np.linalg.norm(reported.root(affine(at))) for when, at in points.items() if at}
            rows.append(row)
        for ball in self.declaration.balls:
            lower, upper = (-np.inf, ball.bound) if ball.key.sign > 0 else (ball.bound, np.inf)
            numbers = {"target": ball.bound, "lower": lower, "upper": upper, "witness": np.nan}
            if ball.divergence.unknowns[0] is self.p and len(ball.divergence.unknowns) == 1:
                numbers["before"] = round(ball.achieved({self.p.variable: self.prior}), 14) + 0.0
            if self.solution:
                numbers |= {"after": ball.achieved(self.solution), "multiplier": ball.price(self.solution)}
            rows.append({"constraint": ball.name, "feature": "divergence", **numbers})
        if not rows:
            return self.declared
        return pd.DataFrame([*self.declared.to_dict("records"), *rows], columns=_COLUMNS)

    def feature(self, reported: int, row: int) -> Array:
        """One feature's value at each point."""
        matrix = self.declaration.reported_terms[reported].residual.affine.matrix(self.p.variable)
        if sparse.issparse(matrix):
            return sparse.csr_array(matrix)[[row]].toarray()[0]
        return np.asarray(matrix[row])

    def _has_features(self, reported: ReportedTerm) -> bool:
        affine = reported.residual.affine
        is_kernel = reported.root is not None and affine.size >= self.p.variable.size
        return affine.variables == (self.p.variable,) and not is_kernel

    def _rows(self, k: int, witness: Array) -> pd.DataFrame:
        reported, target = self.declaration.reported_terms[k], self.targets[k]
        moment, labels, region = (
            reported.residual.affine.linear,
            reported.residual.labels,
            self.region(reported),
        )
        below, above = (np.nan, np.nan) if reported.root else _axis_ranges(region, target.size)
        columns = {
            "constraint": reported.name,
            "feature": [reported.feature(j) if labels is None else str(labels[j]) for j in range(target.size)],
            "term": k,
            "row": range(target.size),
            "is_box": isinstance(region, Box),
            "target": target,
            "lower": target + below,
            "upper": target + above,
            "before": moment({self.p.variable: self.prior}),
            "after": moment(self.solution) if self.solution else np.nan,
            "multiplier": reported.phi(self.solution) if self.solution else 0.0,
            "witness": witness,
            "unit": self.mass * _deviations(moment.matrix(self.p.variable), abs(self.prior)),
        }
        return pd.DataFrame(columns)


def _axis_ranges(region: Function, size: int) -> tuple[Array | float, Array | float]:
    """How far a set reaches along each axis. A penalty has no edge."""
    if isinstance(region, Ball):
        reach = region.radius.value * region.norm.dual.axis_lengths(size)
        return -reach, reach
    return region.ends if isinstance(region, Box) else (np.nan, np.nan)


def _deviations(A: DenseOrSparse, q: Array) -> Array:
    """The standard deviation of each row of A under q, and 1 for a row that is constant."""
    q = q / q.sum() if q.any() else np.full(q.size, 1 / q.size)
    means = A @ q
    if sparse.issparse(A):
        variances, floor = sparse.csr_array(A).power(2) @ q - means**2, _CONSTANT_SPARSE
    else:
        blocks = row_blocks(*A.shape[::-1])
        variances, floor = sum((A[:, k] - means[:, None]) ** 2 @ q[k] for k in blocks), _CONSTANT_DENSE
    return np.where(variances > (floor * means) ** 2, np.sqrt(abs(variances)), 1)
