"""A spec means what it says, or is refused with each way to say it. Version 1 keeps its answers."""

import copy
import pickle

import numpy as np
import pytest

# Under KL with one margin, weights are proportional to the prior within each group, up to any cap.
TABLE = "g,w,one,own,day,cap\na,10,1,TRUE,2024-01-01,15\na,30,1,TRUE,2024-01-01,45\n" + (
    "b,20,1,TRUE,2024-02-01,30\nb,40,1,FALSE,2024-02-01,60\n"
)
W = np.array([10, 30, 20, 40])
SHARES = '[[constraint]]\nfeatures = "g"\nmean = {{ a = {0}, b = {1} }}\n'


def spec(support="", objective='prior = "w"', rest=None):
    rest = SHARES.format(0.56, 0.44) if rest is None else rest
    return f'[support]\ndata = "t.csv"\n{support}\n[objective]\n{objective}\n{rest}'


@pytest.fixture
def solve(load):
    return lambda text: load(text, t=TABLE).solve()


def weights(result):
    return result.weights["weight"].to_numpy()


@pytest.mark.parametrize("feature", ["mean(w)", "sum(w) / 2", "sd(log(w))", "mean(g == 'a') * 100"])
def test_a_summary_is_no_feature(refusal, solve, feature):
    text = spec(rest=f'[[constraint]]\nfeatures = ["{feature}"]\nlower = 0.1')
    assert "no weights can move" in refusal(text, t=TABLE)
    assert weights(solve("version = 1\n" + text)) == pytest.approx(W / 100)


@pytest.mark.parametrize(
    ("support", "objective", "mass"),
    [
        ('upper = "{} * w"', 'prior = "w"', 1),
        ('upper = "{} * W / sum(w)"', 'prior = "w"', 1),
        ('upper = "{} * prior"', 'prior = "w * one"', 1),
        ('mass = 100\nupper = "{} * w"', 'prior = "w"', 100),
        ('mass = 4\nupper = "{} * w"', 'prior = "w"\nrescale = true', 4),
        ('mass = 4\nupper = "{} * 4 * w / sum(w)"', 'prior = "w"', 4),
    ],
)
def test_a_cap_is_a_multiple_of_the_prior_as_it_is_used(solve, support, objective, mass):
    """Group a needs 1.4 times its prior."""
    assert solve(spec(support.format(1.3), objective)).status == "infeasible"
    expected = mass * W / 100 * [1.4, 1.4, 0.44 / 0.6, 0.44 / 0.6]
    assert weights(solve(spec(support.format(1.5), objective))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("support", "objective", "words"),
    [
        ('mass = 4\nupper = "1.3 * w"', 'prior = "w"', "rescale = true"),
        ('mass = 900\nlower = "0.9 * w"', 'prior = "w"', "rescale = true"),
        ('upper = "1.3 * w * one"', 'prior = "w * one"', "* prior"),
        ('mass = 50\nupper = "1.3 * w"', 'prior = "50 * w / sum(w)"', "* prior"),
        ('mass = 40\nupper = "cap"', 'prior = "w"', "* prior"),
        ("upper = 3", 'prior = "w"', 'upper = "3 * prior"'),
        ("mass = 4", 'prior = "w"\ndivergence = "squared_euclidean"', "rescale = true"),
        ("mass = 4", 'prior = "w"\ndivergence = "total_variation"', "rescale = false"),
        ("mass = 4", 'prior = "w"\ndivergence = "pearson"\nlinear = "w"', "rescale = true"),
        ("mass = 4", 'prior = "w"\nweights = "w"', "rescale = true"),
    ],
)
def test_a_prior_on_another_scale_never_changes_the_answer_silently(refusal, solve, support, objective, words):
    assert words in refusal(spec(support, objective), t=TABLE)
    old, stated = (
        solve("version = 1\n" + spec(support, objective)),
        solve(spec(support, objective + "\nrescale = false")),
    )
    assert old.status == stated.status == "verified" and weights(old) == pytest.approx(
        weights(stated), abs=1e-6
    )


@pytest.mark.parametrize("name", ["kl", "pearson", "neyman", "hellinger", "reverse_kl"])
def test_a_divergence_that_does_not_feel_the_scale_takes_any(solve, name):
    rest, objective = '[[constraint]]\nfeatures = "w"\nmean = 24', f'prior = "w"\ndivergence = "{name}"'
    scaled = solve(spec("mass = 4", objective + "\nrescale = true", rest))
    assert weights(solve(spec("mass = 4", objective, rest))) == pytest.approx(weights(scaled), rel=1e-5)


