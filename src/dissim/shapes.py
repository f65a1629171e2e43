"""Uncertain objects with exact moments.

Every `Shape` has ``mean``, ``var`` (per feature) and ``trace``, draws points with ``sample``, and
has a ``pdf`` if it fills its space. `Uncertain.from_objects` turns shapes into a collection, whose
expected squared distances ‖μᵢ−μⱼ‖² + tᵢ + tⱼ are the analytic solutions in Xiao and Hung,
*An Efficient Distance Calculation Method for Uncertain Objects*.

| shape | distribution | trace |
|---|---|---|
| `Discrete` | weighted points | Σ w‖x − μ‖² |
| `Gaussian` | normal | tr Σ |
| `Mixture` | weighted shapes | Σ w(t + ‖μₖ − μ‖²) |
| `Segment` | uniform between two points | ‖q − p‖² / 12 |
| `Box` | uniform in a box along the axes | ‖high − low‖² / 12 |
| `Ball` | uniform in a solid k-ball | k r² / (k + 2) |
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dissim import _parameters as check
from dissim._parameters import Floats

__all__ = ["Ball", "Box", "Discrete", "Gaussian", "Mixture", "Segment", "Shape"]

Seed = int | np.random.Generator | None

_EPS = float(np.finfo(np.float64).eps)
# Correlations may be this far from symmetric or positive, as those computed in float32 are.
_COVARIANCE_SLACK = 1e-5


class Shape(ABC):
    """What every shape is: a distribution of points with a known mean and variance.

    Attributes
    ----------
    mean : ndarray of shape (d,)
    var : ndarray of shape (d,)
        The variance of each feature.
    trace : float
        The sum of ``var``: the expected squared distance from the mean.

    Examples
    --------
    >>> from dissim.shapes import Box
    >>> Box([0, 0], [2, 2]).sample(5, rng=0).shape, Box([0, 0], [2, 2]).pdf([[1, 1], [3, 1]])
    ((5, 2), array([0.25, 0.  ]))
    """

    def __init__(self, mean: ArrayLike, var: ArrayLike) -> None:
        self.mean = check.point(mean, "mean")
        self.var = check.point(var, "variance")
        self.trace = float(self.var.sum())

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Draw independent points.

        Parameters
        ----------
        n : int
            How many.
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        ndarray of shape (n, d)
        """
        return self._sample(check.integer(n, "n", 0), np.random.default_rng(rng))

    def pdf(self, x: ArrayLike) -> Floats:
        """The density. A shape with no volume, such as a disc in space, raises `ValueError`.

        Parameters
        ----------
        x : array_like of shape (..., d)
            Points. In one dimension the last axis may be left out.

        Returns
        -------
        ndarray of shape (...)
        """
        at = check.finite(x, "x")
        if len(self.mean) == 1 and (at.ndim < 2 or at.shape[-1] != 1):
            at = at[..., None]
        check.same_features(**{"the shape": len(self.mean), "x": at.shape[-1] if at.ndim else 1})
        density = self._pdf(at)
        if density is None:
            raise ValueError(
                f"this {type(self).__name__} has no density, as it puts probability on a set of "
                "no volume; use sample() instead"
            )
        return density

    @abstractmethod
    def _sample(self, n: int, rng: np.random.Generator) -> Floats: ...

    def _pdf(self, x: Floats) -> Floats | None:
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.mean)} features, trace {self.trace:.6g}>"


def _weighted_moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    # Offsets from the heaviest point keep the variance accurate far from the origin.
    origin = points[weights.argmax()]
    used = weights > 0
    offsets, weights = points[used] - origin, weights[used]
    shift = weights @ offsets
    return origin + shift, weights @ (offsets - shift) ** 2


class Discrete(Shape):
    """A finite set of possible locations.

    Parameters
    ----------
    points : array_like of shape (n, d)
        A vector is n points in one dimension. ``Discrete([x])`` is the certain point x.
    weights : array_like of shape (n,), optional
        Probabilities, up to a factor. Equal by default.

    Attributes
    ----------
    points, weights : ndarray
        As given, with the weights scaled to sum to 1.

    Examples
    --------
    >>> from dissim.shapes import Discrete
    >>> coin = Discrete([0, 4], weights=[3, 1])
    >>> coin.mean, coin.trace
    (array([1.]), 3.0)
    """

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.points = check.points(points, "points")
        self.weights = check.probabilities(weights, len(self.points))
        self._is_even = bool(self.weights.min() == self.weights.max())
        super().__init__(*_weighted_moments(self.points, self.weights))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.points[rng.choice(len(self.points), n, p=self.weights)]


