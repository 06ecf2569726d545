"""One node, as its translator sees it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx

from ferrule.composites.randomness import Generator
from ferrule.errors import CannotVaryError, ModelError
from ferrule.from_onnx.arithmetic import Ratio
from ferrule.from_onnx.overruns import Overruns
from ferrule.from_onnx.symbolic import Known, Symbolic
from ferrule.from_onnx.tensors import ElementTypes, Tensor, as_value, dimension_names
from ferrule.net import Array, Builder, Size, Value
from ferrule.net.extent import equal
from ferrule.net.shapes import require


class NotConstantError(ModelError):
    """An operand that decides a shape or an op's form is not known at import."""

    def __init__(self, role: str, value: Value) -> None:
        super().__init__(f"'{role}' must be a constant")
        self.value = value


class Node:
    """Records what the translator reads, so that nothing it overlooks goes unnoticed."""

    def __init__(
        self,
        builder: Builder,
        proto: onnx.NodeProto,
        schema: onnx.defs.OpSchema,
        inputs: Sequence[Tensor | None],
        makers: Mapping[Value, "Node"],
        elements: ElementTypes,
        overruns: Overruns,
        random: Generator,
    ) -> None:
        self.b, self.overruns, self.random = builder, overruns, random
        self.op = proto.op_type
        self.version = schema.since_version
        self.input_count = len(inputs)
        self.output_count = len(proto.output)
        self.operands: list[Value] = []
        self._proto = proto
        self._schema = schema
        self._inputs = inputs
        self._makers = makers
        self._elements = elements
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread_attributes = set(self._attributes)
        self._unread_inputs = {index for index, tensor in enumerate(inputs) if tensor is not None}

    def has(self, index: int) -> bool:
        return index < len(self._inputs) and self._inputs[index] is not None

    def wants(self, output: int) -> bool:
        return output < self.output_count and bool(self._proto.output[output])

    def tensor(self, index: int) -> Tensor:
        """An input of which only the type matters, or which may be used without becoming a value."""
        tensor = self._inputs[index] if index < len(self._inputs) else None
        if tensor is None:
            raise ModelError(f"'{self._role(index)}' is missing")
        self._unread_inputs.discard(index)
        return tensor

    def code(self, index: int) -> int:
        """ONNX's number for an input's element type."""
        return self._elements.code_of(self.tensor(index))

    def value(self, index: int) -> Value:
        value = as_value(self.b, self.tensor(index))
        self.operands.append(value)
        return value

    def optional(self, index: int) -> Value | None:
        return self.value(index) if self.has(index) else None

    def values(self) -> list[Value]:
        return [self.value(index) for index in range(self.input_count)]

    def maker(self, index: int, op: str | None = None) -> "Node | None":
        """The node that gave an input, if it is an `op`, or any."""
        tensor = self.tensor(index)
        node = self._makers.get(tensor) if isinstance(tensor, Value) else None
        return node if node and op in (None, node.op) else None

    def known(self, index: int) -> Array | None:
        """An input, if it is given and constant."""
        tensor = self.tensor(index) if self.has(index) else None
        return tensor if isinstance(tensor, np.ndarray) else None

    def fixed(self, index: int) -> Known:
        """An input that may depend on the sizes, but not on any data."""
        tensor = self.tensor(index)
        if isinstance(tensor, Value):
            raise NotConstantError(self._role(index), tensor)
        return tensor

    def constant(self, index: int) -> Array:
        tensor = self.fixed(index)
        if isinstance(tensor, Symbolic):
            raise CannotVaryError(dimension_names(tensor), f"'{self._role(index)}' must be a constant")
        return tensor

    def sizes(self, index: int, default: Sequence[Size] = ()) -> list[Size]:
        """As `ints`, but they may vary."""
        if not self.has(index):
            return list(default)
        if isinstance(tensor := self.fixed(index), Symbolic):
            return [each.truncated() if isinstance(each, Ratio) else each for each in tensor.elements]
        return [*self.ints(index)]

    def ints(self, index: int, default: Sequence[int] = ()) -> list[int]:
        return [int(entry) for entry in (self.constant(index).flat if self.has(index) else default)]

    def attribute(self, name: str, default: Any = None) -> Any:
        """The attribute, else the standard's default, else `default`."""
        self._unread_attributes.discard(name)
        attribute = self._attributes.get(name)
        if attribute is None and name in self._schema.attributes:
            attribute = self._schema.attributes[name].default_value
        if attribute is None or not attribute.type:
            return default
        value = onnx.helper.get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    def choice(self, name: str, choices: Sequence[Any]) -> Any:
        """An attribute that is implemented only for `choices`, of which the first is the default."""
        value = self.attribute(name, choices[0])
        require(value in choices, f"{name} = {value} is not supported")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.choice(name, (0, 1)))

    def ignore(self, *names: str) -> None:
        """Declares that these attributes do not bear on the result."""
        self._unread_attributes.difference_update(names)

    def require(self, holds: Size, message: str) -> None:
        """Restricts the model to the sizes at which a condition holds. It is an error if there are none."""
        require(holds != 0, message)
        self.b.assume(holds)

    def require_equal(self, a: Sequence[Size], b: Sequence[Size], message: str) -> None:
        require(len(a) == len(b), message)
        for pair in zip(a, b, strict=True):
            self.require(equal(*pair), message)

    def parameters(self, shape: Sequence[Size], **values: Value | None) -> None:
        for name, value in values.items():
            if value is not None:
                message = f"the {name} must have shape {list(shape)}, got {list(value.shape)}"
                self.require_equal(value.shape, shape, message)

    def dimensions(self) -> set[str]:
        """The names of those that its inputs depend on."""
        return {name for tensor in self._inputs if tensor is not None for name in dimension_names(tensor)}

    def check_all_read(self, made: int) -> None:
        overlooked = [
            *(f"the attribute '{name}'" for name in sorted(self._unread_attributes)),
            *(f"the input '{self._role(index)}'" for index in sorted(self._unread_inputs)),
            *(
                f"the output '{self._schema.outputs[min(index, len(self._schema.outputs) - 1)].name}'"
                for index in range(made, self.output_count)
                if self.wants(index)
            ),
        ]
        require(not overlooked, f"no support for {', '.join(overlooked)}")

    def _role(self, index: int) -> str:
        return str(self._schema.inputs[min(index, len(self._schema.inputs) - 1)].name)


Translator: TypeAlias = Callable[[Node], Tensor | list[Tensor]]
