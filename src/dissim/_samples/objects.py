"""Moments of objects whose samples lie together: in one array, or in an array each.

Where the work is cut depends on the data's shape alone, so the workers cannot change a result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from dissim import _gate, _pool
from dissim._kernels.moments import Output, Summariser
from dissim._samples.records import Total, new_records, refuse_record
from dissim._samples.source import PIECE, Box, Source, boxes
from dissim._types import Array

Task = Callable[[], None]

# Values in a task: enough to pay for a thread's attention, few enough to answer Ctrl-C.
_SMALLEST_TASK, _LARGEST_TASK = 1 << 18, 1 << 22
_FEWEST_ROWS = 32  # in a part of an object, which must pay for merging its record
_SMALL_ARRAY = 1 << 13  # values; smaller arrays of a list are joined before they are read


def summarise_array(
    source: Source, summariser: Summariser, output: Output, workers: int | None, progress: bool
) -> None:
    size = source.values.size
    count = _pool.worker_count(workers, size / _SMALLEST_TASK)
    if size <= PIECE and not progress:
        _summarise(source, summariser, output, 0)
    else:
        _run(_tasks(source, summariser, output, 0, size), count, progress)


def summarise_list(
    items: list[Array],
    weights: list[Array] | None,
    summariser: Summariser,
    output: Output,
    workers: int | None,
    progress: bool,
) -> None:
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    sizes = lengths * summariser.width
    total = int(sizes.sum())
    count = _pool.worker_count(workers, total / _SMALLEST_TASK)

    def source_of(i: int) -> Source:
        values, mask = _gate.as_numbers_and_mask(items[i], "samples")
        return Source(values, mask, None if weights is None else weights[i], (0, 1))

    def summarise_joined(start: int, stop: int) -> None:
        join = np.ma.concatenate if is_masked else np.concatenate
        values, mask = _gate.as_numbers_and_mask(join(items[start:stop]), "samples")
        shares = None if weights is None else np.concatenate(weights[start:stop])
        records = new_records(summariser, stop - start)
        codes = np.repeat(np.arange(stop - start), lengths[start:stop])
        summariser.add_groups(*Source(values, mask, shares, (0, 1)).arrays(), codes, 0, records)
        failed = summariser.finish(records, output, start)
        if failed >= 0:
            _refuse(source_of(start + failed), summariser, output, start + failed)

    is_masked = any(kind is not np.ndarray for kind in set(map(type, items)))
    is_large = sizes >= _SMALL_ARRAY
    filled = np.cumsum(sizes + summariser.record_size) // PIECE
    is_cut = is_large[1:] | is_large[:-1] | (filled[1:] != filled[:-1])
    starts = [0, *(np.flatnonzero(is_cut) + 1).tolist()] if items else []
    tasks: list[Task] = []
    for start, stop in zip(starts, [*starts[1:], len(items)], strict=False):
        if not is_large[start]:
            tasks.append(functools.partial(summarise_joined, start, stop))
        elif sizes[start] <= PIECE:
            tasks.append(functools.partial(_summarise, source_of(start), summariser, output, start))
        else:
            tasks += _tasks(source_of(start), summariser, output, start, total)
    _run(tasks, count, progress)


def _run(tasks: list[Task], workers: int, progress: bool) -> None:
    _pool.run(lambda task: task(), tasks, workers, progress)


def _tasks(
    source: Source, summariser: Summariser, output: Output, start: int, total: int
) -> list[Task]:
    """The work of writing the source's objects from row `start` on, in a job of `total` values."""
    objects, rows, width = source.shape
    width, is_readable = max(width, 1), source.is_readable()
    # Objects that share cache lines are read together.
    band = min(objects, max(64, 1024 // width)) if source.is_interleaved() else 1
    band = max(min(band, PIECE // width), 1)
    stripe = min(max(total // 16, _SMALLEST_TASK), _LARGEST_TASK)

    def whole(box: Box) -> None:
        _summarise(source[box.slices], summariser, output, start + box.flat.start)

    def partly(box: Box, samples: Box, position: int, total: Total) -> None:
        part = source[box.slices + samples.slices]
        records = new_records(summariser, part.shape[0])
        for _, piece in part.pieces(_LARGEST_TASK if is_readable else PIECE):
            summariser.add_objects(*piece.arrays(), records)
        complete, first = total.add(position, records), start + box.flat.start
        failed = -1 if complete is None else summariser.finish(complete, output, first)
        if failed >= 0:
            _refuse(source[box.slices].only(failed), summariser, output, first + failed)

    size = stripe if is_readable else PIECE
    if band * rows * width <= size:
        together = max(size // max(rows * width, 1), band)
        return [functools.partial(whole, box) for box in boxes(source.object_shape, together)]
    stripes = boxes(source.sample_shape, max(stripe // (band * width), _FEWEST_ROWS))
    tasks: list[Task] = []
    for box in boxes(source.object_shape, band):
        joined = Total(summariser, len(stripes))
        tasks += [functools.partial(partly, box, each, i, joined) for i, each in enumerate(stripes)]
    return tasks


def _summarise(source: Source, summariser: Summariser, output: Output, start: int) -> None:
    failed = summariser.summarise(*source.arrays(), output, start)
    if failed >= 0:
        _refuse(source.only(failed), summariser, output, start + failed)


def _refuse(source: Source, summariser: Summariser, output: Output, position: int) -> NoReturn:
    """Go through an object that failed again, to say why."""
    source.check(summariser.omit_nan, f"object {position}, sample {{}}")
    records = new_records(summariser, 1)
    for _, piece in source.pieces():
        summariser.add_objects(*piece.arrays(), records)
    refuse_record(records[0], f"object {position}", summariser.omit_nan, output.mean.dtype)
