"""The public check: on one instance, and on other data where the data are given."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.crosscheck.candidates import names_in, names_of_caller, readings
from divmin.crosscheck.optimum import Progress
from divmin.crosscheck.reference import reference_of
from divmin.crosscheck.report import Check
from divmin.crosscheck.survey import DataByName, Survey
from divmin.crosscheck.trees import with_leaves
from divmin.crosscheck.verdict import CandidateCheck
from divmin.errors import ModelError, did_you_mean

# Of two readings of one dual, that with the earlier status is taken.
_CHARITY = ("correct", "equivalent", "inconclusive", "loose", "wrong")


def check_dual(
    primal: Any,
    dual: Any,
    *,
    data: Mapping[str, Any] | None = None,
    progress: bool | Callable[[str], None] | None = None,
) -> Check:
    """Compare a hand-derived dual with the derived one, g(φ) = inf over x of L(x, φ), and say what is wrong.

    The two functions and their domains are compared at many points. "correct" is numerical evidence, not proof.

    Args:
        primal, dual: two cvxpy problems. The primal may be a divmin problem, and the dual anything that its
            ``check_dual`` takes. With ``data``, two functions that take the data as keywords and return those.
        data: independent numbers and arrays, in whose place others are tried too. Without it, the same is done
            for the Parameters that two cvxpy problems share.
        progress: True to report on standard error, or a function that takes each message. By default a long
            check keeps one line on a terminal.

    Returns:
        An answer with ``.status``, ``.findings``, ``.counterexample`` and ``.mended``.
    """
    if data is not None and not (isinstance(data, Mapping) and callable(primal) and callable(dual)):
        raise ModelError(
            "With data, give a dict of numbers and arrays, and two functions that build the two problems "
            "from them: check_dual(make_primal, make_dual, data={'A': A, 'b': b})."
        )
    report = Progress(progress)
    try:
        # Points outside a domain, and edits that are not DCP, are met on purpose.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if data is not None:
                names = {name: x for name, x in names_in(dual).items() if name not in data}
                return _across(Survey(partial(_built, primal), partial(_built, dual), data, names, report))
            if shared := _shared_parameters(primal, dual):
                builders = partial(_with_values, primal, shared), partial(_with_values, dual, shared)
                return _across(
                    Survey(*builders, {name: x.value for name, x in shared.items()}, names_of_caller(), report)
                )
            return _on_one_instance(primal, dual, names_of_caller(), report)[0]
    finally:
        report.clear()


def _across(survey: Survey) -> Check:
    primal, dual, names = survey.primal(survey.data), survey.dual(survey.data), {**survey.data, **survey.names}
    first, reading = _on_one_instance(primal, dual, names, lambda text, share: survey.report(text, share / 2))
    return survey.check(first, reading)


def _on_one_instance(
    primal: Any, dual: Any, names: DataByName, report: Callable[[str, float], None]
) -> tuple[Check, int]:
    """The verdict on the most charitable reading of the dual, and the number of that reading."""
    reference, checks = reference_of(primal), []
    for candidate in readings(dual, lambda: reference.derived, names):
        checks.append(CandidateCheck(reference, candidate, report).check())
        if checks[-1].status in ("correct", "equivalent"):
            break

    def blame(k: int) -> tuple[int, int]:
        """Between two rejections, the one with fewer findings."""
        check = checks[k]
        return min(_CHARITY.index(check.status), 3), len(check.findings) or len(_CHARITY)

    reading = min(range(len(checks)), key=blame)
    return checks[reading], reading


def _shared_parameters(primal: Any, dual: Any) -> dict[str, cp.Parameter]:
    """The Parameters by name, if two cvxpy problems have the very same ones."""
    if not isinstance(primal, cp.Problem) or not isinstance(dual, cp.Problem):
        return {}
    ours, theirs = ({x.id: x for x in problem.parameters()} for problem in (primal, dual))
    named = {x.name(): x for x in ours.values() if x.value is not None}
    return named if ours.keys() == theirs.keys() and len(named) == len(ours) else {}


def _with_values(problem: cp.Problem, parameters: Mapping[str, cp.Parameter], data: DataByName) -> cp.Problem:
    """The problem with the data in place of the Parameters of those names, which keep their own values."""
    return with_leaves(problem, {x.id: cp.Constant(x.project(data[name])) for name, x in parameters.items()})


def _built(make: Callable[..., Any], data: DataByName) -> Any:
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
