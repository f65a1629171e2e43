"""However rows reach the kernels (at once, in pieces or as a stream), they give the same bits."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import HARD_KINDS, hard_rows

from dissim import Directions, Uncertain, _memory, blocks, cdist, knn, paired, within, within_blocks
from dissim._search import threshold

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "cropped": lambda x: np.pad(x, 3)[3:-3, 3:-3],
    "cropped Fortran": lambda x: np.asfortranarray(np.pad(x, 3))[3:-3, 3:-3],
}
MAKERS = {
    "points": Uncertain,
    "sine": Directions,
    "Pearson": lambda x: Directions(x, center=True, undefined="orthogonal"),
    "weighted": lambda x: Directions(x, inner=np.arange(1, x.shape[1] + 1)),
    "complex": Directions,
}
inputs = {
    "layout": st.sampled_from(list(LAYOUTS)),
    "features": st.sampled_from([1, 2, 3, 4, 7, 9, 33, 130, 530]),
    "seed": st.integers(0, 2**32),
}


def same(first, second):
    return first.dtype == second.dtype and first.tobytes() == second.tobytes()


@given(count=st.sampled_from([1, 5, 70, 1100]), **inputs)
def test_collections_do_not_depend_on_layout_or_size(isa, dtype, layout, count, features, seed):
    x, spread = abs(np.random.default_rng(seed).standard_normal((2, count, features), dtype))
    laid = LAYOUTS[layout]
    for name, squares in (("std", spread.astype(float) ** 2), ("var", spread.astype(float))):
        quick = Uncertain(laid(x), **{name: laid(spread)})
        labelled = Uncertain(x, labels=range(count), **{name: spread})
        assert same(quick.mean, x)
        assert same(quick.trace, labelled.trace)
        np.testing.assert_allclose(quick.trace, squares.sum(axis=1), rtol=8 * np.finfo(dtype).eps)
        assert not quick.mean.flags.writeable
        assert not quick.trace.flags.writeable
    # One extreme row sends its whole batch down the careful path.
    x[0] *= np.sqrt(np.finfo(dtype).max)
    assert same(Directions(laid(x))._unit[1:], Directions(x[1:], labels=range(count - 1))._unit)


@given(
    maker=st.sampled_from(list(MAKERS)),
    kind=st.sampled_from(HARD_KINDS),
    few=st.sampled_from([1, 3, 7, 50]),
    workers=st.sampled_from([1, 3]),
    **inputs,
)
def test_a_plain_array_gives_its_collections_bits(
    isa, dtype, maker, kind, few, workers, layout, features, seed
):
    rng, make = np.random.default_rng(seed), MAKERS[maker]
    given_dtype = np.result_type(dtype, 1j) if maker == "complex" else dtype
    x = hard_rows(kind, rng, 2500 if features < 100 else 700, features, given_dtype)
    A, B, plain = make(x[:few]), make(x), LAYOUTS[layout](x)
    assert same(cdist(A, plain, workers=workers), cdist(A, B))
    assert same(cdist(plain, A, workers=workers), cdist(B, A))
    assert same(paired(B[::-1], plain, workers=workers), paired(B[::-1], B))
    for streamed, whole in (((A, plain), (A, B)), ((plain, A), (B, A))):
        values, rows = knn(*streamed, k=few, workers=workers)
        assert all(map(same, (values, rows), knn(*whole, k=few)))
        found, wanted = (within(*each, radius=values.mean()) for each in (streamed, whole))
        assert same(found.data, wanted.data)
        assert same(found.indices, wanted.indices)


VERBS = {
    "cdist": lambda A, x: cdist(A[:2], x),
    "tiles": lambda A, x: cdist(A[:50], x),
    "paired": paired,
    "blocks": lambda A, x: blocks(A[:2], x),
    "knn": lambda A, x: knn(A[:9], x, k=1),
    "within": lambda A, x: within(A[:2], x, radius=0),
    "within_blocks": lambda A, x: within_blocks(A[:2], x, radius=0, memory=1000),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("layout", ["C", "Fortran"])
@pytest.mark.parametrize(
    ("make", "value", "message"),
    [(Uncertain, np.inf, "an infinity"), (Directions, np.nan, "NaN"), (Directions, 0, "direction")],
)
def test_a_stream_names_its_first_bad_row(verb, layout, make, value, message, rng):
    x = rng.standard_normal((30_000, 10))
    A = make(x)
    x[[14_999, 15_001]] = value
    with pytest.raises(ValueError, match=rf"B .*{message} in row 14999"):
        VERBS[verb](A, LAYOUTS[layout](x))


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize(("others", "features"), [(1, 3), (3, 300), (20, 10), (49, 70)])
def test_one_bad_cell_of_streamed_means_shows_in_any_method(value, others, features, rng):
    x = rng.standard_normal((3000, features))
    A = Uncertain(x[:others])
    x[7] = 1e200
    assert np.isinf(cdist(A, x)[:, 7]).all()
    x[2998, -1] = value
    for call in (cdist, lambda *sides: knn(*sides, k=1)):
        for sides in ((A, x), (x, A)):
            with pytest.raises(ValueError, match="in row 2998"):
                call(*sides)


def test_bad_input_leaves_out_as_it_was(rng):
    x, out = rng.standard_normal((30_000, 10)), np.full((1, 30_000), 7.0)
    x[-1, -1] = np.nan
    with pytest.raises(ValueError, match="row 29999"):
        cdist(Uncertain(x[:1]), x, out=out)
    assert (out == 7).all()


def test_later_blocks_do_not_see_changes_to_the_array(rng):
    x = rng.standard_normal((300, 4))
    A, whole = Uncertain(x[:3]), cdist(Uncertain(x[:3]), x)
    dense, sparse = blocks(A, x, memory=2400), within_blocks(A, x, radius=np.inf, memory=4000)
    x[:] = np.nan
    assert same(np.vstack([block for _, block in dense]), whole)
    np.testing.assert_array_equal(np.vstack([block.toarray() for _, block in sparse]), whole)


@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_a_long_plain_array_takes_no_memory_of_its_own(make, rng):
    x = np.asfortranarray(rng.standard_normal((50_000, 60)))
    A = make(x[:5])
    tracemalloc.start()
    knn(A, x, k=3, workers=2), cdist(x, A[:1], workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


@pytest.mark.parametrize("make", [Uncertain, Directions])
def test_finding_the_bad_row_of_a_long_array_takes_little_memory(make, rng):
    x = rng.standard_normal((100_000, 60))
    x[77_777, 3] = np.nan
    tracemalloc.start()
    with pytest.raises(ValueError, match="B holds NaN in row 77777;"):
        knn(make(x[:1]), x, k=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_a_join_of_a_plain_array_with_more_pairs_than_memory(monkeypatch, rng):
    x = rng.random((30_000, 2))
    wanted = within(Uncertain(x), Uncertain(x[:40]), radius=1e-4)
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 1e6)
    assert same(within(x, Uncertain(x[:40]), radius=1e-4).data, wanted.data)
    with pytest.raises(MemoryError, match="within_blocks"):
        within(x, Uncertain(x[:40]), radius=2)


@pytest.mark.parametrize("factor", [0, 9])
def test_an_array_that_changes_between_counting_and_filling_is_refused(factor, monkeypatch, rng):
    x, fill = rng.random((30_000, 2)), threshold.Join._filled

    def fill_after_a_change(join, counts, job, keepers, progress):
        x[:] *= factor
        return fill(join, counts, job, None, progress)

    monkeypatch.setattr(threshold.Join, "_filled", fill_after_a_change)
    with pytest.raises(ValueError, match="changed while it was being read"):
        within(x, Uncertain(np.zeros((20, 2))), radius=0.1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("width", [1, 3, 40])
def test_complex_rows_in_any_layout(layout, width, dtype, isa, rng):
    x = rng.standard_normal((700, 2 * width)).astype(dtype).view(np.result_type(dtype, 1j))
    L, laid = Directions(x), LAYOUTS[layout](x)
    assert same(cdist(L[:2], laid, form="cos"), cdist(L[:2], L, form="cos"))
    assert same(paired(Directions(laid), L[::-1]), paired(L, L[::-1]))
