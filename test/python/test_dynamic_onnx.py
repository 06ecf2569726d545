"""ONNX models with dynamic shapes: one artifact serves every size, or the import says why it cannot."""

import warnings

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.export import Dim

import ferrule
from accuracy import NETWORK_BOUNDS, relative_error
from ferrule.errors import CannotVaryError
from ferrule.from_onnx import import_family
from harness.driver import python_command
from harness.dynamic import ranges_of
from harness.onnx_models import assert_close, compiled, normal, parse, scaling

pytestmark = pytest.mark.filterwarnings("error:the model is compiled for each size")
both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])

INT64_MAX = 2**63 - 1
CONSTANTS = {
    **{f"k{n}": np.int64([n]) for n in (0, 1, 2, 3, 4, 5, 15, 16, 17, 48)},
    **{f"m{n}": np.int64([-n]) for n in (1, 2, 3, 7)},
    **{name: np.int64(n) for n, name in enumerate(("zero", "one", "two"))},
    **{name: np.float32([n]) for name, n in {"f2": 2, "f3": 3, "f16": 16, "half": 0.5, "f07": 0.7}.items()},
    "back": np.int64(-2),
    "end": np.int64([INT64_MAX]),
    "start": np.int64([-INT64_MAX]),
    "table": np.arange(101) == 16,
    "rows": normal(12, 4),
}


def graph(nodes, inputs="float[n, 4] x", opset=19, **more):
    """It may use any of the constants, and `s`, which holds the first extent of `x`."""
    model = parse(
        f"g ({inputs}) => (float y) {{ s = Shape<end = 1>(x) {nodes} }}", opset, **CONSTANTS, **more
    )
    model.graph.output[0].type.tensor_type.Clear()
    return model


def dynamic(model, device="reference", dims=None, **ranges):
    result = compiled(model, device, dynamic_shapes=ranges, dims=dims)
    assert ranges_of(result).keys() == ranges.keys()
    return result


def assert_as_evaluated(result, model, *inputs):
    (expected,) = ReferenceEvaluator(model).run(None, dict(zip("xuvw", inputs, strict=False)))
    assert_close(result(*inputs), expected)


def branch(condition, then, otherwise):
    return f"""If({condition}) <
        then_branch = a () => (float p) {{ p = {then} }},
        else_branch = b () => (float q) {{ q = {otherwise} }}>"""


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Slice(x, m1, end, k0)",
        "y = Slice(x, k2, k5, k0)",
        "y = Slice(x, m7, m1, k0, k2)",
        "y = Slice(x, m1, start, k0, m2)",
        "d = Sub(s, k5) y = Slice(x, d, end, k0)",
        "r = Slice(rows, k0, s, k0) y = Add(x, r)",
        "h = Div(s, k2) r = Sub(s, h) p = Concat<axis = 0>(h, r) a, y = Split(x, p)",
        "d = Sub(s, k1) y = Gather(x, d)",
        "t = Size(x) f = Cast<to = 1>(t) y = Div(x, f)",
        "d = Sub(k3, s) q = Div(d, k2) r = Mod<fmod = 1>(d, k3) y = Concat<axis = 0>(q, r)",
        "w = Shape(x) t = ReduceProd(w) y = Reshape(x, t)",
        "t = Concat<axis = 0>(k2, m1, k2) y = Reshape(x, t)",
        "w = Concat<axis = 0>(s, m1, m1) c = Equal(w, m1) t = Where(c, k1, w) y = Expand(x, t)",
        "w = Min(s, k3) t = Concat<axis = 0>(w, k2) y = Tile(x, t)",
        "t = Concat<axis = 0>(s, s) c = ConstantOfShape<value = float[1] {2}>(t) y = Trilu(c, one)",
        "q = Squeeze(s) r = Range(q, zero, back) y = Cast<to = 1>(r)",
        "f = Cast<to = 1>(s) q = Squeeze(f) a = Squeeze(half) y = Range(a, q, a)",
        "r = Mod(s, k3) p = Concat<axis = 0>(r, k0, s, k1) y = Pad(x, p)",
        'p = Concat<axis = 0>(k2, k0, s, k0) y = Pad<mode = "edge">(x, p)',
        'd = Sub(s, k1) p = Concat<axis = 0>(d, k1, k0, k0) y = Pad<mode = "reflect">(x, p)',
        'p = Concat<axis = 0>(k3, k0, s, k0) y = Pad<mode = "wrap">(x, p)',
        "f = Cast<to = 1>(s) d = Div(f, f3) c = Ceil(d) t = Cast<to = 7>(c) y = Slice(x, k0, t, k0)",
        "y, i = TopK<axis = 0>(x, s)",
    ],
)
def test_shape_arithmetic(nodes):
    result = dynamic(model := graph(nodes), n=(1, 12))
    assert ranges_of(result) == {"n": (1, 12)}
    for n in 1, 4, 11:
        assert_as_evaluated(result, model, normal(n, 4))


