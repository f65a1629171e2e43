"""The bounds that take a few operations on known sines and cosines."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dissim import _gate
from dissim import _parameters as check
from dissim._kernels.bounds import take_roots
from dissim._types import Array

# How far beyond 1 a value may have been rounded, in float32.
_SLACK = 1e-5


def sine_upper_bound(sine_v: ArrayLike, sine_w: ArrayLike) -> Array:
    """The triangle inequality: d(V,W) ≤ d(V,U) + d(W,U) (Property 2.2).

    Parameters
    ----------
    sine_v, sine_w : array_like
        The sines of V and of W with the pivot. The bound may exceed 1.

    Returns
    -------
    ndarray
        The bound, in the arguments' broadcast shape.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.sine_upper_bound([0.25, 0.5], 0.25)
    array([0.5 , 0.75])
    """
    return _fraction(sine_v, "sine_v") + _fraction(sine_w, "sine_w")


def sine_lower_bound(sine_v: ArrayLike, sine_w: ArrayLike) -> Array:
    """The reverse triangle inequality: d(V,W) ≥ |d(V,U) − d(W,U)| (Property 2.4).

    Parameters
    ----------
    sine_v, sine_w : array_like
        The sines of V and of W with the pivot.

    Returns
    -------
    ndarray
        The bound, in the arguments' broadcast shape.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.sine_lower_bound([0.25, 1], 0.25)
    array([0.  , 0.75])
    """
    return abs(_fraction(sine_v, "sine_v") - _fraction(sine_w, "sine_w"))


def sine_threshold(min_cos: ArrayLike) -> Array:
    """The radius √(1 − δ²) that matches a threshold δ on the cosine (Property 2.3).

    cos > δ exactly when the sine is below this radius and cos > 0.

    Parameters
    ----------
    min_cos : array_like
        δ, between 0 and 1. The property fails for a negative one.

    Returns
    -------
    ndarray
        The radius.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.sine_threshold([0.6, 1])
    array([0.8, 0. ])
    """
    return _root(_squared_sine(_fraction(min_cos, "min_cos")))


def rules_out(sine_v: ArrayLike, sine_w: ArrayLike, min_cos: ArrayLike) -> Array:
    """Whether |d(V,U) − d(W,U)| ≥ √(1 − δ²), which proves |cos(V,W)| ≤ δ (Property 2.5).

    Parameters
    ----------
    sine_v, sine_w : array_like
        The sines of V and of W with the pivot.
    min_cos : array_like
        δ, between 0 and 1.

    Returns
    -------
    ndarray
        True where the pair need not be compared.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.rules_out([0.2, 0.9], 0.1, min_cos=0.9)
    array([False,  True])
    """
    return sine_lower_bound(sine_v, sine_w) >= sine_threshold(min_cos)


def cos_upper_bound(
    cos_v: ArrayLike,
    cos_w: ArrayLike,
    sine_v: ArrayLike | None = None,
    sine_w: ArrayLike | None = None,
) -> Array:
    """cos(V,W) ≤ cos(V,U) cos(W,U) + d(V,U) d(W,U) (Property 2.6).

    No bound from one pivot is tighter. Given absolute cosines it bounds |cos(V,W)|, and so rules
    out every pair that `rules_out` does. Given complex ones it bounds the real part.

    Parameters
    ----------
    cos_v, cos_w : array_like
        The cosines of V and of W with the pivot.
    sine_v, sine_w : array_like, optional
        Their sines. Pass them if known: a cosine near 1 has lost the digits of a small sine.

    Returns
    -------
    ndarray
        The bound, in the arguments' broadcast shape.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.cos_upper_bound([0.6, -0.6], 0.6)
    array([1.  , 0.28])
    """
    a, b, sines = _cosines_and_sine_product(cos_v, cos_w, sine_v, sine_w)
    return _real_product(a, b) + sines


def cos_lower_bound(
    cos_v: ArrayLike,
    cos_w: ArrayLike,
    sine_v: ArrayLike | None = None,
    sine_w: ArrayLike | None = None,
) -> Array:
    """cos(V,W) ≥ cos(V,U) cos(W,U) − d(V,U) d(W,U): Property 2.6 for −V.

    Parameters
    ----------
    cos_v, cos_w, sine_v, sine_w : array_like
        As for `cos_upper_bound`.

    Returns
    -------
    ndarray
        The bound, in the arguments' broadcast shape.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.cos_lower_bound([0.6, -0.6], 0.6)
    array([-0.28, -1.  ])
    """
    a, b, sines = _cosines_and_sine_product(cos_v, cos_w, sine_v, sine_w)
    return _real_product(a, b) - sines


def cos_upper_bound_by_chord(
    cos_v: ArrayLike,
    cos_w: ArrayLike,
    sine_v: ArrayLike | None = None,
    sine_w: ArrayLike | None = None,
) -> Array:
    """cos(V,W) ≤ 1 − (cos(V,U) − cos(W,U))²/2 − (d(V,U) − d(W,U))²/2 (Property 2.7).

    It comes from the shortest possible chord ‖V − W‖, and equals `cos_upper_bound`.

    Parameters
    ----------
    cos_v, cos_w, sine_v, sine_w : array_like
        As for `cos_upper_bound`.

    Returns
    -------
    ndarray
        The bound, in the arguments' broadcast shape.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.cos_upper_bound_by_chord([0.6, -0.6], 0.6)
    array([1.  , 0.28])
    """
    (a, r), (b, s) = _cosine(cos_v, "cos_v"), _cosine(cos_w, "cos_w")
    across = _sine(r, sine_v, "sine_v") - _sine(s, sine_w, "sine_w")
    across *= across
    bound: Array = _real_product(gap := a - b, gap) + across
    bound *= -0.5
    bound += 1
    return bound


def triangle_factor(cos: ArrayLike, *, between: bool = True) -> Array:
    """The most that (d(W,Y) + d(Y,X)) / d(W,X) can be for Y in their span (equation 29).

    It is √(2 / (1 + |cos|)), reached when Y bisects the angle. The paper calls this optimal; it is
    the worst case, and the best is 1.

    Parameters
    ----------
    cos : array_like
        The cosine of W and X.
    between : bool
        Whether Y lies in the acute angle between the lines of W and X (condition 19). If it may
        be anywhere in their span, the factor is √(2 / (1 − |cos|)).

    Returns
    -------
    ndarray
        The factor, at least 1.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.triangle_factor([0.5, 1]).round(4)
    array([1.1547, 1.    ])
    """
    _, size = _cosine(cos, "cos")
    if between:
        size += 1
        return _root_of_ratio(2, size)
    with np.errstate(divide="ignore"):
        return _root_of_ratio(2, 1 - size)


def loose_triangle_factor(cos: ArrayLike) -> Array:
    """A looser `triangle_factor`: √(1 + 2 (1 − |cos|) / (√2 + 2 |cos|)) (Property 4.2).

    Parameters
    ----------
    cos : array_like
        The cosine of W and X.

    Returns
    -------
    ndarray
        The factor, at least 1.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.loose_triangle_factor([0.5, 1]).round(4)
    array([1.1892, 1.    ])
    """
    _, size = _cosine(cos, "cos")
    size += math.sqrt(0.5)
    return _root_of_ratio(1 + math.sqrt(0.5), size)


def _fraction(values: ArrayLike, name: str) -> Array:
    array = check.reals(values, name)
    if check.are_fractions(array):
        return array[()]  # a number's arithmetic is quicker than that of an array of no axes
    array = check.finite(values, name)
    check.require((array >= 0) & (array <= 1 + _SLACK), name, "is not between 0 and 1")
    return np.minimum(array, 1)


def _cosine(values: ArrayLike, name: str) -> tuple[Array, Array]:
    """A real or complex cosine in double precision, and a new array of its magnitude."""
    array = _gate.as_numbers(values, name, allow_complex=True)
    array = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
    size: Array = abs(array)
    if not check.are_fractions(size):
        check.require(size <= 1 + _SLACK, name, "is not a cosine; divide by both lengths")
        size = np.minimum(size, 1)
    return array, size


def _root(own: Array) -> Array:
    """The square root of a new array, in place, since fresh memory costs as much as arithmetic."""
    if not own.ndim:
        return np.sqrt(own)
    take_roots(own.ravel("K"))
    return own


def _root_of_ratio(top: float, own: Array) -> Array:
    return _root(np.divide(top, own, own) if own.ndim else top / own)


def _squared_sine(cos: Array) -> Array:
    square = 1 - cos
    square *= 1 + cos
    return square


def _sine(cos: Array, given: ArrayLike | None, name: str) -> Array:
    return _root(_squared_sine(cos)) if given is None else _fraction(given, name)


def _real_product(a: Array, b: Array) -> Array:
    product: Array = (a.conj() * b).real if a.dtype.kind == "c" else a * b.real
    return product


def _cosines_and_sine_product(
    cos_v: ArrayLike, cos_w: ArrayLike, sine_v: ArrayLike | None, sine_w: ArrayLike | None
) -> tuple[Array, Array, Array]:
    (a, r), (b, s) = _cosine(cos_v, "cos_v"), _cosine(cos_w, "cos_w")
    if sine_v is None and sine_w is None:  # one root serves both
        return a, b, _root(_squared_sine(r) * _squared_sine(s))
    return a, b, _sine(r, sine_v, "sine_v") * _sine(s, sine_w, "sine_w")
