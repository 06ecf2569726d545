"""Runs an artifact on the GPU, in this process."""

import contextlib
import ctypes
import functools
import math
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ferrule.artifact import Artifact, Ports
from ferrule.dimensions import Sizes
from ferrule.errors import DeviceError, InputError
from ferrule.net import Array, Port
from ferrule.runtime import Instance, Model, Role
from ferrule.tensors import Place, Tensor, from_stored, is_cuda, is_torch, to_stored, torch_dtype

_ALIGNMENT = 16
_RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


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


def _is_capturing() -> bool:
    return bool((torch := _torch_on_gpu()) and torch.cuda.is_current_stream_capturing())


@contextlib.contextmanager
def _beside_capture() -> Iterator[None]:
    """Lets this thread allocate and free, which a capture in progress otherwise forbids."""
    exchange = ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
    mode = ctypes.c_int(_RELAXED_CAPTURE)
    failed = exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        if not failed:
            exchange(ctypes.byref(mode))


def _close(handles: list[Model | Instance]) -> None:
    with _beside_capture():
        for handle in reversed(handles):
            handle.close()


class CudaExecutor:
    """The fixed buffers, calls from the host, and calls on each stream have an instance each."""

    def __init__(self, artifact: Artifact, place: Place) -> None:
        """Uses the GPU of `place`, else PyTorch's current one, else the first."""
        self.refuse_capture("loading a model")
        self.is_recorded = False
        self._default_sizes, self._fixed_ports = artifact.ports.sizes, artifact.ports
        self._largest = artifact.ports_at({name: each.most for name, each in artifact.dimensions.items()})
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
        self._sizes: dict[int | str, Sizes] = {}
        self._addresses: dict[int | str, dict[tuple[Role, str], int]] = {}
        # Fixed buffers that are PyTorch's, so that CUDA tensors are copied in and out on the device. They
        # are flat and have the largest size, so that they never move.
        self._fixed_inputs: dict[str, Tensor] = {}
        self._fixed_outputs: dict[str, Tensor] = {}
        self._has_replayed = False

    def refuse_capture(self, action: str) -> None:
        if _is_capturing():
            raise DeviceError(f"{action} cannot be recorded into a CUDA graph; do it before the capture")

    def call(self, ports: Ports, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        if not is_cuda(place):
            return self._call_from_host(ports, inputs, place)
        stream = self._stream()
        instance = self._instance_at(stream, ports.sizes)
        # PyTorch reuses the memory of these copies only in this stream's order, so after the launch.
        dense = [self._dense(port, x, place) for port, x in zip(ports.inputs.values(), inputs, strict=True)]
        outputs = [_empty(port, place) for port in ports.outputs.values()]
        addresses = self._addresses[stream]
        for role, names, tensors in (Role.INPUT, ports.inputs, dense), (Role.OUTPUT, ports.outputs, outputs):
            for name, tensor in zip(names, tensors, strict=True):
                if addresses.get((role, name)) != (address := tensor.data_ptr()):
                    instance.bind(role, name, tensor)
                    addresses[role, name] = address
        self._launch(instance, stream)
        return outputs

    def resize(self, ports: Ports) -> None:
        self._instance_at("fixed", ports.sizes)
        self._fixed_ports, self._has_replayed = ports, False
        self._bind_fixed(Role.INPUT, self._fixed_inputs)
        self._bind_fixed(Role.OUTPUT, self._fixed_outputs)

    def set_input(self, port: Port, tensor: Tensor) -> None:
        if not (is_torch(tensor) and tensor.is_cuda):
            self.refuse_capture("a copy from the host")
            self._instance("fixed").set_input(port.name, to_stored(tensor, port.dtype), self._stream())
            return
        self._check_gpu(port, tensor)
        if port.name not in self._fixed_inputs:
            self._fixed_inputs[port.name] = _fixed(self._largest.inputs[port.name], tensor.device)
            self._bind_fixed(Role.INPUT, {port.name: self._fixed_inputs[port.name]})
        _front(self._fixed_inputs[port.name], port).copy_(tensor.detach())

    def capture(self) -> None:
        if not self._has_replayed:  # Moving the outputs would lose those of the last replay.
            self._make_fixed_outputs()
        if not _is_capturing():  # There, a replay joins the caller's graph.
            self._instance("fixed").capture()

    def replay(self) -> None:
        self._make_fixed_outputs()
        self._launch(self._instance("fixed"), self._stream())
        self._has_replayed = True

    def get_output(self, port: Port, place: Place) -> Tensor:
        if is_cuda(place) and self._fixed_outputs:
            return _front(self._fixed_outputs[port.name], port).clone()
        self.refuse_capture("a copy to the host")
        return from_stored(self._instance("fixed").get_output(port.name, self._stream()), port.dtype, place)

    def set_weights(self, stored: Mapping[str, Array]) -> None:
        self.refuse_capture("setting weights or state")
        stream = self._stream()
        if stored.keys() <= self._states:  # Nothing is packed from a state.
            for name, array in stored.items():
                self._any_instance().set_state(name, array, stream)
        else:
            self._model.set_weights(dict(stored))

    def get_weights(self, names: Iterable[str]) -> dict[str, Array]:
        self.refuse_capture("reading weights or state")
        stream = self._stream()
        return {name: self._any_instance().get_state(name, stream) for name in names}

    def _any_instance(self) -> Instance:
        """State belongs to the model, so it needs no workspace of its own."""
        return self._instance(next(iter(self._instances), "fixed"))

    def _make_fixed_outputs(self) -> None:
        if self._fixed_inputs and not self._fixed_outputs:
            place = next(iter(self._fixed_inputs.values())).device
            self._fixed_outputs = {name: _fixed(port, place) for name, port in self._largest.outputs.items()}
            self._bind_fixed(Role.OUTPUT, self._fixed_outputs)

    def _bind_fixed(self, role: Role, buffers: Mapping[str, Tensor]) -> None:
        ports = self._fixed_ports.inputs if role is Role.INPUT else self._fixed_ports.outputs
        for name, buffer in buffers.items():
            self._instance("fixed").bind(role, name, _front(buffer, ports[name]))

    def _call_from_host(self, ports: Ports, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        self.refuse_capture("a call with tensors on the host")
        stream = self._stream()
        instance = self._instance_at("host", ports.sizes)
        for port, tensor in zip(ports.inputs.values(), inputs, strict=True):
            instance.set_input(port.name, to_stored(tensor, port.dtype), stream)
        instance.launch(stream)
        outputs = ports.outputs.values()
        return [from_stored(instance.get_output(p.name, stream), p.dtype, place) for p in outputs]

    def _launch(self, instance: Instance, stream: int) -> None:
        self.is_recorded = self.is_recorded or _is_capturing()
        instance.launch(stream)

    def _instance(self, key: int | str) -> Instance:
        if key not in self._instances:
            with _beside_capture():
                self._instances[key] = Instance(self._model)
            self._handles.append(self._instances[key])
            self._sizes[key], self._addresses[key] = self._default_sizes, {}
        return self._instances[key]

    def _instance_at(self, key: int | str, sizes: Sizes) -> Instance:
        instance = self._instance(key)
        if self._sizes[key] != sizes:
            instance.set_sizes(sizes)
            self._sizes[key], self._addresses[key] = sizes, {}
        return instance

    def _stream(self) -> int:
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
            self.refuse_capture("a copy from the host")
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
        return _empty(replace(port, shape=(math.prod(port.shape),)), place)


def _front(buffer: Tensor, port: Port) -> Tensor:
    return buffer[: math.prod(port.shape)].view(port.shape)
