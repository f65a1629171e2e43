"""The three tables of the orthogonal-dissimilarity paper, and printing."""

import numpy as np

import dissim
from dissim import bounds

COSINES = {"0": 0, "1/2": 1 / 2, "√2/2": np.sqrt(2) / 2, "√3/2": np.sqrt(3) / 2}


def triangle_tables():
    cos = np.array(list(COSINES.values()))
    w, x = np.tile([1.0, 0.0], (len(cos), 1)), np.c_[cos, np.sqrt(1 - cos**2)]
    bisector = dissim.Directions(w + x)
    return {
        "Table 1, loose factor": bounds.loose_triangle_factor(cos),
        "Table 2, sharp factor": bounds.triangle_factor(cos),
        "Table 3, d(W,X)": dissim.paired(dissim.Directions(w), x),
        "Table 3, d(W,Y) + d(Y,X)": dissim.paired(bisector, w) + dissim.paired(bisector, x),
    }


def show(title, heading, columns, rows, style):
    print(f"\n{title}\n{heading:<26}" + "".join(f"{column:>10}" for column in columns))
    for name, values in rows.items():
        print(f"{name:<26}" + "".join(f"{value:>10{style}}" for value in values))
