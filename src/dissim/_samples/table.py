"""Moments of the groups of a table, whose rows come in any order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dissim import _pool
from dissim._kernels.moments import Output, Summariser
from dissim._samples import groups as _groups
from dissim._samples import stripes
from dissim._samples.frames import Coded
from dissim._samples.records import new_output, new_records, refuse_record, with_room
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
    spare = _RANGE_BYTES // (8 * summariser.record_size)
    for guess in () if summariser.omit_nan else _groups.ranges(keys, spare):
        try:
            return _add_batches(source, guess, summariser, count, progress)
        except stripes.WrongGuess:
            continue
    return _add_batches(source, _groups.by_value(keys), summariser, count, progress)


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

    size = 4 * records.size  # in values read
    if size <= SMALLEST_TASK:
        finish(slice(0, len(records)))
    else:
        spans = _pool.spans(len(records), len(records) * task_size(size) // size + 1)
        _pool.run(finish, spans, _pool.worker_count(workers, size / SMALLEST_TASK))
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
) -> tuple[Array, Array]:
    rows, work = source.shape[1], source.row_work
    if 0 < rows * work <= min(PIECE, _BATCH_VALUES) and not progress:
        codes = numbering.codes(slice(0, rows), workers)
        records = new_records(summariser, len(numbering))
        if not source.add_groups(summariser, codes, numbering.first, records, 0, 1):
            raise stripes.WrongGuess
        return numbering.labelled(records, summariser)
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
    return numbering.labelled(records[: len(numbering)], summariser)
