"""DFT and STFT. A complex tensor has its real and imaginary parts along the last axis."""

from ferrule.composites.axes import replaced, take
from ferrule.composites.fourier import Complex, to_real, transform
from ferrule.errors import ModelError
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import DType, Value, shapes
from ferrule.net.extent import condition
from ferrule.net.shapes import require


def _numbers(x: Value) -> Complex | Value:
    require(x.shape[-1] in (1, 2), f"the last axis needs a size of 1 or 2, got {x.shape[-1]}")
    parts = [take(x.builder.cast(x, DType.f32), -1, part) for part in range(x.shape[-1])]
    return Complex(*parts) if len(parts) == 2 else parts[0]


def _joined(*parts: Value) -> Value:
    b = parts[0].builder
    return b.concat([b.reshape(part, (*part.shape, 1)) for part in parts], -1)


def _forward(x: Value, axis: int, is_onesided: bool) -> Value:
    require(not is_onesided or x.shape[-1] == 1, "a one-sided transform needs a real input")
    return _joined(*transform(_numbers(x), axis, count=int(x.shape[axis]) // 2 + 1 if is_onesided else None))


def _resized(x: Value, axis: int, size: int) -> Value:
    return x.builder.pad(x, [0] * x.rank, replaced([0] * x.rank, axis, size - x.shape[axis]))


def _dft(n: Node) -> Value:
    x, is_inverse, is_onesided = n.value(0), n.flag("inverse"), n.flag("onesided")
    axis = shapes.axis(n.attribute("axis") if n.version < 20 else n.ints(2, [-2])[0], x.rank)
    require(axis < x.rank - 1, "the last axis holds the parts of a number, and cannot be transformed")
    (size,) = map(int, n.sizes(1, [2 * (x.shape[axis] - 1) if is_inverse and is_onesided else x.shape[axis]]))
    require(size > 0, "empty tensors are not supported")
    if not is_inverse:
        y = _forward(_resized(x, axis, size), axis, is_onesided)
    elif is_onesided:
        half = _numbers(_resized(x, axis, size // 2 + 1))
        if isinstance(half, Value):
            raise ModelError("a one-sided inverse transform needs a complex input")
        y = _joined(to_real(half, axis, size)) / size
    else:
        y = _joined(*transform(_numbers(_resized(x, axis, size)), axis, inverse=True)) / size
    return n.b.cast(y, x.dtype)


def _stft(n: Node) -> Value:
    b, x, window = n.b, n.value(0), n.optional(2)
    batch, length, parts = x.shape
    (step,), (size,) = n.ints(1), map(int, n.sizes(3, [window.size if window else length]))
    fits = step > 0 and size > 0 and condition("<=", size, length)
    n.require(fits, f"frames of {size} in steps of {step} do not fit {length!s} samples")
    shapes.parameters((size,), window=window)
    shape = batch, (length - size) // step + 1, size, parts
    frames = b.remap(b.cast(x, DType.f32), f"(n, f, t, p) -> (n, {step} * f + t, p)", shape)
    if window:
        frames *= b.reshape(b.cast(window, DType.f32), (size, 1))
    return b.cast(_forward(frames, 2, n.flag("onesided")), x.dtype)


TRANSLATORS: dict[str, Translator] = {"DFT": _dft, "STFT": _stft}
