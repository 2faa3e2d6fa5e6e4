"""Weights that an interior-point solver leaves just above 0, put at 0."""

from dataclasses import replace

import numpy as np

from divmin.expressions import Variable
from divmin.solve.options import Options
from divmin.solve.outcome import Outcome
from divmin.solve.search import Search
from divmin.verify import Checker
from divmin.verify.qualification import needs_room

# Below this share of the mean weight, a weight that may be 0 is taken for one.
DUST = 1e-7


def with_exact_zeros(outcome: Outcome, x: Variable, options: Options) -> Outcome:
    """The outcome with a point whose dust is 0, if the checker gives that the same status.

    A weight at a steep edge, as under KL, is never 0, and keeps its value however small it is.
    """
    primal, form = outcome.certificate.primal, outcome.form
    if outcome.solution is None or primal is None or x not in primal:
        return outcome
    sizes = primal[x] if primal[x].min() >= 0 else abs(primal[x])
    is_dust = (sizes != 0) & (sizes < DUST * np.mean(sizes))
    for term in form.terms if is_dust.any() else ():
        if term.acts_on(x):
            is_dust &= ~needs_room(term.function.domain, primal[x])
    if not is_dust.any():
        return outcome
    checker = Checker(form, outcome.tol)
    search = Search.of(checker, replace(options, method=outcome.method), {})
    with np.errstate(all="ignore"):
        for point in search.repaired_primals(primal | {x: np.where(is_dust, 0, primal[x])}):
            point = point | {x: np.where(is_dust, 0, point[x])}
            certificate = replace(outcome.certificate, primal=point)
            if (verdict := checker.verdict(certificate)).status is outcome.status:
                return replace(
                    outcome, certificate=certificate, verdict=verdict, solution=outcome.solution | point
                )
    return outcome
