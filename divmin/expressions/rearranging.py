"""Other ways to write a formula, for callers to use where they read better."""

from divmin.expressions.algebra import Sum, factors_of, scalar_and_array, total
from divmin.expressions.elementary import Applied
from divmin.expressions.formula import Formula


def shortest(*formulas: Formula) -> Formula:
    """Of some equal formulas, the first with the fewest nodes."""
    return min(formulas, key=lambda formula: sum(1 for _ in formula.walk()))


def expanded(formula: Formula) -> Formula:
    """With each bracket that is a factor of a summand multiplied out."""
    terms: list[Formula] = []
    for term in formula.terms:
        bracket = next((base for base, k in factors_of(term) if k == 1 and isinstance(base, Sum)), None)
        terms += [term] if bracket is None else [expanded(term / bracket * part) for part in bracket.terms]
    return total(terms)


def collected_by_array(formula: Formula) -> Formula:
    """With aX + bX written as (a + b)X, for numbers a and b."""
    scalars: dict[Formula, list[Formula]] = {}
    for term in formula.terms:
        scalar, array = scalar_and_array(term)
        scalars.setdefault(array, []).append(scalar)
    return total(total(each) * array for array, each in scalars.items())


def shifted_inside(formula: Formula) -> Formula:
    """With max(a − c, 0) + c written as max(a, c), wherever that stands in it."""

    def change(node: Formula) -> Formula | None:
        for term in node.terms if isinstance(node, Sum) else ():
            if _is_extremum(term):
                return shortest(node, term.rebuilt(*(arg + (node - term) for arg in term.children)))
        return None

    return formula.substituted(change)


def scaled_inside(scale: Formula, formula: Formula) -> Formula:
    """scale · formula for a scale ≥ 0, which goes into each summand and into any maximum or minimum."""
    terms = []
    for term in formula.terms:
        host = next((base for base, k in factors_of(term) if k == 1 and _is_extremum(base)), None)
        if host is None:
            terms.append(scale * term)
        else:
            args = (shortest(scale * arg, total(scale * part for part in arg.terms)) for arg in host.children)
            terms.append(term / host * host.rebuilt(*args))
    return total(terms)


def cleared(formula: Formula, scale: Formula) -> Formula:
    """With a/(b − c/scale) written as scale · a/(scale · b − c)."""
    for base, k in factors_of(formula):
        if k < 0 and any((scale, -1) in factors_of(term) for term in base.terms):
            return formula / base**k * (total(scale * term for term in base.terms) / scale) ** k
    return formula


def _is_extremum(formula: Formula) -> bool:
    return isinstance(formula, Applied) and formula.name in ("max", "min")
