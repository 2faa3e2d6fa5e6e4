"""What a variable's attributes require, and the requirements that other terms make already."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import given_name
from divmin.cvxpy_import.constraints import NONPOSITIVE, terms_of
from divmin.cvxpy_import.names import Names, value_of
from divmin.cvxpy_import.readings import Application, ReadingPart, matrices_of
from divmin.cvxpy_import.walk import Walk
from divmin.cvxpy_import.weights import is_parametric
from divmin.duality import Term
from divmin.errors import ModelError
from divmin.expressions import Data, Variable, dense, literal, rebuild
from divmin.functions import NONNEGATIVE, ORIGIN, Box, Separable
from divmin.functions.cones import ROUNDING
from divmin.functions.eigenvalues import EigenvalueSet
from divmin.functions.inverses import TraceInverse
from divmin.functions.matrices import LogDet, Semidefinite, Symmetric

_SIGNS = {"nonneg": NONNEGATIVE, "pos": NONNEGATIVE, "nonpos": NONPOSITIVE, "neg": NONPOSITIVE}


def attributes(walk: Walk, x: cp.Variable) -> list[Term]:
    return terms_of(walk, attribute_parts(walk.names, x))


def attribute_parts(names: Names, x: cp.Variable) -> list[ReadingPart]:
    parts: list[ReadingPart] = []
    for name, value in x.attributes.items():
        if value is None or value is False:
            continue
        if name in _SIGNS:
            parts.append(Application(_SIGNS[name], (x,), ("−ν",)))
        elif name == "bounds":
            parts += _bounds(names, x, *value)
        elif name in ("diag", "sparsity"):
            parts += _zeros(x)
        elif name == "symmetric":
            parts += [Application(Symmetric(x.shape[-1]), (X,), ("−Z",)) for X in matrices_of(x) if X.size > 1]
        elif name in ("PSD", "NSD"):
            cone = Semidefinite(x.shape[-1], symmetric=True)
            parts += [Application(cone, (-X if name == "NSD" else X,), ("−Z",)) for X in matrices_of(x)]
        else:
            label = given_name(x) or f"of shape {x.shape}"
            raise ModelError(
                f"divmin cannot dualise the variable {label}, which has the attribute {name}. Use real, "
                "continuous variables with the attributes that help(dm.from_cvxpy) lists."
            )
    return parts


def _zeros(x: cp.Variable) -> list[ReadingPart]:
    """M ∘ X = 0, where M is 1 outside the diagonal or the sparsity pattern."""
    outside = np.ones(x.shape)
    if x.attributes["diag"]:
        outside -= np.eye(x.shape[-1])
    else:
        outside[tuple(x.sparse_idx)] = 0
    return [Application(ORIGIN, (cp.multiply(outside, x),), ("−ν",))] if outside.any() else []


def _bounds(names: Names, x: cp.Variable, lower: Any, upper: Any) -> list[ReadingPart]:
    ends = [end if isinstance(end, cp.Expression) else cp.Constant(end) for end in (lower, upper)]
    if any(map(names.is_parametric, ends)):
        return [ends[0] <= x, x <= ends[1]]
    low, high = (np.broadcast_to(dense(value_of(end, infinite=True)), x.shape).ravel() for end in ends)
    if np.any(low > high):
        return [ends[0] <= x, x <= ends[1]]
    lower, upper = (
        literal(v[0]) if np.all(v == v[0]) else Data(names.fresh(c), v.copy())
        for v, c in ((low, "l"), (high, "u"))
    )
    box = Box(lower, upper)
    return [Application(box, (x,), ("−ν",))]


def nonnegative_by_domain(objective: list[Term]) -> set[Variable]:
    """The variables x for which the domain of a term of the objective says x ≥ 0."""
    terms = (t for t in objective if isinstance(t.function, Separable) and t.function.domain.lower.equals(0))
    return {x for term in terms for x in term.args[0].variables if term.acts_on(x)}


def is_implied(term: Term, nonnegative: set[Variable]) -> bool:
    """Whether the term is x ≥ 0, for one of the variables of which that is known."""
    return term.function is NONNEGATIVE and any(
        x in nonnegative and term.acts_on(x) for x in term.args[0].variables
    )


def with_symmetry_absorbed(terms: list[Term], required: list[Term]) -> list[Term]:
    """All the terms, with a variable's symmetry moved into a cone or a determinant of that variable."""
    cones = (t for t in required if isinstance(t.function, Symmetric | Semidefinite))
    symmetric = {x: t for t in cones if (x := t.args[0].variables[0]).size == t.size}
    terms = [t for t in terms if not (isinstance(t.function, Symmetric) and _is_symmetric(t, list(symmetric)))]
    for x, attribute in symmetric.items():
        if attribute.acts_on(x) and any(_requires_semidefinite(term, x) for term in terms):
            required = [t for t in required if t is not attribute]
            continue
        for k, term in enumerate(terms if attribute.acts_on(x) else ()):
            if term.acts_on(x) and isinstance(
                getattr(term.function, "f", term.function), Semidefinite | LogDet | TraceInverse
            ):
                function = rebuild(
                    term.function, lambda f: replace(f, symmetric=True) if isinstance(f, Semidefinite) else None
                )
                terms[k], required = (
                    replace(term, function=function),
                    [t for t in required if t is not attribute],
                )
                break
    return terms + required


def _requires_semidefinite(term: Term, x: Variable) -> bool:
    """Whether the term's domain says that x is symmetric and x ⪰ 0."""
    domain = term.function.domain
    is_positive = isinstance(domain, EigenvalueSet) or isinstance(domain, Semidefinite) and domain.sign > 0
    return is_positive and domain.hull is not None and term.args[0].is_just(x)


def _is_symmetric(term: Term, symmetric: list[Variable]) -> bool:
    """Whether an affine matrix is symmetric wherever those variables are. Each variable is tried at random."""
    (X,), part, generator = term.args, term.function.domain, np.random.default_rng(0)
    if is_parametric(X):
        return False
    samples = [(X.offset({}), X.offset.magnitude({}))]
    for x in X.variables:
        z = generator.uniform(1, 2, x.size)
        point = {x: Symmetric(round(x.size**0.5)).to_feasible(z) if x in symmetric else z}
        samples.append((X.coefficient(x)(point), X.coefficient(x).magnitude(point)))
    # Each entry is held to its own rounding, so that a large one cannot hide the asymmetry of another.
    return all(
        np.all(abs(part.to_feasible(value) - value) <= ROUNDING * part.to_feasible(size))
        for value, size in samples
    )
