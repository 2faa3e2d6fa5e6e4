"""A spec's unknown, objective and constraints in the modelling language, on tables that have been read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from divmin.errors import ModelError, NoSolutionError
from divmin.language import divergences
from divmin.language.features import FeatureMap
from divmin.language.lowering import Declaration
from divmin.language.moments import Moment
from divmin.language.parts import Constraint, Maximize, Objective
from divmin.language.pointwise import Pointwise
from divmin.language.unknowns import Distribution, Measure, Weights
from divmin.problem import Problem, Result
from divmin.problem.sequences import in_turn
from divmin.spec import schema
from divmin.spec.blocks import DistanceBlock, call_with_keys
from divmin.spec.document import at, section_place
from divmin.spec.grid import CellGrid
from divmin.spec.rows import pointwise, require_rows
from divmin.spec.scales import Prior
from divmin.spec.table import Table


class LoadedProblem(Problem):
    """A problem from a spec, with the objects that ``result[...]`` and ``path`` take.

    Attributes:
        unknown: the weights p. Its moments may use any column of the table.
        constraints: each constraint, by its name in ``result.table``.
        blocks: the spec's name for each constraint and penalty of ``result.table``.
    """

    def __init__(self, spec: schema.Spec, table: Table, blocks: list[DistanceBlock]) -> None:
        self._spec, self._table = spec, table
        self.unknown, terms, balls = _unknown_and_divergences(spec, table)
        constraints: list[Constraint] = []
        self.blocks: dict[str, str] = {}
        for each in blocks:
            with at(each.place):
                if isinstance(each.section, schema.PenaltySection):
                    terms.append(each.penalty(self.unknown))
                    self.blocks[each.name] = each.name
                    continue
                for constraint in each.constraints(self.unknown):
                    constraints.append(constraint)
                    self.blocks[constraint.name] = each.name
        for k, (section, divergence) in enumerate(zip(spec.ball, balls, strict=True)):
            with at(section_place("ball", k, section.name, len(spec.ball))):
                name = section.name or f"ball {k + 1}"
                if name in self.blocks or name in self.blocks.values():
                    raise ModelError(f"name: {name!r} is taken. Give each its own name.")
                constraints.append(replace(divergence <= section.rho, name=name))
                self.blocks[name] = name
        with at("objective"):
            cost = reduce(add, terms)
            super().__init__(cost if spec.objective[0].maximize is None else Maximize(-cost), constraints)
        noted = dict.fromkeys((*table.reading.notes, *self.declaration.notes))
        self.declaration = replace(self.declaration, notes=tuple(noted))
        self.constraints: Mapping[str, Constraint] = {each.name: each for each in constraints}

    @property
    def replicates(self) -> list[str]:
        """The further priors that the spec lists."""
        return replicate_names(self._spec.objective[0], self._table.grid)

    def solve_replicates(self, **options: Any) -> dict[str, Result]:
        """A result under each further prior, by its name. The options are those of ``solve``.

        Each is verified, and starts from the multipliers of the one before. The targets are the same for all.
        Raises ``NoSolutionError`` for the first that has no solution.
        """
        if not (names := self.replicates):
            raise ModelError('The spec has no replicates. List them in [objective]: replicates = ["r1", "r2"].')
        results = {}
        for name, result in zip(names, in_turn(map(self._replicated, names), len(names), options), strict=True):
            if not result.status.has_solution:
                raise NoSolutionError(f"The replicate {name!r} is {result.status}.\n{result}")
            results[name] = result
        return results

    def _replicated(self, name: str) -> Declaration:
        """The declaration with another prior. It keeps its variables, so that solves can share their work."""
        spec, table, declared, p = self._spec, self._table, self.declaration, self.unknown
        with at(f"objective: replicates: {name}"):
            prior = Prior.of(spec.objective[0], _mass(spec), table, name)
            prior.require_harmless_scale(_is_alone(spec))
            if self._has_tied_bounds:
                p = _unknown(spec, prior, table)
            (part,) = _divergence(prior, p, table).parts
        # A form lists its divergences first, and then the bounds of its unknown.
        terms, bounds = list(declared.form.terms), len(declared.divergences)
        terms[0] = replace(terms[0], function=part.function)
        terms[bounds] = replace(terms[bounds], function=p.bounds)
        priors = {self.unknown.variable: np.asarray(part.prior)}
        return replace(declared, form=replace(declared.form, terms=tuple(terms)), priors=priors, divergences=())

    @cached_property
    def _has_tied_bounds(self) -> bool:
        support, prior = self._spec.support, Prior.of(self._spec.objective[0], _mass(self._spec), self._table)
        return any(prior.is_in(bound, self._table) for bound in (support.lower, support.upper))


def replicate_names(section: schema.ObjectiveSection, grid: CellGrid) -> list[str]:
    """The listed priors, where ``rep*`` stands for every column whose name starts so."""
    names: list[str] = []
    for text in section.replicates:
        if not text.endswith("*") or grid.find(text) is not None:
            names.append(text)
            continue
        found = [name for name in grid.header if name.startswith(text[:-1]) and name != section.prior]
        if not found:
            raise ModelError(f"No column of {grid.name} starts with {text[:-1]!r}.")
        names += found
    return list(dict.fromkeys(names))


def _unknown_and_divergences(
    spec: schema.Spec, table: Table
) -> tuple[Weights, list[Objective], list[Objective]]:
    """The weights, the terms of the cost, and the divergence of each ball."""
    count = len(spec.objective)
    places = [section_place("objective", k, None, count) for k in range(count)]
    places += [section_place("ball", k, each.name, len(spec.ball)) for k, each in enumerate(spec.ball)]
    priors = []
    for place, section in zip(places, (*spec.objective, *spec.ball), strict=True):
        with at(f"{place}: prior"):
            priors.append(prior := Prior.of(section, _mass(spec), table))
            prior.require_harmless_scale(_is_alone(spec))
    p = _unknown(spec, next((prior for prior in priors if prior.written is not None), priors[0]), table)
    terms = []
    for place, prior in zip(places, priors, strict=True):
        with at(place):
            terms.append(_divergence(prior, p, table))
    return p, terms[:count], terms[count:]


def _mass(spec: schema.Spec) -> float | None:
    return None if spec.support.mass == "free" else spec.support.mass


def _is_alone(spec: schema.Spec) -> bool:
    """Whether the objective is one divergence and nothing else."""
    first, *others = spec.objective
    return not (others or first.given("linear", "maximize") or spec.penalty)


def _unknown(spec: schema.Spec, prior: Prior, table: Table) -> Weights:
    with at("support: lower"):
        lower = prior.bound("lower", spec.support.lower, table)
    with at("support: upper"):
        is_signed = bool(lower and np.min(lower.values) < 0)
        upper = prior.bound("upper", spec.support.upper, table, is_signed)
    with at("support"):
        if _mass(spec) == 1:
            return Distribution(table, lower=lower, upper=upper)
        return Measure(table, mass=_mass(spec), lower=lower, upper=upper)


def _divergence(prior: Prior, p: Weights, table: Table) -> Objective:
    """The section's divergence with its linear term, as a cost."""
    section = prior.section
    values: dict[str, Pointwise] = {}
    for key in section.given("weights", "linear", "maximize", "minimize"):
        with at(key):
            values[key] = pointwise(getattr(section, key), table)
            v = values[key].values
            require_rows(np.isfinite(v), v, table, "Give finite numbers.")
            if key == "weights":
                require_rows(v > 0, v, table, "Give positive weights.")
    sign = -1 if "maximize" in values else 1
    costs = [sign * _cost(values[key], p) for key in values if key != "weights"]
    if isinstance(section, schema.ObjectiveSection) and not section.has_divergence:
        return Objective.of(costs[0])
    if (ends := section.given("lower", "upper")) and section.divergence != "bounded_logit":
        raise ModelError(
            f"{ends[0]}: {section.divergence} takes no {ends[0]}. To bound the weights, move it to [support]; "
            'to bound their ratio to the prior, set divergence = "bounded_logit".'
        )
    options = {key: getattr(section, key) for key in section.given("order", "degree", "lower", "upper", "W")}
    if "weights" in values:
        options["weights"] = values["weights"]
    takes_prior = section.divergence != "neg_entropy"
    arguments = [p, prior.declared] if takes_prior else [p]
    if not takes_prior and prior.declared is not None:
        raise ModelError('prior: neg_entropy takes no prior. Remove it, or set divergence = "kl".')
    divergence = call_with_keys(
        getattr(divergences, section.divergence), section.divergence, arguments, options
    )
    return reduce(add, costs, section.factor * divergence)


def _cost(costs: Pointwise, p: Weights) -> Moment:
    """Σ cᵢpᵢ."""
    if costs.source is None:
        return np.broadcast_to(costs.values, p.support.size) @ p
    psi, matrix = FeatureMap.fitted(costs.source, p.support, np.array(costs.values))
    return Moment(p.summed(psi, matrix, "a"), None, True, (p,))
