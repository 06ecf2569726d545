"""The manual's C program builds outside the tree, against an installation."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import gpu
from harness.driver import ferrule
from locations import EXAMPLES, HOME, REPOSITORY

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(AddOne C)
find_package(Ferrule REQUIRED)
add_executable(add_one add_one.c)
target_link_libraries(add_one Ferrule::Runtime)
"""


@pytest.fixture
def result(tmp_path):
    prefix = HOME
    if (HOME / "cmake_install.cmake").exists():
        prefix = tmp_path / "installed"
        subprocess.run(["cmake", "--install", HOME / "lib", "--prefix", prefix], check=True)
    [source] = re.findall(r"```c\n(.*?)```", (REPOSITORY / "docs" / "c-api.md").read_text(), re.DOTALL)
    Path("add_one.c").write_text(source)
    Path("CMakeLists.txt").write_text(PROJECT)
    subprocess.run(["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    ferrule("compile", EXAMPLES / "add_one.mlir", "-o", "add_one.ferrule")
    return subprocess.run("build/add_one", capture_output=True, text=True, check=False)


@pytest.mark.gpu
def test_prints_its_result(result):
    assert (result.returncode, result.stdout) == (0, "42\n"), result.stderr


@pytest.mark.skipif(gpu.is_present(), reason="there is a GPU")
def test_says_that_there_is_no_gpu(result):
    assert result.returncode == 1
    assert re.search("no GPU|CUDA driver", result.stderr)
