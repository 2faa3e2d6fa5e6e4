"""The command, as a user runs it."""

import contextlib
import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from divmin.cli import commands, main

EXAMPLES = Path(__file__).parents[2] / "examples"
BASE = '[support]\ndata = "t.csv"\n{}\n[[constraint]]\nname = "mean"\nfeatures = ["x"]\ntarget = {{ x = {} }}\n'
SOLUTION, VALUE = np.array([1, 2, 4]) / 7, 0.142912397556


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write()

    def ran(line):
        code = main(line.split())
        return code, *capsys.readouterr()

    return ran


def write(target=10 / 7, options="", table="id,x\n007,0\n008,1.0\n009,2\n"):
    Path("t.csv").write_text(table, encoding="utf-8")
    Path("s.toml").write_text(BASE.format(options, target), encoding="utf-8")


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def rows(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def test_json_has_the_solution_and_the_multiplier(run):
    code, out, err = run("solve s.toml --json")
    found = strict(out)
    assert (code, err, found["status"], found["qualification"]["status"]) == (0, "", "verified", "holds")
    assert found["value"] == pytest.approx(VALUE) and found["gap"] < 1e-9
    assert found["solution"] == pytest.approx(SOLUTION)
    assert found["multipliers"] == {"mean": {"x": pytest.approx(np.log(2))}}


def test_the_ends_of_an_interval_share_one_multiplier(run):
    Path("s.toml").write_text(
        f'support.data = "t.csv"\nconstraint = {{ features = "x", lower = {10 / 7}, upper = 1.9 }}'
    )
    found = strict(run("solve s.toml --json")[1])
    assert found["multipliers"] == {"constraint 1": {"x": pytest.approx(np.log(2))}}
    assert found["achieved"] == {"constraint 1": {"x": pytest.approx(10 / 7)}}


@pytest.mark.parametrize("spec", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_prints_its_verdict(spec, capsys):
    code, status = (1, "infeasible") if spec.stem == "infeasible" else (0, "verified")
    assert main(["solve", str(spec)]) == code
    assert f"Status         {status}" in capsys.readouterr().out


def test_a_degenerate_result_warns(run):
    write(target=2)
    code, out, err = run("solve s.toml --json")
    assert (code, strict(out)["status"]) == (0, "degenerate") and "warning" in err


def test_without_a_solution_nothing_is_written(run):
    write(target=3)
    Path("w.csv").write_text("kept")
    code, out, err = run("solve s.toml --json --out w.csv")
    found = strict(out)
    assert (code, found["status"], found["value"], found["solution"]) == (1, "infeasible", None, None)
    assert found["qualification"]["min_eps"] == pytest.approx(1)
    assert Path("w.csv").read_text() == "kept" and "not written" in err


def test_out_keeps_every_row_as_it_was_typed(run):
    write(options='missing = "drop"', table="weight,x\n007,0\nlost,\n\n008,1.0\n,2\n")
    code, out, err = run("solve s.toml --json --out w.csv")
    header, *body = rows("w.csv")
    assert header == ["weight", "x", "weight_2"] and "1 of 4 rows" in err
    assert [row[:2] for row in body] == [["007", "0"], ["lost", ""], ["008", "1.0"], ["", "2"]]
    assert [float(row[2]) if row[2] else None for row in body] == strict(out)["solution"]
    assert sorted(os.listdir()) == ["s.toml", "t.csv", "w.csv"]


def test_out_keeps_decimal_commas(run):
    write(options='decimal = ","', table="id;x\na;0,0\nb;1,0\nc;2,0\n")
    run("solve s.toml --out w.csv")
    assert rows("w.csv", delimiter=";")[1][:2] == ["a", "0,0"] and ";0,142857" in Path("w.csv").read_text()


def test_out_keeps_formulas_as_text_and_numbers_as_numbers(run):
    write(table='=h,b,x\n=1+1,-1.5e3,0\n@SUM(A1),-2+3,1\n" +cmd|x","\tt",2\n')
    run("solve s.toml --out w.csv")
    expected = [["'=h", "b"], ["'=1+1", "-1.5e3"], ["'@SUM(A1)", "'-2+3"], ["' +cmd|x", "'\tt"]]
    assert [row[:2] for row in rows("w.csv")] == expected


@pytest.mark.parametrize("source", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("w.xlsx", lambda name: pd.read_excel(name, dtype={"id": object})),
        ("w.parquet", pd.read_parquet),
        ("w.dta", pd.read_stata),
        ("w.csv.gz", lambda name: pd.read_csv(name, dtype={"id": str})),
        ("w.tsv", lambda name: pd.read_csv(name, dtype={"id": str}, sep="\t")),
    ],
)
def test_out_is_what_its_suffix_says_and_text_stays_text(run, source, name, read):
    frame = pd.DataFrame({"id": ["007", "008", "010"], "say": ["a, b", 'é "c"', "d"], "x": [0, 1, 2]})
    frame["day"] = pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-01"])
    {"t.csv": frame.to_csv, "t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet}[source](
        source, index=False
    )
    assert run(f"solve s.toml --data {source} --out {name}")[0] == 0
    written = read(name)
    assert written[["id", "say", "x"]].to_dict("list") == frame[["id", "say", "x"]].to_dict("list")
    assert list(pd.to_datetime(written.day)) == list(frame.day) and list(written.weight) == pytest.approx(
        SOLUTION
    )


def test_a_workbook_holds_no_formula(run):
    write(table="=h,x\n=1+1,0\n#N/A,1\n\x1b,2\n")
    run("solve s.toml --out w.xlsx")
    cells = next(openpyxl.load_workbook("w.xlsx").active.columns)
    assert [cell.value for cell in cells[:3]] == ["=h", "=1+1", "#N/A"]
    assert {cell.data_type for cell in cells} == {"s"}


def test_a_failed_write_leaves_the_old_file(run, monkeypatch):
    def half(table, weights, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(commands, "write_rows", half)
    Path("w.csv").write_text("kept")
    code, _, err = run("solve s.toml --out w.csv")
    assert code == 2 and "No space" in err and Path("w.csv").read_text() == "kept" and len(os.listdir()) == 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve s.toml --out ./t.csv", "would overwrite"),
        ("solve s.toml --out link.csv", "would overwrite"),
        ("solve s.toml --report s.toml", "would overwrite"),
        ("solve s.toml --out a --report a", "would overwrite"),
        ("solve s.toml --out no/w.csv", "no folder"),
        ("solve s.toml --out .", "a folder"),
        ("solve s.toml --out w.json", "end the name in"),
        ("solve s.toml --data no.csv", "no file"),
        ("solve s.tml", "Did you mean 's.toml'?"),
        ("solve t.csv", "not valid TOML"),
        ("solve s.toml --method newtn", "Did you mean 'newton'?"),
        ("path s.toml --constraint man", "Did you mean 'mean'?"),
        ("path s.toml --eps -1", "radius"),
        ("path s.toml --plot p.txt", ".png"),
    ],
)
def test_bad_input_exits_with_2_and_changes_nothing(run, line, words):
    os.link("t.csv", "link.csv")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    code, out, err = run(line)
    assert (code, out) == (2, "") and words in err
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_an_interrupt_exits_with_130(run, monkeypatch):
    def interrupted(path, data):
        raise KeyboardInterrupt

    monkeypatch.setattr(commands, "load_with_sources", interrupted)
    assert run("solve s.toml")[0] == 130


