"""Complex values inside a model, and Fourier transforms."""

import pytest
import torch
from backends import BACKENDS, Net
from operator_cases import real
from torch import nn

import tensorkiln as tk

CPU = BACKENDS[0]


def check(backend, model, *shapes):
    return backend.check(model, lambda: tuple(map(torch.randn, shapes)), fallback=False)


def test_arithmetic(fp32_device):
    def model(x, y):
        z, w = torch.view_as_complex(x), torch.polar(y.abs() + 1, y)
        products = z * w, z * y, z * (2 - 1j), y * 1j, z**3, z @ z.mH, z / w, z / 2j, 3 / w
        sums = z + w, y - z, z + 1j, z.sum(0), z.mean(), torch.where(y > 0, z, y)
        return real(*products, *sums, z.exp(), w.log()), z.abs(), z.angle(), z.conj().real

    check(fp32_device, model, (3, 4, 2), (4,))


def test_movement():
    def model(x, y):
        z = torch.complex(x, y)
        moved = z.t().flatten(), z[1:, ::2], z[[2, 0]], torch.cat([z, x]), *z.chunk(2, 1)
        return real(*moved, torch.fft.fftshift(z), z.to(torch.complex128), x.to(torch.complex64))

    check(CPU, model, (3, 4), (4,))


def test_spectral_convolution(backend):
    def body(net, x):
        modes = torch.fft.rfft2(x)
        mixed = torch.zeros(x.shape[0], 5, 12, 6, dtype=torch.cfloat)
        mixed[:, :, :3, :3] = torch.einsum("bixy,ioxy->boxy", modes[:, :, :3, :3], net.weight)
        mixed[:, :, -3:, :3] = torch.einsum("bixy,ioxy->boxy", modes[:, :, -3:, :3], net.weight)
        return torch.fft.irfft2(mixed, s=x.shape[-2:])

    weight = nn.Parameter(torch.randn(4, 5, 3, 3, dtype=torch.cfloat))
    check(backend, Net(body, weight=weight), (2, 4, 12, 10))


def test_rotary_embedding_at_any_length(fp32_device):
    def body(net, x):
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * net.turns[: x.shape[1]]).flatten(2)

    model = Net(body)
    model.register_buffer("turns", torch.polar(torch.ones(40, 4), torch.randn(40, 4)))
    shapes = {0: (2, (2, 40), 8)}
    engine = fp32_device.compile(model, torch.randn(2, 5, 8), shapes=shapes, fallback=False)
    for length in (2, 17, 40):
        fp32_device.compare(engine, model, (torch.randn(2, length, 8),))


def test_spectrogram(fp32_device):
    def model(sound):
        frames = torch.stft(sound, 400, 160, window=torch.hann_window(400), return_complex=True)
        return frames[..., :-1].abs() ** 2

    shapes = {0: (2, (1600, 16000))}
    engine = fp32_device.compile(model, torch.randn(2, 4000), shapes=shapes, fallback=False)
    for length in (1600, 9001):
        fp32_device.compare(engine, model, (torch.randn(2, length),))


def transforms(x):
    half = torch.fft.rfft(x)
    return *real(half, torch.fft.ifft(torch.complex(x, x.flip(0)))), torch.fft.irfft(half * 1j)


@pytest.mark.parametrize("length", [4096, 1031, 2 * 1031], ids=["power", "prime", "twice-prime"])
def test_long_transforms(length, fp32_device):
    check(fp32_device, transforms, (2, length))


def test_a_long_transform_needs_no_square_matrix(tmp_path):
    check(CPU, lambda x: torch.fft.rfft(x).abs(), (2**16,)).save(tmp_path / "engine.kiln")
    assert (tmp_path / "engine.kiln").stat().st_size < 4 * 2**20


@pytest.mark.parametrize("longest", [100, 3000])
def test_transforms_of_any_length(longest):
    engine = CPU.compile(
        transforms, torch.randn(2, 50), shapes={0: (2, (4, longest))}, fallback=False
    )
    for length in (4, 97, longest):
        CPU.compare(engine, transforms, (torch.randn(2, length),))


def test_complex_inputs_and_results_are_refused():
    with pytest.raises(tk.UnsupportedError, match=r"an input is torch.complex64.*view_as_real"):
        tk.compile(torch.abs, torch.randn(3, dtype=torch.cfloat))
    with pytest.raises(tk.UnsupportedError, match=r"a result is torch.complex64.*view_as_real"):
        tk.compile(torch.fft.fft, torch.randn(3))


def test_a_complex_operator_with_no_rule_is_left_to_pytorch():
    def model(x):
        return torch.fft.fft(x).tanh().abs() + 1

    with pytest.raises(tk.UnsupportedError, match="tanh"):
        tk.compile(model, torch.randn(8), fallback=False)
    CPU.check(model, lambda: (torch.randn(8),))
