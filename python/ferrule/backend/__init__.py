"""`torch.compile(model, backend="ferrule")`.

Dynamo passes parameters and buffers as arguments, and they stay inputs of the compiled graph. Nothing
reveals a write through `parameter.data`, so any copy of a weight could go stale.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from ferrule.backend.autograd import through_autograd
from ferrule.backend.editing import lift_attributes
from ferrule.backend.modes import is_training
from ferrule.backend.options import Options
from ferrule.backend.runner import runner_of


def compile_graph(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles at the first call that no model so far serves, where Dynamo cannot suppress an error."""
    chosen = Options.of(options or {}, mode)
    if is_training(graph):
        return through_autograd(graph, example_inputs, chosen)
    # Dynamo leaves some tensors in the graph's attributes, such as the parameters in an optimiser's step.
    graph, held = lift_attributes(graph)
    run = runner_of(graph, chosen)
    return (lambda *arguments: run(*arguments, *held)) if held else run
