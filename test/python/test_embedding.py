"""The runtime inside a program that has its own streams, graphs, tensors and threads."""

import contextlib
import ctypes
import mmap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
import torch

from artifacts import write_model
from ferrule.execution.runtime import Code, Instance, Model, Role, call
from harness import models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import compile_artifact, ferrule
from harness.dtypes import BF16, F16, F32, I1, I32, I64
from harness.networks import assert_workload_within_bound
from harness.program import Program
from harness.status import fails_with
from locations import REPOSITORY
from workloads import WORKLOADS

pytestmark = pytest.mark.torch_cuda


@pytest.fixture(autouse=True)
def _context():
    """Makes PyTorch's context current, and keeps it while models come and go."""
    torch.zeros(1, device="cuda")
    torch.cuda.synchronize()


def instantiate(own, program, *flags):
    return own(Instance(own(Model(compile_artifact(program, "--strip", *flags)))))


@pytest.fixture
def double(own):
    p = Program()
    return instantiate(own, p.output(y=p.input(4, 1, 8, name="x") * 2))


def zeros(*shape):
    return torch.zeros(shape, device="cuda")


def capture_with_pytorch(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work(torch.cuda.current_stream().cuda_stream)
    return graph.replay


def capture_with_the_driver(work):
    driver, stream = ctypes.CDLL("libcuda.so.1"), torch.cuda.Stream()
    handle, graph, executable = c_void_p(stream.cuda_stream), c_void_p(), c_void_p()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
        try:
            work(stream.cuda_stream)
        finally:
            result = driver.cuStreamEndCapture(handle, byref(graph))
    assert result == 0
    assert driver.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64(0)) == 0

    def replay():
        assert driver.cuGraphLaunch(executable, None) == 0

    return replay


@pytest.mark.parametrize("capture", [capture_with_the_driver, capture_with_pytorch])
def test_launch_joins_the_callers_capture(double, capture):
    first, x, y, last = zeros(4, 32)
    torch.add(first, 0, out=x)  # so that the kernel is loaded before the capture
    double.bind(Role.INPUT, "x", x)
    double.bind(Role.OUTPUT, "y", y)

    def work(stream):
        torch.add(first, 1, out=x)
        double.launch(stream)
        torch.add(y, 1, out=last)

    replay = capture(work)
    assert not y.any()
    for given, expected in (1, 5), (2, 7):
        first.fill_(given)
        replay()
        assert last.tolist() == [expected] * 32

    x.fill_(10)
    double.launch()
    assert y.tolist() == [20] * 32


def test_a_capture_keeps_the_bindings_of_each_launch(double):
    tensors = zeros(4, 32)

    def work(stream):
        for index in 0, 1:
            double.bind(Role.INPUT, "x", tensors[index])
            double.bind(Role.OUTPUT, "y", tensors[index + 1])
            double.launch(stream)

    double.capture()
    replay = capture_with_pytorch(work)
    double.bind(Role.OUTPUT, "y", tensors[3])
    double.launch()
    tensors[0].fill_(3)
    replay()
    assert tensors[:, 0].tolist() == [3, 6, 12, 0]


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_a_capture_orders_every_branch(own, target):
    """One branch has a tensor-core kernel, and the other a loop that takes far longer."""
    p = Program(F16)
    wide, narrow, weight = p.input(256, 128, name="wide"), p.input(4, 64, name="narrow"), p.weight(64, 64)
    p.output(
        product=p.linear(wide, p.weight(128, 128)),
        looped=p.loop(20, lambda _, x: p.tanh(p.linear(x, weight) * 0.5 + narrow), narrow),
    )
    instance = instantiate(own, p, "--target", target)
    given = {name: value.twin.half().cuda() for name, value in p.inputs.items()}
    bound = {name: zeros(*value.shape).half() for name, value in (p.inputs | p.outputs).items()}
    copies = {name: torch.zeros_like(bound[name]) for name in p.outputs}
    for name, tensor in bound.items():
        instance.bind(Role.INPUT if name in given else Role.OUTPUT, name, tensor)

    def work(stream):
        for name, tensor in given.items():
            bound[name].copy_(tensor)
        instance.launch(stream)
        for name, copy in copies.items():
            copy.copy_(bound[name])

    replay = capture_with_pytorch(work)
    for _ in range(3):
        for tensor in bound.values():
            tensor.fill_(torch.nan)
        replay()
        assert_matches_twin(p, {name: each.cpu().numpy() for name, each in copies.items()}, Accuracy.NETWORK)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def bind_dlpack(instance, role, name, tensor, **changes):
    """Binds PyTorch's own description of a tensor, with some fields changed."""
    open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    described = DLTensor.from_buffer_copy(DLTensor.from_address(open_capsule(capsule, b"dltensor")))
    for field, value in changes.items():
        setattr(described, field, value)
    call("instance_bind_dlpack", instance.handle, role, name.encode(), ctypes.addressof(described))


