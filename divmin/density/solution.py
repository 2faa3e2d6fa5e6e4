"""The density that multipliers give, p(t) = (f*)′(⟨φ, ψ(t)⟩ − Λ), and how nearly it solves the problem."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from divmin.density.discretisation import Continuum, FeatureColumns
from divmin.errors import ModelError, NoSolutionError
from divmin.expressions import ONE, Array, Point, RowSums
from divmin.functions import Normalised
from divmin.language import inputs
from divmin.language.parts import Residual
from divmin.quadrature import Grid, Mesh, Rule, integrate
from divmin.verify.tolerances import LARGE_MASS, UNIT_ROUNDOFF

EPSILON = 2 * UNIT_ROUNDOFF
MOVABLE = 1e-9  # A mass whose rate of change is below this share of the largest is at its bound.
LEAST_VARIANCE = 1e-14  # A smaller eigenvalue of the features' covariance is rounding.
MOMENT_ACCURACY = 1e-10  # For a moment that is read afterwards. It is well below any tol.


class PairErrors(NamedTuple):
    """The dual value on one rule, and the relative errors of the density and its multipliers as a pair."""

    value: float
    gap: float
    residual: float


@dataclass(frozen=True, eq=False)
class Law:
    """Multipliers y = −φ, with what they give on the rule on which they were found.

    Attributes:
        level: the normaliser Λ.
        residuals, spreads: the mean of each column, and the mean of its absolute value.
        scale: what errors in the value are relative to.
        whitening: turns residuals, in their spreads, into standard deviations, for nearly collinear features.
    """

    continuum: Continuum
    y: Array
    level: float
    residuals: Array
    spreads: Array
    scale: float
    whitening: Array

    @staticmethod
    def on(continuum: Continuum, rule: Rule, y: Array) -> Law:
        """With Λ such that the masses on the rule sum to 1."""
        f, columns = continuum.integral.on(rule), continuum.columns(rule)
        with np.errstate(all="ignore"):
            scores = -columns @ np.append(y, 1)
            value, masses, rates = Normalised(f, RowSums(1, rule.size), ONE).conjugate.link(scores)
            levels = scores - f.gradient(masses)
            level = levels[np.argmax(np.where(np.isfinite(levels), rates, 0))]
            free = f.conjugate.link(scores - level)
            # One Newton step on Σ p = 1 takes the level to full precision.
            level += (free.point.sum() - 1) / free.weights.sum()
            # The scale is the checker's: the value, or near 0 the size of the terms that cancel in it.
            unit = np.sum(masses**2 / rates, where=rates > MOVABLE * rates.max())
            spreads = abs(masses) @ abs(columns)
            scale = max(abs(value + _penalty(continuum, y)), min(1.0, unit), LARGE_MASS * unit)
            means, spreads = masses @ columns, np.where(spreads > 0, spreads, 1)
            table = np.nan_to_num(np.sqrt(abs(masses))[:, None] * ((columns - means) / spreads)[:, :-1])
            values, vectors = np.linalg.eigh(np.nan_to_num(table.T @ table))
            whitening = (vectors / np.sqrt(np.maximum(values, LEAST_VARIANCE))).T
        return Law(continuum, y, float(level), means, spreads, float(scale), whitening)

    @property
    def noise(self) -> float:
        """The rounding error of a score, relative to the value."""
        sizes = abs(self.continuum.columns.offset) + self.spreads
        return float(EPSILON * (abs(np.append(self.y, 1)) @ sizes) / self.scale)

    def scores(self, rule: Rule) -> Array:
        """⟨φ, ψ(t)⟩ − Λ, which is not finite where a feature is not."""
        return self._scores(self.continuum.columns(rule))

    def terms(self, rule: Rule) -> Array:
        """The terms of ∫ p, of ∫ p c in its spread, and of ∫ f* in the scale; 0 where a score is not finite."""
        columns = self.continuum.columns(rule)
        scores, conjugate = self._scores(columns), self.continuum.integral.on(rule).conjugate
        table = np.empty((rule.size, self.spreads.size + 2), order="F")
        with np.errstate(all="ignore"):
            table[:, 0], table[:, -1] = conjugate.gradient(scores), conjugate.entries(scores) / self.scale
            np.multiply(columns, table[:, :1], out=table[:, 1:-1])
            table[:, 1:-1] /= self.spreads
        has_underflowed = np.isnan(table[:, -1]) & ~(table[:, 0] > np.finfo(float).tiny)
        table[~np.isfinite(scores) | has_underflowed] = 0
        return table

    def errors_on(self, grid: Grid) -> PairErrors:
        """Both sides on a rule. Since p = (f*)′(s), the gap is Λ(1 − ∫ p) + Σ g(z) + g*(y) − ⟨y, z⟩."""
        continuum, y = self.continuum, self.y
        with np.errstate(all="ignore"):
            total = np.sum([self.terms(chunk.rule).sum(axis=0) for chunk in grid.chunks()], axis=0)
            mass, z, conjugate = total[0], (total[1:-1] * self.spreads)[:-1], total[-1] * self.scale
            excess, penalty = continuum.excess(z), _penalty(continuum, y)
            costs = sum(term.function(part) for term, part in continuum.parts(z - excess))
            gap = abs(self.level * (1 - mass) + costs + penalty - y @ z) / self.scale + self.noise
            rounding = 4 * EPSILON * abs(continuum.columns.offset) + self.noise * self.spreads
            beyond = np.maximum(abs(excess) - rounding[:-1], 0)
            whitened = np.linalg.norm(self.whitening @ (excess / self.spreads[:-1])) - 4 * self.noise
            weighted_residual = min(abs(y) @ beyond / self.scale, whitened)
            misses = [abs(mass - 1), weighted_residual, *(beyond / self.spreads[:-1])]
        errors = np.nan_to_num([gap, np.max(misses)], nan=np.inf, posinf=np.inf)
        return PairErrors(float(-self.level - conjugate - penalty), *errors.tolist())

    def without_noise(self, threshold: float) -> Law:
        """Multipliers that move the scores by less than this are set to 0, lest they decide the far tail."""
        small = abs(self.y) * self.spreads[:-1] < threshold * self.scale
        level = self.level + (small * self.y) @ self.residuals[:-1]
        return replace(self, y=np.where(small, 0.0, self.y), level=level)

    def expectation(self, mesh: Mesh, moment: Residual) -> Any:
        """∫ p ψ for any moment of the density, on a mesh that is fitted to it."""
        if any(unknown is not self.continuum.density for unknown in moment.unknowns):
            raise ModelError(f"{moment!r} is not a moment of this problem's density.")
        columns = FeatureColumns((moment.affine,))

        def terms(rule: Rule, sizes: Array | float = 1.0) -> Array:
            masses = self.terms(rule)[:, :1]
            with np.errstate(all="ignore"):
                return np.hstack([masses, np.where(masses > 0, masses * columns(rule) / sizes, 0)])

        sizes = abs(terms(mesh.grid.rule)[:, 1:]).sum(axis=0)
        sizes = np.where(sizes > 0, sizes, 1)
        estimate = integrate(mesh, lambda rule: terms(rule, sizes), max(MOMENT_ACCURACY, 4 * self.noise))
        if not estimate.has_converged or estimate.is_endless or not np.isfinite(estimate.total).all():
            raise NoSolutionError("The integral of this moment does not settle. It may not exist.")
        return moment.labelled(estimate.total[1:] * sizes)

    def _scores(self, columns: Array) -> Array:
        with np.errstate(all="ignore"):
            return -columns @ np.append(self.y, 1) - self.level


@dataclass(frozen=True, eq=False, repr=False)
class Pdf:
    """p(t), which is 0 outside the domain. On a box, the last axis of t holds the coordinates."""

    _law: Law

    def __call__(self, t: Any) -> Any:
        p, t = self._law.continuum.density, inputs.numbers(t, "t")
        if not p.is_interval and t.shape[-1:] != (len(p.box),):
            raise ModelError(f"t has shape {t.shape}. Give {len(p.box)} coordinates in its last axis.")
        points, (lo, hi) = t.reshape(-1, len(p.box)), p.box.T
        values = np.where(np.isnan(points).any(axis=1), np.nan, 0.0)
        inside = ((lo <= points) & (points <= hi) & np.isfinite(points)).all(axis=1)
        if inside.any():
            nudged = np.clip(points[inside], np.nextafter(lo, hi), np.nextafter(hi, lo))
            values[inside] = self._law.terms(Rule.at(nudged))[:, 0]
        values = values.reshape(t.shape if p.is_interval else t.shape[:-1])
        return values if values.shape else float(values)

    def read(self, point: Point) -> Pdf:
        """Itself, as the reader of a result: the pdf depends on the multipliers alone."""
        return self

    def __repr__(self) -> str:
        return f"<pdf on {self._law.continuum.density.domain}>"


def _penalty(continuum: Continuum, y: Array) -> float:
    return float(sum(term.function.conjugate(part) for term, part in continuum.parts(y)))
