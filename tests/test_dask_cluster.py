"""`dissim.dask` on separate processes that talk over loopback."""

import os
import runpy
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import zarr

import dissim
import dissim.dask as lazy

MEMORY_LIMIT = 400_000_000
SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.memory.pause": False,  # a paused worker could wait for ever
    "array.chunk-size": "16MB",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        mock.patch.dict(os.environ),  # a cluster sets OMP_NUM_THREADS=1 in this process too
        dask.config.set(SETTINGS),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=MEMORY_LIMIT,
            local_directory=tmp_path_factory.mktemp("workers"),
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def assert_same_bits(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.tobytes() == theirs.tobytes()


def test_every_verb(client, rng, tmp_path):
    x = rng.integers(-2, 3, (3000, 24)).astype(np.float32)
    options = {"std": rng.random((3000, 1)).round(), "scale": np.arange(1, 25)}
    A = lazy.Uncertain(da.from_array(x, ((700, 0, 1, 2299), (5, 19))), **options).persist()
    whole = dissim.Uncertain(x, **options)
    assert_same_bits(lazy.knn(A, k=7), dissim.knn(whole, k=7))
    assert_same_bits(lazy.knn(x[:50], A, k=40), dissim.knn(x[:50], whole, k=40))
    graphs = lazy.within(A, radius=0.5), dissim.within(whole, radius=0.5)
    assert graphs[1].nnz > 1000
    assert_same_bits(*((each.indptr, each.indices, each.data) for each in graphs))
    runs = lazy.kmeans(A, 3, rng=0, max_iter=3), dissim.kmeans(whole, 3, rng=0, max_iter=3)
    assert_same_bits(*((each.labels, each.centers) for each in runs))
    lazy.cdist(A).to_zarr(tmp_path / "matrix")
    np.testing.assert_allclose(zarr.open(tmp_path / "matrix")[:], dissim.cdist(whole), rtol=2e-4)

    groups = rng.choice(["north", "south"], 3000)
    found = lazy.from_samples(da.from_array(x, (400, 10)), groups=groups)
    assert found.labels.tolist() == ["north", "south"]
    np.testing.assert_allclose(found.trace[1], x[groups == "south"].var(0, float).sum(), rtol=1e-12)


@pytest.mark.parametrize("progress", [False, True])
def test_an_error_crosses_processes_with_its_row(client, progress):
    x = np.ones((600, 3))
    x[[333, 400, 599], 1] = np.nan
    x = da.from_array(x, (50, 2))
    with pytest.raises(ValueError, match="mean holds NaN in row 333;"):
        lazy.within(lazy.Uncertain(x), radius=1, progress=progress)
    with pytest.raises(ValueError, match="samples holds NaN in row 333;"):
        lazy.from_samples(x, groups=np.zeros(600), progress=progress)


def test_progress(client, capsys):
    lazy.from_samples(da.ones((4, 4, 2), chunks=2), progress=True)
    assert "100%" in capsys.readouterr().out


def kill_one_worker(client, function, marker):
    """The first worker to finish a task that runs this function dies, with all that it holds."""

    class Crash(distributed.WorkerPlugin):
        name, calls = "crash", 0

        def transition(self, key, start, finish, **_):
            if start == "executing" and function in str(key):
                self.calls += 1
                if self.calls == 3 and not marker.exists():
                    marker.touch()
                    os._exit(1)

    client.register_plugin(Crash())


@pytest.mark.parametrize("function", ["meet", "step"])
def test_a_worker_is_killed_mid_run(client, function, rng, tmp_path):
    x = rng.normal(size=(4000, 16))
    stored = zarr.create_array(tmp_path / "x", data=x, chunks=(500, 16))
    A, whole = lazy.Directions(stored), dissim.Directions(x)
    before = set(client.run(os.getpid).values())
    kill_one_worker(client, function, tmp_path / "killed")
    if function == "meet":
        assert_same_bits(lazy.knn(A, k=5), dissim.knn(whole, k=5))
    else:
        runs = (
            lazy.kmeans(A, 3, init=x[:3], max_iter=4),
            dissim.kmeans(whole, 3, init=x[:3], max_iter=4),
        )
        assert_same_bits(*((each.labels, each.centers) for each in runs))
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2, timeout=60)
    client.unregister_worker_plugin("crash")
    assert set(client.run(os.getpid).values()) != before


def test_data_several_times_the_workers_memory(client):
    """Row i is i in every feature, so the answers are known without holding the data."""
    rows, width = 2_400_000, 128
    line = da.arange(rows, dtype=float, chunks=10_000)[:, None]
    x = line.map_blocks(np.repeat, width, axis=1, chunks=(10_000, width))
    assert x.nbytes > 3 * 2 * MEMORY_LIMIT
    workers = client.run(os.getpid)
    found = lazy.from_samples(x, object_axis=(), sample_axis=0)
    np.testing.assert_allclose(found.mean, (rows - 1) / 2, rtol=1e-14)
    np.testing.assert_allclose(found.trace, width * (rows**2 - 1) / 12, rtol=1e-12)
    values, indices = lazy.knn(np.full(width, 2_000_000), lazy.Uncertain(x), k=3)
    assert values.tolist() == [[0, width, width]]
    assert indices.tolist() == [[2_000_000, 1_999_999, 2_000_001]]
    assert client.run(os.getpid) == workers  # none was restarted for outgrowing its limit


def test_the_example(client, capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "dask_run.py"))
    agreement, purity = example["run"]()
    assert agreement > 0.95
    assert purity > 0.95
    assert "stations" in capsys.readouterr().out
