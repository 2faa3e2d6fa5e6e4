"""What a check of a hand-derived dual answers."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from divmin.expressions import Array
from divmin.printing import html_division


@dataclass(frozen=True)
class Finding:
    """One mistake.

    Attributes:
        kind: "constant", "factor", "sign", "dual_norm", "conjugate", "missing_constraint" or
            "extra_constraint".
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
        data: the perturbed data on which this happens, if not on those given.
    """

    point: Mapping[str, Array]
    yours: float
    derived: float
    optimum: float
    data: Mapping[str, Any] | None = None
    _sense: int = field(default=1, repr=False)

    def __str__(self) -> str:
        where = ", ".join(f"{name} = {_numbers(x)}" for name, x in self.point.items())
        yours, ours = (_valued(x, self._sense) for x in (self.yours, self.derived))
        sentences = []
        if self.data is not None:
            changed = ", ".join(f"{key} = {_numbers(x)}" for key, x in self.data.items() if np.isscalar(x))
            sentences.append(
                f"The data were perturbed, to {changed}." if changed else "The data were perturbed."
            )
        contrast = "" if np.isnan(self.derived) else f" and the derived one {ours}"
        sentences.append(f"At {where} your dual {yours}{contrast}." if self.point else f"Your dual {yours}.")
        if not np.isnan(self.optimum):
            sentences.append(f"The primal optimum is {self.optimum:.6g}.")
        return " ".join(sentences)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The verdict on a hand-derived dual. "correct" is numerical evidence, not proof.

    Attributes:
        status: "correct", "equivalent", "loose", "wrong" or "inconclusive".
        conventions: the harmless ways in which the candidate differs from the derived dual.
        optimum, candidate_optimum: the optimal values of the primal and the candidate, with the primal's sign.
    """

    status: str
    reason: str
    findings: tuple[Finding, ...] = ()
    counterexample: Counterexample | None = None
    conventions: tuple[str, ...] = ()
    optimum: float = np.nan
    candidate_optimum: float = np.nan
    derived: str = ""
    _slack: float = 0.0

    def __str__(self) -> str:
        lines = []
        for label, text in self._rows():
            wrapped = (
                row for line in text.splitlines() for row in textwrap.wrap(line, 84, break_long_words=False)
            )
            lines += [f"{'' if k else label:<16}{row}" for k, row in enumerate(wrapped)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Check {self.status}{''.join(f', {finding.kind}' for finding in self.findings)}>"

    def _repr_html_(self) -> str:
        return html_division(f"<pre>{html.escape(str(self))}</pre>")

    @property
    def _is_level(self) -> bool:
        return abs(self.optimum - self.candidate_optimum) <= self._slack

    def _rows(self) -> Iterator[tuple[str, str]]:
        yield "Status", f"{self.status}. {self.reason}"
        yield "Conventions", "\n".join(f"{each[0].upper()}{each[1:]}." for each in self.conventions)
        yield "Findings", "\n".join(f"{finding.kind}: {finding}" for finding in self.findings)
        yield "Counterexample", str(self.counterexample or "")
        optima = {"primal": self.optimum, "yours": self.candidate_optimum}
        yield "Optimal values", ", ".join(f"{name} {x:.9g}" for name, x in optima.items() if not np.isnan(x))
        if self.status != "correct":
            yield "Derived dual", self.derived
        if self.status in ("correct", "equivalent"):
            yield "Caveat", "This is numerical evidence, not proof."


def _valued(x: float, sense: int) -> str:
    return f"gives {x + 0.0:.6g}" if np.isfinite(x) else "is unbounded" if sense * x > 0 else "is infeasible"


def _numbers(x: Any) -> str:
    if np.size(x) == 1:
        return f"{np.ravel(x)[0]:.6g}" if np.asarray(x).dtype.kind in "fiu" else str(x)
    return np.array2string(x + 0.0, separator=", ", threshold=12, formatter={"all": "{:.6g}".format}).replace(
        "\n", ""
    )
