import functools
import inspect
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from dissim._kernels import dispatch
from dissim._kernels.screen import orthonormalize
from dissim._search import base, projection
from dissim._search.scan import Scan
from dissim._search.tree import Tree

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_itemcollected(item):
    """Marks the tests that choose their workers, start threads or have large inputs."""
    if hasattr(item, "function") and _is_threaded(item.function):
        item.add_marker("threaded")


@functools.cache
def _is_threaded(test):
    return bool(re.search("workers|Thread|large", inspect.getsource(test)))


@pytest.fixture(params=dispatch.usable_isas())
def isa(request):
    """Runs a test on every instruction set that this machine has."""
    before = dispatch.selected_isa()
    dispatch.select_isa(request.param)
    yield request.param
    dispatch.select_isa(before)


@pytest.fixture(params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(20021212)


@pytest.fixture(params=["at once", "exhaustive", "tree", "scan", "projected"])
def route(request, monkeypatch):
    """Forces a route, wherever it can apply. Any basis must do for a projection."""

    def choose(collection, queries, wanted, workers):
        sides = collection, queries
        if 0 in collection.shape or any(s._is_sparse or s._rows.is_streamed for s in sides):
            return None
        if request.param == "tree" and collection._is_euclidean and collection.shape[1] <= 32:
            return Tree(collection, workers)
        is_sifted = request.param in ("at once", "exhaustive")
        return None if is_sifted else Scan(collection, queries, wanted, workers)

    def basis_for(collection, *_):
        rows = np.nan_to_num(collection._values[:5].astype(np.float64))
        rows /= abs(rows).max(axis=1, keepdims=True) + 1e-300
        orthonormalize(rows)
        return rows.astype(np.float32)

    monkeypatch.setattr(base, "_route", choose)
    monkeypatch.setattr(base, "_is_better_sifted", lambda *_: False)
    monkeypatch.setattr(base, "_SETUP", 1e7 if request.param == "at once" else 0)
    if request.param == "projected":
        monkeypatch.setattr(projection, "basis_for", basis_for)
