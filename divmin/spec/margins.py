"""Targets from a file with a row for each variable and level."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from divmin.errors import ModelError, listing
from divmin.expressions import Array
from divmin.spec import schema
from divmin.spec.document import at
from divmin.spec.grid import CellGrid
from divmin.spec.rows import select_rows
from divmin.spec.table import ReadingRules, SpecColumn, Table
from divmin.tables.labels import lookup, tidied

_NAMES = ("variable", "level")


def files_of(section: schema.DistanceSection) -> dict[str, str]:
    """The keys whose value is the name of a file."""
    return {key: name for key in ("target", "mean") if isinstance(name := getattr(section, key), str)}


def with_margins(section: schema.AnyDistance, folder: Path) -> schema.AnyDistance:
    """The block with the numbers of its file. Without ``features`` it takes every variable there."""
    for key, name in files_of(section).items():
        with at(key):
            source = schema.TableSection.model_validate((section.reading or {}) | {"data": name})
            try:
                margins = _read(select_rows(CellGrid.of(source, folder, _NAMES), ReadingRules()))
            except ModelError as refusal:
                has_key = " = " in str(refusal)
                where = " For a file of margins, such a key goes in reading = { … }." if has_key else ""
                raise ModelError(f"{refusal}{where}") from None
        if section.features is not None:
            wanted = lookup(list(margins), [name for name, _ in section.named_features]) >= 0
            margins = {
                name: margins[name] for name, is_wanted in zip(margins, wanted, strict=True) if is_wanted
            }
        section = section.model_copy(update={key: margins, "features": section.features or list(margins)})
    return section


def _read(table: Table) -> dict[str, float | dict[str, float]]:
    """For each variable the number of each level, or just one number if its only level is empty."""
    grid = table.grid
    filled = [j for j, name in enumerate(grid.header) if name]
    named = [j for j in map(grid.find, _NAMES) if j is not None]
    keys = named if len(named) == len(_NAMES) else filled[:2]
    if len(filled) != 3:
        raise ModelError(
            f"{grid.name} has the columns {listing(map(repr, filter(None, grid.header)))}. A file of margins "
            "has three: variable, level and the number."
        )
    (last,) = set(filled) - set(keys)
    values = _numbers(table.column_at(last))
    texts = (table.column_at(j).values.astype(object).fillna("").map(str).map(tidied) for j in keys)
    margins: dict[str, dict[str, float]] = {}
    variable = ""
    for row, (written, level) in enumerate(zip(*texts, strict=True)):
        # A variable is often named only beside its first level, as it is in a merged cell.
        variable = written or (variable if level else "")
        if not variable:
            raise ModelError(f"The variable is empty in {table.place(row)}. Name it, or remove the row.")
        if level in (levels := margins.setdefault(variable, {})):
            raise ModelError(f"{variable} {level} is given again in {table.place(row)}. Remove one.")
        levels[level] = float(values[row])
    return {variable: _number_or_levels(levels) for variable, levels in margins.items()}


def _number_or_levels(levels: dict[str, float]) -> float | dict[str, float]:
    """R writes an empty level as NA. Among other levels NA is one of them."""
    return next(iter(levels.values())) if list(levels) in ([""], ["NA"]) else levels


def _numbers(column: SpecColumn) -> Array:
    """A cell such as 49% is 0.49, as it is in a spreadsheet."""
    texts = column.values.astype("string").str.strip()
    is_percentage = texts.str.contains(r"\d\s?%$").fillna(False).to_numpy(bool)
    if not is_percentage.any():
        return column.numbers()
    bare = texts.mask(is_percentage, texts.str.removesuffix("%").str.strip())
    return replace(column, values=bare).numbers() / np.where(is_percentage, 100, 1)
