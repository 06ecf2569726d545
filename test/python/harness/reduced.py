"""The benchmark's workloads, at sizes that suit the simulator and the reference."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from artifacts import write_model
from check import reference
from harness.driver import inspect, outputs_of

FUSIONS = ["conv", "bias", "relu", "bias_relu", "bn", "bn_relu"]


def reduced(layer):
    """The same window, stride and group size, on two images that give 36 positions each."""
    side = 5 * layer.stride + layer.window - 2 * layer.padding
    if layer.groups > 1:
        channels = 8 * layer.channels // layer.groups
        return replace(layer, batch=2, side=side, channels=channels, filters=channels, groups=8)
    channels = layer.channels // 8 or layer.channels
    return replace(layer, batch=2, side=side, channels=channels, filters=layer.filters // 8)


def output_and_reference(workload, device, *options):
    """Runs a workload's translation with the `ferrule` command, and its module in float64."""
    module, inputs = workload.make_module(), workload.make_inputs("cpu")
    flags = write_model(workload, Path())
    names = [port["name"] for port in inspect("model.mlir")["inputs"]]
    for name, tensor in zip(names, workload.arguments(module, inputs), strict=True):
        np.save(f"{name}.npy", (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy())
        flags += ["--input", f"{name}={name}.npy"]
    [output] = outputs_of("run", *flags, "--device", device, *options).values()
    return torch.from_numpy(output), reference(workload, module, inputs)
