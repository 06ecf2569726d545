"""Bessel functions of the orders 0 and 1. Each is fitted without its growth, oscillation and singularity."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, special

from ferrule.from_torch.expansions.polynomials import Fit
from ferrule.from_torch.expansions.table import expands, in_f32

# Below these, a function is a polynomial of the square. Above, it follows from one of the reciprocal.
_WAVES_FROM = 4
_DECAY_FROM = 1
_GROWTH_FROM = 4

Function = Callable[[Tensor], Tensor]


def _of_square(function: Function, end: float, degree: int) -> Function:
    fit = Fit(lambda square: function(square.sqrt()), 0, end**2, degree)
    return lambda x: fit(x * x)


def _of_reciprocal(function: Function, start: float, degree: int) -> Function:
    """For a function that falls like `1 / sqrt(x)`."""
    fit = Fit(lambda t: function(1 / t) * t.rsqrt(), 0, 1 / start, degree)
    return lambda x: fit(1 / x) * x.rsqrt()


@dataclass(frozen=True)
class _Order:
    order: int
    # PyTorch's own functions. Those of the modified kind are scaled by an exponential.
    j: Function
    y: Function
    scaled_i: Function
    scaled_k: Function

    def regular(self, function: Function, end: float) -> Function:
        """For a function that is even, or odd if the order is."""
        fit = _of_square(lambda x: function(x) / x**self.order, end, 8)
        return lambda x: fit(x) * x**self.order

    def singular(self, function: Function, regular: Function, factor: float, end: float) -> Function:
        """For a function with the term `factor * log(x) * regular(x)`, and a pole if the order is 1."""
        rest = _of_square(lambda x: (function(x) - factor * x.log() * regular(x)) * x**self.order, end, 9)
        first = self.regular(regular, end)
        return lambda x: rest(x) / x**self.order + factor * x.log() * first(x)

    def waves(self, *, is_second_kind: bool) -> Function:
        even = _of_reciprocal(lambda x: self.j(x) * x.cos() + self.y(x) * x.sin(), _WAVES_FROM, 6)
        odd = _of_reciprocal(lambda x: self.y(x) * x.cos() - self.j(x) * x.sin(), _WAVES_FROM, 6)
        if is_second_kind:
            return lambda x: even(x) * x.sin() + odd(x) * x.cos()
        return lambda x: even(x) * x.cos() - odd(x) * x.sin()


def _enter(kind: _Order) -> None:
    n = kind.order

    def i(x: Tensor) -> Tensor:
        return kind.scaled_i(x) * x.abs().exp()

    def k(x: Tensor) -> Tensor:
        return kind.scaled_k(x) * (-x).exp()

    def symmetric(near: Function, far: Function, start: float) -> Function:
        return lambda x: torch.where(x.abs() < start, near(x), far(x.abs()) * x.sign() ** n)

    def positive(near: Function, far: Function, start: float, pole: float) -> Function:
        return lambda x: torch.where(x == 0, pole, torch.where(x < start, near(x), far(x)))

    near_i, far_i = kind.regular(i, _GROWTH_FROM), _of_reciprocal(kind.scaled_i, _GROWTH_FROM, 9)
    near_k = kind.singular(k, i, (-1) ** (n + 1), _DECAY_FROM)
    far_k = _of_reciprocal(kind.scaled_k, _DECAY_FROM, 10)
    near_j, near_y = (
        kind.regular(kind.j, _WAVES_FROM),
        kind.singular(kind.y, kind.j, 2 / math.pi, _WAVES_FROM),
    )
    functions = {
        f"bessel_j{n}": symmetric(near_j, kind.waves(is_second_kind=False), _WAVES_FROM),
        f"bessel_y{n}": positive(near_y, kind.waves(is_second_kind=True), _WAVES_FROM, -math.inf),
        f"i{n}e": symmetric(lambda x: near_i(x) * (-x.abs()).exp(), far_i, _GROWTH_FROM),
        f"scaled_modified_bessel_k{n}": positive(lambda x: near_k(x) * x.exp(), far_k, _DECAY_FROM, math.inf),
        f"modified_bessel_k{n}": k,
        f"modified_bessel_i{n}": i,
    }
    for name, function in functions.items():
        expands(f"special_{name}")(in_f32(function))
    expands("special_i1" if n else "i0")(in_f32(i))


_enter(_Order(0, special.bessel_j0, special.bessel_y0, special.i0e, special.scaled_modified_bessel_k0))
_enter(_Order(1, special.bessel_j1, special.bessel_y1, special.i1e, special.scaled_modified_bessel_k1))


@expands("special_spherical_bessel_j0")
@in_f32
def _spherical_j0(x: Tensor) -> Tensor:
    return torch.where(x.isinf(), 0.0, torch.where(x == 0, 1.0, x.sin() / x))
