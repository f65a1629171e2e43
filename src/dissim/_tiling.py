"""Divides a matrix into blocks and shares them among the workers.

A pair's value is the same in any block, so the division is free to follow the workers.
"""

from __future__ import annotations

import itertools

import numpy as np

from dissim import _pool
from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan, Reduction, at_once
from dissim._postings import postings_for_matrix
from dissim._types import Array

# Work is counted in float32 multiply-adds; storing a value costs about this many.
_STORE_WORK = 32
# Less than this does not repay waking a thread.
_WORK_PER_WORKER = 1e7
# Less than this is not worth a task, where a worker has others.
_WORK_PER_TASK = 1e7
# More than this in one block would keep Ctrl-C waiting.
_MOST_BLOCK_WORK = 2e9
_BLOCKS_PER_WORKER = 8
# Reading a row for one use costs as much as this many uses in a tile.
_READ_WORK = 12
# A reduction's task has at most this many columns, and starts on a tile of any instruction set.
_REDUCED_COLS = 512
_WHOLE_TILE_ROWS, _WHOLE_TILE_COLS = 12, 32

Block = tuple[int, int, int, int]


def row_spans(rows: int, width: int, workers: int | None) -> tuple[list[slice], int]:
    """Tasks, and workers for them, for a job that reads each row once."""
    work = _READ_WORK * (width + _STORE_WORK)
    count = _pool.worker_count(workers, rows * work / _WORK_PER_WORKER)
    size = min(-(-rows // count), int(_MOST_BLOCK_WORK / 16 / work))
    return _pool.spans(rows, max(size, 1)), count


def uneven_spans(rows: int, width: int, uses: int, workers: int | None) -> tuple[list[slice], int]:
    """Tasks, and workers for them, for a job that uses each row up to so many times."""
    work = (uses + _READ_WORK) * (width + _STORE_WORK)
    count = _pool.worker_count(workers, rows * work / _WORK_PER_WORKER)
    least, most = (max(int(each / work), 1) for each in (_WORK_PER_TASK, _MOST_BLOCK_WORK / 4))
    least = most if count == 1 else min(least, -(-rows // count))
    tasks, start = [], 0
    while start < rows:  # ever shorter, so that the workers finish together
        size = max(min((rows - start) // (2 * count), most), least, _WHOLE_TILE_COLS)
        tasks.append(slice(start, min(start + size, rows)))
        start += size
    return tasks, count


def small_result(
    a: Rows, b: Rows | None, form: str, layout: str, workers: int | None
) -> Array | None:
    """The result of a job that is too small to divide, or None if it is not."""
    return at_once(a, b, form, layout, _WORK_PER_WORKER) if _pool.is_plain(workers) else None


def prepare(
    a: Rows,
    b: Rows | None,
    form: str,
    workers: int | None,
    is_stored: bool = False,
    verified: float = 0,
) -> Plan:
    postings = postings_for_matrix(a, b, workers, is_stored)
    plan = Plan(a, b, form, postings, is_stored, verified=verified)
    if plan.survey_rows:
        tasks, count = row_spans(plan.survey_rows, plan.width, workers)
        _pool.run(lambda rows: plan.survey(rows.start, rows.stop), tasks, count)
    return plan


def fill(
    plan: Plan, out: Array, layout: str, rows: range, workers: int | None, progress: bool
) -> None:
    """Compute these rows of the plan's matrix into `out`."""
    cols = plan.cols
    work = (len(rows) + _READ_WORK) * (cols + _READ_WORK) * (plan.width + _STORE_WORK)
    count = _pool.worker_count(workers, work / _WORK_PER_WORKER)
    if work < _WORK_PER_WORKER and not progress:
        plan.fill(out, layout, rows.start, rows.start, rows.stop, 0, cols)
        return
    if not (rows and cols):
        return
    blocks, height, width = _divide(plan, rows, layout, work, count)
    _pool.run_with_state(
        lambda block, scratch: plan.fill(out, layout, rows.start, *block, scratch),
        blocks,
        count,
        lambda: np.empty(plan.scratch_bytes(height, width), np.uint8),
        progress,
    )


def fill_paired(
    a: Rows, b: Rows, form: str, out: Array, workers: int | None, progress: bool
) -> None:
    plan = Plan(a, b, form, is_stored=True, is_pairwise=True)
    tasks, count = row_spans(a.count, plan.width, workers)
    _pool.run(lambda rows: plan.paired(out, rows.start, rows.stop), tasks, count, progress)


def reduce(
    plan: Plan, reduction: Reduction, rows: int, workers: int | None, progress: bool = False
) -> None:
    """Pass every column of the plan's matrix, from top to bottom, to a reducing sink."""
    cols, pair_work = plan.cols, plan.width + _STORE_WORK
    count = _pool.worker_count(workers, rows * (cols + _READ_WORK) * pair_work / _WORK_PER_WORKER)
    if plan.method == "pairwise":
        pair_work *= _READ_WORK
    across = count * -(-cols // (count * _REDUCED_COLS))
    width = -(-cols // (across * _WHOLE_TILE_COLS)) * _WHOLE_TILE_COLS
    strips = _MOST_BLOCK_WORK / (min(width, cols) * pair_work * _WHOLE_TILE_ROWS)
    bands = _pool.spans(rows, max(int(strips), 1) * _WHOLE_TILE_ROWS)
    spans = _pool.spans(cols, width)
    with _pool.progress_bar(progress, len(bands) * len(spans)) as advance:

        def work(block: Block, scratch: Array) -> None:
            plan.reduce(reduction, *block, scratch)
            advance()

        for band in bands:
            _pool.run_with_state(
                work,
                [(band.start, band.stop, span.start, span.stop) for span in spans],
                count,
                lambda: np.empty(plan.scratch_bytes(rows, width), np.uint8),
            )


def _divide(
    plan: Plan, rows: range, layout: str, work: float, workers: int
) -> tuple[list[Block], int, int]:
    """The blocks in the order to compute them, and the height and width of the largest."""
    tile_rows, tile_cols, most_rows, most_cols = plan.limits()
    count, cols = len(rows), plan.cols
    wanted = work / _MOST_BLOCK_WORK * (_READ_WORK if tile_rows == 1 else 1)
    if workers > 1:
        small_enough = min(_BLOCKS_PER_WORKER * workers, work / _WORK_PER_WORKER)
        wanted = max(wanted, workers if min(count, cols) < 256 else small_enough)
    if layout != "matrix":
        wanted *= 2  # half of the blocks lie below the diagonal
    down, across = -(-count // most_rows), -(-cols // most_cols)
    # Wide blocks let each worker first touch its own pages of the output, which is what
    # limits short rows; square blocks pack the least, which is what limits long ones.
    widest = 64 if plan.width < (9 if layout == "matrix" else 4) * _STORE_WORK else 2
    while down * across < wanted or (down * across) % workers:
        can_split_rows, can_split_cols = count > down * tile_rows, cols > across * tile_cols
        if can_split_rows and (cols / across < widest * count / down or not can_split_cols):
            down += 1
        elif can_split_cols:
            across += 1
        else:
            break
    height = -(-count // (down * tile_rows)) * tile_rows
    width = -(-cols // (across * tile_cols)) * tile_cols
    blocks = [
        (top, min(top + height, rows.stop), left, min(left + width, cols))
        for top, left in itertools.product(rows[::height], range(0, cols, width))
        if layout == "matrix" or left + width > top
    ]
    if layout == "mirrored":
        # From the bottom up, the rows that a block is mirrored to have been touched already.
        blocks.reverse()
    return blocks, height, width
