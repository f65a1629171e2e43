"""The law of ‖x‖² for a Gaussian x: a generalised chi-square.

On the principal axes ‖x‖² = floor + Σ (σₖ zₖ + mₖ)², whose Laplace transform is

    exp(−floor s) Π (1 + 2σₖ² s)^(−1/2) exp(−mₖ² s / (1 + 2σₖ² s)).

It is inverted along a hyperbola through the saddle point. Measured from there, every factor
shrinks along any ray between 90° and 135°, whatever σ and m are, so the hyperbola leaves at 112.5°
and one fixed trapezoid rule serves every case. Nothing oscillates or cancels, and so the smaller
tail has relative accuracy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dissim._parameters import Floats

_TILT = math.pi / 8
_STEP = 1 / 14
_U = np.arange(0, 6.5, _STEP)
_NODES = 1j * math.cos(_TILT) * np.sinh(_U) - math.sin(_TILT) * (np.cosh(_U) - 1)
_WEIGHTS = 1j * math.cos(_TILT) * np.cosh(_U) - math.sin(_TILT) * np.sinh(_U)
_WEIGHTS *= np.where(_U > 0, _STEP, _STEP / 2) / math.pi

_LOG_RANGE = 700.0
_BISECTIONS = 24
_FEW_VALUES = 2500  # whose arithmetic takes no longer than calling NumPy does
_LOG_UNDERFLOW = -745.0
_BLOCK = 1 << 15


class Quadratics(NamedTuple):
    """Laws of ‖x‖², one in each row. Axes of equal variance share a column."""

    weight: Floats
    variance: Floats  # σ²
    axes: Floats  # how many axes have that variance
    offset: Floats  # Σ m² over those axes
    floor: Floats  # Σ m² over the axes with no variance, as a value and its rounding error
    center: Floats  # Σ m² over all axes, likewise

    @classmethod
    def between(cls, weight: Floats, a: Floats, b: Floats, spread: Floats) -> Self:
        """Describe ‖aᵢ − bᵢ + noise‖², from the noise's variances or covariance factor."""
        difference = a - b
        if spread.ndim == 1:
            variances, along = spread[spread > 0], difference[:, spread > 0]
            across = difference[:, spread == 0]
        else:
            basis, stds, _ = np.linalg.svd(spread, full_matrices=False)
            kept = stds > len(spread) * np.finfo(float).eps * stds[0]
            variances, along = stds[kept] ** 2, difference @ basis[:, kept]
            across = (difference - along @ basis[:, kept].T) * (kept.sum() < len(spread))
        order = np.argsort(variances)
        variance, starts, axes = np.unique(variances[order], return_index=True, return_counts=True)
        offset = np.add.reduceat(along[:, order] ** 2, starts, axis=1)

        # Far apart, one rounding of ‖a − b‖² is a visible part of a standard deviation.
        squares = _exact_square_terms(a, b)
        floor = _exact_sums(np.hstack([squares, -offset]))
        direct = (across**2).sum(axis=1)
        small = direct <= offset.sum(axis=1)
        floor[small, 0], floor[small, 1] = direct[small], 0
        tiled = np.ones_like(offset)
        return cls(weight, tiled * variance, tiled * axes, offset, floor, _exact_sums(squares))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]

        def stack(arrays: Sequence[Floats]) -> Floats:
            if arrays[0].ndim == 1:
                return np.concatenate(arrays)
            width = max(a.shape[1] for a in arrays)
            return np.vstack([np.pad(a, ((0, 0), (0, width - a.shape[1]))) for a in arrays])

        return cls(*map(stack, zip(*parts, strict=True)))

    def moments(self) -> tuple[Floats, Floats]:
        """Return each row's mean, ‖m‖² + tr S, and variance, 2 tr S² + 4 mᵀSm."""
        trace = self.axes * self.variance
        variance = (self.variance * (2 * trace + 4 * self.offset)).sum(axis=1)
        return self.center[:, 0] + trace.sum(axis=1), variance

    def evaluate(self, x: Floats) -> Floats:
        """Return the weighted sums of the rows' cdf, sf and pdf at x, as shape (3, len(x))."""
        total = np.zeros((3, len(x)))
        count = len(self.weight)
        step = max(1, _BLOCK // max(self.variance.shape[1], len(_NODES)))
        for start in range(0, len(x) * count, step):
            point, row = np.divmod(np.arange(start, min(start + step, len(x) * count)), count)
            rows = Quadratics(*(field[row] for field in self))
            # Overflow and 0/0 only arise in tails that are then set to zero.
            with np.errstate(all="ignore"):
                values = _evaluate(rows, x[point])
            np.add.at(total.T, point, (values * rows.weight).T)
        return total


def _evaluate(laws: Quadratics, x: Floats) -> Floats:
    # In this unit the singularity nearest the origin is at s = −1.
    unit = 2 * laws.variance.max(axis=1)
    ratio, offset, half = (
        2 * laws.variance / unit[:, None],
        laws.offset / unit[:, None],
        laws.axes / 2,
    )
    above_floor = (x - laws.floor[:, 0] - laws.floor[:, 1]) / unit
    above_center = (x - laws.center[:, 0] - laws.center[:, 1]) / unit
    upper = above_center > (half * ratio).sum(axis=1)
    # The exponent can be written from the floor or from the centre; the nearer cancels less.
    centered = abs(above_center) <= above_floor
    excess = np.where(centered, above_center, above_floor)

    def tilted(v: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        # s = exp(v) for the lower tail, and runs from −1 to 0 for the upper one.
        s = np.where(upper, -1 / (1 + np.exp(v)), np.exp(v))
        scaled = ratio * s[..., None]
        p = 1 + scaled
        q = scaled / p
        pull = offset * np.where(centered[:, None], q, -1 / p)
        slope = excess + (pull * (centered[:, None] + 1 / p)).sum(axis=-1)
        return s, p, q, pull, s * slope - (half * q).sum(axis=-1) - 1

    # The saddle is bisected for, several halvings at once if the laws are few.
    halvings = max(k for k in (1, 2, 3, 4) if k == 1 or ratio.size << k <= _FEW_VALUES)
    cuts = np.arange(1, 1 << halvings)[:, None]
    left, width = np.full(len(x), -_LOG_RANGE), 2 * _LOG_RANGE
    for _ in range(_BISECTIONS // halvings):
        width /= 1 << halvings
        s, *_, slope = tilted(left + width * cuts)
        # The slope is NaN where s has rounded to −1, which is too far left.
        left += width * (len(cuts) - (slope / s > 0).sum(axis=0))
    s, p, q, pull, slope = tilted(left + width / 2)

    peak = s * (excess + pull.sum(axis=1)) - (half * np.log(p)).sum(axis=1)
    live = (peak > _LOG_UNDERFLOW) & (above_floor > 0) & np.isfinite(above_floor)
    tail, density = np.zeros((2, len(x)))
    if live.any():
        drift = offset / p * (s[:, None] / p)
        areas = _integrate(np.sign(s[live]), slope[live], q[live], half[live], drift[live])
        tail[live], density[live] = areas * np.exp(peak[live])
    tail = tail.clip(0, 1)
    cdf, sf = np.where(upper, [1 - tail, tail], [tail, 1 - tail])
    return np.array([cdf, sf, abs(density * s / unit)])


def _integrate(side: Floats, slope: Floats, q: Floats, half: Floats, drift: Floats) -> Floats:
    # The contour is s (1 + t), with t scaled by the width of the saddle.
    width = 1 / np.sqrt(1 + (half * q**2 + 2 * drift * q).sum(axis=1))
    t = (side * width)[:, None] * _NODES
    exponent = (slope[:, None] + 1) * t
    step = max(1, _BLOCK // 4 // t.size)
    for start in range(0, q.shape[1], step):
        q_k, half_k, drift_k = (a[:, None, start : start + step] for a in (q, half, drift))
        # Σ half (w − log(1 + w)) + drift t w / (1 + w), by parts: NumPy's complex log is slow.
        x, y = (q_k.mT * part[:, None] for part in (t.real, t.imag))
        real = 1 + x
        size = real * real + y * y
        logs = half_k @ (x - np.log(size) / 2) + 1j * (half_k @ (y - np.arctan2(y, real)))
        pulls = drift_k @ ((x * real + y * y) / size) + 1j * (drift_k @ (y / size))
        exponent += logs[:, 0] + t * pulls[:, 0]
    values = np.exp(exponent) * _WEIGHTS
    areas: Floats = np.array([values / (1 + t), values]).imag.sum(axis=2) * width
    return areas


def _exact_square_terms(a: Floats, b: Floats) -> Floats:
    """Return terms that sum, in each row, to ‖a − b‖² in twice the working precision."""
    difference = a - b
    minus_b = difference - a
    lost = (a - (difference - minus_b)) - (b + minus_b)
    # Halves of 26 bits multiply without rounding.
    split = difference * (2.0**27 + 1)
    high = split - (split - difference)
    low = difference - high
    return np.hstack([high * high, 2 * high * low, low * low, 2 * difference * lost])


def _exact_sums(terms: Floats) -> Floats:
    rows = terms.tolist()
    sums = map(math.fsum, rows)
    return np.array([(s, math.fsum([*row, -s])) for s, row in zip(sums, rows, strict=True)])
