"""What the factorisations share. They take a few launches for each column, so matrices must be small."""

import torch
from torch import Tensor

from ferrule.net.shapes import require

_MOST_COLUMNS = 32


def steps(count: int) -> range:
    require(count <= _MOST_COLUMNS, f"matrices of more than {_MOST_COLUMNS} columns are not supported")
    return range(count)


def positions(a: Tensor) -> tuple[Tensor, Tensor]:
    """The number of each row and of each column, in shapes that broadcast against the matrix."""
    return torch.arange(a.shape[-2])[:, None], torch.arange(a.shape[-1])


def row(a: Tensor, index: int) -> Tensor:
    return a.narrow(-2, index, 1)


def column(a: Tensor, index: int) -> Tensor:
    return a.narrow(-1, index, 1)


def element(a: Tensor, index: int) -> Tensor:
    """Of the diagonal."""
    return row(column(a, index), index)


def identity(a: Tensor, rows: int, columns: int) -> Tensor:
    """One for each matrix of the batch."""
    return (torch.arange(rows)[:, None] == torch.arange(columns)).float().expand(*a.shape[:-2], -1, -1)
