"""Linear models of the constraints that are nearly tight at a point. Nothing rests on their accuracy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from divmin.proof.checker import priced
from divmin.proof.intervals import Array, Interval
from divmin.proof.norms import Ellipsoid, PowerOfNorm, WeightedLp
from divmin.proof.points import no_indices
from divmin.proof.separable import SeparableSum
from divmin.proof.statement import StatedTerm

# An entry within this share of its own terms of a kink or a bound is taken to be there.
NEAR = 1e-9
# A slope that changes by this share of the largest within that distance has a kink there.
JUMP = 1e-3
# An entry within this share of the largest ties with it, as a solver leaves those on a face of an ℓ∞ ball.
TIE = 1e-6


class Cuts(NamedTuple):
    """gradients @ Δv + excess ≤ 0. The model is right only while the ``kinks``, entries of v, do not move."""

    gradients: sparse.csr_array
    excess: Array
    kinks: Array

    @staticmethod
    def stacked(cuts: list[Cuts], size: int) -> Cuts:
        cuts = [Cuts(sparse.csr_array((0, size)), np.zeros(0), no_indices()), *cuts]
        gradients, excess, kinks = zip(*cuts, strict=True)
        return Cuts(sparse.vstack(gradients, format="csr"), np.concatenate(excess), np.concatenate(kinks))


def primal_cuts(term: StatedTerm, v: Interval, sizes: Array) -> Cuts:
    """Of f(z) ≤ t."""
    f, z, noise = term.function, v[term.entries], NEAR * sizes[term.entries]
    excess = f.totals(z, term.runs).hi - v[term.levels].lo
    if isinstance(f, SeparableSum):
        around = f.slope(Interval(z.lo - noise, z.hi + noise))
        slopes = np.nan_to_num(f.slope(z).middle, posinf=0, neginf=0)
        is_kink = (around.hi - around.lo > JUMP * abs(slopes).max()) & (not f.h.is_steep)
        return _cuts(term, np.where(is_kink, 0, slopes), is_kink, -1.0, excess, sizes, is_each_alone=False)
    slopes, is_kink, is_each_alone = _gradient(f.norm, z.middle.reshape(term.runs, -1), noise, is_dual=False)
    length = f.norm.lengths(z.reshape(term.runs, -1)).hi
    slopes = slopes * (f.weight.hi * f.k * length ** (f.k - 1))[:, None]
    return _cuts(term, slopes, is_kink, -1.0, excess, sizes, is_each_alone)


def dual_cuts(term: StatedTerm, u: Interval, sizes: Array) -> Cuts | None:
    """Of ‖s‖* ≤ w, or ‖s‖* ≤ λw for a constraint."""
    f = priced(term, u)
    if not isinstance(f, PowerOfNorm) or f.k != 1:
        return None
    s, noise = u[term.entries], NEAR * sizes[term.entries]
    excess = f.dual_lengths(s, term.runs).hi - f.weight.lo
    slopes, is_kink, is_each_alone = _gradient(f.norm, s.middle.reshape(term.runs, -1), noise, is_dual=True)
    return _cuts(term, slopes, is_kink, term.function.weight.lo, excess, sizes, is_each_alone)


def _gradient(norm: WeightedLp | Ellipsoid, z: Array, noise: Array, is_dual: bool) -> tuple[Array, Array, bool]:
    """A subgradient for each row, the entries at a kink, and whether each entry is a constraint of its own."""
    is_zero = abs(z) <= noise.reshape(z.shape)
    is_apex = np.broadcast_to(is_zero.all(axis=1, keepdims=True), z.shape)
    if isinstance(norm, Ellipsoid):
        image = np.linalg.solve(norm.W, z[0]) if norm.is_inverted != is_dual else norm.W @ z[0]
        return np.where(is_apex, 0, image / np.sqrt(image @ z[0])), is_apex, False
    w, p = norm.weights, norm.p
    if is_dual:
        w, p = 1 / w, np.inf if p == 1 else 1 / (1 - 1 / p)
    shares = abs(w * z) / abs(w * z).max(axis=1, keepdims=True)
    if p == np.inf:
        return np.where(is_apex | (shares < 1 - TIE), 0, w * np.sign(z)), is_apex, True
    is_kink = is_zero if p == 1 else is_apex
    slopes = w * np.sign(z) * (shares / np.linalg.norm(shares, p, axis=1, keepdims=True)) ** (p - 1)
    return np.where(is_kink, 0, slopes), is_kink, False


def _cuts(
    term: StatedTerm, slopes: Array, is_kink: Array, level_slope: Array | float, excess: Array, sizes: Array,
    is_each_alone: bool,
) -> Cuts:  # fmt: skip
    slopes, is_kink = slopes.reshape(term.runs, -1), is_kink.reshape(term.runs, -1)
    entries = term.entries.reshape(term.runs, -1)
    scale = np.sum((abs(slopes) + is_kink) * sizes[entries], axis=1)
    is_tight = ~(excess < -NEAR * scale)
    run, position = np.nonzero((slopes != 0) & is_tight[:, None])
    if is_each_alone:
        owners = np.concatenate([run, np.flatnonzero(is_tight & ~slopes.any(axis=1))])
        rows = np.arange(run.size)
    else:
        owners = np.flatnonzero(is_tight)
        rows = np.searchsorted(owners, run)
    shape = owners.size, sizes.size
    gradients = sparse.csr_array((slopes[run, position], (rows, entries[run, position])), shape=shape)
    if term.is_constraint:
        values = np.broadcast_to(level_slope, term.runs)[owners]
        gradients += sparse.csr_array((values, (np.arange(owners.size), term.levels[owners])), shape=shape)
    return Cuts(gradients, excess[owners], entries[is_kink & is_tight[:, None]])


def slope_cuts(term: StatedTerm, u: Interval, sizes: Array, least: Array, most: Array) -> Cuts:
    """Of λ·least ≤ s ≤ λ·most, for the multipliers s of a bounded sum and its price λ = −u at the level."""
    levels, found = np.repeat(term.levels, term.entries.size // term.runs), []
    for sign, slopes in (1.0, most), (-1.0, least):
        excess = sign * (u[term.entries].middle + slopes * u[levels].middle)
        noise = NEAR * (sizes[term.entries] + abs(slopes) * sizes[levels])
        k = np.flatnonzero(np.isfinite(slopes) & (excess >= -noise))
        places = np.tile(np.arange(k.size), 2), np.concatenate([term.entries[k], levels[k]])
        values = sign * np.concatenate([np.ones(k.size), slopes[k]])
        found.append(
            Cuts(sparse.csr_array((values, places), shape=(k.size, sizes.size)), excess[k], no_indices())
        )
    return Cuts.stacked(found, sizes.size)
