"""Translates nodes in order, through functions, branches and loops, and collects what it must refuse."""

import contextlib
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from ferrule.composites.randomness import Generator
from ferrule.errors import CannotVaryError, ModelError
from ferrule.from_onnx import contrib_ops, contrib_schemas, folding, functions, old_ops, size_folding
from ferrule.from_onnx.bounded import translate_bounded
from ferrule.from_onnx.custom import registered_kernel, translate_custom
from ferrule.from_onnx.dataflow import needed_nodes
from ferrule.from_onnx.files import read_tensor
from ferrule.from_onnx.loops import LOOPS, RunBody
from ferrule.from_onnx.node import Node, NotConstantError
from ferrule.from_onnx.old_node import OldNode
from ferrule.from_onnx.overruns import Overruns
from ferrule.from_onnx.regions import UndecidedError, decide
from ferrule.from_onnx.schemas import NO_TRANSLATION, full_name, infer_types, schema_of, standard_opset
from ferrule.from_onnx.selecting import SELECTORS
from ferrule.from_onnx.sequences import MAKERS, READERS, Items
from ferrule.from_onnx.table import OLDEST_OPSET, TRANSLATORS, contributed_ops, supported_ops
from ferrule.from_onnx.tensors import (
    DTYPES,
    Bounded,
    ElementTypes,
    Tensor,
    as_value,
    dimension_names,
    type_of,
)
from ferrule.net import Builder, Value
from ferrule.net.shapes import require

_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
_DEEPEST_CALL = 64


class Lost:
    """Stands for a tensor of unknown type, behind a node that was refused."""


class _LostResultError(Exception):
    """A result of a body lies behind a node that was refused."""


