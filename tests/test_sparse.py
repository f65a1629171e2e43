"""Sparse directions: construction, storage and the matrix verbs."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DIRECTION_FORMS, angles, assert_angles
from scipy.spatial.distance import squareform
from search_oracle import paired_matrix
from sparse_data import KINDS, SETTINGS, settings_for, sparse_rows

from dissim import (
    Directions,
    Uncertain,
    _tiling,
    blocks,
    bounds,
    cdist,
    linkage,
    paired,
    pdist,
    silhouette,
)
from dissim._kernels.reductions import Sums

DTYPES = (np.float32, np.float64, np.complex64, np.complex128)
FORMATS = ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")


def csr(data, indices, indptr, shape, index=np.int32):
    return sp.csr_array((np.array(data), np.array(indices, index), np.array(indptr, index)), shape)


@settings(max_examples=60)
@given(
    kind=st.sampled_from(KINDS),
    setting=st.sampled_from(SETTINGS),
    dtype=st.sampled_from(DTYPES),
    form=st.sampled_from(DIRECTION_FORMS),
    seed=st.integers(0, 1000),
)
def test_every_pairing_of_sparse_and_dense_is_accurate(isa, kind, setting, dtype, form, seed):
    rng = np.random.default_rng(seed)
    x = sparse_rows(kind, rng, rng.integers(85, 100), rng.integers(20, 50), dtype)
    options = settings_for(setting, rng, x.shape[1])
    S, D = Directions(sp.csr_array(x), **options), Directions(x, **options)
    exact, conditioning = angles(x, x, form, **options), 3 if setting == "matrix" else 1
    for A, B in (S, None), (S, S), (S, D), (D, S):
        assert_angles(cdist(A, B, form=form), exact, form, conditioning)
    for A, B in (S, S), (S, D):
        forth, back = paired_matrix(A, B, form), paired_matrix(B, A, form)
        assert_angles(forth, exact, form, conditioning)
        assert_array_equal(forth, back.T.conj())
        if form == "sine" and setting != "matrix":
            assert not forth.diagonal().any()


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_verbs_agree_bit_for_bit_on_any_workers(setting, dtype, rng):
    x = sparse_rows("zipf", rng, 700, 60, dtype)
    L = Directions(sp.csr_array(x), **settings_for(setting, rng, 60))
    assert _tiling.prepare(L._rows, None, "sine", None).method == "postings"
    matrix = cdist(L, workers=1)
    assert_array_equal(cdist(L, workers=3), matrix)
    assert_array_equal(squareform(pdist(L, workers=2)), matrix)
    assert_angles(np.vstack([block for _, block in blocks(L, memory=200_000)]), matrix)
    assert_array_equal(cdist(x, L, workers=3), cdist(x, L, workers=1))


@pytest.mark.parametrize("center", [False, True])
def test_long_rows_do_not_drift(center, dtype, rng):
    x = np.zeros((12, 60_000), dtype)
    x[:, :40_000] = rng.uniform(1, 1.5, (12, 1))
    x[:, ::2] *= rng.uniform(1, 1.5, (12, 1))
    L = Directions(sp.csr_array(x), center=center)
    for form in "sine", "cos":
        exact = angles(x, x, form, center)
        for matrix in cdist(L, form=form), cdist(x, L, form=form), paired_matrix(L, L, form):
            assert_angles(matrix, exact, form)


@pytest.mark.parametrize("heaviest", [1e3, 1e12, 1e40])
def test_centring_under_weights_that_the_stored_columns_nearly_exhaust(heaviest, dtype, rng):
    x = sparse_rows("uniform", rng, 80, 30, dtype)
    x[:, 0] = 1 + rng.random(80)
    weights = np.r_[heaviest, rng.uniform(1, 2, 29)]
    L = Directions(sp.csr_array(x), center=True, inner=weights)
    exact = angles(
        x - x[:, :1].astype(np.longdouble),
        x - x[:, :1].astype(np.longdouble),
        "sine",
        True,
        weights,
    )
    assert_angles(cdist(L), exact)
    assert_angles(paired_matrix(L, L, "sine"), exact)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.longdouble, *DTYPES])
def test_every_format_and_dtype(name, kind, dtype, rng):
    x = np.ceil(200 * sparse_rows("zipf", rng, 8, 12, float)).astype(dtype)
    L, dense = Directions(getattr(sp, f"{name}_{kind}")(x)), Directions(x)
    assert (L.dtype, L.shape) == (dense.dtype, dense.shape)
    assert_array_equal(cdist(L), cdist(Directions(sp.csr_array(x))))
    assert_angles(cdist(L), cdist(dense))


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_duplicates_are_added_and_the_callers_arrays_stay_as_they_are(index):
    matrix = csr([1.0, 4, 2], [0, 1, 0], [0, 3], (1, 2), index)
    L = Directions(matrix)
    assert_allclose(cdist(L, [1, 0]), [[0.8]], rtol=1e-15)
    assert [matrix.data.tolist(), matrix.indices.tolist()] == [[1, 4, 2], [0, 1, 0]]
    matrix.data[:], matrix.indices[:], matrix.indptr[:] = 9, 1, 0
    assert_allclose(cdist(L, sp.csr_array([[1, 0]])), [[0.8]], rtol=1e-15)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("length", [5, 300])
def test_untidy_rows_give_the_bits_of_tidy_ones(length, center, rng):
    columns = rng.integers(2 * length, size=(40, length))
    values = rng.integers(-2, 3, size=columns.shape).astype(float)
    untidy = csr(values.ravel(), columns.ravel(), np.arange(41) * length, (40, 2 * length))
    for array in untidy.data, untidy.indices, untidy.indptr:
        array.flags.writeable = False
    one, other = (
        Directions(each, center=center, undefined="orthogonal")
        for each in (untidy, sp.csr_array(untidy.toarray()))
    )
    assert_array_equal(cdist(one), cdist(other))
    assert one._unit.nnz == other._unit.nnz


@pytest.mark.parametrize("name", ["coo", "csr", "csc"])
def test_duplicates_of_narrow_integers_do_not_wrap_and_true_stays_true(name):
    def row(values, dtype):
        data = np.array(values, dtype)
        arrays = {
            "coo": ([0, 0, 0], [0, 0, 1]),
            "csr": ([0, 0, 1], [0, 3]),
            "csc": ([0, 0, 0], [0, 2, 3]),
        }[name]
        return getattr(sp, f"{name}_array")(
            (data, arrays) if name == "coo" else (data, *arrays), (1, 2)
        )

    assert cdist(Directions(row([200, 200, 100], np.uint8)), [4, 1]) == 0
    assert cdist(Directions(row([1, 1, 1], bool)), [1, 1]) == 0


def test_small_angles_and_extreme_scales(dtype):
    def sine(u, v):
        return pdist(Directions(sp.csr_array(np.array([u, v], dtype))))[0]

    assert sine([1, 0, 0], [1, 0, 1e-9]) == pytest.approx(1e-9, rel=1e-6)
    assert sine([1, 2, 0, 3], [-2, -4, 0, -6]) == 0
    for power in (30, -30) if dtype is np.float32 else (200, -200):
        s = 10.0**power
        assert sine([3 * s, 0, 4 * s], [4 * s, 0, 3 * s]) == pytest.approx(0.28, rel=1e-6)


@pytest.mark.parametrize("center", [False, True])
def test_two_billion_columns_need_no_scratch_of_that_width(center, rng):
    width = 2**31 + 5
    x = sparse_rows("uniform", rng, 200, 40, float)
    x[:2] = np.eye(40)[[0, -1]]
    narrow = sp.coo_array(x)
    wide = sp.coo_array(
        (narrow.data, (narrow.row, np.linspace(0, width - 1, 40).astype(int)[narrow.col])),
        (200, width),
    )
    tracemalloc.start()
    L = Directions(wide, center=center)
    matrix, again = cdist(L), pickle.loads(pickle.dumps(Directions.concat([L[:1], L[1:]])))
    assert_array_equal(cdist(again), matrix)
    assert paired(L[0], L[1]) == matrix[0, 1] == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert_allclose(matrix, cdist(Directions(x)), atol=1e-7 if center else 1e-12)


@pytest.mark.parametrize("center", [False, True])
def test_rows_without_a_direction(center, rng):
    x = sparse_rows("uniform", rng, 90, 20, float)
    x[3], x[5] = 0.1 * center, 0
    with pytest.raises(ValueError, match="vectors has no direction in row 3"):
        Directions(sp.csr_array(x), center=center)
    L = Directions(sp.csr_array(x), center=center, undefined="orthogonal")
    assert np.flatnonzero(L.undefined).tolist() == [3, 5]
    for matrix in cdist(L, L), cdist(L, x), cdist(x, L), paired_matrix(L, L, "sine"):
        assert (matrix[[3, 5]] == 1).all()
        assert (matrix[:, [3, 5]] == 1).all()
    assert not cdist(L).diagonal().any()


def test_stored_zeros_and_duplicates_that_cancel_have_no_direction():
    with pytest.raises(ValueError, match="no direction in row 1"):
        Directions(csr([1.0, 0, 2, -2], [0, 1, 0, 0], [0, 1, 4], (2, 2)))


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "an infinity")])
def test_values_that_are_not_finite_are_refused_by_row(value, word, center):
    with pytest.raises(ValueError, match=f"vectors holds {word} in row 1"):
        Directions(sp.csr_array([[1, 0, 0], [0, value, 0], [value, 0, 0]]), center=center)


def test_other_refusals():
    eye = sp.eye_array(200, format="csr")
    with pytest.raises(ValueError, match=r"full matrix.*toarray"):
        Directions(eye, inner=np.eye(200) + 1)
    with pytest.raises(ValueError, match=r"cannot be centred under a matrix.*toarray"):
        Directions(
            eye, center=True, inner=settings_for("matrix", np.random.default_rng(), 200)["inner"]
        )
    with pytest.raises(ValueError, match="must be 2-D"):
        Directions(sp.coo_array(np.ones(3)))
    with pytest.raises(ValueError, match="200 features and B has 3"):
        cdist(Directions(eye), sp.eye_array(3))
    with pytest.raises(TypeError, match="must be dense"):
        cdist(Uncertain(np.eye(200)), eye)
    eye.indices[7] = 200
    with pytest.raises(ValueError, match=r"vectors is damaged.*row 7"):
        Directions(eye)


def test_a_sparse_matrix_inner_on_many_features_stays_sparse():
    d = 200_000
    mass = sp.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(d, d))
    L = Directions(sp.eye_array(3, d), inner=mass)
    assert L._unit.nnz == 8
    assert_allclose(pdist(L, form="cos"), [0.25, 0, 0.25], atol=1e-15)


def test_a_complex_matrix_inner(rng):
    x = sparse_rows("signed", rng, 80, 20, float)
    inner = sp.diags_array([-1j, 4, 1j], offsets=[-1, 0, 1], shape=(20, 20))
    L = Directions(sp.csr_array(x), inner=inner)
    for matrix in cdist(L, form="cos"), cdist(x, L, form="cos"), paired_matrix(L, L, "cos"):
        assert_angles(matrix, angles(x, x, "cos", inner=inner.toarray()), "cos", 3)


@pytest.mark.parametrize("setting", SETTINGS)
def test_selection_concat_and_pickles(setting, rng):
    x = sparse_rows("zipf", rng, 12, 9, float)
    options = settings_for(setting, rng, 9)
    L = Directions(sp.csr_array(x), labels=np.arange(12), **options)
    matrix = paired_matrix(L, L, "sine")
    for rows in slice(9, 2, -3), [-1, 4, 4], np.arange(12) % 3 == 0, [5]:
        assert_array_equal(paired_matrix(L[rows], L, "sine"), matrix[rows])
        assert_array_equal(L[rows].labels, np.arange(12)[rows])
    for rows in 12, [True, False]:
        with pytest.raises(IndexError):
            L[rows]
    stored = pickle.dumps(Directions.concat([L[:5], L[[]], L[5:]]))
    assert b"scipy" not in stored
    assert_array_equal(paired_matrix(pickle.loads(stored), L, "sine"), matrix)
    mixed = Directions.concat([Directions(x[:5], labels=range(5), **options), L[5:]])
    assert "sparse" in repr(mixed)
    assert_angles(cdist(mixed), matrix, conditioning=3)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("other", [np.float64, np.complex64, np.complex128])
def test_mixed_dtypes_give_the_wider(setting, other, rng):
    x, y = sparse_rows("offset", rng, 70, 20, np.float32), sparse_rows("zipf", rng, 70, 20, other)
    options = settings_for(setting, rng, 20)
    matrix = cdist(*(Directions(sp.csr_array(each), **options) for each in (x, y)), form="cos")
    assert matrix.dtype == other
    assert_allclose(matrix, angles(x, y, "cos", **options), atol=1e-5)


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("columns", lambda a: a + 1),
        ("columns", lambda a: a - 1),
        ("columns", lambda a: a[::-1]),
        ("columns", lambda a: a[:-1]),
        ("columns", lambda a: a.astype(float)),
        ("columns", lambda a: a.astype(np.int64) + 2**32),
        ("starts", lambda a: a * 2),
        ("starts", lambda a: a[::-1]),
        ("starts", lambda a: a[:0]),
        ("starts", lambda a: np.r_[a, a[-1]]),
        ("features", lambda a: a - 1),
        ("features", lambda a: a + 1),
        ("unit", lambda a: a[:-1]),
        ("unit", lambda a: a * np.nan),
        ("unit", lambda a: a.astype(complex)),
        ("fills", lambda a: a[:-1]),
        ("fills", lambda a: a.astype(np.float32)),
        ("undefined", lambda a: a[:-1]),
    ],
)
def test_a_damaged_pickle_is_refused(field, damage):
    L = Directions(sp.csr_array([[1, 0, 2], [0, 3, 4]]), center=True, inner=[1, 2, 3])
    state = L.__getstate__()
    state["fields"][field] = damage(state["fields"][field])
    with pytest.raises(ValueError, match=r"damaged|must agree|same size"):
        Directions.__new__(Directions).__setstate__(state)


@pytest.mark.parametrize("center", [False, True])
def test_nothing(center):
    none, some = (Directions(sp.eye_array(n, 5), center=center) for n in (0, 3))
    assert (cdist(none, some).shape, cdist(some, none).shape) == ((0, 3), (3, 0))
    assert pdist(none).shape == paired(none, none).shape == (0,)
    for width in 0, 4:
        blank = Directions(sp.csr_array((200, width)), center=center, undefined="orthogonal")
        assert (pdist(blank) == 1).all()


@pytest.mark.parametrize("count", [63, 64, 65, 129])
def test_every_cell_is_written_and_none_beyond(isa, count, dtype, rng):
    x = sparse_rows("zipf", rng, 200, 30, dtype)
    S, D = Directions(sp.csr_array(x)), Directions(x)
    for A, B in (S, S[:count]), (S, D[:count]), (D[:count], S):
        frame = np.full((len(A) + 2, len(B) + 2), np.nan, dtype)
        assert_angles(cdist(A, B, out=frame[1:-1, 1:-1]), cdist(D[: len(A)], D[: len(B)]))
        assert np.isnan(frame).sum() == frame.size - len(A) * len(B)


def test_one_sparse_vector_beside_a_collection():
    assert_allclose(cdist(Directions([[3, 0, 4]]), sp.coo_array(np.array([1, 0, 0]))), [[0.8]])


@pytest.mark.parametrize("setting", ["plain", "both"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_silhouette_and_linkage_match_those_of_dense_rows(isa, setting, dtype, rng):
    x, options = sparse_rows("zipf", rng, 700, 40, dtype), settings_for(setting, rng, 40)
    S, D = Directions(sp.csr_array(x), **options), Directions(x, **options)
    labels = rng.integers(4, size=700)
    scores = silhouette(S, labels, workers=1)
    assert_allclose(scores, silhouette(D, labels), atol=1e-5)
    assert_array_equal(silhouette(S, labels, workers=3), scores)
    assert_allclose(linkage(S, "complete")[:300, 2], linkage(D, "complete")[:300, 2], atol=1e-5)


def test_a_reduction_of_dense_rows_against_sparse_ones(isa, dtype, rng):
    x = sparse_rows("zipf", rng, 700, 40, dtype)
    D, S = Directions(x[:600]), Directions(sp.csr_array(x))
    sums = Sums(np.array([250, 350]), np.zeros(700, np.int64))
    plan = _tiling.prepare(D._rows, S._rows, "sine", None)
    _tiling.reduce(plan, sums, len(D), None)
    assert plan.method == "postings"
    assert_allclose(sums.within, cdist(D[:250], x).sum(axis=0), rtol=1e-4)
    assert_allclose(sums.between, cdist(D[250:], x).mean(axis=0), rtol=1e-4)


@pytest.mark.parametrize("setting", SETTINGS)
def test_triangles(setting, rng):
    x, options = sparse_rows("zipf", rng, 7, 30, float), settings_for(setting, rng, 30)
    S, D = Directions(sp.csr_array(x), **options), Directions(x, **options)
    found, expected = (bounds.triangle_error(L[0], L[2:], L[1]) for L in (S, D))
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("setting", SETTINGS[:-1])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_vector_is_at_exactly_0_from_its_dense_form(setting, dtype, rng):
    x = sparse_rows("signed", rng, 3000, 70, dtype)
    assert not paired(Directions(sp.csr_array(x), **settings_for(setting, rng, 70)), x).any()


@pytest.mark.parametrize("share", [0.01, 0.2, 0.9])
def test_pairs_of_long_rows_of_unequal_length(share, dtype, isa, rng):
    x = rng.standard_normal((2, 30, 700)) * (rng.random((2, 30, 700)) < share * rng.random((30, 1)))
    x[..., -1] = 1
    A, B = (Directions(sp.csr_array(side.astype(dtype))) for side in x)
    forth = paired_matrix(A, B, "cos")
    assert_angles(forth, angles(*x.astype(dtype), "cos"), "cos")
    assert_array_equal(forth, paired_matrix(B, A, "cos").T)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@given(row=st.integers(0, 199), column=st.sampled_from([-1, 50, 2**31 - 1]))
def test_a_stray_column_is_found_in_any_row(index, row, column):
    lengths = np.random.default_rng(row).integers(0, 4, 200) + (np.arange(200) == row)
    starts = np.concatenate([[0], lengths.cumsum()])
    matrix = csr(np.ones(starts[-1]), np.arange(starts[-1]) % 50, starts, (200, 50), index)
    matrix.indices[[starts[row + 1] - 1, -1]] = column
    with pytest.raises(ValueError, match=rf"damaged.*row {row} "):
        Directions(matrix, undefined="orthogonal")


def shuffled(x, rng, index):
    """The rows as CSR, each with its entries in a random order."""
    tidy = sp.csr_array(x)
    order = np.lexsort([rng.random(tidy.nnz), np.repeat(np.arange(len(x)), np.diff(tidy.indptr))])
    return csr(tidy.data[order], tidy.indices[order], tidy.indptr, x.shape, index)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", DTYPES)
def test_unsorted_rows_of_every_length(isa, index, dtype, rng):
    lengths = rng.permutation([*range(1, 70), 383, 384, 385, 700, *[20] * 70])
    x = sparse_rows("signed", rng, len(lengths), 700, dtype) + 3
    x *= rng.random(x.shape).argsort() < lengths[:, np.newaxis]
    L, tidy = Directions(shuffled(x, rng, index)), Directions(sp.csr_array(x))
    assert_allclose(L._unit.toarray(), x / np.linalg.norm(x, axis=1, keepdims=True), rtol=1e-6)
    assert_array_equal(L._unit.data, tidy._unit.data)
    assert_array_equal(L._unit.indices, tidy._unit.indices)


@pytest.mark.parametrize("length", [3, 40, 500])
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("column", [-1, 600, 2**32 + 599, 599 - 2**32])
def test_a_stray_column_is_found_in_a_row_of_any_length(length, is_sorted, column, rng):
    x = np.ones((2, 600)) * (np.arange(600) < length)
    matrix = shuffled(x, rng, np.int64)
    if is_sorted:
        matrix.sort_indices()
    matrix.indices[-1] = column
    for matrix.data[-1] in 1, 0:
        with pytest.raises(ValueError, match=r"damaged.*row 1 "):
            Directions(matrix)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(("first", "second"), [(0, 1), (1, 0)])
def test_the_first_bad_row_is_named_whatever_its_length(first, second, workers):
    x = np.zeros((9000, 50))
    x[:, 0] = x[4000 + first] = 1
    x[4000 + first, 7], x[4000 + second], x[8000] = np.nan, 0, 0
    with pytest.raises(ValueError, match=f"{'no direction' if first else 'NaN'} in row 4000"):
        Directions(sp.csr_array(x), workers=workers)


def test_arrays_of_unequal_length_are_refused():
    for name in "data", "indptr":
        eye = sp.eye_array(5, format="csr")
        setattr(eye, name, getattr(eye, name)[:-1])
        with pytest.raises(ValueError, match="vectors is damaged"):
            Directions(eye)


@pytest.mark.parametrize("form", DIRECTION_FORMS)
@pytest.mark.parametrize("count", [1, 8, 9, 17, 33, 70])
def test_panels_give_the_bits_of_paired(isa, count, form, dtype, rng):
    x = np.vstack([sparse_rows(kind, rng, 45, 300, dtype) for kind in ("duplicates", "zipf")])
    x[11] = 0
    L = Directions(sp.csr_array(x), undefined="orthogonal")
    few, matrix = L[:count], paired_matrix(L, L, form)
    if count > 1:  # else narrow vectors may do better pair by pair
        assert _tiling.prepare(few._rows, L._rows, form, 1, is_stored=True).method == "panels"
    assert_array_equal(cdist(few, L, form=form), matrix[:count])
    assert_array_equal(cdist(L, few, form=form), matrix[:, :count])
    above = np.triu_indices(count, 1)
    assert_array_equal(pdist(few, form=form), matrix[above])
    assert_array_equal(cdist(few, form=form).T[above], matrix[above])


def test_only_the_side_with_short_rows_becomes_panels(dtype, rng):
    x = rng.standard_normal((43, 5000)).astype(dtype)
    x[3:] *= rng.random((40, 5000)) < 0.2
    L = Directions(sp.csr_array(x))
    matrix = paired_matrix(L[:3], L, "cos")
    assert_angles(matrix, angles(x[:3], x, "cos"), "cos")
    assert_array_equal(matrix[:, :3], matrix[:, :3].T)
    assert_array_equal(cdist(L[:3], L[3:], form="cos"), matrix[:, 3:])
    assert_array_equal(cdist(L[3:], L[:3], form="cos"), matrix[:, 3:].T)
