"""Values with error bars into DBSCAN: a badly measured star cannot vouch for a cluster."""

import numpy as np
import pandas as pd

import dissim

rng = np.random.default_rng(1)
true = np.vstack([rng.normal([-3, 2], 0.2, (150, 2)), rng.normal([2, -1], 0.2, (100, 2))])
true = np.vstack([true, rng.normal(0, 3, (500, 2))])
errors = rng.lognormal(-2.3, 0.7, true.shape)
stars = pd.DataFrame(
    np.hstack([rng.normal(true, errors), errors]), columns=["u", "v", "e_u", "e_v"]
)

motions = dissim.Uncertain(stars[["u", "v"]], std=stars[["e_u", "e_v"]])
clusters = dissim.dbscan(motions, radius=0.4, form="root", min_samples=15)
print(pd.Series(clusters).value_counts().to_dict())
dissim.plot.scatter(motions, clusters).figure.savefig("error_bars.png", dpi=70)
