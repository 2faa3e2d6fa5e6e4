"""The central path, for a log-det divergence whose solution is far larger than its prior.

The dual optimum is then very near the edge of the cone, along which damped Newton steps creep. With a heavier
−log det it lies well inside, and each weight's solution starts the next.
"""

from dataclasses import replace

import numpy as np

from divmin.duality import Form
from divmin.expressions import literal, nodes
from divmin.functions.spectral import MatrixBurg
from divmin.solve.search import Search
from divmin.solve.solvers.newton import Newton
from divmin.solve.strategies.smooth import applies

ROUTE = "Newton along the central path"
LIGHTENING = 10  # The ratio of one weight to the next, as is usual in barrier methods.


def central_path(search: Search) -> None:
    """The first weight makes the barrier's share of the value, which is its order, as large as all of it."""
    split = search.formulation.split
    orders = [node.cone.order for node in nodes(split.form.terms) if isinstance(node, MatrixBurg)]
    values = [abs(found.checked.value) for found in search.duals]
    if not (orders and values and applies(search)) or search.qualification.is_infeasible:
        return
    ratio = max(values) / search.formulation.units.value
    start = None
    for stage in range(int(np.log(max(ratio, 1)) / np.log(LIGHTENING)) + 1, -1, -1):
        heavier = replace(split, form=_heavier(split.form, float(LIGHTENING) ** stage))
        attempt = Newton(heavier, search.options.clock).solve(start, ROUTE)
        start = attempt.dual[0] if attempt.dual else None
    search.offer(attempt)


def _heavier(form: Form, weight: float) -> Form:
    terms = tuple(
        replace(term, function=term.function.times(literal(weight)))
        if any(isinstance(node, MatrixBurg) for node in nodes(term.function))
        else term
        for term in form.terms
    )
    return replace(form, terms=terms)
