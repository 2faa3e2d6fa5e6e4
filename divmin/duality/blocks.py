"""A stationarity condition taken block by block, where a variable is used as x[0], x[1:] and so on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from divmin.expressions import Affine, LinearMap, Matrix, Summand

# More blocks than this would be a page of conditions, where one line says the same.
MOST_BLOCKS = 12


def blocks(balance: Affine) -> dict[LinearMap, Affine]:
    """For each selection E whose adjoint ends a summand, E times the balance, with EEᵀ = I and EE′ᵀ = 0.

    There are none unless the selections share the entries out among them.
    """
    places = {summand: _places(summand) for summand in balance.summands}
    selections = {chosen: summand.maps[-1].T for summand, chosen in places.items() if chosen}
    is_partition = sorted(k for chosen in selections for k in chosen) == list(range(balance.size))
    if not is_partition or not 1 < len(selections) <= MOST_BLOCKS:
        return {}
    found = {}
    for chosen in sorted(selections):
        E, size = selections[chosen], len(chosen)
        own = Affine(size, tuple(replace(s, maps=s.maps[:-1]) for s in places if places[s] == chosen))
        found[E] = own + Affine(balance.size, tuple(s for s in places if not places[s])).through(E)
    return found


def _places(summand: Summand) -> tuple[int, ...]:
    """The places at which the last map puts its argument, if that is all that it does."""
    A = summand.maps[-1] if summand.maps else None
    if not (isinstance(A, Matrix) and A.is_plain and sparse.issparse(A.matrix)):
        return ()
    E = sparse.csr_array(A.T.matrix)
    return tuple(E.indices.tolist()) if np.all(np.diff(E.indptr) == 1) and np.all(E.data == 1) else ()
