"""Chebyshev's polynomials of the four kinds, in closed form, since the degree may be a tensor."""

import functools

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import as_tensor, expands, in_f32

# With x = cos(a), each kind is f((n + h) * a) / f(h * a). This has h, and whether f is sin and not cos.
_KINDS = {"t": (0, False), "u": (1, True), "v": (0.5, False), "w": (0.5, True)}
# The kind that gives each at -x, but for a sign.
_MIRRORED = {"t": "t", "u": "u", "v": "w", "w": "v"}


def _at_size(kind: str, size: Tensor, degree: Tensor, angle: Tensor, growth: Tensor) -> Tensor:
    """`angle` is the inverse cosine of a size up to 1, and `growth` the hyperbolic one of a larger."""
    offset, is_sine = _KINDS[kind]
    if is_sine:
        inside = ((degree + offset) * angle).sin() / (offset * angle).sin()
        inside = torch.where(size == 1, degree / offset + 1, inside)
        share = (-2 * (degree + offset) * growth).expm1() / (-2 * offset * growth).expm1()
    else:
        inside = ((degree + offset) * angle).cos() / (offset * angle).cos()
        share = (1 + (-2 * (degree + offset) * growth).exp()) / (1 + (-2 * offset * growth).exp())
    root = (degree * growth / 2).exp()  # Its square may overflow although the result does not.
    return torch.where(size > 1, torch.where(size.isinf(), size, root * share * root), inside)


def _polynomial(kind: str, is_shifted: bool, x: Tensor, degree: Tensor | float) -> Tensor:
    x, degree = 2 * x - 1 if is_shifted else x, as_tensor(degree).trunc()
    size = x.abs()
    parts = size, degree, size.acos(), size.acosh()
    direct = _at_size(kind, *parts)
    mirrored = direct if _MIRRORED[kind] == kind else _at_size(_MIRRORED[kind], *parts)
    y = torch.where(x < 0, torch.where(degree % 2 == 0, mirrored, -mirrored), direct)
    return torch.where(degree > 0, y, (degree == 0).float())


for _kind in _KINDS:
    for _prefix in ("", "shifted_"):
        _name = f"special_{_prefix}chebyshev_polynomial_{_kind}"
        expands(_name, f"{_name}.n_scalar")(in_f32(functools.partial(_polynomial, _kind, bool(_prefix))))
