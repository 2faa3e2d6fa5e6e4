"""The value of an expression in each row of a table."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array
from divmin.language.sources import Source, ValuesByName
from divmin.language.support import Support
from divmin.spec.expressions import FUNCTIONS, OPERATORS, SUMMARIES, Atom, ColumnName, Expression
from divmin.spec.table import SpecColumn, Table
from divmin.tables.columns import ColumnKind, Levels
from divmin.tables.labels import lookup

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")

# A number for each row, or one for all.
Numbers: TypeAlias = Array | float
# What the first table showed, under the node that asked: a summary's value, or whether a column has levels.
Learnt: TypeAlias = dict[object, float]


class ExpressionColumns(Source):
    """Named expressions. The first table that they are taken on is the support.

    Its summaries, and which of its columns hold levels, then hold for every other table.
    """

    def __init__(self, expressions: dict[str, Expression]) -> None:
        self.expressions = expressions
        self._learnt: Learnt = {}

    def __call__(self, support: Support) -> ValuesByName:
        assert isinstance(support, Table)
        with np.errstate(all="ignore"):
            return {name: self._feature(each, support) for name, each in self.expressions.items()}

    @property
    def columns(self) -> list[str]:
        return [name for expression in self.expressions.values() for name in expression.columns]

    def _feature(self, expression: Expression, table: Table) -> SpecColumn | Levels | Array:
        if (name := expression.column) is not None:
            return table.column(name)
        value = _ExpressionEvaluator(expression.atoms, table, self._learnt).factor(expression.tree)
        if isinstance(value, Levels):
            return value._replace(scale=_checked(expression, value.scale, table))
        return _checked(expression, value, table)


class ExpressionSource(Source):
    """One expression as numbers. As with ``ExpressionColumns``, its summaries are those of the first table."""

    def __init__(
        self, expression: Expression, infinite: bool = False, given: Mapping[str, Array] | None = None
    ) -> None:
        self.expression, self.infinite, self.given = expression, infinite, given or {}
        self._learnt: Learnt = {}

    def __call__(self, support: Support) -> Array:
        assert isinstance(support, Table)
        with np.errstate(all="ignore"):
            evaluator = _ExpressionEvaluator(
                self.expression.atoms, support, self._learnt, self.infinite, self.given
            )
            return _checked(self.expression, evaluator.number(self.expression.tree), support, self.infinite)


def numbers(
    expression: Expression, table: Table, infinite: bool = False, given: Mapping[str, Array] | None = None
) -> Array:
    """The expression's value in each row. The names that are ``given`` stand for these values."""
    return ExpressionSource(expression, infinite, given)(table)


def _checked(expression: Expression, value: Numbers, table: Table, infinite: bool = False) -> Array:
    values = np.broadcast_to(value, table.size)
    if (bad := np.isnan(values) if infinite else ~np.isfinite(values)).any():
        row = int(np.argmax(bad))
        raise ModelError(
            f"{expression.text!r} is {values[row]} in {table.place(row)}. "
            "Change the expression, or leave such rows out with where."
        )
    return values


