"""Regularised solutions of Ax ≈ b."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from divmin.errors import ModelError
from divmin.expressions import Array, Matrix
from divmin.language import inputs
from divmin.language.divergences import kl, squared_euclidean
from divmin.language.moments import Moment
from divmin.language.norms import norm
from divmin.language.parts import Objective
from divmin.language.unknowns import Measure, Vector, Weights
from divmin.models.design import Design, positive
from divmin.models.fits import Fit, Model
from divmin.models.penalties import ridge
from divmin.tables.aliases import ColumnLike, RadiusLike, TableLike


def tikhonov(
    A: TableLike, b: ColumnLike, alpha: float = 1.0, *, D: TableLike | None = None
) -> Model[InverseFit]:
    """Minimise ½‖Dx‖² + ‖Ax − b‖²/(2α), with D = I unless given. Then x = (AᵀA + αDᵀD)⁻¹Aᵀb.

    For D = I the dual is max ⟨φ, b⟩ − ½‖Aᵀφ‖² − ½α‖φ‖², and x = Aᵀφ.
    """
    design = Design.of(A)
    x = Vector(design.matrix.shape[1])
    misfit = ridge(_residual(design, x, b), positive(alpha, "α").reciprocal)
    return Model(_roughness(x, D) + misfit, [], partial(InverseFit, design=design, x=x))


def morozov(A: TableLike, b: ColumnLike, eps: RadiusLike, *, D: TableLike | None = None) -> Model[InverseFit]:
    """Minimise ½‖Dx‖² subject to ‖Ax − b‖ ≤ ε, the size of the noise, with D = I unless given.

    For D = I the dual is max ⟨φ, b⟩ − ½‖Aᵀφ‖² − ε‖φ‖. The solution is Tikhonov's at α = ε/‖φ‖.
    """
    design = Design.of(A)
    x = Vector(design.matrix.shape[1])
    return Model(
        _roughness(x, D), [norm(_residual(design, x, b)) <= eps], partial(InverseFit, design=design, x=x)
    )


def deconvolution(
    A: TableLike, b: ColumnLike, eps: RadiusLike, *, prior: ArrayLike | None = None, mass: float | None = None
) -> Model[InverseFit]:
    """Ruderman and Bialek's maximum entropy: minimise KL(x‖q) over x ≥ 0 subject to ‖Ax − b‖ ≤ ε.

    The solution is x = q exp(Aᵀφ), rescaled if it must have the total ``mass``.

    Args:
        A: the blur as a matrix; or a point-spread function with as many axes as b, for which Ax is
            ``scipy.signal.convolve(x, A, "same")`` and x has the shape of b.
        prior: q. By default it is flat, at the level that has the mass or else that fits b best.
    """
    shape = None
    if not sparse.issparse(A) and np.ndim(A) == np.ndim(b):
        shape = np.shape(b)
        A, b = _convolution(inputs.numbers(A, "The point-spread function"), shape), np.ravel(b)
        prior = np.ravel(prior) if prior is not None and np.shape(prior) == shape else prior
    design = Design.of(A)
    x = Measure(design.matrix.shape[1], mass=mass, name="x")
    residual = _residual(design, x, b)
    if prior is None and mass is None:
        prior = _flat_level(design, b)
    return Model(kl(x, prior), [norm(residual) <= eps], partial(InverseFit, design=design, x=x, shape=shape))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InverseFit(Fit):
    """The x of an inverse problem."""

    x: Weights
    shape: tuple[int, ...] | None = None

    @property
    def coef_(self) -> Array:
        """The solution x, in the shape of b if A is a point-spread function."""
        return self[self.x].reshape(self.shape or -1)

    def predict(self, A: TableLike) -> Array:
        """Ax, for new rows of A."""
        return self.design.at(A) @ self[self.x]

    @property
    def _parameter_table(self) -> pd.DataFrame:
        x = self[self.x]
        return pd.DataFrame({"entry": self.design.names or range(x.size), "x": x})


def _residual(design: Design, x: Weights, b: ColumnLike) -> Moment:
    return Matrix(inputs.borrowed("A", design.matrix)) @ x - design.responses(b, "b")


def _flat_level(design: Design, b: ColumnLike) -> float:
    """The c > 0 that minimises ‖A(c𝟙) − b‖, or 1 if there is none."""
    image = design.matrix @ np.ones(design.matrix.shape[1])
    overlap = image @ design.responses(b, "b")
    return float(overlap / (image @ image)) if overlap > 0 else 1.0


def _roughness(x: Vector, D: TableLike | None) -> Objective:
    """½‖Dx‖²."""
    if D is None:
        return squared_euclidean(x)
    matrix = Design.of(D).matrix
    if matrix.shape[1] != x.support.size:
        raise ModelError(f"D has {matrix.shape[1]:,} columns and A has {x.support.size:,}. Give both as many.")
    return norm(Matrix(inputs.borrowed("D", matrix)) @ x) ** 2 / 2


def _convolution(spread: Array, shape: tuple[int, ...]) -> sparse.csr_array:
    """The matrix of x ↦ convolve(x, spread, "same"), as a sum of one shift for each entry of ``spread``."""
    if not spread.ndim or not np.isfinite(spread).all() or not spread.any():
        raise ModelError("The point-spread function must be an array of finite numbers, not all 0.")
    targets, size = np.indices(shape).reshape(len(shape), -1), int(np.prod(shape))
    entries = []
    for place in np.argwhere(spread):
        sources = targets + ((np.array(spread.shape) - 1) // 2 - place)[:, None]
        rows = np.flatnonzero(np.all((sources >= 0) & (sources < np.array(shape)[:, None]), axis=0))
        entries.append(
            (np.full(rows.size, spread[*place]), rows, np.ravel_multi_index(sources[:, rows], shape))
        )
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), (size, size))
