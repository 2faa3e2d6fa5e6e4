"""A function that is cut into strips is the same function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import kl_div

from divmin.expressions import Data
from divmin.functions import csiszar
from divmin.functions.generators.entropies import KL
from divmin.functions.strips import STRIP, Strips


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_prior_with_zeros_is_cut_with_its_entries(is_sorted):
    """Sorted, some strips have only zeros and some have none."""
    rng, size = np.random.default_rng(0), 3 * STRIP + 7
    q, s = rng.random(size) * (rng.random(size) < 0.5), rng.standard_normal(size)
    q = np.sort(q) if is_sorted else q
    f, p = csiszar(KL, Data("q", q)), q * np.exp(s)
    assert len(Strips.of(f, size).pieces) == 4
    assert Strips.of(f, size)(p) == pytest.approx(kl_div(p, q).sum())
    assert Strips.of(f, size)(p + 1) == np.inf
    assert_allclose(Strips.of(f.conjugate, size).link(s).point, p)
