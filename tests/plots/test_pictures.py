"""What is drawn is where the mathematics says it is."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import divmin as dm

TRIANGLE = {"u": [0.0, 1, 0], "v": [0.0, 0, 1]}


@pytest.fixture
def ax():
    return Figure().subplots()


def triangle(b, eps, divergence=dm.kl, ord=2, **bounds):
    p = dm.Distribution(3, **bounds)
    ball = dm.norm(p.expect(TRIANGLE) - b, ord) <= eps
    return dm.Problem(divergence(p), [ball]), ball


def drawn(ax, label):
    (artist,) = (each for each in (*ax.lines, *ax.patches) if each.get_label().startswith(label))
    return artist.get_xydata() if artist in ax.lines else artist.get_xy()


def corners(outline):
    return {tuple(point) for point in outline.round(9) + 0.0}


def test_weights_as_bars(ax):
    assert dm.plots.weights(triangle([0.5, 0.3], 0)[0].solve(), ax=ax) is ax
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([1 / 3] * 3 + [0.2, 0.5, 0.3])
    assert f"{1 / 0.38:.1f} of 3" in ax.get_title()


def test_weights_on_a_line_are_a_curve(ax):
    p = dm.Distribution(t := np.linspace(1, 0, 50))
    result = dm.Problem(dm.kl(p), [p.expect(t) == 0.7]).solve()
    assert drawn(dm.plots.weights(result, ax=ax), "solution") == pytest.approx(np.c_[t, result[p]][::-1])


def test_a_density_is_drawn_as_one(ax):
    p = dm.Density((0, np.inf))
    result = dm.Problem(dm.neg_entropy(p), [p.expect(lambda t: t) == 2]).solve()
    t, height = drawn(dm.plots.weights(result, ax=ax), "solution").T
    assert height == pytest.approx(np.exp(-t / 2) / 2, rel=1e-4) and len(ax.lines) == 1


def test_many_weights_are_drawn_against_a_varied_prior(ax):
    p, q = dm.Distribution(40), np.arange(1, 41) / 820
    dm.plots.weights(dm.Problem(dm.kl(p, q)).solve(), ax=ax)
    assert np.asarray(ax.collections[0].get_offsets()) == pytest.approx(np.c_[q, q], rel=1e-4)


def test_balance_is_in_standard_deviations(ax):
    dm.plots.balance(triangle([0.6, 0.1], 0.1, ord="inf")[0].solve(), ax=ax)
    sd = np.sqrt(2) / 3
    assert drawn(ax, "before")[:, 0] * sd == pytest.approx([1 / 3 - 0.6, 1 / 3 - 0.1])
    assert drawn(ax, "after")[:, 0] * sd == pytest.approx([-0.1, 0.1])
    assert [bar.get_width() * sd for bar in ax.patches] == pytest.approx([0.2, 0.2])


def test_the_ends_of_an_interval_are_one_band(ax):
    p = dm.Distribution([-1, 1])
    m = p.expect({"t": lambda t: t})
    dm.plots.balance(dm.Problem(dm.kl(p), [m >= 0.2, m <= 0.5]).solve(), ax=ax)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.3])


def test_a_path_shows_values_multipliers_and_where_there_are_none():
    p = dm.Distribution([0, 1])
    ball = dm.norm(p.expect(lambda t: t) - 1.25) <= 1
    results, (left, right) = dm.Problem(dm.kl(p), [ball]).path(ball, [0.75, 0.1, 0.5]), Figure().subplots(2)
    value = drawn(dm.plots.path(results, ax=left), "optimal")
    expected = [[0.1, np.nan], [0.5, 0.75 * np.log(3) - np.log(2)], [0.75, 0]]
    assert value == pytest.approx(np.array(expected), abs=1e-7, nan_ok=True)
    assert drawn(left, "infeasible")[:, 0] == [0.1]
    assert drawn(dm.plots.path(results, "multipliers", ax=right), "constraint")[1, 1] == pytest.approx(
        np.log(3)
    )


def test_the_line_supports_the_ball_at_the_solution(ax):
    dm.plots.polytope(triangle([0.5, 0.5], 0.1)[0].solve(), ax=ax)
    assert corners(drawn(ax, "reachable")) == {(0, 0), (1, 0), (0, 1)}
    assert np.hypot(*(drawn(ax, "target set") - 0.5).T) == pytest.approx(0.1, rel=1e-3)
    assert drawn(ax, "supporting").sum(axis=1) == pytest.approx(1 - 0.1 * np.sqrt(2))


@pytest.mark.parametrize(
    ("eps", "divergence", "title", "line", "height"),
    [(0.1, dm.kl, "Infeasible", "separating", -0.05), (0.2, dm.pearson, "Tangent", "supporting", 0)],
)
def test_the_line_shows_why_the_qualification_fails(ax, eps, divergence, title, line, height):
    dm.plots.polytope(triangle([0.5, -0.2], eps, divergence)[0].solve(), ax=ax)
    assert ax.get_title().startswith(title) and drawn(ax, line)[:, 1] == pytest.approx(height, abs=1e-3)


def test_bounds_and_a_zero_prior_cut_the_polytope():
    capped, flat = Figure().subplots(2)
    dm.plots.polytope(triangle([0.4, 0.4], 0, upper=0.5)[0].solve(), ax=capped)
    dm.plots.polytope(triangle([0.4, 0], 0, lambda p: dm.kl(p, [1, 1, 0]))[0].solve(), ["v", "u"], ax=flat)
    assert corners(drawn(capped, "reachable")) == {(0.5, 0), (0, 0.5), (0.5, 0.5)}
    assert corners(drawn(flat, "reachable")) == {(0, 0), (0, 1)}


def test_refusals(ax):
    problem = triangle([2, 2], 0.1)[0]
    result = problem.solve()
    with pytest.raises(dm.NoSolutionError):
        dm.plots.weights(result, ax=ax)
    with pytest.raises(dm.ModelError, match="Did you mean 'u'"):
        dm.plots.polytope(result, ["uu", "v"], ax=ax)
    with pytest.raises(dm.ModelError, match="problem.solve"):
        dm.plots.balance(problem, ax=ax)
    with pytest.raises(dm.ModelError, match="do not differ"):
        dm.plots.path([result, result], ax=ax)
