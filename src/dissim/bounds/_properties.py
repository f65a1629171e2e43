"""The bounds that take a few operations on known sines and cosines."""

import numpy as np
from numpy.typing import ArrayLike

from dissim import _gate
from dissim import _parameters as check
from dissim._types import Array

# How far beyond 1 a value may have been rounded, in float32.
_SLACK = 1e-5


def sine_upper_bound(sine_v: ArrayLike, sine_w: ArrayLike) -> Array:
    """The triangle inequality: d(V,W) ≤ d(V,U) + d(W,U) (Property 2.2).

    Parameters
    ----------
    sine_v, sine_w : array_like
        The sines of V and of W with the pivot. The bound may exceed 1.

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

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.sine_threshold([0.6, 1])
    array([0.8, 0. ])
    """
    return _complement(_fraction(min_cos, "min_cos"))


def rules_out(sine_v: ArrayLike, sine_w: ArrayLike, min_cos: ArrayLike) -> Array:
    """Whether |d(V,U) − d(W,U)| ≥ √(1 − δ²), which proves |cos(V,W)| ≤ δ (Property 2.5).

    Parameters
    ----------
    sine_v, sine_w : array_like
        The sines of V and of W with the pivot.
    min_cos : array_like
        δ, between 0 and 1.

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

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.cos_upper_bound([0.6, -0.6], 0.6)
    array([1.  , 0.28])
    """
    a, b, r, s = _components(cos_v, cos_w, sine_v, sine_w)
    bound: Array = (a.conj() * b).real + r * s
    return bound


def cos_lower_bound(
    cos_v: ArrayLike,
    cos_w: ArrayLike,
    sine_v: ArrayLike | None = None,
    sine_w: ArrayLike | None = None,
) -> Array:
    """cos(V,W) ≥ cos(V,U) cos(W,U) − d(V,U) d(W,U): Property 2.6 for −V.

    The parameters are those of `cos_upper_bound`.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.cos_lower_bound([0.6, -0.6], 0.6)
    array([-0.28, -1.  ])
    """
    return -cos_upper_bound(-_cosine(cos_v, "cos_v"), cos_w, sine_v, sine_w)


def cos_upper_bound_by_chord(
    cos_v: ArrayLike,
    cos_w: ArrayLike,
    sine_v: ArrayLike | None = None,
    sine_w: ArrayLike | None = None,
) -> Array:
    """cos(V,W) ≤ 1 − (cos(V,U) − cos(W,U))²/2 − (d(V,U) − d(W,U))²/2 (Property 2.7).

    It comes from the shortest possible chord ‖V − W‖, and equals `cos_upper_bound`, whose
    parameters it has.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.cos_upper_bound_by_chord([0.6, -0.6], 0.6)
    array([1.  , 0.28])
    """
    a, b, r, s = _components(cos_v, cos_w, sine_v, sine_w)
    bound: Array = 1 - abs(a - b) ** 2 / 2 - (r - s) ** 2 / 2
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

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.triangle_factor([0.5, 1]).round(4)
    array([1.1547, 1.    ])
    """
    size = _magnitude(cos, "cos")
    with np.errstate(divide="ignore"):
        factor: Array = np.sqrt(2 / (1 + size if between else 1 - size))
    return factor


def loose_triangle_factor(cos: ArrayLike) -> Array:
    """A looser `triangle_factor`: √(1 + 2 (1 − |cos|) / (√2 + 2 |cos|)) (Property 4.2).

    Parameters
    ----------
    cos : array_like
        The cosine of W and X.

    Examples
    --------
    >>> from dissim import bounds
    >>> bounds.loose_triangle_factor([0.5, 1]).round(4)
    array([1.1892, 1.    ])
    """
    size = _magnitude(cos, "cos")
    factor: Array = np.sqrt(1 + 2 * (1 - size) / (np.sqrt(2) + 2 * size))
    return factor


def _fraction(values: ArrayLike, name: str) -> Array:
    array = check.finite(values, name)
    check.require((array >= 0) & (array <= 1 + _SLACK), name, "is not between 0 and 1")
    return np.minimum(array, 1)


def _cosine(values: ArrayLike, name: str) -> Array:
    array = _gate.as_numbers(values, name, allow_complex=True)
    array = array.astype(np.result_type(array, np.float64))
    check.require(abs(array) <= 1 + _SLACK, name, "is not a cosine; divide by both lengths")
    return array


def _magnitude(cos: ArrayLike, name: str) -> Array:
    return _fraction(abs(_cosine(cos, name)), name)


def _complement(fraction: Array) -> Array:
    complement: Array = np.sqrt((1 - fraction) * (1 + fraction))
    return complement


def _components(
    cos_v: ArrayLike, cos_w: ArrayLike, sine_v: ArrayLike | None, sine_w: ArrayLike | None
) -> tuple[Array, Array, Array, Array]:
    a, b = _cosine(cos_v, "cos_v"), _cosine(cos_w, "cos_w")
    r = _complement(_magnitude(a, "cos_v")) if sine_v is None else _fraction(sine_v, "sine_v")
    s = _complement(_magnitude(b, "cos_w")) if sine_w is None else _fraction(sine_w, "sine_w")
    return a, b, r, s
