"""Transcribes English speech with a pretrained Whisper, and compares the tokens with those of transformers.

    python examples/transcribe.py speech.wav

The file has one channel of 16 bits at 16 kHz, and its first 30 seconds count. The decoder keeps a
`StaticCache` in a plain attribute, which becomes the compiled model's state. Needs `transformers`, which
downloads the weights from huggingface.co.
"""

import argparse
import sys
import wave
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor
from transformers.cache_utils import DynamicCache, EncoderDecoderCache, StaticCache

import ferrule

MODEL, RATE = "openai/whisper-tiny", 16_000
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
MOST_TOKENS = 128


class Encoder(nn.Module):
    """From a spectrogram to the keys and values that each layer of the decoder attends to."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.encoder = whisper.model.encoder
        self.attentions: Any = nn.ModuleList(layer.encoder_attn for layer in whisper.model.decoder.layers)

    def forward(self, features: Tensor) -> Tensor:
        states = self.encoder(features).last_hidden_state
        pairs = [torch.stack([each.k_proj(states), each.v_proj(states)]) for each in self.attentions]
        by_head: Tensor = torch.unflatten(torch.stack(pairs), -1, (self.attentions[0].num_heads, -1))
        return by_head.transpose(-2, -3)


class Decoder(nn.Module):
    """From one token to the logits of the next."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder, self.head, config = whisper.model.decoder, whisper.proj_out, whisper.config
        heads = config.decoder_attention_heads
        self.cache = StaticCache(config, max_cache_len=MOST_TOKENS)
        self.cache.early_initialization(1, heads, config.d_model // heads, whisper.dtype, whisper.device)

    def forward(self, token: Tensor, heard: Tensor) -> Tensor:
        cache = EncoderDecoderCache(self.cache, DynamicCache([tuple(pair) for pair in heard]))
        unread = heard.new_zeros(1, heard.shape[-2], self.head.in_features)
        states = self.decoder(token, encoder_hidden_states=unread, past_key_values=cache, use_cache=True)
        logits: Tensor = self.head(states.last_hidden_state[0, -1])
        return logits


def read_sound(path: str) -> Any:
    with wave.open(path) as file:
        if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, RATE):
            sys.exit(f"error: '{path}' must have one channel of 16 bits at {RATE} Hz")
        return np.frombuffer(file.readframes(30 * RATE), np.int16) / 32768


def decode(step: ferrule.CompiledModel, heard: Tensor, prompt: list[int], settings: Any) -> list[int]:
    step.reset()
    tokens = list(prompt)
    for position in range(MOST_TOKENS - 1):
        logits = step(torch.tensor([[tokens[position]]]), heard)
        if position + 1 >= len(prompt):
            is_first = len(tokens) == len(prompt)
            logits[settings.suppress_tokens + settings.begin_suppress_tokens * is_first] = -torch.inf
            if (token := int(logits.argmax())) == settings.eos_token_id:
                break
            tokens.append(token)
    return tokens[len(prompt) :]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sound", help="a .wav file")
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    arguments = parser.parse_args()
    processor: Any = AutoProcessor.from_pretrained(MODEL)  # type: ignore[no-untyped-call, unused-ignore]
    whisper = AutoModelForSpeechSeq2Seq.from_pretrained(MODEL)
    features = processor(read_sound(arguments.sound), sampling_rate=RATE, return_tensors="pt").input_features

    heard = ferrule.compile(Encoder(whisper).eval(), features, device=arguments.device)(features)
    step = ferrule.compile(Decoder(whisper).eval(), (torch.tensor([[0]]), heard), device=arguments.device)
    tokens = decode(step, heard, processor.tokenizer.convert_tokens_to_ids(PROMPT), whisper.generation_config)
    print(processor.decode(tokens))

    expected = whisper.generate(features, language="en", task="transcribe", max_length=MOST_TOKENS)
    matches = tokens == expected[0].tolist()
    print(f"The tokens {'are' if matches else 'are not'} those of transformers")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
