"""Every linear map against its adjoint, and each of its views against its matrix."""

import importlib
import inspect
import pkgutil

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import divmin as dm
from divmin import expressions as ex
from divmin.duality import merged
from divmin.expressions import Affine, Data, LinearMap, Variable, dense, nodes
from divmin.expressions.maps import Root
from divmin.expressions.stacks import QuadraticRows, Stacked
from divmin.expressions.tables import InfiniteCosts, InnerProducts, MarginalSums
from divmin.expressions.trellis import PairFeatures
from divmin.solve.structure import centring

RNG = np.random.default_rng(0)
TALL = RNG.standard_normal((6, 4))
A = Data("A", TALL)


def maps_in(tree):
    return [node for node in nodes(tree) if isinstance(node, LinearMap)]


def maps_of_cvxpy():
    X, x = cp.Variable((4, 3)), cp.Variable(4)
    images = [TALL @ X, X.T @ TALL.T, TALL[0] @ x, cp.sum(X, axis=0), cp.diag(x), X[1:3, ::2], cp.cumsum(x)]
    images += [cp.trace(X[:3]), cp.kron(TALL[:2, :2], X), cp.hstack([x, x[::-1]]), cp.diff(x)]
    problem = cp.Problem(cp.Minimize(sum(cp.sum(cp.exp(image)) for image in images)))
    return maps_in(dm.from_cvxpy(problem).declaration.form)


def map_of_large_centred_features():
    p = dm.Distribution(6)
    form = dm.Problem(dm.kl(p), [p.expect(TALL + 100) == 100]).declaration.form
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(centring, "COPIED_BELOW", 0)
        return maps_in(centring.centred(merged(form)).affines)


PRINTED = [
    ex.Diagonal(Data("w", TALL[0]), 4),
    ex.Diagonal(ex.literal(-2), 3),
    ex.Matrix(A),
    ex.Matrix(Data("A", sparse.csr_array(TALL * (TALL > 0)))),
    ex.Matrix(Data("a", TALL[:1])),
    Root(A, square=Data("P", TALL.T @ TALL)),
    ex.Features(A),
    ex.KernelFeatures(A),
    ex.LinearKernelFeatures(A),
    ex.Ones.of(5),
    ex.Padding(3, 5),
    ex.RowSums(1, 6),
    ex.RowSums(2, 6),
    ex.LabelSums(3, 6),
    ex.PerLabel(ex.Features(A), 3),
    PairFeatures(A),
    MarginalSums((2, 3), 0),
    MarginalSums((2, 3), 1),
    InnerProducts(Data("H", TALL, shape=(6, 2, 2)), table=(2, 2)),
    InnerProducts(Data("H", TALL[:1], shape=(2, 2)), table=(2, 2)),
    InfiniteCosts(Data("C", TALL[:1], shape=(2, 2)), table=(2, 2), forbidden=np.zeros(4, bool), sign=1),
    Stacked(Data("A", TALL, shape=(2, 3, 4)), count=2),
    QuadraticRows(A),
    *maps_of_cvxpy(),
]
PRINTED += [each.T for each in PRINTED]
# Only solvers meet these.
UNPRINTED = [each for A in map_of_large_centred_features() for each in (A, A.T)]
MAPS = PRINTED + UNPRINTED
every_map = pytest.mark.parametrize("A", MAPS, ids=lambda A: type(A).__name__)


def descendants(base):
    for each in base.__subclasses__():
        yield each
        yield from descendants(each)


def test_every_class_of_map_is_tried():
    for module in pkgutil.walk_packages(dm.__path__, "divmin."):
        if module.name != "divmin.__main__":
            importlib.import_module(module.name)
    classes = {each for each in descendants(LinearMap) if not inspect.isabstract(each)}
    assert classes - set(map(type, MAPS)) == set()


@every_map
def test_the_adjoint(A):
    rng = np.random.default_rng(1)
    y, x = (rng.standard_normal(size) for size in A.shape)
    assert A.T.shape == A.shape[::-1]
    assert y @ A(x) == pytest.approx(A.T(y) @ x, abs=1e-12)
    assert A.T.T(x) == pytest.approx(A(x), abs=1e-12)


@every_map
def test_numpy_and_cvxpy_agree_with_the_matrix(A):
    x, matrix = np.random.default_rng(2).standard_normal(A.shape[1]), dense(A.matrix)
    image = pytest.approx(matrix @ x, abs=1e-12)
    assert A(x) == image
    assert A.operator @ x == image
    assert A.conic(cp.Variable(x.size, value=x)).value == image
    assert A.magnitude(abs(x)) == pytest.approx(abs(matrix) @ abs(x))


@pytest.mark.parametrize("A", PRINTED, ids=lambda A: type(A).__name__)
def test_the_printed_formula_has_the_value_of_the_image(A):
    x, values = Variable("x", A.shape[1]), np.random.default_rng(3).standard_normal(A.shape[1])
    assert np.ravel(Affine.of(x).through(A).formula.evaluate({x: values})) == pytest.approx(A(values))
