"""Samples in the user's own memory, handed out in pieces that the kernels can read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dissim import _gate, _pool
from dissim._types import Array

# Values converted at a time: few enough to stay in cache until the kernel has read them.
PIECE = 1 << 17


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


class Source:
    """An array whose axes are those of the objects, then the samples, then the features.

    `mask` has the same shape, and `weights` lacks the features' axes. Either may be None.
    """

    __slots__ = ("axes", "mask", "object_shape", "sample_shape", "shape", "values", "weights")

    def __init__(
        self, values: Array, mask: Array | None, weights: Array | None, axes: tuple[int, int]
    ) -> None:
        """`axes` says how many axes the objects have, and how many the samples."""
        self.values, self.mask, self.weights, self.axes = values, mask, weights, axes
        shape, middle, end = values.shape, axes[0], axes[0] + axes[1]
        self.object_shape, self.sample_shape = shape[:middle], shape[middle:end]
        self.shape = math.prod(shape[:middle]), math.prod(shape[middle:end]), math.prod(shape[end:])

    def __getitem__(self, slices: tuple[slice, ...]) -> Source:
        mask, weights = self.mask, self.weights
        index: Any = (*slices, ...)
        return Source(
            self.values[index],
            None if mask is None else mask[index],
            None if weights is None else weights[index],
            self.axes,
        )

    def rows(self, box: Box) -> Source:
        """These samples of every object."""
        return self[(slice(None),) * self.axes[0] + box.slices]

    def is_readable(self) -> bool:
        """Whether `arrays` copies nothing."""
        values, weights = self.values, self.weights
        edges = (0, self.axes[0], sum(self.axes), values.ndim)
        return (
            self.mask is None
            and values.dtype in (_gate.FLOAT32, _gate.FLOAT64)
            and _flattens(values, edges)
            and (
                weights is None
                or (weights.dtype == _gate.FLOAT64 and _flattens(weights, edges[:3]))
            )
        )

    def is_interleaved(self) -> bool:
        """Whether neighbouring objects are closer in memory than an object's own values."""
        steps = [
            abs(step) * (size > 1)
            for step, size in zip(self.values.strides, self.values.shape, strict=True)
        ]
        nearest = min(filter(None, steps[: self.axes[0]]), default=math.inf)
        return nearest < max(steps[self.axes[0] :], default=0)

    def arrays(self) -> tuple[Array, Array | None]:
        """The values (objects, samples, features), with NaN where masked, and the weights."""
        values, weights = self.values, self.weights
        is_narrow = values.itemsize <= (4 if values.dtype.kind == "f" else 2)
        values = _converted(values, _gate.FLOAT32 if is_narrow else _gate.FLOAT64)
        if self.mask is not None and self.mask.any():
            values = np.where(self.mask, np.nan, values)
        if weights is not None:
            weights = _converted(weights, _gate.FLOAT64).reshape(self.shape[:2])
        return values.reshape(self.shape), weights

    def pieces(self, size: int = PIECE) -> Iterator[tuple[slice, Source]]:
        """Consecutive samples of every object, about `size` values at a time."""
        objects, _, width = self.shape
        for box in boxes(self.sample_shape, size // max(objects * width, 1)):
            yield box.flat, self.rows(box)

    def only(self, position: int) -> Source:
        """One of the objects."""
        return self[tuple(slice(i, i + 1) for i in np.unravel_index(position, self.object_shape))]

    def check(self, omit_nan: bool, place: str, name: str = "samples") -> None:
        """Refuse the first bad sample or weight of one object; `place` is a format for its row."""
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
                raise ValueError(piece._complaint(row, place.format(rows.start + row), name))

    def _complaint(self, row: int, place: str, name: str) -> str:
        values, weights = self.arrays()
        omit = 'fill the value, or drop such samples with nan_policy="omit"'
        if self.mask is not None and self.mask.reshape(self.shape)[0, row].any():
            return f"{name} has masked cells in {place}; {omit}"
        if np.isnan(values[0, row]).any():
            return f"{name} holds NaN in {place}; {omit}"
        if weights is None or np.isinf(values[0, row]).any():
            return f"{name} holds an infinity in {place}; drop the sample or fill the value"
        return f"weights holds {weights[0, row]} in {place}; a weight is finite and at least 0"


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
