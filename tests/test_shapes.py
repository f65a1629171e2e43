import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import dissim
from dissim import reference
from dissim.shapes import Ball, Box, Discrete, Gaussian, Mixture, Segment

SOLID = {
    "gaussian": Gaussian([1, -1], [[0.5, 0.3], [0.3, 0.4]]),
    "diagonal gaussian": Gaussian([1, -1], [0.2, 0.5]),
    "interval": Segment(3, -1),
    "box": Box([-1, 0], [2, 0.5]),
    "disc": Ball([1, 1], 2),
    "disc with a basis": Ball([1, 1], 2, basis=[[1, 1], [0, 3]]),
    "1-ball": Ball(1, 2),
    "mixture": Mixture([Gaussian([0, 0], 0.3), Box([1, 1], [3, 2]), Discrete([[9, 9]])], [1, 3, 0]),
}
THIN = {
    "discrete": Discrete([[0, 1], [2, 5], [7, -1]], [1, 2, 5]),
    "singular gaussian": Gaussian([0, 0, 1], [[1, 2, 0], [2, 4, 0], [0, 0, 0]]),
    "flat gaussian": Gaussian([0, 0], [1, 0]),
    "segment": Segment([0, 1, 2], [3, -1, 2]),
    "flat box": Box([0, 1], [2, 1]),
    "tilted disc": Ball([1, 2, 3], 2, basis=[[1, 1, 0], [0, 5, 5]]),
    "point": Ball([1, 2], 0),
    "nested mixture": Mixture([Mixture([Ball(0, 1), Discrete([5])]), Gaussian(-3, 2)], [2, 1]),
}
ALL = SOLID | THIN | {"7-ball": Ball(np.arange(7), 3)}


ORIGIN, AWAY = [0, 0, 0], [3, 4, 0]  # c = 5
FLOOR, WALL = [[1, 0, 0], [0, 1, 0]], [[1, 1, 0], [0, 0, 1]]
ANALYTIC = {
    # The foot of the perpendicular is a = 1 and b = 3 from the ends, and c = 2 from the point.
    "point, line": (Discrete([[0, 2]]), Segment([-1, 0], [3, 0]), 2**2 + (1 - 3 + 9) / 3),
    "point, circle": (Discrete([ORIGIN]), Ball(AWAY, 2, WALL), 25 + 2**2 / 2),
    "point, sphere": (Discrete([ORIGIN]), Ball(AWAY, 2), 25 + 3 * 2**2 / 5),
    "two lines": (Segment([0, 0, -2], [0, 0, 2]), Segment([0, 4, 0], [6, 4, 0]), 25 + (4 + 9) / 3),
    "two circles": (Ball(ORIGIN, 2, FLOOR), Ball(AWAY, 3, WALL), 25 + (4 + 9) / 2),
    "two spheres": (Ball(ORIGIN, 2), Ball(AWAY, 3), 25 + 3 * (4 + 9) / 5),
    "circle, sphere": (Ball(ORIGIN, 2, WALL), Ball(AWAY, 3), 25 + 4 / 2 + 3 * 9 / 5),
    "two gaussians": (Gaussian([0, 0], [[2, 1], [1, 3]]), Gaussian([3, 4], [1, 6]), 25 + 5 + 7),
}


@pytest.mark.parametrize("name", ANALYTIC)
def test_the_papers_analytic_cases(name):
    a, b, formula = ANALYTIC[name]
    assert_allclose(dissim.pdist(dissim.Uncertain.from_objects([a, b])), [formula], rtol=1e-14)
    squares = ((a.sample(100_000, 0) - b.sample(100_000, 1)) ** 2).sum(axis=1)
    assert abs(squares.mean() - formula) < 4 * stats.sem(squares)


@pytest.mark.parametrize("name", ALL)
def test_moments_match_samples(name):
    shape, n = ALL[name], 100_000
    x = shape.sample(n, rng=0)
    squares = (x - shape.mean) ** 2
    assert x.shape == (n, len(shape.mean))
    assert (abs(x.mean(axis=0) - shape.mean) <= 4.5 * np.sqrt(shape.var / n)).all()
    assert (abs(squares.mean(axis=0) - shape.var) <= 4.5 * squares.std(axis=0) / n**0.5).all()
    assert shape.trace == shape.var.sum()


@pytest.mark.parametrize("name", ALL)
def test_sampling_is_seeded_and_survives_pickling(name):
    shape = ALL[name]
    copy = pickle.loads(pickle.dumps(shape))
    assert_array_equal(shape.sample(5, 1), copy.sample(5, np.random.default_rng(1)))
    assert shape.sample(0).shape == (0, len(shape.mean))


@pytest.mark.parametrize("name", SOLID)
def test_density_integrates_to_one_with_the_same_moments(name):
    shape = SOLID[name]
    d = len(shape.mean)
    grid = reference.grid_from_density(shape, [-5] * d, [5] * d, 400)
    assert shape.pdf(grid.points).mean() * 10**d == pytest.approx(1, rel=2e-3)
    assert_allclose(grid.mean, shape.mean, atol=2e-3)
    assert_allclose(grid.var, shape.var, rtol=5e-3)


