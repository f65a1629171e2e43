import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from sklearn.mixture import GaussianMixture

from dissim import Uncertain, reference
from dissim.distribution import squared_distance
from dissim.shapes import Ball, Box, Discrete, Gaussian, Mixture, Segment

LEVELS = np.array([1e-9, 1e-3, 0.2, 0.5, 0.7, 0.999, 1 - 1e-9])


def from_origin(shape):
    return squared_distance(shape, Discrete([np.zeros_like(shape.mean)]))


def around(law):
    x = np.r_[law.mean + law.std * np.array([-5, -1, -0.1, 0, 0.5, 2, 8]), law.mean * 1e-4]
    return x[x > 0]


def rotation(d):
    return stats.ortho_group(d, seed=d).rvs()


def exact_1d(s, mean, var):
    root, std = mpmath.sqrt(max(s, 0)), mpmath.sqrt(var)
    return mpmath.ncdf((root - mean) / std) - mpmath.ncdf((-root - mean) / std)


def quadrature_2d(s, mean, std):
    """Integrate, over the second coordinate, the chance that the first keeps within √s."""
    root = math.sqrt(s)

    def integrand(z):
        reach = math.sqrt(max(s - (mean[1] + std[1] * z) ** 2, 0))
        inside = special.ndtr((reach - mean[0]) / std[0]) - special.ndtr(
            (-reach - mean[0]) / std[0]
        )
        return inside * math.exp(-z * z / 2) / math.sqrt(math.tau)

    low, high = np.clip((np.array([-root, root]) - mean[1]) / std[1], -9, 9)
    # Cut where the first coordinate's chance changes, which can be abruptly.
    rest = s - (mean[0] + std[0] * np.arange(-8, 9, 2)) ** 2
    cuts = (np.outer([-1, 1], np.sqrt(rest[rest > 0])).ravel() - mean[1]) / std[1]
    cuts = cuts[(low < cuts) & (cuts < high)]
    return integrate.quad(
        integrand, low, high, points=cuts, epsabs=1e-11, epsrel=0, limit=300, full_output=True
    )[0]


@pytest.mark.parametrize("d", [1, 2, 5, 1000])
@pytest.mark.parametrize("distance", [0, 0.5, 30, 1000])
def test_isotropic_gaussians_are_noncentral_chi_square(d, distance):
    law = squared_distance(Gaussian(np.zeros(d), 1.5), Gaussian(np.eye(d)[0] * distance, 0.5))
    oracle = stats.ncx2(d, distance**2 / 2, scale=2)
    x = oracle.ppf(LEVELS)
    assert (law.method, law.error) == ("integrated", 1e-8)
    assert_allclose([law.mean, law.var], oracle.stats("mv"))
    assert_allclose(law.cdf(x), oracle.cdf(x), rtol=1e-9)
    assert_allclose(law.sf(x), oracle.sf(x), rtol=1e-9)
    assert_allclose(law.pdf(x), oracle.pdf(x), rtol=1e-8)


@pytest.mark.parametrize("distance", [0, 3, 1e4, 1e8 / 3, 1e13 / 7])
@pytest.mark.parametrize("unit", [1, 1e-60, 1e60])
def test_far_apart_and_deep_in_the_tails(distance, unit):
    law = squared_distance(Gaussian(distance * unit, unit**2), Discrete([0.1 * unit]))
    x = ((distance + np.array([-30, -6, -1, 1e-6, 0.3, 2, 30])) * unit) ** 2
    with mpmath.workdps(250):
        mean = mpmath.mpf(distance * unit) - 0.1 * unit
        exact = [exact_1d(s, mean, unit**2) for s in x]
        assert_allclose(law.cdf(x), [float(p) for p in exact], rtol=1e-9)
        assert_allclose(law.sf(x), [float(1 - p) for p in exact], rtol=1e-9)


powers = st.floats(-8, 4).map(lambda e: 10.0**e)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.floats(-8, 0), powers | st.just(0.0), powers | st.just(0.0))
def test_anisotropic_gaussians_against_quadrature(exponent, first, second):
    mean, std = np.array([first, second * 10**exponent]), np.array([1, 10**exponent])
    law = from_origin(Gaussian(mean, std**2))
    x = around(law)
    assert_allclose(law.cdf(x), [quadrature_2d(s, mean, std) for s in x], rtol=0, atol=1e-9)


