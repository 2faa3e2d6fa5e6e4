"""Gaussian-process regression in which the noise varies with the input: ψ = (y, y²) ⊗ k(x, ·)."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import ONE, Array, Data
from divmin.functions.gaussian import GaussianEntropy
from divmin.kernels.gram import Kernel
from divmin.language.moments import Moment
from divmin.language.parts import Constraint, Objective, Part
from divmin.language.unknowns import Vector
from divmin.models.design import Design, positive
from divmin.models.fits import Coefficients, LinearFit, Model, with_symbol
from divmin.models.penalties import ridge
from divmin.problem import Result
from divmin.tables.aliases import ColumnLike, TableLike


def heteroscedastic_gp(
    X: TableLike,
    y: ColumnLike,
    kernel: Kernel | None,
    C: float = 1.0,
    *,
    intercept: bool = True,
    standardise: bool = True,
    sample_weight: ColumnLike | None = None,
) -> Model[GaussianFit]:
    """Maximise Σ H(p(· | xᵢ)) while the moments of (y, y²) ⊗ k(x, ·) stay near the sample's, at a price ½C‖·‖².

    Each p(· | xᵢ) is Gaussian, so the unknowns are its moments μᵢ and Sᵢ. The dual is the MAP estimate
    of p(y | x) ∝ exp(a(x) y + c(x) y²), with a and c drawn from GP(0, Ck).

    Args:
        intercept: gives a and c a free constant each, to which they return far from the data.
        standardise: fits y less its mean, over its standard deviation. Predictions are in the units of y.
        sample_weight: a factor ωᵢ > 0 on each input's terms.
    """
    design, factor = Design.of(X, kernel), positive(C, "C")
    responses = design.responses(y)
    if (intercept or standardise) and not np.ptp(responses):
        raise ModelError("y has one value throughout, so its likelihood has no maximum. Give a y that varies.")
    weights = design.weights(sample_weight) or ONE
    centre, spread = 0.0, 1.0
    if standardise:
        counts = np.broadcast_to(weights.value, responses.shape)
        centre = float(np.average(responses, weights=counts))
        spread = float(np.sqrt(np.average((responses - centre) ** 2, weights=counts)))
    z = Data("y", (responses - centre) / spread)
    mu, S = Vector(design.size, name="μ"), Vector(design.size, name="S")
    entropy = Objective((Part(GaussianEntropy(weights), mu, second=S),), unknowns=(mu, S))
    errors = {"a": (mu - z) * weights, "c": (S - z.map(np.square)) * weights}
    penalties = [with_symbol(name, ridge(r @ design.features, factor)) for name, r in errors.items()]
    balances = [with_symbol(f"{name}₀", r @ design.ones == 0) for name, r in errors.items() if intercept]
    read = partial(_coefficients, penalties, balances, list(errors.values()), float(factor.value))
    make_fit = partial(GaussianFit, design=design, read=read, outputs=("a", "c"), centre=centre, spread=spread)
    legend = f"y is standardised by its mean {centre:.6g} and its standard deviation {spread:.6g}."
    return Model(sum(penalties, entropy), balances, make_fit, [legend if standardise else "", design.note])


def _coefficients(
    penalties: Sequence[Objective], balances: list[Constraint], errors: list[Moment], C: float, result: Result
) -> Coefficients:
    """The multipliers of the penalties and of the balances, with a column for a and one for c."""
    w = np.column_stack([result[penalty] for penalty in penalties])
    constants = np.array([result[balance] for balance in balances] or [0.0, 0.0])
    return Coefficients(w, constants, -C * np.column_stack([result[r] for r in errors]), C)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GaussianFit(LinearFit):
    """A Gaussian for each input, with mean −a(x)/(2c(x)) and variance −1/(2c(x))."""

    centre: float
    spread: float

    def predict(self, X: TableLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean of y, and its standard deviation if asked. Both are NaN where c(x) ≥ 0, with a warning."""
        a, c = self._scores(X).T
        if improper := int(np.sum(c >= 0)):
            message = f"At {improper:,} of the inputs c(x) ≥ 0, so there is no Gaussian. Try a smaller C."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        variance = -0.5 / np.where(c < 0, c, np.nan)
        mean = self.centre + self.spread * a * variance
        return (mean, self.spread * np.sqrt(variance)) if return_std else mean
