"""What is tried, and in what order. A strategy that does not apply to the problem does nothing."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from divmin.solve.search import Search
from divmin.solve.strategies import balls, barrier, conic, linear, sampled, smooth, transport, witnesses


class Goal(Enum):
    """What a strategy looks for. It is skipped once that has been found."""

    PAIR = auto()
    QUALIFICATION = auto()


class Strategy(NamedTuple):
    name: str
    goal: Goal
    run: Callable[[Search], None]


FIRST = (
    Strategy("Hall's condition", Goal.QUALIFICATION, transport.hall),
    Strategy("sifting", Goal.PAIR, transport.sifting_at_size),
    Strategy("the simplex method", Goal.PAIR, linear.simplex),
    Strategy("sifting after the simplex method", Goal.PAIR, transport.sifting),
    Strategy("Newton's method under a ball", Goal.PAIR, balls.newton),
    Strategy("both sides by a conic solver", Goal.PAIR, conic.both_sides),
    Strategy("matrix scaling", Goal.PAIR, transport.scaling_at_size),
    Strategy("Newton's method", Goal.PAIR, smooth.newton),
    Strategy("Zhang's greedy algorithm", Goal.PAIR, smooth.greedy),
    Strategy("the least divergence in a ball", Goal.QUALIFICATION, balls.least_divergence),
    Strategy("a witness from a sample", Goal.QUALIFICATION, sampled.witness_from_a_sample),
    Strategy("a witness near the points", Goal.QUALIFICATION, witnesses.near_the_points),
)

RETRIES = (
    Strategy("matrix scaling after a conic solver", Goal.PAIR, transport.scaling),
    Strategy("a plan that is spread out", Goal.QUALIFICATION, transport.spread_out),
    Strategy("a ray", Goal.PAIR, witnesses.ray),
    Strategy("the central path", Goal.PAIR, barrier.central_path),
    Strategy("Newton's method again", Goal.PAIR, smooth.again),
    Strategy("outliers cut down", Goal.PAIR, smooth.without_outliers),
    Strategy("a witness from the simplex method", Goal.QUALIFICATION, linear.feasibility),
    Strategy("a witness near the later points", Goal.QUALIFICATION, witnesses.near_the_points_again),
    Strategy("Newton with its matrix written out", Goal.PAIR, smooth.written_out),
    Strategy("Newton with conic steps", Goal.PAIR, smooth.conic_steps),
    Strategy("Newton from a floored prior", Goal.PAIR, smooth.floored_prior),
    Strategy("a conic solver after Newton's method", Goal.PAIR, conic.after_newton),
    Strategy("a step towards the interior", Goal.PAIR, conic.inwards),
    Strategy("each hinge as a constraint", Goal.PAIR, conic.without_hinges),
    Strategy("a conic solver with outliers cut down", Goal.PAIR, conic.without_outliers),
    Strategy("tight settings", Goal.PAIR, conic.tight_settings),
    Strategy("the simplex method on a tangent", Goal.PAIR, linear.linearised),
    Strategy("the declared units", Goal.PAIR, conic.as_declared),
    Strategy("noise held at 0", Goal.PAIR, conic.without_noise),
    Strategy("the units of the solution", Goal.PAIR, conic.in_units_of_the_solution),
    Strategy("orthogonal columns", Goal.PAIR, conic.orthogonal_columns),
    Strategy("a unit for each entry", Goal.PAIR, conic.equilibrated_units),
    Strategy("the other solvers", Goal.PAIR, conic.other_solvers),
    Strategy("a witness by every means", Goal.QUALIFICATION, witnesses.by_every_means),
    Strategy("a ray from that witness", Goal.PAIR, witnesses.ray),
    Strategy("points of moderate size", Goal.PAIR, conic.moderate_points),
)

# For the smallest feasible radius, which is worth a few solves at most.
RADIUS = tuple(
    strategy
    for strategy in FIRST + RETRIES
    if strategy.run in (conic.both_sides, conic.inwards, conic.tight_settings, conic.in_units_of_the_solution)
)


def run(search: Search, strategies: tuple[Strategy, ...]) -> None:
    """Each in turn, until nothing is left to look for or the time is up."""
    for strategy in strategies:
        if search.options.clock.expired or search.is_refuted:
            return
        if not (search.is_closed if strategy.goal is Goal.PAIR else search.is_decided):
            strategy.run(search)
