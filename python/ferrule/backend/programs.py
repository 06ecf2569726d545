"""The models that have been compiled for one graph."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule import api
from ferrule.backend.aliasing import Results
from ferrule.backend.options import Options
from ferrule.backend.tracing import OfTensors
from ferrule.compiler.planning import example_batch, plan_build, with_quantization
from ferrule.errors import CannotVaryError, CompileError, ModelError
from ferrule.execution.compiled import CompiledModel
from ferrule.from_torch import import_family
from ferrule.from_torch.dynamo_sizes import DynamoSizes, is_data
from ferrule.net.statement import Signature

_CLOCK = itertools.count()


@dataclass(eq=False)
class Program:
    model: CompiledModel
    # What a call must have in common with the one that it was compiled for.
    fixed: Hashable
    # Those of a model with dynamic shapes.
    branches: Sequence[Signature] = ()
    last_use: int = 0

    def note_use(self) -> None:
        self.last_use = next(_CLOCK)


class Programs:
    def __init__(
        self,
        results: Results,
        sizes: DynamoSizes,
        options: Options,
        static_first: int,
        on_drop: Callable[[Program], None],
    ) -> None:
        """The first `static_first` sets of shapes get a model each, even if their sizes may vary."""
        self._on_drop = on_drop
        self._results, self._sizes, self._options, self._static_first = results, sizes, options, static_first
        # The dimensions that have not been found unable to vary.
        self._varying = set(sizes.names)
        self.kept: list[Program] = []

    def serving(self, key: Sequence[Hashable], arguments: Sequence[Any]) -> Program:
        """`key` has the shape or the value of each argument."""
        if program := next((each for each in self.kept if not each.branches and each.fixed == key), None):
            return program
        if self._varying and self._static_first <= 0:
            try:
                return self._dynamic(key, arguments)
            except CannotVaryError as error:
                self._varying -= self._varying.intersection(error.dimensions) or self._varying
            except (ModelError, CompileError):  # If the shapes are not to blame, it is raised again below.
                self._varying.clear()
            return self.serving(key, arguments)
        exported = OfTensors(self._results, arguments, {}).exported(arguments)
        model = api.compile(exported, tuple(filter(is_data, arguments)), **self._options.of_compile)
        self._static_first -= 1
        return self._keep(Program(model, key))

    def _dynamic(self, key: Sequence[Hashable], arguments: Sequence[Any]) -> Program:
        sizes = {name: size for name, size in self._sizes.of(arguments).items() if name in self._varying}
        axes = self._sizes.axes_of_numbers(arguments, sizes)
        numbers = tuple(key[index] for index in self._sizes.used_numbers(arguments) if index not in axes)
        fixed = numbers, tuple(each for each in self._sizes.of(arguments).items() if each[0] not in sizes)
        for program in reversed(self.kept):
            if program.fixed == fixed and any(branch.serves(sizes) for branch in program.branches):
                return program
        module, tensors = OfTensors(self._results, arguments, axes), tuple(filter(is_data, arguments))
        family = import_family(module, tensors, (self._sizes.notation(arguments, sizes),))
        assert family is not None
        build, source = plan_build(module, tensors, **self._options.of_compile), family.translate({})
        build = with_quantization(build, self._options.precision, example_batch(module, tensors))
        artifact = build.compile_imported(source, None, sizes)
        model = CompiledModel(artifact, build.device, source.flatten, source.rebuild)
        return self._keep(Program(model, fixed, [branch.signature for branch in source.network.branches]))

    def _keep(self, program: Program) -> Program:
        """Drops the least recently used, but none whose memory a CUDA graph of the caller's uses."""
        idle = [each for each in self.kept if not each.model._executor.is_recorded]
        if idle and len(self.kept) >= self._options.max_programs:
            self.kept.remove(dropped := min(idle, key=lambda each: each.last_use))
            self._on_drop(dropped)
        self.kept.append(program)
        return program
