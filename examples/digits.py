"""The main job, on the handwritten digits that ship with scikit-learn.

Each digit class is an uncertain object whose samples are its images; each image is a direction.
"""

import time

import numpy as np
from sklearn.datasets import load_digits

import dissim

images, digits = load_digits(return_X_y=True)
dissim.show_config()

classes = dissim.Uncertain.from_samples(images, groups=digits)
expected = dissim.cdist(classes)
print(f"\n{classes}\nExpected squared distance between an image of one digit and one of another:")
print("  " + "".join(f"{label:6}" for label in classes.labels))
for label, row in zip(classes.labels, expected, strict=True):
    print(f"{label} " + "".join(f"{value:6.0f}" for value in row))

pair_by_pair = dissim.reference.prs(images[digits == 3], images[digits == 8])
print(f"3 against 8: {expected[3, 8]:.6f}; averaging every pair of images: {pair_by_pair:.6f}")

start = time.perf_counter()
sines = dissim.cdist(dissim.Directions(images))
print(f"\nSines between all {len(images)} images in {1e3 * (time.perf_counter() - start):.1f} ms.")
np.fill_diagonal(sines, np.inf)
agreement = np.mean(digits[sines.argmin(axis=1)] == digits)
print(f"An image's nearest by sine shows the same digit {agreement:.1%} of the time.")
