"""The accuracy promise, on every instruction set and by every method of the engine."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import (
    DIRECTION_FORMS,
    HARD_KINDS,
    angles,
    assert_angles,
    assert_expected,
    expected,
    hard_rows,
)
from scipy.spatial import distance
from search_oracle import paired_matrix

from dissim import Directions, Uncertain, _tiling, cdist, paired, pdist
from dissim._kernels.tiles import Plan

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("features", [3, 37, 600])
def test_expected_distances_of_hard_data(kind, features, dtype, rng):
    rows = hard_rows(kind, rng, 400, features, dtype)
    U = Uncertain(rows, trace=rng.uniform(size=400) * (rng.uniform(size=400) < 0.3))
    some = slice(0, 200, 13)
    exact = expected(U[some], U[200:])
    assert_expected(cdist(U[:200], U[200:])[some], exact)
    assert_expected(cdist(U, form="root")[some, 200:], np.sqrt(exact))


@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("features", [3, 37, 600])
def test_angles_of_hard_data(kind, features, dtype, rng):
    rows = hard_rows(kind, rng, 400, features, dtype)
    L, some = Directions(rows), slice(0, 200, 23)
    for form in DIRECTION_FORMS:
        exact = angles(rows[some], rows[200:], form)
        assert_angles(cdist(L[:200], L[200:], form=form)[some], exact, form)


@pytest.mark.parametrize(
    ("make", "kind", "method"),
    [
        (Uncertain, "offset", "centred"),
        (Uncertain, "clusters", "difference"),
        (Directions, "isotropic", "product"),
        (Directions, "offset", "centred"),
        (Directions, "clusters", "difference"),
    ],
)
def test_the_hard_data_reach_every_method(make, kind, method, dtype, rng):
    A = make(hard_rows(kind, rng, 400, 600, dtype))
    assert Plan(A._rows, None, "squared").method == method


@pytest.mark.parametrize("count", [30, 300])
@pytest.mark.parametrize("size", [0.3, 0.5, 0.7, 1])
@pytest.mark.parametrize("features", [21, 300])
def test_nearly_parallel_complex_rows(count, size, features, dtype, rng):
    """Each has a phase of its own, and is within eps ** size of one line."""
    noise = rng.standard_normal((2 * count, 2 * features)).view(complex)
    phases = np.exp(1j * rng.uniform(0, 7, (2 * count, 1)))
    rows = phases * (noise[0] + np.finfo(dtype).eps ** size * noise)
    rows = rows.astype(np.result_type(dtype, 1j))
    rows[count + 1] = rows[0]
    A, B = Directions(rows[:count]), Directions(rows[count:])
    if size <= 0.5:
        assert Plan(A._rows, B._rows, "sine", is_stored=True).method != "product"
    for form in ("sine", "squared"):
        matrix = cdist(A, B, form=form)
        assert_angles(matrix[::13], angles(rows[:count:13], rows[count:], form), form)
        assert matrix[0, 1] == 0


@pytest.mark.parametrize("size", [0.3, 0.5, 0.7, 1])
@pytest.mark.parametrize("features", [21, 300])
def test_complex_rows_near_several_lines(size, features, dtype, rng):
    """Most are as near as `size` says; a few are far nearer, equal, or have no direction."""
    noise = rng.standard_normal((600, 2 * features)).view(complex)
    sizes = np.finfo(dtype).eps ** np.where(np.arange(600) % 13, 0.4, size)
    rows = noise[np.arange(600) % 3] + sizes[:, None] * noise
    rows = (np.exp(1j * rng.uniform(0, 7, (600, 1))) * rows).astype(np.result_type(dtype, 1j))
    exact = {form: angles(rows[:300:13], rows[302:], form) for form in ("sine", "squared")}
    rows[300], rows[301] = rows[0], 0
    A, B = (Directions(each, undefined="orthogonal") for each in (rows[:300], rows[300:]))
    for form, values in exact.items():
        assert Plan(A._rows, B._rows, form, is_stored=True).method == "difference"
        matrix = cdist(A, B, form=form)
        assert_angles(matrix[::13, 2:], values, form)
        assert matrix[0, 0] == 0
        assert_angles(matrix[:, 1], 1, form)


@pytest.mark.parametrize("form", ["cos", "abscos", "cos2"])
def test_nearly_parallel_similarities(form, dtype, rng):
    rows = 1 + np.finfo(dtype).eps ** 0.5 * rng.standard_normal((400, 50))
    rows = (rows * rng.choice([-1, 1], (400, 1))).astype(dtype)
    exact = angles(rows[:200:13], rows[200:], form)
    rows[201], rows[202], rows[203] = rows[0], -rows[0], 0
    A, B = (Directions(each, undefined="orthogonal") for each in (rows[:200], rows[200:]))
    assert Plan(A._rows, B._rows, form, is_stored=True).method == "centred"
    matrix = cdist(A, B, form=form)
    assert_angles(matrix[::13, 4:], exact[:, 4:], form)
    assert matrix[0, 1:4].tolist() == [1, -1 if form == "cos" else 1, 0]


@pytest.mark.parametrize("features", [16_384, 16_385, 17_000, 33_000, 150_001])
def test_long_rows_stay_in_the_tiles(features, dtype, rng):
    rows = hard_rows("flat", rng, 18, features, dtype)
    U, L, wide = Uncertain(rows), Directions(rows), rows.astype(np.longdouble)
    many = np.arange(66) % 18
    assert Plan(U[many]._rows, None, "squared", is_stored=True).method != "pairwise"
    assert_expected(cdist(U[many])[:2, :18], expected(U[:2], U))
    assert_expected(paired(U, U[::-1]), np.square(wide - wide[::-1]).sum(axis=1))
    assert_angles(cdist(L[many], form="cos")[:1, :18], angles(rows[:1], rows, "cos"), "cos")


@given(
    kind=st.sampled_from(HARD_KINDS),
    count=st.integers(1, 30),
    features=st.integers(3, 70),
    center=st.booleans(),
    form=st.sampled_from(DIRECTION_FORMS),
    seed=st.integers(0, 2**32),
)
def test_any_small_collection(dtype, kind, count, features, center, form, seed):
    rng = np.random.default_rng(seed)
    rows = hard_rows(kind, rng, 2 * count, features, dtype)
    x, y = rows[:count], rows[count:]
    U, V = Uncertain(x, var=rng.uniform(size=x.shape)), Uncertain(y)
    assert_expected(cdist(U, V), expected(U, V))
    assert_expected(paired(U, V), expected(U, V).diagonal())
    L, exact = Directions(x, center=center), angles(x, y, form, center)
    assert_angles(cdist(L, y, form=form), exact, form)
    assert_angles(paired(L, y, form=form), exact.diagonal(), form)


@pytest.mark.parametrize("features", [100_003, 1_000_003])
def test_very_long_rows_do_not_drift(features, rng):
    rows = hard_rows("flat", rng, 5, features, np.float32)
    wide = rows.astype(np.float64)
    assert_expected(pdist(Uncertain(rows)), distance.pdist(wide, "sqeuclidean"))
    assert_angles(pdist(Directions(rows), form="cos"), 1 - distance.pdist(wide, "cosine"), "cos")


def test_agrees_with_scipy(rng):
    x, y = rng.standard_normal((2, 150, 20))
    assert_expected(cdist(Uncertain(x), y, form="root"), distance.cdist(x, y))
    for metric, center in (("cosine", False), ("correlation", True)):
        cos = cdist(Directions(x, center=center), y, form="cos")
        assert_angles(cos, 1 - distance.cdist(x, y, metric), "cos")


@pytest.mark.parametrize("angle", [1e-3, 1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_small_angles_against_mpmath(angle, offset, rng):
    x = rng.standard_normal(50) + offset
    y = x + angle * rng.standard_normal(50)
    with mpmath.workdps(60):
        u, v = (mpmath.matrix(list(row)) for row in (x, y))
        u, v = (w - mpmath.fsum(w) / 50 for w in (u, v))
        exact = mpmath.sqrt(1 - mpmath.fdot(u, v) ** 2 / (mpmath.fdot(u, u) * mpmath.fdot(v, v)))
    assert_angles(pdist(Directions([x, y], center=True)), float(exact))


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 20000), (np.float64, 1e9)])
@pytest.mark.parametrize("features", [2, 200])
@pytest.mark.parametrize("copies", [1, 200])
def test_neighbours_far_from_the_origin(dtype, far, features, copies):
    rows = np.zeros((2, features), dtype)
    rows[:, :2] = [[far, 3], [far + 1, 3]]
    matrix = cdist(Uncertain(np.tile(rows, (copies, 1))))
    np.testing.assert_array_equal(matrix, np.tile([[0, 1], [1, 0]], (copies, copies)))


@pytest.mark.parametrize("copies", [1, 20, 1025])
def test_cancellation_that_centring_does_not_cure(copies):
    base = Uncertain(np.float32([[8192, 0], [8192, 0.5], [8192, 2], [-8192, 0]]))
    matrix = cdist([[8192, 0.375]] * copies, base)
    assert (matrix[:, :3] == [0.140625, 0.015625, 2.640625]).all()


def test_small_and_zero_angles():
    assert pdist(Directions([[1, 0], [1, 1e-9]])) == pytest.approx(1e-9, rel=1e-11)
    assert pdist(Directions([[1, 2, 3], [-2, -4, -6]])) == 0


@pytest.mark.parametrize("count", [30, 300])
@pytest.mark.parametrize("features", [5, 100])
def test_equal_rows_are_exactly_equal(count, features, dtype, rng):
    rows, traces = rng.standard_normal((count, features)).astype(dtype), rng.uniform(size=count)
    rows[-1] = rows[0]
    U = Uncertain(rows, trace=traces)
    assert cdist(U)[0, -1] == U.trace[0] + U.trace[-1]
    np.testing.assert_array_equal(cdist(U, U).diagonal(), 2 * U.trace)
    for L in (Directions(rows), Directions(rows, center=True)):
        assert cdist(L)[0, -1] == 0
        assert not cdist(L, rows.tolist()).diagonal().any()
        assert cdist(L, form="cos")[0, -1] == 1


@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float64, s) for s in (1e200, 1e-200, 4e307, 2.0**-1070)]
    + [(np.float32, s) for s in (1e30, 1e-30, 2.0**-145)],
)
def test_length_does_not_matter(dtype, size):
    rows = np.array([[3, 4], [4, 3]], dtype) * dtype(size)
    assert_angles(pdist(Directions(rows)), 0.28)
    rows = np.array([[4, -4, 0], [4, 0, -4]], dtype) * dtype(size)
    assert_angles(pdist(Directions(rows, center=True)), np.sqrt(0.75))


def test_pearson_of_rows_that_differ_in_their_last_bit():
    rows = np.full((2, 1000), 0.1)
    rows[0, 0] = rows[1, 1] = np.nextafter(0.1, 1)
    assert_angles(pdist(Directions(rows, center=True), form="cos"), -1 / 999, "cos")


@pytest.mark.parametrize(("count", "features"), [(2, 1), (300, 40)])
def test_overflow_is_infinite_and_never_nan(count, features, rng):
    rows = rng.standard_normal((count, features))
    rows[:2] = [[1e200], [-1e200]]
    matrix = cdist(Uncertain(rows))
    assert matrix[0, 1] == np.inf
    assert not np.isnan(matrix).any()
    assert np.isfinite(matrix[2:, 2:]).all()


def test_values_just_above_underflow(dtype, rng):
    U = Uncertain((rng.standard_normal((200, 300)) * np.sqrt(np.finfo(dtype).tiny)).astype(dtype))
    assert_expected(cdist(U, U)[:10], expected(U[:10], U))


@pytest.mark.parametrize("kind", ["isotropic", "offset", "clusters"])
@pytest.mark.parametrize("form", DIRECTION_FORMS)
def test_undefined_rows_are_orthogonal_to_all(kind, form, dtype, rng):
    rows = hard_rows(kind, rng, 300, 40, dtype)
    rows[[5, 200]] = 0
    L = Directions(rows, undefined="orthogonal")
    apart = form in ("sine", "squared")
    wanted = np.full(300, float(apart))
    wanted[5] = not apart
    np.testing.assert_allclose(cdist(L, form=form)[5], wanted, rtol=np.finfo(dtype).eps)
    assert (paired(L[[5, 5]], L[[200, 0]], form=form) == apart).all()


@pytest.mark.parametrize("kind", ["Uncertain", "real", "complex"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 9, 17, 70, 1030, 4200])
def test_a_pair_has_the_same_bits_alone_and_in_a_batch(kind, width, dtype, isa, rng):
    x = rng.standard_normal((2, 37, width * (1 + (kind == "complex")))).astype(dtype)
    x[1, ::2] = x[0, ::2] + x[1, ::2] / 100
    x = x.view(np.result_type(dtype, 1j)) if kind == "complex" else x
    A, B = map(Uncertain if kind == "Uncertain" else Directions, x)
    alone = np.concatenate([paired(A[i], B[i]) for i in range(37)])
    assert paired(A, B).tobytes() == alone.tobytes()
    assert cdist(A[0], B).tobytes() == paired(A[[0] * 37], B).tobytes()
    assert cdist(A, B[0]).tobytes() == paired(A, B[[0] * 37]).tobytes()


@pytest.mark.parametrize("kind", ["Uncertain", "real", "complex"])
@pytest.mark.parametrize(("rows", "cols", "width"), [(3, 61, 300), (9, 10, 1030), (30, 3, 4200)])
def test_grids_have_the_bits_of_pairs(kind, rows, cols, width, dtype, rng):
    x = rng.standard_normal((rows + cols, width * (1 + (kind == "complex")))).astype(dtype)
    x[::2] = x[0] + x[::2] / 100
    x = x.view(np.result_type(dtype, 1j)) if kind == "complex" else x
    A, B = map(Uncertain if kind == "Uncertain" else Directions, np.split(x, [rows]))
    for form in A._FORMS:
        for other, layout in ((B, "matrix"), (None, "mirrored"), (None, "condensed")):
            wanted = paired_matrix(A, other or A, form)
            cells = np.triu_indices(rows, 1) if other is None else ...
            found = np.zeros_like(wanted[cells] if layout == "condensed" else wanted)
            plan = Plan(A._rows, other and other._rows, form, is_pairwise=True)
            _tiling.fill(plan, found, layout, range(rows), 1, False)
            assert (found if layout == "condensed" else found[cells]).tobytes() == wanted[
                cells
            ].tobytes()
