"""Draws ordinary layers, with common epilogues, at sizes that people use."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from layer_chain import Chain, Step, add_input, concat, describe, top_values
from models import CONTRACTION_BOUNDS, F32_BOUND
from workload import Shape, Workload

# A layer beyond these is drawn again, so that each takes a fraction of a second to check and to time.
MOST_ELEMENTS = 1 << 25  # in any one tensor
MOST_MULTIPLY_ADDS = 1 << 35

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
BATCHES = (1, 1, 2, 4, 8, 16, 32, 64)
CHANNELS = (16, 24, 32, 48, 64, 64, 96, 128, 128, 160, 192, 256, 256, 320, 384, 512, 640, 1024)
SIDES = {
    1: (16, 50, 128, 256, 500, 1024, 3000, 4096, 16000),
    2: (7, 8, 13, 14, 16, 20, 28, 32, 40, 56, 64, 75, 80, 112, 128, 160, 224, 256, 512),
    3: (8, 12, 16, 24, 32, 48, 64, 96),
}
WINDOWS = {1: (1, 3, 3, 5, 7, 11, 31), 2: (1, 1, 3, 3, 3, 3, 5, 7), 3: (1, 3, 3, 3, 5)}
ROWS = (1, 4, 8, 16, 32, 50, 64, 128, 197, 256, 512, 1024, 1500, 2048, 4096, 8192, 16384, 50176)
WIDTHS = (64, 96, 128, 192, 256, 320, 384, 512, 768, 1000, 1024, 1280, 1536, 2048, 3072, 4096, 8192)
LONG_ROWS = (10000, 32000, 50257, 128256)
ACTIVATIONS = (nn.ReLU, nn.ReLU, nn.GELU, nn.SiLU, nn.SiLU, nn.LeakyReLU, nn.Hardswish, nn.Tanh, nn.Sigmoid)


@dataclass(frozen=True)
class Draft:
    """A layer that has no element type or layout yet."""

    shapes: list[Shape]
    steps: list[Step]
    largest: int = 0  # the elements of the output or the weights, if they may outnumber an input's
    multiply_adds: int = 0
    is_image: bool = False  # and so may have its channels last
    is_exact: bool = False

    def fits(self) -> bool:
        elements = max(self.largest, *map(math.prod, self.shapes))
        return elements <= MOST_ELEMENTS and self.multiply_adds <= MOST_MULTIPLY_ADDS


def draw_draft(seed: int, number: int) -> tuple[Draft, str, bool]:
    """With the name of its element type, and whether its channels are last. It depends on no other layer."""
    random = Random(f"{seed}/{number}")
    [kind] = random.choices(list(KINDS), list(KINDS.values()))
    while not (draft := kind(random)).fits():
        pass
    type_name = random.choice(list(DTYPES))
    return draft, type_name, draft.is_image and len(draft.shapes[0]) > 3 and random.random() < 0.5


def draw_layer(seed: int, number: int) -> Workload:
    """Its name starts with its number, and then says all that it is."""
    draft, type_name, channels_last = draw_draft(seed, number)
    dtype = DTYPES[type_name]
    shapes = ", ".join("x".join(map(str, shape)) for shape in draft.shapes)
    is_true_f32 = dtype is torch.float32 and not draft.multiply_adds
    return Workload(
        f"{number}: {type_name}{' channels_last' * channels_last} {shapes} {describe(draft.steps)}",
        partial(Chain, draft.steps),
        draft.shapes,
        0 if draft.is_exact else F32_BOUND if is_true_f32 else CONTRACTION_BOUNDS[dtype],
        dtype,
        channels_last,
    )


def _rank(random: Random) -> int:
    """The number of spatial axes."""
    return random.choice((1, 2, 2, 2, 2, 3))


def _image(random: Random, rank: int, channels: Sequence[int] = CHANNELS) -> Shape:
    sides = [random.choice(SIDES[rank])] * rank
    if rank > 1 and random.random() < 0.25:  # A landscape image, or a short clip.
        sides[0] = max(sides[0] * 3 // 4 if rank == 2 else sides[0] // 2, min(SIDES[rank]))
    return (random.choice(BATCHES), random.choice(channels), *sides)


def _of_rank(name: str, rank: int, *arguments: Any, **options: Any) -> Step:
    return partial(getattr(nn, f"{name}{rank}d"), *arguments, **options)


def _activation(random: Random, chance: float = 0.5) -> list[Step]:
    return [partial(random.choice(ACTIVATIONS))] if random.random() < chance else []


def _image_norm(random: Random, rank: int, channels: int, kinds: Sequence[str]) -> Step:
    if (kind := random.choice(kinds)) == "GroupNorm":
        return partial(nn.GroupNorm, math.gcd(channels, random.choice((8, 16, 32, 32))), channels)
    return _of_rank(kind, rank, channels, affine=True)


def _with_epilogue(random: Random, draft: Draft, output: Shape, norm: Step) -> Draft:
    shapes, steps = [*draft.shapes], [*draft.steps]
    if random.random() < 0.2:
        shapes.append(output)
        steps.append(partial(add_input))
    if random.random() < 0.35:
        steps.append(norm)
    largest = max(draft.largest, math.prod(output))
    return replace(draft, shapes=shapes, steps=steps + _activation(random), largest=largest)


def _channels_and_groups(random: Random, rank: int) -> tuple[Shape, int, int]:
    """The input, and the numbers of filters and of groups."""
    kind = random.choice(("dense",) * 5 + ("first", "last", "depthwise", "depthwise", "grouped"))
    shape = _image(random, rank, (1, 3, 3, 4) if kind == "first" else CHANNELS)
    if kind == "depthwise":
        return shape, shape[1], shape[1]
    filters = random.choice((1, 3, 4, 21) if kind == "last" else CHANNELS)
    groups = math.gcd(shape[1], filters, random.choice((2, 4, 8, 32))) if kind == "grouped" else 1
    return shape, filters, groups


def _convolution(random: Random, step: Step, shape: Shape, output: Shape, positions: int) -> Draft:
    """Each weight is used at that many positions."""
    (channels, filters, window), rank = step.args, len(shape) - 2
    weights = channels * filters // step.keywords.get("groups", 1) * window**rank
    draft = Draft([shape], [step], weights, weights * positions, is_image=True)
    norm = _image_norm(random, rank, filters, ("BatchNorm", "BatchNorm", "GroupNorm", "InstanceNorm"))
    return _with_epilogue(random, draft, output, norm)


def _unless_one(**options: int) -> dict[str, int]:
    return {name: value for name, value in options.items() if value != 1}


def conv(random: Random) -> Draft:
    rank = _rank(random)
    shape, filters, groups = _channels_and_groups(random, rank)
    window = random.choice([each for each in WINDOWS[rank] if each > 1 or groups < shape[1]] or [3])
    stride = random.choice((1, 1, 1, 2))
    dilation = random.choice((1, 1, 1, 1, 2, 4)) if window > 1 and stride == 1 else 1
    options = _unless_one(stride=stride, dilation=dilation, groups=groups)
    step = _of_rank("Conv", rank, shape[1], filters, window, padding=window // 2 * dilation, **options)
    sides = [(side - 1) // stride + 1 for side in shape[2:]]
    return _convolution(random, step, shape, (shape[0], filters, *sides), shape[0] * math.prod(sides))


def transposed_conv(random: Random) -> Draft:
    rank = _rank(random)
    shape, filters, groups = _channels_and_groups(random, rank)
    window, stride = random.choice([(2, 2), (4, 2), (4, 2), (3, 2), (3, 1), *[(16, 8), (8, 4)] * (rank == 1)])
    padding, output_padding = -((stride - window) // 2), (window - stride) % 2
    options = _unless_one(stride=stride, groups=groups) | ({"output_padding": 1} if output_padding else {})
    step = _of_rank("ConvTranspose", rank, shape[1], filters, window, padding=padding, **options)
    output = (shape[0], filters, *(side * stride for side in shape[2:]))
    return _convolution(random, step, shape, output, shape[0] * math.prod(shape[2:]))


def linear(random: Random) -> Draft:
    rows, inputs, outputs = random.choice(ROWS), random.choice(WIDTHS), random.choice((*WIDTHS, 10, 32000))
    step = partial(nn.Linear, inputs, outputs, bias=random.random() < 0.7)
    draft = Draft([(rows, inputs)], [step], inputs * outputs, rows * inputs * outputs)
    return _with_epilogue(random, draft, (rows, outputs), partial(nn.LayerNorm, outputs))


def batched_matmul(random: Random) -> Draft:
    batch = random.choice((2, 8, 12, 16, 32, 96, 256, 1024))
    m, n, k = (random.choice((16, 32, 49, 64, 64, 77, 128, 197, 256, 512, 1024)) for _ in range(3))
    steps: list[Step] = [partial(torch.matmul), *_activation(random, 0.2)]
    return Draft([(batch, m, k), (batch, k, n)], steps, batch * m * n, batch * m * n * k)


def pool(random: Random) -> Draft:
    rank, kind = _rank(random), random.choice(("MaxPool", "MaxPool", "AvgPool", "AdaptiveAvgPool"))
    if kind == "AdaptiveAvgPool":
        step = _of_rank(kind, rank, random.choice((1, 1, 1, 4, 7)))
    else:
        window, stride, padding = random.choice(((2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 1, 2)))
        step = _of_rank(kind, rank, window, stride=stride, padding=padding)
    return Draft([_image(random, rank)], [step], is_image=True)


def image_norm(random: Random) -> Draft:
    rank = _rank(random)
    shape = _image(random, rank)
    norm = _image_norm(random, rank, shape[1], ("GroupNorm", "GroupNorm", "InstanceNorm", "BatchNorm"))
    return Draft([shape], [norm, *_activation(random, 0.7)], is_image=True)


def row_norm(random: Random) -> Draft:
    shape = (random.choice(ROWS), random.choice(WIDTHS))
    norm = partial(random.choice((nn.LayerNorm, nn.LayerNorm, nn.RMSNorm)), shape[1], eps=1e-5)
    if random.random() < 0.3:
        return Draft([shape, shape], [partial(torch.add), norm])
    return Draft([shape], [norm, *_activation(random, 0.2)])


def _along_an_axis(random: Random, function: Callable[..., Tensor], **options: Any) -> Draft:
    """At least four rows, since a single sum may be too near zero for a relative error to judge."""
    form = random.choice(("rows", "long rows", "sequences", "image"))
    if form == "image":
        shape = _image(random, 2)
    elif form == "sequences":
        shape = (random.choice(BATCHES), random.choice(SIDES[1]), random.choice(WIDTHS))
    else:
        shape = (random.choice(ROWS[1:]), random.choice(WIDTHS if form == "rows" else LONG_ROWS))
    axes = [axis for axis, size in enumerate(shape) if size >= options.get("k", 2)]
    axis = axes[-1] if random.random() < 0.5 else random.choice(axes)
    return Draft([shape], [partial(function, dim=axis, **options)], is_image=form == "image")


def softmax(random: Random) -> Draft:
    return _along_an_axis(random, random.choice((torch.softmax, torch.softmax, torch.log_softmax)))


def reduction(random: Random) -> Draft:
    functions = (torch.sum, torch.mean, torch.amax, torch.var, torch.logsumexp, torch.norm)
    return _along_an_axis(random, random.choice(functions), keepdim=random.random() < 0.5)


def scan(random: Random) -> Draft:
    return _along_an_axis(random, torch.cumsum)


def argmax(random: Random) -> Draft:
    return replace(_along_an_axis(random, torch.argmax), is_exact=True)


def top_k(random: Random) -> Draft:
    return replace(_along_an_axis(random, top_values, k=random.choice((2, 5, 8, 10, 50))), is_exact=True)


def resize(random: Random) -> Draft:
    rank, scale = _rank(random), random.choice((2, 2, 2, 4, 0.5))
    modes = {1: ("linear",), 2: ("bilinear", "bilinear", "bicubic"), 3: ("trilinear",)}[rank]
    shape = _image(random, rank, (3, *CHANNELS))
    step = partial(F.interpolate, scale_factor=scale, mode=random.choice(("nearest", *modes)))
    return Draft([shape], [step], int(math.prod(shape) * scale**rank), is_image=True)


def concatenation(random: Random) -> Draft:
    batch, _, *sides = _image(random, _rank(random))
    shapes = [(batch, random.choice(CHANNELS), *sides) for _ in range(random.choice((2, 2, 3, 4)))]
    steps: list[Step] = [partial(concat, dim=1), *_activation(random, 0.3)]
    return Draft(shapes, steps, sum(map(math.prod, shapes)), is_image=True)


def pixel_shuffle(random: Random) -> Draft:
    factor, (batch, channels, *sides) = random.choice((2, 2, 3, 4)), _image(random, 2, (3, 16, 32, 64, 128))
    if random.random() < 0.3:
        shape, step = (
            (batch, channels, *(side * factor for side in sides)),
            partial(nn.PixelUnshuffle, factor),
        )
        return Draft([shape], [step], is_image=True)
    steps: list[Step] = [partial(nn.PixelShuffle, factor), *_activation(random, 0.3)]
    return Draft([(batch, channels * factor**2, *sides)], steps, is_image=True)


# How many of a hundred layers are of each kind.
KINDS: dict[Callable[[Random], Draft], int] = {
    conv: 29,
    transposed_conv: 8,
    linear: 12,
    batched_matmul: 5,
    pool: 7,
    image_norm: 8,
    row_norm: 4,
    softmax: 5,
    reduction: 6,
    scan: 2,
    argmax: 2,
    top_k: 2,
    resize: 5,
    concatenation: 3,
    pixel_shuffle: 2,
}
