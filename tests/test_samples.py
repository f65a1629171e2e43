"""Every way of giving samples to `from_samples`, and every way of getting it wrong."""

import datetime
import tracemalloc

import numpy as np
import pytest
from oracles import assert_moments, run_python
from test_neighbourliness import posix_only

from dissim import Uncertain, pdist

from_samples = Uncertain.from_samples


def by_group(x, groups):
    order = np.argsort(groups, kind="stable")
    return np.split(x[order], np.unique(groups[order], return_index=True)[1][1:])


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


STORAGE = {
    "fortran": np.asfortranarray,
    "sliced": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "columns": lambda x: np.concatenate([x, np.full_like(x, np.nan)], -1)[..., : x.shape[-1]],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "unaligned": unaligned,
    "masked": np.ma.masked_invalid,
    **{
        kind: lambda x, kind=kind: x.astype(kind)
        for kind in (">f8", ">f4", ">i2", "u1", "i4", "u8", "f2", "longdouble")
    },
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("shape", [(3, 5, 2), (70, 300, 9)])
def test_any_storage(isa, rng, storage, shape):
    x = rng.integers(251, size=shape).astype(float)
    stored = STORAGE[storage](x)
    stored.flags.writeable = False
    assert_moments(from_samples(stored), x)
    assert_moments(from_samples(list(stored)), x)
    rows, groups = x.reshape(-1, shape[2]), np.arange(shape[0] * shape[1]) % 3
    assert_moments(from_samples(STORAGE[storage](rows), groups=groups), by_group(rows, groups))


def test_memmaps_lists_booleans_and_broadcasts(tmp_path):
    x = np.array([[[0, 0]] * 2, [[3, 4]] * 2, [[6, 8]] * 2], float)
    np.save(tmp_path / "x.npy", x)
    broadcast = np.broadcast_to(x[:, :1], (3, 900, 2))
    for each in np.load(tmp_path / "x.npy", "r"), x.tolist(), iter(x), x.astype(object), broadcast:
        assert pdist(from_samples(each)).tolist() == [25, 100, 25]
    assert pdist(from_samples(np.uint8([[[0, 200]], [[250, 0]]]))).item() == 102500
    assert from_samples(np.array([[[True], [False]]])).trace.item() == 0.25


@pytest.mark.parametrize("size", [3, 29])
@pytest.mark.parametrize(
    ("objects", "rows"), [(1, 0), (-1, 1), (2, (0, 3)), ((3, 0), 2), ((0, 1), (2, 3)), ((), (1, 0))]
)
def test_axes(isa, rng, objects, rows, size):
    x = rng.standard_normal((size, size + 1, size + 2, size + 3))
    first, second = (list(np.ravel(axes).astype(int) % 4) for axes in (objects, rows))
    shape = [np.prod([x.shape[axis] for axis in axes], dtype=int) for axes in (first, second)]
    features = tuple({0, 1, 2, 3} - {*first, *second})
    w = rng.random(x.shape).mean(axis=features, keepdims=True)

    def arranged(array):
        return array.transpose([*first, *second, *features]).reshape(*shape, -1)

    options = {"object_axis": objects, "sample_axis": rows}
    assert_moments(from_samples(x, **options), arranged(x))
    weighted = from_samples(x, weights=w.squeeze(features), **options)
    assert_moments(weighted, arranged(x), arranged(w)[..., 0])


def test_one_axis_implies_the_other(rng):
    x = rng.standard_normal((4, 5, 6))
    assert_moments(from_samples(x, sample_axis=0), x.swapaxes(0, 1))
    assert_moments(from_samples(x, object_axis=1), x.swapaxes(0, 1))
    assert_moments(from_samples(list(x), sample_axis=-1), x.swapaxes(1, 2))
    assert_moments(from_samples(list(x.reshape(4, 5, 2, 3)), object_axis=0, sample_axis=1), x)
    assert_moments(from_samples(x[0], sample_axis=0), x[0].T)
    assert_moments(from_samples(x[0].tolist(), object_axis=0), x[0])


@pytest.mark.parametrize("shape", [(), (4,), (1, 4), (4, 1), (4, 4), (4, 4, 1), (1, 4, 1)])
def test_shapes_of_weights(rng, shape):
    x, w = rng.standard_normal((4, 4, 3)), rng.integers(1, 9, shape)
    full = np.broadcast_to(w[..., 0] if len(shape) == 3 else w, (4, 4))
    for samples in x, list(x):
        assert_moments(from_samples(samples, weights=w), x, full)
        assert_moments(from_samples(samples, weights=w.tolist()), x, full)


def test_ragged(isa, rng):
    lengths = [1, 40, 3000, 2, 100_000, 7, *rng.integers(1, 200, 600)]
    x, w = [rng.standard_normal((m, 3)) for m in lengths], [rng.random(m) for m in lengths]
    x[1] = np.float32(x[1])
    assert_moments(from_samples(x), x)
    assert_moments(from_samples(np.fromiter(x, object), weights=w), x, w)
    assert_moments(from_samples(tuple(x), weights=np.concatenate(w)), x, w)
    assert from_samples([[1, 3], [5]]).mean.tolist() == [[2], [5]]


def test_a_dict_gives_labels():
    U = from_samples({"z": [1, 3], "a": [5, 9]}, weights={"a": [1, 0], "z": [1, 1]})
    assert (U.labels.tolist(), U.mean.tolist()) == (["z", "a"], [[2], [5]])


DAY = np.datetime64("2020-01-01")
GROUPS = {
    "int8": np.int8([-128, 0, 127]),
    "int32": np.int32([-5, -4, 2]),
    "big-endian": np.array([1, 2, 256], ">i8"),
    "wide": np.array([-(2**63), 7, 2**63 - 1]),
    "uint64": np.uint64([0, 1, 2**64 - 1]),
    "bool": np.array([False, True]),
    "float": np.array([-np.inf, 0.5, 2]),
    "longdouble": np.longdouble([1, 2, 3]),
    "text": np.array(["", "a long name, the first", "a long name, the other"]),
    "bytes": np.array([b"a", b"ab", b"b"]),
    "strings": np.array(["a", "b", "é"], np.dtypes.StringDType()),
    "objects": np.array(["a", "b", "c"], object),
    "days": DAY + np.arange(3).astype("m8[D]"),
    "nanoseconds": (DAY + np.arange(3).astype("m8[D]")).astype("M8[ns]"),
    "durations": np.array([1, 2, 9], "m8[h]"),
    "dates": np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
    "tuples": np.fromiter([("a", 1), ("a", 2), ("b", 0)], object),
    "huge": np.array([0.5, 2**60 + 1, 2**70], object),
}


@pytest.mark.parametrize("kind", GROUPS)
@pytest.mark.parametrize("count", [30, 5000])
def test_kinds_of_group(rng, kind, count):
    labels = GROUPS[kind]
    x, codes = rng.standard_normal((count, 2)), rng.integers(len(labels), size=count)
    for numbers in codes, np.sort(codes):
        keys = labels[numbers]
        for groups in keys, list(keys), keys[:, None], np.repeat(keys, 2)[::2]:
            U = from_samples(x, groups=groups)
            assert U.labels.tolist() == labels.tolist()
            assert_moments(U, by_group(x, numbers))


def test_zero_is_one_group_whatever_its_sign():
    assert from_samples([1, 3], groups=np.array([0.0, -0.0])).count.tolist() == [2]


@pytest.mark.parametrize("surprise", [None, "order", "range", "everything"])
@pytest.mark.parametrize("groups", [3, 40_000])
def test_long_tables_whose_groups_surprise(isa, rng, surprise, groups):
    keys = np.sort(rng.integers(groups, size=1_100_000))
    if surprise == "everything":
        keys = rng.permutation(keys) * 10**9
    elif surprise:
        keys[1_000_001] = 0 if surprise == "order" else 10**9
    x = rng.random((len(keys), 2))
    labels, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    mean = np.stack([np.bincount(codes, column) / counts for column in x.T], axis=1)
    trace = np.bincount(codes, np.square(x - mean[codes]).sum(axis=1)) / counts
    U, V = (from_samples(x, groups=keys, workers=workers) for workers in (1, 5))
    assert np.array_equal(U.labels, labels)
    assert np.array_equal(U.count, counts)
    np.testing.assert_allclose(U.mean, mean, rtol=1e-11)
    np.testing.assert_allclose(U.trace, trace, rtol=1e-10)
    assert U.mean.tobytes() + U.trace.tobytes() == V.mean.tobytes() + V.trace.tobytes()


@pytest.mark.parametrize("order", [np.sort, np.asarray, lambda keys: keys.astype(str)])
def test_tables_of_several_batches(monkeypatch, rng, order):
    monkeypatch.setattr("dissim._samples.table._BATCH_VALUES", 1000)
    x, groups = rng.standard_normal((5000, 2)), order(rng.integers(900, size=5000))
    assert_moments(from_samples(x, groups=groups), by_group(x, groups))


@pytest.mark.parametrize(
    "groups",
    [
        np.array([1, 1, np.nan]),
        [1.0, 1.0, float("nan")],
        ["a", "a", None],
        ["a", "a", np.nan],
        [("a", 1), ("a", 1), ("a", None)],
        np.array([DAY, DAY, "NaT"], "M8[D]"),
        np.ma.array([1, 1, 2], mask=[0, 0, 1]),
    ],
)
def test_a_missing_group(groups):
    with pytest.raises(ValueError, match=r"groups .* in row 2"):
        from_samples([1, 2, 3], groups=groups, nan_policy="omit")


def test_masks(isa):
    column = np.ma.array([1, 3, 1000], mask=[0, 0, 1])[:, None]
    for samples, groups in (column[None], None), ([column], None), (column, [0, 0, 0]):
        with pytest.raises(ValueError, match=r"masked cells in (object 0, sample|row) 2.*omit"):
            from_samples(samples, groups=groups)
        U = from_samples(samples, groups=groups, nan_policy="omit")
        assert (U.mean.item(), U.trace.item(), U.count.item()) == (2, 1, 2)
    assert from_samples(list(column), groups=[0, 0, 0], nan_policy="omit").mean.item() == 2


@pytest.mark.parametrize("workers", [1, 3])
def test_the_first_bad_sample_is_named(workers):
    x = np.ones((40, 9000, 2))
    x[33, 5], x[17, 8000, 1], x[17, 8999] = np.nan, np.nan, np.inf
    for samples in x, np.asfortranarray(x), list(x):
        with pytest.raises(ValueError, match="NaN in object 17, sample 8000"):
            from_samples(samples, workers=workers)
    with pytest.raises(ValueError, match="NaN in row 161000"):
        from_samples(x.reshape(-1, 2), groups=-np.arange(360_000) // 99, workers=workers)


ONES = np.ones((2, 3, 4))
TABLE = {"samples": [[1.0], [np.nan]], "groups": ["a", "b"]}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"samples": ONES[0]}, ValueError, "groups=.*object_axis"),
        ({"samples": [[1, 2], [3, 4]]}, ValueError, "groups=.*object_axis"),
        ({"samples": ONES[None]}, ValueError, "must be 3-D"),
        ({"samples": [1, 2]}, ValueError, r"samples\[0\] must be 2-D"),
        ({"samples": [ONES[0], ONES[0].T]}, ValueError, r"samples\[1\] has 3 features"),
        ({"samples": [ONES[0], []]}, ValueError, "object 1 has no samples"),
        ({"samples": ONES[:, :0]}, ValueError, "object 0 has no samples"),
        ({"samples": ONES * 1j}, TypeError, "must be real"),
        ({"samples": ONES[None], "sample_axis": 0}, ValueError, "need both"),
        ({"object_axis": 3}, ValueError, "out of range"),
        ({"object_axis": 0, "sample_axis": -3}, ValueError, "twice"),
        ({"sample_axis": "time"}, TypeError, "sample_axis must be an integer"),
        ({"weights": [1, 2]}, ValueError, r"shape \(2, 3\), or \(3,\)"),
        ({"weights": ONES}, ValueError, "one value for each sample"),
        ({"weights": [[1], [0]]}, ValueError, "weights are all 0 for object 1"),
        ({"samples": list(ONES), "weights": [[1] * 3] * 3}, ValueError, "each of the 2 objects"),
        ({"nan_policy": "propagate"}, ValueError, "nan_policy must be"),
        ({"dtype": int}, TypeError, "dtype must be float32 or float64"),
        ({"samples": ONES * 1e40, "dtype": "f4"}, ValueError, "overflow float32.*float64"),
        ({"scale": [1, 2]}, ValueError, "scale must have one value"),
        ({"labels": ["a"]}, ValueError, "labels must have one entry"),
        ({"workers": 0}, ValueError, "workers must be"),
        ({"groups": [0, 1]}, ValueError, "must be 2-D"),
        (TABLE | {"nan_policy": "omit"}, ValueError, "group 'b' has no samples once"),
        (TABLE | {"nan_policy": "omit", "groups": np.arange(2)}, ValueError, "group 1 has no"),
        (TABLE | {"groups": [0]}, ValueError, "each of 2 rows"),
        (TABLE | {"groups": "ab"}, TypeError, "one group per row"),
        (TABLE | {"groups": [1, "1"]}, TypeError, "cannot be sorted"),
        (TABLE | {"groups": [[1], [2]]}, TypeError, "into a tuple"),
        (TABLE | {"sample_axis": 0}, TypeError, "not both"),
        (TABLE | {"labels": [1, 2]}, TypeError, "with_labels"),
        ({"samples": np.broadcast_to(0.0, (2**40, 1, 64))}, MemoryError, "GB"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        from_samples(**{"samples": ONES} | options)


def test_nothing(isa):
    assert from_samples(np.empty((0, 5, 3))).shape == (0, 3)
    assert from_samples(np.empty((0, 0, 3), order="F")).shape == (0, 3)
    assert from_samples(np.empty((0, 3)), groups=[]).shape == (0, 3)
    assert from_samples(np.empty((0, 3)), groups=np.arange(0)).shape == (0, 3)
    assert len(from_samples([])) == 0
    assert from_samples(np.empty((2, 500, 0))).trace.tolist() == [0, 0]
    assert from_samples(np.empty((2, 0)), groups=[1, 1]).count.tolist() == [2]


def test_the_result(isa, rng, capsys):
    x = rng.standard_normal((3, 700, 5), np.float32)
    U, V = from_samples(x, labels=list("xyz"), progress=True), from_samples(x, dtype=np.float32)
    assert "100%" in capsys.readouterr().err
    assert (U.dtype, V.dtype, U.labels.tolist()) == (np.float64, np.float32, list("xyz"))
    assert np.array_equal(V.mean, np.float32(U.mean))
    assert np.array_equal(V.trace, np.float32(U.trace))
    assert U[1:].count.tolist() == [700, 700]
    assert not any(array.flags.writeable for array in (U.mean, U.trace, U.count, U.labels))


@pytest.mark.parametrize("layout", ["one", "many", "axes", "masked", "list", "table", "text"])
def test_no_temporary_is_the_size_of_the_input(layout):
    x = np.broadcast_to(np.int8(1), (200, 40_000, 2))  # 128 MB as float64
    rows, keys = x.reshape(-1, 2), np.broadcast_to(np.int16(1), 8_000_000)
    options = {
        "one": {"samples": x, "object_axis": (), "sample_axis": (1, 0)},
        "many": {"samples": x, "weights": np.float32(2)},
        "axes": {"samples": x, "object_axis": 2, "sample_axis": 1},
        "masked": {"samples": np.ma.array(x, mask=np.zeros(x.shape, bool)), "nan_policy": "omit"},
        "list": {"samples": list(x)},
        "table": {"samples": rows, "groups": keys},
        "text": {"samples": rows, "groups": np.broadcast_to("a", len(rows))},
    }[layout]
    tracemalloc.start()
    U = from_samples(**options, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (U.mean == 1).all()
    assert peak < (24e6 if layout == "text" else 6e6)


def test_memory_follows_the_groups_not_their_range():
    x, groups = np.broadcast_to(np.float32(1), (200_000, 64)), np.arange(200_000) // 1000 * 400
    tracemalloc.start()
    assert len(from_samples(x, groups=groups)) == 200
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6


def test_a_long_range_that_is_mostly_used(monkeypatch, rng):
    monkeypatch.setattr("dissim._samples.table._RANGE_BYTES", 1000)
    monkeypatch.delattr("dissim._samples.groups.Hashed")
    x, groups = rng.standard_normal((5000, 2)), rng.integers(900, size=5000)
    assert_moments(from_samples(x, groups=groups), by_group(x, groups))


@posix_only
def test_ctrl_c_and_fork():
    done = run_python("""
        import os, signal, threading, time, numpy as np, dissim
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = np.broadcast_to(np.ones(64), (10**9, 64))
        groups = np.broadcast_to(0, len(endless))
        running = dissim.Accumulator().update(endless[:5], groups[:5])
        summarise = dissim.Uncertain.from_samples
        for call in (
            lambda: summarise(endless[None], workers=2),
            lambda: summarise(endless.reshape(1000, -1, 64), workers=1),
            lambda: running.update(endless, groups, workers=2),
        ):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            start = time.monotonic()
            try:
                call()
            except KeyboardInterrupt:
                print(time.monotonic() - start - 0.1, flush=True)
        assert running.result().count.tolist() == [5]
        x = np.random.default_rng(0).random((2, 300_000, 2))
        before = summarise(x, workers=2).trace
        if os.fork() == 0:
            os._exit(int((summarise(x, workers=2).trace != before).any()))
        assert os.wait()[1] == 0
    """)
    assert done.returncode == 0, done.stderr
    assert [float(delay) < 1 for delay in done.stdout.split()] == [True] * 3


@pytest.mark.parametrize("odd", ["", "a\0b", "a\0", "\N{SNOWMAN}\U0001f600"])
def test_listed_text_keeps_every_character(odd):
    groups = ["b", odd, "a", odd]
    U = Uncertain.from_samples([1, 2, 3, 4], groups=groups)
    means = {"a": 3, "b": 1, odd: 3}
    assert list(zip(U.labels.tolist(), U.mean[:, 0], strict=True)) == sorted(means.items())
