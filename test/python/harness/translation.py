"""Compares a function of tensors, compiled, with PyTorch's own result."""

import copy

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

import ferrule
from ferrule.from_torch import import_module
from models import Function


def _module(model):
    return (model if isinstance(model, nn.Module) else Function(model)).eval()


def run(model, *inputs, device="reference"):
    return ferrule.compile(_module(model), inputs, device=device, precision="strict")(*inputs)


@torch.no_grad()
def check(model, *inputs, device="reference", rtol=2e-5, atol=2e-5, exact=False):
    """With `exact`, PyTorch computes in float64."""
    actual = run(model, *inputs, device=device)
    given = [x.double() if exact and x.is_floating_point() else x for x in inputs]
    expected = _module(model)(*given)
    pairs = zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True)
    for index, (result, twin) in enumerate(pairs):
        bounds = {"rtol": rtol, "atol": atol} if twin.is_floating_point() else {}
        rounded = twin.to(result.dtype) if exact else twin
        torch.testing.assert_close(
            result, rounded, **bounds, equal_nan=True, msg=lambda text, i=index: f"output {i}: {text}"
        )


@torch.no_grad()
def check_calls(model, *calls, device="reference", **options):
    """One compiled model must follow PyTorch through all the calls, in its results and in their arguments."""
    twin = copy.deepcopy(_module(model))
    ours = ferrule.compile(_module(model), calls[0], device=device, precision="strict", **options)
    for inputs in calls:
        own, others = copy.deepcopy(inputs), copy.deepcopy(inputs)
        actual, expected = (ours(*own), own), (twin(*others), others)
        torch.testing.assert_close(actual, expected, rtol=2e-5, atol=2e-5, equal_nan=True)
    return ours


def check_refused(reason, model, *inputs):
    with pytest.raises(ferrule.ModelError, match=reason):
        import_module(_module(model), inputs)
