"""Transformers at the sizes that people deploy. Each returns one tensor, and can be pickled."""

import importlib
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from networks import Looping

Cache = tuple[Tensor, Tensor]  # a layer's keys and values


def transformers_model(name: str, **sizes: Any) -> nn.Module:
    kind = getattr(importlib.import_module("transformers"), name)  # Only these workloads need it.
    model: nn.Module = kind(kind.config_class(use_cache=False, **sizes))
    return model


class HiddenStates(nn.Module):
    """One of transformers' models with seeded weights, called with token ids and perhaps a padding mask."""

    def __init__(self, name: str, **sizes: Any) -> None:
        super().__init__()
        self.model = transformers_model(name, **sizes)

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


class GatedLayer(nn.Module):
    """What the layers of Llama and Gemma have around their attention."""

    def __init__(self, width: int, hidden: int, head: int, heads: int = 8, key_heads: int = 1) -> None:
        super().__init__()
        self.head = head
        self.before_attention, self.before_mlp = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        counts = (heads, key_heads, key_heads)
        self.query, self.key, self.value = (nn.Linear(width, n * head, bias=False) for n in counts)
        self.out = nn.Linear(heads * head, width, bias=False)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def activate(self, x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh")

    def by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (-1, self.head)).transpose(1, 2)

    def project(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The queries and keys, with rotary positions, and the values."""

        def rotated(y: Tensor) -> Tensor:
            return y * cos + torch.cat([-y[..., self.head // 2 :], y[..., : self.head // 2]], -1) * sin

        h = self.before_attention(x)
        query, key, value = (self.by_head(linear(h)) for linear in (self.query, self.key, self.value))
        return rotated(query), rotated(key), value

    def attend(
        self, x: Tensor, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """The layer's output."""
        attended = F.scaled_dot_product_attention(query, keys, values, mask, enable_gqa=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        h = self.before_mlp(x)
        result: Tensor = x + self.down(self.activate(self.gate(h)) * self.up(h))
        return result


def rotary_angles(length: int, head: int) -> Tensor:
    return torch.arange(length)[:, None] * 1e4 ** -(torch.arange(0, head, 2) / head).repeat(2)


class ExpertLayer(GatedLayer):
    """A Gemma layer, in which 8 query heads share one head of keys and values that follow cached ones."""

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        h = self.before_attention(x)
        query = self.by_head(self.query(h))
        keys, values = torch.cat([keys, self.key(h)], 1), torch.cat([values, self.value(h)], 1)
        return self.attend(x, query, keys[:, None], values[:, None])


class ActionExpert(nn.Module):
    """One flow step of an action expert of pi0's sizes (Black et al. 2024)."""

    def __init__(self, layers: int = 18, width: int = 1024, hidden: int = 4096, head: int = 256) -> None:
        super().__init__()
        self.layers = nn.ModuleList(ExpertLayer(width, hidden, head) for _ in range(layers))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(x, keys[number], values[number])
        return x


class GemmaLayer(GatedLayer):
    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, past: Cache | None = None) -> tuple[Tensor, Cache]:
        query, keys, values = self.project(x, cos, sin)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        return self.attend(x, query, keys, values), (keys, values)


class FlowPolicy(Looping):
    """A policy of pi0's sizes: three views, no prompt, 50 actions and 10 flow steps.

    Its state token attends to the actions too, and its embeddings are simpler than pi0's.
    """

    parts = ("look", "step")
    cos: Tensor
    sin: Tensor
    times: Tensor

    def __init__(self, layers: int = 18, width: int = 1024, head: int = 256, **vision_sizes: int) -> None:
        """`width` is the action expert's, and half of the language model's."""
        super().__init__()
        self.vision = importlib.import_module("timm").create_model(
            "vit_so400m_patch14_siglip_224", num_classes=0, global_pool="", **vision_sizes
        )
        self.project = nn.Linear(self.vision.embed_dim, 2 * width)
        self.state, self.action, self.head = nn.Linear(32, width), nn.Linear(32, width), nn.Linear(width, 32)
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, width))
        self.prefix = nn.ModuleList(GemmaLayer(2 * width, 16 * width, head) for _ in range(layers))
        self.expert = nn.ModuleList(GemmaLayer(width, 4 * width, head) for _ in range(layers))
        self.norm = nn.RMSNorm(width, 1e-6)
        self.seen = 3 * self.vision.patch_embed.num_patches
        angles = rotary_angles(self.seen + 51, head)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())
        self.register_buffer("times", torch.randn(10, width))

    def look(self, images: Tensor) -> list[Cache]:
        x, past = self.project(self.vision(images)).reshape(1, self.seen, -1), []
        for layer in self.prefix:
            x, cache = layer(x, self.cos[: self.seen], self.sin[: self.seen])
            past.append(cache)
        return past

    def step(self, actions: Tensor, time: Tensor, state: Tensor, past: list[Cache]) -> Tensor:
        mixed = self.mix(torch.cat([self.action(actions), time.expand(*actions.shape[:2], -1)], -1))
        x = torch.cat([self.state(state), mixed], 1)
        for layer, cache in zip(self.expert, past, strict=True):
            x, _ = layer(x, self.cos[self.seen :], self.sin[self.seen :], cache)
        following: Tensor = actions - 0.1 * self.head(self.norm(x[:, 1:]))
        return following

    def forward(self, images: Tensor, state: Tensor, noise: Tensor) -> Tensor:
        past = self.look(images)
        return self.loop(len(self.times), lambda i, x: self.step(x, self.times[i], state, past), noise)


