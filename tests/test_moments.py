"""The accuracy of moments, by every route that samples can take to the kernels."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracles import assert_moments
from scipy.sparse import csr_array

from dissim import Accumulator, Uncertain, cdist, reference

pytestmark = pytest.mark.usefixtures("isa")
from_samples = Uncertain.from_samples


def as_table(x, weights, order):
    """The objects' rows, one object after another or taking turns, with groups and weights."""
    n, m, d = x.shape
    rows = np.arange(n * m).reshape(n, m).ravel(order)
    return x.reshape(n * m, d)[rows], rows // m, None if weights is None else weights.ravel()[rows]


def by_table(order, layout=np.asarray, relabel=np.asarray):
    def route(x, weights=None, **options):
        rows, groups, weights = as_table(x, weights, order)
        return from_samples(layout(rows), groups=relabel(groups), weights=weights, **options)

    return route


def by_batches(x, weights=None, workers=None, **options):
    rows, groups, weights = as_table(x, weights, "F")
    halves = Accumulator(**options), Accumulator(**options)
    for i, part in enumerate(np.split(np.arange(len(rows)), [1, 3, 4, 40, 41, 700])):
        shares = None if weights is None else weights[part]
        halves[i % 2].update(rows[part], groups[part], shares, workers=workers)
    return halves[0].merge(halves[1]).result()


def stored_as(*axes):
    def route(x, **options):
        moved = np.ascontiguousarray(x.transpose(axes))
        return from_samples(moved.transpose(np.argsort(axes)), **options)

    return route


ROUTES = {
    "array": from_samples,
    "samples first": stored_as(1, 0, 2),
    "samples last": stored_as(0, 2, 1),
    "fortran": stored_as(2, 1, 0),
    "converted": lambda x, **options: from_samples(x.astype(x.dtype.newbyteorder()), **options),
    "list": lambda x, **options: from_samples(list(x), **options),
    "fortran list": lambda x, **options: from_samples(list(map(np.asfortranarray, x)), **options),
    "converted list": lambda x, **options: ROUTES["list"](
        x.astype(x.dtype.newbyteorder()), **options
    ),
    "sorted table": by_table("C"),
    "mixed table": by_table("F"),
    "fortran table": by_table("F", np.asfortranarray, lambda groups: groups * 10**12),
    "sparse table": by_table("F", csr_array),
    "batches": by_batches,
}


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


def test_every_width(route, dtype, rng):
    for d in [*range(1, 19), 24, 25, 31, 32, 33, 67, 1030]:
        x = (100 + rng.standard_normal((3, 21, d))).astype(dtype)
        assert_moments(route(x), x)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))), ids=str)
def test_many_objects_in_every_order_of_axes(axes, dtype, rng):
    for n, m, d in [(1100, 3, 1), (131, 9, 11), (130, 260, 2), (3, 18, 1030), (9, 300, 1)]:
        x = (100 + rng.standard_normal((n, m, d))).astype(dtype)
        moved = np.ascontiguousarray(x.transpose(axes))
        for stored in moved, moved.repeat(2, 2)[..., ::2], moved[..., ::-1].copy()[..., ::-1]:
            U = from_samples(stored.transpose(np.argsort(axes)), dtype=dtype)
            close = {"rtol": max(1e-12, np.finfo(dtype).eps)}
            np.testing.assert_allclose(U.mean, x.mean(axis=1, dtype=float), **close)
            np.testing.assert_allclose(U.trace, x.var(axis=1, dtype=float).sum(axis=1), **close)
            assert (U.count == m).all()


@pytest.mark.parametrize("name", sorted(ROUTES.keys() - {"batches"}))
def test_a_mean_that_overflows_float32_is_refused(name):
    x = np.zeros((20, 2, 2))
    x[13] = 1e100
    with pytest.raises(ValueError, match=r"moments of \w+ 130* overflow float32"):
        ROUTES[name](x, dtype=np.float32)


def test_every_length(route, dtype, rng):
    for m in [1, 2, 3, 4, 5, 16, 17, 255, 256, 257, 513, 1100]:
        x = rng.standard_normal((2, m, 3), dtype)
        assert_moments(route(x), x)


