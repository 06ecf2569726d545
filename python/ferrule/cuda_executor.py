"""Runs an artifact on the GPU, in this process."""

import ctypes
import functools
import sys
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ferrule.artifact import Artifact
from ferrule.errors import DeviceError, InputError
from ferrule.net import Array, Port
from ferrule.runtime import Instance, Model, Role
from ferrule.tensors import Place, Tensor, from_stored, is_cuda, is_torch, to_stored, torch_dtype

_ALIGNMENT = 16


@functools.cache
def why_no_gpu() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the CUDA driver cannot be loaded"
    count = ctypes.c_int()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return f"the CUDA driver reports error {code}"
    return None if count.value else "the CUDA driver sees no device"


def _torch_on_gpu() -> Any:
    """PyTorch, if the program uses the GPU through it."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def _refuse_capture() -> None:
    """Comes before any allocation or wait, either of which would ruin the caller's capture."""
    if (torch := _torch_on_gpu()) and torch.cuda.is_current_stream_capturing():
        raise DeviceError("a model is a CUDA graph already, and cannot be recorded into another")


def _close(handles: list[Model | Instance]) -> None:
    for handle in reversed(handles):
        handle.close()


class CudaExecutor:
    """The fixed buffers, calls from the host, and calls on each stream have an instance each."""

    def __init__(self, artifact: Artifact, place: Place) -> None:
        """Uses the GPU of `place`, else PyTorch's current one, else the first."""
        self._inputs, self._outputs = list(artifact.inputs.values()), list(artifact.outputs.values())
        self._states = artifact.states
        if torch := _torch_on_gpu():
            self._index = place.index if is_cuda(place) else torch.cuda.current_device()
            with torch.cuda.device(self._index):
                torch.cuda.synchronize()  # Makes the device's context current, for the runtime to adopt.
                self._model = Model(artifact.file())
        else:
            self._index = 0
            self._model = Model(artifact.file())
        self._handles: list[Model | Instance] = [self._model]
        # At exit the driver may be gone, and the process's end frees everything anyway.
        weakref.finalize(self, _close, self._handles).atexit = False
        self._instances: dict[int | str, Instance] = {}
        self._addresses: dict[tuple[int, Role, str], int] = {}
        # Fixed buffers that are PyTorch's, so that CUDA tensors are copied in and out on the device.
        self._fixed_inputs: dict[str, Tensor] = {}
        self._fixed_outputs: dict[str, Tensor] = {}
        self._has_replayed = False

    def call(self, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        if not is_cuda(place):
            return self._call_from_host(inputs, place)
        stream = self._stream()
        instance = self._instance(stream)
        # PyTorch reuses the memory of these copies only in this stream's order, so after the launch.
        dense = [self._dense(port, tensor, place) for port, tensor in zip(self._inputs, inputs, strict=True)]
        outputs = [_empty(port, place) for port in self._outputs]
        for role, ports, tensors in (Role.INPUT, self._inputs, dense), (Role.OUTPUT, self._outputs, outputs):
            for port, tensor in zip(ports, tensors, strict=True):
                key, address = (stream, role, port.name), tensor.data_ptr()
                if self._addresses.get(key) != address:
                    instance.bind(role, port.name, tensor)
                    self._addresses[key] = address
        instance.launch(stream)
        return outputs

    def set_input(self, port: Port, tensor: Tensor) -> None:
        stream = self._stream()
        instance = self._instance("fixed")
        if not (is_torch(tensor) and tensor.is_cuda):
            instance.set_input(port.name, to_stored(tensor, port.dtype), stream)
            return
        self._check_gpu(port, tensor)
        if port.name not in self._fixed_inputs:
            self._fixed_inputs[port.name] = _fixed(port, tensor.device)
            instance.bind(Role.INPUT, port.name, self._fixed_inputs[port.name])
        self._fixed_inputs[port.name].copy_(tensor.detach())

    def capture(self) -> None:
        _refuse_capture()
        if not self._has_replayed:  # Moving the outputs would lose those of the last replay.
            self._bind_fixed_outputs()
        self._instance("fixed").capture()

    def replay(self) -> None:
        stream = self._stream()
        self._bind_fixed_outputs()
        self._instance("fixed").launch(stream)
        self._has_replayed = True

    def get_output(self, port: Port, place: Place) -> Tensor:
        stream = self._stream()
        if is_cuda(place) and self._fixed_outputs:
            return self._fixed_outputs[port.name].clone()
        return from_stored(self._instance("fixed").get_output(port.name, stream), port.dtype, place)

    def set_weights(self, stored: Mapping[str, Array]) -> None:
        stream = self._stream()
        if stored.keys() <= self._states:  # Nothing is packed from a state.
            for name, array in stored.items():
                self._any_instance().set_state(name, array, stream)
        else:
            self._model.set_weights(dict(stored))

    def get_weights(self, names: Iterable[str]) -> dict[str, Array]:
        stream = self._stream()
        return {name: self._any_instance().get_state(name, stream) for name in names}

    def _any_instance(self) -> Instance:
        """State belongs to the model, so it needs no workspace of its own."""
        return self._instance(next(iter(self._instances), "fixed"))

    def _bind_fixed_outputs(self) -> None:
        if self._fixed_inputs and not self._fixed_outputs:
            place = next(iter(self._fixed_inputs.values())).device
            self._fixed_outputs = {port.name: _fixed(port, place) for port in self._outputs}
            for name, tensor in self._fixed_outputs.items():
                self._instance("fixed").bind(Role.OUTPUT, name, tensor)

    def _call_from_host(self, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        stream = self._stream()
        instance = self._instance("host")
        for port, tensor in zip(self._inputs, inputs, strict=True):
            instance.set_input(port.name, to_stored(tensor, port.dtype), stream)
        instance.launch(stream)
        return [from_stored(instance.get_output(p.name, stream), p.dtype, place) for p in self._outputs]

    def _instance(self, key: int | str) -> Instance:
        if key not in self._instances:
            self._instances[key] = Instance(self._model)
            self._handles.append(self._instances[key])
        return self._instances[key]

    def _stream(self) -> int:
        _refuse_capture()
        torch = _torch_on_gpu()
        # The handle of torch.cuda.current_stream(), which takes longer than a launch to build its object.
        return int(torch._C._cuda_getCurrentRawStream(self._index)) if torch else 0

    def _check_gpu(self, port: Port, tensor: Tensor) -> None:
        if tensor.get_device() != self._index:
            raise InputError(
                f"input '{port.name}' is on {tensor.device}, but the model is on cuda:{self._index}"
            )

    def _dense(self, port: Port, tensor: Tensor, place: Place) -> Tensor:
        if not (is_torch(tensor) and tensor.is_cuda):
            tensor = from_stored(to_stored(tensor, port.dtype).copy(), port.dtype, place)
        self._check_gpu(port, tensor)
        # A subclass that wraps its data has the address 0, which would bind the instance's own memory.
        address = tensor.data_ptr()
        if address and address % _ALIGNMENT == 0 and tensor.is_contiguous() and not tensor.is_neg():
            return tensor
        return _empty(port, place).copy_(tensor.detach())


def _empty(port: Port, place: Place) -> Tensor:
    return sys.modules["torch"].empty(port.shape, dtype=torch_dtype(port.dtype), device=place)


def _fixed(port: Port, place: Place) -> Tensor:
    # A tensor made in inference mode could not be written outside it.
    with sys.modules["torch"].inference_mode(False):
        return _empty(port, place)
