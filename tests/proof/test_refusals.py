"""For each line of the checker that refuses, an input that is refused by that line, and by none before it."""

import ast
import io
import json
import re
import traceback
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from divmin import ModelError, proof
from divmin.proof import points, rationals, storage, validation
from divmin.proof.checker import ProofCertificate, ProofChecker, RelaxedRows
from divmin.proof.intervals import Interval
from divmin.proof.matrices import BlockMatrix, PlacedBlock
from divmin.proof.norms import Ellipsoid, PowerOfNorm, WeightedLp
from divmin.proof.points import PointWithBasis
from divmin.proof.refusal import Refusal
from divmin.proof.separable import SeparableSum
from divmin.proof.statement import Group, Renyi, StatedProblem, StatedTerm

INF, ONE = np.inf, Interval.of(1.0)


def floats(*values):
    return np.array(values, float)


def indices(*values):
    return np.array(values, np.int64)


def function(name="neg_entropy", *parameters, family="plain", prior=1.0, weight=ONE):
    return SeparableSum(
        name, tuple(np.array(a, float) for a in parameters), family, np.array(prior, float), weight
    )


def term(f, entries=(0, 1), levels=()):
    return StatedTerm(f, indices(*entries), indices(*levels))


def problem(rows=((1, 1, -1),), bounds=((0, 0),), terms=None, layout=np.asarray, **changes):
    """Two unknowns and the constant. By default it is min Σ x log x with x₀ + x₁ = 1."""
    A, (lower, upper) = floats(*rows), floats((-INF, INF), (-INF, INF), (1, 1), *bounds).T
    matrix, groups = (
        BlockMatrix(len(A), 3, (PlacedBlock(0, 0, layout(A)),)),
        (Group("x", 3), Group("row", len(A))),
    )
    return replace(StatedProblem(matrix, lower, upper, terms or (term(function()),), groups), **changes)


def point(x=(0.5, 0.5), rows=(), columns=()):
    return PointWithBasis(floats(*x, 1), indices(*rows), np.zeros(len(rows)), indices(*columns))


def prices(*y):
    return PointWithBasis(floats(*y))


def check(statement=None, **witnesses):
    return lambda: ProofChecker(statement or problem()).findings(
        ProofCertificate(statement or problem(), **witnesses)
    )


def with_term(*arguments, **options):
    return check(problem(terms=(term(*arguments, **options),)))


def limited(module, name, limit, action):
    def run():
        with mock.patch.object(module, name, limit):
            action()

    return run


def twice(second, **options):
    """The equation and a near copy of it, which is relaxed."""
    statement = problem(((1, 1, -1), second), ((0, 0), options.pop("bounds", (0, 0))), **options)
    return check(statement, primal=point(), relaxation=RelaxedRows(indices(1), indices(0), indices(0)))


def in_file(header=lambda text: text, member=lambda name, content: content, compression=zipfile.ZIP_STORED):
    """Reads a sound certificate, after changes to its header or to its arrays."""

    def run():
        storage.save(ProofCertificate(problem(layout=sparse.csr_array)), path := Path("c.npz"))
        with zipfile.ZipFile(path) as archive:
            contents = {name: archive.read(name) for name in archive.namelist()}
        text = header(contents.pop(storage.HEADER).decode())
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, content in contents.items():
                archive.writestr(name, member(name, content))
            if text:
                archive.writestr(storage.HEADER, text)
        storage.load(path)

    return run


def with_array(name, values):
    np.save(buffer := io.BytesIO(), values)
    return in_file(member=lambda each, content: buffer.getvalue() if each == name else content)


def with_key(key, value):
    return in_file(lambda text: json.dumps(json.loads(text) | {key: value}))


