"""Each translator, against PyTorch. The simulator is left out, as other tests cover the kernels."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from models import Function
from networks import calibrate

INF, NAN = math.inf, math.nan
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
IMAGE, ROWS, HEADS = (2, 4, 7, 6), (3, 8), (2, 4, 5, 8)
UNARY = """abs ceil cos erf exp expm1 floor log log1p neg reciprocal relu round rsqrt sigmoid sign sin sqrt
    tan tanh trunc frac square log2 log10 exp2 sinh cosh isnan isinf isfinite nan_to_num logical_not"""
ACTIVATIONS = """gelu silu mish hardswish hardsigmoid relu6 elu selu celu leaky_relu softplus hardtanh
    softsign logsigmoid tanhshrink softshrink hardshrink glu normalize"""
BINARY = "add sub mul div maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor"

SPECIAL = torch.tensor([-INF, -2.5, -0.0, 0.5, 1.5, 7.0, INF, NAN])
INTEGERS = torch.tensor([[-7, 7, 0, 2], [5, -5, 6, -6]])
INDICES = torch.tensor([[2, 0], [1, 2]])
FLAGS = torch.tensor([True, False, True, False])
MASK = torch.tensor([[0, 0, 0, 0, 0], [1, 0, 1, 1, 0], [0, 0, 0, 0, 1], [1] * 5, [1, 1, 0, 0, 0]]).bool()
HALVES = torch.linspace(-2, 2, 4).half()
attend = F.scaled_dot_product_attention


def each(functions):
    """One function that returns the results of all."""
    functions = list(functions)
    return lambda *inputs: tuple(function(*inputs) for function in functions)


def resizes(mode, **options):
    targets = [{"scale_factor": 2}, {"scale_factor": (1.7, 0.6)}, {"size": (10, 4)}, {"size": (1, 6)}]
    return each(lambda x, t=t: F.interpolate(x, mode=mode, **t, **options) for t in targets)


def assign(x):
    y = x * 2
    y[0] = 1
    y[:, 1:6:2] += x[:, :3]
    return y.relu_()


def assign_at(x, i, values):
    by_column, by_element, by_mask, by_row = (x.clone() for _ in range(4))
    by_column[:, i[0] - 8] = values[:, :2]
    by_element[i[1], i[0]] = 5
    by_mask[x > 0] = -1
    by_row[x[:, 0] > 0] = 2
    return (
        *(by_column, by_element, by_mask, by_row, x.index_put((i,), values[0], accumulate=True)),
        *(x.index_add(1, i.flatten(), values[:, :4]), x.index_copy(0, i[0], values[1:])),
        *(x.scatter(1, i, values), x.scatter(0, i, 3), x.scatter_add(0, i, values)),
    )


# A module or function, then its inputs. A shape stands for a random tensor.
CASES = {
    "unary": (each(getattr(torch, name) for name in UNARY.split()), SPECIAL),
    "activations": (each(getattr(F, name) for name in ACTIVATIONS.split()), ROWS),
    "activation_options": (
        lambda x: (
            *(F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.3), F.elu(x, 0.4), F.softplus(x, 2, 1)),
            *(x.clamp(min=0.1), x.clamp(-INF, 0.3), x.clamp(1, -1), x.clamp(x[0], x[1])),
        ),
        ROWS,
    ),
    "prelu": (nn.PReLU(4), IMAGE),
    "binary": (each(getattr(torch, name) for name in BINARY.split()), ROWS, (8,)),
    "binary_integers": (each(getattr(torch, name) for name in BINARY.split()), INTEGERS, INTEGERS[1]),
    "scalars": (
        lambda x: (2 - x, 3 / x, x**2, x**-0.5, x**3, 2**x, x.abs() ** x, x.sub(x[0], alpha=3)),
        ROWS,
    ),
    "promotion": (
        lambda h, i, b: (h * i, i + 0.5, i / 2, b + 1, h + torch.tensor(1.0), i > 1.5, i.sin(), b * b, b + b),
        *(HALVES, INTEGERS, FLAGS),
    ),
    "wide_scalars": (lambda h: (h * 1e-3 * 1e5, h / 1e5, h.float().bfloat16(), h.int(), h.bool()), HALVES),
    "integer_division": (
        lambda a, b: (
            a // b,
            a % b,
            a.fmod(b),
            a.div(b, rounding_mode="trunc"),
            a // 2,
            a.clamp(-1, 3),
            a**2,
        ),
        *(INTEGERS, INTEGERS[1]),
    ),
    "conditions": (
        lambda x, b: (x.masked_fill(b, -INF), torch.where(b, x, 2), ~b & (x > 0) | b, b ^ b[0], b == b[1]),
        *((3, 4), FLAGS),
    ),
    "reductions": (
        lambda x: (
            *(x.sum(), x.mean((1, -1), True), x.amax(1), x.amin((0, 2)), x.prod(1), x.max(), x.max(2).values),
            *(
                x.var(1),
                x.std((2, 3), correction=0),
                x.norm(dim=1),
                x.norm(1),
                (x > 1).any(1),
                (x > -1).all(1),
            ),
            *(x.softmax(1), x.log_softmax(-1), x.logsumexp(2), (x > 0).sum(1), x.sum().sum(), x.cumsum(2)),
            *(x.cumprod(2), x.sum().softmax(0)),
        ),
        IMAGE,
    ),
    "integer_reductions": (
        lambda i: (i.sum(), i[:, :3].prod(1), i.amin(0), i.cumsum(1), i.argmax(1)),
        INTEGERS,
    ),
    "positions": (
        lambda x: (x.argmax(), x.argmin(1), *x.max(0, True)),
        SPECIAL[[0, 4, 4, 7, 1, 7]].view(2, 3),
    ),
    "views": (
        lambda x: (
            *(x.permute(3, 0, -2, 1), x.flatten(1), x[1, :, 1:-1:2, None, -1], x[:1].expand(3, -1, -1, -1)),
            *(*x.chunk(3, 2), *x.unbind(), x.flip(1, -1), x.roll(2, 2), x.repeat(2, 1, 1, 2, 1), x.tril(1)),
            *(torch.stack([x, -x], 2), torch.cat([x[:, :0], x, x.half()], 1), x.repeat_interleave(2, 1)),
            *(F.pixel_shuffle(x, 2), x.unfold(2, 3, 2), x),
        ),
        IMAGE,
    ),
    "assignment": (assign, ROWS),
    "factories": (
        lambda x: (x + torch.arange(8), torch.ones_like(x), x.new_zeros(2), x * torch.linspace(0, 1, 8)),
        ROWS,
    ),
    "padding": (
        each(
            [lambda x: F.pad(x, (1, -2, 0, 3), value=-INF)]
            + [lambda x, m=m: F.pad(x, (2, 1, 0, 3), m) for m in ("reflect", "replicate", "circular")]
        ),
        IMAGE,
    ),
    "indexing": (
        lambda x, i: (x[i], x[:, i - 3], x[i, i[0]], x.index_select(1, i[1]), x.gather(1, i), x[:, [3, 1]]),
        *(ROWS, INDICES),
    ),
    "indexing_apart": (lambda x, i: (x[:, i, :, i[0] - 3], x[:, i, i.T], F.one_hot(i, 4)), IMAGE, INDICES),
    "assignment_at": (assign_at, ROWS, INDICES, ROWS),
    "assignment_at_constants": (lambda x, values: assign_at(x, INDICES, values), ROWS, ROWS),
    "assignment_apart": (
        lambda x, i: torch.ops.aten.index_put(x, [None, i[0], None, i[1]], x[:, 0, :, 0]),
        *(IMAGE, INDICES),
    ),
    "patches": (lambda x: F.fold(F.unfold(x, 3, padding=1, stride=2) + 1, (7, 6), 3, 1, 1, 2), IMAGE),
    "diagonals": (lambda x: (x.diagonal(), x.diagonal(2, -1, 1), x.diagonal(-1, 2, 3)), IMAGE),
    "top": (
        lambda x, s: (*x.topk(3), *x.topk(2, 0, False), *s.topk(8), *s.topk(8, largest=False)),
        *(ROWS, SPECIAL),
    ),
    "top_of_long_rows": (
        lambda x, s: (
            *x.topk(3),
            *F.pad(s, (0, 20_000), value=-7).topk(4),
            *torch.cat([s, x[0] + 9]).topk(4, 0, False),
        ),
        *(torch.randn(2, 3000, generator=torch.Generator().manual_seed(0)), SPECIAL),
    ),
    "top_integers": (lambda i: i.topk(2).values, INDICES),
    "embedding": (nn.Embedding(3, 5, padding_idx=1), INDICES),
    "products": (
        lambda a, b: (
            *(a @ b, a[0, 0] @ b, a @ b[:, 0], b[0] @ b[1], torch.einsum("bhij,jk->bkih", a, b)),
            *(torch.addmm(b[0], a[0, 0], b, beta=2, alpha=3), F.linear(a, b[:, 0]), a[0].bmm(a[1].mT)),
            torch.addmv(b[:5, 0], a[0, 0], b[:, 1], alpha=2),
        ),
        *(HEADS, (8, 3)),
    ),
    "linear": (nn.Linear(8, 5), (8,)),
    "conv1d": (nn.Conv1d(4, 6, 4, padding="same", dilation=2), (4, 9)),
    "conv1d_uneven": (nn.Conv1d(4, 6, 2, padding="same"), (1, 4, 9)),
    "conv2d": (nn.Conv2d(4, 6, (3, 2), (2, 1), 1, groups=2, padding_mode="reflect"), IMAGE),
    "conv3d": (nn.Conv3d(2, 3, 2, bias=False), (1, *IMAGE)),
    "conv_transpose": (nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), groups=2, dilation=2), IMAGE),
    "norms": (
        nn.Sequential(
            *(nn.BatchNorm2d(4), nn.Mish(), nn.GroupNorm(2, 4, 0.1), nn.Mish(), nn.LayerNorm((7, 6))),
            *(
                nn.InstanceNorm2d(4, affine=True),
                nn.RMSNorm(6),
                nn.Dropout(),
                nn.BatchNorm2d(4, affine=False),
            ),
        ),
        IMAGE,
    ),
    "batch_norm_untracked": (nn.BatchNorm2d(4, track_running_stats=False), IMAGE),
    "rms_norm_epsilon": (lambda h: F.rms_norm(h, (4,)), HALVES / 100),
    "instance_norm_tracked": (nn.InstanceNorm2d(4, track_running_stats=True), IMAGE),
    "pools": (
        lambda x: (
            *(
                F.max_pool2d(x, 3, 2, 1),
                F.max_pool2d(x, 2, dilation=2, ceil_mode=True),
                F.max_pool1d(x[0], 2),
            ),
            *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool3d(x, 2)),
            *(F.adaptive_avg_pool2d(x, size) for size in (1, (7, 3), (3, 4), (9, 1))),
            *(F.adaptive_max_pool2d(x, (3, 2)), F.adaptive_avg_pool1d(x[0], 4)),
            *(pool(x.flatten(2), 5) for pool in (F.adaptive_avg_pool1d, F.adaptive_max_pool1d)),
            F.adaptive_avg_pool2d(x.repeat(1, 1, 3, 1), (2, 4)),
        ),
        IMAGE,
    ),
    "nearest": (resizes("nearest"), IMAGE),
    "nearest_exact": (resizes("nearest-exact"), IMAGE),
    "bilinear": (resizes("bilinear"), IMAGE),
    "bilinear_corners": (resizes("bilinear", align_corners=True), IMAGE),
    "resize_barely": (
        each(lambda x, m=m: F.interpolate(x, None, 1.1, m) for m in ("linear", "nearest", "nearest-exact")),
        (1, 2, 7),
    ),
    "nearest_large": (lambda x: F.interpolate(x, scale_factor=(1.01, 2.01)), (1, 1, 90, 95)),
    "grid_sample": (
        each(
            lambda x, grid, options=options: F.grid_sample(x, grid, *options)
            for options in [
                *(("bilinear", "zeros", False), ("bilinear", "border", True)),
                *(("nearest", "border", False), ("bicubic", "zeros", True)),
            ]
        ),
        *(IMAGE, (2, 3, 5, 2)),
    ),
    "attention": (
        lambda q, k, v, m: (
            *(attend(q, k, v), attend(q, k, v, m), attend(q, k, v, torch.where(m, q[0, 0, :, :5], -INF))),
            attend(q[:, :, :3], k, v, is_causal=True, scale=0.7),
            attend(q, k[:, :2], v[:, :2], enable_gqa=True),
        ),
        *(HEADS, HEADS, HEADS, MASK),
    ),
    "transformer": (nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (2, 5, 8)),
}


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@pytest.mark.parametrize("device", ["reference", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, device):
    torch.manual_seed(0)
    model, *inputs = CASES[name]
    inputs = tuple(torch.randn(each) if isinstance(each, tuple) else each for each in inputs)
    model = calibrate(model if isinstance(model, nn.Module) else Function(model), *inputs)

    results = ferrule.compile(model, inputs, device=device, precision="strict")(*inputs)

    expected = model(*inputs)
    if isinstance(expected, torch.Tensor):
        results, expected = [results], [expected]
    for index, (result, twin) in enumerate(zip(results, expected, strict=True)):
        bound = TOLERANCES.get(twin.dtype, 0)
        torch.testing.assert_close(
            result, twin, rtol=bound, atol=bound, equal_nan=True, msg=lambda m, i=index: f"output {i}: {m}"
        )