class Gaussian(Shape):
    """A normal distribution.

    Parameters
    ----------
    mean : array_like of shape (d,)
    cov : float, or array_like of shape (d,) or (d, d)
        One variance for all features, one for each, or a covariance matrix. It may be singular.

    Examples
    --------
    >>> from dissim.shapes import Gaussian
    >>> Gaussian([0, 0], [[2, 1], [1, 3]]).trace
    5.0
    """

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        mean, cov = check.point(mean, "mean"), check.finite(cov, "cov")
        d = len(mean)
        if cov.shape not in ((), (d,), (d, d)):
            raise ValueError(
                f"cov must be a number or have shape ({d},) or ({d}, {d}), not {cov.shape}"
            )
        var = cov.diagonal() if cov.ndim == 2 else np.broadcast_to(cov, d)
        check.require(var >= 0, "cov", "has a negative variance")
        super().__init__(mean, var)
        correlated = cov.ndim == 2 and np.count_nonzero(cov) > np.count_nonzero(var)
        # F with F Fᵀ = cov, or None if the features are independent.
        self._factor = _covariance_factor(cov) if correlated else None
        self._cov = cov

    @property
    def cov(self) -> Floats:
        """The covariance matrix, of shape (d, d)."""
        return self._cov if self._cov.ndim == 2 else np.diag(self.var)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        if self._factor is None:
            return self.mean + rng.standard_normal((n, len(self.mean))) * np.sqrt(self.var)
        return self.mean + rng.standard_normal((n, self._factor.shape[1])) @ self._factor.T

    def _pdf(self, x: Floats) -> Floats | None:
        d = len(self.mean)
        if not self.var.all() or (self._factor is not None and self._factor.shape[1] < d):
            return None
        std = np.sqrt(self.var)
        z, log_volume = (x - self.mean) / std, np.log(std).sum()
        if self._factor is not None:
            mixing = self._factor / std[:, None]
            z = z @ np.linalg.inv(mixing).T
            log_volume += np.linalg.slogdet(mixing).logabsdet
        density: Floats = np.exp(-((z**2).sum(axis=-1) + d * math.log(math.tau)) / 2 - log_volume)
        return density


