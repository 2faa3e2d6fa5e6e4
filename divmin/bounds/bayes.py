"""The dual of a KL problem, read as maximum a posteriori estimation (Theorem 7)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from divmin.bounds.sensitivity import checked_solution
from divmin.duality import Term, merged
from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Variable, literal
from divmin.functions import Function, Normalised, NormPower
from divmin.functions.generators.entropies import FERMI_DIRAC
from divmin.functions.norms import Lp
from divmin.language import inputs
from divmin.problem import Result


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """log Pr(φ | sample) = log_likelihood(φ) + log_prior(φ) + a constant, which is greatest at the ``mode``.

    The mode is a tuple with an array for each constraint and then each penalty. Both functions take the same.
    """

    mode: tuple[Array, ...]
    _terms: tuple[Term, ...]
    _unknown: Variable
    _partition: Callable[[Array], float]
    _weight: float

    def log_likelihood(self, *phi: ArrayLike) -> float:
        """Σⱼ log(p_φ(tⱼ)/q(tⱼ)) = m(⟨φ, b⟩ − log Z(φ)), for any sample of size m whose moments are b."""
        scores, paired = np.zeros(self._unknown.size), 0.0
        for term, y in self._multipliers(phi):
            scores -= term.args[0].matrix(self._unknown).T @ y
            paired += float(y @ term.args[0].offset({}))
        return self._weight * (paired - self._partition(scores))

    def log_prior(self, *phi: ArrayLike) -> float:
        """−m times the dual's penalty, such as −mε‖φ‖_*. It is not normalised, and −∞ where φ is ruled out."""
        return 0.0 - self._weight * sum(term.function.conjugate(y) for term, y in self._multipliers(phi))

    def __repr__(self) -> str:
        return "\n".join(_prior_text(term, self._weight) for term in self._terms)

    def _multipliers(self, phi: tuple[ArrayLike, ...]) -> list[tuple[Term, Array]]:
        if len(phi) != len(self._terms):
            raise ModelError(
                f"Give {len(self._terms)} arrays, one for each constraint and penalty, as in *mode."
            )
        values = (inputs.vector(value, term.size, "φ") for term, value in zip(self._terms, phi, strict=True))
        return [(t, t.multiplier({t.name: value})) for t, value in zip(self._terms, values, strict=True)]


def posterior(result: Result, m: int | None = None) -> Posterior:
    """The exponential family p_φ ∝ q exp⟨φ, ψ⟩ and the prior under which the multipliers are the MAP estimate.

    For ‖r‖ ≤ ε the prior is Pr(φ) ∝ exp(−mε‖φ‖_*), and for an equality it is flat. Print it to see it.

    Args:
        m: the size of the sample whose means are the targets. A conditional model has one draw per input.
    """
    point, form = checked_solution(result), merged(result.outcome.form)
    terms = tuple(term for term in form.terms if term.reports_multiplier)
    x = form.variables[0]
    divergence = form.separable_term(x)
    is_alone = len(form.variables) == 1 and len(form.terms) == len(terms) + 1
    family = _exponential_family(divergence.function, x.size) if divergence and is_alone else None
    if family is None or form.gradient(x).summands:
        raise ModelError(
            "Only KL or entropy has a log-likelihood as its dual. It must be the one divergence of one unknown "
            "of fixed mass, with no weights, bounds or linear terms."
        )
    if m is None and family.distributions > 1:
        m = family.distributions
    if not isinstance(m, int | np.integer) or m < 1:
        raise ModelError(f"m is {m!r}. Give the size of the sample whose means are the targets.")
    mode = tuple(point[term.name].copy() for term in terms)
    return Posterior(mode, terms, x, family.partition, float(m / (family.unit * family.distributions)))


class _ExponentialFamily(NamedTuple):
    """The conjugate of κ times KL on some distributions of mass M: s ↦ κM Σ log Z(s/κ). Its unit is κM."""

    partition: Callable[[Array], float]
    unit: float
    distributions: int


def _exponential_family(f: Function, size: int) -> _ExponentialFamily | None:
    """The family whose log-partition function is the conjugate of f, if there is one."""
    if f is FERMI_DIRAC:  # Each entry is a distribution on two labels.
        return _ExponentialFamily(f.conjugate, 1.0, size)
    if not isinstance(f, Normalised) or not (gibbs := f.f.gibbs):
        return None
    kappa, sums = float(gibbs.temperature.value), f.sums
    unit = kappa * float(f.mass.value)
    q = sums.table(gibbs.prior.value if gibbs.prior else np.ones(()))

    def partition(scores: Array) -> float:
        return unit * float(logsumexp(sums.table(scores / kappa), axis=1, b=q).sum())

    return _ExponentialFamily(partition, unit, sums.rows)


def _prior_text(term: Term, weight: float) -> str:
    """The line "Pr(φ) ∝ …" for one multiplier, with the name of its law if that is Laplace or normal."""
    f, name, law = term.function.conjugate, term.name.label, ""
    if isinstance(f, NormPower):
        rate = weight * float(f.factor.value)
        f, weight = NormPower(f.norm, literal(float(f"{rate:.6g}")), f.k), 1
        if isinstance(f.norm, Lp) and f.k in (1, 2) and (f.norm.p == f.k or term.size == 1):
            law = f"Laplace of scale {1 / rate:.6g}" if f.k == 1 else f"normal of variance {0.5 / rate:.6g}"
    written = (Affine.of(term.name) if f.is_even else term.multipliers[0]).formula
    value, conditions, _ = f.times(literal(weight)).notation(written)
    text = f"Pr({name}) ∝ " + (f"exp({(-value).text})" if value else "1")
    if conditions:
        text += f" where {', '.join(each.text for each in conditions)}"
    return f"{text}: each entry is {law}" if law else text
