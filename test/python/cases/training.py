"""The ops of a training step. test_gradients.py has the rules of the gradient."""

import torch

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F32, I64

table = Table("training")


@table.case()
def dropout(p):
    generator, x = p.state([7, 3], dtype=I64), p.input(5, 6, 7)
    return {
        "elements": p.dropout(x, p.random(generator, x.shape, stream=0), rate=0.3),
        "channels": p.dropout(x, p.random(generator, (5, 6, 1), stream=1), rate=0.5),
        "none": p.dropout(p.detach(x), p.random(generator, (7,), stream=2), rate=0.0),
    }


@table.case(dtypes=[F32], accuracy=Accuracy.EXACT)
def ties(p):
    x = p.input(of=torch.tensor([[[1, 3], [3, 1]], [[2, 2], [2, 2]]]))
    x.twin.requires_grad_()
    return {
        "shared": p.gradient(p.reduce("max", x, axes=[1, 2]), x),
        "first_max": p.gradient(p.reduce("max", x, axes=[1, 2], keep_dims=True, first=True), x),
        "first_min": p.gradient(p.reduce("min", x, axes=[2], first=True), x),
        "detached": p.gradient(x * p.detach(x), x),
    }
