"""`ferrule.compile`, `ferrule.load` and the compiled model, on both devices."""

import json
import os
import resource
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from numpy.testing import assert_array_equal

import ferrule
from ferrule.compiler import installation
from ferrule.net import Builder, DType
from ferrule.translation.imported import Imported
from harness import driver, gpu
from locations import EXAMPLES

X = np.arange(8, dtype="f")
without_gpu = pytest.mark.skipif(gpu.is_present(), reason="there is a GPU")


def affine(dtype=DType.f32):
    """y = 2x, until the weights change."""
    b = Builder()
    scale, shift = b.weight("scale", np.full(8, 2), dtype), b.weight("shift", np.zeros(8), dtype)
    return b.finish({"y": b.input("x", [8], dtype) * scale + shift})


def channels_last():
    b = Builder()
    network = b.finish({"y": b.input("x", [1, 3, 4, 2], DType.f32) * b.constant([1, 10], DType.f32)})
    return Imported(network, {"x": (0, 2, 3, 1)}, {"y": (0, 2, 3, 1)})


@pytest.fixture(params=["numpy", "cpu", pytest.param("cuda", marks=pytest.mark.torch_cuda)])
def tensor(request):
    """Makes each kind of tensor that a model takes."""
    return np.array if request.param == "numpy" else lambda array: torch.tensor(array, device=request.param)


@pytest.fixture
def double(device):
    return ferrule.compile(affine(), device=device)


def test_results_are_of_the_inputs_kind(double, tensor):
    x = tensor(X)
    for y in double(x), double(x=x), double.run(x=x), double.get_output("y"):
        assert (type(y), y.dtype, getattr(y, "device", None)) == (
            type(x),
            x.dtype,
            getattr(x, "device", None),
        )
        assert y.tolist() == (2 * X).tolist()


@pytest.mark.parametrize("method", ["__call__", "run"])
def test_a_later_run_leaves_a_held_output_alone(double, tensor, method):
    f = getattr(double, method)
    a, b = f(tensor(np.full(8, 1, "f"))), f(tensor(np.full(8, 5, "f")))
    assert (a.tolist(), b.tolist()) == ([2] * 8, [10] * 8)


@pytest.mark.parametrize("method", ["__call__", "run"])
def test_no_input_pointer_goes_stale(double, tensor, method):
    f = getattr(double, method)
    buffers = [tensor(np.full(8, value, "f")) for value in (1, 2, 3)]
    results = [f(x) for x in buffers]
    buffers[2][:] = 7
    results.append(f(buffers[2]))
    assert [y.tolist() for y in results] == [[value] * 8 for value in (2, 4, 6, 14)]


@pytest.mark.parametrize("part", [slice(1, 9), slice(0, 16, 2)], ids=["unaligned", "strided"])
def test_views_as_inputs(double, tensor, part):
    memory = np.arange(16, dtype="f")
    assert double(tensor(memory)[part]).tolist() == (2 * memory[part]).tolist()


def test_fixed_buffers_hold_a_copy_and_ignore_calls(double, tensor):
    x = tensor(X)
    double.set_input(x=x)
    x[:] = 0
    double.capture()
    double.replay()
    double(x)
    double.get_output(0)[:] = -1
    assert double.get_output(0).tolist() == (2 * X).tolist()


def test_dimension_orders_outlast_saving(device, tensor):
    x = np.arange(24, dtype="f").reshape(1, 2, 3, 4)
    ferrule.compile(channels_last(), device=device).save("m.ferrule")
    model = ferrule.load("m.ferrule", device)
    for y in model(tensor(x)), model.run(tensor(x)):
        assert y.tolist() == (x * np.array([1, 10]).reshape(2, 1, 1)).tolist()


@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16])
def test_16_bit_tensors(device, dtype):
    model = ferrule.compile(affine(dtype), device=device)
    assert_array_equal(model(dtype.convert(X)), dtype.convert(2 * X), strict=True)
    x = torch.tensor(X).to(getattr(torch, dtype.long_name))
    model.set_weights({"shift": x})
    torch.testing.assert_close(model(x), 3 * x)


def test_several_outputs_scalars_and_conditions(device, tensor):
    b = Builder()
    x, limit = b.input("x", [8], DType.f32), b.input("limit", [], DType.f32)
    network = b.finish({"less": b.compare("lt", x, limit), "sum": b.reduce("sum", x, [0])})
    less, total = ferrule.compile(network, device=device)(tensor(X), limit=np.float32(2))
    assert (less.tolist(), total.tolist()) == ([True] * 2 + [False] * 6, 28)


