"""The gradients of layers and models under `torch.compile`. Cases share a graph, since each takes seconds."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations

import ferrule
from harness.backend import Using, after_backward, assert_agree, assert_same_gradients, leaf, with_backend

attend = F.scaled_dot_product_attention


def test_a_convolutional_network(device, place):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, stride=2, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 4, 3, 2, 1, output_padding=1, groups=2, bias=False),
        nn.GroupNorm(2, 4),
        nn.BatchNorm2d(4).eval(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        parametrizations.weight_norm(nn.Linear(4, 3)),
    )
    x = leaf(3, 2, 8, 7).to(memory_format=torch.channels_last)
    assert_same_gradients(model.to(memory_format=torch.channels_last), [x], device, place)


def test_the_gradients_of_windows():
    """`ferrule.compile` takes the ops of the backward pass directly, which spares tracing them twice."""
    aten = torch.ops.aten

    def pulled(x, volume, filters):
        def average(*settings):
            return aten.avg_pool2d_backward(aten.avg_pool2d(x, *settings).sin(), x, *settings)

        def maximum(*settings):
            y, indices = aten.max_pool2d_with_indices(x, *settings)
            return aten.max_pool2d_with_indices_backward(y.sin(), x, *settings, indices)

        def convolution(weight, *settings):
            y = aten.convolution(x, weight, None, *settings).sin()
            return aten.convolution_backward(y, x, weight, y.shape[1:2], *settings, [True] * 3)

        largest, indices = aten.adaptive_max_pool3d(volume, [2, 1, 4])
        return (
            average([3], [2], [1], True, True, None),
            average([3, 2], [1, 3], [1], True, False, None),
            average([2], [], [0], False, True, 3),
            maximum([3, 2], [1, 3], [1], [2, 1], True),
            aten._adaptive_avg_pool2d_backward(aten._adaptive_avg_pool2d(x, [3, 8]), x),
            aten.adaptive_max_pool3d_backward(largest, volume, indices),
            convolution(filters, [3, 2], [4, 0], [1, 2], False, [0], 2),
            convolution(filters * 2, [1, 3], [1, 0], [2, 1], True, [1, 2], 1),
        )

    arguments = torch.randn(2, 2, 7, 6), torch.randn(1, 3, 2, 3), torch.randn(2, 1, 3, 2)
    compiled = ferrule.compile(Using(pulled), arguments, device="reference", precision="strict")
    assert_agree(compiled(*arguments), pulled(*arguments))


def test_norms_embeddings_and_losses(device, place):
    def losses(table, layers, tokens, weight):
        logits = layers(table(tokens))
        smooth = F.cross_entropy(logits[0], tokens[0], ignore_index=1, label_smoothing=0.1)
        return smooth, F.cross_entropy(logits.mT, tokens, weight, reduction="none")

    layers = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 5), nn.GELU(), nn.RMSNorm(5))
    model = Using(losses, nn.Embedding(5, 4, padding_idx=0), layers)
    assert_same_gradients(model, [torch.tensor([[0, 1, 2], [2, 2, 4]]), torch.rand(5)], device, place)


def test_attention(device, place):
    def attentions(q, k, v, seen, bias):
        q = q.transpose(1, 2)
        causal = attend(q, k, v, is_causal=True, enable_gqa=True)
        return causal, attend(q, k[:, :1], v[:, :1], seen), attend(q[:, :2], k, v, bias, scale=0.3)

    seen = torch.arange(15).view(3, 5) > 6  # The first query sees no key.
    arguments = leaf(2, 3, 4, 8), leaf(2, 2, 5, 8), leaf(2, 2, 5, 8), seen, leaf(2, 1, 5)
    assert_same_gradients(attentions, arguments, device, place)


def test_a_llama_under_autocast_is_as_accurate_as_in_pytorch(device, place):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 32, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.2, use_cache=False)
    model, tokens = transformers.LlamaForCausalLM(config).to(place), torch.randint(32, (2, 6), device=place)

    def gradients(run, is_mixed):
        with torch.autocast(place, torch.bfloat16, enabled=is_mixed):
            loss = run(input_ids=tokens, labels=tokens).loss
        return torch.cat([x.flatten() for x in torch.autograd.grad(loss, [*model.parameters()])])

    exact, theirs = gradients(model, False), gradients(model, True)
    assert (gradients(with_backend(model, device), True) - exact).norm() <= 2 * (theirs - exact).norm()


def test_a_maximum_in_16_bits_finds_its_element_again(device, place):
    def largest(x, weight, bias):
        with torch.autocast(place, torch.bfloat16):
            return (F.linear(x, weight, bias) * 1.5 + 0.3).amax(1)

    x, weight, bias = torch.randn(16, 32, device=place), leaf(16, 32, place=place), leaf(16, place=place)
    with_backend(largest, device)(x, weight, bias).sum().backward()
    assert bias.grad.sum() == 1.5 * len(x)


def test_small_gradients_survive_f16(device, place):
    x, weight = torch.ones(2, 4, device=place), leaf(4, 3, place=place)
    options = {"device": device, "precision": "f16"}
    (torch.compile(lambda x: x @ weight, backend="ferrule", options=options)(x).sum() * 2.0**-40).backward()
    assert (weight.grad == 2.0**-39).all()


class Reversed(torch.autograd.Function):
    """Its backward pass is not the derivative of its forward pass."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient * ctx.saved_tensors[0]


def test_custom_functions_views_and_writes(device, place):
    def mixed(x, pairs):
        y = Reversed.apply(x * 3) + 1
        y[:, 0] = x[:, 1].sin()
        y[1:].mul_(x[:1])
        y[0, 1] = 5
        turned = torch.view_as_complex(pairs) * torch.view_as_complex(pairs.flip(0))
        padded = F.pad(x[None], (2, -1, 0, 1), "replicate")
        return y[1:], y.t(), x.t(), x[-1, ::2].exp(), padded, torch.view_as_real(turned)

    assert_same_gradients(mixed, [leaf(3, 4), leaf(3, 2)], device, place)


def test_results_have_the_strides_and_share_the_memory_that_they_do_in_pytorch(device, place):
    def written_after(function, x):
        whole, part, share = function(x)
        part.mul_(3)
        share.add_(1)  # The backward pass needs the old value.
        return whole.t().view(-1), share

    def views(x):
        return (y := x.t() * 2), y[1:], x.sigmoid()

    x, empty = leaf(3, 4, place=place), nn.Module()
    ours = after_backward(lambda x: written_after(with_backend(views, device), x), empty, [x])
    theirs = after_backward(
        lambda x: written_after(lambda x: (*views(x)[:2], x.sigmoid() + 0), x), empty, [x]
    )
    assert_agree(ours, theirs)


def test_a_change_in_place_that_returns_nothing_has_a_gradient(device, place):
    def overwrite(x):
        x[0] = 5

    x = leaf(3, place=place)
    with_backend(overwrite, device)(y := x * 2)
    y.sum().backward()
    assert x.grad.tolist() == [0, 2, 2]


@torch.no_grad()
def test_layers_in_training_mode_need_no_gradients(device, place):
    theirs, x = nn.BatchNorm1d(8).to(place), torch.randn(16, 8, device=place)
    ours = copy.deepcopy(theirs)
    y = with_backend(nn.Sequential(ours, nn.Dropout(0.5)), device)(x)
    assert_agree(y, torch.where(y == 0, 0, 2 * theirs(x)))
    assert 32 < y.count_nonzero() < 96
    assert_agree(ours.state_dict(), theirs.state_dict())
