"""From a declaration to its result."""

from dataclasses import replace

from divmin.density import discretise, solve_density
from divmin.duality import frozen
from divmin.expressions import Point
from divmin.expressions.products import products_remembered
from divmin.language.coupling import Coupling
from divmin.language.inputs import require_unchanged
from divmin.language.lowering import Declaration
from divmin.language.unknowns import Distribution, Measure
from divmin.problem.result import Result
from divmin.solve import Options, Outcome, solve
from divmin.solve.formulation import Memo
from divmin.solve.min_radius import radius_of
from divmin.solve.rewrites.penalising import Penalised
from divmin.solve.strategies.balls import least_value
from divmin.solve.zeros import with_exact_zeros
from divmin.verify import Status


def solve_declaration(
    declaration: Declaration, options: Options, start: Point | None = None, memo: Memo | None = None
) -> Result:
    """The result of any front end's problem. ``start`` and ``memo`` carry work over from a similar one."""
    require_unchanged(declaration.form)
    return solve_unchanged(declaration, options, start, memo)


def solve_unchanged(
    declaration: Declaration, options: Options, start: Point | None, memo: Memo | None
) -> Result:
    """The same, for a caller that sees to it that no borrowed array has changed."""
    if declaration.integral:
        return Result(*solve_density(declaration, options))
    reported = declaration.transform.value if declaration.transform else None
    if _loosens_a_total(declaration):
        options = replace(options, seeks_radius=False)
    with products_remembered():
        outcome = solve(declaration.form, options, start, memo, reported, declaration.style)
        for unknown in declaration.unknowns:
            if isinstance(unknown, Distribution | Measure) and not declaration.transform:
                outcome = with_exact_zeros(outcome, unknown.variable, options)
        return Result(declaration, _with_least_radius(declaration, outcome, options))


def _with_least_radius(declaration: Declaration, outcome: Outcome, options: Options) -> Outcome:
    """Where a witness against the qualification rests on one divergence ball, ``min_eps`` is its least ρ."""
    priced = [ball for ball in declaration.balls if ball.is_priced(outcome.direction)]
    if not priced:
        return outcome
    ball, rise = priced[0], None
    if len(priced) == 1 and outcome.status is not Status.INFEASIBLE:
        rise = 0.0
    elif len(priced) == 1 and len(ball.divergence.parts) == 1:
        found = (each for each in Penalised.each(outcome.form) if ball.is_term(each.ball))
        rise = least_value(penalised, options, {}) if (penalised := next(found, None)) else None
    return replace(outcome, min_eps=None if rise is None else ball.raised(rise))


def _loosens_a_total(declaration: Declaration) -> bool:
    """Whether a tolerance on the equalities would also free a mass that the form holds only through them."""
    couplings = (each for each in declaration.unknowns if isinstance(each, Coupling))
    if not any(each.has_implied_total(declaration.form) for each in couplings):
        return False
    return not any(
        term.reports_multiplier and radius_of(term) is not None for term in frozen(declaration.form).terms
    )


def discretised(declaration: Declaration) -> Declaration:
    """The declaration as it is shown and emitted. For a density that is on the rule that fits its solution."""
    return discretise(declaration) if declaration.integral else declaration
