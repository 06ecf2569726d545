"""A size that a model computes with is never frozen, even if the sizes that are sampled agree on it."""

import numpy as np
import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from harness.dynamic import compile_dynamic, ranges_of
from harness.onnx_models import compiled, normal, parse

pytestmark = pytest.mark.filterwarnings("ignore:the model is compiled for each size")
AXES = [{0: Dim("b", max=8), 1: Dim("n", max=64)}]
LENGTH = [{1: Dim("n", min=2, max=12)}]
TABLE = torch.arange(65) == 20


@pytest.mark.parametrize(
    ("function", "batch"),
    [
        (lambda x: x + x.shape[1] // 16 % 2, 2),
        (lambda x: torch.where(torch.full((1,), x.shape[1]) == 20, x, -x), 2),
        (lambda x: x * (torch.ones(x.shape[1]).sum() == 20), 2),
        (lambda x: x * (torch.arange(x.shape[1])[-1] == 19), 2),
        (lambda x: x * (torch.arange(x.shape[1]).flip(0)[0] == 19), 2),
        (lambda x: x * (torch.arange(x.shape[1]).expand(x.shape[1], -1)[:, -1] == 19), 2),
        (lambda x: x * torch.cat([torch.zeros(x.shape[1]), TABLE])[40], 2),
        (lambda x: x * (torch.ones(x.shape[1], x.shape[1]) @ torch.ones(x.shape[1], 1) == 20)[0], 2),
        (lambda x: x * (torch.linspace(0, x.shape[1], 2) == 20)[1], 2),
        (lambda x: x * TABLE[x.shape[1]], 2),
        (lambda x: x.unsqueeze(0).repeat(1 + x.shape[1] // 16 % 2, 1, 1).sum(0), 2),
        (lambda x: x * 2 if x.shape[0] == 1 and 16 <= x.shape[1] < 32 else x + 0, 1),
        (lambda x: x * 2 if x.shape[0] == 3 and x.shape[1] == 20 else x + 0, 3),
        (lambda x: x * 2 if x.shape[0] > 4 and 16 <= x.shape[1] < 32 else x + 0, 5),
    ],
)
def test_pytorch(function, batch):
    model = compile_dynamic(function, [torch.ones(2, 8)], AXES, device="reference")
    for length in 8, 20:
        assert_close(model(x := torch.ones(batch, length)), function(x))


def test_positions_and_masks_stay_dynamic():
    def function(x):
        places = torch.arange(x.shape[1])
        angles = torch.outer(places.float(), torch.tensor([1.0, 0.1])).cos().sum(-1)
        return (x + angles)[:, None].masked_fill(places[:, None] < places, 0) @ torch.ones(x.shape[1], 2)

    model = compile_dynamic(function, [torch.ones(2, 8)], AXES, device="reference")
    assert ranges_of(model) == {"b": (1, 8), "n": (1, 64)}
    assert_close(model(x := torch.randn(3, 20)), function(x))


def test_tables_that_are_filled_in_parts_stay_dynamic():
    def function(x):
        places, table = torch.arange(x.shape[1]), torch.ones(x.shape[1], 4)
        table[:, 0::2] = places[:, None].sin()
        table[:, -1].fill_(0)
        return x[..., None] * table + places.diff(prepend=places[:1] - 1)[:, None] + places[0]

    model = compile_dynamic(function, [torch.ones(2, 8)], LENGTH, device="reference")
    assert ranges_of(model) == {"n": (2, 12)}
    assert_close(model(x := torch.randn(2, 11)), function(x))


def test_the_causal_mask_of_transformers_stays_dynamic():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(
        vocab_size=8, n_embd=8, n_layer=1, n_head=2, n_positions=16, use_cache=False
    )
    module, ids = transformers.GPT2Model(config).eval(), torch.randint(8, (2, 9))
    model = ferrule.compile(module, (ids[:, :6].clone(),), dynamic_shapes=LENGTH, device="reference")
    assert ranges_of(model) == {"n": (2, 12)}
    assert_close(model(ids)[0], module(ids)[0])


def negating_if(condition):
    """Negates its input where `c` holds, which `condition` computes from the size `s`."""
    constants = {f"k{n}": np.int64([n]) for n in (0, 2, 3, 15, 16, 17, 48, 100)}
    constants |= {
        "f16": np.float32([16]),
        "table": np.arange(101) == 16,
        "cubic": np.int64([14 * 13 * -84]),
        "zero": np.int64(0),
        "one": np.int64(1),
    }
    nodes = f"s = Shape<end = 1>(x) {condition} m = Neg(x) y = Where(c, m, x)"
    return parse(f"g (float[n, 4] x) => (float[n, 4] y) {{ {nodes} }}", **constants)


@pytest.mark.parametrize(
    "condition",
    [
        "f = Cast<to = 1>(s) c = Equal(f, f16)",
        "t = Mul(s, k3) c = Equal(t, k48)",
        "r = Mod(s, k16) c = Equal(r, k0)",
        "c = Gather(table, s)",
        "p = Sub(s, k15) q = Sub(s, k17) r = Mul(p, q) c = Less(r, k0)",
        # The cubic is 0 at every size that is surveyed.
        "p = Sub(s, k2) q = Sub(s, k3) r = Sub(s, k100) t = Mul(p, q) u = Mul(t, r) c = Equal(u, cubic)",
        "d = Sub(s, k16) b = Cast<to = 9>(d) c = Not(b)",
        "q = Squeeze(s) r = Range(zero, q, one) t = ReduceMax(r) u = Add(t, one) c = Equal(u, k16)",
    ],
)
def test_onnx(condition):
    model = compiled(negating_if(condition), "reference", dynamic_shapes={"n": (1, 100)})
    np.testing.assert_array_equal(model(x := normal(16, 4)), -x)
    np.testing.assert_array_equal(model(x := normal(17, 4)), x)


def test_a_comparison_that_holds_throughout_stays_dynamic():
    model = compiled(negating_if("c = Greater(s, k0)"), "reference", dynamic_shapes={"n": (1, 100)})
    assert ranges_of(model) == {"n": (1, 100)}


def test_a_size_that_the_model_fixes_leaves_the_others_dynamic():
    source = parse("g (float[b, n] x) => (float[b, n] y) { y = Add(x, row) }", row=normal(6))
    ranges = {"b": (1, 8), "n": (1, 24)}
    model = compiled(source, "reference", dynamic_shapes=ranges, dims={"b": 2, "n": 6})
    assert ranges_of(model) == {"b": (1, 8)}


def test_axes_named_with_a_question_mark_are_distinct():
    model = parse("g (float[h, w] x) => (float[?, ?] y) { y = Relu(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert compiled(model, "reference", dims={"x.0": 2, "x.1": 3})(normal(2, 3)).shape == (2, 3)
