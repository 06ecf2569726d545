"""Runs samples of PyTorch's OpInfo database through the importer, and judges what comes out.

Tracing has a large fixed cost, so many samples share one module. Each is a layer of it, with inputs of its
own, which lets a refusal be traced back to its sample.
"""

import contextlib
import functools
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

import ferrule
from ferrule.from_torch import import_module
from ferrule.ports.calling import Calling
from harness import driver

TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass(eq=False)
class Sample:
    """One call of an op. Once judged, it has a `refusal`, a `fault` or, if it is right, neither."""

    op: str
    label: str
    function: Callable
    arguments: tuple  # (args, kwargs)
    ignores_nan: bool = False  # whether any result will do where PyTorch's is NaN
    refusal: str | None = None
    fault: str | None = None

    @property
    def tensors(self):
        return [leaf for leaf in pytree.tree_leaves(self.arguments) if isinstance(leaf, Tensor)]

    @functools.cached_property
    def expected(self):
        return self.in_pytorch()

    def call(self, tensors):
        remaining = iter(tensors)
        args, kwargs = pytree.tree_map_only(Tensor, lambda _: next(remaining), self.arguments)
        return pytree.tree_leaves(self.function(*args, **kwargs))

    def in_pytorch(self, *, exact=False):
        """None if PyTorch raises an error, as it may for a value that was put into the sample."""
        with contextlib.suppress(Exception):
            results = self.call(
                x.double() if exact and x.is_floating_point() else x.clone() for x in self.tensors
            )
            return pytree.tree_map_only(
                Tensor, Tensor.cpu, results
            )  # Some samples name a GPU if there is one.

    def __str__(self):
        def brief(x):
            return (
                f"{x.dtype}{list(x.shape)}" if x.numel() > 6 or x.layout is not torch.strided else x.tolist()
            )

        return f"{self.op} {self.label} {pytree.tree_map_only(Tensor, brief, self.arguments)}"


class _Layer(nn.Module):
    def __init__(self, sample):
        super().__init__()
        self.call = sample.call

    def forward(self, tensors):
        return self.call(tensors)


class _Together(nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.layers = nn.ModuleDict({f"sample{index}": _Layer(each) for index, each in enumerate(samples)})

    def forward(self, inputs):
        return [layer(inputs[name]) for name, layer in self.layers.items()]


def judge(samples, device="reference"):
    """Gives each sample its verdict. An exception other than a `ferrule.Error` is a fault."""
    while samples:
        inputs = {f"sample{index}": sample.tensors for index, sample in enumerate(samples)}
        try:
            # An op keeps no state in Python, so calling it again to find any would only take time.
            with mock.patch("ferrule.from_torch.program.check_calls_agree"):
                imported = import_module(_Together(samples), (inputs,))
            results = _run(imported, inputs, device)
        except Exception as error:
            if blamed := _blame(error, samples):
                for sample, reasons in blamed.items():
                    sample.refusal = reasons
                samples = [sample for sample in samples if sample not in blamed]
                continue
            if len(samples) > 1:
                judge(samples[: len(samples) // 2], device)
                judge(samples[len(samples) // 2 :], device)
            elif isinstance(error, ferrule.Error):
                samples[0].refusal = str(error)
            else:
                samples[0].fault = f"{type(error).__name__}: {error}"
        else:
            for sample, result in zip(samples, results, strict=True):
                sample.fault = _find_fault(sample, result)
        return


def _blame(error, samples):
    """The samples that a refusal points to, with its reasons."""
    owners = [s for s in samples for each in s.expected if isinstance(each, Tensor) or s.op == "item"]
    blamed = {}
    refusals = error.ops if isinstance(error, ferrule.UnsupportedError) else []
    blames_ops = any("sample" in where for _, where, _ in refusals)
    for op, where, reason in refusals:
        if match := re.search(r"sample(\d+)", where):
            sample = samples[int(match[1])]
        # A refused op may return a number, which is then counted among the outputs.
        elif not blames_ops and (match := re.fullmatch(r"output(\d+)", where)):
            sample = owners[int(match[1])]
        else:
            continue
        blamed[sample] = f"{blamed.get(sample, '')}{op}: {reason}\n"
    # A failure while the model is traced has the sample's own frame in its traceback.
    while isinstance(error, ferrule.Error) and not blamed and error.__cause__:
        for frame, _ in traceback.walk_tb(error.__cause__.__traceback__):
            if frame.f_code is Sample.call.__code__:
                blamed[frame.f_locals["self"]] = str(error)
        error = error.__cause__
    return blamed


def _run(imported, inputs, device):
    """Calls the command itself, which needs no GPU code for the reference."""
    network, flags = imported.network, []
    Path("model.mlir").write_text(network.text)
    for port, x in zip(network.inputs, imported.flatten((inputs,), {}), strict=True):
        stored = x.permute(imported.input_orders.get(port.name, tuple(range(x.ndim)))).contiguous()
        np.save(
            f"{port.name}.npy", (stored.float() if x.dtype is torch.bfloat16 else stored).numpy(force=True)
        )
        flags += ["--input", f"{port.name}={port.name}.npy"]
    if network.weights:
        weights = {port.name: _tensor(network.weights[port.name], port) for port in network.weight_ports}
        safetensors.torch.save_file(weights, "weights.safetensors")
        flags += ["--weights", "weights.safetensors"]
    arrays = driver.outputs_of("run", "model.mlir", *flags, "--device", device, "--precision", "strict")
    outputs = {}
    for port in network.outputs:
        order = imported.output_orders.get(port.name, range(len(port.shape)))
        outputs[port.name] = _tensor(arrays[port.name], port).permute(np.argsort(order).tolist())
    return imported.rebuild(Calling.of(imported).results(outputs, {}))


def _tensor(array, port):
    return torch.from_numpy(np.array(array, order="C")).to(getattr(torch, port.dtype.long_name))


def _find_fault(sample, results):
    """An element is right if it is what PyTorch gives, either in the sample's own type or in float64."""
    if len(results) != len(sample.expected):
        return f"{len(results)} results should be {len(sample.expected)}"
    for index, (actual, expected) in enumerate(zip(results, sample.expected, strict=True)):
        if not isinstance(expected, Tensor):
            if actual != expected and str(actual) != str(expected):  # NaN differs from itself.
                return f"result {index} should be {expected}, got {actual}"
            continue
        if (kind := (actual.dtype, actual.shape)) != (expected.dtype, expected.shape):
            return f"result {index} should be {expected.dtype, expected.shape}, got {kind}"
        wrong = ~_is_close(actual, expected)
        if sample.ignores_nan:
            wrong &= ~expected.isnan()
        if wrong.any() and (exact := sample.in_pytorch(exact=True)):
            wrong &= ~_is_close(actual, exact[index].to(expected.dtype))
        if wrong.any():
            first = tuple(wrong.nonzero()[0].tolist())
            where = f"result {index} has {wrong.sum()} of {wrong.numel()} wrong; {first}"
            return f"{where} should be {expected[first].item()}, got {actual[first].item()}"
    return None


def _is_close(actual, expected):
    if not expected.is_floating_point():
        return actual == expected
    bound = TOLERANCES[expected.dtype]
    return torch.isclose(actual.double(), expected.double(), rtol=bound, atol=bound, equal_nan=True)
