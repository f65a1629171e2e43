"""What an `Accumulator` adds to the kernels: groups across batches, atomic updates, storage."""

import copy
import datetime
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_moments, run_python

from dissim import Accumulator


def contents(running):
    U = running.result()
    return U.labels.tolist(), U.mean.tolist(), U.trace.tolist(), U.count.tolist()


@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.integers(-99, 99))), min_size=1))
def test_any_batching(isa, batches):
    running, seen = Accumulator().update([1e9], [0]), {0: [1e9]}
    for batch in batches:
        running.update([1e9 + value for _, value in batch], [group for group, _ in batch])
        for group, value in batch:
            seen.setdefault(group, []).append(1e9 + value)
    assert running.result().labels.tolist() == sorted(seen)
    assert_moments(running.result(), [seen[group] for group in sorted(seen)])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.array(["b"]), np.array(["b", "longer"])),
        (["b"], np.array(["b", "c"], object)),
        (np.array(["b"], np.dtypes.StringDType()), np.array(["b", "c"])),
        (np.int8([1]), np.array([1, 1000])),
        (np.array([2**62 + 1]), np.uint64([2**62 + 1, 2**63 + 1])),
        (np.array([1]), np.array([1.0, 1.5])),
        (np.array(["2020-01-01"], "M8[D]"), np.array(["2020-01-01", "2020-01-01T12"], "M8[ns]")),
        (np.array(["2020-01-01"], "M8[ns]"), np.array(["2020-01-01", "2020-01-02"], "M8[D]")),
        ([datetime.date(2020, 1, 1)], [datetime.date(2020, 1, day) for day in (1, 2)]),
        ([("a", 1)], [("a", 1), ("b", 0)]),
    ],
)
def test_a_group_is_the_same_in_another_dtype(first, second):
    running = Accumulator().update([1], first).update([3, 7], second).update([5], first)
    for each in running, pickle.loads(pickle.dumps(running)):
        assert contents(each)[1:] == ([[3], [7]], [pytest.approx(8 / 3), 0], [3, 1])
        assert each.result().labels[1] == second[1]


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        (([1, 2, np.nan], ["a", "new", "a"]), ValueError, "rows holds NaN in row 2"),
        (([1, 2], ["new", "a"], [1, -1]), ValueError, "weights holds -1.0 in row 1"),
        (([1, np.inf], ["new", "z"], [1, 0]), ValueError, "infinity in row 1"),
        (([1, 2], ["new", None]), ValueError, "groups holds None in row 1"),
        (([1, 1e200], ["new", "a"]), ValueError, "group 'a' overflow"),
        (([1e200, -1e200], ["new", "new"]), ValueError, "group 'new' overflow"),
        (([[1, 2]], ["a"]), ValueError, "rows has 2 features and this accumulator has 1"),
        (([1], [7]), TypeError, "one type"),
        (([1], np.array([0], "M8[D]")), TypeError, "astype"),
        (([], ["a"]), ValueError, "each of 0 rows"),
    ],
)
def test_a_bad_batch_changes_nothing(batch, error, message):
    running = Accumulator().update([1, 3], ["a", "a"])
    with pytest.raises(error, match=message):
        running.update(*batch)
    assert contents(running) == (["a"], [[2]], [1], [2])


