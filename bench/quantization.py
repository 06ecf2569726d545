"""Times quantised products, networks and generators beside f16, and prints a Markdown table.

Each row is compiled in a process of its own. Once all are ready, they are checked and timed one at a time.
"""

import argparse
import copy
import multiprocessing
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import ferrule
import generation
from accuracy import network_bound, relative_error, without_cudnn
from fake_quantization import FakeQuantization
from models import CONTRACTION_BOUNDS, classifier
from timing import steady_us
from transformer_workloads import decoder, vit
from workload import Workload

SIDE = 4096
# The timed inputs have the seed 1, so they are not among those of the calibration.
CALIBRATION_SEEDS = (2, 3)


@dataclass(frozen=True)
class Result:
    us: float
    error: float
    bound: float
    remark: str = ""


# A compiled model, and what checks and times it.
Prepared = tuple[ferrule.CompiledModel, Callable[[], Result]]


class Product(nn.Module):
    """Both operands have K as their last axis."""

    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(0.5))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if a.dtype == torch.int8:
            return torch._int_mm(a, b.t())
        return torch._scaled_mm(a, b.t(), self.scale, self.scale, out_dtype=torch.bfloat16)


def product(scheme: str) -> Prepared:
    torch.manual_seed(0)
    module, shape = Product().cuda().eval(), (SIDE, SIDE)
    if scheme == "int8":
        a, b = (torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda") for _ in range(2))
    else:
        a, b = (torch.randn(shape, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    compiled = ferrule.compile(module, (a, b), device="cuda")

    def measure() -> Result:
        factor, bound = (
            (1, 0.0) if scheme == "int8" else (module.scale**2, CONTRACTION_BOUNDS[torch.bfloat16])
        )
        compiled.set_input(a, b)
        us = steady_us(compiled.replay)
        error = relative_error(compiled.get_output(), a.double() @ b.double().t() * factor)
        return Result(us, error, bound, f"PyTorch takes {steady_us(lambda: module(a, b)):.1f} µs")

    return compiled, measure


def network(workload: Workload, scheme: str | None) -> Prepared:
    """Against f32, it may have twice the error of PyTorch in f16 or, if quantised, with fake quantisation."""
    module, inputs = workload.make_module("cuda"), workload.make_inputs("cuda")
    batches = [workload.make_inputs("cuda", seed) for seed in CALIBRATION_SEEDS]
    calibration = batches if scheme in ("int8", "fp8") else None
    compiled = ferrule.compile(
        module, inputs, device="cuda", precision=workload.precision, quantize=scheme, calibration=calibration
    )

    def measure() -> Result:
        compiled.set_input(*inputs)
        us = steady_us(compiled.replay)
        wide, floats = (
            copy.deepcopy(module).float(),
            [x.float() if x.is_floating_point() else x for x in inputs],
        )
        with without_cudnn():
            expected = wide(*floats)
            with FakeQuantization(scheme):
                peer = wide(*floats) if scheme else module(*inputs)
        error = relative_error(compiled.get_output(), expected)
        bound = network_bound(workload.error_bound, peer, expected)
        return Result(us, error, bound, f"{len(compiled.info()['launches'])} launches")

    return compiled, measure


def generator(scheme: str | None) -> Prepared:
    """Its error is how far its tokens' logits in f32 are below the largest, in standard deviations."""
    model = generation.make_model("1b")
    prompt = torch.randint(1, model.config.vocab_size, (1, generation.PROMPT))
    lm = ferrule.compile_generator(model, generation.MAX_LENGTH, device="cuda", quantize=scheme)

    def measure() -> Result:
        text = lm.generate(prompt, max_new_tokens=generation.NEW_TOKENS + 1, eos_token_id=0).cuda()
        logits = model.float()(text[:, :-1]).logits[0, generation.PROMPT - 1 :]
        with FakeQuantization(scheme):
            peer = model(text[:, :-1]).logits[0, generation.PROMPT - 1 :].argmax(1)

        def shortfall(tokens: Tensor) -> float:
            return float(((logits.amax(1) - logits.gather(1, tokens[:, None])[:, 0]) / logits.std(1)).mean())

        error, bound = shortfall(text[0, generation.PROMPT :]), generation.MARGIN + 2 * shortfall(peer)
        step = generation.device_seconds(lm, prompt) / generation.NEW_TOKENS
        first = generation.host_seconds(lm, prompt, 1)
        return Result(step * 1e6, error, bound, f"The first token takes {first * 1e3:.2f} ms")

    return lm, measure


_DECODER = replace(decoder("1b", *generation.SIZES["1b"]), is_heavy=True)
ROWS: dict[str, Callable[[], Prepared]] = {
    **{f"matmul/{each}": partial(product, each) for each in ("fp8", "int8")},
    **{
        f"resnet50/{each or 'f16'}": partial(network, classifier("resnet50", 32), each)
        for each in (None, "int8")
    },
    **{f"vit_b16/{each or 'f16'}": partial(network, vit(32), each) for each in (None, "fp8")},
    **{f"decode_1b/{each or 'f16'}": partial(network, _DECODER, each) for each in (None, "w8", "w4")},
    **{f"generator_1b/{each or 'f16'}": partial(generator, each) for each in (None, "w8", "w4")},
}


@torch.no_grad()
def run_row(name: str, folder: Path | None, ready: Any, turn: Any) -> Result:
    """`ready` is a barrier for all rows, and `turn` their lock."""
    torch.set_num_threads(2)
    try:
        compiled, measure = ROWS[name]()
    finally:
        ready.wait()
    with turn:
        try:
            if folder:
                compiled.save(folder / f"{name.replace('/', '_')}.ferrule")
            return measure()
        finally:
            del compiled, measure
            torch.cuda.empty_cache()  # The next row needs the room.


def line(name: str, result: Result, f16: Result | None) -> str:
    speed = f"{f16.us / result.us:.2f}×" if f16 and f16 is not result else ""
    errors = f"{result.error:.1e} | {result.bound:.1e}"
    return f"| `{name}` | {result.us:,.1f} | {speed} | {errors} | {result.remark} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help=f"parts of {', '.join(ROWS)}")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the artifacts in this folder")
    options = parser.parse_args()
    if unknown := [part for part in options.only if not any(part in name for name in ROWS)]:
        parser.error(f"no row's name contains {unknown[0]}")
    names = [name for name in ROWS if any(part in name for part in options.only)]
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)

    context: Any = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(names), context) as pool:
        ready, turn = manager.Barrier(len(names)), manager.Lock()
        futures = {name: pool.submit(run_row, name, options.save, ready, turn) for name in names}

    print(f"On an {torch.cuda.get_device_name()}:\n")
    print("| Row | µs | Speed beside f16 | Error | Bound | |\n|---|--:|--:|--:|--:|---|")
    results: dict[str, Result] = {}
    for name, future in futures.items():
        if failure := future.exception():
            traceback.print_exception(failure)
            print(f"| `{name}` | | | | | Failed |")
        elif not (result := future.result()).error <= result.bound:
            print(f"| `{name}` | | | {result.error:.1e} | {result.bound:.1e} | Wrong |")
        else:
            results[name] = result
            print(line(name, result, results.get(f"{name.partition('/')[0]}/f16")))
    raise SystemExit(len(results) < len(names))


if __name__ == "__main__":
    main()
