"""Brings a model to a functional graph of ATen ops."""

import contextlib
import importlib
import re
import sys
import threading
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from ferrule.errors import InputError, ModelError, StateError, UnsupportedError
from ferrule.from_torch.comparisons import COMPARED, noting_comparisons
from ferrule.from_torch.control_flow.tracing import has_control_flow, marked_control_flow
from ferrule.from_torch.control_flow.watching import unwatched, watching
from ferrule.from_torch.custom.recognizing import registered_kernel
from ferrule.from_torch.decompositions import DECOMPOSITIONS
from ferrule.from_torch.decompositions.recurrent import UNROLLED_FOR_TRAINING, true_lstm_states
from ferrule.from_torch.eager_layouts import eager_layouts
from ferrule.from_torch.flex import written_out
from ferrule.from_torch.iterations import watching_iterations
from ferrule.from_torch.known_values import KnownValues, with_known_values
from ferrule.from_torch.lines import NotingLines, line_of_error, line_of_node, place_of_node
from ferrule.from_torch.number_types import eager_types
from ferrule.from_torch.ops import DRAWS, TRANSLATORS
from ferrule.from_torch.python_state import DataGuard, preserved
from ferrule.from_torch.quantized_modules import check_quantized_modules
from ferrule.from_torch.quiet import quietly
from ferrule.from_torch.rehearsal import check_calls_agree
from ferrule.from_torch.stand_ins import noting_seeds
from ferrule.from_torch.substitutes import substituted
from ferrule.storage.tensors import to_torch

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

TRACING = threading.RLock()  # torch.export keeps its state in globals.
_SETS_SEED = "ferrule_sets_seed"
# A file may use the ops of `quantized_decomposed`, which exist only once this module is imported.
_QUANTIZATION_OPS = "torch.ao.quantization.fx._decomposed"
_MUTATED_CONSTANT = re.compile(r"Constant (.*) is mutated in the forward")


def example_arguments(example_inputs: Any) -> Arguments:
    """Takes a sequence, a dict of keywords or one tensor.

    Tensors are copied, as the tracer would merge two inputs that are the same object.
    """

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return to_torch(leaf.copy(order="K"))
        return leaf.detach().clone() if isinstance(leaf, Tensor) else leaf

    inputs = pytree.tree_map(copied, example_inputs)
    if isinstance(inputs, dict):
        return (), inputs
    return (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)), {}


def load_program(path: Path) -> ExportedProgram:
    """A `.pt2` file holds pickles, so trust it as you would a program."""
    with quietly(), contextlib.suppress(ImportError):
        importlib.import_module(_QUANTIZATION_OPS)
    try:
        with quietly(), path.open("rb") as file:
            return torch.export.load(file)
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    except Exception as error:  # The loader lets errors of any type through.
        raise ModelError(
            f"'{path}' is not a program from torch.export.save, or is damaged: {error}"
        ) from error


def functional_program(
    model: nn.Module | ExportedProgram,
    examples: Arguments | None,
    translated: Container[str] = TRANSLATORS,
    *,
    is_training: bool = False,
) -> ExportedProgram:
    """Raises if the program would not stand for every call of the model."""
    if isinstance(model, ExportedProgram) and (_has_symbolic_inputs(model) or has_control_flow(model)):
        examples = examples or model.example_inputs
        model = model.module()
    if isinstance(model, ExportedProgram):
        return decomposed(model, translated)
    if examples is None:
        raise InputError("a module, or a program with dynamic shapes, needs example inputs")
    program = export(model, examples, is_training=is_training)
    rehearse(model, examples, is_training=is_training)
    return decomposed(program, translated, is_training=is_training)


def rehearse(module: nn.Module, *examples: Arguments, is_training: bool = False) -> set[str]:
    """Raises if a second call of the module would differ from the first.

    Gives the names of the buffers whose values the module's Python code takes for constants.
    """
    if isinstance(module, torch.fx.GraphModule):  # That has no Python code of the user's left.
        return set()
    with TRACING, quietly(), watching_iterations(module):
        return check_calls_agree(module, *examples, is_training=is_training)


