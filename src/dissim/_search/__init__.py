"""Exact searches: order, bound, screen, verify, collect. docs/search.md has the proofs.

`verbs` and `index` check the request; `nearest` and `threshold` own the results; `base` picks a
route, `tree` or `scan`, which turns a collector into a `job` for the workers.
"""
