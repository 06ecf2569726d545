"""Pretrained models keep their accuracy in few bits.

The simulator takes minutes for each, so it runs them only with `FERRULE_PRETRAINED=1`.
"""

import os
from pathlib import Path

import pytest
import skimage.data
import timm
import torch
import torch.nn.functional as F
import transformers
from PIL import Image

import ferrule
from accuracy import NETWORK_BOUNDS, relative_error
from harness.modules import Holder
from locations import REPOSITORY

# All those that need no download, but for the second of a stereo pair.
PHOTOGRAPHS = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png"),
    *("coins.png", "grass.png", "hubble_deep_field.jpg", "moon.png", "motorcycle_left.png", "rocket.jpg"),
)
# A class leads clearly if its logit is this much above the next: it is then seven times as likely.
CLEAR_LEAD = 2
PAGE_TOKENS = 384

is_asked_for = pytest.mark.skipif(
    not os.environ.get("FERRULE_PRETRAINED"), reason="FERRULE_PRETRAINED is not set"
)
pytestmark = [
    pytest.mark.parametrize(
        "device", [pytest.param("sim", marks=is_asked_for), pytest.param("cuda", marks=pytest.mark.gpu)]
    ),
    pytest.mark.usefixtures("seeded_inference"),
]


def fetched(load, name, **options):
    try:
        return load(name, **options)
    except OSError as error:
        pytest.skip(f"cannot fetch {name}: {error}")


@pytest.mark.parametrize("scheme", ["int8", "fp8"])
def test_resnet50_keeps_its_top_class(scheme, device):
    """Half of the photographs are not in the calibration."""
    model = fetched(timm.create_model, "resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    images = [prepare(Image.open(Path(skimage.data.data_dir, name)).convert("RGB")) for name in PHOTOGRAPHS]
    images = [each[None].to(memory_format=torch.channels_last) for each in images]
    options = {"precision": "f16", "quantize": scheme, "calibration": images[::2]}
    compiled = ferrule.compile(model, images[:1], device=device, **options)
    ours, best = torch.cat([compiled(x) for x in images]), model(torch.cat(images)).topk(2)
    is_clear, agrees = (
        best.values[:, 0] - best.values[:, 1] > CLEAR_LEAD,
        ours.argmax(1) == best.indices[:, 0],
    )
    print(f"{scheme}: {int(agrees.sum())} of {len(images)} keep their class; {int(is_clear.sum())} are clear")
    assert is_clear.sum() > len(images) / 2
    assert agrees[is_clear].all()


@pytest.mark.parametrize(("scheme", "bound"), [("w8", 0.02), ("w4", 0.25)])
def test_distilgpt2_keeps_its_perplexity(scheme, bound, device):
    name = "distilbert/distilgpt2"
    lm = fetched(transformers.AutoModelForCausalLM.from_pretrained, name)
    text = " ".join((REPOSITORY / "LICENSE").read_text().split())
    tokenizer = fetched(transformers.AutoTokenizer.from_pretrained, name)
    ids = tokenizer(text, truncation=True, max_length=PAGE_TOKENS, return_tensors="pt").input_ids
    model = Holder(lambda self, ids: self.lm(ids, use_cache=False).logits, lm=lm).eval()
    compiled = ferrule.compile(model, (ids,), device=device, quantize=scheme)
    ours, own = (float(F.cross_entropy(each(ids)[0, :-1], ids[0, 1:]).exp()) for each in (compiled, model))
    print(f"{scheme}: the perplexity goes from {own:.2f} to {ours:.2f}, by {ours / own - 1:+.2%}")
    assert ours / own - 1 < bound


def test_the_encoder_of_flan_t5_is_finite_in_f16(device):
    name = "google/flan-t5-small"
    encoder = fetched(transformers.T5EncoderModel.from_pretrained, name).eval()
    tokenizer = fetched(transformers.AutoTokenizer.from_pretrained, name)
    first, second = (
        dict(tokenizer(text, padding="max_length", max_length=16, return_tensors="pt"))
        for text in (
            "Translate to German: the house is wonderful.",
            "Who wrote the play about a Danish prince?",
        )
    )
    with pytest.warns(UserWarning, match="DenseReluDense.wo"):
        compiled = ferrule.compile(encoder, kwargs=first, device=device, precision="f16")
    for inputs in first, second:
        error = relative_error(compiled(**inputs).last_hidden_state, encoder(**inputs).last_hidden_state)
        print(f"the error is {error:.1e}")
        assert error <= NETWORK_BOUNDS["f16"]
