"""Reweight the ANES 1996 extract, as little as KL allows, until its means are near given targets."""

from pathlib import Path

import pandas as pd

import divmin as dm

sample = pd.read_csv(Path(__file__).with_name("anes96.csv"))
targets = {"age": 44.0, "educ": 4.1, "income": 15.0}

p = dm.Distribution(sample)
residual = p.expect(list(targets)) - targets
balance = dm.norm(residual, 2, weights=1 / sample[list(targets)].std()) <= 0.01
problem = dm.Problem(dm.kl(p), [balance])
result = problem.solve()

print(problem, result, sep="\n\n")
print(f"\nDole's share: {sample.vote.mean():.1%} before, {result[p.expect('vote')]:.1%} after.")
