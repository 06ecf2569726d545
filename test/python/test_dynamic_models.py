"""PyTorch models with dynamic shapes, against PyTorch."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.export import Dim

import ferrule
from ferrule.execution import variants
from ferrule.from_torch import import_family
from harness import cache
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
from harness.onnx_models import assert_close
from harness.sizes import assert_one_artifact
from models import Function
from networks import calibrate

pytestmark = [
    pytest.mark.filterwarnings("error:the model is compiled for each size"),
    pytest.mark.usefixtures("seeded"),
]
BOTH = ({0: BATCH, 1: LENGTH},)


def assert_serves(compiled, model, largest, *shapes):
    compiled(torch.full(largest, math.nan))  # It must leave nothing that a smaller run reads.
    for shape in (*shapes, largest):
        assert_same(compiled, model, torch.randn(shape))


@pytest.mark.parametrize(
    ("target", "layout"), [("sm_90a", torch.contiguous_format), ("sm_80", torch.channels_last)], ids=str
)
def test_conv_net(device, target, layout):
    model, x = (
        calibrate(conv_net(), torch.randn(8, 3, 12, 12)),
        torch.randn(1, 3, 12, 12).contiguous(memory_format=layout),
    )
    compiled = compile_dynamic(model, [x], ({0: BATCH},), device, target=target)
    assert ranges_of(compiled) == {"b": (0, 6)}
    assert compiled.info()["outputs"][0]["shape"] == [1, 5]
    assert_serves(compiled, model, (6, 3, 12, 12), (1, 3, 12, 12), (5, 3, 12, 12))


@pytest.mark.parametrize(("kind", "target"), [(Encoder, "sm_90a"), (Decoder, "sm_80"), (Sampler, "sm_90a")])
def test_batch_and_length(device, kind, target):
    model = kind().eval()
    compiled = compile_dynamic(model, [torch.randn(2, 24, 16)], BOTH, device, target=target)
    assert ranges_of(compiled) == {"b": (0, 6), "t": (0, 24)}
    assert_serves(compiled, model, (6, 24, 16), (1, 1, 16), (3, 17, 16))


def test_sides_of_an_image(device):
    layers = (
        nn.Conv2d(3, 16, 3, 2, 1),
        nn.GroupNorm(4, 16),
        nn.SiLU(),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2),
    )
    sides = {2: Dim("h", min=16, max=128), 3: Dim("w", min=16, max=128)}
    model = nn.Sequential(*layers, nn.Conv2d(16, 2, 3))
    assert_one_artifact(model, (1, 3, 32, 32), sides, [(1, 3, 17, 40), (1, 3, 64, 31)], device)


def test_resnet_has_one_branch():
    """At the example's size, the last image is 1 by 1."""
    resnet = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [1] * 4, 5, width_per_group=4)
    model = nn.Sequential(*[*resnet.children()][:6], resnet.avgpool).eval()
    axes = {0: BATCH, 2: Dim("h", max=1333), 3: Dim("w", max=1333)}
    (branch,) = import_family(model, (torch.ones(1, 3, 8, 8),), (axes,)).translate({}).network.branches
    assert [(each.least, each.most) for each in branch.signature.dimensions.values()] == [
        (0, 6),
        (1, 1333),
        (1, 1333),
    ]
    assert not branch.signature.conditions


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
    compiled = ferrule.compile(program, device="reference")
    assert_same(compiled, model, torch.randn(5))
    with pytest.raises(ferrule.InputError, match=r"% 2"):
        compiled(torch.randn(4))


def test_branches_share_the_given_weights(device):
    class Forked(nn.Module):
        def __init__(self):
            super().__init__()
            self.prefill, self.decode = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            return self.decode(x) if x.shape[1] == 1 else self.prefill(x)

    given = Forked()
    compiled = compile_dynamic(
        Forked(), [torch.ones(2, 8, 4)], ({1: LENGTH},), device, weights=given.state_dict()
    )
    compiled.save("m.ferrule")
    assert_serves(ferrule.load("m.ferrule", device), given, (2, 24, 4), (2, 1, 4), (2, 2, 4))


def test_specialised_dimension_has_variants_with_the_compiled_weights(device):
    class Stepping(nn.Conv1d):
        def forward(self, x):
            return super().forward(x) * int(x.shape[2])

    model, given, changed = (Stepping(2, 3, 3) for _ in range(3))
    with pytest.warns(UserWarning, match="'t'") as said:
        compiled = compile_dynamic(
            model, [torch.randn(2, 2, 9)], ({0: BATCH, 2: Dim("t", min=4, max=24)},), device
        )
    assert len(said) == 1
    assert ranges_of(compiled) == {"b": (0, 6)}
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
    traced, specialise = [], variants.Recipe.specialise

    def noting(recipe, sizes, weights):
        traced.append(sizes["b"])
        return specialise(recipe, sizes, weights)

    monkeypatch.setattr(variants.Recipe, "specialise", noting)
    with pytest.warns(UserWarning, match="'b'"):
        compiled = compile_dynamic(lambda x: x / int(x.shape[0]), [torch.ones(2)], [{0: BATCH}], "reference")
    for size in 3, 4, 3, 5, 3, 2, 4:
        assert_close(compiled(np.ones(size, "f")), np.full(size, 1 / size))
    assert traced == [3, 4, 5, 4]


def test_state_lasts_through_changes_of_size(device):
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


@pytest.mark.torch_cuda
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


@pytest.mark.alone
@pytest.mark.torch_cuda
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
