"""QR factors of small matrices, by Householder's reflections and with LAPACK's signs."""

import torch
from torch import Tensor

from ferrule.from_torch.expansions.matrices import column, element, identity, positions, steps
from ferrule.from_torch.expansions.table import expands


def _reflect(x: Tensor, vectors: Tensor, step: int, scale: Tensor) -> Tensor:
    """The reflection's vector lies below the diagonal, after an implied 1."""
    rows = positions(vectors)[0]
    vector = torch.where(rows > step, column(vectors, step), (rows == step).float())
    along = torch.where(rows >= step, vector * x, 0.0).sum(-2, keepdim=True)
    return torch.where(rows >= step, x - scale * vector * along, x)


@expands("geqrf")
def _factor(a: Tensor) -> tuple[Tensor, Tensor]:
    (rows, columns), scales = positions(a), []
    for step in steps(min(a.shape[-2:])):
        first, rest = element(a, step), torch.where(rows > step, column(a, step), 0.0)
        largest = rest.abs().amax(-2, keepdim=True)  # Dividing by it keeps the squares in range.
        length = torch.hypot(first, largest * (rest / largest).square().sum(-2, keepdim=True).sqrt())
        image = torch.where(largest == 0, first, -length.copysign(first))
        scales.append(torch.where(largest == 0, 0.0, (image - first) / image))
        vector = torch.where(largest == 0, 0.0, rest / (first - image))
        a = torch.where((columns == step) & (rows >= step), torch.where(rows == step, image, vector), a)
        a = torch.where(columns > step, _reflect(a, a, step, scales[-1]), a)
    return a, torch.cat(scales, -1).squeeze(-2)


@expands("ormqr")
def _multiply(
    vectors: Tensor, scales: Tensor, x: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    if not left:
        return _multiply(vectors, scales, x.mT, transpose=not transpose).mT
    for step in steps(scales.shape[-1])[:: 1 if transpose else -1]:
        x = _reflect(x, vectors, step, scales[..., step, None, None])
    return x


@expands("linalg_householder_product")
def _product(vectors: Tensor, scales: Tensor) -> Tensor:
    return _multiply(vectors, scales, identity(vectors, *vectors.shape[-2:]))


@expands("linalg_qr")
def _qr(a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    vectors, scales = _factor(a)
    rank = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    return _multiply(vectors, scales, identity(a, a.shape[-2], rank)), vectors[..., :rank, :].triu()
