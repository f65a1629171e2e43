"""Moments of groups whose rows arrive in batches."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dissim import _features, _gate, _labelled
from dissim._collection import FORMAT, check_format
from dissim._kernels.keys import number_objects
from dissim._kernels.moments import Summariser
from dissim._samples import frames, layouts, table
from dissim._samples import groups as _groups
from dissim._samples import records as _records
from dissim._types import Array
from dissim._uncertain import Uncertain, check_same_scale


class Accumulator:
    """Running means and traces of groups, for rows that never sit in memory together.

    With weights w, and sums over all the rows of a group so far,

        μ = Σ w·x / Σ w,    t = Σ w·‖x − μ‖² / Σ w,

    as in `Uncertain.from_samples` and to the same accuracy, however the rows are batched.
    Memory is proportional to the groups, and an update's time to its batch. Threads may share
    an accumulator; processes can each fill one, then pickle and `merge` them. Batches with named
    features are aligned to the first.

    Parameters
    ----------
    scale : array_like (d,) or mapping from feature names, optional
        Divides each feature, for features in different units.
    nan_policy : {"raise", "omit"}
        Whether a row with a NaN or a masked cell is an error, or is dropped.

    Examples
    --------
    >>> import dissim
    >>> running = dissim.Accumulator()
    >>> running.update([[0, 0], [5, 5]], ["a", "b"]).update([[2, 0]], ["a"])
    <Accumulator: 2 groups, 2 features, 3 samples>
    >>> running.result().trace
    array([1., 0.])
    """

    __module__ = "dissim"
    __slots__ = ("_features", "_label_dtype", "_lock", "_omit_nan", "_records", "_scale", "_slots")

    def __init__(
        self,
        *,
        scale: ArrayLike | Mapping[Any, float] | None = None,
        nan_policy: Literal["raise", "omit"] = "raise",
    ) -> None:
        # Features are held in the order of the scale's names, or else of the first named batch.
        self._features: Array | None = None
        if (named := _features.by_name(scale)) is not None:
            self._features, scale = _labelled.as_names(named), list(named.values())
        if scale is not None:
            scale = _gate.as_numbers(scale, "scale")
            scale = _gate.positive_per_feature(scale, "scale", scale.size)
            scale.flags.writeable = False
        self._scale: Array | None = scale
        self._omit_nan = _records.omits_nan(nan_policy)
        self._lock = threading.Lock()
        # Each group's row of the records, which have room for more. The keys are Python's own
        # values for labels of `_label_dtype`, in the order of the rows.
        self._slots: dict[Any, int] = {}
        self._label_dtype = np.dtype(np.int64)
        self._records = _records.new_records(
            self._summariser(0 if scale is None else len(scale)), 0
        )

    def update(
        self,
        rows: Any,
        groups: Any,
        weights: Any = None,
        *,
        workers: int | None = None,
        progress: bool = False,
    ) -> Self:
        """Add a batch, wholly or, after an error or Ctrl-C, not at all.

        Parameters
        ----------
        rows : array_like, data frame or sparse matrix, (rows, d) or (rows,)
            One sample per row. Beside a data frame, `groups` and `weights` may name columns.
        groups : sequence, (rows,)
            Each row's group: a number, text, a date or a tuple. New ones may appear at any time.
        weights : array_like, scalar or (rows,), optional
            At least 0. Rows given without weights weigh 1.
        workers : int, optional
            Threads to use. The result does not depend on it.
        progress : bool
            Show a progress bar.

        Returns
        -------
        Accumulator
            This one.
        """
        batch = frames.grouped(rows, groups, weights, "rows", self._features)
        source, groups = layouts.from_table(batch, "rows"), batch.groups
        _, count, width = source.shape
        if not count:
            _groups.as_keys(groups.codes if isinstance(groups, frames.Coded) else groups, 0)
            return self
        self._check_width(width, "rows")
        summariser = self._summariser(width)
        labels, records = table.summarise_table(source, groups, summariser, workers, progress)
        if not np.isfinite(records).all():
            source.check(self._omit_nan, "row {}", "rows")
        self._absorb(labels, records, batch.features, "rows")
        return self

    def merge(self, other: Accumulator) -> Self:
        """Add everything that `other` has seen to this accumulator, and return this one.

        Examples
        --------
        >>> import dissim
        >>> east = dissim.Accumulator().update([1, 3], ["a", "a"])
        >>> west = dissim.Accumulator().update([5], ["a"])
        >>> east.merge(west).result().mean
        array([[3.]])
        """
        if not isinstance(other, Accumulator):
            raise TypeError(
                f"other must be an Accumulator, not {type(other).__name__}; add rows with update"
            )
        labels, records = other._snapshot()
        if len(labels):
            self._check_width(_records.width_of(records), "other")
            names, scale = ("this accumulator", "other"), other._scale
            order = _features.order_for(self._features, other._features, names)
            check_same_scale(
                self._scale, scale if scale is None or order is None else scale[order], names
            )
            self._absorb(labels, records, other._features, "other")
        return self

    def result(self, *, dtype: DTypeLike = np.float64) -> Uncertain:
        """The groups so far, labelled and in sorted order. More rows may be added afterwards."""
        labels, records = self._snapshot()
        order, summariser = _groups.sort_order(labels), self._summariser(_records.width_of(records))
        labels = labels[order]
        out = table.finish_groups(labels, records[order], summariser, _records.check_dtype(dtype))
        return Uncertain._from_moments(
            out.mean, out.trace, self._scale, labels, out.count, self._features
        )

    def __len__(self) -> int:
        """The number of groups."""
        return len(self._slots)

    def __repr__(self) -> str:
        sizes = {
            "group": len(self),
            "feature": _records.width_of(self._records),
            "sample": int(self._records[:, _records.COUNT].sum()),
        }
        parts = [f"{size} {noun}{'s' * (size != 1)}" for noun, size in sizes.items()]
        return f"<Accumulator: {', '.join(parts + ['scaled'] * (self._scale is not None))}>"

    def __getstate__(self) -> dict[str, Any]:
        labels, records = self._snapshot()
        policy = "omit" if self._omit_nan else "raise"
        settings = {"scale": self._scale, "nan_policy": policy}
        arrays = {"labels": labels, "records": records, "features": self._features}
        return {"format": FORMAT, **arrays, "settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, "Accumulator")
        Accumulator.__init__(self, **state["settings"])
        labels, records = state["labels"], np.array(state["records"], np.float64, order="C")
        self._features = state["features"]
        if len(labels):
            self._absorb(labels, records, self._features, "the stored accumulator")

    def _summariser(self, width: int) -> Summariser:
        return Summariser(width, self._scale, self._omit_nan)

    def _check_width(self, width: int, name: str) -> None:
        own = _records.width_of(self._records)
        if width != own and (self._slots or self._scale is not None):
            raise ValueError(
                f"{name} has {width} features and this accumulator has {own}; "
                "give every batch the same columns, with one sample per row"
            )

    def _labels(self) -> Array:
        return np.fromiter(self._slots, self._label_dtype, len(self._slots))

    def _snapshot(self) -> tuple[Array, Array]:
        with self._lock:
            return self._labels(), self._records[: len(self._slots)].copy()

    def _absorb(self, labels: Array, records: Array, features: Array | None, name: str) -> None:
        """Merge the records of distinct groups. Nothing changes until nothing can go wrong."""
        width = _records.width_of(records)
        with self._lock:
            self._check_width(width, name)
            order = _features.order_for(self._features, features, ("this accumulator", name))
            records = records if order is None else _records.reordered(records, order)
            features = features if self._features is None else self._features
            slots, dtype, totals = self._slots, labels.dtype, records[:0]
            if slots:
                one = np.fromiter(slots, self._label_dtype, 1)
                dtype, totals = _groups.common_dtype(one, labels), self._records
                if dtype != one.dtype and dtype.kind not in "SU":
                    slots = {key: i for i, key in enumerate(_groups.keys_of(self._labels(), dtype))}
            keys = _groups.keys_of(labels, dtype)
            rows = np.empty(len(keys), np.int64)
            added = number_objects(keys, slots, rows)
            totals = table.with_room(totals, len(slots) + len(added))
            merged = totals.take(rows, axis=0)
            self._summariser(width).merge(merged, records)
            if not np.isfinite(merged).all():
                row = _gate.first_row(~np.isfinite(merged))
                _records.refuse_overflow(table.group_name(labels[row]), _gate.FLOAT64)

            def commit() -> None:
                totals[rows] = merged
                slots.update(added)
                self._features = features
                self._records, self._slots, self._label_dtype = totals, slots, dtype

            try:
                commit()
            except BaseException:
                commit()  # interrupted part way: doing it again completes it
                raise
