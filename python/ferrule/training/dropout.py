"""Dropout, which only a training step may have."""

from collections.abc import Callable
from typing import Any

from ferrule.composites.randomness import Generator
from ferrule.from_torch.ops.attention import attention
from ferrule.from_torch.ops.table import Call, Unavailable
from ferrule.net import Value


def dropping_with(generator: Generator) -> dict[str, Callable[..., Any]]:
    """The translators. PyTorch writes dropout of whole channels with `bernoulli_`, which needs none here."""

    def drop(x: Value, rate: float) -> Value:
        return x.builder.dropout(x, generator.uniform(x.shape), rate) if rate else x

    def native_dropout(_call: Call, x: Value, rate: float, is_training: bool | None) -> list[Any]:
        return [drop(x, 0 if is_training is False else rate), Unavailable("a dropout's mask is not kept")]

    def attention_with_dropout(call: Call, *arguments: Any) -> Value:
        return attention(call, *arguments, drop=drop)

    return {
        "aten.native_dropout.default": native_dropout,
        "aten.scaled_dot_product_attention.default": attention_with_dropout,
    }
