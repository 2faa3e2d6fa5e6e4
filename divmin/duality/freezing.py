"""A form with its cvxpy Parameters replaced by their present values."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from divmin.duality.form import Form
from divmin.errors import ModelError
from divmin.expressions import Data, nodes, rebuild
from divmin.functions import Ball, Box


def frozen(form: Form) -> Form:
    """The form with each cvxpy Parameter replaced by its present value."""

    def fixed(node: object) -> Data | None:
        if not isinstance(node, Data) or not node.is_parametric:
            return None
        return replace(node, source=node.value.copy())

    result = rebuild(form, fixed)
    if result is not form:
        for node in nodes(result):
            radius = node.radius if isinstance(node, Ball) else None
            radius = node.upper if isinstance(node, Box) and node.is_even else radius
            if radius and not np.all(radius.value >= 0):
                raise ModelError(f"The radius {radius.formula} is {radius.value}. Give it a value ≥ 0.")
    return result


@dataclass(frozen=True, eq=False)
class ParameterValues:
    """The Parameters of a form, each with a constant for the value that it had when this was made."""

    pairs: tuple[tuple[cp.Parameter, cp.Constant], ...]

    @staticmethod
    def of(form: Form) -> ParameterValues:
        sources = (node.source for node in nodes(form) if isinstance(node, Data) and node.is_parametric)
        found = {id(each): each for source in sources for each in source.parameters()}.values()
        return ParameterValues(tuple((each, cp.Constant(copy(each.value))) for each in found))

    def fixed(self, node: object) -> Data | None:
        """For ``rebuild``: a constant in Parameters, at those values. Any other has its present one."""
        if not isinstance(node, Data) or not node.is_parametric:
            return None
        source = node.source.tree_copy({id(parameter): value for parameter, value in self.pairs})
        return replace(node, source=replace(node, source=source).value)
