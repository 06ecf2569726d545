"""Checks that only a run can make. A graph cannot raise, so a further output tells the caller to."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from ferrule.composites.selecting import any_true
from ferrule.net import Builder, DType, Size, Value
from ferrule.net.extent import is_static

_Body = Callable[..., Sequence[Value]]


class Checks:
    def __init__(self, builder: Builder) -> None:
        self._b = builder
        # Scalars that are true if a check fails.
        self.conditions: list[Value] = []

    def loop(self, count: int, body: _Body, *carried: Value) -> list[Value]:
        """As `Builder.loop`, and brings the conditions of the body out of it. So do the next two."""
        found: list[Value] = []

        def watched(*arguments: Value) -> list[Value]:
            results = self._watching(found, body, *arguments)
            return results if found else results[:-1]

        results = self._b.loop(count, watched, *carried)
        if found:
            self.conditions.append(any_true(results.pop()))
        return results

    def while_loop(self, condition: Value, body: _Body, *carried: Value) -> list[Value]:
        found: list[Value] = []

        def watched(*arguments: Value) -> list[Value]:
            *results, fails = self._watching(found, body, *arguments[:-1])
            return [*results, arguments[-1] | fails]

        *results, fails = self._b.while_loop(condition, watched, *carried, self._b.constant(False))
        self.conditions += [fails] if found else []
        return results

    def cond(self, condition: Value, *branches: _Body) -> list[Value]:
        found: list[Value] = []
        watched = (functools.partial(self._watching, found, branch) for branch in branches)
        *results, fails = self._b.cond(condition, *watched)
        self.conditions += [fails] if found else []
        return results

    def _watching(self, found: list[Value], body: _Body, *arguments: Value) -> list[Value]:
        """The body's results, and then whether a check in it fails. Its conditions are added to `found`."""
        outer, self.conditions = self.conditions, []
        try:
            results = body(*arguments)
            found += self.conditions
            return [*results, any_of(self.conditions) if self.conditions else self._b.constant(False)]
        finally:
            self.conditions = outer


def any_of(conditions: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, conditions)


def any_outside(net: Builder, index: Value, size: Size, *, from_end: bool) -> Value:
    """Whether an index is out of range for an axis. With `from_end`, negative ones count from its end."""
    # An extent that varies may be 0, and then no index is used.
    wide = net.cast(net.unbroadcast(index) if is_static(index.shape) else index, DType.i64)
    # A comparison with 0 would be shared with the write's own, and so take a launch.
    outside = net.compare("ne", wide, net.min(net.max(wide, -size if from_end else 0), size - 1))
    return net.reshape(outside, []) if outside.size == 1 else any_true(outside)
