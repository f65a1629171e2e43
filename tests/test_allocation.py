"""Every allocation of every route fails in turn: MemoryError or the right answer, and no leak."""

import copy
import ctypes
import functools
import gc
import itertools
import pickle
import shutil
import subprocess
import sys
import sysconfig
import threading
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import dissim
from dissim import Accumulator, Directions, Index, Uncertain, _pool
from dissim.bounds import Pivots


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("builds an allocator with cc")
    built = tmp_path_factory.mktemp("allocator") / "failing.so"
    includes = [f"-I{path}" for path in (sysconfig.get_path("include"), np.get_include())]
    source = Path(__file__).with_name("failing_allocator.c")
    subprocess.run(["cc", "-shared", "-fPIC", *includes, source, "-o", built], check=True)
    library = ctypes.PyDLL(built)
    library.call_failing.argtypes = [ctypes.py_object] + [ctypes.c_int] * 3
    library.call_failing.restype = ctypes.py_object
    return library


def outcomes(library, prepare, in_a_row=1, with_objects=False):
    """What the call that `prepare` makes returns, or MemoryError, as each allocation fails."""
    library.install()
    try:
        for first in itertools.count():
            call = prepare()
            try:
                yield library.call_failing(call, first, in_a_row, with_objects)
            except MemoryError:
                yield MemoryError
            if not library.has_failed():
                return
    finally:
        library.uninstall()


@pytest.fixture(params=[1, 2])
def workers(request, monkeypatch):
    """However small the job."""
    monkeypatch.setattr(_pool, "worker_count", lambda *_: request.param)
    monkeypatch.setattr("dissim._linkage._FEW_ROWS", 100)


X = np.random.default_rng(0).standard_normal((300, 70), np.float32)
GROUPS, CSR = np.arange(300) % 7, sp.csr_array(X * (X > 1))
CHAIN = sp.diags_array([1.0, 4, 1], offsets=[-1, 0, 1], shape=(70, 70))
U, NARROW = Uncertain(X[:, :20], trace=X[:, 0] ** 2), Uncertain(X[:, :2])
L, SPARSE, FEW = Directions(X), Directions(CSR), Directions(X[:40])
PLANE = Directions(X[:40, :2])
COPIES = Uncertain(np.tile(X[:4, :2], (300, 1)))
LONG = np.tile(X, (8, 1))


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


CALLS = {
    "Uncertain, small": lambda: Uncertain(X, std=abs(X)),
    "Uncertain": lambda: Uncertain(LONG, var=abs(LONG), scale=np.ones(70)),
    "Directions": lambda: Directions(LONG, center=True),
    "Directions, inner": lambda: Directions(X, inner=CHAIN),
    "Directions, sparse": lambda: Directions(CSR, center=True),
    "concat": lambda: Directions.concat([SPARSE[:9], FEW]),
    "samples": lambda: Uncertain.from_samples(LONG.reshape(8, 300, 70)),
    "samples, list": lambda: Uncertain.from_samples([X, X[:5], X[::2]]),
    "samples, table": lambda: Uncertain.from_samples(X, groups=GROUPS, weights=X[:, 0] ** 2),
    "samples, hashed": lambda: Uncertain.from_samples(X, groups=X[:, 0]),
    "samples, sparse": lambda: Uncertain.from_samples(CSR, groups=GROUPS),
    "cdist, small": lambda: dissim.cdist(FEW),
    "cdist": lambda: dissim.cdist(L, X, form="cos"),
    "cdist, streamed": lambda: dissim.cdist(FEW, LONG),
    "cdist, sparse": lambda: dissim.cdist(SPARSE, FEW),
    "pdist": lambda: dissim.pdist(U),
    "pdist, sparse": lambda: dissim.pdist(SPARSE),
    "paired": lambda: dissim.paired(L, X[::-1]),
    "paired, sparse": lambda: dissim.paired(SPARSE, L),
    "blocks": lambda: list(dissim.blocks(L, memory=200_000)),
    "knn, small": lambda: dissim.knn(PLANE, k=3),
    "within, small": lambda: dissim.within(PLANE, radius=0.5),
    "knn, sparse": lambda: dissim.knn(SPARSE, k=3),
    "knn, postings": lambda: dissim.knn(Directions(CSR, center=True), k=3),
    "knn, copies": lambda: dissim.knn(COPIES, k=2),
    "within, sparse": lambda: dissim.within(SPARSE[:5], SPARSE, min_cos=0.5),
    "within_blocks": lambda: list(dissim.within_blocks(NARROW, radius=0.1, memory=8000)),
    "kmeans": lambda: dissim.kmeans(U, 2, n_init=1, max_iter=2, rng=0).predict(U),
    "kmeans, screened": lambda: dissim.kmeans(U, 12, init=U.mean[:12], max_iter=2),
    "kmeans, lines": lambda: dissim.kmeans(PLANE, 2, n_init=1, max_iter=2, rng=0),
    "kmeans, sparse": lambda: dissim.kmeans(SPARSE, 2, init=X[:2], max_iter=1),
    "linkage, chain": lambda: dissim.linkage(FEW, "average"),
    "linkage, rounds": lambda: dissim.linkage(U, "complete"),
    "linkage, single": lambda: dissim.linkage(NARROW, "single"),
    "linkage, ward": lambda: dissim.linkage(NARROW[:150], "ward"),
    "canopies": lambda: dissim.canopies(U, loose=50, tight=40),
    "silhouette": lambda: dissim.silhouette(U, GROUPS),
    "silhouette, pairs": lambda: dissim.silhouette(L, GROUPS),
    "Pivots": lambda: Pivots(FEW, FEW[:2]).interval(),
    "pickle": lambda: reloaded(SPARSE),
}
SEARCHES = {
    "knn": lambda: dissim.knn(U, k=3),
    "within": lambda: dissim.within(U, radius=15),
    "Index": lambda: Index(U).knn(U.mean[:3], k=3),
    "dbscan": lambda: dissim.dbscan(U, radius=18, min_samples=3),
    "outliers": lambda: dissim.outliers(U, radius=18, min_neighbors=2),
}


