"""Times public calls on shapes drawn at random, each beside the few lines a user could write.

python bench/sweep.py SEED [CASES]    prints the cases, worst ratio first
"""

import sys
import time

import hardware
import numpy as np
from scipy.spatial import cKDTree, distance
from threadpoolctl import threadpool_limits

import dissim

SHAPES = {
    "tiny": lambda rng: (*rng.integers(2, 30, 2), rng.integers(2, 9)),
    "small": lambda rng: (*rng.integers(30, 400, 2), rng.integers(2, 200)),
    "odd": lambda rng: (*rng.integers(400, 3000, 2), rng.integers(2, 400)),
    "one row": lambda rng: (1, 200_000, rng.choice([3, 10, 50])),
    "three columns": lambda rng: (200_000, 3, rng.choice([3, 10, 50])),
    "long rows": lambda rng: (30, 30, 100_000),
}
LAYOUTS = {
    "C": np.asarray,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
}


def rows_of(kind, rng, count, d, dtype):
    rows = rng.standard_normal((count, d), dtype)
    if kind != "normal":
        centres = rng.standard_normal((1 if kind == "parallel" else 4, d), dtype)
        rows = centres[rng.integers(len(centres), size=count)] + rows / 1000
    return rows


def squared_norms(x):
    return np.einsum("ij,ij->i", x, x)


def by_product(x, y):
    matrix = x @ y.T
    matrix *= -2
    matrix += squared_norms(x)[:, None]
    matrix += squared_norms(y)
    return np.maximum(matrix, 0, out=matrix)


def sines(x, y):
    matrix = np.square(x @ y.T)
    matrix /= squared_norms(x)[:, None]
    matrix /= squared_norms(y)
    np.subtract(1, matrix, out=matrix)
    return np.sqrt(np.maximum(matrix, 0, out=matrix), out=matrix)


def nearest(matrix, k):
    rows = np.argpartition(matrix, k - 1, axis=1)[:, :k]
    return np.take_along_axis(rows, np.take_along_axis(matrix, rows, 1).argsort(1), 1)


def calls(x, y, workers):
    """For each public call: ours from raw arrays, and the peers."""
    options, k = {"workers": workers}, min(5, len(y))
    longer = max(x, y, key=len)

    def U(rows):
        return dissim.Uncertain(rows, **options)

    def L(rows):
        return dissim.Directions(rows, **options)

    few = x.shape[1] <= 8
    return {
        "cdist": (
            lambda: dissim.cdist(U(x), y, **options),
            [lambda: by_product(x, y), lambda: distance.cdist(x, y, "sqeuclidean")],
        ),
        "cdist sine": (lambda: dissim.cdist(L(x), y, **options), [lambda: sines(x, y)]),
        "pdist": (
            lambda: dissim.pdist(U(longer[:3000]), **options),
            [
                lambda: distance.squareform(by_product(longer[:3000], longer[:3000]), checks=False),
                lambda: distance.pdist(longer[:3000], "sqeuclidean"),
            ],
        ),
        "paired": (
            lambda: dissim.paired(U(longer), longer[::-1], **options),
            [lambda: squared_norms(longer - longer[::-1])],
        ),
        "knn": (
            lambda: dissim.knn(U(x), y, k=k, **options),
            [lambda: nearest(by_product(x, y), k)]
            + few * [lambda: cKDTree(y).query(x, k, workers=workers)],
        ),
        "within": (
            lambda: dissim.within(L(x), y, radius=1e-3, **options),
            [lambda: np.nonzero(sines(x, y) <= 1e-3)],
        ),
    }


def quickest(call):
    first = hardware.once(call)
    return min(first, *(hardware.once(call) for _ in range(int(np.clip(0.03 / first, 2, 50)))))


def sweep(seed, count):
    rng, results = np.random.default_rng(seed), []
    for _ in range(count):
        shape, layout = rng.choice(list(SHAPES)), rng.choice(list(LAYOUTS))
        kind, dtype = (
            rng.choice(["normal", "parallel", "clusters"]),
            rng.choice(["float32", "float64"]),
        )
        (n, m, d), workers = SHAPES[shape](rng), int(rng.choice([1, hardware.WORKERS]))
        x, y = map(LAYOUTS[layout], np.split(rows_of(kind, rng, n + m, d, dtype), [n]))
        cases = calls(x, y, workers)
        time.sleep(hardware.PAUSE)
        ours = {name: quickest(call) for name, (call, _) in cases.items()}
        with threadpool_limits(workers):
            for name, (_, peers) in cases.items():
                case = f"{name:<11}{n} x {m} x {d} {dtype} {layout} {kind}, {workers} workers"
                results.append((min(map(quickest, peers)) / ours[name], ours[name], case))
    print(f"{'ratio':>6}{'ours, ms':>10}  case")
    for ratio, seconds, case in sorted(results):
        print(f"{ratio:6.2f}{seconds * 1e3:10.3f}  {case}")


if __name__ == "__main__":
    sweep(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 40)
