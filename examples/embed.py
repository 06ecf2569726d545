"""Embeds sentences with a pretrained MiniLM that Ferrule compiles once, for any batch and any length.

    python examples/embed.py "A man is eating." "Someone has a meal." "The train is late." --route onnx

Needs `transformers`, which downloads the weights from huggingface.co. The ONNX route also needs `onnx`.
"""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from torch.export import Dim
from transformers import AutoModel, AutoTokenizer

import ferrule

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
LARGEST_BATCH, LONGEST = 64, 512
SENTENCES = ["A man is eating.", "Someone has a meal at the table.", "The train is late."]
# The relative error that a whole network may have.
BOUNDS = {"strict": 1e-4, "tf32": 3e-3}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="each is compared with the first")
    parser.add_argument("--route", choices=["torch", "onnx"], default="torch")
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    parser.add_argument("--precision", choices=list(BOUNDS), default="tf32")
    return parser.parse_args()


def compile_module(model: torch.nn.Module, example: Mapping[str, torch.Tensor], **options: Any) -> Any:
    axes = {0: Dim("batch", min=1, max=LARGEST_BATCH), 1: Dim("length", min=1, max=LONGEST)}
    return ferrule.compile(model, kwargs=example, dynamic_shapes=dict.fromkeys(example, axes), **options)


def compile_onnx(**options: Any) -> Any:
    ranges = {"batch_size": (1, LARGEST_BATCH), "sequence_length": (1, LONGEST)}
    return ferrule.compile(hf_hub_download(*ONNX_FILE), dynamic_shapes=ranges, **options)


def embed(model: Any, tokenizer: Any, sentences: list[str]) -> torch.Tensor:
    """For each sentence, the mean of its tokens' last hidden states, scaled to a length of 1."""
    rows = []
    for start in range(0, len(sentences), LARGEST_BATCH):
        batch = sentences[start : start + LARGEST_BATCH]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=LONGEST, return_tensors="pt")
        result = model(**tokens)
        states = result if isinstance(result, torch.Tensor) else result.last_hidden_state
        rows.append((states * tokens["attention_mask"][..., None]).sum(1))
    return F.normalize(torch.cat(rows))


@torch.no_grad()
def main() -> int:
    arguments = parse_arguments()
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()

    options = {"device": arguments.device, "precision": arguments.precision}
    if arguments.route == "torch":
        compiled = compile_module(model, tokenizer(SENTENCES, padding=True, return_tensors="pt"), **options)
    else:
        compiled = compile_onnx(**options)

    # The two calls differ in batch, and mostly in length. Neither compiles anything.
    first, *others = arguments.sentences
    ours = torch.cat([embed(compiled, tokenizer, batch) for batch in ([first], others) if batch])
    theirs = embed(model, tokenizer, arguments.sentences)
    print("Ferrule  PyTorch  Cosine with the first sentence")
    for sentence, found, expected in zip(
        arguments.sentences, ours @ ours[0], theirs @ theirs[0], strict=True
    ):
        print(f"{found:7.4f}  {expected:7.4f}  {sentence}")

    error, bound = float((ours - theirs).norm() / theirs.norm()), BOUNDS[arguments.precision]
    matches = error <= bound
    print(f"{'Matches' if matches else 'Differs from'} PyTorch: error {error:.1e}, bound {bound:.0e}")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