def _covariance_factor(cov: Floats) -> Floats:
    # Factoring the correlations keeps features in very different units accurate.
    std = np.sqrt(cov.diagonal())
    unit = np.where(std > 0, std, 1.0)
    correlation = cov / unit / unit[:, None]
    check.require(
        abs(correlation - correlation.T) <= _COVARIANCE_SLACK,
        "cov",
        "differs from its column; a covariance matrix is symmetric",
    )
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if values[0] < -_COVARIANCE_SLACK * values[-1] or cov[std == 0].any():
        raise ValueError("cov is not positive semidefinite; some direction has negative variance")
    kept = values > len(cov) * _EPS * values[-1]
    factor: Floats = std[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    return factor


class Mixture(Shape):
    """One of several shapes, chosen at random.

    Parameters
    ----------
    components : iterable of Shape
        Shapes of one dimension, of any kinds. Mixtures of boxes give step densities.
    weights : array_like, optional
        Probabilities, up to a factor. Equal by default.

    Attributes
    ----------
    components : tuple of Shape
    weights : ndarray
        Scaled to sum to 1.

    Examples
    --------
    >>> from dissim.shapes import Gaussian, Mixture
    >>> Mixture([Gaussian(-2, 1), Gaussian(2, 1)], [0.5, 0.5]).trace
    5.0
    """

    def __init__(self, components: Iterable[Shape], weights: ArrayLike | None = None) -> None:
        self.components = tuple(components)
        if not self.components:
            raise ValueError("components is empty; a mixture needs at least one shape")
        for i, part in enumerate(self.components):
            if not isinstance(part, Shape):
                raise TypeError(
                    f"components[{i}] must be one of dissim.shapes, not {type(part).__name__}"
                )
        check.same_features(
            **{f"components[{i}]": len(part.mean) for i, part in enumerate(self.components)}
        )
        self.weights = check.probabilities(weights, len(self.components))
        mean, between = _weighted_moments(np.array([c.mean for c in self.components]), self.weights)
        super().__init__(mean, between + self.weights @ [c.var for c in self.components])

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        counts = rng.multinomial(n, self.weights)
        draws = [c._sample(k, rng) for c, k in zip(self.components, counts, strict=True)]
        return np.concatenate(draws)[rng.permutation(n)]

    def _pdf(self, x: Floats) -> Floats | None:
        total = np.zeros(x.shape[:-1])
        for i in np.flatnonzero(self.weights):
            density = self.components[i]._pdf(x)
            if density is None:
                return None
            total = total + self.weights[i] * density
        return total


class Segment(Shape):
    """The uniform distribution on the line from `p` to `q`.

    Parameters
    ----------
    p, q : array_like of shape (d,)
        The ends.

    Attributes
    ----------
    p, q : ndarray

    Examples
    --------
    >>> from dissim.shapes import Segment
    >>> Segment([0, 0], [6, 0]).trace
    3.0
    """

    def __init__(self, p: ArrayLike, q: ArrayLike) -> None:
        self.p, self.q = check.point(p, "p"), check.point(q, "q")
        check.same_features(p=len(self.p), q=len(self.q))
        length = self.q - self.p
        super().__init__(self.p + length / 2, length**2 / 12)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.p + rng.random((n, 1)) * (self.q - self.p)

    def _pdf(self, x: Floats) -> Floats | None:
        if len(self.p) > 1:
            return None
        return Box(np.minimum(self.p, self.q), np.maximum(self.p, self.q))._pdf(x)


class Box(Shape):
    """The uniform distribution in a box along the axes: a value with margins of error.

    Parameters
    ----------
    low, high : array_like of shape (d,)
        Opposite corners, with ``low <= high``.

    Attributes
    ----------
    low, high : ndarray

    Examples
    --------
    >>> from dissim.shapes import Box
    >>> box = Box([0, 0], [6, 12])
    >>> box.mean, box.trace
    (array([3., 6.]), 15.0)
    """

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = check.point(low, "low"), check.point(high, "high")
        check.same_features(low=len(self.low), high=len(self.high))
        sides = self.high - self.low
        if (sides < 0).any():
            raise ValueError(f"low exceeds high in feature {np.argmax(sides < 0)}; swap them")
        super().__init__(self.low + sides / 2, sides**2 / 12)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.low + rng.random((n, len(self.low))) * (self.high - self.low)

    def _pdf(self, x: Floats) -> Floats | None:
        sides = self.high - self.low
        if not sides.all():
            return None
        inside = ((self.low <= x) & (x <= self.high)).all(axis=-1)
        return _uniform_density(inside, np.log(sides).sum())


class Ball(Shape):
    """The uniform distribution in a solid ball: an interval, a disc, a sphere and so on.

    Parameters
    ----------
    center : array_like of shape (d,)
    radius : float
    basis : array_like of shape (k, d), optional
        Independent rows that span the flat in which a k-ball lies. Their lengths and angles do
        not matter. By default the ball has all d dimensions.

    Attributes
    ----------
    center : ndarray
    radius : float
    basis : ndarray or None
        Orthonormal rows with the span that was given.

    Examples
    --------
    >>> from dissim.shapes import Ball
    >>> round(Ball([0, 0, 0], 5).trace, 12)
    15.0
    >>> Ball([0, 0, 0], 2, basis=[[1, 0, 0], [0, 1, 0]]).var
    array([1., 1., 0.])
    """

    def __init__(self, center: ArrayLike, radius: float, basis: ArrayLike | None = None) -> None:
        self.center = check.point(center, "center")
        size = check.finite(radius, "radius")
        if size.ndim or size < 0:
            raise ValueError(f"radius must be one number, zero or more, not {radius}")
        self.radius = float(size)
        d = len(self.center)
        self.basis = None if basis is None else _orthonormal_rows(basis, d)
        self._rank = d if self.basis is None else len(self.basis)
        share = np.ones(d) if self.basis is None else (self.basis**2).sum(axis=0)
        super().__init__(self.center, share * size**2 / (self._rank + 2))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        # The first k coordinates of a uniform point on the sphere in k + 2 dimensions.
        z = rng.standard_normal((n, self._rank + 2))
        inside = z[:, :-2] / np.linalg.norm(z, axis=1, keepdims=True)
        draws: Floats = self.radius * (inside if self.basis is None else inside @ self.basis)
        return self.center + draws

    def _pdf(self, x: Floats) -> Floats | None:
        d = len(self.center)
        if self._rank < d or not self.radius:
            return None
        log_volume = d * math.log(math.sqrt(math.pi) * self.radius) - math.lgamma(d / 2 + 1)
        return _uniform_density(np.linalg.norm(x - self.center, axis=-1) <= self.radius, log_volume)


def _uniform_density(inside: ArrayLike, log_volume: float) -> Floats:
    return np.exp(np.where(inside, -log_volume, -np.inf))


def _orthonormal_rows(basis: ArrayLike, d: int) -> Floats:
    rows = np.atleast_2d(check.finite(basis, "basis"))
    if rows.ndim != 2 or rows.shape[1] != d or not rows.size:
        raise ValueError(
            f"basis must have shape (k, {d}), one spanning vector in each row, not {rows.shape}"
        )
    check.require(np.asarray(rows.any(axis=1)), "basis", "is zero; drop it")
    rows = rows / abs(rows).max(axis=1, keepdims=True)
    if np.linalg.matrix_rank(rows) < len(rows):
        raise ValueError("the rows of basis are not independent; drop the redundant ones")
    return check.finite(np.linalg.qr(rows.T).Q.T, "basis")
