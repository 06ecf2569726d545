"""Translates a model, a loss and an optimiser into one network with state."""

import copy
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.utils import _pytree as pytree

from ferrule.composites.checks import Checks, any_of
from ferrule.composites.randomness import Generator, draw_seed
from ferrule.dimensions import Pattern
from ferrule.errors import InputError, ModelError, UnsupportedError
from ferrule.from_torch.assertions import needed_for_assertions
from ferrule.from_torch.calling import Convention, example_call
from ferrule.from_torch.family import import_family
from ferrule.from_torch.forms import FORMS
from ferrule.from_torch.forms.step import OnlyFor
from ferrule.from_torch.graph import Translation, needed_nodes
from ferrule.from_torch.importer import declare_inputs, declare_weights, first_names
from ferrule.from_torch.lines import layer_name
from ferrule.from_torch.ops.randomness import drawing_from
from ferrule.from_torch.outputs import outputs_of
from ferrule.from_torch.program import Arguments
from ferrule.from_torch.sharing import overlapping
from ferrule.from_torch.symbolic.branches import Importer, import_branches
from ferrule.from_torch.symbolic.tracing import Subject
from ferrule.from_torch.updates import Effects, lasting_accesses
from ferrule.net import Builder, Value
from ferrule.training.autograd import Backward, hook_refusals
from ferrule.training.buckets import Buckets
from ferrule.training.dropout import dropping_with
from ferrule.training.objective import is_in_model, make_objective, public_name
from ferrule.training.optimizers import Optimizer
from ferrule.training.options import Follower
from ferrule.training.ranks import Ranks
from ferrule.training.settings import Settings
from ferrule.training.smaller_batches import Shapes
from ferrule.training.step import ImportedStep
from ferrule.training.tracer import TRANSLATED, Tracer, fingerprint
from ferrule.training.update import Plan, Update
from ferrule.translation.imported import Imported

_GRADIENTS_VARY = "which parameters get a gradient depends on the sizes of the inputs"


def import_step(
    model: nn.Module,
    loss_fn: Callable[..., Any] | None,
    optimizer: torch.optim.Optimizer,
    example_inputs: Any,
    keywords: Mapping[str, Any] | None = None,
    settings: Settings | None = None,
    dynamic_shapes: Any = None,
    ranks: Ranks | None = None,
) -> ImportedStep:
    """The network's first output is the loss. Its generator's seed is drawn from PyTorch's."""
    _check_arguments(model, loss_fn, example_inputs, keywords or {})
    with torch.inference_mode(False):
        examples = example_call(model, example_inputs, keywords)
    assert examples is not None
    settings = settings or Settings()
    importer = _StepImporter(model, loss_fn, optimizer, examples, settings, ranks)
    imported = importer.import_first(dynamic_shapes)
    state = model.state_dict()
    spare = state.keys() - imported.network.weights.keys() - imported.aliases.keys()
    return ImportedStep(
        replace(imported, unused_weights=frozenset(spare)),
        Follower(optimizer),
        list(state),
        {key: _snapshot(state[key]) for key in spare},
        int(settings.accumulate),
        loss_fn is not None,
        importer.import_at,
    )


