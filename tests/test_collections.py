"""Building, selecting, joining and storing collections; the input gate."""

import pickle

import numpy as np
import pytest
import scipy.sparse

from dissim import Directions, Uncertain, cdist, pdist

POINTS = np.array([[0.0, 0], [3, 4], [6, 8]])
both_kinds = pytest.mark.parametrize("make", [Uncertain, Directions])


@pytest.mark.parametrize(
    ("spread", "trace"),
    [
        ({}, [0, 0, 0]),
        ({"std": 2}, [8, 8, 8]),
        ({"std": [[1, 2]]}, [5, 5, 5]),
        ({"std": np.uint8([[200], [0], [1]])}, [80000, 0, 2]),
        ({"var": [[1, 2], [3, 4], [5, 6]]}, [3, 7, 11]),
        ({"logvar": np.log([[1, 2], [3, 4], [5, 6]])}, [3, 7, 11]),
        ({"logvar": [[0, -np.inf]]}, [1, 1, 1]),
        ({"cov": [[1, -0.5], [-0.5, 2]]}, [3, 3, 3]),
        ({"cov": np.eye(2) * np.arange(3)[:, None, None]}, [0, 2, 4]),
        ({"trace": 2}, [2, 2, 2]),
        ({"trace": [1, 2, 3]}, [1, 2, 3]),
        ({"std": 2, "scale": [1, 2]}, [5, 5, 5]),
        ({"var": [[1], [4], [0]], "scale": [1, 2]}, [1.25, 5, 0]),
        ({"logvar": 0, "scale": [1, 2]}, [1.25] * 3),
        ({"cov": [[1, 0], [0, 8]], "scale": [1, 2]}, [3, 3, 3]),
        ({"trace": [4, 8, 0], "scale": [2, 2]}, [1, 2, 0]),
    ],
)
def test_every_spread(spread, trace, dtype):
    U = Uncertain(POINTS.astype(dtype), **spread)
    assert U.trace.dtype == U.mean.dtype == U.dtype == dtype
    np.testing.assert_allclose(U.trace, trace, rtol=4 * np.finfo(dtype).eps)


def test_one_dimensional_objects():
    U = Uncertain([0, 3], std=[1, 2])
    assert U.shape == (2, 1)
    assert pdist(U) == 14
    assert cdist(U, [0, 1, 2]).shape == (2, 3)
    assert cdist(Uncertain(POINTS), [3, 4]).tolist() == [[25], [0], [25]]