L2 = PowerOfNorm(WeightedLp(2.0, np.array(1.0)), 1.0, ONE)
BALL = problem(((0, 0, 0.5),), ((-INF, INF),), (term(L2, levels=[3]),))
FULL = problem(((1, 2, -1), (3, 4, -1)), ((0, 0), (0, 0)))
HELD = check(FULL, primal=point(rows=[0, 1], columns=[0, 1]))
CASES = {
    "does not round as IEEE": limited(validation, "rounds_to_nearest", lambda: False, check()),
    "bounds do not fit": check(problem(lower=floats(0, 0, 1))),
    "bound is not a number": check(problem(bounds=((np.nan, 0),))),
    "not fixed at 1": check(problem(upper=floats(INF, INF, 2, 0))),
    "block does not fit": check(problem(A=BlockMatrix(1, 3, (PlacedBlock(0, 1, np.ones((1, 3))),)))),
    "is not finite, or is larger": check(problem(((1, np.nan, -1),))),
    "names do not fit": check(problem(groups=(Group("x", 3),))),
    "entries do not increase": with_term(function(), (-1, 0)),
    "in two terms": check(problem(terms=(term(function()), term(function(), [1])))),
    "transform is not increasing": check(problem(transform=Renyi(2.0, 1.0, -ONE, ONE))),
    "equal runs": with_term(function(), [0], [1, 3]),
    "weight is not positive": with_term(function(weight=-ONE)),
    "not in the checker's table": with_term(function("sine")),
    "data do not fit": with_term(function("alpha", np.nan)),
    "prior is not positive": with_term(function(family="csiszar", prior=[1, -1])),
    "has a kink": with_term(function("total_variation", family="bregman")),
    "an order is 0 or 1": with_term(function("alpha", 1)),
    "an exponent is 0 or 1": with_term(function("beta", 0)),
    "is not above 1": with_term(function("even_power", 0.5)),
    "do not enclose 1": with_term(function("bounded_logit", 2, 3)),
    "slopes of a kink decrease": with_term(function("kink", 1, -1)),
    "threshold of Huber": with_term(function("huber", -1)),
    "power of a norm": with_term(replace(L2, k=0.5)),
    "is no norm": with_term(replace(L2, norm=WeightedLp(0.5, np.array(1.0)))),
    "form has more than": limited(
        validation, "LARGEST_FORM", 1, with_term(replace(L2, norm=Ellipsoid(np.eye(2), False)))
    ),
    "not symmetric": with_term(replace(L2, norm=Ellipsoid(floats((1, 9), (0, 1)), False))),
    "positive definite": with_term(replace(L2, norm=Ellipsoid(floats((1, 2), (2, 1)), False))),
    "point does not fit": check(primal=point(rows=[0])),
    "must hold exactly": limited(points, "MOST_HELD", 1, HELD),
    "too many entries": limited(points, "MOST_RATIONALS", 1, HELD),
    "too large for rationals": limited(rationals, "MOST_WORK", 1, HELD),
    "dependent in the columns": check(problem(((0, 1, -1),)), primal=point(rows=[0], columns=[0])),
    "coordinate of a point": check(problem(((1e-300, 1, -1),)), primal=point(rows=[0], columns=[0])),
    "misses a bound on row": check(primal=point((0.5, 0.5 - 2.0**-54))),
    r"misses a bound on x\[0\]": check(primal=point((0, 1 + 2.0**-52), [0], [0])),
    "the point exceeds": check(BALL, primal=point()),
    "objective is not finite at the point": check(
        problem(terms=(term(function("burg")),)), primal=point((0, 1))
    ),
    "not distinct equations": twice((1, 1, -1), bounds=(0, 1)),
    "no exact combination": twice((1, 1 + 2.0**-52, -1)),
    "more than rounding": twice((1, 1, -1.001)),
    "argument of a function": twice((1, 1, -1), terms=(term(function("square"), [4]),)),
    "outside the domain of the dual": check(problem(bounds=((0, INF),)), dual=prices(1)),
    r"multiplier of row\[1\]": check(
        problem(((1, 0, 0), (0, 0, 1)), ((-INF, INF), (1, 1)), (term(L2, [3], [4]),)), dual=prices(0, 1)
    ),
    "outside the ball": check(problem(terms=(term(L2),)), dual=prices(-0.8)),
    "dual objective is not finite": check(dual=prices(-1000)),
    "does not separate": check(separation=prices(1)),
    "no such file": lambda: storage.load(Path("missing.npz")),
    "it is larger than": limited(storage, "LARGEST_FILE", 10_000, in_file(lambda text: text + " " * 10_000)),
    "it is compressed": in_file(compression=zipfile.ZIP_DEFLATED),
    "no header": in_file(lambda text: None),
    "header is too large": limited(storage, "LARGEST_HEADER", 5000, in_file(lambda text: text + " " * 5000)),
    "of another kind": with_key("format", "other"),
    "upgrade divmin": with_key("version", 2),
    "wrong type": in_file(lambda text: text.replace('"is_maximum": false', '"is_maximum": "no"')),
    "other than numbers": with_array("0.npy", np.array([print], object)),
    "size that it claims": in_file(member=lambda name, content: content.replace(b"(3,), }  ", b"(300,), }")),
    "offsets of a sparse matrix": with_array("2.npy", indices(3, 0)),
    "two entries in one place": with_array("1.npy", indices(0, 0, 2)),
}
REFUSING = {"require", "_require_none", "Refusal"}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(action):
    with np.errstate(all="ignore"), pytest.raises((Refusal, ModelError)) as caught:
        action()
    return caught.value if caught.type is Refusal else caught.value.__context__


