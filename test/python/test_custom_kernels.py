"""`ferrule.register_kernel` for PyTorch. The simulator runs an op's definition, and a GPU its kernel."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim

import ferrule
from harness.backend import Using, assert_agree, assert_same_gradients, leaf, with_backend
from harness.driver import assert_refused, attempt
from harness.driver import ferrule as command
from harness.kernels import AXPY, axpy_launch, axpy_op, custom_launches, new_op, over
from harness.modules import compiled


def block(op):
    def forward(first, second, x):
        y = F.relu(first(x))
        return second(F.gelu(op(y, x.flip(0), a=3)) * 2).tanh()

    torch.manual_seed(0)
    return Using(forward, nn.Linear(40, 40), nn.Linear(40, 8)), torch.randn(6, 40)


def assert_as_pytorch(model, *examples, device, **options):
    ours = compiled(model, *examples, device=device, precision="strict", **options)
    others = [torch.randn_like(x) if x.is_floating_point() else x for x in examples]
    with torch.no_grad():
        assert_agree(ours(*copy.deepcopy(others)), model(*others))
    return ours


def test_a_kernel_runs_between_generated_ones(device):
    assert len(custom_launches(assert_as_pytorch(*block(axpy_op()), device=device))) == 1


def test_the_reference_runs_the_definition():
    assert_as_pytorch(*block(axpy_op()), device="reference")


def test_the_ops_around_it_fuse_with_each_other():
    op = axpy_op()
    model = Using(lambda x: op((x.exp() + 1).sin(), x.reshape(4, 64), a=1).tanh().abs() * 2)
    assert len(compiled(model, torch.randn(4, 64)).info()["launches"]) == 3


def test_a_launch_chooses_a_template_by_the_type(device):
    op, x = axpy_op(), torch.randn(70).half()
    torch.testing.assert_close(compiled(Using(lambda x: op(x, x, a=2)), x, device=device)(x), 3 * x)


def test_sixteen_bit_precision_leaves_its_tensors_in_their_type(device):
    model, x = block(axpy_op())
    torch.testing.assert_close(
        compiled(model, x, device=device, precision="f16")(x), model(x), atol=1e-2, rtol=0
    )


def test_a_saved_model_needs_no_registration(device):
    model, x = block(axpy_op())
    compiled(model, x, precision="strict").save("model.ferrule")
    command("run", "model.ferrule", "--device", device, "--check")
    assert_agree(ferrule.load("model.ferrule", device)(x), model(x).detach())


@pytest.mark.gpu
def test_check_finds_a_kernel_that_differs_from_its_definition():
    compiled(*block(axpy_op(source=AXPY.replace("+ float", "- float")))).save("model.ferrule")
    assert_refused(
        "run", "model.ferrule", "--device=cuda", "--check", saying=["diverges is net.custom_kernel"]
    )


def test_it_may_be_in_a_loop(device):
    op = axpy_op()
    model = Using(lambda x: ferrule.loop(3, lambda _, y: op(y, x, a=0.5), x.sin()))
    assert_as_pytorch(model, torch.randn(100), device=device)


def test_it_may_be_in_a_branch(device):
    op = axpy_op()
    model = Using(lambda x: torch.cond(x.sum() > 0, lambda: op(x, x, a=2), lambda: op(x, x.sin(), a=-1)))
    ours = compiled(model, x := torch.rand(100), device=device)
    assert_agree([ours(x), ours(-x)], [3 * x, x - x.sin()])


def test_on_weights_alone_it_runs_at_load(device):
    op, layer = axpy_op(), nn.Linear(16, 16)
    model = Using(lambda layer, x: F.linear(x, op(layer.weight, layer.weight.T, a=2)), layer)
    ours = assert_as_pytorch(model, x := torch.randn(2, 16), device=device)
    assert not custom_launches(ours)
    nn.init.normal_(layer.weight)
    ours.set_weights(model.state_dict())
    assert_agree(ours(x), model(x).detach())


def test_it_may_update_a_state(device):
    op, total = axpy_op(), nn.Module()
    total.register_buffer("sum", torch.zeros(100))
    model = Using(lambda total, x: total.sum.copy_(op(total.sum, x, a=2)).clone(), total)
    ours = compiled(model, x := torch.randn(100), device=device)
    assert_agree([ours(x) for _ in range(3)], [x, 3 * x, 7 * x])


def test_sizes_that_it_has_are_compiled_one_by_one(device):
    op = axpy_op()
    with pytest.warns(UserWarning, match="compiled for each size.*custom kernel"):
        ours = compiled(
            Using(lambda x: op(x, x, a=2)),
            torch.randn(5),
            device=device,
            dynamic_shapes=[({0: Dim("n", max=99)},)],
        )
    for x in torch.randn(5), torch.randn(70):
        assert_agree(ours(x), 3 * x)


def test_other_sizes_may_vary(device):
    op, x = axpy_op(), torch.randn(5, 64)
    model = Using(lambda x: x * op(x.sum(0), x.amax(0), a=2))
    ours = compiled(model, x, device=device, dynamic_shapes=[({0: Dim("n", min=1, max=99)},)])
    assert type(ours) is ferrule.CompiledModel
    for x in torch.randn(1, 64), torch.randn(70, 64):
        assert_agree(ours(x), model(x))


COUNT = """
extern "C" __global__ void count(const long *bins, const float *weights, float *sums, int *total, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    atomicAdd(&sums[bins[i]], weights ? weights[i] : 1);
    atomicAdd(total, 1);
  }
}
"""


def test_several_results_start_as_zeros_in_each_run(device):
    def count(bins: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        weights = torch.ones(len(bins)) if weights is None else weights
        return torch.zeros(4).index_add(0, bins, weights), torch.full((), len(bins), dtype=torch.int32)

    op = new_op(count, lambda *_: (torch.empty(4), torch.empty((), dtype=torch.int32)))
    ferrule.register_kernel(op, COUNT, lambda x, w, out: over(x, x, w, *out, zeroed=True), entry="count")
    model, bins, weights = (
        Using(lambda x, w: [op(x, None), op(x, w)[0] * 2]),
        torch.arange(99) % 4,
        torch.rand(99),
    )
    ours = compiled(model, bins, weights, device=device)
    for _ in range(2):
        assert_agree(ours(bins, weights), model(bins, weights))


def accumulating_op():
    def accumulate(total: Tensor, x: Tensor) -> None:
        total.add_(2 * x)

    op = new_op(accumulate, mutates=["total"])
    ferrule.register_kernel(op, AXPY, lambda y, x: over(x, x, y, 2, y), entry="axpy<float>")
    return op


def changing(op):
    def forward(x):
        total = x.sin()
        before = total * 2
        op(total, x)
        op(total, before)
        return total, before

    return Using(forward)


def test_it_may_change_an_operand(device):
    assert_as_pytorch(changing(accumulating_op()), torch.randn(100), device=device)


def test_it_may_change_a_slice_of_an_input(device):
    op = accumulating_op()
    ours = compiled(
        Using(lambda x, y: op(x[:, 1], y) or x.sum()), torch.zeros(5, 3), torch.ones(5), device=device
    )
    assert ours(x := torch.ones(5, 3), torch.ones(5)) == 25
    assert x.tolist() == [[1, 3, 1]] * 5


def test_it_changes_a_temporary_where_that_lies():
    op = accumulating_op()
    model = Using(lambda x: op(y := x.sin(), x) or y.cos())
    assert len(compiled(model, torch.randn(100)).info()["launches"]) == 3


def swapping_op():
    def swap(x: Tensor, y: Tensor) -> None:
        kept = x.clone()
        x.copy_(y)
        y.copy_(kept)

    source = """__global__ void swap(float *x, float *y, int n) {
      if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) { float t = x[i]; x[i] = y[i]; y[i] = t; }
    }"""
    op = new_op(swap, mutates=["x", "y"])
    ferrule.register_kernel(op, source, lambda x, y: over(x, x, y), entry="swap")
    return op


@pytest.mark.parametrize(
    "parts",
    [
        lambda x: (x[:2], x[2:]),
        lambda x: (x[:, :2], x[:, 4:]),
        lambda x: (x[0, 1::2], x.T[2:5, 3]),
        lambda x: (x.T, x.T.cos()),
    ],
    ids=["rows", "columns", "strided", "whole"],
)
@pytest.mark.parametrize("lay_out", [lambda x: x, lambda x: x.T.contiguous().T], ids=["plain", "transposed"])
def test_it_may_change_several_views(parts, lay_out, device):
    def forward(x):
        op(*parts(y := lay_out(x.sin())))
        return y

    op = swapping_op()
    assert_as_pytorch(Using(forward), torch.randn(4, 6), device=device)


def test_changed_views_must_not_overlap():
    op = swapping_op()
    with pytest.raises(ferrule.UnsupportedError, match="changes one tensor through two arguments"):
        compiled(Using(lambda x: op((y := x.sin())[:3], y[1:]) or y), torch.randn(4, 6))


def test_an_empty_tensor_that_it_fills_is_not_written_first(device):
    def fill(out: Tensor, x: Tensor) -> None:
        out.copy_(3 * x)

    op = new_op(fill, mutates=["out"])
    ferrule.register_kernel(op, AXPY, lambda y, x: over(x, x, x, 2, y), entry="axpy<float>")
    model = Using(lambda x: op(y := torch.empty_like(x), x) or y)
    assert len(assert_as_pytorch(model, torch.randn(100), device=device).info()["launches"]) == 1


def test_the_backend_runs_it(device, place):
    model, x = block(axpy_op())
    for each, argument in (model, x), (changing(accumulating_op()), x[0]):
        with torch.no_grad():
            assert_agree(
                with_backend(copy.deepcopy(each).to(place), device)(argument.to(place)), each(argument)
            )


WAITING = AXPY.replace("  int i", "#if __CUDA_ARCH__ >= 900\ncudaGridDependencySynchronize();\n#endif\nint i")


def edges_of(op):
    launches = compiled(Using(lambda x: op(x.sin(), x, a=2).cos()), torch.randn(99), target="sm_90a").info()
    return [edge["early"] for launch in launches["launches"] for edge in launch["after"]]


def waiting_launch(x, y, *, a, out):
    return over(out, x, y, a, out, entry="axpy<float>", waits=True)


def test_it_has_full_edges_unless_it_waits(device):
    assert edges_of(axpy_op()) == [False, False]
    waiting = axpy_op(source=WAITING, launch=waiting_launch)
    assert edges_of(waiting) == [True, True]
    assert_as_pytorch(*block(waiting), device=device)


PTX = """.version 8.0
.target sm_80
.address_size 64
.visible .entry twice(.param .u64 x, /* a comment, (with) marks */ .param .u64 y) {
  .reg .b64 %x, %y, %at;
  .reg .b32 %i;
  .reg .f32 %v;
  ld.param.u64 %x, [x];
  ld.param.u64 %y, [y];
  mov.u32 %i, %tid.x;
  mul.wide.u32 %at, %i, 4;
  add.u64 %x, %x, %at;
  add.u64 %y, %y, %at;
  ld.f32 %v, [%x];
  add.f32 %v, %v, %v;
  st.f32 [%y], %v;
  ret;
}
"""


def doubling(source=PTX, entry="twice"):
    def twice(x: Tensor) -> Tensor:
        return x + x

    ferrule.register_kernel(op := new_op(twice), source, ferrule.Launch(1, 32), entry=entry)
    return Using(op), torch.randn(32)


def test_ptx_with_a_fixed_launch(device):
    assert_as_pytorch(*doubling(), device=device)


@pytest.mark.parametrize(
    "encode", [lambda text: text.encode("utf-8-sig"), lambda text: text.encode("latin-1")]
)
def test_a_file_as_editors_save_it_with_a_header_beside_it(encode, device):
    Path("two.h").write_text("#define TWO 2\n")
    source = """// é
    #include "two.h"
    __global__ void twice(float *x, float *y) { y[threadIdx.x] = TWO * x[threadIdx.x]; }"""
    Path("twice.cu").write_bytes(encode(source.replace("\n", "\r\n")))
    assert_as_pytorch(*doubling("twice.cu"), device=device)


def test_a_changed_header_misses_the_cache():
    def code(number):
        Path("number.h").write_text(f"#define NUMBER {number}\n")
        compiled(*doubling("twice.cu")).save("model.ferrule")
        return Path("model.ferrule").read_bytes()

    Path("twice.cu").write_text('#include "number.h"\n__global__ void twice(int *, int *y) { *y = NUMBER; }')
    assert b"123456" in code(123456)
    assert b"654321" in code(654321)


def opaque(x: Tensor, y: Tensor, *, a: float) -> Tensor:
    return torch.from_numpy(a * x.numpy() + y.numpy())


@pytest.mark.parametrize("device", ["sim", "reference"])
def test_only_a_gpu_runs_an_op_without_a_definition(device):
    model, x = block(axpy_op(opaque))
    with pytest.raises(
        ferrule.Error, match=r"cannot run the custom kernel.*only a GPU.*cannot be translated.*numpy"
    ):
        compiled(model, x, device=device)(x)


@pytest.mark.gpu
def test_a_gpu_needs_no_definition():
    assert_as_pytorch(*block(axpy_op(opaque)), device="cuda")


def test_a_definition_may_be_given_and_have_constants():
    table = torch.randn(6, 40)
    op = axpy_op(opaque, definition=lambda x, y, a: a * x + y + table - table)
    assert_as_pytorch(*block(op), device="sim")


def test_a_definition_of_another_shape_is_refused():
    with pytest.raises(
        ferrule.UnsupportedError, match="its definition gives tensor<40xf32>, not tensor<6x40xf32>"
    ):
        compiled(*block(axpy_op(definition=lambda x, y, a: x[0] + a * y[0])))


def with_backward(op, of_gradient):
    def save(ctx, inputs, keyword_only_inputs, output):
        ctx.a = keyword_only_inputs["a"]
        ctx.save_for_backward(inputs[0], output)

    op.register_autograd(lambda ctx, dy: of_gradient(ctx.a, *ctx.saved_tensors, dy), setup_context=save)
    return op


def trainable_op():
    """Its gradient is not the true one, and needs a kernel and the result."""
    slope = axpy_op()
    return with_backward(axpy_op(), lambda a, x, y, dy: (slope(dy, dy * y.tanh(), a=a), dy * x))


def test_a_registered_backward_op_serves_training(device):
    model, x = block(trainable_op())
    optimizer, target = torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(6, 8)
    step = ferrule.compile_training(
        model, F.mse_loss, optimizer, (x, target), device=device, precision="strict"
    )
    assert [launch["phase"] for launch in custom_launches(step)] == ["forward", "backward"]
    for _ in range(2):
        loss = F.mse_loss(model(x), target)
        assert_agree(step(x, target), loss.detach())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert_agree(dict(step.state_dict()), dict(model.state_dict()))


def test_the_backend_trains_through_it(device, place):
    assert_same_gradients(block(trainable_op())[0], [leaf(6, 40)], device, place)


def test_training_needs_a_backward_pass_only_where_a_gradient_passes():
    def train(model, x):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        return ferrule.compile_training(
            model, F.mse_loss, optimizer, (x, torch.randn(6, 8)), device="reference"
        )

    op = axpy_op()
    assert custom_launches(train(Using(lambda f, x: f(op(x, x, a=2)), nn.Linear(4, 8)), torch.randn(6, 4)))
    with pytest.raises(
        ferrule.UnsupportedError, match=r"its backward pass cannot be compiled.*no autograd formula"
    ):
        train(*block(op))


@pytest.mark.parametrize(
    ("source", "facts"),
    [
        (
            AXPY.replace("a * float", "b * float"),
            [r"\.cu\(7\): error", '"b" is undefined', r"out\[i\] = b \* float"],
        ),
        (AXPY.replace("axpy", "other"), ["axpy", "undefined"]),
        (AXPY.replace(", int n", ", int n, int m"), ["6 parameters, but the launch has 5 arguments"]),
        (AXPY.replace("float a", "int a"), [r"parameter 2 is a \.u32, which cannot take 2\.5"]),
        (AXPY.replace("int n", "char n"), [r"parameter 4 is a \.u8, which cannot take 300"]),
        (AXPY.replace("const T *y", "T y").replace("y[i]", "y"), [r"parameter 1 is a \.f32.*a tensor"]),
        (
            AXPY.replace("float a", "__half a").replace("a * f", "float(a) * f"),
            ["parameter 2 is a struct or a half"],
        ),
    ],
    ids=["syntax", "entry", "count", "float", "range", "tensor", "half"],
)
def test_a_kernel_that_does_not_fit_its_launch(source, facts):
    op = axpy_op(source=source)
    with pytest.raises(ferrule.CompileError) as caught:
        compiled(Using(lambda x: op(x, x, a=2.5)), torch.randn(300))
    assert all(re.search(fact, str(caught.value)) for fact in facts), caught.value


def test_an_error_in_ptx_shows_its_line():
    with pytest.raises(ferrule.CompileError, match=r"(?s)kernel 'twice'.*line 15;.*sum\.f32 %v, %v, %v;"):
        compiled(*doubling(PTX.replace("add.f32", "sum.f32")))
    with pytest.raises(ferrule.CompileError, match="no kernel of that name"):
        compiled(*doubling(entry="twic"))


def test_a_kernel_must_wait_if_it_says_so():
    with pytest.raises(ferrule.CompileError, match="never calls cudaGridDependencySynchronize"):
        edges_of(axpy_op(launch=waiting_launch))


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (lambda x: x, "launch function fails: TypeError"),
        (lambda *_, **__: (1, 64), "must return a Launch, got tuple"),
        (lambda *_, **__: ferrule.Launch(1.5, 64), "a grid is one to three positive whole numbers, got 1.5"),
        (lambda x, y, **_: ferrule.Launch(1, 64, [x, y]), "does not pass result 0"),
        (lambda *_, out, **__: ferrule.Launch(1, 64, [out, np.ones(3)]), "argument 1 must be a buffer"),
    ],
)
def test_a_bad_launch(launch, cause):
    with pytest.raises(ferrule.UnsupportedError, match=cause):
        compiled(*block(axpy_op(launch=launch)))


@pytest.mark.parametrize(
    ("op", "source", "cause"),
    [
        (F.relu, AXPY, "must be one of torch.library"),
        (torch.ops.aten.relu, AXPY, "PyTorch's own"),
        ("tests::op", "absent.cu", "cannot read 'absent.cu'"),
        ("tests::op", Path("kernel.cpp"), "must end in .cu or .ptx"),
        ("tests::op", AXPY.encode(), "text or a path"),
    ],
)
def test_a_bad_registration(op, source, cause):
    with pytest.raises(ferrule.InputError, match=cause):
        ferrule.register_kernel(op, source, axpy_launch)


def test_a_file_in_utf_16_is_refused():
    Path("twice.cu").write_text(AXPY, "utf-16")
    with pytest.raises(ferrule.CompileError, match="not text in UTF-8"):
        compiled(*doubling("twice.cu"))


def test_a_refusal_points_to_both_ways_out():
    with pytest.raises(ferrule.UnsupportedError, match=r'(?s)register_kernel.*backend="ferrule"'):
        compiled(*block(new_op(opaque)))


MODEL = """
func.func private @double(%x: tensor<32xf32>) -> tensor<32xf32> {
  %y = net.add %x, %x : (tensor<32xf32>, tensor<32xf32>) -> tensor<32xf32>
  return %y : tensor<32xf32>
}
func.func @main(%x: tensor<32xf32>) -> tensor<32xf32> {
  %y = net.custom_kernel %x entry "twice" file "twice.ptx" grid [1] block [32]
      : (tensor<32xf32>) -> tensor<32xf32> {
  ^bb0(%in: tensor<32xf32>):
    %0 = func.call @double(%in) : (tensor<32xf32>) -> tensor<32xf32>
    net.yield %0 : tensor<32xf32>
  }
  %z = func.call @double(%y) : (tensor<32xf32>) -> tensor<32xf32>
  return %z : tensor<32xf32>
}
"""


def test_a_model_in_mlir_names_a_file_beside_it_and_calls_helpers(device):
    Path("models").mkdir()
    Path("models/model.mlir").write_text(MODEL)
    assert (
        "cannot read 'models/twice.ptx'" in attempt("compile", "models/model.mlir", "-o", "a.ferrule").stderr
    )
    Path("models/twice.ptx").write_text(PTX)
    for flags in (
        ["run", "--check", "--device", device],
        ["fuzz", "--device", device],
        ["compile", "--emit=ptx"],
    ):
        command(*flags, "models/model.mlir")
    ours = ferrule.compile("models/model.mlir", device=device)
    Path("models/twice.ptx").unlink()
    assert_agree(ours(x := torch.randn(32)), 4 * x)
