"""A node of an old opset, while it is restated in the terms of the oldest opset that is translated."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx

from ferrule.errors import ModelError
from ferrule.from_onnx.symbolic import known
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import Size
from ferrule.net.shapes import require

# Translates a node of the newer opset on the given inputs.
RunNode: TypeAlias = Callable[[onnx.NodeProto, Sequence[Tensor | None]], Sequence[Any]]


class OldNode:
    """Its op, inputs and attributes are edited in place, and `run` then translates what they have become."""

    def __init__(
        self,
        proto: onnx.NodeProto,
        schema: onnx.defs.OpSchema,
        inputs: Sequence[Tensor | None],
        run_node: RunNode,
    ) -> None:
        self.op = proto.op_type
        self.version = schema.since_version
        self.inputs = list(inputs)
        self._wanted = [bool(name) for name in proto.output]
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._schema = schema
        self._run_node = run_node

    def input(self, index: int) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise ModelError(f"'{self._schema.inputs[index].name}' is missing")
        return tensor

    def wants(self, output: int) -> bool:
        return any(self._wanted[output : output + 1])

    def take(self, name: str, default: Any = None) -> Any:
        """Removes an attribute that this version has. Gives it, else its old default, else `default`."""
        if name not in self._schema.attributes:
            return default
        declared: Any = self._schema.attributes[name]
        require(name in self._attributes or not declared.required, f"the attribute '{name}' is missing")
        attribute = self._attributes.pop(name, declared.default_value)
        if not attribute.type:
            return default
        require(attribute.type == int(declared.type), f"the attribute '{name}' has the wrong type")
        value = onnx.helper.get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    def drop(self, name: str) -> None:
        """Removes an attribute that does not bear on the result."""
        if name in self._schema.attributes:
            self._attributes.pop(name, None)

    def set(self, **attributes: Any) -> None:
        self._attributes.update((name, onnx.helper.make_attribute(name, v)) for name, v in attributes.items())

    def move(self, name: str, index: int, dtype: Any = np.int64) -> None:
        """Turns an attribute into the input that has replaced it. A default is left to the new version."""
        if name not in self._schema.attributes:
            return
        is_given, value = name in self._attributes, self.take(name)
        if is_given and value != []:
            self.inputs += [None] * (index + 1 - len(self.inputs))
            require(self.inputs[index] is None, f"'{name}' is given both as an attribute and as an input")
            with np.errstate(over="ignore"):  # A bound beyond the range of f16 becomes infinite.
                self.inputs[index] = np.array(value).astype(dtype)

    def run(self) -> list[Any]:
        node = _node(self.op, self.inputs, self._wanted)
        node.attribute.extend(self._attributes.values())
        return list(self._run_node(node, self.inputs))

    def apply(self, op: str, *inputs: Tensor, **attributes: Any) -> Tensor:
        """The result of another op, which is needed before or after this one."""
        result: Tensor = self._run_node(_node(op, inputs, [True], **attributes), inputs)[0]
        return result

    def reshaped(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return self.apply("Reshape", x, known(shape, (len(shape),)))


def _node(
    op: str, inputs: Sequence[Tensor | None], wanted: Sequence[bool], **attributes: Any
) -> onnx.NodeProto:
    reads = ["" if tensor is None else f"input {index}" for index, tensor in enumerate(inputs)]
    results = [f"output {index}" if is_wanted else "" for index, is_wanted in enumerate(wanted)]
    return onnx.helper.make_node(op, reads, results, **attributes)
