"""Products that are made of matrix products."""

import string

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands
from ferrule.net.shapes import require


@expands("addbmm")
def _addbmm(addend: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(addend, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@expands("_trilinear")
def _trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    a_lacks: list[int],
    b_lacks: list[int],
    c_lacks: list[int],
    *rest: list[int],
) -> Tensor:
    axes = string.ascii_lowercase[: a.ndim + len(a_lacks)]
    first, second, third, result = (
        "".join(name for name in axes if name not in [axes[axis] for axis in lacking])
        for lacking in (a_lacks, b_lacks, c_lacks, rest[0])
    )
    between = "".join(name for name in axes if name in first + second and name in third + result)
    partial = torch.einsum(f"{first},{second}->{between}", a, b)
    return torch.einsum(f"{between},{third}->{result}", partial, c)


@expands("_grouped_mm", "transformers::grouped_mm_fallback")
def _grouped_mm(
    x: Tensor, weights: Tensor, ends: Tensor | None, bias: Tensor | None = None, *_type: object
) -> Tensor:
    """Each run of rows, which `ends` bounds, is multiplied by its own matrix. Rows after the last give 0.

    The runs are cut into blocks of the mean run's length. However uneven they are, that gives fewer than
    two blocks for each matrix, and no more blocks than rows.
    """
    require(weights.ndim == 3 and bias is None, "only a stack of matrices without a bias is supported")
    if ends is None:
        return x @ weights
    rows, groups = len(x), len(weights)
    length = -(-rows // groups)
    blocks = torch.arange((rows + groups * (length - 1)) // length)
    ends = ends.long()
    starts = torch.nn.functional.pad(ends, (1, -1))
    counts = (ends - starts + length - 1) // length
    block_ends = counts.cumsum(0)
    # How far the padding of the earlier runs moves each run's rows.
    shifts = (block_ends - counts) * length - starts

    def run_of(places: Tensor, bounds: Tensor) -> Tensor:
        return torch.searchsorted(bounds, places, right=True).clamp(max=groups - 1)

    owners, places = run_of(blocks, block_ends), torch.arange(rows)
    sources = (blocks[:, None] * length + torch.arange(length) - shifts[owners, None]).clamp(0, rows - 1)
    products = (x[sources] @ weights[owners]).flatten(0, 1)
    return torch.where((places < ends[-1])[:, None], products[places + shifts[run_of(places, ends)]], 0.0)
