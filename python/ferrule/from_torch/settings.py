"""What PyTorch's settings and a model's tensors say about how to compile it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree


def tf32_use() -> str:
    """The value of `--tf32` that lets TF32 in just where PyTorch would on a GPU."""
    backends: Any = torch.backends
    convs, products = (each.fp32_precision == "tf32" for each in (backends.cudnn.conv, backends.cuda.matmul))
    if convs == products:
        return "all" if convs else "none"
    return "convs" if convs else "products"


def tensors_with(model: Any, examples: Sequence[Any]) -> list[Any]:
    """The examples, however they are nested, and then the model's own tensors."""
    own: list[Any] = []
    if isinstance(model, torch.nn.Module | ExportedProgram):
        own = [*model.parameters(), *model.buffers()]
    return [*pytree.tree_leaves(examples), *own]
