"""Singular values of small matrices, by Jacobi's rotations of pairs of columns.

A pair of singular vectors may have the other sign than PyTorch's, as it may between PyTorch's own devices.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ferrule.from_torch.expansions.matrices import identity, steps
from ferrule.from_torch.expansions.table import expands
from ferrule.loops.markers import BEGIN, END

# Convergence is quadratic, so the sweeps grow from this number with the logarithm of the width.
_LEAST_SWEEPS = 5


def _rotate(x: Tensor, rows: int) -> Tensor:
    """Makes the first rows of each column of the left half orthogonal to those of its partner."""
    left, right = x.chunk(2, -1)
    pairs = (left, left), (right, right), (left, right)
    own, other, shared = ((a * b)[..., :rows, :].sum(-2, keepdim=True) for a, b in pairs)
    cotangent = (other - own) / (2 * shared)
    tangent = torch.where(cotangent < 0, -1.0, 1.0) / (cotangent.abs() + (1 + cotangent * cotangent).sqrt())
    tangent = torch.where(shared == 0, 0.0, tangent)
    cosine = 1 / (1 + tangent * tangent).sqrt()
    return torch.cat([(left - tangent * right) * cosine, (right + tangent * left) * cosine], -1)


def _next_partners(width: int) -> Tensor:
    """As in a tournament, the first column stays and the others circle, until they are back in place."""
    circle = [*range(1, width // 2), *range(width - 1, width // 2 - 1, -1)]
    sources = dict(zip(circle, circle[-1:] + circle[:-1], strict=True))
    return torch.tensor([sources.get(place, place) for place in range(width)])


def _orthogonalise(a: Tensor) -> tuple[Tensor, Tensor]:
    """`a @ v`, whose columns are orthogonal, and the rotation `v`."""
    rows, columns = a.shape[-2], len(steps(a.shape[-1]))
    x = F.pad(torch.cat([a, identity(a, columns, columns)], -2), (0, columns % 2))
    width = x.shape[-1]
    counter, x = BEGIN((_LEAST_SWEEPS + width.bit_length()) * (width - 1), [x])
    (x,) = END(counter, [_rotate(x, rows).index_select(-1, _next_partners(width))])
    return x[..., :rows, :columns], x[..., rows:, :columns]


@expands("_linalg_svd")
def _svd(a: Tensor, is_full: bool = False, *_vectors_driver: object) -> tuple[Tensor, Tensor, Tensor]:
    if a.shape[-2] < a.shape[-1]:
        u, values, vh = _svd(a.mT, is_full)
        return vh.mT, values, u.mT
    # Dividing by the largest element keeps the squares in range.
    scale = a.abs().amax((-2, -1), keepdim=True).clamp(min=torch.finfo(a.dtype).tiny)
    scaled, v = _orthogonalise(a / scale)
    values, order = scaled.square().sum(-2).sqrt().topk(a.shape[-1])
    scaled, v = (each.gather(-1, order.unsqueeze(-2).expand(each.shape)) for each in (scaled, v))
    # Reflections also find the directions that the matrix does not reach.
    u, r = torch.linalg.qr(scaled, "complete" if is_full else "reduced")
    lengths = F.pad(r.diagonal(0, -2, -1), (0, u.shape[-1] - a.shape[-1])).unsqueeze(-2)
    return torch.where(lengths < 0, -u, u), values * scale[..., 0], v.mT


@expands("linalg_pinv.atol_rtol_tensor")
def _pseudo_inverse(
    a: Tensor, absolute: Tensor | None, relative: Tensor | None, is_hermitian: bool
) -> Tensor:
    u, values, vh = _svd(a.tril() + a.tril(-1).mT if is_hermitian else a)
    absolute = torch.zeros(()) if absolute is None else absolute
    if relative is None:
        relative = torch.where(absolute > 0, 0.0, torch.finfo(a.dtype).eps * max(a.shape[-2:]))
    is_negligible = values <= torch.maximum(absolute[..., None], relative[..., None] * values[..., :1])
    weighted = vh.mT * torch.where(is_negligible, 0.0, 1 / values).unsqueeze(-2)
    return (weighted.unsqueeze(-2) * u.unsqueeze(-3)).sum(-1)
