"""The whole distribution of a squared distance, not only its mean.

This is equation 2 of Xiao and Hung, *An Efficient Distance Calculation Method for Uncertain
Objects*. It answers "how likely are these two within r of each other?", which a mean and a trace
cannot.
"""

import itertools
import math
from collections import defaultdict
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from dissim import _memory, _tiling
from dissim import _parameters as check
from dissim._kernels.rows import Rows
from dissim._kernels.tiles import Plan
from dissim._objects import Foreign, as_shape
from dissim._parameters import Floats
from dissim._uncertain import Uncertain
from dissim.distribution._law import Law
from dissim.distribution._quadratic import Quadratics
from dissim.shapes import Discrete, Gaussian, Mixture, Seed, Shape

__all__ = ["Law", "squared_distance"]

_INTEGRATION_ERROR = 1e-8
_SAMPLING_RISK = 1e-3
_VALUES_PER_DRAW = 1 << 16
# Up to these sizes SciPy is as quick as the pair kernel, and sooner started.
_SHORT_ROW, _FEW_DIFFERENCES = 24, 40_000
# Peak working memory for one pair of components.
_BYTES_PER_ATOM, _BYTES_PER_FEATURE = 130, 350


def squared_distance(
    a: Any,
    b: Any,
    *,
    method: Literal["auto", "sampled"] = "auto",
    samples: int = 250_000,
    rng: Seed = 0,
) -> Law:
    """The law of ‖a − b‖² for two independent objects.

    Discrete objects give one atom for each pair of points. For Gaussians, with m = μa − μb and
    S = Σa + Σb, the law is a generalised chi-square of mean ‖m‖² + tr S and variance
    2 tr S² + 4 mᵀSm, computed to 1e-8 however distant, singular or anisotropic they are. Mixtures
    of both kinds sum over pairs of components. Anything else is sampled.

    Parameters
    ----------
    a, b : object
        Anything in `dissim.shapes`, a frozen SciPy distribution or a fitted ``GaussianMixture``.
    method : {"auto", "sampled"}
        ``"sampled"`` samples any objects, which is quicker when they have very many components.
    samples : int
        The number of draws, if sampling is needed. The error is 1.95 / √samples.
    rng : int or numpy.random.Generator
        The seed of those draws.

    Returns
    -------
    Law
        With ``mean``, ``var``, ``cdf``, ``sf``, ``ppf`` and its own ``error``.

    Examples
    --------
    >>> from dissim.distribution import squared_distance
    >>> from dissim.shapes import Gaussian
    >>> law = squared_distance(Gaussian([0, 0], 1), Gaussian([3, 4], [1, 2]))
    >>> law.mean, law.var
    (30.0, 290.0)
    >>> print(f"{law.cdf(4**2):.4f} within 4, median {law.ppf(0.5) ** 0.5:.3f}")
    0.2161 within 4, median 5.228
    """
    first, second = _shape(a, "a"), _shape(b, "b")
    check.same_features(a=len(first.mean), b=len(second.mean))
    check.check_choice(method, "method", ("auto", "sampled"))
    samples = check.integer(samples, "samples", 1)
    with np.errstate(over="ignore"):
        gap = first.mean - second.mean
        mean = float(gap.dot(gap)) + (first.trace + second.trace)
    if math.isinf(mean):
        raise ValueError("the squared distance between a and b overflows; use larger units")

    left = _clouds(first) if method == "auto" else None
    right = left and _clouds(second)
    if left and right:
        return _enumerated(mean, left, right)
    return _sampled(mean, first, second, samples, np.random.default_rng(rng))


def _shape(item: Any, name: str) -> Shape:
    if isinstance(item, Uncertain):
        raise TypeError(
            f"{name} is an Uncertain, whose means and traces do not fix any probability; pass "
            "shapes.Gaussian(mean, cov) or shapes.Discrete(samples) instead"
        )
    return as_shape(item, name)


class _Cloud(NamedTuple):
    """Weighted centres, each blurred by the same Gaussian noise."""

    weights: Floats
    centers: Floats
    spread: Floats | None  # variances (d,), a factor of the covariance (d, rank), or no noise
    is_even: bool = False  # whether the weights are known to be equal


