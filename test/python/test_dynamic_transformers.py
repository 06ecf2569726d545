"""Tiny models of the `transformers` package, unwrapped, with one branch for all their sizes."""

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from ferrule.from_torch import import_family

transformers = pytest.importorskip("transformers")
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = SMALL | {"vocab_size": 50, "use_cache": False}


def tokens(batch, length):
    lengths = torch.randint(length, (batch, 1)) + 1
    return {
        "input_ids": torch.randint(50, (batch, length)),
        "attention_mask": (torch.arange(length) < lengths).long(),
    }


@torch.no_grad()
def assert_one_branch(model, axes, calls, device="reference"):
    imported = import_family(model.eval(), (), dict.fromkeys(calls[0], axes), calls[0]).translate({})
    (branch,) = imported.network.branches
    assert not branch.signature.conditions
    compiled = ferrule.compile(imported, device=device, precision="strict")
    for call in calls:
        assert_close(compiled(**call)[0], model(**call)[0], rtol=1e-4, atol=1e-4)


def assert_any_text(model, device="reference"):
    axes = {0: Dim("b", min=1, max=16), 1: Dim("n", min=1, max=64)}
    assert_one_branch(model, axes, [tokens(3, 10), tokens(1, 1), tokens(5, 23)], device)


def test_bert_with_a_mask(device):
    assert_any_text(transformers.BertModel(transformers.BertConfig(**TEXT)), device)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("GPT2Model", {"bos_token_id": 0, "eos_token_id": 0}),
        ("LlamaForCausalLM", {"num_key_value_heads": 1}),
    ],
)
def test_text(kind, options):
    kind = getattr(transformers, kind)
    assert_any_text(kind(kind.config_class(**TEXT, **options)))


@torch.no_grad()
def test_one_artifact_fills_a_cache_and_decodes():
    class Cached(transformers.LlamaModel):
        def forward(self, ids, keys, values):
            cache = transformers.DynamicCache()
            cache.update(keys, values, 0)
            return (
                super().forward(ids, past_key_values=cache)[0],
                cache.layers[0].keys,
                cache.layers[0].values,
            )

    model, past = Cached(transformers.LlamaConfig(**TEXT)).eval(), {2: Dim("past", max=32)}
    cache, axes = (torch.ones(1, 2, 0, 8),) * 2, ({1: Dim("n", min=1, max=16)}, past, past)
    example = tokens(1, 1)["input_ids"], *cache
    compiled = ferrule.compile(model, example, dynamic_shapes=axes, device="reference", precision="strict")
    for length in 5, 1, 2:
        ids = tokens(1, length)["input_ids"]
        assert_close(results := compiled(ids, *cache), model(ids, *cache), rtol=1e-4, atol=1e-4)
        cache = results[1:]


def test_t5_encoder(device):
    assert_any_text(transformers.T5EncoderModel(transformers.T5Config(**TEXT, d_ff=16, d_kv=8)), device)


def test_vit_with_interpolated_positions():
    class Interpolating(transformers.ViTModel):
        def forward(self, pixel_values):
            return super().forward(pixel_values, interpolate_pos_encoding=True)

    model = Interpolating(transformers.ViTConfig(**SMALL, image_size=8, patch_size=4))
    axes = {0: Dim("b", max=4), 2: Dim("h", min=12, max=64), 3: Dim("w", min=12, max=64)}
    assert_one_branch(
        model, axes, [{"pixel_values": torch.randn(shape)} for shape in [(1, 3, 16, 16), (2, 3, 13, 42)]]
    )


def test_detr():
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1], out_indices=[2]
    )
    layers = {
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in [("layers", 1), ("ffn_dim", 16), ("attention_heads", 2)]
    }
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=16, num_queries=3, init_std=0.5, **layers
    )
    axes = {2: Dim("h", min=8, max=100), 3: Dim("w", min=8, max=100)}
    calls = [{"pixel_values": torch.randn(1, 3, *sides)} for sides in [(32, 32), (8, 8), (19, 70)]]
    assert_one_branch(transformers.DetrForObjectDetection(config), axes, calls)
