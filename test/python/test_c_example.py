"""The manual's C program builds outside the tree, against an installation."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import gpu
from harness.driver import ferrule
from harness.stub_driver import stub_driver
from locations import EXAMPLES, HOME, REPOSITORY

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(AddOne C)
find_package(Ferrule REQUIRED)
add_executable(add_one add_one.c)
target_link_libraries(add_one Ferrule::Runtime)
"""


@pytest.fixture
def run_program(tmp_path):
    package = ferrule("--cmake-dir").stdout.strip()
    if (HOME / "cmake_install.cmake").exists():
        subprocess.run(["cmake", "--install", HOME / "lib", "--prefix", tmp_path / "installed"], check=True)
        package = tmp_path / "installed" / Path(package).relative_to(HOME)
    [source] = re.findall(r"```c\n(.*?)```", (REPOSITORY / "docs" / "c-api.md").read_text(), re.DOTALL)
    Path("add_one.c").write_text(source)
    Path("CMakeLists.txt").write_text(PROJECT)
    subprocess.run(["cmake", "-B", "build", f"-DFerrule_DIR={package}"], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    ferrule("compile", EXAMPLES / "add_one.mlir", "-o", "add_one.ferrule")
    return lambda **env: subprocess.run(
        "build/add_one", env=os.environ | env, capture_output=True, text=True, check=False
    )


@pytest.mark.gpu
def test_checks_its_result(run_program):
    result = run_program()
    assert (result.returncode, result.stdout) == (0, "42\n"), result.stderr


@pytest.mark.skipif(gpu.is_present(), reason="there is a GPU")
def test_says_that_there_is_no_gpu(run_program):
    result = run_program()
    assert result.returncode == 1
    assert re.search("no GPU|CUDA driver", result.stderr)


def test_notices_a_gpu_that_computes_nothing(run_program):
    result = run_program(**stub_driver(90))
    assert (result.returncode, result.stderr) == (1, "y[0] is 0, not 42\n")
