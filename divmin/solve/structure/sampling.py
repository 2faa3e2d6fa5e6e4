"""A small problem that stands for one with very many points: a weighted sample of them, with corrected rows.

A point that is drawn with probability π stands for 1/π points like it. The constants of the rows are then
shifted, so that the small dual has the very gradient of the whole one at the present multipliers. The way to
its minimiser is therefore a direction of descent. Unlike Newton's, it foresees how the weights will change.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from divmin.duality import Form, Pairing
from divmin.expressions import Affine, Array, Data, Matrix, RowSums, Variable, literal
from divmin.functions import Function, Link, Normalised, Perspective, Separable
from divmin.functions.piecewise import Piecewise
from divmin.functions.strips import can_be_cut
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units

FEWEST_ENTRIES = 1_500_000  # With fewer, a Hessian of all the points costs less than setting a sample up.
POINTS_PER_ROW = 700  # With so many, a step on a sample leaves about a thousandth of the decrement.
SHARES = (1 / 40, 1 / 16)  # Of the points. A smaller sample saves nothing, and a larger costs more than a step.
FEWEST_PER_ROW = 60  # With fewer, a sample's Hessian errs by over a fifth.
BY_WEIGHT = 0.7  # The share of the sample that goes by curvature. The rest covers points that may yet gain it.


def is_worth_sampling(split: Split) -> bool:
    """Whether there is one variable, with a separable function and many more entries than there are rows."""
    if len(split.blocks) != 1 or split.is_wide:
        return False
    ((x, f, A, _),) = split.blocks
    entries = f.f if isinstance(f, Normalised) else f
    is_tall = x.size * split.size >= FEWEST_ENTRIES and _sample_size(split) >= FEWEST_PER_ROW * split.size
    return is_tall and A.can_sample and isinstance(entries, Separable) and _can_be_taken(entries, x.size)


def sample_of(split: Split, link: Link, z: Array, rng: np.random.Generator) -> Split:
    """The small problem at multipliers whose primal point is that of the link, and whose rows are then z."""
    ((x, f, A, _),) = split.blocks
    is_chosen, chances = _drawn(split, link.weights, rng)
    chosen = np.flatnonzero(is_chosen)
    counts = 1 / np.minimum(chances[chosen], 1, dtype=float)
    few, point = Variable(x.label, chosen.size), counts * link.point[chosen]
    own = split.form.separable_term(x)
    assert own
    terms = [replace(own, function=_repeated(f, is_chosen, counts, point), args=(Affine.of(few),))]
    for (term, rows), part in zip(split.parts(z), A.taken(chosen).parts, strict=True):
        features = Matrix(Data("F", part.block(slice(None))), transposed=True)
        moment = Affine.of(few).through(features)
        terms.append(replace(term, args=(moment + Affine.of(Data("c", rows - features(point))),)))
    tilt = split.form.gradient(x)
    pairings = (Pairing(Affine.of(Data("g", tilt({})[chosen])), Affine.of(few)),) if tilt.summands else ()
    form = Form(tuple(terms), pairings)
    unit = float(np.mean(split.units.variable(x))) * x.size / few.size
    return Split(form, Units(form, {few: unit}, split.units.value))


def _can_be_taken(f: Separable, size: int) -> bool:
    if isinstance(f, Piecewise):
        kept = int(f.in_first.sum())
        return can_be_cut(f.first, kept) and can_be_cut(f.second, size - kept)
    return can_be_cut(f, size)


def _sample_size(split: Split) -> int:
    least, most = (share * split.blocks[0].variable.size for share in SHARES)
    return int(np.clip(POINTS_PER_ROW * split.size, least, most))


def _drawn(split: Split, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """A mask, and each chance π. It grows with what a point adds to the Hessian, so outliers are certain."""
    A = split.blocks[0].columns
    if (key := ("leverages", A)) not in split.memo:
        lengths = A.squared_lengths(split.unit)
        lengths += lengths.mean()
        lengths /= lengths.sum()
        split.memo[key] = lengths.astype(np.float32)
    leverages, size = split.memo[key], _sample_size(split)
    # Any chances give a fair sample, so single precision will do.
    chances = np.divide(weights, weights.max(), out=np.empty(weights.size, np.float32))
    chances *= leverages
    chances *= BY_WEIGHT * size / (float(chances.sum()) or np.inf)
    chances += (1 - BY_WEIGHT) * size * leverages
    return rng.random(chances.size, np.float32) < chances, chances


def _repeated(f: Function, is_chosen: Array, counts: Array, point: Array) -> Function:
    """Σ cᵢhᵢ(xᵢ/cᵢ) over the chosen entries. The mass of the point keeps any normaliser as it is."""
    entries = f.f if isinstance(f, Normalised) else f
    assert isinstance(entries, Separable)
    h = entries.take(is_chosen)
    if isinstance(h, Perspective):
        counts, h = counts * h.scale.value, h.h
    repeated = Perspective(h, Data("q", counts))
    if isinstance(f, Normalised):
        return Normalised(repeated, RowSums(1, counts.size), literal(point.sum()))
    return repeated
