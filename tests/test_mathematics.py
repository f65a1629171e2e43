"""The identities that docs/mathematics.md states and no other test reaches."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import distance

import dissim
from dissim import Directions, Uncertain, reference
from dissim.shapes import Gaussian, Mixture


@pytest.fixture
def objects():
    rng = np.random.default_rng(0)
    return [Gaussian(rng.normal(size=3), rng.random(3)) for _ in range(7)]


def test_the_root_is_euclidean(objects):
    U = Uncertain.from_objects(objects)
    points = np.c_[U.mean, np.diag(np.sqrt(U.trace))]
    assert_allclose(dissim.pdist(U, form="root"), distance.pdist(points))


def test_search_needs_one_more_dimension(objects):
    U = Uncertain.from_objects(objects)
    queries, base = np.c_[U.mean, 0 * U.trace], np.c_[U.mean, np.sqrt(U.trace)]
    lifted = distance.cdist(queries, base, "sqeuclidean")
    assert_allclose(dissim.cdist(U, U) - U.trace[:, None], lifted)


def test_the_mean_between_groups_is_that_of_their_pooled_moments(objects):
    U = Uncertain.from_objects(objects)
    pooled = Uncertain.from_objects([Mixture(objects[:3]), Mixture(objects[3:])])
    assert_allclose(dissim.pdist(pooled), dissim.cdist(U[:3], U[3:]).mean())


def test_asg_is_unbiased():
    # Every sample of two from each of two fair coins, whose true value is 2² + 1/4 + 1.
    draws = itertools.product(*(itertools.product(coin, repeat=2) for coin in ([0, 1], [1.5, 3.5])))
    assert np.mean([reference.asg(x, y) for x, y in draws]) == pytest.approx(5.25)


def test_the_sine_is_euclidean_and_its_centre_an_eigenvector():
    u = np.random.default_rng(1).normal(size=(9, 8)).view(complex)
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    projectors = u[:, :, None] * u[:, None].conj()
    flat = projectors.reshape(9, -1).view(float)
    assert_allclose(dissim.pdist(Directions(u)), distance.pdist(flat) / np.sqrt(2))
    values, vectors = np.linalg.eigh(projectors.sum(axis=0))
    assert_allclose(dissim.cdist(Directions(u), vectors.T, form="squared").sum(axis=0), 9 - values)


def test_the_introductions_vectors_refute_nothing():
    cos = dissim.pdist(Directions([[1] * 5 + [0] * 5, [1, 0] * 5, [0] * 5 + [1] * 5]), form="cos")
    assert_allclose(cos, [3 / 5, 0, 2 / 5])
    assert 2 * max(1 - cos) <= sum(1 - cos) + 1e-15
