"""Other libraries' distributions, read as shapes."""

import contextlib
import copy
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dissim import _parameters as check
from dissim._parameters import Floats
from dissim.shapes import Discrete, Gaussian, Mixture, Shape

Draw = Callable[[int, np.random.Generator], Any]

# How far either side of its median a discrete variable is listed before it is left to sampling.
_REACHES = [2**k for k in range(4, 12)]

_ACCEPTED = "one of dissim.shapes, a frozen SciPy distribution or a fitted GaussianMixture"
_NO_VARIANCE = (
    "its variance is infinite or undefined, and so is its expected squared distance; "
    "check its parameters, or truncate it"
)


def object_moments(objects: Iterable[Any], spread: str = "var") -> tuple[Floats, Floats]:
    """Return each object's mean, (n, d), and its "var", (n, d), or its "trace", (n,)."""
    if isinstance(objects, Mapping):
        raise TypeError("objects is a mapping; pass objects.values(), and labels=list(objects)")
    if not isinstance(objects, Iterable):
        raise TypeError(f"objects must be a list of objects; put this {_kind(objects)} in one")
    items = list(objects)
    if not items:
        return np.empty((0, 0)), np.empty((0, 0) if spread == "var" else 0)
    if not all(issubclass(kind, Shape) for kind in set(map(type, items))):
        known = _moments_by_family(items)
        items = [known.get(i) or as_shape(item, f"objects[{i}]") for i, item in enumerate(items)]
    try:
        means = np.array([item.mean for item in items])
        return means, np.array([getattr(item, spread) for item in items])
    except ValueError:
        check.same_features(**{f"objects[{i}]": len(item.mean) for i, item in enumerate(items)})
        raise


class _Moments(NamedTuple):
    mean: Floats
    var: Floats
    trace: float


def _moments_by_family(items: list[Any]) -> dict[int, _Moments]:
    """The moments of those items that SciPy can compute in one call for each of its families."""
    families: dict[Any, list[int]] = defaultdict(list)
    known: dict[int, _Moments] = {}
    for i, item in enumerate(items):
        if type(item).__name__ in ("rv_continuous_frozen", "rv_discrete_frozen"):
            family = getattr(sys.modules["scipy.stats"], item.dist.name, None)
            parameters = *item.args, *item.kwds.values()
            if type(family) is type(item.dist) and parameters and all(map(np.isscalar, parameters)):
                families[family, len(item.args), tuple(item.kwds)].append(i)
    for (family, _, names), members in families.items():
        if len(members) > 1:
            joint = copy.copy(items[members[0]])  # freezing anew takes longer than all the rest
            joint.dist, joint.args = family, tuple(np.array([items[i].args for i in members]).T)
            joint.kwds = {name: np.array([items[i].kwds[name] for i in members]) for name in names}
            with contextlib.suppress(ValueError):  # each is then read alone, to name the bad one
                shape = as_shape(joint, "objects")
                moments = map(_Moments, shape.mean[:, None], shape.var[:, None], shape.var)
                known |= dict(zip(members, moments, strict=True))
    return known


def as_shape(item: Any, name: str) -> Shape:
    """Read an object as a shape, without changing it or its random state.

    Arrays of parameters are independent features of one object, and matrices are flattened.
    """
    if isinstance(item, Shape):
        return item
    try:
        # SciPy reaches a missing moment through divisions by zero.
        with np.errstate(all="ignore"):
            shape = _read(item)
    except ValueError as error:
        raise ValueError(f"{name} ({_kind(item)}): {error}") from None
    if shape is None:
        cure = "; for samples use shapes.Discrete(samples)" if np.iterable(item) else ""
        if callable(item) and hasattr(item, "rvs"):
            cure = "; call it with its parameters to freeze it"
        raise TypeError(f"{name} ({_kind(item)}) must be {_ACCEPTED}, with known moments{cure}")
    return shape


class Foreign(Shape):
    """A SciPy distribution, known by its moments and its samples.

    `exact` returns an equal shape made of points and Gaussians, or None. That can cost far more
    than the moments, so it is done only on demand.
    """

    def __init__(
        self, mean: Any, var: Any, draw: Draw, exact: Callable[[], Shape | None] = lambda: None
    ) -> None:
        if mean is None or var is None:
            raise ValueError(_NO_VARIANCE)
        mean, var = np.broadcast_arrays(mean, var)
        if not (np.isfinite(mean) & np.isfinite(var) & (var >= 0)).all():
            raise ValueError(_NO_VARIANCE)
        super().__init__(mean.ravel(), var.ravel())
        self._draw = draw
        self.exact = exact

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return np.asarray(self._draw(n, rng), np.float64).reshape(n, len(self.mean))


