"""Timing, and the least time that this machine needs for the basic steps of a job."""

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dissim._pool import default_workers

WORKERS = default_workers()
# Longer than idle OpenBLAS and OpenMP threads keep spinning.
PAUSE = 0.2
_threads = ThreadPoolExecutor(WORKERS)


def once(call):
    """Seconds for one call; freeing its result is not counted."""
    start = time.perf_counter()
    _result = call()
    return time.perf_counter() - start


def rounds_for(seconds, budget=0.5):
    return int(np.clip(budget / seconds, 1 if seconds > 2 else 3, 2000))


def best_time(call, give_up_above=np.inf):
    """The fastest of several calls, on a quiet machine."""
    time.sleep(PAUSE)
    first = once(call)
    if first > max(give_up_above, 0.5):
        return first
    return min(first, *(once(call) for _ in range(rounds_for(first))))


@functools.cache
def _loops():
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "limits.so")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        source = Path(__file__).with_name("limits.c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        loops = ctypes.CDLL(str(library))
    loops.multiply_add.argtypes = [ctypes.c_int64, ctypes.c_double]
    loops.read_all.argtypes = [ctypes.c_void_p, ctypes.c_int64]
    return loops


def _on_every_worker(work, array):
    return list(_threads.map(work, np.array_split(array, WORKERS)))


@functools.cache
def _multiply_add_rate():
    loops, counts = _loops(), np.full(WORKERS, 10**9)
    return counts.sum() / best_time(
        lambda: _on_every_worker(lambda count: loops.multiply_add(count[0], 0.5), counts)
    )


def multiply_adds(count, dtype):
    """Seconds for this many multiply-adds at the peak rate of all workers."""
    return count * np.finfo(dtype).bits / 64 / _multiply_add_rate()


def reading(*arrays):
    """Seconds for all workers to read these contiguous arrays once."""

    def read(part):
        return _loops().read_all(part.ctypes.data, part.nbytes)

    return best_time(lambda: [_on_every_worker(read, each.ravel("K")) for each in arrays])


@functools.cache
def first_touch(size):
    """Seconds for the OS to hand all workers this many bytes of fresh memory."""

    def touch():
        fresh = np.empty(size, np.uint8)
        _on_every_worker(lambda part: part[::4096].fill(1), fresh)
        return fresh

    return best_time(touch)
