"""The errors that divmin raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class ModelError(ValueError):
    """A declaration that cannot be used. The message names the cause and the remedy."""


class NoSolutionError(RuntimeError):
    """A solution was read from a result that has none. The message says why."""


def did_you_mean(word: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of the known names, or else the first few."""
    names = [str(name) for name in known]
    if nearest := get_close_matches(str(word), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {listing(repr(name) for name in names)}."


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items with commas between them, and a count of the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
