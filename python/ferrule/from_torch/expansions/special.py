"""The gamma function, the error function, and their relatives."""

import math

import torch
from numpy.polynomial import Polynomial
from torch import Tensor, special

from ferrule.from_torch.expansions.polynomials import Fit, horner
from ferrule.from_torch.expansions.table import expands, in_f32
from ferrule.net.shapes import require

# B2, B4 and so on, for the asymptotic series.
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}
_STIRLING_FROM = 3
# The derivatives of lgamma take so many steps of their recurrence, and the series from there.
_STEPS = 8
_HIGHEST_DERIVATIVE = 8
# Beyond this, exp(-x * x) is 0 in f32.
_GAUSSIAN_ENDS = 11
# Where -log(1 - x * x) passes from the central fit of erfinv to that of the tails.
_TAILS_FROM = 5


def _unbounded(t: Tensor, middle: float) -> Tensor:
    """Maps the range from -1 to 1 onto the positive numbers."""
    return middle * (1 + t) / (1 - t)


def _bounded(x: Tensor, middle: float) -> Tensor:
    return 1 - 2 * middle / (x + middle)


def _erfinv_over_x(spread: Tensor) -> Tensor:
    x = (-(-spread).expm1()).sqrt()
    quotient: Tensor = -special.ndtri((-spread).exp() / (1 + x) / 2) / math.sqrt(2) / x
    return quotient


_LGAMMA_WITHOUT_ZEROS = Fit(lambda x: x.lgamma() / (x - 1) / (x - 2), 1, _STIRLING_FROM, 13)
_ERFCX = Fit(lambda t: special.erfcx(x := _unbounded(t, 2)) * (1 + x), -1, 1, 12)
_ERFINV_CENTRE = Fit(_erfinv_over_x, 0, _TAILS_FROM, 10)
# The least f32 has a root of 10.1.
_ERFINV_TAILS = Fit(
    lambda log: _erfinv_over_x((2 * log).exp()) / log.exp(), math.log(_TAILS_FROM) / 2, 2.32, 11
)


def _half_turns(x: Tensor) -> Tensor:
    """`pi * x`, less an exact multiple of pi."""
    return math.pi * (x - x.round())


@expands("lgamma")
@in_f32
def _lgamma(x: Tensor) -> Tensor:
    size = x.abs()
    log, is_small = size.log(), size < 1
    past_one = torch.where(is_small, size, size - 1)
    near = past_one * (past_one - 1) * _LGAMMA_WITHOUT_ZEROS(past_one + 1) - torch.where(is_small, log, 0.0)
    series = horner(size**-2, [number / (k * (k - 1)) for k, number in _BERNOULLI.items()]) / size
    far = (size - 0.5) * (log - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    direct = torch.where(size < _STIRLING_FROM, near, far)
    sine = _half_turns(x).sin().abs()
    reflected = torch.where(sine == 0, math.inf, math.log(math.pi) - sine.log() - log - direct)
    return torch.where(x.isinf(), math.inf, torch.where(x < 0, reflected, direct))


@expands("digamma")
@in_f32
def _digamma(x: Tensor) -> Tensor:
    positive = torch.where(x < 0, 1 - x, x)
    far = positive + _STEPS
    series = far.log() - 0.5 / far - horner(far**-2, [0, *(number / k for k, number in _BERNOULLI.items())])
    direct = series - sum(1 / (positive + step) for step in range(_STEPS - 1, 0, -1)) - 1 / positive
    reflected = torch.where(x == x.round(), math.nan, direct - math.pi / _half_turns(x).tan())
    return torch.where(x < 0, reflected, direct)


def _hurwitz_zeta(power: int, x: Tensor) -> Tensor:
    far = x + _STEPS
    terms = [number * math.perm(power + k - 2, k - 1) / math.factorial(k) for k, number in _BERNOULLI.items()]
    rest = far ** (1 - power) * (horner(far**-2, [1 / (power - 1), *terms]) + 0.5 / far)
    return sum(((x + step) ** -power for step in reversed(range(_STEPS))), rest)


@expands("polygamma")
@in_f32
def _polygamma(order: int, x: Tensor) -> Tensor:
    require(order <= _HIGHEST_DERIVATIVE, f"orders above {_HIGHEST_DERIVATIVE} are not supported")
    if order == 0:
        return x.digamma()
    sign = (-1) ** (order + 1)
    direct = _hurwitz_zeta(order + 1, torch.where(x < 0, 1 - x, x)) * (sign * math.factorial(order))
    # Each derivative of the cotangent is a polynomial of it.
    derivative = Polynomial([0, 1])
    for _ in range(order):
        derivative = -derivative.deriv() * Polynomial([1, 0, 1])
    fraction = x - x.round()
    cotangent = (math.pi * (0.5 - fraction.abs())).sin() / (math.pi * fraction).sin()
    reflected = -sign * direct - math.pi ** (order + 1) * horner(cotangent, derivative.coef.tolist())
    y = torch.where((x <= 0) & (x == x.round()), sign * math.inf, torch.where(x < 0, reflected, direct))
    return torch.where(x == (-math.inf if order == 1 else math.inf), math.nan, y)  # As in PyTorch.


def _exp_of_square(x: Tensor, sign: int) -> Tensor:
    """The square of the coarse part is exact, so no large exponent is rounded."""
    size = x.abs().clamp(max=_GAUSSIAN_ENDS)
    coarse = (size * 16).floor() / 16
    return (sign * coarse * coarse).exp() * (sign * (size - coarse) * (size + coarse)).exp()


def _erfcx_of_size(x: Tensor) -> Tensor:
    return _ERFCX(_bounded(x.abs(), 2)) / (1 + x.abs())


@expands("erfc")
@in_f32
def _erfc(x: Tensor) -> Tensor:
    tail = _erfcx_of_size(x) * _exp_of_square(x, -1)
    return torch.where(x < 0, 2 - tail, tail)


@expands("special_erfcx")
@in_f32
def _erfcx(x: Tensor) -> Tensor:
    direct = _erfcx_of_size(x)
    return torch.where(x < 0, 2 * _exp_of_square(x, 1) - direct, direct)


def _inverse_erf(x: Tensor, gap: Tensor) -> Tensor:
    """`gap` is `1 - x * x`, which the caller knows more exactly."""
    spread = -gap.log()
    tails = torch.where(gap == 0, math.inf, _ERFINV_TAILS(spread.log() / 2) * spread.sqrt())
    return x * torch.where(spread < _TAILS_FROM, _ERFINV_CENTRE(spread), tails)


@expands("erfinv")
@in_f32
def _erfinv(x: Tensor) -> Tensor:
    return _inverse_erf(x, (1 - x) * (1 + x))


@expands("special_ndtri")
@in_f32
def _ndtri(share: Tensor) -> Tensor:
    return math.sqrt(2) * _inverse_erf(2 * share - 1, 4 * share * (1 - share))
