"""What share of the pairs each stage of a search discards, and the cost of a large self-join.

python bench/stages.py [--data FOLDER]    FOLDER holds eeg.npz and gaia_field.csv
python bench/stages.py --million
"""

import argparse
import resource
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from synthetic import embedding_like, isotropic

import dissim
from dissim._search.job import Job


def report(name, A, verb, **options):
    forks, run = [], Job.run

    def watched(*arguments):
        forks[:] = run(*arguments)
        return list(forks)

    with mock.patch.object(Job, "run", watched):
        start = time.perf_counter()
        verb(A, **options)
        seconds = time.perf_counter() - start
    pairs = len(A) * (len(A) - 1) / (1 + forks[0].both_ways)
    bounded, projected, verified = np.sum([fork.tally for fork in forks], axis=0) / pairs
    print(
        f"| {name}, {len(A):,} × {A.shape[1]} | {1 - bounded:.2%} | {bounded - verified:.2%} "
        f"| {projected / bounded:.0%} | {verified:.3%} | {seconds * 1e3:.0f} |"
    )


def stars(folder):
    values = ["Plx", "pmRA", "pmDE"]
    table = pd.read_csv(folder / "gaia_field.csv").dropna(subset=values)
    return dissim.Uncertain(table[values], std=table[[f"e_{name}" for name in values]])


def stages(folder, rng):
    import scipy.sparse  # noqa: F401  (so that no case pays for the import)

    print("| search | boxes | bound or screen | of it projected | verified | ms |")
    strong = {"min_cos": 0.9, "form": "abscos"}
    if folder:
        maps = dissim.Directions(np.load(folder / "eeg.npz")["microvolts"], center=True)
        report("stars, k = 10", stars(folder), dissim.knn, k=10)
        report("EEG maps, k = 10", maps, dissim.knn, k=10)
        report("EEG maps, abs cos ≥ 0.95", maps, dissim.within, min_cos=0.95, form="abscos")
    report("uniform, k = 10", dissim.Uncertain(rng.uniform(size=(200_000, 3))), dissim.knn, k=10)
    report("uniform, k = 10", dissim.Uncertain(rng.uniform(size=(200_000, 8))), dissim.knn, k=10)
    for name, make in (("isotropic", isotropic), ("embedding-like", embedding_like)):
        L = dissim.Directions(make(rng, 40_000, 256))
        report(f"{name}, k = 10", L, dissim.knn, k=10)
        report(f"{name}, abs cos ≥ 0.9", L, dissim.within, **strong)


def million(rng):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3

    rows = isotropic(rng, 1_000_000, 64)
    before, start = peak(), time.perf_counter()
    L = dissim.Directions(rows)
    built = peak()
    found = dissim.within(L, min_cos=0.6)
    print(
        f"{found.nnz // 2:,} pairs in {time.perf_counter() - start:.0f} s; peak memory rose by "
        f"{built - before:.0f} MB for the collection and {peak() - built:.0f} MB for the join"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--million", action="store_true")
    arguments, rng = parser.parse_args(), np.random.default_rng(7)
    million(rng) if arguments.million else stages(arguments.data, rng)
