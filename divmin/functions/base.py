"""What every convex function knows about itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple, Self, SupportsIndex

import cvxpy as cp
import numpy as np

from divmin.expressions import ZERO, Array, Constant, Formula, LinearMap, Relation, Symbol, literal, total
from divmin.expressions.phrases import DOT, call, starred

# How far, relatively, a point may miss a set or a total and still be given a finite value: some thousand
# roundings, as a long sum leaves. The checker judges feasibility by its own, tighter, rule.
MEMBERSHIP = 1e-12


class Choice(NamedTuple):
    """A variable that a cvxpy form brings. Its best value is the ``rule`` at the values of the ``args``."""

    variable: cp.Variable
    rule: Callable[..., Array]
    args: tuple[cp.Expression, ...]


class Conic(NamedTuple):
    """A value in cvxpy: the least that the expression can be under the constraints.

    Each of the ``choices`` may depend on those before it. A variable with no closed form has none.
    """

    expression: cp.Expression
    constraints: tuple[cp.Constraint, ...] = ()
    choices: tuple[Choice, ...] = ()


class Statement(NamedTuple):
    """A value in print: the least that it can be, over any further variables, under the conditions."""

    value: Formula = ZERO
    conditions: tuple[Relation, ...] = ()
    variables: tuple[Formula, ...] = ()

    def plus(self, other: Statement) -> Statement:
        return Statement(
            self.value + other.value, self.conditions + other.conditions, self.variables + other.variables
        )


class CostAndBounds(NamedTuple):
    """A function of (x, v₁, v₂, …) as a cost of x under bounds hₖ(x) + vₖ ≤ 0, with the ``heights`` hₖ(x)."""

    cost: Statement
    heights: tuple[Formula, ...]


class Reason(NamedTuple):
    """Why a function has its conjugate: a sentence with {slots} for formulas, and the functions it rests on."""

    text: str
    slots: Mapping[str, Formula] = {}
    premises: tuple[Function, ...] = ()


# The letters with which reasons speak of any function and its conjugate.
H = Symbol("h")
H_STAR = starred(H)
GIBBS_PRINCIPLE = Reason(
    "By Gibbs' variational principle, the conjugate of a log-partition function is an entropy:"
)
POLARITY = Reason("The conjugate of the indicator of a cone is the indicator of its polar cone:")


class Link(NamedTuple):
    """f*(s), the point x = ∇f*(s), and ∂xᵢ/∂sᵢ with any normaliser held fixed."""

    value: float
    point: Array
    weights: Array


class Function(ABC):
    """A closed convex function f, with its conjugate f*(s) = sup ⟨s, x⟩ − f(x).

    A function of several arguments takes them apart in ``conic`` and ``notation``, and joined
    into one vector everywhere else.
    """

    @abstractmethod
    def __call__(self, x: Array) -> float:
        """f(x) in NumPy, which is +∞ outside the domain."""

    @property
    @abstractmethod
    def conjugate(self) -> Function: ...

    @property
    @abstractmethod
    def domain(self) -> ConvexSet:
        """The closure of the set where f is finite."""

    @abstractmethod
    def conic(self, *x: cp.Expression) -> Conic: ...

    @abstractmethod
    def notation(self, *x: Formula) -> Statement:
        """The formula. Each argument may come in any shape of its size, or as a number that fills it."""

    def gradient_notation(self, *x: Formula) -> Formula | None:
        """The gradient in the first argument, in closed form. In the conjugate it is the way back."""
        return None

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        """The conditions as a constraint qualification needs them: strict, unless the domain is polyhedral."""
        conditions = self.notation(*x).conditions
        return conditions if self.domain.is_polyhedral else tuple(each.strict for each in conditions)

    def relaxation(self, x: Formula) -> CostAndBounds | None:
        """Its parts in the ordinary Lagrangian, if its later arguments are the levels of bounds."""
        return None

    def relaxed_gradient(self, x: Formula, *prices: Formula) -> Formula | None:
        """The gradient in x of the relaxation's cost plus Σ λₖ hₖ(x), in closed form."""
        return None

    def orientation(self, position: int = 0) -> int:
        """1 if the domain makes this argument ≥ 0 (or ⪰ 0), −1 if it makes it ≤ 0, and else 0."""
        return 0 if self.domain is self else self.domain.orientation(position)

    def reason(self, x: Formula, y: Formula) -> Reason:
        """Why the conjugate is what it is. The function takes the letter x, and the conjugate the letter y."""
        return Reason("Taking the supremum in the definition gives")

    def made_by(self, make: Callable[..., Any], *arguments: Any) -> Self:
        """Have pickle and deepcopy call ``make(*arguments)``, in place of copying the fields one by one."""
        vars(self).setdefault("_recipe", (make, arguments))
        return self

    @property
    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
        """What ``made_by`` was told, by which a member of a family is known."""
        return vars(self).get("_recipe")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.recipe or super().__reduce_ex__(protocol)

    def times(self, factor: Constant) -> Function:
        """λf, for λ > 0."""
        return self if factor.equals(1) else Scaled(self, factor)

    def dilated(self, scale: Array) -> Function | None:
        """x ↦ f(scale ∘ x), where that has a form which is kinder to a solver."""
        return None

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        """(x₁, x₂, …) ↦ f(σ₁x₁, σ₂x₂, …), and the σₖ: the proposed sizes, or others if f cannot take those."""
        return self, [1.0] * len(sizes)

    def conic_size(self, size: int) -> int:
        """The work for a conic solver on an argument of this size: ten for each entry that needs a cone."""
        return 10 * size

    def size(self, unit: Array) -> float:
        """A typical value, when the argument is of this size. It is 0 where there is none."""
        return 0.0

    @property
    def unit(self) -> float | None:
        """A typical size of an entry of the argument, where f suggests one."""
        return None

    @property
    def is_even(self) -> bool:
        return False

    @property
    def is_zero(self) -> bool:
        return False

    @property
    def is_smooth(self) -> bool:
        """Whether f is differentiable inside its domain, and steep at the edge of it."""
        return False

    @property
    def counts_as_separable(self) -> bool:
        """Whether it may play f in f(x) + g(Ax) although it is not separable."""
        return False

    @property
    def has_link(self) -> bool:
        return type(self).link is not Function.link

    def link(self, s: Array) -> Link:
        """The value and derivatives of a smooth function that is separable, but for a normaliser."""
        raise NotImplementedError

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        """The gradient and Hessian at x, where they exist and are known."""
        return None


