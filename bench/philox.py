"""Philox4x32-10 (Salmon et al. 2011, "Parallel random numbers: as easy as 1, 2, 3"), to check masks with."""

import math

import torch
from torch import Tensor

_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(counter: Tensor, key: tuple[int, int]) -> Tensor:
    """Takes and returns 32-bit words in int64, four along the last axis."""
    a, b, c, d = counter.unbind(-1)
    for turn in range(10):
        keys = [(word + turn * step) & _WORD for word, step in zip(key, _KEY_STEPS, strict=True)]
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]  # These wrap, and so keep all 64 bits.
        a, c = (second >> 32 & _WORD) ^ b ^ keys[0], (first >> 32 & _WORD) ^ d ^ keys[1]
        b, d = second & _WORD, first & _WORD
    return torch.stack([a, b, c, d], -1)


def uniform(shape: tuple[int, ...], seed: int, step: int, stream: int) -> Tensor:
    """What `net.random` is defined to draw."""
    size = math.prod(shape)
    counter = torch.tensor([0, stream, step & _WORD, step >> 32]).repeat(-(-size // 4), 1)
    counter[:, 0] = torch.arange(len(counter))
    words = philox(counter, (seed & _WORD, seed >> 32)).flatten()[:size]
    return ((words >> 8).float() * 2.0**-24).reshape(shape)
