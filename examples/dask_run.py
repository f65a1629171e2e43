"""Compare the ensemble forecasts of weather stations on a Dask cluster.

The forecasts are synthetic, and made a chunk at a time, so no process ever holds them all.
"""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import dissim.dask

STATIONS, MEMBERS, HOURS, CLIMATES = 3000, 50, 24, 3


def run():
    climate = np.arange(STATIONS) % CLIMATES
    cycles = np.sin(np.arange(HOURS) / HOURS * 2 * np.pi + climate[:, None])
    noise = da.random.default_rng(0).normal(size=(STATIONS, MEMBERS, HOURS), chunks=(750, 25, 12))
    forecasts = cycles[:, None, :] + noise

    stations = dissim.dask.Uncertain.from_samples(forecasts).persist()
    print(f"{forecasts.nbytes / 1e6:.0f} MB of forecasts become the stations {stations}")

    _, neighbours = dissim.dask.knn(stations, k=5)
    agreement = (climate[neighbours] == climate[:, None]).mean()
    print(f"{agreement:.0%} of the nearest stations share the climate")

    labels = dissim.dask.kmeans(stations, CLIMATES, rng=0).labels
    purity = sum(np.bincount(climate[labels == each]).max() for each in set(labels)) / STATIONS
    print(f"k-means puts {purity:.0%} of them with their own climate")

    with tempfile.TemporaryDirectory() as folder:
        matrix = dissim.dask.cdist(stations)
        matrix.to_zarr(Path(folder, "distances.zarr"))
        print(f"the {matrix.shape} matrix went to Zarr in {matrix.npartitions} blocks")
    return agreement, purity


if __name__ == "__main__":
    private = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=private
        ) as cluster,
        Client(cluster),
    ):
        run()
