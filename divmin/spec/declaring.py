"""A spec's unknown, objective and constraints in the modelling language, on tables that have been read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from divmin.errors import ModelError
from divmin.language import divergences
from divmin.language.parts import Constraint, Objective
from divmin.language.unknowns import Distribution, Measure, Weights
from divmin.problem import Problem
from divmin.spec import schema
from divmin.spec.blocks import Block, called
from divmin.spec.document import at, block
from divmin.spec.rows import per_point, require_rows
from divmin.spec.scales import Prior
from divmin.spec.table import Table


class LoadedProblem(Problem):
    """A problem from a spec, with the objects that ``result[...]`` and ``path`` take.

    Attributes:
        unknown: the weights p. Its moments may use any column of the table.
        constraints: each constraint, by its name in ``result.table``.
        blocks: the spec's name for each constraint and penalty of ``result.table``.
    """

    def __init__(self, spec: schema.Spec, table: Table, blocks: list[Block]) -> None:
        self.unknown, terms = _unknown_and_divergences(spec, table)
        constraints: list[Constraint] = []
        self.blocks: dict[str, str] = {}
        for each in blocks:
            with at(each.place):
                if isinstance(each.section, schema.Penalty):
                    terms.append(each.penalty(self.unknown))
                    self.blocks[each.name] = each.name
                    continue
                for constraint in each.constraints(self.unknown):
                    constraints.append(constraint)
                    self.blocks[constraint.name] = each.name
        with at("objective"):
            super().__init__(reduce(add, terms), constraints)
        noted = dict.fromkeys((*table.reading.notes, *self._declaration.notes))
        self._declaration = replace(self._declaration, notes=tuple(noted))
        self.constraints: Mapping[str, Constraint] = {each.name: each for each in constraints}


def _unknown_and_divergences(spec: schema.Spec, table: Table) -> tuple[Weights, list[Objective]]:
    mass = None if spec.support.mass == "free" else spec.support.mass
    places = [block("objective", k, None, len(spec.objective)) for k in range(len(spec.objective))]
    priors = []
    for place, section in zip(places, spec.objective, strict=True):
        with at(f"{place}: prior"):
            priors.append(prior := Prior.of(section, mass, table))
            prior.require_no_effect(is_alone=len(places) == 1 and section.linear is None and not spec.penalty)
    first = next((prior for prior in priors if prior.written is not None), priors[0])
    with at("support: lower"):
        lower = first.bound("lower", spec.support.lower, table)
    with at("support: upper"):
        upper = first.bound("upper", spec.support.upper, table, is_signed=np.min(lower) < 0)
    with at("support"):
        bounds = {"lower": lower, "upper": upper}
        p = Distribution(table, **bounds) if mass == 1 else Measure(table, mass=mass, **bounds)
    terms = []
    for place, prior in zip(places, priors, strict=True):
        with at(place):
            terms.append(_divergence(prior, p, table))
    return p, terms


def _divergence(prior: Prior, p: Weights, table: Table) -> Objective:
    section, values = prior.section, dict[str, Any]()
    for key in section.given("weights", "linear"):
        with at(key):
            values[key] = v = per_point(getattr(section, key), table)
            require_rows(np.isfinite(v), v, table, "Give finite numbers.")
            if key == "weights":
                require_rows(v > 0, v, table, "Give positive weights.")
    if (ends := section.given("lower", "upper")) and section.divergence != "bounded_logit":
        raise ModelError(
            f"{ends[0]}: {section.divergence} takes no {ends[0]}. To bound the weights, move it to [support]; "
            'to bound their ratio to the prior, set divergence = "bounded_logit".'
        )
    options = {key: getattr(section, key) for key in section.given("order", "degree", "lower", "upper", "W")}
    options |= {"weights": values["weights"]} if "weights" in values else {}
    # A Distribution rescales its prior itself, and says so.
    arguments = [p, prior.written if isinstance(p, Distribution) else prior.used]
    if section.divergence == "neg_entropy" and arguments.pop() is not None:
        raise ModelError('prior: neg_entropy takes no prior. Remove it, or set divergence = "kl".')
    divergence = called(getattr(divergences, section.divergence), section.divergence, arguments, options)
    if "linear" in values:
        return section.factor * divergence + np.broadcast_to(values["linear"], table.size) @ p
    return section.factor * divergence
