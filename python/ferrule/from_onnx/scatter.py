"""Scatters at known indices, which is how exporters write an assignment to a slice."""

import math

import numpy as np

from ferrule.from_onnx.indexing import along, check_range, take
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Array, DType, Value, shapes
from ferrule.net.shapes import require

_MOST_UPDATES = 64


def _scatter(n: Node, x: Value, updates: Value, places: list[Array]) -> Value:
    """`places` has the updates' indices along each leading dimension. A round gives each row one update."""
    b, reduction = n.b, n.choice("reduction", ("none", "add", "mul", "max", "min"))
    leading = x.shape[: len(places)]
    for indices, size in zip(places, leading, strict=True):
        check_range(indices, size)
    targets = np.ravel_multi_index(tuple(places), leading, mode="wrap").reshape(-1)
    most = int(np.bincount(targets).max())
    require(most <= _MOST_UPDATES, f"more than {_MOST_UPDATES} updates of one element are not supported")
    rows, updates = b.reshape(x, (math.prod(leading), -1)), b.reshape(updates, (targets.size, -1))
    pending = np.arange(targets.size)
    while pending.size:
        reached, first = np.unique(targets[pending], return_index=True)
        sources = np.full(rows.shape[0], -1)
        sources[reached] = pending[first]
        new = take(b, updates, sources, 0)
        if reduction != "none":
            new = b.binary(reduction, rows, new)
        rows = b.select(along(b, sources >= 0, 0, 2, DType.i1), new, rows)
        pending = np.delete(pending, first)
    return b.reshape(rows, x.shape)


def _scatter_nd(n: Node) -> Value:
    x, indices, updates = n.value(0), n.constant(1), n.value(2)
    shapes.parameters(indices.shape[:-1] + x.shape[indices.shape[-1] :], updates=updates)
    return _scatter(n, x, updates, list(np.moveaxis(indices, -1, 0)))


def _scatter_elements(n: Node) -> Value:
    x, indices, updates = n.value(0), n.constant(1), n.value(2)
    shapes.parameters(indices.shape, updates=updates)
    require(indices.ndim == x.rank, f"the indices need rank {x.rank}, got {indices.ndim}")
    places: list[Array] = list(np.unravel_index(np.arange(indices.size), indices.shape))
    places[shapes.axis(n.attribute("axis"), x.rank)] = indices.reshape(-1)
    return _scatter(n, x, updates, places)


TRANSLATORS: dict[str, Translator] = {"ScatterElements": _scatter_elements, "ScatterND": _scatter_nd}