def _listed(item: Any) -> Discrete | None:
    """List the values of a discrete variable that hold all but 1e-15 of its probability."""
    first, last = item.support()
    if np.ndim(first) or np.ndim(last):
        return None
    above = item.sf if hasattr(item, "sf") else item.ccdf
    middle = item.median()
    for reach in _REACHES:
        low, high = max(first, middle - reach), min(last, middle + reach)
        if item.cdf(low - 1) + above(high) <= 1e-15:
            values = low + np.arange(round(high - low) + 1)
            return Discrete(values, item.pmf(values))
    return None


def _kind(item: Any) -> str:
    family = getattr(getattr(item, "dist", None), "name", type(item).__name__)
    return str(family).removesuffix("_frozen")


def _read(item: Any) -> Shape | None:
    if hasattr(item, "covariance_type") and hasattr(item, "score_samples"):
        return _gaussian_mixture(item)

    from scipy import stats

    families = stats.rv_continuous, stats.rv_discrete
    if isinstance(item, families):
        # Histograms and tables of values have no parameters, and are seldom frozen.
        complete = isinstance(item, stats.rv_histogram) or hasattr(item, "xk")
        return _frozen(item()) if complete else None
    if isinstance(getattr(item, "dist", None), families):
        return _frozen(item)
    if isinstance(item, stats.gaussian_kde):
        return _kernel_density(item)
    if hasattr(item, "iccdf") and not isinstance(item, type):
        return _random_variable(item)
    if type(item).__module__.startswith("scipy.stats") and type(item).__name__.endswith("_frozen"):
        return _multivariate(item)
    return None


def _gaussian_mixture(model: Any) -> Shape:
    if not hasattr(model, "means_"):
        raise ValueError("it is not fitted; call its fit method first")
    tied = model.covariance_type == "tied"
    covariances = [model.covariances_] * len(model.means_) if tied else model.covariances_
    return Mixture(map(Gaussian, model.means_, covariances), model.weights_)


def _kernel_density(item: Any) -> Shape:
    centers = Discrete(item.dataset.T, item.weights)
    return Foreign(
        centers.mean,
        centers.var + item.covariance.diagonal(),
        lambda n, rng: item.resample(n, rng).T,
        lambda: Mixture((Gaussian(x, item.covariance) for x in centers.points), centers.weights),
    )


def _frozen(item: Any) -> Shape:
    family = item.dist
    if hasattr(family, "xk"):
        return Discrete(family.xk + (item.support()[0] - family.xk[0]), family.pk)
    mean, var = item.stats("mv")

    def draw(n: int, rng: np.random.Generator) -> Any:
        return item.rvs((n, *np.shape(mean)), rng)

    if hasattr(family, "pmf"):
        return Foreign(mean, var, draw, lambda: _listed(item))
    shape = Foreign(mean, var, draw)
    if family.name == "norm":
        return Gaussian(shape.mean, shape.var)
    if family.name != "vonmises":  # its density repeats for ever
        _refuse_heavy_tails(item, mean, var)
    return shape


def _random_variable(item: Any) -> Shape:
    from scipy import stats

    if isinstance(item, stats.Mixture):
        return Mixture(map(_random_variable, item.components), item.weights)
    mean, var = item.mean(), item.variance()

    def draw(n: int, rng: np.random.Generator) -> Any:
        return item.sample(n, rng=rng)

    if any(base.__name__ == "DiscreteDistribution" for base in type(item).__mro__):
        return Foreign(mean, var, draw, lambda: _listed(item))
    shape = Foreign(mean, var, draw)
    if _is_normal(item):
        return Gaussian(shape.mean, shape.var)
    _refuse_heavy_tails(item, mean, var)
    return shape


def _is_normal(item: Any) -> bool:
    from scipy import stats

    if type(item).__name__ == "ShiftedScaledDistribution":
        # SciPy has no public way to the inner variable; without this one, the law is sampled.
        return _is_normal(getattr(item, "_dist", None))
    return isinstance(item, stats.Normal)


