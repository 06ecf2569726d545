"""complex64 tensors, as a real and an imaginary part."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ferrule.composites import fourier
from ferrule.composites.fourier import Complex
from ferrule.errors import ModelError
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.tensors import element_type
from ferrule.net import DType, Extent, Value
from ferrule.net.shapes import require

_LINEAR = ("add", "sub", "neg", "sum", "mean", "cumsum")
_PRODUCTS = ("matmul", "mm", "bmm", "mv", "dot")


def claims(node: fx.Node, _operands: Sequence[Any]) -> bool:
    traced = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return any(isinstance(x, Tensor) and x.is_complex() for x in traced)


def translate(step: Step) -> Any:
    is_single = step.traced.dtype not in (torch.complex32, torch.complex128, torch.float64)
    require(is_single, "of the complex types, only complex64 is supported")
    drops_a_part = step.only_moves and not step.traced.is_complex()
    require(not drops_a_part, "it writes complex numbers into a real tensor; take their `real` part first")
    if step.only_moves or (step.name in _LINEAR and _is_real(step.arguments.get("alpha", 1))):
        return _linear(step)
    if step.name.startswith("_fft_"):
        return _transform(step)
    return _conversion(step) or _arithmetic(step)


def _is_real(number: Any) -> bool:
    return not isinstance(number, complex)


def _lift(step: Step, x: Any) -> Complex:
    if isinstance(x, Complex):
        return x
    if isinstance(x, Extent):
        x = step.net.size(x)
    if isinstance(x, int | float | complex):
        x = torch.tensor(x, dtype=torch.complex64)
    if isinstance(x, Tensor):
        x = x.to(torch.complex64).resolve_conj()
        return Complex(step.plain(x.real), step.plain(x.imag))
    real = step.net.cast(step.plain(x), DType.f32)
    return Complex(real, step.net.broadcast(step.net.constant(0, DType.f32), real.shape))


def _linear(step: Step) -> Any:
    if step.name in ("add", "sub"):
        a, b = (_lift(step, x) for x in step.operands[:2])
        alpha = step.arguments["alpha"]
        b = b if alpha == 1 else b.map(lambda part: part * alpha)
        return Complex(*(step.net.binary(step.name, *parts) for parts in zip(a, b, strict=True)))
    require(step.arguments.get("dtype") is None, "a complex reduction cannot change the element type")
    return step.on_parts(Complex, lambda x: _lift(step, x))


def _conversion(step: Step) -> Complex | Value | None:
    first = step.operands[0]
    match step.name:
        case "complex":
            return Complex(*step.inline(torch.broadcast_tensors, *map(step.plain, step.operands)))
        case "polar":
            length, angle = map(step.plain, step.operands)
            return Complex(length * step.net.cos(angle), length * step.net.sin(angle))
        case "view_as_complex":
            return Complex(*step.inline(lambda x: (x[..., 0], x[..., 1]), step.plain(first)))
        case "view_as_real":
            stacked: Value = step.inline(lambda *parts: torch.stack(parts, -1), *first)
            return stacked
        case "_to_copy" if step.traced.is_complex():
            return _lift(step, first)
        case "_to_copy" if step.traced.dtype is not torch.bool:
            return step.net.cast(first.real, element_type(step.traced.dtype))
        case "full_like" if step.traced.is_complex():
            return _lift(step, step.operands[1]).map(lambda part: step.net.broadcast(part, step.shape))
    return None


def _arithmetic(step: Step) -> Any:
    net, x = step.net, _lift(step, step.operands[0])
    match step.name, *step.operands[1:]:
        case ("_conj" | "conj_physical" | "_conj_physical",):
            return Complex(x.real, -x.imag)
        case ("abs",):
            return step.inline(torch.hypot, *x)
        case ("angle",):
            return step.inline(torch.atan2, x.imag, x.real)
        case ("exp",):
            turned = net.select(net.compare("eq", x.imag, 0), x.imag, net.exp(x.real) * net.sin(x.imag))
            return Complex(net.exp(x.real) * net.cos(x.imag), turned)
        case "pow", int(2) | float(2):
            return fourier.multiply(x, x)
        case "mul", other:
            return fourier.multiply(x, _lift(step, other))
        case "div", other:
            return Complex(*step.inline(_divide, *x, *_lift(step, other)))
        case name, other if name in _PRODUCTS:
            return fourier.multiply(x, _lift(step, other), lambda a, b: step.inline(step.op, a, b))
    raise ModelError("it is not supported for complex tensors")


def _divide(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> tuple[Tensor, Tensor]:
    """`(a + bi) / (c + di)` by Smith's rule, which squares nothing."""
    is_flat = c.abs() >= d.abs()
    a, b, c, d = (torch.where(is_flat, *pair) for pair in ((a, b), (b, -a), (c, d), (d, -c)))
    ratio = d / c
    real, imag = (a + b * ratio) / (c + d * ratio), (b - a * ratio) / (c + d * ratio)
    return torch.where(c == 0, a / c.abs(), real), torch.where(c == 0, b / c.abs(), imag)


def _transform(step: Step) -> Complex | Value:
    x, (*others, last), normalization = step.operands[:3]
    is_inverse = not step.arguments.get("forward", step.name == "_fft_r2c")
    y: Complex | Value
    if step.name == "_fft_r2c":
        sizes = x.shape
        y = fourier.transform(step.plain(x), last, count=int(step.shape[last]))
    else:
        sizes, y = step.shape, x
        others = others if step.name == "_fft_c2r" else [*others, last]
    for axis in others:
        y = fourier.transform(y, axis, inverse=is_inverse)
    if step.name == "_fft_c2r" and isinstance(y, Complex):
        y = fourier.to_real(y, last, int(sizes[last]))
    # PyTorch numbers them: none, by the root of the length, and by the length.
    scale = math.prod(int(sizes[axis]) for axis in step.arguments["dim"]) ** (-normalization / 2)
    if scale == 1:
        return y
    return y.map(lambda part: part * scale) if isinstance(y, Complex) else y * scale
