"""Every case. The reference is tested on them against PyTorch, and the devices against the reference."""

from cases import (
    attention,
    blocks,
    convs,
    elementwise,
    graphs,
    images,
    indexing,
    joined,
    loops,
    matmuls,
    norms,
    pools,
    quantized,
    results,
    rows,
    schedules,
    shared,
    training,
    views,
)

OPS = [
    case
    for family in (
        elementwise,
        views,
        indexing,
        convs,
        matmuls,
        rows,
        norms,
        pools,
        quantized,
        training,
        attention,
    )
    for case in family.table
]
COMPOSITIONS = [
    *blocks.table,
    *graphs.table,
    *images.table,
    *images.transposed,
    *loops.table,
    *results.table,
    *schedules.table,
    *joined.table,
    *shared.table,
    *attention.given,
]
CONTRACTIONS = [
    *images.transposed,
    *convs.table,
    *matmuls.table,
    *blocks.table,
    *results.table,
    *schedules.table,
    *joined.table,
    *attention.table,
]
CASES = {case.name: case for case in (*OPS, *COMPOSITIONS)}

assert len(CASES) == len(OPS) + len(COMPOSITIONS), "two cases have one name"
