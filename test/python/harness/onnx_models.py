"""Writes, compiles and judges small ONNX models."""

import numpy as np
import onnx
import pytest

import ferrule
from ferrule.from_onnx import import_model


def parse(text, opset=18, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in initializers.items())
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
