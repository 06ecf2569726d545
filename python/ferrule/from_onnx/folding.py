"""Evaluates nodes whose inputs are all constants."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ferrule.errors import ModelError
from ferrule.from_onnx.tensors import Tensor, code_of, type_of
from ferrule.net import Array, Value

# ONNX's evaluator is wrong for variants of many layers, such as a grouped ConvTranspose or a padded pool.
# So it gets only ops that are little more than a call of NumPy. Others are translated, even on constants.
_EVALUATED = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor BlackmanWindow Cast CastLike Ceil Clip Compress Concat Constant ConstantOfShape Cos Cosh CumSum
    DequantizeLinear Det Div Einsum Equal Exp Expand Flatten Floor Gather GatherND Greater GreaterOrEqual
    HammingWindow HannWindow Identity IsInf IsNaN Less LessOrEqual Log MatMul Max Min Mod Mul Neg NonZero Not
    Or Pow QuantizeLinear Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape
    Round ScatterND Sign Sin Sinh Split Sqrt Squeeze Sub Sum Tan Tanh Tile TopK Transpose Trilu Unsqueeze
    Where Xor
"""
_OPS = frozenset(_EVALUATED.split())
_ACCUMULATING = ("CumSum", "Einsum", "MatMul", "Reduce")
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def can_fold(node: onnx.NodeProto, inputs: Sequence[Tensor | None]) -> bool:
    if node.op_type not in _OPS or any(isinstance(tensor, Value) for tensor in inputs):
        return False
    # NumPy rounds a running total to 16 bits at each step.
    if node.op_type.startswith(_ACCUMULATING) and any(
        t is not None and code_of(t) in _HALVES for t in inputs
    ):
        return False
    # Some releases of the evaluator overlook this attribute.
    return not any(attribute.name == "noop_with_empty_axes" and attribute.i for attribute in node.attribute)


def _quotient(x: Array, y: Array) -> Array:
    """Rounds towards zero. Some releases of the evaluator divide integers as floats, and lose digits."""
    return np.asarray((x - np.fmod(x, y)) // y)


def fold(node: onnx.NodeProto, inputs: Sequence[Tensor | None], opset: int) -> list[Array]:
    """One array for each output that has a name."""
    feeds = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if name}
    arrays = [tensor for tensor in inputs if isinstance(tensor, np.ndarray)]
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
            if node.op_type == "Div" and all(np.issubdtype(t.dtype, np.integer) for t in arrays):
                results: Iterable[object] = [_quotient(*arrays)]
            else:
                results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    except Exception as error:  # The evaluator lets NumPy's errors through, of any type.
        raise ModelError(f"it cannot be evaluated on its constant inputs: {error}") from error
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise ModelError("only tensors are supported, not sequences or optionals")
    return [np.asarray(result) for result in results]
