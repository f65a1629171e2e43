"""The dense cases with our collections built beforehand, which shows what building them costs.

The peers still start from the arrays.
"""

from sweeps import dense


def cases(rng, workers):
    for verb, *rest in dense.cases(rng, workers, is_prepared=True):
        yield f"{verb}, ready", *rest
