"""The maximum mean discrepancy: a distance between weights and a sample, in a kernel's Hilbert space."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Data, KernelFeatures, Padding
from divmin.functions.norms import Lp
from divmin.kernels import Factor, factor
from divmin.kernels.gram import Kernel, points
from divmin.language import inputs
from divmin.language.density import Density
from divmin.language.features import FeatureMap, FeatureValues, as_matrix
from divmin.language.moments import Moment
from divmin.language.norms import Length
from divmin.language.sources import ColumnNamed, Itself, Source, source_of
from divmin.language.support import Support
from divmin.language.unknowns import Weights
from divmin.tables.aliases import PerEntry, TableLike
from divmin.tables.frames import as_pandas


def mmd(p: Weights | Density, sample: TableLike, kernel: Kernel, *, weights: PerEntry | None = None) -> Length:
    """‖Σᵢ pᵢ k(tᵢ, ·) − (1/m) Σⱼ k(sⱼ, ·)‖, for the support t and a sample s. Bound it, or use it as a penalty.

    ``weights`` replace 1/m. They are rescaled to sum to the mass of p, or to 1 if that is free.
    The multiplier is the function φ of the kernel's space, given by its values on the support and then
    on the other points of the sample. For KL, p ∝ q exp φ.

    A Density has finitely many moments, so its kernel must be a ``dm.kernels.factor``, and φ is in the
    coordinates of that.
    """
    if isinstance(p, Density):
        return _of_density(p, sample, kernel, weights)
    if not isinstance(p, Weights) or p.rows > 1:
        raise ModelError(f"mmd takes a Distribution, a Measure or a Density first, not a {type(p).__name__}.")
    psi, support, drawn = _coordinates(p.support, as_pandas(sample))
    return discrepancy(p, psi, support, drawn, kernel, _shares(sample, len(drawn), weights))


def discrepancy(
    p: Weights, coordinates: Source, support: Array, drawn: Array, kernel: Kernel, shares: Array
) -> Length:
    """As ``mmd``, from the ``coordinates`` of the support and of a sample whose shares sum to 1."""
    everywhere, places = _union(support, drawn)
    mass = 1 if p.mass is None else p.mass.value
    empirical = np.bincount(places, mass * shares, len(everywhere))
    padded = p.affine
    if len(everywhere) > len(support):
        padded = padded.through(Padding(len(support), len(everywhere)))
    labels = p.labels if padded is p.affine else None
    residual = Moment(padded - Affine.of(Data("b", empirical)), labels, False, (p,))
    L = factor(kernel, everywhere)
    psi = FeatureMap(_Embedding(coordinates, L), L.matrix)
    return Length.measuring(
        residual, Lp(2), KernelFeatures(FeatureValues("L", L.matrix, digest=None, psi=psi)).T, L.note
    )


@dataclass(frozen=True, eq=False)
class _Embedding(Source):
    """The rows of a kernel's factor at any points."""

    coordinates: Source
    factor: Factor

    def __call__(self, support: Support) -> Array:
        rows, width = as_matrix(self.coordinates(support)), self.factor.landmarks.shape[1]
        if rows.shape[1] != width:
            raise ModelError(f"The support has {width} coordinates, but these points have {rows.shape[1]}.")
        return self.factor.embed(rows)


def _of_density(p: Density, sample: TableLike, kernel: Kernel, weights: PerEntry | None) -> Length:
    if not isinstance(kernel, Factor):
        raise ModelError(
            "On a Density, mmd needs a kernel of finite rank, such as "
            "dm.kernels.factor(kernel, grid, tol=1e-4) for a grid over the domain. "
            "For the whole kernel on a grid, use dm.models.kernel_density."
        )
    features = kernel.embed(points(sample, "The points of the sample"))
    residual = p.expect(kernel.embed) - _shares(sample, len(features), weights) @ features
    return Length.measuring(residual, Lp(2), note=kernel.note)


def _shares(sample: TableLike, size: int, weights: PerEntry | None) -> Array:
    """The weights of the sample, summing to 1. A Series is matched to a labelled sample by its index."""
    index = sample.index if isinstance(sample, pd.Series | pd.DataFrame) else None
    shares = np.broadcast_to(inputs.vector(1 if weights is None else weights, size, "The weight", index), size)
    inputs.require((shares >= 0) & shares.any(), shares, "The weight", "Give weights ≥ 0, not all 0.")
    return shares / shares.sum()


def _coordinates(support: Support, sample: TableLike) -> tuple[Source, Array, Array]:
    """The support and the sample as rows of numbers. The columns of two DataFrames are matched by name."""
    given = support.points
    source: Source = Itself()
    if isinstance(given, pd.DataFrame) and isinstance(sample, pd.Series) and sample.name in given:
        sample = sample.to_frame()
    if isinstance(given, pd.DataFrame) and isinstance(sample, pd.DataFrame):
        source = source_of({name: ColumnNamed(name) for name in sample.columns}, support)
        given = as_matrix(source(support))
    ours, theirs = points(given, "The points of the support"), points(sample, "The points of the sample")
    if ours.shape[1] != theirs.shape[1]:
        raise ModelError(
            f"The points of the support have {ours.shape[1]} coordinates, and those of the sample "
            f"{theirs.shape[1]}. Give the sample a row for each point, with the support's columns."
        )
    return source, ours, theirs


def _union(support: Array, sample: Array) -> tuple[Array, Array]:
    """The support followed by the sample's other points, once each, and the place of each of the sample."""
    both = np.vstack([support, sample]) + 0.0  # Adding 0 makes −0 and 0 one point.
    n = len(support)
    _, first, inverse = np.unique(both, axis=0, return_index=True, return_inverse=True)
    kept = np.concatenate([np.arange(n), np.sort(first[first >= n])])
    return both[kept], np.searchsorted(kept, first[inverse.ravel()[n:]])
