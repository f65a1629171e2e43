"""Moments of the groups of a table, whose rows come in any order."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dissim import _pool
from dissim._kernels.moments import Output, Summariser
from dissim._samples import groups as _groups
from dissim._samples import stripes
from dissim._samples.frames import Coded
from dissim._samples.records import COUNT, new_output, new_records, refuse_record, with_room
from dissim._samples.source import PIECE, SMALLEST_TASK, Source, task_size
from dissim._types import Array

# A batch is short enough to answer Ctrl-C, and bounds the memory for its rows' codes.
_BATCH_VALUES, _BATCH_ROWS, _CODED_ROWS = 1 << 26, 1 << 23, 1 << 21
_RANGE_BYTES = 1 << 25  # of records for a range of integers, most of which may be no group


def summarise_table(
    source: Source, groups: Any, summariser: Summariser, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The distinct groups, in any order, and their records."""
    if isinstance(groups, Coded):
        codes, records = summarise_table(source, groups.codes, summariser, workers, progress)
        return groups.decode(codes), records
    rows = source.shape[1]
    keys = _groups.as_keys(groups, rows)
    count = _pool.worker_count(workers, rows * source.row_work / PIECE * 2)
    # An empty record in a range means "no such group", so a range cannot show an omitted one.
    spare = None if summariser.omit_nan else _RANGE_BYTES // (8 * summariser.record_size)
    for numbering in _groups.numberings(keys, spare):
        try:
            records = _add_batches(source, numbering, summariser, count, progress)
            break
        except stripes.WrongGuess:
            continue
    labels = numbering.labels()
    if not isinstance(numbering, _groups.Range):
        return labels, records
    start, stop, used = summariser.used(records)
    if stop - start == used:
        return labels[start:stop], records[start:stop]
    kept, taken = records[:, COUNT].nonzero()[0], np.empty((used, summariser.record_size))
    _in_spans(lambda span: records.take(kept[span], 0, taken[span], "clip"), taken, count)
    return labels[kept], taken


def _in_spans(work: Callable[[slice], object], records: Array, workers: int | None) -> None:
    size = 4 * records.size  # in values read
    if size <= SMALLEST_TASK:
        work(slice(0, len(records)))
    else:
        spans = _pool.spans(len(records), len(records) * task_size(size) // size + 1)
        _pool.run(work, spans, _pool.worker_count(workers, size / SMALLEST_TASK))


def finish_groups(
    labels: Array,
    records: Array,
    summariser: Summariser,
    dtype: np.dtype[Any],
    source: Source | None = None,
    workers: int | None = None,
) -> tuple[Array, Output]:
    """The groups in sorted order, and their moments.

    If one has none, the source is searched for a row to blame.
    """
    order = None
    if labels.dtype.kind == "O" or not _groups.ascend(labels):
        order = _groups.sort_order(labels)
        labels = labels.take(order)
    output = new_output(len(labels), summariser.width, dtype)
    failures = []

    def finish(rows: slice) -> None:
        if order is None:
            failed = summariser.finish(records[rows], output, rows.start)
        else:
            failed = summariser.finish(records, output, rows.start, order[rows])
        if failed >= 0:
            failures.append(rows.start + failed)

    _in_spans(finish, records, workers)
    if failures:
        if source is not None:
            source.check(summariser.omit_nan)
        failed = min(failures)
        record = records[failed if order is None else order[failed]]
        refuse_record(record, group_name(labels[failed]), summariser.omit_nan, dtype)
    return labels, output


def group_name(label: Any) -> str:
    return f"group {str(label)!r}" if isinstance(label, str) else f"group {label}"


def _add_batches(
    source: Source,
    numbering: _groups.Numbering,
    summariser: Summariser,
    workers: int,
    progress: bool,
) -> Array:
    rows, work = source.shape[1], source.row_work
    if 0 < rows * work <= min(PIECE, _BATCH_VALUES) and not progress:
        codes = numbering.codes(slice(0, rows), workers)
        records = new_records(summariser, len(numbering))
        if not source.add_groups(summariser, codes, numbering.first, records, 0, 1):
            raise stripes.WrongGuess
        return records
    most = _BATCH_ROWS if isinstance(numbering, _groups.Range) else _CODED_ROWS
    size = min(most, _BATCH_VALUES // work + 1)
    batches = _pool.spans(rows, math.ceil(rows / math.ceil(rows / size))) if rows else []
    records = new_records(summariser, 0)
    with _pool.progress_bar(progress, len(batches)) as advance:
        for span in batches:
            codes, count = numbering.codes(span, workers), len(numbering)
            records = with_room(records, count)
            batch = stripes.Batch(source[(span,)], codes, numbering.first, summariser)
            stripes.add(batch, records[:count], numbering.is_sorted, workers)
            advance()
    return records[: len(numbering)]
