"""Attention, the linear layers around it, and whole transformers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accuracy import NETWORK_BOUNDS
from models import CONTRACTION_BOUNDS, Function, classifier, network
from networks import calibrate
from transformer_networks import ActionChunker, ActionExpert, Decoder, FlowPolicy, HiddenStates
from workload import Shape, Workload

VOCABULARY = 30000
PADDING = 5


@dataclass(frozen=True)
class TokenWorkload(Workload):
    """Its first input holds token ids, and any second hides the last few."""

    def make_inputs(self, device: str, seed: int = 1) -> list[Tensor]:
        generator = torch.Generator(device).manual_seed(seed)
        ids = torch.randint(VOCABULARY, self.shapes[0], generator=generator, device=device)
        mask = torch.ones_like(ids)
        mask[:, -PADDING:] = 0
        return [ids, mask][: len(self.shapes)]


def attention(
    batch: int, heads: int, key_heads: int, queries: int, keys: int, size: int, *, causal: bool = False
) -> Workload:
    """In bf16. Its FLOPs leave out what a causal mask hides."""
    function = partial(F.scaled_dot_product_attention, is_causal=causal, enable_gqa=heads != key_heads)
    return Workload(
        f"sdpa/{batch}x{heads}x{key_heads}x{queries}x{keys}x{size}{'_causal' * causal}",
        partial(Function, function),
        [(batch, heads, queries, size), *[(batch, key_heads, keys, size)] * 2],
        CONTRACTION_BOUNDS[torch.bfloat16],
        torch.bfloat16,
        flops=(2 if causal else 4) * batch * heads * queries * keys * size,
    )


def linear(rows: int, inputs: int, outputs: int, follower: str = "") -> Workload:
    """In f16, with a bias, and then `gelu`, `norm` or nothing."""
    return Workload(
        f"linear/{rows}x{inputs}x{outputs}{f'/{follower}' * bool(follower)}",
        partial(_linear_module, inputs, outputs, follower),
        [(rows, inputs)],
        CONTRACTION_BOUNDS[torch.float16],
        torch.float16,
        flops=2 * rows * inputs * outputs,
    )


def _linear_module(inputs: int, outputs: int, follower: str) -> nn.Module:
    followers = {"": nn.Identity(), "gelu": nn.GELU(), "norm": nn.LayerNorm(outputs)}
    return calibrate(nn.Sequential(nn.Linear(inputs, outputs), followers[follower]))


def _network(kind: type[Workload], name: str, build: Callable[[], nn.Module], *shapes: Shape) -> Workload:
    bound = NETWORK_BOUNDS["f16"]
    return kind(f"attention/{name}", build, list(shapes), bound, torch.float16, is_network=True)


def encoder(name: str, batch: int, length: int, **sizes: int) -> Workload:
    return _network(TokenWorkload, name, partial(HiddenStates, "BertModel", **sizes), *[(batch, length)] * 2)


def prefill(name: str, model: str, length: int, **sizes: int) -> Workload:
    return _network(TokenWorkload, name, partial(HiddenStates, model, **sizes), (1, length))


def vit(batch: int) -> Workload:
    return replace(
        classifier("vit_base_patch16_224", batch, library="timm"), name=f"attention/vit_b16_b{batch}"
    )


def _calibrated_chunker() -> nn.Module:
    return calibrate(ActionChunker(), torch.randn(8, 3, 96, 128), torch.randn(1, 100, 512))


def action_chunker() -> Workload:
    workload = _network(Workload, "act_policy", _calibrated_chunker, (2, 3, 480, 640), (1, 100, 512))
    return replace(workload, channels_last=True)


def action_expert() -> Workload:
    return _network(Workload, "pi0_expert_step", ActionExpert, (1, 51, 1024), *[(18, 1, 560, 256)] * 2)


def flow_policy(**sizes: int) -> Workload:
    side = sizes.get("img_size", 224)
    shapes: list[Shape] = [(3, 3, side, side), (1, 1, 32), (1, 50, 32)]
    workload = network("attention/pi0_policy", partial(FlowPolicy, **sizes), shapes, torch.float16)
    return replace(workload, channels_last=True)


def decoder(
    name: str,
    layers: int,
    width: int,
    hidden: int,
    heads: int,
    key_heads: int,
    vocabulary: int,
    length: int = 1024,
    position: int = 700,
) -> Workload:
    """One token at a position, with a cache of `length` tokens."""
    module = partial(Decoder, layers, width, hidden, heads, key_heads, vocabulary, length)
    workload = network(f"decode/{name}_cache_in_buffers", module, [(1, 1), (1,)], torch.float16)
    return replace(workload, integers={0: range(vocabulary), 1: range(position, position + 1)})
