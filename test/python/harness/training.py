"""Trains a model with Ferrule and with PyTorch."""

import copy

import torch
from torch import nn

import ferrule
from ferrule.training.names import optimizer_state


class OfParameters(nn.Module):
    """Ignores its input, and returns a function of its parameters."""

    def __init__(self, function, *tensors):
        super().__init__()
        self.function, self.values = function, nn.ParameterList(x.clone() for x in tensors)

    def forward(self, _x):
        return self.function(*self.values)


UNUSED = torch.zeros(1)


def weighted_sum(y, target):
    """Its gradient is the target."""
    return (y * target).sum()


def compile_step(model, loss_fn, optimizer, batch, device="reference", precision="strict", **options):
    return ferrule.compile_training(
        model, loss_fn, optimizer, batch, device=device, precision=precision, **options
    )


def eager_step(model, loss_fn, optimizer, batch):
    optimizer.zero_grad()
    loss = loss_fn(model(*batch[:-1]), batch[-1])
    loss.backward()
    optimizer.step()
    return loss.detach()


def in_float64(model, batch):
    return copy.deepcopy(model).double(), [x.double() if x.is_floating_point() else x for x in batch]


def first_gradients(step):
    """After one step of SGD with momentum, the velocities are the gradients."""
    prefix = optimizer_state("", "momentum_buffer")
    weights = step.get_weights().items()
    return {name.removeprefix(prefix): torch.from_numpy(x) for name, x in weights if name.startswith(prefix)}


def assert_same_state(step, model, tolerance=1e-5):
    expected = {
        name: (x.float() if x.is_floating_point() else x).cpu() for name, x in model.state_dict().items()
    }
    torch.testing.assert_close(step.state_dict(), expected, rtol=tolerance, atol=tolerance)


def changes_since(before, step):
    """The names of the states that differ from those of an earlier `get_weights`."""
    return {name for name, x in step.get_weights().items() if x.tobytes() != before[name].tobytes()}


def assert_trains_alike(model, loss_fn, optimizer, batch, steps=2, device="reference"):
    """Compiles first, and then advances both the step and PyTorch's own objects."""
    step = compile_step(model, loss_fn, optimizer, batch, device)
    for _ in range(steps):
        torch.testing.assert_close(step(*batch), eager_step(model, loss_fn, optimizer, batch))
    assert_same_state(step, model)
    return step
