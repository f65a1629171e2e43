"""Moments of objects whose samples lie together: in one array, or in an array each.

Where the work is cut depends on the data's shape alone, so the workers cannot change a result.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from dissim import _gate, _pool
from dissim._kernels.moments import Output, Summariser
from dissim._samples.layouts import Listed
from dissim._samples.records import Total, new_records, refuse_record
from dissim._samples.source import LARGEST_TASK, PIECE, Box, Source, boxes, task_size

Task = Callable[[], None]

_FEWEST_ROWS = 32  # in a part of an object, which must pay for merging its record
_OBJECT_WORK = 32  # values that could be read in the time it takes to start on an array
_SMALL_ARRAY = 1 << 13  # values; smaller arrays of a list are joined, if they need converting


def summarise_array(
    source: Source, summariser: Summariser, output: Output, workers: int | None, progress: bool
) -> None:
    size = source.values.size
    if size <= PIECE and not progress and _pool.is_plain(workers):
        _summarise(source, summariser, output, 0)
    else:
        count = _pool.worker_count(workers, size / PIECE)
        _run(_tasks(source, summariser, output, 0, size), count, progress)


def summarise_list(
    listed: Listed, summariser: Summariser, output: Output, workers: int | None, progress: bool
) -> None:
    items, _, lengths, width, tables = listed
    total = (tables.rows if tables else int(lengths.sum())) * width
    count = _pool.worker_count(workers, total / PIECE)
    if total + len(items) * summariser.record_size > PIECE:
        size = task_size(total) if tables else PIECE
        is_large = lengths * width >= (size if tables else _SMALL_ARRAY)
        filled = np.cumsum(lengths * width + _OBJECT_WORK + summariser.record_size) // size
        is_cut = is_large[1:] | is_large[:-1] | (filled[1:] != filled[:-1])
        edges = [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(items)]
    elif len(items) > 1 and not progress:
        _summarise_joined(listed, slice(0, len(items)), summariser, output)
        return
    else:
        edges = [0, len(items)] if items else []
    tasks: list[Task] = []
    for start, stop in itertools.pairwise(edges):
        if stop - start > 1:
            joined = slice(start, stop)
            tasks.append(functools.partial(_summarise_joined, listed, joined, summariser, output))
        else:
            tasks += _tasks(_source_of(listed, start), summariser, output, start, total)
    _run(tasks, count, progress)


def _source_of(listed: Listed, position: int) -> Source:
    weights = None if listed.weights is None else listed.weights[position]
    return Source(*_gate.as_numbers_and_mask(listed.items[position], "samples"), weights, (0, 1))


def _summarise_joined(listed: Listed, span: slice, summariser: Summariser, output: Output) -> None:
    weights = None if listed.weights is None else np.concatenate(listed.weights[span], dtype=float)
    if listed.tables:
        failed = summariser.summarise_each(listed.tables, span, weights, output)
    else:
        items = listed.items[span]
        join = np.concatenate if set(map(type, items)) == {np.ndarray} else np.ma.concatenate
        table = Source(*_gate.as_numbers_and_mask(join(items), "samples"), weights, (0, 1))
        codes = np.arange(len(items)).repeat(listed.lengths[span])
        records = new_records(summariser, len(items))
        summariser.add_groups(*table.arrays(), codes, 0, records)
        failed = summariser.finish(records, output, span.start)
    if failed >= 0:
        _refuse(_source_of(listed, span.start + failed), summariser, output, span.start + failed)


def _run(tasks: list[Task], workers: int, progress: bool) -> None:
    _pool.run(lambda task: task(), tasks, workers, progress)


def _tasks(
    source: Source, summariser: Summariser, output: Output, start: int, total: int
) -> list[Task]:
    """The work of writing the source's objects from row `start` on, in a job of `total` values."""
    objects, rows, width = source.shape
    if source.values.size <= PIECE:
        return [functools.partial(_summarise, source, summariser, output, start)]
    width, is_readable = max(width, 1), source.is_readable()
    band = max(min(source.band(), objects, PIECE // width), 1)
    stripe, fewest = task_size(total), _FEWEST_ROWS * (1 if band == 1 else 4)

    def whole(box: Box) -> None:
        _summarise(source[box.slices], summariser, output, start + box.flat.start)

    def partly(box: Box, samples: Box, position: int, total: Total) -> None:
        part = source[box.slices + samples.slices]
        records = new_records(summariser, part.shape[0])
        for _, piece in part.pieces(LARGEST_TASK if is_readable else PIECE):
            summariser.add_objects(*piece.arrays(), records)
        complete, first = total.add(position, records), start + box.flat.start
        failed = -1 if complete is None else summariser.finish(complete, output, first)
        if failed >= 0:
            _refuse(source[box.slices].only(failed), summariser, output, first + failed)

    size = stripe if is_readable else PIECE
    if band * rows * width <= size or (is_readable and rows <= fewest):
        together = max(size // max(rows * width, 1), band)
        return [functools.partial(whole, box) for box in boxes(source.object_shape, together)]
    stripes = boxes(source.sample_shape, max(stripe // (band * width), fewest))
    tasks: list[Task] = []
    for box in boxes(source.object_shape, band):
        joined = Total(summariser, len(stripes))
        tasks += [functools.partial(partly, box, each, i, joined) for i, each in enumerate(stripes)]
    return tasks


def _summarise(source: Source, summariser: Summariser, output: Output, start: int) -> None:
    values, weights = source.arrays()
    failed = summariser.summarise(values, weights, output, start)
    if failed >= 0:
        _refuse(source.only(failed), summariser, output, start + failed)


def _refuse(source: Source, summariser: Summariser, output: Output, position: int) -> NoReturn:
    """Go through an object that failed again, to say why."""
    if fault := source.first_fault(summariser.omit_nan, "samples"):
        raise fault.in_object(position, fault.row)
    records = new_records(summariser, 1)
    for _, piece in source.pieces():
        summariser.add_objects(*piece.arrays(), records)
    refuse_record(records[0], f"object {position}", summariser.omit_nan, output.mean.dtype)
