import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import squareform
from sparse_data import SETTINGS, settings_for, sparse_rows

import dissim
from dissim import Directions, bounds
from dissim.bounds import Pivots

FORMS = ["sine", "squared", "cos", "abscos", "cos2"]
DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
INNERS = ["none", "weights", "dense", "stiff"]


def normal(rng, shape, dtype=float):
    x = rng.normal(size=shape)
    return x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x


def inner_product(kind, d, rng, dtype):
    if kind == "weights":
        return 10 ** rng.uniform(-3, 3, d)
    if kind == "dense":
        root = normal(rng, (d + 1, d), dtype)
        return root.conj().T @ root
    if kind == "stiff":  # a Sobolev product, in which smooth rows cancel heavily
        slope = sparse.csr_array(np.diff(np.eye(d), axis=0))
        return 1e4 * slope.T @ slope + sparse.eye_array(d)
    return None


def assert_encloses(low, value, high):
    for part in np.real, np.imag:
        assert (part(low) <= part(value)).all()
        assert (part(value) <= part(high)).all()


def exact_values(x, center, inner):
    """Every form, in 40 digits, from the vectors as given."""
    d = x.shape[1]
    inner = np.ones(d) if inner is None else inner.toarray() if sparse.issparse(inner) else inner
    exactly = np.vectorize(lambda value: mpmath.mpc(complex(value)), otypes=[object])
    with mpmath.workdps(40):
        M, x = exactly(np.diag(inner) if inner.ndim == 1 else inner), exactly(x)
        if center:
            x = x - (x @ M.sum(axis=0) / M.sum())[:, None]
        gram = x.conj() @ M @ x.T
        lengths = np.array([mpmath.sqrt(g.real) or 1 for g in gram.diagonal()])
        cos = gram / np.outer(lengths, lengths)
        np.fill_diagonal(cos, 1)
        squared = abs(1 - abs(cos) ** 2)
        values = [squared**0.5, squared, cos, abs(cos), abs(cos) ** 2]
    return {form: v.astype(complex) for form, v in zip(FORMS, values, strict=True)}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(DTYPES),
    st.sampled_from(INNERS),
    st.booleans(),
    st.integers(2, 12),
    st.integers(1, 4),
    st.sampled_from([0, 1e-12, 1e-7, 1e-3, 1]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_intervals_are_certified(isa, dtype, kind, center, d, p, noise, by_rows, seed):
    # Rows in or beside the pivots' span, and residuals that are parallel, make the bound tight.
    rng = np.random.default_rng(seed)
    x = normal(rng, (7, p), dtype) @ (normal(rng, (p, d), dtype) + rng.choice([0, 100]))
    x = (x + noise * normal(rng, (7, 1), dtype) * normal(rng, d, dtype)).astype(dtype)
    x[4], x[5], x[6] = x[0], -x[1], 0
    inner = inner_product(kind, d, rng, dtype)
    L = Directions(x, center=center, inner=inner, undefined="orthogonal")
    pivots = Pivots(L, L[:p] if by_rows else p)
    for form, exact in exact_values(x, center, inner).items():
        low, high = pivots.interval(form=form)
        computed = dissim.cdist(L, form=form)
        assert low.dtype == high.dtype == computed.dtype
        for value in exact, computed, pivots.estimate(form=form):
            assert_encloses(low, value, high)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", INNERS)
def test_intervals_close_when_the_pivots_span_the_rows(dtype, kind):
    rng = np.random.default_rng(0)
    x = (normal(rng, (170, 3), dtype) @ normal(rng, (3, 50), dtype)).astype(dtype)
    L = Directions(x, inner=inner_product(kind, 50, rng, dtype))
    for pivots in Pivots(L, 3), Pivots(L, x[:5]), Pivots(L, 1000):
        low, high = pivots.interval(form="cos")
        assert_encloses(low, dissim.cdist(L, form="cos"), high)
        assert abs(high - low).max() < (1e-11 if np.finfo(dtype).bits == 64 else 1e-3)
        assert pivots.coordinates.shape == (170, 3) or np.finfo(dtype).bits == 32


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_float32_rows(dtype):
    rng = np.random.default_rng(1)
    L = Directions((rng.random((20, 2)) @ (normal(rng, (2, 30_000), dtype) + 9)).astype(dtype))
    low, high = Pivots(L, 2).interval()
    assert_encloses(low, dissim.cdist(L), high)
    assert (high - low).max() < 0.025


def test_one_pivot_is_property_2_6():
    L = Directions(np.random.default_rng(2).normal(size=(30, 5)))
    cos, sine = dissim.cdist(L, L[3], form="cos"), dissim.cdist(L, L[3])
    low, high = Pivots(L, L[3]).interval(L, form="cos")
    assert_allclose(high, bounds.cos_upper_bound(cos, cos.T, sine, sine.T), atol=1e-12)
    assert_allclose(low, bounds.cos_lower_bound(cos, cos.T, sine, sine.T), atol=1e-12)


@pytest.mark.parametrize("d", [9, 60])
@pytest.mark.parametrize("dtype", [float, complex])
def test_default_pivots_are_the_principal_directions(dtype, d):
    rng = np.random.default_rng(3)
    x = normal(rng, (300, d), dtype) * 0.8 ** np.arange(d) @ normal(rng, (d, d), dtype)
    inner = inner_product("dense", d, rng, dtype)
    L = Directions(x, inner=inner)
    spectrum = np.linalg.eigvalsh(dissim.cdist(L, form="cos"))[::-1]
    pivots = Pivots(L, 4)
    assert_allclose((abs(pivots.coordinates) ** 2).sum(axis=0), spectrum[:4], rtol=1e-6)
    assert (pivots.residuals**2).sum() == pytest.approx(spectrum[4:].sum())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("left", "right"),
    [(np.float32, float), (float, np.float32), (float, complex), (complex, float)],
)
def test_other_rows(isa, form, left, right):
    rng = np.random.default_rng(4)
    L = Directions(normal(rng, (165, 4), left).astype(left), center=True)
    rows = normal(rng, (170, 4), right).astype(right)
    pivots = Pivots(L, 3)
    for B in rows, Directions(rows, center=True):
        low, high = pivots.interval(B, form=form)
        for value in dissim.cdist(L, B, form=form), pivots.estimate(B, form=form):
            assert value.dtype == low.dtype
            assert_encloses(low, value, high)


