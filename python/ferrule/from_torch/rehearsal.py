"""Refuses a model whose calls differ, since a trace holds only the first.

The model is called twice on traced tensors. If the second call computes the same function of its inputs, and
leaves Python's state as the first did, then so does every later one. That lets lazily built tables and saved
activations pass. State that goes on changing passes if a third call shows that it is only added to, and
so do random numbers that it shows to be unread.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils import _pytree as pytree

from ferrule.errors import ModelError, StateError
from ferrule.from_torch.control_flow.tracing import marked_control_flow
from ferrule.from_torch.flex import written_out
from ferrule.from_torch.known_values import KnownValues, with_known_values
from ferrule.from_torch.lineage import Lineage
from ferrule.from_torch.lines import first_line_after_which, line_of_error
from ferrule.from_torch.number_types import eager_types
from ferrule.from_torch.python_state import (
    GENERATORS,
    DataGuard,
    Place,
    Snapshot,
    generator_state,
    is_iterator,
    preserved,
)
from ferrule.from_torch.stand_ins import (
    Sink,
    Tally,
    no_fresh_generators,
    noting_seeds,
    refusing_tallies,
    unreadable_draws,
)
from ferrule.from_torch.substitutes import substituted
from ferrule.from_torch.tensors import tensors_of

# PyTorch's complaint where a `functools.cache` keeps the tensors of one trace, and another uses them.
MIXED_TRACES = "Mixing fake modes"
_MOST_NAMED = 3


def check_calls_agree(module: nn.Module, *examples: Any, is_training: bool) -> set[str]:
    """Several examples count as one call. In training, parameters and buffers differ as the inputs do.

    Gives the names of the buffers that were taken for constants.
    """
    try:
        return rehearsed(module, examples, Calls.compare, is_training=is_training)[1]
    except RefusalError as refusal:
        raise refusal.args[0] from None
    except Exception as error:  # The user's code may raise anything.
        if MIXED_TRACES in str(error):
            return set()
        place = _at(line_of_error(error))
        raise ModelError(f"the model fails when it is called again{place}: {error}") from error


def rehearsed(
    module: nn.Module, examples: Any, script: Callable[["Calls"], Any], *, is_training: bool = False
) -> tuple[Any, set[str]]:
    """The result of a script that calls the module, and the buffers that were taken for constants."""

    def trace(known: KnownValues) -> tuple[Any, set[str]]:
        try:
            with preserved(module):
                torch.export.export(_Rehearsal(module, script, known, is_training), examples, strict=False)
        except _FinishedError as end:
            return end.args[0], set(known.consulted)
        raise AssertionError("a rehearsal always raises")

    return with_known_values(module, trace, is_training=is_training)


class _FinishedError(Exception):
    """Ends the export, with the script's result."""


class RefusalError(Exception):
    """Holds the error for the user, which sets it apart from those of the model's code."""


class _Rehearsal(nn.Module):
    """Exporting it gives the model the same surroundings as in its trace. No program comes of that."""

    def __init__(
        self, module: nn.Module, script: Callable[["Calls"], Any], known: KnownValues, is_training: bool
    ) -> None:
        super().__init__()
        self.module, self.script, self.known, self.is_training = module, script, known, is_training

    def forward(self, *examples: Any) -> NoReturn:
        with (
            disable_proxy_modes_tracing(),
            DataGuard(),
            noting_seeds(),
            written_out(),
            substituted(),
            eager_types(self.module),
            marked_control_flow(),
            self.known,
            Lineage() as lineage,
        ):
            raise _FinishedError(self.script(Calls(self.module, examples, lineage, self.is_training)))


