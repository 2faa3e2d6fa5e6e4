"""min ⟨g, v − v₀⟩ + ½ (v − v₀)ᵀH(v − v₀) + R(v), for an R whose pieces are smooth on their faces.

A proximal gradient step chooses a face. Newton steps then minimise on it, and drop to a smaller face wherever
they leave it. H is only multiplied by and solved with, so it need not be written out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from divmin.expressions import Array
from divmin.solve.solvers.penalties import Face, Piece
from divmin.solve.structure.hessian import Implicit, inverse_times
from divmin.solve.structure.units import EPSILON

RIDGE = 0.1


class State(NamedTuple):
    """A point, the gradient of the quadratic there, R, and how far the whole has fallen since v₀."""

    v: Array
    gradient: Array
    penalty: float
    gain: float


@dataclass(frozen=True, eq=False)
class ActiveSet:
    H: Array | Implicit
    pieces: list[tuple[slice, Piece]]

    def minimiser(self, start: Array, g: Array) -> Array | None:
        """None if a written-out problem does not settle. An implicit one is only solved roughly."""
        is_rough = isinstance(self.H, Implicit)
        at, settled = State(start, g, self._penalty(start), 0.0), None
        for _ in range(4 if is_rough else 30 + start.size):
            before, at = at, self._proximal(at)
            face = self._face(at.v)
            if settled and all(np.array_equal(a, b) for a, b in zip(face[:3], settled[:3], strict=True)):
                return at.v
            at, settled = self._on_faces(at, face, 3 if is_rough else start.size + 8)
            if at.gain - before.gain <= (0.03 if is_rough else 1e-7) * at.gain + self._noise(at):
                return at.v
        return at.v if is_rough else None

    def _proximal(self, at: State) -> State:
        D = self._metric
        for _ in range(60):
            a = at.v - at.gradient / D
            v = self._each(lambda piece, place: piece.prox(a[place], D[place]))  # noqa: B023
            after = self._moved(at, v)
            ratio = (after.gradient - at.gradient) @ (v - at.v) / (D @ (v - at.v) ** 2)
            if not ratio > 1.5:
                return after
            D = D * ratio
        return at

    def _on_faces(self, at: State, face: Face, most_steps: int) -> tuple[State, Face | None]:
        """Steps until one stays on its face, which is returned too.

        Where H is singular a step is cut short at once and drops one entry. With a ridge it drops many.
        """
        ridge = 0.0
        for _ in range(most_steps):
            at, room = self._newton(at, face, ridge)
            if room > 1 and not ridge:
                return at, face
            face = self._face(at.v)
            ridge = RIDGE if room < 0.1 and not ridge else ridge / 30 * (ridge > 1e-7) if room > 1 else ridge
        return at, None

    def _newton(self, at: State, face: Face, ridge: float) -> tuple[State, float]:
        """A step on the face, and the share of it for which there was room, or ∞ if it stayed there."""
        move = self._direction(at, face, ridge)
        room = min(piece.room(at.v[place], move[place]) for place, piece in self.pieces)
        longer = [length for length in (1, 0.5, 0.1) if length > room]
        for length in *longer, *(min(room * (1 + 1e-12), 1) * 0.25 ** np.arange(12)):
            target = at.v + length * move
            after = self._moved(at, self._each(lambda piece, j: piece.confined(at.v[j], target[j])))  # noqa: B023
            if after.gain >= at.gain - self._noise(at):
                return after, np.inf if length < room else room
        return at, np.inf

    def _direction(self, at: State, face: Face, ridge: float) -> Array:
        leaders, index = np.unique(np.where(face.pace != 0, face.leader, -1), return_inverse=True)
        held, H = int(leaders[0] < 0), self.H

        def reduced(v: Array) -> Array:
            return np.bincount(index, face.pace * v)[held:]

        def whole(u: Array) -> Array:
            return face.pace * np.append(np.zeros(held), u)[index]

        def product(v: Array) -> Array:
            return H @ v + face.bend * v - face.normal * np.bincount(face.group, face.normal * v)[face.group]

        system: Any
        if isinstance(H, Implicit):
            diagonal = reduced(face.pace * (H.estimate + np.maximum(face.bend - face.normal**2, 0)))
            system = Implicit(lambda u: reduced(product(whole(u))), diagonal, H.accuracy)
        else:
            system = self._written(H, face, leaders[held:])
        return -whole(inverse_times(system, reduced(at.gradient + face.slope), ridge))

    @staticmethod
    def _written(H: Array, face: Face, leaders: Array) -> Array:
        if face.bend.any():
            H = (
                H
                + np.diag(face.bend)
                - np.outer(face.normal, face.normal) * (face.group[:, None] == face.group)
            )
        if leaders.size == np.count_nonzero(face.pace):
            return H[np.ix_(leaders, leaders)] * np.outer(face.pace[leaders], face.pace[leaders])
        B = face.pace[:, None] * (face.leader[:, None] == leaders)
        return B.T @ H @ B

    def _moved(self, at: State, v: Array) -> State:
        change, penalty = self.H @ (v - at.v), self._penalty(v)
        rise = (at.gradient + change / 2) @ (v - at.v) + (penalty - at.penalty)
        return State(v, at.gradient + change, penalty, at.gain - rise)

    def _face(self, v: Array) -> Face:
        faces = ((place.start, piece.face(v[place])) for place, piece in self.pieces)
        placed = [face._replace(leader=face.leader + j, group=face.group + j) for j, face in faces]
        return Face(*map(np.concatenate, zip(*placed, strict=True)))

    def _each(self, values: Callable[[Piece, slice], Array]) -> Array:
        return np.concatenate([values(piece, place) for place, piece in self.pieces])

    def _penalty(self, v: Array) -> float:
        return sum(piece(v[place]) for place, piece in self.pieces)

    def _noise(self, at: State) -> float:
        return 8 * EPSILON * float(abs(at.penalty) + abs(at.gain) + abs(at.gradient) @ abs(at.v))

    @cached_property
    def _metric(self) -> Array:
        D = np.maximum(self.H.diagonal(), 1e-300)
        return self._each(lambda piece, place: piece.metric(D[place]))
