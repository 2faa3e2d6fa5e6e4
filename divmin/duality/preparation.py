"""Rewrites that ready a form for arithmetic. They change neither its variables nor its multipliers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from divmin.duality.form import Form
from divmin.errors import ModelError
from divmin.functions import Ball, Box, Simplex
from divmin.linear import Affine, Matrix, Summand
from divmin.symbols import Array, Data, Variable, nodes, rebuild


@dataclass(frozen=True, eq=False)
class Residue(Data):
    """What is left of a target once the features' centre is subtracted. It knows how much cancelled."""

    cancelled: Array


def frozen(form: Form) -> Form:
    """The form with each cvxpy Parameter replaced by its present value."""

    def fixed(node: Any) -> Data | None:
        if not isinstance(node, Data) or not node.is_parametric:
            return None
        return Data(node.label, node.value.copy())

    result = rebuild(form, fixed)
    if result is not form:
        for node in nodes(result):
            radius = node.radius if isinstance(node, Ball) else None
            radius = node.upper if isinstance(node, Box) and node.is_even else radius
            if radius and not np.all(radius.value >= 0):
                raise ModelError(f"The radius {radius.symbol} is {radius.value}. Give it a value ≥ 0.")
    return result


def centred(form: Form) -> Form:
    """Ap − b as (A − m𝟙ᵀ)p − (b − Mm), where p has mass M and a large offset m would swamp the features."""
    masses = {}
    for x in form.variables:
        if (own := form.own(x)) and isinstance(domain := own.function.domain, Simplex):
            masses[x] = float(domain.mass.value) * domain.sums.rows
    terms = tuple(replace(t, args=tuple(_centred(arg, masses) for arg in t.args)) for t in form.terms)
    pairings = tuple(replace(each, affine=_centred(each.affine, masses)) for each in form.pairings)
    return Form(terms, pairings, form.sense)


def _centred(affine: Affine, masses: dict[Variable, float]) -> Affine:
    summands, shifts = [], []
    for summand in affine.linear.summands:
        A, x = summand.maps[0] if summand.maps else None, summand.leaf
        if isinstance(A, Matrix) and isinstance(x, Variable) and x in masses and (m := _centre(A)).any():
            shifts.append(Summand(Data("m", m * masses[x]), summand.maps[1:], summand.factor))
            without = Matrix(Data(A.entries.symbol.text, A.matrix - m[:, None]))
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
    sample = A.matrix[:, :: max(A.shape[1] // 500, 1) | 1]
    middle = np.median(sample, axis=1)
    return np.where(abs(middle) > 4 * abs(sample - middle[:, None]).mean(axis=1), middle, 0)
