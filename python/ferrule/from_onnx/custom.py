"""Nodes whose op has a registered kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from ferrule.errors import ModelError
from ferrule.from_onnx.tensors import DTYPES, Tensor, as_value
from ferrule.kernels.launch import Buffer
from ferrule.kernels.registry import KERNELS, Kernel
from ferrule.kernels.use import Use, ask, buffer_of
from ferrule.net import Builder, DType, Value
from ferrule.net.custom import Definition
from ferrule.net.shapes import require

_BY_NAME = {dtype.long_name: dtype for dtype in DType}


def registered_kernel(node: onnx.NodeProto) -> Kernel | None:
    return KERNELS.get(f"{node.domain or 'ai.onnx'}::{node.op_type}")


def translate_custom(
    net: Builder,
    kernel: Kernel,
    node: onnx.NodeProto,
    inputs: Sequence[Tensor | None],
    without_kernel: Callable[[Sequence[Tensor | None]], Sequence[Tensor | None]],
    declared: Sequence[onnx.TypeProto.Tensor],
) -> list[Value | None]:
    """`without_kernel` translates the node as usual. `declared` has what is known of its results' types."""
    use = Use(net, kernel)
    args = [None if x is None else use.read(as_value(net, x)) for x in inputs]
    attributes = {each.name: _plain(onnx.helper.get_attribute_value(each)) for each in node.attribute}
    wanted = [number for number, name in enumerate(node.output) if name]

    def body(*taken: Value) -> list[Value]:
        # A constant may decide a shape, so it stays one.
        remaining = iter(taken)
        pairs = [(x, None if x is None else next(remaining)) for x in inputs]
        results = without_kernel([own if isinstance(x, Value) else x for x, own in pairs])
        return [as_value(net, y) for number in wanted if (y := results[number]) is not None]

    definition: Definition
    try:
        definition = net.closed_region(body, use.operands)
    except ModelError as error:
        definition = f"the model has no definition of its op that can be translated: {error}"
    if kernel.results:
        returned = _given_results(ask(kernel.results, "results", args, attributes), len(wanted))
    elif isinstance(definition, str):
        returned = [_declared_result(declared[number], node.output[number]) for number in wanted]
    else:
        returned = [buffer_of(y.shape, y.dtype) for y in definition.yielded]
    values = iter(use.build(args, attributes, returned, lambda: definition))
    return [next(values) if name else None for name in node.output]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_plain, value)]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _given_results(given: Any, count: int) -> list[Buffer]:
    try:
        types = [(tuple(map(int, shape)), x if x in _BY_NAME else np.dtype(x).name) for shape, x in given]
        results = [Buffer(shape, _BY_NAME[name]) for shape, name in types]
    except (KeyError, TypeError, ValueError):
        results = []
    wanted = f"a (shape, dtype) for each of {count} results"
    require(len(results) == count, f"its kernel's results function must return {wanted}, got {given!r}")
    return results


def _declared_result(kind: onnx.TypeProto.Tensor, name: str) -> Buffer:
    shape = tuple(size.dim_value for size in kind.shape.dim)
    is_known = kind.elem_type in DTYPES and kind.HasField("shape") and all(size > 0 for size in shape)
    require(is_known, f"the model does not give the type of '{name}'; pass results= to register_kernel")
    return Buffer(shape, DTYPES[kind.elem_type])
