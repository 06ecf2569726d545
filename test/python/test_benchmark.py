"""The benchmark's workloads, and how they are compiled, checked and kept apart."""

import importlib
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from math import nan
from pathlib import Path

import pytest
import torch

from arena import CAPACITY, Arena
from artifacts import compile_all, write_model
from check import check_movement, checked_error, reference
from dynamic_workloads import TEXT_RANGES, compare
from ferrule import compile as compile_network
from ferrule.composites.randomness import GENERATOR
from harness.driver import ferrule, inspect
from harness.reduced import FUSIONS, output_and_reference, reduced
from locations import EXAMPLES, REPOSITORY
from models import Function, classifier, conv, matmul, mlp_training, policy_sampler, policy_unet_training
from results import Results
from transformer_workloads import encoder
from worker import Worker
from workload import NoResultError
from workloads import BLOCKS, GROUPED_LAYERS, RESNET50_LAYERS, WORKLOADS

ADD_ONE, _, SMALL_BLOCK = BLOCKS[:3]
STEM = reduced(RESNET50_LAYERS[0])

EACH_KIND = [
    *(WORKLOADS[block.name] for block in BLOCKS),
    WORKLOADS["bmm/16x64x64x128"],
    matmul("bmm_bf16", (3,), 5, 6, 7, torch.bfloat16),
    matmul("gemm", (), 5, 6, 7, torch.bfloat16),
    *(conv(f"conv/{fusion}", STEM, fusion) for fusion in FUSIONS),
    conv("conv/weights_are_inputs", STEM, "bias_bn_relu", weights_are_inputs=True),
    conv("conv_nhwc_f16", STEM, "bn_relu", torch.float16, channels_last=True),
    *(
        conv(name.format(suffix), reduced(layer), "conv", dtype, channels_last=bool(suffix))
        for suffix, dtype in [("", torch.float32), ("_nhwc_f16", torch.float16)]
        for name, layer in GROUPED_LAYERS.items()
    ),
]


def ptx(*source):
    return ferrule("compile", *source, "--emit", "ptx").stdout


@pytest.mark.parametrize("workload", EACH_KIND, ids=lambda workload: workload.name)
def test_translation_is_the_module(workload):
    output, expected = output_and_reference(workload, "reference")
    assert expected.norm() > 1
    torch.testing.assert_close(output, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("example", "name"),
    [
        ("add_one", "add_one"),
        ("conv1d_block", "conv1d_block"),
        ("conv_bn_relu", "conv/5/bn_relu"),
    ],
)
def test_example_has_the_kernels_of_its_workload(example, name):
    assert ptx(EXAMPLES / f"{example}.mlir") == ptx(*write_model(WORKLOADS[name], Path()))


def test_channels_last_module_has_the_kernels_of_a_channels_last_conv():
    Path("by_hand.mlir").write_text("""
        !x = tensor<32x28x28x128xf16>
        !w = tensor<128x128x3x3xf16>
        !y = tensor<32x26x26x128xf16>
        func.func @conv(%x: !x) -> !y {
          %w = net.weight "w" : !w
          %y = net.conv %x, %w channels_last : (!x, !w) -> !y
          return %y : !y
        }""")
    translated = ptx(
        *write_model(conv("bare", RESNET50_LAYERS[5], "conv", torch.float16, channels_last=True), Path())
    )
    assert ptx("by_hand.mlir") == translated.replace("_transpose", "")  # which is in a kernel's name


def test_work_is_counted():
    assert WORKLOADS["gemm/4096"].flops == 2 * 4096**3
    assert WORKLOADS["conv/0/bn_relu"].flops == 2 * (32 * 64 * 109 * 109) * (3 * 7 * 7)
    assert WORKLOADS["depthwise_nhwc_f16/3x3s2"].traffic == 2 * 96 * (64 * 112 * 112 + 9 + 64 * 56 * 56)


@pytest.fixture
def expected():
    return reference(SMALL_BLOCK, SMALL_BLOCK.make_module(), SMALL_BLOCK.make_inputs("cpu"))


def test_rounding_is_accepted(expected):
    assert 0 < checked_error(SMALL_BLOCK, expected.float(), expected) < 1e-7


@pytest.mark.parametrize(
    ("count", "offset", "message"),
    [(1, nan, "1 of 4096 elements are NaN"), (1, 0.006, "an element"), (4096, 0.004, "exceeds")],
)
def test_wrong_output_gets_no_time(expected, count, offset, message):
    output = expected.clone()
    output.view(-1)[:count] += offset
    with pytest.raises(NoResultError, match=message):
        checked_error(SMALL_BLOCK, output, expected)


def test_workload_that_does_not_compile_fails_alone(tmp_path):
    broken = replace(ADD_ONE, name="broken", module=partial(Function, torch.special.airy_ai))
    absent = replace(ADD_ONE, name="absent", module=partial(importlib.import_module, "no_such_library"))
    refused = replace(ADD_ONE, name="refused", target="sm_1")
    artifacts = compile_all([broken, absent, refused, SMALL_BLOCK], tmp_path)
    for name, cause in ("broken", "no translation"), ("absent", "no_such_library"), ("refused", "sm_1"):
        with pytest.raises(NoResultError, match=cause):
            artifacts[name].result()
    artifact = artifacts[SMALL_BLOCK.name].result()
    [launch] = inspect(artifact.path)["launches"]
    assert artifact.launches == 1
    assert [name for name, _ in artifact.kernels] == [launch["kernel"]]


