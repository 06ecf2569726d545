"""Tells the calls that write into a tensor by their names, as not every tensor counts its changes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.utils import _pytree as pytree

_IN_PLACE = re.compile(r"(?!requires_grad|detach)_?[a-z].*_(\..*)?|__(setitem|i(?!nvert|nt|ndex|ter).*)__")


def written_by(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    is_in_place = _IN_PLACE.fullmatch(getattr(function, "__name__", "")) or kwargs.get("inplace")
    targets = pytree.tree_leaves((args[:1] if is_in_place else (), kwargs.get("out")))
    return [each for each in targets if isinstance(each, Tensor)]
