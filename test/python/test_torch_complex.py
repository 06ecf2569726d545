"""Complex tensors and Fourier transforms, between a model's real inputs and results."""

import math

import pytest
import torch
from torch import fft, randn, tensor, view_as_complex, view_as_real

from harness.translation import check, check_refused

pytestmark = pytest.mark.usefixtures("seeded")


def test_a_spectrogram_and_its_phases(device):
    def spectrogram(x):
        terms = torch.stft(x, 32, window=torch.hann_window(32), return_complex=True)
        return terms.abs(), terms[1:-1, 1:-1].angle(), terms.real**2 + terms.imag**2

    check(spectrogram, randn(128), device=device, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("length", [7, 521, 1200])
def test_transforms_of_short_prime_and_split_lengths(length):
    def transforms(x, kernel):
        convolved = fft.irfft(fft.rfft(x, norm="ortho") * fft.rfft(kernel, length), length)
        planes = fft.ifft2(fft.fft2(x).conj(), norm="backward")
        return convolved, view_as_real(planes), view_as_real(fft.fft(x.T, dim=0, norm="forward"))

    check(transforms, randn(3, length), randn(5))


def test_rotary_positions_as_complex_numbers():
    turns = torch.polar(torch.ones(5, 4), torch.outer(torch.arange(5.0), 0.1 ** torch.arange(4.0)))

    def rotate(x, places):
        pairs = view_as_complex(x.float().unflatten(-1, (4, 2)))
        return view_as_real(pairs * turns[places]).flatten(-2).type_as(x)

    check(rotate, randn(2, 3, 8), tensor([4, 0, 2]))


def test_arithmetic():
    def results(a, b):
        x, y = torch.complex(a, b), torch.polar(b, a)
        numbers = x / y, x.exp(), (x - 2j) * (1 + 1j) + a, x @ y.mH, x**2, -x.sum(0), torch.cat([x, a])
        return [view_as_real(each) for each in numbers]

    check(results, randn(3, 4), randn(3, 4))


def test_magnitudes_neither_overflow_nor_hide_an_infinity(device):
    real, imag = tensor([3e30, 3e-30, math.inf, 0, -1]), tensor([4e30, 4e-30, math.nan, 0, -0.0])
    check(lambda a, b: ((z := torch.complex(a, b)).abs(), z.angle()), real, imag, device=device, atol=0)


REFUSED = {
    "a result": (fft.rfft, 8, "element type complex64"),
    "an op": (lambda x: fft.rfft(x).sqrt().real, 8, "not supported for complex"),
    "a write into a real tensor": (lambda x: (x.clone().copy_(fft.fft(x)) * 1j).real, 8, "into a real"),
    "a tensor of exponents": (lambda x: (fft.fft(x) ** torch.arange(8.0)).real, 8, "not supported"),
    "a large prime": (lambda x: fft.rfft(x).abs(), 2053, "prime factor"),
    "double precision": (lambda x: fft.rfft(x.double()).abs().float(), 8, "only complex64"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses(name):
    model, length, reason = REFUSED[name]
    check_refused(reason, model, randn(length))
