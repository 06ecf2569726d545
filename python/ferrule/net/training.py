"""Gradients and random numbers."""

from collections.abc import Sequence

from ferrule.net import shapes
from ferrule.net.attributes import real
from ferrule.net.dtype import DType
from ferrule.net.extent import Size
from ferrule.net.function import Function
from ferrule.net.shapes import require
from ferrule.net.value import Value


class TrainingOps(Function):
    def gradient(self, y: Value, wrt: Sequence[Value]) -> list[Value]:
        """The gradient of the sum of `y` with respect to each of these inputs, weights or states."""
        require(len(wrt) > 0, "a gradient needs something to differentiate with respect to")
        require(len(self._blocks) == 1, "a gradient cannot be taken inside a loop")
        sources = {*self._inputs.values(), *(value for value, _ in self._weights.values())}
        require(sources.issuperset(wrt), "a gradient is taken with respect to inputs, weights and states")
        operands = [y, *wrt]
        shapes.floats("gradient", *operands)
        results = [self._value("a gradient", x.shape, x.dtype) for x in wrt]
        self._append(self._statement("gradient", operands, results))
        return results

    def detach(self, x: Value) -> Value:
        """`x`, through which no gradient passes."""
        return self._unary("detach", x) if x.dtype.is_float else x

    def random(self, generator: Value, shape: Sequence[Size], *, stream: int) -> Value:
        """Uniform in [0, 1). `generator` holds a seed and a step. Give each use its own stream."""
        require(generator.type == "tensor<2xi64>", f"a generator must be tensor<2xi64>, got {generator.type}")
        require(stream >= 0, f"a stream's number cannot be negative, got {stream}")
        return self._op("random", [generator], [*map(int, shape)], DType.f32, stream=stream)

    def dropout(self, x: Value, uniform: Value, rate: float) -> Value:
        """Keeps `x`, scaled up, where `uniform` is at least `rate`. `uniform` broadcasts."""
        shapes.floats("dropout", x)
        require(uniform.dtype is DType.f32, f"dropout needs random numbers in f32, got {uniform.dtype}")
        require(0 <= rate <= 1, f"the rate of dropout must be from 0 to 1, got {rate}")
        shape = self._broadcast(x.shape, uniform.shape)
        return self._op("dropout", [x, uniform], shape, rate=real(rate))
