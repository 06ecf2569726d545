"""Tensors that are compiled in, as zero points are. Other values for them are never ignored."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from safetensors.torch import save_file

import ferrule
from harness import onnx_models
from harness.modules import compiled, with_buffers

ops = torch.ops.quantized_decomposed
RANDOM = torch.Generator().manual_seed(0)
X = torch.randint(-128, 128, (4, 256), generator=RANDOM, dtype=torch.int8)
CODES = torch.randint(-8, 8, (64, 256), generator=RANDOM, dtype=torch.int8)
ZEROS = torch.arange(64) % 7
COMPILED_IN = "'zero' was compiled in as a constant"


def by_channel(self, x):
    limits = torch.iinfo(self.codes.dtype)
    weight = ops.dequantize_per_channel(
        self.codes, self.scale, self.zero.int(), 0, limits.min, limits.max, self.codes.dtype
    )
    return F.linear(ops.dequantize_per_tensor(x, 0.5, 3, -128, 127, torch.int8), weight)


def by_group(self, x):
    weight = ops.dequantize_per_channel_group(
        self.codes, self.scale, self.zero, -8, 7, torch.int8, 16, torch.float32
    )
    return F.linear(x.float(), weight)


def layer(zero, function=by_channel, codes=CODES):
    """Its results are exact in f32."""
    return with_buffers(function, codes=codes, scale=torch.full(zero.shape, 0.25), zero=zero.clone())


@pytest.mark.parametrize(
    ("model", "remark"),
    [
        (layer(0 * ZEROS), "it multiplies bytes"),
        (layer(ZEROS, codes=CODES.to(torch.uint8)), "it multiplies bytes"),
        (layer(ZEROS[:, None] - torch.arange(16), by_group), "the weights stay in 8 bits"),
        (layer(torch.zeros(64, 16), by_group), "the weights stay in 8 bits"),
    ],
    ids=["symmetric", "unsigned", "groups", "float_zeros"],
)
def test_zero_points_of_a_state_dict_leave_the_codes_as_they_are(model, remark):
    found = compiled(model, X, device="sim", precision="strict")
    assert remark in found.explain()
    assert torch.equal(found(X), model(X))


def test_zero_points_beyond_a_byte_keep_their_values():
    model = layer(ZEROS * 60)
    assert torch.equal(compiled(model, X, device="sim", precision="strict")(X), model(X))


@pytest.mark.parametrize("dynamic_shapes", [None, [[{0: torch.export.Dim("rows", max=8)}]]])
def test_zero_points_take_only_the_values_that_they_have(dynamic_shapes):
    model = layer(ZEROS)
    compiled(model, X, dynamic_shapes=dynamic_shapes, weights=model.state_dict()).save("model.ferrule")
    loaded = ferrule.load("model.ferrule", device="reference")
    model.scale *= 2
    loaded.set_weights(model.state_dict())
    with pytest.raises(ferrule.InputError, match=COMPILED_IN):
        loaded.set_weights({"scale": model.scale * 2, "zero": ZEROS + 1})
    assert torch.equal(loaded(X), model(X))


def test_other_zero_points_are_refused_when_compiling():
    model, other = layer(ZEROS), layer(ZEROS + 1).state_dict()
    save_file(other, "other.safetensors")
    for weights in other, "other.safetensors":
        with pytest.raises(ferrule.InputError, match=COMPILED_IN):
            compiled(model, X, weights=weights)


def test_zero_points_that_only_another_branch_uses_are_refused_too():
    model = layer(ZEROS, lambda self, x: x[:, :64].float() if x.shape[0] > 3 else by_channel(self, x))
    found = compiled(model, X, dynamic_shapes=[[{0: torch.export.Dim("rows", min=2, max=8)}]])
    with pytest.raises(ferrule.InputError, match=COMPILED_IN):
        found.set_weights({"zero": ZEROS + 1})


@pytest.mark.parametrize(
    "model",
    [layer(ZEROS.to(torch.int8)), layer(ZEROS, lambda self, x: by_channel(self, x) + self.zero)],
    ids=["bytes", "used_otherwise"],
)
def test_zero_points_that_stay_weights_can_be_replaced(model):
    found = compiled(model, X)
    model.zero += 1
    found.set_weights(model.state_dict())
    assert torch.equal(found(X), model(X))


def test_zero_points_that_the_model_changes_are_state():
    def drifting(self, x):
        y = by_channel(self, x)
        self.zero.copy_(x[0, :64])
        return y

    model = layer(ZEROS, drifting)
    found = compiled(model, X)
    for _ in range(2):
        assert torch.equal(found(X), model(X))


def dequantizing(dtype, zero):
    given = {"codes": np.arange(4).astype(dtype), "scale": np.float32(0.5), "zero": np.array(zero, dtype)}
    nodes = "w = DequantizeLinear(codes, scale, zero) y = Mul(x, w)"
    return onnx_models.graph_on(nodes, np.ones(4, np.float32), **given), given


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4])
def test_onnx_zero_points_are_replaced_when_compiling_and_not_later(dtype):
    (model, own), (_, other) = dequantizing(dtype, 0), dequantizing(dtype, 3)
    found = onnx_models.compiled(model, "reference", weights=other)
    found.set_weights(other)
    with pytest.raises(ferrule.InputError, match=COMPILED_IN):
        found.set_weights(own)
    assert found(np.ones(4, np.float32)).tolist() == [-1.5, -1, -0.5, 0]


def test_onnx_codes_must_fit_their_4_bits():
    with pytest.raises(ferrule.InputError, match="'zero' holds values that do not fit in 4 bits"):
        onnx_models.compiled(dequantizing(ml_dtypes.int4, 0)[0], "reference", weights={"zero": np.int8(8)})
