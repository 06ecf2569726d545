"""The `ferrule` command: the native tool, with an ONNX model or a PyTorch program translated first."""

import os
import re
import sys
from pathlib import Path
from typing import NoReturn

from ferrule import importing
from ferrule.compiler import installation
from ferrule.compiler.driver import dim_flags
from ferrule.dimensions import Ranges
from ferrule.errors import Error, InputError
from ferrule.ports.calling import Calling
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_weights_of
from ferrule.translation.family import Family
from ferrule.translation.weights import Weights

# Flags whose value is a path or a name, and so could be mistaken for the model.
_PATH_FLAGS = (
    *("o", "weights", "input", "inputs", "output", "outputs", "tune-log", "trace", "checkpoint"),
    *("calibration", "quantization-report", "keep-float"),
)


def _flag(argument: str) -> str | None:
    return argument.lstrip("-").partition("=")[0] if argument.startswith("-") else None


def _take(arguments: list[str], flag: str) -> tuple[list[str], list[str]]:
    """Removes each `--FLAG VALUE`, and returns the values too."""
    others, values, rest = [], [], iter(arguments)
    for argument in rest:
        if _flag(argument) == flag:
            values.append(argument.partition("=")[2] or next(rest, ""))
        else:
            others.append(argument)
    return others, values


def _take_numbers(
    arguments: list[str], flag: str, form: str, pattern: str
) -> tuple[list[str], dict[str, list[int]]]:
    """Removes each `--FLAG NAME=...`, and returns the numbers that `pattern` finds after the name."""
    (others, values), bindings = _take(arguments, flag), {}
    for binding in values:
        name, _, value = binding.rpartition("=")
        found = re.fullmatch(pattern, value)
        if not name or not found:
            raise InputError(f"--{flag} takes {form}, got '{binding}'")
        if name in bindings:
            raise InputError(f"--{flag} gives '{name}' twice")
        bindings[name] = [int(each) for each in found.groups()]
    return others, bindings


def _take_dims(arguments: list[str]) -> tuple[list[str], dict[str, int], Ranges]:
    arguments, sizes = _take_numbers(arguments, "dim", "NAME=SIZE", r"(\d+)")
    arguments, ranges = _take_numbers(arguments, "range", "NAME=LEAST:MOST", r"(\d+):(\d+)")
    dims = {name: size for name, (size,) in sizes.items()}
    return arguments, dims, {name: (least, most) for name, (least, most) in ranges.items()}


def _find_foreign_model(arguments: list[str]) -> int | None:
    for index in range(1, len(arguments)):
        argument, before = arguments[index], arguments[index - 1]
        is_value = _flag(before) in _PATH_FLAGS and "=" not in before
        if Path(argument).suffix.lower() in importing.PACKAGES and _flag(argument) is None and not is_value:
            return index
    return None


def _run_translated(arguments: list[str], index: int, dims: dict[str, int], ranges: Ranges) -> NoReturn:
    model, is_onnx = Path(arguments[index]), arguments[index].lower().endswith(".onnx")
    if any(
        Path(path).exists() and model.exists() and model.samefile(path) for path in _take(arguments, "o")[1]
    ):
        raise InputError(f"-o would overwrite the input '{model}'")
    others, paths = _take([*arguments[:index], *arguments[index + 1 :]], "weights")
    given = Weights(paths) if paths else None
    source = importing.translate(model, None, dims if is_onnx else None, ranges or None, given)
    # A command has no variants, so a dimension that cannot vary is an error.
    imported = source.translate({}) if isinstance(source, Family) else source

    files = [Scratch(imported.network.text.encode()), Calling.of(imported).file()]
    others += [str(files[0]), f"--model-name={model.stem}.mlir", f"--calling={files[1]}"]
    varying = imported.network.dimensions
    others += dim_flags({name: size for name, size in dims.items() if name in varying or not is_onnx})
    if given or (arguments[0] != "fuzz" and "random-weights" not in map(_flag, arguments)):
        files.append(write_weights_of((given.put_into(imported) if given else imported).network, Scratch()))
        others.append(f"--weights={files[-1]}")
    for file in files:
        os.set_inheritable(file.descriptor, True)
    _become("ferrule", others)


def _become(tool: str, arguments: list[str]) -> NoReturn:
    os.execve(installation.find(f"bin/{tool}"), [tool, *arguments], installation.environment())


def _fail(error: Exception) -> NoReturn:
    sys.exit(f"error: {error}")


def main() -> NoReturn:
    try:
        arguments, dims, ranges = _take_dims(sys.argv[1:])
        if {"h", "help", "help-list", "help-hidden"} & set(map(_flag, arguments)):
            _become("ferrule", arguments)
        if (index := _find_foreign_model(arguments)) is not None:
            _run_translated(arguments, index, dims, ranges)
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