def test_dlpack_of_every_type(own):
    p = Program()
    p.integers = True
    for dtype in F32, F16, BF16, I1, I32, I64:
        p.outputs[f"y_{dtype.name}"] = p.transpose(p.input(3, 5, dtype=dtype, name=dtype.name), order=[1, 0])
    p.output(y_scalar=p.neg(p.input(name="scalar")))
    instance, tensors = instantiate(own, p), {}
    for role, ports in (Role.INPUT, p.inputs), (Role.OUTPUT, p.outputs):
        for name, value in ports.items():
            start = value.twin if role == Role.INPUT else torch.zeros(value.shape)
            tensors[name] = start.to(value.dtype.torch_type).cuda()
            bind_dlpack(instance, role, name, tensors[name])
    instance.launch()
    for name, value in p.outputs.items():
        assert tensors[name].tolist() == value.twin.tolist(), name


def test_dlpack_strides_and_offsets(double):
    memory = torch.arange(64.0, device="cuda").view(2, 4, 1, 8)
    for index, changes in [
        (0, {"strides": None}),
        (1, {"byte_offset": 128}),
        (0, {"strides": (c_int64 * 3)(8, 77, 1)}),  # that of a size of 1 means nothing
    ]:
        bind_dlpack(double, Role.INPUT, "x", memory[0], **changes)
        double.launch()
        assert double.get_output("y").tolist() == (2 * memory[index]).tolist()


def test_wrong_dlpack_changes_nothing(double):
    x, other = zeros(4, 1, 8) + 3, zeros(4, 1, 8)
    bind_dlpack(double, Role.INPUT, "x", x)
    for tensor, changes, message in [
        (other.cpu(), {}, "another device"),
        (other.half(), {}, "another type"),
        (other.int(), {}, "another type"),
        (other, {"lanes": 4}, "another type"),
        (other.view(8, 1, 4), {}, "another shape"),
        (other.view(4, 8), {}, "another shape"),
        (other, {"shape": None}, "another shape"),
        (zeros(8, 1, 4).transpose(0, 2), {}, "other strides"),
        (zeros(4, 1, 16)[..., :8], {}, "other strides"),
        (other, {"data": None}, "no memory"),
        (other, {"byte_offset": 4}, "aligned"),
    ]:
        with fails_with(Code.INVALID_ARGUMENT, f"'x'.*{message}"):
            bind_dlpack(double, Role.INPUT, "x", tensor, **changes)
    with fails_with(Code.INVALID_ARGUMENT, "no output named 'x'"):
        bind_dlpack(double, Role.OUTPUT, "x", other)
    with fails_with(Code.INVALID_ARGUMENT, "weight cannot be bound"):
        bind_dlpack(double, Role.WEIGHT, "x", other)
    with fails_with(Code.INVALID_ARGUMENT, "null"):
        call("instance_bind_dlpack", double.handle, Role.INPUT, b"x", None)
    double.launch()
    np.testing.assert_array_equal(double.get_output("y"), 6)


def test_instances_share_their_models_states(own):
    ferrule("compile", REPOSITORY / "test" / "kept" / "step.mlir", "--random-weights", "-o", "step.ferrule")
    model = own(Model("step.ferrule"))
    first, second = own(Instance(model)), own(Instance(model))
    first.set_state("steps", np.array(40, np.int64))
    first.launch()
    second.launch()
    assert first.get_state("steps") == 42
    with fails_with(Code.INVALID_ARGUMENT, "'mix' is no state"):
        first.set_state("mix", first.get_state("mix"))
    with fails_with(Code.INVALID_ARGUMENT, "8 bytes, got 4"):
        first.set_state("steps", np.array(0, np.int32))


