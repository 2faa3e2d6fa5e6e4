"""Excel workbooks, read and written by openpyxl."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from math import isfinite
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from divmin.errors import ModelError, did_you_mean, listing
from divmin.spec.records import HEADER_LINES, Records, find_header
from divmin.spec.schema import TableSection

# Excel's own limits, the header included.
MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 1_048_576, 16_384, 32_767


def openpyxl() -> ModuleType:
    try:
        import openpyxl
    except ImportError:
        raise ModelError("Excel files need the extra excel. Run: pip install 'divmin[excel]'") from None
    return openpyxl


def read_sheet(path: Path, source: TableSection, mentions: Sequence[str]) -> tuple[Records, pd.DataFrame]:
    """The records from the header on, and their cells as they are stored."""
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles, which are not read.
        book = openpyxl().load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs store wrong ones, which would cut the table short.
        stored = list(_chosen(book.worksheets, source, mentions, path.name).values)
    width = max(map(len, stored), default=1) or 1
    stored = [[*row, *[None] * (width - len(row))] for row in stored] or [[None]]
    texts = [[_text(cell, source.decimal) for cell in row] for row in stored]
    above = source.skip or 0
    above += find_header(texts[above : above + HEADER_LINES], mentions, source.skip is not None).row
    columns = {str(j): pa.array([row[j] for row in texts[above:]], pa.large_string()) for j in range(width)}
    records = Records(pa.table(columns), np.arange(above, len(texts)) + 1)
    return records, pd.DataFrame(stored[above:], dtype=object)


def _chosen(sheets: list[Any], source: TableSection, mentions: Sequence[str], name: str) -> Any:
    """The sheet that is named, or the only one that has the columns in use."""
    if source.sheet is not None:
        for number, sheet in enumerate(sheets, 1):
            if source.sheet == number or str(source.sheet).casefold() == sheet.title.casefold():
                return sheet
        titles = [sheet.title for sheet in sheets]
        raise ModelError(f"{name} has no sheet {source.sheet!r}. {did_you_mean(source.sheet, titles)}")
    fits = []
    for sheet in sheets:
        head = [
            [_text(cell, None) for cell in row]
            for row in islice(sheet.values, HEADER_LINES + (source.skip or 0))
        ]
        header = find_header(head, mentions, is_first=False)
        fits.append((header.length > 0, header.names_in_use))
    best = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
    if len(best) > 1 and max(fits)[0]:
        raise ModelError(
            f"{name} has several sheets that could be meant: {listing(repr(each.title) for each in best)}. "
            f'Choose one, as in sheet = "{best[0].title}".'
        )
    return best[0]


def _text(cell: object, decimal: str | None) -> str:
    """The cell as it would be typed. A stored 1.125 gains a 0, so that nobody can take it for a thousand."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        digits = re.sub(r"^(-?[1-9]\d?\d?\.\d\d\d)$", r"\g<1>0", repr(cell).removesuffix(".0"))
        return digits.replace(".", decimal or ".")
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return "" if cell is None else str(cell)


def write_sheet(frame: pd.DataFrame, path: Path) -> None:
    """Text is stored as text, so that none is run as a formula."""
    if len(frame) >= MOST_ROWS or frame.shape[1] > MOST_COLUMNS:
        raise ModelError(
            f"A sheet cannot hold {len(frame):,} × {frame.shape[1]:,} cells. Write .csv or .parquet."
        )
    library = openpyxl()
    book = library.Workbook(write_only=True)
    sheet = book.create_sheet("divmin")

    def cell(value: object) -> object:
        if isinstance(value, datetime):
            return value.replace(tzinfo=None)
        is_number = isinstance(value, Real | Decimal) and isfinite(value)
        if value is None or is_number or isinstance(value, date | time):
            return value
        if len(text := str(value)) > LONGEST_CELL:
            raise ModelError(
                f"A cell has {len(text):,} characters, too many for Excel. Write .csv or .parquet."
            )
        # XML has no control characters, and Excel spells them as _x001B_.
        made = library.cell.WriteOnlyCell(sheet, re.sub("[\0-\b\v\f\x0e-\x1f]", _escaped, text))
        made.data_type = "s"
        return made

    sheet.append([cell(name) for name in frame.columns])
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        sheet.append([cell(value) for value in row])
    book.save(path)


def _escaped(character: re.Match[str]) -> str:
    return f"_x{ord(character[0]):04X}_"
