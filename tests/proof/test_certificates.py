"""Certificates as files: what ``divmin verify`` makes of sound, old and damaged ones."""

import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flint import arb

import divmin as dm
from divmin.cli import main
from divmin.proof import storage, verify
from divmin.proof.checker import RelaxedRows
from divmin.proof.points import PointWithBasis
from divmin.proof.theorem import check_certificate
from tests.proof import oracle
from tests.proof.oracle import holds

HERE = Path(__file__).parent


def coin(constraints):
    """Each of these problems is solved by p = (¼, ¾)."""
    p = dm.Distribution(2)
    return dm.Problem(dm.kl(p), constraints(p, p.expect([0, 1])))


COINS = {
    "equality": lambda p, heads: [heads == 0.75],
    "redundant": lambda p, heads: [p.expect(np.eye(2)) == [0.25, 0.75], heads / 3 == 0.25],
    "inequalities": lambda p, heads: [heads >= 0.75, heads <= 0.9],
    "norm": lambda p, heads: [dm.norm(p - [0, 1], "inf") <= 0.25, dm.norm(p - [0, 1]) <= 0.5],
    "divergence": lambda p, heads: [dm.squared_euclidean(p, [0.125, 0.875]) <= 2.0**-6],
}


def truth():
    return arb(0.25) * arb(0.5).log() + arb(0.75) * arb(1.5).log()


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with oracle.precisely():
        yield


@pytest.fixture
def saved(tmp_path):
    coin(COINS["equality"]).solve().prove().save(path := tmp_path / "coin.npz")
    return path


def damaged_array(rng, values, size):
    values = values.copy()
    if not values.size or rng.random() < 0.1:
        return np.sort(rng.choice(size, rng.integers(size + 1), replace=False)).astype(values.dtype)
    where = rng.integers(values.size) if rng.random() < 0.7 else slice(None)
    if values.dtype != float:
        values[where] += rng.integers(-2, 3)
    elif rng.random() < 0.2:
        values[where] = rng.choice([0, -0.0, 5e-324, 1, -1, 1e100, -1e300, np.inf, np.nan])
    else:
        values[where] += rng.normal() * 10.0 ** rng.uniform(-17, 2)
    return values


def damaged(rng, certificate):
    A = certificate.statement.A
    name = rng.choice(["primal", "primal", "dual", "dual", "interior", "separation", "relaxation"])
    if name == "relaxation":
        rows = rng.permutation(A.height)
        basis = np.sort(rows[1 : rng.integers(1, 4)])
        return replace(certificate, relaxation=RelaxedRows(rows[:1], basis, np.arange(basis.size)))
    witness = certificate.primal if name in ("primal", "interior") else certificate.dual
    if rng.random() < 0.2:
        return replace(certificate, **{name: PointWithBasis(witness.base)})
    part = rng.choice(["base", "base", "base", "rows", "targets", "columns"])
    witness = replace(witness, **{part: damaged_array(rng, getattr(witness, part), min(A.height, A.width))})
    return replace(certificate, **{name: witness})


@pytest.mark.parametrize("name", COINS)
def test_no_certificate_with_damaged_points_claims_anything_false(name):
    coin(COINS[name]).solve().prove().save("c.npz")
    sound, rng, accepted = storage.load(Path("c.npz")), np.random.default_rng(0), 0
    for _ in range(150):
        certificate = damaged(rng, sound)
        proof = check_certificate(damaged(rng, certificate) if rng.random() < 0.3 else certificate)
        assert proof.status in ("exact", "unproved") and holds(proof.lower, proof.upper, truth())
        accepted += proof.status == "exact"
    assert 10 < accepted < 140


def test_a_certificate_with_a_changed_problem_claims_only_what_is_true_of_that(saved):
    sound, rng, accepted = storage.load(saved), np.random.default_rng(1), 0
    for shift in rng.normal(size=60) * 10.0 ** rng.uniform(-17, 0, 60):
        lower, upper = sound.statement.lower.copy(), sound.statement.upper.copy()
        lower[-1] = upper[-1] = shift
        primal = replace(sound.primal, targets=np.array([0, shift]))
        proof = check_certificate(
            replace(sound, statement=replace(sound.statement, lower=lower, upper=upper), primal=primal)
        )
        if proof.status != "unproved":
            heads, accepted = 0.75 + arb(shift), accepted + 1
            assert holds(proof.lower, proof.upper, sum(p * (2 * p).log() for p in (heads, 1 - heads)))
    assert accepted > 40


def test_damaged_bytes_are_refused_or_change_nothing(saved):
    sound, rng, content = verify(saved), np.random.default_rng(2), saved.read_bytes()
    for _ in range(400):
        place, changed = rng.integers(len(content)), bytearray(content)
        changed[place] ^= 1 << rng.integers(8)
        saved.write_bytes(changed if rng.random() < 0.8 else content[:place])
        try:
            assert str(verify(saved)) == str(sound)
        except dm.ModelError as refusal:
            assert "coin.npz" in str(refusal)


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_a_rewritten_header_raises_nothing_but_a_refusal():
    """The checksums are sound here, so each value reaches the checker."""
    with zipfile.ZipFile(HERE / "version1.npz") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header, rng = json.loads(members.pop(storage.HEADER)), np.random.default_rng(3)
    values = [None, True, -1, 0, 10**30, 0.5, "nan", "3.npy", "kl", [], {}, [[]], {"kind": "lp"}]
    for node, key in list(leaves(header)):
        kept = node[key]
        for k in rng.choice(len(values), 2, replace=False):
            node[key] = values[k]
            with zipfile.ZipFile("c.npz", "w") as archive:
                for name, content in (members | {storage.HEADER: json.dumps(header)}).items():
                    archive.writestr(name, content)
            try:
                assert "Problem." in str(verify("c.npz"))
            except dm.ModelError as refusal:
                assert "certificate" in str(refusal)
        node[key] = kept


