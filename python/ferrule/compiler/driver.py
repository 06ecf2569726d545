"""Runs the native `ferrule` command."""

import functools
import json
import os
import subprocess
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferrule.compiler.installation import environment, find
from ferrule.diagnostics import Code, read_diagnostics
from ferrule.dimensions import Sizes
from ferrule.errors import CompileError, Error
from ferrule.storage.scratch import Scratch


@functools.cache
def list_targets() -> tuple[str, ...]:
    return tuple(run_tool("compile", "--print-targets").split())


def only_gpu(index: int) -> dict[str, str]:
    """The variables under which a tool's first GPU is the one that has `index` in this process."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return (
        {"CUDA_VISIBLE_DEVICES": "".join(visible[index : index + 1]).strip() or str(index)} if index else {}
    )


def run_tool(
    *arguments: object, failure: type[Error] = CompileError, variables: Mapping[str, str] | None = None
) -> str:
    """Runs `ferrule` and returns its output. Its errors are raised, and its warnings passed on.

    It ends if this process is killed.
    """
    command = [
        str(find("bin/ferrule")),
        *map(str, arguments),
        "--diagnostics=json",
        f"--parent={os.getpid()}",
    ]
    env = {**environment(), **(variables or {})}
    files = [argument.descriptor for argument in arguments if isinstance(argument, Scratch)]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=env,
            pass_fds=files,
            check=False,
        )
    except OSError as error:
        raise failure(f"cannot run {command[0]}: {error.strerror}") from None
    diagnostics = read_diagnostics(done.stderr)
    if done.returncode != 0:
        lines = [each.text for each in diagnostics] or [f"{command[0]} ended with status {done.returncode}"]
        if any(each.code in (Code.TOOLKIT_MISSING, Code.TOOLKIT_TOO_OLD) for each in diagnostics):
            lines.append("Ferrule's `cuda` extra also provides it.")
        refusal = failure("\n".join(lines))
        refusal.diagnostics = diagnostics
        raise refusal
    for each in diagnostics:
        if each.severity == "warning":
            warnings.warn(each.text, stacklevel=2)
    return done.stdout


def dim_flags(sizes: Sizes) -> list[str]:
    return [f"--dim={name}={size}" for name, size in sizes.items()]


def inspect(
    model: Path | Scratch, *flags: object, variables: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """What `ferrule inspect --json` prints."""
    info: dict[str, Any] = json.loads(run_tool("inspect", model, *flags, "--json", variables=variables))
    return info
