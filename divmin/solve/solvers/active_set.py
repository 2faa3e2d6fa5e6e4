"""min ⟨g, v − v₀⟩ + ½ (v − v₀)ᵀH(v − v₀) + R(v), for an R whose pieces are smooth on their faces.

A proximal gradient step chooses a face. Newton steps then minimise on it, and drop to a smaller face wherever
they leave it. H is only multiplied by and solved with, so it need not be written out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.expressions import Array
from divmin.solve.solvers.penalties import Kinked, Piece, SmoothFace
from divmin.solve.structure.hessian import DenseHessian, Hessian, HessianOperator
from divmin.solve.structure.units import EPSILON, TINY

ROUNDS = 30  # Of a proximal step and Newton steps, beyond one for each unknown. More means that it cycles.
FACE_STEPS = 8  # Newton steps in a round, beyond one for each unknown that could be dropped.
SETTLED = 1e-7  # A round that adds this share to the gain is the last.
ROUGH_ROUNDS, ROUGH_FACE_STEPS, ROUGHLY_SETTLED = 4, 3, 0.03  # The same where each product is a pass.
MOST_BACKTRACKS = 60  # Of a proximal step. Each at least multiplies the metric by the next constant.
STABLE_CURVATURE = 1.5  # Relative to the metric. A gradient step descends for anything below 2.
BLOCKED = 0.1  # A Newton step with room for less than this share of it suggests a singular H.
RIDGE = 0.1  # Then this is added to the unit diagonal,
RIDGE_DECAY = 30  # divided by this after each step that stays on its face,
LEAST_RIDGE = 1e-7  # and dropped once it is below this.
BOLD_LENGTHS = (1, 0.5, 0.1)  # Tried first, projected back onto the face, so that many entries drop at once.
PAST_THE_EDGE = 1 + 1e-12  # A step goes this far towards the edge of a face, lest rounding leave it short.
SHORTER_LENGTHS = 0.25 ** np.arange(12)  # Shares of that step, for an R that curves more than its model.
GAIN_ROUNDINGS = 8  # The error that is allowed for in a gain.


class State(NamedTuple):
    """A point, the gradient of the quadratic there, R, and how far the whole has fallen since v₀."""

    v: Array
    gradient: Array
    penalty: float
    gain: float


@dataclass(frozen=True, eq=False)
class ActiveSet:
    H: Hessian
    pieces: list[tuple[slice, Piece]]

    def minimiser(self, start: Array, g: Array) -> Array | None:
        """None if a written-out problem does not settle. A matrix-free one is only solved roughly."""
        is_rough = isinstance(self.H, HessianOperator)
        if is_rough and all(isinstance(piece, Kinked) and piece.is_linear for _, piece in self.pieces):
            return start - self.H.solve(g + self._face(start).gradient)
        if is_rough:
            rounds, face_steps, enough = ROUGH_ROUNDS, ROUGH_FACE_STEPS, ROUGHLY_SETTLED
        else:
            rounds, face_steps, enough = ROUNDS + start.size, FACE_STEPS + start.size, SETTLED
        at, settled = State(start, g, self._penalty(start), 0.0), None
        for _ in range(rounds):
            before, at = at, self._proximal(at)
            face = self._face(at.v)
            if settled and face.is_same_as(settled):
                return at.v
            at, settled = self._on_faces(at, face, face_steps)
            if at.gain - before.gain <= enough * at.gain + self._noise(at):
                return at.v
        return at.v if is_rough else None

    def _proximal(self, at: State) -> State:
        """A proximal gradient step, in a diagonal metric that is raised until it bounds the curvature."""
        D = self._metric
        for _ in range(MOST_BACKTRACKS):
            a = at.v - at.gradient / D
            v = self._each(lambda piece, place: piece.prox(a[place], D[place]))  # noqa: B023
            after = self._moved(at, v)
            ratio = (after.gradient - at.gradient) @ (v - at.v) / (D @ (v - at.v) ** 2)
            if not ratio > STABLE_CURVATURE:
                return after
            D = D * ratio
        return at

    def _on_faces(self, at: State, face: SmoothFace, most_steps: int) -> tuple[State, SmoothFace | None]:
        """Steps until one stays on its face, which is returned too.

        Where H is singular a step is cut short at once and drops one entry. With a ridge it drops many.
        """
        ridge = 0.0
        for _ in range(most_steps):
            at, room = self._newton(at, face, ridge)
            if room > 1 and not ridge:
                return at, face
            face = self._face(at.v)
            if room < BLOCKED and not ridge:
                ridge = RIDGE
            elif room > 1:
                ridge = ridge / RIDGE_DECAY if ridge > LEAST_RIDGE else 0.0
        return at, None

    def _newton(self, at: State, face: SmoothFace, ridge: float) -> tuple[State, float]:
        """A step on the face, and the share of it for which there was room, or ∞ if it stayed there."""
        move = self._direction(at, face, ridge)
        room = min(piece.longest_step(at.v[place], move[place]) for place, piece in self.pieces)
        beyond = [length for length in BOLD_LENGTHS if length > room]
        within = min(room * PAST_THE_EDGE, 1) * SHORTER_LENGTHS
        for length in *beyond, *within:
            target = at.v + length * move
            after = self._moved(at, self._each(lambda piece, j: piece.confined(at.v[j], target[j])))  # noqa: B023
            if after.gain >= at.gain - self._noise(at):
                return after, np.inf if length < room else room
        return at, np.inf

    def _direction(self, at: State, face: SmoothFace, ridge: float) -> Array:
        """Newton's direction on the face. The unknowns are the leaders, after a first slot for what is held."""
        leaders, index = np.unique(np.where(face.pace != 0, face.leader, -1), return_inverse=True)
        held, H = int(leaders[0] < 0), self.H

        def reduced(v: Array) -> Array:
            return np.bincount(index, face.pace * v)[held:]

        def whole(u: Array) -> Array:
            return face.pace * np.append(np.zeros(held), u)[index]

        def product(v: Array) -> Array:
            return (
                H @ v + face.diagonal * v - face.normal * np.bincount(face.group, face.normal * v)[face.group]
            )

        system: Hessian
        if isinstance(H, HessianOperator):
            diagonal = reduced(face.pace * (H.diagonal + np.maximum(face.diagonal - face.normal**2, 0)))
            system = HessianOperator(lambda u: reduced(product(whole(u))), diagonal, H.accuracy)
        else:
            system = DenseHessian(self._on_face(H.matrix, face, leaders[held:]))
        return -whole(system.solve(reduced(at.gradient + face.gradient), ridge))

    @staticmethod
    def _on_face(H: Array, face: SmoothFace, leaders: Array) -> Array:
        """The Hessian of the whole objective, with a row for each leader."""
        if face.diagonal.any():
            H = (
                H
                + np.diag(face.diagonal)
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

    def _face(self, v: Array) -> SmoothFace:
        faces = ((place.start, piece.face(v[place])) for place, piece in self.pieces)
        placed = [face._replace(leader=face.leader + j, group=face.group + j) for j, face in faces]
        return SmoothFace(*map(np.concatenate, zip(*placed, strict=True)))

    def _each(self, values: Callable[[Piece, slice], Array]) -> Array:
        return np.concatenate([values(piece, place) for place, piece in self.pieces])

    def _penalty(self, v: Array) -> float:
        return sum(piece(v[place]) for place, piece in self.pieces)

    def _noise(self, at: State) -> float:
        return GAIN_ROUNDINGS * EPSILON * float(abs(at.penalty) + abs(at.gain) + abs(at.gradient) @ abs(at.v))

    @cached_property
    def _metric(self) -> Array:
        D = np.maximum(self.H.diagonal, TINY)
        return self._each(lambda piece, place: piece.metric(D[place]))
