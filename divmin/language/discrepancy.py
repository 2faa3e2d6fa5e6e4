"""The maximum mean discrepancy: a distance between weights and a sample, in a kernel's Hilbert space."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.functions.norms import Lp
from divmin.kernels import factor
from divmin.kernels.gram import Kernel, points
from divmin.language import inputs
from divmin.language.features import Support
from divmin.language.moments import Moment
from divmin.language.norms import Length
from divmin.language.unknowns import Weights
from divmin.linear import Affine, Padding
from divmin.symbols import Array, Data


def mmd(p: Weights, sample: Any, kernel: Kernel, *, weights: Any = None) -> Length:
    """‖Σᵢ pᵢ k(tᵢ, ·) − (1/m) Σⱼ k(sⱼ, ·)‖, for the support t and a sample s. Bound it, or use it as a penalty.

    ``weights`` replace 1/m. They are rescaled to sum to the mass of p, or to 1 if that is free.
    The multiplier is the function φ of the kernel's space, given by its values on the support and then
    on the other points of the sample. For KL, p ∝ q exp φ.
    """
    if not isinstance(p, Weights) or p.rows > 1:
        raise ModelError(
            f"mmd takes a Distribution or a Measure first, not a {type(p).__name__}. "
            "For a density, use dm.models.kernel_density."
        )
    support, drawn = _coordinates(p.support, sample)
    everywhere, places = _union(support, drawn)
    shares = np.broadcast_to(
        inputs.vector(1 if weights is None else weights, len(drawn), "The weight"), len(drawn)
    )
    inputs.require((shares >= 0) & shares.any(), shares, "The weight", "Give weights ≥ 0, not all 0.")
    mass = 1 if p.mass is None else p.mass.value
    empirical = np.bincount(places, shares * (mass / shares.sum()), len(everywhere))
    padded = (
        p.affine
        if len(everywhere) == len(support)
        else p.affine.through(Padding(len(support), len(everywhere)))
    )
    labels = p.labels if padded is p.affine else None
    residual = Moment(padded - Affine.of(Data("b", empirical)), labels, False, (p,))
    L = factor(kernel, everywhere)
    length = Length.measuring(residual, Lp(2), L._features.T)
    return replace(length, parts=(replace(length.parts[0], note=L._note),))


def _coordinates(support: Support, sample: Any) -> tuple[Array, Array]:
    """The support and the sample as rows of numbers. The columns of two DataFrames are matched by name."""
    given = np.arange(support.size) if support.points is None else support.points
    if isinstance(given, pd.DataFrame) and isinstance(sample, pd.Series) and sample.name in given:
        sample = sample.to_frame()
    if isinstance(given, pd.DataFrame) and isinstance(sample, pd.DataFrame):
        given = pd.concat([support.column(name) for name in sample.columns], axis=1)
    ours, theirs = points(given, "The points of the support"), points(sample, "The points of the sample")
    if ours.shape[1] != theirs.shape[1]:
        raise ModelError(
            f"The points of the support have {ours.shape[1]} coordinates, and those of the sample "
            f"{theirs.shape[1]}. Give the sample a row for each point, with the support's columns."
        )
    return ours, theirs


def _union(support: Array, sample: Array) -> tuple[Array, Array]:
    """The support followed by the sample's other points, once each, and the place of each of the sample."""
    both, n = np.vstack([support, sample]) + 0.0, len(support)
    _, first, inverse = np.unique(both, axis=0, return_index=True, return_inverse=True)
    kept = np.concatenate([np.arange(n), np.sort(first[first >= n])])
    return both[kept], np.searchsorted(kept, first[inverse.ravel()[n:]])
