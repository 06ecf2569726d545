"""Kernels for Ampere and Ada. A later GPU runs them through their PTX."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from artifacts import write_model
from cases import CASES
from cases.table import assemble
from check import checked_error
from harness import gpu, models
from harness.accuracy import Accuracy, assert_accurate, assert_matches_twin, twins_of
from harness.driver import assert_refused, compile_artifact, ferrule, inspect, outputs_of, run, write
from harness.dtypes import BF16, F16, F32
from harness.networks import assert_workload_within_bound
from harness.reduced import output_and_reference, reduced
from harness.stub_driver import stub_driver
from locations import EXAMPLES
from models import conv
from workloads import RESNET50_LAYERS, WORKLOADS

SM_80 = ["--target", "sm_80"]
HOPPER_ONLY = (
    r"wgmma|cp\.async\.bulk|griddepcontrol|cluster|setmaxnreg|elect\.sync|try_wait|expect_tx|st\.async"
)
MOST_SHARED_BYTES = 99 * 1024

# Each program holds the cases whose names match.
PROGRAMS = {
    "convs": r"conv\.tiled\.(3x3|3x3_strided|pointwise_ragged|odd_channels|stem)(_last)?",
    "matmuls": r"matmul\.tiled\..*",
    "blocks": r"block\.(resnet|tiled_matmul_epilogues|attention)|results\.tiled\..*",
    "streams": r"block\.(conv_norm_mish_(primes|one_group|many_groups)|linear_layer_norm|unet)",
    "others": r"loop\.(nested|stream\.convs_and_norms)|graph\.parallel_branches|row\.split\.special_values",
}


def select(pattern, *dtypes):
    cases = [case for name, case in CASES.items() if re.fullmatch(pattern, name)]
    assert cases
    return assemble(*(replace(case, dtypes=[d for d in case.dtypes if d in dtypes]) for case in cases))


@pytest.mark.parametrize(
    ("precision", "dtypes"), [("tf32", [F32]), ("strict", [F32, F16, BF16])], ids=["tf32", "strict"]
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_cases(name, precision, dtypes, device):
    program, accuracy = select(PROGRAMS[name], *dtypes)
    results = run(program, device, *SM_80, precision=precision)
    assert_accurate(program, results, twins_of(program), accuracy, precision)


@pytest.mark.parametrize("index", [0, 4, 5, 12])
@pytest.mark.parametrize("is_half", [False, True], ids=["nchw_f32", "nhwc_f16"])
def test_resnet_layers(index, is_half):
    dtype = torch.float16 if is_half else torch.float32
    workload = conv("layer", reduced(RESNET50_LAYERS[index]), "bn_relu", dtype, channels_last=is_half)
    assert checked_error(workload, *output_and_reference(workload, "sim", *SM_80)) <= workload.error_bound


@pytest.mark.parametrize("example", ["conv1d_block", "batched_matmul"])
def test_full_size_examples(example, device):
    assert (
        ": ok" in ferrule("run", EXAMPLES / f"{example}.mlir", *SM_80, "--device", device, "--check").stdout
    )


def test_random_programs(device):
    report = json.loads(ferrule("fuzz", *SM_80, "--device", device, "--count", 40, "--json").stdout)
    assert (report["programs"], report["failures"]) == (40, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["sm_80/unet/f32", "sm_80/resnet50/b1"])
def test_networks(name):
    workload = WORKLOADS[name]
    output, _ = output_and_reference(workload, "cuda", "--target", workload.target)
    assert_workload_within_bound(output, workload)


@pytest.mark.parametrize(
    ("example", "instructions"),
    [
        ("batched_matmul", ["mma.sync.aligned.m16n8k16.row.col.f32.f16"]),
        ("conv_bn_relu", ["mma.sync.aligned.m16n8k8.row.col.f32.tf32", "cp.async.cg"]),
    ],
)
def test_large_products_take_the_tensor_cores(example, instructions):
    ptx = ferrule("compile", EXAMPLES / f"{example}.mlir", *SM_80, "--emit", "ptx").stdout
    for instruction in (".target sm_80", "ldmatrix", *instructions):
        assert instruction in ptx


@pytest.mark.parametrize("example", ["batched_matmul", "conv_bn_relu", "conv1d_block", "mlp_train"])
def test_uses_only_what_ampere_has(example):
    model = EXAMPLES / f"{example}.mlir"
    assert re.search(HOPPER_ONLY, ferrule("compile", model, "--target", "sm_90a", "--emit", "ptx").stdout)
    assert not re.findall(HOPPER_ONLY, ferrule("compile", model, *SM_80, "--emit", "ptx").stdout)
    report = inspect(model, *SM_80)
    assert report["target"] == "sm_80"
    assert {kernel["cluster"] for kernel in report["kernels"]} == {1}
    assert max(kernel["shared_bytes"] for kernel in report["kernels"]) <= MOST_SHARED_BYTES


def test_a_large_product_keeps_within_99_kb():
    source = write_model(WORKLOADS["gemm/4096"], Path())
    [hopper], [ampere] = (inspect(*source, "--target", target)["kernels"] for target in ("sm_90a", "sm_80"))
    assert ampere["shared_bytes"] <= MOST_SHARED_BYTES < hopper["shared_bytes"]


def test_artifact_holds_ptx_and_runs(device):
    program = models.network()
    artifact = compile_artifact(program, *SM_80)
    assert b".target sm_80" in artifact.read_bytes()
    assert b"\x7fELF" in artifact.read_bytes()
    results = outputs_of("run", artifact, *write(program).inputs, "--device", device, "--check")
    assert_matches_twin(program, results, Accuracy.NETWORK)


def test_targets_share_no_cache_entry():
    def compiled(target):
        command = ["compile", write(models.negation(4)).model, "-o", "a.ferrule", "--stats"]
        return json.loads(ferrule(*command, "--target", target).stdout)["kernels_compiled"]

    assert [compiled(target) for target in ("sm_90a", "sm_80", "sm_80")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("capability", "target"), [(None, "sm_90a"), (87, "sm_80"), (90, "sm_90a"), (120, "sm_80")]
)
def test_default_target_suits_the_gpu(capability, target):
    env = stub_driver(capability) if capability else gpu.HIDDEN
    report = json.loads(ferrule("inspect", EXAMPLES / "add_one.mlir", "--json", env=env).stdout)
    assert report["target"] == target


@pytest.mark.parametrize(
    ("target", "capability", "advice"),
    [("sm_90a", 89, "--target sm_80"), ("sm_90a", 100, "--target sm_80"), ("sm_80", 75, "sm_80 or later")],
)
def test_artifact_on_the_wrong_gpu(target, capability, advice):
    artifact = compile_artifact(models.negation(4), "--target", target)
    facts = [f"compiled for {target}", rf"Stub GPU \(sm_{capability}\)", advice]
    assert_refused("run", artifact, "--device", "cuda", env=stub_driver(capability), saying=facts)


@pytest.mark.parametrize(
    ("target", "capability", "code"),
    [
        ("sm_80", 80, "machine code"),
        ("sm_80", 89, "machine code"),
        ("sm_80", 90, "PTX"),
        ("sm_80", 120, "PTX"),
        ("sm_90a", 90, "machine code"),
    ],
)
def test_driver_gets_only_code_that_it_can_load(target, capability, code):
    artifact = compile_artifact(models.negation(4), "--target", target)
    output = ferrule("run", artifact, "--device", "cuda", env=stub_driver(capability)).stdout
    assert re.findall("loading (.*)", output) == [code]


def test_bad_targets():
    assert_refused("inspect", EXAMPLES / "add_one.mlir", "--target", "sm_70", saying=["sm_70", "sm_80"])
    assert_refused("run", compile_artifact(models.negation(4)), *SM_80, saying=["already compiled"])


def test_a_module_keeps_its_own_target_unless_another_is_given():
    ferrule("compile", EXAMPLES / "add_one.mlir", *SM_80, "--emit", "fused", "-o", "fused.mlir")
    assert ".target sm_80" in ferrule("compile", "fused.mlir", "--emit", "ptx").stdout
    assert ".target sm_90a" in ferrule("compile", "fused.mlir", "--target=sm_90a", "--emit", "ptx").stdout