@pytest.mark.parametrize("reason", CASES)
def test_a_refusal(reason):
    assert re.search(reason, str(refusal(CASES[reason])))


def test_every_line_that_refuses_has_a_case():
    frames = (frame for case in CASES.values() for frame in traceback.extract_tb(refusal(case).__traceback__))
    reached = {(Path(frame.filename).name, frame.lineno) for frame in frames}
    lines = {
        (path.name, node.lineno)
        for path in Path(proof.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).removeprefix("self.") in REFUSING
    }
    assert len(lines) > 50 and lines - reached == set()


def test_the_problems_of_the_cases_pass_with_sound_points():
    found = check(primal=point(), dual=prices(np.log(2) - 1))()
    assert found.is_qualified and found.lower <= -np.log(2) <= found.upper < found.lower + 1e-13
    assert twice((1, 1, -1 + 2.0**-53))().relaxed
    in_file()()


def test_a_point_on_a_steep_edge_or_on_a_curved_one_does_not_qualify():
    with np.errstate(all="ignore"):
        assert not check(primal=point((0, 1)))().is_qualified
        assert check(BALL, primal=point((0, 0.1)))().is_qualified
        apex = problem(((0, 0, 0),), ((-INF, INF),), (term(L2, levels=[3]),))
        assert not check(apex, primal=point((0, 0)))().is_qualified


def test_a_relaxed_row_lowers_the_bound_by_its_multiplier_times_its_miss():
    """Without that, large multipliers of two rows that disagree would prove any lower bound."""
    statement = problem(((1, 1, -1), (1, 1, -1 + 2.0**-50)), ((0, 0), (0, 0)))
    relaxation = RelaxedRows(indices(1), indices(0), indices(0))
    found = check(statement, primal=point(), dual=prices(-(2.0**52), 2.0**52), relaxation=relaxation)()
    assert found.lower <= -np.log(2)


@pytest.mark.parametrize(
    "f",
    [
        function("square"),
        function("kink", -1, 1),
        function("square", family="bregman"),
        PowerOfNorm(WeightedLp(2.0, np.array(1.0)), 2.0, ONE),
    ],
)
def test_a_price_of_zero_drops_a_constraint_and_leaves_it_no_multiplier(f):
    """min x₁ with f(x₀) ≤ 4, x₁ ≥ 1 and x₁ ≥ x₀ + 3. The row of x₀ + 3 may be priced only if f is."""
    rows, bounds = ((0, 0, 4), (0, 1, -1), (-1, 1, -3)), ((-INF, INF), (0, INF), (0, INF))
    checker = ProofChecker(problem(rows, bounds, (term(f, [0], [3]), term(function("kink", 1, 1), [1]))))
    with np.errstate(all="ignore"):
        assert 1 - 1e-14 < checker.lower_bound(prices(0, -1, 0)) <= 1
        with pytest.raises(Refusal):
            checker.lower_bound(prices(0, 0, -1))