@pytest.mark.parametrize(
    "condition",
    [
        "f = Cast<to = 1>(s) c = Equal(f, f16)",
        "t = Mul(s, k3) c = Equal(t, k48)",
        "r = Mod(s, k16) c = Equal(r, k0)",
        "c = Gather(table, s)",
        "p = Sub(s, k15) q = Sub(s, k17) r = Mul(p, q) c = Less(r, k0)",
        "d = Sub(s, k16) b = Cast<to = 9>(d) c = Not(b)",
        "q = Squeeze(s) r = Range(zero, q, one) t = ReduceMax(r) u = Add(t, one) c = Equal(u, k16)",
    ],
)
def test_size_as_a_value(condition):
    result = dynamic(graph(f"{condition} m = Neg(x) y = Where(c, m, x)"), n=(1, 100))
    np.testing.assert_array_equal(result(x := normal(16, 4)), -x)
    np.testing.assert_array_equal(result(x := normal(17, 4)), x)


def test_size_that_is_rounded_as_a_float_is_not_taken_for_exact():
    """In f32, 10 * 0.7 is 7, though the number that stands for 0.7 is less."""
    model = graph("f = Cast<to = 1>(s) d = Mul(f, f07) t = Cast<to = 7>(d) y = Slice(x, k0, t, k0)")
    with pytest.warns(UserWarning, match="'n': Slice at y: 'ends' must be a constant"):
        result = compiled(model, "reference", dynamic_shapes={"n": (2, 12)})
    assert result(normal(10, 4)).shape == (7, 4)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "Conv"])
@pytest.mark.parametrize("side", ["UPPER", "LOWER"])
def test_same_padding_follows_the_size(op, side):
    operands = "x, w" if op == "Conv" else "x"
    nodes = f'y = {op}<kernel_shape = [4], strides = [3], auto_pad = "SAME_{side}">({operands})'
    model = graph(nodes, "float[1, 2, n] x", w=normal(3, 2, 4))
    result = dynamic(model, n=(1, 20))
    for n in 7, 9:
        assert_close(result(x := normal(1, 2, n)), compiled(model, "reference", dims={"n": n})(x))


@pytest.mark.parametrize(
    ("attributes", "scale"),
    [
        ('coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"', 2),
        ('nearest_mode = "round_prefer_ceil"', 1.5),
        ('coordinate_transformation_mode = "align_corners"', None),
        ('mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"', None),
        ('mode = "linear", antialias = 1', 0.5),
        ('mode = "cubic", exclude_outside = 1, coordinate_transformation_mode = "half_pixel_symmetric"', 2.5),
    ],
)
def test_resize(attributes, scale):
    operands = ", , scales" if scale else ", , , t"
    nodes = f"d = Sub(s, k1) t = Concat<axis = 0>(d, k4) y = Resize<{attributes}>(x {operands})"
    model = graph(nodes, scales=np.float32([scale or 1, 1]))
    result = dynamic(model, n=(2, 12))
    for n in 2, 7:
        assert_close(result(x := normal(n, 4)), compiled(model, "reference", dims={"n": n})(x))


def test_attention_after_a_past_that_may_be_empty(device):
    inputs = "float[1, 2, n, 4] x, float[1, 2, past, 4] u"
    model = graph("y, k, v = Attention<is_causal = 1>(x, x, x, , u, u)", inputs, opset=23)
    result = dynamic(model, device, n=(1, 6), past=(0, 9))
    for n, past in (5, 0), (1, 9), (3, 2):
        assert_as_evaluated(result, model, normal(1, 2, n, 4), normal(1, 2, past, 4) * 2)


def test_loop(device):
    body = "b (int64 i, bool go, float[n, 4] a) => (bool go, float[n, 4] c) { c = MatMul(a, w) }"
    result = dynamic(graph(f"y = Loop(two, , x) <body = {body}>", w=(w := normal(4, 4))), device, n=(1, 9))
    for x in normal(9, 4), normal(1, 4):
        assert_close(result(x), x @ w @ w)


