"""What the dualiser did, in the order in which it did it. ``printing`` puts these records into words."""

from typing import NamedTuple, TypeAlias

from divmin.duality.form import Form, Term
from divmin.expressions import Affine, Variable


class Merging(NamedTuple):
    """The declared problem was rewritten as an equivalent one with fewer terms."""

    before: Form
    after: Form

    @property
    def absorbed(self) -> list[Term]:
        """The terms that went into others, and so need no multiplier."""
        names = {term.name for term in self.after.terms}
        return [term for term in self.before.terms if term.name not in names and not term.function.is_zero]


class Conjugation(NamedTuple):
    """f(Ax + c) was written as the supremum over y of ⟨y, Ax + c⟩ − f*(y)."""

    term: Term
    conjugate: Term


class Stationarity(NamedTuple):
    """The coefficient of x in the Lagrangian was set to 0, and perhaps solved for one multiplier.

    The ``unknown`` is x, or a block of its entries.
    """

    unknown: Affine
    balance: Affine
    solved: dict[Variable, Affine] | None


class Vanishing(NamedTuple):
    """A conjugate was dropped, being 0 everywhere."""

    conjugate: Term


class Reflection(NamedTuple):
    """An even function of −y was written as a function of y."""

    before: Term
    after: Term


Record: TypeAlias = Merging | Conjugation | Stationarity | Vanishing | Reflection
