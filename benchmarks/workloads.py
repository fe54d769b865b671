"""The models that speed is measured on. Their weights are seeded, so nothing is downloaded."""

from __future__ import annotations

import torch
import torchvision


def inputs(name: str, batch: int) -> tuple[torch.Tensor, ...]:
    """A fresh batch of random 224 x 224 images."""
    return (torch.randn(batch, 3, 224, 224),)


def model(name: str) -> torch.nn.Module:
    """A torchvision classifier in eval mode, with norm statistics fitted to random images.

    With the default statistics a deep network's activations vanish or overflow, which would hide
    a wrong result.
    """
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name).eval()
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
        norm.train()
    if norms:
        with torch.no_grad():
            network(*inputs(name, 8))
    return network.eval()
