"""Functions that are expanded into simpler ops, over the whole range of f32."""

import math

import pytest
import torch
from torch import linalg, randn, special, tensor
from torch.testing import assert_close

from harness.translation import check, check_refused, run

INF, NAN = math.inf, math.nan
SIZES = torch.cat([torch.logspace(-36, 38, 223), torch.linspace(0, 12, 481), 1 - torch.logspace(-7, -1, 20)])
EVERYWHERE = torch.cat([SIZES, -SIZES, tensor([INF, -INF, NAN])])
EDGES = tensor([0.0, -0.0, 1, -1, 0.3, -7, 1e-30, 2e30, -3e38, INF, -INF, NAN])

pytestmark = pytest.mark.usefixtures("seeded")


def test_relative_accuracy(device):
    names = "asin acos atan asinh acosh atanh erfc erfinv"
    functions = [getattr(torch, name) for name in names.split()]
    functions += [special.erfcx, special.ndtri, special.i0e, special.i1e]
    functions += [special.scaled_modified_bessel_k0, special.scaled_modified_bessel_k1]
    check(lambda x: [f(x) for f in functions], EVERYWHERE, device=device, exact=True, rtol=2e-6, atol=1e-37)


def test_functions_that_oscillate():
    def waves(x):
        return special.bessel_j0(x), special.bessel_j1(x), special.bessel_y0(x), special.bessel_y1(x)

    def polynomials(x, degree):
        return special.chebyshev_polynomial_t(x, degree), special.chebyshev_polynomial_w(x, degree)

    check(waves, EVERYWHERE[EVERYWHERE.abs() < 1e6], exact=True, rtol=2e-6, atol=2e-6)
    check(polynomials, torch.arange(-24, 25) / 8, tensor([[-1], [0], [1.5], [2], [7], [20]]), exact=True)


def test_the_gamma_function_and_its_derivatives(device):
    def positive(x):
        return x.lgamma(), x.polygamma(1), x.polygamma(2), x.polygamma(4)

    check(positive, SIZES, device=device, exact=True, rtol=2e-6, atol=1e-37)
    # Here they have zeros, near which only the absolute error is small.
    check(lambda x: (x.lgamma(), x.digamma()), EVERYWHERE, device=device, exact=True, rtol=2e-6, atol=4e-6)
    check(positive, -torch.linspace(0.03, 9.93, 100), device=device, exact=True, rtol=1e-5, atol=1e-5)


def test_pairs_of_zeros_infinities_and_extremes(device):
    def pairs(a, b):
        b = b[:, None]
        exponents = tensor([[-400], [-200], [0], [130], [200]])
        return (
            a.atan2(b),
            a.hypot(b),
            a.fmax(b),
            a.fmin(b),
            1 / a.copysign(b),
            a.signbit(),
            a.ldexp(exponents),
        )

    check(pairs, EDGES, EDGES, device=device, exact=True, rtol=1e-6, atol=1e-37)


def test_the_sign_of_a_nan(device):
    def signs(x):
        return x.signbit(), torch.ones(4).copysign(x), x.isnan().copysign(-NAN), x.half().copysign(-0.0)

    check(signs, tensor([NAN, -NAN, 0.0, -0.0]), device=device, exact=True, rtol=0, atol=0)


def test_a_constant_is_computed_by_pytorch_itself():
    table = torch.linspace(0.1, 5, 40)
    check(
        lambda x: x * table.digamma() + linalg.inv(table.diag()).diagonal(), torch.ones(40), rtol=1e-7, atol=0
    )


def test_remainders_of_floats(device):
    def divide(a, b):
        return a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a % 0.1, 1 / (a // b)

    # PyTorch's own remainder is NaN where the quotient overflows.
    a = torch.cat([EDGES[:7], EDGES[9:], tensor([6, 0.5, 1e7 + 1, -5.5])])
    check(
        divide,
        a[:, None],
        torch.cat([EDGES, tensor([0.1, 0.2, -0.1, 5.5])]),
        device=device,
        rtol=1e-6,
        atol=0,
    )


def test_bits_and_powers_of_integers(device):
    def bits(i, n):
        powers = 2**n, i**n, i**5, (i % 3 - 1) ** (n - 4)
        return *powers, (i >> 1) & 3, i << n, i >> n, i | n, i ^ 5, ~i, 1 << n

    check(
        bits, tensor([[5], [-6], [0], [2**40 + 1]]), tensor([0, 1, 3, 40, 63, 64, 2**35 + 1]), device=device
    )


def test_small_matrices(device):
    def factor(a, b):
        lower = linalg.cholesky(a @ a.mT + torch.eye(3))
        return linalg.inv(a), linalg.solve(a, b), linalg.det(a), lower, *linalg.qr(a)

    a = torch.stack([randn(3, 3), tensor([[0.0, 2, 0], [0, 0, -1], [4, 0, 0]])])
    check(factor, a, randn(3), device=device, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 3), (5, 12)], ids=str)
def test_singular_values_of_full_deficient_and_huge_matrices(shape, device):
    a = torch.stack([randn(shape), randn(shape[0], 1) * randn(shape[1]), torch.zeros(shape), randn(shape)])
    scales = tensor([[1], [1], [1], [1e30]])
    u, values, vh = run(linalg.svd, a * scales[..., None], device=device)
    assert_close(values / scales, linalg.svdvals(a))
    assert_close(u * (values / scales)[:, None] @ vh[:, : shape[0]], a)
    for vectors in u, vh:
        assert_close(vectors @ vectors.mT, torch.eye(vectors.shape[-1]).expand_as(vectors))


def test_matrices_that_cannot_be_factored():
    inverse, determinant = run(lambda a: (linalg.inv(a), linalg.det(a)), torch.ones(2, 2))
    assert not inverse.isfinite().any()
    assert determinant == 0
    if torch.__version__ >= "2.13":  # Earlier releases leave their check out of the export.
        check_refused("singular", lambda x: x @ linalg.inv(torch.ones(2, 2)), randn(2))
    check_refused("more than 32 columns", linalg.inv, randn(33, 33))
