"""From a spec's file to its tables, and from those to a problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.spec import schema
from divmin.spec.blocks import DistanceBlock
from divmin.spec.declaring import LoadedProblem, replicate_names
from divmin.spec.document import at, read_spec, section_place
from divmin.spec.evaluation import ExpressionColumns
from divmin.spec.expressions import Expression
from divmin.spec.features import SpecFeatures
from divmin.spec.grid import CellGrid
from divmin.spec.margins import files_of, with_margins
from divmin.spec.migration import with_old_defaults, with_old_features
from divmin.spec.rows import columns_in, select_rows
from divmin.spec.scales import PRIOR
from divmin.spec.table import ReadingRules, Table
from divmin.tables.aliases import TableLike
from divmin.tables.labels import tidied

# What may stand in for the support's table: the path of a file, or a frame.
OtherData: TypeAlias = str | PathLike[str] | TableLike

_TARGETS = ("target", "mean", "lower", "upper", "mean_lower", "mean_upper")


@dataclass(frozen=True, eq=False)
class Loaded:
    """A problem and where it came from. ``inputs`` are the files read, and ``features`` the expressions."""

    problem: LoadedProblem
    title: str
    support: Table
    inputs: tuple[Path, ...]
    features: tuple[str, ...]

    def rows_to_predict(self, path: Path) -> Table:
        """Another file, read as the support was. ``where`` does not apply to it."""
        grid = CellGrid.of_file(path, self.support.grid.source, self.features)
        columns = [name for text in self.features for name in columns_in(text, self.support.grid)]
        return Table(grid, self.support.reading).complete(columns)


def load(path: str | PathLike[str], data: OtherData | None = None) -> LoadedProblem:
    """The problem that a TOML spec declares. A spec is data: loading one reads its tables and runs no code.

    ``problem.unknown`` is its p, and ``problem.constraints[name]`` one of its constraints.

    Args:
        data: a DataFrame or the path of a file, which takes the place of the support's table.
    """
    return load_with_sources(Path(path), data).problem


def load_with_sources(path: Path, data: OtherData | None = None) -> Loaded:
    """As ``load``, with the table and the files that the problem came from."""
    spec, folder = read_spec(path), path.parent
    files = [folder / name for section, _, _ in _sections(spec) for name in files_of(section).values()]
    with at(path):
        spec = _with_margins(spec, folder)
        spec = with_old_defaults(spec) if spec.version == 1 else spec
        tables = _Tables(spec.support, folder, data)
        reading = ReadingRules(tuple(spec.support.categorical), codes_as_written=spec.version == 1)
        with at("support"):
            table = select_rows(tables.grid(spec.support, _mentions(spec)), reading)
        table = table.complete(list(_columns_in_use(spec, table.grid)))
        if spec.version == 1:
            spec = with_old_features(spec, table)
            reading = replace(reading, categorical=tuple(spec.support.categorical))
        table = Table(table.grid, reading, table.positions, _labels(spec.support, table, data))
        blocks = [_block(*each, table, tables) for each in _sections(spec)]
        problem = LoadedProblem(spec, table, blocks)
    files += [each.grid.path for each in (table, *(b.sample for b in blocks)) if each and each.grid.path]
    features = tuple(text for section, _, _ in _sections(spec) for _, text in section.named_features)
    return Loaded(problem, spec.title or path.stem, table, (path, *files), features)


@dataclass(frozen=True, eq=False)
class _Tables:
    """Opens a spec's tables. Other ``data`` stand for the support's file wherever the spec names it."""

    support: schema.SupportSection
    folder: Path
    data: OtherData | None

    def grid(self, source: schema.TableSection, mentions: list[str]) -> CellGrid:
        with at("values" if source.data is None and self.data is None else "data"):
            is_support = source is self.support or self._is_support(source.data)
            if self.data is None or not is_support:
                return CellGrid.of(source, self.folder, mentions)
            if isinstance(self.data, str | PathLike):
                return CellGrid.of_file(Path(self.data), source, mentions)
            return CellGrid.of_frame(self.data, source)

    def _is_support(self, name: str | None) -> bool:
        return name is not None and self.support.data is not None and Path(name) == Path(self.support.data)


def _sections(spec: schema.Spec) -> Iterator[tuple[schema.DistanceSection, str, str]]:
    """Each constraint and penalty, with what messages call it and what results do."""
    for kind in ("constraint", "penalty"):
        for k, section in enumerate(sections := getattr(spec, kind)):
            yield (
                section,
                section_place(kind, k, section.name, len(sections)),
                section.name or f"{kind} {k + 1}",
            )


def _with_margins(spec: schema.Spec, folder: Path) -> schema.Spec:
    """The spec with the targets that its files hold. The names of its blocks are checked on the way."""
    names, sections = set(), []
    for section, place, name in _sections(spec):
        with at(place):
            if name in names:
                raise ModelError(f"name: {name!r} is taken. Give each its own name.")
            names |= {name, f"{name}, lower", f"{name}, upper"}
            sections.append(with_margins(section, folder))
            features = pd.Index([tidied(name) for name, _ in sections[-1].named_features])
            if features.has_duplicates:
                raise ModelError(
                    f"features: {features[features.duplicated()][0]!r} is listed twice. Remove one."
                )
    count = len(spec.constraint)
    return spec.model_copy(update={"constraint": sections[:count], "penalty": sections[count:]})


def _mentions(spec: schema.Spec) -> list[str]:
    """Every text that may name a column of the support."""
    support = spec.support
    texts = [support.where, support.lower, support.upper, *support.label, *support.categorical]
    for objective in spec.objective:
        texts += [objective.prior, objective.weights, objective.linear, *objective.replicates]
        texts += [objective.maximize, objective.minimize]
    texts += [text for ball in spec.ball for text in (ball.prior, ball.weights)]
    texts += [text for section, _, _ in _sections(spec) for _, text in section.named_features]
    return [text for text in texts if isinstance(text, str)]


def _formulas(section: schema.DistanceSection, grid: CellGrid) -> ExpressionColumns:
    return ExpressionColumns(
        {tidied(name): Expression.parse(text, grid) for name, text in section.named_features}
    )


def _columns_in_use(spec: schema.Spec, grid: CellGrid) -> Iterator[str]:
    """The columns that the problem reads. Every name of a column is checked on the way."""
    with at("support: categorical"):
        for name in spec.support.categorical:
            grid.field(name)
    with at("support: label"):
        yield from (grid.header[grid.field(name)] for name in spec.support.label)
    for key in ("lower", "upper"):
        with at(f"support: {key}"):
            yield from columns_in(getattr(spec.support, key), grid, (PRIOR,))
    for k, objective in enumerate(spec.objective):
        place = section_place("objective", k, None, len(spec.objective))
        for key in ("prior", "weights", "linear", "maximize", "minimize"):
            with at(f"{place}: {key}"):
                yield from columns_in(getattr(objective, key), grid)
        with at(f"{place}: replicates"):
            yield from (name for text in replicate_names(objective, grid) for name in columns_in(text, grid))
    for k, ball in enumerate(spec.ball):
        for key in ("prior", "weights"):
            with at(f"{section_place('ball', k, ball.name, len(spec.ball))}: {key}"):
                yield from columns_in(getattr(ball, key), grid)
    for section, place, _ in _sections(spec):
        with at(f"{place}: features"):
            yield from _formulas(section, grid).columns


def _labels(support: schema.SupportSection, table: Table, data: OtherData | None) -> pd.Index:
    """What results call the points."""
    if support.label:
        with at("support: label"):
            columns = (table.column(name).texts() for name in support.label)
            parts = [np.array(texts, object)[codes] for codes, texts in columns]
        return pd.Index(reduce(lambda a, b: a + ":" + b, parts))
    if isinstance(support.values, list) and data is None:
        return pd.Index(support.values, name="t")[table.positions]
    return pd.Index(table.positions) if table.grid.index is None else table.grid.index[table.positions]


def _block(
    section: schema.DistanceSection, place: str, name: str, table: Table, tables: _Tables
) -> DistanceBlock:
    with at(f"{place}: features"):
        formulas = _formulas(section, table.grid)
        for expression in formulas.expressions.values():
            if expression.is_summary:
                column = expression.columns[0]
                raise ModelError(
                    f"{expression.text!r} is one number for the whole table, which no weights can move. A "
                    f'feature has a value in each row: write features = ["{column}"], with mean, mean_lower '
                    "or mean_upper for its mean, or with target, lower or upper for its total."
                )
        features = SpecFeatures(formulas, table, (getattr(section, key, None) for key in _TARGETS))
    if section.sample is None:
        return DistanceBlock(section, place, name, features, None)
    with at(f"{place}: sample"):
        source = section.sample
        texts = [source.where, source.weights, *(text for _, text in section.named_features)]
        sample = select_rows(
            tables.grid(source, [text for text in texts if isinstance(text, str)]), table.reading
        )
        sample = sample.complete(formulas.columns + columns_in(source.weights, sample.grid))
    return DistanceBlock(section, place, name, features, sample)
