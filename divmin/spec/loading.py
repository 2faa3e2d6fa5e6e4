"""From a spec to a problem."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from divmin.errors import ModelError
from divmin.language import divergences
from divmin.language.parts import Constraint, Objective
from divmin.language.unknowns import Distribution, Measure, Weights
from divmin.problem import Problem
from divmin.spec import schema
from divmin.spec.blocks import Block, called
from divmin.spec.document import at, block, read_spec
from divmin.spec.expressions import Expression
from divmin.spec.features import Features
from divmin.spec.grid import Grid, tidy
from divmin.spec.rows import columns_in, opened, per_point, require_rows
from divmin.spec.table import Table


class LoadedProblem(Problem):
    """A problem from a spec, with the objects that ``result[...]`` and ``path`` take.

    Attributes:
        unknown: the weights p.
        constraints: each constraint, by its name in ``result.table``.
    """

    def __init__(
        self, objective: Objective, constraints: list[Constraint], unknown: Weights, notes: list[str]
    ) -> None:
        super().__init__(objective, constraints)
        noted = dict.fromkeys((*notes, *self._declaration.notes))
        self._declaration = replace(self._declaration, notes=tuple(noted))
        self.unknown = unknown
        self.constraints: Mapping[str, Constraint] = MappingProxyType({each.name: each for each in constraints})


@dataclass(frozen=True, eq=False)
class Loaded:
    """A problem and where it came from. ``blocks`` has the spec's name for each constraint and penalty."""

    problem: LoadedProblem
    title: str
    support: Table
    inputs: tuple[Path, ...]
    blocks: dict[str, str]


def load(path: str | PathLike[str]) -> LoadedProblem:
    """The problem that a TOML spec declares. A spec is data: loading one reads its tables and runs no code.

    ``problem.unknown`` is its p, and ``problem.constraints[name]`` one of its constraints.
    """
    return loaded(Path(path)).problem


def loaded(path: Path) -> Loaded:
    spec, notes = read_spec(path), list[str]()
    with at(path):
        with at("support"):
            table = opened(spec.support, path.parent, spec.support.categorical, notes)
        table = table.complete(list(_columns_in_use(spec, table.grid)))
        blocks = [_block(*each, table, path.parent) for each in _sections(spec)]
        p = _unknown(spec.support, table, blocks)
        terms, constraints, owners = [], [], {}
        for k, section in enumerate(spec.objective):
            with at(block("objective", k, None, len(spec.objective))):
                terms.append(_divergence(section, p, table))
        for each in blocks:
            with at(each.place):
                if isinstance(each.section, schema.Penalty):
                    terms.append(each.penalty(p))
                    owners[each.name] = each.name
                    continue
                for constraint in each.constraints(p):
                    constraints.append(constraint)
                    owners[constraint.name] = each.name
        with at("objective"):
            problem = LoadedProblem(reduce(add, terms), constraints, p, notes)
    files = (each.grid.path for each in (table, *(each.sample for each in blocks)) if each)
    return Loaded(problem, spec.title or path.stem, table, (path, *filter(None, files)), owners)


def _sections(spec: schema.Spec) -> Iterator[tuple[schema.Distance, str, str]]:
    """Each constraint and penalty, with what messages call it and what results do."""
    names = set()
    for kind in ("constraint", "penalty"):
        for k, section in enumerate(sections := getattr(spec, kind)):
            if (name := section.name or f"{kind} {k + 1}") in names:
                raise ModelError(f"{kind} {k + 1}: name: {name!r} is taken. Give each its own name.")
            names |= {name, f"{name}, lower", f"{name}, upper"}
            yield section, block(kind, k, section.name, len(sections)), name


def _expressions(section: schema.Distance, grid: Grid) -> dict[str, Expression]:
    given = [section.features] if isinstance(section.features, str) else section.features
    expressions = {}
    for name, text in given.items() if isinstance(given, dict) else zip(given, given, strict=True):
        if tidy(name) in expressions:
            raise ModelError(f"{name!r} is listed twice. Remove one.")
        expressions[tidy(name)] = Expression.parse(text, grid)
    return expressions