@pytest.mark.parametrize("narrow", [1e-2, 1e-6, 1e-10])
def test_far_apart_along_the_narrow_axis(narrow):
    mean, var = [0.5, 0.3 / narrow], [1, narrow**2]
    law = from_origin(Gaussian(mean, var))
    for s in mean[1] ** 2 + np.array([-1, 0.5, 4]):
        with mpmath.workdps(40):
            std = mpmath.sqrt(var[1])
            edge = min((mpmath.sqrt(s) - mean[1]) / std, 9)
            exact = edge > -9 and mpmath.quad(
                lambda z, s=s, std=std: (
                    mpmath.npdf(z) * exact_1d(s - (mean[1] + std * z) ** 2, 0.5, 1)
                ),
                [-9, edge],
                maxdegree=5,
            )
        assert law.cdf(s) == pytest.approx(float(exact), abs=1e-10)


@pytest.mark.parametrize("ratio", [2, 1e3])
def test_many_distinct_variances_against_partial_fractions(ratio):
    # A pair of equal central axes is exponential, and sums of those have a closed form.
    var = float(ratio) ** -np.arange(12)
    law = from_origin(Gaussian(np.zeros(24), np.repeat(var, 2)))
    x = np.r_[around(law), 1e-3, 500]
    with mpmath.workdps(100):
        v = [mpmath.mpf(k) for k in var]
        shares = [mpmath.fprod(a / (a - b) for b in v if b != a) for a in v]
        sf = [sum(c * mpmath.exp(-s / (2 * a)) for c, a in zip(shares, v, strict=True)) for s in x]
        assert_allclose(law.sf(x), [float(p) for p in sf], rtol=1e-9)
        assert_allclose(law.cdf(x), [float(1 - p) for p in sf], rtol=1e-9)


def test_correlated_gaussians_against_imhof():
    rng = np.random.default_rng(0)
    f, g, m = rng.normal(size=(6, 6)), rng.normal(size=(6, 2)), rng.normal(size=6)
    law = squared_distance(Gaussian(m, f @ f.T), Gaussian(-m, g @ g.T))
    cov = f @ f.T + g @ g.T
    assert law.var == pytest.approx(2 * np.trace(cov @ cov) + 16 * m @ cov @ m)
    var, axes = np.linalg.eigh(cov)
    offset = (2 * m @ axes) ** 2

    def integrand(t, s):
        p = 1 - 2j * t * var
        return (np.exp(1j * t * ((offset / p).sum() - s)) / np.sqrt(p).prod()).imag / t

    for s in law.mean * np.array([0.3, 1, 2]):
        area = integrate.quad(integrand, 0, 30, (s,), epsabs=1e-11, limit=3000)[0]
        assert law.cdf(s) == pytest.approx(0.5 - area / np.pi, abs=1e-9)


@pytest.mark.parametrize("turn", [np.eye(3), rotation(3)])
@pytest.mark.parametrize("across", [0, 2, 1000])
def test_singular_covariance(turn, across):
    line = np.outer(turn[0], turn[0])
    law = squared_distance(Gaussian([1, across, 0] @ turn, 3 * line), Gaussian([0, 0, 0], line))
    x = np.array([-1, 1e-2, 1, 5, 40])
    assert_allclose(law.cdf(across**2 + x), stats.ncx2(1, 1 / 4, scale=4).cdf(x), atol=1e-8, rtol=0)
    assert law.ppf(0) == pytest.approx(across**2, rel=1e-14, abs=1e-14)


def test_a_distant_floor_is_not_rounded():
    law = from_origin(Gaussian([0, 1e6 / 3], [1, 0]))
    s = (1e6 / 3) ** 2 + 1e-3
    with mpmath.workdps(50):
        exact = exact_1d(s - mpmath.mpf(1e6 / 3) ** 2, 0, 1)
    assert law.cdf(s) == pytest.approx(float(exact), rel=1e-10)


