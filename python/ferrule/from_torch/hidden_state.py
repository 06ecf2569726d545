"""State that a model keeps outside its buffers: in an attribute, a list or a cache object.

While the model is traced, each such tensor has a buffer. A hook hands the model a copy of that before the
call, and another writes back what the model has left in its place.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torch import Tensor, nn

from ferrule.errors import StateError
from ferrule.from_torch.control_flow.watching import unwatched, watching
from ferrule.from_torch.lineage import is_borrowed, storage_of
from ferrule.from_torch.program import TRACING, Arguments
from ferrule.from_torch.python_state import Place, Snapshot
from ferrule.from_torch.quiet import quietly
from ferrule.from_torch.rehearsal import Calls, rehearsed

# The paths of the places that hold one tensor.
_Group = Sequence[str]
_Result = TypeVar("_Result")


def with_hidden_state(module: Any, examples: Arguments | None, translate: Callable[[], _Result]) -> _Result:
    """Translates once more, if the first try is refused for state whose shape is fixed."""
    try:
        return translate()
    except StateError:
        if not (isinstance(module, nn.Module) and examples and (groups := _find(module, examples))):
            raise
    with TRACING, _Adoption(module, groups).applied():
        return translate()


def _find(module: nn.Module, examples: Arguments) -> list[_Group]:
    # Whatever fails here has been reported by the first try.
    with TRACING, quietly(), watching(unwatched), contextlib.suppress(Exception):
        groups: list[_Group] = rehearsed(module, (examples,), _changing_tensors)[0]
        return groups
    return []


def _changing_tensors(calls: Calls) -> list[_Group]:
    """None are given if a write to one would show in another that is not always the same tensor."""
    moments, changed, written = [_tensors(calls.state()[0])], set[str](), list[set[str]]()
    for _ in range(2):
        before = {path: (calls.contents(x), calls.lineage.last_write(x)) for path, x in moments[-1].items()}
        calls.call()
        after = _tensors(calls.state()[0])
        changed |= {path for path in before.keys() & after if calls.contents(after[path]) != before[path][0]}
        memory = defaultdict[object, set[str]](set)
        for path, x in moments[-1].items():
            if calls.lineage.last_write(x) != before[path][1] and not calls.is_weight(x):
                memory[storage_of(x)].add(path)
        written += memory.values()
        moments.append(after)
    groups = defaultdict[object, list[str]](list)
    for path in moments[0]:
        held = [moment.get(path) for moment in moments]
        if path in changed and len({x if x is None else (str(x.shape), x.dtype) for x in held}) == 1:
            groups[tuple(map(id, held))].append(path)
    is_separable = all(any(paths <= {*group} for group in groups.values()) for paths in written)
    return list(groups.values()) if is_separable else []


def _tensors(places: Mapping[str, Place]) -> dict[str, Tensor]:
    """A buffer could not follow an array whose memory a tensor borrows."""
    held = {path: each.value for path, each in places.items() if each.assign}
    return {path: x for path, x in held.items() if isinstance(x, Tensor) and not is_borrowed(x)}


class _Adoption:
    def __init__(self, module: nn.Module, groups: Sequence[_Group]) -> None:
        self._module, self._groups = module, groups
        # The name of each group's buffer, and what its places held before the call.
        self._buffers: list[str] = []
        self._originals: list[Tensor] = []

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        module, places = self._module, Snapshot(self._module).places
        buffers = {f"self.{name}": name for name, _ in module.named_buffers(remove_duplicate=False)}
        with contextlib.ExitStack() as stack:
            for paths in self._groups:
                name = next((buffers[path] for path in paths if path in buffers), None)
                if name is None:
                    name = _unused_name(module, paths[0])
                    module.register_buffer(name, places[paths[0]].value.detach().clone(), persistent=False)
                    stack.callback(delattr, module, name)
                self._buffers.append(name)
            stack.enter_context(module.register_forward_pre_hook(self._hand_out, prepend=True))
            stack.enter_context(module.register_forward_hook(self._take_back))
            yield

    def _hand_out(self, module: nn.Module, _args: Any) -> None:
        places = Snapshot(module).places
        self._originals = [places[paths[0]].value for paths in self._groups]
        _assign(places, self._groups, [module.get_buffer(name).clone() for name in self._buffers])

    def _take_back(self, module: nn.Module, _args: Any, _result: Any) -> None:
        places = Snapshot(module).places
        _assign(places, self._groups, self._originals)
        for name, paths in zip(self._buffers, self._groups, strict=True):
            module.get_buffer(name).copy_(places[paths[0]].value.detach())


def _assign(places: Mapping[str, Place], groups: Sequence[_Group], tensors: Sequence[Tensor]) -> None:
    for paths, tensor in zip(groups, tensors, strict=True):
        for assign in filter(None, (places[path].assign for path in paths)):
            assign(tensor)


def _unused_name(module: nn.Module, path: str) -> str:
    name = "_".join(["state", *re.findall(r"\w+", path.removeprefix("self."))])
    while hasattr(module, name):
        name += "_"
    return name