class Calls:
    def __init__(self, module: nn.Module, examples: Any, lineage: Lineage, is_training: bool) -> None:
        self._module, self._examples, self.lineage = module, examples, lineage
        weights: list[Tensor] = [*module.parameters(), *module.buffers()]
        self._changing, self._fixed = (weights, []) if is_training else ([], weights)
        self._weights = {*map(id, weights)}

    def compare(self) -> dict[str, Place]:
        """Gives the places that go on changing, or may, but are not read."""
        _, start = self.state()
        first = self.call()
        _, between = self.state()
        agrees = self._try_call() == first
        places, end = self.state()

        drifting = _differences(between, end, places)
        drawn = {
            path: drifting.pop(path) for path in list(drifting) if isinstance(places[path].value, GENERATORS)
        }
        if agrees:
            # An iterator does not show whether it has moved.
            suspects = drifting | {path: each for path, each in places.items() if is_iterator(each.value)}
            if not suspects and not drawn:
                return {}
        else:
            self._refuse_generators(drawn)
            changed = _differences(start, between, places)
            carried = {
                path: each for path, each in changed.items() if self.lineage.depends_on_call(each.value)
            }
            suspects = drifting | carried or changed
        for place in reversed(suspects.values()):  # Assigning an item would bring back its tuple.
            if place.assign:
                place.assign(Sink(place.value) if agrees else Tally())
        with unreadable_draws() if drawn else contextlib.nullcontext():
            third = self._try_call()
        places, last = self.state()
        self._refuse_generators({path: each for path, each in drawn.items() if last.get(path) != end[path]})
        # What moves along a delay line is read only by a later call.
        tallies = {path for path, place in places.items() if isinstance(place.value, Tally)}
        if not agrees or third != first or tallies - suspects.keys():
            if not suspects:
                self._refuse_generators(drawn)
            line = line_of_error(third) if isinstance(third, Exception) else None
            self._refuse_state([*suspects, *drawn], line)
        return suspects

    def call(self) -> bytes:
        examples = pytree.tree_map_only(Tensor, lambda x: x.clone(), self._examples)
        self.lineage.start_call([*tensors_of(examples), *self._changing], self._fixed)
        results = [self._module(*args, **kwargs) for args, kwargs in examples]
        return self.lineage.name(refusing_tallies(results))

    def _try_call(self) -> bytes | Exception:
        try:
            with no_fresh_generators():
                return self.call()
        except Exception as error:  # The user's code may raise anything.
            return error

    def state(self) -> tuple[dict[str, Place], dict[str, object]]:
        """Each place, and what it holds in a form that can be compared."""
        places = self._snapshot().places
        return places, {
            path: self.contents(place.value) if isinstance(place.value, Tensor) else place.contents
            for path, place in places.items()
        }

    def is_weight(self, tensor: Tensor) -> bool:
        return id(tensor) in self._weights

    def contents(self, tensor: Tensor) -> object:
        return id(tensor) if self.is_weight(tensor) else self.lineage.name(tensor)

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._module)

    def _refuse_state(self, paths: list[str], line: str | None) -> NoReturn:
        _refuse_state(paths, line)

    def _refuse_generators(self, drawn: Mapping[str, Place]) -> None:
        if not drawn:
            return
        path, place = next(iter(drawn.items()))
        state = generator_state(place.value)
        line = first_line_after_which(lambda: generator_state(place.value) != state, self._try_call)
        _refuse(
            f"the model draws random numbers from {path}{_at(line)}. A compiled model would repeat the first "
            "call's; draw them with torch.rand, or pass them as an input"
        )


def _differences(
    before: Mapping[str, object], after: Mapping[str, object], places: Mapping[str, Place]
) -> dict[str, Place]:
    return {path: place for path, place in places.items() if before.get(path) != after.get(path)}


def listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more


def _at(line: str | None) -> str:
    return f" at {line}" if line else ""


def _refuse(message: str, kind: type[ModelError] = ModelError) -> NoReturn:
    raise RefusalError(kind(message))


def _refuse_state(paths: list[str], line: str | None) -> NoReturn:
    if not paths:
        _refuse(
            f"a second call of the model differs from the first{_at(line)}. It takes a value from outside "
            "PyTorch, such as a random number, the time or an iterator's next item; pass that as an input"
        )
    _refuse(
        f"the model keeps state from one call to the next in {listed(paths)}, "
        f"and reads it{_at(line) or ' again'}. A compiled model would repeat the first call; "
        "keep it in tensors whose shapes never change, or pass it as an input and return its next value",
        StateError,
    )
