"""The wheel holds all that it needs, and works away from the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness.driver import ferrule
from locations import EXAMPLES, HOME, REPOSITORY

pytest.importorskip("auditwheel")
pytest.importorskip("scikit_build_core")

PROGRAM = """
import importlib.metadata, sys
import ferrule, numpy
assert ferrule.__file__.startswith(sys.argv[2]), ferrule.__file__
assert importlib.metadata.entry_points(group="torch_dynamo_backends", name="ferrule")
print(ferrule.compile(sys.argv[1], device="sim")(numpy.ones(32, "f"))[0])
try:
    ferrule.compile("model.onnx", device="sim")
except ferrule.Error as error:
    print(error)
"""

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(Replay C)
find_package(Ferrule 0.1 REQUIRED)
add_executable(replay ${SOURCE})
target_link_libraries(replay Ferrule::Runtime)
"""


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_wheel(tmp_path):
    built = run(REPOSITORY / "scripts" / "wheel", HOME, "dist", env=os.environ | {"PYTHON": sys.executable})
    wheel = Path(built.strip())
    assert wheel.name.startswith(f"{'-'.join(ferrule('--version').stdout.split()[:2])}-py3-none-")
    (glibc,) = re.findall(r"manylinux_2_(\d+)_", wheel.name)
    assert int(glibc) <= 35, "the wheel does not run on Ubuntu 22.04"
    assert wheel.stat().st_size < 50_000_000
    with zipfile.ZipFile(wheel) as archive:
        assert "ferrule/native/lib/libferrule_runtime.so" in archive.namelist()
        assert not [name for name in archive.namelist() if name.endswith(".pyc")]

    # An environment with NumPy and ml_dtypes, and neither PyTorch nor ONNX.
    home = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    python = home / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel)
    for folder in (*Path(np.__file__).parents[1].glob("numpy*"), Path(ml_dtypes.__file__).parent):
        (next(home.glob("lib/python*/site-packages")) / folder.name).symlink_to(folder)
    outside = {
        name: value for name, value in os.environ.items() if name not in ("FERRULE_HOME", "PYTHONPATH")
    }

    model = EXAMPLES / "add_one.mlir"
    run(home / "bin" / "ferrule", "run", model, "--check", env=outside)
    assert "net.add" in run(home / "bin" / "ferrule-opt", model, env=outside)
    package = Path(run(home / "bin" / "ferrule", "--cmake-dir", env=outside).strip())
    assert package.is_relative_to(home)
    Path("CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-B", "build", f"-DFerrule_DIR={package}", f"-DSOURCE={REPOSITORY}/test/tools/replay.c")
    run("cmake", "--build", "build")
    result, refusal = run(python, "-c", PROGRAM, model, home, env=outside).splitlines()
    assert result == "2.0"
    assert "`onnx` extra" in refusal
