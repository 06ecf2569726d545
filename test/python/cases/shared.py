"""Layers whose gates, norms and concats share the kernels of tensor-core products."""

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F16

table = Table("shared", dtypes=[F16], accuracy=Accuracy.NETWORK)


def linear(p, x, channels):
    return p.linear(x, p.weight(channels, x.shape[-1]), p.weight(channels))


@table.case()
def gated_block(p):
    x = linear(p, p.input(70, 16), 48) + p.input(70, 48)
    normal = p.layer_norm(x, scale=p.weight(48), shift=p.weight(48))
    return {"x": x, "y": linear(p, p.silu(linear(p, normal, 40)) * linear(p, normal, 40), 48) + normal}


@table.case()
def branches(p):
    left, right = (p.relu(linear(p, p.input(70, 16), channels)) for channels in (16, 24))
    return linear(p, p.concat(left, right, axis=1), 16)