def test_discrete_objects_are_exact():
    a, b = Discrete([0, 1, 50], [1, 3, 0]), Discrete([0, 2, 3], [2, 1, 1])
    law = squared_distance(a, b)
    assert (law.method, law.error) == ("exact", 0)
    assert_array_equal(law.values, [0, 1, 4, 9])
    assert_allclose(law.probabilities * 16, [2, 9, 4, 1])
    assert_allclose(law.cdf([-1, 0, 0.5, 1, 8.9, 9, np.inf]) * 16, [0, 2, 2, 11, 15, 16, 16])
    assert_allclose(law.sf([-1, 4, 9]) * 16, [16, 1, 0])
    assert_array_equal(law.ppf([0, 2 / 16, 0.13, 11 / 16, 1]), [0, 0, 1, 1, 9])
    assert law.mean == pytest.approx(reference.gaps(a, b))
    assert law.var == pytest.approx(154 / 16 - (34 / 16) ** 2)


@pytest.mark.parametrize("d", [2, 300])
@pytest.mark.parametrize("weights", [None, np.arange(1, 31)])
def test_equal_distances_are_one_atom(d, weights):
    x, y = 10**6 + np.random.default_rng(0).integers(3, size=(2, 30, d))
    squares = ((x[:, None] - y) ** 2).sum(axis=2).repeat(1 if weights is None else weights, axis=0)
    values, counts = np.unique(squares, return_counts=True)
    law = squared_distance(Discrete(x, weights), Discrete(y))
    assert_array_equal(law.values, values)
    assert_allclose(law.probabilities, counts / squares.size)
    assert_allclose(law.sf(values), 1 - counts.cumsum() / squares.size, atol=1e-14)
    assert_array_equal(law.ppf(LEVELS), np.quantile(squares, LEVELS, method="inverted_cdf"))


@pytest.mark.parametrize("count", [100, 300, 600, 2000])
def test_any_number_of_points_at_once(count):
    x = np.linspace(0.01, 400, count)
    assert_allclose(from_origin(Gaussian([3, 4], 1)).sf(x), stats.ncx2(2, 25).sf(x), rtol=1e-9)


def test_quantiles_of_equal_atoms_do_not_slip():
    law = from_origin(Discrete(np.arange(1000)))
    assert_array_equal(law.ppf(np.arange(1, 1001) / 1000), np.arange(1000) ** 2)


@pytest.mark.parametrize("point", [Gaussian([3, 4], 0), Ball([3, 4], 0), Box([3, 4], [3, 4])])
def test_certain_objects(point):
    law = from_origin(point)
    assert (law.method, law.var, law.ppf(0.3), law.cdf(25), law.cdf(24.9)) == ("exact", 0, 25, 1, 0)


def test_mixtures_of_gaussians_and_points():
    a = Mixture([Gaussian(0, 1), Mixture([Gaussian(500, 1), Discrete([2])]), Ball(0, 1)], [1, 4, 0])
    b = Mixture([Gaussian(1, 4), Discrete([0])], [3, 1])
    law = squared_distance(a, b)
    pairs = [(0.15, 1, 5), (0.3, 499, 5), (0.3, 1, 4), (0.05, 0, 1), (0.1, 500, 1)]
    x = [0.1, 3.999, 4, 30, 499**2, 501**2]
    exact = [sum(w * exact_1d(s, m, v) for w, m, v in pairs) + 0.1 * (s >= 4) for s in x]
    assert_allclose(law.cdf(x), np.array(exact, float), rtol=1e-10)
    assert law.ppf(law.cdf(4) - 0.05) == 4
    fourth = sum(w * (m**4 + 6 * m**2 * v + 3 * v**2) for w, m, v in pairs) + 0.1 * 16
    assert law.var == pytest.approx(fourth - law.mean**2)
    with pytest.raises(ValueError, match="no density"):
        law.pdf(1)


def test_other_libraries_objects_are_not_sampled():
    data = np.random.default_rng(0).normal(size=(30, 2)) * [1, 3]
    fitted = GaussianMixture(2, random_state=0).fit(data)
    kde, joint = stats.gaussian_kde(data.T), stats.multivariate_normal([1, 2])
    apart = stats.norm([0, 1], 2)
    n = 40_000
    draws = fitted.sample(n)[0]
    clouds = kde.resample(n, 1).T, joint.rvs(n, 1), apart.rvs((n, 2), 1)
    for other, cloud in zip([kde, joint, apart], clouds, strict=True):
        law = squared_distance(fitted, other)
        quartiles = np.quantile(((draws - cloud) ** 2).sum(axis=1), [0.25, 0.5, 0.75])
        assert law.method == "integrated"
        assert_allclose(law.cdf(quartiles), [0.25, 0.5, 0.75], atol=0.01)


