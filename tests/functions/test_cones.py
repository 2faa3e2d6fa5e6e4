"""Sets of several arguments: their support functions, their nearest points and the room inside them."""

import cvxpy as cp
import numpy as np
import pytest

from divmin.expressions import Data, RowSums, literal
from divmin.functions import Box, Perspective
from divmin.functions.cones import ExponentialCone, MeanCone, NormCone
from divmin.functions.epigraphs import Epigraph, PerspectiveDomain
from divmin.functions.generators import atoms, entropies
from divmin.functions.matrices import Semidefinite, Symmetric
from divmin.functions.norms import Lp, Schatten

ONE_ROW, TWO_ROWS, ENTRIES = RowSums(1, 4), RowSums(2, 4), RowSums(4, 4)
SEPARABLE = {name: getattr(atoms, name) for name in ("EXP", "SQUARE", "POSITIVE_SQUARE")}
SEPARABLE |= {name: getattr(entropies, name) for name in ("NEG_ENTROPY", "BURG", "KL", "REVERSE_KL")}
SEPARABLE |= {"logistic": entropies.FERMI_DIRAC.conjugate}
SEPARABLE |= {f"power {k}": atoms.monomial(k) for k in (-2, -1, 0.3, 0.5, 3)}
SEPARABLE |= {
    "even power": atoms.monomial(4, even=True),
    "huber": atoms.Huber(literal(0.3)),
    "absolute": Box.between(-1, 1).conjugate,
    "positive part": Box.between(0, 1).conjugate,
    "weighted divergence": Perspective(entropies.KL, Data("q", np.arange(1.0, 5))).times(literal(2)),
}
CONES = {
    "second order": (NormCone(Lp(2), TWO_ROWS), (4, 2)),
    "l3": (NormCone(Lp(3), TWO_ROWS), (4, 2)),
    "l1": (NormCone(Lp(1), ONE_ROW), (4, 1)),
    "nuclear": (NormCone(Schatten((2, 2), True), ONE_ROW), (4, 1)),
    "exponential": (ExponentialCone(), (2, 2, 2)),
    "mean": (MeanCone(literal(0.25), ONE_ROW), (4, 1)),
    "weighted means": (MeanCone(Data("w", np.array([0.3, 0.7])), TWO_ROWS), (4, 2)),
    "semidefinite": (Semidefinite(3), (9,)),
    "symmetric": (Symmetric(3), (9,)),
    "wedge": (PerspectiveDomain(Box.between(0, 2), TWO_ROWS), (4, 2)),
}
SETS = CONES | {f"polar of {name}": (cone.conjugate, sizes) for name, (cone, sizes) in CONES.items()}
SETS |= {f"epigraph of {name}": (Epigraph(h, TWO_ROWS), (4, 2)) for name, h in SEPARABLE.items()}
SETS |= {
    "squared length": (Epigraph(atoms.SQUARE, ONE_ROW), (4, 1)),
    "entries": (Epigraph(atoms.EXP, ENTRIES), (4, 4)),
}
every_set = pytest.mark.parametrize("region, sizes", SETS.values(), ids=list(SETS))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def proximal(f, sizes, point):
    """The minimiser of f(x) + ½‖x − point‖², and f there, by a solver that sees only the conic form."""
    parts = [cp.Variable(size) for size in sizes]
    value, constraints, _ = f.conic(*parts)
    x = cp.hstack(parts)
    cp.Problem(cp.Minimize(value + cp.sum_squares(x - point) / 2), list(constraints)).solve("CLARABEL")
    return x.value, value.value


@every_set
def test_moreau_decomposition_and_fenchel_young_equality(region, sizes):
    point = np.random.default_rng(1).standard_normal(sum(sizes))
    (x, _), (y, support) = proximal(region, sizes, point), proximal(region.conjugate, sizes, point)
    assert x + y == pytest.approx(point, abs=1e-3)
    assert region.to_feasible(x) == pytest.approx(x, abs=1e-5)
    assert region.conjugate(region.conjugate.domain.to_feasible(y)) == pytest.approx(support, abs=1e-4)
    assert support == pytest.approx(x @ y, abs=1e-3)


@every_set
def test_a_retracted_point_is_in_the_set(region, sizes):
    inside = region.to_feasible(np.random.default_rng(2).uniform(0.3, 2, sum(sizes)))
    assert proximal(region, sizes, inside)[0] == pytest.approx(inside, rel=1e-3, abs=2e-3)


@every_set
def test_the_room_is_inside_the_set_and_there_is_none_outside(region, sizes):
    generator, region = np.random.default_rng(3), (region.hull or [region])[0]
    centre = region.centre(np.ones(sum(sizes)))
    assert np.all(region.interior_radius(centre) > 0)
    for point in centre + generator.standard_normal((30, centre.size)) * np.geomspace(0.02, 2, 30)[:, None]:
        room = np.minimum(region.interior_radius(point), 10)
        corners = point + room * generator.choice([-1, 1], (10, centre.size))
        assert not np.all(room > 0) or [region(corner) for corner in corners] == [0] * 10
