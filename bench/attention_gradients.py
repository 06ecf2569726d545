"""Attention with its backward pass, and no optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ferrule.composites.attention import positions, scaled
from ferrule.net import Builder, DType, Network, Value
from workload import Workload, joined


class _WithGradients(nn.Module):
    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, query: Tensor, key: Tensor, value: Tensor, output_gradient: Tensor) -> list[Tensor]:
        leaves = [x.detach().requires_grad_() for x in (query, key, value)]
        with torch.enable_grad():
            output = self.attention(*leaves)
        return [output.detach(), *torch.autograd.grad(output, leaves, output_gradient)]


@dataclass(frozen=True)
class GradientWorkload(Workload):
    """Its outputs are the attention's, and the gradients of the queries, keys and values."""

    causal: bool = False

    def make_module(self, device: str = "cpu") -> nn.Module:
        return _WithGradients(super().make_module(device))

    def as_declared(self, tensor: Tensor | Sequence[Tensor]) -> Tensor:
        return super().as_declared(tensor) if isinstance(tensor, Tensor) else joined(tensor)

    def translate(self, _module: nn.Module) -> Network:
        """It is built directly, since the importer refuses a gradient that a module takes."""
        net = Builder()
        names = ["query", "key", "value", "output_gradient"]
        *operands, output_gradient = map(partial(net.input, dtype=DType.bf16), names, self.shapes)

        def modify(scores: Value) -> tuple[Value, Value | None]:
            queries, keys = positions(scores)
            return scaled(scores, operands[0], None), net.compare(
                "le", keys, queries
            ) if self.causal else None

        query, key, value = operands
        output = net.attention(query, key, value, modify)
        gradients = net.gradient(output * output_gradient, operands)
        return net.finish({f"output{index}": each for index, each in enumerate([output, *gradients])})


def with_backward(forward: Workload) -> Workload:
    """Takes one of the `sdpa/` workloads."""
    return GradientWorkload(
        forward.name.replace("sdpa", "sdpa_backward"),
        forward.module,
        [*forward.shapes, forward.shapes[0]],
        forward.error_bound,
        forward.dtype,
        is_heavy=True,
        flops=forward.flops * 7 // 2,  # The backward pass has five products to the forward one's two.
        causal=forward.name.endswith("causal"),
    )
