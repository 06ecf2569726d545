"""Kernels and gradients that come with a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ferrule.net.attributes import Listed
from ferrule.net.dtype import DType
from ferrule.net.extent import is_static
from ferrule.net.loops import Body, LoopOps
from ferrule.net.shapes import require
from ferrule.net.statement import Region, is_closed, live_statements
from ferrule.net.value import Shape, Value

FIXED_SIZES = "a custom kernel's launch is for fixed sizes"

# What a kernel means, or why that is not known.
Definition: TypeAlias = Region | str


@dataclass(frozen=True)
class Source:
    # It ends in ".cu" or ".ptx". Headers are looked for beside it.
    file: str
    text: str


@dataclass(frozen=True, eq=False)
class Result:
    shape: Shape
    dtype: DType
    # What its memory holds when the kernel starts.
    start: Value | None = None


@dataclass(frozen=True)
class Call:
    source: Source
    entry: str
    grid: Sequence[int]
    block: Sequence[int]
    arguments: Sequence[Value | Result | float]
    shared_bytes: int = 0
    waits: bool = False


def _number_operands(
    call: Call, operands: Sequence[Value], results: Sequence[Result]
) -> tuple[list[Value], dict[int, str], list[int]]:
    """The op's operands, the name of each tensor that is passed, by its `id`, and the results' starts.

    A start is an operand that serves for nothing else, so that its result can take over its memory.
    """
    inputs = list(operands)
    unused = dict(enumerate(inputs))

    def claim(x: Value) -> int:
        if (number := next((number for number, each in unused.items() if each is x), None)) is None:
            inputs.append(x)
            return len(inputs) - 1
        del unused[number]
        return number

    read = {id(x): x for x in call.arguments if isinstance(x, Value)}
    names = {key: f"in{claim(x)}" for key, x in read.items()}
    names |= {id(y): f"out{number}" for number, y in enumerate(results)}
    return inputs, names, [-1 if y.start is None else claim(y.start) for y in results]


class CustomOps(LoopOps):
    def closed_region(self, body: Body, likes: Sequence[Value]) -> Region:
        """A function of arguments with the types of `likes`, which uses nothing else."""
        require(all(is_static(x.shape) for x in likes), FIXED_SIZES)
        with self._closed() as declared:
            region = self._region(body, [*map(self._like, likes)])
        statements = live_statements([*declared, *region.statements], set(region.yielded))
        region = replace(region, statements=statements)
        require(is_closed(region), "it uses a tensor that is none of its arguments")
        return region

    def custom_kernel(
        self, call: Call, operands: Sequence[Value], results: Sequence[Result], definition: Definition
    ) -> list[Value]:
        """A definition takes the `operands`, which hold each value among the call's arguments."""
        shapes = [*(x.shape for x in operands), *(y.shape for y in results)]
        require(all(map(is_static, shapes)), FIXED_SIZES)
        values = [self._value("a kernel's result", y.shape, y.dtype) for y in results]
        inputs, names, starts = _number_operands(call, operands, results)
        regions = []
        if isinstance(definition, Region):
            self._check_yields(definition, values, "its definition")
            further = map(self._like, inputs[len(operands) :])
            regions = [replace(definition, arguments=[*definition.arguments, *further])]
        statement = self._statement(
            "custom_kernel",
            inputs,
            values,
            entry=call.entry,
            file=call.source.file,
            grid=call.grid,
            block=call.block,
            shared=call.shared_bytes or None,
            arguments=Listed([names[id(x)] if isinstance(x, Value | Result) else x for x in call.arguments]),
            waits=call.waits,
            starts=starts if max(starts) >= 0 else None,
            undefined=definition if isinstance(definition, str) else None,
            text=call.source.text,
        )
        self._append(replace(statement, regions=regions))
        return values

    def custom_gradient(
        self,
        values: Sequence[Value],
        sources: Sequence[Value],
        pull_back: Callable[[list[Value], list[Value], list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """`pull_back(sources, values, gradients)` gives the sources' gradients. Only floats have any."""
        split, end = len(sources), len(sources) + len(values)
        region = self.closed_region(
            lambda *taken: pull_back(list(taken[:split]), list(taken[split:end]), list(taken[end:])),
            [*sources, *values, *(y for y in values if y.dtype.is_float)],
        )
        self._check_yields(region, [x for x in sources if x.dtype.is_float], "its backward pass")
        results = [*map(self._like, values)]
        self._append(
            replace(self._statement("custom_gradient", [*values, *sources], results), regions=[region])
        )
        return results

    def _check_yields(self, region: Region, wanted: Sequence[Value], what: str) -> None:
        given, expected = (", ".join(x.type for x in each) for each in (region.yielded, wanted))
        require(given == expected, f"{what} gives {given or 'nothing'}, not {expected}")
