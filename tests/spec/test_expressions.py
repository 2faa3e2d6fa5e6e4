"""Feature expressions: their values, their limits, and that nothing else gets through."""

import random
from pathlib import Path

import numpy as np
import pytest

from divmin import ModelError
from divmin.spec.evaluation import ExpressionColumns
from divmin.spec.expressions import Expression
from divmin.spec.grid import CellGrid
from divmin.spec.schema import TableSection
from divmin.spec.table import ReadingRules, SpecColumn, Table

x, y = np.array([-1.0, 0.5, 2, 4]), np.array([3.0, 1, 2, 5])
COLUMNS = {"x": x, "net pay": y, "âge": y, "yield": y, "cost (µg)": y, "2020": y, "sum": y, "a=b": y}


@pytest.fixture(scope="module")
def table():
    values = {name: column.tolist() for name, column in COLUMNS.items()} | {
        "g": list("abab"),
        "h": list("uuuv"),
    }
    return Table(CellGrid.of(TableSection(values=values), Path()), ReadingRules())


def value(text, table):
    found = ExpressionColumns({text: Expression.parse(text, table.grid)})(table)[text]
    if isinstance(found, SpecColumn):
        return found.levels if found.holds_levels else found.numbers()
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x ** 2", x**2),
        ("-x ** 2 + 2 ** -1", 0.5 - x**2),
        ("x * net pay / 1e1 - .5", x * y / 10 - 0.5),
        ("log(net pay) + sqrt(`net pay`)", np.log(y) + np.sqrt(y)),
        ("âge * yield", y * y),
        ("cost (µg) * 2", 2 * y),
        ("2020", y),
        ("2020 + `2020`", 2020 + y),
        ("a=b", y),
        ("sum / sum(sum)", y / 11),
        ("(x - mean(x)) / sd(x)", (x - x.mean()) / x.std()),
        ("x < 0", [1, 0, 0, 0]),
        ("0 < x <= 2", [0, 1, 1, 0]),
        ("x > 0 and not net pay == 2 or x == -1", [1, 1, 0, 1]),
        ("(x > 0) + (x > 1)", [0, 1, 2, 2]),
        ("where(x > 0, log(x), 0)", np.log([1, 0.5, 2, 4])),
        ("max(x - 1, 0) + net pay % 2", [1, 1, 1, 4]),
        ("g=a", [1, 0, 1, 0]),
        ("x * (g != 'a')", [0, 0.5, 0, 4]),
        ("1", [1, 1, 1, 1]),
        ("g in ('a', 'b')", [1, 1, 1, 1]),
        ("h in ['v']", [0, 0, 0, 1]),
        ("net pay not in (1, 5) and x in (-1, 4)", [1, 0, 0, 0]),
        ("(x > 0) == TRUE", [0, 1, 1, 1]),
    ],
)
def test_values(table, text, expected):
    assert value(text, table) == pytest.approx(np.array(expected))


def test_an_edge_belongs_to_the_bin_above_it(table):
    bins = value("bins(x, 0.5, 3, 9)", table)
    assert [bins.names[k] for k in bins.codes] == ["under 0.5", "0.5-3", "0.5-3", "3-9"]
    assert value("bins(x, 1) * g", table).names == ("under 1:a", "under 1:b", "1+:a", "1+:b")


def test_products_of_levels(table):
    cells, slopes = value("g * h", table), value("x * g", table)
    assert [cells.names[k] for k in cells.codes] == ["a:u", "b:u", "a:u", "b:v"]
    assert slopes.names == ("a", "b") and slopes.scale == pytest.approx(x)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("log(net pai)", "Did you mean 'net pay'?"),
        ("lgo(x)", "Did you mean 'log'?"),
        ("g == 'aa'", "Did you mean 'a'?"),
        ("x ^ 2", "Write **"),
        ("log(x)", "nan in entry 1"),
        ("log(x) < 0", "nan in entry 1"),
        ("9 ** 9 ** 9 ** 9", "inf"),
        ("g + 1", "'a' in entry 1"),
        ("log('x')", "in quotes"),
        ("max(x)", "takes 2 arguments"),
        ("x, x", "not arithmetic"),
        ("log(*x)", "not arithmetic"),
        ("", "not an expression"),
        ("x+" * 600 + "x", "limit"),
        ("-" * 900 + "x", "nests"),
        ("(" * 400 + "x" + ")" * 400, "not an expression"),
        ("__import__('os')", "no function"),
        ("x.__class__", "no column"),
        ("[x for x in x]", "no column"),
        ("g in ('a', 'aa')", "no level 'aa'"),
        ("x in ()", "not arithmetic"),
        ("bins(x, 2, 1)", "rise"),
        ("bins(x)", "its edges"),
        ("bins(x, 1) + 1", "gives levels"),
        ("(lambda: 1)()", "no column"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(table, text, words):
    with pytest.raises(ModelError) as caught:
        value(text, table)
    assert words in str(caught.value)


def test_any_text_gives_finite_values_or_a_model_error(table):
    rng, accepted = random.Random(0), 0
    common = [
        "x",
        "g",
        "net pay",
        "2",
        "'a'",
        "+",
        "-",
        "*",
        "**",
        "/",
        "<",
        "==",
        "(",
        ")",
        "log(",
        "sum(",
        " ",
    ]
    rare = [
        *"`\"'\\\0\n.,:=[]{}#@é٣²İ",
        "1e999",
        "9" * 400,
        "_0",
        "not ",
        " and ",
        "where(",
        "bins(",
        " in ",
        "if",
        "None",
        "\ud800",
    ]
    for _ in range(4000):
        text = "".join(rng.choice(common if rng.random() < 0.85 else rare) for _ in range(rng.randint(1, 7)))
        try:
            found = value(text, table)
        except ModelError:
            continue
        accepted += 1
        assert np.isfinite(getattr(found, "scale", found)).all(), text
    assert accepted > 100


def test_random_arithmetic_agrees_with_numpy(table):
    rng = random.Random(1)

    def grown(depth):
        if not depth:
            return rng.choice([("x", x), ("net pay", y), ("1.5", np.full(4, 1.5))])
        (a, u), (b, v) = grown(depth - 1), grown(rng.randrange(depth))
        forms = [(f"({a} + {b})", u + v), (f"({a} - {b})", u - v), (f"{a} * {b}", u * v), (f"abs({a})", abs(u))]
        return rng.choice([*forms, (f"min({a}, {b})", np.minimum(u, v)), (f"({a} >= {b})", 1.0 * (u >= v))])

    for text, expected in (grown(3) for _ in range(60)):
        assert value(text, table) == pytest.approx(expected), text