def test_branch_that_is_the_same_throughout_is_folded():
    model = graph(f"c = Greater(s, k0) y = {branch('c', 'Neg(x)', 'NonZero(x)')}")
    assert len(import_family(model, {}, {"n": (1, 30)}).translate({}).network.branches) == 1


@pytest.mark.parametrize(
    "condition", ["c = Equal(s, k17)", "r = Mod(s, k2) c = Equal(r, k1)", "c = Greater(s, k16)"]
)
def test_both_branches_are_in_one_artifact(condition, device):
    model = graph(f"{condition} y = {branch('c', 'Mul(x, w)', 'Add(x, w)')}", w=normal(4))
    dynamic(model, device, n=(1, 30)).save("m.ferrule")
    loaded = ferrule.load("m.ferrule", device)
    assert list(loaded.get_weights()) == ["w"]
    for n in 16, 17, 1, 30:
        assert_as_evaluated(loaded, model, normal(n, 4))


def test_squeeze_of_any_axis_is_right_at_size_1():
    model = graph("q = Squeeze(x) t = ReduceSum(q, k0) y = Reshape(t, m1)")
    result = dynamic(model, n=(1, 9))
    for n in 1, 2:
        assert_as_evaluated(result, model, normal(n, 4))


@pytest.mark.parametrize(
    ("nodes", "saying"),
    [
        ("y = Squeeze(x)", "where n == 1 at y: the outputs of the branches differ"),
        (f"c = Less(s, k3) y = {branch('c', 'Det(x)', 'Neg(x)')}", r"(?s)where n <= 2 at y: .*Det at y/p"),
    ],
)
def test_branch_that_cannot_be_held_is_named(nodes, saying):
    with pytest.raises(ferrule.ModelError, match=saying):
        compiled(graph(nodes), "reference", dynamic_shapes={"n": (1, 9)})


@pytest.mark.parametrize("nodes", ["y = Add(x, u)", "t = Shape(u) y = Expand(x, t)"])
def test_two_dimensions_do_not_broadcast(nodes):
    result = dynamic(model := graph(nodes, "float[n, 4] x, float[m, 4] u"), n=(1, 9), m=(1, 9))
    assert_as_evaluated(result, model, normal(3, 4), normal(3, 4))
    with pytest.raises(ferrule.InputError, match="m == n"):
        result(normal(1, 4), normal(3, 4))


def test_size_that_reshape_would_take_for_a_copy_is_refused():
    model = graph("d = Sub(s, k1) t = Concat<axis = 0>(k4, d) r = Slice(x, k1, end, k0) y = Reshape(r, t)")
    result = dynamic(model, n=(1, 9))
    assert_as_evaluated(result, model, normal(3, 4))
    with pytest.raises(ferrule.InputError, match=r"'n' must be from 2|n >= 2"):
        result(normal(1, 4))


def test_op_that_needs_a_number_specialises_only_its_dimension():
    model = graph("y = DFT<axis = 1>(x)", "float[b, n, 1] x")
    ranges = {"b": (1, 8), "n": (1, 24)}
    with pytest.raises(CannotVaryError, match="dimension 'n' cannot vary: DFT at y"):
        import_family(model, {}, ranges).translate({})
    with pytest.warns(UserWarning, match="compiled for each size"):
        result = compiled(model, "reference", dynamic_shapes=ranges, dims={"n": 4})
    assert ranges_of(result) == {"b": (1, 8)}
    assert_as_evaluated(result, model, normal(3, 5, 1))


def test_unsupported_op_is_not_blamed_on_a_dimension():
    with pytest.raises(ferrule.UnsupportedError, match="Unique at i: the op is not supported"):
        import_family(graph("i = Unique(x) y = Cast<to = 1>(i)"), {}, {"n": (1, 9)}).translate({})


