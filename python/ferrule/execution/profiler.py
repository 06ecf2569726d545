"""Runs `ferrule profile`."""

from collections.abc import Mapping
from typing import Any

from ferrule.compiler.driver import only_gpu, run_tool
from ferrule.errors import DeviceError
from ferrule.net import Array, Port
from ferrule.profiling import Profile
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_tensors


def run_profiler(
    artifact: Scratch, gpu: int, inputs: Mapping[Port, Array], graph: bool, **options: Any
) -> Profile:
    """Each option that is not None becomes the flag of its name."""
    flags: list[object] = [f"--{name}={value}" for name, value in options.items() if value is not None]
    if not graph:
        flags.append("--no-graph")
    if inputs:
        flags += ["--inputs", write_tensors(Scratch(), inputs.items())]
    report = run_tool("profile", artifact, "--json", *flags, failure=DeviceError, variables=only_gpu(gpu))
    return Profile.from_json(report)
