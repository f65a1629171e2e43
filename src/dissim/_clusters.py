"""What several clusterings share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from dissim import _pool, _tiling
from dissim._collection import Collection
from dissim._kernels import gaps
from dissim._operands import tolerance
from dissim._types import Array
from dissim._uncertain import Uncertain

Result = TypeVar("Result")

# Fewer values than this are not worth dividing into tasks.
_FEWEST_SHARED_VALUES, _VALUES_PER_ITEM = 1 << 18, 32


def share_out(
    work: Callable[[slice], Result], count: int, each: int, workers: int | None, turns: int = 1
) -> list[Result]:
    """The results of `work` on consecutive spans of items, which each cost so many values read.

    If their costs vary, each worker should get several `turns`.
    """
    if count * (each + _VALUES_PER_ITEM) < _FEWEST_SHARED_VALUES:
        return [work(slice(0, count))] if count else []
    spans, threads = _tiling.row_spans(count, each, workers)
    if turns > 1 < threads:
        spans = _pool.spans(count, -(-spans[0].stop // turns))
    results: dict[int, Result] = {}
    _pool.run(lambda span: results.__setitem__(span.start, work(span)), spans, threads)
    return [results[span.start] for span in spans]


def labelled_values(
    centres: Collection, rows: Collection, form: str, labels: Array, workers: int | None
) -> Array:
    """The pair kernel's value from each row to its centre, in float64. One label stands for all."""
    values, pairs = np.empty(len(rows)), (centres._rows, rows._rows)
    share_out(
        lambda span: gaps.labelled_values(*pairs, form, labels, values, span.start, span.stop),
        len(values),
        rows._rows.work,
        workers,
    )
    return values


@functools.cache
def precision_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The spacing of its numbers at 1, and the least normal one."""
    return float(np.finfo(dtype).eps), float(np.finfo(dtype).tiny)


def distance_errors(rows: Collection) -> tuple[float, float]:
    """Bounds on the relative and the absolute error of a value in the metric form."""
    eps, tiny = precision_of(rows.dtype)
    absolute = math.sqrt(tiny * rows.shape[1]) if isinstance(rows, Uncertain) else 8 * eps
    return 0.75 * tolerance(rows), absolute


def near_origin(mean: Array, workers: int | None, order: Array | None = None) -> Array:
    """A float64 copy of the means, with each feature moved to the origin where that is exact.

    Averages of rows far from the origin would otherwise round away what tells them apart. The
    difference of two numbers within a factor of two is exact (Sterbenz).
    """
    count, width = mean.shape
    ranges = share_out(
        lambda rows: (mean[rows].min(0), mean[rows].max(0)), count, 8 * width, workers
    )
    bounds = np.concatenate(ranges, dtype=np.float64)
    low, high = bounds.min(axis=0), bounds.max(axis=0)
    shift = np.where(np.where(low > 0, high / 2 <= low, low / 2 >= high), low, 0)
    moved = np.empty(mean.shape)

    def move(rows: slice) -> None:
        np.subtract(mean[rows] if order is None else mean.take(order[rows], 0), shift, moved[rows])

    share_out(move, count, 8 * width, workers)
    return moved


def check_no_overflow(mean: Array, trace: Array, verb: str) -> None:
    """Refuse float64 moments whose squared distances, added up over the rows, might overflow."""
    with np.errstate(over="ignore"):
        span = mean.max(initial=0) - mean.min(initial=0)
        largest = (span**2 * mean.shape[1] + 2 * trace.max()) * len(mean)
    if not np.isfinite(largest):
        refuse_overflow(verb, mean.dtype)


def refuse_overflow(verb: str, dtype: object) -> None:
    raise ValueError(
        f"{verb} met values that overflow {dtype}; divide the features of A by a common scale="
    )
