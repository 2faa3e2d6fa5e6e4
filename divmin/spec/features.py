"""A block of features on a table, and the numbers that a spec gives for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.language.features import FeatureMap
from divmin.language.sources import Margins, levels_of
from divmin.spec.evaluation import ExpressionColumns
from divmin.spec.fields import PerFeature, Target
from divmin.spec.table import Table
from divmin.tables.aliases import Label
from divmin.tables.columns import Column, ColumnKind, Levels
from divmin.tables.labels import LevelLabel, as_margins, by_label, positions, refuse_label, tidied


class SpecFeatures:
    """Expressions on the support. A column of codes or flags is taken by level if a target names its levels."""

    def __init__(self, formulas: ExpressionColumns, support: Table, targets: Iterable[Target | None]) -> None:
        self.formulas, self.support = formulas, support
        values = formulas(support)
        named: dict[Label, tuple[Label, ...]] = {}
        for target in targets:
            if isinstance(target, Mapping):
                named |= as_margins({tidied(key): value for key, value in target.items()}, list(values))[1]
        source = Margins(formulas, {name: (name,) for name in named if isinstance(values[name], Column)})
        self._values = source.of(values)
        for name, column in self._values.items():
            if isinstance(column, Column) and column.kind is ColumnKind.DATE:
                raise ModelError(
                    f"{name!r} holds dates. For their mean, count days: \"{name} - '2024-01-01'\". "
                    f'For a share of each date, set categorical = ["{name}"] in [support].'
                )
        self.psi, self.matrix = FeatureMap.fitted(source, support, self._values)
        self.labels: tuple[Label, ...] = self.psi.labels or ()
        self._levels = self.psi.levels or {}

    @property
    def margins(self) -> list[str]:
        """The features whose indicators sum to 1 at every point."""
        return [
            name for name, v in self._values.items() if self._levels[name] and np.all(levels_of(v).scale == 1)
        ]

    @property
    def deviations(self) -> Array:
        """Each feature's standard deviation over the points, with divisor n; 1 where it is constant."""
        spreads = np.hstack([self._spread(name) for name in self._values])
        return np.where(spreads > 0, spreads, 1)

    def per_feature(self, given: PerFeature, absent: float | None = None) -> Array:
        """A number for each feature, from a table by name, a list in order, or one number for all.

        Only an end of an interval may be infinite or left out; it is then ``absent``.
        """
        if isinstance(given, list) and any(self._levels.values()):
            example = next(label for label in self.labels if isinstance(label, LevelLabel))
            raise ModelError(
                f'A list cannot be matched with levels. Name each number, as in {{ "{example}" = 0.5 }}.'
            )
        if isinstance(given, list) and len(given) != len(self.labels):
            raise ModelError(
                f"There are {len(given)} numbers for {len(self.labels)} features. Give one for each."
            )
        ordered = by_label(given, self.labels, absent) if isinstance(given, Mapping) else given
        values = np.broadcast_to(np.array(ordered, float), len(self.labels))
        if (bad := ~np.isfinite(values) & (values != absent)).any():
            raise ModelError(
                f"{self.labels[np.argmax(bad)]!r} is given {values[np.argmax(bad)]}. Give a finite number."
            )
        return values

    def positions(self, name: str) -> list[int]:
        """The feature of this name, or all the levels of it."""
        if self._levels.get(name := tidied(name)):
            return [j for j, label in enumerate(self.labels) if getattr(label, "feature", None) == name]
        if (j := positions([name], self.labels)[0]) < 0:
            refuse_label(name, self.labels)
        return [j]

    def _spread(self, name: str) -> Array | float:
        """The standard deviation of a feature of numbers, or of each indicator of one with levels."""
        values = self._values[name]
        if not self._levels[name]:
            assert not isinstance(values, Levels)
            values = values.numbers() if isinstance(values, Column) else values
            return float(np.std(values)) if np.ptp(values) else 0.0
        codes, names, scale = levels_of(values)
        scale = np.broadcast_to(scale, codes.size)
        mean, square = (np.bincount(codes, scale**k, len(names)) / scale.size for k in (1, 2))
        return np.sqrt(np.maximum(square - mean**2, 0))
