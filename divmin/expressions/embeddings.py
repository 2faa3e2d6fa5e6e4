"""Maps into larger spaces: a kernel's feature space, a constant score, and a longer list of points."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions.formula import Math, formula, name
from divmin.expressions.leaves import Data
from divmin.expressions.maps import Embedded, Features, LinearMap, Written


@dataclass(frozen=True, eq=False)
class KernelFeatures(Features):
    """A factor L of the Gram matrix K = LLᵀ. Row i stands for k(xᵢ, ·), and ‖Lᵀv‖² is printed as vᵀKv."""

    @property
    def gram(self) -> Math:
        return name(self.entries.symbol.text.replace("L", "K"))

    def row(self, index: str = "i") -> Math:
        k = name(self.entries.symbol.text.replace("L", "k"))
        return formula("{k}({x}, ·)", k=k, x=name("x").at(index) if index else name("x"))

    def notation(self, x: Written) -> Written:
        if not self.transposed:
            whole = formula("⟨{w}, {k}⟩", w=x.symbol, k=self.row(""))
            return Written(whole, super().notation(x).entry)
        return Embedded.of(super().notation(x), formula("{v:a}ᵀ{K}{v:a}", v=x.symbol, K=self.gram))


@dataclass(frozen=True, eq=False)
class LinearKernelFeatures(KernelFeatures):
    """Rows xᵢ that are their own factor, of Kᵢⱼ = ⟨xᵢ, xⱼ⟩."""

    @property
    def gram(self) -> Math:
        return name("K")

    def row(self, index: str = "i") -> Math:
        return self.entries.symbol.at(index) if index else self.entries.symbol


@dataclass(frozen=True, eq=False)
class Ones(Features):
    """The constant feature 1. It maps an intercept to all the scores, and its transpose maps p to Σ pᵢ."""

    @staticmethod
    def of(size: int) -> Ones:
        return Ones(Data("ones", np.ones((size, 1))))

    def notation(self, x: Written) -> Written:
        if not self.transposed:
            return Written(x.symbol, x.symbol)
        return Written(*2 * [formula("Σᵢ {p:f}", p=x.entry)])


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
    def matrix(self) -> Any:
        return sparse.eye_array(*self.shape, format="csr")

    def conic(self, x: cp.Expression) -> cp.Expression:
        return x[: self.short] if self.transposed else cp.Constant(self.matrix, name="pad") @ x

    def notation(self, x: Written) -> Written:
        return x
