"""A problem in a density, at any points and on any quadrature rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from divmin.duality import Pairing, Term, frozen
from divmin.expressions import Affine, Array, Data, Point, Variable, literal, rebuild
from divmin.language.density import AtNodes, Density, Integral, Masses
from divmin.language.lowering import Declaration
from divmin.quadrature import Mesh, Rule
from divmin.quadrature.rules import Stencil, gauss

LARGEST_FEATURE = 1e140  # Its square, times a weight, does not overflow.
SCALES = 2.0 ** np.array([*range(0, 40), *range(40, 200, 4)])  # The widths that are tried for a first window.


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """c(t) with ∫ p(t)c(t) dt = Ap + c for every density p, from affine expressions in its moments."""

    affines: tuple[Affine, ...]

    def __call__(self, rule: Rule) -> Array:
        with np.errstate(all="ignore"):
            table = np.empty((rule.size, self.offset.size), order="F")
            table[:] = self.offset
            for psi, rows, A in self._features:
                table[:, rows] += A * psi.on(rule) if np.ndim(A) == 0 else (A @ psi.on(rule).T).T
            return table

    @cached_property
    def offset(self) -> Array:
        return np.concatenate([affine.offset({}) for affine in self.affines])

    @cached_property
    def _features(self) -> list[tuple[AtNodes, slice, Any]]:
        found, start = [], 0
        for affine in self.affines:
            for summand in affine.linear.summands:
                first: Any = summand.maps[0]
                moments, A = Variable("moments", first.shape[0]), summand.factor
                if summand.maps[1:]:
                    A = A * sparse.csr_array(Affine.of(moments).through(*summand.maps[1:]).matrix(moments))
                found.append((first.entries, slice(start, start + affine.size), A))
            start += affine.size
        return found


@dataclass(frozen=True, eq=False)
class Continuum:
    """min ∫ f(t, p) + ∫ p ℓ + Σ gⱼ(∫ p cⱼ) over densities p. The rows of all the gⱼ are taken together."""

    declaration: Declaration

    @property
    def density(self) -> Density:
        (p,) = self.declaration.unknowns
        assert isinstance(p, Density)
        return p

    @property
    def integral(self) -> Integral:
        assert self.declaration.integral
        return self.declaration.integral

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(term for term in frozen(self.declaration.form).terms if term.reports_multiplier)

    @cached_property
    def columns(self) -> FeatureColumns:
        """Each cⱼ, and last the linear cost ℓ."""
        cost = Affine(1)
        for pairing in frozen(self.declaration.form).pairings:
            cost += pairing.affine.times(float(pairing.constant({})[0]))
        return FeatureColumns((*(term.args[0] for term in self.terms), cost))

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    def parts(self, rows: Array) -> Iterator[tuple[Term, Array]]:
        ends = np.cumsum([term.size for term in self.terms], dtype=int)
        return ((term, rows[end - term.size : end]) for term, end in zip(self.terms, ends, strict=True))

    def multipliers(self, point: Point) -> Array:
        return np.concatenate([np.zeros(0), *(term.multiplier(point) for term in self.terms)])

    def dual_point(self, y: Array) -> Point:
        return {name: value for term, part in self.parts(y) for name, value in term.point_with(part).items()}

    def excess(self, z: Array) -> Array:
        """How far the residuals are from their sets."""
        inside = (term.function.domain.to_feasible(part) for term, part in self.parts(z))
        return z - np.concatenate([np.zeros(0), *inside])

    def on(self, rule: Rule, constant: float = 0, shift: Array | None = None) -> Declaration:
        """The finite problem in the masses, with a constant added and, if given, each residual less a shift."""
        declaration, masses = self.declaration, Masses(self.density.variable.label, rule)

        def resampled(node: Any) -> Any:
            if isinstance(node, AtNodes):
                return replace(node, source=node.on(rule))
            return masses.variable if node is self.density.variable else None

        kept = tuple(term for term in declaration.form.terms if term.reports_multiplier)
        residuals = tuple(reported.residual for reported in declaration.reported_terms)
        kept, pairings, residuals = rebuild((kept, declaration.form.pairings, residuals), resampled)
        if shift is not None:
            moves = (Affine.of(Data("c", part)) for _, part in self.parts(shift))
            kept = tuple(replace(t, args=(t.args[0] - move,)) for t, move in zip(kept, moves, strict=True))
        if constant:
            pairings += (Pairing(Affine.of(Data("C", np.array(constant))), Affine.of(literal(1))),)
        own = Term.of(self.integral.on(rule), Affine.of(masses.variable), "s", sign=1)
        reported_terms = (
            replace(s, residual=r) for s, r in zip(declaration.reported_terms, residuals, strict=True)
        )
        return replace(
            declaration,
            form=replace(declaration.form, terms=(own, *masses.terms, *kept), pairings=pairings),
            unknowns=(masses,),
            reported_terms=tuple(reported_terms),
            priors={masses.variable: self.integral.reference(rule)},
            notes=(self._legend(rule, constant), *declaration.notes),
            integral=None,
        )

    def usable(self, rule: Rule) -> Array:
        """The nodes at which the features can be squared and the divergence lets mass move."""
        with np.errstate(all="ignore"):
            rate = self.integral.on(rule).conjugate.second_derivative(np.zeros(rule.size))
            has_prior = self.integral.reference(rule) > 0 if self.integral.is_ratio else rule.weights > 0
            return (abs(self.columns(rule)) < LARGEST_FEATURE).all(axis=1) & has_prior & ~np.isnan(rate)

    def rough_rule(self, stencil: Stencil) -> Rule:
        """A rule on the spanning mesh, for a problem that has no solution to fit a rule to."""
        rule = self.spanning_mesh.sampled(stencil).rule
        return rule.take(np.isfinite(self.columns(rule)).all(axis=1))

    @cached_property
    def spanning_mesh(self) -> Mesh:
        """The narrowest mesh on which each feature alone can reach its target."""
        box = self.density.box
        tried = SCALES if np.isinf(box).any() else ()
        scale = next((scale for scale in tried if self._spans(Mesh.over(box, scale / 2))), 2.0)
        scales = np.full(len(box), scale)
        if len(box) > 1:  # One axis may need less than the others.
            for k, halving in enumerate(1 + np.eye(len(box))):
                while scales[k] > 2 and self._spans(Mesh.over(box, scales / halving / 2)):
                    scales[k] /= 2
        return Mesh.over(box, scales)

    def _spans(self, mesh: Mesh) -> bool:
        """Whether each row rises as far as its set asks, and falls as far if it still falls at the edge."""
        near = self.columns(mesh.sampled(gauss(3)).rule)[:, :-1]
        wide = self.columns(mesh.widened(2).sampled(gauss(3)).rule)[:, :-1]
        with np.errstate(all="ignore"):
            now, later = (abs(self.excess(np.clip(0, c.min(axis=0), c.max(axis=0)))) for c in (near, wide))
        return not np.any(later < now)

    def _legend(self, rule: Rule, constant: float) -> str:
        p = self.density.variable.label
        prior = ", and qᵢ for wᵢq(tᵢ)" if self.integral.is_ratio else ""
        rest = f" C is the cost where {p} is negligible." if constant else ""
        return (
            f"{p} is a density on {self.density.domain}. Each sum is an integral, taken at {rule.size:,} Gauss "
            f"nodes tᵢ with weights wᵢ: {p}ᵢ stands for the mass wᵢ{p}(tᵢ){prior}.{rest}"
        )
