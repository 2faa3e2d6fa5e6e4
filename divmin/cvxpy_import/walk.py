"""The walk over an expression. What is not affine gives way to a new variable t, to be dealt with later."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import cvxpy as cp

from divmin.cvxpy_compat import Atom, NegExpression, given_name
from divmin.cvxpy_import.affine import AFFINE_ATOMS
from divmin.cvxpy_import.atoms import AtomReading, read
from divmin.cvxpy_import.graph import SHALLOW, postorder, varies
from divmin.cvxpy_import.names import Names
from divmin.cvxpy_import.readings import Lifted, Reading, ReadingPart, refusal_of
from divmin.duality import Term
from divmin.expressions import Affine, Variable
from divmin.expressions.collapsing import MOST_MAPS, MOST_SUMMANDS, collapsed
from divmin.functions import ORIGIN

# An expression that a loop goes on building on becomes a variable once it has this many summands,
LONG = 64
# or this many coefficients. Else each step would copy all that the steps before it have gathered.
HEAVY = 2_000
# An atom is written out in this many places at most. Any further uses share one level.
MOST_COPIES = 2


AffineRule: TypeAlias = Callable[["Walk", Atom], Affine]


class Pending(NamedTuple):
    """A variable t that must be at least the convex atom, or at most the concave one."""

    level: Variable
    shape: tuple[int, ...]
    reading: Reading

    def parts(self, walk: Walk, level: Affine) -> Sequence[ReadingPart]:
        """What says so, with ``level`` in place of t."""
        return self.reading.as_epigraph(walk.alias(level.times(self.reading.sign), self.shape))


class _Seen(NamedTuple):
    """The expression is held so that its id is not used again. The height counts atoms since a variable."""

    expression: cp.Expression
    affine: Affine
    height: int


class Walk:
    """Reads each node once, however often it is used.

    Attributes:
        pending: the atoms whose levels are not bounded yet.
        definitions: the equations z = Ax + c of the variables that stand for long expressions, and
            the terms that define a support function.
        required: constraints that atoms have brought, which are not terms yet.
    """

    def __init__(self, names: Names, composites: Mapping[type, AffineRule]) -> None:
        self.names = names
        self.required: list[ReadingPart] = []
        self._rules = {**AFFINE_ATOMS, **composites}
        self._leaves: dict[int, tuple[cp.Variable, Affine]] = {}
        self.pending: dict[Variable, Pending] = {}
        self.definitions: list[Term] = []
        self._seen: dict[int, _Seen] = {}
        self._readings: dict[int, AtomReading] = {}
        self._copies: Counter[int] = Counter()
        self._sums: dict[tuple[int, ...], cp.Expression] = {}
        self._spent: set[Variable] = set()
        self._pinned: set[Variable] = set()
        self._heights = [0]

    def __call__(self, expression: cp.Expression) -> Affine:
        """An affine part that is used twice has the same maps twice, so that its multiples are collected."""
        if len(self._heights) > SHALLOW and self._is_unread_affine(expression):
            self._read_upwards(expression)
        if (seen := self._recalled(expression)) is None:
            self._heights.append(0)
            affine = collapsed(self._read(expression))
            seen = _Seen(expression, affine, self._heights.pop() + 1)
            is_long = seen.height > SHALLOW and (len(affine.summands) > LONG or affine.stored > HEAVY)
        else:
            is_long = len(seen.affine.summands) > LONG
        # A level is better left in sight, where the objective or a constraint can take in its atom.
        is_long = is_long and not any(summand.leaf in self.pending for summand in seen.affine.summands)
        if is_long or _has_long_chains(seen.affine):
            seen = _Seen(expression, self._defined(seen.affine), 0)
        self._seen[id(expression)] = seen
        self._heights[-1] = max(self._heights[-1], seen.height)
        return seen.affine

    def alias(self, affine: Affine, shape: tuple[int, ...]) -> cp.Expression:
        """A cvxpy expression that the walk will read as this affine one."""
        self.declare(variable := cp.Variable(shape), affine)
        return variable

    def declare(self, variable: cp.Variable, affine: Affine) -> None:
        """The object is what counts, since cvxpy's own id of an unpickled variable may be given out again."""
        self._leaves[id(variable)] = variable, affine

    def addends(self, total: cp.Expression) -> list[cp.Expression]:
        """The arguments of a sum. cvxpy flattens (a + b) + c, so an earlier a + b is known by its parts."""
        ids = tuple(map(id, total.args))
        self._sums[ids] = total
        for cut in range(len(ids) - 1, max(len(ids) - 5, 8), -1):
            if (earlier := self._sums.get(ids[:cut])) is not None:
                return [earlier, *total.args[cut:]]
        return total.args

    def can_spend(self, level: Variable) -> bool:
        return level in self.pending and level not in self._pinned

    def spend(self, level: Variable) -> Pending:
        """The atom is put in the place of its level, so that another use of it needs a new level."""
        self._spent.add(level)
        return self.pending.pop(level)

    def _recalled(self, expression: cp.Expression) -> _Seen | None:
        seen = self._seen.get(id(expression))
        if seen and self._spent and any(summand.leaf in self._spent for summand in seen.affine.summands):
            return None
        return seen

    def _is_unread_affine(self, node: cp.Expression) -> bool:
        return type(node) in AFFINE_ATOMS and varies(node) and self._recalled(node) is None

    def _read_upwards(self, expression: cp.Expression) -> None:
        """From the leaves up, so that no reading recurses far."""
        heights, self._heights = self._heights, [0]
        for node in postorder(expression.args, self._is_unread_affine):
            self(node)
        self._heights = heights

    def _read(self, expression: cp.Expression) -> Affine:
        if not expression.size:
            return Affine(0)
        if isinstance(expression, cp.Variable):
            return self._leaf(expression)
        is_negation = isinstance(expression, NegExpression) and len(self._heights) <= SHALLOW
        if not varies(expression) and not is_negation:
            constant = self.names.vector(expression, "bdhg")
            is_negative = constant.is_literal and constant.value < 0
            return (
                -Affine.of(-constant, expression.size) if is_negative else Affine.of(constant, expression.size)
            )
        if id(expression) not in self._readings:
            self._readings[id(expression)] = found = read(expression, self.names)
            self.required += found.parts if isinstance(found, Lifted) else ()
        match self._readings[id(expression)]:
            case None if rule := self._rules.get(type(expression)):
                return rule(self, expression)
            case None:
                raise refusal_of(expression)
            case Reading() as reading:
                level = Variable("t", expression.size, expression.shape)
                self.pending[level] = Pending(level, expression.shape, reading)
                self._copies[id(expression)] += 1
                if self._copies[id(expression)] > MOST_COPIES:
                    self._pinned.add(level)
                return Affine.of(level)
            case Lifted(rewritten) | rewritten:
                return self(rewritten)

    def _leaf(self, variable: cp.Variable) -> Affine:
        """The user's variables are known beforehand, so any other was brought by the graph of an atom."""
        if id(variable) not in self._leaves:
            is_symmetric = variable.ndim == 2 and variable.size > 1 and variable.is_symmetric()
            label = given_name(variable)
            label = label if label in ("t", "u", "U") else "u"
            self.declare(variable, Affine.of(Variable(label, variable.size, variable.shape, is_symmetric)))
        return self._leaves[id(variable)][1]

    def _defined(self, affine: Affine) -> Affine:
        state = Affine.of(Variable("z", affine.size))
        self.definitions.append(Term.of(ORIGIN, affine - state, "ν"))
        self._pinned.update(affine.variables)
        return state


def _has_long_chains(affine: Affine) -> bool:
    """Whether chains that could not be multiplied out, as with Parameters, are many or are very long."""
    lengths = [len(summand.maps) for summand in affine.summands if len(summand.maps) > MOST_MAPS]
    return bool(lengths) and (len(affine.summands) > MOST_SUMMANDS or max(lengths) > 2 * MOST_MAPS)
