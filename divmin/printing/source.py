"""cvxpy expression trees as Python source. An atom with no special spelling is built as cvxpy copies it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from divmin import cvxpy_compat
from divmin.cvxpy_compat import Atom, ExpressionOrConstraint, Leaf, import_path

SUM, PRODUCT, SIGN, ATOM = range(4)

_INFIX = {"MulExpression": "@", "DivExpression": "/"}
_FUNCTIONS = {
    "Sum": "sum", "Trace": "trace", "QuadForm": "quad_form", "diag_vec": "diag", "diag_mat": "diag",
    "HuberAtom": "huber",
}  # fmt: skip
_LISTS = {"Hstack": "hstack", "Vstack": "vstack"}
_ALONG_AXIS = {"Sum", "max", "min", "log_sum_exp"}
_POWERS = {2: "square", 0.5: "sqrt", -1: "inv_pos"}


class Code(NamedTuple):
    """Source, and how tightly its outermost operator binds."""

    text: str
    level: int = ATOM

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


@dataclass(frozen=True)
class Printer:
    """``named`` gives the name of a leaf or an array, and None for a number that is to be written out."""

    named: Callable[[Leaf | np.ndarray], str | None]

    def __call__(self, node: object) -> str:
        return self._code(node).text

    def summands(self, node: cp.Expression) -> list[str]:
        """The source of a sum, cut before each sign."""
        if cvxpy_compat.kind(node) != "AddExpression":
            return [self(node)]
        first, *rest = self._operands(node)
        signed = (
            f"- {code.text[1:]}" if code.text[0] == "-" and code.level > SUM else f"+ {code.at(PRODUCT)}"
            for code in rest
        )
        return [first.text, *signed]

    def _code(self, node: object) -> Code:
        if not isinstance(node, Leaf) and isinstance(node, cp.Expression):
            return self._atom(node)
        if isinstance(node, cp.Constraint):
            return self._constraint(node)
        if isinstance(node, Leaf | np.ndarray) and (name := self.named(node)):
            return Code(name)
        text = literal(node.value if isinstance(node, Leaf) else node)
        return Code(text, SIGN if text[0] == "-" else ATOM)

    def _operands(self, node: ExpressionOrConstraint) -> list[Code]:
        """The arguments of an elementwise operation, leaving it to spread numbers over vectors itself."""
        spread = [unspread(arg) for arg in node.args]
        return [
            self._code(arg) for arg in (spread if any(x.shape == node.shape for x in spread) else node.args)
        ]

    def _atom(self, node: Atom) -> Code:
        kind, data = cvxpy_compat.kind(node), node.get_data() or []
        match kind:
            case "AddExpression":
                return Code(" ".join(self.summands(node)), SUM)
            case "NegExpression":
                inner = self._code(node.args[0])
                if inner.text[0] == "-" and inner.level > SUM:
                    return Code(inner.text[1:], inner.level)
                return Code(f"-{inner.at(PRODUCT)}", min(SIGN, inner.level) if inner.level > SUM else SIGN)
            case "multiply" if any(unspread(arg).shape == () for arg in node.args):
                left, right = self._operands(node)
                if node.shape == () or any(arg.shape == node.shape for arg in map(unspread, node.args)):
                    return Code(f"{left.at(PRODUCT)} * {right.at(SIGN)}", PRODUCT)
            case "MulExpression" | "DivExpression":
                left, right = self._operands(node) if kind == "DivExpression" else map(self._code, node.args)
                return Code(f"{left.at(PRODUCT)} {_INFIX[kind]} {right.at(SIGN)}", PRODUCT)
            case "transpose" if data[0] is None:
                return Code(f"{self._code(node.args[0]).at(ATOM)}.T")
            case "index" | "special_index":
                return Code(f"{self._code(node.args[0]).at(ATOM)}[{self._key(data[-1])}]")
        return Code(self._call(node, kind, data))

    def _call(self, node: Atom, kind: str, data: list[Any]) -> str:
        args = [self(arg) for arg in node.args]
        axis = {key: getattr(node, key, None) for key in ("axis", "keepdims")}
        axis = {key: value for key, value in axis.items() if value is not None and value is not False}

        def call(name: str, *positional: object, **keywords: object) -> str:
            written = [x if isinstance(x, str) else self(x) for x in positional]
            return f"{name}({', '.join([*written, *(f'{key}={self(x)}' for key, x in keywords.items())])})"

        match kind:
            case "Promote":
                return call("cp.promote", *args, node.shape)
            case "reshape":
                return call("cp.reshape", *args, node.shape, order=data[1])
            case "Hstack" | "Vstack":
                return f"cp.{_LISTS[kind]}([{', '.join(args)}])"
            case "norm1" | "norm_inf":
                return call("cp.norm1" if kind == "norm1" else "cp.norm_inf", *args, **axis)
            case "PnormApprox" if data[0] == 2 and (axis or len(node.args[0].shape) < 2):
                return call("cp.norm", *args, 2, **axis)
            case "Pnorm":
                return call("cp.pnorm", *args, data[0], **axis, approx=False)
            case "PowerApprox" if not isinstance(data[0], cp.Expression) and data[0] in _POWERS:
                return call(f"cp.{_POWERS[data[0]]}", *args)
            case "Power":
                return call("cp.power", *args, data[0], approx=False)
            case "GeoMean":
                return call("cp.geo_mean", *args, np.asarray(node.w, float).tolist(), **axis, approx=False)
            case "quad_over_lin" if args[1] == "1":
                return call("cp.sum_squares", args[0], **axis)
            case "maximum" if args[1:] == ["0"]:
                return call("cp.pos", args[0])
            case "quad_over_lin":
                return call("cp.quad_over_lin", *args, **axis)
            case "sum_largest":
                return call("cp.sum_largest", *args, data[0], **axis)
        name = f"cp.{_FUNCTIONS[kind]}" if kind in _FUNCTIONS else import_path(type(node))
        return call(name, *args, **axis) if kind in _ALONG_AXIS else call(name, *args, *map(self, data))

    def _constraint(self, node: cp.Constraint) -> Code:
        kind = cvxpy_compat.kind(node)
        if kind in ("Equality", "Inequality"):
            left, right = self._operands(node)
            if not node.variables() and not node.parameters():
                left = Code(f"cp.Constant(0) + {left.at(PRODUCT)}")
            elif kind == "Inequality" and "0" in (left.text, right.text) and (negated := _negated(left, right)):
                return Code(f"{negated} {'>=' if right.text == '0' else '<='} 0")
            elif kind == "Inequality" and node.args[0].is_constant():
                return Code(f"{right.text} >= {left.text}")
            return Code(f"{left.text} {'==' if kind == 'Equality' else '<='} {right.text}")
        if kind == "PSD" and node.variables():
            return Code(f"{self(node.args[0]).removesuffix(' - 0').removesuffix(' + 0')} >> 0")
        written = [*map(self, node.args), *map(self, node.get_data()[:-1])]
        return Code(f"{import_path(type(node))}({', '.join(written)})")

    def _key(self, key: object) -> str:
        if isinstance(key, tuple):
            return ", ".join(map(self._key, key))
        if isinstance(key, slice):
            ends = ["" if end is None else str(int(end)) for end in (key.start, key.stop, key.step)]
            return ":".join(ends).removesuffix(":")
        return self(key)


def literal(value: object) -> str:
    """Source for a number, or for lists of them, that reads back as the very same value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, Fraction):
        value = float(value)
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("inf", "np.inf").replace("nan", "np.nan")
    return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)


def _negated(*sides: Code) -> str | None:
    """x, if one side is −x."""
    return next((side.text[1:] for side in sides if side.text[0] == "-" and side.level > SUM), None)


def unspread(node: cp.Expression) -> cp.Expression:
    """The number, if the node only spreads one over a vector."""
    return node.args[0] if cvxpy_compat.kind(node) == "Promote" and not node.args[0].shape else node