@pytest.mark.parametrize(
    ("spread", "message"),
    [
        ({"std": 1, "var": 1}, "at most one spread, not std and var"),
        ({"std": [1, 2]}, r"ambiguous.*std\[:, None\].*std\[None, :\]"),
        ({"var": np.ones((2, 2))}, r"shape \(3, 2\), \(3, 1\) or \(1, 2\)"),
        ({"var": [[1, 1], [5, -1], [np.nan, 1]]}, "var holds a negative value in row 1"),
        ({"std": [[1], [1], [-1]]}, "std holds a negative value in row 2"),
        ({"std": [[1], [np.nan], [-1]]}, "std holds NaN in row 1"),
        ({"std": 1e200}, "std overflows float64 in row 0"),
        ({"logvar": [[0], [np.inf], [0]]}, "logvar holds an infinity in row 1"),
        ({"trace": [1, 2]}, "one value for each of 3 rows"),
        ({"trace": [1, -2, 0]}, "trace holds a negative value in row 1"),
        ({"trace": 1, "scale": [1, 2]}, "cannot be scaled apart"),
        ({"cov": np.ones((3, 2))}, "cov must have shape"),
        ({"cov": [[1, 0], [0, -1]]}, "negative variance"),
        ({"cov": [np.eye(2), [[1, np.nan], [0, 1]], np.eye(2)]}, "cov holds NaN in row 1"),
        ({"scale": [1, 0]}, "scale must be positive.*feature 1"),
        ({"scale": [1]}, "each of the 2 features"),
        ({"labels": ["a"]}, "each of 3 rows"),
        ({"labels": "abc"}, "one label per row"),
    ],
)
def test_bad_keywords(spread, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Uncertain(POINTS, **spread)


def test_scale_is_inherited_and_must_agree():
    U = Uncertain(POINTS, scale=[3, 4])
    assert cdist(U, [[3, 4]]).tolist() == [[2], [0], [2]]
    assert cdist(U, Uncertain(POINTS, scale=[3, 4]))[0].tolist() == [0, 2, 8]
    for other in (Uncertain(POINTS), Uncertain(POINTS, scale=[1, 4])):
        with pytest.raises(ValueError, match="different scales"):
            cdist(U, other)
        with pytest.raises(ValueError, match="different scales"):
            Uncertain.concat([U, other])


def layouts(rows, folder):
    np.save(folder / "rows.npy", rows)
    unaligned = np.frombuffer(b"\0" + rows.tobytes(), offset=1).reshape(rows.shape)
    return [
        np.asfortranarray(rows),
        np.repeat(np.repeat(rows, 2, axis=0), 3, axis=1)[::2, ::3],
        rows[::-1, ::-1].copy()[::-1, ::-1],
        unaligned,
        rows.astype(">f8"),
        rows.astype(np.longdouble),
        np.load(folder / "rows.npy", mmap_mode="r"),
        np.ma.masked_invalid(rows),
    ]


def test_any_layout(tmp_path):
    for rows in [*layouts(POINTS, tmp_path), POINTS.tolist(), POINTS.astype(object)]:
        assert pdist(Uncertain(rows)).tolist() == [25, 100, 25]


@both_kinds
def test_any_layout_of_a_large_array(make, tmp_path, rng):
    rows = rng.standard_normal((9000, 20))
    wanted = cdist(make(rows), rows[:2])
    for variant in layouts(rows, tmp_path):
        assert np.array_equal(cdist(make(variant), rows[:2]), wanted)


@both_kinds
@pytest.mark.parametrize(
    ("given", "stored"), [("f2", "f4"), ("f4", "f4"), (">f4", "f4"), ("i1", "f8"), ("?", "f8")]
)
def test_dtypes(make, given, stored):
    assert pdist(make(np.eye(2, dtype=given))).dtype == stored


def test_integers_do_not_wrap():
    assert pdist(Uncertain(np.uint8([[0, 200], [250, 0]]))) == 102500


@both_kinds
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 0], [np.nan, 1], [3, np.inf]], "holds NaN in row 1"),
        ([[1, 0], [1, 1], [3, -np.inf]], "holds an infinity in row 2"),
        (np.ma.masked_equal([[1, 2], [3, 9]], 9), "masked cells in row 1"),
        ([[1, 2], np.ma.masked_equal([3, 9], 9)], "masked cells in row 1"),
        ([[1, 2], [3]], "row 1 has 1 values and row 0 has 2"),
        ([[1, 2], [3, None]], "row 1 holds None"),
        ([["1", "2"]], "must hold numbers"),
        ([[1, 2], [3, -(10**400)]], "overflows float64 in row 1"),
        (np.ones((2, 2, 2, 2)), "must be 2-D"),
        (3.0, "must be 2-D"),
    ],
)
def test_bad_rows(make, rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(rows)


@both_kinds
def test_the_first_bad_row_of_a_large_array_is_named(make):
    rows = np.ones((200_000, 8))
    rows[[99_999, 100_001, 199_999], 3] = np.nan
    with pytest.raises(ValueError, match="row 99999;"):
        make(rows, workers=4)


def test_rows_that_suit_another_constructor():
    with pytest.raises(ValueError, match="from_samples"):
        Uncertain(np.ones((2, 3, 4)))
    with pytest.raises(TypeError, match="must be real"):
        Uncertain([1j])
    with pytest.raises(TypeError, match="toarray"):
        Uncertain(scipy.sparse.eye_array(2))
    with pytest.raises(ValueError, match=r"pass \[vector\]"):
        Directions([1, 2])
    with pytest.raises(ValueError, match="B overflows float32 in row 1"):
        cdist(Uncertain(np.float32([1])), [1, 1e300])


def test_rows_without_a_direction(isa):
    with pytest.raises(ValueError, match=r"row 1, which is all zero.*orthogonal"):
        Directions([[1, 0], [0, 0]])
    rows = [[1, 2, 4], [0.1, 0.1, 0.1]]
    with pytest.raises(ValueError, match="row 1, which is constant"):
        Directions(rows, center=True)
    L = Directions(rows, center=True, undefined="orthogonal")
    assert pdist(L) == 1
    assert L.undefined.tolist() == [False, True]
    assert cdist(L, [[7, 7, 7]]).tolist() == [[1], [1]]
    with pytest.raises(ValueError, match="infinity in row 0"):
        Directions([[np.inf, np.inf]], center=True, undefined="orthogonal")


def test_centring_is_inherited_and_must_agree():
    L = Directions([[1, 2, 3]], center=True)
    assert cdist(L, [[11, 12, 13]]) < 1e-15
    with pytest.raises(ValueError, match="different center="):
        cdist(L, Directions([[1, 2, 3]]))


@both_kinds
def test_collections_own_their_rows(make):
    rows, labels = POINTS + 1, np.array([1, 2, 3])
    A = make(rows, labels=labels)
    before = pdist(A)
    assert np.array_equal(rows, POINTS + 1)
    rows[0], labels[0] = 77, 77
    assert np.array_equal(pdist(A), before)
    with pytest.raises(ValueError, match="read-only"):
        A.labels[0] = 5
    with pytest.raises(AttributeError):
        A.labels = None
    assert A.labels[0] == 1


@both_kinds
def test_selection_and_concat(make, rng):
    A = make(rng.standard_normal((6, 3)), labels=list("abcdef"))
    for rows in (slice(1, 4), slice(None, None, -2), [4, 0, 0], np.arange(6) > 3, -1, []):
        chosen = np.atleast_1d(np.arange(6)[rows])
        assert np.array_equal(A[rows].labels, A.labels[chosen])
        np.testing.assert_allclose(cdist(A[rows], A), cdist(A, A)[chosen], atol=1e-14)
    joined = make.concat([A[:2], A[:0].with_labels(None), A[2:]])
    assert np.array_equal(cdist(joined), cdist(A))
    assert np.array_equal(joined.labels, A.labels)
    assert make.concat([A[0], A[1].with_labels([7])]).labels.tolist() == ["a", 7]
    with pytest.raises(ValueError, match="only some"):
        make.concat([A, A.with_labels(None)])
    with pytest.raises(TypeError, match="collection 1 is ndarray"):
        make.concat([A, np.ones((1, 3))])
    with pytest.raises(IndexError):
        A[6]
    with pytest.raises(TypeError, match=r"np\.isin"):
        A["a"]


def test_labels_stay_what_they_were():
    assert Uncertain([1, 2], labels=[1, "1"]).labels.tolist() == [1, "1"]
    assert Uncertain([1, 2], labels=[("a", 1), ("b", 2)]).labels.tolist() == [("a", 1), ("b", 2)]
    assert Uncertain([1, 2]).labels is None


def test_repr():
    assert repr(Uncertain(POINTS, labels=["a\n", "b", "c"])) == (
        "<Uncertain: 3 rows, 2 features, float64, labelled>"
    )
    assert repr(Directions(np.float32([[1, 2]]), center=True)) == (
        "<Directions: 1 row, 2 features, float32, centred>"
    )


@both_kinds
def test_pickles(make):
    A = make(POINTS + 1, labels=list("abc"))
    again = pickle.loads(pickle.dumps(A))
    assert np.array_equal(cdist(again, A), cdist(A, A))
    assert again.labels.tolist() == list("abc")
    with pytest.raises(ValueError, match=r"format 99.*upgrade dissim"):
        again.__setstate__(A.__getstate__() | {"format": 99})


@pytest.mark.parametrize("count", [3000, 30_000])
@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_large_collections_start_on_a_cache_line(make, count, rng):
    assert make(rng.standard_normal((count, 16)))._values.ctypes.data % 64 == 0
