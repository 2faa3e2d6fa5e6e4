"""Fitting a mesh to an integrand: panels are cut where two rules disagree, and the window follows the mass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from divmin.expressions import Array
from divmin.quadrature.mesh import Axis, Mesh
from divmin.quadrature.rules import Grid, Rule

Integrand = Callable[[Rule], Array]
"""The terms wᵢg(tᵢ), a column for each integral. The first is a mass, and all errors are relative to it."""

MOST_ROUNDS = 80  # Enough to halve a panel down to the spacing of floats.
SMALLEST, LARGEST = 1e-300, 1e300  # Masses and errors are kept in this range, so that their ratios are numbers.
POLE = 1e6  # A panel holds a pole if its deep nodes give it this many times the whole mass.
WORST_FIRST = 1e-5  # A panel whose error is below this share of the worst waits for a later round.
TAKEN_IN, LEFT_OUT = (
    1e-2,
    1e-4,
)  # Shares of the accuracy. The gap between them keeps the window from flickering.
ROUGH = 0.1  # At a larger error nothing is known of where the mass is, and the window keeps every panel.


class Estimate(NamedTuple):
    """Integrals on a mesh, their errors, and a better mesh.

    Attributes:
        total: the integrals over the window.
        error: the worst disagreement of two rules on a panel.
        outside: the share of the integrals that lies beyond the window.
        is_endless: set if the window is at the far end of an infinite axis, and the integrand is still there.
        has_converged: set if no panel was cut or added.
    """

    mesh: Mesh
    total: Array
    error: float
    outside: float
    is_endless: bool
    has_converged: bool


def integrate(mesh: Mesh, integrand: Integrand, accuracy: float) -> Estimate:
    """Refines the mesh until it stays as it is, for an integrand that is expected to be integrable."""
    for _ in range(MOST_ROUNDS):
        estimate = refine(mesh, integrand, accuracy, thorough=True, leap=True)
        if estimate.has_converged or estimate.is_endless or not estimate.mesh.is_affordable:
            break
        mesh = estimate.mesh
    return estimate if estimate.has_converged else estimate._replace(mesh=mesh)


def refine(
    mesh: Mesh, integrand: Integrand, accuracy: float, thorough: bool, leap: bool = False, grow: bool = True
) -> Estimate:
    """One round of refinement: along each axis in turn, a Gauss rule is compared with a Lobatto rule.

    Args:
        thorough: use far more nodes, and look for poles.
        leap: take a heavy tail into the window at once. Otherwise that goes a panel at a time.
        grow: unset, a heavy tail is not taken in at all.
    """
    grid, stencil = mesh.grid, mesh.fine_stencil(thorough and len(mesh.axes) == 1)
    axes, errors, outsides = [], [], []
    has_converged, is_endless = True, False
    with np.errstate(all="ignore"):
        for k, (axis, probed) in enumerate(zip(mesh.axes, _probed(mesh, integrand, thorough), strict=True)):
            inside = np.isin(np.arange(axis.count), axis.window)
            lines = (*grid.lines[:k], axis.line(stencil, axis.widened().window), *grid.lines[k + 1 :])
            fine = Grid(lines).by_panel(integrand, k, axis.count)
            coarse = grid.by_panel(integrand, k, axis.count)

            total = fine[inside].sum(axis=0)
            sizes = np.maximum(_largest(fine), np.where(inside, 0, probed))
            mass = total[0] + (sizes[~inside].sum() if leap else 0)
            mass = np.clip(np.nan_to_num(mass, nan=np.inf), SMALLEST, LARGEST)

            poles = inside & axis.is_anchored & thorough & (probed > POLE * mass)
            error = _largest((fine - coarse) / mass)
            error = np.where(error < 4 * axis.blur * sizes / mass, 0, error)  # That much is rounding.
            error = np.where(inside, np.clip(error, poles, LARGEST), 0)

            sizes /= mass if leap else np.clip(np.nan_to_num(coarse[:, 0].sum()), SMALLEST, mass)
            outside = float(sizes[~inside].sum() + poles.any())
            window = _window(axis, sizes, error.max(), accuracy, leap or outside < 1, grow)
            to_cut = error > max(accuracy / 4, WORST_FIRST * min(error.max(), 1))
            axes.append(replace(axis, window=window).halved(to_cut))

            has_converged &= axes[-1].count == axis.count and set(window) <= set(axis.window)
            last = [end for end, place in zip((0, -1), axis.ends, strict=True) if np.isinf(place)]
            is_endless |= bool(np.any(inside[last] & (sizes[last] > accuracy)))
            errors.append(float(error.max()))
            outsides.append(outside)
    return Estimate(Mesh(tuple(axes)), total, max(errors), max(outsides), is_endless, has_converged)


def _probed(mesh: Mesh, integrand: Integrand, thorough: bool) -> list[Array]:
    """For each axis, a rough size of the integrals over the slab of each panel."""
    if not thorough and all(len(axis.window) == axis.count for axis in mesh.axes):
        return [np.zeros(axis.count) for axis in mesh.axes]
    probe = mesh.probe(thorough)
    sizes = probe.tabulated(lambda rule: _largest(integrand(rule)))
    slabs = (np.moveaxis(sizes, k, 0).reshape(count, -1).sum(axis=1) for k, count in enumerate(probe.shape))
    return [np.bincount(line.panels, slab) for line, slab in zip(probe.lines, slabs, strict=True)]


def _window(axis: Axis, sizes: Array, error: float, accuracy: float, leap: bool, grow: bool) -> range:
    """The next window, from each panel's share of the integrals."""
    first, last = axis.window[0], axis.window[-1]
    wanted = np.flatnonzero(sizes > TAKEN_IN * accuracy)
    if not leap:
        if error > 10 * accuracy or not grow:
            # A heavy tail that begins far out may be an artefact of the error, and waits until that is gone.
            reach = 1 if grow else 0
            wanted = wanted[(first - reach <= wanted) & (wanted <= last + reach)]
        wanted = np.clip(wanted, first - 1, last + 1)
    keeps_all = error > ROUGH or (grow and not leap)
    hull = [*(k for k in axis.window if keeps_all or sizes[k] > LEFT_OUT * accuracy), *wanted]
    return range(int(min(hull)), int(max(hull)) + 1) if hull else axis.window


def _largest(terms: Array) -> Array:
    return np.nan_to_num(abs(terms).max(axis=1), nan=np.inf, posinf=np.inf)
