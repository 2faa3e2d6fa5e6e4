"""Reading a table: the whole of ``dm.load``, with every column in use, against ``pandas.read_csv``."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import Row, timed

import divmin as dm


def rows(quick: bool) -> Iterator[Row]:
    n, d = (200, 3) if quick else (1_000_000, 20)
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(n, d)).round(6)).add_prefix("x")
    with TemporaryDirectory() as folder:
        table, spec = Path(folder, "table.csv"), Path(folder, "spec.toml")
        frame.to_csv(table, index=False)
        features = json.dumps(list(frame.columns))
        spec.write_text(f'support.data = "table.csv"\n[[constraint]]\nfeatures = {features}\ntarget = 1.6\n')
        load = dm.load
        ours, theirs = timed(lambda: load(spec))[0], timed(lambda: pd.read_csv(table))[0]
    yield Row(f"Loading a spec on a CSV of {n:,} × {d}", "`pandas.read_csv`", ours, theirs)
