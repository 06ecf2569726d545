"""Translates a model, a loss and an optimiser into one network with state."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.utils import _pytree as pytree

from ferrule.composites.randomness import Generator
from ferrule.errors import InputError, ModelError, UnsupportedError
from ferrule.from_torch.calling import Convention
from ferrule.from_torch.graph import Translation, needed_nodes
from ferrule.from_torch.importer import declare_inputs, declare_weights, first_names
from ferrule.from_torch.lines import layer_name
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.ops.randomness import drawing_from
from ferrule.from_torch.program import example_arguments, functional_program
from ferrule.from_torch.sharing import overlapping
from ferrule.from_torch.tensors import describe, to_array
from ferrule.imported import Imported
from ferrule.net import Builder, Value
from ferrule.training.autograd import Backward, hook_refusals
from ferrule.training.dropout import dropping_with
from ferrule.training.objective import is_in_model, make_objective, public_name
from ferrule.training.ops import FOR_TRAINING
from ferrule.training.optimizers import group_type
from ferrule.training.options import Follower
from ferrule.training.step import ImportedStep
from ferrule.training.tracing import traceable_momenta


def import_step(
    model: nn.Module, loss_fn: Callable[..., Any], optimizer: torch.optim.Optimizer, example_inputs: Any
) -> ImportedStep:
    """The network's one output is the loss. Its generator's seed is drawn from PyTorch's."""
    _check_arguments(model, loss_fn, example_inputs)
    make_group, backward = group_type(optimizer), Backward()
    objective = make_objective(model, loss_fn, len(example_inputs) - 1, backward)
    tensors = objective.tensors()
    name_of = {path: public_name(first) for path, first in first_names(tensors, id).items()}
    named = {name_of[path]: tensor for path, tensor in tensors.items()}
    groups = _name_groups(optimizer, named)
    modules = [(public_name(path), module) for path, module in objective.named_modules() if path]
    if refusals := hook_refusals(modules, named):
        raise UnsupportedError(refusals)

    with torch.inference_mode(False), torch.enable_grad(), traceable_momenta(objective):
        examples = example_arguments(example_inputs)
        program = functional_program(objective, examples, {**TRANSLATORS, **FOR_TRAINING}, is_training=True)
    reached = {name_of[path] for path in backward.reached}
    groups = [[name for name in group if name in reached] for group in groups]
    if not (trained := [name for group in groups for name in group]):
        raise ModelError("the loss has no gradient for any of the optimiser's parameters")

    builder, convention = Builder(), Convention(program)
    generator = Generator(builder)
    translators = TRANSLATORS | FOR_TRAINING | drawing_from(generator) | dropping_with(generator)
    translation = Translation(builder, translators, _layer)
    orders = declare_inputs(program, translation, convention.flatten(*examples))
    loss_node, written = _outputs(program, translation, name_of)
    _check_apart(named, {*trained, *written})
    states = {name: _state(translation, name, named[name]) for name in [*trained, *written]}
    needed = needed_nodes(program.graph)
    in_file = {path: name for path, name in name_of.items() if path in program.state_dict or name in states}
    declare_weights(program, translation, needed, in_file)
    translation.translate(n for n in program.graph.nodes if n in needed and n.op == "call_function")
    if refusals := translation.refusals or backward.refusals:
        raise UnsupportedError(refusals, translation.lines)

    loss = translation.value(loss_node)
    updates = {states[name]: translation.value(node) for name, node in written.items()}
    gradients = dict(zip(trained, builder.gradient(loss, [states[name] for name in trained]), strict=True))
    with builder.located("optimiser"):
        for index, (members, options) in enumerate(zip(groups, optimizer.param_groups, strict=True)):
            group = make_group(builder, index, options)
            for name in members:
                group.update(name, states[name], gradients[name], optimizer.state.get(named[name], {}))
            updates |= group.updates
        updates |= generator.updates()
    network = builder.finish({"loss": loss}, updates)

    state = model.state_dict()
    aliases = {public_name(path): name for path, name in name_of.items() if public_name(path) != name}
    unused = {key: _snapshot(state[key]) for key in state.keys() - network.weights.keys() - aliases.keys()}
    imported = Imported(network, orders, {}, convention.flatten, None, frozenset(unused), aliases)
    return ImportedStep(imported, Follower(optimizer), list(state), unused)


def _check_arguments(model: object, loss_fn: object, example_inputs: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be an nn.Module, got {type(model).__name__}")
    if not callable(loss_fn):
        raise InputError(f"the loss must be a module or a function, got {type(loss_fn).__name__}")
    if not isinstance(example_inputs, tuple | list) or len(example_inputs) < 2:
        raise InputError("example_inputs must be a tuple of the model's arguments, and then the target")


def _check_apart(named: Mapping[str, Tensor], changing: set[str]) -> None:
    for first, second in overlapping(named):
        if changing & {first, second}:
            raise ModelError(
                f"'{first}' and '{second}' are different tensors that share memory, so a step would have to "
                "update it twice; tie them by assigning the one Parameter to both"
            )


def _name_groups(optimizer: torch.optim.Optimizer, named: Mapping[str, Tensor]) -> list[list[str]]:
    name_by_id = {id(tensor): name for name, tensor in named.items()}
    listed = [id(parameter) for group in optimizer.param_groups for parameter in group["params"]]
    if strangers := set(listed) - name_by_id.keys():
        raise InputError(
            f"{len(strangers)} of the optimiser's parameters are in neither the model nor the loss"
        )
    if len(set(listed)) < len(listed):
        raise InputError("the optimiser lists a parameter twice")
    return [[name_by_id[id(parameter)] for parameter in group["params"]] for group in optimizer.param_groups]


def _outputs(
    program: ExportedProgram, translation: Translation, name_of: Mapping[str, str]
) -> tuple[fx.Node, dict[str, fx.Node]]:
    """The loss, and the next value of each buffer that the model writes."""
    nodes: Sequence[fx.Node] = pytree.tree_leaves(program.graph.output_node().args)
    written: dict[str, fx.Node] = {}
    for spec, node in zip(program.graph_signature.output_specs, nodes, strict=True):
        if spec.kind is OutputKind.BUFFER_MUTATION and spec.target in name_of:
            if written.setdefault(name_of[spec.target], node) is not node:
                translation.refusals.append(("an update in place", spec.target, "the buffer is tied"))
        elif spec.kind is not OutputKind.USER_OUTPUT:
            where = name_of.get(spec.target or "", spec.target or spec.arg.name)
            translation.refusals.append(("an update in place", where, "only buffers may be changed"))
    return nodes[-1], written


def _state(translation: Translation, name: str, tensor: Tensor) -> Value:
    try:
        with translation.builder.located(name):
            return translation.builder.state(name, to_array(tensor), describe(tensor)[1])
    except ModelError as error:
        raise ModelError(f"'{name}' cannot be trained or updated: {error}") from None


def _layer(node: fx.Node) -> str:
    path = layer_name(node)
    return public_name(path) if is_in_model(path) else "loss"


def _snapshot(entry: Any) -> Any:
    return entry.detach().to("cpu", copy=True) if isinstance(entry, Tensor) else copy.deepcopy(entry)
