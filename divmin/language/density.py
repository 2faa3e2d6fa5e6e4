"""A density on an interval or a box. On a quadrature rule, its variable holds the masses wᵢ p(tᵢ)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from divmin.duality import Term
from divmin.errors import ModelError
from divmin.expressions import ONE, Affine, Array, Data, Features, Point, RowSums, Variable, dense, literal
from divmin.functions import NONNEGATIVE, ORIGIN, Separable
from divmin.language import inputs
from divmin.language.features import FeatureMap
from divmin.language.moments import Moment
from divmin.language.parts import Operand, Part
from divmin.language.sources import NamedColumns, Source, UserFunction
from divmin.language.support import Support
from divmin.quadrature import Mesh, Rule
from divmin.quadrature.rules import gauss
from divmin.tables.aliases import Label
from divmin.tables.snapshots import Snapshot

# An interval narrower than this share of its ends has too few floats in it for a rule's nodes.
NARROWEST = 1e-8
# A finite end beyond this would overflow in low powers of t.
FURTHEST = 1e60

# A vectorised function of t, or a dict of them by name.
DensityFeatures: TypeAlias = Callable[[Array], object] | Mapping[Any, Callable[[Array], object]]


@dataclass(frozen=True, eq=False)
class AtNodes(Data):
    """The values of a function at the nodes of one rule, which can be taken again at those of another."""

    on: Callable[[Rule], Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Integral(Part):
    """A divergence ∫ f(t, p(t)) dt.

    Attributes:
        summed: the function Σ wᵢ f(tᵢ, mᵢ/wᵢ) of the masses on any rule, before the ``factor``.
        reference: the prior's masses on any rule.
        prior_at: its density at any points, with a row for each.
        mesh: panels that resolve the prior, if one was given and it is integrable.
        is_ratio: set if f is a function of p/q, and so cannot use a place where q is 0.
    """

    summed: Callable[[Rule], Separable]
    reference: Callable[[Rule], Array]
    prior_at: Callable[[Array], Array]
    mesh: Mesh | None = field(default=None, repr=False)
    is_ratio: bool = False
    factor: float = 1.0

    @property
    def is_steep(self) -> bool:
        """Whether the density stays positive whatever the multipliers are."""
        assert isinstance(self.function, Separable)
        return bool(np.any(self.function.domain.lower_edge))

    def on(self, rule: Rule) -> Separable:
        return self.summed(rule).times(literal(self.factor))

    def times(self, factor: float) -> Integral:
        return replace(self, function=self.function.times(literal(factor)), factor=self.factor * factor)


class Masses:
    """The masses at the nodes of one rule: a distribution that stands for a density."""

    def __init__(self, name: str, rule: Rule) -> None:
        self.rule, self.variable = rule, Variable(name, rule.size)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        masses = Affine.of(self.variable)
        total = masses.through(RowSums(1, self.rule.size)) - Affine.of(ONE, 1)
        return Term.of(NONNEGATIVE, masses, "ν"), Term.of(ORIGIN, total, "Λ", sign=1)

    def read(self, point: Point) -> Array:
        return point[self.variable].copy()

    def describe(self, entries: Array) -> list[Label]:
        points = self.rule.points[entries]
        return points[:, 0].tolist() if points.shape[1] == 1 else list(map(tuple, points.tolist()))


class Density(Masses, Operand):
    """A function p ≥ 0 with ∫ p(t) dt = 1. ``result[p]`` is a callable pdf.

    The domain is an interval ``(lo, hi)``, whose ends may be infinite, or a list of up to three of them.
    Functions of t get a vector of points on an interval, and an array with a row for each point on a box.
    """

    def __init__(self, domain: ArrayLike, *, name: str = "p") -> None:
        if not isinstance(name, str) or not name.strip():
            raise ModelError(f"The name {name!r} is not text. Give a short name such as 'p'.")
        ends = inputs.numbers(domain, "The domain")
        if ends.shape not in ((2,), (1, 2), (2, 2), (3, 2)):
            raise ModelError(
                f"The domain has shape {ends.shape}. Give an interval (lo, hi), or a list of up to 3 of them."
            )
        self.box, self.is_interval = ends.reshape(-1, 2), ends.ndim == 1
        for lo, hi in self.box:
            if not lo < hi:
                raise ModelError(f"The interval ({lo:g}, {hi:g}) is empty. Give lo < hi; ±inf is allowed.")
            if hi - lo < NARROWEST * abs(lo) or any(FURTHEST < abs(end) < np.inf for end in (lo, hi)):
                raise ModelError(
                    f"Floats cannot resolve the interval ({lo:.17g}, {hi:.17g}). Shift or scale t."
                )
        super().__init__(name, Mesh.over(self.box).sampled(gauss(7)).rule)

    def __repr__(self) -> str:
        return f"<Density {self.variable.label} on {self.domain}>"

    @property
    def domain(self) -> str:
        return " × ".join(f"({lo:g}, {hi:g})" for lo, hi in self.box).replace("inf", "∞").replace("(-", "(−")

    def expect(self, features: DensityFeatures) -> Moment:
        """∫ p(t)ψ(t) dt, for ψ as a vectorised callable or a dict of them."""
        if not all(map(callable, features.values() if isinstance(features, Mapping) else [features])):
            raise ModelError(
                f"The features of a Density are functions of t, not a {type(features).__name__}. "
                "Give a vectorised callable such as lambda t: [t, t**2], or a dict of callables."
            )
        source = _source(features)
        nodes = Support(self.rule.size, self.argument(self.rule.points))
        values = source(nodes)
        sampler = _FeaturesOnRules(FeatureMap(source, values), self)
        wide = Mesh.over(self.box).widened(3).sampled(gauss(2)).rule
        self.require(
            np.isfinite(self.rule.sample(sampler.at)).all(axis=1), self.rule, "A feature is not finite"
        )
        self.require(~np.isnan(wide.sample(sampler.at)).any(axis=1), wide, "A feature is not a number")
        fitted, matrix = FeatureMap.fitted(source, nodes, values)
        fitted.require_pointwise()
        psi = AtNodes("ψ", dense(matrix), _FeaturesOnRules(fitted, self))
        moment = Affine.of(self.variable).through(Features(psi, transposed=True))
        return Moment(moment, fitted.labels, fitted.scalar, (self,))

    def argument(self, points: Array) -> Array:
        """Points as the user's functions take them."""
        return points[:, 0].copy() if self.is_interval else points.copy()

    def require(self, ok: Array | np.bool, rule: Rule, fault: str) -> None:
        """Refuses the first node of the rule that is not ``ok``."""
        if not ok.all():
            place = ", ".join(f"{t:.6g}" for t in rule.points[ok.argmin()])
            raise ModelError(f"{fault} at t = {place}. Mend it, or narrow the domain {self.domain}.")

    def _is_no_vector(self, _: object) -> NoReturn:
        raise ModelError("A Density enters a problem through p.expect(function) and a divergence alone.")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = __rmatmul__ = _is_no_vector
    __le__ = __ge__ = __lt__ = __gt__ = _is_no_vector


