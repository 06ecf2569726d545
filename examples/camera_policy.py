"""Takes a robot's camera frames to its next actions in one launch, with the noise drawn on the GPU.

    python examples/camera_policy.py
    python examples/camera_policy.py --steps 3 --width 16 --side 32 --device sim

The weights are seeded, not trained. The U-Net is `PolicyUNet` in bench/networks.py. Needs `torchvision` and
`diffusers`.
"""

import argparse
import statistics
import sys
import timeit
from pathlib import Path
from typing import Any

import diffusers
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

import ferrule

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from accuracy import NETWORK_BOUNDS, relative_error
from networks import PolicyUNet

FRAMES, HORIZON = (2, 240, 320, 3), (1, 16, 2)


class Policy(nn.Module):
    def __init__(self, steps: int, width: int, side: int) -> None:
        super().__init__()
        self.side, self.unet = side, PolicyUNet(width=width)
        self.vision = torchvision.models.resnet18(norm_layer=lambda size: nn.GroupNorm(size // 16, size))
        self.vision.fc = nn.Identity()
        schedulers: Any = diffusers
        self.scheduler = schedulers.DDPMScheduler(100, beta_schedule="squaredcos_cap_v2")
        self.scheduler.set_timesteps(steps)

    def observe(self, frames: Tensor, joints: Tensor) -> Tensor:
        images = F.interpolate(frames.permute(0, 3, 1, 2) / 255, self.side, mode="bilinear", antialias=True)
        return torch.cat([self.vision(images), joints], 1).view(1, -1)

    def denoise(self, sample: Tensor, t: Tensor, observation: Tensor) -> Tensor:
        noise = self.unet(sample, t[None].to(sample), observation)
        following: Tensor = self.scheduler.step(noise, t, sample).prev_sample
        return following

    def forward(self, frames: Tensor, joints: Tensor) -> tuple[Tensor, Tensor]:
        """The actions, and the sample before the last step. That step adds no noise, so it can be checked."""
        observation, sample = self.observe(frames, joints), torch.randn(HORIZON, device=joints.device)
        for t in self.scheduler.timesteps:
            before, sample = sample, self.denoise(sample, t, observation)
        return sample, before


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10, help="how many denoising steps")
    parser.add_argument("--width", type=int, default=256, help="the channels of the U-Net's first stage")
    parser.add_argument("--side", type=int, default=96, help="of the images that the ResNet sees")
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    return parser.parse_args()


@torch.no_grad()
def main() -> int:
    arguments = parse_arguments()
    torch.manual_seed(0)
    policy = Policy(arguments.steps, arguments.width, arguments.side).eval()
    inputs = torch.randint(256, FRAMES, dtype=torch.uint8), torch.randn(FRAMES[0], 2)

    compiled = ferrule.compile(policy, inputs, device=arguments.device)
    print(f"{arguments.steps} steps are one graph of {len(compiled.info()['launches'])} launches")
    actions, before = compiled(*inputs)
    if compiled.device == "cuda":
        spans = timeit.repeat(lambda: compiled(*inputs), number=1, repeat=11)
        print(f"{statistics.median(spans) * 1000:.2f} ms from the host's frames to the host's actions")

    is_fresh = not torch.equal(compiled(*inputs)[0], actions)
    print(f"A second call draws {'other' if is_fresh else 'the same'} noise")
    expected = policy.denoise(before, policy.scheduler.timesteps[-1], policy.observe(*inputs))
    error, bound = relative_error(actions - before, expected - before), NETWORK_BOUNDS["tf32"]
    print(f"The last step {'matches' if error <= bound else 'differs from'} PyTorch: error {error:.1e}")
    return 0 if is_fresh and error <= bound else 1


if __name__ == "__main__":
    sys.exit(main())
