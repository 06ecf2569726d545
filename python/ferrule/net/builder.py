"""All the ops together."""

from collections.abc import Sequence

from ferrule.net import shapes
from ferrule.net.dtype import DType
from ferrule.net.elementwise import ElementwiseOps
from ferrule.net.layers import LayerOps
from ferrule.net.rows import RowOps
from ferrule.net.value import Value
from ferrule.net.views import ViewOps


class Builder(ElementwiseOps, LayerOps, RowOps, ViewOps):
    """Writes one model, with a method for each op and a keyword for each of its clauses.

    A method raises `ModelError` if its operands do not fit. An op that would change nothing may return
    its operand.
    """

    def log_softmax(self, x: Value, axes: Sequence[int]) -> Value:
        """A probability near 1 has lost its digits, so its logarithm is taken from the sum of the others."""
        shapes.floats("log_softmax", x)
        y = self.softmax(self.cast(x, DType.f32), axes, log=True)
        dominant = self.compare("gt", y, -0.5)
        others = self.reduce("sum", self.select(dominant, 0, self.exp(y)), axes, keep_dims=True)
        return self.cast(self.select(dominant, self.log1p(-others), y), x.dtype)
