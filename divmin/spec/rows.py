"""The rows of a table that a spec uses, and a number for each of them."""

from collections.abc import Mapping

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.language.pointwise import Pointwise
from divmin.spec.document import at
from divmin.spec.evaluation import ExpressionSource, numbers
from divmin.spec.expressions import Expression
from divmin.spec.fields import PerPoint
from divmin.spec.grid import CellGrid
from divmin.spec.table import ReadingRules, Table


def select_rows(grid: CellGrid, reading: ReadingRules) -> Table:
    """The rows that meet the source's condition."""
    table, where = Table(grid, reading), grid.source.where
    if where is None:
        return table
    with at("where"):
        condition = Expression.parse(where, grid)
        table = table.complete(condition.columns)
        if not np.isin(met := numbers(condition, table), (0, 1)).all():
            raise ModelError(f'{where!r} is not a condition. Write a comparison, such as "age >= 18".')
        return table.rows(met == 1, f"fails {where!r}")


def columns_in(value: PerPoint | None, grid: CellGrid, extra: tuple[str, ...] = ()) -> list[str]:
    """The columns that the value reads, if it is an expression."""
    return Expression.parse(value, grid, extra).columns if isinstance(value, str) else []


def per_point(
    value: PerPoint, table: Table, infinite: bool = False, given: Mapping[str, Array] | None = None
) -> Array | float:
    """An expression's values, or a list with an entry for each row of the file. A number is left as it is.

    The names that are ``given`` stand for these values, in place of any column.
    """
    if isinstance(value, str):
        return numbers(Expression.parse(value, table.grid, tuple(given or ())), table, infinite, given)
    if not isinstance(value, list):
        return value
    if len(value) != table.grid.size:
        raise ModelError(f"There are {len(value):,} numbers for {table.grid.size:,} rows. Give one for each.")
    return np.array(value, float)[table.positions]


def pointwise(value: PerPoint, table: Table, infinite: bool = False) -> Pointwise:
    """As ``per_point``, with the expression kept for other rows."""
    if not isinstance(value, str):
        return Pointwise(np.asarray(per_point(value, table), float))
    formula = ExpressionSource(Expression.parse(value, table.grid), infinite)
    return Pointwise(formula(table), source=formula)


def require_rows(ok: Array, values: Array, table: Table, remedy: str) -> None:
    """Refuses the first row that is not ``ok``, by its place in the file."""
    if not np.all(ok):
        row = int(np.argmin(ok))
        raise ModelError(f"It is {np.ravel(values)[row]:g} in {table.place(row)}. {remedy}")
