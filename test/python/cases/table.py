"""A case builds a few ops, and returns one value or a dict of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from harness.accuracy import Accuracy
from harness.dtypes import F32, FLOATS
from harness.program import Program


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable
    dtypes: tuple = FLOATS  # one program holds a copy of the case for each
    accuracy: Accuracy = Accuracy.OP
    on_integers: bool = False  # one more copy runs on small integers, and must be exact

    def __str__(self):
        return self.name


def on_small_integers(build):
    """Makes a case draw small integers in each of its types."""

    @functools.wraps(build)
    def wrapper(p):
        p.integers = True
        return build(p)

    return wrapper


def assemble(*cases):
    """One program that holds the cases, and the accuracy that each of its outputs must have."""
    program, accuracies = Program(), {}
    for case in cases:
        copies = [(dtype.name, dtype, False, case.accuracy) for dtype in case.dtypes]
        if case.on_integers:
            copies.append(("integers", F32, True, Accuracy.EXACT))
        for label, dtype, integers, accuracy in copies:
            program.dtype, program.integers = dtype, integers
            results = case.build(program)
            for key, value in results.items() if isinstance(results, dict) else [("y", results)]:
                name = f"{case.name}.{label}.{key}"
                program.outputs[name], accuracies[name] = value, accuracy
    return program, accuracies


class Table(list):
    """The cases of one family, with the options that they share."""

    def __init__(self, family, **defaults):
        super().__init__()
        self.family, self.defaults = family, defaults

    def add(self, name, build, **options):
        self.append(Case(f"{self.family}.{name}", build, **(self.defaults | options)))

    def case(self, **options):
        """`add`, as a decorator."""
        return lambda build: self.add(build.__name__, build, **options)
