from dissim._types import Array

def summarise_groups(
    values: Array,
    columns: Array,
    starts: Array,
    weights: Array,
    order: Array,
    edges: Array,
    scale: Array | None,
    records: Array,
) -> None: ...
