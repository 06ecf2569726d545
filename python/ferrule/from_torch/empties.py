"""Empty inputs and results, such as a cache before its first token. They have no data, and so no ports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ferrule.errors import InputError
from ferrule.from_torch.tensors import describe, is_empty, torch_type
from ferrule.net import DType
from ferrule.translation.imported import Flatten, Rebuild


def _types_of_empties(traced: list[Any]) -> dict[int, tuple[Sequence[Any], DType]]:
    return {index: describe(x) for index, x in enumerate(traced) if is_empty(x)}


@dataclass(frozen=True)
class WithoutEmpties:
    """A calling convention that checks and drops the empty inputs, and makes the empty results."""

    all_inputs: Flatten
    from_all_results: Rebuild
    inputs: dict[int, tuple[Sequence[Any], DType]]
    results: dict[int, tuple[Sequence[Any], DType]]

    @classmethod
    def of(
        cls, flatten: Flatten, rebuild: Rebuild, inputs: list[Any], results: list[Any]
    ) -> "WithoutEmpties":
        """The lists have what the tracer saw."""
        return cls(flatten, rebuild, _types_of_empties(inputs), _types_of_empties(results))

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        tensors = self.all_inputs(args, kwargs)
        for index, (shape, _) in self.inputs.items():
            if (given := tuple(getattr(tensors[index], "shape", ()))) != shape:
                raise InputError(f"tensor {index} must be empty, of shape {list(shape)}, got {list(given)}")
        return [x for index, x in enumerate(tensors) if index not in self.inputs]

    def rebuild(self, tensors: list[Any]) -> Any:
        results, like = list(tensors), next(iter(tensors), None)
        for index, (shape, dtype) in self.results.items():
            if isinstance(like, np.ndarray):
                results.insert(index, np.empty(shape, dtype.numpy))
            else:
                device = getattr(like, "device", None)
                results.insert(index, torch.empty(shape, dtype=torch_type(dtype), device=device))
        return self.from_all_results(results)
