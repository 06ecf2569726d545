"""Finds a model's large constants in a file that may number them otherwise.

`$constant.N` counts what the importer made before it, which differs between releases and between a training
step and its model. The order of the constants does not.
"""

from collections import defaultdict
from collections.abc import Mapping

from ferrule.errors import InputError
from ferrule.net import Array
from ferrule.net.function import CONSTANT_PREFIX


def is_constant(name: str) -> bool:
    return name.startswith(CONSTANT_PREFIX)


def restore_constants(own: Mapping[str, Array], saved: Mapping[str, Array]) -> dict[str, Array]:
    """The values that `saved` gives each of the model's `own` constants.

    Most are computed, and so are there unchanged. One that is not, such as a table that `__init__` draws at
    random, takes the saved one of its shape and type that no other accounts for.
    """
    if saved.keys() == own.keys() and all(_type_of(saved[name]) == _type_of(own[name]) for name in own):
        return dict(saved)
    restored, theirs = dict(own), _by_type(saved)
    for kind, ours in _by_type(own).items():
        changed = [name for content, name in ours.items() if content not in theirs[kind]]
        spare = [name for content, name in theirs[kind].items() if content not in ours]
        if changed and spare and len(changed) != len(spare):
            raise InputError(f"cannot tell which of the saved constants {spare} are the model's {changed}")
        restored |= {name: saved[other] for name, other in zip(changed, spare, strict=False)}
    return restored


def _type_of(array: Array) -> object:
    return array.shape, array.dtype


def _by_type(constants: Mapping[str, Array]) -> defaultdict[object, dict[bytes, str]]:
    """For each shape and type, the first name of each content, in order."""
    groups = defaultdict[object, dict[bytes, str]](dict)
    for name in sorted(constants, key=lambda name: (len(name), name)):
        array = constants[name]
        groups[_type_of(array)].setdefault(array.tobytes(), name)
    return groups