class UNet(nn.Module):
    """It takes any sides, since it pads and resizes to those of the skip connections."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.SiLU())
        self.second = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"))
        self.third = nn.Conv2d(4, 4, 3, 2, 1)
        self.up, self.last = nn.ConvTranspose2d(8, 4, 2, 2), nn.Conv2d(8, 2, 1)

    def forward(self, x):
        a = self.first(x)
        b = self.second(a)
        c = F.interpolate(self.third(b), size=b.shape[2:], mode="bilinear")
        d = self.up(torch.cat([b, c], 1))
        d = F.pad(d, (0, a.shape[3] - d.shape[3], 0, a.shape[2] - d.shape[2]))
        y = F.interpolate(self.last(torch.cat([a, d], 1)), scale_factor=2)
        return y - F.adaptive_avg_pool2d(y, 1)


class Decoder(nn.Module):
    """Gives the last token's result, and the past with the new keys and values."""

    def __init__(self):
        super().__init__()
        self.positions, self.project = nn.Embedding(32, 8), nn.Linear(8, 24)

    def forward(self, x, past):
        batch, length, _ = x.shape
        places = torch.arange(past.shape[3], past.shape[3] + length)
        heads = self.project(x + self.positions(places)).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
        keys, values = present = torch.cat([past, heads[1:]], 3)
        seen = torch.arange(present.shape[3]) <= places[:, None]
        y = F.scaled_dot_product_attention(heads[0], keys, values, seen)
        return y.transpose(1, 2).flatten(2)[:, -1], present


def exported(model, examples, axes, dynamo):
    """`axes` has, by input, the name of each dynamic axis."""
    dims = {name: Dim(name) for each in axes.values() for name in each.values()}
    shapes = [{axis: dims[name] for axis, name in each.items()} for each in axes.values()]
    options = {"dynamic_shapes": shapes, "verbose": False} if dynamo else {"dynamic_axes": axes}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, examples, "m.onnx", input_names=list(axes), dynamo=dynamo, **options)
    return "m.onnx"


@torch.no_grad()
def assert_as_pytorch(result, model, *inputs):
    found, expected = (y if isinstance(y, tuple) else (y,) for y in (result(*inputs), model(*inputs)))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert relative_error(ours, theirs) <= NETWORK_BOUNDS["strict"]


@both_exporters
def test_unet(dynamo, device):
    model = UNet().eval()
    path = exported(model, (torch.randn(2, 3, 13, 17),), {"x": {0: "b", 2: "h", 3: "w"}}, dynamo)
    result = dynamic(path, device, b=(1, 3), h=(4, 24), w=(4, 24))
    for batch, height, width in (1, 4, 5), (3, 11, 8):
        assert_as_pytorch(result, model, torch.randn(batch, 3, height, width))


@both_exporters
def test_decoder_with_a_past(dynamo, device):
    model, axes = Decoder().eval(), {"x": {0: "b", 1: "n"}, "past": {1: "b", 3: "p"}}
    path = exported(model, (torch.randn(3, 5, 8), torch.randn(2, 3, 2, 7, 4)), axes, dynamo)
    result = dynamic(path, device, b=(1, 4), n=(1, 16), p=(0, 16))
    for batch, length, past in (2, 9, 0), (1, 1, 16), (4, 3, 1):
        assert_as_pytorch(result, model, torch.randn(batch, length, 8), torch.randn(2, batch, 2, past, 4))


def test_command_takes_ranges():
    onnx.save(scaling(), "m.onnx")
    done = python_command("compile", "m.onnx", "--range", "N=0:9", "--dim", "N=3", "-o", "m.ferrule")
    assert done.returncode == 0, done.stderr
    loaded = ferrule.load("m.ferrule", "sim")
    assert loaded.info()["inputs"][0]["shape"] == [3, 4]
    assert_close(loaded(normal(7, 4)), normal(7, 4) * normal(4))
    onnx.save(graph("y = DFT<axis = 1>(x)", "float[1, n, 1] x"), "m.onnx")
    assert "dimension 'n' cannot vary" in python_command("inspect", "m.onnx", "--range", "n=1:9").stderr


def test_axes_named_with_a_question_mark_are_distinct():
    model = parse("g (float[h, w] x) => (float[?, ?] y) { y = Relu(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert compiled(model, "reference", dims={"x.0": 2, "x.1": 3})(normal(2, 3)).shape == (2, 3)


@pytest.mark.parametrize(
    ("dims", "ranges", "saying"),
    [
        ({}, {"N": (-1, 4)}, "least, most"),
        ({}, {"N": (0, 0)}, "least, most"),
        ({}, {"N": 4}, "least, most"),
        ({}, {"N": (1, 4), "K": (1, 4)}, "no dimension 'K'"),
        ({"N": 5}, {"N": (1, 4)}, "from 1 to 4, got 5"),
    ],
)
def test_mistake_in_the_ranges(dims, ranges, saying):
    with pytest.raises(ferrule.InputError, match=saying):
        import_family(parse("g (float[N] x) => (float[N] y) { y = Neg(x) }"), dims, ranges)
