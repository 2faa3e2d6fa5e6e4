"""The searches through the matchings of one candidate: for agreement, and for a slip. Each has a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.candidates import Candidate
from divmin.crosscheck.compare import Comparison, Orbit, comparisons
from divmin.crosscheck.diagnose import TWO_SLIPS, Diagnoser, Diagnosis, locate
from divmin.crosscheck.evidence import Optimum
from divmin.crosscheck.links import Linker
from divmin.crosscheck.local import maximise_locally
from divmin.crosscheck.match import Matching, given_matching, matchings
from divmin.crosscheck.program import DualProgram, Space
from divmin.crosscheck.reference import Reference
from divmin.crosscheck.repairs import Repair, Repairs
from divmin.crosscheck.side import DualSide
from divmin.crosscheck.wording import Wording

# The work allowed to each search, in nominal milliseconds. One that runs out has found nothing.
MATCH_WORK, DIAGNOSIS_WORK, OTHER_WORK = 450, 650, 250
# The last resort is skipped once this much has been spent on a candidate.
LAST_RESORT_WORK = 1300
# This many matchings are searched under all their maps, and the rest under the likeliest few.
THOROUGH, FEW_MAPS = 3, 6
# The weight of the optimal points in ranking the maps, if the optimal values agree and if they do not.
TRUST_IF_EQUAL, TRUST_OTHERWISE = 3.0, 0.5
# The sign of a derived multiplier is arbitrary, unless the candidate took it as an argument.
SIGN_COST, SIGN_COST_IF_GIVEN = 0.01, 0.2
# A diagnosis below this cost is one slip under a plain map, and is not improved on.
SIMPLE_COST = 1.3


class Agreement(NamedTuple):
    """Under this comparison, and along this orbit if any, the candidate is the derived dual plus a constant."""

    comparison: Comparison
    constant: float
    orbit: Orbit | None = None


@dataclass(frozen=True, eq=False)
class MatchSearch:
    """``side`` is the candidate as a program, and ``optimum`` how its optimal value stands to the primal's."""

    reference: Reference
    candidate: Candidate
    side: DualSide
    optimum: Optimum
    wording: Wording
    _comparisons: dict[Matching, list[Comparison]] = field(default_factory=dict, init=False)

    @cached_property
    def matchings(self) -> list[Matching]:
        """The likeliest first. That is the given one, if the candidate took the multipliers as arguments."""
        trust = TRUST_IF_EQUAL if self.optimum is Optimum.EQUAL else TRUST_OTHERWISE
        linker = Linker(self.reference.side, self.side, SIGN_COST, trust)
        found, arguments = matchings(linker), self.candidate.arguments
        own = {each.tree.id: each for each in self.side.variables}
        if not arguments or any(x.id not in own for _, x in arguments):
            return found
        given = [(self.reference.feature(slot), own[x.id]) for slot, x in arguments]
        return [given_matching(replace(linker, sign_cost=SIGN_COST_IF_GIVEN), given), *found]

    def comparisons(self, matching: Matching) -> list[Comparison]:
        """One for each map; or none, if agreement under this matching would show nothing."""
        if matching not in self._comparisons:
            found = comparisons(self.reference, self.side, matching)
            # On a large problem, solves at every point are afforded for the likeliest matching only.
            needs_solves = found[0].ours.inner or found[0].theirs.inner
            is_dear = self.side.space.is_large and needs_solves and matching is not self.matchings[0]
            is_useful = matching.is_given or not is_dear and found[0].sample.is_telling
            self._comparisons[matching] = found if is_useful else []
        return self._comparisons[matching]

    def agreement(self, work: float = MATCH_WORK) -> Agreement | None:
        """The first agreement of the whole functions, or else the one that shares the most."""
        best: Agreement | None = None
        is_spent = self._budget(work if self.optimum in (Optimum.EQUAL, Optimum.UNKNOWN) else OTHER_WORK)
        for k, matching in enumerate(self.matchings):
            if best and matching.rank <= best.comparison.matching.rank:
                continue
            among = self.comparisons(matching)[: None if k < THOROUGH else FEW_MAPS]
            for comparison in among:
                if self._agrees(comparison):
                    # Where the optimum is not unique, a shift between two solvers' points is needless.
                    plainest = min(among, key=lambda each: each.map.cost)
                    found = plainest if comparison.map.is_estimated and self._agrees(plainest) else comparison
                    best = Agreement(found, found.constant or 0.0)
                    break
                if is_spent():
                    break
            if best and best.comparison.is_whole or is_spent():
                break
        return best

    def agreement_along_orbits(self, only: Comparison | None = None) -> Agreement | None:
        """Agreement once a scale or a common shift is maximised out on both sides."""
        among = [only] if only else self._likeliest(self.matchings[:6], 4)
        for comparison in self._within_budget(
            among, MATCH_WORK if self.optimum is Optimum.EQUAL else OTHER_WORK
        ):
            for orbit in comparison.orbits():
                constant = comparison.constant_along(orbit, self.side.inside[:16])
                if constant is not None and self._fits_optima(constant):
                    return Agreement(comparison, constant, orbit)
        return None

    def agreement_with_one_pair_less(self, matching: Matching) -> Agreement | None:
        smaller = self._within_budget(self._likeliest(matching.with_one_pair_less, 2))
        return next(
            (Agreement(each, 0.0) for each in smaller if each.constant == 0 and each.has_same_domain), None
        )

    def diagnosis(self, among: Sequence[Matching], ceiling: float) -> Diagnosis | None:
        """The cheapest repairs, if any cost less than the ceiling."""
        # A slip moves the optimal point, so variables that are paired as they stand get an early turn.
        direct = [each for each in among if not any(pair.cost for pair in each.pairs)]
        ordered = dict.fromkeys([*among[:1], *sorted(direct, key=lambda each: -each.rank)[:1], *among])
        useful = (each for each in ordered if self.comparisons(each))
        plainest = [sorted(self.comparisons(each), key=_unlikeliness) for each in islice(useful, THOROUGH)]
        best: Diagnosis | None = None
        # Every matching gets the cheap fits before the edits under one of them can use up the budget.
        for is_quick, maps in (True, 1), (False, FEW_MAPS + 2):
            is_spent = self._budget(DIAGNOSIS_WORK)
            for among_maps in plainest:
                is_mended = best is not None and best.cost < TWO_SLIPS and not best.is_rewritten
                diagnoser = Diagnoser(self.wording, is_spent, best.cost - 0.05 if best else ceiling, is_mended)
                best = diagnoser.diagnose(among_maps[:maps], is_quick) or best
                if best and best.cost < SIMPLE_COST:
                    return best
        return best

    def repair_by_optimum(self) -> Diagnosis | None:
        """One edit after which the optimum is right and the functions agree.

        This needs no map beforehand, and a slip may hide the map by moving the optimal point.
        """
        comparison = next(self._likeliest(self.matchings, 1), None)
        if comparison is None or self.side.space.is_large or self.side.space.work > LAST_RESORT_WORK:
            return None
        is_spent, target = self._budget(OTHER_WORK), self.reference.optimum
        for repair in Repairs(comparison, self.wording, is_spent).blind():
            program = self.side.program.edited(repair.old, repair.new)
            if is_spent():
                break
            if (
                not program.is_dcp
                or not abs(program.space.compiled(program.parts).solve().value - target) <= self.reference.slack
            ):
                continue
            search = self._after(repair)
            found = search.agreement(OTHER_WORK) or search.agreement_along_orbits()
            return found and Diagnosis(found.comparison, tuple(repair.findings()), 1.0, found.comparison)
        return None

    def repair_in_one_variable(self) -> Diagnosis | None:
        """As ``repair_by_optimum``, for a dual in one number, whose optimum costs only a line search.

        Papers optimise the other multipliers out, and then only the right optimum shows the map. A factor can
        be fitted to any optimum, so it is the agreement of the functions that confirms the edit.
        """
        comparison = next(self._likeliest(self.matchings, 1), None)
        if comparison is None or self.side.space.unit.size != 1:
            return None
        hull, is_spent = self.side.affine_hull, self._budget(OTHER_WORK)

        def shortfall(repair: Repair) -> float:
            parts = self.side.program.edited(repair.old, repair.new).parts
            peak = maximise_locally(parts, self.side.space, hull.k, hull.N, [np.zeros(1)])
            return self.reference.optimum - peak.value

        for repair in Repairs(comparison, self.wording, is_spent).towards_optimum(shortfall):
            if abs(shortfall(repair)) <= self.reference.slack:
                found = self._after(repair).agreement(OTHER_WORK)
                if found and not found.comparison.theirs.is_free.any():
                    return Diagnosis(found.comparison, tuple(repair.findings()), 1.0, found.comparison)
            if is_spent():
                break
        return None

    def location(self) -> Diagnosis | None:
        """The summands that hold the mistake, under a map that costs less than a slip does."""
        plain = (each for each in self._likeliest(self.matchings[:2], 4) if each.map.cost < 1)
        found = (locate(each, self.wording) for each in plain)
        return min(filter(None, found), key=lambda each: each.cost, default=None)

    def slip_far_from_optimum(self, among: Sequence[Matching]) -> Diagnosis | None:
        """If the functions agree near the optimum, no change of variables explains a difference elsewhere."""
        for comparison in self._within_budget(self._likeliest(among[:4], 3)):
            is_complete = comparison.is_whole or not comparison.theirs.is_free.any()
            if is_complete and not comparison.map.is_estimated and comparison.agrees_near_optimum():
                if comparison.constant is None and not comparison.parts_abruptly():
                    continue
                found = Diagnoser(self.wording, self._budget(OTHER_WORK)).diagnose([comparison])
                if found or comparison.constant is not None:
                    return found
                return locate(comparison, self.wording) or Diagnosis(comparison, (), np.inf)
        return None

    def _after(self, repair: Repair) -> MatchSearch:
        """A fresh search on the candidate as edited, whose optimum is now right."""
        program = self.side.program.edited(repair.old, repair.new)
        fresh = DualProgram(
            tuple(replace(part) for part in program.parts),
            Space(program.space.variables, np.ones(program.space.unit.size)),
        )
        return replace(self, side=DualSide(fresh), optimum=Optimum.EQUAL)

    def _agrees(self, comparison: Comparison) -> bool:
        return comparison.agrees_but_for_constant and self._fits_optima(comparison.constant or 0.0)

    def _fits_optima(self, constant: float) -> bool:
        """Whether the optimal values differ by this constant too, as far as they are known."""
        if self.optimum is Optimum.EQUAL:
            return not constant
        gap = self.side.solution.value - self.reference.optimum
        is_known = self.optimum is not Optimum.UNKNOWN and np.isfinite(self.reference.optimum)
        return not is_known or abs(gap - constant) <= 10 * self.reference.slack + accuracy.CLEAR * abs(constant)

    def _likeliest(self, among: Sequence[Matching], maps: int) -> Iterator[Comparison]:
        """The first map of each matching, then the second of each, and so on."""
        return (
            each for k in range(maps) for matching in among for each in self.comparisons(matching)[k : k + 1]
        )

    def _within_budget(self, items: Iterable[Comparison], work: float = OTHER_WORK) -> Iterator[Comparison]:
        is_spent = self._budget(work)
        for item in items:
            yield item
            if is_spent():
                return

    def _budget(self, work: float) -> Callable[[], bool]:
        """A test of whether this much work has been done from now on."""
        space = self.side.space
        limit = space.work + work * (2 if space.is_large else 1)
        return lambda: space.work > limit


def _unlikeliness(comparison: Comparison) -> float:
    return comparison.map.cost + 0.1 * sum(link.doubt for link in comparison.map.links)
