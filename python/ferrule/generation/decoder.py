"""Calls a causal model of transformers through its own `forward`, with a cache of fixed size."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.cache_utils import Cache, DynamicCache, StaticLayer
from transformers.integrations import sdpa_attention

from ferrule.errors import ModelError

# A layer's keys and values, each [batch, heads, positions, size].
Pair = tuple[Tensor, Tensor]


class Decoder:
    """`visible` is false at padding, and `positions` count each row's visible tokens."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._parameters = set(inspect.signature(model.forward).parameters)
        # transformers renamed it during version 5.
        names = [name for name in ("cache", "past_key_values") if name in self._parameters]
        if not names:
            raise ModelError(f"the forward of {type(model).__name__} takes no cache of keys and values")
        self._cache_name = names[0]

    def prefill(self, tokens: Tensor, visible: Tensor, last: Tensor) -> tuple[Tensor, dict[int, Pair]]:
        """The logits after the column `last`, and the keys and values of each layer that has its own."""
        columns = torch.arange(tokens.shape[1], device=tokens.device)
        positions = (visible.cumsum(-1) - 1) * visible
        # With no config it keeps every position, so a sliding window is left to the model's mask.
        cache = DynamicCache()
        logits = self._forward(tokens, visible, positions, cache, columns, logits_to_keep=last[None])
        if "logits_to_keep" not in self._parameters:
            logits = logits.index_select(1, last[None])
        layers: Sequence[Any] = cache.layers
        pairs = {index: (each.keys, each.values) for index, each in enumerate(layers) if each.is_initialized}
        return logits[:, 0], pairs

    def decode(
        self, token: Tensor, visible: Tensor, position: Tensor, column: Tensor, pairs: dict[int, Pair]
    ) -> Tensor:
        """The logits after one more token, whose keys and values are written at `column`."""
        layers: Sequence[Any] = [
            _FixedLayer(pairs.get(index), visible.shape[1], column) for index in range(max(pairs) + 1)
        ]
        return self._forward(token, visible, position, Cache(layers=[*layers]), column[None])[:, 0]

    def _forward(
        self,
        tokens: Tensor,
        visible: Tensor,
        positions: Tensor,
        cache: Cache,
        columns: Tensor,
        **more: Tensor,
    ) -> Tensor:
        optional = {"position_ids": positions, "cache_position": columns, **more}
        taken = {name: x for name, x in optional.items() if name in self._parameters} | {
            self._cache_name: cache
        }
        with _shared_heads():
            result = self._model(
                input_ids=tokens, attention_mask=visible.long(), use_cache=True, return_dict=True, **taken
            )
        logits: Tensor = result.logits
        return logits


class _FixedLayer(StaticLayer):  # type: ignore[no-untyped-call, unused-ignore]
    """One layer's view of the cache for one step. All layers share the column, and none advances it."""

    keys: Any
    values: Any

    def __init__(self, pair: Pair | None, length: int, column: Tensor) -> None:
        super().__init__(max_cache_len=length)
        self.keys, self.values = pair or (None, None)
        self.is_initialized, self._column = True, column

    def update(self, key_states: Tensor, value_states: Tensor, *_args: Any, **_kwargs: Any) -> Pair:
        at = self._column[None]
        return self.keys.index_copy_(2, at, key_states), self.values.index_copy_(2, at, value_states)

    def get_seq_length(self) -> Any:
        return self._column


@contextlib.contextmanager
def _shared_heads() -> Iterator[None]:
    """Under a mask, transformers would repeat grouped heads for the sake of PyTorch's kernels."""
    with mock.patch.object(sdpa_attention, "use_gqa_in_sdpa", return_value=True, create=True):
        yield
