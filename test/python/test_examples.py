"""The examples run as they are."""

import json
import re
import subprocess
import sys
import time
import wave
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from artifacts import write_model
from harness.accuracy import assert_matches_twin, relative_error, twins_of
from harness.driver import ferrule, inspect, outputs_of, write
from harness.dtypes import F16, TF32
from harness.program import Program
from locations import EXAMPLES
from workloads import WORKLOADS

CONV1D_BLOCK = EXAMPLES / "conv1d_block.mlir"
CONV_BN_RELU = EXAMPLES / "conv_bn_relu.mlir"  # too large for the reference, and so for --check
MLP_TRAIN = EXAMPLES / "mlp_train.mlir"  # likewise
EVERY_EXAMPLE = sorted(EXAMPLES.glob("*.mlir"))


def each_of(examples):
    return pytest.mark.parametrize("example", examples, ids=lambda path: path.stem)


@each_of(EVERY_EXAMPLE)
def test_assembles_without_spills(example):
    kernels = inspect(example)["kernels"]
    assert kernels
    assert all(kernel["registers"] > 0 and kernel["spill_bytes"] == 0 for kernel in kernels), kernels


@each_of([example for example in EVERY_EXAMPLE if example not in (CONV_BN_RELU, MLP_TRAIN)])
def test_passes_its_check(example, device):
    report = ferrule("run", example, "--device", device, "--check").stdout
    assert all(output["name"] in report for output in inspect(example)["outputs"])


def test_add_one_is_exact(device):
    x = np.random.default_rng(0).standard_normal(32, np.float32)
    np.save("x.npy", x)
    results = outputs_of("run", EXAMPLES / "add_one.mlir", "--input", "x=x.npy", "--device", device)
    np.testing.assert_array_equal(results["y"], x + 1, strict=True)


def test_conv1d_block_is_simulated_and_checked_within_20_seconds():
    start = time.monotonic()
    ferrule("run", CONV1D_BLOCK, "--device", "sim", "--check")
    assert time.monotonic() - start < 20


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_conv1d_block_matches_pytorch(seed, device):
    p = Program(seed=seed)
    weight, bias = p.weight(1024, 1024, 5, name="conv.weight"), p.weight(1024, name="conv.bias")
    scale, shift = p.weight(1024, name="norm.weight"), p.weight(1024, name="norm.bias")
    y = p.conv(p.input(1, 1024, 4, name="x"), weight, bias, padding=[2])
    files = write(p.output(y=p.mish(p.group_norm(y, groups=8, scale=scale, shift=shift))))

    actual = outputs_of("run", CONV1D_BLOCK, *files.inputs, *files.weights, "--device", device)["y"]
    expected = twins_of(p)["y"]
    assert abs(actual - expected).max() <= 0.005
    assert relative_error(actual, expected) <= TF32.op_bound


def test_conv_bn_relu_matches_pytorch(device):
    p = Program()
    y = p.conv(p.input(32, 128, 28, 28, name="x"), p.weight(128, 128, 3, 3, name="conv.weight"))
    y = p.batch_norm(
        y,
        mean=p.weight(128, name="norm.running_mean"),
        variance=p.weight(128, within=(0.5, 2), name="norm.running_var"),
        scale=p.weight(128, name="norm.weight"),
        shift=p.weight(128, name="norm.bias"),
    )
    files = write(p.output(y=p.relu(y)))

    actual = outputs_of("run", CONV_BN_RELU, *files.inputs, *files.weights, "--device", device)["y"]
    expected = twins_of(p)["y"]
    assert abs(actual - expected).max() <= 0.05  # one wrong element would hide in the norm of so many
    assert relative_error(actual, expected) <= TF32.op_bound


def test_batched_matmul_matches_pytorch(device):
    p = Program(F16)
    files = write(p.output(y=p.matmul(p.input(16, 64, 128, name="a"), p.input(16, 128, 64, name="b"))))
    results = outputs_of("run", EXAMPLES / "batched_matmul.mlir", *files.inputs, "--device", device)
    assert_matches_twin(p, results)


