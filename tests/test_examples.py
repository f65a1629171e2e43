"""Each example runs, and finds what was planted in its data."""

import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield lambda name: runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    plt.close("all")


def test_cell_types(run):
    closest = run("cell_types")["closest"]
    assert len(closest) == 7
    assert all(kind.split()[0] == other.split()[0] for kind, other in closest.items())


def test_error_bars(run):
    found = run("error_bars")
    clusters, is_vague = found["clusters"], found["motions"].trace > 0.16
    assert clusters.max() == 1
    assert (clusters[is_vague] == -1).all()
    assert np.mean(clusters[:250][~is_vague[:250]] >= 0) > 0.85


def test_probabilistic_embeddings(run):
    found = run("probabilistic_embeddings")
    assert found["on_topic"] > 0.99
    assert found["vague"] < found["vague_by_means"] / 2


def test_coexpression(run):
    found = run("coexpression")
    assert adjusted_rand_score(found["modules"], found["module_of"]) == 1


def test_snapshots(run):
    found = run("snapshots")
    np.testing.assert_allclose(found["in_l2"], found["exact"], rtol=1e-5)


def test_near_duplicates(run):
    pairs = run("near_duplicates")["pairs"]
    assert sorted(zip(pairs.row, pairs.col, strict=True)) == [(0, 2), (1, 4), (3, 6)]
