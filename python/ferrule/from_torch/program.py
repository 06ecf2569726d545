"""Brings a model to a functional graph of ATen ops with fixed shapes."""

import contextlib
import threading
import warnings
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ferrule.errors import InputError, ModelError
from ferrule.from_torch.decompositions import DECOMPOSITIONS
from ferrule.from_torch.ops import TRANSLATORS

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_TRACING = threading.RLock()  # torch.export keeps its state in globals.


def example_arguments(example_inputs: Any) -> Arguments:
    """Takes a sequence, a dict of keywords or one tensor.

    Tensors are copied, as the tracer would merge two inputs that are the same object.
    """

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return torch.from_numpy(leaf.copy(order="K"))
        return leaf.detach().clone() if isinstance(leaf, Tensor) else leaf

    inputs = pytree.tree_map(copied, example_inputs)
    if isinstance(inputs, dict):
        return (), inputs
    return (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)), {}


def functional_program(
    model: nn.Module | ExportedProgram, examples: Arguments | None, translated: Container[str] = TRANSLATORS
) -> ExportedProgram:
    """Ops that have a translator stay whole, and PyTorch decomposes the others where it can."""
    if isinstance(model, ExportedProgram) and _has_symbolic_inputs(model):
        examples = examples or model.example_inputs
        model = model.module()
    if isinstance(model, nn.Module) and examples is None:
        raise InputError("a module, or a program with dynamic shapes, needs example inputs")
    decompositions = torch.export.default_decompositions()
    for op in [op for op in decompositions if str(op) in translated]:
        del decompositions[op]
    decompositions.update(DECOMPOSITIONS)
    with tracing():
        if isinstance(model, nn.Module):
            model = torch.export.export(model, *(examples or ((), {})), strict=False)
        program: ExportedProgram = model.run_decompositions(decompositions)
    return program


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    try:
        with _TRACING, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's use of its own API
            yield
    except Exception as error:  # Tracing runs the user's code, which may raise anything.
        raise ModelError(f"torch.export cannot trace the model: {error}") from error


def _has_symbolic_inputs(program: ExportedProgram) -> bool:
    values = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    sizes = [size for value in values for size in (value.shape if isinstance(value, Tensor) else [value])]
    return any(isinstance(size, torch.SymInt) for size in sizes)