def test_counts_are_enumerated():
    law = squared_distance(stats.poisson(30), stats.poisson(25))
    difference = stats.skellam(30, 25)
    assert law.method == "exact"
    assert law.cdf(49) == pytest.approx(difference.cdf(7) - difference.cdf(-8), abs=1e-13)


@pytest.mark.parametrize(
    "shape",
    [Gaussian([1, 2, 0], [1, 1e-6, 3]), Mixture([Gaussian(0, 1), Gaussian(1e3, 1)], [1, 2])],
)
def test_ppf_inverts_cdf(shape):
    law = from_origin(shape)
    x = law.ppf(LEVELS)
    assert_allclose(law.cdf(x), LEVELS, rtol=1e-8)
    assert_allclose(law.sf(x), 1 - LEVELS, rtol=1e-8)
    assert_array_equal(law.ppf([0, 1]), [0, np.inf])


@pytest.mark.parametrize("shape", [Gaussian([1, 2], [1, 3]), Discrete([1, 2]), Ball(0, 1)])
def test_results_take_the_shape_of_the_argument(shape):
    law = from_origin(shape)
    for method in law.cdf, law.sf, law.ppf:
        assert isinstance(method(0.5), float)
        assert method(np.full((2, 1), 0.5)).shape == (2, 1)
        assert method([]).shape == (0,)
    assert_allclose(
        law.cdf([-np.inf, -1, 0, 5e-324, 1e308, np.inf]), [0, 0, 0, 0, 1, 1], atol=1e-300
    )


@pytest.mark.parametrize(
    ("a", "b", "cdf"),
    [
        (Ball([0, 0, 0], 1), Discrete([[0, 0, 0]]), lambda s: s**1.5),
        (Segment(0, 1), stats.uniform(), lambda s: 2 * np.sqrt(s) - s),
    ],
)
def test_sampling_keeps_to_its_stated_error(a, b, cdf):
    law = squared_distance(a, b)
    x = np.linspace(0, 1, 1001)
    assert law.method == "sampled"
    assert law.error / 20 < abs(law.cdf(x) - cdf(x)).max() <= law.error < 0.004
    assert law.mean == pytest.approx(integrate.quad(lambda s: 1 - cdf(s), 0, 1)[0], rel=1e-9)
    assert law.var == pytest.approx(
        integrate.quad(lambda s: 2 * s * (1 - cdf(s)), 0, 1)[0] - law.mean**2, rel=0.02
    )


def test_sampling_can_be_asked_for():
    a, b = Gaussian([0, 0], [[2, 1], [1, 1]]), Discrete([[1, 2], [5, 0]])
    exact, sampled = squared_distance(a, b), squared_distance(a, b, method="sampled")
    assert sampled.method == "sampled"
    assert_allclose(sampled.cdf(exact.ppf(LEVELS)), LEVELS, atol=sampled.error)


def test_sampling_is_seeded():
    def draws(**options):
        return squared_distance(Ball(0, 1), Box(0, 1), samples=50, **options).values

    assert_array_equal(draws(), draws())
    assert not np.array_equal(draws(), draws(rng=1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: squared_distance(Ball(0, 1), Ball([0, 0], 1)), ValueError, "b has 2"),
        (lambda: squared_distance(Ball(0, 1), stats.cauchy()), ValueError, r"b \(cauchy\)"),
        (lambda: squared_distance([1, 2], Ball(0, 1)), TypeError, "Discrete"),
        (lambda: squared_distance(Ball(0, 1), Ball(0, 1), samples=0), ValueError, "samples"),
        (lambda: squared_distance(Uncertain([0]), Ball(0, 1)), TypeError, "a is an Uncertain"),
        (lambda: squared_distance(*[Discrete(np.arange(1e6))] * 2), MemoryError, "sampled"),
        (lambda: from_origin(Gaussian(1e200, 1)), ValueError, "overflows"),
        (lambda: from_origin(Gaussian(0, 1)).cdf([1, np.nan]), ValueError, "s row 1"),
        (lambda: from_origin(Gaussian(0, 1)).ppf(95), ValueError, "q is not a probability"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
