"""Proving a result and checking its certificate, each against the solve."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import Row, timed, verified
from surveys import Survey, size

from divmin.proof import verify


def rows(quick: bool) -> Iterator[Row]:
    """The errors are the enclosure's width and the solve's gap, relative to the value."""
    n = 3_000 if quick else 1_000_000
    survey = Survey.drawn(n)
    solving, result = timed(lambda: verified(survey.declared()[0].solve()))
    proving, proof = timed(result.prove)
    with TemporaryDirectory() as folder:
        proof.save(path := Path(folder, "certificate.npz"))
        checking, checked = timed(lambda: verify(path))
    for task, seconds, found in ("Prove", proving, proof), ("Read and check", checking, checked):
        if found.status != "exact":
            raise RuntimeError(f"divmin did not prove a benchmark problem:\n{found}")
        errors = (found.upper - found.lower) / result.value, result.gap / result.value
        yield Row(f"{task}: KL, equality, {size(n)}", "the solve", seconds, solving, errors)
