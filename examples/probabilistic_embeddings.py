"""Retrieval with embeddings that come with a log-variance: vague items sink in the ranking."""

import numpy as np

import dissim

rng = np.random.default_rng(2)
topics = rng.normal(size=(200, 32))


def encode(topic_of, vagueness):
    """A stand-in for a model, which knows how noisy each of its outputs is."""
    std = np.broadcast_to(vagueness[:, None], (len(topic_of), 32))
    return np.float32(rng.normal(topics[topic_of], std)), np.float32(2 * np.log(std))


item_topics, query_topics = rng.integers(200, size=20_000), rng.integers(200, size=500)
vagueness = rng.choice([0.5, 0.8], len(item_topics))
mean, logvar = encode(item_topics, vagueness)
queries, query_logvar = encode(query_topics, np.full(500, 0.6))

index = dissim.Index(dissim.Uncertain(mean, logvar=logvar))
_, found = index.knn(dissim.Uncertain(queries, logvar=query_logvar), k=30)
_, by_means = dissim.knn(queries, dissim.Uncertain(mean), k=30)

on_topic = np.mean(item_topics[found] == query_topics[:, None])
vague, vague_by_means = (np.mean(vagueness[each] > 0.5) for each in (found, by_means))
print(
    f"{on_topic:.1%} on topic; {vague:.1%} vague, against {vague_by_means:.1%} by the means alone"
)
