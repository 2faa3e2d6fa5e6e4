"""A primal and its dual as a script that needs only cvxpy, NumPy and SciPy."""

from __future__ import annotations

import base64
import keyword
import re
import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.cvxpy_compat import Leaf, stored_name
from divmin.expressions import Array, DenseOrSparse, Shape, dense
from divmin.printing.source import Printer, literal

COLUMNS = 100
PACKED_ABOVE = 50_000
RESERVED = {"cp", "np", "sparse", "base64", "primal", "dual", "print", "float", "int", "bool", *keyword.kwlist}


def script(problems: Mapping[str, tuple[cp.Problem, str]], parameters: Mapping[int, str]) -> str:
    """``problems`` holds each problem and its formula by name, and ``parameters`` names Parameters by id."""
    names = Namespace(parameters)
    sections = []
    for title, (problem, statement) in problems.items():
        source = _problem(title, problem, Printer(names))
        comment = textwrap.indent(f"The {title}:\n{textwrap.indent(statement, '  ')}", "# ")
        sections.append("\n".join([comment, *names.variables, source]))
        names.variables.clear()
    data = "\n".join(names.data)
    imports = ["import cvxpy as cp", "import numpy as np"]
    if "base64." in data:
        imports.insert(0, "import base64\n")
    if "sparse." in data:
        imports.append("from scipy import sparse")
    solves = [f'    print("{title:<6}", {title}.solve(solver=cp.CLARABEL))' for title in problems]
    parts = [
        '"""A convex problem and its Fenchel dual, as derived by divmin."""',
        "\n".join(imports),
        data,
        *sections,
        "\n".join(['if __name__ == "__main__":', *solves]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


@dataclass
class Namespace:
    """Gives each leaf a Python name of its own, and collects the lines that define them."""

    parameters: Mapping[int, str]
    data: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    _known: dict[Hashable, str] = field(default_factory=dict)
    _numbers: dict[str, int] = field(default_factory=dict)  # Each name in use, and the last number after it.

    def __call__(self, leaf: Leaf | Array) -> str | None:
        if isinstance(leaf, cp.Variable | cp.Parameter):
            return self._known.get(leaf.id) or self._declared(leaf)
        value = leaf if isinstance(leaf, np.ndarray) else leaf.value
        label = stored_name(leaf)
        if not label and not value.shape:
            return None
        if not label and isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.all(value == 1):
            return f"np.ones({literal(value.shape)})"
        source = _array(value)
        if (label, source) not in self._known:
            name = self._new((label, source), label or ("index" if value.dtype.kind in "bi" else "c"))
            self.data.append(f"{name} = {source}")
        return self._known[label, source]

    def _declared(self, leaf: cp.Variable | cp.Parameter) -> str:
        name = self._new(leaf.id, self.parameters.get(leaf.id, leaf.name()))
        arguments = [_shape(leaf.shape)] if leaf.shape else []
        arguments += [f'name="{name}"', *(f"{key}=True" for key, on in leaf.attributes.items() if on is True)]
        if isinstance(leaf, cp.Variable):
            if bounds := leaf.attributes["bounds"]:
                arguments.append(f"bounds=[{', '.join(_array(np.asarray(end, float)) for end in bounds)}]")
            self.variables.append(f"{name} = cp.Variable({', '.join(arguments)})")
            return name
        if (value := leaf.value) is not None:
            arguments.append(f"value={_array(np.asarray(dense(value), float))}")
        self.data.append(f"{name} = cp.Parameter({', '.join(arguments)})")
        return name

    def _new(self, key: Hashable, label: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", label).lstrip("_") or "c"
        if stem[0].isdigit():
            stem = f"x{stem}"
        elif stem in RESERVED:
            stem = f"{stem}_"
        name = stem
        while name in self._numbers:
            self._numbers[stem] += 1
            name = f"{stem}_{self._numbers[stem]}"
        self._numbers[name] = 1
        self._known[key] = name
        return name


def _problem(title: str, problem: cp.Problem, printer: Printer) -> str:
    sense, summands = f"cp.{type(problem.objective).__name__}", printer.summands(problem.objective.expr)
    objective = f"    {sense}({' '.join(summands)}),"
    if len(objective) > COLUMNS:
        objective = "\n".join([f"    {sense}(", *(f"        {summand}" for summand in summands), "    ),"])
    conditions = [printer(constraint) for constraint in problem.constraints]
    constraints = f"    [{', '.join(conditions)}],"
    if len(constraints) > COLUMNS:
        constraints = "\n".join(["    [", *(f"        {condition}," for condition in conditions), "    ],"])
    arguments = [objective, constraints] if conditions else [objective]
    return "\n".join([f"{title} = cp.Problem(", *arguments, ")"])


def _shape(shape: Shape) -> str:
    return literal(shape[0] if len(shape) == 1 else shape)


def _array(value: DenseOrSparse) -> str:
    """Source for an array, exact to the last bit. A large one is packed, as Python could not parse it."""
    if sparse.issparse(value):
        A = sparse.csr_array(value)
        arrays = textwrap.indent("".join(f"{_array(x)},\n" for x in (A.data, A.indices, A.indptr)), " " * 8)
        return f"cp.Constant(sparse.csr_array(\n    (\n{arrays}    ),\n    shape={literal(A.shape)},\n))"
    if not value.shape:
        return literal(value)
    shape = _shape(value.shape)
    if value.size > 2 and np.all(value == value.flat[0]):
        dtype = ", float" if value.dtype.kind == "f" else ""
        return f"np.full({shape}, {literal(value.flat[0])}{dtype})"
    if value.size > PACKED_ABOVE:
        packed = base64.encodebytes(value.tobytes()).decode()
        return f'np.frombuffer(base64.b64decode("""\n{packed}"""), "{value.dtype.str}").reshape({shape})'
    kind = ", float" if value.dtype.kind == "f" and np.all(value == np.round(value)) else ""
    if len(line := f"np.array({literal(value)}{kind})") < COLUMNS - 10:
        return line
    rows = [literal(value)[1:-1]] if value.ndim == 1 else map(literal, value)
    indent = "    " if value.ndim == 1 else "     "
    lines = (
        textwrap.fill(
            f"{row},", COLUMNS, initial_indent="    ", subsequent_indent=indent, break_on_hyphens=False
        )
        for row in rows
    )
    return "np.array([\n" + "\n".join(lines) + f"\n]{kind})"