def let_helpers_finish():
    """A helper that starts late holds its job for a moment after the caller has returned."""
    for inbox in _pool._idle:
        done = threading.Event()
        inbox.put(done.set)
        done.wait()


def references():
    let_helpers_finish()
    rows = [each._rows for each in (U, NARROW, L, SPARSE, FEW, COPIES)]
    return list(map(sys.getrefcount, [X, LONG, CSR.data, *rows]))


def leaks_from(work):
    """The changed reference counts, arrays and larger blocks that `work` leaves behind."""
    gc.disable()  # whoever catches a MemoryError needs the memory back at once
    tracemalloc.start()
    try:
        before = references()
        work()
        changes = [now - then for now, then in zip(references(), before, strict=True)]
        # NumPy tracks a failed calloc, at the address 0.
        ctypes.pythonapi.PyTraceMalloc_Untrack(np.lib.tracemalloc_domain, None)
        traces = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
        gc.enable()
    # Smaller blocks wait in CPython's free lists.
    kept = [each for each in traces if each.domain or each.size > 512]
    return [*filter(None, changes), *kept]


def check_every_failure(library, call):
    wanted = pickle.dumps(call())

    def sweep():
        found = [
            each if each is MemoryError else pickle.dumps(each) == wanted
            for each in outcomes(library, lambda: call)
        ]
        assert set(found) == {MemoryError, True}
        assert found[-1] is True

    # The first tracebacks fill caches, and threads may start, but a leak recurs every time.
    assert not (leaks_from(sweep) and leaks_from(sweep) and leaks_from(sweep))


@pytest.mark.parametrize("name", CALLS)
def test_any_allocation_may_fail(library, workers, name):
    check_every_failure(library, CALLS[name])


@pytest.mark.parametrize("name", SEARCHES)
def test_any_allocation_of_a_search_may_fail(library, workers, route, name):
    check_every_failure(library, SEARCHES[name])


@pytest.mark.parametrize("in_a_row", [1, 3])
@pytest.mark.parametrize("verb", ["update", "merge"])
@pytest.mark.parametrize(("old", "new"), [(int, int), (int, float), (str, str), (object, object)])
def test_an_accumulator_takes_all_or_nothing(library, workers, old, new, verb, in_a_row):
    batch = X[:60, :3], np.arange(60).astype(new)
    start = Accumulator().update(X[60:69, :3], np.arange(-4, 5).astype(old))
    arguments = batch if verb == "update" else [Accumulator().update(*batch)]
    other = X[:2, :3], np.array([0, 77]).astype(old)

    def prepare():
        running[:] = [copy.copy(start)]
        return functools.partial(getattr(running[0], verb), *arguments)

    def contents_now_and_later(each):
        return pickle.dumps(each.result()), pickle.dumps(each.update(*other).result())

    running = []
    before, after = contents_now_and_later(copy.copy(start)), contents_now_and_later(prepare()())
    failures = 0
    for outcome in outcomes(library, prepare, in_a_row, with_objects=True):
        failures += outcome is MemoryError
        assert contents_now_and_later(running[0]) == (before if outcome is MemoryError else after)
    assert failures > 5


@pytest.mark.parametrize("error", [RuntimeError("can't start new thread"), MemoryError()])
def test_a_thread_may_fail_to_start(error, monkeypatch):
    def refuse(_):
        raise type(error)(*error.args)

    wanted = dissim.cdist(L, workers=1)
    with monkeypatch.context() as patch:
        patch.setattr(_pool, "_idle", [])
        patch.setattr(threading.Thread, "start", refuse)
        out = np.zeros_like(wanted)
        assert np.array_equal(dissim.cdist(L, out=out, workers=2), wanted)
        out = weakref.ref(out)
        assert out() is None
    assert np.array_equal(dissim.cdist(L, workers=2), wanted)


def test_threads_do_not_pile_up():
    _pool.run(abs, range(2), 2)
    before = threading.active_count()
    for _ in range(200):  # each over before a helper can wake
        _pool.run(abs, range(2), 2)
    assert threading.active_count() <= before
