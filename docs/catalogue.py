"""Write catalogue.md from the code: python docs/catalogue.py"""

import inspect
import re
from pathlib import Path

import numpy as np

import divmin as dm
from divmin.expressions import Affine, Variable, inner
from divmin.functions import Edge, Separable
from divmin.language import divergences, norms

ARGUMENTS = {
    "q": [0.1, 0.2, 0.3, 0.4], "order": 3, "degree": 2, "lower": 0.5, "upper": 2, "W": np.eye(4) + 0.1,
    "groups": [[0, 1], [2, 3]], "k": 2, "shape": (2, 2),
}  # fmt: skip
FURTHER = {
    "alpha": [{"order": 0.25}, {"order": -3}],
    "beta": [{"order": 0.5}],
    "norm": [{"ord": 1}, {"ord": 3}, {"ord": "inf"}, {"weights": [1, 2, 3, 4]}],
}
SYMBOLIC = {"q": "q", "W": "W", "groups": "groups", "weights": "weights=w"}
TRANSFORMED = dm.renyi, dm.sharma_mittal

PAGE = """# Catalogue

`python docs/catalogue.py` writes this page from the code. Each formula is what divmin prints.

## Divergences

The conjugate is f\\*(s) = sup ⟨s, p⟩ − f(p). The table shows both for a `Measure` with a free mass. A total
adds a normaliser Λ, which is maximised out where it has a closed form: that turns KL's conjugate into
log Σ qᵢ exp(sᵢ). The last column describes f at the lower end of its domain, which decides the
[qualification](verdicts.md#the-qualification).

| Call | f(p) | f\\*(s) | Edge |
|---|---|---|---|
{divergences}

These are increasing maps of the alpha divergence on a `Distribution`. divmin minimises that and maps the
value and the multipliers, so `.primal` and `.dual` show the alpha divergence, and no other term may be added.

| Call | Definition |
|---|---|
{transformed}

`dm.csiszar(h, p, q)` and `dm.bregman(h, p, q)` take [a generator of your own](cvxpy.md).

## Norms

The dual norm is ‖φ‖\\* = sup of ⟨φ, r⟩ over ‖r‖ ≤ 1. The ball ‖r‖ ≤ ε puts −ε‖φ‖\\* into the dual. The penalty
λ‖r‖ puts in the constraint ‖φ‖\\* ≤ λ, and λ‖r‖² puts in −‖φ‖\\*²/(4λ). A polyhedral ball needs no slack for
the qualification.

| Call | ‖r‖ | ‖φ‖\\* | Polyhedral |
|---|---|---|---|
{norms}

`dm.mmd` is the distance to a sample in a [kernel's space](models.md). `C * dm.hinge(r)` is the penalty
C Σ max(rⱼ, 0), which bounds the size of each multiplier by C.
"""


def calls(module):
    """Each public function of the module: a call as text, the function, and the arguments after the first."""
    for name, function in vars(module).items():
        if name in dm.__all__ and function.__module__ == module.__name__:
            first, *others = inspect.signature(function).parameters.values()
            needed = {x.name: ARGUMENTS[x.name] for x in others if x.default is x.empty or x.name in ("q", "W")}
            for further in [{}, *FURTHER.get(name, [])]:
                given = needed | further
                shown = [SYMBOLIC.get(key, f"{key}={value!r}") for key, value in given.items()]
                yield f"`dm.{name}({', '.join([first.name[0], *shown])})`", function, given


def written(letter):
    return Affine.of(Variable(letter, 4)).formula


def row(call, *cells):
    return "| " + " | ".join([call, *(re.sub(r"([|*_])", r"\\\1", str(cell)) for cell in cells)]) + " |"


def divergence_row(call, function, given):
    (part,) = function(dm.Measure(4), **given).parts
    f, argument = part.function, part.residual.affine
    conjugate = f.conjugate.notation(written("s"))
    shift = -inner(written("s"), argument.offset.formula)
    edge = Edge(np.max(f.domain.lower_edge)).name.lower() if isinstance(f, Separable) else "none"
    f_star = ", ".join(map(str, [shift + conjugate.value, *conjugate.conditions]))
    return row(call, f.notation(argument.formula).value, f_star, edge)


def norm_row(call, function, given):
    norm = function(dm.Vector(4), **given).parts[0].function.norm
    polyhedral = "yes" if norm.is_polyhedral else "no"
    return row(call, norm.notation(written("r")), norm.dual.notation(written("φ")), polyhedral)


def page():
    named = list(calls(divergences))
    return PAGE.format(
        divergences="\n".join(divergence_row(*each) for each in named if each[1] not in TRANSFORMED),
        transformed="\n".join(row(call, f.__doc__.splitlines()[0]) for call, f, _ in named if f in TRANSFORMED),
        norms="\n".join(norm_row(*each) for each in calls(norms) if each[1] is not dm.hinge),
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
