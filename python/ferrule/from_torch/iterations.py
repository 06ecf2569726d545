"""Refuses a loop whose iterations differ through Python's state, since a trace holds only the first.

Most bodies change nothing. One that does is rehearsed as a model is, with its iterations for the calls.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils import _pytree as pytree

from ferrule.errors import ModelError
from ferrule.from_torch.control_flow.watching import watching
from ferrule.from_torch.lineage import Lineage
from ferrule.from_torch.lines import line_of_error
from ferrule.from_torch.python_state import Place, Snapshot, is_iterator
from ferrule.from_torch.rehearsal import Calls, RefusalError, listed
from ferrule.from_torch.stand_ins import Sink
from ferrule.from_torch.tensors import tensors_of


@contextlib.contextmanager
def watching_iterations(module: nn.Module) -> Iterator[None]:
    """For a rehearsal. What a body only adds to, such as a count of calls, cannot be read after the loop."""
    tallied: list[str] = []

    def watch(body: object, run: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        result, tallies = _Iterations(module, body, run, arguments).trace()
        for path, place in reversed(tallies.items()):
            if place.assign:
                place.assign(Sink(place.value))
            tallied.append(path)
        return result

    try:
        with watching(watch):
            yield
    except ModelError as error:
        if tallied and error.__cause__:  # The model's own code has failed, which it did not in its trace.
            raise _refusal(tallied, line_of_error(error.__cause__)) from error
        raise


def without_effects(body: object, run: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """For a trace that is not ours, where nothing shows what the model reads after the loop."""
    try:
        result, tallies = _Iterations(None, body, run, arguments).trace()
    except RefusalError as refusal:
        raise refusal.args[0] from None
    if tallies:
        raise _refusal([*tallies], None)
    return result


class _Iterations(Calls):
    def __init__(
        self, module: nn.Module | None, body: object, run: Callable[..., Any], arguments: Sequence[Any]
    ) -> None:
        super().__init__(nn.Module(), (), Lineage(), is_training=False)
        self._model, self._body, self._run, self._arguments = module, body, run, arguments

    def trace(self) -> tuple[Any, dict[str, Place]]:
        """The first iteration's result, and the places that each one adds to."""
        before = Snapshot(None, self._body)
        result = self._run(*self._arguments)
        places = Snapshot(None, self._body).places
        if all(_is_unchanged(before.places.get(path), place) for path, place in places.items()):
            return result, {}
        after = self._snapshot()
        before.restore()
        try:
            with disable_proxy_modes_tracing(), self.lineage:
                suspects = self.compare()
        finally:
            before.restore()  # It clears the caches that hold tensors from outside the trace.
            after.restore()
        # Nothing has stood in for these, so a read would not have shown.
        if unchecked := [path for path, place in suspects.items() if not place.assign]:
            self._refuse_state(unchecked, None)
        return result, {path: after.places[path] for path in suspects if path in after.places}

    def call(self) -> bytes:
        arguments = pytree.tree_map_only(Tensor, Tensor.clone, self._arguments)
        self.lineage.start_call(tensors_of(arguments), [])
        return self.lineage.name(self._run(*arguments))

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._model, self._body)

    def _refuse_state(self, paths: list[str], line: str | None) -> NoReturn:
        iterators = [path for path, place in self._snapshot().places.items() if is_iterator(place.value)]
        raise RefusalError(_refusal(paths or iterators, line))


def _is_unchanged(old: Place | None, new: Place) -> bool:
    """An iterator does not show whether it has moved."""
    if old is None or is_iterator(new.value):
        return False
    return old.value is new.value if isinstance(new.value, Tensor) else old.contents == new.contents


def _refusal(paths: list[str], line: str | None) -> ModelError:
    return ModelError(
        f"the body of a loop or a branch changes {listed(paths) or 'Python state'}"
        f"{f', which is read at {line}' if line else ''}. A body is traced once, so nothing can be passed on "
        "from the body in Python; carry the value as a tensor, index a tensor by the counter, or write a "
        "Python `for`"
    )
