"""A compiled model with dimensions that cannot vary, which compiles for their sizes as it meets them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule.compiler.build import Build
from ferrule.compiler.families import Reasons, compile_family
from ferrule.dimensions import Sizes, checked_sizes, shape_at
from ferrule.errors import InputError
from ferrule.execution.compiled import CompiledModel
from ferrule.profiling import Profile
from ferrule.storage.constants import is_constant
from ferrule.storage.tensors import Tensor, as_tensor, is_torch
from ferrule.storage.weight_values import fitted, without_fixed
from ferrule.translation.family import Family
from ferrule.translation.weights import Weights

MOST_VARIANTS = 8


@dataclass(frozen=True)
class Variant:
    model: CompiledModel
    # The sizes of the dimensions that do not vary in it.
    fixed: Sizes

    def serves(self, sizes: Sizes) -> bool:
        return self.fixed.items() <= sizes.items()


@dataclass(frozen=True)
class Recipe:
    """How to make further variants."""

    build: Build
    family: Family
    refused: Reasons

    def specialise(self, sizes: Sizes, weights: Mapping[str, Tensor]) -> Variant:
        """A calibration must run on the present `weights`."""
        given = Weights(weights) if self.build.quantization.batches else None
        with self.build.reading():
            artifact, source, refused = compile_family(self.build, self.family, self.refused, sizes, given)
        model = CompiledModel(artifact, self.build.device, source.flatten, source.rebuild)
        return Variant(model, {name: sizes[name] for name in refused})


def model_of_family(build: Build, family: Family, weights: Weights | None) -> CompiledModel:
    """It has variants only if some dimension cannot vary."""
    artifact, source, refused = compile_family(build, family, {}, weights=weights)
    if not refused:
        return CompiledModel(artifact, build.device, source.flatten, source.rebuild)
    reasons = "; ".join(f"'{name}': {reason}" for name, reason in refused.items())
    message = f"the model is compiled for each size of these dimensions, and keeps {MOST_VARIANTS} variants"
    warnings.warn(f"{message}: {reasons}", stacklevel=3)
    recipe = Recipe(build, family.snapshot(), refused)
    model = VariedModel(artifact, build.device, source.flatten, source.rebuild)
    model.vary(recipe, weights)
    return model


class VariedModel(CompiledModel):
    """It is itself the first variant, which is the one that `info`, `save` and `get_weights` describe."""

    _others: list[Variant]  # The least recently used comes first.
    # The sizes of the fixed buffers and copies of what they hold, to hand on to another variant.
    _held_sizes: dict[str, int]
    _held: dict[str, Tensor]
    # The variants that have the fixed buffers and the latest state. None stands for the first.
    _holder: Variant | None
    _latest: Variant | None

    def vary(self, recipe: Recipe, given: Weights | None = None) -> None:
        """The first variant has been `given` its weights, and others may need more of them."""
        self._recipe = recipe
        self._first_fixed = {name: recipe.family.sizes[name] for name in recipe.refused}
        self._all_patterns = dict(zip(self._inputs, recipe.family.patterns, strict=True))
        # Weights that the first variant does not use: new values, and those that a weights file lacked.
        self._replacements: dict[str, Tensor] = {}
        self._lacking: set[str] = set()
        for name in self._unused_weights - self._aliases.keys():
            if given and (values := given.find(name, self._aliases)) is not None:
                self._replacements[name] = values.copy()
            elif given and given.must_be_whole:
                self._lacking.add(name)
        vars(self).update(self._without_variants())

    def _without_variants(self) -> dict[str, Any]:
        sizes = self._recipe.family.sizes
        return {"_others": [], "_held_sizes": sizes, "_held": {}, "_holder": None, "_latest": None}

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return CompiledModel.__getstate__(self._with_state(None)) | self._without_variants()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self._in_order(args, kwargs)
        with self._lock:
            variant = self._variant(self._checked_sizes(dict(zip(self._inputs, values, strict=True))))
            return CompiledModel._call(self._with_state(variant), values)

    def set_input(self, /, *args: Tensor, **kwargs: Tensor) -> None:
        given = self._by_name(args, kwargs)
        with self._lock:
            sizes = self._held_sizes | self._checked_sizes(given)
            variant = self._variant(sizes)
            kept = {
                name: tensor
                for name, tensor in self._held.items()
                if name not in given and tensor.shape == shape_at(self._all_patterns[name], sizes)
            }
            model, moves = self._model(variant), variant is not self._holder
            model._set_inputs(kept | given if moves else given, sizes, afresh=moves)
            copies = {name: _copy(value) for name, value in given.items() if len(self._inputs) > 1}
            self._holder, self._held_sizes, self._held = variant, sizes, kept | copies

    def capture(self) -> None:
        with self._lock:
            CompiledModel.capture(self._model(self._holder))

    def replay(self) -> None:
        with self._lock:
            CompiledModel.replay(self._with_state(self._holder))

    def get_output(self, key: int | str = 0) -> Tensor:
        with self._lock:
            return CompiledModel.get_output(self._model(self._holder), key)

    def run(self, /, *args: Tensor, **kwargs: Tensor) -> Any:
        with self._lock:
            self.set_input(*args, **kwargs)
            return CompiledModel._replay_for_result(
                self._with_state(self._holder), self._by_name(args, kwargs)
            )

    def _profile(self, values: Sequence[Tensor], graph: bool, **options: Any) -> Profile:
        sizes = self._checked_sizes(dict(zip(self._inputs, values, strict=False)))
        with self._lock:
            model = self._with_state(self._variant(sizes) if sizes else None)
            return CompiledModel._profile(model, values, graph, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        with self._lock:
            CompiledModel.save(self._with_state(None), path)

    def reset(self) -> None:
        with self._lock:
            CompiledModel.reset(self)
            self._latest = None

    def get_weights(self) -> dict[str, Tensor]:
        with self._lock:
            return CompiledModel.get_weights(self._with_state(None))

    def set_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        with self._lock:
            CompiledModel.set_weights(self._with_state(None), state_dict)
            named = {self._aliases.get(name, name): value for name, value in state_dict.items()}
            # Another variant may use a weight that the first does not.
            unused = self._unused_weights.intersection(named)
            self._replacements |= {name: _copy(named[name]) for name in unused}
            for variant in self._others:
                _give(variant.model, named)

    def _checked_sizes(self, values: Mapping[str, Tensor]) -> dict[str, int]:
        shapes = {name: as_tensor(f"input '{name}'", value).shape for name, value in values.items()}
        return checked_sizes(self._recipe.family.dimensions, self._all_patterns, shapes)

    def _model(self, variant: Variant | None) -> CompiledModel:
        return variant.model if variant else self

    def _with_state(self, variant: Variant | None) -> CompiledModel:
        """The variant's model, with the state that the runs so far have left."""
        model, states = self._model(variant), self._artifact.states
        if states and variant is not self._latest:
            model._store_weights(self._model(self._latest)._executor.get_weights(states))
            self._latest = variant
        return model

    def _variant(self, sizes: Sizes) -> Variant | None:
        if Variant(self, self._first_fixed).serves(sizes):
            return None
        serving = [variant for variant in self._others if variant.serves(sizes)]
        if serving:
            chosen = serving[-1]
            self._others.remove(chosen)
        else:
            chosen = self._compile(sizes)
            # The fixed buffers must stay, and so must memory that a graph of the caller's uses.
            idle = [v for v in self._others if v is not self._holder and not v.model._executor.is_recorded]
            if idle and len(self._others) + 1 >= MOST_VARIANTS:
                self._others.remove(idle[0])
        self._others.append(chosen)
        return chosen

    def _compile(self, sizes: Sizes) -> Variant:
        self._executor.refuse_capture(f"compiling for the sizes {dict(sizes)}")
        weights = self._replacements | CompiledModel.get_weights(self)
        given = {n: x for n, x in weights.items() if not is_constant(n) and n not in self._artifact.states}
        variant = self._recipe.specialise(sizes, given)
        if list(variant.model._outputs) != list(self._outputs):
            raise InputError(f"the model has other outputs at the sizes {dict(sizes)}; compile it for those")
        if lacking := sorted(
            self._lacking.intersection(variant.model._artifact.weights) - {*self._replacements}
        ):
            raise InputError(f"the sizes {dict(sizes)} need the weights {lacking}, which the files lacked")
        _give(variant.model, weights)
        return variant


def _give(model: CompiledModel, weights: Mapping[str, Tensor]) -> None:
    """Constants are numbered, so those of the same name in two variants need not be the same."""
    weights = without_fixed(model._artifact.calling.fixed_weights, weights)
    own = {name: port for name, port in model._artifact.weights.items() if not is_constant(name)}
    model.set_weights({name: fitted(own[name], value) for name, value in weights.items() if name in own})


def _copy(value: Tensor) -> Tensor:
    return value.detach().clone() if is_torch(value) else value.copy()
