"""Finds the float initializers that hold the numbers of a formula, and not a model's state.

The compiler must see those to recognise the formula, so they become constants and not weights.
"""

import re
from collections.abc import Mapping

import onnx

from ferrule.net import Array

_TORCH_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"


def literals(graph: onnx.GraphProto, arrays: Mapping[str, Array]) -> set[str]:
    """PyTorch's newer exporter names the state. In other files, only the numbers of a norm are certain."""
    scalars = {name for name, array in arrays.items() if array.ndim == 0}
    signature = next((entry.value for entry in graph.metadata_props if entry.key == _TORCH_SIGNATURE), None)
    if signature is None:
        return scalars & _of_variances(graph, arrays)
    return (scalars | _of_group_norms(graph, arrays)) - set(re.findall(r"target='([^']*)'", signature))


def _of_group_norms(graph: onnx.GraphProto, arrays: Mapping[str, Array]) -> set[str]:
    return {
        name
        for node in graph.node
        if node.op_type == "InstanceNormalization"
        for name, number in zip(node.input[1:], (1, 0), strict=False)
        if name in arrays and (arrays[name] == number).all()
    }


def _of_variances(graph: onnx.GraphProto, arrays: Mapping[str, Array]) -> set[str]:
    """The 2 and the epsilon of `Sqrt(ReduceMean(Pow(x, 2)) + epsilon)`."""
    makers = {name: node for node in graph.node for name in node.output}

    def operands(names: list[str], op: str) -> list[str]:
        return [
            read
            for name in names
            if name in makers and makers[name].op_type == op
            for read in makers[name].input
        ]

    found: set[str] = set()
    for root in (node for node in graph.node if node.op_type == "Sqrt"):
        terms = operands(list(root.input), "Add")
        exponents = operands(operands(terms, "ReduceMean"), "Pow")[1:]
        if exponents and all(name not in arrays or (arrays[name] == 2).all() for name in exponents):
            found.update(terms, exponents)
    return found
