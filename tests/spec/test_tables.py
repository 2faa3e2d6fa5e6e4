"""Tables as people save them give the clean file's answer, or a message with the cause, place and remedy."""

import csv
import gzip
import io
import random
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

import divmin as dm
from divmin.spec.grid import CellGrid
from divmin.spec.schema import TableSection

CLEAN = "id,net pay,région\n01,1000.5,NA\n02,2000.5,Côte\n03,3000.5,NA\n04,4000.5,Côte\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
# Under KL the weights are exponential in the pay, so both levels split in one ratio; the target makes it 1:2.
WEIGHTS = np.array([1, 1, 2, 2]) / 6


def spec(options="", data="t.csv"):
    return f"""
        [support]
        data = '{data}'
        {options}
        [[constraint]]
        features = ["net pay", "région"]
        target = {{ "net pay" = {1000.5 + 11000 / 6}, "région=NA" = 0.5, "région=Côte" = 0.5 }}
    """


def weights(problem):
    return problem.solve().weights["weight"].to_numpy()


@pytest.mark.parametrize(
    "table",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param("\ufeff" + re.sub(r"(?m)^\w+,", "", CLEAN), id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r\n", 2).rstrip(), id="mixed line ends"),
        pytest.param("\n" + CLEAN.replace("\n02", "\n\n,,\n  \n02") + ",,\n\n", id="blank rows"),
        pytest.param(CLEAN.replace(",", " , "), id="padding"),
        pytest.param(CLEAN.replace("\n", ",\n"), id="trailing delimiter"),
        pytest.param(CLEAN.replace("net pay", "Net Pay"), id="header's case"),
        pytest.param(unicodedata.normalize("NFD", CLEAN), id="decomposed accents"),
        pytest.param(GERMAN, id="decimal commas"),
        pytest.param(GERMAN.replace("000,", ".000,"), id="points between thousands"),
        pytest.param(CLEAN.replace(",", ";").replace("000.", ",000."), id="commas between thousands"),
        pytest.param(CLEAN.replace("000.", "\u00a0000."), id="spaces between thousands"),
        pytest.param(CLEAN.encode("utf-16"), id="UTF-16"),
        pytest.param(("\ufeff" + CLEAN).encode("utf-16-be"), id="UTF-16, big end first"),
        pytest.param("Pay survey\n\n" + CLEAN, id="title"),
        pytest.param("Net pay,,\nWave:,3,\n,,\n" + CLEAN, id="padded title that names a column"),
        pytest.param("Pay survey, 2020, final\n" + GERMAN, id="title with another delimiter"),
        pytest.param("Who,Money,Where\n" + CLEAN, id="groups above the names"),
        pytest.param("sep=|\r\n" + CLEAN.replace(",", "|"), id="stated separator"),
        pytest.param(CLEAN.replace(",Côte", ', "Côte"').replace("01,", '"a, b", '), id="space before quotes"),
        pytest.param(CLEAN.replace("02,", "\x1e2,"), id="record separator"),
        pytest.param(CLEAN.replace("02,", "x" * 3_000_000 + ","), id="very long line"),
        pytest.param(
            CLEAN.replace("01,", '"a,\n""b""",').replace("02,", ","), id="anything in an unused column"
        ),
    ],
)
def test_a_saved_form_gives_the_clean_answer(load, table):
    assert weights(load(spec(), t=table)) == pytest.approx(WEIGHTS)


