"""What `quantize=` makes of a float model."""

import pickle

import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim

import ferrule
from accuracy import relative_error
from fake_quantization import FakeQuantization
from harness.modules import Holder
from harness.quantizing import (
    SCHEMES,
    Residual,
    Transformer,
    assert_quantized,
    conv_net,
    mlp,
    names_in,
    on_reference,
)

pytestmark = pytest.mark.usefixtures("seeded_inference")


def each_scheme(*simulated):
    """A GPU runs all, and the simulator, which is slow, only these."""
    on_gpu = [pytest.param(scheme, "cuda", marks=pytest.mark.gpu) for scheme in SCHEMES]
    return pytest.mark.parametrize(("scheme", "device"), [*((each, "sim") for each in simulated), *on_gpu])


def as_needed(scheme, batches):
    return {"quantize": scheme, "calibration": batches if scheme in ("int8", "fp8") else ()}


def quantized(model, x, scheme, device="reference", **options):
    return ferrule.compile(model, (x,), device=device, quantize=scheme, calibration=[x], **options)


def check_kernels(model, x, scheme, device, precision):
    """A sum that is rounded otherwise moves a few activations by a whole step, so the match is not exact."""
    compiled = ferrule.compile(model, (x,), device=device, precision=precision, **as_needed(scheme, [x]))
    ours, reference = compiled(x), on_reference(compiled)(x)
    assert_quantized(reference, model, scheme, x)
    assert_quantized(ours, model, scheme, x)
    assert relative_error(ours, reference) < relative_error(reference, model(x)) * 0.75


@each_scheme("w8")
def test_an_mlp(scheme, device):
    check_kernels(mlp(256, 128, 128, 128), torch.randn(40, 256), scheme, device, "f16")


@each_scheme("int8", "fp8")
def test_convolutions_with_residuals_and_pools(scheme, device):
    check_kernels(conv_net(), torch.randn(4, 3, 8, 8), scheme, device, "strict" if scheme == "w8" else "f16")


@each_scheme("w4", "fp8")
def test_a_transformer(scheme, device):
    check_kernels(
        Transformer().eval(), torch.randn(2, 24, 128), scheme, device, "strict" if scheme == "w8" else "f16"
    )


@pytest.mark.parametrize("scheme", ["int8", "fp8"])
def test_a_layer_has_the_result_of_fake_quantisation(scheme, device):
    model, x = mlp(128, 128), torch.randn(32, 128)
    with FakeQuantization(scheme):
        expected = model(x)
    assert relative_error(quantized(model, x, scheme, device)(x), expected) < 1e-3


@pytest.mark.parametrize(
    ("scheme", "bits", "rows"), [("w8", 8, 1), ("w4", 4, 1), ("w4", 4, 256), ("fp8", 8, 8)]
)
def test_the_device_holds_only_the_packed_weights(scheme, bits, rows):
    model, x = mlp(256, 256).half(), torch.randn(rows, 256).half()
    info = ferrule.compile(model, (x,), device="reference", target="sm_90a", **as_needed(scheme, [x])).info()
    assert info["resident_bytes"] + info["prepared_bytes"] <= 1.1 * bits / 16 * info["weight_bytes"]


def test_a_layer_left_in_floats_does_not_unpack_those_with_the_same_input():
    layers = {name: nn.Linear(256, 256) for name in "qkv"}
    model = Holder(lambda self, x: (self.q(x), self.k(x), self.v(x)), **layers).half()
    info = quantized(model, torch.randn(1, 256).half(), "w8", keep_float="q", target="sm_90a").info()
    assert info["resident_bytes"] + info["prepared_bytes"] <= 1.1 * 2 / 3 * info["weight_bytes"]


def test_integers_that_wrap_after_a_relu_keep_their_sign(device):
    weight = nn.Parameter(torch.randn(256, 64))
    model = Holder(lambda self, x: (x * 90).relu().int().to(torch.int8).float() @ self.w, w=weight)
    x = torch.randn(4, 256)
    assert relative_error(quantized(model, x, "int8", device)(x), model(x)) < 0.03


def test_activations_are_bytes_between_layers_and_through_residuals():
    """The pool's operand and result are the most that is live at once, or else a block's three tensors."""
    blocks = [Residual(64, 64), nn.MaxPool2d(3, 1, 1), Residual(64, 64), nn.Conv2d(64, 64, 1)]
    x = torch.randn(1, 64, 32, 32).to(memory_format=torch.channels_last)
    info = quantized(nn.Sequential(*blocks).eval(), x, "int8", precision="f16", target="sm_90a").info()
    assert info["workspace_bytes"] <= 3 * x.numel()
    assert len(info["launches"]) <= 1 + 5 + 1  # The input's quantisation, the convolutions and the pool


def test_a_target_without_fp8_says_so():
    with pytest.raises(ferrule.CompileError, match=r"(?is)sm_80.*(fp8|8-bit float)|(fp8|8-bit float).*sm_80"):
        quantized(mlp(128, 128), torch.randn(32, 128), "fp8", target="sm_80")


def test_the_report_puts_a_bad_layer_first_and_keep_float_mends_it():
    """One channel of the second layer's input is huge and hardly counts, so the others round to nothing."""
    model, x = mlp(128, 128, 128, 128), torch.randn(16, 128)
    model[0].bias[0], model[2].weight[:, 0] = 1000, 0
    compiled = quantized(model, x, "int8")
    report = compiled.quantization_report()
    assert report[0].name == "2"
    assert report[0].error > 0.5 > 0.05 > report[1].error >= report[2].error > 0
    assert str(report).splitlines()[1].split() == [f"{report[0].error:.2%}", "2"]
    assert pickle.loads(pickle.dumps(compiled)).quantization_report() == report
    mended = quantized(model, x, "int8", keep_float=report[0].name)
    assert relative_error(mended(x), model(x)) < 0.02 < 0.2 < relative_error(compiled(x), model(x))


