"""The `ferrule` command: the native tool, with ONNX translated for it first."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from ferrule import installation
from ferrule.api import import_onnx
from ferrule.dimensions import dim_flags
from ferrule.dynamic.family import Family
from ferrule.dynamic.generalizing import Generalizer
from ferrule.errors import Error, InputError
from ferrule.imported import Imported
from ferrule.net.function import Ranges
from ferrule.notes import annotated_text
from ferrule.tensor_files import write_weights_of

# Flags whose value is a path, and so could be mistaken for the model.
_PATH_FLAGS = ("o", "weights", "input", "output", "tune-log", "trace", "checkpoint")


def _flag(argument: str) -> str | None:
    return argument.lstrip("-").partition("=")[0] if argument.startswith("-") else None


def _take(arguments: list[str], flag: str, form: str, pattern: str) -> tuple[list[str], dict[str, list[int]]]:
    """Removes each `--FLAG NAME=...`, and returns the numbers that `pattern` finds after the name."""
    others, bindings, rest = [], {}, iter(arguments)
    for argument in rest:
        if _flag(argument) != flag:
            others.append(argument)
            continue
        binding = argument.partition("=")[2] or next(rest, "")
        name, _, value = binding.rpartition("=")
        found = re.fullmatch(pattern, value)
        if not name or not found or min(numbers := [int(each) for each in found.groups()]) < 1:
            raise InputError(f"--{flag} takes {form}, got '{binding}'")
        if name in bindings:
            raise InputError(f"--{flag} gives '{name}' twice")
        bindings[name] = numbers
    return others, bindings


def _take_dims(arguments: list[str]) -> tuple[list[str], dict[str, int], Ranges]:
    arguments, sizes = _take(arguments, "dim", "NAME=SIZE with a positive size", r"(\d+)")
    arguments, ranges = _take(arguments, "range", "NAME=LEAST:MOST with positive sizes", r"(\d+):(\d+)")
    dims = {name: size for name, (size,) in sizes.items()}
    return arguments, dims, {name: (least, most) for name, (least, most) in ranges.items()}


def _one_program(family: Family) -> Imported:
    """A command has no variants, so each range must be served whole."""
    general = Generalizer(family, family.sizes).generalize({})
    for name, dimension in family.dimensions.items():
        if name in general.specialised:
            raise InputError(f"dimension '{name}' cannot vary: {general.specialised[name]}")
        if general.ranges.get(name) != (dimension.least, dimension.most):
            raise InputError(
                f"dimension '{name}' needs a range of several sizes, which for this model start at 2 or more"
            )
    return general.imported


def _find_onnx(arguments: list[str]) -> int | None:
    for index in range(1, len(arguments)):
        argument, before = arguments[index], arguments[index - 1]
        is_value = _flag(before) in _PATH_FLAGS and "=" not in before
        if argument.lower().endswith(".onnx") and _flag(argument) is None and not is_value:
            return index
    return None


def _check_output(arguments: list[str], model: Path) -> None:
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if _flag(argument) == "o":
            output = Path(argument.partition("=")[2] or following)
            if output.exists() and output.samefile(model):
                raise InputError(f"-o would overwrite the input '{model}'")


def _run_onnx(arguments: list[str], index: int, dims: dict[str, int], ranges: Ranges) -> int:
    tool, model = installation.find("bin/ferrule"), Path(arguments[index])
    source = import_onnx(model, dims, ranges)
    imported = _one_program(source) if isinstance(source, Family) else source
    _check_output(arguments, model)
    with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
        text = Path(folder, f"{model.stem}.mlir")
        text.write_text(annotated_text(imported))
        command = [str(tool), *arguments[:index], str(text), *arguments[index + 1 :]]
        command += dim_flags({name: size for name, size in dims.items() if name in ranges})
        if arguments[0] != "fuzz" and not {"weights", "random-weights"} & set(map(_flag, arguments)):
            command.append(
                f"--weights={write_weights_of(imported.network, text.with_suffix('.safetensors'))}"
            )
        status = subprocess.run(command, env=installation.environment(), check=False).returncode
    return status if status >= 0 else 128 - status


def _become(tool: str, arguments: list[str]) -> NoReturn:
    os.execve(installation.find(f"bin/{tool}"), [tool, *arguments], installation.environment())


def _fail(error: Exception) -> NoReturn:
    sys.exit(f"error: {error}")


def main() -> NoReturn:
    try:
        arguments, dims, ranges = _take_dims(sys.argv[1:])
        if {"h", "help", "help-list", "help-hidden"} & set(map(_flag, arguments)):
            _become("ferrule", arguments)
        if (index := _find_onnx(arguments)) is not None:
            sys.exit(_run_onnx(arguments, index, dims, ranges))
        if ranges:
            raise InputError("--range is for the symbolic dimensions of an .onnx model, and this is not one")
        _become("ferrule", [*arguments, *dim_flags(dims)])
    except (Error, OSError) as error:
        _fail(error)
    except KeyboardInterrupt:
        sys.exit(130)


def opt_main() -> NoReturn:
    try:
        _become("ferrule-opt", sys.argv[1:])
    except (Error, OSError) as error:
        _fail(error)
