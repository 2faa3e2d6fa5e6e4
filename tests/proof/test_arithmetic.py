"""Every operation of the checker encloses the true value, and is narrow."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from flint import arb
from scipy import sparse

from divmin.proof import intervals
from divmin.proof.generators import GENERATORS
from divmin.proof.intervals import Interval
from divmin.proof.matrices import BlockMatrix, PlacedBlock
from divmin.proof.norms import Ellipsoid, WeightedLp
from divmin.proof.prover.expansions import product
from tests.proof import oracle
from tests.proof.oracle import derivative, holds, real

U = 2.0**-53


@pytest.fixture(autouse=True)
def _precision():
    with oracle.precisely(), np.errstate(all="ignore"):
        yield


def scattered(rng, shape, decades):
    return rng.normal(size=shape) * 10.0 ** rng.uniform(-decades, decades, shape)


def fractions(values):
    return np.vectorize(Fraction, otypes=[object])(values.toarray() if sparse.issparse(values) else values)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("scale", [1, 1e-160, 1e-310])
def test_the_four_operations(operation, scale):
    rng = np.random.default_rng(0)
    x, y = np.sort(scattered(rng, (2, 2, 200), 3) * scale, axis=1)
    z = operation(Interval(*x), Interval(*y))
    for k in range(200):
        if operation is operator.truediv and y[0, k] <= 0 <= y[1, k]:
            assert np.isnan(z.lo[k]) and np.isnan(z.hi[k])
        else:
            assert all(
                holds(z.lo[k], z.hi[k], operation(a, b)) for a in fractions(x[:, k]) for b in fractions(y[:, k])
            )


def test_log_and_exp_err_by_less_than_their_analysis_says():
    """They are charged 16u, and said to err by less than 10u and 6u."""
    rng = np.random.default_rng(1)
    near = np.concatenate([each * (1 + scattered(rng, 500, 7) * 1e-9) for each in (1, 0.5**0.5, 2**0.5)])
    positive = np.concatenate([2.0 ** rng.uniform(-1074, 1023, 2000), rng.uniform(0.3, 3, 3000), near])
    exponents = np.concatenate(
        [rng.uniform(-700, 700, 3000), scattered(rng, 500, 8) * 1e-8, near * np.log(2) / 2]
    )
    for f, true, x, bound in (intervals.log, arb.log, positive, 10), (intervals.exp, arb.exp, exponents, 6):
        z = f(Interval.of(x))
        for lo, hi, value in zip(z.lo, z.hi, (true(real(each)) for each in x), strict=True):
            assert holds(lo, hi, value)
            assert abs((real(lo) + real(hi)) / 2 - value) <= bound * U * abs(value)


def test_no_bound_rests_on_numpys_log_or_exp(monkeypatch):
    for name in "log", "exp", "log1p", "expm1", "power":
        monkeypatch.delattr(np, name)
    z = intervals.power(Interval.of(3.0), 0.3)
    assert holds(z.lo, z.hi, arb(3) ** arb(0.3))


def test_the_edges_of_the_elementary_functions():
    z = intervals.exp(Interval.of([-1e4, -720.0, 705.0]))
    assert all(holds(lo, hi, arb(x).exp()) for lo, hi, x in zip(z.lo, z.hi, (-1e4, -720, 705), strict=True))
    z = intervals.xlogx(Interval.of([0, 5e-324, 1e-305]))
    assert z.lo[0] <= 0 <= z.hi[0] and holds(z.lo[2], z.hi[2], arb(1e-305) * arb(1e-305).log())
    assert (
        intervals.power(Interval.of(0.0), 0.5).lo == 0 and intervals.power(Interval.of(0.0), -1.0).hi == np.inf
    )
    for f in intervals.log, intervals.sqrt, intervals.xlogx:
        assert np.isnan(f(Interval.of(-1e-300)).lo)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("shape", "decades"), [((3, 5000), 1), ((30, 7), 20), ((4, 9), 110)])
def test_products_with_a_matrix(layout, shape, decades):
    rng = np.random.default_rng(2)
    A, x = scattered(rng, shape, decades), scattered(rng, shape[1], decades) * 1e-150 ** (decades > 100)
    A[0, -1] = -A[0, :-1] @ x[:-1] / x[-1] if decades == 1 else 0
    M = BlockMatrix(
        *shape, (PlacedBlock(0, 0, layout(A)), PlacedBlock(1, 1, layout(A[:2, :3].copy()), is_negated=True))
    )
    true = fractions(A) @ fractions(x)
    true[1:3] -= fractions(A[:2, :3]) @ fractions(x[1:4])
    z = M.enclose(x)
    assert [Fraction(int(each.p), int(each.q)) for each in M.exact(x)] == list(true)
    assert all(map(holds, z.lo, z.hi, true))
    if decades == 1:  # The first row cancels, and yet its width is far below the textbook's nu|A||x|.
        assert z.hi[0] - z.lo[0] < shape[1] / 50 * U * abs(A[0]) @ abs(x)


def test_a_product_of_matrices_is_held_without_rounding():
    rng = np.random.default_rng(3)
    A, B = scattered(rng, (3, 4), 5), scattered(rng, (4, 2), 5)
    assert np.all(sum(map(fractions, product([A], [sparse.csr_array(B)]))) == fractions(A) @ fractions(B))


def on_ratio(term):
    return lambda t: term(t, arb(1))


POSITIVE, LINE = (1e-3, 0.4, 1.0, 1.7, 30.0), (-9.0, -0.2, 0.1, 3.0)
TERMS = {name: on_ratio(term) for name, _, term in oracle.DIVERGENCES}
TABLE = [
    *(
        (name, (), TERMS[name], POSITIVE)
        for name in ["kl", "reverse_kl", "pearson", "neyman", "hellinger", "jensen_shannon"]
    ),
    *(("alpha", (a,), on_ratio(oracle.alpha(a)), POSITIVE) for a in (-2.0, 0.3, 2.5)),
    *(("beta", (a,), lambda t, a=a: t ** arb(a) / (a * (arb(a) - 1)), POSITIVE) for a in (-2.0, 0.3, 2.5)),
    *(("power", (a,), lambda t, a=a, c=c: c * t ** arb(a), POSITIVE) for a, c in ((-1, 1), (0.5, -1), (3, 1))),
    ("even_power", (4.0,), lambda t: t * t * t * t, LINE),
    ("bounded_logit", (0.125, 7.3), TERMS["bounded_logit"], (0.13, 0.9, 7.2)),
    ("neg_entropy", (), lambda t: t * t.log(), POSITIVE),
    ("burg", (), lambda t: -t.log(), POSITIVE),
    ("total_variation", (), lambda t: abs(t - 1) / 2, LINE),
    ("fermi_dirac", (), lambda t: t * t.log() + (1 - t) * (1 - t).log(), (1e-3, 0.4, 0.99)),
    ("half_square", (), lambda t: t * t / 2, LINE),
    ("square", (), lambda t: t * t, LINE),
    ("positive_square", (), lambda t: t * t * (t > 0), LINE),
    ("exp", (), arb.exp, LINE),
    ("logistic", (), lambda t: (1 + t.exp()).log(), LINE),
    ("kink", (-0.3, 2.0), lambda t: t * (2 if t > 0 else -0.3), LINE),
    ("huber", (0.5,), lambda t: t * t if abs(t) < 0.5 else abs(t) - 0.25, LINE),
]


def test_the_table_below_has_every_generator():
    assert {row[0] for row in TABLE} == set(GENERATORS)


@pytest.mark.parametrize(("name", "parameters", "true", "points"), TABLE)
def test_each_generator_with_its_slope_and_its_conjugate(name, parameters, true, points):
    """The conjugate is held to Fenchel and Young's equality. The slack is that of the differences."""
    h = GENERATORS[name](*(np.array(each, float) for each in parameters))
    least, most = (Interval.of(end) for end in h.slopes)
    for t in points:
        value, s = true(arb(t)), derivative(true, arb(t))
        slope = h.slope(Interval.of(t))
        conjugate = h.conjugate(slope.clip(least.lo, most.hi))
        for z, exact in (h.value(Interval.of(t)), value), (slope, s), (conjugate, s * t - value):
            assert holds(z.lo, z.hi, exact) or abs(exact - float(z.middle)) < 1e-40
            assert z.hi - z.lo < 1e-10 * (1 + abs(z.hi))