class _StepImporter:
    """It traces the example when it is made. That trace decides which states the step has."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: Callable[..., Any] | None,
        optimizer: torch.optim.Optimizer,
        examples: Arguments,
        settings: Settings,
        ranks: Ranks | None,
    ) -> None:
        self._examples, self._ranks, self._backward = examples, ranks, Backward()
        self._objective = objective = make_objective(model, loss_fn, examples, self._backward)
        # Without a target, the call is the model's own, so a keyword may come by position too.
        self._signature_of = model if loss_fn is None else None
        tensors = objective.tensors()
        self._name_of = {path: public_name(first) for path, first in first_names(tensors, id).items()}
        self._named = {self._name_of[path]: tensor for path, tensor in tensors.items()}
        self._optimizer = Optimizer(optimizer, self._named)
        modules = [(public_name(path), module) for path, module in objective.named_modules() if path]
        if refusals := hook_refusals(modules, self._named):
            raise UnsupportedError(refusals)
        if ranks:
            ranks.broadcast(self._named)

        self._tracer, self._first_seed = Tracer(objective), functools.cache(draw_seed)
        self._program = program = self._tracer.trace(examples)
        self._fingerprint = fingerprint(program)
        if not (trained := self._trained()):
            raise ModelError("the loss has no gradient for any of the optimiser's parameters")
        parameters = {name: self._named[name] for name in trained}
        has_f16 = _has_f16_after(
            program, [path for path, name in self._name_of.items() if name in parameters]
        )
        self._plan = Plan(settings, self._optimizer, parameters, {}, has_f16, ranks.count if ranks else None)
        if ranks:
            ranks.check_alike(
                "the parameters that they train, or in their options", (trained, has_f16, settings)
            )

    def import_first(self, dynamic_shapes: Any) -> Imported:
        with self._tracer.surroundings():
            family = import_family(self._objective, self._examples[0], dynamic_shapes, self._examples[1])
            if family is None:
                return self._whole(self._translate(self._program, self._examples, Builder()))
            # The mean loss of an empty batch is NaN, which would spread to every parameter.
            dimensions = {name: replace(d, least=max(d.least, 1)) for name, d in family.dimensions.items()}
            subject = Subject(self._objective, self._examples, family.patterns, is_training=True)
            imported = import_branches(subject, dimensions, None, Importer(TRANSLATED, self._import_branch))
        return self._whole(imported)

    def import_at(self, shapes: Shapes) -> Imported:
        """A static network with the same states, for inputs of these shapes."""
        if fingerprint(self._tracer.trace(self._examples)) != self._fingerprint:
            raise ModelError("the model or the loss has changed since the step was compiled")
        with torch.inference_mode(False):
            examples = Subject(self._objective, self._examples, shapes).examples_at({})
        self._backward.forget()
        return self._whole(self._translate(self._tracer.trace(examples), examples, Builder()))

    def _import_branch(
        self,
        program: ExportedProgram,
        _module: nn.Module,
        examples: Arguments,
        builder: Builder,
        *,
        patterns: Sequence[Pattern],
        effects: Effects,
        **_for_inference: object,
    ) -> Imported:
        return self._translate(program, examples, builder, patterns, effects.tensors)

    def _translate(
        self,
        program: ExportedProgram,
        examples: Arguments,
        builder: Builder,
        patterns: Sequence[Pattern] | None = None,
        changed: Collection[str] = (),
    ) -> Imported:
        """`changed` has the paths of the buffers that other branches write."""
        if self._trained() != list(self._plan.parameters):
            raise ModelError(_GRADIENTS_VARY)
        convention, ranks = Convention(program, self._signature_of), self._ranks
        generator = Generator(builder, self._first_seed, *((ranks.own, ranks.count) if ranks else ()))
        translators = TRANSLATED | drawing_from(generator) | dropping_with(generator)
        for_step = needed_nodes(program.graph)
        needed = needed_nodes(program.graph, needed_for_assertions(program.graph, for_step))
        forms = [OnlyFor(needed - for_step, form) for form in FORMS]  # They have no gradients.
        accesses = lasting_accesses(program)
        translation = Translation(builder, translators, _layer, forms, self._backward.library_ops, accesses)
        orders = declare_inputs(program, translation, convention.flatten(*examples), patterns)
        loss_node, written = _outputs(program, translation, self._name_of)
        buffers = [*written, *(self._name_of[path] for path in sorted(changed) if path in self._name_of)]
        self._plan = plan = replace(self._plan, buffers={name: self._named[name] for name in buffers})
        _check_apart(self._named, changing := {*plan.parameters, *plan.buffers})
        update = Update(builder, plan)
        in_file = {
            p: name for p, name in self._name_of.items() if p in program.state_dict or name in changing
        }
        declare_weights(program, translation, needed, in_file)
        translation.translate(n for n in program.graph.nodes if n in needed and n.op == "call_function")
        if refusals := translation.refusals or self._backward.refusals():
            raise UnsupportedError(refusals, translation.lines)

        outputs = {"loss": _checked(translation.value(loss_node), translation.checks)}
        gradients = update.gradients(outputs["loss"], {n: translation.value(x) for n, x in written.items()})
        if ranks:
            outputs |= Buckets(plan).fill(builder, gradients)
        else:
            update.apply(gradients)
        with builder.located("optimiser"):
            network = builder.finish(outputs, update.updates | generator.updates())
        aliases = {
            public_name(path): name for path, name in self._name_of.items() if public_name(path) != name
        }
        return Imported(network, orders, {}, convention.flatten, aliases=aliases)

    def _whole(self, imported: Imported) -> Imported:
        if not self._ranks:
            return imported
        return replace(imported, network=Buckets(self._plan).with_second_half(imported.network))

    def _trained(self) -> list[str]:
        """The optimiser's parameters that the traces so far give a gradient."""
        ways = [{self._name_of[path] for path in reached} for reached in self._backward.reached]
        first, *others = ([name for name in self._optimizer.names if name in way] for way in ways)
        if any(other != first for other in others):
            raise ModelError(_GRADIENTS_VARY)
        return first


