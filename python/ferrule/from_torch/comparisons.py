"""Notes which sizes from the data the model's own code compares with each other.

An op in which two selections meet makes the tracer assert that their sizes are equal, although it would
repeat a single element. The graph is the same if the model states that itself, or relies on it in an `if`.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ferrule.from_torch.lines import is_model
from ferrule.from_torch.patching import replaced

# The key in a graph module's `meta` for the symbols of each comparison.
COMPARED = "ferrule_compared"
_COMPARISONS = [(torch.SymInt, f"__{name}__") for name in ("eq", "ne", "lt", "le", "gt", "ge")]


@contextlib.contextmanager
def noting_comparisons() -> Iterator[list[set[Any]]]:
    compared: list[set[Any]] = []

    def compare(usual: Callable[..., Any], *operands: Any) -> Any:
        if is_model(sys._getframe(2).f_code.co_filename):
            compared.append({*free_unbacked_symbols([x for x in operands if isinstance(x, torch.SymInt)])})
        return usual(*operands)

    with replaced(_COMPARISONS, compare):
        yield compared


def may_be_compared(graph: fx.Graph, symbols: set[Any]) -> bool:
    """Nothing is known of a program that the user has exported."""
    compared = graph.owning_module.meta.get(COMPARED) if graph.owning_module else None
    return compared is None or any(len(symbols & each) > 1 for each in compared)
