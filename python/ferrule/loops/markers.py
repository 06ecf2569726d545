"""The two ops that enclose the body of a loop in an exported graph.

PyTorch's own loops hold their bodies as graphs, which only Dynamo can trace. Between markers the body is part
of the model's graph, and so is decomposed, named and given its weights like the rest.
"""

from typing import NoReturn

import torch
from torch import Tensor

from ferrule.errors import ModelError


def _refuse() -> NoReturn:
    raise ModelError("only ferrule.compile() can run an exported program that holds a ferrule.loop")


@torch.library.custom_op("ferrule::loop_begin", mutates_args=(), schema="(int count, Tensor[] x) -> Tensor[]")
def _begin(_count: int, _carried: list[Tensor]) -> list[Tensor]:
    """Gives the counter, and then the carried values as the body sees them."""
    _refuse()


@torch.library.custom_op("ferrule::loop_end", mutates_args=(), schema="(Tensor i, Tensor[] y) -> Tensor[]")
def _end(_counter: Tensor, _yielded: list[Tensor]) -> list[Tensor]:
    """Gives the results of the loop that the counter belongs to."""
    _refuse()


@_begin.register_fake
def _trace_begin(_count: int, carried: list[Tensor]) -> list[Tensor]:
    return [carried[0].new_empty((), dtype=torch.int64), *map(torch.empty_like, carried)]


@_end.register_fake
def _trace_end(_counter: Tensor, yielded: list[Tensor]) -> list[Tensor]:
    return [torch.empty_like(value) for value in yielded]


BEGIN = torch.ops.ferrule.loop_begin.default
END = torch.ops.ferrule.loop_end.default
