"""A law made of atoms and generalised chi-squares."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from dissim import _parameters as check
from dissim._parameters import Floats
from dissim._types import Array
from dissim.distribution._quadratic import Quadratics

_NEWTON_STEPS = 40


class Law:
    """The distribution of a squared distance, as `squared_distance` returns it.

    Attributes
    ----------
    mean : float
        The expected squared distance. Exact for every method.
    method : {"exact", "integrated", "sampled"}
        Discrete objects are enumerated, Gaussians integrated, and the rest sampled.
    error : float
        A bound on the absolute error of `cdf` and `sf` at every point, beyond rounding. For
        sampling it holds with probability 0.999, by the Dvoretzky–Kiefer–Wolfowitz inequality.

    Examples
    --------
    >>> from dissim import distribution, shapes
    >>> law = distribution.squared_distance(shapes.Discrete([0, 2]), shapes.Discrete([3]))
    >>> law.values, law.probabilities, law.cdf([0, 4])
    (array([1., 9.]), array([0.5, 0.5]), array([0. , 0.5]))
    """

    def __init__(
        self,
        mean: float,
        values: Floats,
        weights: Floats | None,
        smooth: Quadratics | None,
        method: str,
        error: float,
    ) -> None:
        self.mean, self.method, self.error = mean, method, error
        self._smooth = smooth
        # Equal weights become ones, whose running sums are exact.
        largest = 1.0 if weights is None else weights.max(initial=0) or 1.0
        if weights is None or weights.min(initial=largest) == largest:
            values.sort()
            tally, below = None, np.arange(len(values) + 1.0)
            above = below[::-1]
        else:
            values, atom = np.unique(values, return_inverse=True)
            tally = np.bincount(atom, weights / largest).astype(float, copy=False)
            below, above = np.cumsum(np.r_[0, tally]), np.cumsum(np.r_[0, tally[::-1]])[::-1]
        # The atoms in order, and their weights unless they are ones, in which case they may repeat.
        self._atoms, self._tally = values, tally
        # The weights below and above each gap between atoms, out of the total.
        self._below, self._above = below, above
        self._total = below.item(-1) if smooth is None else float(1 / largest)

    @functools.cached_property
    def _edges(self) -> Array:
        """How many atoms come before each distinct one, and before the end."""
        is_edge = np.ones(len(self._atoms) + 1, bool)
        np.not_equal(self._atoms[1:], self._atoms[:-1], out=is_edge[1:-1])
        return is_edge.nonzero()[0]

    @functools.cached_property
    def values(self) -> Floats:
        """The squared distances that have a probability of their own, ascending."""
        return self._atoms[self._edges[:-1]]

    @functools.cached_property
    def probabilities(self) -> Floats:
        """The probability of each of `values`."""
        return np.divide(np.diff(self._edges) if self._tally is None else self._tally, self._total)

    @functools.cached_property
    def var(self) -> float:
        """The variance, which is estimated if `method` is ``"sampled"``."""
        means, variances, shares = self.values, np.zeros(len(self.values)), self.probabilities
        if (smooth := self._smooth) is not None:
            parts = zip((means, variances, shares), (*smooth.moments(), smooth.weight), strict=True)
            means, variances, shares = map(np.concatenate, parts)
        offsets = means - means[shares.argmax()]
        with np.errstate(over="ignore"):
            return float(shares @ (variances + (offsets - shares @ offsets) ** 2))

    @property
    def std(self) -> float:
        """The square root of `var`."""
        return math.sqrt(self.var)

    def cdf(self, s: ArrayLike) -> Floats:
        """Return P(‖a − b‖² ≤ s). The chance of being within a distance r is ``cdf(r**2)``.

        Parameters
        ----------
        s : array_like
            Squared distances.

        Returns
        -------
        ndarray
            In the shape of `s`.
        """
        return self._evaluate(_numbers(s, "s"))[0]

    def sf(self, s: ArrayLike) -> Floats:
        """Return P(‖a − b‖² > s), which keeps its digits where ``1 - cdf(s)`` would be 0.

        Parameters
        ----------
        s : array_like
            Squared distances.

        Returns
        -------
        ndarray
            In the shape of `s`.
        """
        return self._evaluate(_numbers(s, "s"))[1]

    def pdf(self, s: ArrayLike) -> Floats:
        """Return the density at `s`. A law with atoms, exact or sampled, raises `ValueError`.

        Parameters
        ----------
        s : array_like
            Squared distances.

        Returns
        -------
        ndarray
            In the shape of `s`.
        """
        if len(self._atoms):
            raise ValueError("this law has no density; use cdf, or values and probabilities")
        return self._evaluate(_numbers(s, "s"))[2]

    def ppf(self, q: ArrayLike) -> Floats:
        """Return the smallest squared distance s with ``cdf(s) >= q``; at 0, the least possible.

        Parameters
        ----------
        q : array_like
            Probabilities.

        Returns
        -------
        ndarray
            In the shape of `q`.
        """
        levels = check.reals(q, "q")
        if not check.are_fractions(levels):
            is_good = (_numbers(levels, "q") >= 0) & (levels <= 1)
            check.require(is_good, "q", "is not a probability between 0 and 1")
        if self._smooth is None:
            # A level that equals a sum of weights must not be missed through rounding.
            wanted = levels * ((1 - 2.0**-50) * self._total)
            return self._atoms[self._below[1:].searchsorted(wanted)]
        least = np.r_[self._atoms[:1], self._smooth.floor[:, 0]].min()
        quantiles = np.where(levels > 0, np.inf, least)
        inner = (levels > 0) & (levels < 1)
        quantiles[inner] = self._solve(levels[inner], least)
        return quantiles[()]

    def _solve(self, levels: Floats, least: float) -> Floats:
        # Newton's method on the logarithm of the nearer tail, inside a bracket. Positive floats
        # are ordered like their bits, so halving the bracket ends on the very float of an atom.
        found, todo = np.empty_like(levels), np.arange(len(levels))
        low = np.full_like(levels, least).view(np.int64) - 1
        high = np.full_like(levels, np.inf).view(np.int64)
        x = np.full_like(levels, max(self.mean, least))
        newton_steps = _NEWTON_STEPS
        while len(todo):
            cdf, sf, pdf = self._evaluate(x)
            q, bits = levels[todo], x.view(np.int64)
            lower = q <= 0.5
            reached = np.where(lower, cdf >= q, sf <= 1 - q)
            low, high = np.where(reached, low, bits), np.where(reached, bits, high)
            with np.errstate(all="ignore"):
                miss = np.log(np.where(lower, cdf / q, sf / (1 - q)))
                step = miss * np.where(lower, -cdf, sf) / pdf
                guess = np.where(lower, x + (x - least) * np.expm1(step / (x - least)), x + step)
            settled = (abs(miss) <= 1e-12) & (abs(step) <= 1e-10 * x)
            found[todo] = np.where(settled, x, high.view(np.float64))
            bits = guess.view(np.int64)
            usable = (low < bits) & (bits < high) & (newton_steps > 0)
            x = np.where(usable, bits, low + (high - low) // 2).view(np.float64)
            left = ~settled & (high - low > 1)
            todo, low, high, x = todo[left], low[left], high[left], x[left]
            newton_steps -= 1
        return found

    def _evaluate(self, s: Floats) -> tuple[Floats, Floats, Floats]:
        passed = self._atoms.searchsorted(s, side="right")
        cdf, sf = self._below[passed] / self._total, self._above[passed] / self._total
        if self._smooth is None:
            return cdf, sf.clip(0, 1), np.zeros(s.shape)
        more = self._smooth.evaluate(s.ravel()).reshape(3, *s.shape)
        cdf, sf = cdf + more[0], sf + more[1]
        return cdf / (cdf + sf), sf / (cdf + sf), more[2]

    def __repr__(self) -> str:
        return (
            f"<Law of a squared distance: mean {self.mean:.6g}, std {self.std:.6g}, "
            f"{self.method}, error {self.error:.2g}>"
        )


def _numbers(values: ArrayLike, name: str) -> Floats:
    array = check.reals(values, name)
    check.require(~np.isnan(array), name, "is NaN; drop it")
    return array
