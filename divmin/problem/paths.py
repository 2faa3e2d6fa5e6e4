"""One problem at many radii."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from divmin.errors import ModelError
from divmin.functions import Ball, Box
from divmin.language.lowering import Declaration
from divmin.language.moments import as_radius
from divmin.pipeline.settings import Settings
from divmin.problem.result import Result
from divmin.problem.solving import solved


def path(
    declaration: Declaration, constraint: object, radii: Iterable[Any], settings: Settings
) -> list[Result]:
    declarations = [with_radius(declaration, constraint, eps) for eps in radii]
    return [solved(each, settings) for each in declarations]


def with_radius(declaration: Declaration, constraint: object, eps: Any) -> Declaration:
    """The declaration with this radius for a ball, for a box, or around an equality."""
    form = declaration.form
    sheet = next((sheet for sheet in declaration.sheets if sheet.key is constraint), None)
    if sheet is None:
        raise ModelError(f"{constraint!r} is not a constraint of this problem. Pass the very object.")
    term = next(term for term in form.terms if term.name is sheet.multiplier)
    region, radius = term.function, as_radius(eps)
    if not (isinstance(region, Ball) or isinstance(region, Box) and region.is_even):
        raise ModelError("This constraint has no radius. Write it as dm.norm(moment - b) <= eps.")
    resized = replace(region, radius=radius) if isinstance(region, Ball) else Box(-radius, radius)
    terms = tuple(replace(term, function=resized) if each is term else each for each in form.terms)
    return replace(declaration, form=replace(form, terms=terms))
