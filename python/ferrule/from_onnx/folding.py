"""Evaluates nodes whose inputs are all constants."""

import warnings
from collections.abc import Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ferrule.errors import ModelError
from ferrule.from_onnx.tensors import Tensor, type_of
from ferrule.net import Array, Value

# ONNX's evaluator is wrong for variants of many layers, such as a grouped ConvTranspose or a padded pool.
# So it gets only ops that are little more than a call of NumPy. Others are translated, even on constants.
_EVALUATED = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor BlackmanWindow Cast CastLike Ceil Clip Compress Concat Constant ConstantOfShape Cos Cosh CumSum
    DequantizeLinear Det Div Einsum Equal Exp Expand Flatten Floor Gather GatherElements GatherND Greater
    GreaterOrEqual HammingWindow HannWindow Identity IsInf IsNaN Less LessOrEqual Log MatMul Max Min Mod Mul
    Neg NonZero Not Or Pad Pow QuantizeLinear Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum Relu Reshape Round ScatterElements ScatterND Sign Sin Sinh Split Sqrt Squeeze Sub Sum Tan Tanh
    Tile TopK Transpose Trilu Unsqueeze Where Xor
"""
_OPS = frozenset(_EVALUATED.split())


def can_fold(node: onnx.NodeProto, inputs: Sequence[Tensor | None]) -> bool:
    return node.op_type in _OPS and not any(isinstance(tensor, Value) for tensor in inputs)


def fold(node: onnx.NodeProto, inputs: Sequence[Tensor | None], opset: int) -> list[Array]:
    """One array for each output that has a name."""
    feeds = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if name}
    alone = onnx.helper.make_node(node.op_type, node.input, node.output)
    alone.attribute.extend(node.attribute)
    graph = onnx.helper.make_graph(
        [alone],
        "fold",
        [onnx.helper.make_value_info(name, type_of(tensor)) for name, tensor in feeds.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    except Exception as error:  # The evaluator lets NumPy's errors through, of any type.
        raise ModelError(f"it cannot be evaluated on its constant inputs: {error}") from error
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise ModelError("only tensors are supported, not sequences or optionals")
    return [np.asarray(result) for result in results]
