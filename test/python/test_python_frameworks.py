"""PyTorch and ONNX models through `ferrule.compile`, `torch.compile` and the `ferrule` command."""

import numpy as np
import pytest
import torch
from torch import nn

import ferrule
from accuracy import in_float64, relative_error
from harness.backend import Using, with_backend
from harness.driver import python_command
from harness.dtypes import BF16, F16, F32
from locations import EXAMPLES
from networks import calibrate


def block():
    return nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=2e-3, atol=2e-3)  # PyTorch may use TF32.


@torch.no_grad()
@pytest.mark.parametrize("traced_as", [torch.contiguous_format, torch.channels_last], ids=str)
def test_module_in_either_layout(device, place, traced_as):
    model, x = block().to(place), torch.randn(2, 2, 5, 6, device=place)
    compiled = ferrule.compile(model, (x.contiguous(memory_format=traced_as),), device=device)
    for layout in torch.contiguous_format, torch.channels_last:
        assert_close(compiled(x.contiguous(memory_format=layout)), model(x))
    other = block().to(place)
    compiled.set_weights(other.state_dict())
    assert_close(compiled(x), other(x))


@torch.no_grad()
def test_a_convolution_of_channels_last_gives_channels_last(device, place):
    model = Using(lambda conv, x: (y := conv(x), y.permute(0, 2, 3, 1).view(-1, 4)), block()).to(place).eval()
    x = torch.randn(2, 2, 6, 6, device=place).contiguous(memory_format=torch.channels_last)
    for ours in ferrule.compile(model, (x,), device=device), with_backend(model, device):
        assert ours(x)[0].stride() == model(x)[0].stride()
        assert_close(ours(x), model(x))


@torch.no_grad()
def test_exported_program():
    model, x = block(), torch.randn(1, 2, 4, 4)
    compiled = ferrule.compile(torch.export.export(model, (x,)), device="sim")
    assert_close(torch.from_numpy(compiled(x.numpy())), model(x))


@torch.no_grad()
def test_backend_serves_no_stale_weights(device, place):
    model, x = block().to(place), torch.randn(1, 2, 4, 4, device=place)
    compiled, conv = with_backend(model, device), model[0]
    for change in (
        lambda: None,
        lambda: conv.weight.mul_(2),
        lambda: conv.weight.data.mul_(-1),
        lambda: model[1].running_mean.sub_(1),
        lambda: setattr(conv, "weight", nn.Parameter(torch.randn_like(conv.weight))),
        lambda: setattr(conv.bias, "data", conv.bias + 1),
        lambda: model.load_state_dict(block().state_dict()),
    ):
        change()
        assert_close(compiled(x), model(x))


@torch.no_grad()
@pytest.mark.parametrize(("precision", "bound"), [("f16", F16.op_bound), ("bf16", BF16.op_bound)])
def test_16_bit_precision_keeps_f32_at_the_ports(device, place, precision, bound):
    model, x = nn.Linear(64, 32).to(place), torch.randn(4, 64, device=place)
    options = {"device": device, "precision": precision}
    compiled = ferrule.compile(nn.Linear(64, 32).to(place), (x,), **options)
    compiled.set_weights(model.state_dict())
    for y in compiled(x), torch.compile(model, backend="ferrule", options=options)(x):
        assert y.dtype is torch.float32
        assert relative_error(y, in_float64(model, [x])) <= bound
    assert relative_error(compiled(x), in_float64(model, [x])) > F32.op_bound, "the weights were not rounded"


def test_backend_follows_changing_sizes_and_numbers(device, place):
    def f(x, scale):
        return x.reshape(x.shape[0] * 2, -1) * scale

    compiled = with_backend(f, device)
    for rows, scale in (2, 0.5), (3, 1.5), (4, 2.5), (4, 3.5):
        x = torch.randn(rows, 4, device=place)
        assert_close(compiled(x, scale), f(x, scale))


