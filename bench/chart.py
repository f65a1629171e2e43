"""Draws the README's chart from benchmark results.

make bench ARGS="--benchmark-json=run.json"
python bench/chart.py run.json
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

CASES = {
    "array[f64-16]": "moments of samples, d = 16",
    "asg[f64-16]": "expected-distance matrix, d = 16",
    "sine[f32-16]": "sine matrix, d = 16",
    "sine[f32-512]": "sine matrix, d = 512",
    "knn[f32-isotropic-128]": "10 nearest, d = 128",
    "knn_few_dimensions[varied-3]": "10 nearest, d = 3",
    "self_join[f32-names-40000-0.8]": "near-duplicate names, sparse",
    "kmeans[f32-200000-20-70-2-noise]": "k-means of noise, 200,000 × 20",
    "dbscan[normal-0.08]": "DBSCAN, 100,000 × 3",
}


def draw(paths):
    results = {
        each["extra_info"]["case"]: each["extra_info"]
        for path in paths
        for each in json.loads(Path(path).read_text())["benchmarks"]
    }
    rows = [results[case] for case in CASES]
    figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
    ratios = [row["theirs"] / row["ours"] for row in rows]
    bars = ax.barh(list(CASES.values()), ratios, color="#3b7ea1")
    ax.bar_label(bars, [f" {x:.1f}× {row['peer']}" for x, row in zip(ratios, rows, strict=True)])
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.invert_yaxis()
    ax.set(xlabel="the best peer's time / dissim's", xlim=(0, 1.55 * max(ratios)))
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "speed.png", dpi=100)


if __name__ == "__main__":
    draw(sys.argv[1:])
