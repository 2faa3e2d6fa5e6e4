"""Other data are really different, and still of the kind that a derivation may have relied on."""

import numpy as np
import pytest

from divmin.crosscheck.instances import Draw
from tests.catalogue import instance

F, Q, _ = instance()
DATA = {
    "q": Q,
    "K": F @ F.T,
    "labels": np.sign(F[:, 0]),
    "X": F - F.mean(axis=0),
    "T": np.array([[0.7, 0.3], [0.2, 0.8], [0.5, 0.5]]),
    "design": np.column_stack([np.ones(12), F]),
    "b": np.zeros(3),
    "lam": 0.5,
    "p": 3.0,
    "name": "text",
}


def drawn(seed):
    return Draw(np.random.default_rng(seed), orders=["p"]).data(DATA, DATA.keys())


@pytest.mark.parametrize("seed", range(10))
def test_structure_is_kept(seed):
    data = drawn(seed)
    assert np.array_equal(data["labels"], DATA["labels"]) and data["name"] == "text"
    assert data["q"].min() > 0 and data["q"].sum() == pytest.approx(1) and data["lam"] > 0 and data["p"] > 1
    eigenvalues = np.linalg.eigvalsh(data["K"])
    assert np.allclose(data["K"], data["K"].T) and abs(eigenvalues[:8]).max() < 1e-9 * eigenvalues[-1]
    assert np.allclose(data["X"].mean(axis=0), 0) and np.allclose(data["T"].sum(axis=1), 1)
    assert np.all(data["design"][:, 0] == 1)


def test_draws_are_fresh_and_span_orders_of_magnitude():
    draws = [drawn(seed) for seed in range(30)]
    weights = [data["lam"] for data in draws]
    assert min(weights) < 0.01 and max(weights) > 20 and all(data["b"].all() for data in draws)
    assert np.mean([np.sign(data["X"]) == np.sign(DATA["X"]) for data in draws]) == pytest.approx(0.5, abs=0.1)
