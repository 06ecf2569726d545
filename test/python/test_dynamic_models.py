"""PyTorch and ONNX models with dynamic shapes, against PyTorch."""

import math
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim

import ferrule
from ferrule.building import Build
from ferrule.dynamic import variants
from harness import cache
from harness.driver import python_command
from harness.dynamic import (
    BATCH,
    LENGTH,
    Decoder,
    Encoder,
    Sampler,
    assert_same,
    compile_dynamic,
    conv_net,
    ranges_of,
)
from harness.onnx_models import assert_close, normal, parse, scaling
from models import Function
from networks import calibrate

pytestmark = pytest.mark.filterwarnings("error:the model is compiled for each size")
needs_torch_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA")
BOTH = ({0: BATCH, 1: LENGTH},)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_serves(compiled, model, largest, *shapes):
    compiled(torch.full(largest, math.nan))  # It must leave nothing that a smaller run reads.
    for shape in (*shapes, largest):
        assert_same(compiled, model, torch.randn(shape))


def as_onnx(model, x, axes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, (x,), "m.onnx", input_names=["x"], dynamic_axes={"x": axes}, dynamo=False)
    return "m.onnx"


@pytest.mark.parametrize(
    ("target", "layout"), [("sm_90a", torch.contiguous_format), ("sm_80", torch.channels_last)], ids=str
)
def test_conv_net(device, target, layout):
    model, x = (
        calibrate(conv_net(), torch.randn(8, 3, 12, 12)),
        torch.randn(1, 3, 12, 12).contiguous(memory_format=layout),
    )
    compiled = compile_dynamic(model, [x], ({0: BATCH},), device, target=target)
    assert ranges_of(compiled) == {"b": (1, 6)}
    assert compiled.info()["outputs"][0]["shape"] == [1, 5]
    assert_serves(compiled, model, (6, 3, 12, 12), (1, 3, 12, 12), (5, 3, 12, 12))


@pytest.mark.parametrize(("kind", "target"), [(Encoder, "sm_90a"), (Decoder, "sm_80"), (Sampler, "sm_90a")])
def test_batch_and_length(device, kind, target):
    model = kind().eval()
    compiled = compile_dynamic(model, [torch.randn(2, 24, 16)], BOTH, device, target=target)
    assert ranges_of(compiled) == {"b": (1, 6), "t": (1, 24)}
    assert_serves(compiled, model, (6, 24, 16), (1, 1, 16), (3, 17, 16))


def test_onnx_conv_net(device):
    model = calibrate(conv_net(), torch.randn(8, 3, 12, 12))
    path = as_onnx(model, torch.randn(2, 3, 12, 12), {0: "b"})
    compiled = ferrule.compile(path, dynamic_shapes={"b": (1, 6)}, device=device, precision="strict")
    assert_serves(compiled, model, (6, 3, 12, 12), (1, 3, 12, 12), (5, 3, 12, 12))


def test_onnx_decoder(device):
    model, ranges = Decoder().eval(), {"b": (1, 6), "t": (1, 24)}
    path = as_onnx(model, torch.randn(2, 8, 16), {0: "b", 1: "t"})
    compiled = ferrule.compile(path, dims={"t": 8}, dynamic_shapes=ranges, device=device, precision="strict")
    assert ranges_of(compiled) == ranges
    assert_serves(compiled, model, (6, 24, 16), (1, 1, 16), (3, 17, 16))


def test_onnx_loop(device):
    text = """g (float[N, 4] x) => (float[N, 4] y) {
        y = Loop(count, , x) <body = b (int64 i, bool go, float[N, 4] a) => (bool on, float[N, 4] c) {
            on = Identity(go)
            c = MatMul(a, w)
        }>
    }"""
    w = normal(4, 4)
    model = parse(text, count=np.array(3), w=w)
    compiled = ferrule.compile(model, dynamic_shapes={"N": (1, 9)}, device=device, precision="strict")
    for x in normal(9, 4), normal(1, 4):
        assert_close(compiled(x), x @ w @ w @ w)


def test_command_takes_ranges():
    onnx.save(scaling(), "m.onnx")
    done = python_command("compile", "m.onnx", "--range", "N=1:9", "--dim", "N=3", "-o", "m.ferrule")
    assert done.returncode == 0, done.stderr
    loaded = ferrule.load("m.ferrule", "sim")
    assert loaded.info()["inputs"][0]["shape"] == [3, 4]
    assert_close(loaded(normal(7, 4)), normal(7, 4) * normal(4))
    onnx.save(parse("g (float[N] x) => (float[M] y) { y = Concat<axis = 0>(x, x) }"), "m.onnx")
    assert "dimension 'N' cannot vary" in python_command("inspect", "m.onnx", "--range", "N=1:9").stderr


def test_exported_program_is_saved_with_its_ranges_and_new_weights(device):
    model, other = nn.Linear(8, 4), nn.Linear(8, 4)
    program = torch.export.export(model, (torch.randn(3, 8),), dynamic_shapes=({0: BATCH},))
    compiled = ferrule.compile(program, device=device, precision="strict")
    compiled.set_weights(other.state_dict())
    compiled.save("m.ferrule")
    for each in compiled, ferrule.load("m.ferrule", device):
        assert_serves(each, other, (6, 8), (1, 8))
        with pytest.raises(ferrule.InputError, match="from 1 to 6, got 7"):
            each(torch.randn(7, 8))