def export(module: nn.Module, examples: Arguments, *, is_training: bool = False) -> ExportedProgram:
    """Leaves the module, and all that it holds, as they were."""
    check_quantized_modules(module)

    def trace(known: KnownValues) -> ExportedProgram:
        with (
            noting_seeds() as seeds,
            noting_comparisons() as compared,
            preserved(module),
            torch.fx.traceback.preserve_node_meta(),
            NotingLines(),
            DataGuard(),
            written_out(),
            substituted(),
            eager_types(module),
            marked_control_flow(),
            watching(unwatched),  # That is left to the rehearsal.
            known,
        ):
            program = torch.export.export(module, *examples, strict=False)
        program.graph_module.meta[_SETS_SEED] = bool(seeds)
        program.graph_module.meta[COMPARED] = None if isinstance(module, fx.GraphModule) else compared
        return program

    with tracing():
        return with_known_values(module, trace, is_training=is_training)


def decomposed(
    program: ExportedProgram, translated: Container[str] = TRANSLATORS, *, is_training: bool = False
) -> ExportedProgram:
    """Ops that have a translator stay whole, and PyTorch decomposes the others where it can."""
    _check_resizes(program)
    if not is_training:
        _check_dropouts(program)
    decompositions = torch.export.default_decompositions()
    for op in [
        op for op in decompositions if str(op) in translated or str(op) in DRAWS or registered_kernel(op)
    ]:
        del decompositions[op]
    decompositions.update(DECOMPOSITIONS)
    if is_training:
        decompositions.update(UNROLLED_FOR_TRAINING)
    with tracing(), true_lstm_states():
        result: ExportedProgram = program.run_decompositions(decompositions)
    result.graph_module.meta[COMPARED] = program.graph_module.meta.get(COMPARED)
    if program.graph_module.meta.get(_SETS_SEED) and not is_training:
        reason = "the model sets the seed, which a graph cannot do; call seed() on the compiled model instead"
        _refuse([node for node in result.graph.nodes if str(node.target) in DRAWS], reason)
    return result


def _refuse(nodes: Sequence[fx.Node], reason: str) -> None:
    if nodes:
        lines = {place_of_node(node): line for node in nodes if (line := line_of_node(node))}
        raise UnsupportedError([(str(node.target), place_of_node(node), reason) for node in nodes], lines)


def _check_resizes(program: ExportedProgram) -> None:
    """These ops copy a tensor that keeps its size. Their fixed decompositions resample it."""
    for node in program.graph.nodes:
        if re.fullmatch(r"aten\._?upsample_[a-z_]+\dd\.default", str(node.target)):
            scales = [x for x in (*node.args, *node.kwargs.values()) if isinstance(x, float) and x != 1]
            if scales and str(node.meta["val"].shape) == str(node.all_input_nodes[0].meta["val"].shape):
                place = line_of_node(node) or node.name
                raise ModelError(f"{node.target} at {place} keeps the size, but is given scales {scales}")


def _check_dropouts(program: ExportedProgram) -> None:
    """These decompose into draws, which would compile, although the user has only forgotten `eval()`."""
    nodes = [
        node
        for node in program.graph.nodes
        if re.fullmatch(r"aten\.(feature_|alpha_)+dropout_?\.default", str(node.target))
        and all(node.args[1:])
    ]
    _refuse(nodes, "the dropout is in training mode; call eval() on the model")


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    try:
        with TRACING, eager_layouts(), quietly() as printed:
            yield
    except Exception as error:  # Tracing runs the user's code, which may raise anything.
        line = line_of_error(error)
        kind = StateError if _MUTATED_CONSTANT.match(str(error).strip()) else ModelError
        raise kind(f"cannot trace the model{f' at {line}' if line else ''}: {_cause(error)}") from error
    sys.stderr.write(printed.getvalue())


def _cause(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        return (
            "Python's own control flow, or a shape, depends on a tensor's values; use torch.where, "
            "torch.cond or torch.while_loop, or if the tensor is a buffer that never changes, register it "
            "with persistent=False"
        )
    text = str(error).strip().partition("\n\n")[0]
    if found := _MUTATED_CONSTANT.match(text):
        return f"it keeps state in self.{found[1]}, which it changes in place; pass that as an input instead"
    return text if isinstance(error, ModelError) else f"{type(error).__name__}: {text}"


def _has_symbolic_inputs(program: ExportedProgram) -> bool:
    values = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    sizes = [size for value in values for size in (value.shape if isinstance(value, Tensor) else [value])]
    return any(isinstance(size, torch.SymInt) for size in sizes)
