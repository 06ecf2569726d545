"""Layers whose size changes how they are compiled: norms over images, split products, and huge tensors."""

import re
import subprocess
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ferrule
from harness import driver
from harness.accuracy import assert_matches_twin, relative_error, twins_of
from harness.driver import inspect, outputs_of, run, write
from harness.dtypes import F16, F32, I64
from harness.modules import Holder
from harness.program import Program
from locations import HOME
from models import Function

LOWEST = float(np.finfo(np.float32).min)


def run_after(passes, program, device, *flags):
    """Runs what `passes` make of a program that is too small for the compiler to apply them."""
    files = write(program)
    done = subprocess.run([HOME / "bin/ferrule-opt", files.model, *passes], capture_output=True, check=True)
    Path("changed.mlir").write_bytes(done.stdout)
    return done.stdout.decode(), outputs_of(
        "run", "changed.mlir", *files.inputs, *files.weights, "--device", device, *flags
    )


def run_split(program, device):
    text, results = run_after(
        ["--net-set-precision=tf32-convs=false", "--net-generalize", "--tile-split-operands=always"],
        program,
        device,
    )
    assert text.count("precision split") == text.count("net.contract")
    return results


@pytest.mark.parametrize(
    ("channels", "groups", "side"), [(128, 32, 256), (320, 32, 64), (32, 32, 512), (64, 4, 24)]
)
def test_a_group_norm_between_convs_is_at_most_two_launches(channels, groups, side):
    x = f"tensor<1x{side}x{side}x{channels}xf16>"
    w, c = f"tensor<{channels}x{channels}x3x3xf16>", f"tensor<{channels}xf16>"
    Path("model.mlir").write_text(f"""
        func.func @main(%x: {x}) -> {x} {{
          %w = net.weight "w" : {w}
          %c = net.weight "c" : {c}
          %0 = net.conv %x, %w padding [1, 1] channels_last : ({x}, {w}) -> {x}
          %1 = net.group_norm %0 groups {groups} scale %c shift %c channels_last : ({x}, {c}, {c}) -> {x}
          %2 = net.silu %1 : {x}
          %3 = net.conv %2, %w padding [1, 1] channels_last : ({x}, {w}) -> {x}
          return %3 : {x}
        }}""")
    assert len(inspect("model.mlir", "--target", "sm_90a")["launches"]) <= 4


@pytest.mark.parametrize("side", [4, 132])
def test_padding_comes_after_a_norm(side, device):
    p = Program(F32)
    x = p.conv(p.input(of=torch.full((1, 1, side, side), 5)), p.weight(of=[[[[1]]]]))
    y = p.conv(
        p.instance_norm(x, shift=p.weight(of=[3])), p.weight(of=torch.ones(1, 1, 3, 3)), padding=[1, 1]
    )
    result = run(p.output(y=y), device)["y"][0, 0]
    assert (result[0, 0], result[0, 1], result[1, 1]) == (12, 18, 27)


def test_an_outlier_where_the_statistics_start(device):
    values = torch.randn(2, 70000, generator=torch.Generator().manual_seed(0))
    values[:, 0] = 3e4
    p = Program(F32)
    p.output(y=p.normalize(p.input(of=values), axes=[1], epsilon=1e-5, centered=True))
    assert_matches_twin(p, run(p, device))


@pytest.mark.parametrize(("descending", "expected"), [(False, [3, 1, 4, 0, 2]), (True, [0, 2, 1, 4, 3])])
def test_a_sorts_padding_ties_with_nothing(descending, expected, device):
    x = torch.tensor([inf, 1, inf, -inf, 1])
    model = ferrule.compile(
        Holder(lambda _, x: x.sort(stable=True, descending=descending)), (x,), device=device
    )
    values, indices = model(x)
    assert indices.tolist() == expected
    assert values.tolist() == x[expected].tolist()


def fill_by_slices(x):
    y = x.new_zeros(3, 70, 8)
    for t in range(68):
        y[:, t : t + 2] = x * t + y[:, t - 1 : t + 1].flip(1).tanh() if t else x
    y[1, 5:60:2] = y[0, :28]
    y[:, 30:40, 2:] += 1
    return y, y[:, 9 : 3 * 9 : 3]


def test_a_tensor_that_is_filled_slice_by_slice(device):
    x = torch.randn(3, 2, 8)
    model = ferrule.compile(Function(fill_by_slices), x, device=device)
    torch.testing.assert_close(model(x), fill_by_slices(x), check_device=False)


@pytest.mark.parametrize("axis", [0, 1])
def test_slices_that_cover_only_the_example(axis, device):
    def fill(x):
        y = x.clone()
        y[:, 0], y[:, 1] = -x[:, 1], 2 * x[:, 0]
        return y

    sizes = (({axis: torch.export.Dim("n", min=2, max=16)},),)
    model = ferrule.compile(
        Holder(lambda _, x: fill(x)), torch.randn(2, 2), device=device, dynamic_shapes=sizes
    )
    x = torch.randn(9, 2).transpose(0, axis).contiguous()
    torch.testing.assert_close(model(x), fill(x), check_device=False)


