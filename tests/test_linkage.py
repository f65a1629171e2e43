"""`linkage` against SciPy's on the matrix."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import HARD_KINDS, TOLERANCE, hard_rows
from scipy.cluster import hierarchy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay

import dissim
from dissim import Directions, Uncertain, _linkage, _memory, linkage, pdist

CHAINED = ("complete", "average", "weighted", "ward")
POOLED = ("average", "ward")


def from_scipy(A, method, form=None):
    if method == "ward" and isinstance(A, Uncertain):
        form = "root"
    return hierarchy.linkage(pdist(A, form=form), method)


def assert_same_tree(found, wanted, rtol=1e-11):
    np.testing.assert_array_equal(found[:, [0, 1, 3]], wanted[:, [0, 1, 3]])
    np.testing.assert_allclose(found[:, 2], wanted[:, 2], rtol=rtol)


def assert_greedy(tree, A, method, form=None, rtol=1e-10):
    """Every merge joins a nearest pair, at their distance: right however ties are broken."""
    assert hierarchy.is_valid_linkage(tree)
    n = len(A)
    if isinstance(A, Uncertain) and method in POOLED and (form != "root" or method == "ward"):
        A = Uncertain(A.mean.astype(float), trace=A.trace)  # as pooling computes in float64
        form = "root" if method == "ward" else form
    values = np.full((2 * n - 1, 2 * n - 1), np.inf)
    values[:n, :n] = dissim.cdist(A, form=form).astype(float) ** (2 if method == "ward" else 1)
    np.fill_diagonal(values, np.inf)
    sizes = np.r_[np.ones(n), tree[:, 3]]
    for new, (x, y, height, size) in enumerate(tree, n):
        x, y = int(x), int(y)
        assert abs(values[x, y] - height ** (2 if method == "ward" else 1)) <= rtol * values[x, y]
        assert values[x, y] <= values.min() * (1 + rtol)
        if method == "ward":
            joined = (sizes + sizes[x]) * values[x] + (sizes + sizes[y]) * values[y]
            joined = (joined - sizes * values[x, y]) / (sizes + size)
        elif method == "complete":
            joined = np.maximum(values[x], values[y])
        elif method == "weighted":
            joined = (values[x] + values[y]) / 2
        else:
            joined = (sizes[x] * values[x] + sizes[y] * values[y]) / size
        values[new] = values[:, new] = joined
        values[[x, y]] = values[:, [x, y]] = np.inf


@pytest.fixture
def as_if_many(monkeypatch):
    monkeypatch.setattr(_linkage, "_FEW_ROWS", 0)
    monkeypatch.setattr(_linkage, "_MOST_SPARE_BYTES", 0)
    monkeypatch.setattr(_linkage.matrix, "_FEWEST_FOR_A_ROUND", 20)


def collections(rng, dtype, n=300):
    x = rng.standard_normal((n, 6)).astype(dtype)
    root = rng.standard_normal((6, 6))
    holes = x.copy()
    holes[::50] = 0
    yield Uncertain(x, trace=rng.random(n)), "squared"
    yield Uncertain(x, trace=rng.random(n)), "root"
    yield Directions(x, center=True), "sine"
    yield Directions(x + 1j * np.roll(x, 1, axis=0)), "squared"
    yield Directions(x, inner=root @ root.T + np.eye(6)), "sine"
    yield Directions(holes, undefined="orthogonal"), "sine"


@pytest.mark.parametrize("method", CHAINED)
def test_equal_to_scipy(method, dtype, isa, rng):
    for A, form in collections(rng, dtype):
        if method != "ward" or form != "squared":
            found = linkage(A, method, form=form)
            assert found.dtype == np.float64
            assert_same_tree(found, from_scipy(A, method, form), 1e-14)


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", CHAINED)
def test_rounds(method, dtype, isa, rng):
    for A, form in collections(rng, dtype, 110):
        if method != "ward" or form != "squared":
            found = linkage(A, method, form=form)
            assert_greedy(found, A, method, form)
            has_ties = dtype is np.float32 or (form == "sine" and A.undefined.any())
            if not has_ties:
                assert_same_tree(found, from_scipy(A, method, form))


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", CHAINED)
def test_rounds_in_which_most_rows_wait(method, monkeypatch, rng):
    monkeypatch.setattr(_linkage, "_POOLED", ())
    U = Uncertain(rng.standard_normal((900, 100)), trace=60 * rng.random(900))
    assert_same_tree(linkage(U, method), from_scipy(U, method))


@pytest.mark.parametrize("method", CHAINED)
def test_rounds_on_any_workers(method, dtype, rng):
    L = Directions(rng.standard_normal((700, 5), dtype))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_linkage, "_FEW_ROWS", 0)
        assert len({linkage(L, method, workers=w).tobytes() for w in (1, 2, 5)}) == 1
        # Where the square does not fit, the condensed matrix serves.
        patch.setattr(_memory, "machine_bytes", lambda: 8 * 700**2)
        assert_same_tree(linkage(L, method), from_scipy(L, method), 0)


@pytest.mark.parametrize("method", CHAINED)
@given(n=st.integers(2, 90), levels=st.integers(1, 9), seed=st.integers(0, 99))
def test_rounds_among_ties(method, n, levels, seed):
    U = Uncertain(np.random.default_rng(seed).integers(levels, size=(n, 2)), trace=0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_linkage, "_FEW_ROWS", 0)
        patch.setattr(_linkage.matrix, "_FEWEST_FOR_A_ROUND", 3)
        assert_greedy(linkage(U, method), U, method)


def test_single_linkage(dtype, rng):
    for A, form in collections(rng, dtype):
        found, wanted = linkage(A, "single", form=form), from_scipy(A, "single", form)
        assert hierarchy.is_valid_linkage(found)
        assert_same_tree(found, wanted, 0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_linkage, "_FEW_ROWS", 0)
            found = linkage(A, "single", form=form)
        tolerance = TOLERANCE[np.dtype(dtype)]
        np.testing.assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(wanted), tolerance)


@pytest.mark.parametrize("levels", [60, 400, 2**40])
def test_single_linkage_in_many_spans(levels, rng):
    x = np.unique(rng.integers(levels, size=(70_000, 2)), axis=0) / levels
    x = rng.permutation(x)
    U, corners = Uncertain(x), Delaunay(x).simplices  # whose sides hold a least spanning tree
    a, b = np.unique(np.sort(np.c_[corners.ravel(), np.roll(corners, 1, 1).ravel()]), axis=0).T
    sides = coo_array((np.square(x[a] - x[b]).sum(axis=1), (a, b)), (len(x), len(x)))
    found = linkage(U, "single", workers=64)
    assert found[-1, 3] == len(x)
    np.testing.assert_allclose(found[:, 2], np.sort(minimum_spanning_tree(sides).data), 1e-11)
    assert found.tobytes() == linkage(U, "single", workers=1).tobytes()


@pytest.mark.parametrize("method", ["single", *CHAINED])
@given(n=st.integers(2, 120), levels=st.integers(1, 6), seed=st.integers(0, 99))
def test_ties_are_broken_as_in_scipy(method, n, levels, seed):
    U = Uncertain(np.random.default_rng(seed).integers(levels, size=(n, 2)))
    assert_same_tree(linkage(U, method), from_scipy(U, method), 1e-14)


@pytest.mark.parametrize("method", CHAINED)
def test_equal_and_nearly_equal_heights_keep_their_order(method, rng):
    gaps = 1 + rng.integers(40, size=700) * 2.0**-43
    U = Uncertain(np.c_[gaps.cumsum(), np.zeros((700, 60))])
    assert_same_tree(linkage(U, method), from_scipy(U, method), 0)


@pytest.mark.parametrize("method", CHAINED)
def test_a_chain_through_every_row(method):
    U = Uncertain(0.97 ** np.arange(400))
    assert_same_tree(linkage(U, method), from_scipy(U, method))


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", POOLED)
@pytest.mark.parametrize(("d", "spread"), [(1, 0), (3, 0.1), (40, 1), (2, 1000)])
def test_pooled_moments_give_scipys_tree(method, d, spread, rng):
    U = Uncertain(rng.standard_normal((1200, d)), trace=spread * rng.random(1200))
    found = linkage(U, method, workers=1)
    assert_same_tree(found, from_scipy(U, method), 1e-10)
    assert found.tobytes() == linkage(U, method, workers=3).tobytes()


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", POOLED)
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_pooling_where_products_cancel(method, kind, dtype, isa, rng):
    U = Uncertain(hard_rows(kind, rng, 100, 20, dtype))
    assert_greedy(linkage(U, method), U, method)


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", POOLED)
@given(
    n=st.integers(2, 90), levels=st.integers(1, 5), trace=st.floats(0, 2), seed=st.integers(0, 99)
)
def test_pooling_among_ties(method, n, levels, trace, seed):
    U = Uncertain(np.random.default_rng(seed).integers(levels, size=(n, 2)), trace=round(trace, 3))
    assert_greedy(linkage(U, method), U, method)


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", POOLED)
def test_pooling_far_from_the_origin(method, rng):
    U = Uncertain(rng.standard_normal((1000, 2)) + 1e9 * rng.choice([-1, 1], (1000, 1)))
    assert_same_tree(linkage(U, method), from_scipy(U, method), TOLERANCE[U.dtype])


@pytest.mark.parametrize("method", POOLED)
@pytest.mark.parametrize("kind", ["spread", "identical"])
def test_pooling_takes_linear_memory(method, kind, rng):
    n = 12_000
    U = Uncertain(rng.standard_normal((n, 3)) * (kind == "spread"), trace=0.1)
    tracemalloc.start()
    tree = linkage(U, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * n + 5e6
    assert tree[-1, 3] == n


def test_scipy_can_cut_and_draw_it(rng):
    U = Uncertain(np.r_[rng.random(20), 9 + rng.random(10)], var=0.1)
    tree = linkage(U, "ward")
    assert sorted(np.bincount(hierarchy.fcluster(tree, 2, "maxclust"))) == [0, 10, 20]
    assert sorted(hierarchy.dendrogram(tree, no_plot=True)["leaves"]) == list(range(30))


@pytest.mark.usefixtures("as_if_many")
@pytest.mark.parametrize("method", ["complete", "ward"])
def test_progress(method, capsys, rng):
    linkage(Uncertain(rng.random(1000)), method, progress=True)
    assert "100/100" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("A", "method", "form", "message"),
    [
        (Uncertain([1]), "average", None, "at least two rows, and A has 1"),
        (Uncertain([]), "single", None, "at least two rows, and A has 0"),
        (Uncertain([1, 2]), "median", None, "method must be one of 'single'"),
        (Uncertain([1, 2]), "ward", "squared", 'needs the metric, form="root"'),
        (Directions(np.eye(2)), "ward", "squared", 'needs the metric, form="sine"'),
        (Directions(np.eye(2)), "average", "abscos", "is a similarity"),
        (Uncertain([1e200, 0, -1e200]), "complete", None, "overflow float64"),
        (Uncertain(np.r_[1e200, :4200]), "complete", None, "overflow float64"),
        (Uncertain([1e200, 0, 1]), "single", None, "overflow float64"),
        (Uncertain(np.r_[1e200, :4200]), "single", None, "overflow float64"),
        (Uncertain([1e200, 0, 1, 2]), "ward", None, "overflow float64"),
        (Uncertain(np.arange(5000) * 1e200), "ward", None, "overflow float64"),
    ],
)
def test_impossible_requests(A, method, form, message):
    with pytest.raises(ValueError, match=message):
        linkage(A, method, form=form)


def test_a_plain_array_is_refused():
    with pytest.raises(TypeError, match=r"dissim.linkage\(dissim.Uncertain\(A\)"):
        linkage(np.eye(3), "ward")


def test_a_matrix_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"complete linkage of 3,000,000 rows needs .* GB.*Ward"):
        linkage(Uncertain(np.zeros(3_000_000)), "complete")
