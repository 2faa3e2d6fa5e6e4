"""Unboundedness of a problem in a density, whose witness is no ray but densities that spread without end."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from divmin.verify.tolerances import STEADY_RATE, STEADY_WINDOWS, WIDEST_WINDOW
from divmin.verify.verdict import Flaw, Status, Verdict


class Window(NamedTuple):
    """A feasible density on a window of this width, and its value."""

    width: float
    value: float


def verdict_on_spreading(windows: Sequence[Window], is_unopposed: bool) -> Verdict:
    """ "unbounded" if the value falls in step with log(width), out to where floating point ends.

    ``is_unopposed`` says that no moment moves towards a bound or a penalty, which would end the fall.
    """
    if is_unopposed and len(windows) >= STEADY_WINDOWS and windows[-1].width >= WIDEST_WINDOW:
        pairs = pairwise(windows[-STEADY_WINDOWS:])
        rates = [(a.value - b.value) / np.log(b.width / a.width) for a, b in pairs]
        is_falling = rates[0] > (1 - STEADY_RATE) * abs(windows[-1].value) / np.log(windows[-1].width)
        if is_falling and min(rates[1:]) > STEADY_RATE * rates[0]:
            return Verdict(Status.UNBOUNDED)
    return Verdict(Status.UNVERIFIED, flaw=Flaw.OMITTED)
