"""Step 4, report: what a check answers."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import cvxpy as cp
import numpy as np

from divmin.crosscheck.derived import html_division
from divmin.crosscheck.trees import Array

CheckStatus: TypeAlias = Literal["correct", "equivalent", "loose", "wrong", "inconclusive"]
LABEL_WIDTH, TEXT_WIDTH = 16, 84


@dataclass(frozen=True)
class Finding:
    """One mistake.

    Attributes:
        kind: "constant", "factor", "sign", "sense", "transpose", "dual_norm", "conjugate",
            "missing_constraint" or "extra_constraint".
        amount: by how much a constant is too large, or the factor by which something is.
    """

    kind: str
    message: str
    amount: float | None = None

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False)
class Counterexample:
    """A point at which the candidate is not the dual. Values carry the sign of the primal's objective.

    Attributes:
        point: the candidate's variables, by name. It is empty if the candidate is infeasible.
        yours: the candidate's objective there, which is infinite if its constraints fail.
        derived: the derived dual's, or NaN if the variables could not be matched.
        optimum: the primal optimum.
        data: the other data on which this happens, if not on those given.
    """

    point: Mapping[str, Array]
    yours: float
    derived: float
    optimum: float
    data: Mapping[str, Any] | None = None
    sense: int = field(default=1, repr=False)
    letters: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        sentences = []
        if self.data is not None:
            scalars = ", ".join(f"{key} = {numbers(x)}" for key, x in self.data.items() if np.isscalar(x))
            sentences.append(f"The data are those in .counterexample.data{scalars and f', with {scalars}'}.")
        where = ", ".join(f"{self.letters.get(name, name)} = {numbers(x)}" for name, x in self.point.items())
        yours = self._valued(self.yours)
        contrast = "" if np.isnan(self.derived) else f" and the derived one {self._valued(self.derived)}"
        sentences.append(f"At {where} your dual {yours}{contrast}." if self.point else f"Your dual {yours}.")
        if not np.isnan(self.optimum):
            sentences.append(f"The primal optimum is {self.optimum:.6g}.")
        return " ".join(sentences)

    def _valued(self, x: float) -> str:
        if np.isfinite(x):
            return f"gives {x + 0.0:.6g}"
        return "is unbounded" if self.sense * x > 0 else "is infeasible"


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The verdict on a hand-derived dual. "correct" is numerical evidence, not proof.

    Attributes:
        conventions: the harmless ways in which the candidate differs from the derived dual.
        optimum, candidate_optimum: the optimal values of the primal and the candidate, with the primal's sign.
        mended: the candidate with its findings repaired, if that was seen to agree with the derived dual.
    """

    status: CheckStatus
    reason: str
    findings: tuple[Finding, ...] = ()
    counterexample: Counterexample | None = None
    conventions: tuple[str, ...] = ()
    optimum: float = np.nan
    candidate_optimum: float = np.nan
    derived: str = ""
    mended: cp.Problem | None = None
    mended_text: str = ""

    def __str__(self) -> str:
        lines = []
        for label, text in self._rows():
            rows = (row for line in text.splitlines() for row in _wrapped(line))
            lines += [f"{'' if k else label:<{LABEL_WIDTH}}{row}" for k, row in enumerate(rows)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Check {self.status}{''.join(f', {finding.kind}' for finding in self.findings)}>"

    def _repr_html_(self) -> str:
        return html_division(f"<pre>{html.escape(str(self))}</pre>")

    def _rows(self) -> Iterator[tuple[str, str]]:
        yield "Status", f"{self.status}. {self.reason}"
        yield "Conventions", "\n".join(f"{each[0].upper()}{each[1:]}." for each in self.conventions)
        yield "Findings", "\n".join(f"{finding.kind}: {finding}" for finding in self.findings)
        yield "Mended dual", self.mended_text
        yield "Counterexample", str(self.counterexample or "")
        optima = {"primal": self.optimum, "yours": self.candidate_optimum}
        yield "Optimal values", ", ".join(f"{name} {x:.7g}" for name, x in optima.items() if not np.isnan(x))
        if self.status != "correct":
            yield "Derived dual", self.derived
        if self.status in ("correct", "equivalent"):
            yield "Caveat", "This is numerical evidence, not proof."


def _wrapped(line: str) -> list[str]:
    """A line of a printed problem goes on under its formula, and not under its keyword."""
    keyword = re.match(r"(m..imise|subject to)? *", line)
    indent = " " * (keyword.end() if keyword else 0)
    return textwrap.wrap(line, TEXT_WIDTH, subsequent_indent=indent, break_long_words=False)


def numbers(x: Any) -> str:
    """A number or a short array on one line."""
    if np.size(x) == 1:
        return f"{np.ravel(x)[0]:.6g}" if np.asarray(x).dtype.kind in "fiu" else str(x)
    text = np.array2string(x + 0.0, separator=", ", threshold=12, formatter={"all": "{:.6g}".format})
    return text.replace("\n", "")
