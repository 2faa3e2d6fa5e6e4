"""Features less their centre. The variables and the multipliers of the coupling rows stay what they were."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from divmin.duality.form import Form
from divmin.expressions import Affine, Array, Data, LinearMap, Matrix, Summand, Variable
from divmin.functions import Simplex
from divmin.solve.structure.parts import COPIED_BELOW, Recentred, StoredFeatures, odd_stride

SAMPLED_POINTS = 500  # Enough for a centre, which need not be exact.
FAR_OFF = 4  # A feature whose median is so many mean deviations from 0 loses digits to it.


@dataclass(frozen=True, eq=False)
class Residue(Data):
    """What is left of a target once the features' centre is subtracted. It knows how much cancelled."""

    cancelled: Array


def centred(form: Form, memo: dict[Any, Any] | None = None) -> Form:
    """Ap − b as (A − m𝟙ᵀ)p − (b − Mm), where p has mass M and a large offset m would swamp the features."""
    masses = {}
    for x in form.variables:
        if (own := form.separable_term(x)) and isinstance(domain := own.function.domain, Simplex):
            masses[x] = float(domain.mass.value) * domain.sums.rows
    done = {} if memo is None else memo.setdefault(("centred", *masses.items()), {})
    done |= {affine: _centred(_worked_out(affine), masses) for affine in form.affines if affine not in done}
    terms = tuple(replace(term, args=tuple(done[arg] for arg in term.args)) for term in form.terms)
    pairings = tuple(replace(each, affine=done[each.affine]) for each in form.pairings)
    return Form(terms, pairings, form.sense)


def _worked_out(affine: Affine) -> Affine:
    """A constant that takes a pass over large features, such as a sample's moments, is computed once."""
    if all(A.stored < COPIED_BELOW for summand in affine.offset.summands for A in summand.maps):
        return affine
    return affine.linear + Affine.of(Data("c", affine.offset({})))


def _centred(affine: Affine, masses: dict[Variable, float]) -> Affine:
    summands, shifts = [], []
    for summand in affine.linear.summands:
        A, x = summand.maps[0] if summand.maps else None, summand.leaf
        if isinstance(A, Matrix) and isinstance(x, Variable) and x in masses and (m := _centre(A)).any():
            shifts.append(Summand(Data("m", m * masses[x]), summand.maps[1:], summand.factor))
            without: LinearMap = Recentred(StoredFeatures(A.matrix.T, m))
            if A.stored < COPIED_BELOW:
                without = Matrix(Data(A.entries.formula.text, without.matrix))
            summand = replace(summand, maps=(without, *summand.maps[1:]))
        summands.append(summand)
    if not shifts:
        return affine
    shift = Affine(affine.size, tuple(shifts))
    residue = Residue("c", shift({}) + affine.offset({}), shift.magnitude({}))
    return Affine(affine.size, (*summands, Summand(residue)))


def _centre(A: Matrix) -> Array:
    """The median of each row that lies far from 0, judged on a sample; 0 for the other rows."""
    if sparse.issparse(A.matrix):
        return np.zeros(A.shape[0])
    sample = np.array(A.matrix[:, :: odd_stride(A.shape[1], SAMPLED_POINTS)], order="C")
    sample.sort(axis=1)  # np.median takes several times as long.
    middle = (sample[:, sample.shape[1] // 2] + sample[:, (sample.shape[1] - 1) // 2]) / 2
    deviation = abs(sample - middle[:, None]).mean(axis=1)
    return np.where(abs(middle) > FAR_OFF * deviation, middle, 0)
