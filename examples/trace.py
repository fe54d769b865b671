"""Shows where each call of a model is in the source, and what became of it."""

import torch
from torch import nn

import tensorkiln as tk


def difference(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a - b


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU())

    def forward(self, t: torch.Tensor) -> torch.Tensor:
        t = self.layers(t)
        t = t + t
        t = torch.cat([t, t], 1)
        return difference(t, t)


def main() -> None:
    model = Model().eval()
    engine = tk.compile(model, (torch.randn(3, 3, 3, 3),), log_level="verbose")

    x = torch.randn(3, 3, 3, 3)
    print(f"Largest difference from PyTorch: {(engine(x) - model(x)).abs().max().item():g}")


if __name__ == "__main__":
    main()
