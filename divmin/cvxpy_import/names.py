"""Symbols for a cvxpy problem's leaves: the user's names where there are any, and else a textbook's letters."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.cvxpy_compat import DivExpression, NegExpression, Promote, SuppFuncAtom, given_name, indicator
from divmin.cvxpy_import.graph import leaves, parameters, postorder, varies, with_inner_parts
from divmin.errors import ModelError
from divmin.expressions import Constant, Data, Derived, Matrix, Shape, dense, literal, spelt, subscript
from divmin.expressions.leaves import UNNAMED, Identity
from divmin.expressions.maps import Root

# A constant expression of more nodes than this is given a letter.
MOST_SPELT_OUT = 16


class Names:
    """Hands out letters, and turns constant expressions into named constants.

    If ``frozen``, a Parameter is read as its present value.
    """

    def __init__(self, parts: Iterable[Any], frozen: bool) -> None:
        self.frozen = frozen
        self.taken = {spelt(label) for leaf in leaves(with_inner_parts(parts)) if (label := given_name(leaf))}
        self.remarks: list[str] = []
        self._roots: dict[int, tuple[cp.Expression, Root]] = {}
        self._numbers: dict[str, int] = {}
        self._parameters: dict[tuple[int, bool], tuple[cp.Expression, Data]] = {}
        self._arrays: dict[tuple[Shape, Shape, str | None], list[Data]] = {}

    def fresh(self, letters: str) -> str:
        """The first of the letters that is free, or else the first with a number."""
        label = next((each for each in letters if spelt(each) not in self.taken), letters[0])
        while spelt(label) in self.taken:
            self._numbers[letters[0]] = number = self._numbers.get(letters[0], 1) + 1
            label = letters[0] + subscript(number)
        self.taken.add(spelt(label))
        return label

    def is_parametric(self, constant: cp.Expression) -> bool:
        return not self.frozen and bool(parameters(constant))

    def is_ones(self, constant: cp.Expression) -> bool:
        return not parameters(constant) and not given_name(constant) and bool(np.all(value_of(constant) == 1))

    def vector(self, constant: cp.Expression, letters: str) -> Constant:
        """The constant read row by row, or as one number if all its entries are the same."""
        if isinstance(constant, Promote | cp.broadcast_to) and constant.args[0].size == 1:
            return self.vector(constant.args[0], letters)
        if all(arg.size in (1, constant.size) for arg in constant.args) and is_short_and_named(constant):
            match constant:
                case cp.AddExpression(args=[a, b]) if a.size == b.size:
                    return Derived(operator.add, (self.vector(a, letters), self.vector(b, letters)))
                case NegExpression(args=[a]):
                    return -self.vector(a, letters)
                case cp.multiply(args=[a, b]):
                    return self.vector(a, letters) * self.vector(b, letters)
                case DivExpression(args=[a, b]):
                    return self.vector(a, letters) * self.vector(b, letters).reciprocal
        if constant.size == 1:
            letters = "γκρ"
        elif constant.ndim > 1 and min(constant.shape) > 1:
            letters = letters.upper()
        if self.is_parametric(constant):
            shape = (constant.size,) * (constant.size > 1)
            flat = constant if constant.shape == shape else cp.reshape(constant, shape, order="C")
            return self._parameter(constant, flat, letters)
        values = dense(value_of(constant))
        if not given_name(constant):
            if values.min() == values.max():
                return literal(values.flat[0])
            if _is_identity(values):
                return self._array("I", values.ravel(), letters, values.shape, Identity)
            letters = "y" + letters if np.all(abs(values) == 1) and values.ndim == 1 else letters
        return self._array(
            given_name(constant), values.reshape(-1 if values.size > 1 else ()), letters, values.shape
        )

    def numbers(self, values: np.ndarray, letters: str) -> Constant:
        return self.vector(cp.Constant(values), letters)

    def matrix(self, constant: cp.Expression, letters: str = "ABFGH") -> Matrix:
        if (
            isinstance(constant, cp.transpose)
            and constant.shape == constant.args[0].shape[::-1]
            and not constant.axes
        ):
            return self.matrix(constant.args[0], letters).T
        if id(constant) in self._roots:
            return self._roots[id(constant)][1]
        if self.is_parametric(constant):
            return Matrix(self._parameter(constant, constant, letters))
        values, label = value_of(constant), given_name(constant)
        values = sparse.csr_array(values) if sparse.issparse(values) else values
        if self._known(label, values, values.shape) is None and (
            known := self._known(label, values.T, values.T.shape)
        ):
            return Matrix(known, transposed=True)
        return Matrix(self._array(label, values, letters, values.shape))

    def root(self, R: cp.Expression, square: Constant) -> cp.Expression:
        """R, noted as a matrix for which RᵀR is the ``square``, so that ‖Rx‖² is printed in the user's name."""
        label, source = self.fresh("R"), R if self.is_parametric(R) else value_of(R)
        entries = Data(label, source, meaning=f"is a matrix with {label}ᵀ{label} = {square.formula}")
        self._roots[id(R)] = R, Root(entries, square=square)
        return R

    def is_root(self, constant: cp.Expression) -> bool:
        return id(constant) in self._roots

    def _parameter(self, constant: cp.Expression, source: cp.Expression, letters: str) -> Data:
        key = id(constant), source.ndim > 1
        if key not in self._parameters:
            label = given_name(constant)
            data = Data(
                label or self.fresh(letters), source, shape=constant.shape, meaning="" if label else UNNAMED
            )
            self._parameters[key] = constant, data
        return self._parameters[key][1]

    def _array(
        self, label: str | None, values: Any, letters: str, shape: Shape, kind: type[Data] = Data
    ) -> Data:
        if (data := self._known(label, values, shape)) is None:
            data = kind(
                label or self.fresh(letters), values.copy(), shape=shape, meaning="" if label else UNNAMED
            )
            self._arrays.setdefault((values.shape, shape, label), []).append(data)
        return data

    def _known(self, label: str | None, values: Any, shape: Shape) -> Data | None:
        """cvxpy copies an array each time it is used, so constants are recognised by their entries."""
        recent = self._arrays.get((values.shape, shape, label), [])[-20:]
        return next((data for data in recent if _same(data.value, values)), None)