def _check_arguments(
    model: object, loss_fn: object, example_inputs: object, keywords: Mapping[str, Any]
) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be an nn.Module, got {type(model).__name__}")
    if any(isinstance(each, nn.parallel.DistributedDataParallel) for each in model.modules()):
        raise InputError("give the module that DistributedDataParallel wraps, and its group as process_group")
    if not (loss_fn is None or callable(loss_fn)):
        raise InputError(f"the loss must be None, a module or a function, got {type(loss_fn).__name__}")
    has_target = loss_fn is not None
    if not isinstance(example_inputs, tuple | list) or len(example_inputs) < has_target + (not keywords):
        then = ", and then the target" if has_target else ""
        raise InputError(f"example_inputs must be a tuple of the model's arguments{then}")


def _check_apart(named: Mapping[str, Tensor], changing: set[str]) -> None:
    for first, second in overlapping(named):
        if changing & {first, second}:
            raise ModelError(
                f"'{first}' and '{second}' are different tensors that share memory, so a step would have to "
                "update it twice; tie them by assigning the one Parameter to both"
            )


def _has_f16_after(program: ExportedProgram, paths: Collection[str]) -> bool:
    """Whether any of these parameters is in f16, or leads to a value that is."""
    inputs = program.graph_signature.inputs_to_parameters
    reached = {node for node in program.graph.find_nodes(op="placeholder") if inputs.get(node.name) in paths}
    for node in program.graph.nodes:
        if node.target is not torch.ops.aten.detach.default and not reached.isdisjoint(node.all_input_nodes):
            reached.add(node)
    values = pytree.tree_leaves([node.meta.get("val") for node in reached])
    return any(isinstance(x, Tensor) and x.dtype is torch.float16 for x in values)


def _outputs(
    program: ExportedProgram, translation: Translation, name_of: Mapping[str, str]
) -> tuple[fx.Node, dict[str, fx.Node]]:
    """The loss, and the next value of each buffer that the model writes."""
    written: dict[str, fx.Node] = {}
    for spec, node in (outputs := outputs_of(program)):
        if spec.kind is OutputKind.BUFFER_MUTATION and spec.target in name_of:
            if written.setdefault(name_of[spec.target], node) is not node:
                translation.refusals.append(("an update in place", spec.target, "the buffer is tied"))
        elif spec.kind is not OutputKind.USER_OUTPUT:
            where = name_of.get(spec.target or "", spec.target or spec.arg.name)
            translation.refusals.append(("an update in place", where, "only buffers may be changed"))
    return outputs[-1][1], written


def _checked(loss: Value, checks: Checks) -> Value:
    """A step does not wait for its results, so it cannot raise where the data breaks a condition."""
    if not checks.conditions:
        return loss
    with loss.builder.located("loss"):
        return loss.builder.select(any_of(checks.conditions), math.nan, loss)


def _layer(node: fx.Node) -> str:
    path = layer_name(node)
    return public_name(path) if is_in_model(path) else "loss"


def _snapshot(entry: Any) -> Any:
    return entry.detach().to("cpu", copy=True) if isinstance(entry, Tensor) else copy.deepcopy(entry)