def test_output_that_ignores_its_input_gets_no_time(expected):
    check_movement(expected, expected * 1.02)
    for second in expected * 1.005, expected * nan:
        with pytest.raises(NoResultError, match="second input"):
            check_movement(expected, second)


@pytest.mark.parametrize(
    "workload",
    [policy_sampler("denoise", steps=3, width=16), classifier("resnet18", 1, side=64)],
    ids=lambda workload: workload.name,
)
def test_translation_is_the_network(workload):
    # The module takes the sines of its time step in f32, even in float64.
    assert checked_error(workload, *output_and_reference(workload, "reference")) < 1e-6


@pytest.mark.parametrize(
    "workload",
    [mlp_training("mlp", 24, (64, 48, 32, 16, 8)), policy_unet_training("unet", batch=2, width=16)],
    ids=lambda workload: workload.name,
)
def test_only_a_right_training_step_gets_a_time(workload):
    module, inputs = workload.make_module(), workload.make_inputs("cpu")
    step = compile_network(workload.translate(module), device="reference")
    loss, state = step(*inputs), step.get_weights()
    ours = workload.outcome(loss, module, {name: torch.from_numpy(x) for name, x in state.items()})
    seed = int(state.get(GENERATOR, [0])[0])
    error, bound = workload.check_first_step(ours, module, inputs, seed)
    assert error < bound < 0.01
    for wrong in replace(ours, loss=loss * 1.01), replace(ours, change=ours.change * 1.01):
        with pytest.raises(NoResultError, match="exceeds"):
            workload.check_first_step(wrong, module, inputs, seed)


def test_network_is_compiled_with_an_empty_cache_and_timed(tmp_path):
    network = replace(SMALL_BLOCK, compile_is_timed=True)
    written = []
    artifacts = compile_all(
        [network], tmp_path, wait_for_quiet=lambda: written.append(list(tmp_path.glob("*/*.ferrule")))
    )
    assert written == [[]]
    artifact = artifacts[network.name].result()
    assert 0 < artifact.compile_seconds < 60
    assert 10e6 < artifact.compile_bytes < 1e9
    assert not Path(os.environ["FERRULE_CACHE_DIR"]).exists()


def test_sizes_of_a_dynamic_network_share_one_artifact(tmp_path):
    example = encoder(
        "small", 2, 8, hidden_size=8, num_attention_heads=2, num_hidden_layers=1, intermediate_size=8
    )
    other, traced = compare("small", example, TEXT_RANGES, [(3, 7), (2, 8)])
    assert (other.static.shapes, traced.static.compile_is_timed) == ([(3, 7)] * 2, True)
    artifacts = compile_all([other.dynamic, traced.dynamic], tmp_path)
    first, second = (each.result() for each in artifacts.values())
    assert first.path == second.path
    assert first != second
    assert min(second.import_seconds, second.compile_seconds) > 0
    ranges = {each["name"]: (each["least"], each["most"]) for each in inspect(first.path)["dims"]}
    assert ranges == {"batch": (1, 64), "length": (1, 512)}
    assert first.workload.sizes == {"batch": 3, "length": 7}


def give_wrong_answer():
    raise NoResultError("wrong")


def test_arena_repeats_its_addresses_and_keeps_tensors_apart():
    def take_all():
        arena = Arena(torch.device("cpu"))
        kinds = [
            ((3, 5), torch.float16),
            ((), torch.float32),
            ((CAPACITY,), torch.uint8),
            ((7,), torch.int64),
        ]
        tensors = [arena.take(*kind) for kind in kinds]
        assert [(tensor.shape, tensor.dtype) for tensor in tensors] == kinds
        return tensors[:2] + tensors[3:]  # the third is too large for what is left

    first, second = take_all(), take_all()
    assert [tensor.data_ptr() for tensor in first] == [tensor.data_ptr() for tensor in second]
    assert [tensor.data_ptr() - first[0].data_ptr() for tensor in first] == [0, 512, 1024]


def test_worker_is_replaced_only_when_it_may_be_ruined():
    worker = Worker(timeout=120, restarts=1)
    first = worker.call(os.getpid)
    with pytest.raises(NoResultError, match="wrong"):
        worker.call(give_wrong_answer)
    assert worker.call(os.getpid) == first != os.getpid()
    with pytest.raises(NoResultError, match="ZeroDivisionError"):
        worker.call(divmod, 1, 0)
    assert worker.call(os.getpid) != first
    with pytest.raises(NoResultError, match="died"):
        worker.call(os._exit, 1)
    with pytest.raises(NoResultError, match="not run"):
        worker.call(os.getpid)


def test_worker_that_hangs_is_ended():
    with pytest.raises(NoResultError, match="hung"):
        Worker(timeout=0.1, restarts=0).call(time.sleep, 600)


@pytest.mark.alone
@pytest.mark.torch_cuda
def test_run_measures_both_sides(tmp_path):
    command = [sys.executable, REPOSITORY / "bench" / "run.py", "--only", "add_one", "--json", "results.json"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert "`add_one`" in process.stdout
    results = Results.load(tmp_path / "results.json")
    assert 1 < results.ferrule["add_one"].steady_us < 20
    assert 1 < results.torch["add_one"].steady_us < 20
    assert results.torch["add_one"].kernels == 1