def test_new_weights_are_copied_used_and_saved(double, device):
    double.run(X)
    shift = np.ones(8, "f")
    double.set_weights({"shift": shift})
    shift[:] = 9
    assert_array_equal(double.run(), 2 * X + 1)
    double.save("m.ferrule")
    loaded = ferrule.load("m.ferrule", device)
    Path("m.ferrule").unlink()
    loaded.set_weights({"scale": torch.full([8], 3.0)})
    assert_array_equal(loaded(X), 3 * X + 1)


def test_a_failed_save_leaves_the_old_file():
    model, path = ferrule.compile(affine(), device="sim"), Path("saved/m.ferrule")
    path.parent.mkdir()
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(ferrule.InputError, match="cannot write"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(each, each.read_bytes()) for each in path.parent.iterdir()] == [(path, b"old")]


def test_saving_follows_a_link_and_keeps_the_mode():
    path, link = Path("m.ferrule"), Path("link.ferrule")
    path.touch(0o600)
    link.symlink_to(path)
    ferrule.compile(affine(), device="sim").save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_array_equal(ferrule.load(path, "sim")(X), 2 * X)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_leaves_the_model_usable():
    model = ferrule.compile(affine(), device="sim")
    if (child := os.fork()) == 0:
        del model
        os._exit(0)
    os.waitpid(child, 0)
    assert_array_equal(model(X), 2 * X)


def test_wrong_weights_change_nothing(double):
    with pytest.raises(ferrule.InputError, match=r"no weights named \['shfit'\]"):
        double.set_weights({"scale": X, "shfit": X})
    with pytest.raises(ferrule.InputError, match=r"weight 'shift' must be float32\[8\], got float32\[7\]"):
        double.set_weights({"scale": X, "shift": X[1:]})
    assert_array_equal(double(X), 2 * X)


def test_weights_of_an_mlir_file():
    Path("m.mlir").write_text(affine().text)
    safetensors.numpy.save_file({"scale": X, "shift": X}, "w.safetensors")
    for weights in "w.safetensors", {"scale": X, "shift": torch.tensor(X)}:
        assert_array_equal(
            ferrule.compile("m.mlir", weights=weights, device="reference")(X), X * X + X, strict=True
        )
    with pytest.raises(ferrule.CompileError, match="shift"):
        ferrule.compile("m.mlir", weights={"scale": X}, device="sim")
    with pytest.warns(UserWarning, match="are random"):
        ferrule.compile("m.mlir", device="sim")


@pytest.mark.filterwarnings("error")
def test_states_with_first_values_are_not_random():
    b = Builder()
    total = b.state("total", X, starts=True)
    after = total + b.input("x", X.shape, DType.f32)
    Path("m.mlir").write_text(b.finish({"y": after}, {total: after}).text)
    assert_array_equal(ferrule.compile("m.mlir", device="sim")(X), 2 * X)


def test_target():
    for target in ("sm_80", "sm_90"):
        assert ferrule.compile(affine(), device="sim", target=target).info()["target"] == target
    with pytest.raises(ferrule.InputError, match="sm_90a"):
        ferrule.compile(affine(), device="sim", target="sm_70")


def test_info_is_what_inspect_prints(double):
    double.save("m.ferrule")
    assert double.info() == json.loads(driver.ferrule("inspect", "m.ferrule", "--json").stdout)


def test_backward_fails_and_loses_nothing_silently(double):
    y = double(torch.ones(8, requires_grad=True))
    with pytest.raises(ferrule.GradientError, match="inference only"):
        y.relu_().sum().backward()


@pytest.mark.parametrize(
    ("mistake", "saying"),
    [
        (lambda m: m(X[1:]), r"input 'x' must be float32\[8\], got float32\[7\]"),
        (lambda m: m(X.astype("d")), "got float64"),
        (lambda m: m(X.tolist()), "got list"),
        (lambda m: m(torch.empty(8, device="meta")), "on meta"),
        (lambda m: m(), r"no value .* \['x'\]"),
        (lambda m: m(X, X), "got 2 arguments"),
        (lambda m: m(X, x=X), "twice"),
        (lambda m: m.set_input(z=X), "no input named 'z'"),
        (lambda m: m.replay(), r"not been given .* \['x'\]"),
        (lambda m: m.get_output(0), "before the first replay"),
        (lambda m: m.get_output(1), "no output 1"),
        (lambda m: m.save("absent/m.ferrule"), "cannot write"),
        (lambda _: ferrule.compile(affine(), device="tpu"), "device must be"),
        (lambda _: ferrule.compile(affine(), precision="f8"), "precision must be"),
        (lambda _: ferrule.compile(affine(), dims={"n": 1}, device="sim"), "ONNX"),
        (lambda _: ferrule.compile(torch.nn.ReLU(), device="sim"), "needs example_inputs"),
        (lambda _: ferrule.compile(3, device="sim"), "got int"),
        (lambda _: ferrule.load("absent.ferrule"), "cannot read 'absent.ferrule'"),
        (lambda _: ferrule.load(EXAMPLES / "add_one.mlir"), "not an artifact"),
    ],
)
def test_mistakes(mistake, saying):
    with pytest.raises(ferrule.InputError, match=saying):
        mistake(ferrule.compile(affine(), device="sim"))


