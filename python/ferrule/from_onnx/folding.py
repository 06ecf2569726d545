"""Evaluates nodes whose inputs are all constants."""

import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ferrule.errors import ModelError
from ferrule.from_onnx.tensors import Tensor, code_of, type_of
from ferrule.net import Array
from ferrule.net.shapes import require

# ONNX's evaluator is wrong for variants of many layers, such as a grouped ConvTranspose or a padded pool.
# So it gets only ops that are little more than a call of NumPy. Others are translated, even on constants.
# So is DequantizeLinear, since the compiler keeps a weight's codes and not the floats that they stand for.
_EVALUATED = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor BlackmanWindow Cast CastLike Ceil Clip Compress Concat Constant ConstantOfShape Cos Cosh CumSum
    Det Div Einsum Equal Exp Expand Flatten Floor Gather GatherND Greater GreaterOrEqual
    HammingWindow HannWindow Identity IsInf IsNaN Less LessOrEqual Log MatMul Max Min Mod Mul Neg NonZero Not
    Or Pow Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape
    Round ScatterND Sign Sin Sinh Split Sqrt Squeeze Sub Sum Tan Tanh Tile TopK Transpose Trilu Unsqueeze
    Where Xor
"""
_OPS = frozenset(_EVALUATED.split())
_ACCUMULATING = ("CumSum", "Einsum", "MatMul", "Reduce")
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def can_fold(node: onnx.NodeProto, inputs: Sequence[Tensor | None]) -> bool:
    if node.op_type not in _OPS or not all(t is None or isinstance(t, np.ndarray) for t in inputs):
        return False
    # NumPy rounds a running total to 16 bits at each step.
    if node.op_type.startswith(_ACCUMULATING) and any(
        t is not None and code_of(t) in _HALVES for t in inputs
    ):
        return False
    if node.op_type.startswith("Reduce"):
        # Some releases of the evaluator overlook this attribute, or start from true for no conditions.
        no_conditions = any(t is not None and t.dtype == np.bool_ and not t.size for t in inputs)
        return not no_conditions and not _attribute(node, "noop_with_empty_axes").i
    # Some releases read the wrong element for max and min, and take a reduction they lack for none.
    return node.op_type != "ScatterND" or _attribute(node, "reduction").s in (b"", b"none", b"add", b"mul")


def _attribute(node: onnx.NodeProto, name: str) -> onnx.AttributeProto:
    """An absent attribute reads as zero or empty."""
    return next((attribute for attribute in node.attribute if attribute.name == name), onnx.AttributeProto())


def _div(_node: onnx.NodeProto, x: Array, y: Array) -> object:
    """Integers are rounded towards zero. Some releases divide them as floats, and lose digits."""
    require(x.dtype == y.dtype, "they differ in type")
    return (x - np.fmod(x, y)) // y if np.issubdtype(x.dtype, np.integer) else x / y


def _mod(node: onnx.NodeProto, x: Array, y: Array) -> object:
    """Some releases give every float remainder the sign of `x`, and turn NaN into zero."""
    require(x.dtype == y.dtype, "they differ in type")
    return np.fmod(x, y) if _attribute(node, "fmod").i else np.mod(x, y)


def _gather(node: onnx.NodeProto, x: Array, indices: Array) -> object:
    """Some releases lose the other dimensions if there are no indices, and fail on transposed ones."""
    return x.take(indices, _attribute(node, "axis").i)


def _range(_node: onnx.NodeProto, start: Array, limit: Array, delta: Array) -> object:
    """Releases differ in the type in which they count, and in whether a vector of one number will do."""
    return np.arange(start.item(), limit.item(), delta.item()).astype(start.dtype)


# The evaluator's answer for these depends on its release, so they do without it.
_OWN: dict[str, Callable[..., object]] = {"Div": _div, "Gather": _gather, "Mod": _mod, "Range": _range}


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
            if node.op_type in _OWN:
                results: Iterable[object] = [_OWN[node.op_type](node, *inputs)]
            else:
                results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    except Exception as error:  # The evaluator lets NumPy's errors through, of any type.
        raise ModelError(f"it cannot be evaluated on its constant inputs: {error}") from error
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise ModelError("only tensors are supported, not sequences or optionals")
    return [np.asarray(result) for result in results]
