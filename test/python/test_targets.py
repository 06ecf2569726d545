"""The portable targets, which a later GPU runs through their PTX, and the choice of a target."""

import json
import re
import subprocess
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
from harness.toolkit import find_ptxas
from locations import EXAMPLES
from models import conv
from workloads import RESNET50_LAYERS, WORKLOADS

SM_80 = ["--target", "sm_80"]
HOPPER_ONLY = (
    r"wgmma|cp\.async\.bulk|griddepcontrol|cluster|setmaxnreg|elect\.sync|try_wait|expect_tx|st\.async"
)
ARCHITECTURE_SPECIFIC = r"wgmma|setmaxnreg|multicast"
MOST_SHARED_BYTES = 99 * 1024
each_portable_target = pytest.mark.parametrize("target", ["sm_80", "sm_90"])

# Each program holds the cases whose names match.
PROGRAMS = {
    "convs": r"conv\.tiled\.(3x3|3x3_strided|pointwise_ragged|odd_channels|stem)(_last)?",
    "matmuls": r"matmul\.tiled\..*",
    "blocks": r"block\.(resnet|tiled_matmul_epilogues|attention)|results\.tiled\..*",
    "attention": r"attention\.(plain|causal|padding|window|grouped_heads|few_queries|odd_sizes|head_80)",
    "streams": r"block\.(conv_norm_mish_(primes|one_group|many_groups)|linear_layer_norm|unet)",
    "others": r"loop\.(nested|stream\.convs_and_norms)|graph\.parallel_branches|row\.split\.special_values",
}


def select(pattern, *dtypes):
    cases = [case for name, case in CASES.items() if re.fullmatch(pattern, name)]
    assert cases
    return assemble(*(replace(case, dtypes=[d for d in case.dtypes if d in dtypes]) for case in cases))


def write_product(path, target, choices, depth=1024):
    """A product of two inputs. `choices` complete its schedule."""
    tile = "rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct"
    schedule = f"schedule(#tile.gemm<{tile}, {choices}>)"
    Path(path).write_text(f"""
    !x = tensor<128x{depth}xf16>
    !w = tensor<64x{depth}xf16>
    !y = tensor<128x64xf16>
    module attributes {{net.target = {target}}} {{
      func.func @main(%x: !x, %w: !w) -> !y {{
        %y = net.fusion %x, %w {schedule} : (!x, !w) -> !y {{
        ^bb0(%a: !x, %b: !w):
          %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
              over [{depth}] : (!x, !w) -> !y
          net.yield %0 : !y
        }}
        return %y : !y
      }}
    }}""")


@pytest.mark.parametrize(
    ("precision", "dtypes"), [("tf32", [F32]), ("strict", [F32, F16, BF16])], ids=["tf32", "strict"]
)
@pytest.mark.parametrize("name", PROGRAMS)
@each_portable_target
def test_cases(target, name, precision, dtypes, device):
    program, accuracy = select(PROGRAMS[name], *dtypes)
    results = run(program, device, "--target", target, precision=precision)
    assert_accurate(program, results, twins_of(program), accuracy, precision)


@pytest.mark.parametrize("index", [0, 4, 5, 12])
@pytest.mark.parametrize("is_half", [False, True], ids=["nchw_f32", "nhwc_f16"])
@each_portable_target
def test_resnet_layers(target, index, is_half):
    dtype = torch.float16 if is_half else torch.float32
    workload = conv("layer", reduced(RESNET50_LAYERS[index]), "bn_relu", dtype, channels_last=is_half)
    results = output_and_reference(workload, "sim", "--target", target)
    assert checked_error(workload, *results) <= workload.error_bound


@pytest.mark.parametrize("example", ["conv1d_block", "batched_matmul"])
@each_portable_target
def test_full_size_examples(target, example, device):
    flags = ["--target", target, "--device", device, "--check"]
    assert ": ok" in ferrule("run", EXAMPLES / f"{example}.mlir", *flags).stdout


@each_portable_target
def test_random_programs(target, device):
    report = json.loads(
        ferrule("fuzz", "--target", target, "--device", device, "--count", 40, "--json").stdout
    )
    assert (report["programs"], report["failures"]) == (40, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["unet/f32", "resnet50/b1"])
@each_portable_target
def test_networks(target, name):
    workload = WORKLOADS[f"{target}/{name}"]
    output, _ = output_and_reference(workload, "cuda", "--target", workload.target)
    assert_workload_within_bound(output, workload)


@pytest.mark.parametrize(
    ("example", "instructions"),
    [
        ("batched_matmul", ["mma.sync.aligned.m16n8k16.row.col.f32.f16"]),
        ("conv_bn_relu", ["mma.sync.aligned.m16n8k8.row.col.f32.tf32", "cp.async.cg"]),
    ],
)
@each_portable_target
def test_large_products_take_the_tensor_cores(target, example, instructions):
    ptx = ferrule("compile", EXAMPLES / f"{example}.mlir", "--target", target, "--emit", "ptx").stdout
    for instruction in (f".target {target}\n", "ldmatrix", *instructions):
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


