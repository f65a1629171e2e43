"""Simulation snapshots under a mass matrix: angles between fields, whatever the mesh."""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse

import dissim

x = np.linspace(0, 1, 5001) ** 3  # most nodes crowd near 0
h = np.diff(x)
mass = scipy.sparse.diags_array([h / 6, (np.r_[h, 0] + np.r_[0, h]) / 3, h / 6], offsets=[-1, 0, 1])

# Heat flow in a rod: the second mode dies out, and the field turns towards the first.
times = np.linspace(0, 0.8, 41)
first, second = np.sin(np.pi * x), np.sin(2 * np.pi * x)
share = 3 * np.exp(-3 * np.pi**2 * times)
fields = np.exp(-(np.pi**2) * times)[:, None] * (first + share[:, None] * second)

in_l2 = dissim.cdist(dissim.Directions(fields, inner=mass), first)[:, 0]
by_nodes = dissim.cdist(dissim.Directions(fields), first)[:, 0]
exact = share / np.hypot(1, share)
errors = [abs(sines / exact - 1).max() for sines in (in_l2, by_nodes)]
print(f"largest relative error: {errors[0]:.0e} in L2, {errors[1]:.0%} by nodes")

figure, ax = plt.subplots(layout="constrained")
ax.plot(times, in_l2 / exact, "o", label="with the mass matrix")
ax.plot(times, by_nodes / exact, "x", label="nodal values alone")
ax.set(
    xlabel="time (the sine falls from 0.95 to 2e-10)",
    ylabel="sine to the first mode / its exact value",
)
ax.legend()
figure.savefig("snapshots.png", dpi=70)
