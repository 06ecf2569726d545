"""The dropout between the layers of a recurrent stack."""

import functools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import _pytree as pytree

import ferrule
from harness.training import assert_trains_alike, compile_step

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")

LAYERS = {
    "lstm": functools.partial(nn.LSTM, 3, 4, 2),
    "lstm_projected": functools.partial(nn.LSTM, 3, 4, 2, proj_size=2, bidirectional=True, batch_first=True),
    "gru": functools.partial(nn.GRU, 3, 4, 3, bias=False),
    "tanh": functools.partial(nn.RNN, 3, 4, 2, bidirectional=True),
    "relu": functools.partial(nn.RNN, 3, 4, 2, nonlinearity="relu"),
}


class Flattened(nn.Module):
    """Returns the outputs and the last states as one tensor."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return torch.cat([each.flatten() for each in pytree.tree_leaves(self.layer(x))])


def model_and_batch(name, rate):
    torch.manual_seed(0)
    model, x = Flattened(LAYERS[name](dropout=rate)), torch.randn(2, 2, 3)
    return model, (x, torch.randn_like(model(x)))


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_each_step_draws_other_masks(name):
    model, batch = model_and_batch(name, 0.5)
    step = compile_step(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.0), batch)
    assert len({float(step(*batch)) for _ in range(3)}) == 3


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("rate", [1e-9, 1.0])
@pytest.mark.parametrize("name", LAYERS)
def test_rates_that_leave_nothing_to_chance_train_as_in_pytorch(name, rate):
    model, batch = model_and_batch(name, rate)
    assert_trains_alike(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), batch)


@pytest.mark.parametrize("name", ["lstm", "gru", "tanh", "relu"])
def test_inference_needs_eval_mode(name):
    model, (x, _) = model_and_batch(name, 0.5)
    with pytest.raises(ferrule.UnsupportedError, match=r"eval\(\)"):
        ferrule.compile(model, (x,), device="reference")
    torch.testing.assert_close(ferrule.compile(model.eval(), (x,), device="reference")(x), model(x))
