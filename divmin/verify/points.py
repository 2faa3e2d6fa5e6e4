"""Feasibility to rounding, for both sides.

A row holds if |Ax − b|ᵢ ≤ c·u·(|A||x| + |b|)ᵢ. By the theorem of Oettli and Prager, the point is then
exactly feasible for data that differ from the declared ones by that share, entry by entry.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from divmin.duality.form import Form, Term
from divmin.expressions import Affine, Array, Point, Variable, row_blocks
from divmin.functions import Box, ConvexSet, Function, Separable
from divmin.functions.strips import Strips
from divmin.verify.tolerances import WORST_CANCELLATION, row_allowance


@dataclass(frozen=True, eq=False)
class Argument:
    """Ax + c for one term, and the point ``inside`` the term's domain that stands for it."""

    term: Term
    point: Point

    @cached_property
    def exact(self) -> Array:
        return self.term.argument(self.point)

    @cached_property
    def inside(self) -> Array:
        domain, z = self.term.function.domain, self.exact
        inside = domain.to_feasible(z)
        if inside is z or np.array_equal(inside, z):
            return z
        if isinstance(domain, Box) or self.allows(abs(inside - z)):
            return inside
        # A retraction may load the whole excess on an entry with little rounding. Let each take its share.
        return domain.to_feasible(domain.eased(z, inside, np.minimum(self.allowance / 2, abs(z))))

    @property
    def excess(self) -> Array | None:
        """|Ax + c − inside|, or None if the argument is in the domain as it stands."""
        return None if self.inside is self.exact else abs(self.exact - self.inside)

    @property
    def interior_radius(self) -> Array:
        """That of ``inside`` in the domain. It is kept for a curved set, where it is dear to work out."""
        return (
            self.term.function.domain.interior_radius(self.inside) if self.is_separable else self._curved_radius
        )

    @cached_property
    def _curved_radius(self) -> Array:
        return self.term.function.domain.interior_radius(self.inside)

    @cached_property
    def is_variable(self) -> bool:
        """Whether the argument is a variable itself, so that evaluating it rounds nothing."""
        return any(self.term.acts_on(x) for x in self.term.args[0].variables)

    @property
    def magnitude(self) -> Array:
        """|A||x| + |c|."""
        return abs(self.exact) if self.is_variable else self._magnitude

    def priced(self, y: Array) -> float:
        """|y|ᵀ(|A||x| + |c|)."""
        return float(abs(y * self.exact).sum() if self.is_variable else abs(y) @ self.magnitude)

    @property
    def allowance(self) -> Array:
        return self._share * self.magnitude

    def allows(self, misses: Array) -> bool:
        """Whether each is within the allowance. As |c| ≤ |A||x| + |c|, that may show without a pass over A."""
        if not all(map(is_light, self.term.args)) and np.all(misses <= self._share * abs(_offset(self.term))):
            return True
        return bool(np.all(misses <= self.allowance))

    @cached_property
    def is_separable(self) -> bool:
        return isinstance(self.term.function.domain, Box)

    @cached_property
    def _share(self) -> float:
        unknowns = sum(x.size for arg in self.term.args for x in arg.variables)
        return row_allowance(1 if self.is_variable and self.is_separable else unknowns)

    @cached_property
    def _magnitude(self) -> Array:
        return np.concatenate([arg.magnitude(self.point) for arg in self.term.args])


