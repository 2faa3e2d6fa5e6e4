"""The rows of a table that a spec uses, and a number for each of them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from divmin.errors import ModelError
from divmin.spec.document import at
from divmin.spec.expressions import Expression
from divmin.spec.grid import Grid
from divmin.spec.schema import Source
from divmin.spec.table import Table
from divmin.symbols import Array


def opened(source: Source, folder: Path, categorical: Iterable[str], notes: list[str]) -> Table:
    """The rows that meet the source's condition."""
    with at("values" if source.data is None else "data"):
        grid = Grid.of(source, folder)
    table = Table(grid, grid.body, frozenset(filter(None, map(grid.find, categorical))), notes)
    if source.where is None:
        return table
    with at("where"):
        condition = Expression.parse(source.where, grid)
        table = table.complete(condition.columns)
        if not np.isin(met := condition.numbers(table), (0, 1)).all():
            raise ModelError(f'{source.where!r} is not a condition. Write a comparison, such as "age >= 18".')
        return table.rows(met == 1, f"fails {source.where!r}")


def columns_in(value: Any, grid: Grid) -> list[str]:
    return Expression.parse(value, grid).columns if isinstance(value, str) else []


def per_point(value: Any, table: Table, infinite: bool = False) -> Any:
    """An expression's values, or a list with an entry for each row of the file. A number is left as it is."""
    if isinstance(value, str):
        return Expression.parse(value, table.grid).numbers(table, infinite)
    if not isinstance(value, list):
        return value
    if len(value) != (body := table.grid.body).size:
        raise ModelError(f"There are {len(value):,} numbers for {body.size:,} rows. Give one for each.")
    return np.array(value, float)[table.positions]


def require_rows(ok: Any, values: Array, table: Table, remedy: str) -> None:
    if not np.all(ok):
        row = int(np.argmin(ok))
        raise ModelError(f"It is {np.ravel(values)[row]:g} in {table.place(row)}. {remedy}")