def test_matrices_are_symmetric_and_reproducible():
    L = Directions(np.random.default_rng(5).normal(size=(330, 9)))
    pivots = Pivots(L, 4)
    for matrix in *pivots.interval(), pivots.estimate():
        assert_array_equal(squareform(squareform(matrix)), matrix)
    assert_array_equal(pickle.loads(pickle.dumps(Pivots(L, 4))).estimate(), pivots.estimate())
    wide = Pivots(Directions(np.random.default_rng(5).normal(size=(700, 60))), 40)
    assert_array_equal(wide.interval(workers=1), wide.interval(workers=3))
    assert_encloses(wide.interval()[0], dissim.cdist(wide._collection), wide.interval()[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("kind", ["uniform", "offset"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_sparse_rows(setting, kind, dtype, rng):
    x, options = sparse_rows(kind, rng, 40, 9, dtype), settings_for(setting, rng, 9)
    S, D = Directions(sparse.csr_array(x), **options), Directions(x, **options)
    for p, q in (3, 3), (S[:3], D[:3]), (sparse.csr_array(x[:3]), x[:3]), (9, 9):
        for L, B in (S, None), (S, x), (D, S):
            low, high = Pivots(L, p).interval(B)
            assert_encloses(low, dissim.cdist(L, B), high)
            assert_allclose([low**2, high**2], np.square(Pivots(D, q).interval(B)), atol=0.02)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("width", [5000, 2**31 + 5])
def test_sparse_rows_that_use_few_of_their_columns(width, center, rng):
    x = sparse.csr_array(sparse_rows("uniform", rng, 60, 30, float))
    x = sparse.csr_array(
        (x.data, x.indices.astype(np.int64) * (width // 30), x.indptr), (60, width)
    )
    rows = Directions(x, center=center)
    L, others = rows[:6], [rows[6:], *([x[6:].toarray()] if width == 5000 else [])]
    for p in 6, L:
        pivots = Pivots(L, p)
        for B in others:
            low, high = pivots.interval(B, form="cos")
            assert_encloses(low, dissim.cdist(L, B, form="cos"), high)
            assert (high - low).max() < 1e-4


@pytest.mark.parametrize("n", [0, 1, 3])
@pytest.mark.parametrize("inner", [None, [[2, 1], [1, 2]]])
def test_rows_with_no_direction_at_all(n, inner):
    pivots = Pivots(Directions(np.zeros((n, 2)), inner=inner, undefined="orthogonal"), 2)
    assert_array_equal(pivots.estimate(), 1 - np.eye(n))
    assert_allclose(pivots.interval(), [1 - np.eye(n)] * 2)


def test_too_many_pairs():
    with pytest.raises(MemoryError, match="knn"):
        Pivots(Directions(np.ones((1_000_000, 1))), 1).interval()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda L: Pivots(np.eye(3), 1), TypeError, "Directions"),
        (lambda L: Pivots(L, 0), ValueError, "p must be at least 1"),
        (lambda L: Pivots(L, 1.5), TypeError, "p must be an integer"),
        (lambda L: Pivots(L, [0, 1, 2]), ValueError, r"L\[p\]"),
        (lambda L: Pivots(L, [[1, 2]]), ValueError, "p has 2"),
        (lambda L: Pivots(L, Directions(np.eye(3), center=True)), ValueError, "center="),
        (lambda L: Pivots(L, 1).interval(form="root"), ValueError, "form"),
        (lambda L: Pivots(L, 1).estimate([[1, np.nan, 0]]), ValueError, "B holds NaN in row 0"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(Directions(np.eye(3)))
