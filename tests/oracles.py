"""Slow, plain formulas in extended precision, and data that is hard on the fast ones."""

import subprocess
import sys
import textwrap

import numpy as np

TOLERANCE = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-11}
DIRECTION_FORMS = ("sine", "squared", "cos", "abscos", "cos2")


def expected(A, B, form="squared"):
    """From the stored means and traces, by differences."""
    a, b = A.mean.astype(np.longdouble), B.mean.astype(np.longdouble)
    between = np.array([((row - b) ** 2).sum(axis=1) for row in a]).reshape(len(a), len(b))
    value = between + A.trace.astype(np.longdouble)[:, None] + B.trace
    return np.sqrt(value) if form == "root" else value


def angles(x, y, form="sine", center=False, inner=None):
    """From the vectors given, as the length of the orthogonal component."""
    wide = np.result_type(x, y, np.longdouble, *([] if inner is None else [inner]))

    def times_inner(v):
        return v if inner is None else v * inner if inner.ndim == 1 else v @ inner.T.astype(wide)

    def product(u, v):
        return (u.conj() * times_inner(v)).sum(axis=-1, keepdims=True)

    def unit(v):
        v, one = v.astype(wide), np.ones(v.shape[1], wide)
        for _ in range(3 * center):
            v = v - product(one, v) / product(one, one)
        return v / np.sqrt(product(v, v).real)

    u, v = unit(x), unit(y)
    cos = np.array([product(row, v)[:, 0] for row in u])
    if form in ("sine", "squared"):
        residuals = (v - c[:, None] * row for row, c in zip(u, cos, strict=True))
        squared = np.array([product(r, r)[:, 0].real for r in residuals])
        return squared if form == "squared" else np.sqrt(squared)
    return {"cos": cos, "abscos": abs(cos), "cos2": abs(cos) ** 2}[form]


def assert_expected(actual, exact):
    np.testing.assert_allclose(actual, exact, rtol=TOLERANCE[actual.dtype], atol=0)


def assert_angles(actual, exact, form="sine", conditioning=1):
    precision = np.finfo(actual.dtype)
    tolerance, floor = TOLERANCE[precision.dtype] * conditioning, 8 * precision.eps * conditioning
    if form in ("sine", "squared"):
        np.testing.assert_allclose(actual, exact, rtol=tolerance, atol=floor, equal_nan=False)
    else:
        np.testing.assert_allclose(actual, exact, rtol=0, atol=tolerance, equal_nan=False)
    assert (abs(actual) <= 1 + precision.eps * np.iscomplexobj(actual)).all()
    assert form == "cos" or (actual >= 0).all()


HARD_KINDS = ("isotropic", "offset", "clusters", "duplicates", "parallel", "outlier", "flat")


def hard_rows(kind, rng, count, features, dtype):
    """Rows on which the product formula cancels, each kind in its own way."""

    def noise(rows=count):
        values = rng.standard_normal((rows, features))
        if np.dtype(dtype).kind == "c":
            values = values + 1j * rng.standard_normal((rows, features))
        return values

    tiny = np.finfo(dtype).eps ** rng.uniform(0.1, 1, (count, 1))
    signs = rng.choice([-1, 1], (count, 1))
    rows = noise()
    if kind == "offset":
        rows += 1 / np.sqrt(np.finfo(dtype).eps)
    elif kind == "clusters":
        rows = 100 * noise(3)[rng.integers(3, size=count)] + tiny * rows
    elif kind == "duplicates":
        rows[::7] = rows[0]
        rows[3::11] = -rows[0] + (tiny * noise())[3::11]
    elif kind == "parallel":
        rows = signs * (noise(1) + tiny * rows) * rng.uniform(0.5, 2, (count, 1))
    elif kind == "outlier":
        rows[::17] *= 1e6
    elif kind == "flat":  # equal terms round the same way, so their errors add up
        rows = signs * rng.uniform(1, 1.5, (count, 1)) * np.ones_like(rows)
        rows[:, ::2] *= rng.uniform(1, 1.5, (count, 1))
    return rows.astype(dtype)


def run_python(code, **options):
    """Run a program in a new interpreter and return the finished process."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def moments(objects, weights=None):
    """Each object's mean and trace in extended precision, about its heaviest sample."""
    means, traces = [], []
    for i, samples in enumerate(objects):
        x = np.asarray(samples, np.longdouble).reshape(len(samples), -1)
        w = np.ones(len(x), x.dtype) if weights is None else np.asarray(weights[i], x.dtype)
        pivot, share = x[w.argmax()], w / w.sum()
        gaps = np.ascontiguousarray((x - pivot).T)
        step = (gaps * share).sum(axis=1)
        means.append(pivot + step)
        traces.append((np.square(gaps - step[:, None]) * share).sum())
    return np.array(means), np.array(traces)


def assert_moments(U, objects, weights=None):
    mean, trace = moments(objects, weights)
    np.testing.assert_allclose(U.trace, trace, rtol=1e-10, atol=0, equal_nan=False)
    assert (abs(U.mean - mean) <= 2e-16 * abs(mean) + 1e-11 * np.sqrt(trace)[:, None]).all()
    assert U.count.tolist() == [len(samples) for samples in objects]
