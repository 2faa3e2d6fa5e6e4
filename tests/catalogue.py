"""Each divergence and norm of the language, beside its definition written out in NumPy."""

from functools import partial

import numpy as np
from scipy.special import rel_entr

import divmin as dm


def _alpha(p, q, a):
    return np.sum(q * ((p / q) ** a - a * p / q + a - 1)) / (a * (a - 1))


def _beta(p, q, k):
    return np.sum(p**k + (k - 1) * q**k - k * p * q ** (k - 1)) / (k * (k - 1))


def _logit(p, q, L=0.1, U=4):
    t, g = p / q, (U - L) / ((1 - L) * (U - 1))
    return np.sum(q * (rel_entr(t - L, 1 - L) + rel_entr(U - t, U - 1))) / g


def _metric(size):
    return np.eye(size) + 0.3 / (1 + abs(np.subtract.outer(range(size), range(size))))


DIVERGENCES = {
    "kl": (dm.kl, lambda p, q: np.sum(rel_entr(p, q) - p + q)),
    "neg_entropy": (lambda p, q: dm.neg_entropy(p), lambda p, q: np.sum(rel_entr(p, 1))),
    "reverse_kl": (dm.reverse_kl, lambda p, q: np.sum(rel_entr(q, p) + p - q)),
    "pearson": (dm.pearson, lambda p, q: np.sum((p - q) ** 2 / q)),
    "neyman": (dm.neyman, lambda p, q: np.sum((p - q) ** 2 / p)),
    "hellinger": (dm.hellinger, lambda p, q: np.sum((p**0.5 - q**0.5) ** 2)),
    "total_variation": (dm.total_variation, lambda p, q: np.sum(abs(p - q)) / 2),
    "jensen_shannon": (
        dm.jensen_shannon,
        lambda p, q: np.sum(rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)) / 2,
    ),
    **{
        f"alpha {a}": (partial(dm.alpha, order=a), partial(_alpha, a=a))
        for a in (-1, -0.7, 0.3, 0.5, 1.5, 2, 3)
    },
    "tsallis": (partial(dm.tsallis, order=1.7), lambda p, q: 1.7 * _alpha(p, q, 1.7)),
    "bounded_logit": (partial(dm.bounded_logit, lower=0.1, upper=4), _logit),
    "squared_euclidean": (dm.squared_euclidean, lambda p, q: np.sum((p - q) ** 2) / 2),
    "mahalanobis": (
        lambda p, q: dm.mahalanobis(p, q, _metric(len(q))),
        lambda p, q: (p - q) @ _metric(len(q)) @ (p - q) / 2,
    ),
    "itakura_saito": (dm.itakura_saito, lambda p, q: np.sum(p / q - np.log(p / q) - 1)),
    **{f"beta {k}": (partial(dm.beta, order=k), partial(_beta, k=k)) for k in (-0.5, 0.5, 1.5, 3)},
    "fermi_dirac": (dm.fermi_dirac, lambda p, q: np.sum(rel_entr(p, q) + rel_entr(1 - p, 1 - q))),
}

WEIGHTS = np.array([1, 2, 0.5, 3])

# For residuals of four entries.
NORMS = {
    **{f"l{p}": (partial(dm.norm, ord=p), partial(np.linalg.norm, ord=p)) for p in (1, 1.5, 2, 3, np.inf)},
    "weighted": (partial(dm.norm, ord=3, weights=WEIGHTS), lambda r: np.linalg.norm(WEIGHTS * r, 3)),
    "group": (
        partial(dm.group_norm, groups=[[0, 2], [1, 3]]),
        lambda r: np.hypot(r[0], r[2]) + np.hypot(r[1], r[3]),
    ),
    "mahalanobis": (partial(dm.mahalanobis_norm, W=_metric(4)), lambda r: (r @ _metric(4) @ r) ** 0.5),
    "singular": (
        partial(dm.mahalanobis_norm, W=np.eye(4) - 0.25),
        lambda r: np.linalg.norm(r - r.mean()),
    ),
    "top_k": (partial(dm.top_k_norm, k=2), lambda r: np.sort(abs(r))[-2:].sum()),
    "nuclear": (partial(dm.nuclear_norm, shape=(2, 2)), lambda r: np.linalg.norm(r.reshape(2, 2), "nuc")),
    "spectral": (partial(dm.spectral_norm, shape=(2, 2)), lambda r: np.linalg.norm(r.reshape(2, 2), 2)),
}


def instance(seed=0, n=12, d=4):
    """Features, a prior, and a target that some positive distribution meets but the prior does not."""
    rng = np.random.default_rng(seed)
    F, q = rng.standard_normal((n, d)), rng.dirichlet(np.full(n, 20))
    p = q * np.exp(0.35 * F.sum(axis=1) / np.sqrt(d))
    return F, q, p @ F / p.sum()
