"""Relates the arguments and results of the user's model to the network's flat lists of tensors."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import (
    ConstantArgument,
    InputKind,
    OutputKind,
    SymBoolArgument,
    SymFloatArgument,
    SymIntArgument,
)
from torch.utils import _pytree as pytree

from ferrule.errors import InputError
from ferrule.from_torch.program import Arguments, example_arguments

# A number that follows from sizes is an output of rank 0.
_NUMBERS: dict[type, Callable[[Any], Any]] = {
    SymIntArgument: int,
    SymFloatArgument: float,
    SymBoolArgument: bool,
}


def example_call(
    model: nn.Module | ExportedProgram, inputs: Any, keywords: Mapping[str, Any] | None
) -> Arguments | None:
    """Copies of the examples. Keywords go in the order of the parameters, as the network's inputs then do."""
    if inputs is None and not keywords:
        return None
    args, kwargs = example_arguments(() if inputs is None else inputs)
    kwargs |= example_arguments(dict(keywords or {}))[1]
    return args, {name: kwargs[name] for name in _parameters(model) if name in kwargs} | kwargs


def _parameters(model: nn.Module | ExportedProgram | None) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(model.forward).parameters if isinstance(model, nn.Module) else {}
    except ValueError:  # A built-in function may have no signature.
        return {}


class Convention:
    def __init__(self, program: ExportedProgram, model: nn.Module | ExportedProgram | None = None) -> None:
        signature = program.graph_signature
        self._inputs = [spec.arg for spec in signature.input_specs if spec.kind is InputKind.USER_INPUT]
        self._outputs = [spec.arg for spec in signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]
        self._in_tree, self._out_tree = program.call_spec.in_spec, program.call_spec.out_spec
        args, kwargs = pytree.tree_unflatten([arg.name for arg in self._inputs], self._in_tree)
        call = program.module_call_graph[0].signature
        names = (call and call.forward_arg_names) or [f"input{index}" for index in range(len(args))]
        self._positional, self._keywords = names[: len(args)], list(kwargs)
        # A keyword of the example may come by position too, unless the example skips a parameter before it.
        parameters = _parameters(model).values()
        leading = itertools.takewhile(lambda each: each.kind <= each.POSITIONAL_OR_KEYWORD, parameters)
        later = [each.name for each in leading][len(args) :]
        self._by_position = [*self._positional, *itertools.takewhile(kwargs.__contains__, later)]
        is_flat = not kwargs and all(isinstance(arg, str) for arg in args)
        self._takes_only_tensors = is_flat and not any(isinstance(x, ConstantArgument) for x in self._inputs)
        # The tracer changes some names, as it does any with a capital. An artifact must have the caller's.
        self.port_names = {leaf: keyword for keyword, leaf in kwargs.items() if isinstance(leaf, str)}

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The tensors of a call. Its other arguments were compiled in, so they must not change."""
        if self._takes_only_tensors and not kwargs and len(args) == len(self._inputs):
            return list(args)
        names = self._positional + self._keywords
        expected = f"the model takes the arguments ({', '.join(names)})"
        placed = self._by_position[: len(args)]
        if len(args) > len(placed) or set(kwargs) != set(names).difference(placed):
            raise InputError(f"{expected}, got {len(args)} by position and {sorted(kwargs)} by name")
        count = len(self._positional)
        kwargs = dict(zip(placed[count:], args[count:], strict=True)) | kwargs
        args = (*args[:count], *(kwargs[name] for name in self._positional[len(args) :]))
        try:
            leaves = self._in_tree.flatten_up_to((args, {name: kwargs[name] for name in self._keywords}))
        except ValueError as error:
            raise InputError(f"{expected}, nested as in the example: {error}") from None
        tensors = []
        for argument, leaf in zip(self._inputs, leaves, strict=True):
            if not isinstance(argument, ConstantArgument):
                tensors.append(leaf)
            elif type(leaf) is not type(argument.value) or leaf != argument.value:
                raise InputError(
                    f"the model was compiled for {argument.name}={argument.value!r}, got {leaf!r}"
                )
        return tensors

    def rebuild(self, tensors: list[Any]) -> Any:
        remaining = iter(tensors)
        leaves = [
            arg.value
            if isinstance(arg, ConstantArgument)
            else _NUMBERS.get(type(arg), _same)(next(remaining))
            for arg in self._outputs
        ]
        return pytree.tree_unflatten(leaves, self._out_tree)


def _same(tensor: Any) -> Any:
    return tensor


def result_structure(program: ExportedProgram) -> object:
    """It is equal for programs whose results one `Convention` can rebuild."""
    outputs = [
        spec.arg for spec in program.graph_signature.output_specs if spec.kind is OutputKind.USER_OUTPUT
    ]
    return program.call_spec.out_spec, [(type(arg), getattr(arg, "value", None)) for arg in outputs]