@each_of([example for example in EVERY_EXAMPLE if example != MLP_TRAIN])
def test_is_one_launch(example):
    assert len(inspect(example)["launches"]) == 1


def test_mlp_train_takes_at_most_18_launches_as_its_workload_does():
    by_hand, translated = (
        inspect(*source, "--precision", "tf32")["launches"]
        for source in ([MLP_TRAIN], write_model(WORKLOADS["mlp_train"], Path()))
    )
    assert len(by_hand) == len(translated) <= 18
    for launches in by_hand, translated:
        phases = {phase for launch in launches for phase in launch["phase"].split("+")}
        assert phases == {"forward", "loss", "backward", "optimiser"}


def test_mlp_train_passes_its_check_at_a_smaller_size(device):
    small = re.sub(r"(?<=[<x])\d{3,}(?=x)", lambda size: str(int(size[0]) // 16), MLP_TRAIN.read_text())
    Path("small.mlir").write_text(small)
    ferrule("run", "small.mlir", "--device", device, "--precision", "strict", "--steps", 3, "--check")


@pytest.mark.parametrize(
    ("route", "repository", "file"),
    [
        ("torch", "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"),
        ("onnx", "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    ],
    ids=["torch", "onnx"],
)
def test_sentences_are_embedded_by_one_artifact(route, repository, file):
    require_download(repository, file)
    python = [sys.executable, "-W", "error:the model is compiled for each size"]
    flags = [f"--route={route}", "--device=reference", "--precision=strict"]
    command = [*python, EXAMPLES / "embed.py", "A cat.", "A small kitten.", "Taxes", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    itself, similar, other = map(float, re.findall(r"^ *(-?\d\.\d+) ", done.stdout, re.MULTILINE))
    assert itself > similar > 0.5 > other


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require_download(repository, file="model.safetensors"):
    try:
        hf_hub_download(repository, file)
    except OSError as failure:
        pytest.skip(f"cannot download {repository}: {failure}")


def test_a_pretrained_model_generates_the_tokens_of_transformers():
    require_download("distilbert/distilgpt2")
    assert "tokens are those" in run_example("generate.py", "--tokens=3", "--device=reference")


@pytest.mark.gpu
def test_whisper_gives_the_tokens_of_transformers():
    require_download("openai/whisper-tiny")
    with wave.open("tone.wav", "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes((np.sin(np.arange(16_000) / 8) * 9000).astype(np.int16).tobytes())
    assert "tokens are those" in run_example("transcribe.py", "tone.wav", "--device=cuda")


@pytest.mark.parametrize(
    "flags",
    [
        "--device=reference --steps=2 --width=8 --side=16",
        pytest.param("--device=cuda", marks=pytest.mark.gpu),
    ],
)
def test_camera_frames_become_actions(flags):
    assert "matches PyTorch" in run_example("camera_policy.py", *flags.split())


def test_a_hand_written_conv1d_matches_pytorch_in_its_block(device):
    printed = run_example("custom_kernel.py", "--device", "reference" if device == "sim" else device)
    assert re.findall(r"^(\S+): differs", printed, re.MULTILINE) == ["hand-written", "generated"]


@pytest.mark.gpu
def test_mlp_train_lowers_its_loss():
    first, tenth = (outputs_of("run", MLP_TRAIN, "--device", "cuda", "--steps", n)["loss"] for n in (1, 10))
    assert 0 < tenth < first


@pytest.mark.gpu
def test_training_is_profiled_with_and_without_the_graph():
    printed = run_example("profile_training.py", "--traces", "traces")
    assert len(re.findall(r"\[[a-z+]+\]$", printed, re.MULTILINE)) == 20
    for name in "graph", "no_graph":
        trace = Path(f"traces/training_{name}.json").read_text()
        assert json.loads(trace)
        assert all(phase in trace for phase in ("forward", "loss", "backward", "optimiser"))
