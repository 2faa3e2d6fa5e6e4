"""Classifiers that reward a margin yᵢf(xᵢ): the support vector machine, and boosting."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from divmin.duality import Pairing
from divmin.errors import ModelError
from divmin.kernels.gram import Kernel, points
from divmin.language.divergences import kl
from divmin.language.norms import norm
from divmin.language.parts import Objective
from divmin.language.unknowns import Measure, Vector
from divmin.linear import Affine, Features, LinearKernelFeatures
from divmin.models.design import Design, positive
from divmin.models.fits import Classifier, Coefficients, Model, Probabilities, called
from divmin.problem import Result
from divmin.symbols import ONE, Array, Data

STUMPS_PER_FEATURE = 16


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Machine(Classifier):
    """A support vector machine."""

    @property
    def alpha_(self) -> Array:
        """The dual variables, with 0 ≤ α ≤ C. The representer coefficients are yᵢαᵢ."""
        return abs(self.representer_)

    @property
    def support_(self) -> Array:
        """The rows of the support vectors: those whose α is above a millionth of the largest."""
        return np.flatnonzero(self.alpha_ > 1e-6 * self.alpha_.max())


def svm(X: Any, y: Any, C: float = 1.0, kernel: Kernel | None = None, intercept: bool = True) -> Model[Machine]:
    """Minimise ½‖w‖² + C Σ ξᵢ subject to yᵢ(⟨w, xᵢ⟩ + w₀) ≥ 1 − ξᵢ and ξ ≥ 0, for two classes.

    The derived dual is max Σ αᵢ − ½ (y∘α)ᵀK(y∘α) over 0 ≤ α ≤ C, with Σ yᵢαᵢ = 0 if there is an intercept.
    Where several intercepts are optimal, the predictions use the middle one.
    """
    design, cost = Design.of(X, kernel), positive(C, "C")
    classes, codes = design.labels(y, most=2)
    signs = Data("y", 2.0 * codes - 1)
    w, xi = Vector(design.features.shape[1], name="w"), Measure(design.support, name="ξ")
    features = design.features if design.factor else LinearKernelFeatures(design.features.entries)
    scores = features @ w + design.ones @ Vector(1, name="w₀") if intercept else features @ w
    margin = called("α", replace(scores * signs + xi - ONE, labels=xi.labels) >= 0, "margin")
    slack = Objective((), (Pairing(Affine.of(cost, design.size), xi.affine),), (xi,))

    def read(result: Result) -> Coefficients:
        a = signs.value * np.asarray(result[margin]).clip(0, cost.value)
        w0 = _middle(signs.value - design.features(result[w]), int(codes.sum())) if intercept else 0.0
        return Coefficients(result[w][:, None], np.array([w0]), a[:, None])

    kind = partial(Machine, _design=design, _read=read, _classes=classes)
    legend = f"{_legend(classes)} Kᵢⱼ is {'k(xᵢ, xⱼ)' if design.factor else '⟨xᵢ, xⱼ⟩'}."
    return Model(norm(w) ** 2 / 2 + slack, [margin], kind, [legend, design.note])


def _middle(kinks: Array, positives: int) -> float:
    """The hinge loss, as a function of w₀, starts with slope −n₊ and gains 1 at each kink."""
    return float(np.sort(kinks)[positives - 1 : positives + 1].mean())


@dataclass(frozen=True, eq=False)
class Ensemble(Design):
    """The features h(x) that weak learners make of the inputs."""

    learners: Callable[[Any], Any] = field(kw_only=True)

    def at(self, X: Any, unseen_allowed: bool = False) -> Any:
        return self.learners(X)


def boosting(
    X: Any, y: Any, eps: float = 0.01, learners: Callable[[Any], Any] | None = None, *, ord: float | str = "inf"
) -> Model[Probabilities]:
    """Minimise KL(p‖1/m) over weights p ≥ 0 on the examples, at which no learner has an edge: ‖Σ pᵢyᵢhᵢ‖∞ ≤ ε.

    The dual is the exponential loss, max 1 − (1/m) Σ exp(−yᵢ⟨w, hᵢ⟩) − ε‖w‖₁, and the log-odds are 2⟨w, h(x)⟩.

    Args:
        learners: maps inputs to a matrix with a column for each weak learner. By default these are a
            constant, and decision stumps ±1 at up to 16 quantiles of each feature.
        ord: the norm of the edges. Its dual norm regularises w.
    """
    raw = Design.of(X)
    classes, codes = raw.labels(y, most=2)
    if learners is not None and not callable(learners):
        raise ModelError(
            "learners must be a function of the inputs. To use the columns of X, give lambda X: X."
        )
    outputs = _stumps(raw) if learners is None else learners
    votes = Design.of(outputs(X))
    if votes.size != raw.size:
        raise ModelError(f"The learners gave {votes.size:,} rows for {raw.size:,} inputs. Give one for each.")
    design = Ensemble(raw.support, votes.matrix, votes.names, None, learners=lambda X: votes.at(outputs(X)))
    p, signs = Measure(raw.support), Data("y", 2.0 * codes - 1)
    edges = replace(-(p * signs) @ Features(Data("h", votes.matrix)), labels=votes.names)
    weak = called("w", norm(edges, ord) <= eps, "edge")

    def read(result: Result) -> Coefficients:
        return Coefficients(np.reshape(result[weak], (-1, 1)), np.zeros(1))

    kind = partial(Probabilities, _design=design, _read=read, _classes=classes, _kappa=2.0)
    return Model(kl(p, 1 / raw.size), [weak], kind, [_legend(classes) + " Each qᵢ is 1/m."])


def _stumps(design: Design) -> Callable[[Any], pd.DataFrame]:
    """Each cut lies midway between two neighbouring values of its feature."""
    cuts = []
    for j, column in enumerate(points(design.matrix).T):
        values = np.unique(column)
        if len(values) > STUMPS_PER_FEATURE + 1:
            shares = np.linspace(0, 1, STUMPS_PER_FEATURE + 2)[1:-1]
            below = np.searchsorted(values, np.quantile(column, shares, method="lower")).clip(
                max=len(values) - 2
            )
        else:
            below = np.arange(len(values) - 1)
        cuts += [(j, (values[k] + values[k + 1]) / 2) for k in np.unique(below)]
    features, thresholds = np.array([j for j, _ in cuts], int), np.array([cut for _, cut in cuts])
    names = [f"{design.names[j] if design.names else f'x{j}'} > {cut:.6g}" for j, cut in cuts]
    if len(set(names)) < len(names):
        names = [f"{name} (stump {k})" for k, name in enumerate(names)]

    def outputs(X: Any) -> pd.DataFrame:
        votes = np.where(points(design.at(X))[:, features] > thresholds, 1.0, -1.0)
        return pd.DataFrame(np.column_stack([np.ones(len(votes)), votes]), columns=["constant", *names])

    return outputs


def _legend(classes: pd.Index) -> str:
    return f"yᵢ is +1 for the class {classes.tolist()[1]!r} and −1 for {classes.tolist()[0]!r}."
