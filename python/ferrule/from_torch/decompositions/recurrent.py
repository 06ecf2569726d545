"""Recurrent layers, unrolled: over a packed sequence, and in training, where a loop would have no gradient.

PyTorch's own decompositions leave out the dropout between the layers of a stack.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._decomp import decompositions, get_decompositions
from torch.utils import _pytree as pytree

from ferrule.from_torch.decompositions.table import decomposes

aten = torch.ops.aten

UNROLLED_FOR_TRAINING: dict[Any, Callable[..., Any]] = {}


def true_lstm_states() -> contextlib.AbstractContextManager[object]:
    """PyTorch 2.11 traces an LSTM's last states with one axis too many."""
    run: Callable[..., Any] = decompositions.one_layer_lstm

    def run_layer(x: Tensor, starts: tuple[Tensor, ...], *arguments: Any, **options: Any) -> Any:
        y, ends = run(x, starts, *arguments, **options)
        return y, tuple(end.view_as(start) for end, start in zip(ends, starts, strict=True))

    return mock.patch.object(decompositions, "one_layer_lstm", run_layer)


def _stack(run: Callable[..., Any], is_packed: bool, x: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    """Lets `run` do one layer at a time. A packed sequence has its batch sizes as a second argument."""
    packing, rest = arguments[:is_packed], arguments[is_packed:]
    starts, weights, has_biases, layers, rate, is_training, bidirectional, *batch_first = rest
    if not (is_training and rate):
        return tuple(run(x, *arguments))
    directions, count, ends = 2 if bidirectional else 1, len(weights) // layers, []
    for layer in range(layers):
        if layer:
            x = torch.dropout(x, rate, train=True)
        own = functools.partial(torch.narrow, dim=0, start=layer * directions, length=directions)
        state = pytree.tree_map(own, starts), weights[layer * count : (layer + 1) * count]
        x, *end = run(x, *packing, *state, has_biases, 1, 0.0, is_training, bidirectional, *batch_first)
        ends.append(end)
    return x, *(torch.cat(states) for states in zip(*ends, strict=True))


for _op, _run in get_decompositions([aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu]).items():
    if str(_op).endswith(".data"):
        decomposes(_op)(functools.partial(_stack, _run, True))
    else:
        UNROLLED_FOR_TRAINING[_op] = functools.partial(_stack, _run, False)
