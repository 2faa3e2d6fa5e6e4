"""Which entry of the checker's table each separable function of a form is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from divmin import functions
from divmin.expressions import Constant, nodes
from divmin.functions.base import Scaled
from divmin.functions.boxes import BoxSupport
from divmin.functions.calculus import Restricted
from divmin.functions.generators import atoms, entropies, powers
from divmin.functions.piecewise import Piecewise
from divmin.functions.separable import Weighted
from divmin.proof.intervals import Array, Interval
from divmin.proof.prover.coefficients import enclosure
from divmin.proof.refusal import Refusal, require
from divmin.proof.separable import SeparableSum

ONE = Interval.of(1.0)

_NAMES = {
    "kl": (entropies.KL,),
    "neg_entropy": (entropies.NEG_ENTROPY,),
    "reverse_kl": (entropies.REVERSE_KL,),
    "burg": (entropies.BURG,),
    "jensen_shannon": (entropies.JENSEN_SHANNON,),
    "fermi_dirac": (entropies.FERMI_DIRAC,),
    "neyman": (powers.NEYMAN,),
    "hellinger": (powers.HELLINGER,),
    "pearson": (powers.PEARSON, powers.SIGNED_PEARSON),
    "total_variation": (powers.TOTAL_VARIATION, powers.SIGNED_TOTAL_VARIATION),
    "half_square": (powers.HALF_SQUARE, powers.NONNEGATIVE_HALF_SQUARE),
    "square": (atoms.SQUARE,),
    "positive_square": (atoms.POSITIVE_SQUARE,),
    "exp": (atoms.EXP,),
    "logistic": (entropies.FERMI_DIRAC.conjugate,),
}
_NAME_OF = {generator: name for name, generators in _NAMES.items() for generator in generators}
_FAMILY_OF: dict[object, str] = {
    powers.alpha: "alpha",
    powers.beta: "beta",
    entropies.bounded_logit: "bounded_logit",
}


@dataclass(frozen=True, eq=False)
class SeparableParts:
    """Bounds on an argument, and functions of disjoint parts of it, each with its positions."""

    lower: Array = field(default_factory=lambda: np.array(-np.inf))
    upper: Array = field(default_factory=lambda: np.array(np.inf))
    parts: tuple[tuple[SeparableSum, Array | slice], ...] = ()

    def times(self, factor: Interval) -> SeparableParts:
        parts = tuple((replace(f, weight=times(f.weight, factor[at])), at) for f, at in self.parts)
        return replace(self, parts=parts)


def times(a: Interval, b: Interval) -> Interval:
    if not a.lo.ndim and a.lo == a.hi == 1:
        return b
    return a.times_exactly(b)


def plain(name: str, *parameters: Array | float) -> SeparableParts:
    values = tuple(np.asarray(each, float) for each in parameters)
    return SeparableParts(parts=((SeparableSum(name, values, "plain", np.array(1.0), ONE), slice(None)),))


def pieces(f: functions.Function) -> SeparableParts:
    match f:
        case functions.Box():
            return SeparableParts(_exactly(f.lower), _exactly(f.upper))
        case BoxSupport():
            return _kink(f)
        case functions.Generator():
            return _generator(f)
        case atoms.Huber():
            return plain("huber", _exactly(f.threshold))
        case Weighted():
            return pieces(f.h).times(enclosure(f.weights))
        case functions.Perspective():
            return _with_prior(f.h, "csiszar", _exactly(f.scale))
        case functions.Bregman():
            return _with_prior(f.h, "bregman", _exactly(f.prior))
        case Restricted():
            inner, box = pieces(f.h), pieces(f.box)
            return SeparableParts(
                np.maximum(inner.lower, box.lower), np.minimum(inner.upper, box.upper), inner.parts
            )
        case Piecewise():
            return _piecewise(f)
    raise uncovered(f)


def uncovered(f: object) -> Refusal:
    kind = type(f.f if isinstance(f, Scaled) else f)
    return Refusal(f"the checker has no entry for a function of the kind {kind.__name__}")


def _generator(h: functions.Function) -> SeparableParts:
    if not isinstance(h, functions.Generator):
        raise uncovered(h)
    make, arguments = h.recipe or (None, ())
    if h in _NAME_OF:
        found = plain(_NAME_OF[h])
    elif make is atoms.monomial:
        found = plain("even_power" if arguments[1] else "power", arguments[0])
    elif make is not None and make in _FAMILY_OF:
        found = plain(_FAMILY_OF[make], *arguments)
    else:
        raise Refusal("a generator is not among those that the checker knows by name")
    # Some are the checker's function of the whole line, cut off at 0.
    return replace(found, lower=np.array(0.0)) if h.domain.lower.equals(0) else found


def _with_prior(h: functions.Function, family: str, prior: Array) -> SeparableParts:
    found = _generator(h)
    ((f, at),) = found.parts
    return replace(found, parts=((replace(f, family=family, prior=np.asarray(prior, float)), at),))


def is_exact(constant: Constant) -> bool:
    """Whether it is the float that it seems to be."""
    known = enclosure(constant)
    return np.array_equal(known.lo, constant.value) and np.array_equal(known.hi, constant.value)


def _exactly(constant: Constant) -> Array:
    require(is_exact(constant), "a parameter of a function is a rounded product")
    return np.asarray(constant.value, float)


def _kink(f: BoxSupport) -> SeparableParts:
    """If its slopes are rounded products, the weight is the range of their ratios to the floats."""
    found = plain("kink", *f.box.ends)
    ratios = [enclosure(end) / end.value for end in (f.box.lower, f.box.upper) if not is_exact(end)]
    if not ratios:
        return found
    least, most = np.min([each.lo.min() for each in ratios]), np.max([each.hi.max() for each in ratios])
    return found.times(Interval(np.asarray(np.minimum(least, 1)), np.asarray(np.maximum(most, 1))))


def _piecewise(f: Piecewise) -> SeparableParts:
    lower, upper = np.zeros((2, f.in_first.size))
    parts: list[tuple[SeparableSum, Array | slice]] = []
    for branch, mask in (f.first, f.in_first), (f.second, ~f.in_first):
        if mask.any():
            found, positions = pieces(branch), np.flatnonzero(mask)
            found = found.times(_slope_correction(f)) if found.parts and branch is f.second else found
            lower[mask], upper[mask] = found.lower, found.upper
            parts += [(g, positions[at]) for g, at in found.parts]
    return SeparableParts(lower, upper, tuple(parts))


def _slope_correction(f: Piecewise) -> Interval:
    """Where its prior is 0, a divergence has a slope such as 1/(1 − a) or (log 2)/2, which the form rounds."""
    h = next(node for node in nodes(f.first) if isinstance(node, functions.Generator))
    ((stated, _),) = _generator(h).parts
    true, rounded = Interval.of(stated.h.slopes[1]), h.conjugate.domain.upper.value
    return ONE if true.lo == true.hi == rounded else true / rounded
