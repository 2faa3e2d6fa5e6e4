"""The worst mean over a divergence ball, against the penalised problem that has the same solution."""

from collections.abc import Iterator

import numpy as np
from measuring import Row, timed, verified

import divmin as dm

CASES = (("KL", dm.kl, 0), ("KL", dm.kl, 20), ("χ²", dm.pearson, 0), ("Reverse KL", dm.reverse_kl, 0))


def rows(quick: bool) -> Iterator[Row]:
    n, rng = 2_000 if quick else 1_000_000, np.random.default_rng(0)
    losses = rng.standard_normal(n)
    for name, divergence, count in CASES:
        features = rng.standard_normal((n, count)) + 0.2 * losses[:, None]

        def solve(price: float | None = None, divergence=divergence, features=features) -> float:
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
        task = f"{name} ball{f', {count} moments' if count else ''}, n = {n:,}"
        penalised = timed(lambda solve=solve, price=price: solve(price))[0]
        yield Row(task, "the penalised problem", ours, penalised)