def test_version_1_caps_by_the_column_as_it_stands(solve):
    assert weights(solve("version = 1\n" + spec('upper = "1.3 * w"')))[0] == pytest.approx(0.14)


@pytest.mark.parametrize("target", ["mean = 20", "sample.values.w = [10, 30]"])
@pytest.mark.parametrize(
    "eps", ["eps = 2", "eps = [2]", 'eps = 2\nnorm = "top_k"\nk = 1', 'eps = 2\nkernel = "linear"']
)
def test_a_radius_is_in_the_units_of_its_target(solve, target, eps):
    if "kernel" in eps and "mean" in target:
        target = "sample.values.w = [20]"
    text = spec("mass = 50", "", f'[[constraint]]\nfeatures = "w"\n{target}\n{eps}\n')
    assert weights(solve(text)) @ W / 50 == pytest.approx(22)
    assert weights(solve("version = 1\n" + text)) @ W == pytest.approx(1002)
    assert weights(solve(text + "totals = true")) @ W == pytest.approx(1002)


def test_the_least_radius_and_a_path_are_in_those_units_too(load):
    problem = load(spec("mass = 50", "", '[[constraint]]\nfeatures = "w"\nmean = 45\neps = 1'), t=TABLE)
    assert problem.solve().qualification.min_eps == pytest.approx(5)
    (result,) = problem.path(problem.constraints["constraint 1"], [10])
    assert weights(result) @ W / 50 == pytest.approx(35)


def test_bounds_on_shares(solve, refusal):
    rest = '[[constraint]]\nfeatures = ["g", "w"]\nmean_lower.g = { a = 0.7 }\nmean_upper.w = 99\n'
    assert weights(solve(spec("mass = 200", "", rest))) == pytest.approx([70, 70, 30, 30])
    assert "does not go with" in refusal(spec("mass = 200", "", rest + "upper.w = 3"))
    assert "Give the mass" in refusal(spec('mass = "free"', "", rest))


def test_flags_are_a_share_unless_their_levels_are_named(solve):
    block = '[[constraint]]\nfeatures = "own"\n'
    assert weights(solve(spec("", "", block + "lower = 0.4"))) == pytest.approx(0.25)
    assert weights(solve("version = 1\n" + spec("", "", block + "lower = 0.4"))) == pytest.approx(
        [0.2] * 3 + [0.4]
    )
    assert weights(solve(spec("", "", block + "target = { true = 0.6, FALSE = 0.4 }"))) == pytest.approx(
        [0.2] * 3 + [0.4]
    )


def test_dates_are_levels_only_if_the_spec_says_so(solve, refusal):
    text = spec("", "", '[[constraint]]\nfeatures = "day"\nsample.values.day = ["2024-01-01", "2024-02-01"]')
    assert "holds dates" in refusal(text, t=TABLE)
    assert weights(solve("version = 1\n" + text)) == pytest.approx(0.25)
    named = spec("", "", '[[constraint]]\nfeatures = "day"\nupper = { 2024-01-01 = 0.2 }')
    assert weights(solve(named)) == pytest.approx([0.1, 0.1, 0.4, 0.4])


def test_version_1_reads_its_tables_as_it_did(load):
    text = 'version = 1\nsupport = { data = "t.csv", categorical = "c", missing = "drop" }\n'
    text += 'objective.prior = "w"\n[[constraint]]\nfeatures = "c"\nupper = 1'
    result = load(text, t="w;c\n1.200;1\n2.400;1.0\n2.400;NA\n").solve()
    assert weights(result) == pytest.approx([0.2, 0.4, 0.4])
    assert list(result.table.feature) == ["c=1", "c=1.0", "c=NA"]


def test_the_words_of_the_format_take_any_case(solve):
    rest = '[[constraint]]\nfeatures = "w"\ntarget = 20\nnorm = "INF"\nweights = "1/SD"\neps = 0.1'
    assert weights(solve(spec("", 'divergence = "KL"', rest))) @ W == pytest.approx(20 + 0.1 * W.std())


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_loaded_problem_can_be_copied(load, copied):
    problem = copied(load(spec(), t=TABLE))
    assert problem.solve()[problem.unknown][:2].sum() == pytest.approx(0.56)


def test_a_ball_on_another_scale_is_sent_to_its_own_section(refusal):
    spec = 'support = { values = [10, 20], mass = 2 }\nobjective.maximize = "t"\n'
    assert "In [[ball]], set rescale" in refusal(spec + 'ball = { prior = "t", rho = 1 }')
