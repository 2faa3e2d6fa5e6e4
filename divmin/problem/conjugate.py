"""A conjugate by itself: f*(y) is the value of max ⟨y, x⟩ − f(x), and its formula is that problem's dual."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from math import prod

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from divmin.duality import Form, Pairing, dualise, frozen
from divmin.duality.presentation import build_presentation
from divmin.duality.restating import free_letter, spellings
from divmin.errors import ModelError, NoSolutionError
from divmin.expressions import Affine, Data, Symbol, Variable, rebuild, spelt
from divmin.expressions.phrases import call, starred
from divmin.language import inputs
from divmin.language.from_cvxpy import declare_from_cvxpy
from divmin.language.lowering import Declaration, lower_problem
from divmin.language.parts import Objective
from divmin.printing import Derivation, Display, display, html_division, latex_document
from divmin.printing.page import Equation, Equations
from divmin.printing.statement import remarks
from divmin.problem.problem import Problem
from divmin.problem.solving import solve_declaration
from divmin.solve import Options


def conjugate(f: cp.Expression | Objective) -> Conjugate:
    """f*(y) = sup ⟨y, x⟩ − f(x), for a convex cvxpy expression in one variable, or a divergence or a penalty.

    The bounds and the total of the unknown, and the attributes of a cvxpy variable, belong to f.
    """
    if isinstance(f, cp.Expression):
        if f.size != 1 or not f.is_convex():
            raise ModelError(
                "The expression must be one number, and convex by cvxpy's DCP rules. Sum it or negate it."
            )
        declaration = declare_from_cvxpy(cp.Problem(cp.Minimize(f)))
    else:
        declaration = lower_problem(f, ())
    if len(declaration.unknowns) != 1:
        raise ModelError(f"The function has {len(declaration.unknowns)} variables. Stack them into one.")
    if declaration.integral or declaration.transform:
        raise ModelError(
            "A Density, or a function of a divergence such as Rényi's, has no conjugate here. "
            "Use a Distribution, and dm.alpha."
        )
    return Conjugate(declaration)


class Conjugate:
    """A conjugate that prints, derives itself, and gives f*(y) when it is called."""

    def __init__(self, declaration: Declaration) -> None:
        x, form = declaration.unknowns[0].variable, declaration.form
        self._shape = (x.size,) if x.shape is None else x.shape
        terms = tuple((term.function, term.args) for term in form.terms)
        label = free_letter("ysuv", {spelt(x.label), *spellings(terms), *spellings(form.pairings)})
        self._y = Data(label, cp.Parameter(x.size, name=label), shape=self._shape)
        tilted = Form(form.terms, (*form.pairings, Pairing(-Affine.of(self._y), Affine.of(x))), sense=-1)
        self._declaration = replace(declaration, form=tilted, style="fenchel")
        self._problem = Problem.of(self._declaration)

    def __call__(self, y: ArrayLike) -> float:
        """The value, which is +∞ outside the domain. If the formula has variables left, it is solved for."""
        values = inputs.numbers(y, "The argument")
        if values.shape not in (self._shape, (prod(self._shape),)) or not np.isfinite(values).all():
            raise ModelError(
                f"The argument has shape {values.shape}. Give finite numbers in the shape {self._shape}."
            )
        given = Data(self._y.label, values.ravel())
        form = rebuild(self._declaration.form, lambda node: given if node is self._y else None)
        dual = dualise(frozen(form)).dual
        if not dual.variables:
            with np.errstate(all="ignore"):
                costs = [term.function(term.argument({})) for term in dual.terms]
            return float(sum(costs) + sum(each({}) for each in dual.pairings))
        terms = (
            replace(t, multipliers=tuple(Affine.of(Variable("x", z.size)) for z in t.args)) for t in dual.terms
        )
        result = solve_declaration(Declaration(replace(dual, terms=tuple(terms))), Options.of())
        if np.isnan(result.value):
            raise NoSolutionError(
                f"The minimum in the conjugate could not be verified at this point.\n{result}"
            )
        return result.value

    def derivation(self) -> Derivation:
        """The steps from max ⟨y, x⟩ − f(x) to the formula."""
        return self._problem.derivation()

    def latex(self, document: bool = False) -> str:
        """The formula for a document that loads amsmath and amssymb, or else a whole ``document``."""
        body = f"\\[\n{Equations((self._equation,)).latex}\n\\]"
        return latex_document(body) if document else body

    def __str__(self) -> str:
        return "\n\n".join([self._equation.text, *remarks([self._formula])])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html_division(Equations((self._equation,)).html)

    @cached_property
    def _formula(self) -> Display:
        return display(build_presentation(self._declaration.form, "fenchel").dual)

    @property
    def _equation(self) -> Equation:
        formula, name = self._formula, call(starred(Symbol("f")), self._y.formula)
        return Equation(name, "=", formula.objective, formula.conditions, formula.variables)