@dataclass(frozen=True)
class _ExpressionEvaluator:
    """Evaluates the nodes of one expression on one table."""

    atoms: dict[str, Atom]
    table: Table
    learnt: Learnt
    infinite: bool = False
    given: Mapping[str, Array] = field(default_factory=dict)

    def factor(self, node: ast.expr) -> Numbers | Levels:
        """The node's value, which may be levels if it is a column, bins, or a product of such."""
        match node:
            case ast.BinOp(left, ast.Mult(), right):
                return _product(self.factor(left), self.factor(right))
            case ast.Call(ast.Name("bins"), [operand, *edges]):
                return _binned(np.broadcast_to(self.number(operand), self.table.size), map(self.number, edges))
        if isinstance(atom := self._atom(node), ColumnName):
            cells = self.table.column(atom.name)
            if node not in self.learnt:
                self.learnt[node] = cells.kind is ColumnKind.LEVEL
            return cells.levels if self.learnt[node] else cells.numbers()
        return self.number(node)

    def number(self, node: ast.expr) -> Numbers:
        match node:
            case ast.BinOp(left, ast.Sub(), right) if self._is_date(left) or self._is_date(right):
                return np.subtract(*self._days(left, right))
            case ast.BinOp(left, operator, right):
                return OPERATORS[type(operator)](self.number(left), self.number(right))
            case ast.UnaryOp(sign, operand):
                return OPERATORS[type(sign)](self.number(operand))
            case ast.BoolOp(connective, operands):
                return reduce(OPERATORS[type(connective)], map(self.number, operands))
            case ast.Compare(first, relations, rest):
                return reduce(np.multiply, map(self._compared, [first, *rest], relations, rest))
            case ast.Call(ast.Name(name), [operand]) if name in SUMMARIES:
                if node not in self.learnt:
                    values = replace(self, infinite=False).number(operand)
                    self.learnt[node] = SUMMARIES[name](np.broadcast_to(values, self.table.size))
                return self.learnt[node]
            case ast.Call(ast.Name("bins")):
                raise ModelError("bins gives levels, so it can only stand alone or be multiplied.")
            case ast.Call(ast.Name(name), operands):
                return FUNCTIONS[name][1](*map(self.number, operands))
        if isinstance(atom := self._atom(node), str):
            raise ModelError(
                f"{atom!r} is in quotes, so it is a level or a date. Compare a column of such with it, "
                "or put a column's name in `backticks`."
            )
        if not isinstance(atom, ColumnName):
            assert atom is not None
            return atom
        if atom.name in self.given:
            return self.given[atom.name]
        return self.table.column(atom.name).numbers(self.infinite)

    def _atom(self, node: ast.expr) -> Atom | None:
        return self.atoms[node.id] if isinstance(node, ast.Name) else None

    def _compared(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Array:
        if isinstance(relation, ast.In | ast.NotIn):
            members = right.elts if isinstance(right, ast.Tuple) else [right]
            met = reduce(np.maximum, (self._compared(left, ast.Eq(), member) for member in members))
            return met if isinstance(relation, ast.In) else 1 - met
        is_equation = isinstance(relation, ast.Eq | ast.NotEq)
        for one, other in ((left, right), (right, left)):
            column, level = self._atom(one), self._atom(other)
            if not (is_equation and isinstance(column, ColumnName) and isinstance(level, str)):
                continue
            if not (self._is_date(one) and _ISO_DATE.fullmatch(level)):
                met = self._has_level(column.name, level, one)
                return (met if isinstance(relation, ast.Eq) else ~met).astype(float)
        if self._is_date(left) or self._is_date(right):
            return OPERATORS[type(relation)](*self._days(left, right))
        if self._is_date_literal(left) or self._is_date_literal(right):
            raise ModelError(
                "A date is compared with something that is not a column of dates. Write each cell as "
                '2024-01-31, or give their format, as in date_format = "%Y%m%d".'
            )
        return OPERATORS[type(relation)](self.number(left), self.number(right))

    def _has_level(self, name: str, level: str, node: ast.expr) -> Array:
        """Which rows have the level. The support must have it, or it may be misspelt."""
        codes, names, _ = self.table.column(name).levels
        (code,) = lookup([level], names)
        if self.learnt.setdefault((node, level), code >= 0):
            return codes == code
        raise ModelError(f"The column {name!r} has no level {level!r}. {did_you_mean(level, names)}")

    def _is_date(self, node: ast.expr) -> bool:
        atom = self._atom(node)
        return (
            isinstance(atom, ColumnName)
            and atom.name not in self.given
            and self.table.column(atom.name).holds_dates
        )

    def _is_date_literal(self, node: ast.expr) -> bool:
        return isinstance(atom := self._atom(node), str) and bool(_ISO_DATE.fullmatch(atom))

    def _days(self, *nodes: ast.expr) -> list[Array]:
        """Two dates as days since 1970. Against a date with no clock time, a time counts as its day."""
        atoms = [self._atom(node) for node in nodes]
        by_day = any(isinstance(atom, str) and ":" not in atom for atom in atoms)
        days = []
        for node, atom in zip(nodes, atoms, strict=True):
            if isinstance(atom, ColumnName) and self._is_date(node):
                times = self.table.column(atom.name).dates()
            elif self._is_date_literal(node) and pd.notna(time := pd.to_datetime(atom, errors="coerce")):
                times = pd.Series([time])
            else:
                raise ModelError("A date goes only with another date. Write one in quotes, as '2024-01-31'.")
            count = ((times - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)).to_numpy(float)
            days.append(np.floor(count) if by_day else count)
        return days


def _product(a: Numbers | Levels, b: Numbers | Levels) -> Numbers | Levels:
    """Levels times numbers are scaled indicators. Levels times levels are the cells that occur."""
    if not isinstance(a, Levels):
        return _product(b, a) if isinstance(b, Levels) else a * b
    return a.crossed(b) if isinstance(b, Levels) else a._replace(scale=a.scale * b)


def _binned(values: Array, edges: Iterable[Numbers]) -> Levels:
    """The bins that occur, named as under 18, 18-65 and 65+. An edge belongs to the bin above it."""
    cuts = list(edges)
    if any(map(np.ndim, cuts)) or not np.all(np.diff(np.r_[-np.inf, cuts, np.inf]) > 0):
        raise ModelError("The edges of bins must be numbers that rise, as in bins(age, 18, 40, 65).")
    texts = [f"{edge:.12g}" for edge in cuts]
    names = [f"under {texts[0]}", *(f"{low}-{high}" for low, high in pairwise(texts)), f"{texts[-1]}+"]
    bins, codes = np.unique(np.digitize(values, np.array(cuts)), return_inverse=True)
    return Levels(codes, tuple(names[k] for k in bins), np.where(np.isnan(values), np.nan, 1.0))