class DecoderLayer(GatedLayer):
    """A Llama layer for one token, whose key and value it writes into its cache."""

    keys: Tensor
    values: Tensor

    def __init__(self, width: int, hidden: int, heads: int, key_heads: int, length: int) -> None:
        super().__init__(width, hidden, width // heads, heads, key_heads)
        for name in "keys", "values":
            self.register_buffer(name, torch.randn(1, key_heads, length, self.head))

    def activate(self, x: Tensor) -> Tensor:
        return F.silu(x)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, position: Tensor) -> Tensor:
        query, self.keys[:, :, position], self.values[:, :, position] = self.project(x, cos, sin)
        is_filled = torch.arange(self.keys.shape[2], device=x.device) <= position
        return self.attend(x, query, self.keys, self.values, is_filled.view(1, 1, 1, -1))


class Decoder(nn.Module):
    """The logits for one token of a Llama-shaped model."""

    cos: Tensor
    sin: Tensor

    def __init__(
        self, layers: int, width: int, hidden: int, heads: int, key_heads: int, vocabulary: int, length: int
    ) -> None:
        super().__init__()
        head = width // heads
        self.embed, self.norm = nn.Embedding(vocabulary, width), nn.RMSNorm(width, 1e-6)
        nn.init.normal_(self.embed.weight, std=0.05)
        self.layers = nn.ModuleList(
            DecoderLayer(width, hidden, heads, key_heads, length) for _ in range(layers)
        )
        self.register_buffer("cos", rotary_angles(length, head).cos())
        self.register_buffer("sin", rotary_angles(length, head).sin())

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        x, cos, sin = self.embed(token), self.cos[position], self.sin[position]
        for layer in self.layers:
            x = layer(x, cos, sin, position)
        return F.linear(self.norm(x), self.embed.weight)


class Gpt2Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        result: Tensor = x + self.mlp(x)
        return result


class Gpt2(nn.Module):
    """GPT-2 with no dropout. It gives a row of logits for each token."""

    def __init__(
        self, vocabulary: int, length: int, layers: int = 12, width: int = 768, heads: int = 12
    ) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        for embedding in self.words, self.places:
            nn.init.normal_(embedding.weight, std=0.02)
        self.layers = nn.Sequential(*(Gpt2Layer(width, heads) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(self.layers(self.words(tokens) + self.places.weight), self.words.weight).flatten(0, 1)
