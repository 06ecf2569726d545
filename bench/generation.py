"""Times `compile_generator` on Llama models with seeded weights, and prints a Markdown table."""

import argparse
import statistics
import time
from typing import Any

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

import ferrule

# Layers, width, hidden width, heads, heads of keys, and tokens.
SIZES = {"135m": (30, 576, 1536, 9, 3, 49152), "1b": (16, 2048, 8192, 32, 8, 128256)}
PROMPT, NEW_TOKENS, MAX_LENGTH, REPEATS = 572, 256, 1024, 5
# In f16, a token may win whose logit is this much below the largest, in standard deviations of the logits.
MARGIN = 0.05


def make_model(name: str) -> Any:
    names = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
    sizes: dict[str, Any] = dict(zip((*names, "num_key_value_heads", "vocab_size"), SIZES[name], strict=True))
    torch.manual_seed(0)
    with torch.device("cuda"):
        model: Any = LlamaForCausalLM(LlamaConfig(tie_word_embeddings=True, **sizes))
    return model.half().eval()


def host_seconds(lm: ferrule.TextGenerator, prompt: Tensor, count: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        text = lm.generate(prompt, max_new_tokens=count, eos_token_id=0)
        assert text.shape[1] == PROMPT + count
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(REPEATS))


def device_seconds(lm: ferrule.TextGenerator, prompt: Tensor) -> float:
    """Of the same steps, launched back to back."""

    def once() -> float:
        lm.generate(prompt, max_new_tokens=1)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(NEW_TOKENS):
            lm.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return statistics.median(once() for _ in range(REPEATS))


@torch.no_grad()
def check(model: Any, text: Tensor) -> None:
    logits = model.float()(text[:, :-1].cuda()).logits[0, PROMPT - 1 :]
    chosen = logits.gather(1, text[0, PROMPT:, None].cuda())[:, 0]
    if (worst := float(((logits.amax(1) - chosen) / logits.std(1)).max())) > MARGIN:
        raise SystemExit(f"a token's logit is {worst:.2f} standard deviations below the largest")


def measure(name: str) -> str:
    model = make_model(name)
    prompt = torch.randint(1, model.config.vocab_size, (1, PROMPT))
    began = time.perf_counter()
    lm = ferrule.compile_generator(model, MAX_LENGTH, device="cuda")
    seconds = time.perf_counter() - began
    check(model, lm.generate(prompt, max_new_tokens=NEW_TOKENS + 1))
    first, whole = (host_seconds(lm, prompt, count) for count in (1, NEW_TOKENS + 1))
    token, step = (whole - first) / NEW_TOKENS, device_seconds(lm, prompt) / NEW_TOKENS
    cells = f"{first * 1e3:.2f} | {step * 1e6:,.0f} | {token * 1e6:,.0f} | {seconds:.0f}"
    return f"| `{name}` | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SIZES, help="time this model alone")
    only = parser.parse_args().only
    print(f"On an {torch.cuda.get_device_name()}:\n")
    print("| Model | First token, ms | A step, µs | A token of `generate`, µs | Compile, s |")
    print("|---|--:|--:|--:|--:|")
    for name in [only] if only else SIZES:
        print(measure(name), flush=True)


if __name__ == "__main__":
    main()
