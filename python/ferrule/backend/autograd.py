"""Training through AOTAutograd, which turns a Dynamo graph into forward and backward graphs of ATen ops."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import TorchDynamoException
from torch._functorch import config
from torch._guards import TracingContext

from ferrule.backend.attention import own_attention
from ferrule.backend.attention_ops import write_out_gradients
from ferrule.backend.decompositions import decompositions
from ferrule.backend.dropout import draw_key, give_keys, take_keys_as_arguments
from ferrule.backend.fallback import warn_of_fallback
from ferrule.backend.folded_axes import unfold_axes
from ferrule.backend.options import Options
from ferrule.backend.runner import runner_of
from ferrule.backend.saving import partition
from ferrule.errors import GradientError
from ferrule.from_torch.graph import sources_of
from ferrule.from_torch.lasting_indices import may_miss
from ferrule.from_torch.program import TRACING

aten = torch.ops.aten

# Training mostly has one batch size and a smaller last batch, and kernels for fixed shapes are the fastest.
_STATIC_FIRST = 2


def through_autograd(graph: fx.GraphModule, examples: Sequence[Any], options: Options) -> Callable[..., Any]:
    # How many results of the forward graph the model gets. The others are saved for the backward graph.
    visible = 0

    def split(joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **rest: Any) -> Any:
        nonlocal visible
        visible = num_fwd_outputs
        give_keys(joint.graph)
        return partition(joint, inputs, num_fwd_outputs=visible, **rest)

    def forward(module: fx.GraphModule, _examples: Any) -> _Pass:
        # No saved tensor is ever overwritten, so any backward pass may retain the graph.
        if (context := TracingContext.try_get()) and context.fw_metadata:
            context.fw_metadata.bw_donated_idxs = []
        return _Pass(_with_checked_updates(module), options, visible)

    def backward(module: fx.GraphModule, _examples: Any) -> _Pass:
        # Nothing here scales the loss, so f16 would lose small gradients. bf16 has the range of f32.
        return _Pass(module, replace(options, precision="bf16") if options.precision == "f16" else options, 0)

    def without_gradients(module: fx.GraphModule, _examples: Any) -> _Pass:
        give_keys(module.graph)
        return _Pass(_with_checked_updates(module), options, len(_results(module.graph)))

    backend = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        inference_compiler=without_gradients,
        partition_fn=split,
        decompositions=decompositions(),
    )
    try:
        # As in PyTorch, an op that the model keeps out of autocast has its gradient in full precision too.
        # A `triton_op` stays whole, for the importer to take apart.
        with (
            TRACING,
            config.patch(backward_pass_autocast="off", decompose_custom_triton_ops=False),
            own_attention(),
        ):
            return backend(graph, examples)
    except TorchDynamoException:  # Dynamo acts on these itself, for example by tracing again.
        raise
    except RuntimeError as error:
        return _without_trace(graph, options, str(error).strip().partition("\n")[0])


def _without_trace(graph: fx.GraphModule, options: Options, cause: str) -> Callable[..., Any]:
    """An op may have no derivative, which is no fault in a program that never asks for one."""
    reason = f"it cannot be traced, and is not needed under torch.no_grad(): {cause}"

    def refuse(*_arguments: Any) -> NoReturn:
        raise GradientError(f"the backward pass is refused, as {reason}")

    if not options.fallback:
        return refuse
    warn_of_fallback([f"the backward pass: {reason}"])
    return graph.forward


def _results(graph: fx.Graph) -> list[Any]:
    results: Any = graph.output_node().args[0]
    return list(results)


def _with_checked_updates(module: fx.GraphModule) -> fx.GraphModule:
    """AOTAutograd takes an input's next value as a result. Only as an update would its indices be checked."""
    if not (facts := TracingContext.get().fw_metadata):
        return module
    graph, tokens = copy.deepcopy(module.graph), len(facts.tokens)
    arguments, results = graph.find_nodes(op="placeholder")[tokens:], _results(graph)[tokens:]
    for number, result in zip(facts.mutated_inp_runtime_indices, results, strict=False):
        if not facts.input_info[number].mutates_metadata and any(map(may_miss, sources_of(graph, [result]))):
            with graph.inserting_before(graph.output_node()):
                update = graph.call_function(aten.copy_.default, (arguments[number], result))
            update.meta["val"] = arguments[number].meta["val"]
    return fx.GraphModule(module, graph)


class _Pass:
    """Runs a forward or a backward graph. A call returns new tensors, and so spoils none that are saved."""

    def __init__(self, module: fx.GraphModule, options: Options, visible: int) -> None:
        """The model gets the first `visible` results, which must therefore have the strides of the trace."""
        # AOTAutograd then passes a list, and emptying it frees the saved tensors.
        self._boxed_call = True
        graph = copy.deepcopy(module.graph)
        # A saved tensor comes with the strides that suit the compiler, which may not allow a view.
        for node in graph.find_nodes(op="call_function", target=aten.view.default):
            node.target = aten.reshape.default
        self._key_devices = take_keys_as_arguments(graph)

        arguments, results = graph.find_nodes(op="placeholder"), _results(graph)
        places = [i for i, x in enumerate(results) if isinstance(x, fx.Node) and x.op != "placeholder"]
        # The other results are arguments, or None for a gradient that is not needed.
        self._passed_on = {i: arguments.index(x) for i, x in enumerate(results) if x in arguments}
        self._constants = [None if isinstance(x, fx.Node) else x for x in results]
        self._computed = places
        graph.output_node().args = (tuple(results[i] for i in places),)
        self._folded = unfold_axes(graph)
        write_out_gradients(graph)
        as_traced = [number for number, place in enumerate(places) if place < visible]
        self._run = runner_of(fx.GraphModule(module, graph), options, as_traced, _STATIC_FIRST)

    def __call__(self, boxed: list[Any]) -> list[Any]:
        arguments = [*boxed, *map(draw_key, self._key_devices)]
        boxed.clear()
        results = self._constants.copy()
        for place, number in self._passed_on.items():
            results[place] = arguments[number]
        with torch.no_grad(), torch._C._DisableAutocast():
            for axis in self._folded:
                axis.unfold(arguments)
            for place, y in zip(self._computed, self._run(*arguments), strict=True):
                # Autograd would forbid the model to change a view that is made here.
                results[place] = y.detach() if isinstance(y, Tensor) else y
        return results
