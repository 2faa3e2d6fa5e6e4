"""Fitting a mesh to an integrand: panels are cut where two rules disagree, and the window follows the mass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from divmin.expressions import Array
from divmin.quadrature.mesh import Axis, Mesh
from divmin.quadrature.rules import Grid, Rule

Integrand = Callable[[Rule], Array]
"""The terms wᵢg(tᵢ), a column for each integral. The first is a mass, and all errors are relative to it."""


class Survey(NamedTuple):
    """What was learnt on a mesh, and a better one.

    Attributes:
        total: the integrals over the window.
        error: the worst disagreement of two rules on a panel.
        outside: the share of the integrals that lies beyond the window.
        endless: set if the window is at the far end of an infinite axis, and the integrand is still there.
        settled: set if no panel was cut or added.
    """

    mesh: Mesh
    total: Array
    error: float
    outside: float
    endless: bool
    settled: bool


def adapted(mesh: Mesh, integrand: Integrand, accuracy: float, thorough: bool = True) -> Survey:
    """Surveys until the mesh settles, for an integrand that is expected to be integrable."""
    for _ in range(80):
        survey = surveyed(mesh, integrand, accuracy, thorough, leap=True)
        if survey.settled or survey.endless or not survey.mesh.is_affordable:
            break
        mesh = survey.mesh
    return survey._replace(mesh=survey.mesh if survey.settled else mesh)


def surveyed(
    mesh: Mesh, integrand: Integrand, accuracy: float, thorough: bool, leap: bool = False, grow: bool = True
) -> Survey:
    """One round. The window takes in a light tail at once, and a heavy one by a panel, unless told to leap."""
    grid, stencil = mesh.grid, mesh.fine_stencil(thorough and len(mesh.axes) == 1)
    axes, errors, outsides, settled, endless = [], [], [], True, False
    with np.errstate(all="ignore"):
        for k, (axis, far) in enumerate(zip(mesh.axes, _probed(mesh, integrand, thorough), strict=True)):
            inside = np.isin(np.arange(axis.count), axis.window)
            lines = (*grid.lines[:k], axis.line(stencil, axis.widened().window), *grid.lines[k + 1 :])
            fine = Grid(lines).by_panel(integrand, k, axis.count)
            total, sizes = fine[inside].sum(axis=0), np.maximum(_largest(fine), np.where(inside, 0, far))
            mass = np.nan_to_num(total[0] + (sizes[~inside].sum() if leap else 0), nan=np.inf)
            mass = np.clip(mass, 1e-300, 1e300)
            poles = inside & axis.is_anchored & thorough & (far > 1e6 * mass)
            coarse = grid.by_panel(integrand, k, axis.count)
            error = _largest((fine - coarse) / mass)
            error = np.where(error < 4 * axis.blur * sizes / mass, 0, error)
            error = np.where(inside, np.clip(error, poles, 1e300), 0)
            sizes /= mass if leap else np.clip(np.nan_to_num(coarse[:, 0].sum()), 1e-300, mass)
            outside = float(sizes[~inside].sum() + poles.any())
            window = _window(axis, sizes, error.max(), accuracy, leap or outside < 1, grow)
            axes.append(
                replace(axis, window=window).halved(error > max(accuracy / 4, 1e-5 * min(error.max(), 1)))
            )
            settled &= axes[-1].count == axis.count and set(window) <= set(axis.window)
            last = [end for end, place in zip((0, -1), axis.ends, strict=True) if np.isinf(place)]
            endless |= bool(np.any(inside[last] & (sizes[last] > accuracy)))
            errors.append(float(error.max()))
            outsides.append(outside)
    return Survey(Mesh(tuple(axes)), total, max(errors), max(outsides), endless, settled)


def summits(grid: Grid, height: Callable[[Rule], Array]) -> tuple[Array, Array, Array]:
    """The most promising local maxima, followed uphill between their neighbours: nodes, summits and cells."""
    heights = np.nan_to_num(grid.tabulated(height), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    tops = np.flatnonzero((heights == maximum_filter(heights, 3, mode="nearest")) & (heights > -np.inf))
    with np.errstate(all="ignore"):
        hopes = 2 * heights.flat[tops] - minimum_filter(heights, 5, mode="nearest").flat[tops]
    index = np.unravel_index(tops[np.argsort(-hopes)[: 4000 // 5 ** len(grid.shape)]], grid.shape)
    places = [line.anchors + line.offsets for line in grid.lines]
    low, nodes, high = (
        np.column_stack([t[np.clip(i + step, 0, t.size - 1)] for t, i in zip(places, index, strict=True)])
        for step in (-2, 0, 2)
    )
    pattern = np.array(list(product((0, -1, -0.5, 0.5, 1), repeat=len(places))))
    best, reach = nodes, np.maximum(high - nodes, nodes - low)
    for _ in range(48 if len(nodes) else 0):
        trials = np.clip(best[:, None] + reach[:, None] * pattern, low[:, None], high[:, None])
        found = np.nan_to_num(height(Rule.at(np.vstack(trials))), nan=-np.inf).reshape(len(best), -1)
        best, reach = trials[np.arange(len(best)), found.argmax(axis=1)], reach / 2
    return nodes, best, np.prod(high - low, axis=1)


def _probed(mesh: Mesh, integrand: Integrand, thorough: bool) -> list[Array]:
    """For each axis, a rough size of the integrals over the slab of each panel."""
    if not thorough and all(len(axis.window) == axis.count for axis in mesh.axes):
        return [np.zeros(axis.count) for axis in mesh.axes]
    probe = mesh.probe(thorough)
    sizes = probe.tabulated(lambda rule: _largest(integrand(rule)))
    slabs = (np.moveaxis(sizes, k, 0).reshape(count, -1).sum(axis=1) for k, count in enumerate(probe.shape))
    return [np.bincount(line.panels, slab) for line, slab in zip(probe.lines, slabs, strict=True)]


def _window(axis: Axis, sizes: Array, error: float, accuracy: float, leap: bool, grow: bool) -> range:
    """A heavy tail that begins far out may be an artefact of the error, and waits until that is gone."""
    first, last = axis.window[0], axis.window[-1]
    wanted = np.flatnonzero(sizes > accuracy / 100)
    if not leap and (error > 10 * accuracy or not grow):
        wanted = wanted[(first - grow <= wanted) & (wanted <= last + grow)]
    kept = [k for k in axis.window if sizes[k] > accuracy / 1e4 or error > 0.1 or grow and not leap]
    hull = [*kept, *(wanted if leap else np.clip(wanted, first - 1, last + 1))]
    return range(int(min(hull)), int(max(hull)) + 1) if hull else axis.window


def _largest(terms: Array) -> Array:
    return np.nan_to_num(abs(terms).max(axis=1), nan=np.inf, posinf=np.inf)
