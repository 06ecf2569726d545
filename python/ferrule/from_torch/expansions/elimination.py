"""LU and Cholesky factors of small matrices, and the inverses, solutions and determinants that follow.

Where PyTorch raises an error, for a matrix that is singular or not positive definite, these give infinities
or NaN.
"""

import torch
from torch import Tensor

from ferrule.from_torch.expansions.matrices import column, element, identity, positions, row, steps
from ferrule.from_torch.expansions.table import expands
from ferrule.from_torch.ops.table import Unavailable

# PyTorch's gradients expect the factors of the matrix or of its transpose, depending on its strides.
_FACTORS = [Unavailable("the factors that it saves for training are not computed")] * 2


def _first(failures: Tensor) -> Tensor:
    """LAPACK's `info`: the number of the first step that failed, counted from 1, or else 0."""
    count = failures.shape[-1]
    return torch.where(failures, torch.arange(1, count + 1), count + 1).amin(-1) % (count + 1)


def _swap(a: Tensor, step: int, other: Tensor) -> Tensor:
    """Swaps row `step` with another, which differs from matrix to matrix."""
    rows, other = positions(a)[0], other[..., None, None]
    return a.gather(
        -2, torch.where(rows == step, other, torch.where(rows == other, step, rows)).expand(a.shape)
    )


@expands("linalg_lu_factor_ex")
def _factor(a: Tensor, pivot: bool = True, _check: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Both triangles in one matrix, the row that each step swapped in, counted from 1, and `info`."""
    (rows, columns), swaps = positions(a), []
    for step in steps(min(a.shape[-2:])):
        swaps.append(step + (a[..., step:, step] if pivot else a[..., step, step, None]).abs().argmax(-1))
        a = _swap(a, step, swaps[-1])
        factors = column(a, step) / torch.where(element(a, step) == 0, 1.0, element(a, step))
        below = torch.where(columns == step, factors, a - factors * row(a, step))
        a = torch.where((rows > step) & (columns >= step), below, a)
    return a, torch.stack(swaps, -1) + 1, _first(a.diagonal(0, -2, -1) == 0)


def _permutation(lu: Tensor, swaps: Tensor) -> Tensor:
    """As a column, the row of the matrix that each row of the factors stands for."""
    order = positions(lu)[0].expand(*swaps.shape[:-1], -1, 1)
    for step in steps(swaps.shape[-1]):
        order = _swap(order, step, swaps[..., step].long() - 1)
    return order


@expands("lu_unpack")
def _unpack(lu: Tensor, swaps: Tensor, *_wanted: bool) -> tuple[Tensor, Tensor, Tensor]:
    rows, rank = lu.shape[-2], min(lu.shape[-2:])
    lower = lu[..., :rank].tril(-1) + identity(lu, rows, rank)
    return _permutation(lu, swaps).mT == positions(lu)[0], lower, lu[..., :rank, :].triu()


@expands("linalg_lu")
def _lu(a: Tensor, pivot: bool) -> tuple[Tensor, Tensor, Tensor]:
    return _unpack(*_factor(a, pivot)[:2])


@expands("linalg_solve_triangular")
def _substitute(a: Tensor, b: Tensor, upper: bool, left: bool = True, unit: bool = False) -> Tensor:
    if not left:
        return _substitute(a.mT, b.mT, not upper, unit=unit).mT
    rows = positions(a)[0]
    for step in steps(len(rows))[:: -1 if upper else 1]:
        solved = row(b, step) if unit else row(b, step) / element(a, step)
        others = torch.where(rows < step if upper else rows > step, b - column(a, step) * solved, b)
        b = torch.where(rows == step, solved, others)
    return b


@expands("triangular_solve")
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool
) -> tuple[Tensor, Tensor]:
    x = _substitute(a.mT if transpose else a, b, upper != transpose, unit=unit)
    return x, a.expand(*x.shape[:-2], -1, -1)


@expands("linalg_lu_solve")
def _lu_solve(lu: Tensor, swaps: Tensor, b: Tensor, left: bool = True, adjoint: bool = False) -> Tensor:
    if not left:
        return _lu_solve(lu, swaps, b.mT, adjoint=not adjoint).mT
    order = _permutation(lu, swaps)
    if adjoint:
        x = _substitute(lu.mT, _substitute(lu.mT, b, upper=False), upper=True, unit=True)
        inverse = (order.mT == positions(lu)[0]).float().argmax(-1, keepdim=True)
        return x.gather(-2, inverse.expand(x.shape))
    b, order = torch.broadcast_tensors(b, order)
    return _substitute(lu, _substitute(lu, b.gather(-2, order), upper=False, unit=True), upper=True)


@expands("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, left: bool, _check: bool) -> tuple[Tensor | Unavailable, ...]:
    lu, swaps, info = _factor(a)
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return _lu_solve(lu, swaps, b[..., None], left)[..., 0], *_FACTORS, info
    return _lu_solve(lu, swaps, b, left), *_FACTORS, info


@expands("linalg_inv_ex")
def _inverse(a: Tensor, _check: bool) -> tuple[Tensor, Tensor]:
    lu, swaps, info = _factor(a)
    return _lu_solve(lu, swaps, identity(a, *a.shape[-2:])), info


def _pivots(lu: Tensor, swaps: Tensor) -> Tensor:
    """The factors of the determinant. Each swap changes a sign."""
    return torch.where(swaps == positions(lu)[1] + 1, 1.0, -1.0) * lu.diagonal(0, -2, -1)


@expands("_linalg_det")
def _determinant(a: Tensor) -> tuple[Tensor | Unavailable, ...]:
    lu, swaps, _ = _factor(a)
    return _pivots(lu, swaps).prod(-1), *_FACTORS


@expands("_linalg_slogdet")
def _log_determinant(a: Tensor) -> tuple[Tensor | Unavailable, ...]:
    lu, swaps, _ = _factor(a)
    pivots = _pivots(lu, swaps)
    return pivots.sign().prod(-1), pivots.abs().log().sum(-1), *_FACTORS


@expands("linalg_cholesky_ex")
def _cholesky(a: Tensor, upper: bool, _check: bool = False) -> tuple[Tensor, Tensor]:
    a, (rows, columns) = a.mT if upper else a, positions(a)
    for step in steps(len(rows)):
        factors = column(a, step) / element(a, step).sqrt()
        a = torch.where(columns == step, factors, torch.where(columns > step, a - factors * factors.mT, a))
    return a.tril().mT if upper else a.tril(), _first(~(a.diagonal(0, -2, -1) > 0))


@expands("cholesky")
def _cholesky_factor(a: Tensor, upper: bool) -> Tensor:
    return _cholesky(a, upper)[0]


@expands("cholesky_solve")
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = factor.mT if upper else factor
    return _substitute(lower.mT, _substitute(lower, b, upper=False), upper=True)


@expands("cholesky_inverse")
def _cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    return _cholesky_solve(identity(factor, *factor.shape[-2:]), factor, upper)
