"""A co-expression network: genes that rise and fall together, or exactly oppose each other."""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

import dissim

rng = np.random.default_rng(3)
programs, module_of = rng.normal(size=(6, 80)), rng.integers(6, size=300)
levels = rng.choice([-1, 1], (300, 1)) * programs[module_of] + rng.normal(8, 0.35, (300, 80))
expression = pd.DataFrame(levels).add_prefix("gene ", axis=0).add_prefix("sample ", axis=1)

genes = dissim.Directions(expression, center=True)
network = dissim.within(genes, min_cos=0.8, form="abscos")
count, modules = connected_components(network)
print(f"{network.nnz // 2} links in {count} modules")
dissim.plot.heatmap(genes, form="cos").figure.savefig("coexpression.png", dpi=70)