@pytest.mark.parametrize("name", THIN)
def test_thin_shapes_have_no_density(name):
    with pytest.raises(ValueError, match="no density"):
        THIN[name].pdf(THIN[name].mean)


def test_gaussian_density_and_covariance():
    shape = SOLID["gaussian"]
    x = shape.sample(60_000, 0)
    oracle = stats.multivariate_normal(shape.mean, shape.cov)
    assert_allclose(shape.pdf(x[:6].reshape(2, 3, 2)), oracle.pdf(x[:6]).reshape(2, 3))
    assert_allclose(np.cov(x.T), shape.cov, atol=0.01)
    assert_allclose(Gaussian(1, 4).pdf([0, 1, 2]), stats.norm(1, 2).pdf([0, 1, 2]))
    assert_array_equal(Gaussian([0, 0], 3).cov, 3 * np.eye(2))


def test_features_in_very_different_units_stay_correlated():
    shape = Gaussian([0, 0], [[1e20, 0.5], [0.5, 1e-20]])
    assert shape.pdf([0, 0]) == pytest.approx(1 / (2 * np.pi * 0.75**0.5))
    assert np.corrcoef(shape.sample(20_000, 0).T)[0, 1] == pytest.approx(0.5, abs=0.02)


def test_singular_covariance_computed_in_float32_is_accepted():
    x = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32)
    assert Gaussian(np.zeros(40), x.T @ x).trace == pytest.approx((x**2).sum(), rel=1e-6)


def test_a_disc_stays_in_its_plane_and_radius():
    offsets = THIN["tilted disc"].sample(5000, 0) - [1, 2, 3]
    assert_allclose(offsets @ [1, -1, 1], 0, atol=1e-14)
    assert stats.kstest((offsets**2).sum(axis=1) / 4, "uniform").pvalue > 0.01


def test_mixture_samples_come_in_random_order():
    x = Mixture([Discrete([0]), Discrete([1])]).sample(2000, 0)
    assert x[:1000].mean() == pytest.approx(0.5, abs=0.06)


def test_discrete_moments_are_accurate():
    assert Discrete([0.7] * 7).trace == 0
    assert Discrete([1e9, 1e9 + 1, 1e9 + 2]).trace == pytest.approx(2 / 3, rel=1e-15)
    assert Discrete([1e300, 1, 3], [0, 1e308, 1e308]).trace == 1
    huge = Discrete([1e308] * 4)
    assert (huge.mean[0], huge.trace) == (1e308, 0)


def test_shapes_own_their_arrays():
    corner = np.zeros(2)
    box = Box(corner, [1, 1])
    corner += 5
    assert box.low.tolist() == [0, 0]
    with pytest.raises(ValueError, match="read-only"):
        box.mean[0] = 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Discrete([0, np.nan, 3]), ValueError, "points.*row 1"),
        (lambda: Discrete([1j]), TypeError, "points"),
        (lambda: Discrete([0, 1], [1, -1]), ValueError, "weights row 1 is negative"),
        (lambda: Discrete([0, 1], [0, 0]), ValueError, "all zero"),
        (lambda: Discrete([0, 1], [1]), ValueError, r"weights must have shape \(2,\)"),
        (lambda: Gaussian([0, 0], [1, -1]), ValueError, "cov row 1 has a negative variance"),
        (lambda: Gaussian([0, 0], [1, 1, 1]), ValueError, "cov must be"),
        (lambda: Gaussian([0, 0], [[1, 0.5], [0, 1]]), ValueError, "symmetric"),
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), ValueError, "semidefinite"),
        (lambda: Gaussian([0, 0], [[0, 1e-9], [1e-9, 1]]), ValueError, "semidefinite"),
        (lambda: Gaussian(np.eye(2), 1), ValueError, "mean must be one point"),
        (lambda: Mixture([]), ValueError, "empty"),
        (lambda: Mixture([Ball(0, 1), 3]), TypeError, r"components\[1\]"),
        (lambda: Mixture([Ball(0, 1), Ball([0, 0], 1)]), ValueError, r"components\[1\] has 2"),
        (lambda: Segment([0], [1, 1]), ValueError, "q has 2"),
        (lambda: Box([0, 2], [1, 1]), ValueError, "feature 1"),
        (lambda: Ball(0, -1), ValueError, "radius"),
        (lambda: Ball([0, 0, 0], 1, np.eye(3)[:, :2]), ValueError, "in each row"),
        (lambda: Ball([0, 0], 1, [[1, 1], [2, 2]]), ValueError, "not independent"),
        (lambda: Ball([0, 0], 1).pdf([1, 2, 3]), ValueError, "x has 3"),
        (lambda: Ball(0, 1).sample(-1), ValueError, "n must be"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
