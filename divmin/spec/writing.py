"""The input's rows with their weights, as a CSV file that a spreadsheet shows and does not run."""

from itertools import chain, count
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from divmin.spec.grid import connect
from divmin.spec.table import Table
from divmin.symbols import Array

_INERT = r"""CASE
    WHEN regexp_matches({0}, '^([\t\r\n]|\s*[-=+@＝＋－＠])')
        AND NOT regexp_full_match({0}, ' *[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)? *')
    THEN '''' || {0} ELSE nullif({0}, '') END"""


def write_weights(table: Table, weights: Array, path: Path) -> None:
    """Every row as it was typed, then its weight, which is empty for a row that was left out."""
    grid = table.grid
    taken = {name.casefold() for name in grid.header}
    name = next(each for each in chain(["weight"], map("weight_{}".format, count(2))) if each not in taken)
    records = np.concatenate([grid.filled[:1], grid.body])
    cells = ", ".join(_INERT.format(field) for field in grid.fields[: grid.width])
    grid.database.register(
        "weights", pd.DataFrame({"record": records, "p": np.r_[np.nan, table.spread(weights)]})
    )
    number = f"replace(p::VARCHAR, '.', '{grid.source.decimal}')"
    weight = f"CASE WHEN record = {records[0]} THEN '{name}' ELSE {number} END"
    rows = grid.database.sql(
        f"SELECT {cells}, {weight} FROM cells JOIN weights ON cells.rowid = record ORDER BY record"
    )
    _write(rows, path, sep=";" if grid.source.decimal == "," else ",")


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """A table of results, whose names and text may be the user's."""
    cells = pd.DataFrame(np.vstack([frame.columns, frame.astype(object).where(frame.notna(), "")])).map(str)
    with connect() as database:
        rows = database.from_df(cells.astype(object).add_prefix("c"))
        _write(rows.project(", ".join(map(_INERT.format, rows.columns))), path, sep=",")


def _write(rows: duckdb.DuckDBPyRelation, path: Path, sep: str) -> None:
    try:
        rows.write_csv(str(path), header=False, sep=sep, compression="none")
    except duckdb.IOException as failure:
        raise OSError(str(failure)) from None
