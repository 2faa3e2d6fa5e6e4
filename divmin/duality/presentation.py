"""The primal and the dual as they are shown and emitted, with the way from a solution to their variables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.duality.dualiser import Duality, dualise
from divmin.duality.families import gathered
from divmin.duality.folding import (
    with_quadratics_added,
    with_signs_folded,
    with_totals_folded,
    with_totals_priced,
    without_implied_signs,
)
from divmin.duality.form import Form, Term
from divmin.duality.merging import merged
from divmin.duality.naming import distinctly_named
from divmin.duality.pricing import NormOf, norm_bounds
from divmin.duality.restating import free_letter, spellings, with_terms
from divmin.duality.signs import lagrange_letters, multipliers_to_negate
from divmin.errors import ModelError
from divmin.expressions import Affine, Data, Point, Variable, nodes, subscript
from divmin.expressions.operations import is_symmetric
from divmin.functions import Ball, ConvexSet, NormPower, Separable
from divmin.functions.matrices import Semidefinite
from divmin.functions.norms import Lp

STYLES = ("fenchel", "lagrange")


@dataclass(frozen=True, eq=False)
class Presentation:
    """Four equivalent forms of a problem, in which a multiplier that they share is one variable.

    Attributes:
        stated: the problem as its user wrote it, with families gathered and implied bounds dropped.
        priced: the same, and in the Lagrange style each bound on a norm has a multiplier λ ≥ 0.
        ordinary: that with its quadratics added. Each constraint still has its multiplier.
        folded: the stated one with quadratics added, and sign constraints and totals folded into functions.
            Its dual is the one shown.
        definitions: each new variable, in turn, as the values of earlier ones end to end.
        renamed: for each declared variable or multiplier that is shown under a new name, that variable.
    """

    style: str
    stated: Form
    priced: Form
    ordinary: Form
    folded: Form
    definitions: dict[Variable, tuple[Affine | NormOf, ...]]
    renamed: dict[Variable, Variable]

    @cached_property
    def primal(self) -> Form:
        return merged(self.stated)

    @cached_property
    def duality(self) -> Duality:
        return dualise(self.folded, for_readers=True)

    @property
    def dual(self) -> Form:
        return self.duality.dual

    @cached_property
    def unfolded(self) -> Duality:
        """The dual of the ordinary Lagrangian, before any multiplier is maximised out."""
        terms = (
            replace(t, reports_multiplier=isinstance(t.function, ConvexSet) and len(t.args) == 1)
            for t in self.ordinary.terms
        )
        return dualise(replace(self.ordinary, terms=tuple(terms)), for_readers=True)

    def carried(self, solution: Point) -> Point:
        """From the declared variables and multipliers, of which any that is absent is 0, to those shown."""
        point = dict(solution)
        for new, parts in self.definitions.items():
            point |= {y: np.zeros(y.size) for part in parts for y in part.variables if y not in point}
            point[new] = np.concatenate([part(point) for part in parts])
        return point


def build_presentation(form: Form, style: str) -> Presentation:
    if style not in STYLES:
        raise ModelError(f'There is no style {style!r}. Use "fenchel" or "lagrange".')
    named, renamed = distinctly_named(form)
    definitions: dict[Variable, tuple[Affine | NormOf, ...]] = {}
    definitions |= {new: (Affine.of(old),) for old, new in renamed.items()}
    named = replace(
        named, terms=tuple(term for term in named.terms if term.reports_multiplier or not term.function.is_zero)
    )
    forms = []
    folds = [with_signs_folded, with_totals_folded]
    if style == "lagrange":
        folds.append(with_totals_priced)
    for stage in [gathered, without_implied_signs], [with_quadratics_added], folds:
        for rewrite in stage:
            named, new = rewrite(named)
            definitions.update(new)
        forms.append(named)
    stated, added, folded = forms
    bounds, lengths = norm_bounds(stated) if style == "lagrange" else ({}, {})
    definitions |= {price: (length,) for price, length in lengths.items()}
    forms = [stated, with_terms(stated, bounds), with_terms(added, bounds), folded]
    values = _restyled(forms, style)
    definitions |= {
        value.variables[0]: (Affine.of(y).times(value.summands[0].factor),) for y, value in values.items()
    }
    restyled = {y: value.variables[0] for y, value in values.items()}
    renamed = restyled | {old: restyled.get(new, new) for old, new in renamed.items()}
    stated, priced, ordinary, folded = (_with_multipliers(each, values) for each in forms)
    return Presentation(style, stated, priced, ordinary, folded, definitions, renamed)


def _restyled(forms: list[Form], style: str) -> dict[Variable, Affine]:
    """Each multiplier whose sign or letter changes, as ± its successor."""
    terms = list(dict.fromkeys(term for form in forms[::-1] for term in form.terms))
    dual = dualise(forms[-1], for_readers=True).dual
    multipliers = dict.fromkeys(y for term in terms for each in term.multipliers for y in each.variables)
    negated = multipliers_to_negate(terms, dual, ordinary=style == "lagrange")
    taken = spellings(tuple((tuple((t.function, t.args) for t in form.terms), form.pairings) for form in forms))
    if style == "lagrange":
        labels = lagrange_letters(terms, set(dual.variables), taken)
    else:
        shown = (y for term in forms[-1].terms[::-1] for each in term.multipliers for y in each.variables)
        labels = {y: free_letter([y.label, y.label + "′"], taken) for y in shown if y.label != "Λ"}
        if len(normalisers := [y for y in dual.variables if y.label == "Λ"]) > 1:
            labels |= {y: free_letter(["Λ" + subscript(k)], taken) for k, y in enumerate(normalisers, 1)}
    symmetric = {term.name for term in terms if _may_be_symmetric(term)}
    symmetric |= _balanced_by_symmetric(merged(forms[-1]), symmetric)
    values = {}
    for y in multipliers:
        new = replace(y, label=labels.get(y, y.label), is_symmetric=y.is_symmetric or y in symmetric)
        if y in negated or (new.label, new.is_symmetric) != (y.label, y.is_symmetric):
            values[y] = Affine.of(new).times(-1 if y in negated else 1)
    return values


def _may_be_symmetric(term: Term) -> bool:
    """A function that treats X and Xᵀ alike has a symmetric subgradient at a symmetric matrix."""
    f, shape = term.function, term.name.formula.shape
    if len(shape) != 2 or shape[0] != shape[1] or len(term.args) > 1:
        return False
    is_uniform = isinstance(f, Separable) and all(node.is_scalar for node in nodes(f) if isinstance(node, Data))
    treats_alike = is_uniform or isinstance(f, NormPower | Ball) and isinstance(f.norm, Lp)
    return treats_alike and term.args[0].formula.shape == shape and is_symmetric(term.args[0].formula)


def _balanced_by_symmetric(form: Form, symmetric: set[Variable]) -> set[Variable]:
    """The multipliers of X ⪰ 0 for which everything else in the stationarity condition is symmetric."""
    marked = {y: Affine.of(replace(y, is_symmetric=True)) for y in symmetric}
    found = set()
    for term in form.terms:
        for x in term.args[0].variables[:1] if isinstance(term.function, Semidefinite) else ():
            others = (
                pair for t in form.terms if t is not term for pair in zip(t.args, t.multipliers, strict=True)
            )
            if x.is_symmetric and term.acts_on(x):
                rest = Affine.sum(x.size, (form.gradient(x), *(arg.adjoint(x, y) for arg, y in others)))
                if is_symmetric(rest.substitute(marked).formula.reshaped(x.formula.shape)):
                    found.add(term.name)
    return found


def _with_multipliers(form: Form, values: dict[Variable, Affine]) -> Form:
    terms = (replace(t, multipliers=tuple(y.substitute(values) for y in t.multipliers)) for t in form.terms)
    return replace(form, terms=tuple(terms)) if values else form
