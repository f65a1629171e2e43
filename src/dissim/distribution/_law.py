"""A law made of atoms and generalised chi-squares."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dissim import _gate
from dissim import _parameters as check
from dissim._parameters import Floats
from dissim.distribution._quadratic import Quadratics


class Law:
    """The distribution of a squared distance, as `squared_distance` returns it.

    Attributes
    ----------
    mean : float
        The expected squared distance. Exact for every method.
    var, std : float
        Its variance and standard deviation. Estimated if ``method`` is ``"sampled"``.
    method : {"exact", "integrated", "sampled"}
        Discrete objects are enumerated, Gaussians integrated, and the rest sampled.
    error : float
        A bound on the absolute error of `cdf` and `sf` at every point, beyond rounding. For
        sampling it holds with probability 0.999, by the Dvoretzky–Kiefer–Wolfowitz inequality.
    values, probabilities : ndarray
        The squared distances that have a probability of their own, ascending.
    """

    def __init__(
        self,
        mean: float,
        values: Floats,
        weights: Floats,
        smooth: Quadratics | None,
        method: str,
        error: float,
    ) -> None:
        self.mean, self.method, self.error = mean, method, error
        self._smooth = smooth
        # Equal weights become ones, whose running sums are exact.
        largest = weights.max(initial=0) or 1.0
        self.values, atom = np.unique(values, return_inverse=True)
        tally = np.bincount(atom, weights / largest)
        below, above = np.cumsum(np.r_[0, tally]), np.cumsum(np.r_[0, tally[::-1]])[::-1]
        total = below[-1] if smooth is None else 1 / largest
        self.probabilities, self._below, self._above = tally / total, below / total, above / total

        means, variances, shares = self.values, np.zeros(len(tally)), self.probabilities
        if smooth is not None:
            parts = zip((means, variances, shares), (*smooth.moments(), smooth.weight), strict=True)
            means, variances, shares = map(np.concatenate, parts)
        offsets = means - means[shares.argmax()]
        with np.errstate(over="ignore"):
            self.var = float(shares @ (variances + (offsets - shares @ offsets) ** 2))
        self.std = math.sqrt(self.var)

    def cdf(self, s: ArrayLike) -> Floats:
        """Return P(‖a − b‖² ≤ s). The chance of being within a distance r is ``cdf(r**2)``."""
        return self._evaluate(_numbers(s, "s"))[0]

    def sf(self, s: ArrayLike) -> Floats:
        """Return P(‖a − b‖² > s), which keeps its digits where ``1 - cdf(s)`` would be 0."""
        return self._evaluate(_numbers(s, "s"))[1]

    def pdf(self, s: ArrayLike) -> Floats:
        """Return the density at `s`. A law with atoms, exact or sampled, raises `ValueError`."""
        if len(self.values):
            raise ValueError("this law has no density; use cdf, or values and probabilities")
        return self._evaluate(_numbers(s, "s"))[2]

    def ppf(self, q: ArrayLike) -> Floats:
        """Return the smallest squared distance s with ``cdf(s) >= q``; at 0, the least possible."""
        levels = _numbers(q, "q")
        check.require((levels >= 0) & (levels <= 1), "q", "is not a probability between 0 and 1")
        if self._smooth is None:
            # A level that equals a sum of weights must not be missed through rounding.
            return self.values[np.searchsorted(self._below[1:], levels * (1 - 2.0**-50))]
        least = np.r_[self.values[:1], self._smooth.floor[:, 0]].min()
        # Positive floats are ordered like their bits, so this ends on the very float.
        low = np.full(levels.shape, least).view(np.int64) - 1
        high = np.where(levels > 0, np.inf, least).view(np.int64)
        while (high - low > 1).any():
            middle = np.asarray(high - (high - low) // 2)
            cdf, sf, _ = self._evaluate(middle.view(np.float64))
            reached = np.where(levels <= 0.5, cdf >= levels, sf <= 1 - levels)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.where(levels < 1, high.view(np.float64), np.inf)[()]

    def _evaluate(self, s: Floats) -> tuple[Floats, Floats, Floats]:
        passed = np.searchsorted(self.values, s, side="right")
        cdf, sf, pdf = self._below[passed], self._above[passed], np.zeros(s.shape)
        if self._smooth is None:
            return cdf, sf.clip(0, 1), pdf
        more = self._smooth.evaluate(s.ravel()).reshape(3, *s.shape)
        cdf, sf = cdf + more[0], sf + more[1]
        return cdf / (cdf + sf), sf / (cdf + sf), more[2]

    def __repr__(self) -> str:
        return (
            f"<Law of a squared distance: mean {self.mean:.6g}, std {self.std:.6g}, "
            f"{self.method}, error {self.error:.2g}>"
        )


def _numbers(values: ArrayLike, name: str) -> Floats:
    array = np.asarray(_gate.as_numbers(values, name), np.float64)
    check.require(~np.isnan(array), name, "is NaN; drop it")
    return array
