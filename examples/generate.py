"""Continues a prompt with a pretrained language model, and compares the tokens with those of transformers.

    python examples/generate.py "The quick brown fox"
    python examples/generate.py "Gravity is" --model HuggingFaceTB/SmolLM2-135M-Instruct

Needs `transformers`, which downloads the weights from huggingface.co.
"""

import argparse
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import ferrule


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The quick brown fox")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=32, help="the most to add")
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    tokenizer: Any = AutoTokenizer.from_pretrained(arguments.model)
    model: Any = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    prompt = tokenizer(arguments.prompt, return_tensors="pt", return_token_type_ids=False)
    options = {"max_new_tokens": arguments.tokens, "do_sample": False}

    max_length = prompt["input_ids"].shape[1] + arguments.tokens + 1
    generator = ferrule.compile_generator(model, max_length, device=arguments.device)
    tokens = generator.generate(**prompt, **options, streamer=TextStreamer(tokenizer))

    matches = torch.equal(tokens, model.generate(**prompt, **options))
    print(f"The tokens {'are' if matches else 'are not'} those of transformers")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
