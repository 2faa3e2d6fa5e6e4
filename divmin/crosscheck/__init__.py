"""Checking a hand-derived dual against the derived one, and saying what the mistake is."""

from divmin.crosscheck.answer import Check
from divmin.crosscheck.checking import check_dual

__all__ = ["Check", "check_dual"]