def _clouds(shape: Shape | None) -> list[_Cloud] | None:
    """Write a shape as points and Gaussians, if it is made of them."""
    if isinstance(shape, Discrete):
        if shape._is_even:
            return [_Cloud(shape.weights, shape.points, None, True)]
        used = shape.weights > 0
        return [_Cloud(shape.weights[used], shape.points[used], None)]
    if isinstance(shape, Foreign):
        return _clouds(shape.exact())
    if isinstance(shape, Mixture):
        return _mixture_clouds(shape)
    if shape is None or (shape.trace and not isinstance(shape, Gaussian)):
        return None
    factor = getattr(shape, "_factor", None)
    spread = shape.var if factor is None else factor
    return [_Cloud(np.ones(1), shape.mean[None], spread if shape.trace else None)]


def _mixture_clouds(mixture: Mixture) -> list[_Cloud] | None:
    # Components with equal covariances share one decomposition.
    alike = defaultdict(list)
    for i in np.flatnonzero(mixture.weights):
        clouds = _clouds(mixture.components[i])
        if clouds is None:
            return None
        for weights, centers, spread, _ in clouds:
            cloud = _Cloud(weights * mixture.weights[i], centers, spread)
            alike[None if spread is None else (spread.shape, spread.tobytes())].append(cloud)
    return [
        _Cloud(
            np.concatenate([c.weights for c in group]),
            np.concatenate([c.centers for c in group]),
            group[0].spread,
        )
        for group in alike.values()
    ]


def _joint_spread(a: Floats | None, b: Floats | None) -> Floats | None:
    if a is None or b is None:
        return b if a is None else a
    if a.ndim == b.ndim == 1:
        return a + b
    return np.hstack([s if s.ndim == 2 else np.diag(np.sqrt(s))[:, s > 0] for s in (a, b)])


def _enumerated(mean: float, left: list[_Cloud], right: list[_Cloud]) -> Law:
    pairs, size, couples = 0, _BYTES_PER_ATOM, list(itertools.product(left, right))
    for a, b in couples:
        pairs += len(a.weights) * len(b.weights)
        if a.spread is not None or b.spread is not None:
            size = _BYTES_PER_ATOM + _BYTES_PER_FEATURE * a.centers.shape[1]
    _memory.check_fits(
        pairs * size, f"the law of {pairs:,} pairs of components", 'pass method="sampled"'
    )
    if a.is_even and b.is_even:  # which the parts of a mixture never are
        return Law(mean, _squares(a, b), None, None, "exact", 0.0)
    values, weights, smooth = [np.empty(0)], [np.empty(0)], []
    for a, b in couples:
        weight = np.outer(a.weights, b.weights).ravel()
        spread = _joint_spread(a.spread, b.spread)
        if spread is None:
            values.append(_squares(a, b))
            weights.append(weight)
        else:
            i, j = np.divmod(np.arange(len(weight)), len(b.weights))
            smooth.append(Quadratics.between(weight, a.centers[i], b.centers[j], spread))
    atoms = np.concatenate(values), np.concatenate(weights)
    if smooth:
        return Law(mean, *atoms, Quadratics.concat(smooth), "integrated", _INTEGRATION_ERROR)
    return Law(mean, *atoms, None, "exact", 0.0)


def _squares(a: _Cloud, b: _Cloud) -> Floats:
    """From differences, since products would round equal distances apart."""
    (n, d), m = a.centers.shape, len(b.centers)
    squares = np.empty((n, m))
    if (d - _SHORT_ROW) * n * m < _FEW_DIFFERENCES:
        cdist(a.centers, b.centers, "sqeuclidean", out=squares)
    else:
        x, y = (Rows("expected", each.centers, np.zeros(len(each.centers))) for each in (a, b))
        plan = Plan(x, y, "squared", is_pairwise=True)
        _tiling.fill(plan, squares, "matrix", range(n), 1, False)
    return squares.ravel()


def _sampled(mean: float, a: Shape, b: Shape, samples: int, rng: np.random.Generator) -> Law:
    values = np.empty(samples)
    step = max(1, _VALUES_PER_DRAW // len(a.mean))
    for part in np.split(values, range(step, samples, step)):
        gaps = a.sample(len(part), rng) - b.sample(len(part), rng)
        np.einsum("ij,ij->i", gaps, gaps, out=part)
    error = math.sqrt(math.log(2 / _SAMPLING_RISK) / (2 * samples))
    return Law(mean, values, None, None, "sampled", error)
