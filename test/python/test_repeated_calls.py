"""A call like the last one takes a short way, which must notice whatever is not alike."""

import pickle

import pytest
import torch
from torch import nn

import ferrule
from harness.backend import Using, assert_agree, with_backend
from harness.modules import compiled


def draw(*shape):
    return torch.randn(shape, device="cuda")


@pytest.fixture
def doubling():
    """It has been called once, with a tensor of 8 by 8."""
    model = compiled(Using(lambda x: 2 * x), draw(8, 8), device="cuda")
    model(draw(8, 8))
    return model


@pytest.mark.torch_cuda
@pytest.mark.parametrize(
    "make",
    [
        lambda: draw(8, 8),
        lambda: draw(8, 8).T,
        lambda: draw(65)[1:].view(8, 8),
        lambda: draw(8, 8)._neg_view(),
        lambda: draw(1, 8).expand(8, 8),
        lambda: draw(8, 8).cpu(),
        lambda: nn.Parameter(draw(8, 8), requires_grad=False),
    ],
    ids=["alike", "transposed", "unaligned", "negated", "expanded", "host", "parameter"],
)
def test_each_result_is_its_inputs_and_is_kept(doubling, make):
    inputs = [make(), make(), draw(8, 8), make()]
    assert_agree([doubling(x) for x in inputs], [2 * x for x in inputs])


@pytest.mark.torch_cuda
@pytest.mark.parametrize("make", [lambda: draw(8, 8).half(), lambda: draw(64), lambda: 3.0])
def test_another_kind_of_input_is_refused(doubling, make):
    with pytest.raises(ferrule.InputError, match="must be"):
        doubling(make())


@pytest.mark.torch_cuda
def test_a_gradient_is_still_refused(doubling):
    x = draw(8, 8).requires_grad_()
    with torch.no_grad():
        doubling(x)
    with pytest.raises(ferrule.GradientError):
        doubling(x).sum().backward()


@pytest.mark.torch_cuda
def test_another_stream_and_a_pickle(doubling):
    x = draw(8, 8)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_agree(doubling(x), 2 * x)
    assert_agree(pickle.loads(pickle.dumps(doubling))(x), 2 * x)


@pytest.mark.torch_cuda
def test_results_keep_their_layout():
    x = draw(2, 8, 4, 4).contiguous(memory_format=torch.channels_last)
    ours = compiled(nn.ReLU(), x, device="cuda")
    first, second = ours(x), ours(x)
    assert first.stride() == second.stride() == x.stride()
    assert_agree([first, second], [x.relu()] * 2)


def test_the_backend_sees_each_change_between_calls(device, place):
    layer, x = nn.Linear(8, 8).to(place), torch.randn(8, 8, device=place)
    model = Using(lambda layer, x, factor: layer(x) * factor, layer)
    ours = with_backend(model, device)
    changes = [
        lambda: None,
        lambda: layer.weight.data.mul_(2),
        lambda: setattr(layer.weight, "data", torch.randn_like(x)),
        lambda: setattr(layer.weight, "data", torch.randn_like(x).T),
        lambda: setattr(layer.bias, "data", torch.randn(9, device=place)[1:]),
    ]
    with torch.no_grad():
        for change, factor in zip(changes * 2, [2] * 5 + [3, 3, 4, 4, 5], strict=True):
            change()
            assert_agree(ours(x, factor), model(x, factor))
