"""One module leans on cvxpy's internals, and it compares classes."""

import ast
from pathlib import Path

import cvxpy as cp

import divmin
from divmin import cvxpy_compat


def test_no_other_module_imports_from_inside_cvxpy():
    inside = set()
    for path in Path(divmin.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            modules += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            inside |= {path.name for module in modules if module.startswith("cvxpy.")}
    assert inside == {"cvxpy_compat.py"}


def test_a_renamed_class_keeps_its_kind():
    name, cp.AddExpression.__name__ = cp.AddExpression.__name__, "Addition"
    try:
        assert cvxpy_compat.kind(cp.Variable() + 1) == "AddExpression"
    finally:
        cp.AddExpression.__name__ = name


def test_names_are_those_that_the_user_gave():
    leaves = cp.Variable(), cp.Parameter(name="ρ"), cp.Constant([1, 2]), cp.Constant([1, 2], name="b")
    assert [cvxpy_compat.given_name(leaf) for leaf in leaves] == [None, "ρ", None, "b"]
