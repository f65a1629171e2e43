import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.spatial.distance import cdist

from dissim import reference, shapes

SAMPLE_METHODS = [reference.dm, reference.prs, reference.pgm, reference.asg]


@st.composite
def two_sample_sets(draw):
    d = draw(st.integers(1, 4))
    offset = draw(st.sampled_from([0, 1e9]))
    values = st.integers(-10_000, 10_000).map(lambda n: n / 7)
    shape = st.tuples(st.integers(1, 8), st.just(d))
    return [offset + draw(arrays(float, shape, elements=values)) for _ in range(2)]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(two_sample_sets(), st.none() | st.integers(1, 10))
def test_theorem_1(samples, k):
    x, y = samples
    squares = [
        (Fraction(p) - Fraction(q)) ** 2 for u in x for v in y for p, q in zip(u, v, strict=True)
    ]
    exact = pytest.approx(float(sum(squares) / (len(x) * len(y))), rel=1e-12, abs=0)
    assert reference.prs(x, y) == exact
    assert reference.asg(x, y) == exact
    assert reference.pgm(x, y, k=k, rng=0) == exact
    assert reference.gaps(shapes.Discrete(x), shapes.Discrete(y)) == exact


def test_dm_ignores_the_spread():
    assert reference.dm([[-5, 0], [5, 0]], [[3, 104], [3, -96]]) == 25


def test_pgm_really_clusters():
    samples = np.array([[0.0], [0.1], [10], [10.1], [10.2]])
    clusters = reference._kmeans(samples, 2, np.random.default_rng(0))
    assert sorted(map(len, clusters)) == [2, 3]


@pytest.mark.parametrize("method", SAMPLE_METHODS)
def test_integers_and_float32_are_widened(method):
    assert method(np.uint8([[0, 200]]), np.uint8([[250, 0]])) == 102500
    assert method(np.float32([[20000, 3]]), np.float32([[20001, 3]])) == 1


@pytest.mark.parametrize(
    ("metric", "options"),
    [("euclidean", {}), ("cityblock", {}), ("minkowski", {"p": 3}), ("seuclidean", {"V": [1, 4]})],
)
def test_metrics_across_blocks(metric, options):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(700, 2)), rng.normal(size=(1030, 2))
    v, w = rng.random(700), rng.random(1030)
    matrix = cdist(x, y, metric, **options)
    assert reference.prs(x, y, metric=metric, **options) == pytest.approx(matrix.mean(), rel=1e-13)
    grids = shapes.Discrete(x, v), shapes.Discrete(y, w)
    assert reference.gaps(*grids, metric=metric, **options) == pytest.approx(
        np.average(matrix, weights=np.outer(v, w)), rel=1e-13
    )


def test_a_metric_is_never_fitted_block_by_block():
    with pytest.raises(ValueError, match="pass VI="):
        reference.prs(np.eye(2), np.eye(2), metric="mahalanobis")


def test_memory_is_bounded():
    x = np.arange(5000.0)
    tracemalloc.start()
    reference.prs(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 * 8 / 20


def test_gaps_is_asg_on_weighted_moments():
    rng = np.random.default_rng(1)
    a, b = (shapes.Discrete(rng.normal(size=(n, 3)), rng.random(n)) for n in (20, 31))
    expected = ((a.mean - b.mean) ** 2).sum() + a.trace + b.trace
    assert reference.gaps(a, b) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_density_grid_converges_to_equation_4(d):
    a = reference.grid_from_density(shapes.Gaussian([0] * d, 1), [-7] * d, [7] * d, 14)
    b = reference.grid_from_density(stats.multivariate_normal([3] * d, 4), [-11] * d, [17] * d, 14)
    assert reference.gaps(a, b) == pytest.approx(d * (9 + 1 + 4), rel=1e-6)


def test_density_grid_uses_cell_centres():
    grid = reference.grid_from_density(lambda x: x.sum(axis=1), [0, 0], [4, 6], [2, 3])
    assert grid.points.tolist() == [list(p) for p in itertools.product([1, 3], [1, 3, 5])]
    assert_allclose(grid.weights, np.array([2, 4, 6, 4, 6, 8]) / 30)


def test_sample_grid_is_a_histogram():
    x = np.random.default_rng(2).normal(size=(500, 3))
    counts, edges = np.histogramdd(x, bins=[3, 4, 5])
    centers = np.array(list(itertools.product(*[(e[1:] + e[:-1]) / 2 for e in edges])))
    grid = reference.grid_from_samples(x, [3, 4, 5])
    assert_allclose(grid.points, centers[counts.ravel() > 0], atol=1e-14)
    assert_allclose(grid.weights, counts[counts > 0] / 500)


def test_sample_grid_in_many_dimensions_with_a_constant_feature():
    x = np.random.default_rng(3).random((40, 100))
    x[:, 0] = 7
    grid = reference.grid_from_samples(x, 10)
    assert grid.points.shape == (40, 100)
    assert (grid.points[:, 0] == 7).all()


@pytest.mark.parametrize(
    ("u", "v", "inner", "expected"),
    [
        ([1, 0], [1, 1e-9], None, 1e-9),
        ([1, 2, 3], [-2, -4, -6], None, 0),
        ([3e200, 4e200], [4e-200, 3e-200], None, 0.28),
        ([1, 1j], [1j, -1], None, 0),
        ([1, 1j], [1, -1j], None, 1),
        ([1, 0], [1, 1], [9, 16], 0.8),
        ([1, 0], [0, 1], [[5, 3], [3, 5]], 0.8),
        ([1, 0], [0, 1], sparse.csr_array([[5, 3], [3, 5]]), 0.8),
    ],
)
def test_sine(u, v, inner, expected):
    assert reference.sine(u, v, inner=inner) == pytest.approx(expected, rel=1e-12, abs=1e-15)
    assert reference.sine(v, u, inner=inner) == pytest.approx(expected, rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("method", SAMPLE_METHODS)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, np.nan, 3], r"y.*row 1"),
        (np.ma.array([1, 3, 1000], mask=[0, 0, 1]), r"y.*row 2"),
        ([[1, 2]], "x has 1 features but y has 2"),
        ([], "y must have shape"),
    ],
)
def test_bad_samples(method, y, message):
    with pytest.raises(ValueError, match=message):
        method([1, 2], y)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: reference.gaps([1], [2]), TypeError, "grid_from_density"),
        (lambda: reference.pgm([1], [2], k=0), ValueError, "k must be"),
        (lambda: reference.grid_from_samples([1, 9], 2, high=5), ValueError, "row 1 is outside"),
        (lambda: reference.grid_from_samples([1, 9], 2.5), TypeError, "cells must be"),
        (lambda: reference.grid_from_samples([1, 9], [2, 2]), ValueError, "cells must be"),
        (lambda: reference.grid_from_density(np.zeros_like, 0, 1, 3), ValueError, "all zero"),
        (lambda: reference.grid_from_density(sum, [0] * 12, [1] * 12, 10), MemoryError, "cells"),
        (lambda: reference.sine([0, 0], [1, 0]), ValueError, "u is zero"),
        (lambda: reference.sine([1, 0], [0, 1], inner=[1, -1]), ValueError, "positive definite"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
