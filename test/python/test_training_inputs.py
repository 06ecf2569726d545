"""What a step takes: keywords, a model's own loss, noise, smaller batches and dynamic shapes."""

import copy
import pickle
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.utils.checkpoint import checkpoint

import ferrule
from harness.training import assert_same_state, changes_since, compile_step, eager_step, first_gradients
from training import FerruleMasks


class Calling(nn.Module):
    """Its forward pass is a function of a layer and the arguments."""

    def __init__(self, function, layer=None):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.layer = function, layer or nn.Linear(4, 3)

    def forward(self, x, **keywords):
        return self.function(self.layer, x, **keywords)


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)


def rows(count):
    return torch.randn(count, 4), torch.randn(count, 3)


def normed():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.BatchNorm1d(4), nn.Linear(4, 3))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y, loss: {"logits": y, "loss": loss},
        lambda y, loss: SimpleNamespace(logits=y, loss=loss),
        lambda y, loss: (y, loss),
    ],
    ids=["mapping", "attribute", "tuple"],
)
def test_a_model_gives_its_own_loss(wrap):
    model = Calling(lambda layer, x, labels: wrap(layer(x), F.mse_loss(layer(x), labels)))
    (x, y), optimizer = rows(5), sgd(model)
    step = compile_step(model, None, optimizer, (), kwargs={"labels": y, "x": x})
    torch.testing.assert_close(step(x=x, labels=y), eager_step(model.layer, F.mse_loss, optimizer, (x, y)))
    torch.testing.assert_close(step(x, labels=y), eager_step(model.layer, F.mse_loss, optimizer, (x, y)))
    assert_same_state(step, model)


def test_a_result_without_a_loss_is_refused():
    model = Calling(lambda layer, x: {"logits": layer(x), "loss": None})
    with pytest.raises(ferrule.ModelError, match="may need its labels"):
        compile_step(model, None, sgd(model), rows(2)[:1])


def fixing_a_count(x):
    torch._check((count := (x > 0).sum().item()) == 2)
    return x * count


def checking(check):
    return lambda x: (check(x), x)[1]


@pytest.mark.parametrize(
    "prepare",
    [
        pytest.param(fixing_a_count, id="a constant"),
        pytest.param(checking(lambda x: torch._check(x.sum().item() < 3)), id="a float"),
        pytest.param(checking(lambda x: torch._check_tensor_all(x < 4)), id="a tensor"),
        pytest.param(checking(lambda x: torch._check(x[x > 0].numel() % 2 == 0)), id="a selection"),
    ],
)
def test_a_broken_condition_gives_nan_and_no_gradient(prepare):
    model, y = Calling(lambda layer, x: layer(prepare(x))), torch.ones(1, 3)
    good, bad = torch.tensor([[[1.0, -2, 3, -4]], [[1, -2, 3, 4]]])
    step = compile_step(model, F.mse_loss, optimizer := sgd(model), (good, y))
    assert step(bad, y).isnan()
    torch.testing.assert_close(step(good, y), eager_step(model, F.mse_loss, optimizer, (good, y)))
    assert_same_state(step, model)


def test_keywords_go_to_the_model_beside_a_target():
    model = Calling(lambda layer, x, Mask, power: (layer(x) * Mask) ** power)  # noqa: N803
    (x, y), mask, optimizer = rows(5), torch.rand(3), sgd(model)
    step = compile_step(model, F.mse_loss, optimizer, (x, y), kwargs={"Mask": torch.ones(3), "power": 2})
    for loss in step(x, y, power=2, Mask=mask), step.run(x=x, target=y, Mask=mask):
        expected = eager_step(lambda x: model(x, Mask=mask, power=2), F.mse_loss, optimizer, (x, y))
        torch.testing.assert_close(loss, expected)
    with pytest.raises(ferrule.InputError, match="compiled for power=2"):
        step(x, y, Mask=mask, power=3)


class Diffusion(nn.Module):
    """It keeps what it draws, for PyTorch to repeat the step with."""

    def __init__(self):
        super().__init__()
        self.times, self.layer = nn.Embedding(10, 16), nn.Linear(16, 16)
        self.register_buffer("levels", torch.linspace(0.99, 0.01, 10))
        self.register_buffer("noise", torch.zeros(64, 16))
        self.register_buffer("time", torch.zeros(64, dtype=torch.int64))

    def forward(self, x):
        self.noise.copy_(0.6 * torch.randn_like(x) + 0.8 * torch.randn(x.shape))
        self.time.copy_(torch.randint(10, (len(x),)))
        return self.loss(x, self.noise, self.time)

    def loss(self, x, noise, time):
        level = self.levels[time, None]
        return F.mse_loss(self.layer(level.sqrt() * x + (1 - level).sqrt() * noise + self.times(time)), noise)


def test_a_diffusion_loss_draws_its_own_noise(device):
    torch.manual_seed(0)
    model, x = Diffusion(), torch.randn(64, 16)
    optimizer = sgd(model)
    step = compile_step(model, None, optimizer, (x,), device)
    for _ in range(2):
        loss, state = step(x), step.state_dict()
        assert not state["noise"].equal(model.noise)
        model.noise, model.time = state["noise"], state["time"]
        assert (model.noise.mean(), model.noise.std()) == pytest.approx((0, 1), abs=0.1)
        assert model.time.unique().tolist() == [*range(10)]
        expected = eager_step(
            lambda x: model.loss(x, model.noise, model.time), lambda y, _: y, optimizer, (x, x)
        )
        torch.testing.assert_close(loss, expected)
    assert_same_state(step, model)


