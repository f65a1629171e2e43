"""Pickles written by format 1 must open in every later version. Never regenerate these files."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import dissim

STORED = Path(__file__).with_name("stored")
KINDS = ["uncertain", "directions", "sparse", "accumulator", "index", "kmeans"]


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "dissim" or module.partition(".")[0] == "numpy"
        return super().find_class(module, name)


def load(kind):
    return PlainUnpickler(io.BytesIO((STORED / f"format1-{kind}.pickle").read_bytes())).load()


def test_uncertain(isa):
    U = load("uncertain")
    assert (U.labels.tolist(), U.features.tolist(), U.count.tolist()) == (
        ["a", "b"],
        ["x", "y"],
        [2, 1],
    )
    assert dissim.cdist(U, [[7, 4]]).ravel().tolist() == [30, 0]


def test_directions(isa):
    L = load("directions")
    assert (L.labels.tolist(), L.dtype) == (["p", "q"], np.float32)
    assert dissim.pdist(L, form="cos") == pytest.approx(-1 / 7, abs=1e-6)
    assert dissim.cdist(L, [[6, 5, 5]])[0] < 1e-6
    assert dissim.pdist(load("sparse")) == pytest.approx(0.8)


def test_accumulator(isa):
    U = load("accumulator").update([[5, 0]], ["a"]).result()
    assert (U.count.tolist(), U.mean.tolist(), U.features.tolist()) == ([3], [[3, 0]], ["x", "y"])
    assert U.trace == pytest.approx(8 / 3)


def test_index_and_kmeans(isa):
    assert [part.tolist() for part in load("index").knn([[7, 4]], k=2)] == [[[0, 30]], [[1, 0]]]
    assert load("kmeans").predict([[8, 5], [1, 1]]).tolist() == [1, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_newer_format_is_refused(kind):
    stored = load(kind)
    with pytest.raises(ValueError, match=r"stored in format 2.*upgrade dissim"):
        stored.__setstate__(stored.__getstate__() | {"format": 2})


CHAIN = sp.diags_array([1.0, 4, 1], offsets=[-1, 0, 1], shape=(3, 3))


@pytest.mark.parametrize(
    ("collection", "path", "damage"),
    [
        (dissim.Uncertain(np.eye(3)), ("fields", "mean"), lambda mean: mean * np.nan),
        (dissim.Uncertain(np.eye(3)), ("fields", "trace"), lambda trace: trace - 1),
        (dissim.Uncertain(np.eye(3)), ("fields", "trace"), lambda trace: trace[:2]),
        (dissim.Directions(np.eye(3)), ("fields", "unit"), lambda unit: unit * 1e300),
        (
            dissim.Directions(np.eye(3), inner=[1, 2, 3]),
            ("settings", "inner", "roots"),
            lambda r: r[:2],
        ),
        (
            dissim.Directions(np.eye(3), inner=CHAIN),
            ("settings", "inner", "indices"),
            lambda i: i + 2**30,
        ),
    ],
)
def test_a_damaged_state_is_refused(collection, path, damage):
    holder = state = pickle.loads(pickle.dumps(collection.__getstate__()))
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = damage(holder[path[-1]])
    with pytest.raises(ValueError, match=r"damaged|must agree"):
        type(collection).__new__(type(collection)).__setstate__(state)
