"""The prior and the bounds on the weights, on one scale with the mass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array
from divmin.language.pointwise import Pointwise
from divmin.language.sources import Source
from divmin.spec import schema
from divmin.spec.expressions import Expression
from divmin.spec.fields import PerPoint
from divmin.spec.rows import columns_in, per_point, pointwise, require_rows
from divmin.spec.table import Table

# In a bound this word stands for the prior, unless a column has that name.
PRIOR = "prior"
# Design weights miss the population by less than this factor. Beyond it they are on another scale.
OTHER_SCALE = 1.5
# Values that differ by less than this share are equal but for rounding.
_SAME = 1e-9
# At a fixed mass, a factor on the prior only multiplies these, and adds a constant. To KL it only adds one.
_HOMOGENEOUS = ("reverse_kl", "pearson", "neyman", "hellinger", "alpha", "tsallis")


@dataclass(frozen=True, eq=False)
class Prior:
    """A section's prior, as it is ``written`` and as it is ``used``. Both are None if it is uniform."""

    section: schema.DivergenceSection
    mass: float | None
    written: Array | None
    used: Array | None
    source: Source | None = None
    is_replicate: bool = False

    @staticmethod
    def of(
        section: schema.DivergenceSection, mass: float | None, table: Table, replicate: str | None = None
    ) -> Prior:
        """A ``replicate`` takes the place of the section's prior, also in the bounds."""
        if section.rescale and mass is None:
            raise ModelError('mass = "free" gives rescale no total. Give the mass, or remove rescale.')
        if (text := replicate or section.prior) is None:
            return Prior(section, mass, None, None)
        given = pointwise(text, table)
        values = np.broadcast_to(given.values, table.size)
        require_rows(np.isfinite(values), values, table, "Give finite numbers.")
        if section.divergence not in ("squared_euclidean", "mahalanobis"):
            require_rows(values >= 0, values, table, "Give a prior ≥ 0.")
        is_rescaled = mass == 1 if section.rescale is None else section.rescale
        if not is_rescaled or mass is None or values.sum() <= 0:
            return Prior(section, mass, values, values, given.source, bool(replicate))
        return Prior(section, mass, values, values / values.sum() * mass, given.source, bool(replicate))

    @property
    def declared(self) -> Pointwise | None:
        """What the divergence is given. With mass 1 that rescales the prior itself, and says so."""
        if self.written is None or self.used is None:
            return None
        if self.mass == 1 or self.used is self.written:
            return Pointwise(self.written, source=self.source)
        return Pointwise(self.used, source=self.source, scale=self.used.sum() / self.written.sum())

    @property
    def is_far(self) -> bool:
        """Whether it is written on another scale than the mass, and the spec has not said that it may be."""
        return self.written is not None and self._is_far(self.written)

    def require_harmless_scale(self, is_alone: bool) -> None:
        """Refuses a prior on another scale than the mass, if the solution depends on that scale.

        ``is_alone`` says that the objective has no other term.
        """
        divergence = self.section.divergence
        ignores_scale = (
            isinstance(self.section, schema.ObjectiveSection)
            and self.section.weights is None
            and (divergence == "kl" or (is_alone and divergence in _HOMOGENEOUS))
        )
        if self.is_far and self.used is self.written and not ignores_scale:
            self._refuse(f"The weights that {divergence} gives depend on that scale.")

    def bound(
        self, side: str, value: PerPoint | None, table: Table, is_signed: bool = False
    ) -> Pointwise | None:
        """A bound on the weights, in which the prior's column stands for the prior as it is used."""
        if value is None:
            return None
        if isinstance(value, str) and self.is_in(value, table):
            return Pointwise(self._tied_bound(value, self._names(table), table))
        bound = pointwise(value, table, infinite=True)
        values = bound.values
        if self.mass is None or self.section.rescale is False or self.is_replicate:
            return bound
        if self.written is not None and np.ndim(values) and self._seems_unscaled(side, value, values, table):
            example = "2 * prior" if side == "upper" else "prior / 2"
            raise ModelError(
                f"It seems to be on the scale of the prior's columns, and not of the mass {self.mass:.10g}. "
                f'For a multiple of the prior as it is used, write {side} = "{example}". '
                f"For the numbers as they stand, set rescale = false in {self._heading}."
            )
        if side == "upper" and self.mass < np.min(values) < np.inf and not is_signed:
            raise ModelError(
                f"It exceeds the mass {self.mass:.10g} at every point, so it caps nothing. Bounds are on the "
                f'weights. For a multiple of the prior, write upper = "{np.min(values):.3g} * prior".'
            )
        return bound

    def is_in(self, bound: PerPoint | None, table: Table) -> bool:
        """Whether the bound is written in terms of the prior."""
        if not isinstance(bound, str):
            return False
        names = self._names(table)
        return not names.keys().isdisjoint(Expression.parse(bound, table.grid, tuple(names)).names)

    def _tied_bound(self, text: str, names: dict[str, Array], table: Table) -> Array:
        if self.mass is None and self.used is None:
            raise ModelError("A uniform prior has no scale where the mass is free. Give the bound as a number.")
        values = np.asarray(per_point(text, table, infinite=True, given=names))
        if self.is_far and self.used is self.written and _scales_with(text, values, names, table):
            self._refuse(f"So {text!r} is not on the scale of the weights.")
        return values

    def _names(self, table: Table) -> dict[str, Array]:
        """The names that stand for the prior in a bound, each with the prior as it is used."""
        used = np.full(table.size, (self.mass or 1) / table.size) if self.used is None else self.used
        names = {} if table.has_column(PRIOR) else {PRIOR: used}
        text = self.section.prior
        column = Expression.parse(text, table.grid).column if isinstance(text, str) else None
        return names if column is None else names | {column: used}

    def _seems_unscaled(self, side: str, value: PerPoint, values: Array, table: Table) -> bool:
        """Whether a bound seems to be on the scale of the prior's columns, where that is not the mass's."""
        assert self.written is not None and self.mass is not None
        shared = set(columns_in(value, table.grid)) & set(columns_in(self.section.prior, table.grid))
        columns = {name: table.column(name).numbers() for name in shared if not table.column(name).holds_levels}
        total = self.written.sum()
        if columns and _scales_with(value, values, columns, table):
            proportional = (
                w for w in columns.values() if np.allclose(w * total, self.written * w.sum(), atol=0)
            )
            return self.is_far or any(map(self._is_far, proportional))
        if side == "upper":
            fits = total > self.mass and np.all(values >= self.written) and np.isfinite(values).any()
        else:
            fits = total < self.mass and np.all(values <= self.written) and np.any(values > 0)
        return self.is_far and bool(fits)

    def _is_far(self, values: Array) -> bool:
        if self.mass is None or self.section.rescale is False or np.any(values < 0) or not values.any():
            return False
        return not 1 / OTHER_SCALE <= values.sum() / self.mass <= OTHER_SCALE

    @property
    def _heading(self) -> str:
        return "[[ball]]" if isinstance(self.section, schema.BallSection) else "[objective]"

    def _refuse(self, consequence: str) -> NoReturn:
        assert self.written is not None
        raise ModelError(
            f"The prior sums to {self.written.sum():.10g}, and the weights to {self.mass:.10g}. {consequence} "
            f"In {self._heading}, set rescale = true to scale the prior to the mass, or rescale = false to "
            "use it as it stands."
        )


def _scales_with(text: PerPoint, values: Array, columns: dict[str, Array], table: Table) -> bool:
    """Whether the expression changes with the scale of these columns, as 3 * w does and w / sum(w) does not."""
    doubled = {name: 2 * each for name, each in columns.items()}
    return not np.allclose(per_point(text, table, infinite=True, given=doubled), values, rtol=_SAME, atol=0)
