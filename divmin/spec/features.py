"""A block of features on a table, and the numbers that a spec gives for them, matched by name."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError, did_you_mean, listing
from divmin.linear import side_by_side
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
    def margins(self) -> list[str]:
        """The features whose indicators sum to 1 at every point."""
        return [name for name, v in self._values.items() if isinstance(v, Levels) and np.all(v.scale == 1)]

    @property
    def deviations(self) -> Array:
        """Each feature's standard deviation over the points, with divisor n; 1 where it is constant."""
        spreads = np.hstack([_spread(values) for values in self._values.values()])
        return np.where(spreads > 0, spreads, 1)

    def on(self, sample: Table) -> Any:
        """The same features in the rows of another table."""
        columns = []
        for name, expression in self.expressions.items():
            values, known = expression.feature(sample, self.support), self._levels[name] or ()
            if isinstance(values, Levels):
                codes = _lookup(values.names, known)[values.codes]
                if (codes < 0).any():
                    level = values.names[values.codes[row := int(np.argmin(codes))]]
                    raise ModelError(
                        f"{name!r} has the level {level!r} in {sample.place(row)}, but no point of the support "
                        f"has it. {did_you_mean(level, known)} If it is real, no weights can stand for it: "
                        "merge it with another level, or leave its rows out with where."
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
            return list(_lookup([f"{name}={level}" for level in self._levels[name] or ()], self.labels))
        if (j := _lookup([self._label(name)], self.labels)[0]) < 0:
            self._refuse(name)
        return [j]

    @cached_property
    def _values(self) -> dict[str, Array | Levels]:
        return {name: expression.feature(self.support) for name, expression in self.expressions.items()}

    @cached_property
    def _levels(self) -> dict[str, tuple[str, ...] | None]:
        return {name: v.names if isinstance(v, Levels) else None for name, v in self._values.items()}

    @property
    def _example(self) -> str:
        return f'"{next(label for label in self.labels if label not in self._levels)}" = 0.5'

    def _named(self, given: Mapping[str, Any], whole: bool) -> dict[int, float]:
        """Where every level must be named, a misspelt one cannot hide, so a 0 for an unused level may stand."""
        entries = [(self._label(name), value) for name, value in _flattened(given, "=")]
        found = _lookup([name for name, _ in entries], self.labels)
        named: dict[int, float] = {}
        for j, (name, value) in zip(found, entries, strict=True):
            if j in named:
                raise ModelError(f"{self.labels[j]!r} is given twice. Remove one.")
            if j >= 0:
                named[j] = value
            elif value or not whole or not self._is_level(name):
                self._refuse(name, taken={self.labels[k] for k in found if k >= 0})
        return named

    def _is_level(self, name: str) -> bool:
        return any(name.startswith(f"{feature}=") for feature, levels in self._levels.items() if levels)

    def _label(self, name: str) -> str:
        """The levels of a lone feature may go without its name."""
        (feature, levels), *others = self._levels.items()
        is_bare = levels and not others and not f"{_plain(name)}=".startswith(f"{_plain(feature)}=")
        return f"{feature}={name}" if is_bare else name

    def _refuse(self, name: str, taken: Container[str] = ()) -> NoReturn:
        stem, sign, level = name.partition("=")
        if levels := self._levels.get(stem):
            if not sign:
                raise ModelError(
                    f"{name!r} has the levels {listing(levels)}. Give each a number, as in {self._example}."
                )
            free = [each for each in levels if f"{stem}={each}" not in taken]
            hint = did_you_mean(level, free) if free else "Every level that occurs has its number already."
            if nearest := get_close_matches(level, free, 1):
                hint = f"Did you mean {stem + '=' + nearest[0]!r}?"
            raise ModelError(
                f"No point has the level {level!r} of {stem!r}. {hint} If it is real, no weights can stand "
                "for it: add its number to that of a similar level, and remove it."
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


def _lookup(names: Sequence[str], known: Sequence[str]) -> Array:
    """Where each name is among the known ones, or −1. Spaces and a code's .0 count only to break a tie."""
    exact = {name: j for j, name in enumerate(known)}
    alike: dict[str, int] = {}
    for j, plain in enumerate(map(_plain, known)):
        alike[plain] = -1 if plain in alike else j
    return np.array([exact.get(name, alike.get(_plain(name), -1)) for name in names], int)


def _plain(label: str) -> str:
    return re.sub(r"\s|(?<=\d)\.0+\b", "", label)


def _spread(values: Array | Levels) -> Any:
    if not isinstance(values, Levels):
        return np.std(values) if np.ptp(values) else 0.0
    scale = np.broadcast_to(values.scale, values.codes.size)
    mean, square = (np.bincount(values.codes, scale**k, len(values.names)) / scale.size for k in (1, 2))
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
    return side_by_side(blocks)
