"""Writes, compiles and judges small ONNX models."""

import numpy as np
import onnx
import onnxruntime
import pytest

import ferrule
from ferrule.from_onnx import import_model


def parse(text, opset=18, **initializers):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]> {text}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in initializers.items())
    return model


def graph_on(nodes, x, opset=21, **initializers):
    """Its input has the type and shape of `x`, and the type of its output `y` is left open."""
    model = parse(f"g (float x) => (float y) {{ {nodes} }}", opset, **initializers)
    code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    model.graph.input[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(code, x.shape))
    model.graph.output[0].ClearField("type")
    return model


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


def compiled(model, device="sim", **options):
    return ferrule.compile(model, device=device, precision="strict", **options)


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def refused(model):
    with pytest.raises(ferrule.UnsupportedError) as caught:
        import_model(model)
    return caught.value


def scaling():
    return parse("g (float[N, 4] x) => (float[N, 4] y) { [scale] y = Mul(x, w) }", w=normal(4))


def in_onnx_runtime(model, inputs, *, optimizes=False):
    """The outputs of a model or a file, given its inputs by name.

    On a CPU without VNNI, it saturates pairs of products at 16 bits. Signed weights of 7 bits avoid that.
    """
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimizes else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, inputs)
