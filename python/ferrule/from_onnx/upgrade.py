"""Brings a model of an older opset to the oldest one that is translated."""

import copy
from collections.abc import Iterable

import onnx
from onnx.helper import make_attribute, make_node

from ferrule.from_onnx.table import OLDEST_OPSET
from ferrule.from_onnx.walk import is_outdated, standard_opset
from ferrule.net.shapes import require

_FIRST_WITH_UNBATCHED_SCAN = 9
_FIRST_WITH_RESIZE_MODES = 11


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX's converter does the work. Where some release of it changes an op's meaning, that is kept here."""
    opset, known = standard_opset(model.opset_import, OLDEST_OPSET), onnx.defs.onnx_opset_version()
    require(opset <= known, f"the model has opset {opset}, but the installed onnx package ends at {known}")
    outdated = {n.op_type for graph in _graphs(model.graph) for n in graph.node if is_outdated(n, opset)}
    # The converter would drop the batch of such a Scan from the model's own inputs and outputs.
    if not outdated or ("Scan" in outdated and opset < _FIRST_WITH_UNBATCHED_SCAN):
        return model
    prepared = copy.deepcopy(model)
    for graph in _graphs(prepared.graph):
        nodes = [step for node in graph.node for step in _with_flat_hardmax(copy.deepcopy(node))]
        del graph.node[:]
        graph.node.extend(nodes)
    try:
        converted = onnx.version_converter.convert_version(prepared, OLDEST_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return model  # The outdated nodes are then refused one by one.
    if opset < _FIRST_WITH_RESIZE_MODES:
        for graph in _graphs(converted.graph):
            for node in graph.node:
                if node.op_type == "Resize":
                    _set(node, coordinate_transformation_mode="asymmetric", nearest_mode="simple")
    return converted


def _graphs(graph: onnx.GraphProto) -> Iterable[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _with_flat_hardmax(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """An old Hardmax works on all dimensions from its axis on. On a matrix, old and new agree."""
    if node.op_type != "Hardmax" or node.domain or len(node.input) != 1 or len(node.output) != 1:
        return [node]
    shape, rows, marks = (f"{node.output[0]}${step}" for step in ("shape", "rows", "marks"))
    flatten = make_node("Flatten", node.input, [rows], node.name)
    flatten.attribute.extend(node.attribute)
    return [
        flatten,
        make_node("Hardmax", [rows], [marks], node.name, axis=1),
        make_node("Shape", node.input, [shape], node.name),
        make_node("Reshape", [marks, shape], node.output, node.name),
    ]


def _set(node: onnx.NodeProto, **attributes: str) -> None:
    for index in reversed(range(len(node.attribute))):
        if node.attribute[index].name in attributes:
            del node.attribute[index]
    node.attribute.extend(make_attribute(name, value) for name, value in attributes.items())
