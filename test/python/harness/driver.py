"""Runs the `ferrule` command. Files go into the current directory, which each test has to itself."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import safetensors.torch

from locations import FERRULE, REPOSITORY


def attempt(*arguments, under=(), env=None):
    command = [*under, FERRULE, *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", timeout=600, check=False
    )


def ferrule(*arguments, **options):
    """Runs a command that must succeed."""
    process = attempt(*arguments, **options)
    assert process.returncode == 0, (
        f"exit {process.returncode} in {Path.cwd()}\n{process.stdout}{process.stderr}"
    )
    return process


def python_command(*arguments, env=None):
    """Runs the Python package's `ferrule` command, which may fail."""
    paths = {"PYTHONPATH": os.pathsep.join([str(REPOSITORY / "python"), *sys.path])}
    command = [sys.executable, "-m", "ferrule", *map(str, arguments)]
    environment = os.environ | paths | (env or {})
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def assert_refused(*arguments, saying, **options):
    """Runs a user's mistake, whose message must match each pattern in `saying`."""
    process = attempt(*arguments, **options)
    assert process.returncode in (1, 2), f"exit {process.returncode}\n{process.stderr}"
    for pattern in ("error:", *saying):
        assert re.search(pattern, process.stderr), f"no {pattern!r} in: {process.stderr}"


@dataclass(frozen=True)
class Files:
    """A program on disk. `inputs` and `weights` are the flags that pass its tensors."""

    model: str
    inputs: list
    weights: list

    def __iter__(self):
        return iter([self.model, *self.inputs, *self.weights])


def write(program):
    Path("model.mlir").write_text(program.text)
    inputs, weights = [], []
    for name, value in program.inputs.items():
        np.save(f"{name}.npy", value.twin.numpy(force=True).astype(value.dtype.npy_type))
        inputs += ["--input", f"{name}={name}.npy"]
    if program.weights:
        tensors = {
            name: w.twin.detach().to(w.dtype.torch_type).contiguous() for name, w in program.weights.items()
        }
        safetensors.torch.save_file(tensors, "weights.safetensors")
        weights = ["--weights", "weights.safetensors"]
    return Files("model.mlir", inputs, weights)


def outputs_of(*arguments, **options):
    """Runs a command that takes `--output`, and returns what it wrote, by name."""
    shutil.rmtree("outputs", ignore_errors=True)
    ferrule(*arguments, "--output", "outputs", **options)
    return {unquote(path.stem): np.load(path) for path in Path("outputs").iterdir()}


def run(program, device, *flags, precision="strict", **options):
    return outputs_of("run", *write(program), "--device", device, "--precision", precision, *flags, **options)


def compile_artifact(program, *flags):
    files = write(program)
    ferrule("compile", files.model, *files.weights, "--precision", "strict", "-o", "model.ferrule", *flags)
    return Path("model.ferrule")


def inspect(*arguments):
    return json.loads(ferrule("inspect", *arguments, "--json").stdout)
