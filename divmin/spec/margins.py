"""Targets from a file with a row for each variable and level."""

from pathlib import Path
from typing import Any, TypeVar

from divmin.errors import ModelError, listing
from divmin.spec import schema
from divmin.spec.document import at
from divmin.spec.grid import Grid
from divmin.spec.table import Reading, Table
from divmin.tables.labels import lookup, tidy

Block = TypeVar("Block", bound=schema.Distance)
_NAMES = ("variable", "level")


def files_of(section: schema.Distance) -> dict[str, str]:
    """The keys whose value is the name of a file."""
    return {key: name for key in ("target", "mean") if isinstance(name := getattr(section, key), str)}


def with_margins(section: Block, folder: Path) -> Block:
    """The block with the numbers of its file. Without ``features`` it takes every variable there."""
    for key, name in files_of(section).items():
        with at(key):
            margins = _read(Grid.of(schema.Source(data=name), folder, _NAMES))
        if section.features is not None:
            wanted = lookup(list(margins), [name for name, _ in section.named_features]) >= 0
            margins = {
                name: margins[name] for name, is_wanted in zip(margins, wanted, strict=True) if is_wanted
            }
        section = section.model_copy(update={key: margins, "features": section.features or list(margins)})
    return section


def _read(grid: Grid) -> dict[str, Any]:
    """A variable with an empty level is a feature of numbers."""
    filled = [j for j, name in enumerate(grid.header) if name]
    keys = [grid.find(name) for name in _NAMES]
    keys = filled[:2] if None in keys else keys  # type: ignore[assignment]
    if len(filled) != 3:
        raise ModelError(
            f"{grid.name} has the columns {listing(map(repr, filter(None, grid.header)))}. A file of margins "
            "has three: variable, level and the number."
        )
    (last,) = set(filled) - set(keys)
    values = Table(grid, Reading()).column_at(last).numbers()
    texts = (grid.columns[j].astype(object).fillna("").map(str).map(tidy) for j in keys)  # type: ignore[index]
    margins: dict[str, dict[str, float]] = {}
    for row, (variable, level) in enumerate(zip(*texts, strict=True)):
        if not variable:
            raise ModelError(f"The variable is empty in {grid.place(row)}. Name it on every row.")
        if level in (levels := margins.setdefault(variable, {})):
            raise ModelError(f"{variable} {level} is given again in {grid.place(row)}. Remove one.")
        levels[level] = float(values[row])
    return {variable: levels[""] if list(levels) == [""] else levels for variable, levels in margins.items()}
