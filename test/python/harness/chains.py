"""Long models, for what compiling them costs."""

TENSOR = "tensor<4x64xf32>"
MATRIX = "tensor<64x64xf32>"


def _elementwise(name, x):
    return [
        f"{name}a = net.tanh {x} : {TENSOR}",
        f"{name} = net.add {name}a, %x : ({TENSOR}, {TENSOR}) -> {TENSOR}",
    ]


def _layer(name, x):
    return [
        f'{name}w = net.weight "{name[1:]}" : {MATRIX}',
        f"{name}z = net.linear {x}, {name}w : ({TENSOR}, {MATRIX}) -> {TENSOR}",
        f"{name} = net.relu {name}z : {TENSOR}",
    ]


def _residual(name, x):
    return [*_layer(f"{name}r", x), f"{name} = net.add {name}r, {x} : ({TENSOR}, {TENSOR}) -> {TENSOR}"]


def _softmax(name, x):
    return [f"{name} = net.softmax {x} axes [1] : ({TENSOR}) -> {TENSOR}"]


LINKS = {
    "elementwise": _elementwise,
    "layers": _layer,
    "residuals": _residual,
    "softmaxes": _softmax,
    "gradient": _layer,
}


def chain(kind, ops):
    """The text of a model of at least that many ops."""
    lines, x = [], "%x"
    while len(lines) < ops:
        x, before = f"%v{len(lines)}", x
        lines += LINKS[kind](x, before)
    if kind == "gradient":
        lines.append(f"%slope = net.gradient {x} wrt %x : ({TENSOR}, {TENSOR}) -> {TENSOR}")
        x = "%slope"
    return "\n".join([f"func.func @main(%x: {TENSOR}) -> {TENSOR} {{", *lines, f"return {x} : {TENSOR}", "}"])
