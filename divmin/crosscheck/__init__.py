"""Checking a hand-derived dual against the derived one, and saying what the mistake is."""

from divmin.crosscheck.answer import Check
from divmin.crosscheck.candidates import Examiner
from divmin.crosscheck.checking import check_dual

__all__ = ["Check", "Examiner", "check_dual"]