class WeightsDecideShapeError(Exception):
    """These initializers must be constants, so the walk has to start again."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)


Entry = Tensor | Bounded | Items | Lost


@dataclass(frozen=True)
class Scope:
    tensors: MutableMapping[str, Entry]
    opset: int
    path: tuple[str, ...] = ()
    # In the standard's definition of an op, everything is put down to the user's node.
    definition: bool = False

    def __getitem__(self, name: str) -> Entry:
        require(name in self.tensors, f"no input, initializer or earlier node defines '{name}'")
        return self.tensors[name]


class Walk:
    def __init__(
        self, model: onnx.ModelProto, path: Path | None, builder: Builder, seed: Callable[[], int]
    ) -> None:
        self.builder, self.random = builder, Generator(builder, seed)
        self.overruns = Overruns(self.builder)
        self.refused: list[tuple[str, str, str]] = []
        # For the first node that has no one translation for all sizes.
        self.blame: CannotVaryError | None = None
        self.elements = ElementTypes()
        self.inputs: dict[Value, str] = {}
        self.weights: dict[Value, str] = {}
        self._file = path
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._types = {each.name: each.type for each in (*model.graph.value_info, *model.graph.output)}
        self._makers: dict[Value, Node] = {}
        self._stand_ins: set[Value] = set()

    def run(self, nodes: Iterable[onnx.NodeProto], scope: Scope) -> None:
        for node in nodes:
            path = scope.path if scope.definition else (*scope.path, _label(node))
            inputs = [scope[name] if name else None for name in node.input]
            results: Sequence[Entry]
            try:
                with self.builder.located("/".join(path)):
                    results = self._with_any_kernel(node, inputs, replace(scope, path=path))
            except UndecidedError as choice:
                choice.node = choice.node or "/".join(path)
                raise
            except ModelError as error:
                if scope.definition:
                    raise
                self._refuse(node, "/".join(path), inputs, error)
                results = self._guess(node, inputs, scope.opset)
            scope.tensors.update(pair for pair in zip(node.output, results, strict=False) if pair[0])

    def _with_any_kernel(
        self, node: onnx.NodeProto, entries: Sequence[Entry | None], scope: Scope
    ) -> Sequence[Entry]:
        if (kernel := registered_kernel(node)) is None:
            return self._node(node, entries, scope)
        if any(isinstance(entry, Lost) for entry in entries):
            return [Lost() for _ in node.output]

        def without_kernel(inputs: Sequence[Tensor | None]) -> list[Tensor | None]:
            results = self._node(node, inputs, replace(scope, definition=True))
            return _tensors([None if isinstance(y, Lost) else y for y in results])

        # A name within a function may also be that of another tensor outside.
        types = self._types if len(scope.path) == 1 else {}
        declared = [types.get(name, onnx.TypeProto()).tensor_type for name in node.output]
        values = translate_custom(self.builder, kernel, node, _tensors(entries), without_kernel, declared)
        return [Lost() if y is None else y for y in values]

    def _node(self, node: onnx.NodeProto, entries: Sequence[Entry | None], scope: Scope) -> Sequence[Entry]:
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, entries, scope)
        if full_name(node) in contributed_ops():
            return self._contributed(node, entries, scope)
        schema = schema_of(node, scope.opset)
        if any(isinstance(entry, Lost) for entry in entries):
            is_listed = node.op_type in (*supported_ops(), *old_ops.RETIRED)
            require(is_listed or functions.has_body(schema), NO_TRANSLATION)
            return [Lost() for _ in node.output]
        if node.op_type in MAKERS or node.op_type in READERS:
            return [self._sequence(node, schema, entries)]
        if scope.opset < OLDEST_OPSET and node.op_type not in ("If", *LOOPS):
            return self._restated(node, schema, entries, replace(scope, opset=OLDEST_OPSET))
        if any(isinstance(entry, Bounded) for entry in entries):
            return self._on_bounded(node, schema, entries, scope)
        inputs = _tensors(entries)
        view = self._view(node, schema, inputs)
        if node.op_type == "If":
            return self._branch(view, scope)
        if node.op_type in LOOPS:
            return self._with_bodies(view, scope, LOOPS[node.op_type])
        if node.op_type == "Constant" and [attribute.name for attribute in node.attribute] == ["value"]:
            return [read_tensor(node.attribute[0].t, self._file)]
        if folding.can_fold(node, inputs):
            unknown = [
                attribute.name for attribute in node.attribute if attribute.name not in schema.attributes
            ]
            require(not unknown, f"no support for the attribute {', '.join(map(repr, unknown))}")
            external = onnx.TensorProto.EXTERNAL
            require(all(a.t.data_location != external for a in node.attribute), "an attribute is external")
            arrays = iter(folding.fold(node, inputs, scope.opset))
            return [next(arrays) if name else Lost() for name in node.output]
        if folded := size_folding.fold(node, inputs, partial(self._node, node, scope=scope)):
            return folded
        # ONNX's check rejects any deprecated version, such as the first of GroupNormalization.
        is_checked = not scope.definition and not schema.deprecated
        types = infer_types(schema, node, inputs, scope.opset, self.elements) if is_checked else {}
        if node.op_type in TRANSLATORS:
            results = self._translate(view, TRANSLATORS[node.op_type])
            for name, result in zip(node.output, results, strict=False):
                self.elements.note(result, types.get(name, onnx.TypeProto()).tensor_type.elem_type)
            return results
        if node.op_type in SELECTORS:
            return self._translate(view, lambda view: SELECTORS[view.op](view, None))
        if node.op_type.endswith("Window"):
            for index in range(len(inputs)):
                view.constant(index)
        body = functions.standard_body(schema, node, [type_of(tensor) for tensor in inputs], scope.opset)
        if body is None:
            inner = f"its definition needs {node.op_type}, which is not supported"
            raise ModelError(inner if scope.definition else NO_TRANSLATION)
        return self._call(body, node, inputs, replace(scope, definition=True))

    def _contributed(
        self, node: onnx.NodeProto, entries: Sequence[Entry | None], scope: Scope
    ) -> Sequence[Entry]:
        if opset := contrib_ops.STANDARDIZED.get(node.op_type):
            standard = onnx.helper.make_node(node.op_type, node.input, node.output)
            standard.attribute.extend(node.attribute)
            return self._node(standard, entries, replace(scope, opset=opset))
        if any(isinstance(entry, Lost) for entry in entries):
            return [Lost() for _ in node.output]
        view = self._view(node, contrib_schemas.checked_schema(node), _tensors(entries))
        return self._translate(view, contrib_ops.TRANSLATORS[node.op_type])

    def _view(
        self, node: onnx.NodeProto, schema: onnx.defs.OpSchema, inputs: Sequence[Tensor | None]
    ) -> Node:
        return Node(
            self.builder, node, schema, inputs, self._makers, self.elements, self.overruns, self.random
        )

    def _restated(
        self, node: onnx.NodeProto, schema: onnx.defs.OpSchema, entries: Sequence[Entry | None], newer: Scope
    ) -> Sequence[Entry]:
        """A node of an old opset sees a bounded tensor as its buffer. The nodes that replace it do not."""
        bounded = {entry.value: entry for entry in entries if isinstance(entry, Bounded)}

        def run(node: onnx.NodeProto, inputs: Sequence[Tensor | None]) -> Sequence[Entry]:
            return self._node(node, [bounded.get(x, x) if isinstance(x, Value) else x for x in inputs], newer)

        return old_ops.translate(OldNode(node, schema, _tensors(_unbounded(entries)), run))

    def _on_bounded(
        self, node: onnx.NodeProto, schema: onnx.defs.OpSchema, entries: Sequence[Entry | None], scope: Scope
    ) -> Sequence[Entry]:
        bounded = {place: entry for place, entry in enumerate(entries) if isinstance(entry, Bounded)}
        inputs = _tensors(_unbounded(entries))

        def usual(changed: Mapping[int, Value]) -> list[Value]:
            results = self._node(node, [changed.get(place, x) for place, x in enumerate(inputs)], scope)
            return [as_value(self.builder, y) for y in _tensors(results) if y is not None]

        with _blaming_the_node():
            return translate_bounded(self._view(node, schema, inputs), bounded, usual)

    def _translate(self, node: Node, translator: Callable[[Node], Any]) -> list[Entry]:
        with _blaming_the_node():
            made = translator(node)
        results = made if isinstance(made, list) else [made]
        node.check_all_read(len(results))
        for result in results:
            if isinstance(result, Value) and result not in node.operands:
                self._makers[result] = node
        return results

    def _sequence(
        self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, entries: Sequence[Entry | None]
    ) -> Entry:
        made: Tensor | Items
        with _blaming_the_node():
            if proto.op_type in MAKERS:
                node = self._view(proto, schema, _tensors(entries))
                made = MAKERS[node.op](node)
            elif isinstance(items := entries[0], tuple):
                node = self._view(proto, schema, [None, *_tensors(entries[1:])])
                made = READERS[node.op](node, items)
            else:
                raise ModelError("its first input must be a sequence")
        node.check_all_read(1)
        return made

    def _call(
        self, function: onnx.FunctionProto, call: onnx.NodeProto, inputs: Sequence[Entry | None], scope: Scope
    ) -> list[Entry]:
        require(len(scope.path) < _DEEPEST_CALL, "functions call each other without end")
        fits = len(inputs) <= len(function.input) and not any(call.output[len(function.output) :])
        require(fits, "the call has more inputs or outputs than the function")
        pairs = zip(function.input, inputs, strict=False)
        given = {name: tensor for name, tensor in pairs if tensor is not None}
        opset = standard_opset(function.opset_import, scope.opset)
        # A definition may be older than the oldest opset, as that of Celu is. Its ops mean the same there.
        inner = replace(scope, tensors=given, opset=max(opset, OLDEST_OPSET) if scope.definition else opset)
        self.run(functions.bound_nodes(function, call, set(function.input) - set(given)), inner)
        outputs = zip(function.output, call.output, strict=False)
        return [inner[name] if wanted else Lost() for name, wanted in outputs]

    def _branch(self, node: Node, scope: Scope) -> Sequence[Entry]:
        graphs, condition = [node.attribute(f"{name}_branch") for name in ("then", "else")], node.tensor(0)
        are_whole = all(isinstance(g, onnx.GraphProto) and len(g.output) == node.output_count for g in graphs)
        require(
            condition.size == 1 and are_whole, "it needs one condition, and branches that give its outputs"
        )
        if not isinstance(condition, Value) or self._follows_from_weights(condition):
            return self._subgraph(graphs[not decide(self.builder, *node.sizes(0))], [], scope)

        def on_data(node: Node, run_body: RunBody) -> list[Value]:
            branches = (lambda g=graph: [as_value(node.b, y) for y in run_body(g, [])] for graph in graphs)
            return self.overruns.cond(node.b.reshape(node.value(0), []), *branches)

        return self._with_bodies(node, scope, on_data)

    def _follows_from_weights(self, value: Value) -> bool:
        sources = self._sources(value)
        is_outside = not self.builder.counters and sources.isdisjoint(self.inputs)
        return is_outside and not sources.isdisjoint(self.weights)

    def _with_bodies(
        self, node: Node, scope: Scope, translator: Callable[[Node, RunBody], Any]
    ) -> Sequence[Entry]:
        def run_body(graph: onnx.GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]:
            results = self._subgraph(graph, inputs, scope)
            if any(isinstance(entry, Lost) for entry in results):
                raise _LostResultError
            return [tensor for tensor in _tensors(results) if tensor is not None]

        try:
            return self._translate(node, lambda node: translator(node, run_body))
        except _LostResultError:
            return [Lost() for _ in range(node.output_count)]

    def _subgraph(self, graph: onnx.GraphProto, inputs: Sequence[Tensor], scope: Scope) -> list[Entry]:
        own: dict[str, Entry] = {t.name: read_tensor(t, self._file) for t in graph.initializer}
        own.update(zip((port.name for port in graph.input), inputs, strict=False))
        inner = replace(scope, tensors=ChainMap(own, scope.tensors))
        self.run(needed_nodes(graph), inner)
        return [inner[output.name] for output in graph.output]

    def _refuse(
        self, node: onnx.NodeProto, label: str, inputs: Sequence[Entry | None], error: ModelError
    ) -> None:
        """A node that meets dynamic sizes may yet have a translation for each of those."""
        reason, blamed = str(error), _dimensions(inputs)
        if isinstance(error, CannotVaryError):
            reason, blamed = error.reason, set(error.dimensions)
        if isinstance(error, NotConstantError):
            sources = self._sources(error.value)
            if sources & self._stand_ins:
                return  # It might have been a constant, had the node before it been translated.
            makers = (self._makers[value] for value in sources if value in self._makers)
            blamed = {name for maker in makers for name in maker.dimensions()}
            if names := [name for value, name in self.inputs.items() if value in sources]:
                reason, blamed = f"{reason}, but depends on the input {', '.join(map(repr, names))}", set()
            elif weights := [name for value, name in self.weights.items() if value in sources]:
                raise WeightsDecideShapeError(weights)
        op = full_name(node)
        if blamed and (reason != NO_TRANSLATION or op in supported_ops()):
            self.blame = self.blame or CannotVaryError(blamed, f"{op} at {label}: {reason}")
        elif (op, label, reason) not in self.refused:  # The body of a loop may be translated twice.
            self.refused.append((op, label, reason))

    def _sources(self, value: Value) -> set[Value]:
        found, pending = {value}, [value]
        while pending:
            maker = self._makers.get(pending.pop())
            fresh = set(maker.operands if maker else ()) - found
            found |= fresh
            pending += fresh
        return found

    def _guess(self, node: onnx.NodeProto, entries: Sequence[Entry | None], opset: int) -> list[Entry]:
        """Stand-ins for the results of a refused node, so that the nodes behind it can still be judged."""
        try:
            types = infer_types(schema_of(node, opset), node, _tensors(entries), opset, self.elements)
        except ModelError:
            types = {}
        return [self._stand_in(types.get(name, onnx.TypeProto()).tensor_type) for name in node.output]

    def _stand_in(self, kind: onnx.TypeProto.Tensor) -> Entry:
        shape = [dimension.dim_value for dimension in kind.shape.dim]
        if kind.elem_type not in DTYPES or not kind.HasField("shape") or min(shape, default=1) < 1:
            return Lost()
        value = self.builder.input(f"$refused.{len(self._stand_ins)}", shape, DTYPES[kind.elem_type])
        self._stand_ins.add(value)
        return value


def _tensors(entries: Sequence[Entry | None]) -> list[Tensor | None]:
    require(not any(isinstance(x, Bounded) for x in entries), "the size of a tensor depends on the data")
    tensors = [entry for entry in entries if not isinstance(entry, Bounded | Lost | tuple)]
    require(len(tensors) == len(entries), "only tensors are supported here, not sequences")
    return tensors


def _unbounded(entries: Iterable[Entry | None]) -> list[Tensor | Items | Lost | None]:
    return [x.value if isinstance(x, Bounded) else x for x in entries]


def _dimensions(entries: Iterable[Entry | None]) -> set[str]:
    known = _unbounded(entries)
    groups = (x if isinstance(x, tuple) else (x,) for x in known if not (x is None or isinstance(x, Lost)))
    return {name for group in groups for tensor in group for name in dimension_names(tensor)}


@contextlib.contextmanager
def _blaming_the_node() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, LookupError, ValueError) as error:
        raise ModelError(f"its operands and attributes do not fit together: {error}") from error
    except MemoryError as error:
        raise ModelError("it is too large to be translated") from error


def _label(node: onnx.NodeProto) -> str:
    """The node's name, behind that of its layer if PyTorch's exporter noted one."""
    label: str = node.name or next((name for name in node.output if name), node.op_type)
    scopes = next((entry.value for entry in node.metadata_props if entry.key == _TORCH_SCOPES), "")
    return "/".join([*re.findall(r"'([^']+)'", scopes.replace("'', ", ""))[-2:-1], label])
