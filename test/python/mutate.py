"""Changes valid models at random, and compiles them. A diagnostic is fine; a crash or a hang is a fault.

Run it with bench/ on PYTHONPATH.
"""

import argparse
import functools
import itertools
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from cases import CASES
from cases.table import assemble
from ferrule.compiler.driver import list_targets
from harness.twins import UNARY
from locations import FERRULE

MODELS = sorted(Path(__file__).parents[1].glob("fuzz/models/*.mlir"))
HANG_SECONDS = 60
MEMORY_BYTES = 8 << 30

SIZES = [1, 2, 3, 7, 16, 17, 64, 255, 1024, 4099, 65537, 2**20, 2**31 - 1, 2**31, 2**40]
NUMBERS = [0, -1, -2, *SIZES, -(2**31), 2**32, 2**63 - 1, -(2**63)]
TYPES = ["f32", "f16", "bf16", "i32", "i64", "i1"]
KINDS = [list(UNARY), ["add", "sub", "mul", "div", "max", "min", "pow"]]

TENSOR = r"tensor<[\dx]*\w+>"
NUMBER = r"(?<![\w%#.])-?\d+(?![\w.])"
DEFINITION = rf"(?m)^ *(%\w+) = .*({TENSOR})$"


def replace_one(dice, text, pattern, change):
    if not (matches := list(re.finditer(pattern, text))):
        return text
    match = dice.choice(matches)
    return text[: match.start()] + str(change(match)) + text[match.end() :]


def resize(dice, text):
    """Gives a size another value wherever it occurs, which often leaves the model valid."""
    old, new = dice.choice(re.findall(r"[<x](\d+)(?=x)", text) or ["1"]), dice.choice(SIZES)
    return re.sub(rf"(?<=[<x]){old}(?=x)|(?<![\w%#.]){old}(?![\w.])", str(new), text)


def retype(dice, text):
    return re.sub(rf"(?<=[<x])({'|'.join(dice.sample(TYPES[:3], 2))})>", f"{dice.choice(TYPES)}>", text)


def change_number(dice, text):
    def change(match):
        return dice.choice([dice.choice(NUMBERS), int(match[0]) + dice.choice([-1, 1]), 2 * int(match[0])])

    return replace_one(dice, text, NUMBER, change)


def change_op(dice, text):
    kind = dice.choice(KINDS)
    return replace_one(dice, text, rf"(?<=net\.)({'|'.join(kind)})(?= )", lambda _: dice.choice(kind))


def rewire(dice, text):
    """Uses another value of the same type."""
    types = dict(re.findall(DEFINITION, text) + re.findall(rf"(%\w+): ({TENSOR})", text))

    def change(match):
        alike = [name for name in types if types[name] == types.get(match[0])]
        return dice.choice([name for name in alike if text.index(name) < match.start()] or [match[0]])

    return replace_one(dice, text, r"%\w+\b(?! =|:|#)", change)


def insert_op(dice, text):
    def change(match):
        name, kind = match.groups()
        old = f"%old{match.start()}"
        op = dice.choice([f"{dice.choice(KINDS[0])} {old} :", f"mul {old}, {old} : ({kind}, {kind}) ->"])
        return f"{match[0].replace(name, old, 1)}\n  {name} = net.{op} {kind}"

    return replace_one(dice, text, DEFINITION, change)


def with_result(text, line, name, kind):
    text = re.sub(r"(?m)^(func\.func .*?\) -> \()", rf"\1{kind}, ", text)
    return re.sub(r"  return (.*) : ", rf"{line}  return {name}, \1 : {kind}, ", text)


def add_output(dice, text):
    values = re.findall(DEFINITION, text)
    return with_result(text, "", *dice.choice(values)) if values else text


def add_gradient(dice, text):
    values, inputs = re.findall(DEFINITION, text), re.findall(rf"(%\w+): ({TENSOR}) {{", text)
    if not values or not inputs:
        return text
    (loss, loss_kind), (source, kind), name = dice.choice(values), dice.choice(inputs), f"%slope{len(text)}"
    line = f"  {name} = net.gradient {loss} wrt {source} : ({loss_kind}, {kind}) -> {kind}\n"
    return with_result(text, line, name, kind)


def drop_clause(dice, text):
    return replace_one(dice, text, r" [a-z_]+( \[[^\]]*\]| \d+)?(?= [a-z:])", lambda _: "")


def make_constant(dice, text):
    value = dice.choice(["0.0", "1.0", "-1.0", "3.0e38"])
    return replace_one(dice, text, r'net\.weight "[^"]*"', lambda _: f"net.constant dense<{value}>")


MUTATIONS = [
    *[resize, change_number] * 3,
    *[retype, change_op, rewire, insert_op, add_output, add_gradient, drop_clause, make_constant],
]


@functools.cache
def text_of(name):
    case = CASES[name]
    return assemble(replace(case, dtypes=case.dtypes[:1], on_integers=False))[0].text


def draw(seed):
    """A changed model, and the flags to compile it with."""
    dice = random.Random(seed)
    text = dice.choice(MODELS).read_text() if dice.random() < 0.1 else text_of(dice.choice(list(CASES)))
    for mutation in dice.choices(MUTATIONS, k=dice.choice([1, 1, 2, 3])):
        text = mutation(dice, text)
    flags = ["--target", dice.choice(list_targets())]
    flags += ["--precision", dice.choice(["tf32", "strict", "f16", "bf16"])]
    return text, flags + ["--no-fusion"] * (dice.random() < 0.1)


def judge(ferrule, seed, folder):
    """Gives "compiled", "refused" or a fault, whose model stays in `folder`."""
    text, flags = draw(seed)
    path = folder / f"mutant-{seed}.mlir"
    path.write_text(f"// ferrule inspect {path.name} {' '.join(flags)}\n{text}")
    command = ["prlimit", f"--data={MEMORY_BYTES}", ferrule, "inspect", path, *flags]
    try:
        process = subprocess.run(command, capture_output=True, timeout=HANG_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return f"{path} hangs"
    if process.returncode != 0 and (process.returncode != 1 or b"error:" not in process.stderr):
        return f"{path} exits with {process.returncode}: {process.stderr[:300].decode(errors='replace')}"
    path.unlink()
    return "refused" if process.returncode else "compiled"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ferrule", default=FERRULE)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="of the first model")
    parser.add_argument("--output", type=Path, default=Path(), help="where models that fail stay")
    arguments = parser.parse_args()
    began, outcomes = time.monotonic(), Counter()
    with tempfile.TemporaryDirectory() as os.environ["FERRULE_CACHE_DIR"]:
        for seed in itertools.count(arguments.seed):
            if time.monotonic() - began > arguments.seconds:
                break
            outcome = judge(arguments.ferrule, seed, arguments.output)
            if outcome not in ("compiled", "refused"):
                print(outcome, flush=True)
                outcome = "faults"
            outcomes[outcome] += 1
    print(f"{outcomes.total()} models in {time.monotonic() - began:.0f} s: {dict(outcomes)}")
    return 1 if outcomes["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
