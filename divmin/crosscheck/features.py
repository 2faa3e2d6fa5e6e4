"""The affine expressions in a dual that may stand for a multiplier.

A multiplier that was solved for lives on as the argument of a conjugate, so arguments count as variables do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy import linalg

from divmin.crosscheck import accuracy
from divmin.crosscheck.program import DualProgram, Space
from divmin.crosscheck.trees import Array, is_symmetry, subtrees
from divmin.cvxpy_compat import kind

# The most subexpressions of one dual that are tried as multipliers.
MOST_EXPRESSIONS = 16
_ONLY_REARRANGE = {"Promote", "broadcast_to", "NegExpression", "reshape", "transpose", "diag_vec"}


@dataclass(frozen=True, eq=False)
class Feature:
    """The vector Mx + m. Its ``cost`` is how far-fetched it is as a multiplier, where one mistake costs 1."""

    tree: cp.Expression
    space: Space
    cost: float = 0.0

    @property
    def size(self) -> int:
        return int(self.tree.size)

    @property
    def is_square(self) -> bool:
        return self.size > 1 and round(self.size**0.5) ** 2 == self.size

    @cached_property
    def affine(self) -> tuple[Array, Array]:
        return self.space.linearised(self.tree)

    def __call__(self, x: Array) -> Array:
        matrix, offset = self.affine
        return matrix @ x + offset

    @property
    def unit(self) -> Array:
        lengths = np.linalg.norm(self.affine[0] * self.space.unit, axis=1)
        return np.where(lengths > 0, lengths, lengths.max() or 1)

    @cached_property
    def symmetrised(self) -> Feature:
        """(X + Xᵀ)/2, for the feature read as a square matrix."""
        order = round(self.size**0.5)
        table = cp.reshape(self.tree, (order, order), order="C")
        return Feature((table + table.T) / 2, self.space, self.cost)

    def is_multiple_of(self, other: Feature) -> bool:
        if self.size != other.size:
            return False
        a, b = (np.column_stack(each.affine).ravel() for each in (self, other))
        return bool(abs(a - b * (a @ b) / (b @ b)).max() <= accuracy.ROUNDING * abs(a).max())


def features_of(program: DualProgram, multipliers: Sequence[cp.Variable]) -> list[Feature]:
    """The variables, the arguments of atoms and cones, and what one multiplier may have been split into."""
    space = program.space
    found = [Feature(x, space) for x in space.variables]
    found += [Feature(x.T, space, 0.3) for x in space.variables if x.ndim == 2 and min(x.shape) > 1]
    trees = [(0.3, tree) for tree in _arguments(program)][:MOST_EXPRESSIONS]
    if len(multipliers) > 1:
        trees.append((0.3, cp.hstack([cp.vec(x, order="C") for x in multipliers])))
    vectors = [x for x in multipliers if x.size > 1] or multipliers
    for a, b in combinations(vectors[:4], 2):
        trees += [(0.6, a - b), (0.7, a + b)] if a.shape == b.shape else []
    scalars = [x for x in multipliers if x.size == 1]
    if 1 < len(scalars) < len(multipliers):
        trees.append((0.3, cp.hstack([cp.vec(x, order="C") for x in scalars])))
    for cost, tree in trees:
        feature = Feature(tree, space, cost)
        if feature.affine[0].any() and not any(feature.is_multiple_of(known) for known in found):
            found.append(feature)
    return found


def natural_unit(program: DualProgram, features: Sequence[Feature]) -> Array:
    """For each entry of x, the step that moves no argument of an atom by more than 1."""
    slopes = np.zeros(program.space.unit.size)
    for feature in features:
        slopes = np.maximum(slopes, abs(feature.affine[0]).max(axis=0))
    return 1 / np.where(slopes > 0, slopes, 1)


def inverted(matrix: Array, normalise: bool = True) -> tuple[Array, Array]:
    """A pseudo-inverse, and an orthonormal basis of the null space. Rows count alike if ``normalise``."""
    if not matrix.size:
        return np.zeros(matrix.shape[::-1]), np.eye(matrix.shape[1])
    lengths = np.linalg.norm(matrix, axis=1) if normalise else np.ones(len(matrix))
    lengths = np.where(lengths > 0, lengths, 1)
    is_tall = matrix.shape[0] >= matrix.shape[1]
    U, s, Vt = linalg.svd(matrix / lengths[:, None], full_matrices=not is_tall, lapack_driver="gesvd")
    rank = int(np.sum(s > accuracy.ALGEBRA))
    return (Vt[:rank].T / s[:rank]) @ U[:, :rank].T / lengths, Vt[rank:].T


def _arguments(program: DualProgram) -> Iterator[cp.Expression]:
    """First the affine arguments of atoms and cones, then the sides of inequalities and the parts of both."""
    inner = []
    for part in program.parts:
        if is_symmetry(part.tree):
            continue
        if kind(part.tree) == "Inequality" and part.tree.expr.is_affine() and part.variables:
            inner.append(-part.tree.expr)
        for _, node, parent in subtrees(part.tree):
            if not node.variables() or not node.is_affine() or isinstance(node, cp.Variable):
                continue
            is_relation = kind(parent) in ("Equality", "Inequality")
            if not is_relation and (isinstance(parent, cp.Constraint) or not parent.is_affine()):
                yield node
            elif node.size > 1 and kind(node) not in _ONLY_REARRANGE:
                inner.append(node)
    yield from inner