@pytest.mark.parametrize(
    ("table", "place", "options"),
    [
        (CLEAN.encode("cp1252"), "Line 1", ['encoding = "cp1252"']),
        (CLEAN.replace("\n", "\n,EUR,\n", 1), "line 2", ["header_rows = 2"]),
        ("id,net pay,région\n" + CLEAN, "line 2", ["skip = 1"]),
        (CLEAN + "Mean of all,2500.5,NA\n", "line 6", ["skip_footer = 1"]),
        (CLEAN + "Total,10002,\n", "line 6", ["skip_footer = 1"]),
        (CLEAN + "\nSource: a survey\nIn euros\n", "Line 7", ["skip_footer = 2"]),
        (CLEAN + "\n05,,NA\n", "line 7", ['missing = "drop"']),
        (CLEAN.replace("01,", '"a\nb",') + "05,7,\n", "line 7", ['missing = "drop"']),
        (CLEAN + "05,NA,NA\n", "'NA' in line 6", ['missing = "drop"']),
        (CLEAN + "05,?,NA\n", "'?' in line 6", ['missing_values = ["?"]', 'missing = "drop"']),
    ],
)
def test_an_ambiguity_names_its_place_and_the_option_that_settles_it(load, refusal, table, place, options):
    message = refusal(spec(), t=table)
    assert "t.csv" in message and place in message and all(option in message for option in options)
    assert weights(load(spec("\n".join(options)), t=table)) == pytest.approx(WEIGHTS)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (CLEAN.replace("2000.5", "about 2000"), "'about 2000' in line 3"),
        (CLEAN.replace("2000.5", "inf"), "'inf' in line 3"),
        (CLEAN.replace("2000.5", "2_000"), "'2_000' in line 3"),
        (CLEAN.replace(".5", "%"), "no unit"),
        (CLEAN.replace("3000.5,NA", "3000.5,7"), "no value for 'région=7'"),
        (CLEAN.replace("2000.5", "+-1"), "'+-1' in line 3"),
        (CLEAN.replace("NA", '"NA', 1).replace("Côte", '"Côte"'), "Line 2 of t.csv opens a quote"),
        (CLEAN.replace("3000.5,NA", "3000.5,na"), "'NA' and 'na', which differ only by case"),
        (CLEAN.replace("3000.5,NA", "3000.5,N A"), "'N A' and 'NA'"),
        (CLEAN.replace("3000.5", "3000,5"), "Line 4 of t.csv has 4 cells"),
        (CLEAN.replace("3000.5,", ""), "Line 4 of t.csv has 2 cells"),
        (CLEAN.replace("3000.5", '"3000.5'), "Line 4"),
        (CLEAN.replace("\n", ",\n").replace("NA,", "NA,x", 1), "If the last column has no name"),
        (CLEAN.replace("id", "net pay"), "2 columns named 'net pay'"),
        (CLEAN.replace("net pay", "netpay"), "Did you mean 'netpay'?"),
        (CLEAN.split("\n")[0], "no rows"),
        ("", "no rows"),
    ],
)
def test_a_broken_table_is_refused_by_name(refusal, table, words):
    assert words in refusal(spec(), t=table)


@pytest.mark.parametrize("before", [3, 3000, 30000])
@pytest.mark.parametrize("broken", ['"a,1,b', 'a,"1,b', 'a,1,"b', 'a,1,"'])
def test_a_quote_that_is_never_closed_loses_no_rows(refusal, before, broken):
    table = "id,x,c\n" + "a,0,b\n" * before + broken + "\na,2,b" * 9
    text = 'support.data = "t.csv"\nconstraint = { features = "x", target = 1 }'
    assert f"Line {before + 2:,} of t.csv opens a quote" in refusal(text, t=table)


def test_codes_that_were_saved_as_floats_match_whole_numbers(load):
    text = 'support = { data = "t.csv", categorical = "c" }\n[[constraint]]\nfeatures = "c"\n'
    for target in ("target.c = { 1 = 0.2, 10 = 0.8, 3 = 0 }", "sample.values.c = [1, 10, 10, 10, 10]"):
        assert weights(load(text + target, t="c\n10.0\n1.0\n10.0\n")) == pytest.approx([0.4, 0.2, 0.4])
    mixed = load(text + "target.c = { 1 = 0.2, 10 = 0.8 }", t="c\n1\n1.0\n10\n")
    assert weights(mixed) == pytest.approx([0.1, 0.1, 0.8])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("w;x\n1.200;1,5\n950;2\n", 'thousands = "."'),
        ("w;x\n1.200;1\n950;2\n", 'decimal = "."'),
        ('w,x\n"1,200",1\n950,2\n', 'thousands = ","'),
        ("w;x\n1.200;1\n2,5;2\n", "'1.200' in line 2"),
        ("w;x\n1.200;1.5\n950;2\n", [1.2, 950]),
        ("w,x\n1.200,1\n950,2\n", [1.2, 950]),
        ("w;x\n1,200;1,5\n950;2\n", [1.2, 950]),
        ("w;x\n1.200;1\n1.000.000;2\n", [1200, 1e6]),
        ("w\n19,5\n0,5\n", [19.5, 0.5]),
    ],
)
def test_three_digits_after_a_mark_are_read_only_where_the_file_shows_how(load, refusal, table, expected):
    text = 'support.data = "t.csv"\nobjective.prior = "w"'
    if isinstance(expected, str):
        assert expected in refusal(text, t=table)
    else:
        assert weights(load(text, t=table)) == pytest.approx(np.divide(expected, sum(expected)))


FRAME = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False).rename(columns={"net pay": "net_pay"})


def two_sheets(path, first):
    with pd.ExcelWriter(path) as book:
        first.to_excel(book, sheet_name="first", index=False)
        FRAME.to_excel(book, sheet_name="Wave 2", index=False, startrow=2, startcol=1)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.XLSX", lambda path: FRAME.to_excel(path, index=False, engine="openpyxl")),
        ("t.xlsx", lambda path: two_sheets(path, pd.DataFrame({"notes": ["made up"]}))),
        ("t.parquet", lambda path: FRAME.set_index("région").to_parquet(path)),
        ("t.dta", lambda path: FRAME.astype({"région": "category"}).to_stata(path, version=118)),
        ("t.csv.gz", lambda path: path.write_bytes(gzip.compress(FRAME.to_csv().encode()))),
    ],
)
def test_each_format_gives_the_clean_answer_or_says_that_it_is_damaged(tmp_path, load, refusal, name, write):
    write(tmp_path / name)
    text = spec(data=name).replace("net pay", "net_pay")
    assert weights(load(text)) == pytest.approx(WEIGHTS)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:50])
    assert f"{name} cannot be read" in refusal(text)