def _refuse_heavy_tails(item: Any, mean: Any, var: Any) -> None:
    # For some infinite variances SciPy's formulas and quadrature return a finite number.
    # A finite one needs x³ pdf(x) to fall in both tails.
    steps = np.array([[1e20, -1e20], [1e40, -1e40]])
    x = mean + np.multiply.outer(steps, np.sqrt(var))
    near, far = item.logpdf(x)
    if (np.isfinite(far) & (var > 0) & (near - far < 3 * np.log(1e20) + 1e-6)).any():
        raise ValueError(_NO_VARIANCE)


def _multivariate(item: Any) -> Shape | None:
    def draw(n: int, rng: np.random.Generator) -> Any:
        return item.rvs(size=n, random_state=rng)

    match _kind(item):
        case "multivariate_normal":
            return Gaussian(item.mean, item.cov)
        case "matrix_normal":
            var = np.outer(item.rowcov.diagonal(), item.colcov.diagonal())
            return Foreign(
                item.mean,
                var,
                draw,
                lambda: Gaussian(item.mean.ravel(), np.kron(item.rowcov, item.colcov)),
            )
        case "multivariate_t":
            return Foreign(item.loc, item.shape.diagonal() * _t_inflation(item.df), draw)
        case "matrix_t":
            spread = np.outer(item.row_spread.diagonal(), item.col_spread.diagonal())
            return Foreign(item.mean, spread * _t_inflation(item.df) / item.df, draw)
        case "dirichlet" | "wishart" | "invwishart":
            return Foreign(item.mean(), item.var(), draw)
        case "multinomial" | "multivariate_hypergeom":
            mean = item.mean()
            return Foreign(
                mean,
                np.diagonal(item.cov(), axis1=-2, axis2=-1),
                lambda n, rng: item.rvs(size=(n, *mean.shape[:-1]), random_state=rng),
            )
        case "dirichlet_multinomial":
            return Foreign(item.mean(), item.var(), lambda n, rng: _polya_draws(item, n, rng))
        case "normal_inverse_gamma":
            mean = np.stack(np.broadcast_arrays(*item.mean()), axis=-1)
            return Foreign(
                mean,
                np.stack(np.broadcast_arrays(*item.var()), axis=-1),
                lambda n, rng: np.stack(item.rvs((n, *mean.shape[:-1]), rng), axis=-1),
            )
        case "random_table":
            mean = item.mean()
            total = mean.sum()
            rest = np.outer(total - mean.sum(axis=1), total - mean.sum(axis=0))
            return Foreign(mean, mean * rest / max(total * (total - 1), 1), draw)
        case "vonmises_fisher":
            return Foreign(*_von_mises_fisher_moments(item.mu, item.kappa), draw)
        case "uniform_direction":
            return Foreign(np.zeros(item.dim), 1 / item.dim, draw)
        case "special_ortho_group" if item.dim == 1:
            return Discrete([1])
        case "ortho_group" | "special_ortho_group":
            return Foreign(np.zeros(item.dim**2), 1 / item.dim, draw)
    return None


def _t_inflation(df: float) -> float:
    return 1 / (1 - 2 / df) if df > 2 else np.inf


def _polya_draws(item: Any, n: int, rng: np.random.Generator) -> Any:
    alpha = np.broadcast_to(item.alpha, item.mean().shape).reshape(-1, item.alpha.shape[-1])
    shares = np.stack([rng.dirichlet(row, n) for row in alpha], axis=1)
    trials = np.broadcast_to(item.n, item.mean().shape[:-1]).astype(int)  # floats in SciPy 1.13
    return rng.multinomial(trials.ravel(), shares)


def _von_mises_fisher_moments(direction: Floats, kappa: float) -> tuple[Floats, Floats]:
    # The mean has length A = I(d/2) / I(d/2 − 1). Those Bessel functions underflow in high
    # dimensions and 1 − A cancels for large κ, so Perron's continued fraction gives κ/A − κ.
    d = len(direction)
    tail = 0.0
    for k in range(200, 0, -1):
        tail = (d + 2 * k - 1) * kappa / (d + k + 2 * kappa - tail)
    excess = d - tail
    across = 1 / (kappa + excess)
    trace = excess * across * (1 + kappa * across)
    along = max(trace - (d - 1) * across, 0.0)
    return kappa * across * direction, across * (1 - direction**2).clip(0) + along * direction**2
