"""The one form to which every problem is lowered: Σ fᵢ(Aᵢx + cᵢ) + Σ ⟨gₖ, Bₖx + eₖ⟩."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.expressions import Affine, Array, Point, Shape, Variable
from divmin.expressions.storage import entry_by_entry
from divmin.functions import ORIGIN, Function, Normalised, Separable, Simplex


@dataclass(frozen=True, eq=False)
class Term:
    """f(Ax + c).

    Attributes:
        multipliers: the y ∈ ∂f(Ax + c) of an optimal pair, written in the other side's variables.
        reports_multiplier: set where the user will ask for it, so that no rewrite merges the term away.
    """

    function: Function
    args: tuple[Affine, ...]
    multipliers: tuple[Affine, ...]
    reports_multiplier: bool = False

    @staticmethod
    def of(
        function: Function,
        arg: Affine,
        label: str,
        sign: float = -1,
        reports_multiplier: bool = False,
        shape: Shape | None = None,
    ) -> Term:
        """A term with a new multiplier. With y = −φ, the default, φ is ∂value/∂b in f(Ax − b)."""
        return Term(
            function, (arg,), (Affine.of(Variable(label, arg.size, shape)).times(sign),), reports_multiplier
        )

    @cached_property
    def size(self) -> int:
        return sum(arg.size for arg in self.args)

    @property
    def name(self) -> Variable:
        """The first multiplier, by which a term is known through every rewrite."""
        return self.multipliers[0].variables[0]

    def argument(self, point: Point) -> Array:
        return _joined(self.args, point)

    def multiplier(self, point: Point) -> Array:
        return _joined(self.multipliers, point)

    def point_with(self, y: Array) -> Point:
        """Values of the other side's variables for which the multiplier is y, where they can be read off."""
        parts = [y] if len(self.args) == 1 else np.split(y, np.cumsum([arg.size for arg in self.args])[:-1])
        point = {}
        for affine, part in zip(self.multipliers, parts, strict=True):
            match affine.linear.summands:
                case (only,) if not only.maps and isinstance(only.leaf, Variable):
                    linear = part - affine.offset({}) if affine.offset.summands else part
                    point[only.leaf] = entry_by_entry(lambda y: y / only.factor, linear)  # noqa: B023
        return point

    def acts_on(self, variable: Variable) -> bool:
        """Whether the argument is the variable itself."""
        return len(self.args) == 1 and self.args[0].is_just(variable)

    def substitute(self, values: Mapping[Variable, Affine]) -> Term:
        return replace(self, args=tuple(arg.substitute(values) for arg in self.args))


@dataclass(frozen=True, eq=False)
class Pairing:
    """⟨g, Bx + e⟩, for a constant g."""

    constant: Affine
    affine: Affine

    def __call__(self, point: Point) -> float:
        return float(self.constant({}) @ self.affine(point))

    def substitute(self, values: Mapping[Variable, Affine]) -> Pairing:
        return Pairing(self.constant, self.affine.substitute(values))


@dataclass(frozen=True, eq=False)
class Form:
    """A cost to minimise. With ``sense`` −1 it is shown as the maximisation of its negative."""

    terms: tuple[Term, ...]
    pairings: tuple[Pairing, ...] = ()
    sense: int = 1

    @cached_property
    def affines(self) -> tuple[Affine, ...]:
        return (*(arg for term in self.terms for arg in term.args), *(each.affine for each in self.pairings))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for affine in self.affines for variable in affine.variables))

    @cached_property
    def size(self) -> int:
        """The work for a conic solver: matrix entries, and the cones of each function."""
        cones = sum(term.function.conic_size(term.size) for term in self.terms)
        return sum(affine.stored for affine in self.affines) + cones

    def separable_term(self, variable: Variable) -> Term | None:
        """The term that plays f in f(x) + g(Ax): separable in the variable, but for a normaliser."""
        return self._separable_terms.get(variable)

    @cached_property
    def _separable_terms(self) -> dict[Variable, Term]:
        own: dict[Variable, Term] = {}
        for term in self.terms:
            is_separable = (
                isinstance(term.function, Separable | Normalised | Simplex) or term.function.counts_as_separable
            )
            variables = term.args[0].variables
            if is_separable and not term.reports_multiplier and variables and term.acts_on(variables[0]):
                own.setdefault(variables[0], term)
        return own

    @cached_property
    def coupling(self) -> tuple[Term, ...]:
        """The terms that are no variable's separable term."""
        own = set(self._separable_terms.values())
        return tuple(term for term in self.terms if term not in own)

    def gradient(self, variable: Variable) -> Affine:
        """The coefficient of the variable in the pairings."""
        parts = (each.affine.adjoint(variable, each.constant) for each in self._pairings_in.get(variable, ()))
        return sum(parts, Affine(variable.size))

    @cached_property
    def _pairings_in(self) -> dict[Variable, list[Pairing]]:
        pairings: dict[Variable, list[Pairing]] = {}
        for each in self.pairings:
            for x in each.affine.variables:
                pairings.setdefault(x, []).append(each)
        return pairings

    def substitute(self, values: Mapping[Variable, Affine]) -> Form:
        terms = tuple(term.substitute(values) for term in self.terms)
        return Form(terms, tuple(each.substitute(values) for each in self.pairings), self.sense)

    def clipped(self, point: Point) -> Point:
        """The point, with each variable moved into the domain of the first term that restricts it alone."""
        moved = {x: point[x] if x in point else np.zeros(x.size) for x in self.variables}
        for x, (term, sign) in self._restrictions.items():
            retract = term.function.domain.to_feasible
            moved[x] = retract(moved[x]) if sign > 0 else -retract(-moved[x])
        return moved

    @cached_property
    def _restrictions(self) -> dict[Variable, tuple[Term, int]]:
        found: dict[Variable, tuple[Term, int]] = {}
        for term in self.terms:
            if len(term.args) > 1 or not term.args[0].variables:
                continue
            x = term.args[0].variables[0]
            for sign in (1, -1):
                if term.args[0].is_just(x, sign) and not term.function.domain.is_zero:
                    found.setdefault(x, (term, sign))
        return found

    @property
    def feasibility(self) -> Form:
        """The constraints alone, explicit or not: every function gives way to its domain."""
        terms = []
        for term in self.terms:
            domain = term.function.domain
            keeps_its_hull = domain.counts_as_separable and term not in self.coupling
            hull = None if keeps_its_hull else domain.hull
            solid, equations = hull or (domain, None)
            terms.append(replace(term, function=solid))
            if equations:
                level = Affine.of(domain.hull_level, equations.shape[0])
                rows = term.args[0].through(equations) - level
                terms.append(Term(ORIGIN, (rows,), (term.multipliers[0].through(equations),)))
        return Form(tuple(term for term in terms if not term.function.is_zero))


def _joined(affines: tuple[Affine, ...], point: Point) -> Array:
    return affines[0](point) if len(affines) == 1 else np.concatenate([affine(point) for affine in affines])
