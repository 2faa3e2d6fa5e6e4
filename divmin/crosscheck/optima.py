"""The candidate's optimal value beside the primal's."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from divmin.crosscheck.counterexamples import Witness, named
from divmin.crosscheck.programs import Optimum, Program
from divmin.crosscheck.reference import Reference
from divmin.solve.solvers.engine import Engine


class Standing(Enum):
    ABOVE = auto()  # shown by a point that was evaluated outside the solver
    LEVEL = auto()
    BELOW = auto()  # no second solver does much better
    EMPTY = auto()  # no second solver finds a good point either
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False)
class Optima:
    reference: Reference
    candidate: Program

    @cached_property
    def found(self) -> Optimum:
        return self.candidate.optimum()

    @cached_property
    def standing(self) -> Standing:
        target, found = self.reference.optimum, self.found.value
        if found == target or abs(found - target) <= self.reference.slack:
            return Standing.LEVEL
        if self.excess:
            return Standing.ABOVE
        if (
            found < target < np.inf
            and not self.candidate.optimum(engines=[Engine("SCS")]).value > (found + target) / 2
        ):
            return Standing.EMPTY if found == -np.inf else Standing.BELOW
        return Standing.UNKNOWN

    @cached_property
    def excess(self) -> Witness | None:
        """A feasible point of the candidate that beats the primal optimum."""
        target, found = self.reference.optimum, self.found
        if found.value <= target or not target < np.inf:
            return None
        if found.values is None:
            found = self.candidate.optimum(ceiling=target + self.reference.scale if target > -np.inf else 0)
        if not found.values:
            is_beyond = found.values is not None and found.value > target + self.reference.slack
            return Witness({}, found.value) if is_beyond else None
        whole = Program(self.candidate.parts, tuple(self.candidate.variables))
        u = whole.vector(found.values)
        height = whole(u, np.ones_like(u))
        return (
            Witness(named(whole, whole.values(u)), height) if height > target + self.reference.slack else None
        )

    @property
    def best(self) -> Witness:
        return Witness(named(self.candidate, dict(self.found.values or {})), self.found.value)
