"""The table from ATen op to decomposition.

A decomposition takes the op's arguments as the model gave them, so it needs the schema's names and defaults.
Unlike a translator, it does not make the op available for training.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Decomposition = TypeVar("Decomposition", bound=Callable[..., Any])

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def decomposes(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    def enter(decomposition: Decomposition) -> Decomposition:
        DECOMPOSITIONS.update(dict.fromkeys(ops, decomposition))
        return decomposition

    return enter
