"""A candidate that is a function of the data, tried on other data: the same optimum must come out each time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.candidates import readings
from divmin.crosscheck.evidence import Optimum
from divmin.crosscheck.instances import Draw
from divmin.crosscheck.program import DualProgram
from divmin.crosscheck.reference import SLACK, reference_of
from divmin.crosscheck.report import Check
from divmin.crosscheck.side import DualSide
from divmin.crosscheck.trees import fingerprint, frozen
from divmin.crosscheck.verdict import CandidateCheck

DataByName: TypeAlias = Mapping[str, Any]

# How many other instances are solved: fewer if the two functions were seen to agree on the given one.
INSTANCES_IF_MATCHED, INSTANCES, FEWEST_INSTANCES = 16, 48, 8
DRAWS_FOR_EACH = 3
# The work allowed, in nominal milliseconds, and the most instances that get a whole check.
SURVEY_WORK, MOST_CHECKED = 2500, 3
STRENGTHS = (1, 1, 0.6, 1, 0.3, 1)
# What building a problem may raise on data that it was not written for.
_UNFIT = (ValueError, TypeError, LookupError, AssertionError, ArithmeticError, cp.DCPError, cp.SolverError)

# Primal optima by fingerprint, so that all answers to one exercise share them.
_optima: dict[str, tuple[float, float]] = {}
MOST_OPTIMA = 4096


@dataclass(eq=False)
class Survey:
    """``primal`` and ``dual`` build the problems from a set of data. ``names`` are more arrays to quote."""

    primal: Callable[[DataByName], object]
    dual: Callable[[DataByName], object]
    data: DataByName
    names: DataByName
    report: Callable[[str, float], None]
    _work: float = 0.0
    _values: list[float] = field(default_factory=list)

    def check(self, first: Check, reading: int) -> Check:
        """The verdict over all data, given that on the user's own and how the dual was read there."""
        if first.status == "wrong" or first.status == "loose" and not _is_only_restricted(first):
            return first
        is_matched = first.status in ("correct", "equivalent")
        undecided, checked = 0, 0
        for data in self._mismatches(INSTANCES_IF_MATCHED if is_matched else INSTANCES, first, reading):
            trial = self._trial(data, reading)
            if trial.optimum is Optimum.EQUAL:
                self._values.append(trial.reference.optimum)
                continue
            is_shown = trial.optimum is not Optimum.UNKNOWN
            if not is_shown and (checked >= MOST_CHECKED or not np.isfinite(trial.reference.optimum)):
                undecided += 1
                continue
            checked += 1
            check = trial.check()
            self._work += trial.side.space.work
            # Far from the given data, a difference between the functions counts only if one edit explains it.
            if check.counterexample and (is_shown or check.mended and len(check.findings) == 1):
                example = replace(check.counterexample, data=data)
                check = replace(check, reason=f"On other data: {check.reason}", counterexample=example)
                return replace(check, findings=check.findings or first.findings)
            undecided += check.status not in ("correct", "equivalent")
        return self._held(first, undecided)

    def _held(self, first: Check, undecided: int) -> Check:
        count = len(self._values)
        others = f"{count} other set{'' if count == 1 else 's'} of data"
        if first.status in ("correct", "equivalent"):
            more = f"Its optimum is also right on {others}." if count else "No other data would solve."
            return replace(first, reason=f"{first.reason} {more}")
        is_varied = count > 0 and np.ptp(self._values) > accuracy.CLEAR * np.max(np.abs(self._values))
        if count >= max(FEWEST_INSTANCES, 4 * undecided) and is_varied:
            reason = f"Its optimum is the primal's on {others}."
            if first.status == "loose":
                note = "your dual is more restricted than the derived one, but that cost nothing on any of them"
            else:
                note = "no map to the derived multipliers was found, so only the optimal values were compared"
            return Check(
                "equivalent",
                reason,
                conventions=(*first.conventions, note),
                optimum=first.optimum,
                candidate_optimum=first.candidate_optimum,
                derived=first.derived,
            )
        if first.status == "loose":
            return first
        if count >= FEWEST_INSTANCES and not is_varied:
            remedy = "The optimum does not move with the data. To settle it, pass data on which it depends."
        else:
            remedy = (
                f"Only {others} could be solved. To settle it, pass data that stay feasible when they change."
            )
        return replace(first, reason=f"No change of variables to the derived dual was found. {remedy}")

    def _mismatches(self, wanted: int, first: Check, reading: int) -> Iterator[DataByName]:
        """The data on which two plain solves do not agree. Those that disagree only slightly come last."""
        rng, slight, failures = np.random.default_rng(0), [], 0
        keys, orders = self._free_keys
        for k in range(DRAWS_FOR_EACH * wanted if keys else 0):
            if (
                len(self._values) >= wanted
                or self._work > SURVEY_WORK
                and len(self._values) >= FEWEST_INSTANCES
            ):
                break
            self.report("trying other data", 0.5 + 0.5 * len(self._values) / wanted)
            # Where draws keep failing, as a target leaves the feasible set, they are made milder.
            strength = STRENGTHS[k % len(STRENGTHS)] / (1 + failures // 3)
            # Other signs are tried only to bear out a difference that was seen between the two functions.
            keeps_signs = first.status != "loose" or k % 2 == 0
            chosen = [key for key in keys if rng.random() < 0.7] or keys
            data = Draw(rng, strength, orders, keeps_signs).data(self.data, chosen)
            try:
                optimum, gap = self._gap(data, reading)
            except _UNFIT:
                optimum = gap = np.nan
            failures = 0 if np.isfinite(optimum) else failures + 1
            if failures:
                continue
            if gap <= accuracy.VALUE:
                self._values.append(optimum)
            elif gap > accuracy.CLEAR:
                yield data
            else:
                slight.append((np.nan_to_num(gap), data))
            if self._work > 2 * SURVEY_WORK:
                break
        yield from (data for _, data in sorted(slight, key=lambda each: -each[0])[:MOST_CHECKED])

    def _gap(self, data: DataByName, reading: int) -> tuple[float, float]:
        """The primal optimum by one solve, and how far the candidate's is from it, relative to their terms."""
        primal = self.primal(data)
        problem = frozen(primal) if isinstance(primal, cp.Problem) else reference_of(primal).primal
        key = fingerprint(problem)
        if key not in _optima:
            if len(_optima) > MOST_OPTIMA:
                _optima.clear()
            program = DualProgram.of(problem)
            found = program.space.compiled(program.parts).solve() if problem.is_dcp() else None
            _optima[key] = (-found.value, found.size) if found else (np.nan, 0.0)
        optimum, size = _optima[key]
        self._work += 15
        if not np.isfinite(optimum):
            return optimum, np.nan
        candidate = readings(self.dual(data), lambda: reference_of(primal).derived, {})[reading]
        program = DualProgram.of(candidate.problem)
        if not all(np.isfinite(each.value).all() for each in _dense_constants(candidate.problem)):
            return np.nan, np.nan
        found = program.space.compiled(program.parts).solve() if program.is_dcp else DualSide(program).solution
        self._work += program.space.work
        return optimum, abs(found.value - optimum) / (max(size, found.size, abs(optimum)) + accuracy.CLEAR)

    def _trial(self, data: DataByName, reading: int) -> CandidateCheck:
        reference = reference_of(self.primal(data))
        self._work += 150
        candidate = readings(self.dual(data), lambda: reference.derived, {**data, **self.names})[reading]
        return CandidateCheck(reference, candidate, lambda message, _: self.report(message, 0.5))

    @cached_property
    def _free_keys(self) -> tuple[list[str], list[str]]:
        """The entries that may change, and those that are exponents or counts. Sizes and indices stay."""
        sizes = {n for x in self.data.values() for n in getattr(x, "shape", ()) if n > 1}
        keys, orders, usual = [], [], self._skeletons(self.data)
        for key, x in self.data.items():
            is_whole = isinstance(x, int | np.integer)
            if isinstance(x, bool) or is_whole and x in sizes:
                continue
            is_number = isinstance(x, int | float | np.number)
            changed = (
                {key: 1.25 * x} if is_number else Draw(np.random.default_rng(0), 0.1).data({key: x}, [key])
            )
            try:
                is_order = self._skeletons({**self.data, **changed}) != usual and is_number
            except _UNFIT:
                if not is_number or is_whole:
                    continue
                is_order = False
            keys.append(key)
            orders += [key] if is_order else []
        return keys, orders

    def _skeletons(self, data: DataByName) -> list[str]:
        primal, dual = self.primal(data), self.dual(data)
        problems = [primal if isinstance(primal, cp.Problem) else reference_of(primal).primal, dual]
        return [fingerprint(each, with_constants=False) for each in problems if isinstance(each, cp.Problem)]


def _dense_constants(problem: cp.Problem) -> list[cp.Constant]:
    return [each for each in problem.constants() if isinstance(each.value, np.ndarray | float)]


def _is_only_restricted(check: Check) -> bool:
    """Whether a loose dual has the right optimum and no slip but a restriction, which other data may excuse."""
    is_level = np.isclose(check.optimum, check.candidate_optimum, rtol=SLACK, atol=accuracy.CLEAR * SLACK)
    is_restricted = all(finding.kind == "extra_constraint" for finding in check.findings)
    return bool(is_level) and (is_restricted or check.mended is None)
