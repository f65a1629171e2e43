"""Synthetic names and documents, with the skew and the near-duplicates of real ones."""

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

ONSETS = "_ s m b r l h k d t c g p n w f j v ch st br sh gr z tr fr th y kr sch cl ph qu"
VOWELS = "a e i o u a e ia ei ou y ee ai au oo"
CODAS = "_ _ n r l s m t ll nd rt ck ng tt ss rd z ch ld x"
ENDINGS = "_ _ _ son er man ez ton ley ski ov berg ini field sen escu"
TRADES = (
    "holdings group services capital partners international systems trading consulting energy "
    "properties technologies logistics foods construction medical motors media engineering"
)
LEGAL_FORMS = "inc llc ltd corp co gmbh limited lp sa plc"


def skewed(rng, items, size, offset=2):
    """Zipf-Mandelbrot draws: the first items are the commonest."""
    if isinstance(items, str):
        items = [item.strip("_") for item in items.split()]
    weights = 1 / (np.arange(len(items)) + offset)
    return np.asarray(items)[rng.choice(len(items), size, p=weights / weights.sum())]


def words(rng, count, endings):
    def syllables():
        return (
            skewed(rng, ONSETS, count, 6) + skewed(rng, VOWELS, count) + skewed(rng, CODAS, count)
        )

    third = np.where(rng.random(count) < 0.15, syllables(), "")
    return syllables() + syllables() + third + skewed(rng, endings, count)


def misspelt(rng, name):
    at, letter = rng.integers(len(name) - 1), chr(rng.integers(97, 123))
    edit = [letter, "", name[at] + letter, name[at] * 2][rng.integers(4)]
    return name[:at] + edit + name[at + 1 :]


def names(rng, count):
    """Half people and half firms; a fifth are then replaced by misspellings of others."""
    given = skewed(rng, words(rng, 3000, "_"), count, 10)
    family = skewed(rng, words(rng, count, ENDINGS), count, 30)
    firms = family + " " + skewed(rng, TRADES, count) + " " + skewed(rng, LEGAL_FORMS, count)
    listed = np.where(rng.random(count) < 0.5, given + " " + family, firms).tolist()
    for row, source in rng.integers(count, size=(count // 5, 2)):
        listed[row] = misspelt(rng, listed[source])
    return listed


def name_trigrams(rng, count, dtype):
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), dtype=dtype)
    return vectorizer.fit_transform(names(rng, count))


def documents(rng, count, dtype, vocabulary=50_000, topics=200):
    """TF-IDF of about 200 words each, a third of them from a topic's own ranking of the words."""
    lengths = rng.lognormal(5.1, 0.6, count).astype(int) + 5
    rows = np.repeat(np.arange(count), lengths)
    ranks = skewed(rng, np.arange(vocabulary), len(rows))
    shifts = rng.integers(vocabulary, size=topics)[rng.integers(topics, size=count)]
    columns = (ranks + shifts[rows] * (rng.random(len(rows)) < 1 / 3)) % vocabulary
    # Every tenth document is a revision of the one before it.
    revised = (rows % 10 == 8) & (rng.random(len(rows)) < 0.8)
    kept = (rows % 10 != 9) | (rng.random(len(rows)) < 0.2) | (np.diff(rows, prepend=-1) > 0)
    rows, columns = (
        np.r_[rows[kept], (rows[revised] + 1) % count],
        np.r_[columns[kept], columns[revised]],
    )
    counts = sp.csr_matrix((np.ones(len(rows), dtype), (rows, columns)), (count, vocabulary))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts)
