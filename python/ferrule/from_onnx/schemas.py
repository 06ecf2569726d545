"""What the ONNX standard says of a node: its schema, and the types of its results."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx

from ferrule.errors import ModelError
from ferrule.from_onnx.table import NEWEST_OPSET
from ferrule.from_onnx.tensors import ElementTypes, Tensor, type_of
from ferrule.net.shapes import require

STANDARD_DOMAINS = ("", "ai.onnx")
_LONGEST_SHAPE = 64
NO_TRANSLATION = "the op is not supported"


def standard_opset(imports: Iterable[onnx.OperatorSetIdProto], default: int) -> int:
    return next((entry.version for entry in imports if entry.domain in STANDARD_DOMAINS), default)


def full_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def schema_of(node: onnx.NodeProto, opset: int) -> onnx.defs.OpSchema:
    require(node.domain in STANDARD_DOMAINS, NO_TRANSLATION)
    require(onnx.defs.has(node.op_type, opset), f"opset {opset} has no such op")
    schema = onnx.defs.get_schema(node.op_type, opset)
    require(schema.since_version <= NEWEST_OPSET, f"its versions after {NEWEST_OPSET} are not supported")
    return schema


def infer_types(
    schema: onnx.defs.OpSchema,
    node: onnx.NodeProto,
    inputs: Sequence[Tensor | None],
    opset: int,
    elements: ElementTypes,
) -> Mapping[str, onnx.TypeProto]:
    """Checks the node against the standard, and gives the types of its results as far as ONNX knows them."""
    given = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if tensor is not None}
    data = {
        name: onnx.numpy_helper.from_array(tensor.astype(np.int64) if tensor.dtype == np.int32 else tensor)
        for name, tensor in given.items()
        if isinstance(tensor, np.ndarray) and tensor.size <= _LONGEST_SHAPE
    }
    try:
        types = {name: type_of(tensor, elements.code_of(tensor)) for name, tensor in given.items()}
        return onnx.shape_inference.infer_node_outputs(
            schema, node, types, data, opset_imports=[onnx.helper.make_opsetid("", opset)]
        )
    except (
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        RuntimeError,
        ValueError,
    ) as error:
        raise ModelError(f"it is not valid ONNX: {str(error).strip()}") from error