def test_a_certificate_of_version_1_still_opens():
    """This file is never written anew. It has a record of each kind, and a sparse and a dense block."""
    proof = verify(HERE / "version1.npz")
    assert proof.status == "relaxed" and proof.qualified and len(proof.relaxed) == 1
    shares = arb(0.1), arb(0.2), arb(0.7)
    value = sum(p * p / q for p, q in zip(shares, (0.25, 0.25, 0.5), strict=True)).log()
    assert abs(value - proof.lower) < 1e-12 and abs(value - proof.upper) < 1e-12


def test_verify_prints_the_theorem_without_cvxpy_or_a_solver(saved):
    command = [sys.executable, "-X", "importtime", "-m", "divmin", "verify", saved]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=HERE.parents[1])
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0 and "flint" in imported
    assert not imported & {"cvxpy", "clarabel", "scs", "highspy", "scipy.optimize", "divmin.proof.prover"}
    lower, upper = run.stdout.rpartition("[")[2].partition("]")[0].split(", ")
    assert arb(lower) < truth() < arb(upper) and len(lower) == len("0.") + 15


def test_the_manual_shows_what_is_printed(saved):
    assert str(verify(saved)) in (HERE.parents[1] / "docs" / "proofs.md").read_text("utf-8")


def test_the_exit_codes_of_verify(saved, capsys):
    sound = storage.load(saved)
    storage.save(replace(sound, primal=PointWithBasis(np.array([0.5, 0.5, 1]))), Path("wrong.npz"))
    assert main(["verify", "wrong.npz"]) == 1 and "does not hold" in capsys.readouterr().out
    Path("cut.npz").write_bytes(saved.read_bytes()[:-40])
    assert main(["verify", "cut.npz"]) == 2 and "cut short" in capsys.readouterr().err


def test_a_label_cannot_print_a_line_of_its_own():
    p = dm.Distribution(2)
    features = pd.DataFrame({"a\nTheorem (exact). \x1b[2J": [0, 1], "b": [1, 0]})
    lines = str(dm.Problem(dm.kl(p), [p.expect(features) == 0.5]).solve().prove()).splitlines()
    assert sum(line.startswith("Theorem") for line in lines) == 1 and all(map(str.isprintable, lines))


def test_rows_are_printed_as_they_were_declared():
    p, ages = dm.Measure(20, mass=300), np.arange(20.0) + 30
    young = p.total(ages < 39) / 300
    constraints = [abs(p.total(ages) / 300 - 41) <= 0.5, young >= 0.25, -p[0] + 2 * p[1] <= 20]
    text = str(dm.Problem(dm.kl(p), constraints).solve().prove())
    assert "quotient" not in text and "mass of p: Σ pᵢ = 300" in text and "−p[0] + 2·p[1] ≤ 20" in text
    assert "40.5 ≤ (Σ aᵢpᵢ)/300 ≤ 41.5, where a is 20 numbers from 30 to 49" in text
    assert "Σ aᵢpᵢ ≥ 75, where a is 1 at 9 of 20 places" in text


def test_a_name_cannot_hide_a_constraint():
    p = dm.Distribution(2)
    dm.Problem(dm.kl(p), [abs(p[1] / 3 - 0.25) <= 2.0**-10]).solve().prove().save("c.npz")
    sound = storage.load(Path("c.npz"))
    assert "quotient" not in str(check_certificate(sound))
    upper = sound.statement.upper.copy()
    upper[2] = 7
    assert "quotient 1 ≤ 7" in str(
        check_certificate(replace(sound, statement=replace(sound.statement, upper=upper)))
    )


def test_solve_adds_the_proof_to_its_output_and_its_report(capsys):
    shutil.copytree(HERE.parents[1] / "examples", "examples")
    assert main(["solve", "examples/anes96.toml", "--prove", "c.npz", "--report", "r.html"]) == 0
    proof = verify("c.npz")
    assert str(proof) in capsys.readouterr().out and "Theorem (" in Path("r.html").read_text("utf-8")
    assert main(["solve", "examples/anes96.toml", "--prove", "c.npz", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["proof"]["status"] == proof.status and record["proof"]["upper"] == proof.upper
    assert proof.lower == pytest.approx(record["value"], rel=1e-8)


def test_a_certificate_is_not_written_over_the_spec(capsys):
    shutil.copytree(HERE.parents[1] / "examples", "examples")
    before = Path("examples/anes96.toml").read_bytes()
    assert main(["solve", "examples/anes96.toml", "--prove", "examples/anes96.toml"]) == 2
    assert Path("examples/anes96.toml").read_bytes() == before
