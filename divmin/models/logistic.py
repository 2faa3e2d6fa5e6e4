"""Maximum conditional entropy, whose duals are logistic regression and Gaussian-process classification."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from divmin.errors import ModelError, listing
from divmin.expressions import ONE, Array, Data, Features
from divmin.functions.generators.entropies import FERMI_DIRAC
from divmin.kernels.gram import Kernel
from divmin.language.conditional import Conditional
from divmin.language.divergences import neg_entropy
from divmin.language.moments import Moment
from divmin.language.parts import Constraint, Objective
from divmin.language.priors import divergence
from divmin.language.unknowns import Measure, Weights
from divmin.models.design import Design, factor_or_none
from divmin.models.fits import Coefficients, Model, ProbabilisticClassifier, coding_note, with_symbol
from divmin.models.penalties import PenaltyGroup, Regulariser, penalty_groups
from divmin.problem import Result
from divmin.tables.aliases import ColumnLike, TableLike


def logistic(
    X: TableLike,
    y: ColumnLike,
    C: float = 1.0,
    penalty: Regulariser = "l2",
    kernel: Kernel | None = None,
    *,
    intercept: bool = True,
    sample_weight: ColumnLike | None = None,
) -> Model[ProbabilisticClassifier]:
    """Maximise Σ H(p(· | xᵢ)), while the moments r = Σ (pᵢ − yᵢ) xᵢ stay near 0.

    The dual is scikit-learn's: maximise Σ log p(yᵢ | xᵢ) − R(w)/C. The free intercept is the multiplier
    of Σ (pᵢ − yᵢ) = 0. More than two classes give the multinomial model.

    Args:
        penalty: "l2" for R = ½‖w‖₂², which is the primal penalty ½C‖r‖₂²; "l1" for R = ‖w‖₁, which is
            ‖r‖∞ ≤ 1/C; a number q ≥ 1 or "inf" for R = ‖w‖_q; or None, like C = ∞, for r = 0. A list of
            (columns, penalty) or (columns, penalty, C) gives each group of features its own.
        kernel: replaces xᵢ by k(xᵢ, ·).
        sample_weight: a factor ωᵢ > 0 on each input's terms.
    """
    design = Design.of(X, kernel).centred() if intercept else Design.of(X, kernel)
    groups = penalty_groups(design, penalty, factor_or_none(C))
    return _logistic(design, y, groups, intercept, design.weights(sample_weight))


def gp_classification(X: TableLike, y: ColumnLike, kernel: Kernel) -> Model[ProbabilisticClassifier]:
    """The posterior mode under f ~ GP(0, k) and a logistic link: maximise Σ log p(yᵢ | f(xᵢ)) − ½‖f‖².

    It is kernel logistic regression with C = 1 and no intercept. ``decision_function`` gives the latent mode,
    and ``predict_proba`` the link at the mode, with no average over the posterior.
    """
    if kernel is None:
        raise ModelError(
            "A Gaussian process needs its covariance. Give a kernel, such as dm.kernels.rbf(gamma)."
        )
    design = Design.of(X, kernel)
    return _logistic(design, y, penalty_groups(design, "l2", ONE), intercept=False)


class _ConditionalEntropy(NamedTuple):
    """The unknown p, its negative entropy, the indicators of the labels, and ψ ↦ Σ ωᵢ (pᵢ − yᵢ) ψᵢ."""

    p: Weights
    objective: Objective
    observed: Data
    mismatch: Callable[[Features], Moment]


def _logistic(
    design: Design, y: ColumnLike, groups: list[PenaltyGroup], intercept: bool, weights: Data | None = None
) -> Model[ProbabilisticClassifier]:
    classes, codes = design.labels(y)
    if len(classes) == 2:
        entropy, outputs = _binary_entropy(design, codes, weights), ["coefficient"]
    else:
        entropy, outputs = _multinomial_entropy(design, classes, codes, weights), list(classes)
    terms = [group.primal_term(entropy.mismatch(group.features)) for group in groups]
    balance = [with_symbol("w₀", entropy.mismatch(design.ones) == 0, "intercept")] if intercept else []
    objective = sum((term for term in terms if isinstance(term, Objective)), entropy.objective)
    constraints = [term for term in terms if isinstance(term, Constraint)] + balance
    read = partial(_coefficients, design, groups, terms, balance, entropy, weights)
    make_fit = partial(ProbabilisticClassifier, design=design, read=read, classes=classes, outputs=outputs)
    return Model(objective, constraints, make_fit, [_legend(classes), design.note])


def _coefficients(
    design: Design,
    groups: list[PenaltyGroup],
    terms: Sequence[Constraint | Objective],
    balance: list[Constraint],
    entropy: _ConditionalEntropy,
    weights: Data | None,
    result: Result,
) -> Coefficients:
    """w from the multipliers of the groups' terms, and w₀ from that of the balance."""
    errors = (entropy.observed.value - np.ravel(result[entropy.p])).reshape(design.size, -1)
    if weights is not None:
        errors = weights.value[:, None] * errors
    outputs = errors.shape[1]
    w = np.zeros((design.features.shape[1], outputs))
    for group, term in zip(groups, terms, strict=True):
        w[group.columns] = np.reshape(result[term], (-1, outputs))
    w0 = np.ravel(result[balance[0]]) if balance else np.zeros(outputs)
    if outputs > 1:  # A constant added to every class changes nothing, and scikit-learn's sum to 0.
        w0 = w0 - w0.mean()
    C = groups[0].ridge_equivalent(w, errors) if len(groups) == 1 else None
    if C is None:
        return Coefficients(w, w0)
    return Coefficients(w, w0, C * errors, C or 1.0)


def _binary_entropy(design: Design, codes: Array, weights: Data | None) -> _ConditionalEntropy:
    """p has one entry for each input: the probability of the second class."""
    p, y = Measure(design.support, upper=1), Data("y", codes.astype(float))
    entropy = FERMI_DIRAC if weights is None else FERMI_DIRAC.times(weights)
    errors = p - y if weights is None else (p - y) * weights
    return _ConditionalEntropy(p, divergence(entropy, p, None, None), y, errors.__matmul__)


def _multinomial_entropy(
    design: Design, classes: pd.Index, codes: Array, weights: Data | None
) -> _ConditionalEntropy:
    """p is a distribution over the classes for each input."""
    p, delta = Conditional(design.support, classes), Data("δ", np.eye(len(classes))[codes].ravel())
    if weights is None:
        return _ConditionalEntropy(p, neg_entropy(p), delta, partial(p.expect, observed=delta))
    entropy = neg_entropy(p, weights=np.repeat(weights.value, len(classes)))
    return _ConditionalEntropy(p, entropy, delta, partial(p.expect, observed=delta, weights=weights.value))


def _legend(classes: pd.Index) -> str:
    if len(classes) == 2:
        return coding_note(classes, 0)
    return f"δᵢ is 1 where y is the class of input k, and else 0. The classes are {listing(classes)}."
