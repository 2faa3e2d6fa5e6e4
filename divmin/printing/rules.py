"""The calculus of conjugates in words: why each kind of function has the conjugate that it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from divmin.expressions import Written, formula
from divmin.functions import Ball, Box, Bregman, ConvexSet, Function, Generator, Normalised, NormPower, Simplex
from divmin.functions.base import Scaled
from divmin.functions.boxes import BoxSupport
from divmin.functions.calculus import Perspective, Restricted, Weighted
from divmin.functions.chains import PathEntropy, PathPartition
from divmin.functions.cones import Cone
from divmin.functions.elastic import ElasticNet
from divmin.functions.epigraphs import Epigraph, Homogenised
from divmin.functions.gaussian import GaussianEntropy
from divmin.functions.generators.atoms import Huber
from divmin.functions.matrices import LogDet
from divmin.functions.normalised import LogSumExp, SeparablePartition
from divmin.functions.norms import Absolute, Lp, Norm
from divmin.functions.piecewise import Piecewise
from divmin.functions.simplex import SimplexSupport
from divmin.printing.page import Prose, prose


class Inference(NamedTuple):
    """One use of a rule, which shows that ``function`` has this ``conjugate``."""

    reason: Prose
    function: Function
    conjugate: Function


def inferences(f: Function, x: Written, y: Written) -> Iterator[Inference]:
    """The rules that lead to f*, innermost first. f takes the letter x, and f* the letter y."""
    reason, premises = _rule(f, x, y)
    for premise in premises:
        yield from inferences(premise, x, y)
    if isinstance(f, Normalised) and f.f.gibbs:
        yield Inference(reason, f, SeparablePartition(f))
        reason = prose("The derivative in the normaliser vanishes where the weights have the right total.")
        reason += prose("Solving for it and substituting leaves a log-partition function:")
    yield Inference(reason, f, f.conjugate)


def _rule(f: Function, x: Written, y: Written) -> tuple[Prose, tuple[Function, ...]]:
    def because(template: str, *premises: Function, **slots: Any) -> tuple[Prose, tuple[Function, ...]]:
        return prose(template, x=x.entry, y=y.entry, **slots), premises

    match f:
        case Generator():
            return because("A sum is conjugated entry by entry, each time by maximising over one number:")
        case Box() | Ball() if f.conjugate.is_zero:
            return because("An equality is the indicator of the origin, so nothing restricts its multiplier:")
        case Box() if f.is_point:
            return because("An equality is the indicator of a single point, whose conjugate is linear:")
        case Box() | Cone() if isinstance(f.conjugate, ConvexSet):
            return because("The conjugate of the indicator of a cone is the indicator of its polar cone:")
        case Box():
            return because("A linear function is greatest on a box at one of its corners:")
        case BoxSupport():
            return because(
                "This is the support function of a box, so its conjugate is the indicator of that box:"
            )
        case Ball():
            template = "The conjugate of the indicator of a ball is its radius times the dual norm. {duals} So"
            return because(template, duals=_duals(f.norm, x, y))
        case NormPower() if f.k == 1:
            template = "The conjugate of a norm is the indicator of a ball of the dual norm. {duals} So"
            return because(template, duals=_duals(f.norm, x, y))
        case NormPower():
            template = (
                "The power $‖·‖{k:^}/{k:a}$ of a norm has the conjugate $‖·‖{m:^}/{m:a}$ in the dual norm. "
            )
            if not f.factor.equals(1 / f.k):
                template += "A multiple $c h(·)$ has the conjugate $c h*(·/c)$. "
            return because(template + "{duals} So", k=f.k, m=f.k / (f.k - 1), duals=_duals(f.norm, x, y))
        case Perspective():
            template = (
                "The perspective ${q:f} h({x}/{q:a})$ of a function $h$ has the conjugate ${q:f} h*({y})$:"
            )
            return because(template, f.h, q=f.scale.entry)
        case Weighted():
            template = "A multiple ${w:f} h({x})$ of a function $h$ has the conjugate ${w:f} h*({y}/{w:a})$:"
            return because(template, f.h, w=f.weights.entry)
        case Scaled():
            pair = "${c:f} h(·)$", "${c:f} h(·/{c:a})$"
            template = f"Scaling {pair[f.inside]} has the conjugate {pair[not f.inside].replace('h', 'h*')}:"
            return because(template, f.f, c=f.factor.symbol)
        case Bregman():
            template = (
                "A Bregman divergence is its generator $h$ less the tangent at ${q}$. Subtracting a slope "
            )
            template += "shifts the conjugate, which becomes $h*({y} + h′({q})) − h*(h′({q}))$:"
            return because(template, f.h, q=f.prior.entry)
        case Restricted():
            template = (
                "The bounds add an indicator, and the conjugate of a sum is the infimal convolution of the "
            )
            return because(template + "conjugates. Its new variable is the multiplier of the bounds:", f.h)
        case Piecewise():
            template = "Where ${where}$ the summand is its limit, which is linear or allows one value only. "
            return because(
                template + "Each group of entries is conjugated apart:", f.first, where=f.index_sets[1]
            )
        case Normalised():
            template = (
                "The fixed total takes a multiplier of its own, the normaliser, which shifts the argument:"
            )
            return because(template, f.f)
        case Simplex():
            return because("A linear function is greatest on a simplex with the mass put on the best entries:")
        case SimplexSupport():
            return because(
                "A maximum is the support function of the simplex, so its conjugate is the indicator:"
            )
        case LogSumExp() | PathPartition():
            return because(
                "By Gibbs' variational principle, the conjugate of a log-partition function is an entropy:"
            )
        case PathEntropy():
            return because(
                "By Gibbs' variational principle, the conjugate of an entropy is a log-partition function:"
            )
        case GaussianEntropy():
            return because("The conjugate of a Gaussian's entropy is its log-partition function:")
        case LogDet():
            return because("The gradient of log det is the inverse, so the supremum is found at an inverse:")
        case Huber():
            return because(
                "Huber's function is a square whose slope is capped, so its conjugate is a square on a box:"
            )
        case ElasticNet():
            return because(
                "Adding an absolute value to a square soft-thresholds the argument of its conjugate:"
            )
        case Epigraph():
            template = (
                "The support function of the epigraph of $h$ is the perspective $λ h*(y/λ)$ of its conjugate:"
            )
            return because(template)
        case Homogenised():
            return because("The conjugate of a perspective is the indicator of the epigraph of the conjugate:")
        case ConvexSet():
            return because("The conjugate of the indicator of a set is the set's support function:")
    return because("Taking the supremum in the definition gives")


def _duals(norm: Norm, x: Written, y: Written) -> Prose:
    if isinstance(norm, Absolute):
        return prose("The absolute value is its own dual.")
    if isinstance(norm, Lp) and norm.p == 2:
        return prose("The Euclidean norm is its own dual.")
    why = prose("By Hölder's inequality the") if isinstance(norm, Lp) else prose("The")
    if isinstance(norm, Lp):
        x = y = Written(formula("·"), formula("·"))
    return why + prose("dual of {a} is {b}.", a=norm.notation(x), b=norm.dual.notation(y))