def test_a_sheet_is_chosen_where_several_fit(tmp_path, load, refusal):
    two_sheets(tmp_path / "t.xlsx", FRAME[::-1])
    assert 'sheet = "first"' in refusal(spec(data="t.xlsx").replace("net pay", "net_pay"))
    for key, expected in (('sheet = "wave 2"', WEIGHTS), ("sheet = 1", WEIGHTS[::-1])):
        assert weights(load(spec(key, "t.xlsx").replace("net pay", "net_pay"))) == pytest.approx(expected)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S+02:00"])
def test_dates_are_compared_and_subtracted_as_dates(load, form):
    days = pd.to_datetime(["2023-12-31 00:00", "2024-01-01 00:00", "2024-01-31 15:00", "2024-02-01 00:00"])
    text = """support = { data = "t.csv", where = "'2024-01-01' <= day <= '2024-01-31'" }
        constraint = { features = "day - '2024-01-01'", target = 10 }"""
    assert weights(load(text, t="\n".join(["day", *days.strftime(form)]))) == pytest.approx([2 / 3, 1 / 3])


def test_a_date_with_two_readings_names_both(load, refusal):
    text, table = """[support]\ndata = "t.csv"\nwhere = "day < '2024-02-01'"\n""", "day\n01/02/2024\n02/01/2024"
    assert 'date_format = "%d/%m/%Y" or date_format = "%m/%d/%Y"' in refusal(text, t=table)
    assert list(load(text + 'date_format = "%d/%m/%Y"').solve().weights.index) == [1]
    assert "not a column of dates" in refusal(text, t="day\n45000\n45400")


def test_a_point_is_never_read_as_a_decimal_mark_beside_decimal_commas(refusal):
    assert "'2.000'" in refusal(spec('decimal = ","'), t=GERMAN.replace("2000,5", "2.000"))


def test_levels_that_differ_by_padding_are_one_and_are_pointed_out(load):
    result = load(spec(), t=CLEAN.replace("3000.5,NA", "3000.5,NA ")).solve()
    assert result.weights["weight"].to_numpy() == pytest.approx(WEIGHTS) and "spaces" in str(result)


def test_declared_codes_are_levels_as_they_are_written(load):
    text = 'support = {{ data = "t.csv"{} }}\n[[constraint]]\nfeatures = "c"\ntarget.c = {{02 = 0.2, 10 = 0.8}}'
    result = load(text.format(', categorical = "c"'), t="c\n10\n02\n10\n").solve()
    assert list(result.table["feature"]) == ["c=02", "c=10"]
    assert result.weights["weight"].to_numpy() == pytest.approx([0.4, 0.2, 0.4])
    assert weights(load(text.format(""))) == pytest.approx([0.4, 0.2, 0.4])


def test_a_path_is_a_name_and_not_a_pattern(tmp_path):
    (folder := tmp_path / "year=2020").mkdir()
    (folder / "t[1].csv").write_text(CLEAN, encoding="utf-8")
    (folder / "t1.csv").write_text("other\n1\n")
    (folder / "spec.toml").write_text(spec(data="t[1].csv"), encoding="utf-8-sig")
    assert weights(dm.load(folder / "spec.toml")) == pytest.approx(WEIGHTS)


@pytest.mark.parametrize("seed", range(25))
def test_what_the_csv_module_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    pool = ["1", "a b", "x,y", "1,5", "p|q|r", "a;b;c;d;e", "two\nlines", '5"', "#c", "it's", "a\\", "t\tu"]
    width, pool = rng.randint(1, 4), rng.sample(pool, 4)
    rows = [tuple(f"c{j}" for j in range(width))] + [tuple(rng.choices(pool, k=width)) for _ in range(6)]
    csv.writer(text := io.StringIO(), delimiter=rng.choice(",;\t")).writerows(rows)
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    grid = CellGrid.of(TableSection(data="t.csv"), tmp_path, ["c0"])
    assert [tuple(grid.names), *zip(*grid.columns, strict=True)] == rows


@pytest.mark.parametrize("features", ['"1"', '["own == true", "own == false"]'])
def test_a_constant_in_a_feature_does_not_make_a_header_of_a_row(load, features):
    spec = f'support.data = "t.csv"\n[[constraint]]\nfeatures = {features}\nupper = 1'
    problem = load(spec, t="id,own,rent\n1,TRUE,FALSE\n2,FALSE,TRUE\n3,TRUE,TRUE\n")
    assert list(problem.solve()[problem.unknown]) == pytest.approx([1 / 3] * 3)
