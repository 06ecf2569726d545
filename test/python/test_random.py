"""Every device draws the numbers that Philox's definition gives, and dropout follows them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ferrule
from ferrule.net import Builder, DType
from harness.training import UNUSED, OfParameters, compile_step, first_gradients, weighted_sum
from philox import philox, uniform

SEED, STEP = 2**52 + 12345, 2**32 - 1


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ([0] * 4, (0, 0), [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, (0xFFFFFFFF,) * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            (0xA4093822, 0x299F31D0),
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_published_answers(counter, key, expected):
    assert philox(torch.tensor(counter), key).tolist() == expected


def test_devices_draw_the_defined_numbers(device):
    b = Builder()
    generator, x = b.state("random", np.array([SEED, STEP])), b.input("x", [70, 64], DType.f32)
    product = b.linear(x, b.weight("w", np.eye(64, dtype="f")))
    outputs = {
        "odd": b.random(generator, [3, 7, 5], stream=0),
        "transposed": b.transpose(b.random(generator, [9, 6], stream=1), [1, 0]),
        "epilogue": b.dropout(product, b.random(generator, x.shape, stream=2), 0.5),
        "rows": b.dropout(x, b.random(generator, [70, 1], stream=7), 0.75),
        "all": b.dropout(x, b.random(generator, x.shape, stream=3), 1),
    }
    network, ones = (
        b.finish(outputs, {generator: generator + b.constant(np.array([0, 1]))}),
        torch.ones(x.shape),
    )
    for runner in "reference", device:
        model = ferrule.compile(network, device=runner)
        for step in STEP, STEP + 1:
            expected = (
                uniform((3, 7, 5), SEED, step, 0),
                uniform((9, 6), SEED, step, 1).T,
                ones * (uniform(x.shape, SEED, step, 2) >= 0.5) * 2,
                ones * (uniform((70, 1), SEED, step, 7) >= 0.75) * 4,
                ones * 0,
            )
            torch.testing.assert_close(model(ones), expected, rtol=0, atol=0)
        assert model.get_weights()["random"].tolist() == [SEED, STEP + 2]


def test_each_kind_of_dropout_has_a_stream_and_one_mask_for_both_passes():
    shape = (2, 6, 4, 4)

    def dropped(a, b, c, d):
        flat = torch.zeros(shape)
        attended = F.scaled_dot_product_attention(flat, flat, torch.eye(4).expand(shape), dropout_p=0.5)
        results = [F.dropout(a * 1, 0.5, inplace=True), F.dropout2d(b, 0.5), F.dropout(c, 0.5, False)]
        return torch.stack([attended * 4 * d, *results])

    model, target = OfParameters(dropped, *torch.ones(4, *shape)), torch.ones(4, *shape)
    step = compile_step(model, weighted_sum, torch.optim.SGD(model.parameters(), 1, 0.9), (UNUSED, target))
    step.seed(3)
    shapes = {"values.3": shape, "values.0": shape, "values.1": (2, 6, 1, 1)}
    masks = {
        name: (uniform(drawn, 3, 0, i) >= 0.5).expand(shape) * 2.0
        for i, (name, drawn) in enumerate(shapes.items())
    }
    masks["values.2"] = torch.ones(shape)
    assert step(UNUSED, target) == sum(mask.sum() for mask in masks.values())
    torch.testing.assert_close(first_gradients(step), masks)
