"""Interpolation, one axis at a time.

PyTorch's rounding of coordinates has many special cases, so its own op is asked for the positions.
"""

import functools
import operator
from typing import Any

import numpy as np
import torch

from ferrule.composites.axes import along, replaced, take
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Array, DType, Value
from ferrule.net.shapes import require

# Up to here, an interpolated position is within half an element in f32.
_LONGEST_AXIS = 1 << 20


def _resized(call: Call, axis: int, line: Array) -> Array:
    """What the op makes of a line of numbers along one axis. The other sizes count: they choose a kernel."""
    require(len(line) <= _LONGEST_AXIS, f"a dimension of {len(line)} is too long")
    op: Any = call.node.target
    shape = call.node.all_input_nodes[0].meta["val"].shape
    probe = torch.from_numpy(line.astype(np.float32)).view(replaced([1] * len(shape), axis, -1))
    result = op(probe.expand(1, 1, *shape[2:]).contiguous(), *call.node.args[1:], **call.node.kwargs)
    return np.asarray(result.movedim(axis, 0).flatten(1)[:, 0].numpy())


@translates(*(f"upsample_nearest{count}d.vec" for count in (1, 2, 3)))
@translates(*(f"_upsample_nearest_exact{count}d.vec" for count in (1, 2, 3)))
def _nearest(call: Call, x: Value, *_geometry: object) -> Value:
    for axis in range(2, x.rank):
        x = take(x, axis, _resized(call, axis, np.arange(x.shape[axis])))
    return x


@translates("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def _linear(call: Call, x: Value, *_geometry: object) -> Value:
    x = call.widen(x)
    for axis in range(2, x.rank):
        old, new = np.arange(x.shape[axis]), np.arange(call.shape[axis])
        # Of the three elements around a position, a comb with a tooth at every third picks out one.
        shares = np.stack([_resized(call, axis, old % 3 == tooth) for tooth in range(3)])
        around = np.rint(_resized(call, axis, old)).astype(np.int64) + np.array([[-1], [0], [1]])
        used = shares[around % 3, new] != 0
        first, counts = around[used.argmax(0), new], used.sum(0)
        terms = []
        for tap in range(counts.max()):
            # Spare taps share the last one's weight, as a weight of 0 would turn an infinity into NaN.
            positions = first + np.minimum(tap, counts - 1)
            weights = shares[positions % 3, new] / np.where(tap < counts - 1, 1, counts.max() - counts + 1)
            terms.append(take(x, axis, positions) * along(x, axis, weights, DType.f32))
        x = functools.reduce(operator.add, terms)
    return call.promote(x)
