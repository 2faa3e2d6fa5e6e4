"""A [[constraint]] or a [[penalty]], said in the modelling language."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import isclose
from typing import TypeVar

import numpy as np

from divmin import kernels
from divmin.errors import ModelError
from divmin.expressions import Array, dense
from divmin.language import norms
from divmin.language.discrepancy import discrepancy
from divmin.language.features import FeatureMap
from divmin.language.moments import Moment
from divmin.language.parts import Constraint, Objective
from divmin.language.sources import Source
from divmin.language.support import Support
from divmin.language.unknowns import Weights
from divmin.spec import schema
from divmin.spec.document import at
from divmin.spec.features import SpecFeatures
from divmin.spec.rows import per_point, require_rows
from divmin.spec.table import Table
from divmin.tables.aliases import DenseOrSparse

_PARAMETERS = ("weights", "groups", "inner", "outer", "W", "k", "shape", "gamma", "degree", "coef0")
# A margin within this share of its total may have been rounded. Further off, it is in other units.
_ROUNDING = 0.05
# Where a margin must be met exactly, a note is due if it misses its total by more than this share.
_EXACT = 1e-8

Made = TypeVar("Made")


_signature = cache(inspect.signature)  # Every replicate declares its divergence again.


def call_with_keys(
    function: Callable[..., Made], what: str, arguments: Iterable[object], options: Mapping[str, object]
) -> Made:
    """Calls a function of the language, once it is seen to take the ``options`` and to need no others."""
    arguments = tuple(arguments)
    parameters = dict(list(_signature(function).parameters.items())[len(arguments) :])
    if idle := [key for key in options if key not in parameters]:
        raise ModelError(f"{idle[0]}: {what} takes no {idle[0]}. Remove it.")
    needed = (key for key, each in parameters.items() if each.default is each.empty or key == "W")
    if lacking := [key for key in needed if key not in options]:
        raise ModelError(f"{what} needs {' and '.join(lacking)}. Add {lacking[0]} = … beside it.")
    return function(*arguments, **options)


@dataclass(frozen=True, eq=False)
class DistanceBlock:
    """Features with a target or bounds. Messages call it by its ``place``, and results by its ``name``."""

    section: schema.DistanceSection
    place: str
    name: str
    features: SpecFeatures
    sample: Table | None

    def constraints(self, p: Weights) -> list[Constraint]:
        """One constraint, or two where there are both lower and upper bounds."""
        section = self.section
        assert isinstance(section, schema.ConstraintSection)
        keys = section.given("lower", "upper", "mean_lower", "mean_upper")
        if not keys:
            return [replace(self._ball_or_box(p, section), name=self.name)]
        ends = {}
        for key in keys:
            side = key.removeprefix("mean_")
            with at(key):
                absent = -np.inf if side == "lower" else np.inf
                ends[side] = self.features.per_feature(getattr(section, key), absent)
                if np.isinf(ends[side]).all():
                    raise ModelError("No feature is bounded. Give a finite bound, or remove the key.")
        if (crossed := np.greater(ends.get("lower", -np.inf), ends.get("upper", np.inf))).any():
            label = self.features.labels[np.argmax(crossed)]
            raise ModelError(f"{keys[0]} is above {keys[1]} for {label!r}. Swap them.")
        made = []
        for side, end in ends.items():
            moment, bound = self._moment(p, np.isfinite(end)), end[np.isfinite(end)]
            name = f"{self.name}, {side}" if len(ends) > 1 else self.name
            made.append(replace(moment >= bound if side == "lower" else moment <= bound, name=name))
        return made

    def penalty(self, p: Weights) -> Objective:
        assert isinstance(self.section, schema.PenaltySection)
        term = self.section.factor * self._length(p) ** self.section.power
        return replace(term, parts=tuple(replace(part, name=self.name) for part in term.parts))

    def _unit(self, p: Weights) -> float:
        """The total that counts as 1 in this block: the mass if it is a constraint on means, and else 1."""
        keys = self.section.given("mean", "sample", "mean_lower", "mean_upper")
        if not keys or not isinstance(self.section, schema.ConstraintSection) or self.section.totals:
            return 1.0
        with at(keys[0]):
            return _mass(p)

    def _ball_or_box(self, p: Weights, section: schema.ConstraintSection) -> Constraint:
        shaped = section.given("norm", "kernel", *_PARAMETERS)
        if isinstance(section.eps, list | dict):
            if shaped and (shaped != ["norm"] or section.norm not in ("inf", np.inf)):
                raise ModelError(
                    f"A radius for each feature makes a box, which takes no {shaped[-1]}. Remove it."
                )
            residual = self._moment(p) - self._target(p)
            with at("eps"):
                return abs(residual) <= self.features.per_feature(section.eps)
        length = self._length(p)
        with at("eps"):
            return length <= section.eps

    def _moment(self, p: Weights, chosen: Array | None = None) -> Moment:
        """Σ pᵢψᵢ for all the features, or for the ``chosen`` ones."""
        psi, matrix, labels = self.features.psi, self.features.matrix, self.features.labels
        if chosen is not None and not chosen.all():
            columns = np.flatnonzero(chosen)
            psi, matrix = psi.giving(columns), matrix[:, columns]
            labels = tuple(labels[j] for j in columns)
        return self._in_units(Moment(p.summed(psi, matrix), labels, False, (p,)), p)

    def _in_units(self, total: Moment, p: Weights) -> Moment:
        return total if (unit := self._unit(p)) == 1 else total / unit

    def _target(self, p: Weights) -> Array:
        """b, in the block's unit."""
        (key,) = self.section.given("target", "mean", "sample")
        unit = self._unit(p)
        with at(key):
            if self.sample:
                shares, matrix = self._shares(), self.features.psi(self.sample)
                # Dividing last keeps the mean of a constant feature exact.
                return (shares @ matrix) / shares.sum() * (_mass(p) / unit)
            given = self.features.per_feature(getattr(self.section, key))
            target = given * (_mass(p) / unit) if key == "mean" else given
        if p.mass is not None:
            self._note_uneven_margins(key, given, _mass(p))
        return target

    def _note_uneven_margins(self, key: str, given: Array, mass: float) -> None:
        """Adds a note if the targets of some column's levels do not add up to the mass."""
        whole = mass if key == "target" else 1.0
        is_exact = isinstance(self.section, schema.ConstraintSection) and self.section.eps == 0
        for name in self.features.margins:
            total = given[self.features.positions(name)].sum()
            if not isclose(total, whole, rel_tol=_EXACT if is_exact else _ROUNDING):
                self.features.support.reading.notes.append(
                    f"In {self.place}, the levels of {name!r} add up to {total:.10g}, not {whole:.10g}. "
                    + _remedy(key, total, whole)
                )
                return

    def _shares(self) -> Array:
        """The weight of each row of the sample."""
        assert self.sample and self.section.sample
        with at("weights"):
            given = self.section.sample.weights
            shares = np.broadcast_to(per_point(1.0 if given is None else given, self.sample), self.sample.size)
            require_rows(
                (shares >= 0) & (shares < np.inf) & shares.any(),
                shares,
                self.sample,
                "Give weights ≥ 0, not all 0.",
            )
            return shares

    def _length(self, p: Weights) -> norms.Length:
        """The distance from the target, in the norm or the kernel that the section names."""
        section = self.section
        options = {key: getattr(section, key) for key in section.given(*_PARAMETERS) if key != "weights"}
        if section.kernel and self.sample:
            kernel = call_with_keys(
                getattr(kernels, section.kernel), f"The {section.kernel} kernel", (), options
            )
            with at("sample"):
                _mass(p)  # The sample is scaled to it.
                coordinates = _Coordinates(self.features.psi, self._weights)
                shares, drawn = self._shares(), coordinates(self.sample)
            length = discrepancy(
                p, coordinates, coordinates.of(self.features.matrix), drawn, kernel, shares / shares.sum()
            )
            (part,) = length.parts
            assert isinstance(part.residual, Moment)
            return replace(length, parts=(replace(part, residual=self._in_units(part.residual, p)),))
        if self._weights is not None:
            options["weights"] = self._weights
        if section.groups is not None:
            with at("groups"):
                options["groups"] = [
                    [j for name in g for j in self.features.positions(name)] for g in section.groups
                ]
        residual = self._moment(p) - self._target(p)
        if isinstance(section.norm, str) and section.norm != "inf":
            return call_with_keys(
                getattr(norms, f"{section.norm}_norm"), f"The {section.norm} norm", [residual], options
            )
        return call_with_keys(norms.norm, f"norm = {section.norm}", [residual, section.norm], options)

    @cached_property
    def _weights(self) -> Array | None:
        if (given := self.section.weights) is None:
            return None
        with at("weights"):
            return 1 / self.features.deviations if given == "1/sd" else self.features.per_feature(given)


@dataclass(frozen=True, eq=False)
class _Coordinates(Source):
    """The points as a kernel sees them: the features, times any weights."""

    psi: FeatureMap
    weights: Array | None

    def __call__(self, support: Support) -> Array:
        return self.of(self.psi(support))

    def of(self, matrix: DenseOrSparse) -> Array:
        return dense(matrix) if self.weights is None else dense(matrix) * self.weights


def _mass(p: Weights) -> float:
    if p.mass is None:
        raise ModelError('mass = "free" cannot turn means into totals. Give the mass, or a target.')
    return float(p.mass.value)


def _remedy(key: str, total: float, whole: float) -> str:
    """The advice for a margin that adds up to ``total`` in place of ``whole``."""
    if isclose(total, 1, rel_tol=_ROUNDING) and not isclose(whole, 1, rel_tol=_ROUNDING):
        return "If they are shares, write mean in place of target."
    if total < 2 * whole:
        return "Make them add up, or allow for rounding with eps."
    remedy = f"If they are totals, set mass = {total:.10g} in [support]"
    remedy += " and write target in place of mean." if key == "mean" else "."
    if isclose(total, 100, rel_tol=_ROUNDING):
        return f"If they are percentages, divide them by 100. {remedy}"
    return remedy