def test_bad_files():
    Path("bad.mlir").write_text("\nnonsense")
    with pytest.raises(ferrule.CompileError, match=r"bad\.mlir:2"):
        ferrule.compile("bad.mlir", device="sim")
    Path("bad.ferrule").write_bytes(b"FERRULE\0")
    with pytest.raises(ferrule.CompileError, match=r"bad\.ferrule"):
        ferrule.load("bad.ferrule", "sim")


@without_gpu
def test_only_auto_falls_back_and_says_so():
    with pytest.warns(UserWarning, match="running on the simulator"):
        assert ferrule.compile(affine()).device == "sim"
    with pytest.raises(ferrule.DeviceError, match="no GPU"):
        ferrule.compile(affine(), device="cuda")


def test_nvidia_wheels_stand_in_for_a_toolkit(monkeypatch, tmp_path):
    for name in "CUDA_HOME", "CUDA_PATH", "FERRULE_PTXAS":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(installation, "_SYSTEM_TOOLKIT", tmp_path)
    ptxas = tmp_path / "nvidia/cu13/bin/ptxas"
    ptxas.parent.mkdir(parents=True)
    ptxas.touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert installation.environment()["FERRULE_PTXAS"] == str(ptxas)
    monkeypatch.setenv("CUDA_HOME", str(ptxas.parents[1]))
    assert "FERRULE_PTXAS" not in installation.environment()


@pytest.mark.torch_cuda
@pytest.mark.parametrize("method", ["__call__", "run"])
def test_runs_on_the_current_stream_and_does_not_wait(method):
    f = getattr(ferrule.compile(affine(), device="cuda"), method)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.zeros(8, device="cuda")
        for _ in range(2):  # The first round allocates and loads kernels, which may wait.
            stream.synchronize()
            torch.cuda._sleep(500_000_000)
            y = f(x.add_(1))
        assert not stream.query()
        assert y.tolist() == [4] * 8


@pytest.mark.torch_cuda
@pytest.mark.parametrize("use", ["__call__", "run"])
def test_joins_the_callers_capture(use):
    b = Builder()
    model = ferrule.compile(b.finish({"y": b.input("x", [8], DType.f32) * 2}), device="cuda")
    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = getattr(model, use)(x + 1) + 1
    for value, expected in (1, 5), (2, 7):
        x.fill_(value)
        assert getattr(model, use)(x * 10).tolist() == [20 * value] * 8
        graph.replay()
        assert y.tolist() == [expected] * 8


@pytest.mark.torch_cuda
def test_training_step_joins_the_callers_capture():
    layer = torch.nn.Linear(1, 1, bias=False).cuda()
    torch.nn.init.ones_(layer.weight)
    x, optimizer = torch.ones(1, 1, device="cuda"), torch.optim.SGD(layer.parameters(), lr=0.25)
    step = ferrule.compile_training(layer, lambda y, t: (y * t).sum(), optimizer, (x, x), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(x, x)
    for expected in 1, 0.75, 0.5:
        graph.replay()
        assert loss.item() == expected


@pytest.mark.torch_cuda
def test_what_needs_the_host_is_refused_in_the_callers_capture():
    model, x = ferrule.compile(affine(), device="cuda"), torch.ones(8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x + 1
        for use in (
            lambda: model(X),
            lambda: model.set_input(X),
            lambda: model.set_weights({"scale": X}),
            model.get_weights,
        ):
            with pytest.raises(ferrule.DeviceError, match="cannot be recorded"):
                use()
    graph.replay()
    assert y.tolist() == [2] * 8


@pytest.mark.torch_cuda
def test_fixed_buffers_take_host_and_cuda_tensors_in_turn():
    model = ferrule.compile(affine(), device="cuda")
    model.run(X)
    model.set_input(torch.ones(8, device="cuda"))
    model.capture()
    assert model.get_output().tolist() == (2 * X).tolist()
    assert model.run().tolist() == [2] * 8
    assert_array_equal(model.run(X + 1), 2 * X + 2)


@pytest.mark.torch_cuda
def test_a_queued_launch_keeps_its_tensors_and_weights():
    model, inputs = ferrule.compile(affine(), device="cuda"), torch.arange(32.0, device="cuda").view(4, 8)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        model(inputs[0])
        torch.cuda._sleep(100_000_000)
        results = [model(x) for x in inputs]
        model.set_weights({"shift": X})
        assert torch.equal(torch.stack(results), 2 * inputs)
