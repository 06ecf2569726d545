"""Chooses what the forward graph saves for the backward graph, and what that computes again."""

from typing import Any

import torch
from torch import Tensor, fx
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition, must_recompute
from torch.utils.checkpoint import CheckpointPolicy

from ferrule.backend.attention_ops import differentiated
from ferrule.backend.dropout import draw_key
from ferrule.from_torch.dynamo_sizes import is_size, traced_value
from ferrule.from_torch.tensors import has_element_type


def partition(joint: fx.GraphModule, inputs: Any, **settings: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
    """PyTorch's minimum cut, which honours `torch.utils.checkpoint`, within what a model allows."""
    attended = [
        x for sources in differentiated(joint.graph).values() for x in sources if not must_recompute(x)
    ]
    for node in *attended, *_compared_exactly(joint.graph):
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    for node in joint.graph.nodes:
        if node.target is draw_key or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            # A second draw would give other numbers.
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        elif node.target is torch.ops.ferrule.uniform.default or not _is_fit_to_save(node):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    # A view is free inside a model, while passing one in takes a copy.
    with config.patch(recompute_views=True):
        return min_cut_rematerialization_partition(joint, inputs, **settings)


def _compared_exactly(joint: fx.Graph) -> list[fx.Node]:
    """The gradient of a maximum goes to the elements that equal it.

    Computed again in another kernel, they may be rounded otherwise, and then none does.
    """
    comparisons = joint.find_nodes(op="call_function", target=torch.ops.aten.eq.Tensor)
    operands = [_base(x) for node in comparisons if not _is_forward(node) for x in node.all_input_nodes]
    return [x for x in operands if _is_forward(x) and traced_value(x).is_floating_point()]


def _base(node: fx.Node) -> fx.Node:
    return _base(node.all_input_nodes[0]) if getattr(node.target, "is_view", False) else node


def _is_forward(node: fx.Node) -> bool:
    return node.meta.get("partitioner_tag") == "is_forward"


def _is_fit_to_save(node: fx.Node) -> bool:
    """A model takes no complex or float64 tensor, and cannot tell how a size follows from others."""
    if node.op != "call_function":
        return True
    if isinstance(x := traced_value(node), Tensor):
        return has_element_type(x)
    return not (is_size(x) and all(is_size(traced_value(each)) for each in node.all_input_nodes))
