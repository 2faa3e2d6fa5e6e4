"""A form with its cvxpy Parameters replaced by their present values."""

from dataclasses import replace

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