def value_of(constant: cp.Expression, infinite: bool = False) -> Any:
    """The present value of a constant expression, which must be made of real numbers."""
    if unset := [parameter for parameter in parameters(constant) if parameter.value is None]:
        raise ModelError(f"The parameter {unset[0].name()} has no value. Set its .value before solving.")
    with np.errstate(all="ignore"):
        value = _evaluated(constant)
    value = value if sparse.issparse(value) else np.asarray(value, float).reshape(constant.shape)
    entries = sparse.coo_array(value).data if sparse.issparse(value) else value
    if np.any(bad := np.isnan(entries) if infinite else ~np.isfinite(entries)):
        kind = "NaN" if np.isnan(entries[bad][0]) else "an infinite entry"
        places = (
            np.transpose(sparse.coo_array(value).coords)[bad] if sparse.issparse(value) else np.argwhere(bad)
        )
        what = given_name(constant) or f"of shape {constant.shape}"
        raise ModelError(
            f"The constant {what} has {kind}{at_index(places[0])}. Replace it by a number, or drop its row."
        )
    return value


def has_infinity(expression: cp.Expression, names: Names) -> bool:
    """Whether it is a constant with an infinite entry."""
    if varies(expression) or names.is_parametric(expression):
        return False
    return bool(np.isinf(dense(value_of(expression, infinite=True))).any())


def _evaluated(constant: cp.Expression) -> Any:
    """cvxpy's ``value``, without recursion. A variable counts as 1, since in a constant it has no say: x⁰."""
    values: dict[int, Any] = {}
    for node in postorder([constant], lambda node: isinstance(node, cp.Expression)):
        if isinstance(node, cp.Variable) or not node.size:
            value = np.ones(node.shape)
        elif isinstance(node, indicator):
            value = node.value
        elif isinstance(node, SuppFuncAtom):
            # cvxpy solves a problem for it, which would give values to the user's variables.
            value = deepcopy(node).value
        else:
            value = node.numeric([values[id(arg)] for arg in node.args]) if node.args else node.value
        values[id(node)] = sparse.csr_array(value) if isinstance(value, sparse.spmatrix) else value
    return value


def is_short_and_named(constant: cp.Expression) -> bool:
    """Whether it reads better as a formula in the user's names than under a letter of its own."""
    nodes = list(postorder([constant]))
    return len(nodes) <= MOST_SPELT_OUT and any(map(given_name, nodes))


def at_index(place: Any) -> str:
    return f" at entry {', '.join(map(str, place))}" if len(place) else ""


def _is_identity(values: np.ndarray) -> bool:
    return values.ndim == 2 and np.array_equal(values, np.eye(len(values)))


def _same(a: Any, b: Any) -> bool:
    if sparse.issparse(a) or sparse.issparse(b):
        return sparse.issparse(a) and sparse.issparse(b) and a.nnz == b.nnz and not (a != b).nnz
    return a.flat[0] == b.flat[0] and a.flat[-1] == b.flat[-1] and np.array_equal(a, b)
