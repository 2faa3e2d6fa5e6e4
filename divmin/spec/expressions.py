"""Feature expressions: a small arithmetic on columns. They are parsed and walked, and never run as code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from divmin.errors import ModelError, did_you_mean
from divmin.spec.grid import Grid, tidy
from divmin.spec.table import Levels, Table
from divmin.symbols import Array

LONGEST = 1000
DEEPEST = 50


def _truth(test: Callable[..., Any]) -> Callable[..., Array]:
    """The test as 0 or 1, which is undefined wherever an operand is."""
    return lambda *x: np.where(reduce(np.logical_or, map(np.isnan, x)), np.nan, test(*x))


_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Lt: _truth(np.less), ast.LtE: _truth(np.less_equal), ast.Eq: _truth(np.equal),
    ast.Gt: _truth(np.greater), ast.GtE: _truth(np.greater_equal), ast.NotEq: _truth(np.not_equal),
    ast.And: _truth(np.logical_and), ast.Or: _truth(np.logical_or), ast.Not: _truth(np.logical_not),
}  # fmt: skip
_SUMMARIES: dict[str, Callable[..., Any]] = {"sum": np.sum, "mean": np.mean, "sd": np.std}
_FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    **{
        f: (1, getattr(np, f))
        for f in ["abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tanh", "floor", "ceil"]
    },
    **{name: (1, summary) for name, summary in _SUMMARIES.items()},
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "where": (3, lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no))),
}
_KEYWORDS = ("and", "or", "not")
_WORD = r"[^\W\d]\w*(?:\.\w+)*"
_TOKENS = (
    r"""'(?P<single>[^']*)'|"(?P<double>[^"]*)"|`(?P<quoted>[^`]*)`|(?P<column>{columns})(?![\w.]|\s*\()"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)|(?P<sign>(?:and|or|not)\b|\*\*|//|[<>=!]=|[-+*/%<>(),])"
    rf"|(?P<function>{_WORD})(?=\s*\()|(?P<word>{_WORD}(?: +(?!(?:and|or|not)\b){_WORD})*)|(?P<other>\S)"
)
_INSTEAD = {"^": "**", "=": "==", "&": "and", "|": "or", "~": "not", "!": "not", "−": "-", "×": "*"}


class Column(NamedTuple):
    name: str


Atom = Column | str | float


@dataclass(frozen=True, eq=False)
class Expression:
    """A syntax tree whose leaves stand for columns, levels in quotes and numbers."""

    text: str
    tree: ast.expr
    atoms: dict[str, Atom]

    @staticmethod
    def parse(text: str, grid: Grid) -> Expression:
        """A column's whole name is that column, and ``column=level`` is the level's indicator."""
        name, _, level = (text := tidy(text)).partition("=")
        atoms: dict[str, Atom] = {}
        if grid.find(text):
            source, atoms = "a", {"a": Column(text)}
        elif level and not level.startswith("=") and grid.find(name):
            source, atoms = "a == b", {"a": Column(tidy(name)), "b": tidy(level)}
        elif len(text) > LONGEST:
            raise ModelError(f"An expression has {len(text):,} characters, and the limit is {LONGEST:,}.")
        else:
            source = _skeleton(text, grid, atoms)
        try:
            tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise ModelError(f"{text!r} is not an expression. Check its brackets and operators.") from None
        _check(tree, text, 0)
        return Expression(text, tree, atoms)

    @property
    def columns(self) -> list[str]:
        return [atom.name for atom in self.atoms.values() if isinstance(atom, Column)]

    def feature(self, table: Table, support: Table | None = None) -> Array | Levels:
        """Its value in each row. In a sample, summaries and the kinds of columns are those of the support."""
        with np.errstate(all="ignore"):
            value = _Walk(self.atoms, table, support or table).feature(self.tree)
        if isinstance(value, Levels):
            return value._replace(scale=self._checked(value.scale, table))
        return self._checked(value, table)

    def numbers(self, table: Table, infinite: bool = False) -> Array:
        with np.errstate(all="ignore"):
            return self._checked(_Walk(self.atoms, table, table, infinite).number(self.tree), table, infinite)

    def _checked(self, value: Any, table: Table, infinite: bool = False) -> Array:
        values = np.broadcast_to(value, table.size)
        if (bad := np.isnan(values) if infinite else ~np.isfinite(values)).any():
            row = int(np.argmax(bad))
            raise ModelError(
                f"{self.text!r} is {values[row]} in {table.place(row)}. "
                "Change the expression, or leave such rows out with where."
            )
        return values


