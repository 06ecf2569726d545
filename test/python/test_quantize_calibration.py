"""How `calibration=` and `--calibration` reach every kind of model, and what they refuse."""

import itertools
import json
import pickle
from pathlib import Path

import onnx
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.export import Dim
from torch.utils.data import DataLoader, TensorDataset

import ferrule
from accuracy import relative_error
from ferrule.net import Builder, DType
from ferrule.quantization import batches
from harness.driver import python_command
from harness.modules import Holder
from harness.onnx_models import parse
from harness.quantizing import assert_quantized, mlp, names_in

WIDTH = 128
pytestmark = pytest.mark.usefixtures("seeded_inference")


@pytest.fixture
def layer():
    return nn.Linear(WIDTH, WIDTH, bias=False).eval()


@pytest.fixture
def x():
    return torch.randn(8, WIDTH)


def int8(model, examples=None, **options):
    return ferrule.compile(model, examples, **{"device": "reference", "quantize": "int8", **options})


def as_network(layer):
    b = Builder()
    with b.located("fc"):
        y = b.linear(b.input("x", [8, WIDTH], DType.f32), b.weight("weight", layer.weight.detach().numpy()))
    return b.finish({"y": y})


def as_onnx(layer, rows=8):
    text = f"m (float[{rows}, {WIDTH}] x) => (float[{rows}, {WIDTH}] y) {{ [fc] y = MatMul(x, w) }}"
    return parse(text, w=layer.weight.detach().t().contiguous().numpy())


def test_every_form_of_example_gives_the_same_model(layer, x):
    """Only the last rows are large, so each form must be read to its end."""
    x = torch.cat([x, 10 * x])
    first, second = x.split(8)

    def in_one_buffer():
        buffer = torch.empty_like(first)
        return (buffer.copy_(each) for each in (first, second, first))

    forms = [
        [(first.numpy(),), {"input": second.t().contiguous().t()}],
        DataLoader(TensorDataset(x), batch_size=8),
        in_one_buffer(),
    ]
    expected = int8(layer, (first,), calibration=[first, second])(second)
    assert_quantized(expected, layer, "int8", second)
    for form in forms:
        assert torch.equal(int8(layer, (first,), calibration=form)(second), expected)


