"""Ops that draw random numbers, all from one generator in the step's state."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ferrule.from_torch.ops.attention import attention
from ferrule.from_torch.ops.table import Call, Unavailable
from ferrule.net import Builder, DType, Shape, Value
from ferrule.net.shapes import require
from ferrule.training import names


class Generator:
    """Each op that draws has the next stream, in the order in which the model runs them."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._streams = builder, itertools.count()
        self._state: Value | None = None

    def translators(self) -> dict[str, Callable[..., Any]]:
        return {
            "aten.native_dropout.default": self._native_dropout,
            "aten.bernoulli.p": self._bernoulli,
            "aten.rand.default": self._rand,
            "aten.rand_like.default": self._rand,
            "aten.scaled_dot_product_attention.default": self._attention,
        }

    def updates(self) -> dict[Value, Value]:
        if self._state is None:
            return {}
        return {self._state: self._state + self._builder.constant(np.array([0, 1], np.int64))}

    def _draw(self, shape: Shape) -> Value:
        if self._state is None:
            # Drawing the seed moves PyTorch's generator on, so the next step object gets other masks.
            seed = int(torch.randint(names.SEED_LIMIT, (), device="cpu"))
            self._state = self._builder.state(names.GENERATOR, np.array([seed, 0], np.int64), starts=True)
        return self._builder.random(self._state, shape, stream=next(self._streams))

    def _drop(self, x: Value, rate: float) -> Value:
        return self._builder.dropout(x, self._draw(x.shape), rate) if rate else x

    def _native_dropout(
        self, _call: Call, x: Value, rate: float, is_training: bool | None
    ) -> tuple[Value, Unavailable]:
        return self._drop(x, 0 if is_training is False else rate), Unavailable("a dropout's mask is not kept")

    def _bernoulli(self, call: Call, _like: Value, share: float, generator: object) -> Value:
        """PyTorch writes dropout of whole channels with this."""
        require(generator is None, "a torch.Generator of its own is not supported")
        return call.promote(call.net.compare("ge", self._draw(call.shape), 1 - share))

    def _rand(self, call: Call, *_shape_type_and_place: object) -> Value:
        require(call.dtype is DType.f32, "uniform numbers are drawn only in float32")
        return self._draw(call.shape)

    def _attention(self, call: Call, *arguments: Any) -> Value:
        return attention(call, *arguments, drop=self._drop)
