"""What `Uncertain.from_samples` does: choose the layout, and summarise it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dissim import _gate
from dissim._samples import layouts, objects, records, table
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
) -> tuple[Array, Array, Array | None, Array | None, Array]:
    """The means, traces, scale, labels and counts."""
    omit_nan, dtype = records.omits_nan(nan_policy), records.check_dtype(dtype)
    has_axes = axes[0] is not None or axes[1] is not None
    if isinstance(samples, Iterator):
        samples = list(samples)
    if groups is not None:
        if has_axes:
            raise TypeError("give groups= for a table or the axes for an array, not both")
        if labels is not None:
            raise TypeError("the groups become the labels; rename them with .with_labels(labels)")
        source = layouts.from_rows(samples, weights, "samples")
        summariser = records.new_summariser(source.shape[2], scale, omit_nan)
        labels, totals = table.summarise_table(source, groups, summariser, workers, progress)
        output = table.finish_groups(labels, totals, summariser, dtype, source)
    elif layouts.is_list(samples, *axes):
        items, weights, width = layouts.from_list(samples, weights, has_axes)
        if labels is None and isinstance(samples, Mapping):
            labels = samples.keys()
        labels = _gate.as_labels(labels, len(items))
        summariser = records.new_summariser(width, scale, omit_nan)
        output = records.new_output(len(items), width, dtype)
        objects.summarise_list(items, weights, summariser, output, workers, progress)
    else:
        source = layouts.from_array(samples, weights, *axes)
        count, _, width = source.shape
        labels = _gate.as_labels(labels, count)
        summariser = records.new_summariser(width, scale, omit_nan)
        output = records.new_output(count, width, dtype)
        objects.summarise_array(source, summariser, output, workers, progress)
    return output.mean, output.trace, summariser.scale, labels, output.count
