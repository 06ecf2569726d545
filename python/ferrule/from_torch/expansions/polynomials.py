"""Polynomials, given or fitted."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


def horner(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


@dataclass(frozen=True)
class Fit:
    """Interpolates a function of float64 tensors at the Chebyshev points of an interval."""

    function: Callable[[Tensor], Tensor]
    low: float
    high: float
    degree: int

    def __call__(self, x: Tensor) -> Tensor:
        return horner((x - (self.high + self.low) / 2) * (2 / (self.high - self.low)), self._coefficients)

    @functools.cached_property
    def _coefficients(self) -> list[float]:
        nodes = chebyshev.chebpts1(self.degree + 1)
        with _disable_current_modes():  # The first use is within a trace.
            points = torch.from_numpy(np.interp(nodes, (-1, 1), (self.low, self.high)))
            values = self.function(points).numpy()
        return list(map(float, chebyshev.cheb2poly(chebyshev.chebfit(nodes, values, self.degree))))
