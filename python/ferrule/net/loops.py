"""The counted loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ferrule.net.dtype import DType
from ferrule.net.shapes import require
from ferrule.net.statement import Region
from ferrule.net.value import Value
from ferrule.net.views import ViewOps


class LoopOps(ViewOps):
    def loop(self, count: int, body: Callable[..., Value | Sequence[Value]], *carried: Value) -> list[Value]:
        """Repeats `carried = body(i, *carried)`, and returns the last values. `body` is called once.

        Values that it returns beyond the carried ones are stacked along a new first axis, and follow those.
        """
        require(count >= 1, f"a loop needs a count of at least 1, got {count}")
        self._check_scope(carried)
        counter = self._value("the counter", (), DType.i64)
        arguments = [self._like(value) for value in carried]
        self._blocks.append([])
        try:
            returned = body(counter, *arguments)
            yielded = [returned] if isinstance(returned, Value) else list(returned)
            self._check_types(carried, yielded)
            self._check_scope(yielded)
        finally:
            statements = self._blocks.pop()
            self._out_of_scope.update([counter, *arguments], *(each.results for each in statements))
        results = [self._like(value) for value in carried]
        results += [self._value("a stack", (count, *row.shape), row.dtype) for row in yielded[len(carried) :]]
        region = Region([counter, *arguments], statements, yielded)
        self._append(replace(self._statement("loop", carried, results, count=count), region=region))
        return results

    def _like(self, value: Value) -> Value:
        return self._value("a carried value", value.shape, value.dtype)

    def _check_types(self, carried: Sequence[Value], yielded: Sequence[Value]) -> None:
        least = max(len(carried), 1)
        require(len(yielded) >= least, f"the body returns {len(yielded)} values, but needs at least {least}")
        for index, (before, after) in enumerate(zip(carried, yielded, strict=False)):
            require(
                before.dtype is after.dtype and self._agree(before.shape, after.shape),
                f"the body turns carried value {index} from {before.type} into {after.type}",
            )
