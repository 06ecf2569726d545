"""Gives a trace its symbolic sizes, and answers its questions about them.

Left to itself, PyTorch assumes that no size is 0 or 1, and takes each answer for a fact from then on, even
one that only chose a stride. Here its symbols have their true ranges, and it learns nothing from an answer.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy  # type: ignore[import-untyped, unused-ignore]
import torch
from torch import Tensor
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic
from torch.utils._sympy.value_ranges import ValueRanges

from ferrule.dimensions import Dimension
from ferrule.errors import CannotVaryError, ModelError
from ferrule.from_torch.lines import present_line
from ferrule.from_torch.quiet import quietly
from ferrule.from_torch.symbolic.askers import Asker
from ferrule.from_torch.symbolic.expressions import DEPENDS_ON_DATA, Meanings, Real, expression_of
from ferrule.from_torch.symbolic.guards import SYMBOLIC, Guard, OpCall, Review
from ferrule.from_torch.symbolic.regions import Region
from ferrule.from_torch.symbolic.views import clamped, requested_shape
from ferrule.net.extent import Extent, Size, at, bounds, condition, formula, negation, symbol

# In the order in which they arose.
_Guards = dict[Guard, None]

_aten = torch.ops.aten
_VIEWS = (_aten.view.default, _aten._unsafe_view.default)
_ATTRIBUTE = "ferrule_symbols"


class Symbols:
    """Those of one trace, which is made at the default sizes of its dimensions."""

    def __init__(
        self, dimensions: Mapping[str, Dimension], find_line: Callable[[], str | None] = present_line
    ) -> None:
        self._find_line = find_line
        self.meanings = Meanings({})
        self._positive = Region(dimensions).positive()
        self._sizes = {name: each.size for name, each in dimensions.items()}
        self._numbers: dict[Size | str, torch.SymInt] = {}
        self._texts: dict[Any, str] = {}
        self._renamed: dict[str, str] = {}
        self._guards: _Guards = {}
        self._of_python: set[Guard] = set()
        # Questions that may have chosen strides, with their answers.
        self._on_layouts: dict[Any, Any] = {}
        # Where the model first looks at a layout, if it does.
        self.layout_line: str | None = None
        # The guards of the op that is running, if one is.
        self._asked: _Guards | None = None
        # PyTorch remembers the shapes of a call's results, and does not ask again.
        self._asked_before: dict[Any, dict[OpCall, _Guards]] = {}
        self._is_tracing = True
        self._environment: Any = None

    def number(self, mode: FakeTensorMode, size: Size, name: str | None = None) -> Any:
        """What stands for the size in the trace. With a `name`, it is a symbol even if it cannot vary."""
        if not (name or isinstance(size, Extent)):
            return size
        if (key := name or size) not in self._numbers:
            environment, (least, most), hint = self._adopt(mode), bounds(size), at(size, self._sizes)
            source = ConstantSource(f"size{len(self._numbers)}")
            made = environment.create_symbol(
                hint, source, DimDynamic.DYNAMIC, positive=least > 0 or None, do_not_specialize_zero_one=True
            )
            environment.var_to_range[made] = ValueRanges(least, most)
            self.meanings.add(made, size)
            self._texts[made] = str(key)
            self._numbers[key] = environment.create_symintnode(made, hint=hint)
        return self._numbers[key]

    def rely_on_layouts(self) -> None:
        """The model has looked at how a tensor lies in memory, which any answer so far may have chosen."""
        answers, self._on_layouts, line = self._on_layouts, {}, self._find_line()
        self.layout_line = self.layout_line or line
        for expression, answer in answers.items():
            if self._varies(expression):
                self._guards.setdefault(Guard(expression, answer, line))

    def rely_on(self, holds: Any) -> None:
        """The model could tell whether this condition on a layout holds. In an empty tensor it could not."""
        if not self.meanings.covers(holds):
            return
        answer, size = bool(self.meanings.at(holds, self._sizes)), self.meanings.size(holds)
        if not self._positive.implies(size if answer else negation(size)):
            self.layout_line = self.layout_line or self._find_line()
            self._guards.setdefault(Guard(holds, answer, self._find_line()))

    def leave_python(self) -> None:
        """The model's own code has run. Later questions come from the decomposition of its ops."""
        self._of_python = {guard for guard in self._guards if not guard.within}

    def finish(self) -> None:
        """From now on, a question whose answer varies is refused."""
        self._is_tracing = False

    def equalities(self) -> Iterator[tuple[str, str]]:
        """The pairs of names whose symbols the trace found equal."""
        for a, b in self._found_equal():
            if a in self._texts and b in self._texts:
                yield self._texts[a], self._texts[b]

    def ones(self) -> Iterator[Size]:
        """The extents that vary, but that the trace found to be 1."""
        for a, b in self._found_equal():
            if b == 1 and a.is_integer:
                yield self.meanings.size(a)

    def _found_equal(self) -> Iterator[tuple[Any, Any]]:
        for guard in self._guards:
            if getattr(guard.expression, "rel_op", None) == ("==" if guard.answer else "!="):
                yield guard.expression.args

    def rename(self, names: Mapping[str, str]) -> None:
        """Gives dimensions other names. Those that then share one must have had one size in the trace."""
        self._renamed = dict(names)
        self._sizes |= {names.get(name, name): size for name, size in self._sizes.items()}

    def bind(self, dimensions: Mapping[str, Dimension]) -> None:
        """Gives the dimensions other ranges."""
        sizes = {name: symbol(each) for name, each in dimensions.items()}
        sizes |= {old: sizes[new] for old, new in self._renamed.items()}
        self.meanings = Meanings({each: formula(text, sizes)(sizes) for each, text in self._texts.items()})

    def review(self, region: Region, *, ops_alone: bool = False) -> Review:
        """Of the sizes in the region, those that the trace serves, or else those at which its ops work."""
        self.bind(region.dimensions)
        review = Review(region, self.meanings, self._sizes)
        # The tracer itself answers a question that has a size from the data too, and may note a guard.
        own = self._environment.guards if self._environment else ()
        guards = [*self._guards, *(Guard(each.expr, True, None) for each in own)]
        with quietly():
            for guard in guards:
                if self.meanings.covers(guard.expression) and not (ops_alone and guard in self._of_python):
                    review.add(guard)
        return review

    def run_op(self, op: Any, args: Any, kwargs: Any, run: Callable[[], Any]) -> Any:
        """The guards that arise while it runs are noted with the outermost op."""
        outer, self._asked = self._asked, {}
        # Such an op changes its operand's shape.
        before = OpCall.of(op, args, kwargs) if torch.Tag.inplace_view in op.tags else None
        results = None
        try:
            results = [run()]
            return results[0]
        finally:
            asked, self._asked = self._asked, outer
            if asked or op in self._asked_before:
                call = before or OpCall.of(op, args, kwargs)
                known = self._asked_before.setdefault(op, {})
                known[call] = known.get(call, {}) | asked
                self._note(call, results, known[call])

    def _note(self, call: OpCall, results: list[Any] | None, guards: _Guards) -> None:
        if self._asked is not None:
            self._asked |= guards
        elif guards:
            call, line = call.giving(results), self._find_line()
            self._guards |= dict.fromkeys(replace(guard, line=line, within=call) for guard in guards)

    def _adopt(self, mode: Any) -> Any:
        if self._environment is None:
            environment = self._environment = mode.shape_env
            setattr(environment, _ATTRIBUTE, self)
            environment.evaluate_expr = functools.partial(self._answer, environment.evaluate_expr)
            mode.dispatch = functools.partial(self._dispatch, mode.dispatch)
        return self._environment

    def _answer(
        self,
        usual: Callable[..., Any],
        expression: Any,
        hint: Any = None,
        *rest: Any,
        fallback_value: bool | None = None,
        **named: Any,
    ) -> Any:
        if expression.free_symbols and self.meanings.covers(expression):
            return sympy.sympify(self._decide(expression, hint, fallback_value))
        return usual(expression, hint, *rest, fallback_value=fallback_value, **named)

    def _decide(self, expression: Any, hint: Any, general: bool | None) -> Any:
        """PyTorch may say which answer is the `general` one, whose path does not rely on it."""
        if not self._is_tracing:
            if self._varies(expression):
                raise self.meanings.refusal(expression, "decides how an op is translated")
            return self.meanings.at(expression)
        hint = self.meanings.at(expression, self._sizes) if hint is None else hint
        self._on_layouts.setdefault(expression, hint)
        if self._asked is None and hint is general:
            return hint
        if (asker := Asker.present()).is_about_strides or not self._varies(expression):
            return hint
        if self._asked is not None:
            self._asked.setdefault(Guard(expression, hint, None))
        elif asker.relies_on(expression, hint):
            self._guards.setdefault(guard := Guard(expression, hint, self._find_line()))
            self._of_python.discard(guard)
        return hint

    def _varies(self, expression: Any) -> bool:
        if "IsNonOverlappingAndDenseIndicator" in {type(each).__name__ for each in expression.args}:
            return False
        if isinstance(expression, sympy.Expr) and not expression.is_integer:
            return bool(self.meanings.dimensions(expression))
        try:
            return isinstance(self.meanings.size(expression), Extent)
        except CannotVaryError:
            return True

    def _dispatch(
        self, usual: Callable[..., Any], op: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def run(op: Any, *args: Any) -> Any:
            return usual(op, types, args, kwargs or {})

        if op.namespace == "prim":
            return run(op, *args)
        adjusted = self._slice if op is _aten.slice.Tensor else _view if op in _VIEWS else None
        return self.run_op(
            op, args, kwargs, lambda: adjusted(run, op, *args) if adjusted and not kwargs else run(op, *args)
        )

    def _slice(
        self,
        run: Callable[..., Any],
        op: Any,
        x: Tensor,
        dim: int = 0,
        start: Any = None,
        end: Any = None,
        step: Any = 1,
    ) -> Any:
        def is_ordered(low: Any, high: Any) -> bool:
            return self._positive.implies(condition("<=", size_of(low), size_of(high)))

        size = x.shape[dim] if -x.ndim <= dim < x.ndim else 0
        if any(isinstance(each, torch.SymInt) for each in (size, start, end)):
            with contextlib.suppress(ModelError):  # One of them is no extent.
                start, end = clamped(size, start, end, is_ordered)
        return run(op, x, dim, start, end, step)


def _view(run: Callable[..., Any], op: Any, x: Tensor, sizes: Sequence[Any]) -> Any:
    y = run(op, x, sizes)
    if all(isinstance(size, int) or follows_from_sizes(size) for size in (*x.shape, *sizes)):
        shape = requested_shape(x, sizes)
        if [*map(expression_of, shape)] != [*map(expression_of, y.shape)]:
            return run(_aten.as_strided.default, y, shape, y.stride(), y.storage_offset())
    return y


def _meanings_of(number: Any) -> Meanings | None:
    symbols: Symbols | None = getattr(number.node.shape_env, _ATTRIBUTE, None)
    return symbols.meanings if symbols and symbols.meanings.covers(number.node.expr) else None


def follows_from_sizes(number: Any) -> bool:
    """Whether it is a symbolic number that does not depend on the data."""
    return isinstance(number, SYMBOLIC) and _meanings_of(number) is not None


def dimensions_in(number: Any) -> Iterable[str]:
    meanings = _meanings_of(number)
    return meanings.dimensions(number.node.expr) if meanings else ()


def size_of(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    if (meanings := _meanings_of(size)) is None:
        raise ModelError(DEPENDS_ON_DATA)
    return meanings.size(size.node.expr)


def number_of(number: Any) -> Size | Real | float:
    """What a symbolic number that follows from sizes stands for."""
    meanings, kind = _meanings_of(number), number.node.pytype
    if meanings and kind is float:
        expression = number.node.expr
        return Real(expression, meanings) if meanings.dimensions(expression) else meanings.at(expression)
    size = size_of(number)
    return size if isinstance(size, Extent) else kind(size)
