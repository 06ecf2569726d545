"""A module made of a few steps, which can be pickled before it is built, and printed."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from models import Function
from networks import calibrate, randomise_batch_norm

Step: TypeAlias = "partial[Any]"  # of a module's class, or of a function of tensors


def add_input(x: Tensor, residual: Tensor) -> Tensor:
    """As a step, it takes the chain's last input."""
    return x + residual


def concat(*tensors: Tensor, dim: int) -> Tensor:
    return torch.cat(tensors, dim)


def top_values(x: Tensor, k: int, dim: int) -> Tensor:
    """The indices could not be checked, since PyTorch leaves the order of ties open."""
    return x.topk(k, dim).values


class Chain(nn.Module):
    """The first step takes the inputs, and each other one the result before it."""

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__()
        self.steps = nn.ModuleList(map(_build, steps))
        self.adding = next((index for index, step in enumerate(steps) if step.func is add_input), None)

    def forward(self, *inputs: Tensor) -> Tensor:
        operands = inputs if self.adding is None else inputs[:-1]
        for index, step in enumerate(self.steps):
            operands = (step(*operands, inputs[-1]) if index == self.adding else step(*operands),)
        return operands[0]


def describe(steps: Sequence[Step]) -> str:
    """In PyTorch's notation."""

    def call(step: Step) -> str:
        arguments = [*map(repr, step.args), *(f"{name}={value!r}" for name, value in step.keywords.items())]
        return f"{step.func.__name__}({', '.join(arguments)})"

    return " > ".join(map(call, steps))


def _build(step: Step) -> nn.Module:
    if not isinstance(step.func, type):
        return Function(step)
    module = step()
    is_batch_norm = isinstance(module, nn.modules.batchnorm._BatchNorm)
    return randomise_batch_norm(module) if is_batch_norm else calibrate(module)