class ConvexSet(Function):
    """The indicator of a closed convex set. Its conjugate is the support function."""

    @abstractmethod
    def to_feasible(self, x: Array) -> Array:
        """A point of the set near x, which is x if that is in the set."""

    @abstractmethod
    def centre(self, unit: Array) -> Array:
        """A point of the relative interior, about a unit deep."""

    @abstractmethod
    def interior_radius(self, x: Array) -> Array:
        """Radii r such that the box x ± r lies in the set, as far as its affine hull allows."""

    @property
    @abstractmethod
    def is_polyhedral(self) -> bool: ...

    def eased(self, x: Array, nearest: Array, radius: Array) -> Array:
        """x moved towards the set by at most the radius in each entry, where ``nearest`` is its retraction."""
        return x + np.sign(nearest - x) * radius

    def exposed_point(self, y: Array) -> Array | None:
        """The point of the set that goes furthest along y, where it is known to be the only one."""
        smooth = self.conjugate.derivatives(y)
        return smooth[0] if smooth else None

    def fixed_entries(self, size: int) -> Array:
        """Which entries have one value throughout the set."""
        return np.zeros(size, bool)

    def extent(self, size: int) -> Array:
        """How far the set reaches from its centre along each axis."""
        return np.full(size, np.inf)

    @property
    def hull(self) -> tuple[ConvexSet, LinearMap] | None:
        """For a set in a slanted subspace: a solid set, and the map whose kernel cuts this from it.

        The map takes the first argument alone.
        """
        return None

    @property
    def hull_level(self) -> Constant:
        """The value that the map of the ``hull`` takes on the set, if that lies beside its kernel."""
        return literal(0)

    def mobility(self, x: Array) -> Callable[[Array], Array] | None:
        """For a set that is no box, a map from forces to moves in its hull, which are short near an edge."""
        return None

    @property
    def may_open_gap(self) -> bool:
        """Whether it is curved and unbounded, so that without a qualification the two optima can differ."""
        return False

    def __call__(self, x: Array) -> float:
        return 0.0 if np.all(abs(self.to_feasible(x) - x) <= MEMBERSHIP * abs(x).max()) else np.inf

    @property
    def domain(self) -> ConvexSet:
        return self

    def times(self, factor: Constant) -> Function:
        return self

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("The conjugate of the indicator of a set is the set's support function:")


@dataclass(frozen=True, eq=False)
class Scaled(Function):
    """λ f(x), or λ f(x/λ) if ``inside``. Each is the conjugate of the other, with f* for f."""

    f: Function
    factor: Constant
    inside: bool = False

    def __call__(self, x: Array) -> float:
        return float(self.factor.value * self.f(x / self.factor.value if self.inside else x))

    @cached_property
    def conjugate(self) -> Function:
        return Scaled(self.f.conjugate, self.factor, not self.inside)

    @property
    def domain(self) -> ConvexSet:
        if not self.inside:
            return self.f.domain
        domain = self.f.domain.dilated(1 / self.factor.value)
        assert isinstance(domain, ConvexSet)
        return domain

    def conic(self, *x: cp.Expression) -> Conic:
        inner = self.f.conic(*(z / self.factor.expression if self.inside else z for z in x))
        return inner._replace(expression=self.factor.nonnegative * inner.expression)

    def notation(self, *x: Formula) -> Statement:
        inner = self.f.notation(*self._arguments(x))
        return inner._replace(value=total(self.factor.formula * term for term in inner.value.terms))

    def gradient_notation(self, *x: Formula) -> Formula | None:
        inner = self.f.gradient_notation(*self._arguments(x))
        return inner if inner is None or self.inside else self.factor.formula * inner

    def reason(self, x: Formula, y: Formula) -> Reason:
        c = self.factor.formula
        mine, its = (DOT / c, DOT) if self.inside else (DOT, DOT / c)
        slots = {"f": c * call(H, mine), "conjugate": c * call(H_STAR, its)}
        return Reason("The multiple {f} has the conjugate {conjugate}:", slots, (self.f,))

    def orientation(self, position: int = 0) -> int:
        return self.f.orientation(position)

    def _arguments(self, x: tuple[Formula, ...]) -> list[Formula]:
        return [z / self.factor.formula if self.inside else z for z in x]

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        if self.inside:
            return super().balanced(sizes)
        f, sizes = self.f.balanced(sizes)
        return Scaled(f, self.factor), sizes

    def size(self, unit: Array) -> float:
        return float(self.factor.value * self.f.size(unit / self.factor.value if self.inside else unit))

    @property
    def is_even(self) -> bool:
        return self.f.is_even


def pickle_by_name(module: str) -> None:
    """Make each function that the module has defined come back from pickle and deepcopy as the same object."""
    for name, value in vars(import_module(module)).items():
        if isinstance(value, Function):
            value.made_by(_named, module, name)


def _named(module: str, name: str) -> Function:
    return getattr(import_module(module), name)
