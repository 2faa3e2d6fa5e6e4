"""A hinge at a high enough price is the constraint that it prices, and a solver finds that far easier."""

from dataclasses import replace

import numpy as np

from divmin.duality.form import Form, Term
from divmin.functions import Box
from divmin.functions.boxes import BoxSupport
from divmin.solve.structure.units import Units

CLEARANCE = 2e-10  # Twice the tolerance of a conic solver on its tight settings.


def with_hinges_as_constraints(form: Form, units: Units) -> Form | None:
    """The form with each C Σ max(zᵢ, 0) made z ≤ −δ, for a δ just beyond a solver's tolerance; or None.

    Its solution pays nothing for the hinge, and its multipliers serve the original if they are below C.
    """
    terms = tuple(_hardened(term, units) for term in form.terms)
    return None if terms == form.terms else replace(form, terms=terms)


def _hardened(term: Term, units: Units) -> Term:
    f = term.function
    if not (isinstance(f, BoxSupport) and f.box.lower.equals(0) and f.box.has_upper.all()):
        return term
    return replace(term, function=Box.between(-np.inf, -CLEARANCE * units.rows(term.args)))
