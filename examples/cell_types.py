"""Groups of cells: how far apart are cell types, counting the variety within each?"""

import numpy as np
import pandas as pd

import dissim

rng = np.random.default_rng(0)
lineages = {"T": ["CD4", "CD8", "regulatory"], "B": ["naive", "memory"], "myeloid": ["mono", "DC"]}
tables = []
for lineage, kinds in lineages.items():
    shared = rng.normal(0, 1.5, 30)
    for kind in kinds:
        expression = rng.normal(shared + rng.normal(0, 0.5, 30), rng.uniform(0.3, 0.9), (400, 30))
        tables.append(pd.DataFrame(expression).add_prefix("gene ").assign(type=f"{lineage} {kind}"))
cells = pd.concat(tables)

types = dissim.Uncertain.from_samples(cells, groups="type")
_, nearest = dissim.knn(types, k=1)
closest = dict(zip(types.labels.tolist(), types.labels[nearest[:, 0]].tolist(), strict=True))
print(closest)
dissim.plot.heatmap(types).figure.savefig("cell_types.png", dpi=70)
