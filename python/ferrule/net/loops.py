"""Control flow: loops and branches."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ferrule.net.dtype import DType
from ferrule.net.shapes import require
from ferrule.net.statement import Region
from ferrule.net.value import Value
from ferrule.net.views import ViewOps

Body = Callable[..., Value | Sequence[Value]]


class LoopOps(ViewOps):
    # The counters of the loops whose bodies are being built, from the outermost on.
    counters: tuple[Value, ...] = ()

    def loop(self, count: int, body: Body, *carried: Value) -> list[Value]:
        """Repeats `carried = body(i, *carried)`, and returns the last values. `body` is called once.

        Values that it returns beyond the carried ones are stacked along a new first axis, and follow those.
        """
        require(count >= 1, f"a loop needs a count of at least 1, got {count}")
        region = self._iteration(body, carried)
        self._check_types(carried, region.yielded)
        results = [self._like(value) for value in carried]
        rows = region.yielded[len(carried) :]
        results += [self._value("a stack", (count, *row.shape), row.dtype) for row in rows]
        self._append(replace(self._statement("loop", carried, results, count=count), regions=[region]))
        return results

    def while_loop(self, condition: Value, body: Body, *carried: Value) -> list[Value]:
        """Repeats `condition, *carried = body(i, *carried)` while the condition holds. It may never run."""
        self._check_condition(condition)
        region = self._iteration(body, carried)
        count = len(region.yielded)
        require(
            count == len(carried) + 1, f"the body returns {count} values, not a condition and the carried"
        )
        self._check_condition(region.yielded[0])
        self._check_types(carried, region.yielded[1:])
        results = [self._like(value) for value in carried]
        self._append(replace(self._statement("while", [condition, *carried], results), regions=[region]))
        return results

    def cond(self, condition: Value, then: Body, otherwise: Body) -> list[Value]:
        """What `then()` returns if the condition holds, and else what `otherwise()` does."""
        self._check_condition(condition)
        regions = [self._region(branch, []) for branch in (then, otherwise)]
        first, second = (region.yielded for region in regions)
        require(len(first) == len(second) > 0, f"the branches return {len(first)} and {len(second)} values")
        for index, (a, b) in enumerate(zip(first, second, strict=True)):
            require(self._are_alike(a, b), f"result {index} of the branches is {a.type} and {b.type}")
        results = [self._like(value) for value in first]
        self._append(replace(self._statement("if", [condition], results), regions=regions))
        return results

    def _iteration(self, body: Body, carried: Sequence[Value]) -> Region:
        self._check_scope(carried)
        counter = self._value("the counter", (), DType.i64)
        self.counters += (counter,)
        try:
            return self._region(body, [counter, *map(self._like, carried)])
        finally:
            self.counters = self.counters[:-1]

    def _region(self, body: Body, arguments: Sequence[Value]) -> Region:
        self._blocks.append([])
        try:
            returned = body(*arguments)
            yielded = [returned] if isinstance(returned, Value) else list(returned)
            self._check_scope(yielded)
        finally:
            statements = self._blocks.pop()
            self._out_of_scope.update(arguments, *(each.results for each in statements))
        return Region(arguments, statements, yielded)

    def _check_condition(self, value: Value) -> None:
        require(value.dtype is DType.i1 and not value.shape, f"a condition is one boolean, got {value.type}")

    def _are_alike(self, a: Value, b: Value) -> bool:
        return a.dtype is b.dtype and self._agree(a.shape, b.shape)

    def _like(self, value: Value) -> Value:
        return self._value("a carried value", value.shape, value.dtype)

    def _check_types(self, carried: Sequence[Value], yielded: Sequence[Value]) -> None:
        least = max(len(carried), 1)
        require(len(yielded) >= least, f"the body returns {len(yielded)} values, but needs at least {least}")
        for index, (before, after) in enumerate(zip(carried, yielded, strict=False)):
            require(
                self._are_alike(before, after),
                f"the body turns carried value {index} from {before.type} into {after.type}",
            )
