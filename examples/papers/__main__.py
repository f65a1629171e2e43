"""Re-run both papers' experiments and tables, and draw the figures: python examples/papers"""

import argparse
from functools import partial
from pathlib import Path

import experiments as ex
import numpy as np
from figures import DIMENSIONS, PANELS, draw_accuracy, draw_times
from tables import COSINES, show, triangle_tables


def means(scores):
    return {method: values.mean(axis=0) for method, values in scores.items()}


def show_accuracy(title, heading, columns, scores):
    count = len(next(iter(scores.values())))
    show(f"{title}: accuracy, mean of {count} seeds", heading, columns, means(scores), ".4f")
    if count > 1:
        error = max(values.std(axis=0, ddof=1).max() for values in scores.values()) / count**0.5
        print(f"largest standard error {error:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/experiments"), help="for figures")
    parser.add_argument(
        "--seeds", type=int, default=10, help="for 100 objects; ten times as many for 10 objects"
    )
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    options.out.mkdir(parents=True, exist_ok=True)

    scores = {1: ex.over_seeds(ex.experiment_1, options.seeds)}
    show_accuracy("Experiment 1", "samples", ex.SAMPLE_COUNTS, scores[1])
    wider = ex.over_seeds(partial(ex.experiment_1, spread="deviation"), options.seeds)
    show_accuracy("Experiment 1 with standard deviations", "samples", ex.SAMPLE_COUNTS, wider)

    scores[2] = ex.over_seeds(ex.experiment_2, options.seeds)
    show_accuracy("Experiment 2", "samples", ex.SAMPLE_COUNTS, scores[2])

    scores[3] = ex.over_seeds(ex.experiment_3, 10 * options.seeds)
    show_accuracy("Experiment 3", "samples", [100], scores[3])
    for (name, values), claim in zip(scores[3].items(), (0.98, 0.99), strict=True):
        print(f"the {name} is above {claim} for {np.mean(values > claim):.0%} of seeds")

    scores[4] = ex.over_seeds(ex.experiment_4, 10 * options.seeds)
    show_accuracy("Experiment 4", "dimensions", DIMENSIONS, scores[4])

    timed = {1: ex.times_1, 2: ex.times_2, 4: ex.times_4}
    times = {number: ex.over_seeds(experiment, 1) for number, experiment in timed.items()}
    for number, curves in times.items():
        rows = {method: values[0] * 1e6 for method, values in curves.items()}
        show(f"Experiment {number}: microseconds per pair", *PANELS[number][1:], rows, ".3f")

    show("The triangle inequality", "cosine of W and X", COSINES, triangle_tables(), ".6f")

    draw_accuracy(scores, options.out / "experiments-accuracy.png")
    draw_times(times, options.out / "experiments-time.png")
    print(f"\nThe figures are in {options.out}")


if __name__ == "__main__":
    main()
