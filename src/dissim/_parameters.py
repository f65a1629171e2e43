"""Checks on small arguments: choices, counts, weights and points. Data goes through `_gate`."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dissim import _gate
from dissim._errors import row_error

Floats = NDArray[np.float64]

# As integers, the floats from 0 to 1 come first, before the greater, the NaN and the negative.
_BITS_OF_ONE = 0x3FF << 52


def reals(values: Any, name: str) -> Floats:
    """Return real, unmasked values as float64, in their own memory if they are that."""
    if type(values) is float or (type(values) is list and set(map(type, values)) == {float}):
        return np.array(values)
    return np.asarray(_gate.as_numbers(values, name), np.float64)


def are_fractions(array: Floats) -> bool:
    """Whether all plainly lie in [0, 1], as -0 may not. argmax starts sooner than max does."""
    if not array.ndim:
        return 0 <= array.item() <= 1
    bits = array.view(np.uint64)
    return not bits.size or bits.item(bits.argmax()) <= _BITS_OF_ONE


def finite(values: ArrayLike, name: str) -> Floats:
    """Return a read-only float64 copy of real, finite, unmasked values."""
    source = _gate.as_numbers(values, name)
    array = np.array(source, np.float64, order="C")
    bad = ~np.isfinite(array)
    if bad.any():
        _gate.refuse_nonfinite(np.atleast_1d(source), _gate.first_row(bad), name, array.dtype)
    array.flags.writeable = False
    return array


def require(good: NDArray[np.bool_] | np.bool_, name: str, fault: str) -> None:
    """Name the first row in which `good` is false."""
    if not good.all():
        if not good.ndim:
            raise ValueError(f"{name} {fault}")
        raise row_error(name, _gate.first_row(np.asarray(~good)), f" {fault}")


def point(values: ArrayLike, name: str) -> Floats:
    """Return one point, of shape (d,). A number is a point in one dimension."""
    array = np.atleast_1d(finite(values, name))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be one point, of shape (features,), not {array.shape}")
    return array


def points(values: ArrayLike, name: str) -> Floats:
    """Return at least one point, of shape (n, d). A vector is n points in one dimension."""
    array = finite(values, name)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{name} must have shape (points, features), with one or more of each, "
            f"not {array.shape}"
        )
    return array.reshape(len(array), -1)


def probabilities(weights: ArrayLike | None, count: int, name: str = "weights") -> Floats:
    """Return `count` weights scaled to sum to 1; equal ones by default."""
    array = np.ones(count) if weights is None else finite(weights, name)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), not {array.shape}")
    require(array >= 0, name, "is negative; weights are probabilities up to a factor")
    if not array.any():
        raise ValueError(f"{name} are all zero; at least one must be positive")
    array = array / array.max()
    return finite(array / array.sum(), name)


def positive_per_feature(value: Any, name: str, features: int) -> Floats:
    """A new float64 vector with one positive, finite number for each feature."""
    vector = np.array(_gate.as_numbers(value, name), np.float64)
    if vector.shape != (features,):
        raise ValueError(
            f"{name} must have one value for each of the {features} features, "
            f"not shape {vector.shape}"
        )
    bad = ~(np.isfinite(vector) & (vector > 0))
    if bad.any():
        raise ValueError(
            f"{name} must be positive and finite, but is {vector[bad][0]} for feature "
            f"{_gate.first_row(bad)}; correct it or drop the feature"
        )
    return vector


def check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def integer(value: Any, name: str, minimum: int) -> int:
    """Return an integer of at least `minimum`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return number


def same_features(**counts: int) -> None:
    """Refuse named arguments that live in spaces of different dimensions."""
    (first, expected), *others = counts.items()
    for name, count in others:
        if count != expected:
            raise ValueError(
                f"{first} has {expected} features but {name} has {count}; "
                "give both in the same space"
            )