def test_keep_float_takes_names_parents_and_globs():
    model, x = conv_net(), torch.randn(2, 3, 8, 8)
    assert names_in(quantized(model, x, "int8", keep_float=["2", "*.skip", "7"])) == {"4.conv1", "4.conv2"}
    with pytest.warns(UserWarning, match="all stay in floats"):
        torch.testing.assert_close(quantized(model, x, "int8", keep_float="*")(x), model(x))
    with pytest.raises(ferrule.CompileError, match=r"4\.conv3"):
        quantized(model, x, "int8", keep_float=["2", "4.conv3"])


@each_scheme("int8")
def test_new_weights_are_floats_and_are_saved(scheme, device):
    model, other, x = mlp(128, 128, 128), mlp(128, 128, 128), torch.randn(8, 128)
    other[0].load_state_dict({name: w.flip(0) for name, w in model[0].state_dict().items()})  # Same ranges
    compiled = quantized(model, x, scheme, device)
    compiled.set_weights(other.state_dict())
    assert_quantized(y := compiled(x), other, scheme, x)
    assert (compiled.get_weights()["2.weight"] == other[2].weight.numpy()).all()
    compiled.save("model.ferrule")
    assert torch.equal(ferrule.load("model.ferrule", device)(x), y)


def test_calibration_runs_on_the_given_weights():
    model, other, x = mlp(128, 128, 128), mlp(128, 128, 128), torch.randn(8, 128)
    other[0].weight *= 50
    assert_quantized(quantized(model, x, "int8", weights=other.state_dict())(x), other, "int8", x)


@each_scheme("w4", "int8")
def test_dynamic_shapes(scheme, device):
    model, batches = mlp(128, 128, 128), [torch.randn(rows, 128) for rows in (1, 70, 5)]
    options = {**as_needed(scheme, batches), "dynamic_shapes": ({0: Dim("n", max=70)},)}
    compiled = ferrule.compile(model, (batches[2],), device=device, **options)
    assert_quantized(torch.cat([compiled(x) for x in batches]), model, scheme, torch.cat(batches))


def test_a_branch_that_the_calibration_does_not_reach_stays_in_floats():
    def forward(self, x):
        return self.a(x * 0.01) if x.shape[0] > 4 else self.b(x * 100)

    model, x = (
        Holder(forward, a=nn.Linear(32, 32, False), b=nn.Linear(32, 32, False)).eval(),
        torch.randn(6, 32),
    )
    compiled = quantized(model, x, "int8", dynamic_shapes=[({0: Dim("n", min=2, max=8)},)])
    assert_quantized(compiled(x), model, "int8", x)
    assert relative_error(compiled(x[:3]), model(x[:3])) < 1e-5


@each_scheme("int8")
def test_a_loop_is_calibrated_on_all_its_iterations(scheme, device):
    def forward(self, x):
        return ferrule.loop(3, lambda _, y: 8 * self.body(y), x)

    model, x = Holder(forward, body=mlp(128, 128, 128)).eval(), torch.randn(8, 128)
    compiled = quantized(model, x, scheme, device)
    assert names_in(compiled) == {"body.0", "body.2"}
    assert_quantized(compiled(x), model, scheme, x)


def llama():
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "vocab_size": 128}
    config = transformers.LlamaConfig(num_hidden_layers=1, num_key_value_heads=2, eos_token_id=None, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


@each_scheme("int8")
def test_a_generator_chooses_nearly_the_best_tokens(scheme, device):
    model, prompts = llama(), torch.randint(128, (3, 20))
    calibration = [prompts, [5], {"input_ids": [[0, 7, 9]], "attention_mask": [[0, 1, 1]]}]
    lm = ferrule.compile_generator(model, 12, 2, device=device, quantize=scheme, calibration=calibration)
    assert {"model.layers.0.mlp.down_proj", "lm_head"} <= names_in(lm)
    text = lm.generate(prompts[:2, :4], max_new_tokens=4)
    logits = model(text[:, :-1]).logits[:, 3:]
    with FakeQuantization(scheme):
        usual = (model(text[:, :-1]).logits[:, 3:] - logits).std()
    assert (logits.amax(2) - logits.gather(2, text[:, 4:, None])[..., 0]).max() <= 4 * usual


@pytest.mark.parametrize(
    ("prompt", "saying"),
    [
        ("Some text", "must be token ids.*got text"),
        (torch.zeros(1, 4), "must be token ids"),
        ([1, 128], "128 is outside the vocabulary"),
        ({"input_ids": [[1, 2], [3]]}, "padding=True"),
        ({"tokens": [1]}, "must have input_ids"),
        ({"input_ids": [1, 2], "attention_mask": [1]}, r"must have the shape \[1, 2\]"),
        ({"input_ids": [1, 2], "attention_mask": [0, 0]}, "hides a whole prompt"),
    ],
)
def test_a_bad_prompt_is_named(prompt, saying):
    with pytest.raises(ferrule.InputError, match=rf"calibration\[1\]: .*{saying}"):
        ferrule.compile_generator(llama(), 8, device="reference", quantize="int8", calibration=[[1], prompt])
