"""Imports run one way, no module reads the private names of another, and a class name has one meaning."""

import ast
import subprocess
import sys
from collections import defaultdict, namedtuple
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# It exists to hold the reads of cvxpy's internals.
CVXPY_COMPAT = "divmin.cvxpy_compat"
# Public in spite of their underscore: a named tuple's methods, and IPython's protocol.
PUBLIC = {*dir(namedtuple("Empty", "")), "_repr_html_", "_repr_latex_"}


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): ast.parse(path.read_text("utf-8")) for path in (ROOT / "divmin").rglob("*.py")}


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in PUBLIC


def is_own_object(node):
    """A class may use what it inherits."""
    return ast.unparse(node) in ("self", "cls", "super()")


def defined_names(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(owner, name, ast.Store()) if is_own_object(owner):
                yield name


def foreign_private_names(tree):
    own = set(defined_names(tree))
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(names=aliases):
                yield from (alias.name for alias in aliases if is_private(alias.name))
            case ast.Attribute(owner, name) | ast.Call(ast.Name("getattr"), [owner, ast.Constant(name), *_]):
                if is_private(name) and name not in own and not is_own_object(owner):
                    yield name
            case ast.keyword(str(name)) if is_private(name) and name not in own:
                yield name


def shared_class_names(modules):
    """Each class name, less any underscore, that another class or an alias has too, with their modules."""
    homes, classes = defaultdict(list), set()
    for module, tree in modules.items():
        for node in tree.body:
            match node:
                case ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    homes[name.lstrip("_")].append(module)
                    if isinstance(node, ast.ClassDef):
                        classes.add(name.lstrip("_"))
    return {name: homes[name] for name in classes if len(homes[name]) > 1}


def imported_modules(tree, modules):
    """Also those that are imported inside a function, or only for annotations."""
    for node in ast.iter_child_nodes(tree):
        yield from imported_modules(node, modules)
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def import_circle(modules):
    graph = {name: set(imported_modules(tree, modules)) for name, tree in modules.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_packages_import_only_from_those_below():
    command = "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(no_cache=True))"
    run = subprocess.run([sys.executable, "-c", command], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_no_files_import_each_other_in_a_circle():
    assert import_circle(MODULES) == []


def test_no_class_shares_its_name():
    assert shared_class_names(MODULES) == {}


@pytest.mark.parametrize("source", ["class _Part: ...", "Part = list[int]", "Part: TypeAlias = list"])
def test_the_scan_sees_each_way_to_share_a_name(source):
    modules = {"a": ast.parse("class Part: ..."), "b": ast.parse(source)}
    assert shared_class_names(modules) == {"Part": ["a", "b"]}


def test_the_tests_mirror_the_package():
    packages = {path.parent.name for path in (ROOT / "divmin").glob("*/__init__.py")}
    tested = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert tested - {"paper"} == packages


def test_no_module_reads_the_private_names_of_another():
    scanned = {name: tree for name, tree in MODULES.items() if name != CVXPY_COMPAT}
    assert [(name, read) for name, tree in scanned.items() for read in foreign_private_names(tree)] == []


@pytest.mark.parametrize("source", ["result._x", "from a import _x", "getattr(result, '_x', 0)", "Fit(_x=1)"])
def test_the_scan_sees_each_way_to_use_a_private_name(source):
    assert list(foreign_private_names(ast.parse(source))) == ["_x"]


def test_the_scan_sees_a_circle_that_is_closed_inside_a_function():
    sources = {"p.a": "from p.b import f", "p.b": "def f():\n    from p import a"}
    assert set(import_circle({name: ast.parse(text) for name, text in sources.items()})) == {"p.a", "p.b"}
