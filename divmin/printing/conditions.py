"""What holds at an optimal pair, and what a constraint qualification asks, as formulas."""

import numpy as np

from divmin.expressions import Affine, Math, Written, formula, literal
from divmin.functions import Box, Function, Generator, Normalised, NormPower
from divmin.functions.calculus import Clipped, Perspective, Restricted, Weighted
from divmin.functions.elastic import Thresholded
from divmin.functions.generator import BregmanConjugate
from divmin.functions.normalised import LogSumExp, SeparablePartition
from divmin.functions.norms import Absolute, Lp, MahalanobisNorm
from divmin.functions.piecewise import Piecewise
from divmin.printing.statement import stated

_HALF = literal(0.5)
_STRICT = {"≤": "<", "≥": ">", "⪰": "≻", "⪯": "≺"}


def slope(f: Function, s: Math, normaliser: Math | None = None) -> Math | None:
    """Entry i of ∇f at a point whose entry i is s, where f is smooth and has a formula for it."""
    if not f.is_smooth:
        return None
    match f:
        case Generator() if f.slope_text != Generator.slope_text:
            slots: dict[str, Math | float] = {**f.numbers, "a": s}
            return formula(f.slope_text, **slots)
        case Weighted() if inner := slope(f.h, s):
            return _times(f.weights.entry, inner)
        case Perspective():
            return slope(f.h, s / f.scale.entry)
        case BregmanConjugate():
            return slope(f.divergence.h.conjugate, s + f.divergence.tilt.entry)
        case Clipped() if inner := slope(f.restricted.h.conjugate, s):
            box = f.restricted.box
            inner = formula("max({a}, {b})", a=inner, b=box.lower.entry) if box.has_lower.any() else inner
            return formula("min({a}, {b})", a=inner, b=box.upper.entry) if box.has_upper.any() else inner
        case Thresholded():
            shrunk = formula("sign({s}) max(|{s}| − {t:f}, 0)", s=s, t=f.of.threshold.entry)
            return shrunk / (literal(2) * f.of.stiffness).entry
        case Piecewise() if inner := slope(f.first, s):
            return formula("{a} “where” {i}", a=inner, i=f.index_sets[0])
        case SeparablePartition() if normaliser:
            return slope(f.free, s - f.of.sums.T.notation(Written(normaliser, normaliser)).entry)
        case LogSumExp():
            kappa, prior, _ = f.gibbs
            weight = (prior.entry if prior else formula("1")) * formula("exp({s})", s=s / kappa.symbol)
            total = f.of.sums.over_row(weight).renamed(formula("ᵢ"), formula("ⱼ"))
            total = total.renamed(formula("i"), formula("j"))
            return formula("{a} / {b}", a=f.of.mass.symbol * weight, b=total)
    return None


def gradient(f: Function, s: Written) -> Math | None:
    """∇f(s) as a whole, for a squared norm."""
    if not isinstance(f, NormPower) or f.k != 2:
        return None
    if isinstance(f.norm, MahalanobisNorm):
        image = formula("{W:a}⁻¹{s:a}" if f.norm.inverted else "{W:a}{s:a}", W=f.norm.W.symbol, s=s.symbol)
    elif isinstance(f.norm, Lp) and f.norm.p == 2 or isinstance(f.norm, Absolute):
        image = s.symbol
    else:
        return None
    half = (f.factor.reciprocal * _HALF) if f.factor.symbol.text.startswith("1/") else None
    return image / half.symbol if half else (_HALF.reciprocal * f.factor).symbol * image


def interior(f: Function, args: tuple[Affine, ...], taken: set[str]) -> tuple[Math, ...]:
    """The conditions of f, made strict where its domain is curved or where f is steep at the edge."""
    conditions = stated(f, args, taken).conditions
    if isinstance(f, Normalised | Restricted):
        free = f.f if isinstance(f, Normalised) else f.h
        return interior(free, args, taken) + conditions[len(stated(free, args, taken).conditions) :]
    domain = f.domain
    is_steep = isinstance(domain, Box) and np.any(domain.lower_edge + domain.upper_edge > 0)
    if domain.is_polyhedral and not is_steep:
        return conditions
    count = len(stated(f.first, args, taken).conditions) if isinstance(f, Piecewise) else len(conditions)
    steep, rest = conditions[:count], conditions[count:]
    for weak, strict in _STRICT.items():
        steep = tuple(each.renamed(formula(weak), formula(strict)) for each in steep)
    return steep + rest


def _times(factor: Math, x: Math) -> Math:
    """The product, in which a numerator of 1 gives way to the factor."""
    if len(x.pieces) == 1 and x.text.startswith("1/") and x.latex.startswith("1/"):
        rest = x.pieces[0]._replace(text=x.text[2:], latex=x.latex[2:])
        return formula("{a:f}/{b}", a=factor, b=Math((rest,)))
    return factor * x