def test_an_upsampled_input_keeps_its_named_dimension():
    x, wide = "tensor<2x64x16x16xf32>", "tensor<2x64x32x32xf32>"
    w, y = "tensor<128x64x3x3xf32>", "tensor<2x128x32x32xf32>"
    Path("model.mlir").write_text(f"""
        func.func @main(%x: {x} {{net.dims = ["b", "", "", ""]}}) -> {y}
            attributes {{net.ranges = {{b = [1, 8]}}}} {{
          %w = net.weight "w" : {w}
          %0 = net.remap %x by affine_map<(n,c,h,w) -> (n, c, h floordiv 2, w floordiv 2)> : ({x}) -> {wide}
          %1 = net.conv %0, %w padding [1, 1] : ({wide}, {w}) -> {y}
          return %1 : {y}
        }}""")
    text = driver.ferrule("compile", "model.mlir", "--dim", "b=8", "--emit", "net").stdout
    assert "net.sizes = {b = " in text
    assert re.search(r"over \[(2, 2, 64|64, 2, 2)\]", text), "the resize must be folded"
    driver.ferrule("run", "model.mlir", "--dim", "b=4", "--device", "sim", "--check", "--seed", 1)


def test_a_scatter_drops_what_is_out_of_range(device):
    for count in (4, 6000):  # It compares places, or sorts them.
        places = np.resize([2000, -2001, 2**40, 1], count)
        p = Program(F32)
        indices = p.input(of=np.ones(count), dtype=I64, name="indices")
        table, updates = p.input(of=torch.zeros(2000)), p.input(of=torch.ones(count))
        p.output(
            **{
                kind or "last": p.scatter(table, indices, updates, axis=0, combine=kind)
                for kind in ("sum", None)
            }
        )
        indices.twin.copy_(torch.as_tensor(places))
        results = run(p, device)
        assert results["sum"][1] == results["sum"].sum() == count / 4
        assert results["last"][1] == results["last"].sum() == 1


def test_a_transposed_conv_keeps_nan_where_it_belongs(device):
    image = torch.ones(1, 8, 9, 9)
    image[0, 0, 4, 4] = nan
    p = Program(F32)
    for taps in (2, 3, 4):
        y = p.conv(p.input(of=image), p.weight(8, 8, taps, taps), stride=[2, 2], transposed=True)
        assert y.twin.isnan().sum() == 8 * taps * taps
        p.output(**{f"y{taps}": y})
    assert_matches_twin(p, run(p, device))


