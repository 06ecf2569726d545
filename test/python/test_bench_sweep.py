"""The sweep's layers, its report and its command."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import random_layers
import sweep
from check import checked_error
from harness.driver import inspect
from harness.reduced import output_and_reference
from locations import REPOSITORY
from random_layers import KINDS, MOST_ELEMENTS, draw_layer
from sweep_report import Report, Row

LAYERS = [draw_layer(0, number) for number in range(300)]


def test_layer_depends_only_on_its_seed_and_number():
    assert draw_layer(0, 17).name == LAYERS[17].name != draw_layer(1, 17).name


@pytest.mark.parametrize(
    "pattern",
    [
        *("Conv1d", "Conv3d", "ConvTranspose", "dilation", "groups", "Linear", "matmul", "MaxPool"),
        *("GroupNorm", "InstanceNorm", "LayerNorm", "BatchNorm", "softmax", "cumsum", "argmax", "top_values"),
        *("interpolate", "concat", "Pixel", "add_input", "f32 channels_last", r" f16 \d", "bf16"),
    ],
)
def test_a_sweep_holds(pattern):
    assert any(re.search(pattern, layer.name) for layer in LAYERS)


def test_every_layer_is_valid_and_within_the_limits():
    for layer in pickle.loads(pickle.dumps(LAYERS)):
        with torch._subclasses.FakeTensorMode(), pytest.MonkeyPatch.context() as patch:
            patch.setattr("layer_chain.calibrate", lambda module: module)  # It reads the weights.
            module = layer.module().eval()
            output = module(*map(torch.empty, layer.shapes))
        assert 0 < max(x.numel() for x in [output, *module.parameters()]) <= MOST_ELEMENTS, layer.name


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_translation_passes_the_check(kind, monkeypatch):
    monkeypatch.setattr(random_layers, "KINDS", {kind: 1})
    monkeypatch.setattr(random_layers, "MOST_ELEMENTS", 30_000)
    monkeypatch.setattr(random_layers, "MOST_MULTIPLY_ADDS", 1_000_000)
    for number in range(3):
        layer = draw_layer(0, number)
        output, expected = output_and_reference(layer, "reference")
        assert checked_error(layer, output, expected) <= layer.error_bound
        assert expected.count_nonzero()


def test_report_lists_the_worst_and_counts_the_slow():
    kernels = (("conv_relu", "tensor"), ("repack", "generic"))
    rows = [Row(f"{n}: layer", 10.0, us, 1e-4, kernels) for n, us in enumerate([40.0, 5.0, 8.0, 10.0])]
    report = Report("H100", 3, rows, {"4: other": "it is wrong"})
    assert report.summary(worst=2).splitlines() == [
        "failed  4: other",
        "        it is wrong",
        " 0.50×  1: layer",
        "        10.0 µs, PyTorch 5.0 µs: conv_relu (tensor), repack (generic)",
        " 0.80×  2: layer",
        "        10.0 µs, PyTorch 8.0 µs: conv_relu (tensor), repack (generic)",
        "Seed 3 on H100: 4 timed, 1 failed.",
        "Speed over PyTorch's graph: geometric mean 1.12×, 1 under 0.75×, 2 under 0.9×.",
    ]
    report.save(Path("sweep.json"))
    assert json.loads(Path("sweep.json").read_text())["rows"][1]["torch_us"] == 5.0
    assert Report("H100", 3).summary(worst=2) == "Seed 3 on H100: 0 timed, 0 failed."


def test_one_layer_is_written_with_no_gpu(monkeypatch, capsys):
    number, layer = next((n, each) for n, each in enumerate(LAYERS) if "MaxPool" in each.name)
    monkeypatch.setattr(sys, "argv", ["sweep.py", "--only", f"^{number}:", "--mlir", "out"])
    assert sweep.main() == 0
    assert capsys.readouterr().out == f"{layer.name}\n"
    assert list(Path("out").iterdir()) == [Path(f"out/{number}.mlir")]
    [port] = inspect(f"out/{number}.mlir")["inputs"]
    assert sorted(port["shape"]) == sorted(layer.shapes[0])


@pytest.mark.parametrize("flags", [["--only", "("], ["--only", "no such layer"], ["--json", "absent/x.json"]])
def test_bad_flags_are_refused(flags, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["sweep.py", *flags])
    with pytest.raises(SystemExit):
        sweep.main()
    assert flags[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.alone
@pytest.mark.torch_cuda
def test_sweep_measures_both_sides():
    command = [sys.executable, REPOSITORY / "bench" / "sweep.py", "--count", "3", "--json", "sweep.json"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    rows = json.loads(Path("sweep.json").read_text())["rows"]
    assert [row["layer"] for row in rows] == [layer.name for layer in LAYERS[:3]]
    assert all(row["ferrule_us"] > 1 and row["torch_us"] > 1 and row["kernels"] for row in rows)
