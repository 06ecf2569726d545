"""Inverse trigonometric and hyperbolic functions, and others of C's mathematical library."""

import math

import torch
from torch import Tensor

from ferrule.from_torch.expansions.polynomials import Fit
from ferrule.from_torch.expansions.table import as_tensor, expands, in_f32

# From here on, adding 1 to a square changes nothing in f32.
_LARGE = 1e4
# Scaling by 2 to this power takes the least f32 beyond the largest.
_WIDEST_EXPONENT = 300

_ARCTANGENT_OVER_X = Fit(lambda square: square.sqrt().atan() / square.sqrt(), 0, 1, 9)


@expands("signbit")
def signbit(x: Tensor) -> Tensor:
    return torch.ones(()).copysign(x.float()) < 0


def _ratio(a: Tensor, b: Tensor) -> Tensor:
    """Of the smaller magnitude to the larger. That of two zeros is 0, and that of two infinities is 1."""
    small, large = torch.minimum(a.abs(), b.abs()), torch.maximum(a.abs(), b.abs())
    return torch.where(small == large, (large > 0).float(), small / large)


@expands("atan2")
@in_f32
def atan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = _ratio(x, y)
    angle = ratio * _ARCTANGENT_OVER_X(ratio * ratio)
    angle = torch.where(y.abs() > x.abs(), math.pi / 2 - angle, angle)
    angle = torch.where(signbit(x), math.pi - angle, angle)
    return torch.where(signbit(y), -angle, angle)


@expands("hypot")
@in_f32
def hypot(a: Tensor, b: Tensor) -> Tensor:
    length = torch.maximum(a.abs(), b.abs()) * (1 + _ratio(a, b) ** 2).sqrt()
    return torch.where(a.isinf() | b.isinf(), math.inf, length)


@expands("atan")
def _atan(x: Tensor) -> Tensor:
    return torch.atan2(x.float(), as_tensor(1))


@expands("asin")
@in_f32
def _asin(x: Tensor) -> Tensor:
    return torch.atan2(x, ((1 - x) * (1 + x)).sqrt())


@expands("acos")
@in_f32
def _acos(x: Tensor) -> Tensor:
    return torch.atan2(((1 - x) * (1 + x)).sqrt(), x)


@expands("asinh")
@in_f32
def _asinh(x: Tensor) -> Tensor:
    size = x.abs()
    moderate = (size + x * x / (1 + (1 + x * x).sqrt())).log1p()
    return torch.where(size > _LARGE, size.log() + math.log(2), moderate).copysign(x)


@expands("acosh")
@in_f32
def _acosh(x: Tensor) -> Tensor:
    moderate = (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p()
    return torch.where(x > _LARGE, x.log() + math.log(2), moderate)


@expands("atanh")
@in_f32
def _atanh(x: Tensor) -> Tensor:
    return ((2 * x.abs() / (1 - x.abs())).log1p() / 2).copysign(x)


@expands("angle")
@in_f32
def _angle(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x, torch.where(x < 0, math.pi, 0.0))


@expands("fmax")
def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(b.isnan() | (a > b), a, b)


@expands("fmin")
def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(b.isnan() | (a < b), a, b)


@expands("ldexp.Tensor")
def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """A whole exponent is applied in three parts, none of which overflows by itself."""
    if exponent.is_floating_point() or not x.is_floating_point():
        return x.float() * exponent.float().exp2()
    whole = exponent.float().clamp(-_WIDEST_EXPONENT, _WIDEST_EXPONENT)
    third = (whole / 3).trunc()
    return x.float() * (whole - 2 * third).exp2() * third.exp2() * third.exp2()


@expands("round.decimals")
@in_f32
def _round(x: Tensor, decimals: int) -> Tensor:
    unit = 10.0 ** abs(decimals)
    return (x / unit).round() * unit if decimals < 0 else (x * unit).round() / unit
