"""The shapes of an artifact's inputs and outputs at any sizes, and which sizes it serves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ferrule.dimensions import Axis, Dimension, Pattern, Sizes
from ferrule.errors import InputError
from ferrule.net import DType, Port
from ferrule.net.extent import formula

# For each axis, a number or the text of an expression.
Extents = tuple[int | str, ...]


@dataclass(frozen=True)
class Ports:
    """The inputs and outputs at some sizes of the dimensions."""

    sizes: Sizes
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]


class PortShapes:
    """As `ferrule inspect --json` reports them."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        self._info = info
        self.dimensions = {
            d["name"]: Dimension(d["name"], d["least"], d["most"], d["size"], d["multiple"])
            for d in info.get("dims", ())
        }
        self.inputs, self.outputs = _extents(info["inputs"]), _extents(info["outputs"])
        self._dtypes = [{p["name"]: DType(p["dtype"]) for p in info[role]} for role in ("inputs", "outputs")]
        shapes = (*self.inputs.values(), *self.outputs.values())
        texts = {extent for shape in shapes for extent in shape if isinstance(extent, str)}
        self._formulas = {text: formula(text, self.dimensions) for text in texts}
        self._variants = [
            {text: formula(text, self.dimensions) for text in variant["when"]}
            for variant in info.get("variants", ())
        ]

    def __reduce__(self) -> tuple[object, ...]:
        return PortShapes, (self._info,)

    def at(self, sizes: Sizes) -> Ports:
        values = {text: int(compute(sizes)) for text, compute in self._formulas.items()}

        def port(name: str, extents: Extents, dtype: DType) -> Port:
            return Port(name, tuple([values[e] if isinstance(e, str) else e for e in extents]), dtype)

        inputs, outputs = (
            {name: port(name, shapes[name], dtype) for name, dtype in dtypes.items()}
            for shapes, dtypes in zip((self.inputs, self.outputs), self._dtypes, strict=True)
        )
        return Ports(sizes, inputs, outputs)

    def at_defaults(self) -> Ports:
        return self.at({name: dimension.size for name, dimension in self.dimensions.items()})

    def check(self, sizes: Sizes) -> None:
        for name, size in sizes.items():
            self.dimensions[name].check(size)
        unmet = None
        for conditions in self._variants:
            if (
                unmet := next((text for text, holds in conditions.items() if not holds(sizes)), None)
            ) is None:
                return
        if unmet:
            listed = ", ".join(f"{name} = {size}" for name, size in sizes.items())
            raise InputError(f"the model needs sizes at which {unmet}, got {listed}")

    def pattern(self, name: str) -> Pattern:
        """Of an input, whose extents are all linear in one dimension."""
        return tuple(self._axis(each) if isinstance(each, str) else each for each in self.inputs[name])

    def _axis(self, text: str) -> Axis:
        compute, zeros = self._formulas[text], dict.fromkeys(self.dimensions, 0)
        offset = int(compute(zeros))
        axes = (Axis(name, int(compute(zeros | {name: 1})) - offset, offset) for name in self.dimensions)
        return next(axis for axis in axes if axis.factor)


def _extents(ports: Sequence[Mapping[str, Any]]) -> dict[str, Extents]:
    return {
        port["name"]: tuple(text or size for size, text in zip_longest(port["shape"], port.get("dims", ())))
        for port in ports
    }
