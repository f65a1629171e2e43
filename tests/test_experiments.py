import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("figures")
    command = [sys.executable, "-Xutf8", ROOT / "examples/papers", "--seeds", "1", "--out", out]
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout, out


def row(text, title, name):
    line = re.search(rf"^{re.escape(name)} +(.*)", text[text.index(title) :], re.MULTILINE)
    return np.array(line[1].split(), float)


def test_asg_is_about_as_accurate_as_the_paper_says(run):
    text, _ = run
    assert row(text, "Experiment 1:", "ASG")[[0, -1]] == pytest.approx([0.977, 0.990], abs=0.004)
    assert row(text, "Experiment 2:", "ASG")[[0, -1]] == pytest.approx([0.988, 0.997], abs=0.004)
    assert row(text, "Experiment 3:", "worst of six") > 0.98
    assert (row(text, "Experiment 4:", "ASG") > 0.97).all()


def test_what_does_not_reproduce(run):
    text, _ = run
    assert (row(text, "Experiment 1:", "GAPS ±3σ") > row(text, "Experiment 1:", "ASG")).all()
    assert (row(text, "Experiment 1:", "DM") > 0.93).all()
    assert (np.diff(row(text, "Experiment 4:", "ASG")) > 0).all()


def test_the_tables_are_printed(run):
    assert row(run[0], "The triangle", "Table 3, d(W,Y) + d(Y,X)")[-1] == 0.517638


@pytest.mark.parametrize("name", ["accuracy", "time"])
def test_the_figures_are_drawn(run, name):
    assert imread(run[1] / f"experiments-{name}.png")[..., :3].std() > 0.05
