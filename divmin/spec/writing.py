"""Tables of results, in the format that the file's suffix names. Text stays text in each."""

import gzip
import io
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.spec.grid import CellGrid
from divmin.spec.table import Table
from divmin.spec.workbooks import openpyxl, write_sheet
from divmin.tables.numerals import matches

_TEXT = ("", ".csv", ".txt", ".dat", ".tsv")
_TYPED = (".xlsx", ".parquet", ".dta")
# What a spreadsheet would run, unless it is a plain number.
_FORMULA = r"(?s)([\t\r\n]|\s*[-=+@＝＋－＠]).*"
_NUMBER = r" *[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)? *"
# Digits that a number would not keep: a leading 0 or +, or more than a float holds.
_CODE = r"\s*(0\d+|\+\d+|\d{16,})\s*"


def format_of(path: Path) -> str:
    """The suffix that decides the format. One that cannot be written is refused."""
    is_zipped = path.suffix.lower() == ".gz"
    suffix = (Path(path.stem) if is_zipped else path).suffix.lower()
    if suffix not in _TEXT and (is_zipped or suffix not in _TYPED):
        raise ModelError(f"{path}: end the name in .csv, .tsv, .csv.gz, .xlsx, .parquet or .dta.")
    if suffix == ".xlsx":
        openpyxl()
    return suffix


def write_rows(table: Table, added: Mapping[str, Array], path: Path) -> None:
    """Every row as it was saved, then the ``added`` columns, which are empty for a row that was left out."""
    columns = table.grid.columns if format_of(path) in _TEXT else _typed_columns(table)
    write_frame(_joined(table, columns, added), path, _decimal(table.grid))


def rows_as_text(table: Table, added: Mapping[str, Array]) -> str:
    """What ``write_rows`` would put in a CSV file."""
    buffer = io.BytesIO()
    _write_text(_joined(table, table.grid.columns, added), buffer, ".csv", _decimal(table.grid))
    return buffer.getvalue().decode()


def _joined(table: Table, columns: list[pd.Series], added: Mapping[str, Array]) -> pd.DataFrame:
    names = list(table.grid.names)
    for name in added:
        taken = {each.strip().casefold() for each in names}
        names.append(next(each for each in _numbered(name) if each.casefold() not in taken))
    further = (pd.Series(table.spread(values)) for values in added.values())
    return pd.concat([*columns, *further], axis=1).set_axis(names, axis=1)


def _numbered(name: str) -> Iterator[str]:
    """name, name_2, name_3 and so on."""
    return chain([name], (f"{name}_{k}" for k in count(2)))


def _decimal(grid: CellGrid) -> str:
    """The decimal mark of the text that is copied."""
    if grid.source.decimal or grid.source.thousands == ".":
        return grid.source.decimal or ","
    return "," if grid.delimiter is not None and grid.usual_decimal == "," else "."


def write_frame(frame: pd.DataFrame, path: Path, decimal: str = ".") -> None:
    suffix = format_of(path)
    if suffix in _TEXT:
        with gzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb") as file:
            _write_text(frame, file, suffix, decimal)
    elif suffix == ".xlsx":
        write_sheet(frame, path)
    else:
        _write_typed(frame, path)


def _typed_columns(table: Table) -> list[pd.Series]:
    """The columns with their stored types. Text becomes numbers, flags or dates only where nothing is lost."""
    grid = table.grid
    if grid.stored is not None:
        return [values.infer_objects() for _, values in grid.stored.items()]
    whole, columns = Table(grid, table.reading), []
    for j, texts in enumerate(grid.columns):
        cells = whole.column_at(j)
        is_text = cells.is_listed or matches(pa.array(texts), _CODE).any() or cells.values.hasnans
        values = texts if is_text else pd.Series(cells.typed())
        is_whole = (
            values.dtype.kind == "f" and not texts.str.contains("[.,eE]").any() and np.isfinite(values).all()
        )
        columns.append(values.astype(np.int64) if is_whole else values)
    return columns


def _write_text(frame: pd.DataFrame, file: IO[bytes] | gzip.GzipFile, suffix: str, decimal: str) -> None:
    usual = ";" if decimal == "," else ","
    delimiter = "\t" if suffix == ".tsv" else usual
    columns = []
    for name, values in frame.items():
        cells = _texts(values)
        if values.dtype.kind == "f":
            cells = pc.replace_substring(cells, ".", decimal)
        cells = pa.chunked_array([pa.array([str(name)], pa.string()), *pa.chunked_array(cells).chunks])
        cells = pc.fill_null(cells, "")
        is_formula = matches(cells, _FORMULA) & ~matches(cells, _NUMBER)
        columns.append(pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells))
    # Arrow quotes every cell or none.
    needs_quotes = any(
        pc.any(pc.match_substring_regex(each, f'["\r\n{delimiter}]')).as_py() for each in columns
    )
    options = csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if needs_quotes else "none"
    )
    csv.write_csv(pa.table(columns, names=[str(j) for j in range(len(columns))]), file, options)


def _texts(values: pd.Series) -> pa.ChunkedArray:
    is_plain = values.dtype.kind in "iuf" or isinstance(values.dtype, pd.StringDtype)
    cells = pa.array(values if is_plain else values.astype("string"), from_pandas=True)
    return pa.chunked_array(cells if isinstance(cells, pa.ChunkedArray) else [cells]).cast(pa.string())


def _write_typed(frame: pd.DataFrame, path: Path) -> None:
    """Parquet and Stata need a name for each column, once each, and one type in it."""
    names: list[str] = []
    for name in (str(each).strip() or "unnamed" for each in frame.columns):
        names.append(next(each for each in _numbered(name) if each not in names))
    frame, is_stata = frame.set_axis(names, axis=1), path.suffix.lower() == ".dta"
    for name, values in frame.items():
        inferred = pd.api.types.infer_dtype(values)
        if is_stata and inferred in ("decimal", "date"):
            frame[name] = values.astype(float) if inferred == "decimal" else pd.to_datetime(values)
        elif inferred.startswith("mixed") or (is_stata and (inferred == "string" or values.dtype == object)):
            texts = values.astype("string")
            frame[name] = texts.fillna("").astype(object) if is_stata else texts
    with path.open("wb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.InvalidColumnName)  # Stata's names take _ for a space.
        try:
            if is_stata:
                frame.to_stata(file, write_index=False, version=118)  # The first version that holds Unicode.
            else:
                frame.to_parquet(file, index=False)
        except (ValueError, TypeError, NotImplementedError) as failure:
            raise ModelError(f"The table cannot be written as {path.suffix} ({failure}). Write .csv.") from None
