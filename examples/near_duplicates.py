"""Near-duplicate names, by the cosine of their character trigrams."""

import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import dissim

names = [
    "Northfield Grain Cooperative",
    "Blue Heron Logistics Ltd",
    "Northfield Grain Co-operative",
    "Quartz Valley Instruments",
    "BLUE HERON LOGISTICS",
    "Northgate Timber",
    "Quartz Valey Instruments",
]

trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(names)
pairs = scipy.sparse.triu(dissim.within(dissim.Directions(trigrams), min_cos=0.8))
for i, j, cosine in zip(pairs.row, pairs.col, pairs.data, strict=True):
    print(f"{cosine:.2f}  {names[i]}  ~  {names[j]}")
