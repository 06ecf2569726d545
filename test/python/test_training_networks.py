"""Whole networks train as they do in PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

import ferrule
from accuracy import relative_error
from harness.training import compile_step, eager_step, first_gradients, in_float64
from networks import FilmResidual, calibrate, mlp
from training import FerruleMasks
from transformer_networks import Gpt2

BOUND = 1e-3


class SmallUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.down = FilmResidual(2, 16, 6), nn.Conv1d(16, 16, 3, 2, 1)
        self.middle, self.up = FilmResidual(16, 16, 6), nn.ConvTranspose1d(16, 16, 4, 2, 1)
        self.head = nn.Conv1d(32, 2, 1)

    def forward(self, sample, condition):
        skip = self.first(sample, condition)
        return self.head(torch.cat([self.up(self.middle(self.down(skip), condition)), skip], 1))


def conv_net(rate):
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Dropout2d(rate)),
        *(nn.Flatten(), nn.Linear(128, 10)),
    )


def digits_mlp(rate):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Dropout(rate), nn.Linear(128, 10))


def regression(model, *shapes):
    return model, F.mse_loss, [torch.randn(shape) for shape in shapes]


NETWORKS = {
    "mlp": lambda: regression(mlp((96, 64, 48, 32, 16)).eval(), (40, 96), (40, 16)),
    "mlp_with_dropout": lambda: regression(mlp((96, 64, 48, 32, 16)), (40, 96), (40, 16)),
    "conv": lambda: (
        calibrate(conv_net(0), torch.randn(8, 1, 8, 8)).train(),
        F.cross_entropy,
        [torch.randn(8, 1, 8, 8), torch.arange(8)],
    ),
    "unet": lambda: regression(calibrate(SmallUNet()), (4, 2, 8), (4, 6), (4, 2, 8)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_and_ten_losses(name, device):
    torch.manual_seed(0)
    model, loss_fn, batch = NETWORKS[name]()
    step = compile_step(model, loss_fn, torch.optim.SGD(model.parameters(), 0.02, 0.9), batch, device)
    step.seed(5)
    exact, exact_batch = in_float64(model, batch)
    optimizer = torch.optim.SGD(exact.parameters(), 0.02, 0.9)
    for number in range(10):
        with FerruleMasks(5, number):
            expected = eager_step(exact, loss_fn, optimizer, exact_batch)
        assert relative_error(step(*batch), expected) <= BOUND
        if number == 0:
            gradients = first_gradients(step)
            pairs = [(gradients[key].flatten(), x.grad.flatten()) for key, x in exact.named_parameters()]
            assert relative_error(*map(torch.cat, zip(*pairs, strict=True))) <= BOUND
    model.load_state_dict(step.state_dict())
    for key, x in exact.state_dict().items():
        assert relative_error(model.state_dict()[key], x) <= BOUND, key


@pytest.mark.parametrize(
    ("network", "device"),
    [
        (digits_mlp, "sim"),
        pytest.param(digits_mlp, "cuda", marks=pytest.mark.gpu),
        pytest.param(conv_net, "cuda", marks=pytest.mark.gpu),  # It takes a minute on the simulator.
    ],
)
def test_learns_digits(network, device):
    torch.manual_seed(0)
    digits = load_digits()
    images, labels = torch.tensor(digits.images).float()[:, None] / 8 - 1, torch.tensor(digits.target)
    seen, held_out = torch.randperm(len(labels)).split(1408)
    model = network(0.1)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    example = images[:128], labels[:128]
    step = ferrule.compile_training(model, nn.CrossEntropyLoss(), optimizer, example, device=device)
    for rate in 0.02, 0.02, 0.02, 0.01, 0.01, 0.003:
        step.set(lr=rate)
        for rows in seen[torch.randperm(len(seen))].split(128):
            step(images[rows], labels[rows])
    model.load_state_dict(step.state_dict())
    assert (model.eval()(images[held_out]).argmax(1) == labels[held_out]).float().mean() >= 0.95


def chain_of_tokens(count, length, vocabulary):
    """Each token is one of four that may follow the one before, so the loss cannot fall below log 4."""
    followers, tokens = torch.randint(vocabulary, (vocabulary, 4)), [torch.randint(vocabulary, (count,))]
    for _ in range(length):
        tokens.append(followers[tokens[-1], torch.randint(4, (count,))])
    return torch.stack(tokens, 1)


@pytest.mark.torch_cuda
def test_a_small_gpt_in_bf16_follows_autocast_for_300_steps():
    torch.manual_seed(0)
    model = Gpt2(512, 64, layers=2, width=128, heads=2).cuda()
    batches = [(x[:, :-1], x[:, 1:].flatten()) for x in chain_of_tokens(300 * 16, 64, 512).cuda().split(16)]
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    step = compile_step(model, F.cross_entropy, optimizer, batches[0], "cuda", "bf16")
    ours = torch.stack([step(*batch) for batch in batches])
    mixed = torch.autocast("cuda", torch.bfloat16)(model)
    theirs = torch.stack(
        [eager_step(mixed, lambda y, t: F.cross_entropy(y.float(), t), optimizer, x) for x in batches]
    )
    assert theirs[-1] < theirs[0] / 3
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0)
