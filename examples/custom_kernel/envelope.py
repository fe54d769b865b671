"""Compiles a model with a custom operator, whose kernel is in the plugin of envelope.cpp.

    python envelope.py libenvelope.so net.kiln [cuda]

The engine then runs with no Python:

    tensorkiln bench net.kiln --plugin libenvelope.so
    run_engine net.kiln libenvelope.so
"""

import sys

import torch

import tensorkiln as tk


@torch.library.custom_op("audio::envelope", mutates_args=())
def envelope(signal: torch.Tensor, attack: float, release: float) -> torch.Tensor:
    level, levels = torch.zeros_like(signal[:, 0]), []
    for sample in signal.abs().unbind(1):
        level = level + (sample - level) * torch.where(sample > level, attack, release)
        levels.append(level)
    return torch.stack(levels, 1)


envelope.register_fake(lambda signal, attack, release: torch.empty_like(signal))


@tk.converter("audio::envelope")
def convert_envelope(graph, signal, attack, release):
    attributes = {"attack": attack, "release": release}
    return graph.custom("audio::envelope", [signal], attributes, [(signal.dtype, signal.shape)])


def compress(signal: torch.Tensor) -> torch.Tensor:
    """Turns a sound down where it is loud."""
    return signal / (1 + envelope(signal * 4, 0.5, 0.05))


def main(plugin: str, path: str, device: str = "cpu") -> None:
    example = torch.randn(2, 100, device=device)
    engine = tk.compile(
        compress, example, shapes={0: "1..8,2..1000"}, plugins=[plugin], fallback=False
    )
    engine.save(path)

    signal = torch.randn(3, 500, device=device)
    torch.testing.assert_close(engine(signal), compress(signal))
    print(f"{path} agrees with PyTorch, and requires {', '.join(engine.requires)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
