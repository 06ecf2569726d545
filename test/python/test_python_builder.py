"""The builder writes what the compiler reads, and infers the shapes that it infers."""

import re
import subprocess

import numpy as np
import pytest
import torch

import ferrule
from ferrule.net import Builder, DType
from ferrule.net.attributes import OperandAt
from locations import HOME, REPOSITORY

F32 = DType.f32


def verify(network):
    command = [HOME / "bin" / "ferrule-opt", "--mlir-print-debuginfo"]
    done = subprocess.run(command, input=network.text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_has_a_method_for_each_op():
    manual = (REPOSITORY / "docs/reference/net.md").read_text()
    ops = set(re.findall(r"^### `net\.(\w+)`", manual, re.MULTILINE))
    made_by_passes = {
        "present",
        "each",
        "enter",
        "fusion",
        "attention_gradient",
        "gelu_slope",
        "gelu_tanh_slope",
        "leave",
        "merge_moments",
        "merge_tile_moments",
        "moments",
        "overlay",
        "overwrite",
        "place",
        "prenormalize",
        "prepared",
        "softmax_statistics",
        "unpack",
        "sort",
        "stored",
        "swap",
        "tf32_part",
        "tile_moments",
        "yield",
    }
    methods = {op: {"if": "cond", "while": "while_loop"}.get(op, op) for op in ops}
    lacking = {
        op for op, name in methods.items() if not (hasattr(Builder, name) or hasattr(Builder, f"{name}_"))
    }
    assert lacking == made_by_passes


def test_the_compiler_agrees_with_every_shape():
    b = Builder()
    x, w, v = b.input("x", [2, 4, 9], F32), b.input("w", [4, 2, 3], F32), b.input("v", [4], F32)
    last, row = b.transpose(x, [0, -1, 1]), b.input("row", [9], F32)
    results = [
        b.conv(x, w, v, stride=[2], padding=[1], padding_end=[0], dilation=[2], groups=2),
        b.conv(last, w, stride=[3], padding=[1], transposed=True, output_padding=[2], channels_last=True),
        b.max_pool(x, [2], [2], ceil_mode=True),
        b.avg_pool(last, [2], [5], padding=[1], ceil_mode=True, count_padding=True, channels_last=True),
        b.matmul(x, last, transpose_lhs=True, transpose_rhs=True),
        b.linear(x, b.broadcast(row, [4, 9]), v),
        b.contract(x, "(i, k) -> (0, i, k)", row, "(i, k) -> (k)", [9], [4]),
        b.batch_norm(x, v, v, shift=v, epsilon=1e-3),
        b.group_norm(last, 2, scale=v, channels_last=True),
        b.instance_norm(x),
        b.layer_norm(x, scale=row),
        b.rms_norm(x, axis=1),
        b.normalize(x, [1], 1e-5, centered=True),
        b.softmax(x, [-1], log=True),
        b.iota([2, 3], -1, DType.i64, start=-4),
        b.attention(x, x, x, lambda scores: (scores * v, b.compare("gt", v, 0)), safe=True),
        b.reduce("max", x, [0, -1], keep_dims=True),
        b.reduce("min", x, [1], first=True),
        b.dropout(b.detach(x), b.random(b.state("random", [1, 0], starts=True), [4, 1], stream=2), 0.5),
        *b.gradient(x * row, [x, row]),
        b.slice(x, [1, 0, 8], [1, 4, 5], [1, 1, -2]),
        b.pad(x, [0, 1, -2], [0, 0, 3], -np.inf),
        b.remap(row, "(i, t) -> (2 * i + t - 1)", [4, 3], 1),
        b.concat([x, x], -2),
        b.reshape(x, [-1, 3]),
        b.select(~b.compare("lt", x, 1) | b.compare("eq", x, row), 2 / x, 0),
        b.cast(b.clamp(b.elu(b.leaky_relu(-x, slope=1e-20), alpha=2), max=6), DType.bf16),
    ]
    verify(b.finish({f"y{index}": value for index, value in enumerate(results)}))


def test_loops_nest_and_stack_their_further_results(device):
    b, table = Builder(), np.arange(12, dtype="f").reshape(3, 4)
    x = b.input("x", [4], F32)

    def outer(i, y):
        row = b.gather(b.weight("table", table), i)
        b.exp(y)
        (z,) = b.loop(2, lambda _, z: z + row, y)
        return z * x, z

    last, stack = b.loop(3, outer, x)
    network = b.finish({"y": last + b.gather(b.weight("table", table), b.constant(0)), "stack": stack})
    assert "net.exp" not in network.text
    y, stack = ferrule.compile(network, device=device)(np.full(4, -1, "f"))
    rows = [-1 + 2 * table[0], 1 - 2 * table[0] + 2 * table[1], -1 + 2 * (table[0] - table[1] + table[2])]
    np.testing.assert_array_equal(stack, rows)
    np.testing.assert_array_equal(y, table[0] - rows[2])


def test_a_wrong_loop_is_refused():
    b, inner = Builder(), []
    x = b.input("x", [4], F32)
    b.loop(2, lambda _, y: inner.append(y + 1) or y, x)
    for build, saying in [
        (lambda: b.loop(0, lambda _, y: y, x), "count of at least 1"),
        (lambda: b.loop(2, lambda _: []), "needs at least 1"),
        (lambda: b.loop(2, lambda i, _: i, x), "from tensor<4xf32> into tensor<i64>"),
        (lambda: inner[0] + x, "used after it"),
        (lambda: b.finish({"y": inner[0]}), "used after it"),
    ]:
        with pytest.raises(ferrule.ModelError, match=saying):
            build()


def test_gather_with_integers():
    b = Builder()
    table, indices = np.arange(24, dtype="f").reshape(2, 4, 3), np.array([[0, -2], [2, 1]])
    y = b.gather(b.weight("table", table), b.input("i", [2, 2], DType.i64) + 1, axis=1)
    actual = ferrule.compile(b.finish({"y": y}), device="sim")(indices)
    np.testing.assert_array_equal(actual, table.take(indices + 1, 1), strict=True)


@pytest.mark.parametrize("dtype", [F32, DType.f16, DType.bf16])
@pytest.mark.parametrize("repeats", [1, 5])
def test_constants_are_exact(dtype, repeats):
    values = np.array([0.1, -0.0, np.inf, -np.inf, np.nan, 1e-7, 1 / 3, 6e4] * repeats)
    b = Builder()
    network = b.finish({"y": b.constant(values, dtype)})
    assert bool(network.weights) == (repeats > 1)
    actual = ferrule.compile(network, device="sim")()
    np.testing.assert_array_equal(actual, dtype.convert(values), strict=True)
    assert np.signbit(actual[1])


def test_bf16_rounds_as_pytorch_does():
    values = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    np.testing.assert_array_equal(DType.bf16.convert(values), torch.tensor(values).bfloat16().float())


def test_names_are_escaped():
    b = Builder()
    x = b.input('x "é"\n', [2], F32)
    with b.located('layer["a"]\\b'):
        y = x + 1
    network = b.finish({"y/~0": y})
    assert r"layer[\22a\22]\\b" in verify(network)
    assert ferrule.compile(network, device="sim")(**{'x "é"\n': np.ones(2, "f")}).tolist() == [2, 2]


def test_ops_are_held_as_data_and_printed_in_the_custom_syntax():
    b = Builder()
    x, gain = b.input("x", [2, 4], F32), b.weight("gain", np.ones(4, "f"))
    with b.located("norm"):
        y = b.group_norm(x, np.int64(2), shift=gain, epsilon=1)
    network = b.finish({"y": b.reduce("sum", b.relu(y), [-1], keep_dims=True)})
    norm = network.branches[0].body.statements[1]
    assert (norm.op, norm.operands, norm.results, norm.location) == ("group_norm", [x, gain], [y], "norm")
    assert norm.attributes == {"groups": 2, "shift": OperandAt(1), "epsilon": 1.0}
    assert network.text.splitlines()[2:6] == [
        '  %1 = net.weight "gain" : tensor<4xf32>',
        "  %2 = net.group_norm %0 groups 2 shift %1 epsilon 1.0"
        ' : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32> loc("norm")',
        "  %3 = net.relu %2 : tensor<2x4xf32>",
        "  %4 = net.reduce sum %3 axes [1] keep_dims : (tensor<2x4xf32>) -> tensor<2x1xf32>",
    ]


def test_an_op_keeps_the_values_that_it_was_built_with():
    b, values, low = Builder(), np.array([1, 2], "f"), [1]
    network = b.finish({"y": b.pad(b.constant(values), low, [0])})
    values[0] = low[0] = 7
    assert "dense<[1.0, 2.0]>" in network.text
    assert "low [1]" in network.text


def test_what_no_output_needs_is_left_out():
    b = Builder()
    x = b.input("x", [2], F32)
    b.exp(b.weight("unused", np.ones(2, "f")))
    network = b.finish({"y": x * b.weight("used", np.ones(2, "f"))})
    assert list(network.weights) == ["used"]
    assert "exp" not in network.text


@pytest.mark.parametrize(
    ("mistake", "saying"),
    [
        (lambda b, _: b.input("e", [2, 0], F32), r"input 'e' has shape \[2, 0\], but empty"),
        (lambda b, x: b.input("x", x.shape, F32), "two inputs"),
        (lambda b, _: b.constant(np.ones(2)), "float64"),
        (lambda b, x: x + b.cast(x, DType.f16), "f32 and f16"),
        (lambda b, x: x + b.reshape(x, [3, 2]), "do not broadcast"),
        (lambda b, x: b.cast(x, DType.i32) * 0.5, "0.5 is not a value of i32"),
        (lambda b, x: b.exp(b.cast(x, DType.i32)), "exp needs f32"),
        (lambda b, x: b.reshape(x, [-1, 4]), "cannot reshape"),
        (lambda b, x: b.slice(x, [0, 2], [2, 2]), "leave a dimension"),
        (lambda b, x: b.softmax(x, [2]), "out of range"),
        (lambda b, x: b.gradient(x, [-x]), "inputs, weights and states"),
        (lambda b, x: b.dropout(x, x, 1.5), "from 0 to 1"),
        (lambda b, x: b.random(x, [2], stream=0), "2xi64"),
        (lambda b, x: b.finish({"y": x}, {x: -x}), "only a state"),
        (lambda b, x: b.finish({"y": x}, {b.state("s", 0, F32): x}), "'s' is tensor<f32>"),
        (lambda _, x: x @ x, "size 3 on the left and 2"),
    ],
)
def test_mistakes(mistake, saying):
    b = Builder()
    with pytest.raises(ferrule.ModelError, match=saying):
        mistake(b, b.input("x", [2, 3], F32))