def evaluate_on_points(function: Callable[[Array], ArrayLike], t: Array) -> ArrayLike:
    """A user's function at all the points, with advice if it is not vectorised."""
    try:
        return function(t)
    except (TypeError, ValueError, IndexError) as failure:
        raise ModelError(
            f"A function of t failed on an array of shape {t.shape} ({failure}). It must take all the points "
            "at once: use NumPy's functions, and np.where in place of if. "
            "On a box, coordinate k is t[:, k]."
        ) from failure


@dataclass(frozen=True, eq=False)
class _Vectorised:
    """A user's function of t, whose failures are explained."""

    function: Snapshot

    def __call__(self, t: Array) -> ArrayLike:
        return evaluate_on_points(self.function, t)


def _source(features: DensityFeatures) -> Source:
    if isinstance(features, Mapping):
        return NamedColumns({name: _source(each) for name, each in features.items()})
    return UserFunction(_Vectorised(Snapshot(features)))


class _FeaturesOnRules:
    """The features of a density on any rule."""

    def __init__(self, psi: FeatureMap, density: Density) -> None:
        self.psi, self.density = psi, density

    def __call__(self, rule: Rule) -> Array:
        self.psi.require_pointwise()
        return rule.sample(self.at)

    def at(self, points: Array) -> Array:
        """A row of features for each point. Some may not be finite, since a rule's tails reach very far."""
        nodes = Support(len(points), self.density.argument(points))
        values = dense(self.psi.encoded(self.psi.source(nodes), nodes))
        if len(values) != nodes.size:
            raise ModelError(
                f"For {nodes.size:,} points the features have shape {values.shape}. Give a value, or a row of "
                "values, for each point; on a box, coordinate k is t[:, k]."
            )
        return values
