"""Objects that take the place of a value for one call, and raise if the model reads it."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ferrule.from_torch.patching import replaced

_DRAWS = [(module, name) for module in (random, np.random) for name in ("random", "uniform")]
_DRAWS += [(np.random, "rand")]
_ACCUMULATING = {"add", "sub", "max", "min", "maximum", "minimum", "cat"}


class Tally:
    """Stands in for a counter or a log. It can be added to, but not read."""

    def __add__(self, _other: object) -> "Tally":
        return self

    __sub__ = __add__

    def append(self, _item: object) -> None:
        """Nothing will read it."""

    extend = append

    def _refuse(self, _other: object = None) -> NoReturn:
        raise RuntimeError("the state is read")  # Python would answer a TypeError by trying another operator.

    __bool__ = __eq__ = __hash__ = __iter__ = _refuse


class Sink(Tally):
    """A tally that also absorbs what it is combined with, so an error may come far from the read."""

    __array_ufunc__ = None
    __radd__ = __rsub__ = Tally.__add__

    def __init__(self, value: object) -> None:
        self._kind = type(value) if type(value) in (int, float) else Sink
        self._is_array = isinstance(value, np.ndarray) and value.dtype != object

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance(n, int) and n > 9` must reach the comparison."""
        return self._kind

    def __next__(self) -> "Sink":
        return self

    def __getitem__(self, _index: object) -> "Sink":
        return self if self._is_array else self._refuse()

    def __setitem__(self, index: object, _item: object) -> None:
        self[index]

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, _args: Any = (), kwargs: Any = None) -> "Sink":
        sink = cls(None)
        return sink if function.__name__ in _ACCUMULATING and "out" not in (kwargs or {}) else sink._refuse()


def refusing_tallies(results: Any) -> Any:
    """To return a tally is to read it."""
    return pytree.tree_map_only(Tally, Tally._refuse, results)


def unreadable_draws() -> contextlib.AbstractContextManager[None]:
    """The uniform draws of `random` and `numpy.random` give sinks, and use no generator."""
    return replaced(_DRAWS, lambda *_args, **_kwargs: Sink(0.0))


def no_fresh_generators() -> contextlib.AbstractContextManager[None]:
    """Making a generator without a seed raises. No state would show its draws."""

    def with_a_seed(original: Callable[..., object], *args: object, **kwargs: object) -> object:
        if all(each is None or isinstance(each, random.Random) for each in (*args, *kwargs.values())):
            raise RuntimeError("a generator has no seed")
        return original(*args, **kwargs)

    return replaced([(np.random, "default_rng"), (random.Random, "seed")], with_a_seed)


@contextlib.contextmanager
def noting_seeds() -> Iterator[list[object]]:
    """`torch.manual_seed` only adds its argument to the list."""
    seeds: list[object] = []

    def note(_usual: object, seed: object) -> torch.Generator:
        seeds.append(seed)
        return torch.default_generator

    with replaced([(torch, "manual_seed"), (torch.random, "manual_seed")], note):
        yield seeds
