"""What `Uncertain.from_samples` does: choose the layout, and summarise it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dissim import _gate, _labelled
from dissim._samples import dimensions, layouts, objects, records, table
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
    has_axes, features = axes[0] is not None or axes[1] is not None, None
    is_array = type(samples) is np.ndarray and samples.ndim > 1
    if not is_array and isinstance(samples, Iterator):
        samples = list(samples)

    if groups is not None:
        if has_axes:
            raise TypeError("give groups= for a table or the axes for an array, not both")
        if labels is not None:
            raise TypeError("the groups become the labels; rename them with .with_labels(labels)")
        source, groups, features = layouts.from_table(samples, groups, weights, "samples", None)
        summariser = records.new_summariser(source.shape[2], scale, omit_nan, features)
        labels, totals = table.summarise_table(source, groups, summariser, workers, progress)
        labels, output = table.finish_groups(labels, totals, summariser, dtype, source, workers)
    elif not is_array and layouts.is_list(samples, *axes):
        if labels is None and isinstance(samples, Mapping):
            labels = samples.keys()
        listed, features = layouts.from_list(samples, weights, has_axes)
        labels = _gate.as_labels(labels, len(listed.items))
        summariser = records.new_summariser(listed.width, scale, omit_nan, features)
        output = records.new_output(len(listed.items), listed.width, dtype)
        objects.summarise_list(listed, summariser, output, workers, progress)
    else:
        if not is_array:
            samples, weights, axes, own_labels, features = _unwrapped(samples, weights, axes)
            labels = own_labels if labels is None else labels
        source = layouts.from_array(samples, weights, *axes)
        count, _, width = source.shape
        labels = _gate.as_labels(labels, count)
        summariser = records.new_summariser(width, scale, omit_nan, features)
        output = records.new_output(count, width, dtype)
        objects.summarise_array(source, summariser, output, workers, progress)
    return output.mean, output.trace, summariser.scale, labels, output.count, features


def _unwrapped(samples: Any, weights: Any, axes: Any) -> tuple[Any, Any, Any, Any, Array | None]:
    """The values, weights and axes without names, and the labels and features that they had."""
    if _gate.is_sparse(samples) or (_labelled.is_frame(samples) and all(a is None for a in axes)):
        raise ValueError("each row of this table is a sample, so pass groups= to say of what")
    labels = features = None
    if _labelled.is_xarray(samples):
        array, weights, axes = dimensions.by_dimension(samples, weights, axes)
        labels, features = dimensions.names_of(array, *layouts.choose_axes(array.shape, *axes))
        samples = array.values
    elif _labelled.is_frame(samples):
        samples, *names = _labelled.unwrap(samples, "samples")
        own, _ = layouts.choose_axes(samples.shape, *axes)
        labels = names[own[0]] if len(own) == 1 else None
    return samples, weights, axes, labels, features
