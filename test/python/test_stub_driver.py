"""What the runtime asks of the driver, on this processor and on aarch64 under qemu."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from harness import models
from harness.driver import compile_artifact, ferrule
from harness.stub_driver import stub_driver
from locations import HOME, REPOSITORY

CROSS_BUILD = HOME / "aarch64"
CROSS_COMPILER = ["clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld"]
EMULATOR = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
IS_CROSS_BUILT = (CROSS_BUILD / "lib/libferrule_runtime.so").exists() and shutil.which(EMULATOR[0])
needs_cross_build = pytest.mark.skipif(not IS_CROSS_BUILT, reason="scripts/test has not built for aarch64")


@pytest.fixture(params=["native", pytest.param("aarch64", marks=needs_cross_build)])
def replay(request):
    """Runs test/tools/replay.c on an artifact and a stub driver, and returns the process."""
    home, compiler, emulator = (HOME, ["cc"], [])
    if request.param == "aarch64":
        home, compiler, emulator = CROSS_BUILD, CROSS_COMPILER, EMULATOR
    library = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lferrule_runtime"]
    subprocess.run([*compiler, REPOSITORY / "test/tools/replay.c", *library, "-o", "replay"], check=True)

    def run(artifact, capability, **traits):
        env = os.environ | stub_driver(capability, compiler=compiler, **traits)
        command = [*emulator, "./replay", artifact]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


def printed(process, pattern):
    assert process.returncode == 0, process.stderr
    return re.findall(pattern, process.stdout)


def assert_fails(process, *patterns):
    assert process.returncode == 1
    assert all(re.search(pattern, process.stderr) for pattern in patterns), process.stderr


def negation(*flags):
    return compile_artifact(models.negation(4), *flags)


def test_a_driver_from_before_r570_serves(replay):
    assert printed(replay(negation("--target=sm_90a"), 90, lacking=["cuEventElapsedTime_v2"]), "loading")


def test_a_driver_from_before_r550_is_refused(replay):
    assert_fails(replay(negation(), 90, lacking=["cuGraphAddDependencies_v2"]), "R550")


@pytest.mark.parametrize(("target", "capability"), [("sm_80", 80), ("sm_90", 90), ("sm_90a", 90)])
def test_a_driver_that_refuses_the_machine_code_gets_ptx(replay, target, capability):
    process = replay(negation("--target", target), capability, ptx_only=True)
    assert printed(process, "loading (.*)") == ["machine code", "PTX"]


@pytest.mark.parametrize(
    ("target", "capability", "advice"),
    [
        ("sm_90a", 89, "--target sm_80"),
        ("sm_90", 89, "--target sm_80"),
        ("sm_90a", 100, r"--target sm_90\b"),
        ("sm_80", 75, "sm_80 or later"),
    ],
)
def test_artifact_on_the_wrong_gpu(replay, target, capability, advice):
    process = replay(negation("--target", target), capability)
    assert_fails(process, f"compiled for {target}", rf"Stub GPU \(sm_{capability}\)", advice)


@pytest.mark.parametrize(
    ("target", "capability", "code"),
    [
        ("sm_80", 80, "machine code"),
        ("sm_80", 87, "machine code"),
        ("sm_80", 89, "machine code"),
        ("sm_80", 90, "PTX"),
        ("sm_80", 120, "PTX"),
        ("sm_90", 90, "machine code"),
        ("sm_90", 100, "PTX"),
        ("sm_90", 110, "PTX"),
        ("sm_90", 120, "PTX"),
        ("sm_90a", 90, "machine code"),
    ],
)
def test_driver_gets_only_code_that_it_can_load(replay, target, capability, code):
    assert printed(replay(negation("--target", target), capability), "loading (.*)") == [code]


PRODUCTS = """
!x = tensor<256x64xf16>
func.func @main(%x: !x, %w: tensor<64x64xf16>) -> (!x, !x) {
  %0 = net.linear %x, %w : (!x, tensor<64x64xf16>) -> !x
  %1 = net.linear %0, %w : (!x, tensor<64x64xf16>) -> !x
  return %0, %1 : !x, !x
}
"""


@pytest.mark.parametrize(("target", "are_alone"), [("sm_90a", [False, True]), ("sm_80", [False, False])])
def test_blocks_that_start_early_get_a_multiprocessor_each(replay, target, are_alone):
    Path("model.mlir").write_text(PRODUCTS)
    ferrule("compile", "model.mlir", "--target", target, "-o", "model.ferrule")
    shared = printed(replay("model.ferrule", 90), r"adding \d+ blocks with (\d+) bytes")
    assert [2 * int(each) > 227 << 10 for each in shared[:2]] == are_alone


def test_out_of_device_memory(replay):
    Path("model.mlir").write_text(models.too_large_for_any_gpu())
    ferrule("compile", "model.mlir", "--target=sm_80", "-o", "model.ferrule")
    assert_fails(replay("model.ferrule", 87), r"allocating \d+ bytes on the GPU", "out of memory")


CUSTOM = r"""
func.func @main(%x: tensor<8xf32> {net.name = "x"}) -> (tensor<8xf32> {net.name = "y"}) {
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [2, 3, 4] block [5, 6] shared 70
      arguments ["out0", -3, 2, 0.5, "in0", 0, true]
      text "__global__ void k(float *, long long, float, double, const float *, int *, bool) {}"
      : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
"""


def test_a_custom_kernel_gets_its_grid_and_each_argument_in_its_parameters_type(replay):
    Path("model.mlir").write_text(CUSTOM)
    ferrule("compile", "model.mlir", "--target=sm_80", "--strip", "-o", "model.ferrule")
    process = replay("model.ferrule", 87, parameters=7)
    x, y = map(int, printed(process, r"port \w+ at (\d+)"))
    [(shape, numbers)] = printed(process, "patching (.*) with (.*)")
    assert shape == "2 3 4, 5 6 1, 70"
    bits = struct.unpack("<QIQ", struct.pack("<qfd", -3, 2, 0.5))
    assert [*map(int, numbers.split())] == [y, *bits, x, 0, 1]
