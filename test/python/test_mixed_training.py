"""Steps in 16 bits whose layers are large enough for the arrangements that real models get."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import ferrule
from harness.driver import inspect
from harness.training import UNUSED, OfParameters, first_gradients, weighted_sum

# For f16, whose roundings hide less than those of bf16.
BOUND = 2e-3

pytestmark = pytest.mark.usefixtures("seeded")


def compile_step(model, loss_fn, batch, device, precision="f16"):
    optimizer = torch.optim.SGD(model.parameters(), 0, momentum=0.9)
    return ferrule.compile_training(
        model, loss_fn, optimizer, batch, device=device, precision=precision, loss_scale=None
    )


def plan_of(step):
    step.save("step.ferrule")
    return inspect("step.ferrule")


def check(model, loss_fn, batch, device, precision="f16", bound=BOUND):
    """Compares the loss and each gradient with PyTorch's in float64, and returns the plan."""
    step = compile_step(model, loss_fn, batch, device, precision)
    loss, found = step(*batch), first_gradients(step)
    exact = copy.deepcopy(model).double()
    x, target = (each.double() if each.is_floating_point() else each for each in batch)
    wanted = loss_fn(exact(x), target)
    wanted.backward()
    assert loss.item() == pytest.approx(wanted.item(), rel=10 * bound, abs=0.5)
    for name, parameter in exact.named_parameters():
        assert (found[name] - parameter.grad).norm() <= bound * parameter.grad.norm(), name
    return plan_of(step)


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (64, {"kernel_size": 3, "padding": 1}),
        (64, {"kernel_size": (3, 2), "stride": 2, "dilation": (1, 2)}),
        (24, {"kernel_size": 1, "stride": 2}),
        (24, {"kernel_size": 3, "padding": 1}),
        (32, {"kernel_size": 3, "groups": 2}),
    ],
)
def test_the_gradients_of_convolutions(channels, options, device):
    model = nn.Sequential(nn.Conv2d(8, channels, 1), nn.Tanh(), nn.Conv2d(channels, 16, **options), nn.Tanh())
    x = torch.randn(4, 8, 19, 18)
    check(model, weighted_sum, (x, torch.randn_like(model(x))), device)


def test_a_weights_gradient_in_parts(device):
    model = nn.Sequential(nn.Conv2d(8, 64, 1), nn.Tanh(), nn.Conv2d(64, 8, (1, 2), bias=False), nn.Tanh())
    x = torch.randn(32, 8, 32, 33)
    check(model, weighted_sum, (x, torch.randn_like(model(x)) / 16), device)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_between_products(approximate, device):
    model = nn.Sequential(nn.Linear(32, 128), nn.GELU(approximate), nn.Linear(128, 32))
    check(model, weighted_sum, (3 * torch.randn(200, 32), torch.randn(200, 32)), device)


def scaled_and_shifted(normalize):
    return lambda x, gain, shift: normalize(x + 3, gain, shift).tanh()


@pytest.mark.parametrize(
    ("shape", "normalize"),
    [
        ((4, 64, 64, 64), lambda x, *affine: F.batch_norm(x, None, None, *affine, training=True)),
        ((16384, 64), lambda x, *affine: F.layer_norm(x, (64,), *affine)),
    ],
    ids=["batch", "layer"],
)
def test_a_large_norm(shape, normalize, device):
    model = OfParameters(scaled_and_shifted(normalize), torch.randn(shape), *torch.randn(2, 64))
    check(model, weighted_sum, (UNUSED, torch.randn(shape)), device, "strict", bound=1e-5)


def test_cross_entropy_stores_only_the_gradient_of_its_logits(device):
    classes = torch.randint(4100, (256,))
    classes[:3] = torch.tensor([0, 4099, -100])
    model = OfParameters(lambda x: x, 5 * torch.randn(256, 4100))
    plan = check(model, F.cross_entropy, (UNUSED, classes), device, "strict", bound=1e-5)
    assert plan["workspace_bytes"] < 1.1 * model.values[0].nbytes


class Blocks(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(16, 256), nn.Tanh(), nn.Dropout(0.1), nn.Linear(256, 16))
            for _ in range(6)
        )
        self.first = nn.Linear(16, 16)

    def forward(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = x + self.call(block, x)
        return x


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_saves_memory_and_changes_no_gradient(reentrant, device):
    batch, steps = torch.randn(2, 512, 16).unbind(), []
    for call in (lambda block, x: block(x)), (lambda block, x: checkpoint(block, x, use_reentrant=reentrant)):
        torch.manual_seed(0)
        steps.append(compile_step(Blocks(call), F.mse_loss, batch, device, "strict"))
        steps[-1](*batch)
    torch.testing.assert_close(*map(first_gradients, steps))
    kept, recomputed = (plan_of(step)["workspace_bytes"] for step in steps)
    assert recomputed < kept / 2


@pytest.mark.parametrize(("rows", "is_in_lanes"), [(8, False), (1 << 15, True)])
def test_a_wide_graph_of_heavy_launches_runs_in_two_lanes(rows, is_in_lanes):
    model = nn.Sequential(*(nn.Linear(128, 128, bias=False) for _ in range(17)))
    launches = plan_of(compile_step(model, F.mse_loss, torch.zeros(2, rows, 128).unbind(), "sim"))["launches"]
    roots = [each for each in launches if not each["after"]]
    assert (len(roots) <= 2) == is_in_lanes


def test_a_sum_over_pixels_sees_no_other_group(device):
    class Correlations(nn.Module):
        def forward(self, x, y):
            return F.conv2d(x.permute(3, 0, 1, 2), y.permute(0, 3, 1, 2).flatten(0, 1)[:, None], groups=2)

    x, y = torch.randn(2, 19, 21, 64).half(), torch.randn(2, 17, 19, 8).half()
    x[1, 0, 0] = torch.inf
    found = ferrule.compile(Correlations(), (x, y), device=device)(x, y)
    exact = Correlations()(x.double(), y.double())
    torch.testing.assert_close(found[:, :8].double(), exact[:, :8], rtol=BOUND, atol=BOUND)
