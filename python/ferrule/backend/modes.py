"""Tells a Dynamo graph of training from one of inference."""

import re

from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ferrule.from_torch.dynamo_sizes import traced_value

_HAS_MODES = re.compile("dropout|batch_norm|instance_norm|attention|rrelu")


def is_training(module: fx.GraphModule) -> bool:
    """Under `no_grad` too, a layer in training mode drops elements or updates its statistics."""
    graphs = [each for each in module.modules() if isinstance(each, fx.GraphModule)]
    return _records_gradients(module.graph) or any(
        _is_in_training_mode(each, node) for each in graphs for node in each.graph.nodes
    )


def _records_gradients(graph: fx.Graph) -> bool:
    """Whether autograd has recorded an op, be it only one that changes an argument in place."""
    arguments = {id(traced_value(node)) for node in graph.find_nodes(op="placeholder")}
    return any(
        isinstance(x, Tensor) and x.grad_fn is not None and (id(x) not in arguments or x._version > 0)
        for x in pytree.tree_leaves([*map(traced_value, graph.nodes)])
    )


def _is_in_training_mode(module: fx.GraphModule, node: fx.Node) -> bool:
    if node.op != "call_function" or not _HAS_MODES.search(getattr(node.target, "__name__", "")):
        return False
    if (call := node.normalized_arguments(module, normalize_to_only_use_kwargs=True)) is None:
        return False
    given = call.kwargs
    modes = [given[name] for name in ("training", "train", "use_input_stats") if name in given]
    effects = [given[name] for name in ("p", "dropout_p", "running_mean") if name in given]
    return bool(modes or effects) and all([*modes, *effects])