def test_a_conv_of_repeated_elements(device):
    def repeating(rows, columns):
        return lambda n, c, i, j: (n, c, i // rows, j // columns)

    p = Program(F32)
    for name, (rows, columns, taps) in {"double": (2, 2, 3), "uneven": (3, 1, 4)}.items():
        x = p.remap(
            p.input(2, 8, 6, 5),
            (2, 8, 6 * rows, 5 * columns),
            by=repeating(rows, columns),
        )
        p.output(**{name: p.conv(x, p.weight(8, 8, taps, taps), padding=[1, 2])})
    passes = ["--net-generalize", "--net-fold-upsampling=min-terms=1"]
    text, results = run_after(passes, p, device, "--precision", "strict")
    assert "net.remap" not in text
    assert_matches_twin(p, results)


def test_split_products_are_as_accurate_as_f32(device):
    """Far from zero, sums on the tensor cores drift."""
    p = Program(F32)
    x, image = p.input(70, 700, within=(1, 2)), p.input(2, 16, 7, 7)
    p.output(
        of_weights=p.matmul(x, p.weight(700, 24, within=(1, 2))),
        of_inputs=p.matmul(x, p.input(700, 20)),
        conv=p.conv(image, p.weight(16, 16, 3, 3), padding=[1, 1]),
    )
    assert_matches_twin(p, run_split(p, device))


def test_splitting_makes_no_nan(device):
    rows = torch.zeros(70, 8)
    rows[:5, :2] = torch.tensor([[inf, 1], [LOWEST, 0], [-LOWEST, 0], [nan, 0], [inf, -inf]])
    p = Program(F32)
    p.output(y=p.matmul(p.input(of=rows), p.input(of=torch.ones(8, 24))))
    np.testing.assert_allclose(run_split(p, device)["y"][:5, 0], [inf, LOWEST, -LOWEST, nan, nan], rtol=1e-6)


@pytest.mark.gpu
def test_a_long_f32_product_does_not_drift():
    a, b = torch.rand(2048, 16384, device="cuda") + 1, torch.rand(16384, 2048, device="cuda") + 1
    model = ferrule.compile(Holder(lambda _, a, b: a @ b), (a, b))
    assert "split" in {kernel["family"] for kernel in model.info()["kernels"]}
    assert relative_error(model(a, b).cpu().numpy(), (a.double() @ b.double()).cpu().numpy()) < F32.op_bound


HUGE = {
    "pointwise": (lambda x: x.relu() + 1, (2049, 1 << 20)),
    "one_axis": (lambda x: x + 1, (2**31 + 8,)),
    "rows": (lambda x: x.amax(1), (2049, 1 << 20)),
    "columns": (lambda x: x.amax(0), (2049, 1 << 20)),
    "everything": (lambda x: x.amax(), (2049, 1 << 20)),
    "transpose": (lambda x: x.T.contiguous(), (46400, 46400)),
    "linear": (lambda x: F.linear(x, x[-64:]), (2**25 + 64, 64)),
    "conv": (lambda x: F.conv2d(x, x[-1, :, :12, :12].reshape(16, 16, 3, 3), padding=1), (513, 16, 512, 512)),
}


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize("name", HUGE)
def test_a_tensor_of_more_than_2_to_the_31_elements(name):
    """Small integers make each result exact."""
    function, shape = HUGE[name]
    if torch.cuda.mem_get_info()[0] < 40 << 30:
        pytest.skip("it needs 40 GiB on the GPU")
    x = torch.empty(shape, dtype=torch.half, device="cuda").random_(-1, 2)
    x.view(-1)[-1] = 3
    result = ferrule.compile(Holder(lambda _, x: function(x)), (x,))(x)
    if name == "conv":  # cuDNN may take a path that is not exact.
        result, x = result[-2:], x[-2:].cpu().float()
    assert torch.equal(result, function(x).to(result))


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_huge_layers_compile(target):
    x, y = "tensor<513x16x512x512xf16>", "tensor<513x16x256x256xf16>"
    Path("model.mlir").write_text(f"""
        func.func @main(%x: {x}, %w: tensor<16x16x3x3xf16>) -> {y} {{
          %0 = net.conv %x, %w padding [1, 1] : ({x}, tensor<16x16x3x3xf16>) -> {x}
          %1 = net.group_norm %0 groups 4 : ({x}) -> {x}
          %2 = net.max_pool %1 window [2, 2] stride [2, 2] : ({x}) -> {y}
          return %2 : {y}
        }}""")
    assert inspect("model.mlir", "--target", target)["workspace_bytes"] > 2**32


@pytest.mark.parametrize("dtype", [F32, F16])
def test_a_long_sum_with_few_results_is_split(dtype, device):
    p = Program(dtype)
    p.output(
        tiles=p.matmul(p.input(70, 2048), p.input(2048, 72)),
        dot=p.matmul(p.input(1, 1700), p.weight(1700, 1)),
    )
    text, results = run_after(
        ["--net-generalize", "--net-split-sums=min-terms=64"], p, device, "--precision", "strict"
    )
    assert text.count("net.reduce sum") == 2
    assert_matches_twin(p, results)


def test_a_product_of_row_major_inputs_needs_no_repacking(device):
    p = Program(F32)
    p.output(y=p.relu(p.matmul(p.input(68, 1028), p.input(1028, 4100)) + p.weight(4100)))
    assert len(inspect(write(p).model, "--precision", "tf32", "--target", "sm_90a")["launches"]) == 1
    results = run(p, device, "--target", "sm_90a", precision="tf32")
    assert relative_error(results["y"], twins_of(p)["y"]) < 1e-3


def test_a_first_layers_weight_gradient_needs_no_repacking(device):
    """Both operands lie across K, and only the smaller has a kernel that can store it the other way."""
    p = Program(F32)
    gradient = p.tanh(p.linear(p.input(260, 64), p.weight(68, 64)))
    p.output(y=p.matmul(gradient, p.input(260, 4100), transpose_lhs=True))
    explained = driver.ferrule("compile", write(p).model, "--emit=plan", "--explain", "--precision=tf32")
    assert "the operands trade places" in explained.stderr
    assert explained.stdout.count("plan.launch") == 2
    results = run(p, device, "--target", "sm_90a", precision="tf32")
    assert relative_error(results["y"], twins_of(p)["y"]) < 1e-3


def test_three_warpgroups_have_room_for_wide_tiles_and_a_residual(device):
    """The sum is long, so narrow pieces of the result leave room for a fourth stage."""
    p = Program(F16)

    def body(x, weight, residual):
        sums = p.contract(
            x, lambda m, _n, k: (m, k), weight, lambda _m, n, k: (n, k), (180, 192), over=[2048]
        )
        return p.gelu(sums) + residual

    schedule = "#tile.gemm<rows = 192, columns = 192, depth = 64, stages = 4, consumers = 3, drain = bulk>"
    p.output(y=p.fusion(schedule, body, p.input(180, 2048), p.weight(192, 2048), p.input(180, 192)))
    assert_matches_twin(p, run(p, device, "--target", "sm_90a"))
    assert not any(each["spill_bytes"] for each in inspect("model.mlir", "--target", "sm_90a")["kernels"])
