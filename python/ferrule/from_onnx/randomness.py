"""Ops that draw random numbers. They follow the model's one generator, and not their `seed` attributes."""

import onnx

from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import code_of, dtype_of
from ferrule.net import DType, Size, Value


def _type(n: Node) -> DType:
    n.ignore("seed")
    return dtype_of(n.attribute("dtype") or (code_of(n.tensor(0)) if n.has(0) else onnx.TensorProto.FLOAT))


def _shape(n: Node) -> list[Size]:
    return list(n.tensor(0).shape if n.has(0) else n.attribute("shape"))


def _uniform(n: Node) -> Value:
    return n.random.between(_shape(n), n.attribute("low"), n.attribute("high"), _type(n))


def _normal(n: Node) -> Value:
    return n.b.cast(n.random.normal(_shape(n)) * n.attribute("scale") + n.attribute("mean"), _type(n))


def _bernoulli(n: Node) -> Value:
    return n.b.cast(n.random.bernoulli(_shape(n), n.value(0)), _type(n))


def _multinomial(n: Node) -> Value:
    shares = n.b.softmax(n.b.cast(n.value(0), DType.f32), [1])
    return n.b.cast(n.random.multinomial(shares, n.attribute("sample_size"), replacement=True), _type(n))


TRANSLATORS: dict[str, Translator] = {
    "Bernoulli": _bernoulli,
    "Multinomial": _multinomial,
    "RandomNormal": _normal,
    "RandomNormalLike": _normal,
    "RandomUniform": _uniform,
    "RandomUniformLike": _uniform,
}