@pytest.mark.parametrize("p", [1, 1.3, 2, 7, np.inf])
def test_a_norm_and_its_dual(p):
    def length(values, p):
        return max(values) if p == np.inf else sum(each**p for each in values) ** (1 / p)

    rng = np.random.default_rng(4)
    z, w = scattered(rng, 6, 3) * 1e100, rng.uniform(0.1, 9, 6)
    norm, table = WeightedLp(p, w), Interval.of(z[None])
    dual = {1: np.inf, np.inf: arb(1)}.get(p) or arb(p) / (arb(p) - 1)
    for found, operation, order in (
        (norm.lengths, operator.mul, arb(p)),
        (norm.dual_lengths, operator.truediv, dual),
    ):
        true = length([abs(operation(real(a), real(b))) for a, b in zip(z, w, strict=True)], order)
        assert holds(found(table).lo[0], found(table).hi[0], true)


def test_an_ellipsoid_and_its_dual():
    W, z = np.array([[1, 0.999999], [0.999999, 1]]) * [[1e8, 1], [1, 1e-8]], np.array([3e-5, -2e3])
    (a, b), (_, d), (x, y) = *fractions(W), fractions(z)
    norm, table = Ellipsoid(W, is_inverted=False), Interval.of(z[None])
    squares = a * x * x + 2 * b * x * y + d * y * y, (d * x * x - 2 * b * x * y + a * y * y) / (a * d - b * b)
    for found, square in zip((norm.lengths(table), norm.dual_lengths(table)), squares, strict=True):
        assert holds(found.lo[0], found.hi[0], real(square).sqrt()) and found.hi < found.lo * (1 + 1e-7)
