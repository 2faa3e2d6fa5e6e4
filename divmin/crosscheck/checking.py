"""The public check: on one instance, and on perturbed data where the data are given."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.crosscheck.answer import Check
from divmin.crosscheck.candidates import RANKS, Examiner
from divmin.crosscheck.expressions import with_values
from divmin.crosscheck.perturbation import perturbed
from divmin.errors import ModelError, did_you_mean
from divmin.language.foreign import declared
from divmin.language.lowering import Declaration

INSTANCES = 4
STRENGTHS = (0.5, 1, 0.5, 1, 0.5, 0.25, 0.25, 0.1, 0.1, 0.1, 0.03, 0.03)


def check_dual(primal: Any, dual: Any, *, data: Mapping[str, Any] | None = None) -> Check:
    """Compare a hand-derived dual with the derived one, g(φ) = inf over x of L(x, φ), and say what is wrong.

    The two functions and their domains are compared at many points. "correct" is numerical evidence, not proof.

    Args:
        primal, dual: two cvxpy problems. The primal may be a divmin problem, and the dual anything that its
            ``check_dual`` takes. With ``data``, two functions that take the data as keywords and return those.
        data: independent numbers and arrays, which are also tried perturbed. Without it, the Parameters that
            two cvxpy problems share are perturbed.

    Returns:
        An answer with ``.status``, ``.findings`` and ``.counterexample``.
    """
    if data is None:
        if (
            isinstance(primal, cp.Problem)
            and isinstance(dual, cp.Problem)
            and (shared := _shared(primal, dual))
        ):
            values = {name: parameter.value for name, parameter in shared.items()}
            return _across(partial(with_values, primal, shared), partial(with_values, dual, shared), values)
        return _checked(primal, dual, {})
    if not isinstance(data, Mapping) or not callable(primal) or not callable(dual):
        raise ModelError(
            "With data, give a dict of numbers and arrays, and two functions that build the two problems "
            "from them: check_dual(make_primal, make_dual, data={'A': A, 'b': b})."
        )
    return _across(partial(_built, primal), partial(_built, dual), data)


def _across(primal: Callable[[Any], Any], dual: Callable[[Any], Any], data: Mapping[str, Any]) -> Check:
    """The worst verdict over the given data and a few perturbations."""

    def checked(values: Mapping[str, Any]) -> Check:
        return _checked(primal(values), dual(values), values)

    first = worst = checked(data)
    level = []
    for values, check in islice(_perturbations(checked, data), 0 if first.status == "wrong" else INSTANCES):
        if check.status in ("correct", "equivalent") or check._is_level:
            level.append(check)
        if check.counterexample and RANKS.index(check.status) > RANKS.index(worst.status):
            example = replace(check.counterexample, data=values)
            findings = worst.findings or check.findings
            worst = replace(
                check, reason=f"On perturbed data: {check.reason}", findings=findings, counterexample=example
            )
        if worst.status == "wrong":
            break
    if worst.status in ("loose", "wrong"):
        return worst
    others = {0: "no other data, as none would solve", 1: "1 perturbed set of data"}.get(
        len(level), f"{len(level)} perturbed sets of data"
    )
    if first.status == "inconclusive" and len(level) == INSTANCES and first._is_level:
        if all(abs(check.optimum - first.optimum) <= 100 * first._slack for check in level):
            reason = (
                "It could not be matched with the derived dual. The optimal values agree, but they do not move "
                "with the data, so that shows nothing. Choose data for which the constraints bind."
            )
            return replace(first, reason=reason)
        reason = f"Its optimum is the primal's on the given data and on {others}."
        other = "your variables are not our multipliers, so only the optimal values were compared"
        return replace(first, status="equivalent", reason=reason, conventions=(*first.conventions, other))
    return (
        first
        if first.status == "inconclusive"
        else replace(first, reason=f"{first.reason} It held on {others}.")
    )


def _perturbations(checked: Callable[[Any], Check], data: Mapping[str, Any]) -> Iterator[tuple[Any, Check]]:
    """Smaller steps are taken while the primal has no optimum, and whole numbers are left if they must be."""
    rng, whole = np.random.default_rng(0), True
    for strength in STRENGTHS:
        values = perturbed(data, rng, strength, whole)
        try:
            check = checked(values)
        except (ValueError, TypeError, LookupError, AssertionError):
            whole = False
            continue
        if np.isfinite(check.optimum):
            yield values, check


def _shared(primal: cp.Problem, dual: cp.Problem) -> dict[str, cp.Parameter]:
    """The Parameters, if both problems have the very same ones."""
    ours, theirs = ({x.id: x for x in problem.parameters()} for problem in (primal, dual))
    named = {x.name(): x for x in ours.values() if x.value is not None}
    return named if ours.keys() == theirs.keys() and len(named) == len(ours) else {}


def _checked(primal: Any, dual: Any, data: Mapping[str, Any]) -> Check:
    if isinstance(primal, cp.Problem):
        return Examiner(declared(primal, frozen=True), data).check(dual)
    if not isinstance(declaration := getattr(primal, "_shown", None), Declaration):
        hint = " A function of the data needs data={...}." if callable(primal) else ""
        raise ModelError(f"The primal is a {type(primal).__name__}. Give a cvxpy or a divmin Problem.{hint}")
    return Examiner(declaration, data).check(dual)


def _built(make: Callable[..., Any], data: Mapping[str, Any]) -> Any:
    """The function gets the data that it names, or the whole dict if it has one parameter that names none."""
    parameters = inspect.signature(make).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return make(**data)
    missing = [name for name, each in parameters.items() if name not in data and each.default is each.empty]
    if missing and len(parameters) == 1:
        return make(dict(data))
    if missing:
        raise ModelError(f"The data have no entry {missing[0]!r}. {did_you_mean(missing[0], data)}")
    return make(**{name: data[name] for name in parameters if name in data})
