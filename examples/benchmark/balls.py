"""The worst mean over a divergence ball, against the penalised problem that has the same solution."""

from collections.abc import Iterator

import numpy as np
from measuring import Row, timed, verified

import divmin as dm

# The divergence, the number of moment constraints, and whether the losses are Student's t₅ in place of normal.
CASES = (
    ("KL", dm.kl, 0, False),
    ("KL", dm.kl, 0, True),
    ("KL", dm.kl, 20, False),
    ("χ²", dm.pearson, 0, False),
    ("Reverse KL", dm.reverse_kl, 0, False),
    ("Reverse KL", dm.reverse_kl, 0, True),
)


def rows(quick: bool) -> Iterator[Row]:
    n, rng = 2_000 if quick else 1_000_000, np.random.default_rng(0)
    for name, divergence, count, is_heavy in CASES:
        losses = rng.standard_t(5, n) if is_heavy else rng.standard_normal(n)
        features = rng.standard_normal((n, count)) + 0.2 * losses[:, None]

        def solve(price: float | None = None, divergence=divergence, features=features, losses=losses) -> float:
            p = dm.Distribution(n)
            gain, distance = p.expect(losses), divergence(p)
            moments = [p.expect(features) == 0.01] if features.size else []
            if price is not None:
                return verified(
                    dm.Problem(dm.Maximize(gain - price * distance), moments).solve(method="newton")
                ).value
            ball = distance <= 0.01
            return verified(dm.Problem(dm.Maximize(gain), [ball, *moments]).solve(method="newton"))[ball]

        ours, price = timed(solve)
        task = f"{name} ball{f', {count} moments' if count else ''}{', heavy tails' * is_heavy}, n = {n:,}"
        penalised = timed(lambda solve=solve, price=price: solve(price))[0]
        yield Row(task, "the penalised problem", ours, penalised)
