"""The four experiments of the expected-distance paper. docs/experiments.md gives the reading."""

import itertools
import timeit
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.spatial import distance

import dissim
from dissim import Uncertain, reference
from dissim.shapes import Ball, Box, Gaussian, Mixture

SAMPLE_COUNTS = [side**2 for side in range(8, 19, 2)]
SAMPLES_BY_DIMENSION = {2: 16**2, 3: 6**3, 4: 4**4}


def gaussian_mixtures(count, d, rng, *, spread="variance"):
    """Objects of four round Gaussians, whose means are between 1 and 10 apart."""
    objects = []
    while len(objects) < count:
        means = Ball(np.zeros(d), 5).sample(4, rng)
        if distance.pdist(means).min() >= 1:
            means += rng.uniform(0, 100, d) - means.mean(axis=0)
            variances = rng.uniform(1, 10, 4) ** (1 if spread == "variance" else 2)
            objects.append(Mixture(map(Gaussian, means, variances)))
    return objects


def random_grids(count, rng):
    """Rectangles of 14 by 14 cells, with random probabilities."""
    sides = rng.uniform(0, 10, (count, 2))
    corners = rng.uniform(0, 100 - sides)
    return [
        reference.grid_from_density(lambda cells: rng.random(len(cells)), low, high, 14)
        for low, high in zip(corners, corners + sides, strict=True)
    ]


def discs(count, rng):
    return [Ball(rng.uniform(0, 100, 2), rng.uniform(1, 5)) for _ in range(count)]


def domain(mixture, reach):
    """The box that holds every component out to `reach` standard deviations."""
    means = np.array([part.mean for part in mixture.components])
    margins = reach * np.sqrt([part.var for part in mixture.components])
    return Box((means - margins).min(axis=0), (means + margins).max(axis=0))


def grid(mixture, cells, reach=3):
    box = domain(mixture, reach)
    return reference.grid_from_density(
        mixture, box.low, box.high, round(cells ** (1 / box.low.size))
    )


def sampled(objects, samples, rng):
    return np.array([each.sample(samples, rng) for each in objects])


def accuracy(estimate, truth):
    """One minus the mean relative error over all pairs of different objects."""
    return 1 - np.mean(abs(dissim.pdist(estimate) / dissim.pdist(truth) - 1))


def accuracies(objects, samples, rng, reaches=()):
    truth = Uncertain.from_objects(objects)
    asg = Uncertain.from_samples(sampled(objects, samples, rng))
    scores = {"ASG": accuracy(asg, truth), "DM": accuracy(Uncertain(asg.mean), truth)}
    for reach in reaches:
        # GAPS equals ASG on the grids' weighted moments, which is far quicker to compute.
        grids = Uncertain.from_objects(grid(each, samples, reach) for each in objects)
        scores[f"GAPS ±{reach}σ"] = accuracy(grids, truth)
    return scores


def over_seeds(experiment, seeds):
    """{method: array of shape (seeds, settings)} from a generator of {method: score}."""
    scores = defaultdict(list)
    for seed in range(seeds):
        for setting in experiment(np.random.default_rng(seed)):
            for method, score in setting.items():
                scores[method].append(score)
    return {method: np.reshape(values, (seeds, -1)) for method, values in scores.items()}


def experiment_1(rng, spread="variance"):
    objects = gaussian_mixtures(100, 2, rng, spread=spread)
    return [accuracies(objects, samples, rng, (3, 1)) for samples in SAMPLE_COUNTS]


def experiment_2(rng):
    objects = random_grids(100, rng)
    return [{"ASG": accuracies(objects, samples, rng)["ASG"]} for samples in SAMPLE_COUNTS]


def experiment_3(rng):
    objects = discs(10, rng)
    repeats = [accuracies(objects, 100, rng)["ASG"] for _ in range(6)]
    return [{"worst of six": min(repeats), "mean of six": np.mean(repeats)}]


def experiment_4(rng):
    return [
        accuracies(gaussian_mixtures(10, d, rng), samples, rng, (3, 1))
        for d, samples in SAMPLES_BY_DIMENSION.items()
    ]


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=5))


def times(objects, samples, rng):
    """Seconds per pair for each literal method, and for the library on all pairs at once."""
    draws = sampled(objects, samples, rng)
    needs_grids = isinstance(objects[0], Mixture)
    grids = [grid(each, samples) for each in objects[:5]] if needs_grids else objects[:5]

    def per_pair(method, inputs):
        pairs = list(itertools.combinations(inputs, 2))
        return seconds(lambda: [method(a, b) for a, b in pairs]) / len(pairs)

    result = {
        "GAPS": per_pair(reference.gaps, grids),
        "PRS": per_pair(reference.prs, draws[:5]),
        "PGM": per_pair(partial(reference.pgm, rng=0), draws[:5]),
        "ASG": per_pair(reference.asg, draws[:5]),
        "DM": per_pair(reference.dm, draws[:5]),
    }
    pairs = len(objects) * (len(objects) - 1) / 2
    result["dissim, all pairs"] = (
        seconds(lambda: dissim.pdist(Uncertain.from_samples(draws))) / pairs
    )
    if needs_grids:
        result["one GAPS grid"] = seconds(lambda: grid(objects[0], samples))
    return result


def times_1(rng):
    objects = gaussian_mixtures(100, 2, rng)
    return [times(objects, samples, rng) for samples in SAMPLE_COUNTS]


def times_2(rng):
    objects = random_grids(100, rng)
    rows = [times(objects, samples, rng) for samples in SAMPLE_COUNTS]
    return [{name: row[name] for name in ("GAPS", "ASG", "dissim, all pairs")} for row in rows]


def times_4(rng):
    return [
        times(gaussian_mixtures(10, d, rng), samples, rng)
        for d, samples in SAMPLES_BY_DIMENSION.items()
    ]