@dataclass(frozen=True, eq=False)
class PrimalPoint:
    """A point x with its arguments Aᵢx + cᵢ."""

    form: Form
    point: Point

    @cached_property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(Argument(term, self.point) for term in self.form.terms)

    @cached_property
    def values(self) -> list[float]:
        """Each fᵢ, and then each linear term."""
        values = [value_inside(each.term.function, each.inside) for each in self.arguments]
        return values + [pairing(self.point) for pairing in self.form.pairings]

    @property
    def cost(self) -> float:
        return float(np.sum(self.values))

    @cached_property
    def backward_error(self) -> float:
        """The largest miss of a row, relative to its own terms."""
        misses = (_ratio(each.excess, each.magnitude) for each in self.arguments if each.excess is not None)
        return max(misses, default=0.0)

    @cached_property
    def is_feasible(self) -> bool:
        """Whether every row holds to rounding and the cost is finite."""
        if not all(x in self.point and np.isfinite(self.point[x]).all() for x in self.form.variables):
            return False
        if not all(np.isfinite(each.exact).all() and self._holds(each) for each in self.arguments):
            return False
        return bool(np.isfinite(self.cost))

    def _holds(self, argument: Argument) -> bool:
        excess = argument.excess
        if excess is None:
            return True
        if not argument.allows(excess):
            return False
        if excess.max() <= WORST_CANCELLATION:
            return True
        has_constant = (_offset(argument.term) != 0) | (argument.inside != 0)
        return bool(np.all(excess * has_constant <= WORST_CANCELLATION * self._largest_constant))

    @cached_property
    def _largest_constant(self) -> float:
        constants = [_offset(term) for term in self.form.terms]
        domains = (term.function.domain for term in self.form.terms)
        constants += [end for domain in domains if isinstance(domain, Box) for end in domain.ends]
        constants += [each.inside for each in self.arguments if not each.is_separable]
        return _largest(constants)


@dataclass(frozen=True, eq=False)
class DualPoint:
    """Multipliers yᵢ, each moved into the domain of fᵢ*, with the residual of Σ Aᵢᵀyᵢ + g = 0."""

    form: Form
    point: Point

    @cached_property
    def multipliers(self) -> tuple[Array, ...]:
        return tuple(_multiplier(term, self.point) for term in self.form.terms)

    @property
    def inside(self) -> Point:
        """The point that is judged: the given one, with each multiplier in its domain."""
        pairs = zip(self.form.terms, self.multipliers, strict=True)
        moved = (term.point_with(y) for term, y in pairs if y is not self.point.get(term.name))
        return self.point | {name: value for point in moved for name, value in point.items()}

    @cached_property
    def values(self) -> list[float]:
        """Each ⟨cᵢ, yᵢ⟩ and −fᵢ*(yᵢ), and the constants of the linear terms."""
        values = [float(each.constant({}) @ each.affine.offset({})) for each in self.form.pairings]
        for term, y in zip(self.form.terms, self.multipliers, strict=True):
            values.append(-value_inside(term.function.conjugate, y))
            if any(arg.offset.summands for arg in term.args):
                values.append(float(_offset(term) @ y))
        return values

    @property
    def value(self) -> float:
        """A lower bound on the cost of every feasible x."""
        return float(np.sum(self.values))

    @cached_property
    def residual(self) -> Point:
        """Σ Aᵢᵀyᵢ + g."""
        return {x: _compact(each) for x, each in adjoint_sum(self._weighted_arguments).items()}

    def magnitude(self) -> Point:
        """Σ |Aᵢ|ᵀ|yᵢ| + |g|."""
        return adjoint_sum(self._weighted_arguments, absolute=True)

    def allowance(self) -> Point:
        return {x: self._share * size for x, size in self.magnitude().items()}

    @cached_property
    def backward_error(self) -> float:
        """A bound on the largest miss of an equation, relative to its own terms."""
        if not any(map(has_nonzero, self.residual.values())):
            return 0.0
        # The light terms are often enough, and they need no pass over the features.
        plain = [(arg, y) for arg, y in self._weighted_arguments if is_light(arg)]
        error = self._relative_to(adjoint_sum(plain, absolute=True))
        return error if error <= self._share else self._relative_to(self.magnitude())

    @cached_property
    def is_feasible(self) -> bool:
        """Whether every equation holds to rounding and the value is finite."""
        names = (y for term in self.form.terms for each in term.multipliers for y in each.variables)
        if not all(y in self.point for y in names) or not self.backward_error <= self._share:
            return False
        if any(abs(miss).max() > WORST_CANCELLATION for miss in filter(has_nonzero, self.residual.values())):
            g = adjoint_sum((each.affine, each.constant({})) for each in self.form.pairings)
            cap = WORST_CANCELLATION * _largest(g.values())
            if any(np.any(abs(self.residual[x]) * (g[x] != 0) > cap) for x in g):
                return False
        return bool(np.isfinite(self.value))

    @cached_property
    def _share(self) -> float:
        """An equation has a term for each row that is not a variable itself."""
        rows = (term.size for term in self.form.terms if any(s.maps for a in term.args for s in a.summands))
        return row_allowance(sum(rows) + len(self.form.terms))

    @cached_property
    def _weighted_arguments(self) -> list[tuple[Affine, Array]]:
        """Own terms come last. A multiplier that was made to balance the rest then leaves exactly 0."""
        rows: list[tuple[Affine, Array]] = []
        own: list[tuple[Affine, Array]] = []
        coupling = set(self.form.coupling)
        for term, y in zip(self.form.terms, self.multipliers, strict=True):
            (rows if term in coupling else own).extend(split_by_argument(term, y))
        return [*rows, *((each.affine, each.constant({})) for each in self.form.pairings), *own]

    def _relative_to(self, sizes: Point) -> float:
        ratios = (_ratio(residual, sizes.get(x, 0.0)) for x, residual in self.residual.items())
        return max(ratios, default=0.0)


