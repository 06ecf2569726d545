"""`compile_generator`, against the `generate` of transformers."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch import tensor
from torch.testing import assert_close

import ferrule
from ferrule.execution.runtime import Instance, Model, call
from harness.driver import inspect

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
SIZES |= {"initializer_range": 0.3, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
GATED = {"intermediate_size": 48, "num_key_value_heads": 2}
OTHERS = {"gpt2": {}, "mistral": GATED | {"sliding_window": 3}}
PROMPTS = tensor([[7, 9, 30, 4], [0, 0, 11, 5]])
MASK = (PROMPTS > 0).long()


def make(kind, **more):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **more)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def check(model, ours, prompts, mask=None, **options):
    expected = model.generate(prompts, attention_mask=mask, **options)
    assert_close(ours.generate(prompts, mask, **options), expected)
    return expected


def test_greedy_tokens_and_their_options(device):
    model = make("llama", **GATED).to("cuda" if device == "cuda" else "cpu")
    ours = ferrule.compile_generator(model, 16, batch=2, device=device, precision="strict")
    model.cpu()
    text = check(model, ours, PROMPTS, MASK, max_new_tokens=12)
    check(model, ours, PROMPTS[:1, :1], max_length=4)
    ends = [int(text[0, 5]), int(text[1, 7])]
    assert check(model, ours, PROMPTS, max_new_tokens=12, eos_token_id=ends).shape[1] <= 8
    check(model, ours, PROMPTS, max_new_tokens=5, eos_token_id=ends, min_new_tokens=3, repetition_penalty=1.5)

    seen = []
    streamer = type("Streamer", (), {"put": lambda _, x: seen.append(x), "end": lambda _: seen.append(None)})
    ours.generate(PROMPTS, max_new_tokens=3, streamer=streamer())
    assert_close(seen, [PROMPTS, *text[:, 4:7].t(), None])

    ours.save("lm.ferrule")
    loaded = ferrule.load("lm.ferrule", device)
    assert not loaded.get_weights()["generation.tokens"].any()
    for other in loaded, copy.deepcopy(ours):
        np.testing.assert_array_equal(other.generate(PROMPTS.numpy(), max_new_tokens=2), text[:, :6])

    for saying, prompts, options in [
        ("outside the vocabulary", tensor([[50]]), {}),
        ("exceed the max_length of 16", PROMPTS, {"max_new_tokens": 13}),
        ("batch=2", PROMPTS.repeat(2, 1), {}),
        ("padding_side", PROMPTS.flip(1), {}),
        ("num_beams=2 is not supported", PROMPTS, {"num_beams": 2}),
        ("must be integers", PROMPTS.float(), {}),
    ]:
        with pytest.raises(ferrule.InputError, match=saying):
            ours.generate(prompts, **options)


@pytest.mark.parametrize("kind", OTHERS)
def test_other_architectures(kind):
    model = make(kind, **OTHERS[kind])
    ours = ferrule.compile_generator(model, 12, batch=2, device="reference", precision="strict")
    check(model, ours, PROMPTS, MASK, max_new_tokens=6)


def test_sampling_has_the_distribution_of_transformers():
    model, rows = make("gpt2"), 2000
    ours = ferrule.compile_generator(model, 3, batch=rows, device="reference", precision="strict")
    prompt, options = PROMPTS[:1, :2], {"max_new_tokens": 1, "do_sample": True}
    for filters in {"temperature": 2.0, "top_k": 5}, {"temperature": 3.0, "top_p": 0.4}, {"min_p": 0.2}:
        scores = model.generate(
            prompt, **options, **filters, return_dict_in_generate=True, output_scores=True
        )
        expected = scores.scores[0][0].softmax(-1)
        ours.seed(0)
        tokens = ours.generate(prompt.expand(rows, -1), **options, **filters)[:, -1]
        shares = tokens.bincount(minlength=len(expected)) / rows
        assert_close(shares, expected, rtol=0, atol=0.04)
        assert torch.equal(shares > 0, expected > 0)


def test_what_cannot_be_a_generator_is_refused():
    with pytest.raises(ferrule.InputError, match="causal language model"):
        ferrule.compile_generator(torch.nn.Linear(2, 2), device="reference")
    with pytest.raises(ferrule.InputError, match="state other than keys and values"):
        ferrule.compile_generator(make("mamba"), device="reference")
    with pytest.raises(ferrule.InputError, match="only 8 positions"):
        ferrule.compile_generator(make("gpt2", n_positions=8), 9, device="reference")


def test_a_layer_is_five_launches_on_the_weights_that_a_prompt_uses():
    sizes = {"hidden_size": 512, "intermediate_size": 512, "num_attention_heads": 8, "vocab_size": 512}
    config = transformers.LlamaConfig(
        num_hidden_layers=2, num_key_value_heads=2, tie_word_embeddings=True, **sizes
    )
    model = transformers.LlamaForCausalLM(config).half().eval()
    ferrule.compile_generator(model, 128, device="reference", target="sm_90a").save("lm.ferrule")
    info = inspect("lm.ferrule", "--dim", "length=1")
    assert sum("model.layers.1" in launch["label"] for launch in info["launches"]) == 5
    assert info["resident_bytes"] + info["prepared_bytes"] <= 1.02 * info["weight_bytes"]


@pytest.mark.gpu
def test_the_c_api_generates_as_the_manual_says(own):
    model, prompt = make("gpt2"), PROMPTS[:1]
    ferrule.compile_generator(model, 12, device="cuda", precision="strict").save("lm.ferrule")
    instance, tokens = own(Instance(own(Model("lm.ferrule")))), prompt[0].tolist()
    instance.set_sizes({"length": len(tokens)})
    instance.set_input("prompt", prompt.numpy())
    instance.set_input("mask", np.ones(prompt.shape, bool))
    while len(tokens) == prompt.shape[1] or not instance.get_output("output1").item():
        instance.launch()
        tokens.append(instance.get_output("output0").item())
        instance.set_sizes({"length": 1})
    assert tokens == model.generate(prompt, max_length=12)[0].tolist()
    call("instance_reset_states", instance.handle, None)
    assert not instance.get_state("generation.tokens").any()
