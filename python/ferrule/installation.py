"""Finds and runs the native tools."""

import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

from ferrule.errors import CompileError, Error

_PACKAGE = Path(__file__).resolve().parent
# The variable that names each part, and its places in a CUDA Toolkit. A wheel has it in the first.
_TOOLKIT_PARTS = {
    "FERRULE_PTXAS": ["bin/ptxas"],
    "FERRULE_LIBDEVICE": ["nvvm/libdevice/libdevice.10.bc"],
    "FERRULE_CUPTI": ["lib/libcupti.so.13", "lib64/libcupti.so.13", "extras/CUPTI/lib64/libcupti.so"],
}
_SYSTEM_TOOLKIT = Path("/usr/local/cuda")
_WHEEL_TOOLKIT = "nvidia/cu13"


def find(relative: str) -> Path:
    """Looks in FERRULE_HOME, else in the wheel, else in the checkout's build/."""
    if home := os.environ.get("FERRULE_HOME"):
        homes = [Path(home).resolve()]
    else:
        homes = [_PACKAGE / "native", _PACKAGE.parents[1] / "build"]
    for path in (folder / relative for folder in homes):
        if path.is_file():
            return path
    raise CompileError(
        f"cannot find {relative} in {' or '.join(map(str, homes))}; "
        "install Ferrule's wheel, or set FERRULE_HOME to a build"
    )


def environment() -> dict[str, str]:
    """This process's environment, pointed at NVIDIA's wheels for what no CUDA Toolkit has."""
    variables = dict(os.environ)
    toolkits = [Path(variables[name]) for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)]
    if ptxas := shutil.which("ptxas"):
        toolkits.append(Path(ptxas).resolve().parent.parent)
    toolkits.append(_SYSTEM_TOOLKIT)
    for name, places in _TOOLKIT_PARTS.items():
        if not any((toolkit / place).is_file() for toolkit in toolkits for place in places):
            candidates = (Path(folder, _WHEEL_TOOLKIT, places[0]).absolute() for folder in sys.path)
            if found := next(filter(os.path.isfile, candidates), None):
                variables.setdefault(name, str(found))
    return variables


def run_tool(
    *arguments: object, failure: type[Error] = CompileError, variables: Mapping[str, str] | None = None
) -> str:
    """Runs `ferrule` and returns its output. Its errors are raised, and its warnings passed on."""
    command = [str(find("bin/ferrule")), *map(str, arguments)]
    env = {**environment(), **(variables or {})}
    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", env=env, check=False
        )
    except OSError as error:
        raise failure(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        message = done.stderr.strip() or f"{command[0]} ended with status {done.returncode}"
        if "install the CUDA Toolkit" in message:
            message += "\nFerrule's `cuda` extra also provides it."
        raise failure(message)
    for line in done.stderr.splitlines():
        if "warning:" in line:
            warnings.warn(line, stacklevel=2)
    return done.stdout