def test_a_checkpoint_does_not_count_a_batch_twice():
    model = Calling(lambda norm, x: checkpoint(norm, x[:, :3], use_reentrant=False), nn.BatchNorm1d(3))
    step = compile_step(model, F.mse_loss, sgd(model), batch := rows(8))
    step(*batch)
    model.layer(batch[0][:, :3])
    for name, expected in model.named_buffers():
        torch.testing.assert_close(step.state_dict()[name], expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_region_has_its_gradients(reentrant):
    def forward(layers, x):
        # The first region has no argument with a gradient, so if it is reentrant it is not trained.
        y = checkpoint(layers[0], x, use_reentrant=reentrant)
        return checkpoint(layers[2:], layers[1](y), use_reentrant=reentrant)

    model = Calling(
        forward, nn.Sequential(*(nn.Linear(4, 4) for _ in range(3)), nn.Dropout(), nn.Linear(4, 3))
    )
    batch = rows(8)
    step = compile_step(model, F.mse_loss, sgd(model), batch)
    step.seed(3)
    step(*batch)
    model.layer[0].requires_grad_(not reentrant)
    with FerruleMasks(3, 0):
        F.mse_loss(model.layer(batch[0]), batch[1]).backward()
    expected = {name: x.grad for name, x in model.named_parameters() if x.requires_grad}
    torch.testing.assert_close(first_gradients(step), expected)


def test_a_smaller_batch_works_on_the_same_state(device):
    model = normed()
    optimizer = sgd(model)
    step = compile_step(model, F.mse_loss, optimizer, rows(8), device)
    for number, count in enumerate([8, 3, 8, 3, 3]):
        if number == 3:
            optimizer.param_groups[0]["lr"] = 0.03
            nn.init.normal_(model[0].weight)
            step.set_weights({"0.weight": model[0].weight})
        batch = rows(count)
        model.eval()  # As for a validation, which the step must not take over.
        loss = step(*batch)
        assert not model.training
        torch.testing.assert_close(loss, eager_step(model.train(), F.mse_loss, optimizer, batch))
        assert_same_state(step, model)
    assert not step.info().get("dims")


def test_a_smaller_batch_keeps_the_autocast_of_the_compile():
    model, (x, y) = nn.Linear(4, 3), rows(8)
    with torch.autocast("cpu", torch.bfloat16):
        step = compile_step(model, F.mse_loss, sgd(model), (x, y))
        expected = F.mse_loss(model(x[:3]), y[:3]).detach()
    torch.testing.assert_close(step(x[:3], y[:3]), expected, rtol=1e-2, atol=0)
    assert not torch.is_autocast_enabled("cpu")


def test_a_smaller_batch_gets_the_constants_of_a_checkpoint():
    def make(table):
        model = Calling(lambda layer, x: layer(x) * table, nn.Linear(4, 20))
        return model, compile_step(model, F.mse_loss, sgd(model), (x, y))

    x, y = torch.randn(8, 4), torch.randn(8, 20)
    (model, first), (_, second) = map(make, torch.rand(2, 20).unbind())
    first.save_checkpoint("step")
    second.load_checkpoint("step")
    torch.testing.assert_close(second(x[:3], y[:3]), F.mse_loss(model(x[:3]), y[:3]).detach())


def test_a_batch_that_cannot_be_compiled_for_changes_nothing():
    model, (x, y) = (
        Calling(lambda layer, x: layer(x) if len(x) > 2 else layer[:2](x)[:, :3], normed()),
        rows(8),
    )
    step = compile_step(model, F.mse_loss, sgd(model), (x, y))
    before = step.get_weights()
    for batch, saying in [
        (rows(9), r"'x' must be float32\[8, 4\]"),
        (rows(0), r"'x' must be float32\[8, 4\]"),
        ((x[:4], y[:3]), r"'x' must be float32\[8, 4\]"),
        (rows(1), "more than 1 value per channel"),
        (rows(2), "which parameters get a gradient"),
    ]:
        with pytest.raises(ferrule.InputError, match=saying):
            step(*batch)
    model.layer[1].eps = 0.1
    with pytest.raises(ferrule.InputError, match="has changed since"):
        step(*rows(3))
    assert not changes_since(before, step)
    assert pickle.loads(pickle.dumps(step))(x, y) == copy.deepcopy(step)(x, y) == step(x, y)


def test_dynamic_shapes_share_one_program(device):
    def batch_of(count, length):
        return torch.randn(count, 4, length), torch.randn(count, 3, length).softmax(1)

    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(4, 8, 3, padding=1, bias=False), nn.BatchNorm1d(8), nn.Conv1d(8, 3, 1))
    axes, optimizer = {0: Dim("batch", max=6), 2: Dim("length", min=2, max=9)}, sgd(model)
    step = compile_step(
        model, F.cross_entropy, optimizer, batch_of(4, 5), device, dynamic_shapes=(axes, axes)
    )
    for batch in batch_of(4, 5), batch_of(1, 9), batch_of(6, 2):
        torch.testing.assert_close(step(*batch), eager_step(model, F.cross_entropy, optimizer, batch))
    assert_same_state(step, model)
    with pytest.raises(ferrule.InputError, match="'batch' must be from 1 to 6"):
        step(*batch_of(0, 5))


def test_gradients_that_come_and_go_with_a_size_are_refused():
    layers = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 3))
    model, axes = (
        Calling(lambda layer, x: layer(x) if len(x) > 4 else layer[0](x), layers),
        {0: Dim("n", max=8)},
    )
    with pytest.raises(ferrule.ModelError, match="which parameters get a gradient"):
        compile_step(model, F.mse_loss, sgd(model), rows(6), dynamic_shapes=(axes, axes))