def test_eight_threads_with_an_instance_each(own):
    program = models.network()
    model = own(Model(compile_artifact(program, "--strip")))
    weights = {name: value.twin for name, value in program.weights.items()}
    inputs = np.random.default_rng(0).standard_normal((8, 2, 2, 24, 8), np.float32)
    streams, start = [torch.cuda.Stream().cuda_stream for _ in inputs], threading.Barrier(8, timeout=60)

    def serve(pair, stream):
        start.wait()
        outputs = []
        with contextlib.closing(Instance(model)) as instance:
            for x in [*pair] * 50:
                instance.set_input("x", x, stream)
                instance.launch(stream)
                outputs.append(instance.get_output("y", stream))
        return outputs

    with ThreadPoolExecutor(8) as threads:
        for pair, outputs in zip(inputs, threads.map(serve, inputs, streams), strict=True):
            for x, y in zip(pair, outputs[:2], strict=True):
                assert_matches_twin(models.network(x=x, **weights), {"y": y}, Accuracy.NETWORK)
            np.testing.assert_array_equal(outputs, outputs[:2] * 50)


def test_the_process_goes_on_after_running_out_of_memory(own, double):
    Path("large.mlir").write_text(models.too_large_for_any_gpu())
    ferrule("compile", "large.mlir", "--strip", "-o", "large.ferrule")
    model = own(Model("large.ferrule"))
    with fails_with(Code.OUT_OF_MEMORY, str(model.workspace_size)):
        Instance(model)
    double.set_input("x", np.ones(32, np.float32))
    double.launch()
    np.testing.assert_array_equal(double.get_output("y"), 2)


def assert_does_not_grow(action, count):
    def measure_after(repeats):
        for _ in range(repeats):
            action()
        torch.cuda.synchronize()
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        return np.array([resident_pages * mmap.PAGESIZE, -torch.cuda.mem_get_info()[0]])

    before = measure_after(count // 20)  # The driver's queues and pools fill first.
    host, device = measure_after(count) - before
    print(f"{count} times: {host} bytes more on the host, and {device} on the device")
    assert device <= 0
    assert host <= 2 << 20


@pytest.mark.alone
def test_a_million_replays_take_no_memory(double):
    stream = torch.cuda.Stream().cuda_stream
    double.set_input("x", np.ones(32, np.float32))
    assert_does_not_grow(lambda: double.launch(stream), 1_000_000)
    np.testing.assert_array_equal(double.get_output("y"), 2)


@pytest.mark.alone
def test_a_thousand_loads_take_no_memory():
    """The weights, their packed copy, the workspace and each port would all show after so many."""
    p, weight_shape = Program(), (128, 128)
    hidden = p.linear(p.input(16, 128), p.weight(*weight_shape))
    artifact = compile_artifact(p.output(y=p.linear(p.relu(hidden), p.weight(*weight_shape))), "--strip")

    def cycle():
        with contextlib.closing(Model(artifact)) as model, contextlib.closing(Instance(model)) as instance:
            instance.launch()
            instance.get_output("y")

    assert_does_not_grow(cycle, 1000)


@pytest.mark.alone
def test_resnet50_gives_its_first_result_within_300_ms(own):
    workload = WORKLOADS["resnet50/b1"]
    ferrule("compile", *write_model(workload, Path()), "--strip", "-o", "resnet50.ferrule")
    [image] = map(workload.as_declared, workload.make_inputs("cpu"))

    began = time.perf_counter()
    model = own(Model("resnet50.ferrule"))
    loaded = time.perf_counter()
    instance = own(Instance(model))
    instance.set_input(*model.tensors(Role.INPUT), image.numpy())
    instance.launch()
    output = instance.get_output(*model.tensors(Role.OUTPUT))
    seconds = time.perf_counter() - began

    print(f"ResNet-50: {1000 * seconds:.0f} ms to the first result, {1000 * (loaded - began):.0f} ms to load")
    assert_workload_within_bound(torch.from_numpy(output), workload)
    assert seconds <= 0.3
