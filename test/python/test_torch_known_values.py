"""Models that read a tensor's elements while they are traced."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn, tensor

import ferrule
from harness.modules import Holder, compiled
from harness.translation import check, check_refused, run


def holding(function, *, persistent=False):
    model = Holder(function, table=tensor([1, 2, 3]), weight=nn.Parameter(torch.ones(3)))
    model.view, model.source = model.weight.detach()[1:], tensor([0.0, 1, 1])
    model.register_buffer("flags", tensor([True, False, True]), persistent=persistent)
    return model


def test_checks_on_constants():
    def forward(self, x):
        steps = torch.arange(4)
        steps[1:].mul_(2)
        assert torch.equal(steps, tensor([0, 2, 4, 6]))
        assert 4 in steps
        assert torch.ones_like(x).all()
        x = x * (2 if self.flags.all() else 3) + float(self.table.sum() / 4)
        return x[: int(self.flags.sum())], x[self.source.nonzero()[:, 0]], x.split((self.table[:2]).tolist())

    check(holding(forward), randn(3))


def changed_through_a_view(_self, x):
    zeros = torch.zeros(3)
    zeros[1:].add_(x[1:])
    return x if zeros.any() else -x


def changed_by_a_norm(_self, x):
    mean = torch.zeros(1)
    F.batch_norm(x[:, None], mean, torch.ones(1), training=True)
    return x if mean.any() else -x


REFUSED = {
    "an input": lambda _self, x: x if (x * 0).any() else -x,
    "a constant that an input changes": changed_through_a_view,
    "a constant that a norm changes": changed_by_a_norm,
    "a parameter": lambda self, x: x if self.weight.all() else -x,
    "a kept view of a parameter": lambda self, x: x if (self.view + 1).all() else -x,
    "a buffer of the state_dict": lambda self, x: x if self.flags.all() else -x,
    "a random number": lambda _self, x: x if torch.rand(()) < 0.5 else -x,
    "a loop's counter": lambda _self, x: x + ferrule.loop(2, lambda i, y: y + 1 if i else y, torch.ones(3)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_a_branch_on(name):
    check_refused("depends on a tensor's values", holding(REFUSED[name], persistent=True), randn(3))


def test_a_buffer_is_no_constant_in_training():
    def forward(self, x):
        self.flags.logical_not_()
        return x * self.weight * self.flags.sum().item()

    model = holding(forward)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.raises(ferrule.UnsupportedError, match="_local_scalar_dense"):
        ferrule.compile_training(model, F.mse_loss, optimizer, (randn(3), randn(3)), device="reference")


def test_an_answer_that_depends_on_a_dynamic_size_is_not_reused():
    model = Holder(lambda _self, x: x * (torch.arange(len(x)) > 40).sum().item()).eval()
    shapes = (({0: torch.export.Dim("n", max=64)},),)
    with pytest.warns(UserWarning, match="compiled for each size"):
        ours = compiled(model, randn(4), dynamic_shapes=shapes)
    torch.testing.assert_close(ours(x := randn(45)), model(x))


@torch.no_grad()
def test_a_causal_encoder_follows_a_new_mask():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = Holder(lambda self, x: self.encoder(x, mask=self.mask), encoder=nn.TransformerEncoder(layer, 1))
    model.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(4))
    ours = compiled(model, x := randn(2, 4, 8))
    torch.testing.assert_close(ours(x), model(x))
    model.mask = model.mask.T.contiguous()
    ours.set_weights(model.state_dict())
    torch.testing.assert_close(ours(x), model(x))


def test_a_negative_variance_gives_nan_where_pytorch_raises():
    def loss(x, variance):
        return F.gaussian_nll_loss(x, x + 1, variance, reduction="none")

    x, variance = torch.zeros(3), tensor([2.0, 0, -1])
    expected = F.pad(loss(x[:2], variance[:2]), (0, 1), value=math.nan)
    torch.testing.assert_close(run(loss, x, variance), expected, equal_nan=True)
