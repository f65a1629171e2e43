"""The route that needs no preparing: compute the matrix a block at a time, and sift it."""

from __future__ import annotations

from dissim import _tiling
from dissim._kernels.collect import Collector
from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan
from dissim._search.job import BlockSearch, Job, block_job, vector_speed

# All the rows that a stream can meet are one batch, so that it is read once.
_LARGEST_BATCH, _LEAST_BATCH = 1 << 15, 108


def sift_cycles(rows: Rows) -> float:
    """What a pair of such rows costs."""
    products = rows.shape[1] * (1 + rows.is_complex) / (54 * vector_speed())
    return rows.values.itemsize * (0.22 + products)


def sifter(collector: Collector, workers: int | None) -> BlockSearch:
    a, b, form = collector.a, collector.b, collector.form
    if a.has_duals:  # the tiles' error would grow with the matrix's conditioning
        plan = Plan(a, b, form, is_stored=True, is_pairwise=True)
    else:
        verified = collector.k / collector.shape[1] if collector.goal == "nearest" else 0
        plan = _tiling.prepare(a, b, form, workers, is_stored=True, verified=verified)
    return lambda fork, top, bottom, left, right: fork.sift(plan, top, bottom, left, right)


def sifting_job(collector: Collector, workers: int | None) -> Job:
    rows, cols = collector.shape
    cycles = sift_cycles(collector.a) * (1 + 16 / rows + 16 / cols)  # packing both sides
    batch = max(_LEAST_BATCH, min(_LARGEST_BATCH, (1 << 22) // (collector.width + cols // 16 + 1)))
    return block_job(sifter(collector, workers), collector, cycles, batch, workers, _LEAST_BATCH)