def test_backend_returns_tensors_where_the_graph_puts_them(device, place):
    def from_sizes(x):
        return torch.arange(x.shape[0], device=place).bfloat16() * 2

    def moved(x, empty):
        return torch.cat([empty, x]).cpu() + 1, x + 1

    for size in 2, 3:
        x, empty = torch.randn(size, device=place), torch.ones(0, device=place)
        assert_close(with_backend(from_sizes, device)(x), from_sizes(x))
        assert_close(with_backend(moved, device)(x, empty), moved(x, empty))


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[1:].t(), x + 1),
        lambda x: (x.detach(), x.unbind(1)[2]),
        lambda x: ((y := x * 2), y.view(-1)[3::2]),
        lambda x: (x.t() * 2).chunk(2) + (x.sum(),),  # noqa: RUF005
        lambda x: ((y := x + 1)[:, :3], y.mul_(2)[:, 1:]),
    ],
)
def test_backend_returns_views_where_the_graph_does(device, place, views):
    def after_writes(function, rows):
        x = torch.arange(4.0 * rows + 4, device=place)[4:].view(rows, 4)
        results = function(x)
        for y in results:
            y.add_(100)
        return x, *results

    compiled = with_backend(views, device)
    for rows in 2, 3, 5:
        torch.testing.assert_close(after_writes(compiled, rows), after_writes(views, rows))


@pytest.mark.usefixtures("place")
def test_backend_takes_a_graph_of_sizes_alone():
    def f(x):
        size = x.shape[0] * 2
        torch._dynamo.graph_break()
        return size

    compiled = torch.compile(f, backend="ferrule", dynamic=True, options={"device": "sim"})
    assert [compiled(torch.ones(size)) for size in (2, 3)] == [4, 6]


@torch.no_grad()
@pytest.mark.usefixtures("place")
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}], ids=["post", "pre"])
def test_backend_takes_the_fused_encoder_layer(options):
    x, padding = torch.randn(2, 4, 8), torch.arange(4) >= torch.tensor([[4], [2]])
    causal = torch.ones(4, 4).triu(1).bool()
    layer = calibrate(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options))

    def f(x):
        return layer(x), layer(x, causal, padding), layer(x, src_key_padding_mask=padding)

    torch.testing.assert_close(with_backend(f, "reference")(x), f(x))


@pytest.fixture
def onnx_model():
    """Saved as m.onnx."""
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        scale (float[batch, 2] x) => (float[batch, 2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"""
    )
    onnx.save(model, "m.onnx")
    return model


def test_onnx_as_a_path_and_a_proto(onnx_model, device):
    for model in "m.onnx", onnx_model:
        assert ferrule.compile(model, dims={"batch": 1}, device=device)(np.ones((1, 2), "f")).tolist() == [
            [2, 3]
        ]


@pytest.mark.usefixtures("onnx_model")
def test_command_runs_and_compiles_onnx():
    np.save("x.npy", np.ones((1, 2), "f"))
    done = python_command(
        "run", "--dim", "batch=1", "m.onnx", "--input", "x=x.npy", "--output", "out", "--check"
    )
    assert done.returncode == 0, done.stderr
    assert np.load("out/y.npy").tolist() == [[2, 3]]
    assert (
        python_command("compile", "m.onnx", "--dim=batch=2", "--precision=f16", "-o", "m.ferrule").returncode
        == 0
    )
    assert ferrule.load("m.ferrule", "sim")(np.ones((2, 2), "f")).tolist() == [[2, 3]] * 2


@pytest.mark.usefixtures("onnx_model")
@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["run", "m.onnx"], "batch"),
        (["run", "m.onnx", "--dim", "batch=-1"], "NAME=SIZE"),
        (["run", "absent.onnx"], "absent.onnx"),
        (["run", "absent.mlir"], "absent.mlir"),
        (["run", EXAMPLES / "add_one.mlir", "--dim", "batch=1"], "batch"),
        (["run", EXAMPLES / "add_one.mlir", "--range", "batch=1:4"], "this is not one"),
        (["run", "m.onnx", "--range", "batch=4"], "NAME=LEAST:MOST"),
        (["compile", "m.onnx", "--dim", "batch=1", "-o", "m.onnx"], "would overwrite"),
    ],
)
def test_command_names_a_mistake(arguments, saying):
    done = python_command(*arguments)
    assert done.returncode == 1
    assert saying in done.stderr
    assert "Traceback" not in done.stderr