def test_a_path_runs_from_the_target_to_the_prior(run):
    code, out, _ = run("path s.toml --json --out p.csv --plot p.svg")
    steps = strict(out)["path"]
    assert code == 0 and [steps[0]["value"], steps[-1]["value"]] == pytest.approx([VALUE, 0], abs=1e-8)
    assert [float(row[2]) for row in rows("p.csv")[1:]] == [step["value"] for step in steps]
    assert "<svg" in Path("p.svg").read_text(encoding="utf-8")


def test_a_path_through_infeasible_radii_exits_with_1(run):
    write(target=3)
    code, out, _ = run("path s.toml --eps 0:0.5:2 1.5")
    assert code == 1 and [line.split()[1] for line in out.splitlines()[-3:]] == 2 * ["infeasible"] + [
        "verified"
    ]


HOSTILE = ['"""); raise SystemExit #', "a\nraise SystemExit", r"\input{x} $_^%#&~}", "[/bold]\x1b[2J", "=1+1"]


def write_hostile():
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[HOSTILE[2]], *([label] for label in HOSTILE)])
    name, column = json.dumps("".join(HOSTILE)), json.dumps(HOSTILE[2])
    text = f'[support]\ndata = "t.csv"\nlabel = {column}\n[[constraint]]\nname = {name}\nfeatures = {column}\n'
    Path("s.toml").write_text(text + "target = 0.3\nnorm = 1\neps = 1", encoding="utf-8")


def test_labels_stay_text_on_the_terminal_and_in_the_script(run):
    write_hostile()
    for line in ("solve s.toml", "dual s.toml", "path s.toml --eps 1 2"):
        code, out, _ = run(line)
        assert code == 0 and "\x1b" not in out
    assert "[/bold]" in run("solve s.toml")[1]
    exec(run("dual s.toml --python")[1], names := {})
    assert [names["primal"].solve(), names["dual"].solve()] == pytest.approx([0, 0], abs=1e-6)


def test_labels_stay_text_in_latex(run):
    write_hostile()
    latex = run("dual s.toml --latex")[1]
    assert r"\textbackslash{}input" in latex and r"\input" not in latex
    if shutil.which("pdflatex"):
        Path("d.tex").write_text(latex, encoding="utf-8")
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "d.tex"], capture_output=True
        )
        assert done.returncode == 0, done.stdout[-800:]


@pytest.mark.parametrize(("flag", "words"), [("--help", "exit codes"), ("--version", "divmin 0")])
def test_help_imports_nothing_heavy(flag, words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "divmin", flag], capture_output=True, text=True
    )
    assert done.returncode == 0 and words in done.stdout
    assert not any(name in done.stderr for name in ("cvxpy", "pandas", "matplotlib"))


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_solving_needs_no_matplotlib(run):
    script = "import sys, divmin.cli as c; c.main(['solve', 's.toml']); sys.exit('matplotlib' in sys.modules)"
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        seen = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                seen += chunk
        assert "Σᵢ" in child.stdout.read().decode()
    os.close(ours)
    assert child.returncode == 0 and b"reading the spec" in seen
