"""Checking a hand-derived dual against the derived one, and saying what the mistake is.

``verdict`` takes one candidate through four steps: ``match`` its variables with the multipliers, ``compare``
the two dual functions, ``diagnose`` a difference, and ``report``. ``survey`` repeats that on other data. Both
duals are held as plain cvxpy: only ``derived`` and ``optimum`` know the rest of divmin.
"""

from divmin.crosscheck.checking import check_dual
from divmin.crosscheck.reference import Reference, reference_of
from divmin.crosscheck.report import Check

__all__ = ["Check", "Reference", "check_dual", "reference_of"]
