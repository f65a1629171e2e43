"""Means and traces from raw samples, beside what a user would write instead."""

import tracemalloc

import hardware
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from dissim import Accumulator, Uncertain

from_samples = Uncertain.from_samples
ROWS, GROUPS = 5_000_000, 20_000
torch.set_num_threads(hardware.WORKERS)


def numpy_moments(x):
    mean = x.mean(axis=1, keepdims=True)
    return mean, x.var(axis=1, mean=mean).sum(axis=1)


def torch_moments(x):
    var, mean = torch.var_mean(torch.from_numpy(x), dim=1, correction=0)
    return mean, var.sum(dim=1)


def array_peers(x):
    return {"torch": lambda: torch_moments(x), "NumPy": lambda: numpy_moments(x)}


def table_peers(x, groups):
    columns = {f"x{k}": np.ascontiguousarray(column) for k, column in enumerate(x.T)}
    pandas, polars = (library.DataFrame(columns | {"group": groups}) for library in (pd, pl))
    if groups.dtype.kind == "i" and (np.diff(groups) >= 0).all():
        polars = polars.set_sorted("group")
    values = pl.col(list(columns))
    wanted = values.mean(), values.var(ddof=0).name.suffix("_var")

    def with_pandas():
        grouped = pandas.groupby("group")
        return grouped.mean(), grouped.var(ddof=0).sum(axis=1)

    return {"polars": lambda: polars.group_by("group").agg(*wanted), "pandas": with_pandas}


@pytest.mark.parametrize("d", [2, 3, 8, 16, 50, 128, 512])
def test_array(compare, d, dtype, rng):
    x = rng.standard_normal((64_000 // d, 500, d), dtype)
    compare(lambda: from_samples(x), array_peers(x), 5, lambda: hardware.reading(x), 2)


@pytest.mark.parametrize("shape", [(1, 8_000_000, 4), (1_000_000, 8, 4), (40, 400, 2000)], ids=str)
def test_extreme_shapes(compare, shape, dtype, rng):
    x = rng.standard_normal(shape, dtype)
    count, _, d = shape

    def limit():
        return hardware.reading(x) + hardware.first_touch(count * (d + 2) * 8)

    compare(lambda: from_samples(x), array_peers(x), 5, limit, 2)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=2)[:, :, ::2],
    "samples_first": lambda x: np.ascontiguousarray(x.swapaxes(0, 1)).swapaxes(0, 1),
    "samples_last": lambda x: np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2),
}


@pytest.mark.parametrize("d", [2, 16, 512])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(compare, layout, d, dtype, rng):
    x = LAYOUTS[layout](rng.standard_normal((32_000 // d, 500, d), dtype))
    compare(lambda: from_samples(x), {"NumPy": lambda: numpy_moments(x)}, 2)


@pytest.mark.parametrize("d", [2, 8, 32])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_groups(compare, order, d, dtype, rng):
    x, groups = rng.random((ROWS, d), dtype), rng.integers(GROUPS, size=ROWS)
    if order == "sorted":
        groups.sort()
    peers = table_peers(x, groups)
    compare(lambda: from_samples(x, groups=groups), peers, 5, lambda: hardware.reading(x, groups))


@pytest.mark.parametrize("kind", ["scattered_integers", "text"])
def test_other_groups(compare, kind, rng):
    names = rng.integers(2**40, size=GROUPS)
    groups = (names.astype("U8") if kind == "text" else names)[rng.integers(GROUPS, size=ROWS)]
    x = rng.random((ROWS, 8))
    compare(lambda: from_samples(x, groups=groups), table_peers(x, groups), 1)


def test_batches(compare, rng):
    x, groups = rng.random((ROWS, 8)), rng.integers(GROUPS, size=ROWS)

    def accumulate():
        running = Accumulator()
        for batch in zip(np.split(x, 10), np.split(groups, 10), strict=True):
            running.update(*batch)
        return running.result()

    compare(accumulate, table_peers(x, groups), 1)


@pytest.mark.parametrize("most", [20, 2000])
def test_ragged(compare, most, rng):
    arrays = [rng.random((m, 8)) for m in rng.integers(1, most, 1_000_000 // most)]
    peers = {"NumPy": lambda: [(x.mean(axis=0), x.var(axis=0).sum()) for x in arrays]}
    compare(lambda: from_samples(arrays), peers, 5)


@pytest.mark.parametrize("shape", [(2, 3, 2), (10, 20, 3)], ids=str)
def test_tiny(compare, shape, dtype, rng):
    x = rng.standard_normal(shape, dtype)
    compare(lambda: from_samples(x), {"NumPy": lambda: (x.mean(axis=1), x.var(axis=1))}, 1)


@pytest.mark.parametrize("layout", ["array", "table"])
def test_memmap(compare, layout, rng, tmp_path):
    """2 GB on disk, with under 20 MB of working memory."""
    x = np.memmap(tmp_path / "samples", np.float32, "w+", shape=(1000, 2**15, 16))
    x[:] = rng.standard_normal(x.shape[1:], np.float32)
    x.flush()
    samples, groups = x, None
    if layout == "table":
        samples, groups = x.reshape(-1, 16), rng.integers(1000, size=x.size // 16, dtype=np.int16)
    tracemalloc.start()
    from_samples(samples, groups=groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    peers = {"NumPy, the mean alone": lambda: x.mean(axis=1)}
    compare(lambda: from_samples(samples, groups=groups), peers, None, lambda: hardware.reading(x))
    (tmp_path / "samples").unlink()
