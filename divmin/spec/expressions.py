"""Feature expressions: a small arithmetic on columns. They are parsed, and never run as code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array
from divmin.spec.grid import CellGrid
from divmin.tables.labels import tidied

# Limits on characters and on nesting, which keep a spec from exhausting the parser's memory or stack.
LONGEST_EXPRESSION = 1000
DEEPEST_NESTING = 50


def _truth(test: Callable[..., Any]) -> Callable[..., Array]:
    """The test as 0 or 1, which is undefined wherever an operand is."""
    return lambda *x: np.where(reduce(np.logical_or, map(np.isnan, x)), np.nan, test(*x))


OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Lt: _truth(np.less), ast.LtE: _truth(np.less_equal), ast.Eq: _truth(np.equal),
    ast.Gt: _truth(np.greater), ast.GtE: _truth(np.greater_equal), ast.NotEq: _truth(np.not_equal),
    ast.And: _truth(np.logical_and), ast.Or: _truth(np.logical_or), ast.Not: _truth(np.logical_not),
}  # fmt: skip
SUMMARIES: dict[str, Callable[..., Any]] = {"sum": np.sum, "mean": np.mean, "sd": np.std}
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    **{
        f: (1, getattr(np, f))
        for f in ["abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tanh", "floor", "ceil"]
    },
    **{name: (1, summary) for name, summary in SUMMARIES.items()},
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "where": (3, lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no))),
}
_CALLS = (*FUNCTIONS, "bins")
_FLAGS = {"true": 1.0, "false": 0.0}
_KEYWORDS = ("and", "or", "not")
_WORD = r"[^\W\d]\w*(?:\.\w+)*"
_TOKENS = (
    r"""'(?P<single>[^']*)'|"(?P<double>[^"]*)"|`(?P<quoted>[^`]*)`|(?P<column>{columns})(?![\w.]|\s*\()"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)"
    r"|(?P<sign>(?:and|or|not|in)\b|\*\*|//|[<>=!]=|[-+*/%<>(),\[\]])"
    rf"|(?P<function>{_WORD})(?=\s*\()"
    rf"|(?P<word>{_WORD}(?: +(?!(?:and|or|not)\b|in\s*[(\[]){_WORD})*)|(?P<other>\S)"
)
_INSTEAD = {"^": "**", "=": "==", "&": "and", "|": "or", "~": "not", "!": "not", "−": "-", "×": "*"}


class ColumnName(NamedTuple):
    name: str


Atom = ColumnName | str | float


@dataclass(frozen=True, eq=False)
class Expression:
    """A syntax tree whose leaves stand for columns, levels or dates in quotes, and numbers.

    ``extra`` are the names that may stand in it although no column has them.
    """

    text: str
    tree: ast.expr
    atoms: dict[str, Atom]
    extra: tuple[str, ...] = ()

    @staticmethod
    def parse(text: str, grid: CellGrid, extra: tuple[str, ...] = ()) -> Expression:
        """A column's whole name is that column, and ``column=level`` is the level's indicator."""
        name, _, level = (text := tidied(text)).partition("=")
        atoms: dict[str, Atom] = {}
        extra = tuple(each for each in extra if grid.find(each) is None)
        if grid.find(text) is not None:
            source, atoms = "a", {"a": _column(text, grid)}
        elif level and not level.startswith("=") and grid.find(name) is not None:
            source, atoms = "a == b", {"a": _column(name, grid), "b": tidied(level)}
        elif len(text) > LONGEST_EXPRESSION:
            raise ModelError(
                f"An expression has {len(text):,} characters, and the limit is {LONGEST_EXPRESSION:,}."
            )
        else:
            source = _with_placeholders(text, grid, extra, atoms)
        try:
            tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise ModelError(f"{text!r} is not an expression. Check its brackets and operators.") from None
        _check(tree, text, 0)
        return Expression(text, tree, atoms, extra)

    @property
    def names(self) -> list[str]:
        return [atom.name for atom in self.atoms.values() if isinstance(atom, ColumnName)]

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name not in self.extra]

    @property
    def column(self) -> str | None:
        """Its column, if it is nothing but that."""
        return self.names[0] if isinstance(self.tree, ast.Name) and self.names else None

    @property
    def factors(self) -> list[str]:
        """The columns that it is, or is a product of. Only those can bring levels."""
        atoms = (self.atoms[node.id] for node in _factors(self.tree) if isinstance(node, ast.Name))
        return [atom.name for atom in atoms if isinstance(atom, ColumnName)]

    @property
    def is_summary(self) -> bool:
        """Whether it has columns only within sum, mean or sd, and so is the same in every row."""
        return bool(self.names) and not self._varies(self.tree)

    def _varies(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Name(name)) if name in SUMMARIES:
                return False
            case ast.Name(name):
                return isinstance(self.atoms.get(name), ColumnName)
        return any(map(self._varies, ast.iter_child_nodes(node)))


def _factors(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [node]


def _column(name: str, grid: CellGrid) -> ColumnName:
    """The column under the name that its header has."""
    return ColumnName(grid.header[grid.field(name)])


def _with_placeholders(text: str, grid: CellGrid, extra: tuple[str, ...], atoms: dict[str, Atom]) -> str:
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
            hint = "Put an unusual column name in `backticks`."
            if word in _INSTEAD:
                hint = f"Write {_INSTEAD[word]} for it."
            raise ModelError(f"{word!r} has no meaning in {text!r}. {hint}")
        if kind == "function" and word.lower() not in _CALLS:
            raise ModelError(
                f"There is no function {word!r} in {text!r}. {did_you_mean(word, [*_CALLS, *grid.header])}"
            )
        if kind in ("sign", "function"):
            parts.append({"[": "(", "]": ")"}.get(word, word.lower()))
            continue
        if kind == "word" and word.lower() in (*extra, *_FLAGS):
            atoms[placeholder] = _FLAGS.get(word.lower(), ColumnName(word.lower()))
        elif kind in ("quoted", "column", "word"):
            atoms[placeholder] = _column(word, grid)
        else:
            atoms[placeholder] = float(word) if kind == "number" else tidied(word)
        parts.append(placeholder)
    return " ".join(parts)


def _check(node: ast.AST, text: str, depth: int) -> None:
    """Refuses every node but arithmetic, comparisons and calls of the known functions."""
    if depth > DEEPEST_NESTING:
        raise ModelError(
            f"{text[:60]!r} nests more than {DEEPEST_NESTING} operations. Make a column of a part of it."
        )
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(ast.Name("bins"), arguments, []):
            if len(children := list(arguments)) < 2:
                raise ModelError(f"In {text!r}, bins takes a number and its edges, as in bins(age, 18, 65).")
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            children = [left, *((right.elts or [right]) if isinstance(right, ast.Tuple) else [right])]
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            if len(children := list(arguments)) != (count := FUNCTIONS[name][0]):
                raise ModelError(
                    f"In {text!r}, {name} takes {count} {'argument' if count == 1 else 'arguments'}."
                )
        case ast.Name(name) if name not in _CALLS:
            return
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare():
            pass
        case _ if type(node) not in OPERATORS:
            raise ModelError(
                f"{text!r} is not arithmetic on columns. Give each feature as a string of its own."
            )
    for child in children:
        _check(child, text, depth + 1)
