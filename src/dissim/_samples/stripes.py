"""Shares a batch of a table's rows among the workers, so that their number changes no bit.

Stripes of rows each fill a table of records of their own, and how many there are depends on the
data alone. Any workers left over split a table's records between them, which changes no
arithmetic. Rows sorted by group need only the one table.
"""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from dissim import _pool
from dissim._kernels.moments import Summariser
from dissim._kernels.tables import copy_table
from dissim._samples.records import Total, new_records
from dissim._samples.source import PIECE, Source, as_codes, piece_rows, task_size
from dissim._types import Array

_ROWS_PER_RECORD = 40  # in a stripe of dense rows, to pay for clearing and merging its table
_MOST_STRIPES = 256
_RECORDS_PER_TURN = 8  # as csrc/groups.h deals them out
_PIECES_PER_PART = 2  # that are converted at a time


class WrongGuess(Exception):
    """A group lay outside the range, or broke the order, that was guessed."""


class Batch(NamedTuple):
    """Rows, of which row i belongs to record `codes[i] - first`."""

    source: Source
    codes: Array
    first: int
    summariser: Summariser

    def rows(self, rows: slice, first: int | None = None) -> Batch:
        first = self.first if first is None else first
        return Batch(self.source[(rows,)], self.codes[rows], first, self.summariser)

    def add_to(self, records: Array, part: int = 0, parts: int = 1) -> None:
        source, codes, first, summariser = self
        if not source.add_groups(summariser, codes, first, records, part, parts):
            raise WrongGuess


def add(batch: Batch, records: Array, is_sorted: bool, workers: int) -> None:
    work = len(batch.codes) * batch.source.row_work
    if work <= PIECE:
        batch.add_to(records)
    elif is_sorted:
        size = task_size(4 * work)  # such a stripe is slower to start, and quicker to read
        _add_sorted(batch, records, _cut(len(batch.codes), work // size), workers)
    else:
        merging = len(records) * _ROWS_PER_RECORD * (batch.summariser.width + 2)
        stripes = _cut(len(batch.codes), work // max(merging, task_size(work) // 4))
        _add_mixed(batch, records, stripes, workers)


def _cut(rows: int, most: int) -> list[slice]:
    return _pool.spans(rows, math.ceil(rows / _power_of_two(min(most, _MOST_STRIPES))))


def _power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1


def _add_sorted(batch: Batch, records: Array, stripes: list[slice], workers: int) -> None:
    """Stripes share the table, as each has groups of its own, but for the one that it starts in."""
    _, codes, first, summariser = batch
    edges = [*(stripe.start for stripe in stripes), len(codes) - 1]
    slots = [code - first for code in as_codes(codes[edges]).tolist()]
    if slots != sorted(slots) or slots[0] < 0 or slots[-1] >= len(records):
        raise WrongGuess
    heads = new_records(summariser, len(stripes))

    def add_stripe(i: int) -> None:
        start, stop, low, high = stripes[i].start, stripes[i].stop, slots[i], slots[i + 1]
        middle = bisect.bisect_right(codes, codes[start], start, stop)
        batch.rows(slice(start, middle), first + low).add_to(heads[i : i + 1])
        batch.rows(slice(middle, stop), first + low + 1).add_to(records[low + 1 : high + 1])

    _pool.run(add_stripe, range(len(stripes)), workers)
    for i, slot in enumerate(slots[:-1]):
        summariser.merge(records[slot : slot + 1], heads[i : i + 1])


def _add_mixed(batch: Batch, records: Array, stripes: list[slice], workers: int) -> None:
    summariser, count = batch.summariser, len(records)
    total, positions = Total(summariser, len(stripes)), range(len(stripes))
    # Every part reads every code, so beyond some number they gain nothing.
    most = min(count // _RECORDS_PER_TURN, 2 * batch.source.row_work)
    parts = _power_of_two(min(2 * math.ceil(workers / len(stripes)) - 1, most))

    def table_of(position: int) -> Array:
        return new_records(summariser, count) if position else records

    def add_stripe(position: int) -> None:
        table = table_of(position)
        batch.rows(stripes[position]).add_to(table)
        total.add(position, table)

    if parts == 1:
        _pool.run(add_stripe, positions, workers)
        return
    tables, batches = list(map(table_of, positions)), list(map(batch.rows, stripes))
    if batch.source.is_direct(batch.codes):
        tasks = list(itertools.product(positions, range(parts)))
        _pool.run(lambda at: batches[at[0]].add_to(tables[at[0]], at[1], parts), tasks, workers)
    else:
        _add_converted(batches, tables, parts, workers)
    _pool.run(lambda position: total.add(position, tables[position]), positions, workers)


def _add_converted(stripes: list[Batch], tables: list[Array], parts: int, workers: int) -> None:
    """The parts take turns to convert some rows together and to add them, so none is converted
    twice. The kernel cuts them where it would have cut the pieces."""
    source, _, first, summariser = stripes[0]
    rows, piece = source.shape[1], piece_rows(summariser)
    window = min(rows, piece * parts * _PIECES_PER_PART)
    values, weights = source[(slice(0, 1),)].arrays()
    copies = np.empty((len(stripes), 1, window, summariser.width), values.dtype)
    shares: Any = [None] * len(stripes) if weights is None else np.empty(copies.shape[:3])
    codes = np.empty((len(stripes), window), np.int64)

    def convert(task: tuple[int, int, slice]) -> None:
        at, start, span = task
        own = stripes[at].rows(slice(start + span.start, start + span.stop))
        values, weights = own.source.arrays()
        copy_table(values[0], copies[at, 0, span])
        codes[at, span] = as_codes(own.codes)
        if weights is not None:
            shares[at, :, span] = weights

    def add_part(task: tuple[int, int, int]) -> None:
        at, size, part = task
        arrays = copies[at, :, :size], None if weights is None else shares[at, :, :size]
        if not summariser.add_groups(
            *arrays, codes[at, :size], first, tables[at], part, parts, in_tiles=True
        ):
            raise WrongGuess

    for start in range(0, rows, window):
        sizes = list(enumerate(min(max(len(each.codes) - start, 0), window) for each in stripes))
        pieces = [(at, start, span) for at, size in sizes for span in _pool.spans(size, piece)]
        _pool.run(convert, pieces, workers)
        _pool.run(add_part, [(*each, part) for each in sizes for part in range(parts)], workers)
