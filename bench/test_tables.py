"""Moments of a data frame's groups, beside that library's own group-by."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dissim import Uncertain

ROWS, GROUPS, FEATURES = 2_000_000, 20_000, 8


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("kind", ["integers", "strings", "categories", "dates", "two columns"])
def test_frame_groups(compare, kind, library, rng):
    codes = rng.integers(GROUPS, size=ROWS)
    names = pd.Categorical.from_codes(codes, [f"group {code}" for code in range(GROUPS)])
    keys = {
        "integers": lambda: {"g": codes},
        "strings": lambda: {"g": names.astype("str")},
        "categories": lambda: {"g": names},
        "dates": lambda: {"g": pd.Timestamp("1970") + pd.to_timedelta(codes, "D")},
        "two columns": lambda: {"g": np.array(["north", "south"])[codes % 2], "h": codes // 2},
    }[kind]()
    frame = pd.DataFrame(rng.standard_normal((ROWS, FEATURES))).add_prefix("x").assign(**keys)
    ours = frame if library == "pandas" else pl.from_pandas(frame)

    def with_pandas():
        grouped = frame.groupby(list(keys), observed=True)
        return grouped.mean(), grouped.var(ddof=0).sum(axis=1)

    compare(lambda: Uncertain.from_samples(ours, groups=list(keys)), {"pandas": with_pandas}, 1)
