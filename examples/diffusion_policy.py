"""Runs all of Diffusion Policy's denoising steps as one graph launch, and compares the result with PyTorch's.

    python examples/diffusion_policy.py
    python examples/diffusion_policy.py --steps 4 --width 16 --device sim

The weights are seeded, not trained. The model is `PolicySampler` in bench/networks.py, whose steps are a
`ferrule.loop`.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch

import ferrule

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from accuracy import NETWORK_BOUNDS, at_precision, in_float64, network_bound, relative_error
from networks import PolicySampler, calibrate


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=100, help="how many denoising steps")
    parser.add_argument("--width", type=int, default=256, help="the channels of the U-Net's first stage")
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    parser.add_argument("--precision", choices=list(NETWORK_BOUNDS), default="tf32")
    parser.add_argument("--seed", type=int, default=0, help="of the weights and the inputs")
    arguments = parser.parse_args()
    if arguments.steps < 1 or arguments.width < 8 or arguments.width % 8:
        parser.error("--steps must be positive, and --width a positive multiple of 8")
    return arguments


def median_milliseconds(compiled: ferrule.CompiledModel, inputs: list[torch.Tensor]) -> float:
    """From the host's tensors to the host's result, as a robot's controller would see it."""
    spans = []
    for _ in range(11):
        began = time.perf_counter()
        compiled(*inputs)
        spans.append(time.perf_counter() - began)
    return statistics.median(spans) * 1000


def main() -> int:
    arguments = parse_arguments()
    steps, precision = arguments.steps, arguments.precision
    torch.manual_seed(arguments.seed)
    sampler = calibrate(PolicySampler(steps, arguments.width)).requires_grad_(False)
    inputs = [torch.randn(shape) for shape in PolicySampler.input_shapes(steps)]

    try:
        compiled = ferrule.compile(sampler, inputs, device=arguments.device, precision=precision)
        actions = compiled(*inputs)
    except ferrule.Error as failure:
        sys.exit(f"error: {failure}")
    launches = sum(launch["passes"] for launch in compiled.info()["launches"])
    print(f"{steps} steps are one graph of {launches} launches")
    if compiled.device == "cuda":
        print(f"{median_milliseconds(compiled, inputs):.2f} ms for each sequence of actions")

    place = "cuda" if compiled.device == "cuda" and torch.cuda.is_available() else "cpu"
    sampler, inputs = sampler.to(place), [x.to(place) for x in inputs]
    exact = in_float64(sampler, inputs)
    bound = network_bound(NETWORK_BOUNDS[precision], at_precision(precision, sampler, inputs), exact)
    error = relative_error(actions, exact.cpu())
    print(f"{'Matches' if error <= bound else 'Differs from'} PyTorch: error {error:.1e}, bound {bound:.1e}")
    return 0 if error <= bound else 1


if __name__ == "__main__":
    sys.exit(main())
