"""What a compiled workload is given on the GPU, and what it must then compute."""

import functools
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from accuracy import network_bound
from artifacts import Artifact
from check import reference
from time_torch import eager
from workload import Workload


class Expectation(NamedTuple):
    workload: Workload  # with the bound that holds for these inputs
    arguments: list[Tensor]
    output: Tensor


@functools.lru_cache(maxsize=1)  # Ferrule's output is checked, and then Inductor's.
def expectation(artifact: Artifact) -> Expectation:
    workload, module = artifact.workload, artifact.load_module()
    inputs = workload.make_inputs("cuda")
    arguments, expected = workload.arguments(module, inputs), reference(workload, module, inputs)
    if workload.is_network:
        from_pytorch = workload.as_declared(eager(workload, module, inputs)())
        workload = replace(workload, error_bound=network_bound(workload.error_bound, from_pytorch, expected))
    del module
    torch.cuda.empty_cache()  # The runtime cannot use what PyTorch has cached.
    return Expectation(workload, arguments, expected)
