"""Moments of the groups of a table, whose rows come in any order.

Workers share a batch of rows in two ways. Stripes of rows each fill a table of their own, and how
many there are depends on the data alone. Any workers left over split a table's records between
them, which changes no arithmetic. Rows sorted by group need only the one table.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import math
from typing import Any

import numpy as np

from dissim import _gate, _pool
from dissim._kernels.moments import Output, Summariser
from dissim._samples import groups as _groups
from dissim._samples.frames import Coded
from dissim._samples.records import COUNT, Total, new_output, new_records, refuse_record
from dissim._samples.source import PIECE, Source
from dissim._samples.sparse import SparseRows
from dissim._types import Array

# A batch is short enough to answer Ctrl-C, and bounds the memory for its rows' codes.
_BATCH_VALUES, _BATCH_ROWS, _CODED_ROWS = 1 << 26, 1 << 23, 1 << 21
_SMALLEST_TASK = 1 << 17  # values
_ROWS_PER_RECORD = 40  # in a stripe, to pay for clearing and merging its table
_MOST_STRIPES = 64
_RANGE_BYTES = 1 << 25  # of records for a range of integers, most of which may be no group


class _WrongGuess(Exception):
    """A group lay outside the range, or broke the order, that was guessed."""


def summarise_table(
    source: Source, groups: Any, summariser: Summariser, workers: int | None, progress: bool
) -> tuple[Array, Array]:
    """The groups in sorted order, and their records."""
    if isinstance(groups, Coded):
        codes, records = summarise_table(source, groups.codes, summariser, workers, progress)
        return _in_order(groups.decode(codes), records)
    if isinstance(source, SparseRows):
        return _in_order(*source.summarise(groups, summariser, workers, progress))
    rows = source.shape[1]
    keys = _groups.as_keys(groups, rows)
    count = _pool.worker_count(workers, rows * (summariser.width + 2) / _SMALLEST_TASK)
    longest_range = min(rows // 2 + 64, _RANGE_BYTES // (8 * summariser.record_size))
    # An empty record in a range means "no such group", so a range cannot show an omitted one.
    for numbering in _groups.numberings(keys, 0 if summariser.omit_nan else longest_range):
        with contextlib.suppress(_WrongGuess):
            records = _add_batches(source, numbering, summariser, count, progress)
            break
    labels = numbering.labels()
    records = records[: len(labels)]
    if isinstance(numbering, _groups.Range):
        used: Any = np.flatnonzero(records[:, COUNT] != 0)
        if used[-1] - used[0] < len(used):
            used = slice(used[0], used[-1] + 1)
        labels, records = labels[used], records[used]
    if labels.dtype != object and (labels[:-1] < labels[1:]).all():
        return labels.copy(), records
    order = _groups.sort_order(labels)
    return labels[order], records.take(order, axis=0)


def _in_order(labels: Array, records: Array) -> tuple[Array, Array]:
    order = _groups.sort_order(labels)
    return labels[order], records.take(order, axis=0)


def finish_groups(
    labels: Array,
    records: Array,
    summariser: Summariser,
    dtype: np.dtype[Any],
    source: Source | None = None,
    workers: int | None = None,
) -> Output:
    """The groups' moments. If one has none, the source is searched for a row to blame."""
    output = new_output(len(labels), summariser.width, dtype)
    failures = []

    def finish(rows: slice) -> None:
        failed = summariser.finish(records[rows], output, rows.start)
        if failed >= 0:
            failures.append(rows.start + failed)

    _gate.for_row_pieces(records, finish, workers)
    if failures:
        if source is not None:
            source.check(summariser.omit_nan, "row {}")
        failed = min(failures)
        refuse_record(records[failed], group_name(labels[failed]), summariser.omit_nan, dtype)
    return output


def group_name(label: Any) -> str:
    return f"group {str(label)!r}" if isinstance(label, str) else f"group {label}"


