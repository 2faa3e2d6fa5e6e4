"""Density estimation by maximum entropy, with the sample matched in a kernel's Hilbert space."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.kernels import Factor, factor
from divmin.kernels.gram import Kernel, points
from divmin.language import inputs
from divmin.language.discrepancy import mmd
from divmin.language.divergences import kl
from divmin.language.unknowns import Distribution
from divmin.models.design import Design
from divmin.models.fits import Fit, Model
from divmin.tables.aliases import RadiusLike, TableLike

# Cells along each axis, by the dimension. They keep the grid below 3,000 points.
CELLS = {1: 400, 2: 40, 3: 14}
# The user is warned if the density's logarithmic mass on a second grid is this far from 0.
MASS_ERROR = 0.01
# exp overflows a little above this.
LARGEST_EXPONENT = 700


def kernel_density(
    sample: TableLike,
    kernel: Kernel,
    eps: RadiusLike | None = None,
    *,
    domain: ArrayLike | None = None,
    cells: int | None = None,
) -> Model[DensityEstimate]:
    """The flattest density on a box whose mean embedding is within ε of the sample's: MMD(p, sample) ≤ ε.

    The dual is the mean log-likelihood of p ∝ exp φ, less ε‖φ‖. Integrals are taken by the midpoint rule,
    and the verdict is about the problem on that grid.

    Args:
        eps: by default √(v/m), with v the mean of k(s, s) − k(s, s′): the root mean square of the
            distance between a sample of size m and its law.
        domain: (lo, hi), or such a pair for each of up to three coordinates. By default it is the range
            of the sample, widened by a quarter on each side.
        cells: their number along each axis; 400, 40 or 14 by default.
    """
    design = Design.of(sample)
    drawn = points(design.matrix)
    box = _box(drawn, domain)
    cells = CELLS[len(box)] if cells is None else cells
    if not isinstance(cells, int | np.integer) or cells < 2:
        raise ModelError(f"cells is {cells!r}. Give a whole number ≥ 2.")
    grid = _midpoints(box, cells)
    L = factor(kernel, np.vstack([grid, drawn]))
    if eps is None:
        eps = np.sqrt(L.matrix[len(grid) :].var(axis=0).sum() / max(len(drawn) - 1, 1))
    p = Distribution(grid)
    make_fit = partial(DensityEstimate, design=design, factor=L, box=box, cells=cells)
    return Model(
        kl(p), [mmd(p, drawn, L) <= eps], make_fit, ["q is flat on the grid, and b is the sample's law."]
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DensityEstimate(Fit):
    """The density exp(φ(x))/Z on its box, and 0 outside."""

    factor: Factor
    box: Array
    cells: int

    def score_samples(self, X: TableLike) -> Array:
        """The logarithm of the density at each point."""
        if self._warning:
            warnings.warn(self._warning, RuntimeWarning, stacklevel=2)
        at = points(self.design.at(X if np.iterable(X) else np.ravel(X)))
        inside = np.all((self.box[:, 0] <= at) & (self.box[:, 1] >= at), axis=1)
        return np.where(inside, self.factor.embed(at) @ self._phi - self._log_partition, -np.inf)

    def predict(self, X: TableLike) -> Array:
        """The density at each point."""
        return np.exp(self.score_samples(X))

    def _with_approximations_checked(self) -> Self:
        notes = (*self.declaration.notes, self._warning)
        return replace(self, declaration=replace(self.declaration, notes=notes)) if self._warning else self

    @cached_property
    def _warning(self) -> str:
        """A warning if the density does not integrate to 1 on a second grid, or else ""."""
        others = self.factor.embed(_midpoints(self.box, self.cells + 1))
        excess = self._log_integral(others) - self._log_partition
        if abs(excess) < MASS_ERROR:
            return ""
        return (
            f"The cells are too wide for this kernel: on another grid the density integrates to "
            f"{np.exp(min(excess, LARGEST_EXPONENT)):.3g}. Raise cells, narrow the domain or widen the kernel."
        )

    def _log_integral(self, features: Array) -> float:
        """log ∫ exp φ by the midpoint rule, from the features of the midpoints."""
        return float(logsumexp(features @ self._phi) + np.log(np.prod(np.diff(self.box)) / len(features)))

    @property
    def _phi(self) -> Array:
        return self.solution[self.declaration.reported_terms[0].multiplier]

    @cached_property
    def _log_partition(self) -> float:
        return self._log_integral(self.factor.matrix[: self.cells ** len(self.box)])

    @property
    def _parameter_table(self) -> pd.DataFrame:
        names = self.design.names or range(len(self.box))
        return pd.DataFrame({"coordinate": names, "from": self.box[:, 0], "to": self.box[:, 1]})


def _midpoints(box: Array, cells: int) -> Array:
    axes = [lo + (hi - lo) * (np.arange(cells) + 0.5) / cells for lo, hi in box]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(box))


def _box(sample: Array, domain: ArrayLike | None) -> Array:
    """A row (lo, hi) for each coordinate."""
    if (d := sample.shape[1]) not in CELLS:
        raise ModelError(
            f"The sample has {d} coordinates, and a grid suits up to 3. Use dm.mmd on other points."
        )
    least, most = sample.min(axis=0), sample.max(axis=0)
    if domain is None:
        if np.any(least == most):
            raise ModelError("The sample is constant in a coordinate, so it suggests no box. Give domain=.")
        domain = np.column_stack([least - (most - least) / 4, most + (most - least) / 4])
    box = inputs.numbers(domain, "The domain")
    if box.shape not in ((2,), (d, 2)) or not np.all(np.isfinite(box) & (np.diff(box) > 0)):
        raise ModelError(f"The domain is {box.tolist()}. Give finite ends lo < hi for each of {d} coordinates.")
    box = np.broadcast_to(box, (d, 2))
    if np.any(least < box[:, 0]) or np.any(most > box[:, 1]):
        raise ModelError("Some of the sample lies outside the domain. Widen the domain.")
    return box
