"""Boosting, as the dual of the flattest weighting of the examples that leaves no learner an edge."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.expressions import Array, Data, Features
from divmin.kernels.gram import points
from divmin.language.divergences import kl
from divmin.language.inputs import borrowed
from divmin.language.norms import norm
from divmin.language.parts import Constraint
from divmin.language.unknowns import Measure
from divmin.models.design import Design
from divmin.models.fits import Coefficients, Model, ProbabilisticClassifier, coding_note, with_symbol
from divmin.problem import Result
from divmin.tables.aliases import ColumnLike, DenseOrSparse, TableLike
from divmin.tables.snapshots import Snapshot

# Enough cuts to follow a smooth boundary, and few enough for the problem to stay small.
STUMPS_PER_FEATURE = 16

# From the inputs, in the form in which they were given, to a column for each weak learner.
Learners: TypeAlias = Callable[[Any], TableLike]


@dataclass(frozen=True, eq=False)
class LearnerDesign(Design):
    """The features h(x) that weak learners make of the inputs."""

    learners: Learners = field(kw_only=True)

    def at(self, X: TableLike, unseen_allowed: bool = False) -> DenseOrSparse:
        return super().at(self.learners(X))


def boosting(
    X: TableLike,
    y: ColumnLike,
    eps: float = 0.01,
    learners: Learners | None = None,
    *,
    ord: float | str = "inf",
    sample_weight: ColumnLike | None = None,
) -> Model[ProbabilisticClassifier]:
    """Minimise KL(p‖1/m) over weights p ≥ 0 on the examples, at which no learner has an edge: ‖Σ pᵢyᵢhᵢ‖∞ ≤ ε.

    The dual is the exponential loss, max 1 − (1/m) Σ exp(−yᵢ⟨w, hᵢ⟩) − ε‖w‖₁, and the log-odds are 2⟨w, h(x)⟩.

    Args:
        learners: maps inputs to a matrix with a column for each weak learner. By default these are a
            constant, and decision stumps ±1 at up to 16 quantiles of each feature.
        ord: the norm of the edges. Its dual norm regularises w.
        sample_weight: replaces 1/m, once it is scaled to sum to 1.
    """
    raw = Design.of(X)
    classes, codes = raw.labels(y, most=2)
    if learners is not None and not callable(learners):
        raise ModelError(
            "learners must be a function of the inputs. To use the columns of X, give lambda X: X."
        )
    weights = raw.weights(sample_weight)
    counts = np.ones(raw.size) if weights is None else weights.value
    outputs = _stumps(raw, counts) if learners is None else Snapshot(learners)
    votes = Design.of(outputs(X))
    if votes.size != raw.size:
        raise ModelError(f"The learners gave {votes.size:,} rows for {raw.size:,} inputs. Give one for each.")
    design = LearnerDesign(raw.support, votes.matrix, votes.psi, learners=outputs)
    p, signs = Measure(raw.support), Data("y", 2.0 * codes - 1)
    edges = replace(-(p * signs) @ Features(borrowed("h", votes.matrix)), labels=votes.names)
    weak = with_symbol("w", norm(edges, ord) <= eps, "edge")
    read = partial(_coefficients, weak)
    make_fit = partial(ProbabilisticClassifier, design=design, read=read, classes=classes, kappa=2.0)
    legend = "Each qᵢ is 1/m." if weights is None else "Each qᵢ is a share of the sample's weight."
    return Model(kl(p, counts / counts.sum()), [weak], make_fit, [coding_note(classes, -1), legend])


def _coefficients(edge: Constraint, result: Result) -> Coefficients:
    return Coefficients(np.reshape(result[edge], (-1, 1)), np.zeros(1))


def _stumps(design: Design, counts: Array) -> Learners:
    """The default learners: a constant, and sign(xⱼ − c) for some cuts c of each feature."""
    counts = counts / min(counts.min(), 1)
    cuts = [(j, cut) for j, column in enumerate(points(design.matrix).T) for cut in _cuts(column, counts)]
    features, thresholds = np.array([j for j, _ in cuts], int), np.array([cut for _, cut in cuts])
    names = [f"{design.names[j] if design.names else f'x{j}'} > {cut:.6g}" for j, cut in cuts]
    if len(set(names)) < len(names):
        names = [f"{name} (stump {k})" for k, name in enumerate(names)]
    return partial(_votes, design, features, thresholds, names)


def _cuts(column: Array, counts: Array) -> Array:
    """Midpoints between neighbouring values: all, or those at even quantiles if rows repeat by ``counts``."""
    values, places = np.unique(column, return_inverse=True)
    below = np.arange(len(values) - 1)
    if below.size > STUMPS_PER_FEATURE:
        shares = np.linspace(0, 1, STUMPS_PER_FEATURE + 2)[1:-1]
        ranks = np.floor(shares * (counts.sum() - 1))
        cumulative = np.cumsum(np.bincount(places, counts))
        below = np.unique(np.searchsorted(cumulative, ranks, "right").clip(max=len(values) - 2))
    return (values[below] + values[below + 1]) / 2


def _votes(design: Design, features: Array, thresholds: Array, names: list[str], X: TableLike) -> pd.DataFrame:
    votes = np.where(points(design.at(X))[:, features] > thresholds, 1.0, -1.0)
    return pd.DataFrame(np.column_stack([np.ones(len(votes)), votes]), columns=["constant", *names])
