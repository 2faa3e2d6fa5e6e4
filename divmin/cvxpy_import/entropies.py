"""rel_entr and kl_div. With one side constant each is a Csiszár divergence, and else a perspective."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import Atom
from divmin.cvxpy_import.graph import varies
from divmin.cvxpy_import.names import Names, at_index, value_of
from divmin.cvxpy_import.readings import Application, Reading, ReadingPart, entrywise, priced_as
from divmin.errors import ModelError
from divmin.expressions import Constant, RowSums, dense
from divmin.functions import Perspective, Separable, csiszar
from divmin.functions.boxes import indicator
from divmin.functions.cones import ExponentialCone
from divmin.functions.epigraphs import JointPerspective
from divmin.functions.generators.entropies import BURG, KL, NEG_ENTROPY, REVERSE_KL


def divergence(atom: Atom, names: Names) -> tuple[Separable, cp.Expression, int] | None:
    """The atom as a function of one side, where the other is a positive constant."""
    if found := _with_prior(atom, names):
        h, z, q = found
        return (Perspective(h, q), z, 1) if q.is_parametric or np.all(q.value) else None
    return None


def relative_entropy(atom: Atom, names: Names) -> Reading | cp.Expression:
    """The other cases: both sides vary, or the constant has zeros, where the term is the limit h∞ z."""
    if (found := _with_prior(atom, names)) is None:
        x, y = _sides(atom)
        if isinstance(atom, cp.kl_div):
            return cp.rel_entr(x, y) - x + y
        joint = JointPerspective(NEG_ENTROPY, RowSums(atom.size, atom.size))
        return Reading(
            lambda t: [Application(ExponentialCone(), (-t, x, y), ("+λ", "−φ", "−φ"))],
            priced_as(lambda w: Application(joint.times(w), (x, y), ("+φ", "−λ"))),
        )
    h, z, q = found
    slopes, values = h.conjugate.domain, np.broadcast_to(q.value, atom.size)

    def bounded(t: cp.Expression) -> list[ReadingPart]:
        (kept, lost), flat, t = (
            (np.flatnonzero(values > 0), np.flatnonzero(values == 0)),
            cp.vec(z, order="C"),
            cp.vec(t, order="C"),
        )
        if slopes.has_upper:
            limit = [flat[lost] >= 0, float(slopes.upper.value) * flat[lost] <= t[lost]]
        else:
            limit = [flat[lost] == 0, t[lost] >= 0]
        if not kept.size:
            return limit
        return [
            *entrywise(Perspective(h, names.numbers(values[kept], "q")), flat[kept]).as_epigraph(t[kept]),
            *limit,
        ]

    return Reading(
        bounded, entrywise(indicator(slopes).conjugate if q.is_scalar else csiszar(h, q), z).as_objective
    )


def _sides(atom: cp.Expression) -> list[cp.Expression]:
    return [arg if arg.shape == atom.shape else cp.broadcast_to(arg, atom.shape) for arg in atom.args]


def _with_prior(atom: cp.Expression, names: Names) -> tuple[Separable, cp.Expression, Constant] | None:
    """(h, z, q) if the atom is q h(z/q)."""
    x, y = _sides(atom)
    if varies(x) and varies(y):
        return None
    forward, reverse = (KL, REVERSE_KL) if isinstance(atom, cp.kl_div) else (NEG_ENTROPY, BURG)
    h, z, q = (forward, x, names.vector(y, "q")) if varies(x) else (reverse, y, names.vector(x, "q"))
    if not q.is_parametric and np.any(q.value < 0):
        place = at_index(np.argwhere(dense(value_of(y if varies(x) else x)) < 0)[0])
        raise ModelError(
            f"{type(atom).__name__} has a negative constant{place}, where it is infinite. Give entries ≥ 0."
        )
    return h, z, q