def with_room(records: Array, count: int) -> Array:
    """The records, or a longer copy if there are fewer than `count`."""
    if len(records) >= count:
        return records
    longer = np.zeros((max(count, len(records) * 3 // 2), records.shape[1]))
    longer[: len(records)] = records
    return longer


def _add_batches(
    source: Source,
    numbering: _groups.Numbering,
    summariser: Summariser,
    workers: int,
    progress: bool,
) -> Array:
    _, rows, width = source.shape
    most = _BATCH_ROWS if isinstance(numbering, _groups.Range) else _CODED_ROWS
    size = min(
        most, (_BATCH_VALUES if source.is_readable() else _BATCH_VALUES // 4) // (width or 1)
    )
    batches = _pool.spans(rows, math.ceil(rows / math.ceil(rows / max(size, 1))) if rows else 1)
    records = new_records(summariser, 0)
    with _pool.progress_bar(progress, len(batches)) as advance:
        for batch in batches:
            codes = numbering.codes(batch, workers)
            records = with_room(records, len(numbering))
            table = records[: len(numbering)]
            add = _add_sorted_batch if numbering.is_sorted else _add_batch
            add(source[(batch,)], codes, numbering.first, table, summariser, workers)
            advance()
    return records


def _add_batch(
    source: Source, codes: Array, first: int, records: Array, summariser: Summariser, workers: int
) -> None:
    _, rows, width = source.shape
    worth = min(rows // (len(records) * _ROWS_PER_RECORD), rows * (width + 2) // _SMALLEST_TASK)
    stripes = _pool.spans(rows, math.ceil(rows / _power_of_two(min(worth, _MOST_STRIPES))))
    parts = _power_of_two(min(2 * math.ceil(workers / len(stripes)) - 1, len(records) // 8))
    total = Total(summariser, len(stripes))

    def add(position: int, table: Array | None, part: int) -> None:
        if table is None:
            table = new_records(summariser, len(records))
        _add_rows(source, codes, stripes[position], first, table, summariser, part, parts)
        if parts == 1:
            total.add(position, table)

    # A table that one worker fills is made when it is needed, and merged at once.
    others = [new_records(summariser, len(records)) if parts > 1 else None for _ in stripes[1:]]
    tasks = [
        functools.partial(add, position, table, part)
        for position, table in enumerate([records, *others])
        for part in range(parts)
    ]
    _pool.run(lambda task: task(), tasks, workers)
    for table in others:
        if table is not None:
            summariser.merge(records, table)


def _add_sorted_batch(
    source: Source, codes: Array, first: int, records: Array, summariser: Summariser, workers: int
) -> None:
    """Stripes share the table, as each has groups of its own, but for the one that it starts in."""
    _, rows, width = source.shape
    count = min(rows * (width + 2) // (16 * _SMALLEST_TASK), _MOST_STRIPES)
    stripes = _pool.spans(rows, math.ceil(rows / _power_of_two(count)))
    edges = [*(stripe.start for stripe in stripes), rows - 1]
    slots = [code - first for code in _as_codes(codes[edges]).tolist()]
    if slots != sorted(slots) or slots[0] < 0 or slots[-1] >= len(records):
        raise _WrongGuess
    heads = new_records(summariser, len(stripes))

    def add(i: int) -> None:
        start, stop, low, high = stripes[i].start, stripes[i].stop, slots[i], slots[i + 1]
        middle = bisect.bisect_right(codes, codes[start], start, stop)
        head, own = heads[i : i + 1], records[low + 1 : high + 1]
        _add_rows(source, codes, slice(start, middle), first + low, head, summariser)
        _add_rows(source, codes, slice(middle, stop), first + low + 1, own, summariser)

    _pool.run(add, range(len(stripes)), workers)
    for i, slot in enumerate(slots[:-1]):
        summariser.merge(records[slot : slot + 1], heads[i : i + 1])


def _add_rows(
    source: Source,
    codes: Array,
    rows: slice,
    first: int,
    records: Array,
    summariser: Summariser,
    part: int = 0,
    parts: int = 1,
) -> None:
    is_readable = source.is_readable() and np.may_share_memory(_as_codes(codes[:2]), codes)
    size = _BATCH_VALUES if is_readable else PIECE
    for span in _pool.spans(rows.stop - rows.start, max(size // (source.shape[2] or 1), 1)):
        piece = slice(rows.start + span.start, rows.start + span.stop)
        arrays, numbers = source[(piece,)].arrays(), _as_codes(codes[piece])
        if not summariser.add_groups(*arrays, numbers, first, records, part, parts):
            raise _WrongGuess


def _as_codes(codes: Array) -> Array:
    """The same integers as adjacent int32 or int64, in the same memory if they are."""
    if codes.itemsize == 8 and codes.dtype.isnative:
        codes = codes.view(np.int64)
    codes = np.ascontiguousarray(codes, np.int32 if codes.dtype == np.int32 else np.int64)
    return codes if codes.flags.aligned else codes.copy()


def _power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1
