"""The gradients of PyTorch's ops and losses, as `compile_training` translates them."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from harness.training import (
    UNUSED,
    OfParameters,
    assert_trains_alike,
    compile_step,
    first_gradients,
    weighted_sum,
)

GENERATOR = torch.Generator().manual_seed(0)
IMAGE = torch.randn(2, 4, 6, 6, generator=GENERATOR)
# Whole numbers meet bounds, kinks and each other, and one row is all zeros.
WHOLE = torch.tensor([[0.0, 0, 0, 0], [-1, 1, 1, 6], [2, -2, 0, 2], [3, -3, 0.5, 100]])
CLASSES = torch.tensor([2, 0, 1, 2])
MASK = torch.tensor([[0] * 6, [1, 0, 1, 1, 0, 0], *[[1] * 6] * 4]).bool()


def without_grad(x):
    with torch.no_grad():
        scale = x.T.exp().sum().clamp(max=3)
    return x * scale


def assigned(x):
    y = x * 2
    y[0] = 1
    y[:, 1::2] += x[:, :2]
    return y.relu_()


AT_KINKS = {
    "clamp": lambda x: x.clamp(-1, 2) + x.clamp_min(0) * 3 + x.clamp_max(1) * 5,
    "clamp_tensor": lambda x: x.clamp(x[1] - 2, x[2] + 9),
    "hardtanh": lambda x: F.relu6(x) + F.hardtanh(x) * 3,
    "extremes": lambda x: x.max(1).values + x.min(0).values * 3 + x.amax(1) * 5 + x.min(),
    "maximum": lambda x: torch.maximum(x, x.T),
    "adaptive_max_pool": lambda x: F.adaptive_max_pool2d(x[None, :3], 1) + F.adaptive_max_pool2d(x[None], 2),
    "norms": lambda x: x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.norm(torch.inf, 1) + x.std(1),
    "elu": lambda x: F.selu(x) + F.celu(x, 2.0),
    "softplus": lambda x: F.softplus(x, 2, 4) + F.logsigmoid(x),
    "threshold": lambda x: F.threshold(x, 1, 7) + F.prelu(x, x[1]),
    "shrink": lambda x: F.hardshrink(x, 1) + F.softshrink(x, 2) * 3 + x.frac() * 5 + x.nan_to_num() * 7,
    "huber": lambda x: F.huber_loss(x, x.T, reduction="none") + F.smooth_l1_loss(x, x.T, reduction="none"),
    "l1": lambda x: F.l1_loss(x, x.T) + F.mse_loss(x, x.T),
    "logits": lambda x: F.binary_cross_entropy_with_logits(x, x.T.sigmoid(), reduction="none"),
    "logsumexp": lambda x: x.logsumexp(1),
    "scans": lambda x: x[:3].cumprod(1) + x[:3].cumsum(0),
    "running_extremes": lambda x: x.cummax(1).values + x.cummin(0).values * 3,
    "no_derivative": lambda x: x * (torch.special.bessel_j0(x) + torch.special.spherical_bessel_j0(x)),
    "sort": lambda x: x.sort(dim=1, stable=True).values,
    "remainders": lambda x: x % (x.T + 0.25) + x.fmod(x.T - 0.25) * 3,
    "rounded_quotients": lambda x: (
        x + sum(x.div(x.T, rounding_mode=mode).nan_to_num().clamp(-9, 9) for mode in ("floor", "trunc"))
    ),
    "scatter_reduce": lambda x: sum(
        x.scatter_reduce(0, CLASSES[:, None].expand(4, 4), x.T, kind) for kind in ("amax", "mean", "prod")
    ),
    "embedding": lambda x: F.embedding(CLASSES, x, padding_idx=0),
    "detach": lambda x: x * x.detach() + x.data + without_grad(x),
    "assigned": assigned,
    "indices": lambda x: (
        x.index_add(0, CLASSES, x).index_fill(1, CLASSES[:1], 2).index_copy(0, CLASSES[:2], x[2:])
    ),
}
ON_IMAGES = {
    "attention": lambda x: F.scaled_dot_product_attention(x, x * 2, x + 1, MASK),
    "causal": lambda x: F.scaled_dot_product_attention(x, x * 2, x + 1, is_causal=True),
    "resize": lambda x: F.interpolate(x, (9, 4), mode="bilinear") + F.interpolate(x, (9, 4)),
    "bicubic": lambda x: F.interpolate(x, (9, 4), mode="bicubic"),
    "pad": lambda x: F.pad(x, (1, 2, 2, 0), "reflect") + F.pad(x, (1, 2, 2, 0), "replicate"),
    "shuffles": lambda x: F.pixel_unshuffle(F.pixel_shuffle(F.channel_shuffle(x, 2), 2).roll(1, 2), 3),
    "patches": lambda x: F.fold(F.unfold(x, 2).tanh(), 6, 2),
    "triangles": lambda x: (x.tril() + x.triu(2) * 3).masked_fill(MASK, 1),
    "pointwise": lambda x: x.addcmul(x, x).addcdiv(x, x.exp()).lerp(1 - x, x) + F.glu(x, 1).sum(),
    "pieces": lambda x: torch.stack([*x.unbind(0), *x[0].repeat(2, 1, 1).split(4)]),
    "top_k": lambda x: x.topk(2).values,
    "adaptive_avg_pool": lambda x: F.adaptive_avg_pool2d(x, (4, 5)),
}


def cross_entropies():
    weights = torch.tensor([0.5, 1, 2, 3])
    labels = torch.randint(4, (2, 6, 6), generator=GENERATOR)
    shares = IMAGE.flip(0).softmax(1)

    def case(weighted, smoothing, reduction):
        def losses(x):
            options = {"weight": weights.to(x.dtype) if weighted else None, "reduction": reduction}
            smoothed = {"label_smoothing": smoothing, **options}
            return (
                F.cross_entropy(x, labels, ignore_index=1, **smoothed)
                + F.cross_entropy(x, shares.to(x.dtype), **smoothed)
                + F.cross_entropy(x[0, :, 0, 0], labels[0, 0, 0], **smoothed)
                + F.nll_loss(x[0, :, 0, :4], CLASSES, **options).sum()
            )

        return losses

    options = itertools.product([False, True], [0.0, 0.2], ["mean", "sum", "none"])
    return {str(each): case(*each) for each in options}


@pytest.mark.parametrize(
    ("functions", "x"),
    [(AT_KINKS, WHOLE), (ON_IMAGES, IMAGE), (cross_entropies(), IMAGE)],
    ids=["kinks", "images", "cross_entropy"],
)
def test_gradients(functions, x):
    def together(*copies):
        return torch.cat([f(copy).flatten() for f, copy in zip(functions.values(), copies, strict=True)])

    model = OfParameters(together, *[x] * len(functions))
    target = torch.randn(model(UNUSED).shape, generator=GENERATOR)
    step = compile_step(model, weighted_sum, torch.optim.SGD(model.parameters(), 1, 0.9), (UNUSED, target))
    loss, exact = step(UNUSED, target), weighted_sum(model.double()(UNUSED), target)
    exact.backward()
    torch.testing.assert_close(loss, exact.float(), rtol=1e-5, atol=1e-5)
    gradients = first_gradients(step)
    actual = {name: gradients[f"values.{index}"] for index, name in enumerate(functions)}
    expected = {name: copy.grad.float() for name, copy in zip(functions, model.values, strict=True)}
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru = nn.Embedding(5, 8), nn.GRU(8, 8, batch_first=True)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        self.lstm, self.norm = nn.LSTM(8, 8, batch_first=True), nn.RMSNorm(8)
        self.mix = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))
        self.head = nn.Linear(8, 5, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.norm(self.mix(self.lstm(self.layer(self.gru(self.embed(tokens))[0]))[0]))).mT


@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_a_scatter_has_the_true_gradient_where_pytorchs_is_not():
    """PyTorch gives the overwritten source 1, and the largest one 0.5."""

    def scatters(written, compared):
        twice = torch.zeros(2, dtype=torch.int64)
        largest = torch.ones(1).scatter_reduce(0, twice, compared, "amax", include_self=False)
        return torch.zeros(1).scatter(0, twice, written) + largest

    model, batch = OfParameters(scatters, *[torch.tensor([1.0, 0])] * 2), (UNUSED, torch.ones(1))
    step = compile_step(model, weighted_sum, torch.optim.SGD(model.parameters(), 1, 0.9), batch)
    assert step(*batch) == 1
    assert [first_gradients(step)[f"values.{index}"].tolist() for index in (0, 1)] == [[0, 1], [1, 0]]


def test_sequence_layers_with_tied_weights():
    torch.manual_seed(0)
    model, batch = Sequence(), (torch.randint(5, (3, 2)), torch.randint(5, (3, 2)))
    assert_trains_alike(model, nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters(), 0.01), batch)


def test_running_statistics():
    torch.manual_seed(0)
    norms = [
        nn.BatchNorm2d(4, momentum=0.3),
        nn.BatchNorm2d(4, momentum=None),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.BatchNorm2d(4).eval(),
        nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
    ]
    model = nn.Sequential(*(layer for norm in norms for layer in (nn.Conv2d(4, 4, 1), nn.Tanh(), norm)))
    assert_trains_alike(
        model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), (IMAGE, IMAGE.flip(0)), 3
    )
    assert norms[1].momentum is None


def test_running_statistics_in_16_bits():
    model, batch = nn.BatchNorm2d(4).bfloat16(), (IMAGE.bfloat16(), IMAGE.flip(0).bfloat16())
    step = compile_step(model, F.mse_loss, torch.optim.SGD(model.parameters()), batch)
    step(*batch)
    model(batch[0])
    for name, expected in model.named_buffers():
        torch.testing.assert_close(step.state_dict()[name], expected)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_binary_cross_entropy(reduction):
    def losses(certain, x, target):
        weight, labels = torch.tensor([0.5, 2, 1, 3]), torch.tensor([0.0, 1, 0, 1])
        at_bounds = F.binary_cross_entropy(certain, labels, reduction=reduction)
        return at_bounds + F.binary_cross_entropy(x, target, weight, reduction=reduction)

    model = OfParameters(losses, torch.tensor([0.0, 0, 1, 1]), *torch.rand(2, 4, generator=GENERATOR))
    target = torch.randn(model(UNUSED).shape, generator=GENERATOR)
    step = compile_step(model, weighted_sum, torch.optim.SGD(model.parameters(), 1, 0.9), (UNUSED, target))
    (expected := weighted_sum(model(UNUSED), target)).backward()
    torch.testing.assert_close(step(UNUSED, target), expected.detach())
    torch.testing.assert_close(first_gradients(step), {name: x.grad for name, x in model.named_parameters()})


def test_a_class_that_does_not_exist_gives_nan():
    model, batch = nn.Linear(4, 2), (WHOLE, CLASSES)
    assert compile_step(model, F.cross_entropy, torch.optim.SGD(model.parameters()), batch)(*batch).isnan()


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient * 2


def hooked(x):
    x.register_hook(torch.neg)
    return x


def straight_through(x):
    y = x * 2
    with torch.no_grad():
        y.round_()
    return y


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (Doubled.apply, "Doubled.*autograd.Function"),
        (hooked, "hook"),
        (straight_through, "in place"),
        (lambda x: torch.autograd.grad(x.square().sum(), x, create_graph=True)[0], "gradients of their own"),
        (lambda x: F.soft_margin_loss(x, x.detach().sign()), "SoftMarginLoss"),
        (lambda x: F.embedding(CLASSES, x, scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda x: F.adaptive_max_pool2d(x[None], 3), "must divide"),
        (lambda x: ferrule.loop(2, lambda _, y: y * x, x), "ferrule.loop"),
        (lambda x: x.detach(), "no gradient"),
    ],
)
def test_what_would_get_another_gradient_is_refused(function, saying):
    model = OfParameters(function, WHOLE)
    with pytest.raises(ferrule.ModelError, match=saying):
        compile_step(model, weighted_sum, torch.optim.SGD(model.parameters()), (UNUSED, UNUSED))
