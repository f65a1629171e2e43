"""Samples in the user's own memory, handed out in pieces that the kernels can read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dissim import _gate, _pool
from dissim._errors import row_error
from dissim._kernels.moments import Summariser
from dissim._types import Array

# Values converted at a time: few enough to stay in cache until the kernel has read them.
PIECE = 1 << 18
# Values in a task: enough to pay for a thread's attention, few enough to answer Ctrl-C.
SMALLEST_TASK, LARGEST_TASK = 1 << 19, 1 << 22
_BAND_BYTES = 2048  # enough for memory to be read at its full rate
FLOATS = frozenset((_gate.FLOAT64, _gate.FLOAT32))
_CODES = frozenset(map(np.dtype, (np.int64, np.int32)))


def task_size(total: int) -> int:
    """Starting a task holds the GIL, so on many cores a job is quickest in about √total of them."""
    return min(max(math.isqrt(total << 15), SMALLEST_TASK), LARGEST_TASK)


def piece_rows(summariser: Summariser) -> int:
    """The rows of a table that are converted at a time: a whole number of the kernel's tiles."""
    return max(PIECE // max(summariser.width, 1) // summariser.tile_rows, 1) * summariser.tile_rows


def as_codes(codes: Array) -> Array:
    """The same integers as adjacent int32 or int64, in the same memory if they are."""
    if codes.dtype not in _CODES:
        is_wide = codes.itemsize == 8 and codes.dtype.isnative
        codes = codes.view(np.int64) if is_wide else codes.astype(np.int64)
    flags = codes.flags
    return codes if flags.aligned and flags.c_contiguous else codes.copy()


class Box(NamedTuple):
    """A block of an array that is consecutive in C order."""

    flat: slice
    slices: tuple[slice, ...]


def boxes(shape: tuple[int, ...], size: int) -> list[Box]:
    """Boxes of at most `size` entries, or one, that cover an array in order."""
    total = math.prod(shape)
    if total <= max(size, 1):
        return [Box(slice(0, total), (slice(None),) * len(shape))]
    inner, rest = total // shape[0], (slice(None),) * (len(shape) - 1)
    if inner <= max(size, 1):
        count = math.ceil(shape[0] / max(size // inner, 1))
        spans = _pool.spans(shape[0], math.ceil(shape[0] / count))
        return [Box(slice(s.start * inner, s.stop * inner), (s, *rest)) for s in spans]
    within = boxes(shape[1:], size)
    return [
        Box(slice(i * inner + flat.start, i * inner + flat.stop), (slice(i, i + 1), *slices))
        for i in range(shape[0])
        for flat, slices in within
    ]


class Fault(NamedTuple):
    """A bad sample or weight."""

    row: int
    complaint: str
    cure: str

    def in_object(self, position: int, sample: int) -> ValueError:
        return ValueError(f"{self.complaint} in object {position}, sample {sample}; {self.cure}")


class Source:
    """An array whose axes are those of the objects, then the samples, then the features.

    `mask` has the same shape, and `weights` lacks the features' axes. Either may be None.
    """

    __slots__ = ("axes", "mask", "shape", "values", "weights")

    def __init__(
        self, values: Array, mask: Array | None, weights: Array | None, axes: tuple[int, int]
    ) -> None:
        """`axes` says how many axes the objects have, and how many the samples."""
        self.values, self.mask, self.weights, self.axes = values, mask, weights, axes
        shape: Any = values.shape
        if axes == (0, 1) and len(shape) == 2:
            shape = 1, *shape
        elif axes != (1, 1) or len(shape) != 3:
            middle, end = axes[0], axes[0] + axes[1]
            shape = math.prod(shape[:middle]), math.prod(shape[middle:end]), math.prod(shape[end:])
        self.shape: tuple[int, int, int] = shape

    @property
    def object_shape(self) -> tuple[int, ...]:
        return self.values.shape[: self.axes[0]] if self.axes[0] else ()

    @property
    def sample_shape(self) -> tuple[int, ...]:
        first, count = self.axes
        return self.shape[1:2] if count == 1 else self.values.shape[first : first + count]

    def __getitem__(self, slices: tuple[slice, ...]) -> Source:
        mask, weights = self.mask, self.weights
        index: Any = (*slices, ...)
        return Source(
            self.values[index],
            None if mask is None else mask[index],
            None if weights is None else weights[index],
            self.axes,
        )

    @property
    def row_work(self) -> int:
        """The time that a row of a table takes, in values read."""
        return self.shape[2] + 2

    def is_readable(self) -> bool:
        """Whether `arrays` copies nothing."""
        values, weights = self.values, self.weights
        edges = (0, self.axes[0], sum(self.axes), values.ndim)
        return (
            self.mask is None
            and values.dtype in FLOATS
            and _flattens(values, edges)
            and (
                weights is None
                or (weights.dtype == _gate.FLOAT64 and _flattens(weights, edges[:3]))
            )
        )

    def is_direct(self, codes: Array) -> bool:
        """Whether the kernel reads this table and these codes where they lie."""
        is_adjacent = self.shape[2] <= 1 or self.values.strides[-1] == self.values.itemsize
        is_wide = codes.dtype == np.int32 or (codes.itemsize == 8 and codes.dtype.isnative)
        return is_adjacent and is_wide and codes.flags.c_contiguous and self.is_readable()

    def band(self) -> int:
        """How many objects to read together, as they lie closer than an object's own values do."""
        steps = [
            abs(step) * (size > 1)
            for step, size in zip(self.values.strides, self.values.shape, strict=True)
        ]
        nearest = min(filter(None, steps[: self.axes[0]]), default=math.inf)
        is_interleaved = nearest < max(steps[self.axes[0] :], default=0)
        return math.ceil(_BAND_BYTES / nearest) if is_interleaved else 1

    def arrays(self) -> tuple[Array, Array | None]:
        """The values (objects, samples, features), with NaN where masked, and the weights."""
        values, weights = self.values, self.weights
        if values.dtype not in FLOATS or not values.flags.aligned:
            is_narrow = values.itemsize <= (4 if values.dtype.kind == "f" else 2)
            values = _converted(values, _gate.FLOAT32 if is_narrow else _gate.FLOAT64)
        if self.mask is not None and self.mask.any():
            values = np.where(self.mask, np.nan, values)
        if weights is not None:
            weights = _converted(weights, _gate.FLOAT64).reshape(self.shape[:2])
        return values if values.shape == self.shape else values.reshape(self.shape), weights

    def pieces(self, size: int = PIECE) -> Iterator[tuple[slice, Source]]:
        """Consecutive samples of every object, about `size` values at a time."""
        objects, _, width = self.shape
        for box in boxes(self.sample_shape, size // max(objects * width, 1)):
            yield box.flat, self[(slice(None),) * self.axes[0] + box.slices]

    def add_groups(
        self,
        summariser: Summariser,
        codes: Array,
        first: int,
        records: Array,
        part: int,
        parts: int,
    ) -> bool:
        """Add a table's rows to records `codes - first`; return whether those all exist."""
        if len(codes) <= summariser.tile_rows or self.is_direct(codes):
            values, weights = self.arrays()
            codes = as_codes(codes)
            return summariser.add_groups(values, weights, codes, first, records, part, parts)
        return all(
            summariser.add_groups(
                *self[(rows,)].arrays(),
                as_codes(codes[rows]),
                first,
                records,
                part,
                parts,
                in_tiles=True,
            )
            for rows in _pool.spans(len(codes), piece_rows(summariser))
        )

    def only(self, position: int) -> Source:
        """One of the objects."""
        return self[tuple(slice(i, i + 1) for i in np.unravel_index(position, self.object_shape))]

    def check(self, omit_nan: bool, name: str = "samples") -> None:
        """Refuse a table's first bad row or weight."""
        if fault := self.first_fault(omit_nan, name):
            raise row_error(f"{fault.complaint} in", fault.row, f"; {fault.cure}")

    def first_fault(self, omit_nan: bool, name: str) -> Fault | None:
        """One object's first bad sample or weight."""
        for rows, piece in self.pieces():
            values, weights = piece.arrays()
            has_nan = np.isnan(values[0]).any(axis=1)
            is_bad = ~np.isfinite(values[0]).all(axis=1)
            if weights is not None:
                is_bad |= ~(np.isfinite(weights[0]) & (weights[0] >= 0))
            if omit_nan:
                is_bad &= ~has_nan
            if is_bad.any():
                row = _gate.first_row(is_bad)
                return Fault(rows.start + row, *piece._complaint(row, name))
        return None

    def _complaint(self, row: int, name: str) -> tuple[str, str]:
        values, weights = self.arrays()
        omit = 'fill the value, or drop such samples with nan_policy="omit"'
        if self.mask is not None and self.mask.reshape(self.shape)[0, row].any():
            return f"{name} has masked cells", omit
        if np.isnan(values[0, row]).any():
            return f"{name} holds NaN", omit
        if weights is None or np.isinf(values[0, row]).any():
            return f"{name} holds an infinity", "drop the sample or fill the value"
        return f"weights holds {weights[0, row]}", "a weight is finite and at least 0"


def _flattens(array: Array, edges: tuple[int, ...]) -> bool:
    """Whether the array is aligned, and the axes between each two edges merge without a copy."""
    flags = array.flags
    if not flags.aligned or flags.c_contiguous:
        return flags.aligned
    for start, stop in itertools.pairwise(edges):
        axes = [axis for axis in range(start, stop) if array.shape[axis] > 1]
        for outer, inner in itertools.pairwise(axes):
            if array.strides[outer] != array.strides[inner] * array.shape[inner]:
                return False
    return True


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype and array.flags.aligned:
        return array
    with np.errstate(over="ignore", under="ignore"):
        return array.astype(dtype)
