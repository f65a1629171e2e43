"""Weighted and matrix inner products, and complex vectors."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import DIRECTION_FORMS, angles, assert_angles, hard_rows

from dissim import Directions, _definite, blocks, cdist, paired, pdist


def mass_matrix(nodes):
    """Linear finite elements on [0, 1]; the condition number is 4."""
    h = 1 / (nodes - 1)
    diagonal = np.r_[2, np.full(nodes - 2, 4), 2] * h / 6
    return sp.diags_array([h / 6, diagonal, h / 6], offsets=[-1, 0, 1], shape=(nodes, nodes))


def stiffness_matrix(nodes):
    diagonal = np.r_[1, np.full(nodes - 2, 2.0), 1]
    return sp.diags_array([-1, diagonal, -1], offsets=[-1, 0, 1], shape=(nodes, nodes)) * (
        nodes - 1
    )


def inner_product(name, features, rng):
    if name == "weights":
        return rng.uniform(1e-3, 1, features)
    if name == "sparse":
        return mass_matrix(features)
    factor = rng.standard_normal((features, 9 * features))
    if name == "hermitian":
        factor = factor + 1j * rng.standard_normal(factor.shape)
    return factor @ factor.conj().T


@pytest.mark.parametrize("name", ["weights", "dense", "sparse", "hermitian"])
@pytest.mark.parametrize("kind", ["duplicates", "parallel"])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("precision", ["f4", "f8", "c16"])
def test_inner_products(name, kind, center, precision, isa, rng):
    rows, inner = hard_rows(kind, rng, 160, 21, precision), inner_product(name, 21, rng)
    L = Directions(rows, inner=inner, center=center)
    dense = inner.toarray() if name == "sparse" else inner
    for form in ("sine", "cos"):
        exact = angles(rows[:8], rows, form, center, dense)
        assert_angles(cdist(L, form=form)[:8], exact, form, 1 if name == "weights" else 4)
    assert not cdist(L, rows).diagonal().any()
    assert cdist(L, rows[5])[5] == 0


def test_long_rows_under_a_matrix(dtype, isa, rng):
    rows, inner = hard_rows("parallel", rng, 140, 300, dtype), mass_matrix(300)
    exact = angles(rows[:2], rows, inner=inner.toarray())
    assert_angles(cdist(Directions(rows, inner=inner))[:2], exact, conditioning=4)


def test_functions_in_l2_and_sobolev_products():
    x = np.linspace(0, 1, 2001)
    mass, stiffness = mass_matrix(len(x)), stiffness_matrix(len(x))
    assert pdist(Directions([x**0, x], inner=mass)) == pytest.approx(0.5, rel=1e-12)
    cos2 = pdist(Directions([x**0, x], inner=mass + stiffness), form="cos2")
    assert cos2 == pytest.approx(3 / 16, rel=1e-7)


def test_a_large_sparse_matrix_keeps_small_angles_and_stays_sparse():
    x = np.linspace(0, 1, 200_000)
    rows, mass = np.array([x**0, 1 + 1e-9 * (x - 0.5)]), mass_matrix(len(x))
    tracemalloc.start()
    sine = pdist(Directions(rows, inner=mass))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_angles(sine, 1e-9 / np.sqrt(12), conditioning=4)
    assert peak < 1e8


def laplacian(side):
    line = stiffness_matrix(side)
    return sp.kronsum(line, line)


@pytest.mark.parametrize(
    "store", [sp.csr_array, sp.coo_matrix, lambda m: sp.coo_array(m).toarray()]
)
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[2, 1], [0, 2]], r"not symmetric.*\(0, 1\)"),
        ([[1, 2], [2, 1]], "not positive definite"),
        ([[1, 1], [1, 1]], "not positive definite"),
        ([[1, 0], [0, -1]], r"diagonal is -1\.0 in row 1"),
        ([[1, 0], [0, np.nan]], "NaN or an infinity in row 1"),
        (stiffness_matrix(50), "not positive definite"),
        (laplacian(20), "not positive definite"),
        (laplacian(20) - 1e-6 * sp.eye_array(400), "not positive definite"),
    ],
)
def test_matrices_that_are_no_inner_product(matrix, message, store):
    matrix = store(matrix)
    with pytest.raises(ValueError, match=message):
        Directions(np.eye(1, matrix.shape[0]), inner=matrix)


@pytest.mark.parametrize("shift", [-1e-3, 1e-3])
def test_both_sparse_tests_of_definiteness(shift):
    matrix = sp.csr_array(laplacian(12) @ laplacian(12) + shift * sp.eye_array(144))
    assert _definite._test_by_iterating(matrix) == (shift > 0)
    assert _definite._test_by_factoring(matrix) == (shift > 0)


def test_bad_weights_and_shapes():
    for inner, message in (([1, -1], "feature 1"), ([1], "2 features"), (np.eye(3), "2 x 2")):
        with pytest.raises(ValueError, match=message):
            Directions(np.eye(2), inner=inner)


def test_products_must_agree_but_not_their_storage(rng):
    rows, mass = rng.standard_normal((4, 5)), mass_matrix(5)
    L = Directions(rows, inner=mass)
    for same in (Directions(rows, inner=mass.toarray()), pickle.loads(pickle.dumps(L))):
        assert_angles(cdist(L, same), cdist(L))
    narrow = Directions(rows.astype(np.float32), inner=mass)
    np.testing.assert_allclose(cdist(L, narrow), cdist(L), atol=1e-6)
    lumped = Directions(rows, inner=mass.diagonal())
    assert not paired(lumped, Directions(rows, inner=sp.diags_array(mass.diagonal()))).any()
    for other in (Directions(rows), lumped, Directions(rows, inner=mass + stiffness_matrix(5))):
        with pytest.raises(ValueError, match="different inner="):
            cdist(L, other)


@pytest.mark.parametrize("kind", ["isotropic", "duplicates", "parallel", "offset"])
@pytest.mark.parametrize("features", [2, 19, 300])
@pytest.mark.parametrize("precision", [np.complex64, np.complex128])
def test_complex_vectors(kind, features, precision, isa, rng):
    rows = hard_rows(kind, rng, 41, features, precision)
    rows *= np.exp(1j * rng.uniform(0, 7, (41, 1))).astype(precision)
    L = Directions(rows)
    for form in DIRECTION_FORMS:
        matrix, exact = cdist(L, form=form), angles(rows, rows, form)
        assert matrix.dtype == (precision if form == "cos" else rows.real.dtype)
        assert_angles(matrix, exact, form)
        assert_angles(cdist(L[:7], rows, form=form), exact[:7], form)
        assert_angles(next(blocks(L, form=form))[1], exact, form)
        assert np.array_equal(matrix, matrix.conj().T)
        assert np.array_equal(pdist(L, form=form), matrix[np.triu_indices(41, 1)])
        forward = paired(L[:20], L[21:], form=form)
        assert_angles(forward, exact.diagonal(21), form)
        assert np.array_equal(forward, paired(L[21:], L[:20], form=form).conj())
    assert not cdist(L, rows).diagonal().any()


def test_real_beside_complex():
    real, mode = Directions(np.float32([[1, 0]])), [[1j, 1]]
    assert cdist(real, mode, form="cos2") == pytest.approx(0.5)
    assert cdist(real, Directions(mode), form="cos") == pytest.approx(1j / np.sqrt(2))
    assert Directions.concat([real, Directions(mode)]).dtype == np.complex128
