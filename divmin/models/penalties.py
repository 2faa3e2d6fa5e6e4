"""A regulariser R(w)/C of the dual, as what it asks of the moments r in the primal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from divmin.errors import ModelError, did_you_mean, listing
from divmin.expressions import Array, Constant, Data, Features, literal, subscript
from divmin.functions import Ball
from divmin.functions.norms import Lp
from divmin.language.moments import Moment
from divmin.language.norms import Length, norm
from divmin.language.parts import Constraint
from divmin.models.design import Design, factor_or_none
from divmin.models.fits import with_symbol

# "l2", "l1", "inf", the order of a norm or None; or a list of (columns, one of those), each with a C or not.
Regulariser: TypeAlias = str | float | None | Sequence[Sequence[object]]

_ORDERS = {"l1": 1.0, "inf": np.inf}


@dataclass(frozen=True, eq=False)
class PenaltyGroup:
    """Some columns with their penalty: "l2" for ½‖w‖₂², a number q for ‖w‖_q, or None. A C of None is ∞."""

    columns: Array | slice
    features: Features
    penalty: str | float | None
    C: Constant | None
    symbol: str = "w"

    def primal_term(self, r: Moment) -> Constraint | Length:
        """What the primal asks of the group's moments r: the penalty ½C‖r‖₂², or ‖r‖_q′ ≤ 1/C, or r = 0."""
        if self.penalty is None or self.C is None:
            return with_symbol(self.symbol, r == 0)
        if isinstance(self.penalty, str):
            return with_symbol(self.symbol, ridge(r, self.C))
        ball = norm(r, Lp(self.penalty).dual.p) <= 1
        assert isinstance(ball.region, Ball)
        return with_symbol(self.symbol, replace(ball, region=Ball(ball.region.norm, self.C.reciprocal)))

    def ridge_equivalent(self, w: Array, errors: Array) -> float | None:
        """The C with w = C Σ errorsᵢ xᵢ, at which "l2" has this solution. Only a Euclidean penalty has one."""
        if self.C is None or self.penalty not in ("l2", 2):
            return None
        if self.penalty == "l2":
            return float(self.C.value)
        return float(np.linalg.norm(w) / (np.linalg.norm(self.features.T(errors)) or 1))


def ridge(r: Moment, C: Constant) -> Length:
    """½C‖r‖₂², whose conjugate is ‖w‖₂²/(2C)."""
    penalty = norm(r) ** 2 * (literal(0.5) * C)
    assert isinstance(penalty, Length)
    return penalty


def penalty_groups(design: Design, penalty: Regulariser, C: Constant | None) -> list[PenaltyGroup]:
    """One group of all the features, or one for each entry of a list, which must partition the features."""
    if design.factor and (isinstance(penalty, list | tuple) or _penalty_kind(penalty) not in ("l2", 2)):
        raise ModelError(
            'A kernel has one norm, that of its Hilbert space. Use penalty="l2", or drop the kernel.'
        )
    if design.factor and C is None:
        raise ModelError(
            "With C = ∞ a kernel can fit any labels exactly, and has no best fit. Give a finite C."
        )
    if not isinstance(penalty, list | tuple):
        return [PenaltyGroup(slice(None), design.features, _penalty_kind(penalty), C)]
    made = []
    for g, entry in enumerate(penalty, 1):
        if not isinstance(entry, list | tuple) or len(entry) not in (2, 3):
            raise ModelError(
                f"Group {g} is {entry!r}. Write it as (columns, penalty) or (columns, penalty, C)."
            )
        columns, mark = _columns(design, entry[0]), subscript(g)
        own_C = factor_or_none(entry[2], "C" + mark) if len(entry) == 3 else C
        matrix = design.matrix[:, columns]
        features = Features(
            Data("x" + mark, matrix if sparse.issparse(matrix) else np.ascontiguousarray(matrix))
        )
        made.append(PenaltyGroup(columns, features, _penalty_kind(entry[1]), own_C, "w" + mark))
    counts = np.zeros(design.matrix.shape[1], int)
    for group in made:
        np.add.at(counts, np.asarray(group.columns), 1)
    if (astray := np.flatnonzero(counts != 1)).size:
        names = astray if design.names is None else [design.names[j] for j in astray]
        raise ModelError(f"Each feature must be in exactly one group, but not so: {listing(names)}.")
    return made


def _penalty_kind(penalty: object) -> str | float | None:
    """None, "l2", or the order q of a norm."""
    if penalty is None or isinstance(penalty, str) and penalty == "l2":
        return penalty
    order = _ORDERS.get(penalty) if isinstance(penalty, str) else penalty
    if not isinstance(order, Real) or not float(order) >= 1:
        raise ModelError(
            f'There is no penalty {penalty!r}. Give "l2", "l1", "inf", a number ≥ 1, None, '
            "or a list of (columns, penalty)."
        )
    return float(order)


def _columns(design: Design, keys: Any) -> Array:
    """Positions, from positions or names. The name of a text column stands for all its levels."""
    positions, names = np.arange(design.matrix.shape[1]), design.names or ()
    keys = positions[keys] if isinstance(keys, slice) else keys
    if isinstance(keys, str) or not np.iterable(keys):
        keys = [keys]
    found: list[int] = []
    for key in keys:
        named = [j for j, name in enumerate(names) if name == key or str(name).startswith(f"{key}=")]
        is_position = isinstance(key, int | np.integer) and not isinstance(key, bool)
        if not named and not (is_position and -positions.size <= key < positions.size):
            hint = did_you_mean(key, names) if names else f"Give positions below {positions.size}."
            raise ModelError(f"There is no feature {key!r}. {hint}")
        found += named or [positions[key]]
    if not found:
        raise ModelError("A group is empty. Give it at least one column.")
    return np.array(found)