def _columns_in_use(spec: schema.Spec, grid: Grid) -> Iterator[str]:
    """The columns that the problem reads. Every name of a column is checked on the way."""
    with at("support: categorical"):
        for name in spec.support.categorical:
            grid.field(name)
    with at("support: label"):
        yield from (name for name in spec.support.label if grid.field(name))
    for key in ("lower", "upper"):
        with at(f"support: {key}"):
            yield from columns_in(getattr(spec.support, key), grid)
    for k, objective in enumerate(spec.objective):
        for key in ("prior", "weights", "linear"):
            with at(f"{block('objective', k, None, len(spec.objective))}: {key}"):
                yield from columns_in(getattr(objective, key), grid)
    for section, place, _ in _sections(spec):
        with at(f"{place}: features"):
            yield from (name for each in _expressions(section, grid).values() for name in each.columns)


def _block(section: schema.Distance, place: str, name: str, table: Table, folder: Path) -> Block:
    with at(f"{place}: features"):
        features = Features(_expressions(section, table.grid), table)
        features.labels  # noqa: B018  Read now, so that a fault in a column is reported here.
    if section.sample is None:
        return Block(section, place, name, features, None)
    assert isinstance(support := table.grid.source, schema.Support)
    with at(f"{place}: sample"):
        sample = opened(section.sample, folder, support.categorical, table.notes)
        used = [name for each in features.expressions.values() for name in each.columns]
        sample = sample.complete(used + columns_in(section.sample.weights, sample.grid))
    return Block(section, place, name, features, sample)


def _unknown(support: schema.Support, table: Table, blocks: list[Block]) -> Weights:
    """The points carry their labels, and their coordinates for any kernels."""
    points = pd.DataFrame(index=range(table.size))
    for each in blocks:
        with at(each.place):
            points = points.join(each.coordinates) if each.section.kernel else points
    if support.label:
        with at("support: label"):
            parts = [np.array(texts, object)[codes] for codes, texts in map(table.texts, support.label)]
        points.index = pd.Index(reduce(lambda a, b: a + ":" + b, parts))
    elif isinstance(support.values, list):
        points.index = pd.Index(support.values, name="t")[table.positions]
    else:
        points.index = pd.Index(table.positions)
    bounds = {}
    for key in ("lower", "upper"):
        with at(f"support: {key}"):
            bounds[key] = per_point(getattr(support, key), table, infinite=True)
    cap = np.inf if support.upper is None or np.min(bounds["lower"]) < 0 else np.min(bounds["upper"])
    if support.mass != "free" and support.mass < cap < np.inf:
        table.notes.append(
            f"upper caps nothing, as it exceeds the mass {support.mass:.10g} at every point. For 3 times a "
            f'column w, rescaled to that mass, write upper = "{3 * support.mass:.10g} * w / sum(w)".'
        )
    with at("support"):
        if support.mass == 1:
            return Distribution(points, **bounds)
        return Measure(points, mass=None if support.mass == "free" else support.mass, **bounds)


def _divergence(section: schema.Objective, p: Weights, table: Table) -> Objective:
    values: dict[str, Any] = {}
    for key in section.given("prior", "weights", "linear"):
        with at(key):
            values[key] = v = per_point(getattr(section, key), table)
            require_rows(np.isfinite(v), v, table, "Give finite numbers.")
            if key == "weights":
                require_rows(v > 0, v, table, "Give positive weights.")
            if key == "prior" and section.divergence not in ("squared_euclidean", "mahalanobis"):
                require_rows(v >= 0, v, table, "Give a prior ≥ 0.")
    if (ends := section.given("lower", "upper")) and section.divergence != "bounded_logit":
        raise ModelError(
            f"{ends[0]}: {section.divergence} takes no {ends[0]}. To bound the weights, move it to [support]; "
            'to bound their ratio to the prior, set divergence = "bounded_logit".'
        )
    options = {key: getattr(section, key) for key in section.given("order", "degree", "lower", "upper", "W")}
    options |= {"weights": values["weights"]} if "weights" in values else {}
    arguments = [p, values.get("prior")]
    if section.divergence == "neg_entropy" and arguments.pop() is not None:
        raise ModelError('prior: neg_entropy takes no prior. Remove it, or set divergence = "kl".')
    divergence = called(getattr(divergences, section.divergence), section.divergence, arguments, options)
    if "linear" in values:
        return section.factor * divergence + np.broadcast_to(values["linear"], table.size) @ p
    return section.factor * divergence
