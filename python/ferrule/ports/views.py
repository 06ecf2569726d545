"""Checks the caller's tensors against ports, whose axes may be in another order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from ferrule.errors import InputError
from ferrule.net import DType, Port
from ferrule.ports.calling import Calling
from ferrule.ports.shapes import Ports
from ferrule.storage.tensors import Tensor, as_tensor, is_torch, type_name
from ferrule.translation.imported import Order

T = TypeVar("T")


def _permute(tensor: Tensor, order: Order) -> Tensor:
    if not order:
        return tensor
    return tensor.permute(order) if is_torch(tensor) else tensor.transpose(order)


@dataclass(frozen=True)
class View:
    """A port as the caller sees it, which is with its dimensions in another order if it has one."""

    port: Port
    what: str
    order: Order
    inverse: Order
    shape: tuple[int, ...]
    type_name: str

    @classmethod
    def of(cls, role: str, port: Port, order: Iterable[int] = ()) -> "View":
        order = tuple(order)
        inverse = tuple(order.index(axis) for axis in range(len(order)))
        shape = tuple(port.shape[axis] for axis in inverse) if order else port.shape
        return cls(port, f"{role} '{port.name}'", order, inverse, shape, port.dtype.long_name)

    def resized(self, port: Port) -> "View":
        return View(port, self.what, self.order, self.inverse, self.arrange(port.shape), self.type_name)

    def to_port(self, value: object) -> Tensor:
        """Checks the caller's tensor, and gives it the port's shape with no copy."""
        tensor = as_tensor(self.what, value)
        given = type_name(tensor)
        stands_in = given == "float32" and self.port.dtype is DType.bf16 and not is_torch(tensor)
        if tensor.shape != self.shape or (given != self.type_name and not stands_in):
            raise InputError(
                f"{self.what} must be {self.type_name}{list(self.shape)}, got {given}{list(tensor.shape)}"
            )
        return _permute(tensor, self.order)

    def arrange(self, axes: tuple[T, ...]) -> tuple[T, ...]:
        """One entry for each axis of the port, in the caller's order."""
        return tuple(axes[axis] for axis in self.inverse) if self.order else axes

    def from_port(self, tensor: Tensor) -> Tensor:
        return _permute(tensor, self.inverse)


@dataclass(frozen=True)
class Views:
    """Those of all inputs and outputs, at some sizes of the dimensions."""

    ports: Ports
    inputs: dict[str, View]
    outputs: dict[str, View]

    @classmethod
    def of(cls, ports: Ports, calling: Calling) -> "Views":
        inputs = {n: View.of("input", p, calling.input_orders.get(n, ())) for n, p in ports.inputs.items()}
        outputs = {
            n: View.of("output", p, calling.output_orders.get(n, ())) for n, p in ports.outputs.items()
        }
        return cls(ports, inputs, outputs)

    def at(self, ports: Ports) -> "Views":
        inputs = {name: view.resized(ports.inputs[name]) for name, view in self.inputs.items()}
        return Views(
            ports, inputs, {name: y.resized(ports.outputs[name]) for name, y in self.outputs.items()}
        )