def adjoint_sum(pairs: Iterable[tuple[Affine, Array]], absolute: bool = False) -> Point:
    """Σ Aᵀy for each variable, or Σ |A|ᵀ|y|."""
    totals: Point = {}
    for affine, y in pairs:
        is_zero = not has_nonzero(y)
        for summand in affine.summands:
            x = summand.leaf
            if not isinstance(x, Variable):
                continue
            if x not in totals:
                totals[x] = np.zeros(x.size)
            if is_zero:
                continue
            image = abs(y) if absolute and summand.maps else y
            for A in summand.maps[:0:-1]:
                image = A.T.magnitude(image) if absolute else A.T(image)
            pieces = summand.maps[0].T.pieces(image, absolute) if summand.maps else _pieces(y, absolute)
            factor = abs(summand.factor) if absolute else summand.factor
            for run, image in pieces:
                if factor == -1:
                    totals[x][run] -= image
                else:
                    totals[x][run] += image if factor == 1 else factor * image
            del image, pieces  # They may be as long as the data, and so are the next.
    return totals


def _pieces(y: Array, absolute: bool) -> Iterator[tuple[slice, Array]]:
    """y or |y| in runs, so that no copy of the whole is made."""
    return ((run, abs(y[run]) if absolute else y[run]) for run in row_blocks(y.size, 1))


def split_by_argument(term: Term, values: Array) -> list[tuple[Affine, Array]]:
    """Each argument of the term with its part of the values."""
    if len(term.args) == 1:
        return [(term.args[0], values)]
    ends = np.cumsum([arg.size for arg in term.args])[:-1]
    return list(zip(term.args, np.split(values, ends), strict=True))


def value_inside(f: Function, z: Array) -> float:
    """f(z), for a z that was moved into the domain."""
    if isinstance(f, ConvexSet):
        return 0.0
    return Strips.of(f, z.size)(z) if isinstance(f, Separable) else float(f(z))


def is_light(affine: Affine) -> bool:
    """Whether it has so few stored entries that a product with it is no pass over features."""
    return affine.stored <= 2 * sum(x.size for x in affine.variables)


def has_nonzero(y: Array) -> bool:
    """As ``y.any()``, but without reading a long vector whose first entry tells, or is all that is stored."""
    return bool(y.size and (y[0] or y.strides[0] and y.any()))


def _multiplier(term: Term, point: Point) -> Array:
    """The term's y, moved into dom f*."""
    y = term.multiplier(point)
    return _compact(term.function.conjugate.domain.to_feasible(y if np.isfinite(y).all() else np.nan_to_num(y)))


def _compact(values: Array) -> Array:
    """The same values. If all are 0, as for an idle term, they are stored as one number."""
    return values if has_nonzero(values) else np.broadcast_to(0.0, values.shape)


def _offset(term: Term) -> Array:
    return np.concatenate([arg.offset({}) for arg in term.args])


def _largest(constants: Iterable[Array]) -> float:
    """The largest finite size among the constants, or 1."""
    return float(max([1.0, *(np.max(abs(c), where=np.isfinite(c), initial=0) for c in constants)]))


def _ratio(misses: Array, sizes: Array | float) -> float:
    """The largest |miss| over its size. 0/0 is 0, and a miss that is not a number is infinite."""
    sizes, tiny = np.broadcast_to(sizes, misses.shape), np.finfo(float).tiny
    ratios = (abs(misses[run]) / np.maximum(sizes[run], tiny) for run in row_blocks(misses.size, 1))
    worst = np.max([each.max() for each in ratios], initial=0)
    return float(np.inf if np.isnan(worst) else worst)