@pytest.mark.parametrize(("m", "d"), [(300, 1), (300, 6), (300, 35), (8, 1), (8, 1030)])
def test_weights_scale_and_omission_together(route, dtype, rng, m, d):
    x, w = rng.standard_normal((3, m, d), dtype) + 50, rng.random((3, m)).round(1)
    scale = rng.uniform(0.1, 10, d)
    x[rng.random(x.shape) < 0.1 / d] = x[0, :2, 0] = np.nan
    kept = ~np.isnan(x).any(axis=2)
    w[0, 0] = np.nan
    clean = [
        samples[rows] / scale.astype(np.longdouble) for samples, rows in zip(x, kept, strict=True)
    ]
    U = route(x, weights=w, scale=scale, nan_policy="omit")
    assert_moments(U, clean, [each[rows] for each, rows in zip(w, kept, strict=True)])
    assert_moments(route(x, scale=scale, nan_policy="omit"), clean)
    np.testing.assert_array_equal(U.scale, scale)


@pytest.mark.parametrize("offset", [0, 1e9, 1e15])
def test_hard_orders(route, rng, offset):
    x = rng.standard_normal((5, 3000, 2))
    x[0, 0] += 1e8  # the first sample is an outlier
    x[1, :500] += 1e3
    x[2] = np.sort(x[2], axis=0)
    x[3] = 0.1  # equal terms round the same way
    x[3, 0] = 7.7
    x[4, -1] += 1e8
    assert_moments(route(x + offset), x + offset)


def test_hard_weights(route, rng):
    x, w = 1e9 + rng.standard_normal((9, 600, 3)), rng.random((9, 600))
    x[:3, 0] = -1e12
    w[0, 0], w[1, 0], w[2, :300] = 1e-40, 1e-12, 0
    w[3] = 2.0 ** np.arange(-300, 300)
    w[4] = w[3, ::-1]
    w[5] *= 1e308
    w[6] *= 1e-320
    w[7] = 10 ** rng.uniform(-100, 100, 600)
    w[8, 1:] = 1e-30
    assert_moments(route(x, weights=w), x, w)
    assert_moments(route(x[:, ::75], weights=w[:, ::75] + 5e-324), x[:, ::75], w[:, ::75] + 5e-324)


@pytest.mark.parametrize("value", [0.7, -1e-300, 1e9 + 0.1, 1e308])
@pytest.mark.parametrize("count", [4, 7, 1000])
def test_constant_samples_are_exact(route, rng, value, count):
    x = np.full((2, count, 5), value)
    for U in route(x), route(x, weights=rng.random((2, count))):
        assert (U.mean == value).all()
        assert (U.trace == 0).all()


def test_three_samples_far_out(route):
    U = route(1e9 + np.arange(3.0).reshape(1, 3, 1))
    assert U.mean.item() == 1e9 + 1
    assert U.trace.item() == pytest.approx(2 / 3, rel=1e-15)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_scale_applies_before_squaring(route, size):
    U = route(size * np.array([[[1.0], [3.0]]]), scale=[size])
    np.testing.assert_allclose([U.mean.item(), U.trace.item()], [2, 1], rtol=1e-14)


def test_a_running_mean_far_from_the_origin(route, rng):
    x = 1e9 + rng.standard_normal((1, 50_000, 1))
    x[0, :500] += 1000
    assert_moments(route(x), x)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_is_never_missed(route, dtype, bad):
    for m, sample, feature in [(1, 0, 0), (9, 0, 4), (9, 8, 2), (300, 255, 4), (300, 299, 0)]:
        x, w = np.ones((3, m, 5), dtype), np.ones((3, m))
        x[1, sample, feature], w[1, sample] = bad, m == 1
        for options in {}, {"weights": w}, {"nan_policy": "raise" if np.isnan(bad) else "omit"}:
            with pytest.raises(ValueError, match="holds NaN" if np.isnan(bad) else "an infinity"):
                route(x, **options)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e-9])
@pytest.mark.parametrize("sample", [0, 5, 39])
def test_a_bad_weight_is_never_missed(route, bad, sample):
    w = np.ones((3, 40))
    w[2, sample] = bad
    with pytest.raises(ValueError, match=f"weights holds {bad}"):
        route(np.ones((3, 40, 2)), weights=w)


def test_a_trace_that_overflows_is_refused(route):
    with pytest.raises(ValueError, match=r"moments of \w+ 10* overflow float64"):
        route(np.array([[[0.0], [1.0]], [[1e200], [-1e200]]]))


