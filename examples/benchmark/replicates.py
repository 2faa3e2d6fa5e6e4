"""Replicate weights for a survey with two margins and two means, against one solve from scratch."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import Row, timed, verified

import divmin as dm

SPEC = """
support = {{ data = "none.csv", mass = {mass}{cap} }}
objective = {{ prior = "w", replicates = "r*" }}

[[constraint]]
features = ["a", "b", "x", "y"]
mean.a = {{ 0 = 0.15, 1 = 0.25, 2 = 0.2, 3 = 0.225, 4 = 0.175 }}
mean.b = {{ 0 = 0.15, 1 = 0.15, 2 = 0.15, 3 = 0.2, 4 = 0.175, 5 = 0.175 }}
mean.x = 0.1
mean.y = -0.05
"""


def rows(quick: bool) -> Iterator[Row]:
    n, count = (600, 2) if quick else (10_000, 80)
    rng = np.random.default_rng(0)
    columns = {"w": rng.uniform(1, 3, n), "a": rng.integers(5, size=n), "b": rng.integers(6, size=n)}
    columns |= {"x": rng.standard_normal(n), "y": rng.standard_normal(n)}
    table = pd.DataFrame(columns | {f"r{k}": columns["w"] * rng.poisson(1, n) for k in range(count)})
    for words, cap in (("", ""), (", capped", ', upper = "1.6 * w"')):
        with TemporaryDirectory() as folder:
            (spec := Path(folder, "spec.toml")).write_text(SPEC.format(mass=2 * n, cap=cap))
            problem = dm.load(spec, data=table)
        ours = timed(problem.solve_replicates)[0]
        cold = timed(lambda problem=problem: verified(problem.solve(method="newton")), repeats=10)[0]
        task = f"{count} bootstrap replicates{words}, n = {n:,}"
        yield Row(task, "one cold solve by Newton", ours, cold)
