import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from dissim import Uncertain
from dissim._objects import as_shape, object_moments
from dissim.shapes import Ball, Box

COV = np.array([[2, 0.5], [0.5, 1]])
DATA = np.random.default_rng(0).normal(size=(200, 2)) @ COV + np.repeat([[0], [6]], 100, axis=0)

# Made on demand, as older SciPy lacks some.
SCIPY = {
    "norm": lambda: stats.norm(3, 2),
    "norm with array parameters": lambda: stats.norm([0, 1, 2], 2),
    "gamma with array parameters": lambda: stats.gamma([[2], [3]], scale=[1, 2]),
    "uniform": lambda: stats.uniform(1, 4),
    "t": lambda: stats.t(9),
    "lognorm": lambda: stats.lognorm(0.5),
    "poisson": lambda: stats.poisson(4, loc=0.5 * 2),
    "binom with array parameters": lambda: stats.binom([5, 9], 0.3),
    "table": lambda: stats.rv_discrete(values=([0, 2, 7], [0.2, 0.3, 0.5])),
    "moved table": lambda: stats.rv_discrete(values=([1, 2, 7], [0.2, 0.3, 0.5]))(loc=3),
    "histogram": lambda: stats.rv_histogram(np.histogram(DATA[:, 0])),
    "Normal": lambda: stats.Normal(mu=[1, 2], sigma=3),
    "scaled Normal": lambda: 2 * stats.Normal() + 1,
    "Uniform": lambda: stats.Uniform(a=1, b=[2, 5]),
    "Binomial": lambda: stats.Binomial(n=7, p=0.2),
    "truncated": lambda: stats.truncate(stats.Normal(), 0, 2),
    "Mixture": lambda: stats.Mixture([stats.Normal(), stats.Uniform(a=3, b=4)], weights=[0.3, 0.7]),
    "gaussian_kde": lambda: stats.gaussian_kde(DATA.T, weights=np.arange(200)),
    "multivariate_normal": lambda: stats.multivariate_normal([1, 2], COV),
    "Covariance": lambda: stats.multivariate_normal([1, 2], stats.Covariance.from_precision(COV)),
    "multivariate_t": lambda: stats.multivariate_t([1, 2], COV, df=9),
    "matrix_normal": lambda: stats.matrix_normal(np.ones((2, 3)), COV, np.diag([1, 2, 3])),
    "matrix_t": lambda: stats.matrix_t(np.ones((2, 3)), COV, np.diag([1, 2, 3]), df=9),
    "dirichlet": lambda: stats.dirichlet([1, 2, 3]),
    "multinomial": lambda: stats.multinomial(9, [0.25, 0.25, 0.5]),
    "two multinomials": lambda: stats.multinomial([3, 9], [0.25, 0.25, 0.5]),
    "multivariate_hypergeom": lambda: stats.multivariate_hypergeom([5, 8, 3], 6),
    "dirichlet_multinomial": lambda: stats.dirichlet_multinomial([1, 2, 3], 7),
    "wishart": lambda: stats.wishart(4, COV),
    "invwishart": lambda: stats.invwishart(14, COV),
    "normal_inverse_gamma": lambda: stats.normal_inverse_gamma(1, 2, 9, 3),
    "random_table": lambda: stats.random_table([4, 6], [2, 3, 5]),
    "vonmises_fisher": lambda: stats.vonmises_fisher([0.6, 0, 0.8], 3),
    "uniform_direction": lambda: stats.uniform_direction(3),
    "ortho_group": lambda: stats.ortho_group(2),
    "special_ortho_group": lambda: stats.special_ortho_group(3),
}


def made(make):
    try:
        return make()
    except AttributeError as error:
        pytest.skip(f"this SciPy is too old: {error}")


def assert_moments_of(x, item):
    (mean,), (var,) = object_moments([item])
    squares = (x - mean) ** 2
    assert (abs(x.mean(axis=0) - mean) <= 4.5 * np.sqrt(var / len(x))).all()
    assert (abs(squares.mean(axis=0) - var) <= 4.5 * squares.std(axis=0) / len(x) ** 0.5).all()


@pytest.mark.parametrize("name", SCIPY)
def test_scipy_moments_match_samples(name):
    item = made(SCIPY[name])
    assert_moments_of(as_shape(item, "item").sample(10_000, rng=0), item)


@pytest.mark.parametrize("name", ["table", "moved table", "multivariate_normal", "Covariance"])
def test_objects_turned_into_shapes_match_their_own_samples(name):
    item = SCIPY[name]()
    assert_moments_of(item.rvs(size=10_000, random_state=0).reshape(10_000, -1), item)


