"""Which entry of the checker's table each separable function of a form is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from divmin import functions
from divmin.functions.boxes import BoxSupport
from divmin.functions.calculus import Restricted, Weighted
from divmin.functions.generators import atoms, entropies, powers
from divmin.functions.piecewise import Piecewise
from divmin.proof.intervals import Array, Interval
from divmin.proof.prover.coefficients import blurred, weight
from divmin.proof.refusal import Refusal
from divmin.proof.separable import Separable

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
_FAMILY_OF = {powers.alpha: "alpha", powers.beta: "beta", entropies.bounded_logit: "bounded_logit"}


@dataclass(frozen=True, eq=False)
class Pieces:
    """Bounds on an argument, and functions of disjoint parts of it, each with its positions."""

    lower: Array = field(default_factory=lambda: np.array(-np.inf))
    upper: Array = field(default_factory=lambda: np.array(np.inf))
    parts: tuple[tuple[Separable, Array | slice], ...] = ()

    def times(self, factor: Interval) -> Pieces:
        parts = tuple((replace(f, weight=times(f.weight, factor[at])), at) for f, at in self.parts)
        return replace(self, parts=parts)


def times(a: Interval, b: Interval) -> Interval:
    if not a.lo.ndim and a.lo == a.hi == 1:
        return b
    return a.times_exactly(b)


def plain(name: str, *parameters: Array | float) -> Pieces:
    values = tuple(np.asarray(each, float) for each in parameters)
    return Pieces(parts=((Separable(name, values, "plain", np.array(1.0), ONE), slice(None)),))


def pieces(f: functions.Function) -> Pieces:
    match f:
        case functions.Box():
            return Pieces(*f.ends)
        case BoxSupport():
            return _kink(f)
        case functions.Generator():
            return _generator(f)
        case atoms.Huber():
            return plain("huber", f.threshold.value)
        case Weighted():
            return pieces(f.h).times(weight(f.weights))
        case functions.Perspective():
            return _with_prior(f.h, "csiszar", f.scale.value)
        case functions.Bregman():
            return _with_prior(f.h, "bregman", f.prior.value)
        case Restricted():
            inner, (lower, upper) = pieces(f.h), f.box.ends
            return Pieces(np.maximum(inner.lower, lower), np.minimum(inner.upper, upper), inner.parts)
        case Piecewise():
            return _piecewise(f)
    raise uncovered(f)


def uncovered(f: object) -> Refusal:
    return Refusal(f"the checker has no entry for a function of the kind {type(f).__name__}")


def _generator(h: functions.Function) -> Pieces:
    if not isinstance(h, functions.Generator):
        raise uncovered(h)
    make, arguments = h.recipe or (None, ())
    if h not in _NAME_OF and make not in _FAMILY_OF:
        raise Refusal("a generator is not among those that the checker knows by name")
    found = plain(_NAME_OF[h]) if h in _NAME_OF else plain(_FAMILY_OF[make], *arguments)  # type: ignore[index]
    # Some are the checker's function of the whole line, cut off at 0.
    return replace(found, lower=np.array(0.0)) if h.domain.lower.equals(0) else found


def _with_prior(h: functions.Function, family: str, prior: Array) -> Pieces:
    found = _generator(h)
    ((f, at),) = found.parts
    return replace(found, parts=((replace(f, family=family, prior=np.asarray(prior, float)), at),))


def _kink(f: BoxSupport) -> Pieces:
    """Its slopes are factors, which may have been rounded."""
    found = plain("kink", *f.box.ends)
    ends = (end for end in (f.box.lower, f.box.upper) if np.isfinite(end.value).any())
    is_exact = all(np.array_equal(w.lo, w.hi) for w in map(weight, ends))
    return found if is_exact else found.times(blurred(ONE))


def _piecewise(f: Piecewise) -> Pieces:
    lower, upper = np.zeros((2, f.kept.size))
    parts: list[tuple[Separable, Array | slice]] = []
    for branch, mask in (f.first, f.kept), (f.second, ~f.kept):
        if mask.any():
            found, positions = pieces(branch), np.flatnonzero(mask)
            lower[mask], upper[mask] = found.lower, found.upper
            parts += [(g, positions[at]) for g, at in found.parts]
    return Pieces(lower, upper, tuple(parts))