@pytest.mark.parametrize("shape", [(1, 200_000, 3), (300, 50, 40), (131, 40, 130)])
def test_the_same_bytes_for_any_workers(route, rng, shape):
    x = rng.standard_normal(shape, np.float32) + 9
    first, *others = (route(x, workers=workers) for workers in (1, 2, 7))
    np.testing.assert_allclose(first.trace, x.var(axis=1, dtype=float).sum(axis=1), rtol=1e-10)
    for U in others:
        assert U.mean.tobytes() + U.trace.tobytes() == first.mean.tobytes() + first.trace.tobytes()


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda x: x.astype(">f4"), csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_same_bytes_when_workers_share_a_table(layout, weighted, rng):
    groups = rng.integers(3000, size=30_000).repeat(rng.choice([1, 40], 30_000, p=[0.75, 0.25]))
    x, w = layout(rng.random((len(groups), 5))), rng.random(len(groups)) if weighted else None
    first, *others = (from_samples(x, groups=groups, weights=w, workers=n) for n in (1, 3, 64))
    for U in others:
        assert U.mean.tobytes() + U.trace.tobytes() == first.mean.tobytes() + first.trace.tobytes()


def test_a_light_row_of_zeros_beside_heavy_rows_far_out(rng):
    x, w = 1e15 + rng.standard_normal((1, 50, 2)), rng.random((1, 50))
    x[0, 20], w[0, 20] = 0, 1e-28
    assert_moments(ROUTES["sparse table"](x, weights=w), x, w)


def test_ten_million_equal_terms_do_not_drift():
    x = np.tile(np.float32([0.1, 0.7]), 5_000_000)
    exact = (Fraction(float(x[1])) - Fraction(float(x[0]))) ** 2 / 4
    U = from_samples(x, object_axis=(), sample_axis=0, weights=0.1)
    assert U.trace.item() == pytest.approx(float(exact), rel=1e-13)


def test_a_million_equal_features_do_not_drift():
    x = np.full((1, 9, 1_000_000), np.float32(0.1))
    x[0, 0] = 7.7
    exact = float(Fraction(float(x[0, 0, 0])) - Fraction(float(x[0, 1, 0]))) ** 2 * 8 / 81 * 1e6
    assert from_samples(x).trace.item() == pytest.approx(exact, rel=1e-12)


def test_float32_ones_in_batches():
    running, ones = Accumulator(), np.ones(2**20, np.float32)
    for size in [2**20] * 16 + [1000]:
        running.update(ones[:size], np.zeros(size, np.int32))
    U = running.result()
    assert (U.count.item(), U.mean.item(), U.trace.item()) == (2**24 + 1000, 1, 0)


def test_a_pickle_moves_between_instruction_sets(isa):
    from dissim._kernels import dispatch

    stored = pickle.dumps(Accumulator().update([1, 3], ["a", "a"]))
    for other in dispatch.usable_isas():
        dispatch.select_isa(other)
        U = pickle.loads(stored).update([5], ["a"]).result()
        assert (U.count.item(), U.mean.item()) == (3, 3)
        assert U.trace.item() == pytest.approx(8 / 3, rel=1e-15)


@given(st.data())
def test_distances_are_the_mean_over_pairs_of_samples(data):
    d, values = data.draw(st.integers(1, 9)), st.integers(-8000, 8000).map(lambda i: i / 7)
    lengths = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=4))
    objects = [data.draw(arrays(float, (m, d), elements=values)) for m in lengths]
    exact = [[reference.prs(x, y) for y in objects] for x in objects]
    order = data.draw(st.permutations(range(sum(lengths))))
    groups = np.repeat(np.arange(len(lengths)), lengths)[order]
    for U in from_samples(objects), from_samples(np.concatenate(objects)[order], groups=groups):
        np.testing.assert_allclose(cdist(U, U), exact, rtol=1e-10)


@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_very_many_small_groups_with_gaps(d, weighted, rng):
    x = rng.integers(100, size=(110_000, 3, d)) + 1e9
    weights = rng.integers([0, 1, 0], 9, x.shape[:2]) if weighted else np.ones(x.shape[:2])
    rows, groups, shares = as_table(x, weights, "F")
    U = from_samples(rows, groups=groups + groups // 7, weights=shares if weighted else None)
    share = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    mean = (share * (x - 1e9)).sum(axis=1, keepdims=True)
    assert np.array_equal(U.labels, np.unique(groups + groups // 7))
    assert np.allclose(U.mean, mean[:, 0] + 1e9, rtol=1e-15, atol=0)
    assert np.allclose(U.trace, (share * (x - 1e9 - mean) ** 2).sum((1, 2)), rtol=1e-10, atol=1e-20)