@pytest.mark.parametrize("model", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_fitted_mixtures(model, covariance_type):
    # As many components as features, so that a tied matrix has the shape of the diagonals.
    fitted = model(n_components=2, covariance_type=covariance_type, random_state=0).fit(DATA)
    assert_moments_of(fitted.sample(20_000)[0], fitted)
    if model is GaussianMixture:  # the Bayesian model's scores are not a density
        assert_allclose(as_shape(fitted, "item").pdf(DATA), np.exp(fitted.score_samples(DATA)))


@pytest.mark.parametrize("d", [2, 3, 768])
@pytest.mark.parametrize("kappa", [1e-3, 1, 12, 500, 1e9])
def test_von_mises_fisher_in_any_dimension(d, kappa):
    (mean,), (var,) = object_moments([stats.vonmises_fisher(np.eye(d)[0], kappa)])
    with mpmath.workdps(40):
        length = mpmath.besseli(d / 2, kappa) / mpmath.besseli(d / 2 - 1, kappa)
        expected = [float(length), float(1 - length**2), float(length / kappa)]
    assert_allclose([mean[0], var.sum(), var[1]], expected, rtol=1e-11)


def test_kinds_can_be_mixed_and_come_from_a_generator():
    mean, var = object_moments(iter([Box(0, 6), stats.norm(1, 2), stats.poisson(5)]))
    assert_array_equal(mean, [[3], [1], [5]])
    assert_array_equal(var, [[3], [4], [5]])
    assert mean.dtype == var.dtype == np.float64


def test_no_objects():
    assert len(Uncertain.from_objects([])) == 0


def test_scale_divides_each_features_variance():
    U = Uncertain.from_objects([stats.multivariate_normal([4, 3], COV)], scale=[2, 1], labels=["a"])
    assert (U.mean.tolist(), U.trace.tolist(), U.labels.tolist()) == ([[2, 3]], [1.5], ["a"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: stats.cauchy(),
        lambda: stats.t(2),
        lambda: stats.pareto(1.5),
        lambda: stats.zipf(2.5),
        lambda: stats.norm(0, -1),
        lambda: stats.multivariate_t([0], df=2),
        lambda: stats.invwishart(3, 1),
        # SciPy reports a finite variance for these.
        lambda: stats.invweibull(1.5),
        lambda: stats.invweibull(0.67),
        lambda: 1 / stats.Uniform(a=0, b=1),
        lambda: stats.abs(stats.make_distribution(stats.t)(df=2)),
    ],
)
def test_missing_variance_names_the_object(make):
    with pytest.raises(ValueError, match=r"objects\[1\] \(\w+\): its variance is infinite"):
        object_moments([Ball(0, 1), made(make)])


@pytest.mark.parametrize("item", [stats.t(2.01), stats.lognorm(5), stats.expon(scale=1e100)])
def test_heavy_but_finite_tails_are_accepted(item):
    assert object_moments([item])[1] == pytest.approx(item.var())


@pytest.mark.parametrize(
    ("objects", "error", "message"),
    [
        ([Ball(0, 1), Ball([0, 0], 1)], ValueError, r"objects\[1\] has 2"),
        ([GaussianMixture()], ValueError, r"objects\[0\].*not fitted"),
        ([stats.norm], TypeError, "freeze"),
        ([stats.multivariate_normal], TypeError, "freeze"),
        ([DATA], TypeError, "Discrete"),
        ([stats.unitary_group(2)], TypeError, "unitary_group"),
        (stats.norm([0, 1]), TypeError, "put this norm in one"),
        ({"a": Ball(0, 1)}, TypeError, "labels="),
    ],
)
def test_bad_objects(objects, error, message):
    with pytest.raises(error, match=message):
        object_moments(objects)


@pytest.mark.parametrize(
    "make",
    [
        stats.gamma,
        stats.poisson,
        lambda x: stats.norm(x, scale=2 * x),
        lambda x: stats.binom(int(x), 0.3, loc=1),
        lambda x: stats.t(df=x),
    ],
)
def test_many_of_one_family_are_as_each_alone(make):
    objects = [make(x) for x in (3, 4.5, 7, 8, 9.5, 11)] + [stats.expon()]
    alone = Uncertain.concat([Uncertain.from_objects([each]) for each in objects])
    together = Uncertain.from_objects(objects)
    assert objects[0].mean() == make(3).mean()
    np.testing.assert_allclose(together.mean, alone.mean, rtol=1e-14)
    np.testing.assert_allclose(together.trace, alone.trace, rtol=1e-14)
    with pytest.raises(ValueError, match=r"objects\[7\]"):
        Uncertain.from_objects([*objects, make(-1)])
