"""The route for many dimensions: screen every pair as bytes, projected if that pays."""

from __future__ import annotations

import functools
import math

import numpy as np

from dissim import _pool
from dissim._collection import Collection
from dissim._kernels.collect import Collector
from dissim._kernels.screen import PANEL, Frame, Sketch
from dissim._search import projection
from dissim._search.job import CYCLES_PER_WORKER, BlockSearch, Job, block_job, dense_verify_cycles
from dissim._search.request import Request
from dissim._search.sift import sift_cycles, sifter
from dissim._uncertain import Uncertain

_CENTRE_ROWS = 65
# Directions are turned to one side if that leaves their mean at least this squared length.
_ALIGNED = 0.5
_BATCH_BYTES = 1 << 21
_LARGEST_BATCH = 2048
_TRIAL_ROWS, _TRIAL_COLS = 12, 8 * PANEL


def encode_cycles(width: int) -> int:
    return 200 + 4 * width


class Scan:
    def __init__(
        self, base: Collection, queries: Collection, request: Request, workers: int | None
    ) -> None:
        """`queries` and `request` are typical of the searches to come; any others work too."""
        self._base = base
        placement = _placement(base)
        basis = projection.basis_for(base, queries, request, placement, workers)
        self._frame = Frame(base._rows, *placement, basis)
        self.pivots = 0 if basis is None else len(basis)
        self._is_centred = placement.centre is not None
        self._sketch = self._sketch_of(base, False, workers)

    def _sketch_of(self, collection: Collection, is_query: bool, workers: int | None) -> Sketch:
        sketch = Sketch(self._frame, collection._rows, is_query)
        rows, width = collection._rows.shape
        cycles = encode_cycles(width)
        if rows <= PANEL:
            sketch.fill(0, rows)
            return sketch
        count = _pool.worker_count(workers, rows * cycles / CYCLES_PER_WORKER)
        size = (min(rows // count, 2**26 // cycles) // PANEL + 1) * PANEL
        _pool.run(lambda span: sketch.fill(span.start, span.stop), _pool.spans(rows, size), count)
        return sketch

    def job(self, queries: Collection, collector: Collector, workers: int | None) -> Job:
        is_shared = queries is self._base and self._is_centred
        sketch = self._sketch if is_shared else self._sketch_of(queries, True, workers)

        def search(fork: Collector, top: int, bottom: int, left: int, right: int) -> None:
            self._sketch.scan(sketch, fork, top, bottom, left, right)

        cycles = projection.screen_cycles(self.pivots or collector.width)
        chosen = search if collector.a.has_duals else _or_sifting(search, cycles, collector)
        return block_job(chosen, collector, cycles, _batch_rows(collector), workers)

    def search_across(self, collector: Collector, split: int) -> None:
        """Of a self-join, the pairs with a row on each side of `split`, and a few before it."""
        sketch = self._sketch if self._is_centred else self._sketch_of(self._base, True, 1)
        left, right = split // PANEL * PANEL, len(self._base)
        for batch in _pool.spans(split, _batch_rows(collector)):
            self._sketch.scan(sketch, collector, batch.start, batch.stop, left, right)


def _or_sifting(scan: BlockSearch, cycles: float, collector: Collector) -> BlockSearch:
    """Bytes cannot tell rows apart within tight clusters. A block's first few rows, or columns,
    show that, and leave the rest to the tiles; once the screen has worked, no block is tried until
    it fails."""
    most_wasted = (1.3 * sift_cycles(collector.a) - cycles) / dense_verify_cycles(collector.a)
    sift = functools.cache(lambda: sifter(collector, 1))
    is_suspect = True

    def fails(fork: Collector, top: int, bottom: int, left: int, right: int) -> bool:
        wasted, bounded = fork.wasted, fork.tally[0]
        scan(fork, top, bottom, left, right)
        return fork.wasted - wasted > most_wasted * (fork.tally[0] - bounded)

    def search(fork: Collector, top: int, bottom: int, left: int, right: int) -> None:
        nonlocal is_suspect
        if is_suspect and bottom - top >= 4 * _TRIAL_ROWS:
            top += _TRIAL_ROWS
            if fails(fork, top - _TRIAL_ROWS, top, left, right):
                sift()(fork, top, bottom, left, right)
                return
        elif is_suspect and bottom - top > 3 and right - left >= 8 * _TRIAL_COLS:
            # Many of the first columns pass only because the limits are still loose.
            scan(fork, top, bottom, left, left + _TRIAL_COLS)
            left += 2 * _TRIAL_COLS
            if fails(fork, top, bottom, left - _TRIAL_COLS, left):
                sift()(fork, top, bottom, left, right)
                return
        is_suspect = fails(fork, top, bottom, left, right)

    return search


def _batch_rows(collector: Collector) -> int:
    return max(6, min(_LARGEST_BATCH, _BATCH_BYTES // (2 * collector.width)))


def _placement(base: Collection) -> projection.Placement:
    """A centre and scale that make the rows short, as the screen's error grows with their length.

    Medians of a sample, so that outliers move neither.
    """
    if not base._is_euclidean:
        return projection.Placement(None, False, 1, 0)
    rows = base._values[projection.scattered(len(base), _CENTRE_ROWS)].astype(np.float64)
    aligns, least_trace = False, 0.0
    if isinstance(base, Uncertain):
        least_trace = float(np.nan_to_num(base.trace.min(), posinf=0))
        centre = np.sort(rows, axis=0)[len(rows) // 2]
    else:
        centre = rows.mean(axis=0)
        turned = rows[0]
        for _ in range(2):
            turned = np.einsum("i,ij->j", np.sign(np.einsum("ij,j->i", rows, turned)), rows) / len(
                rows
            )
        if np.square(turned).sum() > max(_ALIGNED, 2 * np.square(centre).sum()):
            centre, aligns = turned, True
            rows *= np.sign(np.einsum("ij,j->i", rows, centre))[:, np.newaxis]
    sizes = np.sort(abs(rows / 2 - centre / 2).max(axis=1))
    sizes = sizes[sizes > 0]
    exponent = math.frexp(sizes[len(sizes) // 2])[1] if len(sizes) else 0
    most = np.finfo(base.dtype).maxexp // 2 - 16
    scale = math.ldexp(1, -max(-most, min(most, exponent)))
    return projection.Placement(centre.astype(base.dtype), aligns, scale, least_trace)
