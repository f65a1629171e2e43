"""What `Uncertain.from_samples` does: choose the layout, and summarise it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dissim import _features, _gate, _labelled
from dissim._kernels.moments import Summariser
from dissim._samples import frames, layouts, objects, records, table
from dissim._types import Array


def summarise(
    samples: Any,
    groups: Any,
    weights: Any,
    axes: tuple[layouts.Axes, layouts.Axes],
    nan_policy: str,
    dtype: Any,
    scale: Any,
    labels: Any,
    workers: int | None,
    progress: bool,
) -> tuple[Array, Array, Array | None, Array | None, Array, Array | None]:
    """The means, traces, scale, labels, counts and features."""
    omit_nan, dtype = records.omits_nan(nan_policy), records.check_dtype(dtype)
    has_axes = axes[0] is not None or axes[1] is not None
    if isinstance(samples, Iterator):
        samples = list(samples)
    features = None

    def summariser_for(width: int) -> Summariser:
        divisor = _features.per_feature(scale, features, "scale")
        return records.new_summariser(width, divisor, omit_nan)

    if groups is not None:
        if has_axes:
            raise TypeError("give groups= for a table or the axes for an array, not both")
        if labels is not None:
            raise TypeError("the groups become the labels; rename them with .with_labels(labels)")
        grouped = frames.grouped(samples, groups, weights, "samples", None)
        source, features = layouts.from_table(grouped, "samples"), grouped.features
        summariser = summariser_for(source.shape[2])
        labels, totals = table.summarise_table(
            source, grouped.groups, summariser, workers, progress
        )
        output = table.finish_groups(labels, totals, summariser, dtype, source, workers)
    elif layouts.is_list(samples, *axes):
        samples, weights, features = frames.aligned_items(samples, weights)
        items, weights, width = layouts.from_list(samples, weights, has_axes)
        if labels is None and isinstance(samples, Mapping):
            labels = samples.keys()
        labels = _gate.as_labels(labels, len(items))
        summariser = summariser_for(width)
        output = records.new_output(len(items), width, dtype)
        objects.summarise_list(items, weights, summariser, output, workers, progress)
    else:
        if _gate.is_sparse(samples) or (_labelled.is_frame(samples) and not has_axes):
            raise ValueError("each row of this table is a sample, so pass groups= to say of what")
        if _labelled.is_xarray(samples):
            array, weights, axes = frames.by_dimension(samples, weights, axes)
            own, rows = layouts.choose_axes(array.shape, *axes)
            rest = [dim for axis, dim in enumerate(array.dims) if axis not in own + rows]
            samples, features = array.values, _labelled.feature_names(array, rest)
            if labels is None:
                labels = _labelled.coordinates(array, [array.dims[axis] for axis in own])
        elif _labelled.is_frame(samples):
            samples, *names = _labelled.unwrap(samples, "samples")
            own, _ = layouts.choose_axes(samples.shape, *axes)
            labels = names[own[0]] if labels is None and len(own) == 1 else labels
        source = layouts.from_array(samples, weights, *axes)
        count, _, width = source.shape
        labels = _gate.as_labels(labels, count)
        summariser = summariser_for(width)
        output = records.new_output(count, width, dtype)
        objects.summarise_array(source, summariser, output, workers, progress)
    return output.mean, output.trace, summariser.scale, labels, output.count, features
