"""Prints the MLIR examples in ODS descriptions as input for `--split-input-file`.

Reads the records from `llvm-tblgen --dump-json`, because classes put many descriptions together.
"""

import json
import re
import sys
import textwrap

EXAMPLE = re.compile(r"```mlir\n(.*?)```", re.DOTALL)
VALUE = re.compile(r"%\w+")
TYPE = re.compile(r"(?:tensor|memref)<[^>]*>")


def find_arguments(example: str) -> dict[str, str]:
    """Returns the type of each value that `example` uses and does not define."""
    defined = set(re.findall(r"(%\w+)(?=(?:, %\w+)* =|:)", example))
    arguments: dict[str, str] = {}
    for line in example.splitlines():
        operands, _, signature = line.split(" = ", 1)[-1].partition(" : ")
        # A signature lists the operands' types first.
        for value, type_ in zip(VALUE.findall(operands), TYPE.findall(signature), strict=False):
            if value not in defined:
                arguments.setdefault(value, type_)
    return arguments


def complete(example: str) -> str:
    """Adds what an example leaves out: the function around it, or the kernels that it launches."""
    if example.startswith("%"):
        arguments = ", ".join(f"{value}: {type_}" for value, type_ in find_arguments(example).items())
        return f"func.func @example({arguments}) {{\n{example}\nreturn\n}}"
    kernels = sorted(set(re.findall(r"plan\.launch (@\w+)", example)))
    return "\n".join([example, *(f"func.func private {kernel}()" for kernel in kernels)])


def main() -> None:
    modules = [
        f"module @{name} {{\n{complete(textwrap.dedent(example).strip())}\n}}"
        for name, record in json.load(sys.stdin).items()
        if not name.startswith("!")
        for example in EXAMPLE.findall(record.get("description") or "")
    ]
    print("\n// -----\n".join(modules))


if __name__ == "__main__":
    main()
