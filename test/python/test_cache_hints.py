"""Models that are larger than L2, whose launches run backwards, in place, and with eviction hints."""

from pathlib import Path

import pytest
import torch
from torch import nn

import ferrule
from harness import driver
from harness.accuracy import relative_error


class Bottleneck(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.narrow, self.wide = nn.Conv2d(width, 16, 1), nn.Conv2d(16, width, 3, padding=1)

    def forward(self, x):
        return (x + self.wide(self.narrow(x).relu())).relu()


def assert_matches(module, x, device):
    model = ferrule.compile(module.eval(), (x,), device=device)
    found = model(x.cuda() if device == "cuda" else x).cpu()
    assert relative_error(found.numpy(), module.double()(x.double()).numpy()) < 3e-3


@pytest.mark.usefixtures("seeded_inference")
def test_a_residual_stream_that_is_replaced_in_place(device):
    """The simulator gets the least size at which that happens, and the GPU one that also runs backwards."""
    shape = (16, 128, 70, 70) if device == "cuda" else (2, 128, 64, 64)
    module = nn.Sequential(*(Bottleneck(128) for _ in range(3)))
    assert_matches(module, torch.randn(shape).to(memory_format=torch.channels_last), device)


@pytest.mark.gpu
@pytest.mark.usefixtures("seeded_inference")
@pytest.mark.parametrize("rows", [1, 8, 200])
def test_weights_that_leave_the_cache_first(rows):
    module = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(2048, 2048), nn.Tanh())))
    assert_matches(module, torch.randn(rows, 2048), "cuda")


TWO_LAYERS = """
!x = tensor<1x4096xf16>
!w = tensor<4096x4096xf16>
func.func @main(%x: !x) -> !x {
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.linear %x, %v : (!x, !w) -> !x
  %1 = net.linear %0, %w : (!x, !w) -> !x
  return %1 : !x
}
"""


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_90a"])
def test_such_weights_compile_for_every_target(target):
    Path("model.mlir").write_text(TWO_LAYERS)
    driver.ferrule("compile", "model.mlir", "--target", target, "--random-weights", "-o", "model.ferrule")
    assert len(driver.inspect("model.ferrule")["launches"]) == 2
