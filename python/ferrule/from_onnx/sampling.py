"""Where Resize reads along one axis, and with what weights."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ferrule.composites.filters import known_weights

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
# The last is the rule before opset 11, by the name that ONNX Runtime has for it.
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")


@dataclass(frozen=True)
class Axis:
    size: int
    resized: int
    scale: float
    region: tuple[float, float]

    def positions(self, transform: str) -> Floats:
        """The place in the input of each element of the result."""
        index = np.arange(self.resized, dtype=np.float64)
        last = self.size - 1
        if transform == "asymmetric":
            return index / self.scale
        if transform == "align_corners":
            return index * last / max(self.resized - 1, 1)
        if transform == "tf_crop_and_resize":
            start, end = self.region
            if self.resized == 1:
                return index + (start + end) * last / 2
            return start * last + index * (end - start) * last / (self.resized - 1)
        if transform == "pytorch_half_pixel" and self.resized == 1:
            return index
        centred = (index + 0.5) / self.scale - 0.5
        if transform == "half_pixel_symmetric":
            return centred + (self.size - self.resized / self.scale) / 2
        return centred


def nearest(positions: Floats, axis: Axis, rounding: str) -> Indices:
    # A position that is a whole or a half but for the rounding of the scale counts as one.
    halves = np.round(positions * 2) / 2
    exact = np.where(np.abs(positions - halves) < 1e-9, halves, positions)
    rounded = {
        "round_prefer_floor": np.ceil(exact - 0.5),
        "round_prefer_ceil": np.floor(exact + 0.5),
        "floor": np.floor(exact),
        "ceil": np.ceil(exact),
        "simple": np.ceil(exact) if axis.scale < 1 else np.floor(exact),
    }[rounding]
    indices: Indices = np.clip(rounded, 0, axis.size - 1).astype(np.int64)
    return indices


def taps(
    positions: Floats, size: int, *, cubic: float | None, shrink: float, exclude_outside: bool
) -> tuple[Indices, Floats]:
    """Indices and weights, a row for each tap of a linear or cubic filter that is widened by 1 / `shrink`."""
    reach = math.ceil((1 if cubic is None else 2) / shrink)
    indices = np.floor(positions).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    weights = known_weights(np.abs(indices - positions) * shrink, cubic)
    if exclude_outside:
        weights = np.where((indices >= 0) & (indices < size), weights, 0)
    total = weights.sum(axis=0)
    return np.clip(indices, 0, size - 1), weights / np.where(total == 0, 1, total)
