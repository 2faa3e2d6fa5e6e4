"""A block of features on a table, and the numbers that a spec gives for them, matched by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError, did_you_mean, listing
from divmin.language.features import SPARSE_ABOVE
from divmin.spec.expressions import Expression
from divmin.spec.grid import tidy
from divmin.spec.table import Levels, Table
from divmin.symbols import Array


@dataclass(frozen=True, eq=False)
class Features:
    """Named expressions on the support. One with levels stands for an indicator of each, ``name=level``."""

    expressions: dict[str, Expression]
    support: Table

    @cached_property
    def labels(self) -> tuple[str, ...]:
        labels = [
            label
            for name, levels in self._levels.items()
            for label in ([name] if levels is None else [f"{name}={level}" for level in levels])
        ]
        if (twice := pd.Index(labels).duplicated()).any():
            raise ModelError(f"Two features are named {labels[np.argmax(twice)]!r}. Drop or rename one.")
        return tuple(labels)

    @cached_property
    def matrix(self) -> Any:
        """ψ, with a row for each point."""
        return _joined(list(self._values.values()), self.support.size)

    @property
    def deviations(self) -> Array:
        """Each feature's standard deviation over the points, with divisor n; 1 where it is constant."""
        spreads = [
            np.std(v) * (np.ptp(v) > 0) if not isinstance(v, Levels) else _spreads(v)
            for v in self._values.values()
        ]
        return np.where((joined := np.hstack(spreads)) > 0, joined, 1)

    def on(self, sample: Table) -> Any:
        """The same features in the rows of another table."""
        columns = []
        for name, expression in self.expressions.items():
            values, known = expression.feature(sample, self.support), self._levels[name] or ()
            if isinstance(values, Levels):
                codes = pd.Index(known).get_indexer(values.names)[values.codes]
                if (codes < 0).any():
                    level = values.names[values.codes[row := int(np.argmin(codes))]]
                    raise ModelError(
                        f"{name!r} has the level {level!r} in {sample.place(row)}, but no point of the support "
                        f"has it. {did_you_mean(level, known)} If it is real, merge it with another level."
                    )
                values = Levels(codes, known, values.scale)
            columns.append(values)
        return _joined(columns, sample.size)

    def per_feature(self, given: Any, absent: float | None = None) -> Array:
        """A number for each feature, from a table by name, a list in order, or one number for all.

        Only an end of an interval may be infinite or left out; it is then ``absent``.
        """
        if isinstance(given, list) and any(self._levels.values()):
            raise ModelError(
                f"A list cannot be matched with levels. Name each number, as in {{ {self._example} }}."
            )
        if isinstance(given, list) and len(given) != len(self.labels):
            raise ModelError(
                f"There are {len(given)} numbers for {len(self.labels)} features. Give one for each."
            )
        if isinstance(given, Mapping):
            named = self._named(given, whole=absent is None)
            if absent is None and (lacking := [label for j, label in enumerate(self.labels) if j not in named]):
                raise ModelError(
                    f"There is no value for {listing(map(repr, lacking))}. Give one for each feature."
                )
            given = [named.get(j, absent) for j in range(len(self.labels))]
        values = np.broadcast_to(np.array(given, float), len(self.labels))
        if (bad := ~np.isfinite(values) & (values != absent)).any():
            raise ModelError(
                f"{self.labels[np.argmax(bad)]!r} is given {values[np.argmax(bad)]}. Give a finite number."
            )
        return values

    def positions(self, name: str) -> list[int]:
        """The feature of this name, or all the levels of it."""
        if self._levels.get(name := tidy(name)):
            return [self._position[f"{name}={level}"] for level in self._levels[name] or ()]
        return [self._find(name)]

    @cached_property
    def _values(self) -> dict[str, Array | Levels]:
        return {name: expression.feature(self.support) for name, expression in self.expressions.items()}

    @cached_property
    def _levels(self) -> dict[str, tuple[str, ...] | None]:
        return {name: v.names if isinstance(v, Levels) else None for name, v in self._values.items()}

    @cached_property
    def _position(self) -> dict[str, int]:
        return {label: j for j, label in enumerate(self.labels)}

    @property
    def _example(self) -> str:
        return f'"{next(label for label in self.labels if label not in self._levels)}" = 0.5'

    def _named(self, given: Mapping[str, Any], whole: bool) -> dict[int, float]:
        """Where every level must be named, a misspelt one cannot hide, so a 0 for an unused level may stand."""
        named: dict[int, float] = {}
        for name, value in _flattened(given, "="):
            if whole and not value and name not in self._position and self._is_unused_level(name):
                continue
            if (j := self._find(name)) in named:
                raise ModelError(f"{self.labels[j]!r} is given twice. Remove one.")
            named[j] = value
        return named

    def _is_unused_level(self, name: str) -> bool:
        return any(name.startswith(f"{feature}=") for feature, levels in self._levels.items() if levels)

    def _find(self, name: str) -> int:
        """Spaces in an expression do not count, and the levels of a lone feature may go without its name."""
        lone = f"{next(iter(self._levels))}={name}" if len(self._levels) == 1 else name
        if known := [label for label in (name, lone) if label in self._position]:
            return self._position[known[0]]
        if len(alike := [j for j, label in enumerate(self.labels) if _solid(label) == _solid(name)]) == 1:
            return alike[0]
        stem, sign, level = name.partition("=")
        if levels := self._levels.get(stem):
            if not sign:
                raise ModelError(
                    f"{name!r} has the levels {listing(levels)}. Give each a number, as in {self._example}."
                )
            hint = did_you_mean(name, [f"{stem}={each}" for each in levels])
            raise ModelError(
                f"No point has the level {level!r} of {stem!r}. {hint} If it is real, merge it with another."
            )
        if stem in self._levels:
            raise ModelError(
                f"{name!r} names a level, but {stem!r} holds numbers. If they are codes, set "
                f'categorical = ["{stem}"] in [support].'
            )
        raise ModelError(f"There is no feature {name!r} here. {did_you_mean(name, self.labels)}")


def _flattened(given: Mapping[str, Any], joint: str) -> Iterator[tuple[str, float]]:
    """{a = {b = {c = 1}}} is a=b:c."""
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from ((tidy(name) + joint + rest, number) for rest, number in _flattened(value, ":"))
        else:
            yield tidy(name), value


def _solid(label: str) -> str:
    return "".join(label.split())


def _spreads(levels: Levels) -> Array:
    scale = np.broadcast_to(levels.scale, levels.codes.size)
    mean, square = (np.bincount(levels.codes, scale**k, len(levels.names)) / scale.size for k in (1, 2))
    return np.sqrt(np.maximum(square - mean**2, 0))


def _joined(columns: list[Array | Levels], size: int) -> Any:
    blocks: list[Any] = [
        sparse.csr_array(
            (np.broadcast_to(c.scale, size).copy(), c.codes, np.arange(size + 1)), (size, len(c.names))
        )
        if isinstance(c, Levels)
        else c[:, None]
        for c in columns
    ]
    if sum(block.shape[1] for block in blocks) > SPARSE_ABOVE and any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])
