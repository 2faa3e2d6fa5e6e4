"""Maps into larger spaces: a kernel's feature space, a constant score, and a longer list of points."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions.algebra import scalar_and_array
from divmin.expressions.arrays import matmul, outer, quadratic_form
from divmin.expressions.formula import Formula, Indices, squeezed
from divmin.expressions.leaves import Data
from divmin.expressions.maps import Features, LinearMap
from divmin.expressions.operations import Operation
from divmin.expressions.phrases import DOT, Alias, call
from divmin.expressions.series import family
from divmin.expressions.storage import DenseOrSparse
from divmin.expressions.symbols import UNIT, ZERO, Symbol


@dataclass(frozen=True, eq=False)
class KernelFeatures(Features):
    """A factor L of the Gram matrix K = LLᵀ. Row i stands for k(xᵢ, ·), and ‖Lᵀv‖² is printed as vᵀKv."""

    @property
    def gram(self) -> Formula:
        L = self.entries.formula
        K = matmul(L, L.T) if len(L.shape) == 2 else outer(L, L)
        return Alias(self._lettered("K"), K)

    def row(self, at: Indices) -> Formula:
        point = Symbol("x", tuple(index.size for index in at)).at(*at)
        return Alias(call(self._lettered("k"), point, DOT), super().row(at))

    def notation(self, x: Formula) -> Formula:
        image = super().notation(x)
        if not self.transposed or self.shape[1] == 1:
            return image
        scalar, image = scalar_and_array(image) if image.shape else (UNIT, image)
        return scalar * Alias(image, image, quadratic_form(x.reshaped(self.shape[1:]) / scalar, self.gram))

    def _lettered(self, letter: str) -> Formula:
        """The letter, with the number or the primes that tell this kernel from others."""
        label = self.entries.formula.text
        return Symbol(letter + label[len(label.rstrip("₀₁₂₃₄₅₆₇₈₉′")) :])


@dataclass(frozen=True, eq=False)
class LinearKernelFeatures(KernelFeatures):
    """Rows xᵢ that are their own factor, of Kᵢⱼ = ⟨xᵢ, xⱼ⟩."""

    def row(self, at: Indices) -> Formula:
        return Features.row(self, at)


@dataclass(frozen=True, eq=False)
class Ones(Features):
    """The constant feature 1. It maps an intercept to all the scores, and its transpose maps p to Σ pᵢ."""

    @staticmethod
    def of(size: int) -> Ones:
        return Ones(Data("ones", np.ones((size, 1))))

    def row(self, at: Indices) -> Formula:
        return UNIT if len(self.entries.formula.shape) < 2 else super().row(at)


@dataclass(frozen=True, eq=False)
class Padding(LinearMap):
    """x ↦ (x, 0): the same weights, on a longer list of points. It is silent in print."""

    short: int
    long: int
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return (self.short, self.long) if self.transposed else (self.long, self.short)

    @property
    def T(self) -> Padding:
        return replace(self, transposed=not self.transposed)

    @property
    def matrix(self) -> DenseOrSparse:
        return sparse.eye_array(*self.shape, format="csr")

    def conic(self, x: cp.Expression) -> cp.Expression:
        return x[: self.short] if self.transposed else cp.Constant(self.matrix, name="pad") @ x

    def notation(self, x: Formula) -> Formula:
        rows, x = self.shape[0], x.reshaped(self.shape[1:])
        if self.transposed:
            i = x.indices(squeezed((rows,)))
            return family(i, x.at(*i) if i else x.at(ZERO))
        padded = Operation("pad", (x,), lambda values: self.matrix @ np.ravel(values), squeezed((rows,)))
        return Alias(x, padded)