def test_nested_and_channels_last_arguments_are_converted_as_in_a_call():
    """Only one channel is large, and the model undoes that, so a wrong order would give a wrong range."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(32, 32, 1)

        def forward(self, parts, *, negate):
            return self.conv(parts["image"] / parts["gain"] * (-1 if negate else 1))

    model, gain = Model().eval(), torch.ones(32, 1, 1)
    gain[3] = 100
    parts = {"image": (torch.randn(1, 32, 32, 32) * gain).to(memory_format=torch.channels_last), "gain": gain}
    given = {"parts": {"image": parts["image"].contiguous(), "gain": gain}, "negate": True}
    compiled = int8(model, (parts,), kwargs={"negate": True}, calibration=[given])
    assert_quantized(compiled(**given), lambda: model(**given), "int8")


@pytest.mark.parametrize("kind", ["program", "onnx", "dynamic onnx", "network", "mlir"])
def test_every_kind_of_model(kind, layer, x):
    Path("model.mlir").write_text(as_network(layer).text)
    model, options = {
        "program": lambda: (torch.export.export(layer, (x,)), {}),
        "onnx": lambda: (as_onnx(layer), {}),
        "dynamic onnx": lambda: (as_onnx(layer, "n"), {"dynamic_shapes": {"n": (1, 16)}}),
        "network": lambda: (as_network(layer), {}),
        "mlir": lambda: ("model.mlir", {"weights": layer.state_dict()}),
    }[kind]()
    compiled = int8(model, calibration=[x.numpy()], **options)
    assert_quantized(compiled(x), layer, "int8", x)
    assert len(compiled.quantization_report()) == 1
    with pytest.raises(ferrule.InputError, match=r"calibration\[1\]: input '\w+' must have the shape"):
        int8(model, calibration=[x, x[:, :5]], **options)


def recurrent(self, x):
    return self.mlp(self.rnn(x)[0] + x)


def test_later_variants_are_calibrated_on_the_same_examples_and_the_present_weights():
    model, other = (
        Holder(recurrent, rnn=nn.RNN(WIDTH, WIDTH), mlp=mlp(WIDTH, WIDTH, WIDTH)).eval() for _ in range(2)
    )
    other.mlp[0].weight *= 30
    x, shapes = torch.randn(3, 4, WIDTH), [({0: Dim("t", max=9)},)]
    options = {
        "calibration": [x],
        "dynamic_shapes": shapes,
        "weights": other.state_dict(),
        "keep_float": "rnn",
    }
    with pytest.warns(UserWarning, match="compiled for each size"):
        compiled = pickle.loads(pickle.dumps(int8(model, (x[:2],), **options)))
    for each in x[:2], torch.cat([x, x[:1]]):
        assert_quantized(compiled(each), other, "int8", each)


def test_an_endless_calibration_is_cut_short(layer, x, monkeypatch):
    monkeypatch.setattr(batches, "MOST_BATCHES", 2)
    with pytest.warns(UserWarning, match="only the first 2 batches"):
        int8(layer, (x,), calibration=itertools.repeat(x))


X = torch.zeros(8, WIDTH)


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"quantize": "int4"}, "quantize must be None or one of .*'w4'.*got 'int4'"),
        ({}, "quantize='int8' takes .* calibration=.* not given"),
        ({"precision": "f16"}, "not given"),
        ({"quantize": "fp8", "calibration": iter([])}, "quantize='fp8' .* empty"),
        ({"calibration": X}, "must be an iterable of example inputs.*got Tensor"),
        ({"calibration": {"input": X}}, "must be an iterable of example inputs.*got dict"),
        ({"calibration": 3}, "must be an iterable"),
        (
            {"calibration": [X, X[:3]]},
            r"calibration\[1\]: input 'input' must have the shape \[8, 128\], got \[3",
        ),
        ({"calibration": [X.half()]}, r"calibration\[0\]: input 'input' must be float32"),
        ({"calibration": [(X, X)]}, r"calibration\[0\]: the model takes the arguments \(input\), got 2"),
        ({"calibration": ["text"]}, r"calibration\[0\]: input 'input' must be a NumPy array"),
        ({"calibration": [X.to("meta")]}, r"calibration\[0\] has a tensor whose data cannot be read"),
        ({"quantize": "w8", "keep_float": [nn.ReLU()]}, "keep_float takes the names of layers.*got ReLU"),
        ({"quantize": None, "keep_float": "fc"}, "keep_float= names the layers that quantize="),
    ],
)
def test_bad_arguments(options, saying, layer):
    with pytest.raises(ferrule.InputError, match=saying):
        int8(layer, (X,), **options)


def test_a_size_outside_the_range_is_refused(layer, x):
    with pytest.raises(
        ferrule.InputError, match=r"calibration\[0\]: dimension 'n' must be from 1 to 4, got 8"
    ):
        int8(as_onnx(layer, "n"), calibration=[x], dynamic_shapes={"n": (1, 4)})


def test_numbers_that_are_not_finite_do_not_count(layer, x):
    spoiled = torch.zeros_like(x)
    spoiled[0, :2] = torch.tensor([torch.nan, torch.inf])
    assert_quantized(int8(as_network(layer), calibration=[spoiled, x])(x), layer, "int8", x)


def test_a_report_needs_a_calibration_and_an_artifact_takes_none(layer, x):
    compiled = int8(as_network(layer), quantize="w8")
    with pytest.raises(ferrule.InputError, match="compiled with quantize= and calibration="):
        compiled.quantization_report()
    compiled.save("model.ferrule")
    with pytest.raises(ferrule.InputError, match="compiled already"):
        int8("model.ferrule", calibration=[x])
    assert names_in(int8(as_network(layer), quantize="w8", calibration=[x])) == {"fc"}


@pytest.mark.parametrize("path", ["model.onnx", "model.pt2"])
def test_the_command_line(path, layer, x):
    name = "x" if path == "model.onnx" else "input"
    onnx.save(as_onnx(layer), "model.onnx")
    torch.export.save(torch.export.export(layer, (x,)), "model.pt2")
    safetensors.torch.save_file({name: x / 10}, "small.safetensors")
    safetensors.torch.save_file({name: x}, "large.safetensors")
    flags = ["--calibration", "small.safetensors", "--calibration=large.safetensors", "--device", "sim"]
    flags += ["--quantization-report", "report.json"]
    done = python_command("compile", "--quantize", "int8", *flags, path, "-o", "model.ferrule")
    assert done.returncode == 0, done.stderr
    compiled = ferrule.load("model.ferrule", "reference")
    assert_quantized(compiled(x), layer, "int8", x)
    error = relative_error(torch.cat([compiled(x / 10), compiled(x)]), layer(torch.cat([x / 10, x])))
    [entry] = json.loads(Path("report.json").read_text())
    assert entry["error"] == pytest.approx(error, rel=0.01)
