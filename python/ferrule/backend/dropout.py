"""Dropout whose masks follow from a key, which PyTorch draws once for each call of a graph.

A mask is then a pure function. The backward pass computes it again, and no call waits for the GPU to seed
a model.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ferrule.backend.editing import at_start, make_argument
from ferrule.composites.randomness import SEED_LIMIT, keyed_uniform
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Value


def _trace_uniform(_key: Tensor | None, _stream: int, shape: Sequence[int], device: torch.device) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=device)


# It has no kernel in PyTorch, since both passes must get the same numbers.
torch.library.define("ferrule::uniform", "(Tensor? key, int stream, SymInt[] shape, Device device) -> Tensor")
torch.library.register_fake("ferrule::uniform", _trace_uniform)


@translates("ferrule::uniform")
def _translate_uniform(call: Call, key: Value, stream: int, *_shape_and_place: object) -> Value:
    return keyed_uniform(key, call.shape, stream)


def native_dropout(x: Tensor, rate: float, is_training: bool | None) -> tuple[Tensor, Tensor]:
    if is_training is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    return dropped(x, draw(x.shape, x.device), rate)


def draw(shape: Sequence[int], device: torch.device) -> Tensor:
    """Numbers from 0 to below 1, once `give_keys` has completed the op."""
    if free_unbacked_symbols(list(shape)):  # A shape that depends on the data is left to PyTorch.
        return torch.rand(shape, dtype=torch.float32, device=device)
    draws: Tensor = torch.ops.ferrule.uniform(None, 0, shape, device)
    return draws


def dropped(x: Tensor, draws: Tensor, rate: float) -> tuple[Tensor, Tensor]:
    """The result and its mask."""
    kept = draws >= rate
    return x * kept * (1 / (1 - rate) if rate < 1 else 0.0), kept


def give_keys(graph: fx.Graph) -> None:
    """Draws the key at the start of the graph, and gives each mask a stream of its own."""
    draws = graph.find_nodes(op="call_function", target=torch.ops.ferrule.uniform.default)
    if not draws:
        return
    like = draws[0].meta["val"]
    with at_start(graph):
        key = graph.call_function(draw_key, (like.device,))
    with like.fake_mode:
        key.meta["val"] = draw_key(like.device)
    for stream, node in enumerate(draws):
        node.args = (key, stream, *node.args[2:])


def take_keys_as_arguments(graph: fx.Graph) -> list[torch.device]:
    """Leaves the drawing of keys to the caller, and says where each must be."""
    keys = graph.find_nodes(op="call_function", target=draw_key)
    for key in keys:
        make_argument(key)
    return [key.meta["val"].device for key in keys]


def draw_key(device: torch.device) -> Tensor:
    return torch.randint(SEED_LIMIT, (2,), device=device)
