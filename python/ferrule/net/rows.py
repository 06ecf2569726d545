"""Reductions, scans, softmax and the norms."""

from collections.abc import Sequence

from ferrule.net import shapes
from ferrule.net.attributes import Keyword, real
from ferrule.net.dtype import DType
from ferrule.net.elementwise import ElementwiseOps
from ferrule.net.extent import equal
from ferrule.net.function import Clause
from ferrule.net.shapes import require
from ferrule.net.value import Shape, Value


def _channels(x: Value, channels_last: bool) -> Shape:
    require(x.rank >= 2, f"the input needs a batch and channels, got rank {x.rank}")
    return (x.shape[-1 if channels_last else 1],)


class RowOps(ElementwiseOps):
    def reduce(
        self, kind: str, x: Value, axes: Sequence[int], *, keep_dims: bool = False, first: bool = False
    ) -> Value:
        """With no axes, the result is `x`. With `first`, the first of equal extremes gets the gradient."""
        require(not first or kind in ("max", "min"), f"'first' needs max or min, got {kind}")
        shapes.reduction("reduce", kind, x, averages=x.dtype.is_float)
        axes = shapes.axes(axes, x.rank)
        shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keep_dims or i not in axes]
        if not axes:
            return x
        wide, keep_dims, first = self.promoted(x), bool(keep_dims), bool(first)
        y = self._op("reduce", [wide], shape, kind=Keyword(kind), axes=axes, keep_dims=keep_dims, first=first)
        return self.cast(y, x.dtype)

    def scan(self, kind: str, x: Value, axis: int, *, reverse: bool = False) -> Value:
        """The running "sum", "prod", "max" or "min"."""
        shapes.reduction("scan", kind, x)
        axes = [shapes.axis(axis, x.rank)]
        y = self._op(
            "scan", [self.promoted(x)], x.shape, kind=Keyword(kind), axes=axes, reverse=bool(reverse)
        )
        return self.cast(y, x.dtype)

    def softmax(self, x: Value, axes: Sequence[int], *, log: bool = False, safe: bool = False) -> Value:
        shapes.floats("softmax", x)
        require(not (log and safe), "a logarithm of a softmax cannot be safe")
        return self._op(
            "softmax", [x], x.shape, axes=shapes.axes(axes, x.rank), log=bool(log), safe=bool(safe)
        )

    def normalize(self, x: Value, axes: Sequence[int], epsilon: float, *, centered: bool = False) -> Value:
        shapes.floats("normalize", x)
        axes = shapes.axes(axes, x.rank)
        return self._op("normalize", [x], x.shape, axes=axes, epsilon=real(epsilon), centered=bool(centered))

    def norm_statistics(self, x: Value, axes: Sequence[int]) -> Value:
        """Keeps the axes, and adds one for the mean, what rounding took from it, and the variance."""
        shapes.floats("norm_statistics", x)
        axes = shapes.axes(axes, x.rank)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self._op("norm_statistics", [x], [*shape, 3], DType.f32, axes=axes)

    def _norm(self, op: str, x: Value, parameters: Shape, epsilon: float | None, **clauses: Clause) -> Value:
        operands = {name: item for name, item in clauses.items() if isinstance(item, Value)}
        shapes.floats(op, x, *operands.values())
        self._parameters(parameters, **operands)
        return self._op(op, [x], x.shape, x.dtype, **clauses, epsilon=real(epsilon))

    def batch_norm(
        self,
        x: Value,
        mean: Value,
        variance: Value,
        *,
        scale: Value | None = None,
        shift: Value | None = None,
        epsilon: float | None = None,
        channels_last: bool = False,
    ) -> Value:
        channels = _channels(x, channels_last)
        return self._norm(
            "batch_norm",
            x,
            channels,
            epsilon,
            mean=mean,
            variance=variance,
            scale=scale,
            shift=shift,
            channels_last=channels_last,
        )

    def group_norm(
        self,
        x: Value,
        groups: int,
        *,
        scale: Value | None = None,
        shift: Value | None = None,
        epsilon: float | None = None,
        channels_last: bool = False,
    ) -> Value:
        channels = _channels(x, channels_last)
        divides = equal(channels[0] % groups, 0) if groups > 0 else 0
        self._require(divides, f"{groups} groups do not divide {channels[0]!s} channels")
        return self._norm(
            "group_norm",
            x,
            channels,
            epsilon,
            groups=groups,
            scale=scale,
            shift=shift,
            channels_last=channels_last,
        )

    def instance_norm(
        self,
        x: Value,
        *,
        scale: Value | None = None,
        shift: Value | None = None,
        epsilon: float | None = None,
        channels_last: bool = False,
    ) -> Value:
        channels = _channels(x, channels_last)
        return self._norm(
            "instance_norm", x, channels, epsilon, scale=scale, shift=shift, channels_last=channels_last
        )

    def layer_norm(
        self,
        x: Value,
        *,
        scale: Value | None = None,
        shift: Value | None = None,
        epsilon: float | None = None,
        axis: int = -1,
    ) -> Value:
        trailing = x.shape[shapes.axis(axis, x.rank) :]
        return self._norm("layer_norm", x, trailing, epsilon, scale=scale, shift=shift, axis=axis)

    def rms_norm(
        self,
        x: Value,
        *,
        scale: Value | None = None,
        shift: Value | None = None,
        epsilon: float | None = None,
        axis: int = -1,
    ) -> Value:
        trailing = x.shape[shapes.axis(axis, x.rank) :]
        return self._norm("rms_norm", x, trailing, epsilon, scale=scale, shift=shift, axis=axis)
