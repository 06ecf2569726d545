"""Declares a program's inputs, weights and outputs, around the translation of its graph."""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind

from ferrule.composites.randomness import Generator
from ferrule.dimensions import Pattern
from ferrule.errors import InputError, ModelError, UnsupportedError
from ferrule.from_torch.assertions import needed_for_assertions
from ferrule.from_torch.calling import Convention, example_call
from ferrule.from_torch.empties import WithoutEmpties
from ferrule.from_torch.forms import FORMS
from ferrule.from_torch.forms.float64 import Rounded, is_scaled
from ferrule.from_torch.graph import Translation, needed_nodes
from ferrule.from_torch.hidden_state import with_hidden_state
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.ops.randomness import OWN_GENERATOR, drawing_from
from ferrule.from_torch.outputs import declare_outputs, output_nodes, with_failure
from ferrule.from_torch.program import Arguments, functional_program
from ferrule.from_torch.quantized_modules import is_switch
from ferrule.from_torch.sharing import find_owner, identity, overlapping, view_of
from ferrule.from_torch.tensors import (
    deferred,
    describe,
    element_type,
    empty_like,
    is_empty,
    memory_order,
    to_array,
)
from ferrule.from_torch.updates import Effects, States, declare_updated_inputs, lasting_accesses
from ferrule.from_torch.zero_points import gains_as_constant
from ferrule.net import Builder, Value
from ferrule.storage.weight_values import check_range_of_f32, digest_of
from ferrule.translation.imported import Imported, Order


def import_module(
    model: nn.Module | ExportedProgram, example_inputs: Any = None, keywords: Mapping[str, Any] | None = None
) -> Imported:
    """Raises one `UnsupportedError` for everything in the model that cannot be translated.

    The `state_dict` becomes the weights. Other tensors that the model holds become constants. Those of
    either kind that it changes become states. Zero points become constants where that makes a layer faster.
    """
    examples = example_call(model, example_inputs, keywords)

    def translate() -> Imported:
        program = functional_program(model, examples)
        return import_program(program, model, examples, Builder(), takes_empties=True)

    return with_hidden_state(model, examples, translate)


def import_program(
    program: ExportedProgram,
    model: nn.Module | ExportedProgram,
    examples: Arguments | None,
    builder: Builder,
    *,
    patterns: Sequence[Pattern] | None = None,
    output_orders: Mapping[str, Order] | None = None,
    takes_empties: bool = False,
    effects: Effects | None = None,
    checks_indices: bool = True,
) -> Imported:
    """A symbolic program needs the `patterns` of its inputs. By default, outputs lie as PyTorch's would."""
    convention, effects = Convention(program, model), effects or Effects.of(program)
    generator = Generator(builder, effects.first_seed)
    accesses = lasting_accesses(program) if checks_indices else ()
    translation = Translation(
        builder, TRANSLATORS | drawing_from(generator), forms=FORMS, checked_accesses=accesses
    )
    needed = needed_nodes(program.graph, needed_for_assertions(program.graph, needed_nodes(program.graph)))

    calling = _without_empties(program, translation, convention) if takes_empties else convention
    input_orders = declare_inputs(program, translation, examples and convention.flatten(*examples), patterns)
    names = first_names(program.state_dict)
    states = States(program, translation, names, effects.tensors)
    aliases = {name: first for name, first in names.items() if name != first}
    overlaps = list(overlapping({name: x for name, x in program.state_dict.items() if name not in aliases}))
    changing = {*states.names.values(), *(name for pair in overlaps for name in pair)}
    fixed = _fixed_weights(program, needed, {p: name for p, name in names.items() if name not in changing})
    declare_weights(program, translation, needed, names | states.names, fixed)
    translation.translate(n for n in program.graph.nodes if n in needed and n.op == "call_function")
    outputs = declare_outputs(program, translation, output_orders, takes_empties)
    ports = {name: convention.port_names.get(name, name) for name in sorted(effects.inputs)}
    updated_inputs = declare_updated_inputs(program, translation, outputs, ports, input_orders)
    updates = states.updates() | generator.updates()
    if translation.refusals:
        raise UnsupportedError(translation.refusals, translation.lines)

    network = builder.finish(with_failure(outputs.values, translation, updated_inputs), updates)
    unused = frozenset(program.state_dict.keys() - network.weights.keys() - fixed.keys())
    return Imported(
        network,
        input_orders,
        outputs.orders,
        calling.flatten,
        calling.rebuild,
        unused,
        aliases,
        overlaps,
        updated_inputs,
        outputs.counts,
        fixed,
        _scaled_weights(program, needed, names),
    )


def _fixed_weights(
    program: ExportedProgram, needed: set[fx.Node], names: Mapping[str, str]
) -> dict[str, str]:
    """The digests of those among `names` that become constants. A tied one must gain under all its names."""
    state, gains = program.state_dict, dict[str, bool]()
    for spec, node in _placeholders(program):
        if (name := names.get(spec.target)) and node in needed:
            gains[name] = gains.get(name, True) and gains_as_constant(node, state[name], needed)
    return {n: digest_of(n, state[n], element_type(state[n].dtype)) for n, gain in gains.items() if gain}


