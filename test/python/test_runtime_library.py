"""The C library is small and self-contained, and reports mistakes without touching a GPU."""

import re
import subprocess
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import pytest

from ferrule.execution.runtime import SIGNATURES, Code, Model, call
from harness import gpu, models
from harness.damage import ARTIFACT_DAMAGE
from harness.driver import compile_artifact
from harness.status import fails_with
from locations import LIBRARY, REPOSITORY


def binutil(*command):
    return subprocess.run([*command, LIBRARY], capture_output=True, text=True, check=True).stdout


def test_is_under_2_mb():
    assert LIBRARY.stat().st_size < 2_000_000


def test_links_neither_llvm_nor_cuda():
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", binutil("readelf", "--dynamic"))
    assert needed
    assert [name for name in needed if re.search("(?i)llvm|mlir|cuda", name)] == []
    assert not re.search(rb"N4llvm|N4mlir", LIBRARY.read_bytes())


def test_exports_what_the_header_declares_and_no_more():
    header = (REPOSITORY / "include" / "ferrule" / "runtime.h").read_text()
    declared = set(re.findall(r"ferrule_status\s+(ferrule_\w+)\(", header))
    exported = {line.split()[-1] for line in binutil("nm", "--dynamic", "--defined-only").splitlines()}
    assert exported == declared == {f"ferrule_{name}" for name in SIGNATURES}


@pytest.mark.parametrize("name", SIGNATURES)
def test_null_arguments(name):
    nulls = [0 if kind in (c_int, c_int64, c_size_t) else None for kind in SIGNATURES[name]]
    if name.endswith("destroy"):
        assert call(name, *nulls) is None
    else:
        with fails_with(Code.INVALID_ARGUMENT):
            call(name, *nulls)


def test_load_needs_both_a_path_and_a_place_for_the_model():
    with fails_with(Code.INVALID_ARGUMENT):
        call("model_load", None, byref(c_void_p()))
    with fails_with(Code.INVALID_ARGUMENT):
        call("model_load", b"model.ferrule", None)


def test_missing_file():
    with fails_with(Code.BAD_FILE, r"absent\.ferrule"):
        Model("absent.ferrule")


def test_directory(tmp_path):
    with fails_with(Code.BAD_FILE, tmp_path.name):
        Model(tmp_path)


@pytest.mark.parametrize("damage", ARTIFACT_DAMAGE)
def test_damaged_file(damage):
    artifact = compile_artifact(models.dense_layer())
    artifact.write_bytes(ARTIFACT_DAMAGE[damage](artifact.read_bytes()))
    with fails_with(Code.BAD_FILE, artifact.name):
        Model(artifact)


@pytest.mark.skipif(gpu.is_present(), reason="there is a GPU")
def test_no_device():
    artifact = compile_artifact(models.dense_layer())
    with fails_with(Code.NO_DEVICE, "no GPU|CUDA driver"):
        Model(artifact)