def test_an_interruption_at_any_line_leaves_all_or_nothing():
    start = Accumulator().update([1, 3], ["a", "a"])
    batch = [5, 7], ["a", "longer"]
    before, after = contents(start), contents(copy.copy(start).update(*batch))
    outcomes, lines_left = [], 0

    def trace(frame, event, _):
        nonlocal lines_left
        lines_left -= event == "line"
        if lines_left == 0:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.endswith("_accumulator.py") else None

    while lines_left <= 0:
        running, lines_left, previous = copy.copy(start), len(outcomes) + 1, sys.gettrace()
        sys.settrace(trace)
        try:
            running.update(*batch)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous)
        # A trace function can fire on the way out of a `with`, where a signal cannot.
        if running._lock.locked():
            running._lock.release()
        outcomes.append([before, after].index(contents(running)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_an_update_touches_only_its_own_groups():
    running = Accumulator().update(np.ones((200_000, 4)), np.arange(200_000))
    running.update(np.ones((1, 4)), [-1])  # makes room
    tracemalloc.start()
    for group in range(2, 50):
        running.update(np.ones((2, 4)), np.int32([group, -group]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert len(running) == 200_049


@pytest.mark.parametrize(
    ("low", "dtype"), [(-128, "i1"), (0, ">u2"), (2**63 - 256, "i8"), (2**64 - 256, "u8")]
)
@pytest.mark.parametrize("last", [range(250, 256), range(5), range(200, 256, 5), range(252, 256)])
def test_consecutive_groups_and_then_others(low, dtype, last, rng):
    running, batches = Accumulator(), [range(3, 90), range(40, 60), range(80, 250), last]
    values = [rng.standard_normal(len(batch)) for batch in batches]
    for rows, batch in zip(values, batches, strict=True):
        running.update(rows, np.array([low + each for each in batch], dtype))
    found, codes, values = running.result(), np.concatenate(batches), np.concatenate(values)
    used = np.unique(codes).tolist()
    assert found.labels.tolist() == [low + each for each in used]
    np.testing.assert_allclose(found.mean[:, 0], [values[codes == each].mean() for each in used])


def test_merging():
    east, west = Accumulator().update([1, 3], ["a", "a"]), Accumulator().update([5, 0], ["a", "B"])
    untouched = contents(west)
    assert east.merge(west).merge(Accumulator()) is east
    assert contents(east) == (["B", "a"], [[0], [3]], [0, pytest.approx(8 / 3)], [1, 3])
    assert contents(west) == untouched == contents(Accumulator().merge(west))
    assert contents(west.merge(west)) == (*untouched[:3], [2, 2])
    with pytest.raises(ValueError, match="different scales"):
        east.merge(Accumulator(scale=[2]).update([1], ["a"]))
    with pytest.raises(ValueError, match="other has 2 features"):
        east.merge(Accumulator().update([[1, 2]], ["a"]))
    with pytest.raises(TypeError, match="must be an Accumulator"):
        east.merge(east.result())


def test_nothing():
    running = Accumulator().update([], []).update(np.empty((0, 3)), []).merge(Accumulator())
    assert repr(running) == "<Accumulator: 0 groups, 0 features, 0 samples>"
    assert len(pickle.loads(pickle.dumps(running)).result()) == 0
    assert Accumulator(scale=[1, 2]).result().shape == (0, 2)
    assert running.update([[1, 2]], [0]).update([], []).result().shape == (1, 2)


def test_a_group_may_wait_for_its_samples_and_weight():
    running = Accumulator(nan_policy="omit").update([np.nan], ["a"])
    with pytest.raises(ValueError, match="group 'a' has no samples"):
        running.result()
    with pytest.raises(ValueError, match="weights are all 0 for group 'a'"):
        running.update([9], ["a"], [0]).result()
    assert contents(running.update([4], ["a"])) == (["a"], [[4]], [0], [2])


def test_results_are_snapshots():
    running = Accumulator(scale=[2]).update([2, 6], [0, 0])
    U = running.result(dtype=np.float32)
    assert repr(running.update([9], [0])) == "<Accumulator: 1 group, 1 feature, 3 samples, scaled>"
    assert (U.dtype, U.mean.item(), U.trace.item(), U.scale.item()) == (np.float32, 2, 1, 2)


def test_threads_can_share_one():
    running = Accumulator()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda i: running.update([i, i], [0, i + 1]), range(200)))
    assert running.result().count.tolist() == [200] + [1] * 200


def test_stored_state():
    state = Accumulator(scale=[2], nan_policy="omit").update([2, 6], ["a", "a"]).__getstate__()
    assert type(state["labels"]) is type(state["records"]) is np.ndarray
    restored = Accumulator.__new__(Accumulator)
    restored.__setstate__(state | {"records": state["records"].astype(">f8")})
    assert contents(restored.update([np.nan], ["a"])) == (["a"], [[2]], [1], [2])
    with pytest.raises(ValueError, match="upgrade dissim"):
        restored.__setstate__(state | {"format": 99})


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("labels", lambda labels: labels[:1]),
        ("labels", lambda labels: labels[[0, 0]]),
        ("labels", lambda labels: labels[:, None]),
        ("records", lambda records: records[:, :6]),  # shorter than a record's head
        ("records", lambda records: records[:, :-1]),
        ("records", lambda records: records[:, :-2]),
        ("records", lambda records: records[:, 0]),
        ("records", lambda records: records * np.nan),
        ("records", lambda records: -records),
        ("records", lambda records: records * 1e300),
        ("features", lambda features: features[:1]),
    ],
)
def test_a_damaged_state_is_refused(field, damage):
    state = Accumulator().update([[2, 6], [1, 1]], ["a", "b"]).__getstate__()
    state["features"] = np.array(["x", "y"])
    with pytest.raises(ValueError, match="damaged"):
        Accumulator.__new__(Accumulator).__setstate__(state | {field: damage(state[field])})


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("labels", ["np.arange(n) * 10**9", "np.arange(n).astype(object)"])
def test_running_out_of_memory_changes_nothing(labels):
    done = run_python(f"""
        import resource, numpy as np, dissim
        n = 100_000
        rows, labels = np.ones((n, 2)), {labels}
        running = dissim.Accumulator().update(rows[:9], labels[:9])
        for room in range(0, 1 << 28, 1 << 21):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + room, -1))
            try:
                running.update(rows, labels, workers=1)
                break
            except MemoryError:
                resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
                assert running.result().count.tolist() == [1] * 9
                print("refused")
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        assert running.result().count.tolist() == [2] * 9 + [1] * (n - 9)
    """)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("refused") > 3


def test_a_repeated_label_is_not_read_as_a_range():
    state = Accumulator().update([1, 2, 3], [0, 1, 2]).__getstate__()
    with pytest.raises(ValueError, match="damaged"):
        Accumulator().__setstate__(state | {"labels": np.array([0, 0, 2])})
