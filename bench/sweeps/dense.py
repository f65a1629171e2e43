"""The matrices and searches of dense rows. The peers check nothing, and most of them cancel."""

import faiss
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree, distance
from sweeps._inputs import drawn_rows, pick

import dissim

SHAPES = {
    "tiny": lambda rng: (*rng.integers(6, 30, 2), rng.integers(2, 9)),
    "small": lambda rng: (*rng.integers(30, 400, 2), rng.integers(2, 200)),
    "odd": lambda rng: (*rng.integers(400, 2500, 2), rng.integers(2, 400)),
    "narrow": lambda rng: (*rng.integers(50, 2500, 2), rng.integers(2, 12)),
    "few rows": lambda rng: (rng.integers(2, 60), rng.integers(2000, 40_000), rng.integers(2, 200)),
    "one row": lambda rng: (1, 200_000, pick(rng, [3, 10, 50])),
    "three columns": lambda rng: (200_000, 3, pick(rng, [3, 10, 50])),
    "long rows": lambda rng: (30, 30, 100_000),
}
_MOST_PDIST_ROWS = 2000
_TREE_WIDTH = 12


def squared_norms(x):
    return np.einsum("ij,ij->i", x, x.conj()).real


class Expected:
    """The lines for expected squared distances; the rows of x may have spreads."""

    def __init__(self, std, workers):
        self.std, self.workers = std, workers

    def collection(self, x):
        std = None if self.std is None else self.std[: len(x)]
        return dissim.Uncertain(x, std=std, workers=self.workers)

    def certain(self, y):
        return dissim.Uncertain(y)

    def plus_traces(self, values):
        if self.std is not None:
            values.T[...] += squared_norms(self.std[: len(values)])
        return values

    def by_product(self, x, y):
        matrix = x @ y.T
        matrix *= -2
        matrix += self.plus_traces(squared_norms(x))[:, None]
        matrix += squared_norms(y)
        return np.maximum(matrix, 0, out=matrix)

    def matrices(self):
        return [self.by_product, lambda x, y: self.plus_traces(distance.cdist(x, y, "sqeuclidean"))]

    def triangles(self, x):
        if self.std is None:
            return [lambda: distance.pdist(x, "sqeuclidean")]
        return [lambda: distance.squareform(self.both_traces(x), checks=False)]

    def both_traces(self, x):
        traces = squared_norms(self.std[: len(x)])
        return distance.cdist(x, x, "sqeuclidean") + traces + traces[:, None]

    def paired(self, x, y):
        return self.plus_traces(squared_norms(x - y))

    def searches(self, x, y, k):
        def by_tree():
            distances, rows = cKDTree(y).query(x, k, workers=self.workers)
            return self.plus_traces(distances**2), rows

        def by_faiss():
            distances, rows = faiss.knn(x, y, k)
            return self.plus_traces(distances), rows

        return [by_tree] * (x.shape[1] <= _TREE_WIDTH) + [by_faiss] * (x.dtype == np.float32)


class Sines:
    """The lines for sines, of real or complex rows."""

    def __init__(self, center, workers):
        self.center, self.workers = center, workers

    def collection(self, x):
        return dissim.Directions(x, center=self.center, workers=self.workers)

    certain = collection

    def centred(self, *sides):
        return [x - x.mean(axis=1, keepdims=True) if self.center else x for x in sides]

    def from_products(self, products, first, second):
        values = np.abs(products) if products.dtype.kind == "c" else products
        values *= values
        values /= first
        values /= second
        np.subtract(1, values, out=values)
        return np.sqrt(np.maximum(values, 0, out=values), out=values)

    def by_product(self, x, y):
        x, y = self.centred(x) * 2 if x is y else self.centred(x, y)
        return self.from_products(x @ y.conj().T, squared_norms(x)[:, None], squared_norms(y))

    def matrices(self):
        return [self.by_product]

    def triangles(self, x):
        return []

    def paired(self, x, y):
        x, y = self.centred(x, y)
        return self.from_products(np.vecdot(x, y), squared_norms(x), squared_norms(y))

    def searches(self, x, y, k):
        return []


def nearest(matrix, k):
    rows = np.argpartition(matrix, k - 1, axis=1)[:, :k]
    values = np.take_along_axis(matrix, rows, 1)
    order = values.argsort(1)
    return np.take_along_axis(values, order, 1), np.take_along_axis(rows, order, 1)


def selected(matrix, radius):
    places = np.flatnonzero(matrix <= radius)
    starts = np.searchsorted(places, np.arange(len(matrix) + 1) * matrix.shape[1])
    return csr_array((matrix.ravel()[places], places % matrix.shape[1], starts), matrix.shape)


def calls(measure, x, y, other, k, share, is_prepared):
    """For each verb: our call, from raw arrays unless `is_prepared`, and the peers'."""
    options, wrap, few = {"workers": measure.workers}, measure.collection, x[:_MOST_PDIST_ROWS]
    matrices = measure.matrices()
    radius = float(np.quantile(dissim.cdist(wrap(x[:300]), y[:3000]), share))
    A, index = wrap(x), dissim.Index(measure.certain(y))
    first, some, B, partners = x, few, y, other
    if is_prepared:
        first, some, B, partners = A, wrap(few), index.collection, measure.certain(other)

        def wrap(collection):
            return collection

    def of_matrix(finish):
        return [lambda matrix=matrix: finish(matrix(x, y)) for matrix in matrices]

    searches = [*of_matrix(lambda matrix: nearest(matrix, k)), *measure.searches(x, y, k)]
    joins = of_matrix(lambda matrix: selected(matrix, radius))
    triangles = [lambda: distance.squareform(measure.by_product(few, few), checks=False)]
    found = {
        "cdist": (lambda: dissim.cdist(wrap(first), B, **options), of_matrix(np.asarray)),
        "blocks": (lambda: list(dissim.blocks(wrap(first), B, **options)), of_matrix(np.asarray)),
        "pdist": (lambda: dissim.pdist(wrap(some), **options), triangles + measure.triangles(few)),
        "paired": (
            lambda: dissim.paired(wrap(first), partners, **options),
            [lambda: measure.paired(x, other)],
        ),
        "knn": (lambda: dissim.knn(wrap(first), B, k=k, **options), searches),
        "Index.knn": (lambda: index.knn(A, k=k, **options), searches),
        "within": (lambda: dissim.within(wrap(first), B, radius=radius, **options), joins),
        "within_blocks": (
            lambda: list(dissim.within_blocks(wrap(first), B, radius=radius, **options)),
            joins,
        ),
    }
    # With one row there is no pair, and nothing to time but the call.
    return {verb: both for verb, both in found.items() if len(x) > 1 or verb[0] != "p"}


def cases(rng, workers, is_prepared=False):
    n, m, d = SHAPES[pick(rng, SHAPES)](rng)
    name = pick(
        rng, ["points", "points", "spreads", "spreads", "sine", "sine", "Pearson", "complex"]
    )
    (x, y, other), description = drawn_rows(rng, [n, m, n], d, name == "complex")
    if name in ("points", "spreads"):
        measure = Expected(abs(other) / 1000 if name == "spreads" else None, workers)
    else:
        measure = Sines(name == "Pearson" and d > 2, workers)
    k, share = min(pick(rng, [1, 5, 20]), int(m)), pick(rng, [0.001, 0.02])
    description = f"{name} {description.replace(f' x {n} x {d}', f' x {d}')} k={k} {share:.1%}"
    faiss.omp_set_num_threads(workers)
    for verb, (ours, peers) in calls(measure, x, y, other, k, share, is_prepared).items():
        yield verb, description, ours, peers