@pytest.mark.parametrize("example", ["batched_matmul", "conv_bn_relu", "conv1d_block", "mlp_train"])
def test_sm_90_uses_only_what_all_later_cards_have(example):
    model = EXAMPLES / f"{example}.mlir"
    ptx = ferrule("compile", model, "--target", "sm_90", "--emit", "ptx").stdout
    assert "griddepcontrol.wait" in ptx
    assert not re.findall(ARCHITECTURE_SPECIFIC, ptx)
    report = inspect(model, "--target", "sm_90")
    assert report["target"] == "sm_90"
    assert max(kernel["cluster"] for kernel in report["kernels"]) <= 8
    assert max(kernel["shared_bytes"] for kernel in report["kernels"]) <= MOST_SHARED_BYTES


@pytest.mark.parametrize("card", ["sm_100", "sm_110", "sm_120"], ids=["b200", "thor", "rtx50"])
@pytest.mark.parametrize(
    ("model", "instruction"),
    [
        (EXAMPLES / "conv_bn_relu.mlir", "mma.sync"),
        (EXAMPLES / "conv1d_block.mlir", "st.async"),
        ("split.mlir", "mbarrier.arrive.expect_tx"),
    ],
    ids=["tensor_cores", "cluster_exchange", "split_k"],
)
def test_sm_90_assembles_for_later_cards(model, instruction, card):
    if f"'{card}'" not in subprocess.check_output([find_ptxas(), "--help"], text=True):
        pytest.skip(f"this ptxas is older than {card}")
    write_product("split.mlir", '"sm_90"', "producers = 2, split = 4")
    ferrule("compile", model, "--target", "sm_90", "--emit", "ptx", "-o", "model.ptx")
    assert instruction in Path("model.ptx").read_text()
    subprocess.run([find_ptxas(), "--warning-as-error", "-arch", card, "model.ptx"], check=True)
    assert Path("elf.o").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("split", [2, 4, 8])
def test_split_k_without_tma(split, device):
    write_product("split.mlir", '"sm_90"', f"producers = 2, split = {split}")
    assert [kernel["cluster"] for kernel in inspect("split.mlir")["kernels"]] == [split]
    assert ": ok" in ferrule("run", "split.mlir", "--device", device, "--check").stdout


@pytest.mark.parametrize(
    ("name", "features", "present", "absent"),
    [
        ("sm_90", "tma, bulk_copy, transaction_barriers", "cp.async.bulk.tensor", "wgmma|griddep|elect"),
        ("sm_90a", "wgmma, bulk_copy, transaction_barriers", "wgmma", r"bulk\.tensor|setmaxnreg"),
        ("sm_90", "programmatic_launch", "griddepcontrol", r"cp\.async\.bulk|try_wait|elect"),
    ],
    ids=["tma", "wgmma", "pdl"],
)
def test_a_feature_works_without_the_others(name, features, present, absent, device):
    target = f"#net.target<{name}, features = [{features}], max_cluster = 1>"
    write_product("model.mlir", target, "producers = 0" if "tma" in features else "producers = 2", depth=192)
    ptx = ferrule("compile", "model.mlir", "--emit", "ptx").stdout
    assert present in ptx
    assert not re.findall(absent, ptx)
    assert ": ok" in ferrule("run", "model.mlir", "--device", device, "--check").stdout
    assert "1 of 1 programs passed" in ferrule("fuzz", "model.mlir", "--device", device).stdout


def test_the_attribute_is_part_of_a_kernels_key():
    def compiled(features):
        target = f"#net.target<sm_90, features = [{features}], max_cluster = 1>"
        write_product("model.mlir", target, "producers = 2")
        stats = ferrule("compile", "model.mlir", "-o", "a.ferrule", "--stats").stdout
        return json.loads(stats)["kernels_compiled"]

    # This feature changes how the barriers are lowered, and nothing in the kernel's IR.
    assert [compiled(features) for features in ("", "transaction_barriers", "")] == [1, 1, 0]


@each_portable_target
def test_a_large_product_keeps_within_99_kb(target):
    source = write_model(WORKLOADS["gemm/4096"], Path())
    [hopper], [portable] = (inspect(*source, "--target", name)["kernels"] for name in ("sm_90a", target))
    assert portable["shared_bytes"] <= MOST_SHARED_BYTES < hopper["shared_bytes"]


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

    assert [compiled(target) for target in ("sm_90a", "sm_90", "sm_80", "sm_80")] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("capability", "target"),
    [(None, "sm_90a"), (87, "sm_80"), (90, "sm_90a"), (100, "sm_90"), (110, "sm_90"), (120, "sm_90")],
)
def test_default_target_suits_the_gpu(capability, target):
    env = stub_driver(capability) if capability else gpu.HIDDEN
    report = json.loads(ferrule("inspect", EXAMPLES / "add_one.mlir", "--json", env=env).stdout)
    assert report["target"] == target


def test_targets_are_listed():
    assert ferrule("compile", "--print-targets").stdout == "sm_90a\nsm_90\nsm_80\n"


def test_bad_targets():
    assert_refused("inspect", EXAMPLES / "add_one.mlir", "--target", "sm_70", saying=["sm_70", "sm_80"])
    assert_refused("run", compile_artifact(models.negation(4)), *SM_80, saying=["already compiled"])


def test_a_module_keeps_its_own_target_unless_another_is_given():
    ferrule("compile", EXAMPLES / "add_one.mlir", *SM_80, "--emit", "fused", "-o", "fused.mlir")
    assert ".target sm_80" in ferrule("compile", "fused.mlir", "--emit", "ptx").stdout
    assert ".target sm_90a" in ferrule("compile", "fused.mlir", "--target=sm_90a", "--emit", "ptx").stdout
