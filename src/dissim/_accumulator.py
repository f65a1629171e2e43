"""Moments of groups whose rows arrive in batches."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dissim import _features, _gate, _labelled, _parameters, _stored
from dissim._kernels.moments import Summariser
from dissim._samples import frames, layouts, table
from dissim._samples import groups as _groups
from dissim._samples import records as _records
from dissim._samples.slots import Slots
from dissim._samples.source import Source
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
    __slots__ = ("_count", "_features", "_lock", "_omit_nan", "_records", "_scale", "_slots")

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
            scale = _parameters.positive_per_feature(scale, "scale", scale.size)
            scale.flags.writeable = False
        self._scale: Array | None = scale
        self._omit_nan = _records.omits_nan(nan_policy)
        self._lock = threading.Lock()
        self._slots: Slots | None = None
        self._count = 0  # of groups; a batch that failed may have left more slots than that
        # A row for each slot, and room for more.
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
        self._add(rows, groups, weights, "rows", workers, progress)
        return self

    def _add(
        self, rows: Any, groups: Any, weights: Any, name: str, workers: int | None, progress: bool
    ) -> None:
        source, groups, features = layouts.from_table(rows, groups, weights, name, self._features)
        _, count, width = source.shape
        if not count:
            _groups.as_keys(groups.codes if isinstance(groups, frames.Coded) else groups, 0)
            return
        self._check_width(width, name)
        summariser = self._summariser(width)
        labels, records = table.summarise_table(source, groups, summariser, workers, progress)
        if labels.dtype.kind == "O":
            _groups.sort_order(labels)  # refuses now what `result` would refuse for ever
        self._absorb(labels, records, features, name, source)

    def merge(self, other: Accumulator) -> Self:
        """Add everything that `other` has seen to this accumulator, and return this one.

        Parameters
        ----------
        other : Accumulator
            With the same scale and features. It is left as it is.

        Returns
        -------
        Accumulator
            This one.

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
        """The groups so far. More rows may be added afterwards.

        Parameters
        ----------
        dtype : {float64, float32}
            Of the result.

        Returns
        -------
        Uncertain
            One object per group, labelled and in sorted order.
        """
        with self._lock:
            records, dtype = self._records[: self._count], _records.check_dtype(dtype)
            summariser = self._summariser(_records.width_of(records))
            labels, out = table.finish_groups(self._labels(), records, summariser, dtype)
        return Uncertain._from_moments(
            out.mean, out.trace, self._scale, labels, out.count, self._features
        )

    def __len__(self) -> int:
        """The number of groups."""
        return self._count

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
        return {"format": _stored.FORMAT, **arrays, "settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _stored.loading(state, "Accumulator"):
            state = _stored.plain(state)
            settings, labels, features = state["settings"], state["labels"], state["features"]
            Accumulator.__init__(self, scale=settings["scale"], nan_policy=settings["nan_policy"])
            records = np.array(state["records"], np.float64, order="C")
            _stored.require(_records.are_sound(records), "records")
            _stored.require(_stored.has_layout(labels, records.shape[:1]), "labels")
            if len(labels):
                self._absorb(labels, records, None, "the stored accumulator")
            _stored.require(len(self._labels()) == len(labels), "labels")
            width = _records.width_of(self._records)
            _stored.require(_stored.are_names(features, width), "features")
            self._features = features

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
        return self._slots.labels()[: self._count] if self._slots else np.empty(0, np.int64)

    def _snapshot(self) -> tuple[Array, Array]:
        with self._lock:
            return self._labels(), self._records[: len(self)].copy()

    def _absorb(
        self,
        labels: Array,
        records: Array,
        features: Array | None,
        name: str,
        source: Source | None = None,
    ) -> None:
        """Take over the records of distinct groups. Nothing shows until nothing can go wrong."""
        width = _records.width_of(records)
        rows: Array | slice
        with self._lock:
            self._check_width(width, name)
            order = _features.order_for(self._features, features, ("this accumulator", name))
            records = records if order is None else _records.reordered(records, order)
            features = features if self._features is None else self._features
            if not self._slots:
                slots, totals, rows = Slots(labels), records, slice(None)
            else:
                slots = self._slots if len(self._slots) == len(self) else Slots(self._labels())
                slots = slots.able_to_hold(labels)
                rows = slots.add(labels)
                totals = _records.with_room(self._records, len(slots))
                others = (totals[rows], None) if isinstance(rows, slice) else (totals, rows)
                self._summariser(width).merge(records, *others)
            if np.count_nonzero(np.isfinite(records)) < records.size:
                if source is not None:
                    source.check(self._omit_nan, name=name)
                row = _gate.first_row(~np.isfinite(records))
                _records.refuse_overflow(table.group_name(labels[row]), _gate.FLOAT64)
            count, places, merged = len(slots), totals, records
            if not isinstance(rows, slice):
                places, merged = _records.as_wholes(places), _records.as_wholes(merged)
            # One statement, which no signal interrupts, and of which only the first part can fail.
            places[rows], self._records, self._slots, self._features, self._count = (
                merged, totals, slots, features, count
            )  # fmt: skip