def _skeleton(text: str, grid: Grid, atoms: dict[str, Atom]) -> str:
    """The expression with a placeholder for each atom, so that Python's parser sees none of the user's text."""
    bare = (
        n
        for n in grid.header
        if n.lower() in text.lower() and n.lower() not in _KEYWORDS and re.search(_WORD, n)
    )
    columns = "|".join(map(re.escape, sorted(bare, key=len, reverse=True))) or "(?!)"
    parts = []
    for token in re.finditer(_TOKENS.replace("{columns}", columns), text, re.IGNORECASE):
        kind = token.lastgroup or ""
        word, placeholder = token[kind], f"_{len(atoms)}"
        if kind == "other":
            hint = (
                f"Write {_INSTEAD[word]} for it."
                if word in _INSTEAD
                else "Put an unusual column name in `backticks`."
            )
            raise ModelError(f"{word!r} has no meaning in {text!r}. {hint}")
        if kind == "function" and word.lower() not in _FUNCTIONS:
            raise ModelError(
                f"There is no function {word!r} in {text!r}. {did_you_mean(word, [*_FUNCTIONS, *grid.header])}"
            )
        if kind in ("sign", "function"):
            parts.append(word.lower())
            continue
        if kind in ("quoted", "column", "word"):
            grid.field(word)
            atoms[placeholder] = Column(word)
        else:
            atoms[placeholder] = float(word) if kind == "number" else tidy(word)
        parts.append(placeholder)
    return " ".join(parts)


def _check(node: ast.AST, text: str, depth: int) -> None:
    if depth > DEEPEST:
        raise ModelError(f"{text[:60]!r} nests more than {DEEPEST} operations. Make a column of a part of it.")
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            if len(children := list(arguments)) != (count := _FUNCTIONS[name][0]):
                raise ModelError(
                    f"In {text!r}, {name} takes {count} {'argument' if count == 1 else 'arguments'}."
                )
        case ast.Name(name) if name not in _FUNCTIONS:
            return
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare():
            pass
        case _ if type(node) not in _OPERATORS:
            raise ModelError(
                f"{text!r} is not arithmetic on columns. Give each feature as a string of its own."
            )
    for child in children:
        _check(child, text, depth + 1)


@dataclass(frozen=True)
class _Walk:
    atoms: dict[str, Atom]
    table: Table
    support: Table
    infinite: bool = False

    def feature(self, node: ast.expr) -> Any:
        """A column, or a product of columns, may be categorical. All else is a number."""
        if isinstance(atom := self._atom(node), Column):
            if self.table is self.support:
                return self.table.column(atom.name)
            is_levels = isinstance(self.support.column(atom.name), Levels)
            return self.table.levels(atom.name) if is_levels else self.table.numbers(atom.name)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return _product(self.feature(node.left), self.feature(node.right))
        return self.number(node)

    def number(self, node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, operator, right):
                return _OPERATORS[type(operator)](self.number(left), self.number(right))
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](self.number(operand))
            case ast.BoolOp(connective, operands):
                return reduce(_OPERATORS[type(connective)], map(self.number, operands))
            case ast.Compare(first, relations, rest):
                return reduce(np.multiply, map(self._compared, [first, *rest], relations, rest))
            case ast.Call(ast.Name(name), [operand]) if name in _SUMMARIES:
                values = _Walk(self.atoms, self.support, self.support).number(operand)
                return _SUMMARIES[name](np.broadcast_to(values, self.support.size))
            case ast.Call(ast.Name(name), operands):
                return _FUNCTIONS[name][1](*map(self.number, operands))
        if isinstance(atom := self._atom(node), str):
            raise ModelError(
                f"{atom!r} is in quotes, so it is a level. Compare a column with it by == or !=, "
                "or put a column's name in `backticks`."
            )
        return self.table.numbers(atom.name, self.infinite) if isinstance(atom, Column) else atom

    def _atom(self, node: ast.expr) -> Atom | None:
        return self.atoms[node.id] if isinstance(node, ast.Name) else None

    def _compared(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Array:
        match self._atom(left), self._atom(right), relation:
            case (Column(name), str(level), ast.Eq() | ast.NotEq()) | (
                str(level),
                Column(name),
                ast.Eq() | ast.NotEq(),
            ):
                codes, names, _ = levels = self.table.levels(name)
                known = (levels if self.table is self.support else self.support.levels(name)).names
                if level not in known:
                    raise ModelError(
                        f"The column {name!r} has no level {level!r}. {did_you_mean(level, known)}"
                    )
                met = np.array([(each == level) == isinstance(relation, ast.Eq) for each in names], float)
                return met[codes]
        return _OPERATORS[type(relation)](self.number(left), self.number(right))


def _product(a: Any, b: Any) -> Any:
    """Levels times numbers are scaled indicators. Levels times levels are the cells that occur, named a:b."""
    if not isinstance(a, Levels):
        return _product(b, a) if isinstance(b, Levels) else a * b
    if not isinstance(b, Levels):
        return a._replace(scale=a.scale * b)
    cells, codes = np.unique(a.codes * len(b.names) + b.codes, return_inverse=True)
    names = (f"{a.names[i]}:{b.names[j]}" for i, j in zip(*np.divmod(cells, len(b.names)), strict=True))
    return Levels(codes, tuple(names), a.scale * b.scale)
