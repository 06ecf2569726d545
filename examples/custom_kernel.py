"""Replays a hand-written Conv1d kernel, GroupNorm and Mish as one CUDA graph.

    python examples/custom_kernel.py

The kernel is in conv1d.cu. With no GPU, the simulator runs the op's definition in its place.
"""

import argparse
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import ferrule

CHANNELS, LENGTH, WIDTH = 1024, 4, 5
TOLERANCE = 0.005
REPLAYS = 1000


@torch.library.custom_op("example::conv1d", mutates_args=())
def conv1d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.conv1d(x, weight, bias, padding=WIDTH // 2)


@conv1d.register_fake
def _(x: Tensor, weight: Tensor, *_: Tensor) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[0], x.shape[2])


def launch(
    x: ferrule.Buffer, weight: ferrule.Buffer, bias: ferrule.Buffer, out: ferrule.Buffer
) -> ferrule.Launch:
    filters, channels, width = weight.shape
    if (x.shape, x.dtype, width, channels % 128) != ((1, channels, LENGTH), "float32", WIDTH, 0):
        raise ValueError("the kernel is not written for these tensors")
    return ferrule.Launch(grid=filters, block=channels // 4, arguments=[x, weight, bias, out])


ferrule.register_kernel(conv1d, Path(__file__).with_name("conv1d.cu"), launch)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(CHANNELS, CHANNELS, WIDTH, padding=WIDTH // 2)
        self.norm = nn.GroupNorm(8, CHANNELS)

    def forward(self, x: Tensor, *, by_hand: bool) -> Tensor:
        return F.mish(self.norm(conv1d(x, self.conv.weight, self.conv.bias) if by_hand else self.conv(x)))


def microseconds(model: ferrule.CompiledModel) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(50_000_000)  # The host gets ahead meanwhile, so only the GPU's time counts.
    start.record()
    for _ in range(REPLAYS):
        model.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / REPLAYS


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    device = parser.parse_args().device
    block, example, x = Block().eval(), torch.randn(1, CHANNELS, LENGTH), torch.randn(1, CHANNELS, LENGTH)
    expected = block(x, by_hand=False)
    for name, by_hand in ("hand-written", True), ("generated", False):
        model = ferrule.compile(block, (example,), kwargs={"by_hand": by_hand}, device=device)
        model.run(example)
        difference = (model.run(x) - expected).abs().max().item()
        is_timed = model.device == "cuda" and torch.cuda.is_available()
        time = f", {microseconds(model):.1f} us a replay" if is_timed else ""
        print(f"{name}: differs from PyTorch by at most {difference:.1e}{time}")
        if not difference <= TOLERANCE:
            sys.exit(f"error: that is more than {TOLERANCE}")


if __name__ == "__main__":
    main()
