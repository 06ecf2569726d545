"""Relates the arguments and results of the user's model to the network's flat lists of tensors."""

from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from ferrule.errors import InputError


class Convention:
    def __init__(self, program: ExportedProgram) -> None:
        signature = program.graph_signature
        self._inputs = [spec.arg for spec in signature.input_specs if spec.kind is InputKind.USER_INPUT]
        self._outputs = [spec.arg for spec in signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]
        self._in_tree, self._out_tree = program.call_spec.in_spec, program.call_spec.out_spec
        args, kwargs = pytree.tree_unflatten([None] * len(self._inputs), self._in_tree)
        call = program.module_call_graph[0].signature
        names = (call and call.forward_arg_names) or [f"input{index}" for index in range(len(args))]
        self._positional, self._keywords = names[: len(args)], list(kwargs)

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The tensors of a call. Its other arguments were compiled in, so they must not change."""
        expected = f"the model takes the arguments ({', '.join(self._positional + self._keywords)})"
        if len(args) > len(self._positional) or set(kwargs) != {
            *self._positional[len(args) :],
            *self._keywords,
        }:
            raise InputError(f"{expected}, got {len(args)} by position and {sorted(kwargs)} by name")
        args += tuple(kwargs[name] for name in self._positional[len(args) :])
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
            arg.value if isinstance(arg, ConstantArgument) else next(remaining) for arg in self._outputs
        ]
        return pytree.tree_unflatten(leaves, self._out_tree)
