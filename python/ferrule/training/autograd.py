"""Compares what PyTorch's backward pass would do with what the compiler's does."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from ferrule.from_torch import supported_ops
from ferrule.from_torch.custom.recognizing import LIBRARY_BACKWARD

# Ops that are decomposed, or have another name in autograd, and whose parts have the same gradient as the
# whole. Elsewhere a decomposition may differ at a kink or a singularity, where PyTorch has its own formula.
_SAME_IN_PARTS = """
    addcdiv addcmul as_strided binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle
    clamp_max clamp_min col2im copy_slices cudnn_batch_norm cudnn_rnn frac fused_rms_norm glu hardshrink
    huber_loss im2col index_fill index_put_impl lerp log_sigmoid logsumexp masked_fill mkldnn_rnn_layer
    mse_loss nan_to_num native_batch_norm native_batch_norm_legit native_dropout nll_loss nll_loss2d
    pixel_shuffle pixel_unshuffle prelu_kernel reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d reshape_alias roll rsub safe_softmax
    scaled_dot_product_cudnn_attention scaled_dot_product_efficient_attention
    scaled_dot_product_flash_attention scaled_dot_product_flash_attention_for_cpu smooth_l1_loss softshrink
    split stack t thnn_fused_gru_cell thnn_fused_lstm_cell threshold transpose tril triu unbind unsafe_split
    upsample_bicubic2d vdot weight_norm_interface zero
"""


def _key(op: str) -> str:
    return op.replace("_", "").lower()


_KNOWN = {_key(op) for op in [*_SAME_IN_PARTS.split(), *(op.split(".")[1] for op in supported_ops())]}


class Backward:
    """What the autograd graphs of the traced losses hold."""

    def __init__(self) -> None:
        # For each trace, the parameters that would get a gradient. An optimiser leaves the others alone.
        self.reached: set[frozenset[str]] = set()
        # The nodes of `torch.library` ops, which are refused unless they have kernels.
        self.library_ops: set[str] = set()
        self._reasons: dict[str, str] = {}

    def forget(self) -> None:
        self.reached, self.library_ops, self._reasons = set(), set(), {}

    def refusals(self) -> list[tuple[str, str, str]]:
        return [(op, "the backward pass", reason) for op, reason in sorted(self._reasons.items())]

    def follow(self, loss: Tensor, tensors: Mapping[str, Tensor], originals: Iterable[Tensor]) -> None:
        """`tensors` are the tracer's stand-ins for the `originals`."""
        nodes, reasons = list(_nodes(loss.grad_fn)), self._reasons
        leaves = {id(loss), *(id(node.variable) for node in nodes if hasattr(node, "variable"))}
        self.reached.add(frozenset(n for n, x in tensors.items() if x.requires_grad and id(x) in leaves))
        if not leaves.isdisjoint(map(id, originals)):
            reasons["a kept tensor"] = "it was computed from a parameter outside forward; compute it there"
        for node in nodes:
            op = re.sub(r"Backwards?\d*$", "", type(node).__name__)
            if op.startswith(LIBRARY_BACKWARD):
                self.library_ops.add(op)
            elif isinstance(node, BackwardCFunction):
                reasons[op] = "the backward of a custom autograd.Function cannot be compiled"
            elif not hasattr(node, "variable") and _key(op) not in _KNOWN:
                reasons[op] = "its gradient is not supported"


def _nodes(root: Any) -> Iterator[Any]:
    seen, waiting = {None}, [root]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            waiting += [earlier for earlier, _ in node.next_functions]


def hook_refusals(
    modules: Iterable[tuple[str, nn.Module]], parameters: Mapping[str, Tensor]
) -> list[tuple[str, str, str]]:
    """Hooks on the forward pass are traced like other code, but these would never run."""
    hooked = [
        name for name, each in modules if any([*each._get_backward_hooks(), each._get_backward_pre_hooks()])
    ]
    hooked += [name for name, x in parameters.items() if x._backward_hooks or x._post_accumulate_grad_hooks]
    return [("a backward hook", name or "the model", "it cannot be compiled") for name in hooked]
