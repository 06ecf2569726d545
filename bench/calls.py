"""Times calls from Python by the host's clock, from the call until the result is ready.

python bench/calls.py
"""

import copy
import importlib
import itertools
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

import ferrule
from networks import calibrate

CALLS = 2000
INPUTS = 8
# The relative error that a network in f16 may have.
BOUND = 1e-2


def microseconds(call: Callable[[Tensor], object], inputs: Sequence[Tensor]) -> float:
    """The median. Each call has another of the inputs."""
    times, stream = [], torch.cuda.current_stream()
    for x in itertools.islice(itertools.cycle(inputs), CALLS):
        start = time.perf_counter()
        call(x)
        stream.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def check(call: Callable[[Tensor], Tensor], model: nn.Module, inputs: Sequence[Tensor]) -> None:
    exact = copy.deepcopy(model).double()
    for x in inputs:
        expected = exact(x.double())
        if not (error := (call(x) - expected).norm() / expected.norm()) <= BOUND:
            raise SystemExit(f"error: a result has a relative error of {error:.1e}")


def report(name: str, model: nn.Module, inputs: Sequence[Tensor]) -> None:
    compiled = ferrule.compile(model, (inputs[0],), device="cuda")
    compiled.set_input(inputs[0])
    calls: dict[str, Callable[[Tensor], Tensor]] = {
        "m(x)": compiled,
        "backend": torch.compile(model, backend="ferrule", options={"fallback": False}),
        "Inductor": torch.compile(model, mode="reduce-overhead"),
    }
    print(f"{name}: replay() {microseconds(lambda _: compiled.replay(), inputs):.0f} us", end="")
    for way, call in calls.items():
        check(call, model, inputs)
        print(f", {way} {microseconds(call, inputs):.0f}", end="", flush=True)
    print()


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    block = nn.Sequential(nn.Conv1d(1024, 1024, 5, padding=2), nn.GroupNorm(8, 1024), nn.Mish())
    report("conv block", block.cuda().eval(), [torch.randn(1, 1024, 4, device="cuda")])
    images = [torch.randn(1, 3, 224, 224, device="cuda").half() for _ in range(INPUTS)]
    models = importlib.import_module("torchvision").models
    mobilenet = calibrate(models.mobilenet_v3_large(), torch.randn(8, 3, 224, 224))
    report("mobilenet_v3_large", mobilenet.cuda().half(), images)


if __name__ == "__main__":
    main()
