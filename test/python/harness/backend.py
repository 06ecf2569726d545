"""Runs a model through `torch.compile` and in plain PyTorch."""

import copy

import torch
from torch import nn
from torch.utils import _pytree as pytree


class Using(nn.Module):
    """A function that gets the layers first, and then the arguments."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *arguments):
        return self.function(*self.layers, *arguments)


def with_backend(model, device, *, dynamic=None, fallback=False):
    options = {"device": device, "precision": "strict", "fallback": fallback}
    return torch.compile(model, backend="ferrule", fullgraph=True, dynamic=dynamic, options=options)


def leaf(*shape, place="cpu"):
    return torch.randn(shape, device=place, requires_grad=True)


def after_backward(run, model, arguments):
    """The results, the gradients of their weighted sum, and the buffers. `run` calls the model."""
    arguments = [x.detach().clone().requires_grad_(x.requires_grad) for x in arguments]
    results, generator = pytree.tree_leaves(run(*arguments)), torch.Generator().manual_seed(0)
    sum((y * torch.randn(y.shape, generator=generator).to(y.device)).sum() for y in results).backward()
    gradients = [x.grad for x in (*arguments, *model.parameters())]
    return {"results": results, "gradients": gradients, "buffers": list(model.buffers())}


def assert_agree(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4, check_device=False)


def assert_same_gradients(model, arguments, device, place, **settings):
    """PyTorch runs on the CPU, where it uses no TF32."""
    model = model if isinstance(model, nn.Module) else Using(model)
    placed = copy.deepcopy(model).to(place)
    ours = after_backward(with_backend(placed, device, **settings), placed, [x.to(place) for x in arguments])
    assert_agree(ours, after_backward(model, model, arguments))
