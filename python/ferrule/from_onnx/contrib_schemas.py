"""The schemas of ONNX Runtime's own ops, which the `onnx` package does not have."""

from typing import Any

import onnx
from onnx.defs import OpSchema

from ferrule.net.shapes import require

DOMAIN = "com.microsoft"

_INT, _INTS = OpSchema.AttrType.INT, OpSchema.AttrType.INTS
_UNARY = "X X_scale X_zero_point Y_scale Y_zero_point"
_BINARY = "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point"
# The inputs and the attributes. An attribute has a default, or a type if it is required.
_SIGNATURES: dict[str, tuple[str, dict[str, Any]]] = {
    "MatMulNBits": (
        "A B scales zero_points g_idx bias",
        {"K": _INT, "N": _INT, "bits": 4, "block_size": _INT, "accuracy_level": 0, "weight_prepacked": 0},
    ),
    "QGemm": (
        "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point",
        {"alpha": 1.0, "transA": 0, "transB": 0},
    ),
    "QLinearAdd": (_BINARY, {}),
    "QLinearAveragePool": (
        _UNARY,
        {
            "auto_pad": "NOTSET",
            "ceil_mode": 0,
            "channels_last": 0,
            "count_include_pad": 0,
            "kernel_shape": _INTS,
        },
    ),
    "QLinearConcat": ("Y_scale Y_zero_point inputs", {"axis": _INT}),
    "QLinearGlobalAveragePool": (_UNARY, {"channels_last": 0}),
    "QLinearLeakyRelu": (_UNARY, {"alpha": 0.01}),
    "QLinearMul": (_BINARY, {}),
    "QLinearSigmoid": (_UNARY, {}),
    "QLinearSoftmax": (_UNARY, {"axis": -1, "opset": _INT}),
}


def checked_schema(node: onnx.NodeProto) -> OpSchema:
    """Raises if the node lacks a required attribute, or gives one the wrong type."""
    inputs, attributes = _SIGNATURES[node.op_type]
    schema = OpSchema(
        node.op_type,
        DOMAIN,
        1,
        inputs=[OpSchema.FormalParameter(name, "tensor(float)") for name in inputs.split()],
        outputs=[OpSchema.FormalParameter("Y", "tensor(float)")],
        attributes=[_attribute(name, default) for name, default in attributes.items()],
    )
    given = {attribute.name: attribute.type for attribute in node.attribute}
    for name, attribute in schema.attributes.items():
        declared: Any = attribute
        require(name in given or not declared.required, f"the attribute '{name}' is missing")
        require(given.get(name) in (None, int(declared.type)), f"the attribute '{name}' has the wrong type")
    return schema


def _attribute(name: str, default: Any) -> OpSchema.Attribute:
    if isinstance(default, OpSchema.AttrType):
        return OpSchema.Attribute(name, default)
    return OpSchema.Attribute(name, onnx.helper.make_attribute(name, default))
