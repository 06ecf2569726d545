"""Finds the function that defines an op, and fills in its attributes and inputs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import onnx


def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def standard_body(
    schema: onnx.defs.OpSchema, node: onnx.NodeProto, types: Sequence[onnx.TypeProto], opset: int
) -> onnx.FunctionProto | None:
    """The function by which the ONNX standard defines `node`, if there is one."""
    untyped: Any = schema
    if untyped.has_context_dependent_function:
        version = _nearest(untyped.context_dependent_function_opset_versions, opset)
        text = untyped.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), [kind.SerializeToString() for kind in types]
        )
    elif untyped.has_function:
        text = untyped.get_function_with_opset_version(_nearest(untyped.function_opset_versions, opset))
    else:
        return None
    if not text:
        return None
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            default = function.attribute_proto.add()
            default.CopyFrom(attribute.default_value)
            default.name = name
    return function


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def bound_nodes(function: onnx.FunctionProto, call: onnx.NodeProto, absent: set[str]) -> list[onnx.NodeProto]:
    """The function's nodes, with the call's attributes, and without the inputs that it leaves out."""
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    nodes = [copy.deepcopy(node) for node in function.node]
    for node in nodes:
        _bind(node, given, absent)
    return nodes


def _bind(node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto], absent: set[str]) -> None:
    node.input[:] = ["" if name in absent else name for name in node.input]
    for index, attribute in reversed(list(enumerate(node.attribute))):
        if not attribute.ref_attr_name:
            for inner in attribute.g.node:
                _bind(inner, given, absent)
        elif attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        else:
            del node.attribute[index]
