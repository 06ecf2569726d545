"""Transformers at the sizes that people deploy. Each returns one tensor, and can be pickled."""

import importlib
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class HiddenStates(nn.Module):
    """One of transformers' models with seeded weights, called with token ids and perhaps a padding mask."""

    def __init__(self, name: str, **sizes: Any) -> None:
        super().__init__()
        kind = getattr(importlib.import_module("transformers"), name)  # Only these workloads need it.
        self.model = kind(kind.config_class(use_cache=False, **sizes))

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        states: Tensor = self.model(ids, attention_mask=mask).last_hidden_state
        return states


class ActionChunker(nn.Module):
    """A policy of ACT's sizes (Zhao et al. 2023): a ResNet-18 on each view, and then a transformer."""

    def __init__(self, width: int = 512) -> None:
        super().__init__()
        resnet = importlib.import_module("torchvision").models.resnet18()
        self.trunk = nn.Sequential(*list(resnet.children())[:-2], nn.Conv2d(512, width, 1))
        self.core = nn.Transformer(width, 8, 4, 1, 3200, batch_first=True)
        self.head = nn.Linear(width, 14)

    def forward(self, images: Tensor, queries: Tensor) -> Tensor:
        tokens = self.trunk(images).flatten(2).transpose(1, 2).reshape(1, -1, queries.shape[-1])
        actions: Tensor = self.head(self.core(tokens, queries))
        return actions


class ExpertLayer(nn.Module):
    """A Gemma layer, in which 8 query heads share one head of keys and values that follow cached ones."""

    def __init__(self, width: int, hidden: int, head: int) -> None:
        super().__init__()
        self.before_attention, self.before_mlp = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.query, self.key, self.value = (nn.Linear(width, n * head, bias=False) for n in (8, 1, 1))
        self.out = nn.Linear(8 * head, width, bias=False)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        h = self.before_attention(x)
        query = self.query(h).unflatten(-1, (8, -1)).transpose(1, 2)
        keys, values = torch.cat([keys, self.key(h)], 1), torch.cat([values, self.value(h)], 1)
        attended = F.scaled_dot_product_attention(query, keys[:, None], values[:, None], enable_gqa=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        h = self.before_mlp(x)
        result: Tensor = x + self.down(F.gelu(self.gate(h), approximate="tanh") * self.up(h))
        return result


class ActionExpert(nn.Module):
    """One flow step of an action expert of pi0's sizes (Black et al. 2024)."""

    def __init__(self, layers: int = 18, width: int = 1024, hidden: int = 4096, head: int = 256) -> None:
        super().__init__()
        self.layers = nn.ModuleList(ExpertLayer(width, hidden, head) for _ in range(layers))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(x, keys[number], values[number])
        return x