def _scaled_weights(
    program: ExportedProgram, needed: set[fx.Node], names: Mapping[str, str]
) -> frozenset[str]:
    weights = ((names.get(spec.target), node) for spec, node in _placeholders(program) if node in needed)
    return frozenset(name for name, node in weights if name and is_scaled(node))


def _placeholders(program: ExportedProgram) -> list[tuple[Any, fx.Node]]:
    nodes = program.graph.find_nodes(op="placeholder")
    return list(zip(program.graph_signature.input_specs, nodes, strict=True))


def _input_nodes(program: ExportedProgram) -> list[fx.Node]:
    return [
        node
        for spec, node in _placeholders(program)
        if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]


def _without_empties(
    program: ExportedProgram, translation: Translation, convention: Convention
) -> WithoutEmpties | Convention:
    """Makes a constant of each empty input."""
    for node in _input_nodes(program):
        if is_empty(traced := node.meta["val"]):
            translation.results[node] = empty_like(traced)
    inputs, results = (
        [node.meta.get("val") for node in nodes(program)] for nodes in (_input_nodes, output_nodes)
    )
    if not any(map(is_empty, [*inputs, *results])):
        return convention
    return WithoutEmpties.of(convention.flatten, convention.rebuild, inputs, results)


def declare_inputs(
    program: ExportedProgram,
    translation: Translation,
    examples: list[Tensor] | None,
    patterns: Sequence[Pattern] | None = None,
) -> dict[str, Order]:
    builder, orders, names = translation.builder, {}, Convention(program).port_names
    nodes = _input_nodes(program)
    examples = examples or [node.meta["val"] for node in nodes]
    for index, (node, example) in enumerate(zip(nodes, examples, strict=True)):
        if node in translation.results:
            continue
        name = names.get(node.name, node.name)
        with translation.refusing("input", name), builder.located(name):
            shape, dtype = describe(node.meta["val"])
            if not patterns and describe(example) != (shape, dtype):
                raise ModelError(f"the program takes {dtype} {list(shape)}, which the example is not")
            if order := memory_order(example):
                orders[name] = order
            axes, extents = order or tuple(range(len(shape))), patterns[index] if patterns else shape
            stored = builder.input(name, [extents[axis] for axis in axes], dtype)
            translation.results[node] = builder.transpose(stored, [axes.index(i) for i in range(len(axes))])
    return orders


def declare_weights(
    program: ExportedProgram,
    translation: Translation,
    needed: set[fx.Node],
    names: Mapping[str, str],
    fixed: Container[str] = (),
) -> None:
    """`names` has the weight's name for each tensor that is not a constant. The `fixed` ones become such."""
    state, builder = {**program.constants, **program.state_dict}, translation.builder
    owners = {path: state[path] for path in names if isinstance(state.get(path), Tensor)}

    def weight(path: str) -> Value:
        with builder.located(names[path]):
            return builder.weight(names[path], deferred(owners[path]))

    for spec, node in _placeholders(program):
        if spec.kind in (InputKind.USER_INPUT, InputKind.TOKEN) or node not in needed:
            continue
        with translation.refusing("weight", spec.target or node.name):
            if spec.target in names and (names[spec.target] in fixed or is_switch(node)):
                translation.results[node] = owners[spec.target].detach().cpu()
            elif spec.target in names and owners[spec.target].dtype is torch.float64:
                translation.results[node] = _rounded(builder, node, names[spec.target], owners[spec.target])
            elif spec.target in names:
                translation.results[node] = weight(spec.target)
            elif not isinstance(constant := program.constants.get(spec.target), Tensor):
                raise ModelError(
                    OWN_GENERATOR if isinstance(constant, torch.Generator) else "it is not a tensor"
                )
            elif (path := find_owner(constant, owners)) is None:
                translation.results[node] = constant.detach().cpu()
            # A parameter that is read from a list, or a view of one that is kept, must follow the weight.
            elif view := view_of(weight(path), owners[path], constant):
                translation.results[node] = builder.detach(view)
            else:
                raise ModelError(f"it shares memory with '{names[path]}', but is no plain view of it")


def _rounded(builder: Builder, node: fx.Node, name: str, weight: Tensor) -> Rounded:
    """A float64 weight becomes one of f32."""
    narrow = to_array(weight.float())
    if is_scaled(node):
        try:
            check_range_of_f32(name, weight)
        except InputError as error:
            raise ModelError(str(error)) from None
    with builder.located(name):
        return Rounded(builder.weight(name, narrow))


def first_names(state: Mapping[str, Tensor], key: Callable[[Tensor], Hashable] = identity) -> dict[str, str]:
    """Tied weights are one tensor under several names, and go by the first."""
    first: dict[Hashable, str] = {}
    return {name: first.setdefault(key(tensor), name) for name, tensor in state.items()}
