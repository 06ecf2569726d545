"""Judges the output of a whole network."""

import torch

from accuracy import LEAST_MOVEMENT, NETWORK_BOUNDS, at_precision, in_float64, network_bound, relative_error
from artifacts import MODULE_FILE
from check import reference


def assert_within_bound(output, model, inputs, other_inputs, precision, device):
    """Compares with the f32 `model` in float64. Beside a GPU's output, it is moved there if PyTorch can."""
    place = "cuda" if device == "cuda" and torch.cuda.is_available() else "cpu"
    model = model.to(place)
    inputs, other_inputs = ([x.to(place) for x in tensors] for tensors in (inputs, other_inputs))
    exact = in_float64(model, inputs)
    moved = relative_error(at_precision("strict", model, other_inputs), exact)
    assert moved > LEAST_MOVEMENT, "the network ignores its input"
    bound = network_bound(NETWORK_BOUNDS[precision], at_precision(precision, model, inputs), exact)
    assert relative_error(output.to(place), exact) <= bound


def assert_workload_within_bound(output, workload):
    """The same for one of the benchmark's networks, which `write_model` has left in the current directory."""
    place = "cuda" if torch.cuda.is_available() else "cpu"
    module = torch.load(MODULE_FILE, weights_only=False).to(place)
    inputs = [x.to(place) for x in workload.make_inputs("cpu")]
    exact = reference(workload, module, inputs)
    from_pytorch = at_precision("tf32" if workload.dtype is torch.float32 else "strict", module, inputs)
    bound = network_bound(workload.error_bound, workload.as_declared(from_pytorch), exact)
    assert relative_error(output.to(place), exact) <= bound