def test_guard_of_an_exported_program_is_kept():
    model = Function(lambda x: -x if x.shape[0] % 2 else x + 1)
    program = torch.export.export(model, (torch.randn(3),), dynamic_shapes=(({0: Dim.AUTO},),))
    with pytest.warns(UserWarning, match="holds only if"):
        compiled = ferrule.compile(program, device="sim")
    assert_same(compiled, model, torch.randn(5))
    with pytest.raises(ferrule.ModelError, match=r"% 2"):
        compiled(torch.randn(4))


def test_size_1_gets_its_own_variant_where_it_differs(device):
    def f(x):
        return x.squeeze().sum(0)

    compiled = compile_dynamic(f, [torch.randn(3, 4)], [{0: BATCH}], device)
    assert ranges_of(compiled) == {"b": (2, 6)}
    assert_serves(compiled, f, (6, 4), (1, 4), (2, 4))


def test_specialised_dimension_has_variants_with_the_compiled_weights(device):
    model, given, changed = (nn.Conv1d(2, 3, 3) for _ in range(3))
    with pytest.warns(UserWarning, match="'t'") as said:
        compiled = compile_dynamic(
            model, [torch.randn(2, 2, 9)], ({0: BATCH, 2: Dim("t", min=4, max=24)},), device
        )
    assert len(said) == 1
    assert ranges_of(compiled) == {"b": (1, 6)}
    compiled.set_weights(given.state_dict())
    model.stride = (2,)
    for use in compiled, compiled.run:
        assert_same(use, given, torch.randn(3, 2, 5))
    compiled.set_weights(changed.state_dict())
    kernels = cache.entries("kernel")
    for shape in (1, 2, 5), (4, 2, 9):
        assert_same(compiled, changed, torch.randn(shape))
    assert cache.entries("kernel") == kernels
    compiled.save("m.ferrule")
    with pytest.raises(ferrule.InputError, match=r"\[b, 2, 9\], got \[1, 2, 5\]"):
        ferrule.load("m.ferrule", device)(torch.randn(1, 2, 5))


def test_least_recently_used_variant_goes(monkeypatch):
    monkeypatch.setattr(variants, "MOST_VARIANTS", 3)
    traced, specialise = [], Build._specialise

    def noting(build, family, refused, sizes):
        traced.append(sizes["b"])
        return specialise(build, family, refused, sizes)

    monkeypatch.setattr(Build, "_specialise", noting)
    with pytest.warns(UserWarning, match="'b'"):
        compiled = compile_dynamic(lambda x: x / x.shape[0], [torch.ones(2)], [{0: BATCH}], "reference")
    for size in 3, 4, 3, 5, 3, 2, 4:
        assert_close(compiled(np.ones(size, "f")), np.full(size, 1 / size))
    assert traced == [3, 4, 5, 4]


def test_variants_share_their_state(device):
    Path("m.mlir").write_text("""
        func.func @main(%x: tensor<8xf32> {net.name = "x", net.dims = ["n"]})
            -> (tensor<8xf32>, tensor<f32> {net.updates = "total"}) {
          %total = net.state "total" starts dense<0.0> : tensor<f32>
          %sum = net.reduce sum %x axes [0] : (tensor<8xf32>) -> tensor<f32>
          %next = net.add %total, %sum : (tensor<f32>, tensor<f32>) -> tensor<f32>
          %y = net.mul %x, %next : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
          return %y, %next : tensor<8xf32>, tensor<f32>
        }""")
    compiled = ferrule.compile("m.mlir", device=device)
    assert [compiled(np.ones(size, "f"))[0] for size in (8, 3, 8, 5)] == [8, 11, 19, 24]
    assert compiled.get_weights()["total"] == 24


@pytest.mark.gpu
@needs_torch_cuda
def test_cuda_tensors_and_the_callers_graphs():
    model = nn.Linear(8, 4)
    compiled = compile_dynamic(model, [torch.randn(2, 8)], ({0: BATCH},), "cuda")
    model, graphs = model.cuda(), []
    for size in 6, 1, 3:
        x, graph = torch.randn(size, 8, device="cuda"), torch.cuda.CUDAGraph()
        for use in compiled, compiled.run:
            assert_same(use, model, x)
        with torch.cuda.graph(graph):
            graphs.append((graph, x, compiled(x)))
    for graph, x, y in graphs:
        x.normal_()
        graph.replay()
        assert_same(lambda _, y=y: y, model, x)


@pytest.mark.gpu
@pytest.mark.alone
@needs_torch_cuda
def test_memory_does_not_grow_with_each_shape():
    model, x = nn.Linear(4096, 4096).cuda(), torch.randn(200, 4096, device="cuda")
    with torch.no_grad():
        expected = model(x)
    compiled = compile_dynamic(model, [x[:8]], ({0: Dim("b", max=200)},), "cuda")
    used = []
    for size in range(1, 201):
        assert_same(compiled, lambda rows: expected[: len(rows)], x[:size])
        free, total = torch.cuda.mem_get_info()
        used.append(total - free - torch.cuda.memory_reserved())
    assert max(used[10:]) - used[10] < model.weight.nbytes / 4
