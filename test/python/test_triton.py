"""A Triton kernel in a `triton_op` needs no registration."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.library import triton_op, wrap_triton

import ferrule
from harness.backend import Using, after_backward, assert_agree, leaf, with_backend
from harness.kernels import custom_launches
from harness.modules import compiled

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.gpu

# ruff: noqa: N803


@triton.jit
def row_norm(x, scale, out, rows, columns, row_stride, column_stride, epsilon, WIDTH: tl.constexpr):
    row, column = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.arange(0, WIDTH)
    inside = (column < columns) & (row < rows)
    values = tl.load(x + row * row_stride + column * column_stride, inside, 0)
    values *= tl.rsqrt(tl.sum(values * values) / columns + epsilon)
    if scale is not None:
        values *= tl.load(scale + column, inside)
    tl.store(out + row * columns + column, values, inside)


@triton_op("tests::rms_norm", mutates_args=())
def rms_norm(x: Tensor, scale: Tensor | None) -> Tensor:
    assert x.is_cuda
    out, width = x.new_empty(x.shape), triton.next_power_of_2(x.shape[1])
    wrap_triton(row_norm)[triton.cdiv(len(x), 2), 2](x, scale, out, *x.shape, *x.stride(), 1e-3, width)
    return out


@triton.autotune([triton.Config({"TILE": 32}, num_warps=2), triton.Config({"TILE": 64}, num_warps=4)], key=[])
@triton.jit
def product(a, b, out, n, TILE: tl.constexpr):
    rows, columns = (
        (tl.program_id(0) * TILE + tl.arange(0, TILE)),
        (tl.program_id(1) * TILE + tl.arange(0, TILE)),
    )
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, TILE):
        depth = start + tl.arange(0, TILE)
        total += tl.dot(tl.load(a + rows[:, None] * n + depth), tl.load(b + depth[:, None] * n + columns))
    tl.store(out + rows[:, None] * n + columns, total)


@triton_op("tests::matmul", mutates_args=())
def matmul(a: Tensor, b: Tensor) -> Tensor:
    out, n = torch.empty_like(a), len(a)
    wrap_triton(product)[lambda meta: (n // meta["TILE"], n // meta["TILE"])](a, b, out, n)
    return out


@triton.jit
def add_into(total, x, n, stride, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total + at % 4 * stride, factor * tl.load(x + at, at < n), at < n)


@triton_op("tests::add_up", mutates_args=("total",))
def add_up(total: Tensor, x: Tensor) -> None:
    wrap_triton(add_into)[(triton.cdiv(len(x), 32),)](total, x, len(x), total.stride(0), 2.0, 32, num_warps=1)


@triton_op("tests::sums", mutates_args=())
def sums(x: Tensor) -> Tensor:
    total = x.new_ones(4, 3)
    wrap_triton(add_into)[(triton.cdiv(len(x), 32),)](total[:, 1], x.contiguous(), len(x), 3, 1.0, BLOCK=32)
    return total * 2


sums.register_autograd(
    lambda ctx, dy: rms_norm(dy.T, None)[1].repeat(ctx.length // 4),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "length", len(inputs[0])),  # noqa: ARG005
)


@triton_op("tests::later_rows", mutates_args=())
def later_rows(x: Tensor) -> Tensor:
    """The kernel gets one row, and reads on from there."""
    out = x.new_empty(len(x) - 1, 32)
    wrap_triton(row_norm)[len(out), 1](x[1], None, out, *out.shape, 32, 1, 1e-3, 32)
    return out


def draw(*shape):
    return torch.randn(shape, device="cuda")


def assert_as_pytorch(function, *examples, **options):
    ours, others = (
        compiled(Using(function), *examples, device="cuda", **options),
        [*map(torch.randn_like, examples)],
    )
    for _ in range(2):
        assert_agree(ours(*copy.deepcopy(others)), function(*copy.deepcopy(others)))
    return ours


@pytest.mark.parametrize("target", [None, "sm_80"])
def test_it_is_one_launch_between_generated_ones(target):
    ours = assert_as_pytorch(lambda x, w: rms_norm(x.sin(), w).exp(), draw(7, 100), draw(100), target=target)
    assert (len(custom_launches(ours)), len(ours.info()["launches"])) == (1, 3)


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[2:9, 3:20], lambda x: x[::2, ::4], lambda x: x[:1].expand(5, -1)],
    ids=["transposed", "sliced", "stepped", "expanded"],
)
def test_a_tensor_lies_as_its_strides_say(view):
    assert_as_pytorch(lambda x: rms_norm(view(x.sin()), None), draw(12, 32))


def test_it_may_read_beyond_a_view():
    assert_as_pytorch(later_rows, draw(12, 32))


def test_an_autotuned_product_has_shared_memory():
    a, b = ((4 * draw(128, 128)).round().half() / 4 for _ in range(2))
    ours = compiled(Using(matmul), a, b, device="cuda")
    torch.testing.assert_close(ours(a, b), a @ b)


def test_it_may_add_to_a_part_of_a_tensor():
    assert_as_pytorch(sums, draw(100))
    assert_as_pytorch(lambda x: add_up(total := x[:4].cos(), x) or total, draw(100))


def test_training_runs_its_backward_pass():
    model, x, target = Using(lambda f, x: sums(f(x)), nn.Linear(8, 100)).cuda(), draw(8), draw(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    step = ferrule.compile_training(model, F.mse_loss, optimizer, (x, target), precision="strict")
    step(x, target)
    F.mse_loss(model(x), target).backward()
    optimizer.step()
    assert_agree(dict(step.state_dict()), dict(model.state_dict()))


def test_the_backend_runs_it_forwards_and_backwards():
    torch.compiler.reset()
    model, x = Using(lambda x: sums(x.sin()).cos()), leaf(100, place="cuda")
    assert_agree(after_backward(with_backend(model, "cuda"), model, [x]), after_backward(model, model, [x]))


def test_the_simulator_says_why_it_cannot_run_it():
    with pytest.raises(ferrule.Error, match="only a GPU can: it is written in Triton"):
        compiled(Using(sums), x := draw(100), device="sim")(x)


def test_a_bare_kernel_is_left_to_pytorch():
    def bare(x):
        add_into[(4,)](total := x.new_zeros(4), x, len(x), 1, 1.0, 32)
        return total.sin()

    torch.compiler.reset()
    with pytest.warns(UserWarning, match="triton_op"):
        assert_agree(with_backend(bare, "cuda", fallback=True)(x := draw(100)), bare(x))
