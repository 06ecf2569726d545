"""Runs an artifact on the GPU, in this process."""

import importlib
import math
import os
import sys
import weakref
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.devices import torch_on_gpu
from ferrule.dimensions import Sizes
from ferrule.errors import DeviceError, InputError
from ferrule.execution.runtime import Instance, Model, Role
from ferrule.net import Array, Port
from ferrule.ports.shapes import Ports
from ferrule.storage.tensors import Place, Tensor, from_stored, is_cuda, is_torch, to_stored, torch_dtype

_ALIGNMENT = 16


def _is_capturing() -> bool:
    return bool((torch := torch_on_gpu()) and torch.cuda.is_current_stream_capturing())


def _close(handles: list[Model | Instance], owner: int) -> None:
    if os.getpid() == owner:  # A forked child cannot use CUDA.
        for handle in reversed(handles):
            handle.close()


class CudaExecutor:
    """The fixed buffers, calls from the host, and calls on each stream have an instance each."""

    def __init__(self, artifact: Artifact, gpu: int) -> None:
        self.refuse_capture("loading a model")
        self.is_recorded, self.gpu, self._artifact = False, gpu, artifact
        if torch := torch_on_gpu() or (gpu and importlib.import_module("torch")):
            with torch.cuda.device(gpu):
                torch.cuda.synchronize()  # Makes the device's context current, for the runtime to adopt.
                self._model = Model(artifact.file())
        else:
            self._model = Model(artifact.file())
        self._handles: list[Model | Instance] = [self._model]
        # At exit the driver may be gone, and the process's end frees everything anyway.
        weakref.finalize(self, _close, self._handles, os.getpid()).atexit = False
        self._instances: dict[int | str, Instance] = {}
        self._sizes: dict[int | str, Sizes] = {}
        # The fixed buffers as flat tensors, once CUDA tensors are copied in and out on the device.
        self._fixed_inputs: dict[str, Tensor] = {}
        self._fixed_outputs: dict[str, Tensor] = {}
        self._has_replayed = False
        self._events: dict[str, Any] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return CudaExecutor, (self._artifact, self.gpu)

    def refuse_capture(self, action: str) -> None:
        if _is_capturing():
            raise DeviceError(f"{action} cannot be recorded into a CUDA graph; do it before the capture")

    def call(self, ports: Ports, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        if not is_cuda(place):
            return self._call_from_host(ports, inputs, place)
        # PyTorch reuses the memory of these copies only in this stream's order, so after the launch.
        dense = [self._dense(port, x, place) for port, x in zip(ports.inputs.values(), inputs, strict=True)]
        outputs = [_empty(port, place) for port in ports.outputs.values()]
        self.launch_on(ports, [x.data_ptr() for x in (*dense, *outputs)])
        return outputs

    def launch_on(self, ports: Ports, addresses: Iterable[int]) -> None:
        """Runs on PyTorch's current stream, with the inputs and then the outputs at these addresses."""
        stream = sys.modules["torch"]._C._cuda_getCurrentRawStream(self.gpu)
        self._instance_at(stream, ports.sizes).launch_on(addresses, stream)
        self._note_capture()

    def takes_as_it_lies(self, x: Tensor) -> bool:
        """Whether a tensor of a port's shape needs no copy."""
        if not (is_torch(x) and x.is_cuda and x.get_device() == self.gpu):
            return False
        # A subclass that wraps its data has the address 0.
        address = x.data_ptr()
        return bool(address and address % _ALIGNMENT == 0 and x.is_contiguous() and not x.is_neg())

    def event_of(self, output: str) -> Any:
        """A `torch.cuda.Event` that each later launch records as soon as it is done with the output."""
        if output not in self._events:
            torch = sys.modules["torch"]
            event = self._events[output] = torch.cuda.Event()
            event.record(torch.cuda.current_stream(self.gpu))  # PyTorch creates it only then.
            for instance in self._instances.values():
                instance.signal(output, event.cuda_event)
        return self._events[output]

    def resize(self, ports: Ports) -> None:
        self._instance_at("fixed", ports.sizes)
        self._has_replayed = False

    def set_input(self, port: Port, tensor: Tensor) -> None:
        if not (is_torch(tensor) and tensor.is_cuda):
            self.refuse_capture("a copy from the host")
            self._instance("fixed").set_input(port.name, to_stored(tensor, port.dtype), self._stream())
            return
        self._check_gpu(port, tensor)
        self._front(Role.INPUT, port).copy_(tensor.detach())

    def capture(self) -> None:
        if not self._has_replayed:  # Moving the outputs would lose those of the last replay.
            self._make_fixed_outputs()
        if not _is_capturing():  # There, a replay joins the caller's graph.
            self._instance("fixed").capture()

    def replay(self) -> None:
        self._make_fixed_outputs()
        self._instance("fixed").launch(self._stream())
        self._note_capture()
        self._has_replayed = True

    def get_output(self, port: Port, place: Place) -> Tensor:
        if is_cuda(place) and self._fixed_outputs:
            return self._front(Role.OUTPUT, port).clone()
        self.refuse_capture("a copy to the host")
        return from_stored(self._instance("fixed").get_output(port.name, self._stream()), port.dtype, place)

    def set_weights(self, stored: Mapping[str, Array]) -> None:
        self.refuse_capture("setting weights or state")
        stream = self._stream()
        if stored.keys() <= self._artifact.states:  # Nothing is packed from a state.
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
        # A recorded replay may be followed by CUDA tensors, and by no further call of `replay`.
        if not self._fixed_outputs and (self._fixed_inputs or _is_capturing()):
            outputs = self._artifact.ports.outputs
            self._fixed_outputs = {name: self._fixed(Role.OUTPUT, port) for name, port in outputs.items()}

    def _front(self, role: Role, port: Port) -> Tensor:
        """The part of a fixed buffer that the port's shape takes."""
        buffers, count = (
            self._fixed_inputs if role is Role.INPUT else self._fixed_outputs,
            math.prod(port.shape),
        )
        if port.name not in buffers or len(buffers[port.name]) < count:
            buffers[port.name] = self._fixed(role, port)
        return buffers[port.name][:count].view(port.shape)

    def _fixed(self, role: Role, port: Port) -> Tensor:
        """A flat view of the runtime's own memory for the port, which has room for any of its shapes."""
        torch, address = sys.modules["torch"], self._instance("fixed").own_memory(role, port.name)
        size = max(math.prod(port.shape), 1) * port.dtype.storage.itemsize
        interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
        # A tensor made in inference mode could not be written outside it.
        with torch.inference_mode(False):
            memory = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=self.gpu)
            return memory.view(torch_dtype(port.dtype))

    def _call_from_host(self, ports: Ports, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        self.refuse_capture("a call with tensors on the host")
        stream = self._stream()
        instance = self._instance_at("host", ports.sizes)
        for port, tensor in zip(ports.inputs.values(), inputs, strict=True):
            instance.set_input(port.name, to_stored(tensor, port.dtype), stream)
        instance.launch(stream)
        outputs = ports.outputs.values()
        return [from_stored(instance.get_output(p.name, stream), p.dtype, place) for p in outputs]

    def _note_capture(self) -> None:
        self.is_recorded = self.is_recorded or _is_capturing()

    def _instance(self, key: int | str) -> Instance:
        if key not in self._instances:
            self._instances[key] = Instance(self._model)
            self._handles.append(self._instances[key])
            for output, event in self._events.items():
                self._instances[key].signal(output, event.cuda_event)
            self._sizes[key] = self._artifact.ports.sizes
        return self._instances[key]

    def _instance_at(self, key: int | str, sizes: Sizes) -> Instance:
        instance = self._instance(key)
        if self._sizes[key] != sizes:
            instance.set_sizes({name: size for name, size in sizes.items() if size != self._sizes[key][name]})
            self._sizes[key] = sizes
        return instance

    def _stream(self) -> int:
        torch = torch_on_gpu()
        # The handle of torch.cuda.current_stream(), which takes longer than a launch to build its object.
        return int(torch._C._cuda_getCurrentRawStream(self.gpu)) if torch else 0

    def _check_gpu(self, port: Port, tensor: Tensor) -> None:
        if tensor.get_device() != self.gpu:
            raise InputError(
                f"input '{port.name}' is on {tensor.device}, but the model is on cuda:{self.gpu}"
            )

    def _dense(self, port: Port, tensor: Tensor, place: Place) -> Tensor:
        if not (is_torch(tensor) and tensor.is_cuda):
            self.refuse_capture("a copy from the host")
            tensor = from_stored(to_stored(tensor, port.dtype).copy(), port.dtype, place)
        self._check_gpu(port, tensor)
        return tensor if self.takes_as_it_lies(tensor) else _empty(port, place).copy_(tensor.detach())


def _empty(port: Port, place: Place) -> Tensor:
    return sys.modules["torch"].empty(port.shape, dtype=torch_dtype(port.dtype), device=place)
