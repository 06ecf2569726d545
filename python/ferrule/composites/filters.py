"""The weights of interpolation, by the distance from the place that is sampled."""

from typing import Any

import numpy as np

from ferrule.net import Array, Value

# The free parameter of Keys' cubic kernel, as PyTorch and ONNX's GridSample set it.
CUBIC_SLOPE = -0.75


def near_cubic(distance: Any, slope: float = CUBIC_SLOPE) -> Any:
    """Keys' kernel from 0 to 1, for any kind of tensor."""
    return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1


def far_cubic(distance: Any, slope: float = CUBIC_SLOPE) -> Any:
    """The same from 1 to 2. As a product, it loses no digits near either end."""
    return slope * (distance - 1) * (distance - 2) * (distance - 2)


def cubic_taps(fraction: Any) -> list[Any]:
    """The weights of the four elements around a place that lies `fraction` beyond the second."""
    return [far_cubic(1 + fraction), near_cubic(fraction), near_cubic(1 - fraction), far_cubic(2 - fraction)]


def known_weights(distances: Array, slope: float | None) -> Array:
    """Those of the cubic filter with that slope, or else of the linear one."""
    if slope is None:
        return np.asarray(np.maximum(1 - distances, 0))
    far = far_cubic(np.minimum(distances, 2), slope)
    return np.asarray(np.where(distances <= 1, near_cubic(distances, slope), far))


def weights_at(distances: Value, slope: float | None) -> Value:
    """As `known_weights`, in each run."""
    net = distances.builder
    if slope is None:
        return net.max(1 - distances, 0)
    far = far_cubic(net.min(distances, 2), slope)
    return net.select(net.compare("le", distances, 1), near_cubic(distances, slope), far)
